//! Whether VMs are running. Their provisioning state does not say: an evicted VM has succeeded.

use std::sync::Arc;

use plimsoll_client::Index;
use plimsoll_core::Failure;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::Reader;
use crate::client::{Fault, Id, kind, reason};

/// The little that we keep of a VM's instance view.
#[derive(Clone, Debug, Default)]
pub(crate) struct Health {
    key: String,
    /// Such as `running` or `deallocated`; empty if the VM has no host yet.
    pub power: String,
    /// The code and message of a provisioning that failed.
    error: Option<(String, String)>,
}

impl Health {
    pub(crate) fn of(vm: &Value) -> Self {
        let key = vm["id"].as_str().unwrap_or_default().to_lowercase();
        let mut health = Self { key, ..Self::default() };
        for status in vm["properties"]["instanceView"]["statuses"].as_array().into_iter().flatten()
        {
            let code = status["code"].as_str().unwrap_or_default();
            if let Some(power) = code.strip_prefix("PowerState/") {
                health.power = power.into();
            } else if let Some(code) = code.strip_prefix("ProvisioningState/failed/") {
                health.error =
                    Some((code.into(), status["message"].as_str().unwrap_or_default().into()));
            }
        }
        health
    }

    pub(crate) fn is_starting(&self) -> bool {
        ["", "starting"].contains(&self.power.as_str())
    }

    /// Why its provisioning failed, if Azure says.
    pub(crate) fn failure(&self) -> Option<Failure> {
        self.error.as_ref().map(|(code, message)| Fault::new(code, message).into_failure())
    }

    /// An extension that fails marks its whole VM as failed.
    pub(crate) fn blames_an_extension(&self) -> bool {
        self.error.as_ref().is_some_and(|(code, _)| code.starts_with("VMExtension"))
    }
}

impl<'de> Deserialize<'de> for Health {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::of(&Value::deserialize(deserializer)?))
    }
}

impl Index<Self> for Health {
    fn id(health: &Self) -> &str {
        &health.key
    }
}

impl Reader {
    /// Azure lists power states only for a whole subscription, so one such list serves all its
    /// machines. A VM is asked about alone if that list lacks it, or may be behind.
    pub(crate) async fn health(&self, vm: &Id, has_failed: bool) -> Result<Health, Failure> {
        let subscription = vm.parent().parent();
        let shelf = self.inventory.health.lock().get_or(subscription.key().into(), Arc::default);
        let load = async {
            match self.session.list(subscription, &kind::VM, &[("statusOnly", "true")]).await {
                // An identity may have rights in its own group only.
                Err(failure) if failure.why().reason() == reason::FORBIDDEN => Ok(Vec::new()),
                other => {
                    other.map_err(|failure| failure.context("cannot list the VMs' power states"))
                }
            }
        };
        let listed = self
            .select(&shelf, self.freshness(&kind::VM), |all| all.matching(&[vm.key()]), load)
            .await?;
        let is_telling =
            |it: &&Arc<Health>| if has_failed { it.error.is_some() } else { !it.is_starting() };
        if let Some(health) = listed.iter().find(is_telling) {
            return Ok(Health::clone(health));
        }
        let read = self.session.get(vm, &[("$expand", "instanceView")]).await;
        let read = read.map_err(|failure| {
            failure.context(format!("cannot read the power state of {}", vm.label()))
        })?;
        let Some(health) = read.as_ref().map(Health::of) else {
            self.show(vm, None);
            return Err(Failure::transient(
                reason::CLOUD_BUSY,
                format!("{} has just vanished", vm.label()),
            ));
        };
        let copy = health.clone();
        shelf.edit(move |all| all.put(copy.clone()));
        Ok(health)
    }
}

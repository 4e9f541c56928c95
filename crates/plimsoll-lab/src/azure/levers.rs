//! What an administrator, or bad luck, can do to a cloud behind its users' backs, and a direct
//! view of it. None of this is logged, and no fault affects it.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;

use super::access::Right;
use super::assertion::Trusted;
use super::id::Id;
use super::kinds::Place;
use super::skus::Size;
use super::wire::{Fate, Refusal, Request};
use super::{Credentials, SUBSCRIPTION, Simulator, compute, operations, view};

/// Resources.
impl Simulator {
    /// A PUT that has ended by the time this returns. Gives the resource.
    pub fn put(&self, id: &str, body: Value) -> Result<Value> {
        self.perform("PUT", id, body)?;
        self.get(id).with_context(|| format!("{id} is not a resource"))
    }

    /// Reads a resource, changes it and puts it back.
    pub fn edit(&self, id: &str, change: impl FnOnce(&mut Value)) -> Result<Value> {
        let mut body = self.get(id).with_context(|| format!("there is no {id}"))?;
        change(&mut body);
        self.put(id, body)
    }

    /// A DELETE that has ended by the time this returns.
    pub fn delete(&self, id: &str) -> Result<()> {
        ensure!(self.get(id).is_some(), "there is no {id}");
        self.perform("DELETE", id, Value::Null)?;
        ensure!(self.get(id).is_none(), "something outside {id} needs what is in it");
        Ok(())
    }

    /// A resource as a GET shows it.
    pub fn get(&self, id: &str) -> Option<Value> {
        let cloud = self.shared.cloud();
        cloud.store.get(&Id::parse(id)?.key).map(|resource| view::show(&cloud, resource))
    }

    /// Every resource of a type such as `Microsoft.Network/virtualNetworks/subnets`.
    pub fn list(&self, type_name: &str) -> Vec<Value> {
        let cloud = self.shared.cloud();
        cloud.store.of_type(type_name, "").into_iter().map(|it| view::show(&cloud, it)).collect()
    }

    /// The ids, in lower case, of all that can be deleted by itself: groups, resources, subnets,
    /// rules, records, role assignments and so on.
    pub fn inventory(&self) -> BTreeSet<String> {
        let cloud = self.shared.cloud();
        let all = cloud.store.below("").filter(|it| it.id.kind.place != Place::ListedOnly);
        all.map(|resource| resource.id.key.clone()).collect()
    }

    /// Ends every running operation now, but for those that a fault holds, and makes every new
    /// principal known.
    pub fn finish_operations(&self) {
        let mut cloud = self.shared.cloud();
        cloud.directory.principals.values_mut().for_each(|is_known| *is_known = true);
        for name in Vec::from_iter(cloud.operations.keys().cloned()) {
            operations::finish(&mut cloud, name);
        }
    }

    /// Makes a resource's `provisioningState` `Failed`, until it is next written.
    pub fn fail(&self, id: &str, code: &'static str, message: &str) -> Result<()> {
        let key = self.existing(id)?.key;
        self.shared.cloud().store.update(&key, |resource| {
            resource.state = "Failed";
            resource.failure = Some(Refusal::new(409, code, message));
        });
        Ok(())
    }

    /// Puts a VM in a power state such as `running`, `stopped` or `deallocated`.
    pub fn set_power(&self, id: &str, power: &'static str) -> Result<()> {
        let id = self.existing(id)?;
        ensure!(id.is_machine(), "{} is not a VM", id.text);
        self.shared.cloud().store.update(&id.key, |machine| machine.power = power);
        Ok(())
    }

    /// Evicts a spot VM, which is deallocated or deleted as its policy says.
    pub fn evict(&self, id: &str) -> Result<()> {
        let id = self.existing(id)?;
        compute::evict(&mut self.shared.cloud(), &id).map_err(explain)
    }

    /// From now on, a policy adds this tag to whatever is written.
    pub fn add_policy_tag(&self, name: &str, value: &str) {
        self.shared.cloud().policy_tags.insert(name.into(), value.into());
    }

    fn existing(&self, id: &str) -> Result<Id> {
        let id = Id::parse(id).with_context(|| format!("{id} is not a resource id"))?;
        self.shared.cloud().find(&id).map(|found| found.id.clone()).map_err(explain)
    }

    fn perform(&self, method: &str, id: &str, body: Value) -> Result<()> {
        let request = Request {
            method: method.into(),
            segments: id.split('/').filter(|it| !it.is_empty()).map(String::from).collect(),
            query: vec![("api-version".into(), "2025-05-01".into())],
            body,
            fate: Fate::Instant,
            ..Request::default()
        };
        let reply = self.shared.cloud().manage(&request).map_err(explain);
        reply.map(drop).with_context(|| format!("cannot {method} {id}"))
    }
}

fn explain(refusal: Refusal) -> anyhow::Error {
    anyhow!("{} {}", refusal.status, refusal.error())
}

/// Sizes and quota.
impl Simulator {
    /// Adds a VM size that can do what `Standard_D2s_v3` can.
    pub fn add_size(&self, name: &str, vcpus: u32, memory_gib: u32) {
        self.shared.cloud().catalog.sizes.push(Size::general(name, vcpus, memory_gib));
    }

    /// Withdraws a VM size. Its VMs keep running.
    pub fn remove_size(&self, name: &str) {
        self.shared.cloud().catalog.sizes.retain(|size| size.name != name);
    }

    /// Withdraws every image that has this offer, SKU, name or version.
    pub fn remove_image(&self, name: &str) {
        self.shared.cloud().withdrawn_images.insert(name.to_lowercase());
    }

    /// Keeps every VM size out of this zone.
    pub fn restrict_zone(&self, zone: &str) {
        for size in &mut self.shared.cloud().catalog.sizes {
            size.restricted.push(zone.into());
        }
    }

    /// Limits the vCPUs of each subscription, or lifts the limit.
    pub fn set_core_quota(&self, cores: Option<u32>) {
        self.shared.cloud().catalog.core_quota = cores;
    }
}

/// Credentials and rights. Naming an application that does not exist makes it.
impl Simulator {
    /// Adds an application, and tells how it logs in.
    pub fn add_client(&self, client_id: &str) -> Credentials {
        self.credentials_of(client_id)
    }

    /// Adds an empty subscription, which every application may use.
    pub fn add_subscription(&self, id: &str) {
        self.shared.cloud().access.subscriptions.insert(id.to_lowercase());
    }

    /// Replaces an application's secret. Its tokens stay good, as they do in Azure.
    pub fn set_secret(&self, client_id: &str, secret: &str) {
        self.shared.cloud().directory.application(client_id).secret = secret.into();
    }

    /// What an application's workload identity token file must hold.
    pub fn federated_token(&self, client_id: &str) -> String {
        self.shared.cloud().directory.application(client_id).federated_token.clone()
    }

    /// Replaces the federated token that an application is known by.
    pub fn set_federated_token(&self, client_id: &str, token: &str) {
        self.shared.cloud().directory.application(client_id).federated_token = token.into();
    }

    /// Lets an application log in with the key of this RSA certificate.
    pub fn trust_certificate(&self, client_id: &str, certificate_pem: &str) -> Result<()> {
        let trusted = Trusted::from_pem(certificate_pem)?;
        self.shared.cloud().directory.application(client_id).certificates.push(trusted);
        Ok(())
    }

    /// Makes every access token so far expire.
    pub fn expire_tokens(&self) {
        self.shared.cloud().directory.tokens.values_mut().for_each(|(_, expired)| *expired = true);
    }

    /// Answers 403 to every call at or below this id. Lists leave out what lies there.
    pub fn forbid(&self, scope: &str) {
        self.set_right(scope, Right::Nothing);
    }

    /// Answers 403 to every write at or below this id.
    pub fn make_read_only(&self, scope: &str) {
        self.set_right(scope, Right::Read);
    }

    /// Allows everything at or below this id, even if a wider scope is forbidden.
    pub fn allow(&self, scope: &str) {
        self.set_right(scope, Right::Write);
    }

    /// Answers 429 to every call in [`SUBSCRIPTION`] for this long, with a truthful `Retry-After`.
    pub fn throttle_for(&self, period: Duration) {
        let until = Instant::now() + period.min(Duration::from_secs(86_400));
        self.shared.cloud().access.throttled.insert(SUBSCRIPTION.into(), until);
    }

    fn set_right(&self, scope: &str, right: Right) {
        self.shared.cloud().access.rights.insert(scope.trim_end_matches('/').to_lowercase(), right);
    }
}

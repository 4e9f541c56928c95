//! One Kubernetes object, by name.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::{Api, Client};
use plimsoll_core::condition::{DEGRADED, PROGRESSING, READY, RETRYING};
use plimsoll_core::{Condition, Truth};
use serde_json::{Value, json};

use super::foresight::Edit;
use super::wait::{eventually, holds_for};
use super::witness::Witness;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Cluster,
    Machine,
    MachinePool,
    OpenStackCluster,
    OpenStackMachine,
    OpenStackServer,
    OpenStackMachineTemplate,
    OpenStackFloatingIPPool,
    OpenStackClusterIdentity,
    IPAddressClaim,
    IPAddress,
    Image,
    AzureCluster,
    AzureClusterIdentity,
    AzureClusterTemplate,
    AzureMachine,
    AzureMachineTemplate,
    AzureMachinePool,
    AzureMachinePoolMachine,
    Kyma,
    Manifest,
    Secret,
    Event,
    /// Any other, whose [`Object`] is given its `api`.
    Object,
}

impl Kind {
    pub(crate) fn resource(self) -> ApiResource {
        const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io";
        let (group, version) = match self {
            Self::Cluster | Self::Machine | Self::MachinePool => ("cluster.x-k8s.io", "v1beta2"),
            Self::OpenStackCluster | Self::OpenStackMachine => (INFRASTRUCTURE, "v1beta2"),
            Self::OpenStackServer => (INFRASTRUCTURE, "v1alpha1"),
            Self::AzureCluster
            | Self::AzureClusterIdentity
            | Self::AzureClusterTemplate
            | Self::AzureMachine
            | Self::AzureMachinePool
            | Self::AzureMachinePoolMachine
            | Self::AzureMachineTemplate => (INFRASTRUCTURE, "v1beta1"),
            Self::Kyma | Self::Manifest => ("operator.kyma-project.io", "v1beta2"),
            Self::OpenStackMachineTemplate => (INFRASTRUCTURE, "v1beta2"),
            Self::OpenStackFloatingIPPool | Self::OpenStackClusterIdentity => {
                (INFRASTRUCTURE, "v1alpha1")
            }
            Self::IPAddressClaim | Self::IPAddress => ("ipam.cluster.x-k8s.io", "v1beta2"),
            Self::Image => ("openstack.k-orc.cloud", "v1alpha1"),
            Self::Secret | Self::Object => ("", "v1"),
            Self::Event => ("events.k8s.io", "v1"),
        };
        ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, &format!("{self:?}")))
    }

    pub(crate) fn api(self, client: &Client, namespace: &str) -> Api<DynamicObject> {
        Api::namespaced_with(client.clone(), namespace, &self.resource())
    }

    pub(crate) async fn list(self, client: &Client, namespace: &str) -> Vec<Version> {
        let list = self.api(client, namespace).list(&Default::default()).await.unwrap();
        list.items.iter().map(Version::of).collect()
    }
}

/// An object as it was stored at one time.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Version(Value);

impl Deref for Version {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

impl Version {
    pub(crate) fn of(object: &DynamicObject) -> Self {
        Self(json!(object))
    }

    /// The field at a path such as `status.network.subnets.0.id`, or null.
    pub(crate) fn at(&self, path: &str) -> &Value {
        path.split('.').fold(&self.0, |value, key| match key.parse::<usize>() {
            Ok(index) => &value[index],
            Err(_) => &value[key],
        })
    }

    /// A string that must be there.
    #[track_caller]
    pub(crate) fn text(&self, path: &str) -> &str {
        let Some(text) = self.at(path).as_str() else { panic!("no {path} in {:#}", self.0) };
        text
    }

    pub(crate) fn conditions(&self) -> Vec<Condition> {
        let conditions: Option<_> =
            serde_json::from_value(self.at("status.conditions").clone()).unwrap();
        conditions.unwrap_or_default()
    }

    pub(crate) fn condition(&self, kind: &str) -> Option<Condition> {
        self.conditions().into_iter().find(|condition| condition.kind == kind)
    }

    /// Whether the condition is there, with this answer.
    pub(crate) fn is(&self, kind: &str, truth: Truth) -> bool {
        self.condition(kind).is_some_and(|condition| condition.status == truth)
    }

    /// Empty if the condition is absent.
    pub(crate) fn reason(&self, kind: &str) -> String {
        self.condition(kind).map(|condition| condition.reason).unwrap_or_default()
    }

    /// Empty if the condition is absent.
    pub(crate) fn message(&self, kind: &str) -> String {
        self.condition(kind).map(|condition| condition.message).unwrap_or_default()
    }

    /// Ready at its present generation, with nothing under way and nothing failing.
    pub(crate) fn is_settled(&self) -> bool {
        let generation = self.at("metadata.generation").as_i64();
        self.is(READY, Truth::True)
            && self.condition(READY).is_some_and(|it| it.observed_generation == generation)
            && [PROGRESSING, RETRYING, DEGRADED].iter().all(|kind| self.is(kind, Truth::False))
    }
}

/// The object need not exist.
#[derive(Clone)]
pub(crate) struct Object {
    pub api: Api<DynamicObject>,
    pub name: String,
    pub namespace: String,
    pub kind: Kind,
    pub witness: Arc<Witness>,
}

impl Object {
    pub(crate) async fn find(&self) -> Option<Version> {
        self.witness.assert_no_violation();
        self.api.get_opt(&self.name).await.unwrap().as_ref().map(Version::of)
    }

    pub(crate) async fn get(&self) -> Version {
        self.find().await.unwrap_or_else(|| panic!("{} does not exist", self.title()))
    }

    /// A JSON merge patch, which may be refused.
    pub(crate) async fn try_patch(&self, patch: Value) -> kube::Result<Version> {
        let params = PatchParams::default().validation_strict();
        let merge = Patch::Merge(&patch);
        let make = self.api.patch(&self.name, &params, &merge);
        Ok(Version::of(&self.witness.planned(Edit::Patch(self, &patch), make).await?))
    }

    pub(crate) async fn patch(&self, patch: Value) -> Version {
        self.try_patch(patch).await.unwrap()
    }

    /// Asks for deletion, and does not wait.
    pub(crate) async fn delete(&self) {
        let make = async { self.api.delete(&self.name, &Default::default()).await };
        self.witness.planned(Edit::Delete(self.kind, &self.name), make).await.unwrap();
    }

    /// Waits for the object to exist and pass `check`.
    pub(crate) async fn until(&self, what: &str, check: impl Fn(&Version) -> bool) -> Version {
        let mut found = None;
        eventually(&format!("{}: {what}", self.title()), async || {
            found = self.find().await.filter(&check);
            found.is_some()
        })
        .await;
        found.unwrap()
    }

    pub(crate) async fn until_is(&self, kind: &str, truth: Truth) -> Version {
        self.until(&format!("{kind}={truth:?}"), |it| it.is(kind, truth)).await
    }

    /// Waits until it [is settled](Version::is_settled).
    pub(crate) async fn ready(&self) -> Version {
        self.until("ready and settled", Version::is_settled).await
    }

    pub(crate) async fn gone(&self) {
        eventually(&format!("{} to go", self.title()), async || self.find().await.is_none()).await;
    }

    /// Fails unless the object exists and passes `check` throughout `period`.
    pub(crate) async fn stays(
        &self,
        period: Duration,
        what: &str,
        check: impl Fn(&Version) -> bool,
    ) {
        let (what, earlier) = (format!("{}: {what}", self.title()), self.history().await.len());
        holds_for(period, &what, async || check(&self.get().await)).await;
        for version in &self.history().await[earlier..] {
            assert!(check(version), "for a moment, this was not true: {what}: {:#}", version.0);
        }
    }

    /// Every version so far, oldest first. Only the operator's own kinds have one.
    pub(crate) async fn history(&self) -> Vec<Version> {
        self.witness.catch_up(self.kind, &self.namespace, &self.api).await;
        self.witness.history(self.kind, &self.namespace, &self.name)
    }

    fn title(&self) -> String {
        format!("{:?} {}", self.kind, self.name)
    }
}

//! Cluster API's MachinePool.

use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use kube::api::ObjectMeta;
use plimsoll_core::{Failure, Wait};
use plimsoll_kube::{Cache, Inputs, Key, cluster_api};
use serde::Deserialize;

use crate::api::non_empty;

/// Says that something other than Cluster API sets the scale set's capacity.
const REPLICAS_MANAGED_BY: &str = "cluster.x-k8s.io/replicas-managed-by";
/// A pool gets its bootstrap data only once a whole control plane has come up.
const BOOTSTRAP_DEADLINE: Duration = Duration::from_hours(1);

/// The little of it that we read. A change to the rest wakes nobody.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(super) struct MachinePool {
    metadata: ObjectMeta,
    spec: Spec,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    cluster_name: String,
    replicas: Option<usize>,
    failure_domains: Vec<String>,
    template: Template,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Template {
    spec: MachineSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct MachineSpec {
    version: String,
    bootstrap: Bootstrap,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Bootstrap {
    data_secret_name: String,
}

plimsoll_kube::foreign_kind!(
    MachinePool,
    "cluster.x-k8s.io",
    "v1beta2",
    "MachinePool",
    "machinepools"
);

impl MachinePool {
    /// The one that owns the object with this metadata.
    pub(super) fn of(
        all: &Cache<Self>,
        inputs: &Inputs,
        meta: &ObjectMeta,
    ) -> Result<Option<Arc<Self>>, Failure> {
        let name = cluster_api::owner(meta, "cluster.x-k8s.io", "MachinePool");
        name.map_or(Ok(None), |name| all.get(inputs, &Key::beside(meta, name)))
    }

    pub(super) fn cluster_name(&self) -> &str {
        &self.spec.cluster_name
    }

    pub(super) fn replicas(&self) -> usize {
        self.spec.replicas.unwrap_or(1)
    }

    pub(super) fn zones(&self) -> &[String] {
        &self.spec.failure_domains
    }

    pub(super) fn version(&self) -> Option<&str> {
        non_empty(&self.spec.template.spec.version)
    }

    pub(super) fn is_autoscaled(&self) -> bool {
        self.annotations().get(REPLICAS_MANAGED_BY).is_some_and(|it| it != "false")
    }

    /// The Secret with its bootstrap data, or the wait for one.
    pub(super) fn bootstrap_secret(&self) -> Result<Key, Wait> {
        let name = non_empty(&self.spec.template.spec.bootstrap.data_secret_name);
        name.map(|name| Key::beside(&self.metadata, name)).ok_or_else(|| {
            Wait::watched("WaitingForBootstrapData", "waiting for the MachinePool's bootstrap data")
                .within(BOOTSTRAP_DEADLINE)
        })
    }
}

//! A stand-in for Cluster API core, as an infrastructure provider sees it.
//!
//! Apply [`CRDS`], start a [`StandIn`], and make machines with [`NewMachine`]. There are no
//! bootstrap or control plane providers and no Nodes, so a Machine's last phase is `Provisioned`.

mod cluster;
mod conditions;
mod contract;
mod controller;
mod machine;
mod machine_pool;
mod new_machine;
mod objects;
mod pass;

use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Api, Client};
use tokio_util::task::AbortOnDropHandle;

pub use self::new_machine::NewMachine;

/// Minimal CRDs for Cluster, Machine and MachinePool (v1beta2), as YAML.
pub const CRDS: &str = include_str!("crds.yaml");

const CLUSTER_NAME_LABEL: &str = "cluster.x-k8s.io/cluster-name";
const CONTROL_PLANE_LABEL: &str = "cluster.x-k8s.io/control-plane";

/// The controller for Clusters, Machines and MachinePools. It runs on the current runtime until dropped.
///
/// For whatever kind an `infrastructureRef` names, it sets the owner and cluster label, copies
/// what the provider reports, mirrors `Ready`, obeys a pause, and deletes in core's order. It
/// writes only what has changed, and logs its failures as `tracing` warnings.
#[must_use = "the controller stops when this is dropped"]
pub struct StandIn {
    _task: AbortOnDropHandle<()>,
}

impl StandIn {
    /// Serves one namespace.
    pub fn in_namespace(client: Client, namespace: &str) -> Self {
        Self::start(client, Some(namespace.to_owned()))
    }

    /// Serves all namespaces.
    pub fn everywhere(client: Client) -> Self {
        Self::start(client, None)
    }

    fn start(client: Client, namespace: Option<String>) -> Self {
        Self { _task: AbortOnDropHandle::new(tokio::spawn(controller::run(client, namespace))) }
    }
}

/// The Clusters of a namespace.
pub fn clusters(client: Client, namespace: &str) -> Api<DynamicObject> {
    Api::namespaced_with(client, namespace, &cluster_resource())
}

/// The Machines of a namespace.
pub fn machines(client: Client, namespace: &str) -> Api<DynamicObject> {
    Api::namespaced_with(client, namespace, &machine_resource())
}

fn cluster_resource() -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk("cluster.x-k8s.io", "v1beta2", "Cluster"))
}

fn machine_resource() -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk("cluster.x-k8s.io", "v1beta2", "Machine"))
}

fn pool_resource() -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk("cluster.x-k8s.io", "v1beta2", "MachinePool"))
}

//! What every infrastructure provider owes Cluster API, under its contract v1beta2.

use std::sync::Arc;
use std::time::Duration;

use kube::api::ObjectMeta;
use plimsoll_core::{Failure, Impact, Outcome, Part, Pass, Wait};
use serde::Deserialize;

use crate::{Cache, Gate, Inputs, Key, Kind, Runtime};

/// Names the Cluster that an object belongs to.
pub const CLUSTER_NAME_LABEL: &str = "cluster.x-k8s.io/cluster-name";
/// Selects the objects of an instance that runs with `--watch-filter`.
pub const WATCH_FILTER_LABEL: &str = "cluster.x-k8s.io/watch-filter";

/// Waits for Cluster API's own objects.
pub const OWNER: Part = Part::new("Cluster API");

const GROUP: &str = "cluster.x-k8s.io";
pub const CONTROL_PLANE_LABEL: &str = "cluster.x-k8s.io/control-plane";
pub const PAUSED: &str = "cluster.x-k8s.io/paused";
pub const MANAGED_BY: &str = "cluster.x-k8s.io/managed-by";
/// On an object that `clusterctl move` deletes because it now lives in another cluster.
const DELETED_FOR_MOVE: &str = "clusterctl.cluster.x-k8s.io/delete-for-move";

/// Core sets an owner within seconds, if the object is referred to at all.
const OWNER_DEADLINE: Duration = Duration::from_mins(5);
/// A worker gets its bootstrap data only once a whole control plane has come up.
const BOOTSTRAP_DEADLINE: Duration = Duration::from_hours(1);

/// The little of a Cluster that providers read. A change to the rest wakes nobody.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Cluster {
    metadata: ObjectMeta,
    spec: ClusterSpec,
    status: Status,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClusterSpec {
    paused: bool,
    infrastructure_ref: Reference,
    control_plane_endpoint: Endpoint,
    cluster_network: ClusterNetwork,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClusterNetwork {
    api_server_port: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Reference {
    kind: String,
    name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Endpoint {
    host: String,
    port: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Status {
    initialization: Initialization,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Initialization {
    infrastructure_provisioned: bool,
}

impl Cluster {
    /// Its infrastructure object, if that is of the given kind.
    pub fn infrastructure(&self, kind: &str) -> Option<Key> {
        let reference = &self.spec.infrastructure_ref;
        (reference.kind == kind).then(|| Key::beside(&self.metadata, &reference.name))
    }

    /// Whether core has seen the infrastructure provisioned.
    pub fn is_provisioned(&self) -> bool {
        self.status.initialization.infrastructure_provisioned
    }

    /// The port that the API server itself listens on, if one is set.
    pub fn api_server_port(&self) -> Option<u16> {
        u16::try_from(self.spec.cluster_network.api_server_port).ok().filter(|port| *port != 0)
    }

    /// The API server's host and port, if both are set.
    pub fn endpoint(&self) -> Option<(&str, u16)> {
        let Endpoint { host, port } = &self.spec.control_plane_endpoint;
        let port = u16::try_from(*port).ok().filter(|port| *port != 0 && !host.is_empty())?;
        Some((host, port))
    }
}

/// The little of a Machine that providers read.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Machine {
    metadata: ObjectMeta,
    spec: MachineSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct MachineSpec {
    cluster_name: String,
    failure_domain: Option<String>,
    bootstrap: Bootstrap,
    version: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Bootstrap {
    data_secret_name: Option<String>,
}

impl Machine {
    pub fn cluster_name(&self) -> &str {
        &self.spec.cluster_name
    }

    pub fn is_control_plane(&self) -> bool {
        label(&self.metadata, CONTROL_PLANE_LABEL).is_some()
    }

    /// Its Kubernetes version, such as `v1.34.1`.
    pub fn version(&self) -> Option<&str> {
        self.spec.version.as_deref().filter(|version| !version.is_empty())
    }

    /// The MachineDeployment that it belongs to, or else the MachineSet.
    pub fn pool(&self) -> Option<&str> {
        ["cluster.x-k8s.io/deployment-name", "cluster.x-k8s.io/set-name"]
            .into_iter()
            .find_map(|key| label(&self.metadata, key))
    }

    /// The zone that it must run in.
    pub fn failure_domain(&self) -> Option<&str> {
        self.spec.failure_domain.as_deref().filter(|zone| !zone.is_empty())
    }

    /// The name of the Secret with its bootstrap data, or the wait for one.
    pub fn bootstrap_secret(&self) -> Result<&str, Wait> {
        self.spec.bootstrap.data_secret_name.as_deref().ok_or_else(|| {
            Wait::watched("WaitingForBootstrapData", "waiting for the Machine's bootstrap data")
                .within(BOOTSTRAP_DEADLINE)
        })
    }
}

crate::foreign_kind!(Cluster, "cluster.x-k8s.io", "v1beta2", "Cluster", "clusters");
crate::foreign_kind!(Machine, "cluster.x-k8s.io", "v1beta2", "Machine", "machines");

/// A Cluster and its infrastructure cluster.
pub type ClusterPair<K> = (Arc<Cluster>, Arc<K>);

/// Core's objects, and the contract's rules about them.
pub struct Core {
    pub clusters: Cache<Cluster>,
    pub machines: Cache<Machine>,
    watch_filter: Option<String>,
}

impl Core {
    /// The caller runs both caches' watches.
    pub fn new(runtime: &Runtime) -> Self {
        Self {
            clusters: Cache::new(runtime, None),
            machines: Cache::new(runtime, Some(CLUSTER_NAME_LABEL)),
            watch_filter: runtime.settings.watch_filter.clone(),
        }
    }

    /// Whether this instance may act on an object now.
    pub fn gate(&self, inputs: &Inputs, meta: &ObjectMeta) -> Gate {
        let annotated = |key| meta.annotations.as_ref().is_some_and(|all| all.contains_key(key));
        let filter = self.watch_filter.as_deref();
        if filter.is_some_and(|wanted| label(meta, WATCH_FILTER_LABEL) != Some(wanted)) {
            return Gate::NotOurs;
        }
        let cluster =
            cluster_name(meta).map(|name| self.clusters.get(inputs, &Key::beside(meta, name)));
        // A Cluster that cannot be read may be paused.
        let cluster_is_paused =
            cluster.is_some_and(|it| it.map_or(true, |it| it.is_some_and(|it| it.spec.paused)));
        if cluster_is_paused || annotated(PAUSED) || annotated(DELETED_FOR_MOVE) {
            Gate::Paused
        } else {
            Gate::Open
        }
    }

    /// [`Core::gate`] for an infrastructure cluster, which another system may be managing.
    pub fn gate_cluster(&self, inputs: &Inputs, meta: &ObjectMeta) -> Gate {
        match &meta.annotations {
            Some(annotations) if annotations.contains_key(MANAGED_BY) => Gate::NotOurs,
            _ => self.gate(inputs, meta),
        }
    }

    /// The Machine that owns an infrastructure machine.
    pub fn machine_of(
        &self,
        inputs: &Inputs,
        meta: &ObjectMeta,
    ) -> Result<Option<Arc<Machine>>, Failure> {
        let Some(name) = owner(meta, GROUP, "Machine") else { return Ok(None) };
        self.machines.get(inputs, &Key::beside(meta, name))
    }

    /// The Cluster of this name in the namespace of `meta`, and its object in `infrastructure`.
    pub fn cluster_with<K: Kind>(
        &self,
        infrastructure: &Cache<K>,
        inputs: &Inputs,
        meta: &ObjectMeta,
        name: &str,
    ) -> Result<Option<ClusterPair<K>>, Failure> {
        let cluster = self.clusters.get(inputs, &Key::beside(meta, name))?;
        match cluster.as_ref().and_then(|it| it.infrastructure(&K::kind(&()))) {
            Some(key) => Ok(cluster.zip(infrastructure.get(inputs, &key)?)),
            None => Ok(None),
        }
    }

    /// The Cluster that owns an infrastructure cluster.
    pub fn cluster_of(
        &self,
        inputs: &Inputs,
        meta: &ObjectMeta,
    ) -> Result<Option<Arc<Cluster>>, Failure> {
        let Some(name) = owner(meta, GROUP, "Cluster") else { return Ok(None) };
        self.clusters.get(inputs, &Key::beside(meta, name))
    }
}

/// The wait of an object that no `kind` of core's owns yet.
pub fn waiting_for_owner(kind: &str) -> Wait {
    let message = format!("waiting for a {kind} whose infrastructureRef names this object");
    Wait::watched("WaitingForOwner", message).within(OWNER_DEADLINE)
}

/// A wait for other objects says nothing against a machine that is already running.
pub fn unless_running(pass: &Pass, outcome: Outcome) -> Outcome {
    match outcome {
        Outcome::Waiting(wait) if pass.provisioned => wait.with_impact(Impact::Unseen).into(),
        other => other,
    }
}

/// The wait of a machine whose Cluster has no infrastructure yet.
pub fn waiting_for_cluster(name: &str) -> Wait {
    let message = format!("waiting for the infrastructure of Cluster {name}");
    Wait::watched("WaitingForClusterInfrastructure", message)
}

/// The name of the Cluster that an object belongs to, by owner or else by label.
pub fn cluster_name(meta: &ObjectMeta) -> Option<&str> {
    owner(meta, GROUP, "Cluster").or_else(|| label(meta, CLUSTER_NAME_LABEL))
}

/// The name of an object's owner of some group and kind, whatever its version.
pub fn owner<'a>(meta: &'a ObjectMeta, group: &str, kind: &str) -> Option<&'a str> {
    let mut owners = meta.owner_references.iter().flatten();
    let found =
        owners.find(|it| it.kind == kind && it.api_version.split('/').next() == Some(group));
    found.map(|owner| owner.name.as_str())
}

fn label<'a>(meta: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    meta.labels.as_ref()?.get(key).map(String::as_str)
}

//! The controllers of clusters, machines, machine templates and machine pools.

mod access;
mod cloud_config;
mod cluster;
mod dialect;
mod holds;
mod identity;
mod machine;
mod pool;
mod seniority;
mod template;

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Namespace;
use kube::api::ObjectMeta;
use plimsoll_core::{Failure, Outcome, Part};
use plimsoll_kube::cluster_api::{CLUSTER_NAME_LABEL, ClusterPair, Core, waiting_for_cluster};
use plimsoll_kube::{Cache, Error, Inputs, Key, Runtime, Secrets, drive};

use self::pool::PoolCaches;
use crate::api::{AzureCluster, AzureClusterIdentity, AzureMachine, AzureMachineTemplate};
use crate::client::Sessions;
use crate::cloud::Inventories;

/// On an identity's Secret for as long as a cluster uses it.
pub(crate) const SECRET_FINALIZER: &str =
    "plimsoll.infrastructure.cluster.x-k8s.io/azure-credentials";

/// The gate that turns machine pools off.
pub(crate) const MACHINE_POOL: &str = "MachinePool";
/// The gate under which a pool's outdated instances are left to the user.
pub(crate) const SKIP_ROLLOUTS: &str = "SkipMachinePoolModelReconciliation";

const SPEC: Part = Part::new("spec");
const CREDENTIALS: Part = Part::new("credentials").granting_access();

/// What the manager's flags say.
pub(crate) struct Config {
    /// How many passes of each kind may start together.
    pub cluster_concurrency: usize,
    pub machine_concurrency: usize,
    pub pool_concurrency: usize,
    pub pool_machine_concurrency: usize,
    /// For a cluster that names none.
    pub subscription: String,
}

struct Shared {
    runtime: Runtime,
    config: Config,
    core: Core,
    /// Clusters and machines are grouped by the name of their Cluster.
    clusters: Cache<AzureCluster>,
    machines: Cache<AzureMachine>,
    templates: Cache<AzureMachineTemplate>,
    /// Empty, and not watched, if the gate is off.
    pools: PoolCaches,
    identities: Cache<AzureClusterIdentity>,
    namespaces: Cache<Namespace>,
    secrets: Secrets,
    sessions: Sessions,
    inventories: Inventories,
    /// Held while the finalizers of an identity are changed.
    holding: tokio::sync::Mutex<()>,
}

impl Shared {
    fn sync_period(&self) -> Duration {
        self.runtime.settings.sync_period
    }

    /// The Cluster of this name in the namespace of `meta`, and its AzureCluster.
    fn cluster_named(
        &self,
        inputs: &Inputs,
        meta: &ObjectMeta,
        name: &str,
    ) -> Result<Option<ClusterPair<AzureCluster>>, Failure> {
        self.core.cluster_with(&self.clusters, inputs, meta, name)
    }

    /// The AzureCluster that a machine or pool is placed in, and whether both it and Cluster API
    /// say that the infrastructure is there.
    fn infrastructure(
        &self,
        inputs: &Inputs,
        meta: &ObjectMeta,
        name: &str,
    ) -> Result<(Arc<AzureCluster>, bool), Outcome> {
        let found = self.cluster_named(inputs, meta, name)?;
        let (core, cluster) = found.ok_or_else(|| waiting_for_cluster(name))?;
        let is_ready = cluster.status.as_ref().is_some_and(|it| it.ready);
        Ok((cluster, core.is_provisioned() && is_ready))
    }

    /// The AzureCluster that a deletion takes its place from, even if its Cluster has gone.
    fn cluster_for_deletion(
        &self,
        inputs: &Inputs,
        meta: &ObjectMeta,
        name: &str,
        doomed: &str,
    ) -> Result<Arc<AzureCluster>, Failure> {
        if let Some((_, cluster)) = self.cluster_named(inputs, meta, name)? {
            return Ok(cluster);
        }
        let labelled = match self.clusters.group(inputs, &Key::beside(meta, name)).as_slice() {
            [only] => self.clusters.get(inputs, &Key::beside(meta, only))?,
            _ => None,
        };
        labelled.ok_or_else(|| {
            let message = format!(
                "Cluster {name} has no AzureCluster to say where the {doomed} is; restore that, or delete the {doomed} yourself and remove the finalizer"
            );
            Failure::permanent("ClusterMissing", message)
        })
    }

    /// Acting on half-filled caches would take what is not listed yet for absent.
    async fn filled(&self) {
        tokio::join!(
            self.core.clusters.filled(),
            self.core.machines.filled(),
            self.clusters.filled(),
            self.machines.filled(),
            self.templates.filled(),
            self.pools.filled(),
            self.identities.filled(),
            self.namespaces.filled(),
        );
    }

    async fn watch(&self) -> Error {
        tokio::select! {
            error = self.core.clusters.watch() => error,
            error = self.core.machines.watch() => error,
            error = self.clusters.watch() => error,
            error = self.machines.watch() => error,
            error = self.templates.watch() => error,
            error = self.pools.watch() => error,
            error = self.identities.watch() => error,
            error = self.namespaces.watch() => error,
        }
    }
}

/// Runs until the runtime shuts down.
pub(crate) async fn run(runtime: Runtime, sessions: Sessions, config: Config) -> Result<(), Error> {
    let shared = Arc::new(Shared {
        core: Core::new(&runtime),
        clusters: Cache::new(&runtime, Some(CLUSTER_NAME_LABEL)),
        machines: Cache::new(&runtime, Some(CLUSTER_NAME_LABEL)),
        templates: Cache::new(&runtime, None),
        pools: PoolCaches::new(&runtime),
        identities: Cache::new(&runtime, None),
        namespaces: match &runtime.settings.namespace {
            Some(only) => Cache::singleton(&runtime, only),
            None => Cache::new(&runtime, None),
        },
        secrets: Secrets::new(&runtime, SECRET_FINALIZER),
        inventories: Inventories::default(),
        holding: tokio::sync::Mutex::default(),
        sessions,
        config,
        runtime,
    });
    let work = async {
        if shared.runtime.shutdown.run_until_cancelled(shared.filled()).await.is_none() {
            return Ok(());
        }
        tokio::select! {
            () = control(&shared) => Ok(()),
            error = holds::release_unused(&shared) => Err(error),
        }
    };
    tokio::select! {
        result = work => result,
        error = shared.watch() => Err(error),
    }
}

async fn control(shared: &Arc<Shared>) {
    let (runtime, config, share) = (&shared.runtime, &shared.config, || Arc::clone(shared));
    tokio::join!(
        drive(
            runtime,
            &shared.clusters,
            cluster::Clusters::new(shared),
            config.cluster_concurrency
        ),
        drive(runtime, &shared.machines, machine::Machines(share()), config.machine_concurrency),
        drive(runtime, &shared.templates, template::Templates(share()), config.machine_concurrency),
        pool::control(shared),
    );
}

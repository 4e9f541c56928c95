//! The three controllers. Clusters and machines leave Nova to the OpenStackServers that they own.

mod access;
mod annotations;
mod cluster;
mod machine;
mod owned_server;
mod parts;
mod server;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use plimsoll_core::Failure;
use plimsoll_core::condition::READY;
use plimsoll_kube::cluster_api::{CLUSTER_NAME_LABEL, Core};
use plimsoll_kube::{Cache, Error, Inputs, Runtime, Secrets, drive};

use crate::api::{IdentityRef, IdentityType, OpenStackCluster, OpenStackMachine, OpenStackServer};
use crate::client::Sessions;
use crate::cloud::Inventories;

/// On a credentials Secret for as long as an object uses it.
pub(crate) const SECRET_FINALIZER: &str = "plimsoll.infrastructure.cluster.x-k8s.io/credentials";
/// The condition types of parts that CAPO 0.14 would never update.
pub(crate) const NEW_CONDITIONS: &[&str] =
    &["OpenStackAuthenticationSucceeded", "BastionReady", "APIServerIngressReady"];

/// How many passes of each kind may start together.
pub(crate) struct Concurrency {
    pub clusters: usize,
    pub machines: usize,
}

struct Shared {
    core: Core,
    clusters: Cache<OpenStackCluster>,
    machines: Cache<OpenStackMachine>,
    servers: Cache<OpenStackServer>,
    secrets: Secrets,
    sessions: Sessions,
    inventories: Inventories,
    sync_period: Duration,
}

impl Shared {
    fn secrets_in_use(&self, inputs: &Inputs, namespace: &str) -> Result<HashSet<String>, Failure> {
        let clusters = self.clusters.all(inputs, namespace)?;
        let machines = self.machines.all(inputs, namespace)?;
        let servers = self.servers.all(inputs, namespace)?;
        let identities = (clusters.iter().map(|it| &it.spec.identity_ref))
            .chain(machines.iter().filter_map(|it| it.spec.identity_ref.as_ref()))
            .chain(servers.iter().map(|it| &it.spec.identity_ref));
        let is_secret = |identity: &&IdentityRef| identity.type_ == IdentityType::Secret;
        Ok(identities.filter(is_secret).map(|identity| identity.name.clone()).collect())
    }
}

/// Whether an object without its latch is still being built, rather than just moved.
fn is_starting(conditions: &[Condition]) -> bool {
    conditions.iter().any(|condition| condition.type_ == READY && condition.status == "False")
}

/// Runs until the runtime shuts down.
pub(crate) async fn run(
    runtime: Runtime,
    sessions: Sessions,
    concurrency: Concurrency,
) -> Result<(), Error> {
    let shared = Arc::new(Shared {
        core: Core::new(&runtime),
        clusters: Cache::new(&runtime, None),
        machines: Cache::new(&runtime, Some(CLUSTER_NAME_LABEL)),
        servers: Cache::new(&runtime, None),
        secrets: Secrets::new(&runtime, SECRET_FINALIZER),
        sessions,
        inventories: Inventories::default(),
        sync_period: runtime.settings.sync_period,
    });
    let Shared { core, clusters, machines, servers, secrets, .. } = &*shared;
    let work = async {
        // Acting on half-filled caches would take what is not listed yet for absent.
        let all = async {
            tokio::join!(
                core.clusters.filled(),
                core.machines.filled(),
                clusters.filled(),
                machines.filled(),
                servers.filled()
            )
        };
        if runtime.shutdown.run_until_cancelled(all).await.is_none() {
            return Ok(());
        }
        let controllers = async {
            tokio::join!(
                drive(
                    &runtime,
                    clusters,
                    cluster::Clusters(Arc::clone(&shared)),
                    concurrency.clusters
                ),
                drive(
                    &runtime,
                    machines,
                    machine::Machines(Arc::clone(&shared)),
                    concurrency.machines
                ),
                drive(
                    &runtime,
                    servers,
                    server::Servers(Arc::clone(&shared)),
                    concurrency.machines
                ),
            )
        };
        tokio::select! {
            _ = controllers => Ok(()),
            error = secrets.run(|inputs, namespace| shared.secrets_in_use(inputs, namespace)) => Err(error),
        }
    };
    tokio::select! {
        result = work => result,
        error = core.clusters.watch() => Err(error),
        error = core.machines.watch() => Err(error),
        error = clusters.watch() => Err(error),
        error = machines.watch() => Err(error),
        error = servers.watch() => Err(error),
    }
}

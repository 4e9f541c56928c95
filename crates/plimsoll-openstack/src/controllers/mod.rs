//! The controllers. Clusters and machines leave Nova to the OpenStackServers that they own.

mod access;
mod annotations;
mod cluster;
mod identity;
mod image_ref;
mod ipam;
mod machine;
mod on_demand;
mod owned_server;
mod parts;
mod pool;
mod pool_address;
mod server;
mod template;

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use plimsoll_core::condition::READY;
use plimsoll_kube::cluster_api::{CLUSTER_NAME_LABEL, Core};
use plimsoll_kube::{Cache, Error, Inputs, Runtime, Secrets, drive};

use self::identity::Identities;
use self::on_demand::OnDemand;
use crate::api::{
    FloatingIpPool, OpenStackCluster, OpenStackMachine, OpenStackMachineTemplate, OpenStackServer,
};
use crate::client::Sessions;
use crate::cloud::Inventories;

/// On a credentials Secret for as long as an object uses it.
pub(crate) const SECRET_FINALIZER: &str = "plimsoll.infrastructure.cluster.x-k8s.io/credentials";
/// The condition types of parts that CAPO 0.14 would never update.
pub(crate) const NEW_CONDITIONS: &[&str] = &[
    "OpenStackAuthenticationSucceeded",
    "BastionReady",
    "APIServerIngressReady",
    "ServerGroupsReady",
];

/// How many passes of each kind may start together.
pub(crate) struct Concurrency {
    pub clusters: usize,
    pub machines: usize,
    /// `None` leaves templates without a status.
    pub templates: Option<usize>,
}

struct Shared {
    core: Core,
    clusters: Cache<OpenStackCluster>,
    machines: Cache<OpenStackMachine>,
    servers: Cache<OpenStackServer>,
    templates: Cache<OpenStackMachineTemplate>,
    pools: Cache<FloatingIpPool>,
    identities: Identities,
    claims: OnDemand<ipam::Claim>,
    addresses: OnDemand<ipam::Address>,
    images: OnDemand<image_ref::Image>,
    secrets: Secrets,
    sessions: Sessions,
    inventories: Inventories,
    sync_period: Duration,
    volume_patience: Duration,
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
    volume_patience: Duration,
) -> Result<(), Error> {
    let shared = Arc::new(Shared {
        core: Core::new(&runtime),
        clusters: Cache::new(&runtime, None),
        machines: Cache::new(&runtime, Some(CLUSTER_NAME_LABEL)),
        servers: Cache::new(&runtime, None),
        templates: Cache::new(&runtime, None),
        pools: Cache::new(&runtime, None),
        identities: Identities::new(&runtime),
        claims: OnDemand::new(&runtime),
        addresses: OnDemand::new(&runtime),
        images: OnDemand::new(&runtime),
        secrets: Secrets::new(&runtime, SECRET_FINALIZER),
        sessions,
        inventories: Inventories::default(),
        sync_period: runtime.settings.sync_period,
        volume_patience,
    });
    let work = async {
        // Acting on half-filled caches would take what is not listed yet for absent.
        if runtime.shutdown.run_until_cancelled(shared.filled()).await.is_none() {
            return Ok(());
        }
        let in_use = |inputs: &Inputs, namespace: &str| shared.secrets_in_use(inputs, namespace);
        tokio::select! {
            () = drive_all(&runtime, &shared, &concurrency) => Ok(()),
            error = shared.secrets.run(in_use) => Err(error),
        }
    };
    tokio::select! {
        result = work => result,
        error = shared.watch() => Err(error),
    }
}

async fn drive_all(runtime: &Runtime, shared: &Arc<Shared>, concurrency: &Concurrency) {
    let own = || Arc::clone(shared);
    tokio::join!(
        drive(runtime, &shared.clusters, cluster::Clusters(own()), concurrency.clusters),
        drive(runtime, &shared.machines, machine::Machines(own()), concurrency.machines),
        drive(runtime, &shared.servers, server::Servers(own()), concurrency.machines),
        drive(runtime, &shared.pools, pool::Pools(own()), concurrency.clusters),
        async {
            if let Some(at_once) = concurrency.templates {
                drive(runtime, &shared.templates, template::Templates(own()), at_once).await;
            }
        },
    );
}

impl Shared {
    async fn filled(&self) {
        tokio::join!(
            self.core.clusters.filled(),
            self.core.machines.filled(),
            self.clusters.filled(),
            self.machines.filled(),
            self.servers.filled(),
            self.templates.filled(),
            self.pools.filled(),
            self.identities.cache.filled(),
        );
    }

    async fn watch(&self) -> Error {
        tokio::select! {
            error = self.core.clusters.watch() => error,
            error = self.core.machines.watch() => error,
            error = self.clusters.watch() => error,
            error = self.machines.watch() => error,
            error = self.servers.watch() => error,
            error = self.templates.watch() => error,
            error = self.pools.watch() => error,
            error = self.identities.cache.watch() => error,
            never = self.identities.watch_on_demand() => match never {},
            never = self.claims.watch() => match never {},
            never = self.addresses.watch() => match never {},
            never = self.images.watch() => match never {},
        }
    }
}

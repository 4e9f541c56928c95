//! AzureMachinePool, which is one scale set, and AzureMachinePoolMachine, which is one instance.
//!
//! The pool's controller raises the set's capacity, and chooses the instances that are to go. It
//! deletes only their Machines: Cluster API drains each Node, and then deletes the
//! AzureMachinePoolMachine, whose controller deletes the instance.

mod apply;
mod delete;
mod instance;
mod members;
mod nodes;
mod owner;
mod record;
mod report;
mod rollout;
mod survey;
mod write;

use std::future::pending;
use std::sync::Arc;

use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use plimsoll_core::{Condition, Outcome, Part, Verdict};
use plimsoll_kube::cluster_api::{CLUSTER_NAME_LABEL, OWNER, unless_running, waiting_for_owner};
use plimsoll_kube::{Cache, Context, Error, Gate, Inputs, Reconciler, Runtime, Stopped, drive};
use tokio::time::Instant;

use self::nodes::Workloads;
use self::owner::MachinePool;
use super::access::Access;
use super::cloud_config::{self, CLOUD_CONFIG};
use super::seniority::is_junior;
use super::{CREDENTIALS, MACHINE_POOL, SPEC, Shared, dialect};
use crate::api::{
    AzureCluster, AzureMachinePool, AzureMachinePoolMachine, AzureMachinePoolStatus,
    AzureMachineSpec,
};
use crate::resources::machine::Site;
use crate::resources::pool::Pool;

const SCALE_SET: Part = Part::new("scale set").with_condition("ScaleSetRunning");
const ROLE: Part = Part::new("role assignment").with_condition("RoleAssignmentReady");
/// Whether the pool serves at all. The parts after it can be False while it does.
const NODES: Part = Part::new("nodes");
const REPLICAS: Part = Part::new("replicas").with_condition("ScaleSetDesiredReplicas").optional();
const MODEL: Part = Part::new("model").with_condition("ScaleSetModelUpdated").optional();
const BOOTSTRAP: Part = Part::new("bootstrap").with_condition("BootstrapSucceeded").optional();
const CAPACITY: Part = Part::new("capacity").optional();
const MEMBERS: Part = Part::new("AzureMachinePoolMachines").optional();

/// What only the pools' controllers read.
pub(super) struct PoolCaches {
    pub are_served: bool,
    /// Grouped by the name of their Cluster.
    pub objects: Cache<AzureMachinePool>,
    /// Grouped by the name of their AzureMachinePool.
    members: Cache<AzureMachinePoolMachine>,
    owners: Cache<MachinePool>,
    workloads: Workloads,
}

impl PoolCaches {
    pub(super) fn new(runtime: &Runtime) -> Self {
        Self {
            are_served: runtime.settings.feature_gate(MACHINE_POOL) != Some(false),
            objects: Cache::new(runtime, Some(CLUSTER_NAME_LABEL)),
            members: Cache::new(runtime, Some(members::POOL_LABEL)),
            owners: Cache::new(runtime, None),
            workloads: Workloads::default(),
        }
    }

    pub(super) async fn filled(&self) {
        if self.are_served {
            tokio::join!(self.objects.filled(), self.members.filled(), self.owners.filled());
        }
    }

    pub(super) async fn watch(&self) -> Error {
        if !self.are_served {
            return pending().await;
        }
        tokio::select! {
            error = self.objects.watch() => error,
            error = self.members.watch() => error,
            error = self.owners.watch() => error,
        }
    }
}

pub(super) async fn control(shared: &Arc<Shared>) {
    let Shared { runtime, config, pools, .. } = &**shared;
    if pools.are_served {
        let instances = instance::Instances(Arc::clone(shared));
        tokio::join!(
            drive(runtime, &pools.objects, Pools(Arc::clone(shared)), config.pool_concurrency),
            drive(runtime, &pools.members, instances, config.pool_machine_concurrency),
        );
    }
}

struct Pools(Arc<Shared>);

/// What is remembered of a pool between passes.
#[derive(Default)]
struct Memory {
    cloud_config: cloud_config::Memory,
    /// The size that `status.capacity` describes.
    described: Option<String>,
    /// When a pass last went past the shared reads.
    read_at: Option<Instant>,
}

impl AsMut<cloud_config::Memory> for Memory {
    fn as_mut(&mut self) -> &mut cloud_config::Memory {
        &mut self.cloud_config
    }
}

/// The objects that a pool takes its place from.
struct Family {
    owner: Arc<MachinePool>,
    cluster: Arc<AzureCluster>,
    /// Whether both Cluster API and the AzureCluster say that the infrastructure is there.
    is_provisioned: bool,
}

impl Reconciler for Pools {
    type Object = AzureMachinePool;
    type Scratch = Memory;

    const FINALIZER: Option<&'static str> = Some("machinepool.cluster.x-k8s.io");
    const PARTS: &'static [Part] = &[
        OWNER,
        SPEC,
        CREDENTIALS,
        CLOUD_CONFIG,
        CAPACITY,
        SCALE_SET,
        ROLE,
        MEMBERS,
        NODES,
        REPLICAS,
        MODEL,
        BOOTSTRAP,
    ];

    fn gate(&self, inputs: &Inputs, meta: &ObjectMeta) -> Gate {
        self.0.core.gate(inputs, meta)
    }

    async fn reconcile(&self, cx: &mut Context<Self>) -> Result<(), Stopped> {
        if cx.is_deleting() {
            return delete::run(&self.0, cx).await;
        }
        let (shared, object) = (&*self.0, Arc::clone(&cx.object));
        let family = self.family(cx).map_err(|outcome| unless_running(&cx.pass, outcome));
        let family = cx.require(OWNER, family)?;
        cx.pass.report(OWNER, Outcome::Done);
        let access = Access::open(shared, cx, &family.cluster).await?;

        // Bootstrap data is made from this, so it comes before any wait for that.
        let machine = object.spec.as_machine();
        let kept = cloud_config::keep(shared, cx, &access, &family.cluster, &machine).await;
        cx.pass.report(CLOUD_CONFIG, kept);
        let pool = place(shared, &object, &machine, &family.cluster, &access);
        let result = apply::run(shared, cx, &family, &access.cloud, &pool).await;
        access.close(cx, result).await
    }

    /// A moved pool has lost its latch, but its provider ID shows that it has run.
    fn provisioned(pool: &AzureMachinePool) -> bool {
        let status = pool.status.as_ref().map(|it| (it.ready, &*it.conditions));
        dialect::has_run(status, !pool.spec.provider_id.is_empty())
    }

    fn conditions(status: &AzureMachinePoolStatus) -> Vec<Condition> {
        dialect::read(&status.conditions)
    }

    fn render(status: &mut AzureMachinePoolStatus, verdict: &Verdict) {
        dialect::write(&mut status.conditions, &verdict.conditions);
        status.ready |= verdict.complete;
    }
}

impl Pools {
    fn family(&self, cx: &Context<Self>) -> Result<Family, Outcome> {
        let (shared, meta) = (&self.0, cx.object.meta());
        let owner = MachinePool::of(&shared.pools.owners, &cx.inputs, meta)?;
        let owner = owner.ok_or_else(|| waiting_for_owner("MachinePool"))?;
        let (cluster, is_provisioned) =
            shared.infrastructure(&cx.inputs, meta, owner.cluster_name())?;
        Ok(Family { owner, cluster, is_provisioned })
    }
}

/// `machine` is the pool's [`as_machine`](crate::api::AzureMachinePoolSpec::as_machine).
fn place<'a>(
    shared: &Shared,
    object: &'a AzureMachinePool,
    machine: &'a AzureMachineSpec,
    cluster: &'a AzureCluster,
    access: &'a Access,
) -> Pool<'a> {
    let (namespace, name) = (object.namespace().unwrap_or_default(), object.name_any());
    let home = (cluster.cluster_name(), &cluster.spec);
    let mut site = Site::new((&namespace, &name, machine), home, &access.subscription, false);
    site.is_junior = is_junior(object, &shared.pools.objects);
    Pool::new(&name, &object.spec, site)
}

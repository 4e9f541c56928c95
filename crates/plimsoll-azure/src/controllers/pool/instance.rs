//! AzureMachinePoolMachine: the health of one instance and its Node, and its deletion.

use std::sync::Arc;
use std::time::Duration;

use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use plimsoll_core::{Condition, Failure, Impact, Outcome, Part, Verdict, Wait};
use plimsoll_kube::cluster_api::{self, OWNER, cluster_name};
use plimsoll_kube::{Context, Gate, Inputs, Key, Reconciler, Stopped};

use super::members::POOL_LABEL;
use super::{Shared, nodes, place};
use crate::api::{
    AzureMachinePool, AzureMachinePoolMachine, AzureMachinePoolMachineStatus, NodeRef,
};
use crate::client::{Id, RECHECK, reason};
use crate::cloud::{Arm, Graph, Instance};
use crate::controllers::access::Access;
use crate::controllers::{CREDENTIALS, SPEC, dialect};
use crate::resources::machine::lost;
use crate::resources::pool::Pool;

const VM: Part = Part::new("VM").with_condition("VMRunning");
const BOOTSTRAP: Part = Part::new("bootstrap").with_condition("BootstrapSucceeded").optional();
const NODE: Part = Part::new("Node").with_condition("NodeHealthy");

/// For a Node that has been ready before to become so again.
const RECOVERY_DEADLINE: Duration = Duration::from_mins(10);

pub(super) struct Instances(pub Arc<Shared>);

impl Reconciler for Instances {
    type Object = AzureMachinePoolMachine;
    type Scratch = ();

    const FINALIZER: Option<&'static str> =
        Some("azuremachinepoolmachine.infrastructure.cluster.x-k8s.io");
    const PARTS: &'static [Part] = &[OWNER, SPEC, CREDENTIALS, VM, BOOTSTRAP, NODE];

    /// Pausing a pool pauses its instances.
    fn gate(&self, inputs: &Inputs, meta: &ObjectMeta) -> Gate {
        let (core, pool) = (&self.0.core, self.pool_of(inputs, meta));
        match (core.gate(inputs, meta), pool) {
            (Gate::Open, Ok(Some(pool))) => core.gate(inputs, pool.meta()),
            (own, _) => own,
        }
    }

    async fn reconcile(&self, cx: &mut Context<Self>) -> Result<(), Stopped> {
        let (shared, object) = (&*self.0, Arc::clone(&cx.object));
        let owner = self.pool_of(&cx.inputs, object.meta());
        let owner = cx.require(OWNER, owner)?;
        if cx.is_deleting() {
            let released = self.take_machine_along(cx).await;
            cx.require(OWNER, released)?;
            // The scale set takes all its instances with it.
            if owner.as_ref().is_none_or(|it| it.meta().deletion_timestamp.is_some()) {
                return Ok(());
            }
        }
        let missing = || {
            Wait::watched("WaitingForOwner", "waiting for its AzureMachinePool")
                .with_impact(Impact::Unseen)
        };
        let owner = cx.require(OWNER, owner.ok_or_else(missing))?;
        let name = cluster_name(object.meta()).unwrap_or_default();
        let cluster = shared.cluster_for_deletion(&cx.inputs, object.meta(), name, "instance");
        let cluster = cx.require(OWNER, cluster.map_err(|it| it.with_impact(Impact::Unseen)))?;
        cx.pass.report(OWNER, Outcome::Done);

        let access = Access::open(shared, cx, &cluster).await?;
        let machine = owner.spec.as_machine();
        let pool = place(shared, &owner, &machine, &cluster, &access);
        let id = pool
            .site
            .check_provider_id()
            .ok()
            .and_then(|()| pool.instance_id(&object.spec.provider_id));
        let result = match (id, cx.is_deleting()) {
            (None, true) => Ok(()),
            (None, false) => {
                let message =
                    format!("spec.providerID is not the id of an instance of {}", pool.id());
                Err(cx.stop(
                    SPEC,
                    Failure::permanent(reason::INVALID_SPEC, message).with_impact(Impact::Unseen),
                ))
            }
            (Some(id), true) => remove(cx, &access.cloud, &pool, &id).await,
            (Some(id), false) => {
                let listed = owner
                    .status
                    .iter()
                    .flat_map(|it| &it.instances)
                    .find(|it| it.instance_id == id.name());
                cx.status.latest_model_applied =
                    listed.map(|it| it.latest_model_applied).or(cx.status.latest_model_applied);
                self.watch_over(cx, &access.cloud, &pool, &id).await
            }
        };
        access.close(cx, result).await
    }

    /// A moved one has lost its latch, and has a Machine before it has any condition.
    fn provisioned(object: &AzureMachinePoolMachine) -> bool {
        let machine = cluster_api::owner(object.meta(), "cluster.x-k8s.io", "Machine");
        let status = object.status.as_ref().map(|it| (it.ready, &*it.conditions));
        dialect::has_run(status, machine.is_some())
    }

    fn conditions(status: &AzureMachinePoolMachineStatus) -> Vec<Condition> {
        dialect::read(&status.conditions)
    }

    fn render(status: &mut AzureMachinePoolMachineStatus, verdict: &Verdict) {
        dialect::write(&mut status.conditions, &verdict.conditions);
        status.ready |= verdict.complete;
    }
}

impl Instances {
    fn pool_of(
        &self,
        inputs: &Inputs,
        meta: &ObjectMeta,
    ) -> Result<Option<Arc<AzureMachinePool>>, Failure> {
        let name = meta.labels.as_ref().and_then(|labels| labels.get(POOL_LABEL));
        name.map_or(Ok(None), |name| self.0.pools.objects.get(inputs, &Key::beside(meta, name)))
    }

    /// If this object was deleted directly, nothing else would ever remove its Machine.
    async fn take_machine_along(&self, cx: &Context<Self>) -> Result<(), Failure> {
        let core = &self.0.core;
        match core.machine_of(&cx.inputs, cx.object.meta())? {
            Some(machine)
                if machine.meta().deletion_timestamp.is_none()
                    && machine.name_any() == cx.object.name_any() =>
            {
                core.machines
                    .delete(&machine)
                    .await
                    .map_err(|it| it.context("cannot delete its Machine"))
            }
            _ => Ok(()),
        }
    }

    async fn watch_over(
        &self,
        cx: &mut Context<Self>,
        cloud: &Arm,
        pool: &Pool<'_>,
        id: &Id,
    ) -> Result<(), Stopped> {
        cx.pass.report(SPEC, Outcome::Done);
        let set = cx.require(VM, cloud.reader.peek(pool.id()).await)?;
        if set.as_ref().is_some_and(|set| !pool.site.owns(set)) {
            let failure =
                Failure::permanent("NotOurs", format!("{} is not ours", pool.id().label()));
            return Err(cx.stop(VM, failure.with_impact(Impact::Unseen).again_in(RECHECK)));
        }
        let instance = match &set {
            Some(set) => cx.require(VM, cloud.reader.instance(set, id).await)?,
            None => None,
        };
        cx.claim(&[]).await?;
        let Some((set, instance)) = set.zip(instance) else {
            let loss = lost(id);
            cx.status.failure_message = Some(loss.why().message().into());
            (cx.status.failure_reason, cx.status.provisioning_state) =
                (Some("UpdateError".into()), Some("Deleted".into()));
            cx.pass.report(VM, loss);
            return Ok(());
        };
        (cx.status.failure_reason, cx.status.failure_message) = (None, None);
        cx.status.provisioning_state = Some(instance.state.clone());
        cx.status.instance_name.clone_from(&instance.host_name);

        let (health, is_extensions) =
            (pool.health(&set, id, &instance), instance.health.blames_an_extension());
        if pool.site.reports_bootstrap() {
            let has_ended = is_extensions || health == Outcome::Done;
            cx.pass.report(BOOTSTRAP, if has_ended { health.clone() } else { Outcome::Blocked });
        }
        cx.pass.report(
            VM,
            if is_extensions && pool.site.reports_bootstrap() { Outcome::Done } else { health },
        );
        let node = self.examine_node(cx, pool, id, &instance).await;
        cx.pass.report(NODE, node);
        Ok(())
    }

    async fn examine_node(
        &self,
        cx: &mut Context<Self>,
        pool: &Pool<'_>,
        id: &Id,
        instance: &Instance,
    ) -> Outcome {
        let is_up = instance.health.power == "running";
        let enough = |nodes: &nodes::Nodes| !is_up || nodes.is_ready(id);
        let nodes = match nodes::read(&self.0, cx, pool.site.cluster_name, enough).await {
            Ok(nodes) => nodes,
            Err(blindness) => return blindness,
        };
        let Some(node) = nodes.of(id) else {
            return match &cx.status.node_ref {
                Some(gone) => {
                    Wait::polled("NodeNotFound", format!("Node {} no longer exists", gone.name))
                        .within(RECOVERY_DEADLINE)
                        .into()
                }
                None => Wait::polled(
                    "NodeProvisioning",
                    "waiting for its Node to join the workload cluster",
                )
                .into(),
            };
        };
        cx.status.version.clone_from(&node.version);
        let (name, uid) = (node.name.clone(), node.uid.clone());
        cx.status.node_ref = Some(NodeRef {
            name,
            uid,
            api_version: "v1".into(),
            kind: "Node".into(),
            ..NodeRef::default()
        });
        let unready =
            Wait::polled("NodeConditionsFailed", format!("Node {} is not ready", node.name));
        match (node.is_ready, cx.status.ready) {
            (true, _) => Outcome::Done,
            (false, true) => unready.within(RECOVERY_DEADLINE).into(),
            (false, false) => unready.into(),
        }
    }
}

async fn remove(
    cx: &mut Context<Instances>,
    cloud: &Arm,
    pool: &Pool<'_>,
    id: &Id,
) -> Result<(), Stopped> {
    let set = cx.require(VM, cloud.reader.peek(pool.id()).await)?;
    if set.is_some_and(|set| pool.site.owns(&set)) {
        cx.status.provisioning_state = Some("Deleting".into());
        let mut graph = Graph::default();
        pool.without(id).add(&mut graph, VM, &[]);
        graph.run(cloud, &mut cx.pass).await;
    }
    Ok(())
}

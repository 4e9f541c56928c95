//! AzureMachine: one VM, and all that is made for it alone.

mod apply;
mod delete;
mod plan;
mod record;

use std::sync::Arc;

use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use plimsoll_core::{Condition, Outcome, Part, Verdict};
use plimsoll_kube::cluster_api::{Machine, OWNER, unless_running, waiting_for_owner};
use plimsoll_kube::{Context, Gate, Inputs, Reconciler, Stopped};

pub(super) use self::apply::beside_a_running_vm;
pub(super) use self::plan::{boot, bootstrap_data};
pub(super) use self::record::decoded;
use super::access::Access;
use super::cloud_config::{self, CLOUD_CONFIG};
use super::seniority::is_junior;
use super::{CREDENTIALS, SPEC, Shared, dialect};
use crate::api::{AzureCluster, AzureMachine, AzureMachineStatus};
use crate::resources::machine::Site;

const PUBLIC_IP: Part = Part::new("public IP").with_condition("PublicIPsReady");
const SSH_RULE: Part = Part::new("inbound NAT rule").with_condition("InboundNATRulesReady");
const INTERFACES: Part = Part::new("network interfaces").with_condition("NetworkInterfacesReady");
const AVAILABILITY_SET: Part = Part::new("availability set").with_condition("AvailabilitySetReady");
const VM: Part = Part::new("VM").with_condition("VMRunning");
const DISKS: Part = Part::new("disks").with_condition("DisksReady");
const IDENTITIES: Part = Part::new("identities").with_condition("VMIdentitiesReady");
const ROLE: Part = Part::new("role assignment").with_condition("RoleAssignmentReady");
const EXTENSIONS: Part = Part::new("extensions").with_condition("VMExtensionsReady");
const BOOTSTRAP: Part = Part::new("bootstrap").with_condition("BootstrapSucceeded");

const CLONED_FROM: &str = "cluster.x-k8s.io/cloned-from-groupkind";

pub(super) struct Machines(pub Arc<Shared>);

/// The objects that a machine takes its place from.
struct Family {
    machine: Arc<Machine>,
    cluster: Arc<AzureCluster>,
    /// Whether both Cluster API and the AzureCluster say that the infrastructure is there.
    is_provisioned: bool,
}

impl Reconciler for Machines {
    type Object = AzureMachine;
    type Scratch = cloud_config::Memory;

    const FINALIZER: Option<&'static str> = Some("azuremachine.infrastructure.cluster.x-k8s.io");
    const PARTS: &'static [Part] = &[
        OWNER,
        SPEC,
        CREDENTIALS,
        CLOUD_CONFIG,
        PUBLIC_IP,
        SSH_RULE,
        INTERFACES,
        AVAILABILITY_SET,
        VM,
        DISKS,
        IDENTITIES,
        ROLE,
        EXTENSIONS,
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
        if !object
            .annotations()
            .get(CLONED_FROM)
            .is_some_and(|it| it.starts_with("AzureMachineTemplate."))
        {
            let kept = cloud_config::keep(shared, cx, &access, &family.cluster, &object.spec).await;
            cx.pass.report(CLOUD_CONFIG, kept);
        }
        let is_control_plane = family.machine.is_control_plane();
        let site = site(shared, &object, &family.cluster, &access, is_control_plane);
        let result = apply::run(shared, cx, &family, &access.cloud, &site).await;
        access.close(cx, result).await
    }

    /// A moved machine has lost its latch, but its provider ID shows that it has run.
    fn provisioned(machine: &AzureMachine) -> bool {
        let status = machine.status.as_ref().map(|it| (it.ready, &*it.conditions));
        dialect::has_run(status, !machine.spec.provider_id.is_empty())
    }

    fn conditions(status: &AzureMachineStatus) -> Vec<Condition> {
        dialect::read(&status.conditions)
    }

    fn render(status: &mut AzureMachineStatus, verdict: &Verdict) {
        dialect::write(&mut status.conditions, &verdict.conditions);
        status.ready |= verdict.complete;
    }
}

impl Machines {
    fn family(&self, cx: &Context<Self>) -> Result<Family, Outcome> {
        let (shared, meta) = (&self.0, cx.object.meta());
        let machine = shared
            .core
            .machine_of(&cx.inputs, meta)?
            .ok_or_else(|| waiting_for_owner("Machine"))?;
        let (cluster, is_provisioned) =
            shared.infrastructure(&cx.inputs, meta, machine.cluster_name())?;
        Ok(Family { machine, cluster, is_provisioned })
    }
}

fn site<'a>(
    shared: &Shared,
    object: &'a AzureMachine,
    cluster: &'a AzureCluster,
    access: &'a Access,
    is_control_plane: bool,
) -> Site<'a> {
    let machine = (&*object.namespace().unwrap_or_default(), &*object.name_any(), &object.spec);
    let home = (cluster.cluster_name(), &cluster.spec);
    let mut site = Site::new(machine, home, &access.subscription, is_control_plane);
    site.is_junior = is_junior(object, &shared.machines);
    site
}

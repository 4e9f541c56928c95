//! Removing a machine. It always removes its own resources, even from a group that is about to go:
//! whether that group will really be deleted is not known until its machines have gone.

use std::sync::Arc;

use kube::Resource;
use plimsoll_core::graph::{self, Handle, Move, Want};
use plimsoll_core::{Failure, Outcome};
use plimsoll_kube::cluster_api::{Machine, OWNER, cluster_name};
use plimsoll_kube::{Context, Stopped};

use super::plan::availability_set;
use super::record::Record;
use super::{AVAILABILITY_SET, DISKS, INTERFACES, Machines, PUBLIC_IP, ROLE, SSH_RULE, VM, site};
use crate::api::AzureMachine;
use crate::client::{Id, kind};
use crate::cloud::{Arm, Found, Graph, Node, Reader, Request};
use crate::controllers::Shared;
use crate::controllers::access::Access;
use crate::resources::machine::Site;
use crate::resources::machine::role::principal_of;

/// Needs neither the Machine nor the Cluster, nor a size, an image or bootstrap data.
pub(super) async fn run(shared: &Shared, cx: &mut Context<Machines>) -> Result<(), Stopped> {
    let object = Arc::clone(&cx.object);
    let machine = shared.core.machine_of(&cx.inputs, object.meta()).ok().flatten();
    let name = cluster_name(object.meta()).or(machine.as_deref().map(Machine::cluster_name));
    let cluster =
        shared.cluster_for_deletion(&cx.inputs, object.meta(), name.unwrap_or_default(), "VM");
    let cluster = cx.require(OWNER, cluster)?;
    cx.pass.report(OWNER, Outcome::Done);
    let access = Access::open(shared, cx, &cluster).await?;
    let is_control_plane = machine.as_ref().is_none_or(|it| it.is_control_plane());
    let mut object = AzureMachine::clone(&object);
    // One that leads elsewhere vouches for nothing here, so only our own name and mark count.
    if site(shared, &object, &cluster, &access, is_control_plane).check_provider_id().is_err() {
        object.spec.provider_id.clear();
    }
    let site = site(shared, &object, &cluster, &access, is_control_plane);
    let result = remove(cx, &access.cloud, &site, machine.as_deref()).await;
    access.close(cx, result).await
}

async fn remove(
    cx: &mut Context<Machines>,
    cloud: &Arm,
    site: &Site<'_>,
    machine: Option<&Machine>,
) -> Result<(), Stopped> {
    let (vm, record) = (cx.require(VM, cloud.reader.peek(&site.vm).await)?, Record::of(&cx.object));
    let is_foreign = vm.as_ref().is_some_and(|vm| !site.owns(vm));
    let principal =
        record.principal.clone().or(vm.as_ref().filter(|_| !is_foreign).and_then(principal_of));

    let mut graph = Graph::default();
    let mut add = |node: Option<_>, part, parents: &[_]| {
        node.map(|it| Node::add(it, &mut graph, part, parents)).unwrap_or_default()
    };
    // A rule bears no mark, so it goes by its VM's.
    let ssh_rule = add(site.ssh_rule(Ok(None)).filter(|_| !is_foreign), SSH_RULE, &[]);
    let attached = [add(site.public_ip(Vec::new()), PUBLIC_IP, &[]).id(), ssh_rule.id()];
    let mut used: Vec<_> =
        site.interfaces(false).map(|it| add(Some(it), INTERFACES, &attached)).collect();
    used.extend(site.disks().filter(|_| !is_foreign).map(|it| add(Some(it), DISKS, &[])));
    if let Some(name) = record.availability_set.clone().or_else(|| availability_set(site, machine?))
    {
        let set = Reread(
            site.group().child(&kind::AVAILABILITY_SET, &name),
            site.availability_set(&name, 0),
        );
        used.push(graph.add(AVAILABILITY_SET, Want::Absent, &[], set));
    }
    let used: Vec<_> = used.iter().map(Handle::id).collect();
    let vm = Node::unwanted(site.vm.clone())
        .ours_if(|found| site.owns(found))
        .add(&mut graph, VM, &used);
    if let Some(role) = site.role_assignment(|| principal.clone()) {
        // Unless the principal is on record, only the VM can show that the assignment is its own.
        let outlived_by = if record.principal.is_none() { vec![vm.id()] } else { Vec::new() };
        role.add(&mut graph, ROLE, &outlived_by);
    }
    graph.run(cloud, &mut cx.pass).await;
    if vm.found().is_some_and(|vm| vm.exists() && !is_foreign) {
        cx.status.vm_state = Some("Deleting".into());
    }
    Ok(())
}

/// A node that is judged by a read of its own. A set's members change without a write to the set.
struct Reread<'a>(Id, Node<'a>);

impl graph::Resource<Arm> for Reread<'_> {
    type Found = Found;

    async fn observe(&self, reader: &Reader) -> Result<Option<Found>, Failure> {
        reader.refresh(&self.0).await?;
        self.1.observe(reader).await
    }

    fn converge(&self, found: Option<&Found>) -> Result<Move<Request>, Failure> {
        self.1.converge(found)
    }

    fn remove(&self, found: &Found) -> Move<Request> {
        self.1.remove(found)
    }
}

//! Removing a pool: first its Machines, so that their Nodes are drained, and then the scale set.

use std::sync::Arc;

use kube::{Resource, ResourceExt};
use plimsoll_client::text::some_of;
use plimsoll_core::{Failure, Outcome, Wait};
use plimsoll_kube::cluster_api::{OWNER, cluster_name};
use plimsoll_kube::{Context, Stopped};

use super::members::Member;
use super::record::Record;
use super::{MEMBERS, Pools, ROLE, SCALE_SET, Shared, place};
use crate::client::{Id, RECHECK};
use crate::cloud::{Arm, Found, Graph, Reader};
use crate::controllers::access::Access;
use crate::resources::machine::role::principal_of;
use crate::resources::pool::Pool;

/// Needs neither the MachinePool nor the workload cluster, nor a size, an image or bootstrap data.
pub(super) async fn run(shared: &Shared, cx: &mut Context<Pools>) -> Result<(), Stopped> {
    let object = Arc::clone(&cx.object);
    let dismissed = dismiss_members(shared, cx).await;
    cx.require(MEMBERS, dismissed)?;
    cx.pass.report(MEMBERS, Outcome::Done);

    let name = cluster_name(object.meta()).unwrap_or_default();
    let cluster = shared.cluster_for_deletion(&cx.inputs, object.meta(), name, "scale set");
    let cluster = cx.require(OWNER, cluster)?;
    cx.pass.report(OWNER, Outcome::Done);
    let access = Access::open(shared, cx, &cluster).await?;
    let mut machine = object.spec.as_machine();
    // One that leads elsewhere vouches for nothing here, so only our own name and mark count.
    if place(shared, &object, &machine, &cluster, &access).site.check_provider_id().is_err() {
        machine.provider_id.clear();
    }
    let result =
        remove(cx, &access.cloud, &place(shared, &object, &machine, &cluster, &access)).await;
    access.close(cx, result).await
}

async fn dismiss_members(shared: &Shared, cx: &Context<Pools>) -> Result<(), Outcome> {
    let (members, mut result) = (Member::all(shared, &cx.inputs, &cx.object)?, Ok(()));
    for member in &members {
        result = result.and(member.dismiss(shared).await);
    }
    result?;
    if members.is_empty() {
        return Ok(());
    }
    let names = some_of(members.iter().map(|it| it.object.name_any()));
    let message = format!("waiting for these to be drained, and to go: {names}");
    Err(Wait::watched("WaitingForMachines", message).at_stage(members.len()).into())
}

async fn remove(cx: &mut Context<Pools>, cloud: &Arm, pool: &Pool<'_>) -> Result<(), Stopped> {
    let found = cx.require(SCALE_SET, cloud.reader.peek(pool.id()).await)?;
    let (found, record) = (found.filter(|set| pool.site.owns(set)), Record::of(&cx.object));
    if let Some(set) = &found {
        cx.require(SCALE_SET, has_no_guests(&cloud.reader, pool, set).await)?;
        cx.status.provisioning_state = Some("Deleting".into());
    }
    let principal = record.principal.clone().or(found.as_ref().and_then(principal_of));
    let mut graph = Graph::default();
    let set = pool.scale_set(None, &[]).add(&mut graph, SCALE_SET, &[]);
    if let Some(role) = pool.site.role_assignment(|| principal.clone()) {
        // Unless the principal is on record, only the set can show that the assignment is its own.
        let outlived_by = if record.principal.is_none() { vec![set.id()] } else { Vec::new() };
        role.add(&mut graph, ROLE, &outlived_by);
    }
    graph.run(cloud, &mut cx.pass).await;
    Ok(())
}

/// A Flexible set would take along the VMs that have joined it.
async fn has_no_guests(reader: &Reader, pool: &Pool<'_>, set: &Found) -> Result<(), Failure> {
    if set.text("/properties/orchestrationMode") != "Flexible" || set.state_word() == "Deleting" {
        return Ok(());
    }
    let mut guests = reader.instances(set, true).await?;
    guests.retain(|it| pool.instance_id(&it.id).is_none());
    if guests.is_empty() {
        return Ok(());
    }
    let names = some_of(guests.iter().map(|it| Id::scope(&it.id).name().to_owned()));
    let message =
        format!("{} stays while it holds VMs that are not the pool's: {names}", set.id.label());
    Err(Failure::permanent("InUse", message).again_in(RECHECK))
}

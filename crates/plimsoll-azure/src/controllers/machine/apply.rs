//! Making a machine, and watching over it.

use plimsoll_core::graph::{Handle, Want};
use plimsoll_core::{Failure, Impact, Outcome, Pass};
use plimsoll_kube::cluster_api::waiting_for_cluster;
use plimsoll_kube::{Context, Stopped};
use serde_json::json;

use super::plan::{Plan, availability_set, is_arm, plan_creation};
use super::record::Record;
use super::{
    AVAILABILITY_SET, BOOTSTRAP, DISKS, EXTENSIONS, Family, IDENTITIES, INTERFACES, Machines,
    PUBLIC_IP, ROLE, SSH_RULE, VM,
};
use crate::api::{Address, VmIdentity, non_empty};
use crate::client::{Id, RECHECK, kind, reason};
use crate::cloud::{Arm, Found, Graph, Health, Node, Reader, Turn};
use crate::controllers::{SPEC, Shared};
use crate::resources::machine::network::free_ssh_port;
use crate::resources::machine::role::principal_of;
use crate::resources::machine::{Site, Vm, lost, missing_identities};

/// What the graph saw.
struct Seen {
    vm: Handle<(Found, Option<Health>)>,
    interfaces: Vec<Handle<Found>>,
    public_ip: Handle<Found>,
}

pub(super) async fn run(
    shared: &Shared,
    cx: &mut Context<Machines>,
    family: &Family,
    cloud: &Arm,
    site: &Site<'_>,
) -> Result<(), Stopped> {
    let usable = site
        .check_provider_id()
        .and_then(|()| if site.has_run() { Ok(()) } else { site.spec.require_defaults() });
    cx.require(SPEC, usable.map_err(|failure| failure.with_impact(Impact::Unseen)))?;
    cx.pass.report(SPEC, Outcome::Done);
    if !site.has_run() {
        let infrastructure = family
            .is_provisioned
            .then_some(())
            .ok_or_else(|| waiting_for_cluster(site.cluster_name));
        cx.require(VM, infrastructure.and_then(|()| family.machine.bootstrap_secret()))?;
    }
    let found = cx.require(VM, cloud.reader.peek(&site.vm).await)?;
    if found.is_none() && site.has_run() {
        let loss = lost(&site.vm);
        cx.status.failure_message = Some(loss.why().message().into());
        (cx.status.failure_reason, cx.status.vm_state) =
            (Some("UpdateError".into()), Some("Deleted".into()));
        cx.pass.report(VM, loss);
        return Ok(());
    }
    (cx.status.failure_reason, cx.status.failure_message) = (None, None);
    // Nothing is made for a machine whose name is taken.
    if found.as_ref().is_some_and(|vm| !site.owns(vm)) {
        let message = format!(
            "{} already exists in {}, and is not ours",
            site.vm.label(),
            site.group().label()
        );
        return Err(cx.stop(VM, Failure::permanent("NotOurs", message).again_in(RECHECK)));
    }

    let mut record = Record::of(&cx.object);
    record.widen(site.additional_tags(), &site.spec.vm_extensions);
    let plan = match &found {
        Some(vm) => {
            let set = Id::parse(&kind::AVAILABILITY_SET, vm.text("/properties/availabilitySet/id"));
            // Azure gives its name in upper case here.
            let same =
                |name: &String| set.as_ref().is_some_and(|id| id.name().eq_ignore_ascii_case(name));
            record.availability_set = record
                .availability_set
                .filter(same)
                .or(set.as_ref().map(|id| id.name().to_lowercase()));
            record.principal = principal_of(vm).or(record.principal);
            Plan { is_arm: is_arm(&cloud.reader, site).await, ..Plan::default() }
        }
        None => {
            let is_zoneless =
                family.cluster.status.as_ref().is_none_or(|it| it.failure_domains.is_empty());
            record.availability_set =
                availability_set(site, &family.machine).filter(|_| is_zoneless);
            let plan =
                plan_creation(shared, cx, &family.machine, &cloud.reader, site, &record).await;
            let plan = cx.require(VM, plan)?;
            pin_subnet(cx, site).await?;
            plan
        }
    };
    cx.claim(&record.annotations()).await?;

    let seen = build(cx, family, cloud, site, &record, plan).await;
    report_facts(cx, site, &seen);
    if !site.has_run() && cx.pass.is_done_with(VM) {
        cx.patch(json!({"spec": {"providerID": site.provider_id()}})).await?;
    }
    record.principal = seen.vm.found().and_then(|(vm, _)| principal_of(&vm)).or(record.principal);
    if cx.pass.is_done() && seen.vm.found().is_some_and(|(vm, _)| !vm.is_changing()) {
        record.narrow(site.additional_tags(), &site.spec.vm_extensions);
    }
    cx.claim(&record.annotations()).await
}

/// Writes the subnet that was chosen into the spec, as the cluster may gain others.
async fn pin_subnet(cx: &mut Context<Machines>, site: &Site<'_>) -> Result<(), Stopped> {
    let mut interfaces = site.spec.network_interfaces.clone();
    let Some(first) = interfaces.first_mut().filter(|it| it.subnet_name.is_empty()) else {
        return Ok(());
    };
    first.subnet_name = cx.require(SPEC, site.subnet_of(first))?.to_owned();
    cx.patch(json!({"spec": {"networkInterfaces": interfaces}})).await
}

/// A port for the machine's SSH rule if that is missing, which no other machine can take until the
/// guard is dropped.
async fn ssh_port(reader: &Reader, site: &Site<'_>) -> Result<Option<(u16, Turn)>, Failure> {
    let Some(rule) = site.ssh_rule_id() else { return Ok(None) };
    if reader.peek(&rule).await?.is_some() {
        return Ok(None);
    }
    let turn = reader.reserve(&format!("ports of {}", rule.parent().key())).await;
    let balancer = reader.refresh(rule.parent()).await?.ok_or_else(|| {
        let message = format!("{} is missing", rule.parent().label());
        Failure::transient(reason::CLOUD_BUSY, message).with_impact(Impact::Broken)
    })?;
    Ok(Some((free_ssh_port(&balancer)?, turn)))
}

async fn build(
    cx: &mut Context<Machines>,
    family: &Family,
    cloud: &Arm,
    site: &Site<'_>,
    record: &Record,
    plan: Plan,
) -> Seen {
    let reserved = ssh_port(&cloud.reader, site).await;
    let port =
        reserved.as_ref().map(|it| it.as_ref().map(|(port, _)| *port)).map_err(Failure::clone);
    let zones =
        family.cluster.status.iter().flat_map(|it| it.failure_domains.keys().cloned()).collect();
    let mut graph = Graph::default();
    let mut add = |node: Option<_>, part, parents: &[_]| {
        node.map(|it| Node::add(it, &mut graph, part, parents)).unwrap_or_default()
    };

    // Once the VM exists, nothing that is wrong around it may keep us from looking at it.
    let is_new = plan.vm_body.is_some();
    let public_ip = add(site.public_ip(zones), PUBLIC_IP, &[]);
    let ssh_rule = add(site.ssh_rule(port), SSH_RULE, &[]);
    let needs = if is_new { vec![public_ip.id(), ssh_rule.id()] } else { vec![ssh_rule.id()] };
    let interfaces: Vec<_> =
        site.interfaces(plan.is_accelerated).map(|it| add(Some(it), INTERFACES, &needs)).collect();
    let set = record.availability_set.as_deref().filter(|_| is_new);
    let set =
        add(set.map(|name| site.availability_set(name, plan.fault_domains)), AVAILABILITY_SET, &[]);
    let needs: Vec<_> =
        interfaces.iter().chain([&set]).map(Handle::id).filter(|_| is_new).collect();
    let earlier_tags: Vec<_> = record.tags.keys().cloned().collect();
    let vm = graph.add(VM, Want::Present, &needs, Vm::new(site, plan.vm_body, &earlier_tags));

    let holder = vm.clone();
    let principal = move || holder.found().and_then(|(vm, _)| principal_of(&vm));
    if let Some(role) = site.role_assignment(principal) {
        role.add(&mut graph, ROLE, &[vm.id()]);
    }
    for (name, edition) in &record.extensions {
        let node = match site.spec.vm_extensions.iter().find(|it| it.name == *name) {
            Some(extension) => site.extension(extension, edition.revision),
            None => Node::unwanted(site.vm.child(&kind::EXTENSION, name)),
        };
        node.add(&mut graph, EXTENSIONS, &[vm.id()]);
    }
    if site.reports_bootstrap() {
        site.extension(&site.bootstrap_extension(plan.is_arm), 0).add(
            &mut graph,
            BOOTSTRAP,
            &[vm.id()],
        );
    }

    let mut pass = Pass::new(cx.pass.intent, cx.pass.generation, cx.pass.provisioned);
    graph.run(cloud, &mut pass).await;
    // Azure keeps a set for as long as it has a VM.
    if record.availability_set.is_some() && !is_new {
        pass.report(AVAILABILITY_SET, Outcome::Done);
    }
    for (part, outcome) in pass.steps().iter().cloned() {
        cx.pass.report(
            part,
            if part == VM { outcome } else { beside_a_running_vm(outcome, pass.provisioned) },
        );
    }
    Seen { vm, interfaces, public_ip }
}

/// `Ready=False` can get a machine replaced, which trouble around a running VM must not.
pub(in crate::controllers) fn beside_a_running_vm(outcome: Outcome, provisioned: bool) -> Outcome {
    let is_alarming = |impact| provisioned && impact == Impact::Broken;
    match outcome {
        Outcome::Waiting(wait) if is_alarming(wait.why().impact()) => {
            wait.with_impact(Impact::Serving).into()
        }
        Outcome::Failed(failure) if is_alarming(failure.why().impact()) => {
            failure.with_impact(Impact::Serving).into()
        }
        other => other,
    }
}

fn report_facts(cx: &mut Context<Machines>, site: &Site<'_>, seen: &Seen) {
    if let Some(vm) = seen.vm.seen() {
        cx.status.vm_state =
            vm.map(|(vm, _)| non_empty(vm.state_word()).unwrap_or("Creating").into());
    }
    // The VM's own request makes its disks and attaches its identities.
    let made =
        seen.vm.found().map(|(vm, _)| vm).filter(|_| site.has_run() || cx.pass.is_done_with(VM));
    cx.pass.report(DISKS, made.as_ref().map_or(Outcome::Blocked, |_| Outcome::Done));
    if site.spec.identity == VmIdentity::UserAssigned {
        cx.pass.report(
            IDENTITIES,
            made.as_ref().map_or(Outcome::Blocked, |vm| missing_identities(site, vm).into()),
        );
    }

    if site.is_control_plane && site.spec.allocate_public_ip {
        cx.pass.note(
            PUBLIC_IP,
            "it is not attached, as a control plane machine is reached through its load balancer",
        );
    }
    let interfaces: Option<Vec<_>> =
        seen.interfaces.iter().map(|it| it.found().filter(Found::exists)).collect();
    let public_ip_is_known = !site.spec.allocate_public_ip || seen.public_ip.seen().is_some();
    if let Some(interfaces) = interfaces.filter(|_| made.is_some() && public_ip_is_known) {
        cx.status.addresses = addresses(site.vm.name(), &interfaces, seen.public_ip.found());
    }
}

fn addresses(vm: &str, interfaces: &[Found], public_ip: Option<Found>) -> Vec<Address> {
    let mut all = vec![("InternalDNS", vm)];
    for configuration in interfaces.iter().flat_map(|it| it.list("/properties/ipConfigurations")) {
        let properties = &configuration["properties"];
        all.extend(properties["privateIPAddress"].as_str().map(|it| ("InternalIP", it)));
        let attached = public_ip.as_ref().filter(|ip| {
            properties["publicIPAddress"]["id"].as_str().is_some_and(|id| ip.id.is(id))
        });
        all.extend(
            attached
                .and_then(|ip| non_empty(ip.text("/properties/ipAddress")))
                .map(|it| ("ExternalIP", it)),
        );
    }
    all.into_iter()
        .map(|(kind, address)| Address { kind: kind.into(), address: address.into() })
        .collect()
}

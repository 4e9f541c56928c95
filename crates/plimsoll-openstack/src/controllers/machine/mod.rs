//! OpenStackMachine: Cluster API's contract on top of an OpenStackServer.

mod ingress;
mod template_pairs;

use std::sync::Arc;
use std::time::Duration;

use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use plimsoll_core::{Condition, Failure, Outcome, Part, Verdict, Wait};
use plimsoll_kube::cluster_api::{
    self, Cluster, Machine, unless_running, waiting_for_cluster, waiting_for_owner,
};
use plimsoll_kube::{Context, Gate, Inputs, Key, Reconciler, Stopped, conditions};
use serde_json::json;

use super::access::Access;
use super::owned_server::{self, OwnedServer};
use super::parts::{CREDENTIALS, INSTANCE, JOINED, JOINING, OWNER};
use super::{Shared, server};
use crate::api::{
    Address, Initialization, OpenStackCluster, OpenStackMachine, OpenStackMachineStatus,
    OpenStackServer, OpenStackServerSpec, Param, SecretRef, SecurityGroupStatus, ServerGroupStatus,
    non_empty,
};
use ingress::{Ingress, State};

pub(super) struct Machines(pub Arc<Shared>);

type ClusterPair = cluster_api::ClusterPair<OpenStackCluster>;

/// The objects that a machine takes its place from.
struct Family {
    machine: Arc<Machine>,
    cluster: Arc<Cluster>,
    infrastructure: Arc<OpenStackCluster>,
}

impl Family {
    fn security_group(&self) -> Option<&SecurityGroupStatus> {
        let status = self.infrastructure.status.as_ref()?;
        match self.machine.is_control_plane() {
            true => status.control_plane_security_group.as_ref(),
            false => status.worker_security_group.as_ref(),
        }
    }
}

impl Reconciler for Machines {
    type Object = OpenStackMachine;
    type Scratch = ();

    const FINALIZER: Option<&'static str> =
        Some("openstackmachine.infrastructure.cluster.x-k8s.io");
    /// Core sets the owner, and the server is made, within moments.
    const FIRST_WAITS_UNTOLD: Duration = Duration::from_secs(5);
    const PARTS: &'static [Part] = &[OWNER, CREDENTIALS, INSTANCE, JOINING, JOINED];

    fn gate(&self, inputs: &Inputs, meta: &ObjectMeta) -> Gate {
        self.0.core.gate(inputs, meta)
    }

    async fn reconcile(&self, cx: &mut Context<Self>) -> Result<(), Stopped> {
        if cx.is_deleting() {
            return self.delete(cx).await;
        }
        template_pairs::follow(&self.0, cx).await?;
        let object = Arc::clone(&cx.object);
        let family = self.family(cx).map_err(|outcome| unless_running(&cx.pass, outcome));
        let family = cx.require(OWNER, family)?;
        cx.pass.report(OWNER, Outcome::Done);
        let cluster = &family.infrastructure.spec;
        let identity = object.spec.identity_ref.as_ref().unwrap_or(&cluster.identity_ref);
        let mut access = Access::open(&self.0, cx, identity, true).await?;
        // Of what is tagged, only a pool member is the machine's own.
        let is_member = family.machine.is_control_plane() && cluster.load_balancer().is_some();
        let tags = if is_member { &cluster.tags[..] } else { &[] };
        let result = self.apply(cx, &family, &mut access, tags).await;
        access.close(cx, tags, result).await
    }

    /// A moved machine has lost its latch, but its provider ID shows that it has run.
    fn provisioned(machine: &OpenStackMachine) -> bool {
        let status = machine.status.as_ref();
        let starting = status.is_some_and(|status| super::is_starting(&status.conditions));
        status.is_some_and(OpenStackMachineStatus::provisioned)
            || (non_empty(&machine.spec.provider_id).is_some() && !starting)
    }

    fn conditions(status: &OpenStackMachineStatus) -> Vec<Condition> {
        let mut conditions = conditions::read(&status.conditions);
        // CAPO 0.14's name for APIServerIngressReady, which would otherwise pass for a stranger's.
        conditions.retain(|condition| condition.kind != "APIServerIngressReadyCondition");
        conditions
    }

    fn render(status: &mut OpenStackMachineStatus, verdict: &Verdict) {
        status.conditions = conditions::write(&verdict.conditions);
        if verdict.complete {
            status.initialization = Initialization::done();
        }
    }
}

impl Machines {
    fn family(&self, cx: &Context<Self>) -> Result<Family, Outcome> {
        let (shared, meta) = (&self.0, cx.object.meta());
        let machine = shared
            .core
            .machine_of(&cx.inputs, meta)?
            .ok_or_else(|| waiting_for_owner("Machine"))?;
        let missing = || waiting_for_cluster(machine.cluster_name());
        let (cluster, infrastructure) =
            self.cluster(cx, machine.cluster_name())?.ok_or_else(missing)?;
        Ok(Family { machine, cluster, infrastructure })
    }

    fn cluster(&self, cx: &Context<Self>, name: &str) -> Result<Option<ClusterPair>, Failure> {
        self.0.core.cluster_with(&self.0.clusters, &cx.inputs, cx.object.meta(), name)
    }

    fn server(&self, cx: &Context<Self>) -> OwnedServer<'_, OpenStackMachine> {
        let (inputs, owner) = (cx.inputs.clone(), Arc::clone(&cx.object));
        OwnedServer { cache: &self.0.servers, key: Key::of(owner.meta()), inputs, owner }
    }

    async fn apply(
        &self,
        cx: &mut Context<Self>,
        family: &Family,
        access: &mut Access,
        tags: &[String],
    ) -> Result<(), Stopped> {
        let (object, owned) = (Arc::clone(&cx.object), self.server(cx));
        let server = match cx.require(INSTANCE, owned.get())? {
            Some(server) => {
                access.claim(&self.0, cx, tags).await?;
                let spec =
                    owned_server::refreshed(&server.spec, &object.spec, &family.infrastructure);
                owned.update(server, &spec).await
            }
            None => {
                let spec = new_server(&object, family)
                    .map_err(|wait| unless_running(&cx.pass, wait.into()));
                let spec = cx.require(INSTANCE, spec)?;
                access.claim(&self.0, cx, tags).await?;
                // With a provider ID there is something to delete even if this object never logs in.
                let finalizers =
                    non_empty(&object.spec.provider_id).map(|_| server::FINALIZER.into());
                owned
                    .create(family.machine.cluster_name(), spec, finalizers.into_iter().collect())
                    .await
            }
        };
        let server = cx.require(INSTANCE, server)?;
        let outcomes = owned.outcomes(&server);
        let lost = outcomes.iter().any(|it| matches!(it, Outcome::Failed(Failure::Lost(_))));
        let up = outcomes == [Outcome::Done];
        outcomes.into_iter().for_each(|outcome| cx.pass.report(INSTANCE, outcome));

        for group in missed_groups(&object, family, &server.spec) {
            cx.pass
                .note(INSTANCE, format!("it is older than its {group}; only a new machine joins"));
        }

        let seen = server.status.clone().unwrap_or_default();
        if let Some(id) = seen
            .instance_id
            .as_ref()
            .filter(|_| up && non_empty(&object.spec.provider_id).is_none())
        {
            let region =
                object.spec.identity_ref.as_ref().and_then(|it| it.region()).unwrap_or_default();
            cx.patch(json!({"spec": {"providerID": format!("openstack://{region}/{id}")}})).await?;
        }
        cx.status.addresses = addresses(&server);
        (cx.status.instance_id, cx.status.instance_state) = (seen.instance_id, seen.instance_state);
        if family.machine.is_control_plane() {
            // CAPO records no addresses for ports, so its `ready` is not enough to go on.
            let is_serving = seen.ready && owned_server::main_port(&server, None).is_some();
            let state = match (lost, up || is_serving) {
                (true, _) => State::Gone,
                (false, true) => State::Up,
                (false, false) => State::Down,
            };
            let (cluster, our_tags) = (&*family.infrastructure, &access.our_tags[..]);
            Ingress { shared: &self.0, cluster, server: Some(&server), state, our_tags }
                .reconcile(cx)
                .await;
        }
        Ok(())
    }

    /// Needs neither the Machine nor the Cluster, and for a worker not even credentials.
    async fn delete(&self, cx: &mut Context<Self>) -> Result<(), Stopped> {
        let (object, owned) = (Arc::clone(&cx.object), self.server(cx));
        let machine = self.0.core.machine_of(&cx.inputs, object.meta()).ok().flatten();
        let cluster = cluster_api::cluster_name(object.meta()).map(|name| self.cluster(cx, name));
        let cluster = cx.require(OWNER, cluster.transpose())?.flatten();
        let clusters_identity = cluster.as_ref().map(|(_, it)| it.spec.identity_ref.clone());
        let identity = object.spec.identity_ref.as_ref().or(clusters_identity.as_ref());
        // If the whole cluster is going, its load balancer takes the members along.
        let stays = |cluster: &Cluster| cluster.meta().deletion_timestamp.is_none();
        if let Some((_, cluster)) =
            cluster.filter(|it| stays(&it.0) && machine.is_none_or(|it| it.is_control_plane()))
        {
            let server = owned.get().ok().flatten();
            let (shared, server) = (&*self.0, server.as_deref());
            Ingress { shared, cluster: &cluster, server, state: State::Gone, our_tags: &[] }
                .reconcile(cx)
                .await;
            if !cx.pass.is_done() {
                return Ok(());
            }
        }
        let remains = owned.remove(identity, true).await;
        cx.require(INSTANCE, remains)?
            .into_iter()
            .for_each(|outcome| cx.pass.report(INSTANCE, outcome));
        Ok(())
    }
}

fn new_server(object: &OpenStackMachine, family: &Family) -> Result<OpenStackServerSpec, Wait> {
    let Family { machine, cluster, infrastructure } = family;
    let spec = owned_server::derive(&object.spec, infrastructure, family.security_group());
    let spec = spec.filter(|_| cluster.is_provisioned() && infrastructure.status.is_some());
    let mut spec = spec.ok_or_else(|| waiting_for_cluster(machine.cluster_name()))?;
    if let Some(group) = managed_server_group(object, family) {
        let wait = || waiting_for_cluster(machine.cluster_name());
        spec.server_group = Some(Param::by_id(&group.as_ref().ok_or_else(wait)?.id));
    }
    spec.user_data_ref = Some(SecretRef { name: machine.bootstrap_secret()?.into() });
    spec.availability_zone = machine.failure_domain().map(String::from);
    Ok(spec)
}

/// What the cluster has reported of its server group, if the machine belongs in one.
fn managed_server_group<'a>(
    object: &OpenStackMachine,
    family: &'a Family,
) -> Option<&'a Option<ServerGroupStatus>> {
    let (own, cluster) = (&object.spec, &family.infrastructure);
    let (groups, status) = (cluster.spec.managed_server_groups.as_ref()?, cluster.status.as_ref()?);
    let (wanted, reported) = match family.machine.is_control_plane() {
        true => (&groups.control_plane, &status.control_plane_server_group),
        false => (&groups.worker, &status.worker_server_group),
    };
    let has_own = own.server_group.is_some()
        || own.scheduler_hint_additional_properties.iter().any(|hint| hint.name == "group");
    (wanted.is_some() && !has_own).then_some(reported)
}

/// The cluster's managed groups that came too late for a server.
fn missed_groups(
    object: &OpenStackMachine,
    family: &Family,
    server: &OpenStackServerSpec,
) -> impl Iterator<Item = &'static str> {
    let placement = managed_server_group(object, family).and_then(Option::as_ref);
    let unplaced = placement.is_some_and(|it| server.server_group != Some(Param::by_id(&it.id)));
    let group = family.security_group();
    let is_member = |spec: &OpenStackServerSpec| {
        let mut groups = spec.ports.iter().flat_map(|port| &port.security_groups);
        groups.any(|it| group.is_some_and(|group| it.id.as_ref() == Some(&group.id)))
    };
    let derived = owned_server::derive(&object.spec, &family.infrastructure, group);
    let unguarded = derived.is_some_and(|spec| is_member(&spec)) && !is_member(server);
    [unplaced.then_some("server group"), unguarded.then_some("security group")]
        .into_iter()
        .flatten()
}

fn addresses(server: &OpenStackServer) -> Vec<Address> {
    let mut addresses = server.status.as_ref().map(|it| it.addresses.clone()).unwrap_or_default();
    if !addresses.is_empty() {
        addresses.push(Address { type_: "InternalDNS".into(), address: server.name_any() });
    }
    addresses
}

//! OpenStackCluster: network, security groups, API endpoint, failure domains and bastion.

mod address;
mod bastion;
mod endpoint;
mod frontends;
mod groups;
mod kept;
mod network;
mod server_groups;
mod site;
mod workloads;
mod zones;

use std::sync::Arc;

use kube::Resource;
use kube::api::ObjectMeta;
use plimsoll_core::{Condition, Impact, Outcome, Part, Verdict, Wait};
use plimsoll_kube::cluster_api::{Cluster, waiting_for_owner};
use plimsoll_kube::{Context, Gate, Inputs, Key, Reconciler, Stopped, conditions};

use super::access::Access;
use super::parts::{
    BASTION, CLOUD, CREDENTIALS, ENDPOINT, EXTERNAL_NETWORK, GROUPS, MACHINES, NETWORK, OWNER,
    ROUTER, SERVER_GROUPS, SPEC, WORKLOADS, ZONES,
};
use super::{Shared, annotations};
use crate::api::{Initialization, OpenStackCluster, OpenStackClusterSpec, OpenStackClusterStatus};
use crate::cloud::Flavor;
use crate::resources::{Graph, Tags};
use bastion::Bastion;
pub(super) use site::balancer_name;
use site::{Site, cluster_name};

pub(super) struct Clusters(pub Arc<Shared>);

impl Reconciler for Clusters {
    type Object = OpenStackCluster;
    /// The cloud's flavors when last seen; see [`bastion::check_without_access`].
    type Scratch = Vec<Arc<Flavor>>;

    const FINALIZER: Option<&'static str> =
        Some("openstackcluster.infrastructure.cluster.x-k8s.io");
    const PARTS: &'static [Part] = &[
        OWNER,
        SPEC,
        CREDENTIALS,
        CLOUD,
        MACHINES,
        WORKLOADS,
        EXTERNAL_NETWORK,
        NETWORK,
        ROUTER,
        GROUPS,
        ENDPOINT,
        ZONES,
        SERVER_GROUPS,
        BASTION,
    ];

    fn gate(&self, inputs: &Inputs, meta: &ObjectMeta) -> Gate {
        self.0.core.gate_cluster(inputs, meta)
    }

    async fn reconcile(&self, cx: &mut Context<Self>) -> Result<(), Stopped> {
        let object = Arc::clone(&cx.object);
        let spec = &object.spec;
        // Whatever stops the pass here, broken credentials are still reported beside it.
        let (cluster, obstacle) = match cx.is_deleting() {
            true => (None, self.wait_for_machines(cx)),
            false => {
                let cluster = self.owner(cx)?;
                note_idle_fields(cx, spec);
                (Some(cluster), Ok(()))
            }
        };
        let access = Access::open(&self.0, cx, &spec.identity_ref, cx.status.provisioned()).await;
        let mut access = access.inspect_err(|_| bastion::check_without_access(&self.0, cx))?;
        obstacle?;
        access.claim(&self.0, cx, &spec.tags).await?;
        let result = self.converge(cx, &access, cluster.as_deref()).await;
        access.close(cx, &spec.tags, result).await
    }

    fn provisioned(cluster: &OpenStackCluster) -> bool {
        cluster.status.as_ref().is_some_and(OpenStackClusterStatus::provisioned)
    }

    fn conditions(status: &OpenStackClusterStatus) -> Vec<Condition> {
        conditions::read(&status.conditions)
    }

    fn render(status: &mut OpenStackClusterStatus, verdict: &Verdict) {
        status.conditions = conditions::write(&verdict.conditions);
        if verdict.complete {
            status.initialization = Initialization::done();
        }
    }
}

impl Clusters {
    fn owner(&self, cx: &mut Context<Self>) -> Result<Arc<Cluster>, Stopped> {
        let cluster = self.0.core.cluster_of(&cx.inputs, cx.object.meta());
        let cluster = cx.require(OWNER, cluster)?;
        let cluster = cx.require(
            OWNER,
            cluster.ok_or_else(|| waiting_for_owner("Cluster").with_impact(Impact::Unseen)),
        )?;
        cx.pass.report(OWNER, Outcome::Done);
        // A move drops the latch. But core copies the endpoint only after provisioning, and
        // both copies move.
        let published =
            cluster.endpoint().is_some() && cluster.endpoint() == cx.object.spec.endpoint();
        let claimed = annotations::get(cx.object.meta(), annotations::PROJECT).is_some();
        cx.pass.provisioned |= published && claimed && !super::is_starting(&cx.status.conditions);
        Ok(cluster)
    }

    fn wait_for_machines(&self, cx: &mut Context<Self>) -> Result<(), Stopped> {
        let name = cluster_name(&cx.object);
        let machines = self.0.machines.group(&cx.inputs, &Key::beside(cx.object.meta(), &name));
        if machines.is_empty() {
            cx.pass.report(MACHINES, Outcome::Done);
            return Ok(());
        }
        let message = format!(
            "waiting for these OpenStackMachines to go: {}",
            crate::text::some_of(machines)
        );
        Err(cx.stop(MACHINES, Wait::watched("WaitingForMachines", message)))
    }

    async fn converge(
        &self,
        cx: &mut Context<Self>,
        access: &Access,
        cluster: Option<&Cluster>,
    ) -> Result<(), Stopped> {
        let (object, cloud) = (Arc::clone(&cx.object), &access.cloud);
        let neutron_tags = access.neutron_tags(&mut cx.pass, object.spec.tags.clone()).await;
        let neutron_tags = cx.require(NETWORK.without_condition(), neutron_tags)?;
        let octavia_tags = Tags::new(object.spec.tags.clone(), &access.our_tags);
        let routed = cloud.reader.has_extension("router").await;
        let routed = cx.require(NETWORK.without_condition(), routed)?;
        let site = Site::new(object, cx.is_deleting(), routed, neutron_tags, octavia_tags);
        let bastion = Bastion::new(&self.0, &site, cloud, cx);

        // First, all that decides what the rest of the graph looks like.
        let bastion_is_gone = bastion.retire(cx).await;
        if site.deleting && !cx.pass.is_done() {
            return Ok(());
        }
        if site.deleting {
            kept::record(cx, &site);
            workloads::remove(cx, &site, cloud).await;
        }
        let mut graph = Graph::default();
        let external = network::add_external(&mut graph, &site);
        let zones = zones::add(&mut graph);
        let bastion_group = groups::add_bastion(&mut graph, &site, bastion_is_gone);
        graph.run(cloud, &mut cx.pass).await;
        zones::record(cx, &zones);
        bastion_group.record(&mut cx.status.bastion_security_group, |it| groups::describe(&it));
        let external = network::record_external(cx, &site, &external)?;
        let address = address::Address::decide(&site, &cloud.reader, external.clone()).await;
        let address = cx.require(ENDPOINT.without_condition(), address)?;

        let mut graph = Graph::default();
        let network = network::Nodes::add(&mut graph, &site, external.clone());
        let groups = groups::Nodes::add(&mut graph, &site, &network, cx);
        let endpoint = endpoint::Nodes::add(&mut graph, &site, &network, address);
        let server_groups = server_groups::Nodes::add(&mut graph, &site);
        graph.run(cloud, &mut cx.pass).await;
        let Some(cluster) = cluster else { return Ok(()) };
        network.record(&site, &mut cx.status);
        groups.record(cx);
        server_groups.record(&mut cx.status);
        endpoint.record(cx, &site);
        bastion.converge(cx, external).await;
        if let Some(balancer) = endpoint.balancer() {
            frontends::converge(cx, &site, cloud, &balancer).await;
        }
        endpoint.publish(cx, &site, cluster).await
    }
}

/// Reports the fields that cannot take effect.
fn note_idle_fields(cx: &mut Context<Clusters>, spec: &OpenStackClusterSpec) {
    let managed = !spec.managed_subnets.is_empty();
    let fixed_ip_unused = !spec.has_api_port() && spec.floating_ip_enabled();
    let own_port = spec.api_server.as_ref().and_then(|api| api.port).filter(|port| *port != 0);
    let other_host =
        spec.endpoint().is_some_and(|(host, _)| spec.api_fixed_ip().is_some_and(|ip| ip != host));
    let no_effect = [
        (
            own_port.is_some_and(|port| port != i32::from(spec.api_port())),
            "spec.apiServer.port",
            "beside the endpoint's own port",
        ),
        (
            other_host && !spec.has_api_port() && !fixed_ip_unused,
            "spec.apiServer.fixedIP",
            "beside the endpoint's own host",
        ),
        (managed && spec.network.is_some(), "spec.network", "beside spec.managedSubnets"),
        (managed && !spec.subnets.is_empty(), "spec.subnets", "beside spec.managedSubnets"),
        (
            !managed && spec.managed_network.is_some(),
            "spec.managedNetwork",
            "without spec.managedSubnets",
        ),
        (
            spec.managed_router.is_some() && (!managed || spec.router.is_some()),
            "spec.managedRouter",
            "as no router is made",
        ),
        (
            spec.external_network.is_some() && !spec.external_network_enabled(),
            "spec.externalNetwork",
            "while it is disabled",
        ),
        (
            spec.api_floating_ip().is_some() && !spec.floating_ip_enabled(),
            "spec.apiServer.floatingIP",
            "while it is disabled",
        ),
        (
            spec.api_fixed_ip().is_some() && fixed_ip_unused,
            "spec.apiServer.fixedIP",
            "unless enableFloatingIP is false",
        ),
    ];
    for (_, field, why) in no_effect.into_iter().filter(|(applies, ..)| *applies) {
        cx.pass.note(SPEC, format!("{field} has no effect {why}"));
    }
    cx.pass.report(SPEC, Outcome::Done);
}

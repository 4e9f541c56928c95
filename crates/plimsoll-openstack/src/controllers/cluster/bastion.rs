//! The bastion: an OpenStackServer that holds no state, and a floating IP that outlives it.

use std::sync::Arc;

use kube::{Resource, ResourceExt};
use plimsoll_core::graph::{Handle, Want};
use plimsoll_core::{Failure, Impact, Intent, Outcome, Pass, Wait};
use plimsoll_kube::{Context, Key};

use super::{Clusters, Site, cluster_name};
use crate::api::{
    self, BastionStatus, OpenStackCluster, OpenStackMachineSpec, OpenStackServer,
    OpenStackServerSpec, non_empty,
};
use crate::cloud::{OpenStack, Scope};
use crate::controllers::Shared;
use crate::controllers::access::is_taken_over;
use crate::controllers::owned_server::{self, MainPort, OwnedServer, main_port};
use crate::controllers::parts::{BASTION, ROUTER};
use crate::controllers::server::{Lookups, Servers, flavor_of};
use crate::resources::Graph;
use crate::resources::address::{Allocated, Attachment, Named};
use crate::resources::lookup::FlavorChoice;

const FIELD: &str = "spec.bastion.spec";

pub(super) struct Bastion<'a> {
    shared: &'a Shared,
    site: &'a Site,
    cloud: &'a OpenStack,
    server: OwnedServer<'a, OpenStackCluster>,
}

fn server_of<'a>(shared: &'a Shared, cx: &Context<Clusters>) -> OwnedServer<'a, OpenStackCluster> {
    let key = Key::beside(cx.object.meta(), &format!("{}-bastion", cluster_name(&cx.object)));
    OwnedServer {
        cache: &shared.servers,
        inputs: cx.inputs.clone(),
        owner: Arc::clone(&cx.object),
        key,
    }
}

/// The cluster with the status that this pass has arrived at.
fn as_seen(cx: &Context<Clusters>) -> OpenStackCluster {
    OpenStackCluster { status: Some(cx.status.clone()), ..(*cx.object).clone() }
}

impl<'a> Bastion<'a> {
    pub(super) fn new(
        shared: &'a Shared,
        site: &'a Site,
        cloud: &'a OpenStack,
        cx: &Context<Clusters>,
    ) -> Self {
        Self { shared, site, cloud, server: server_of(shared, cx) }
    }

    /// Removes a bastion that is not wanted, and says whether it is gone. Turning it off and
    /// deleting the cluster are the same here.
    pub(super) async fn retire(&self, cx: &mut Context<Clusters>) -> bool {
        let site = self.site;
        if site.spec().bastion().is_some() && !site.deleting {
            return false;
        }
        // An unmarked address may be known only by its port, so it goes before the server.
        let server = self.server.get().ok().flatten();
        let mut graph = Graph::default();
        if site.routed && site.spec().external_network_enabled() {
            graph.add(BASTION, Want::Absent, &[], self.allocated(server.as_deref(), None));
        }
        graph.run(self.cloud, &mut cx.pass).await;
        if !cx.pass.is_done_with(BASTION) {
            return false;
        }
        let remains = self.server.remove(Some(&site.spec().identity_ref), site.deleting).await;
        let remains = remains.unwrap_or_else(|failure| vec![failure.into()]);
        let gone = remains.is_empty();
        remains
            .into_iter()
            .for_each(|outcome| cx.pass.report(BASTION.without_condition(), outcome));
        cx.status.bastion.take_if(|_| gone);
        gone
    }

    pub(super) async fn converge(&self, cx: &mut Context<Clusters>, external: Option<String>) {
        let Some(wanted) = self.site.spec().bastion() else { return };
        let Some(spec) = &wanted.spec else { return };
        if let Ok(flavors) = self.cloud.reader.all(&Scope::everything()).await {
            cx.scratch = flavors;
        }
        match self.converge_server(cx, wanted, spec).await {
            Ok(server) => self.converge_address(cx, &server, external).await,
            Err(outcome) => cx.pass.report(BASTION, outcome),
        }
    }

    /// Returns the server if it stays.
    async fn converge_server(
        &self,
        cx: &mut Context<Clusters>,
        wanted: &api::Bastion,
        spec: &OpenStackMachineSpec,
    ) -> Result<Arc<OpenStackServer>, Outcome> {
        if spec.identity_ref.is_some() || spec.provider_id.is_some() {
            cx.pass.note(BASTION, "identityRef and providerID have no effect on a bastion");
        }
        let spec = OpenStackMachineSpec { identity_ref: None, ..spec.clone() };
        let cluster = as_seen(cx);
        let group = cx.status.bastion_security_group.as_ref();
        let mut derived = owned_server::derive(&spec, &cluster, group).ok_or(Outcome::Blocked)?;
        derived.availability_zone.clone_from(&wanted.availability_zone);

        let server = match self.server.get()? {
            None if !self.can_boot(cx, &derived).await => return Err(Outcome::Blocked),
            None => self.server.create(&self.site.cluster, derived, Vec::new()).await?,
            Some(server) if server.meta().deletion_timestamp.is_some() => {
                let refreshed = owned_server::refreshed(&server.spec, &spec, &cluster);
                let spec = OpenStackServerSpec {
                    identity_ref: refreshed.identity_ref,
                    ..server.spec.clone()
                };
                self.server.update(server, &spec).await?
            }
            Some(server) => {
                let refreshed = owned_server::refreshed(&server.spec, &spec, &cluster);
                let outcomes = self.server.outcomes(&server);
                let lost = outcomes.iter().find_map(|outcome| match outcome {
                    Outcome::Failed(Failure::Lost(why)) => Some(why),
                    _ => None,
                });
                let mut compared = refreshed.clone();
                if is_taken_over::<Servers>(server.meta())
                    && excuse_fixed_ips(&mut compared, &derived, &spec)
                {
                    cx.pass.note(
                        BASTION,
                        "CAPO made it without its port's fixedIPs; the next one gets them",
                    );
                }
                // What works is given up only for what is known to resolve.
                if (lost.is_some() || !same_machine(&compared, &derived, &spec))
                    && self.can_boot(cx, &derived).await
                {
                    match lost {
                        Some(why) => cx
                            .events
                            .warning(why.reason(), "the bastion was lost, and is being made again"),
                        None => cx.events.normal("ReplacingBastion", "the bastion's spec changed"),
                    }
                    self.server.cache.delete(&server).await?;
                    return Err(Wait::watched("ReplacingBastion", "it is being replaced").into());
                }
                self.server.update(server, &refreshed).await?
            }
        };
        self.server
            .outcomes(&server)
            .into_iter()
            .for_each(|outcome| cx.pass.report(BASTION, outcome));
        Ok(server)
    }

    /// Resolves a spec, and reports what is wrong with it.
    async fn can_boot(&self, cx: &mut Context<Clusters>, spec: &OpenStackServerSpec) -> bool {
        let with_image = self.shared.with_image_id(&cx.inputs, cx.object.meta(), FIELD, spec).await;
        let Ok(spec) = &cx.require(BASTION, with_image) else { return false };
        let spec = owned_server::pinned(spec, &as_seen(cx));
        let (mut graph, mut trial) = (Graph::default(), Pass::new(Intent::Apply, 0, false));
        Lookups::add_thoroughly(&mut graph, BASTION, FIELD, &spec);
        graph.run(self.cloud, &mut trial).await;
        trial.steps().iter().for_each(|(_, outcome)| cx.pass.report(BASTION, outcome.clone()));
        trial.is_done()
    }

    fn named(&self) -> Option<&'a str> {
        non_empty(&self.site.spec().bastion.as_ref()?.floating_ip)
    }

    fn port<'s>(&self, server: &'s OpenStackServer) -> Option<MainPort<'s>> {
        main_port(server, self.site.recorded.network.as_ref().map(|it| it.id.as_str()))
    }

    fn allocated(
        &self,
        server: Option<&OpenStackServer>,
        external: Option<String>,
    ) -> Allocated<'a> {
        let known = self.site.recorded.bastion.as_ref().and_then(|it| non_empty(&it.floating_ip));
        Allocated {
            claim: self.site.owner.claim("bastion-address", known.unwrap_or_default(), None),
            predecessors_description: &self.site.predecessors_description,
            port: server.and_then(|server| self.port(server)).map(|(id, _)| id.into()),
            named: self.named(),
            published: false,
            external_network: external,
            purpose: "for the bastion",
            tags: &self.site.neutron_tags,
        }
    }

    /// A bastion whose address comes from a pool needs none of ours.
    async fn yield_to_pool(&self, cx: &mut Context<Clusters>, may_have_one: bool) {
        if self.named().is_some() {
            cx.pass.note(BASTION, "floatingIP has no effect beside spec.floatingIPPoolRef");
        }
        if may_have_one {
            let mut graph = Graph::default();
            graph.add(BASTION, Want::Absent, &[], self.allocated(None, None));
            graph.run(self.cloud, &mut cx.pass).await;
        }
    }

    async fn converge_address(
        &self,
        cx: &mut Context<Clusters>,
        server: &OpenStackServer,
        external: Option<String>,
    ) {
        let (seen, port) = (server.status.clone().unwrap_or_default(), self.port(server));
        let mut address = Handle::default();
        let reachable = seen.ready && cx.pass.is_done_with(ROUTER);
        let is_pooled = server.spec.floating_ip_pool_ref.is_some();
        match port.filter(|_| reachable) {
            _ if is_pooled => self.yield_to_pool(cx, external.is_some()).await,
            _ if external.is_none() && self.named().is_none() => {}
            None if seen.ready => cx.pass.report(BASTION, Outcome::Blocked),
            None => {}
            Some((port, _)) => {
                let (mut graph, named) = (Graph::default(), self.named());
                let ours = graph.add(
                    BASTION,
                    Want::only_if(named.is_none()),
                    &[],
                    self.allocated(Some(server), external.clone()),
                );
                address = match named {
                    Some(address) => graph.add(
                        BASTION,
                        Want::Present,
                        &[],
                        Named { address, external_network: external },
                    ),
                    None => ours.clone(),
                };
                // As a child of both, it moves the port to a named address before ours is released.
                let attachment =
                    Attachment { address: address.clone(), port: || Ok(port.to_owned()) };
                graph.add(BASTION, Want::Present, &[ours.id(), address.id()], attachment);
                graph.run(self.cloud, &mut cx.pass).await;
            }
        }
        let BastionStatus { mut floating_ip, ip, id, .. } =
            cx.status.bastion.take().unwrap_or_default();
        // Our predecessor's servers do not report their addresses.
        let known_ip = ip.filter(|_| id == seen.instance_id);
        address.record(&mut floating_ip, |it| it.address.clone());
        // CAPO records no addresses for a server.
        if is_pooled && (!seen.addresses.is_empty() || !seen.ready) {
            let external = seen.addresses.iter().find(|it| it.type_ == "ExternalIP");
            floating_ip = external.map(|it| it.address.clone());
        }
        cx.status.bastion = Some(BastionStatus {
            id: seen.instance_id,
            name: Some(server.name_any()),
            state: seen.instance_state,
            ip: port.and_then(|(_, fixed)| fixed.ip_address.clone()).or(known_ip),
            ssh_key_name: Some(server.spec.ssh_key_name.clone()).filter(|key| !key.is_empty()),
            floating_ip,
            ..BastionStatus::default()
        });
    }
}

/// CAPO overwrites the `fixedIPs` of a port that names no network. Makes `stored` say what we
/// would have derived for such ports, and tells whether there were any.
fn excuse_fixed_ips(
    stored: &mut OpenStackServerSpec,
    derived: &OpenStackServerSpec,
    source: &OpenStackMachineSpec,
) -> bool {
    let mut excused = false;
    for ((port, ours), own) in stored.ports.iter_mut().zip(&derived.ports).zip(&source.ports) {
        if own.network.is_none() && !own.fixed_ips.is_empty() && port.fixed_ips != ours.fixed_ips {
            (port.network, port.fixed_ips) = (ours.network.clone(), ours.fixed_ips.clone());
            excused = true;
        }
    }
    excused
}

/// Whether two specs boot the same server, however a default is spelt. Subnets that came from the
/// cluster rather than from `source` do not count: respelling those must not cost the bastion.
fn same_machine(
    a: &OpenStackServerSpec,
    b: &OpenStackServerSpec,
    source: &OpenStackMachineSpec,
) -> bool {
    let plain = |spec: &OpenStackServerSpec| {
        let mut spec = spec.clone();
        spec.config_drive.take_if(|on| !*on);
        // The id wins, and CAPO 0.14 stores both.
        spec.flavor.take_if(|_| non_empty(&spec.flavor_id).is_some());
        spec.availability_zone.take_if(|zone| zone.is_empty());
        for (index, port) in spec.ports.iter_mut().enumerate() {
            if source.ports.get(index).is_none_or(|own| own.fixed_ips.is_empty()) {
                port.fixed_ips.clear();
            }
            let options = &mut port.options;
            (options.enable_port_security, options.disable_port_security) =
                (options.port_security(), None);
        }
        spec
    };
    plain(a) == plain(b)
}

/// Broken credentials must not hide a mistyped flavor, nor its correction. With no way to ask,
/// a changed flavor is held against the flavors that the cloud last had.
pub(super) fn check_without_access(shared: &Shared, cx: &mut Context<Clusters>) {
    let object = Arc::clone(&cx.object);
    let wanted = object.spec.bastion().and_then(|bastion| bastion.spec.as_ref());
    let Some(flavor) =
        wanted.map(|it| &it.flavor).filter(|_| !cx.scratch.is_empty() && !cx.is_deleting())
    else {
        return;
    };
    let name = flavor.filter.as_ref().and_then(|filter| non_empty(&filter.name));
    let choice = FlavorChoice { field: format!("{FIELD}.flavor"), id: non_empty(&flavor.id), name };
    let running = server_of(shared, cx).get().ok().flatten();
    let unchanged = running.is_some_and(|server| flavor_of(FIELD, &server.spec) == choice);
    let blamed = cx.status.conditions.iter().any(|it| it.message.starts_with(&choice.field));
    match choice.among(&cx.scratch) {
        Err(failure) if !unchanged => cx.pass.report(BASTION, failure),
        _ if blamed => {
            let wait = Wait::watched(
                "WaitingForCredentials",
                "its new spec is checked once the credentials work",
            );
            cx.pass.report(BASTION, wait.with_impact(Impact::Unseen));
        }
        _ => {}
    }
}

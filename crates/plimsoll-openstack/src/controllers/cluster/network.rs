//! The cluster's network, subnets and router.

use std::sync::Arc;

use plimsoll_core::Outcome;
use plimsoll_core::graph::{Handle, NodeId, Want};
use plimsoll_kube::{Context, Stopped};

use super::{Clusters, Site};
use crate::api::{
    ExternalIp, ExternalNetworkStatus, NetworkStatus, OpenStackClusterStatus, PinnedSubnet,
    RouterStatus, SubnetParam, SubnetStatus, non_empty,
};
use crate::cloud::{Network, Router, Subnet};
use crate::controllers::parts::{EXTERNAL_NETWORK, NETWORK, ROUTER, SPEC};
use crate::resources::lookup::{ExternalNetwork, Lookup, Reference};
use crate::resources::network::{
    ExistingNetwork, Layout, LayoutNodes, ManagedNetwork, ManagedSubnet, Occupants, PrimarySubnet,
    SubnetChoice,
};
use crate::resources::router::{Interface, ManagedRouter, RouterChoice};
use crate::resources::{Graph, Owned};
use crate::text::sorted;

type External = Handle<Option<Arc<Network>>>;

pub(super) fn add_external<'a>(graph: &mut Graph<'a>, site: &'a Site) -> External {
    if !site.has_outside() {
        return Handle::default();
    }
    let recorded = site.recorded.external_network.as_ref().map(|it| it.id.as_str());
    ExternalNetwork {
        field: "spec.externalNetwork",
        param: site.spec().external_network.as_ref(),
        recorded,
    }
    .add_to(graph, EXTERNAL_NETWORK, &[])
}

/// The external network's id, if there is one. If it is unknown nothing is built, so that a
/// mistake in it can still be corrected.
pub(super) fn record_external(
    cx: &mut Context<Clusters>,
    site: &Site,
    external: &External,
) -> Result<Option<String>, Stopped> {
    if site.deleting || !site.has_outside() {
        return Ok(None);
    }
    let network = cx.require(EXTERNAL_NETWORK, external.found().ok_or(Outcome::Blocked))?;
    if network.is_none() && site.spec().managed_router.is_some() {
        cx.pass.note(SPEC, "spec.managedRouter has no effect, as there is no external network");
    }
    cx.status.external_network = network.as_ref().map(|it| ExternalNetworkStatus {
        id: it.id.clone(),
        name: it.name.clone(),
        tags: sorted(&it.tags),
    });
    Ok(network.map(|it| it.id.clone()))
}

pub(super) struct Nodes {
    pub layout: LayoutNodes,
    pub primary_subnet: Handle<Arc<Subnet>>,
    /// Done once the network can be used, and removed only after all that names it as a parent.
    pub usable: Vec<NodeId>,
    ours: Handle<Owned<Router>>,
    users: Handle<Arc<Router>>,
    /// The subnets of `managedRouter.externalIPs`.
    gateway_subnets: Vec<Handle<Arc<Subnet>>>,
}

impl Nodes {
    pub(super) fn add<'a>(graph: &mut Graph<'a>, site: &'a Site, external: Option<String>) -> Self {
        let (spec, claims, tags) = (site.spec(), &site.network, &site.neutron_tags);
        let recorded_router = site.recorded.router.as_ref().map(|it| it.id.as_str());
        let users_router = || {
            Some(Reference::new("spec.router", spec.router.as_ref()?).pinned_to(recorded_router))
        };
        let users = users_router().map(|it| it.add_to(graph, ROUTER, &[])).unwrap_or_default();
        let (mut ours, mut usable, mut gateway_subnets) =
            (Handle::default(), Vec::new(), Vec::new());

        let layout = if let Some(wanted) = spec.managed_subnets.first() {
            let network = ManagedNetwork {
                claim: &claims.network,
                options: spec.managed_network.as_ref(),
                tags,
            };
            let network = graph.add(NETWORK, Want::Present, &[], network);
            let ipv6 = spec.managed_ipv6_subnet.as_ref();
            let ipv6 = ipv6.map(|it| (&site.ipv6_subnet, &it.subnet, Some(it.address_mode)));
            let (mut subnets, mut last) = (Vec::new(), network.id());
            for (claims, spec, address_mode) in [(claims, wanted, None)].into_iter().chain(ipv6) {
                let subnet =
                    ManagedSubnet { claims, spec, address_mode, network: network.clone(), tags };
                let subnet = graph.add(NETWORK, Want::Present, &[last], subnet);
                last = subnet.id();
                subnets.push((claims, subnet));
            }
            let occupants = |routers_count| Occupants { network: &claims.network, routers_count };
            usable.push(match site.deleting {
                true => graph.add(NETWORK, Want::Absent, &[last], occupants(true)).id(),
                false => last,
            });
            let is_routed = external.is_some() || (site.deleting && site.routed);
            if is_routed && spec.router.is_none() {
                (ours, gateway_subnets) = add_router(graph, site, external);
            }
            for (claims, subnet) in subnets.iter().filter(|_| is_routed || spec.router.is_some()) {
                let (part, choice) = match users_router() {
                    Some(reference) => (
                        ROUTER.without_condition(),
                        RouterChoice::Users { reference, recorded: recorded_router },
                    ),
                    None => (ROUTER, RouterChoice::Ours(&site.router)),
                };
                let interface = Interface {
                    claims,
                    choice,
                    subnet: subnet.clone(),
                    routers: (ours.clone(), users.clone()),
                };
                let parents = [&usable[..], &[ours.id(), users.id()]].concat();
                usable.push(graph.add(part, Want::Present, &parents, interface).id());
            }
            if site.deleting {
                // Others keep their way out for as long as they are on the network.
                usable.push(graph.add(NETWORK, Want::Absent, &usable, occupants(false)).id());
            }
            LayoutNodes::Managed(network, subnets.into_iter().map(|(_, node)| node).collect())
        } else {
            let (network, recorded) = (spec.network.as_ref(), site.recorded.network.as_ref());
            let existing =
                ExistingNetwork { field: "spec", network, subnets: &spec.subnets, recorded };
            LayoutNodes::Existing(existing.add_to(graph, NETWORK, &[]))
        };
        let choice = spec.primary_subnet.as_ref().map(|param| SubnetChoice {
            field: "spec.primarySubnet".into(),
            param,
            recorded: &site.recorded,
            network: None,
        });
        let primary = PrimarySubnet { choice, layout: layout.clone() };
        let primary_subnet = primary.add_to(graph, NETWORK, &[layout.id()]);
        Self { layout, primary_subnet, usable, ours, users, gateway_subnets }
    }

    fn pins(&self, site: &Site) -> Vec<PinnedSubnet> {
        let primary = site.spec().primary_subnet.iter().zip([&self.primary_subnet]);
        let gateway = external_ips(site).map(|ip| &ip.subnet).zip(&self.gateway_subnets);
        let pin = |(param, subnet): (&SubnetParam, &Handle<Arc<Subnet>>)| {
            let old = || site.recorded.pins_of(param).next().map(String::from);
            let id = subnet.found().map(|it| it.id.clone()).or_else(old)?;
            Some(PinnedSubnet { filter: param.filter.clone()?, id })
        };
        primary.chain(gateway).filter_map(pin).collect()
    }

    pub(super) fn record(&self, site: &Site, status: &mut OpenStackClusterStatus) {
        status.pinned_subnets = self.pins(site);
        if let Ok(layout) = self.layout.require() {
            status.network = Some(describe(&layout));
        }
        let describe = |router: &Router| RouterStatus {
            id: router.id.clone(),
            name: router.name.clone(),
            ips: sorted(
                &router
                    .external_gateway_info
                    .external_fixed_ips
                    .iter()
                    .map(|it| it.ip_address.clone())
                    .collect::<Vec<_>>(),
            ),
            tags: sorted(&router.tags),
        };
        self.ours.record(&mut status.router, |router| describe(&router));
        self.users.record(&mut status.router, |router| describe(&router));
    }
}

fn external_ips(site: &Site) -> impl Iterator<Item = &ExternalIp> {
    site.spec().managed_router.iter().flat_map(|router| &router.external_ips)
}

/// Returns the router, and the subnets of its external addresses.
fn add_router<'a>(
    graph: &mut Graph<'a>,
    site: &'a Site,
    external: Option<String>,
) -> (Handle<Owned<Router>>, Vec<Handle<Arc<Subnet>>>) {
    let mut subnets = Vec::new();
    for (index, ip) in external_ips(site).enumerate() {
        let subnet = SubnetChoice {
            field: format!("spec.managedRouter.externalIPs[{index}].subnet"),
            param: &ip.subnet,
            recorded: &site.recorded,
            network: external.clone(),
        };
        subnets.push(subnet.add_to(graph, ROUTER, &[]));
    }
    let parents: Vec<_> = subnets.iter().map(Handle::id).collect();
    let addresses = external_ips(site).map(|ip| non_empty(&ip.fixed_ip));
    let router = ManagedRouter {
        claim: &site.router,
        external_network: external,
        external_ips: subnets.iter().cloned().zip(addresses).collect(),
        tags: &site.neutron_tags,
    };
    (graph.add(ROUTER, Want::Present, &parents, router), subnets)
}

pub(super) fn describe(Layout { network, subnets }: &Layout) -> NetworkStatus {
    let subnet = |it: &Arc<Subnet>| SubnetStatus {
        id: it.id.clone(),
        name: it.name.clone(),
        cidr: it.cidr.clone(),
        tags: sorted(&it.tags),
    };
    NetworkStatus {
        id: network.id.clone(),
        name: network.name.clone(),
        tags: sorted(&network.tags),
        subnets: subnets.iter().map(subnet).collect(),
    }
}

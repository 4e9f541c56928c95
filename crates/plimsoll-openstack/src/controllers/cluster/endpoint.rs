//! The API endpoint: a load balancer, a floating IP, a fixed IP or the user's own.

use std::net::IpAddr;

use kube::Resource as _;
use plimsoll_core::Failure;
use plimsoll_core::graph::{Handle, Resource, Want};
use plimsoll_kube::cluster_api::Cluster;
use plimsoll_kube::{Context, Stopped};
use serde_json::json;

use super::{Clusters, Site, network};
use crate::api::{LoadBalancerStatus, OpenStackClusterSpec, non_empty};
use crate::client::reason;
use crate::cloud::{FloatingIp, LoadBalancer, Reader};
use crate::controllers::annotations::{self, API_ADDRESS, BORROWED};
use crate::controllers::parts::ENDPOINT;
use crate::resources::address::{self, Allocated, Attachment, Named};
use crate::resources::load_balancer::{Balancer, Frontend, Pieces};
use crate::resources::lookup::Lookup;
use crate::resources::network::{ExistingNetwork, LayoutNodes, PrimarySubnet};
use crate::resources::{Graph, Owned};
use crate::text::sorted;

fn given_host(spec: &OpenStackClusterSpec) -> Option<&str> {
    non_empty(&spec.control_plane_endpoint.as_ref()?.host)
}

/// Whose the API's floating IP is.
pub(super) enum Address<'a> {
    NotNeeded,
    Ours(Allocated<'a>),
    Users(Named<'a>),
}

impl<'a> Address<'a> {
    pub(super) async fn decide(
        site: &'a Site,
        cloud: &Reader,
        external: Option<String>,
    ) -> Result<Self, Failure> {
        let (spec, host) = (site.spec(), given_host(site.spec()));
        let noted = annotations::get(site.object.meta(), API_ADDRESS);
        let balancers = site
            .recorded
            .api_server_managed_load_balancer
            .as_ref()
            .and_then(|it| non_empty(&it.ip));
        let users = |address| Self::Users(Named { address, external_network: external.clone() });
        let ours = Allocated {
            claim: site.owner.claim(
                "api-address",
                balancers.or(host).unwrap_or_default(),
                noted.filter(|it| *it != BORROWED),
            ),
            predecessors_description: &site.predecessors_description,
            port: None,
            named: spec.api_floating_ip(),
            published: noted.is_some() || (balancers.is_some() && site.recorded.provisioned()),
            external_network: external.clone(),
            purpose: "for the API server",
            tags: &site.neutron_tags,
        };
        let routed_by_others = host.is_some() && spec.load_balancer().is_none() && !ours.published;
        // A host that is a DNS name does not say which address it leads to.
        let known = balancers.or(host).filter(|address| address.parse::<IpAddr>().is_ok());
        if !spec.floating_ip_enabled() || (!site.routed && (site.deleting || routed_by_others)) {
            return Ok(Self::NotNeeded);
        } else if !site.routed {
            let message =
                "Neutron has no floating IPs; set spec.apiServer.enableFloatingIP to false";
            return Err(Failure::permanent(reason::SERVICE_NOT_OFFERED, message));
        } else if site.deleting {
            return Ok(Self::Ours(ours));
        } else if let Some(named) =
            spec.api_floating_ip().or(known.filter(|_| noted == Some(BORROWED)))
        {
            return Ok(users(named));
        } else if ours.observe(cloud).await?.is_some() {
            return Ok(Self::Ours(ours));
        }

        if let Some(known) = known {
            let in_project = match site.recorded.provisioned() {
                true => address::by_address(cloud, known).await?.is_some(),
                false => !cloud.look_for::<FloatingIp>(known).await?.is_empty(),
            };
            if in_project {
                return Ok(users(known));
            }
        }
        Ok(if routed_by_others { Self::NotNeeded } else { Self::Ours(ours) })
    }
}

pub(super) struct Nodes {
    address: Handle<Owned<FloatingIp>>,
    address_is_ours: bool,
    balancer: Handle<Owned<LoadBalancer>>,
    balancer_network: LayoutNodes,
    frontend: Handle<Pieces>,
}

impl Nodes {
    pub(super) fn add<'a>(
        graph: &mut Graph<'a>,
        site: &'a Site,
        network: &network::Nodes,
        address: Address<'a>,
    ) -> Self {
        let (spec, tags) = (site.spec(), &site.octavia_tags);
        let (floats, address_is_ours) =
            (!matches!(address, Address::NotNeeded), matches!(address, Address::Ours(_)));
        let address = match address {
            Address::NotNeeded => Handle::default(),
            Address::Ours(ours) => graph.add(ENDPOINT, Want::Present, &[], ours),
            Address::Users(named) => {
                graph.add(ENDPOINT.without_condition(), Want::Present, &[], named)
            }
        };
        let mut nodes = Self {
            address,
            address_is_ours,
            balancer: Handle::default(),
            frontend: Handle::default(),
            balancer_network: network.layout.clone(),
        };
        let Some(wanted) = spec.load_balancer() else { return nodes };

        let recorded = site.recorded.api_server_managed_load_balancer.as_ref();
        let mut subnet = network.primary_subnet.clone();
        if wanted.network.is_some() || !wanted.subnets.is_empty() {
            let existing = ExistingNetwork {
                field: "spec.apiServer.managedLoadBalancer",
                network: wanted.network.as_ref(),
                subnets: &wanted.subnets,
                recorded: recorded.and_then(|it| it.load_balancer_network.as_ref()),
            };
            // It may name the cluster's own network, which must exist first.
            let layout = LayoutNodes::Existing(existing.add_to(graph, ENDPOINT, &network.usable));
            subnet = PrimarySubnet { param: None, layout: layout.clone() }.add_to(
                graph,
                ENDPOINT,
                &[layout.id()],
            );
            nodes.balancer_network = layout;
        }
        let published_vip =
            given_host(spec).filter(|host| !floats && host.parse::<IpAddr>().is_ok());
        let parents = [&network.usable[..], &[subnet.id()]].concat();
        let balancer = Balancer {
            claim: &site.balancer,
            subnet,
            address: recorded
                .and_then(|it| non_empty(&it.internal_ip))
                .or(spec.api_fixed_ip())
                .or(published_vip),
            zone: non_empty(&wanted.availability_zone),
            tags,
            deleting: site.deleting,
        };
        let balancer = graph.add(ENDPOINT, Want::Present, &parents, balancer);
        nodes.balancer = balancer.clone();
        if !site.deleting {
            let parents = [balancer.id(), nodes.address.id()];
            nodes.frontend = graph.add(
                ENDPOINT,
                Want::Present,
                &parents[..1],
                Frontend { balancer: balancer.clone(), port: spec.api_port(), tags },
            );
            if floats {
                let port = move || Ok(balancer.require()?.vip_port_id.clone());
                graph.add(
                    ENDPOINT,
                    Want::Present,
                    &parents,
                    Attachment { address: nodes.address.clone(), port },
                );
            }
        }
        nodes
    }

    /// A load balancer or an address that has gone stays on record: its successor needs the same VIP.
    pub(super) fn record(&self, cx: &mut Context<Clusters>) {
        let Some(balancer) = self.balancer.found() else { return };
        let old = cx.status.api_server_managed_load_balancer.take().unwrap_or_default();
        let given = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
        cx.status.api_server_managed_load_balancer = Some(LoadBalancerStatus {
            id: balancer.id.clone(),
            name: balancer.name.clone(),
            ip: self.address.found().map(|it| it.address.clone()).or(old.ip),
            internal_ip: given(&balancer.vip_address).or(old.internal_ip),
            operating_status: given(&balancer.operating_status),
            load_balancer_network: self
                .balancer_network
                .require()
                .ok()
                .map(|it| network::describe(&it)),
            tags: sorted(&balancer.tags),
            ..old
        });
        if self.frontend.found().is_some_and(|pieces| pieces.unmonitored) {
            cx.pass.note(
                ENDPOINT,
                "its provider has no health monitors, so a failed machine stays in the pool",
            );
        }
        // It depends on the machines, which wait for the cluster, so it cannot be waited for.
        let health = &balancer.operating_status;
        if health != "ONLINE" {
            cx.pass.note(ENDPOINT, format!("the load balancer's operating status is {health}"));
        }
    }

    /// Writes `spec.controlPlaneEndpoint`, once the endpoint works.
    pub(super) async fn publish(
        &self,
        cx: &mut Context<Clusters>,
        site: &Site,
        cluster: &Cluster,
    ) -> Result<(), Stopped> {
        if !cx.pass.is_done_with(ENDPOINT) {
            return Ok(());
        }
        let (spec, address, balancer) = (site.spec(), self.address.found(), self.balancer.found());
        if let Some(address) = &address {
            let noted = if self.address_is_ours { &address.id } else { BORROWED };
            cx.claim(&[(API_ADDRESS, Some(noted.into()))]).await?;
        }
        if spec.endpoint().is_some() {
            return Ok(());
        }
        let host = given_host(spec)
            .or(address.as_ref().map(|it| it.address.as_str()))
            .or(balancer.as_ref().map(|it| it.vip_address.as_str()))
            .or(spec.api_fixed_ip());
        let Some((host, port)) = host.map(|host| (host, spec.api_port())).or(cluster.endpoint())
        else {
            let message = "with no floating IP and no load balancer, \
                           set spec.apiServer.fixedIP or spec.controlPlaneEndpoint";
            cx.pass
                .report(ENDPOINT.without_condition(), Failure::permanent("InvalidSpec", message));
            return Ok(());
        };
        cx.patch(json!({"spec": {"controlPlaneEndpoint": {"host": host, "port": port}}})).await
    }
}

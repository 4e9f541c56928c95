//! The API endpoint: a load balancer, a virtual IP, a floating IP, a fixed IP or the user's own.

use std::net::IpAddr;

use plimsoll_core::Failure;
use plimsoll_core::graph::{Handle, Want};
use plimsoll_kube::cluster_api::Cluster;
use plimsoll_kube::{Context, Stopped};
use serde_json::json;

use super::address::{Address, given_host};
use super::{Clusters, Site, network};
use crate::api::{LoadBalancerStatus, ManagedLoadBalancer, VirtualIpStatus, non_empty};
use crate::cloud::{FloatingIp, LoadBalancer, Port, Provisioned};
use crate::controllers::annotations::{API_ADDRESS, BORROWED};
use crate::controllers::parts::ENDPOINT;
use crate::resources::address::Attachment;
use crate::resources::load_balancer::{Balancer, NewFlavor};
use crate::resources::lookup::Lookup;
use crate::resources::network::{ExistingNetwork, LayoutNodes, PrimarySubnet};
use crate::resources::virtual_ip::VirtualIp;
use crate::resources::{Graph, Owned};
use crate::text::{range, sorted};

pub(super) struct Nodes {
    address: Handle<Owned<FloatingIp>>,
    address_is_ours: bool,
    balancer: Handle<Owned<LoadBalancer>>,
    balancer_network: LayoutNodes,
    virtual_ip: Handle<Owned<Port>>,
}

impl Nodes {
    pub(super) fn add<'a>(
        graph: &mut Graph<'a>,
        site: &'a Site,
        network: &network::Nodes,
        address: Address<'a>,
    ) -> Self {
        let spec = site.spec();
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
            virtual_ip: Handle::default(),
            balancer_network: network.layout.clone(),
        };
        let published_vip =
            given_host(spec).filter(|host| !floats && host.parse::<IpAddr>().is_ok());
        let vip = spec.api_fixed_ip().or(published_vip);
        if let Some(wanted) = spec.load_balancer() {
            nodes.add_balancer(graph, site, network, wanted, vip);
        } else if spec.has_virtual_ip() {
            let recorded = site.recorded.api_server_managed_virtual_ip.as_ref();
            let name = format!("{}-vip", site.balancer.name);
            let port = VirtualIp {
                claim: site.owner.claim("virtual-ip", name, recorded.map(|it| &*it.port_id)),
                subnet: network.primary_subnet.clone(),
                address: recorded.map(|it| it.internal_ip.as_str()).or(vip),
                tags: &site.neutron_tags,
            };
            let parents = [&network.usable[..], &[port.subnet.id()]].concat();
            nodes.virtual_ip = graph.add(ENDPOINT, Want::Present, &parents, port);
        }
        if floats && spec.has_api_port() && !site.deleting {
            let (balancer, virtual_ip) = (nodes.balancer.clone(), nodes.virtual_ip.clone());
            let parents = [balancer.id(), virtual_ip.id(), nodes.address.id()];
            let port = move || match virtual_ip.found() {
                Some(port) => Ok(port.id.clone()),
                None => Ok(balancer.require()?.vip_port_id.clone()),
            };
            let attachment = Attachment { address: nodes.address.clone(), port };
            graph.add(ENDPOINT, Want::Present, &parents, attachment);
        }
        nodes
    }

    fn add_balancer<'a>(
        &mut self,
        graph: &mut Graph<'a>,
        site: &'a Site,
        network: &network::Nodes,
        wanted: &'a ManagedLoadBalancer,
        vip: Option<&'a str>,
    ) {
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
            subnet = PrimarySubnet { choice: None, layout: layout.clone() }.add_to(
                graph,
                ENDPOINT,
                &[layout.id()],
            );
            self.balancer_network = layout;
        }
        let flavor = non_empty(&wanted.flavor)
            .map(|name| NewFlavor { balancer: &site.balancer, name }.add_to(graph, ENDPOINT, &[]));
        let flavor = flavor.unwrap_or_default();
        let parents = [&network.usable[..], &[subnet.id(), flavor.id()]].concat();
        let balancer = Balancer {
            claim: &site.balancer,
            subnet,
            address: recorded.and_then(|it| non_empty(&it.internal_ip)).or(vip),
            zone: non_empty(&wanted.availability_zone),
            provider: non_empty(&wanted.provider),
            flavor,
            tags: &site.octavia_tags,
            deleting: site.deleting,
        };
        self.balancer = graph.add(ENDPOINT, Want::Present, &parents, balancer);
    }

    /// The load balancer, if it is in a state to have ports.
    pub(super) fn balancer(&self) -> Option<Owned<LoadBalancer>> {
        self.balancer.found().filter(|it| ["ACTIVE", "PENDING_UPDATE"].contains(&it.state()))
    }

    /// The API's address on its own network. A port on a dual-stack one has a second.
    fn vip(&self, site: &Site) -> Option<String> {
        let port = self.virtual_ip.found();
        let addresses = port.iter().flat_map(|port| &port.fixed_ips).map(|it| &it.ip_address);
        let chosen = site.spec().api_fixed_ip().or(given_host(site.spec())).and_then(range);
        let address = addresses.min_by_key(|it| (range(it) != chosen, it.contains(':')));
        address.cloned().or(self.balancer.found().map(|it| it.vip_address.clone()))
    }

    /// What has gone stays on record: its successor needs the same addresses.
    pub(super) fn record(&self, cx: &mut Context<Clusters>, site: &Site) {
        let Some(vip) = self.vip(site) else { return };
        if site.spec().api_fixed_ip().is_some_and(|it| !vip.is_empty() && range(it) != range(&vip))
        {
            cx.pass.note(ENDPOINT, format!("spec.apiServer.fixedIP has no effect beside {vip}"));
        }
        let floating_ip = self.address.found().map(|it| it.address.clone());
        if let Some(port) = self.virtual_ip.found() {
            let old = cx.status.api_server_managed_virtual_ip.take().unwrap_or_default();
            cx.status.api_server_managed_virtual_ip = Some(VirtualIpStatus {
                port_id: port.id.clone(),
                internal_ip: vip,
                ip: floating_ip.clone().or(old.ip),
            });
        }
        let Some((balancer, wanted)) = self.balancer.found().zip(site.spec().load_balancer())
        else {
            return;
        };
        let old = cx.status.api_server_managed_load_balancer.take().unwrap_or_default();
        let given = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
        cx.status.api_server_managed_load_balancer = Some(LoadBalancerStatus {
            id: balancer.id.clone(),
            name: balancer.name.clone(),
            ip: floating_ip.or(old.ip),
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
        // Our predecessor falls back on Octavia's defaults when it finds no match.
        if non_empty(&wanted.provider).is_some_and(|it| it != balancer.provider) {
            let remark = format!("its provider is {}, and not the spec's", balancer.provider);
            cx.pass.note(ENDPOINT, remark);
        }
        if non_empty(&wanted.flavor).is_some() && balancer.flavor_id.is_empty() {
            cx.pass.note(ENDPOINT, "it was made without the spec's flavor");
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
        let (spec, address, vip) = (site.spec(), self.address.found(), self.vip(site));
        if let Some(address) = &address {
            let noted = if self.address_is_ours { &address.id } else { BORROWED };
            cx.claim(&[(API_ADDRESS, Some(noted.into()))]).await?;
        }
        if spec.endpoint().is_some() {
            return Ok(());
        }
        let host = given_host(spec)
            .or(address.as_ref().map(|it| it.address.as_str()))
            .or(vip.as_deref())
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

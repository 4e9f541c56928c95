//! Which resources a cluster has, and what each needs. Creation, repair and deletion share this.

use plimsoll_core::Part;

use super::parts::{
    BASTION, DNS_LINKS, DNS_RECORD, DNS_ZONE, GROUPS, LOAD_BALANCERS, NAT_GATEWAYS, PEERINGS,
    PRIVATE_ENDPOINTS, PUBLIC_IPS, ROUTE_TABLES, SECURITY_GROUPS, SUBNETS, VNET,
};
use super::plan::Plan;
use super::publish;
use crate::api::{NatGateway, Subnet};
use crate::client::{Id, kind};
use crate::cloud::Node;
use crate::resources::cluster::gateways::{self, Reach};
use crate::resources::cluster::{Site, Topic, dns, load_balancer, network, security_group};

/// What has to be known before the graph can be drawn.
#[derive(Default)]
pub(super) struct Survey {
    pub owns_vnet: bool,
    /// The network is a namesake's, and so are the peerings that have our names.
    pub is_usurped: bool,
    /// The user's own NAT gateways, which need no address of ours.
    pub brought_gateways: Vec<Id>,
    /// Peerings that have to go before they can be made again.
    pub disconnected: Vec<Id>,
    /// Load balancers that left the spec while others use them, and their addresses.
    pub in_use: Vec<Id>,
}

pub(super) fn add_groups(plan: &mut Plan, survey: &Survey) {
    let site = plan.site;
    let of_vnet = survey.owns_vnet.then(|| site.vnet().parent().clone());
    for id in [site.home()].into_iter().chain(of_vnet) {
        plan.add_unless_brought(GROUPS, network::group(site, id), &[]);
    }
}

/// Everything that is inside a group.
pub(super) fn add_resources(plan: &mut Plan, survey: &Survey) {
    let site = plan.site;
    let vnet = if survey.owns_vnet { network::vnet(site) } else { Node::borrowed(site.vnet()) };
    plan.add(VNET, vnet, &[]);
    survey.in_use.iter().for_each(|id| plan.spare(id.clone()));
    add_addresses(plan, survey);
    add_subnets(plan, survey);
    if !survey.is_usurped {
        add_peerings(plan, survey);
    }

    for (balancer, role) in load_balancer::wanted(site) {
        let needs: Vec<_> =
            balancer.frontends().filter_map(|it| load_balancer::footing(site, it)).collect();
        plan.add(LOAD_BALANCERS, load_balancer::node(site, &balancer, role), &needs);
    }
    plan.retire_all(LOAD_BALANCERS, &kind::LOAD_BALANCER);
    add_dns(plan);
    for subnet in site.spec().all_subnets() {
        for endpoint in &subnet.private_endpoints {
            let node = gateways::private_endpoint(site, subnet, endpoint);
            plan.add(PRIVATE_ENDPOINTS, node, &[site.id(&kind::SUBNET, &subnet.name)]);
        }
    }
    plan.retire_all(PRIVATE_ENDPOINTS, &kind::PRIVATE_ENDPOINT);
    if let Some(bastion) = site.spec().bastion() {
        let needs = [
            site.id(&kind::SUBNET, &bastion.subnet.name),
            site.id(&kind::PUBLIC_IP, &bastion.public_ip.name),
        ];
        plan.add(BASTION, gateways::bastion(site, bastion), &needs);
    }
}

/// The gateways that the spec describes well enough to make.
pub(super) fn gateways(site: &Site) -> impl Iterator<Item = &NatGateway> {
    site.spec().all_subnets().filter_map(Subnet::wanted_gateway).filter(|it| !it.ip.name.is_empty())
}

/// The user's subnets are never written, so no gateway is made for them. One that CAPZ made all
/// the same stays until the cluster is deleted.
fn add_addresses(plan: &mut Plan, survey: &Survey) {
    let (site, deleting) = (plan.site, plan.is_deleting());
    for (field, balancer) in site.network().load_balancers() {
        for mut address in balancer.public_ips().cloned() {
            if field == "apiServerLB" {
                address.dns_name = publish::api_dns_name(site, &address);
            }
            let node =
                gateways::public_ip(site, address, Reach::Balancer(&balancer.availability_zones));
            plan.add_unless_brought(PUBLIC_IPS, node, &[]);
        }
    }
    if let Some(bastion) = site.spec().bastion() {
        plan.add_unless_brought(
            BASTION,
            gateways::public_ip(site, bastion.public_ip.clone(), Reach::Region),
            &[],
        );
    }
    let is_wanted = survey.owns_vnet || deleting;
    for gateway in gateways(site) {
        if is_wanted
            && !survey.brought_gateways.contains(&site.id(&kind::NAT_GATEWAY, &gateway.name))
        {
            plan.add_unless_brought(
                PUBLIC_IPS,
                gateways::public_ip(site, gateway.ip.clone(), Reach::Region),
                &[],
            );
        } else {
            plan.spare(site.id(&kind::PUBLIC_IP, &gateway.ip.name));
        }
    }
    plan.retire_all(PUBLIC_IPS, &kind::PUBLIC_IP);

    for gateway in gateways(site).filter(|_| is_wanted) {
        let address = site.id(&kind::PUBLIC_IP, &gateway.ip.name);
        plan.add_unless_brought(NAT_GATEWAYS, gateways::nat_gateway(site, gateway), &[address]);
    }
    for gateway in site.spec().all_subnets().filter_map(Subnet::wanted_gateway) {
        plan.spare(site.id(&kind::NAT_GATEWAY, &gateway.name));
    }
    plan.retire_all(NAT_GATEWAYS, &kind::NAT_GATEWAY);
}

fn add_subnets(plan: &mut Plan, survey: &Survey) {
    let site = plan.site;
    let listed = site.network().subnets.iter().map(|subnet| (SUBNETS, subnet));
    let subnets: Vec<(Part, _)> =
        listed.chain(site.spec().bastion().map(|it| (BASTION, &it.subnet))).collect();
    if !survey.owns_vnet {
        for (part, subnet) in subnets {
            plan.add(part, Node::borrowed(site.id(&kind::SUBNET, &subnet.name)), &[]);
        }
        return;
    }
    for (_, subnet) in &subnets {
        plan.add_unless_brought(
            SECURITY_GROUPS,
            security_group::node(site, &subnet.security_group.name),
            &[],
        );
        plan.add_unless_brought(
            ROUTE_TABLES,
            network::route_table(site, &subnet.route_table.name),
            &[],
        );
    }
    plan.retire_all(SECURITY_GROUPS, &kind::SECURITY_GROUP);
    plan.retire_all(ROUTE_TABLES, &kind::ROUTE_TABLE);
    for (part, subnet) in subnets {
        let needs: Vec<_> =
            network::attachments(site, subnet).into_iter().map(|(_, id)| id).collect();
        plan.add(part, network::subnet(site, subnet), &needs);
    }
    plan.retire_all(SUBNETS, &kind::SUBNET);
}

/// The networks that the spec peers with.
pub(super) fn peers(site: &Site) -> impl Iterator<Item = Id> {
    let peerings = site.network().vnet.peerings.iter();
    peerings.map(|it| site.group(&it.resource_group).child(&kind::VNET, &it.remote_vnet_name))
}

/// Those, and the ones that it once did.
fn all_peers(site: &Site) -> Vec<Id> {
    let peer = |text: &String| {
        let (group, name) = text.split_once('/')?;
        Some(site.group(group).child(&kind::VNET, name))
    };
    site.record.names(Topic::Peers).iter().filter_map(peer).collect()
}

fn add_peerings(plan: &mut Plan, survey: &Survey) {
    let (site, vnet) = (plan.site, plan.site.vnet());
    for (peering, peer) in site.network().vnet.peerings.iter().zip(peers(site)) {
        let directions = [
            (&vnet, &peer, &peering.forward_peering_properties),
            (&peer, &vnet, &peering.reverse_peering_properties),
        ];
        if directions
            .iter()
            .any(|(from, to, _)| survey.disconnected.contains(&network::peering_id(from, to)))
        {
            continue;
        }
        for (from, to, settings) in directions {
            plan.add(
                PEERINGS,
                network::peering(from, to, Some(settings)),
                std::slice::from_ref(&vnet),
            );
        }
    }
    for peer in all_peers(site) {
        plan.retire(PEERINGS, network::peering(&vnet, &peer, None));
        plan.retire(PEERINGS, network::peering(&peer, &vnet, None));
    }
}

fn add_dns(plan: &mut Plan) {
    let site = plan.site;
    let Some((zone, address)) = dns::wanted(site) else { return };
    let found = plan.add_unless_brought(DNS_ZONE, dns::zone(site, zone.clone()), &[]);
    for vnet in [site.vnet()].into_iter().chain(peers(site)) {
        plan.add_unless_brought(DNS_LINKS, dns::link(site, &zone, &vnet), &[vnet]);
    }
    for peer in all_peers(site) {
        plan.retire(DNS_LINKS, Node::unwanted(dns::link_id(&zone, &peer)).tagged(site.tags()));
    }
    plan.add(DNS_RECORD, dns::record(site, &zone, found, address), &[]);
}

//! What a cluster already has. A manifest that is applied again replaces whole lists, and must not
//! thereby lose the names and ids that were filled in, nor gain the defaults of a later release.

use super::or;
use crate::api::{AzureClusterSpec, LoadBalancer, PublicIp, Subnet};

/// Fills the blanks of `spec` from `stored`, except those inside its subnets.
pub(super) fn keep(spec: &mut AzureClusterSpec, stored: &AzureClusterSpec) {
    or(&mut spec.resource_group, &stored.resource_group);
    or(&mut spec.azure_environment, &stored.azure_environment);
    or(&mut spec.control_plane_endpoint.host, &stored.control_plane_endpoint.host);
    or(&mut spec.control_plane_endpoint.port, stored.control_plane_endpoint.port);
    if let Some((bastion, old)) = spec.bastion_spec.azure_bastion.as_mut().zip(stored.bastion()) {
        or(&mut bastion.name, &old.name);
        or(&mut bastion.subnet.name, &old.subnet.name);
        keep_address(&mut bastion.public_ip, &old.public_ip);
        keep_subnet(&mut bastion.subnet, &old.subnet);
    }

    let (network, old) = (&mut spec.network_spec, &stored.network_spec);
    let vnet = &mut network.vnet;
    or(&mut vnet.name, &old.vnet.name);
    or(&mut vnet.resource_group, &old.vnet.resource_group);
    or(&mut vnet.cidr_blocks, old.vnet.cidr_blocks.clone());
    let is_same = (&vnet.name, &vnet.resource_group) == (&old.vnet.name, &old.vnet.resource_group);
    if is_same && vnet.id.is_empty() {
        vnet.id.clone_from(&old.vnet.id);
        or(&mut vnet.tags, old.vnet.tags.clone());
    }
    or(&mut network.subnets, old.subnets.clone());
    or(&mut network.api_server_lb, old.api_server_lb.clone());
    if old.node_subnets().any(Subnet::has_ipv6) {
        or(&mut network.node_outbound_lb, old.node_outbound_lb.clone());
    }
    for (balancer, old) in [
        (&mut network.api_server_lb, &old.api_server_lb),
        (&mut network.node_outbound_lb, &old.node_outbound_lb),
        (&mut network.control_plane_outbound_lb, &old.control_plane_outbound_lb),
    ] {
        if let Some((balancer, old)) = balancer.as_mut().zip(old.as_ref()) {
            keep_balancer(balancer, old);
        }
    }
}

pub(super) fn keep_subnet(subnet: &mut Subnet, old: &Subnet) {
    or(&mut subnet.id, &old.id);
    or(&mut subnet.cidr_blocks, old.cidr_blocks.clone());
    or(&mut subnet.security_group.name, &old.security_group.name);
    or(&mut subnet.route_table.name, &old.route_table.name);
    // Not the gateway's id, which the controller must be able to clear and soon fills in again.
    or(&mut subnet.nat_gateway.name, &old.nat_gateway.name);
    keep_address(&mut subnet.nat_gateway.ip, &old.nat_gateway.ip);
}

fn keep_balancer(balancer: &mut LoadBalancer, old: &LoadBalancer) {
    or(&mut balancer.name, &old.name);
    or(&mut balancer.kind, &old.kind);
    or(&mut balancer.idle_timeout_in_minutes, old.idle_timeout_in_minutes);
    or(&mut balancer.backend_pool.name, &old.backend_pool.name);
    or(&mut balancer.frontend_ips, old.frontend_ips.clone());
    let addresses = balancer.frontend_ips.iter_mut().filter_map(|it| it.public_ip.as_mut());
    addresses.zip(old.public_ips()).for_each(|(address, old)| keep_address(address, old));
    if balancer.private_frontend().is_none() && !balancer.is_internal() {
        balancer.frontend_ips.extend(old.private_frontend().cloned());
    }
}

fn keep_address(address: &mut PublicIp, old: &PublicIp) {
    or(&mut address.name, &old.name);
    if address.name == old.name {
        or(&mut address.dns_name, &old.dns_name);
    }
}

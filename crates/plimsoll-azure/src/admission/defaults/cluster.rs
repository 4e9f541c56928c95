//! The defaults of an AzureCluster. `name` is always that object's name.

use super::{or, stored};
use crate::admission::balancer::MOST_OUTBOUND_ADDRESSES;
use crate::api::{
    AzureClusterSpec, FrontendIp, LoadBalancer, NetworkSpec, PublicIp, Subnet, SubnetRole, names,
};

pub(in crate::admission) const BASTION_RANGE: &str = "10.255.255.224/27";
const INTERNAL_ADDRESS: &str = "10.0.0.100";

/// `stored` is the spec before an update, and `twin` the gate APIServerILB.
pub(in crate::admission) fn fill(
    spec: &mut AzureClusterSpec,
    name: &str,
    stored: Option<&AzureClusterSpec>,
    twin: bool,
) {
    stored.inspect(|stored| stored::keep(spec, stored));
    or(&mut spec.resource_group, name);
    if let Some(bastion) = &mut spec.bastion_spec.azure_bastion {
        or(&mut bastion.name, format!("{name}-azure-bastion"));
        or(&mut bastion.subnet.name, "AzureBastionSubnet");
        or(&mut bastion.public_ip.name, format!("{name}-azure-bastion-pip"));
    }
    let (has_control_plane, network) = (spec.has_control_plane(), &mut spec.network_spec);
    let stored = stored.map(|stored| &stored.network_spec);
    or(&mut network.vnet.name, format!("{name}-vnet"));
    or(&mut network.vnet.resource_group, &spec.resource_group);
    for peering in &mut network.vnet.peerings {
        or(&mut peering.resource_group, &spec.resource_group);
    }
    add_subnets(network, name, has_control_plane, stored);
    name_subnets(network, name, stored);

    if has_control_plane {
        name_api(network.api_server_lb.get_or_insert_default(), name, twin && stored.is_none());
    } else {
        network.api_server_lb = None;
    }
    let had_ipv6 = stored.is_some_and(|stored| stored.node_subnets().any(Subnet::has_ipv6));
    if has_control_plane && needs_outbound(network) && !had_ipv6 {
        network.node_outbound_lb.get_or_insert_default();
    }
    if let Some(balancer) = &mut network.node_outbound_lb {
        or(&mut balancer.name, name);
        let pool = format!("{}-outboundBackendPool", balancer.name);
        let stored = stored.and_then(|stored| stored.node_outbound_lb.as_ref());
        name_outbound(balancer, pool, &format!("pip-{name}-node-outbound"), stored);
    }
    if let Some(balancer) = &mut network.control_plane_outbound_lb {
        or(&mut balancer.name, format!("{name}-outbound-lb"));
        let pool = format!("{name}-outbound-lb-outboundBackendPool");
        let stored = stored.and_then(|stored| stored.control_plane_outbound_lb.as_ref());
        name_outbound(balancer, pool, &format!("pip-{name}-controlplane-outbound"), stored);
    }
    fill_nameless(spec);
}

/// A template gets no subnets, since they need names. Each of its clusters adds what is missing.
pub(in crate::admission) fn fill_template(spec: &mut AzureClusterSpec) {
    let network = &mut spec.network_spec;
    network.api_server_lb.get_or_insert_default();
    if needs_outbound(network) {
        network.node_outbound_lb.get_or_insert_default();
    }
    fill_nameless(spec);
}

/// The defaults that are the same for every cluster.
fn fill_nameless(spec: &mut AzureClusterSpec) {
    or(&mut spec.azure_environment, "AzurePublicCloud");
    let network = &mut spec.network_spec;
    or(&mut network.vnet.cidr_blocks, ["10.0.0.0/8".into()]);
    let mut bastion = spec.bastion_spec.azure_bastion.as_mut().map(|bastion| &mut bastion.subnet);
    if let Some(subnet) = &mut bastion {
        or(&mut subnet.role, SubnetRole::Bastion);
        or(&mut subnet.cidr_blocks, [BASTION_RANGE.into()]);
    }
    let mut nodes = 0;
    for subnet in network.subnets.iter_mut().chain(bastion) {
        match subnet.role {
            Some(SubnetRole::Node) => {
                nodes += 1;
                or(&mut subnet.cidr_blocks, [format!("10.{nodes}.0.0/16")]);
            }
            Some(SubnetRole::ControlPlane | SubnetRole::Cluster) => {
                or(&mut subnet.cidr_blocks, ["10.0.0.0/16".into()]);
            }
            Some(SubnetRole::Bastion) | None => {}
        }
        for rule in &mut subnet.security_group.security_rules {
            or(&mut rule.direction, "Inbound");
        }
    }
    if let Some(api) = &mut network.api_server_lb {
        or(&mut api.kind, LoadBalancer::PUBLIC);
        or(&mut api.sku, LoadBalancer::STANDARD);
        or(&mut api.idle_timeout_in_minutes, 4);
    }
    for outbound in
        network.node_outbound_lb.iter_mut().chain(&mut network.control_plane_outbound_lb)
    {
        outbound.kind = LoadBalancer::PUBLIC.into();
        outbound.sku = LoadBalancer::STANDARD.into();
        or(&mut outbound.idle_timeout_in_minutes, 4);
    }
}

/// NAT gateways do not carry IPv6.
fn needs_outbound(network: &NetworkSpec) -> bool {
    !network.is_private() && network.node_subnets().any(Subnet::has_ipv6)
}

/// Adds a subnet for each role that has none.
fn add_subnets(
    network: &mut NetworkSpec,
    name: &str,
    has_control_plane: bool,
    stored: Option<&NetworkSpec>,
) {
    if has_control_plane && network.control_plane_subnet().is_none() {
        network.subnets.push(Subnet { role: Some(SubnetRole::ControlPlane), ..Subnet::default() });
    }
    if network.node_subnets().next().is_none() {
        // Unlike a node subnet that the user lists, this one has no number in its names.
        let mut subnet = Subnet { role: Some(SubnetRole::Node), ..Subnet::default() };
        subnet.name = format!("{name}-node-subnet");
        if stored.is_none_or(|stored| stored.subnet(&subnet.name).is_none()) {
            subnet.nat_gateway.name = format!("{name}-node-natgw");
        }
        network.subnets.push(subnet);
    }
}

fn name_subnets(network: &mut NetworkSpec, name: &str, stored: Option<&NetworkSpec>) {
    let old = |subnet: &Subnet| stored.and_then(|stored| stored.subnet(&subnet.name));
    let mut nodes = 0;
    for subnet in &mut network.subnets {
        let (stem, number) = match subnet.role {
            Some(SubnetRole::Node) => {
                nodes += 1;
                (format!("{name}-node"), format!("-{nodes}"))
            }
            Some(SubnetRole::ControlPlane) => (format!("{name}-controlplane"), String::new()),
            Some(SubnetRole::Cluster) => (name.into(), String::new()),
            Some(SubnetRole::Bastion) | None => continue,
        };
        or(&mut subnet.name, format!("{stem}-subnet{number}"));
        if let Some(old) = old(subnet) {
            stored::keep_subnet(subnet, old);
        } else {
            or(&mut subnet.security_group.name, format!("{stem}-nsg"));
            if subnet.holds_nodes() {
                or(&mut subnet.route_table.name, format!("{stem}-routetable"));
            }
            if subnet.holds_nodes() && subnet.id.is_empty() && !subnet.has_ipv6() {
                or(&mut subnet.nat_gateway.name, format!("{stem}-natgw{number}"));
            }
        }
        let is_unbuilt = subnet.nat_gateway.id.is_empty() && subnet.wanted_gateway().is_some();
        if subnet.holds_nodes() && is_unbuilt {
            or(&mut subnet.nat_gateway.ip.name, names::public_ip(&subnet.nat_gateway.name));
        }
    }
    // The control plane needs the routes to pods too. A subnet with an id is already built: its
    // object is being moved or restored.
    let table = network.node_subnets().next().map(|subnet| subnet.route_table.name.clone());
    for subnet in &mut network.subnets {
        let is_new = old(subnet).is_none() && subnet.id.is_empty();
        if subnet.role == Some(SubnetRole::ControlPlane) && is_new {
            or(&mut subnet.route_table.name, table.clone().unwrap_or_default());
        }
    }
}

fn name_api(api: &mut LoadBalancer, name: &str, twin: bool) {
    let private =
        |name| FrontendIp { name, private_ip: INTERNAL_ADDRESS.into(), ..FrontendIp::default() };
    if api.is_internal() {
        or(&mut api.name, format!("{name}-internal-lb"));
        or(&mut api.frontend_ips, [private(format!("{}-frontEnd", api.name))]);
    } else {
        or(&mut api.name, format!("{name}-public-lb"));
        let frontend = format!("{}-frontEnd", api.name);
        or(&mut api.frontend_ips, [public(frontend, format!("pip-{name}-apiserver"))]);
        let twin_frontend = format!("{}-frontEnd-internal-ip", api.name);
        match api.frontend_ips.iter_mut().find(|frontend| !frontend.private_ip.is_empty()) {
            Some(frontend) => or(&mut frontend.name, twin_frontend),
            None if twin => api.frontend_ips.push(private(twin_frontend)),
            None => {}
        }
    }
    or(&mut api.backend_pool.name, format!("{}-backendPool", api.name));
}

/// The frontends follow from their count alone, whatever was sent.
fn name_outbound(
    balancer: &mut LoadBalancer,
    pool: String,
    address: &str,
    stored: Option<&LoadBalancer>,
) {
    or(&mut balancer.backend_pool.name, pool);
    let count = *balancer.frontend_ips_count.get_or_insert(1);
    let frontend = |number: i32| {
        let number = if count > 1 { format!("-{number}") } else { String::new() };
        public(format!("{}-frontEnd{number}", balancer.name), format!("{address}{number}"))
    };
    balancer.frontend_ips = match stored {
        Some(stored) if stored.frontend_ips_count == Some(count) => stored.frontend_ips.clone(),
        _ => (1..=count.min(MOST_OUTBOUND_ADDRESSES)).map(frontend).collect(),
    };
}

fn public(name: String, address: String) -> FrontendIp {
    let public_ip = Some(PublicIp { name: address, ..PublicIp::default() });
    FrontendIp { name, public_ip, ..FrontendIp::default() }
}

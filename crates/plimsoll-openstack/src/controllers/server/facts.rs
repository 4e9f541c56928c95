//! What a pass saw, in the terms of an OpenStackServer's status.

use std::sync::Arc;

use plimsoll_core::graph::Handle;

use super::ports::PortNodes;
use crate::api::{
    Address, OpenStackServerStatus, PortOptions, PortStatus, ResolvedFixedIp, ResolvedPort,
    Resources,
};
use crate::cloud::{Flavor, Image, Port, Server, ServerGroup};
use crate::resources::Owned;
use crate::text::sorted;

pub(super) fn record_choices(
    status: &mut OpenStackServerStatus,
    flavor: &Handle<Arc<Flavor>>,
    image: &Handle<Arc<Image>>,
    group: &Handle<Arc<ServerGroup>>,
) {
    if let Some((flavor, image)) = flavor.found().zip(image.found()) {
        let resolved = status.resolved.get_or_insert_default();
        (resolved.flavor_id, resolved.image_id) = (Some(flavor.id.clone()), Some(image.id.clone()));
        resolved.server_group_id = group.found().map(|group| group.id.clone());
    }
}

/// Ports are known by their position, so they are recorded all together or not at all.
pub(super) fn record_ports(status: &mut OpenStackServerStatus, nodes: &[PortNodes<'_>]) {
    let Some(ports) = nodes.iter().map(|it| it.port.found()).collect::<Option<Vec<_>>>() else {
        return;
    };
    let describe = |(port, nodes): (&Owned<Port>, &PortNodes<'_>)| {
        let mut fixed_ips = port.fixed_ips.clone();
        fixed_ips.sort_by_key(|ip| (ip.ip_address.contains(':'), ip.ip_address.clone()));
        let fixed_ips = fixed_ips.into_iter();
        ResolvedPort {
            name: if port.name.is_empty() { &port.id } else { &port.name }.clone(),
            network_id: port.network_id.clone(),
            fixed_ips: fixed_ips
                .map(|ip| ResolvedFixedIp {
                    subnet: Some(ip.subnet_id),
                    ip_address: Some(ip.ip_address),
                })
                .collect(),
            security_groups: sorted(&port.security_groups),
            tags: sorted(&port.tags),
            trunk: nodes.claim.wiring.trunk.then_some(true),
            options: PortOptions {
                allowed_address_pairs: nodes.our_pairs(port),
                ..PortOptions::default()
            },
            ..ResolvedPort::default()
        }
    };
    status.resolved.get_or_insert_default().ports = ports.iter().zip(nodes).map(describe).collect();
    let ports = ports.iter().map(|port| PortStatus { id: port.id.clone() }).collect();
    status.resources = Some(Resources { ports });
}

/// The id outlives the server: it is what keeps a lost one from being made again.
pub(super) fn record_server(status: &mut OpenStackServerStatus, server: &Handle<Owned<Server>>) {
    match server.seen() {
        Some(Some(server)) => {
            status.instance_id = Some(server.id.clone());
            status.instance_state = Some(server.status.clone());
            status.addresses = addresses(&server);
        }
        Some(None) if status.instance_id.is_some() => {
            status.instance_state = Some("DELETED".into());
            status.addresses.clear();
        }
        _ => {}
    }
}

/// Networks in the order of their names, and IPv4 before IPv6, as the cloud provider lists them.
fn addresses(server: &Server) -> Vec<Address> {
    let mut all = Vec::new();
    for on_network in server.addresses.values() {
        let mut on_network: Vec<_> = on_network.iter().collect();
        on_network.sort_by_key(|it| it.addr.contains(':'));
        all.extend(on_network.into_iter().map(|it| {
            let kind =
                if it.kind.as_deref() == Some("floating") { "ExternalIP" } else { "InternalIP" };
            Address { type_: kind.into(), address: it.addr.clone() }
        }));
    }
    all
}

//! What a pass saw, in the terms of an OpenStackServer's status.

use std::sync::Arc;

use plimsoll_core::graph::Handle;

use crate::api::{
    Address, OpenStackServerStatus, PortStatus, ResolvedFixedIp, ResolvedPort, Resources,
};
use crate::cloud::{Flavor, Image, Port, Server};
use crate::resources::Owned;
use crate::text::sorted;

pub(super) fn record_choices(
    status: &mut OpenStackServerStatus,
    flavor: &Handle<Arc<Flavor>>,
    image: &Handle<Arc<Image>>,
) {
    if let Some((flavor, image)) = flavor.found().zip(image.found()) {
        let resolved = status.resolved.get_or_insert_default();
        (resolved.flavor_id, resolved.image_id) = (Some(flavor.id.clone()), Some(image.id.clone()));
    }
}

/// Ports are known by their position, so they are recorded all together or not at all.
pub(super) fn record_ports(status: &mut OpenStackServerStatus, ports: &[Handle<Owned<Port>>]) {
    let Some(ports) = ports.iter().map(Handle::found).collect::<Option<Vec<_>>>() else { return };
    let describe = |port: &Owned<Port>| {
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
            ..ResolvedPort::default()
        }
    };
    status.resolved.get_or_insert_default().ports = ports.iter().map(describe).collect();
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

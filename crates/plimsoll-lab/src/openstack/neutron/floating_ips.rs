//! Floating IPs. Each holds its address through a hidden port on the external network.

use std::time::Duration;

use serde_json::{Value, json};

use super::{find, fresh, ports, revise, routers};
use crate::openstack::cloud::Cloud;
use crate::openstack::keystone::Caller;
use crate::openstack::store::{Doc, Kind};
use crate::openstack::wire::{Refusal, Result, refuse};

pub(super) const OWNER: &str = "network:floatingip";

fn bad_request(problem: String) -> Refusal {
    Refusal::typed(400, "BadRequest", format!("Bad floatingip request: {problem}."))
}

fn detached() -> Value {
    json!({"port_id": null, "fixed_ip_address": null, "router_id": null, "status": "DOWN"})
}

pub(super) fn create(cloud: &mut Cloud, caller: &Caller, mut given: Value) -> Result<String> {
    let network = given.text("floating_network_id").to_owned();
    if find(cloud, caller, Kind::Network, &network)?["router:external"] != true {
        return Err(bad_request(format!("Network {network} is not a valid external network")));
    }
    let mut floating = fresh(caller, detached(), json!({"floating_network_id": network}));
    let wish: Value = [("subnet_id", "subnet_id"), ("ip_address", "floating_ip_address")]
        .into_iter()
        .filter_map(|(key, source)| Some((key, given.given(source)?)))
        .collect();
    let holder = json!({
        "network_id": network, "device_id": floating.id(), "device_owner": OWNER,
        "fixed_ips": (wish != json!({})).then_some([wish]),
    });
    let neutron = Caller::service("");
    let holder = ports::create(cloud, &neutron, holder)?;
    let address = find(cloud, &neutron, Kind::Port, &holder)?["fixed_ips"][0]["ip_address"].clone();
    floating["floating_ip_address"] = address.clone();
    let outcome = match address {
        Value::Null => {
            Err(bad_request(format!("Network {network} does not contain any IPv4 subnet")))
        }
        _ => associate(cloud, caller, &floating, &mut given),
    };
    outcome.inspect_err(|_| ports::remove(cloud, &holder))?;
    given.unset("subnet_id");
    floating.merge(given);
    Ok(cloud.store.insert(Kind::FloatingIp, floating))
}

/// Checks the `port_id` in `changes`, and completes them with what follows from it.
pub(super) fn associate(
    cloud: &mut Cloud,
    caller: &Caller,
    floating: &Value,
    changes: &mut Value,
) -> Result<()> {
    let Some(port_id) = changes.given("port_id") else {
        if changes.given("fixed_ip_address").is_some() {
            return Err(bad_request(
                "fixed_ip_address cannot be specified without a port_id".into(),
            ));
        }
        if changes.get("port_id").is_some() || changes.keys().next().is_none() {
            changes.merge(detached());
        }
        return Ok(());
    };
    let port = find(cloud, caller, Kind::Port, port_id)?;
    let wanted = changes.given("fixed_ip_address");
    let candidates: Vec<_> = (port.items("fixed_ips").iter())
        .filter(|fixed| !fixed.text("ip_address").contains(':'))
        .filter(|fixed| wanted.is_none_or(|wanted| fixed["ip_address"] == wanted))
        .collect();
    let [fixed] = candidates[..] else {
        return Err(bad_request(match (wanted, candidates.len()) {
            (Some(ip), _) => format!("Port {port_id} does not have fixed ip {ip}"),
            (None, 0) => {
                format!("Cannot add floating IP to port {port_id} that has no fixed IPv4 addresses")
            }
            (None, _) => format!(
                "Port {port_id} has multiple fixed IPv4 addresses.  Must provide a specific IPv4 \
                 address when assigning a floating IP"
            ),
        }));
    };
    let (subnet, ip) = (fixed.text("subnet_id"), fixed.text("ip_address"));
    let (id, external) = (floating.id().to_owned(), floating.text("floating_network_id"));
    let Some(router) = routers::between(cloud, subnet, external) else {
        refuse!(
            404,
            ExternalGatewayForFloatingIPNotFound,
            "External network {external} is not reachable from subnet {subnet}.  Therefore, \
             cannot associate Port {port_id} with a Floating IP."
        );
    };
    let rival = |other: &Value| {
        other.id() != id
            && other["fixed_ip_address"] == ip
            && other["floating_network_id"] == external
    };
    if cloud.store.with(Kind::FloatingIp, "port_id", port_id).any(rival) {
        refuse!(
            409,
            FloatingIPPortAlreadyAssociated,
            "Cannot associate floating IP {} ({id}) with port {port_id} using fixed IP {ip}, as \
             that fixed IP already has a floating IP on external network {external}.",
            floating.text("floating_ip_address")
        );
    }
    changes.merge(json!({"fixed_ip_address": ip, "router_id": router.id()}));
    // The reply still says DOWN.
    cloud.after(Duration::ZERO, move |cloud| {
        cloud.store.patch(Kind::FloatingIp, &id, json!({"status": "ACTIVE"}));
    });
    Ok(())
}

pub(super) fn detach_from(cloud: &mut Cloud, port: &str) {
    for id in cloud.store.ids_with(Kind::FloatingIp, "port_id", port) {
        revise(cloud, Kind::FloatingIp, &id, detached());
    }
}

pub(super) fn port_details(cloud: &Cloud, floating: &Value) -> Value {
    const SHOWN: [&str; 7] = [
        "name",
        "network_id",
        "mac_address",
        "admin_state_up",
        "status",
        "device_id",
        "device_owner",
    ];
    let port = cloud.store.get(Kind::Port, floating.text("port_id"));
    port.map_or(Value::Null, |port| SHOWN.into_iter().map(|key| (key, port[key].clone())).collect())
}

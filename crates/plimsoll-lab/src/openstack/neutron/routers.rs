//! Routers, their gateways and their interfaces.

use ipnet::IpNet;
use serde_json::{Value, json};

use super::addresses::{allocate, cidr_of};
use super::schema::{Action, forbidden};
use super::{find, find_own, fresh, ports, revise};
use crate::openstack::cloud::Cloud;
use crate::openstack::keystone::Caller;
use crate::openstack::store::{Doc, Kind};
use crate::openstack::wire::{Refusal, Reply, Result, refuse};

pub(super) const INTERFACE: &str = "network:router_interface";
pub(super) const GATEWAY: &str = "network:router_gateway";

fn bad_request(problem: String) -> Refusal {
    Refusal::typed(400, "BadRequest", format!("Bad router request: {problem}."))
}

fn ports_of<'a>(cloud: &'a Cloud, id: &'a str, owner: &'a str) -> impl Iterator<Item = &'a Value> {
    cloud.store.with(Kind::Port, "device_id", id).filter(move |port| port["device_owner"] == owner)
}

/// The router that joins a subnet to an external network.
pub(super) fn between<'a>(cloud: &'a Cloud, subnet: &str, external: &str) -> Option<&'a Value> {
    (cloud.store.with(Kind::Port, "device_owner", INTERFACE))
        .filter(|port| ports::is_on(port, subnet))
        .filter_map(|port| cloud.store.get(Kind::Router, port.text("device_id")))
        .find(|router| router["external_gateway_info"]["network_id"] == external)
}

pub(super) fn create(cloud: &mut Cloud, caller: &Caller, mut given: Value) -> Result<String> {
    let defaults = json!({
        "name": "", "status": "ACTIVE", "admin_state_up": true, "external_gateway_info": null,
        "routes": [], "availability_zones": [], "availability_zone_hints": [], "flavor_id": null,
    });
    let mut router = fresh(caller, defaults, Value::Null);
    set_gateway(cloud, caller, Action::Create, &router, &mut given)?;
    router.merge(given);
    Ok(cloud.store.insert(Kind::Router, router))
}

/// Makes the gateway port agree with `changes`, and completes them with its addresses.
pub(super) fn set_gateway(
    cloud: &mut Cloud,
    caller: &Caller,
    action: Action,
    router: &Value,
    changes: &mut Value,
) -> Result<()> {
    let Some(wanted) = changes.get("external_gateway_info") else { return Ok(()) };
    for key in ["external_fixed_ips", "enable_snat"] {
        if wanted.get(key).is_some() && !caller.admin {
            return Err(forbidden(action, "router", &format!("external_gateway_info:{key}")));
        }
    }
    let (id, network) = (router.id(), wanted.text("network_id"));
    if !network.is_empty()
        && find(cloud, caller, Kind::Network, network)?["router:external"] != true
    {
        return Err(bad_request(format!("Network {network} is not an external network")));
    }
    let old = ports_of(cloud, id, GATEWAY).next().cloned();
    let (kept, replaced) = match old {
        Some(port) if port["network_id"] == network => (Some(port), None),
        other => (None, other),
    };
    if let Some(port) = &replaced
        && cloud.store.with(Kind::FloatingIp, "router_id", id).next().is_some()
    {
        refuse!(
            409,
            RouterExternalGatewayInUseByFloatingIp,
            "Gateway cannot be updated for router {id}, since a gateway to external network {} is \
             required by one or more floating IPs.",
            port.text("network_id")
        );
    }
    let neutron = Caller::service("");
    let wishes = Some(wanted.items("external_fixed_ips")).filter(|wishes| !wishes.is_empty());
    let port = match kept {
        Some(port) => {
            if wishes.is_some() {
                let fixed_ips = allocate(cloud, &neutron, &port, wishes)?;
                revise(cloud, Kind::Port, port.id(), json!({"fixed_ips": fixed_ips}));
            }
            Some(port.id().to_owned())
        }
        None if network.is_empty() => None,
        None => {
            let port = json!({
                "network_id": network, "device_id": id, "device_owner": GATEWAY, "fixed_ips": wishes,
            });
            Some(ports::create(cloud, &neutron, port)?)
        }
    };
    if let Some(port) = replaced {
        ports::remove(cloud, port.id());
    }
    let gateway = port.and_then(|port| cloud.store.get(Kind::Port, &port)).map(|port| {
        json!({
            "network_id": network,
            "external_fixed_ips": port["fixed_ips"],
            "enable_snat": wanted["enable_snat"] != false,
        })
    });
    changes["external_gateway_info"] = gateway.into();
    Ok(())
}

pub(super) fn release(cloud: &mut Cloud, id: &str) -> Result<()> {
    let attached: Vec<_> = ports_of(cloud, id, INTERFACE).map(Doc::id).collect();
    if !attached.is_empty() {
        refuse!(409, RouterInUse, "Router {id} has ports still attached: {}", attached.join(", "));
    }
    cloud.store.remove_with(Kind::Port, "device_id", id);
    Ok(())
}

pub(super) fn add_interface(
    cloud: &mut Cloud,
    caller: &Caller,
    router: &Value,
    body: &Value,
) -> Result {
    let claim = json!({"device_id": router.id(), "device_owner": INTERFACE});
    let port = match (body.given("subnet_id"), body.given("port_id")) {
        (Some(subnet), None) => {
            let subnet = find_own(cloud, caller, Kind::Subnet, subnet)?;
            let Some(gateway) = subnet.given("gateway_ip") else {
                return Err(bad_request(
                    "Subnet for router interface must have a gateway IP".into(),
                ));
            };
            check_addable(cloud, router, &subnet)?;
            let mut port = claim;
            port["network_id"] = subnet["network_id"].clone();
            port["fixed_ips"] = json!([{"subnet_id": subnet.id(), "ip_address": gateway}]);
            ports::create(cloud, &Caller::service(router.text("project_id")), port)?
        }
        (None, Some(id)) => {
            let port = find_own(cloud, caller, Kind::Port, id)?;
            if let Some(device) = port.given("device_id") {
                refuse!(409, PortInUse, "Port {id} already has an attached device {device}.");
            }
            let subnet = find(cloud, caller, Kind::Subnet, port["fixed_ips"][0].text("subnet_id"))?;
            check_addable(cloud, router, subnet)?;
            revise(cloud, Kind::Port, id, claim);
            id.to_owned()
        }
        _ => return Err(bad_request("Either subnet_id or port_id must be specified".into())),
    };
    Ok(interface(router, find(cloud, caller, Kind::Port, &port)?))
}

fn check_addable(cloud: &Cloud, router: &Value, subnet: &Value) -> Result<()> {
    let (id, cidr) = (subnet.id(), cidr_of(subnet)?);
    let attached = (cloud.store.with(Kind::Port, "device_id", router.id()))
        .flat_map(|port| port.items("fixed_ips"))
        .filter_map(|fixed| cloud.store.get(Kind::Subnet, fixed.text("subnet_id")));
    for other in attached {
        if other.id() == id {
            return Err(bad_request(format!("Router already has a port on subnet {id}")));
        }
        let theirs: IpNet = cidr_of(other)?;
        if theirs.contains(&cidr) || cidr.contains(&theirs) {
            let other = other.id();
            return Err(bad_request(format!(
                "Cidr {cidr} of subnet {id} overlaps with cidr {theirs} of subnet {other}"
            )));
        }
    }
    Ok(())
}

pub(super) fn remove_interface(cloud: &mut Cloud, router: &Value, body: &Value) -> Result {
    let id = router.id();
    let interfaces: Vec<_> = ports_of(cloud, id, INTERFACE).cloned().collect();
    let port = match (body.given("port_id"), body.given("subnet_id")) {
        (Some(port), _) => match interfaces.iter().find(|it| it.id() == port) {
            Some(port) => port,
            None => refuse!(
                404,
                RouterInterfaceNotFound,
                "Router {id} does not have an interface with id {port}"
            ),
        },
        (None, Some(subnet)) => {
            find(cloud, &Caller::service(""), Kind::Subnet, subnet)?;
            match interfaces.iter().find(|it| ports::is_on(it, subnet)) {
                Some(port) => port,
                None => refuse!(
                    404,
                    RouterInterfaceNotFoundForSubnet,
                    "Router {id} has no interface on subnet {subnet}"
                ),
            }
        }
        _ => return Err(bad_request("Either subnet_id or port_id must be specified".into())),
    };
    let subnet = port["fixed_ips"][0].text("subnet_id");
    let needed = (cloud.store.with(Kind::FloatingIp, "router_id", id))
        .filter_map(|floating| cloud.store.get(Kind::Port, floating.text("port_id")))
        .any(|target| ports::is_on(target, subnet));
    if needed {
        refuse!(
            409,
            RouterInterfaceInUseByFloatingIP,
            "Router interface for subnet {subnet} on router {id} cannot be deleted, as it is \
             required by one or more floating IPs."
        );
    }
    ports::remove(cloud, port.id());
    Ok(interface(router, port))
}

fn interface(router: &Value, port: &Value) -> Reply {
    let subnet = &port["fixed_ips"][0]["subnet_id"];
    Reply::ok(json!({
        "id": router.id(), "tenant_id": port["tenant_id"], "port_id": port.id(),
        "network_id": port["network_id"], "subnet_id": subnet, "subnet_ids": [subnet],
    }))
}

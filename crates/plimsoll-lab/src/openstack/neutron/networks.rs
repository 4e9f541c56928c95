//! Networks and subnets.

use ipnet::IpNet;
use serde_json::{Value, json};

use super::addresses::{address, cidr_of, is_automatic, number, parse_ip, pools_of, usable};
use super::schema::{bad_input, invalid};
use super::{find_own, fresh, ports, security_groups};
use crate::openstack::cloud::Cloud;
use crate::openstack::keystone::Caller;
use crate::openstack::store::{Doc, Kind};
use crate::openstack::wire::{Result, refuse};

const MAX_MTU: i64 = 1450;

pub(super) fn create_network(cloud: &mut Cloud, caller: &Caller, given: Value) -> Result<String> {
    if given["mtu"].as_i64().is_some_and(|mtu| mtu > MAX_MTU) {
        return Err(bad_input(format!("Requested MTU is too big, maximum is {MAX_MTU}")));
    }
    security_groups::default_group(cloud, caller);
    let defaults = json!({
        "name": "", "status": "ACTIVE", "admin_state_up": true, "mtu": MAX_MTU, "shared": false,
        "router:external": false, "port_security_enabled": true,
        "availability_zone_hints": [], "availability_zones": [],
        "ipv4_address_scope": null, "ipv6_address_scope": null,
    });
    Ok(cloud.store.insert(Kind::Network, fresh(caller, defaults, given)))
}

/// Its subnets go with a network; its ports hold it back.
pub(super) fn release_network(cloud: &mut Cloud, id: &str) -> Result<()> {
    let ports = cloud.store.ids_with(Kind::Port, "network_id", id);
    if !ports.is_empty() {
        refuse!(
            409,
            NetworkInUse,
            "Unable to complete operation on network {id}. There are one or more ports still in \
             use on the network, id for these ports is: {}.",
            ports.join(",")
        );
    }
    cloud.store.remove_with(Kind::Subnet, "network_id", id);
    Ok(())
}

pub(super) fn create_subnet(cloud: &mut Cloud, caller: &Caller, given: Value) -> Result<String> {
    if given.get("cidr").is_none() {
        refuse!(
            400,
            BadRequest,
            "Bad subnets request: a subnetpool must be specified in the absence of a cidr."
        );
    }
    let cidr = cidr_of(&given)?;
    if given["ip_version"] != if cidr.addr().is_ipv4() { 4 } else { 6 } {
        let version = &given["ip_version"];
        return Err(bad_input(format!("cidr '{cidr}' does not match the ip_version '{version}'")));
    }
    if is_automatic(&given) && cidr.prefix_len() != 64 {
        return Err(bad_input(format!(
            "Invalid CIDR {cidr} for IPv6 address mode. OpenStack uses the EUI-64 address format, \
             which requires the prefix to be /64"
        )));
    }
    let network = find_own(cloud, caller, Kind::Network, given.text("network_id"))?;
    let overlaps = |other: IpNet| other.contains(&cidr) || cidr.contains(&other);
    if cloud.store.with(Kind::Subnet, "network_id", network.id()).flat_map(cidr_of).any(overlaps) {
        return Err(bad_input(format!(
            "Requested subnet with cidr: {cidr} for network: {} overlaps with another subnet",
            network.id()
        )));
    }
    let gateway =
        if cidr.addr().is_ipv4() { address(cidr, usable(cidr).0) } else { cidr.network() };
    let defaults = json!({
        "name": "", "enable_dhcp": true, "gateway_ip": gateway, "dns_nameservers": [],
        "host_routes": [], "service_types": [], "subnetpool_id": null, "ipv6_ra_mode": null,
        "ipv6_address_mode": null, "router:external": network["router:external"],
        "revision_number": 0,
    });
    let mut subnet = fresh(caller, defaults, given);
    subnet["cidr"] = cidr.to_string().into();
    if subnet["enable_dhcp"] == true && cidr.max_prefix_len() - cidr.prefix_len() < 2 {
        let problem = "Subnet has a prefix length that is incompatible with DHCP service enabled";
        return Err(bad_input(problem.into()));
    }
    if subnet.get("allocation_pools").is_none() {
        subnet["allocation_pools"] = pools_around_gateway(cidr, &subnet);
    }
    check_subnet(&subnet)?;
    Ok(cloud.store.insert(Kind::Subnet, subnet))
}

fn pools_around_gateway(cidr: IpNet, subnet: &Value) -> Value {
    let (first, last) = usable(cidr);
    let ranges = match subnet.text("gateway_ip").parse().map(number) {
        Ok(gateway) if (first..=last).contains(&gateway) => {
            vec![(first, gateway - 1), (gateway.saturating_add(1), last)]
        }
        _ => vec![(first, last)],
    };
    let pool = |(start, end)| json!({"start": address(cidr, start), "end": address(cidr, end)});
    ranges.into_iter().filter(|(start, end)| start <= end).map(pool).collect()
}

pub(super) fn check_subnet(subnet: &Value) -> Result<()> {
    let cidr = cidr_of(subnet)?;
    for server in subnet.items("dns_nameservers") {
        parse_ip("dns_nameservers", server)
            .map_err(|_| invalid("dns_nameservers", server, "is not a valid nameserver"))?;
    }
    let gateway = Some(&subnet["gateway_ip"]).filter(|gateway| !gateway.is_null());
    let gateway = gateway.map(|gateway| parse_ip("gateway_ip", gateway)).transpose()?;
    let (first, last) = usable(cidr);
    let inside = |ip| cidr.contains(&ip) && (first..=last).contains(&number(ip));
    for (start, end) in pools_of(subnet)? {
        if start > end {
            refuse!(400, InvalidAllocationPool, "The allocation pool {start}-{end} is not valid.");
        }
        if !inside(start) || !inside(end) {
            refuse!(
                400,
                OutOfBoundsAllocationPool,
                "The allocation pool {start}-{end} spans beyond the subnet cidr {cidr}."
            );
        }
        if let Some(gateway) = gateway.filter(|gateway| (start..=end).contains(gateway)) {
            refuse!(
                409,
                GatewayConflictWithAllocationPools,
                "Gateway ip {gateway} conflicts with allocation pool {start}-{end}."
            );
        }
    }
    Ok(())
}

pub(super) fn release_subnet(cloud: &Cloud, id: &str) -> Result<()> {
    if cloud.store.all(Kind::Port).any(|port| ports::is_on(port, id)) {
        refuse!(
            409,
            SubnetInUse,
            "Unable to complete operation on subnet {id}: One or more ports have an IP allocation \
             from this subnet."
        );
    }
    Ok(())
}

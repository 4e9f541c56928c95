//! Address arithmetic, and the allocation of addresses to ports.

use std::collections::HashSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use serde_json::{Value, json};

use super::find;
use super::routers::INTERFACE;
use super::schema::{bad_input, invalid};
use crate::openstack::cloud::Cloud;
use crate::openstack::keystone::Caller;
use crate::openstack::store::{Doc, Kind, oldest_first};
use crate::openstack::wire::{Result, refuse};

pub(super) fn parse_ip(attribute: &str, value: &Value) -> Result<IpAddr> {
    let ip = value.as_str().and_then(|text| text.parse().ok());
    ip.ok_or_else(|| invalid(attribute, value, "is not a valid IP address"))
}

/// A CIDR, or a bare address as the CIDR of that address alone.
pub(super) fn parse_prefix(text: &str) -> Option<IpNet> {
    text.parse().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from))
}

pub(super) fn cidr_of(subnet: &Value) -> Result<IpNet> {
    let text = subnet.text("cidr");
    let cidr = text.parse::<IpNet>();
    cidr.map(|it| it.trunc()).map_err(|_| bad_input(format!("{text} is not in a CIDR format")))
}

pub(super) fn number(ip: IpAddr) -> u128 {
    match ip {
        IpAddr::V4(ip) => ip.to_bits().into(),
        IpAddr::V6(ip) => ip.to_bits(),
    }
}

/// The address with this number in the family of `cidr`.
pub(super) fn address(cidr: IpNet, number: u128) -> IpAddr {
    match cidr {
        IpNet::V4(_) => Ipv4Addr::from_bits(number as u32).into(),
        IpNet::V6(_) => Ipv6Addr::from_bits(number).into(),
    }
}

/// The first and last address that a port can have.
pub(super) fn usable(cidr: IpNet) -> (u128, u128) {
    let broadcast = u128::from(cidr.addr().is_ipv4());
    let (first, last) = (number(cidr.network()), number(cidr.broadcast()));
    (first.saturating_add(1), last.saturating_sub(broadcast))
}

pub(super) fn pools_of(subnet: &Value) -> Result<Vec<(IpAddr, IpAddr)>> {
    let bound = |value| parse_ip("allocation_pools", value);
    let pools = subnet.items("allocation_pools").iter();
    pools.map(|pool| Ok((bound(&pool["start"])?, bound(&pool["end"])?))).collect()
}

/// Whether a subnet's addresses follow from MAC addresses.
pub(super) fn is_automatic(subnet: &Value) -> bool {
    ["slaac", "dhcpv6-stateless"].contains(&subnet.text("ipv6_address_mode"))
}

/// Settles the `fixed_ips` of a port. Without a wish it gets one address of each family. Unless
/// it is a router's, it also gets one on every automatic subnet, whatever it wishes.
pub(super) fn allocate(
    cloud: &Cloud,
    caller: &Caller,
    port: &Value,
    wishes: Option<&[Value]>,
) -> Result<Value> {
    let mut fixed_ips = wished_for(cloud, caller, port, wishes)?;
    let subnets = cloud.store.with(Kind::Subnet, "network_id", port.text("network_id"));
    for subnet in subnets.filter(|it| is_automatic(it) && port["device_owner"] != INTERFACE) {
        let cidr = cidr_of(subnet)?;
        let mac = u128::from_str_radix(&port.text("mac_address").replace(':', ""), 16).unwrap_or(0);
        let eui64 = ((mac >> 24 << 40) | (0xfffe << 24) | (mac & 0xff_ffff)) ^ (1 << 57);
        let ip = address(cidr, number(cidr.network()) | eui64);
        fixed_ips.retain(|fixed| fixed["subnet_id"] != subnet.id());
        fixed_ips.push(json!({"subnet_id": subnet.id(), "ip_address": ip}));
    }
    Ok(fixed_ips.into())
}

fn wished_for(
    cloud: &Cloud,
    caller: &Caller,
    port: &Value,
    wishes: Option<&[Value]>,
) -> Result<Vec<Value>> {
    let network = port.text("network_id");
    let subnets = oldest_first(cloud.store.with(Kind::Subnet, "network_id", network));
    let others =
        cloud.store.with(Kind::Port, "network_id", network).filter(|it| it.id() != port.id());
    let mut taken: HashSet<IpAddr> = others
        .flat_map(|other| other.items("fixed_ips"))
        .filter_map(|fixed| fixed.text("ip_address").parse().ok())
        .collect();
    let entry = |subnet: &Value, ip: IpAddr| json!({"subnet_id": subnet.id(), "ip_address": ip});

    let mut fixed_ips = Vec::new();
    let Some(wishes) = wishes else {
        for version in [4, 6] {
            let family = subnets.iter().copied().filter(|it| it["ip_version"] == version);
            let family: Vec<_> = family.collect();
            if !family.is_empty() {
                let (subnet, ip) = any_free(network, &family, &taken)?;
                fixed_ips.push(entry(subnet, ip));
            }
        }
        return Ok(fixed_ips);
    };
    for wish in wishes {
        let named = wish.given("subnet_id").map(|id| find(cloud, caller, Kind::Subnet, id));
        let named = named.transpose()?;
        if let Some(subnet) = named.filter(|subnet| subnet["network_id"] != network) {
            return Err(bad_input(format!(
                "Failed to create port on network {network}, because fixed_ips included invalid \
                 subnet {}",
                subnet.id()
            )));
        }
        let (subnet, ip) = match (named, wish.get("ip_address")) {
            (_, Some(ip)) => {
                let ip = parse_ip("fixed_ips", ip)?;
                (home_of(ip, named, &subnets)?, ip)
            }
            (Some(subnet), None) => any_free(network, &[subnet], &taken)?,
            (None, None) => {
                return Err(bad_input("IP allocation requires subnet_id or ip_address".into()));
            }
        };
        if !taken.insert(ip) {
            let id = subnet.id();
            refuse!(
                409,
                IpAddressAlreadyAllocated,
                "IP address {ip} already allocated in subnet {id}"
            );
        }
        fixed_ips.push(entry(subnet, ip));
    }
    Ok(fixed_ips)
}

fn home_of<'a>(ip: IpAddr, named: Option<&'a Value>, subnets: &[&'a Value]) -> Result<&'a Value> {
    let holds = |subnet: &Value| {
        cidr_of(subnet).is_ok_and(|cidr| {
            let (first, last) = usable(cidr);
            // An IPv6 gateway has the subnet's very first address.
            let is_gateway = subnet.text("gateway_ip").parse() == Ok(ip);
            cidr.contains(&ip) && (is_gateway || (first..=last).contains(&number(ip)))
        })
    };
    match (named, subnets.iter().find(|subnet| holds(subnet))) {
        (Some(subnet), _) if holds(subnet) => Ok(subnet),
        (None, Some(subnet)) => Ok(subnet),
        (Some(_), _) => refuse!(
            400,
            InvalidIpForSubnet,
            "IP address {ip} is not a valid IP for the specified subnet."
        ),
        (None, None) => refuse!(
            400,
            InvalidIpForNetwork,
            "IP address {ip} is not a valid IP for any of the subnets on the specified network."
        ),
    }
}

/// Neutron picks at random, so a released address is unlikely to come back.
fn any_free<'a>(
    network: &str,
    subnets: &[&'a Value],
    taken: &HashSet<IpAddr>,
) -> Result<(&'a Value, IpAddr)> {
    for subnet in subnets {
        let cidr = cidr_of(subnet)?;
        for (start, end) in pools_of(subnet)? {
            let (start, end) = (number(start), number(end));
            let pivot = fastrand::u128(start..=end);
            let mut candidates = (pivot..=end).chain(start..pivot).map(|n| address(cidr, n));
            if let Some(ip) = candidates.find(|ip| !taken.contains(ip)) {
                return Ok((subnet, ip));
            }
        }
    }
    refuse!(409, IpAddressGenerationFailure, "No more IP addresses available on network {network}.")
}

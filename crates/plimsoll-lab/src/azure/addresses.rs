//! Address ranges, and the addresses that are handed out of them.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{IpAddrRange, IpNet, Ipv4AddrRange, Ipv6AddrRange};
use serde_json::Value;

use super::cloud::Cloud;
use super::json::Json;
use super::store::Resource;
use super::wire::{Result, refuse};

const ADDRESS: &str = "properties.privateIPAddress";
/// Azure keeps the first addresses of a subnet for itself.
const RESERVED: usize = 4;

pub(super) fn is_address_claim(claim: &str) -> bool {
    claim.starts_with("address ")
}

/// The address space of a VNet, or the prefixes of a subnet.
pub(super) fn ranges(body: &Value) -> Result<Vec<IpNet>> {
    let paths = ["addressSpace.addressPrefixes", "addressPrefix", "addressPrefixes"];
    let prefixes = paths.iter().flat_map(|path| body["properties"].each(path));
    let parse = |prefix: &Value| match prefix.as_str().map(str::parse::<IpNet>) {
        Some(Ok(range)) if range == range.trunc() => Ok(range),
        Some(Ok(_)) => refuse!(400, InvalidCIDRNotation, "The prefix {prefix} has host bits set."),
        _ => refuse!(400, InvalidAddressPrefixFormat, "The prefix {prefix} is not in CIDR form."),
    };
    prefixes.map(parse).collect()
}

pub(super) fn overlap(these: &[IpNet], those: &[IpNet]) -> bool {
    these.iter().any(|this| those.iter().any(|that| this.contains(that) || that.contains(this)))
}

fn usable(range: IpNet) -> impl Iterator<Item = IpAddr> {
    let all: IpAddrRange = match range {
        IpNet::V4(range) => Ipv4AddrRange::new(range.network(), range.broadcast()).into(),
        IpNet::V6(range) => Ipv6AddrRange::new(range.network(), range.broadcast()).into(),
    };
    all.skip(RESERVED).take_while(move |address| *address != range.broadcast())
}

/// Gives an IP configuration its address in its subnet.
pub(super) fn assign_private(
    cloud: &Cloud,
    new: &mut Resource,
    old: Option<&Resource>,
) -> Result<()> {
    let key = new.body.text("properties.subnet.id").to_lowercase();
    let Some(subnet) = cloud.store.get(&key) else {
        refuse!(400, SubnetIsRequired, "Subnet reference is required for {}.", new.id.text);
    };
    let name = subnet.id.name();
    let is_v6 = new.body.text("properties.privateIPAddressVersion") == "IPv6";
    let range = ranges(&subnet.body)?.into_iter().find(|range| range.addr().is_ipv6() == is_v6);
    let Some(range) = range else {
        refuse!(
            400,
            SubnetHasNoPrefixOfThatVersion,
            "Subnet {name} has no prefix of that IP version."
        );
    };
    let claim = |new: &mut Resource, address: IpAddr| {
        cloud.store.claim(new, format!("address {key} {address}")).is_ok()
    };
    let is_usable = |address: &IpAddr| {
        range.contains(address)
            && *address != range.broadcast()
            && usable(range).next().is_some_and(|first| *address >= first)
    };
    if new.body.text("properties.privateIPAllocationMethod") == "Static" {
        let wanted = new.body.text(ADDRESS).to_owned();
        let Some(address) = wanted.parse().ok().filter(is_usable) else {
            refuse!(400, PrivateIPAddressNotInSubnet, "'{wanted}' is not usable in subnet {name}.");
        };
        if !claim(new, address) {
            refuse!(
                400,
                PrivateIPAddressInUse,
                "The private IP address {wanted} is already in use."
            );
        }
        return Ok(());
    }
    let kept = old.and_then(|old| old.body.text(ADDRESS).parse().ok()).filter(is_usable);
    let Some(address) = kept.into_iter().chain(usable(range)).find(|it| claim(new, *it)) else {
        refuse!(
            400,
            SubnetIsFull,
            "Subnet {name} with address prefix {range} has no free address."
        );
    };
    new.body.set(ADDRESS, address.to_string());
    Ok(())
}

/// An address from the ranges for benchmarks and documentation, which lead nowhere.
pub(super) fn public(number: u64, is_v6: bool) -> IpAddr {
    if is_v6 {
        Ipv6Addr::from((0x2001_0db8 << 96) | u128::from(number)).into()
    } else {
        Ipv4Addr::from(0xc612_0000 | (number % (1 << 17)) as u32).into()
    }
}

//! Checks a managed subnet as Neutron will. Its range cannot be corrected later.

use std::{collections::HashSet, net::IpAddr};

use ipnet::IpNet;

use super::findings::{Findings, each};
use crate::api::{AddressMode, AllocationPool, ManagedIpv6Subnet, ManagedSubnet};

pub(super) fn check(at: &str, subnet: &ManagedSubnet, findings: &mut Findings) {
    let field = format!("{at}.cidr");
    if let Some(cidr) = findings.cidr(&field, &subnet.cidr) {
        match fault_of(cidr) {
            Some(fault) => findings.refuse_value(&field, &subnet.cidr, fault),
            None => check_pools(at, cidr.trunc(), &subnet.allocation_pools, findings),
        }
    }
    let mut seen = HashSet::new();
    for (at, server) in each(&format!("{at}.dnsNameservers"), &subnet.dns_nameservers) {
        if findings.address(&at, server).is_some_and(|address| !seen.insert(address)) {
            findings.refuse_value(&at, server, "is listed twice");
        }
    }
}

pub(super) fn check_ipv6(at: &str, ipv6: &ManagedIpv6Subnet, findings: &mut Findings) {
    let (field, subnet) = (format!("{at}.cidr"), &ipv6.subnet);
    let derived = ipv6.address_mode != AddressMode::Dhcpv6Stateful;
    check(at, subnet, findings);
    match subnet.cidr.parse() {
        Ok(IpNet::V4(_)) => findings.refuse_value(&field, &subnet.cidr, "is not IPv6"),
        Ok(cidr) if derived && cidr.prefix_len() != 64 => {
            findings.refuse_value(&field, &subnet.cidr, "is not a /64, as its addressMode needs");
        }
        _ => {}
    }
    if derived && !subnet.allocation_pools.is_empty() {
        findings.refuse(&format!("{at}.allocationPools"), "needs addressMode dhcpv6-stateful");
    }
}

/// Host bits are no fault: Neutron clears them.
fn fault_of(cidr: IpNet) -> Option<&'static str> {
    let first = cidr.network();
    if cidr.max_prefix_len() - cidr.prefix_len() < 2 {
        Some("is too small for a gateway and DHCP")
    } else if first.is_unspecified() || first.is_loopback() || first.is_multicast() {
        Some("is not a range that machines can use")
    } else {
        None
    }
}

fn check_pools(at: &str, cidr: IpNet, pools: &[AllocationPool], findings: &mut Findings) {
    let mut ranges = Vec::new();
    for (at, pool) in each(&format!("{at}.allocationPools"), pools) {
        let start = pool_address(&format!("{at}.start"), &pool.start, cidr, findings);
        let end = pool_address(&format!("{at}.end"), &pool.end, cidr, findings);
        match start.zip(end) {
            Some((start, end)) if start > end => {
                findings.refuse(&format!("{at}.end"), format_args!("{end} comes before {start}"));
            }
            Some((start, end)) => ranges.push((start, end, at)),
            None => {}
        }
    }
    ranges.sort();
    for ((_, end, earlier), (start, _, at)) in ranges.iter().zip(ranges.iter().skip(1)) {
        if start <= end {
            findings.refuse(at, format_args!("overlaps {earlier}"));
        }
    }
}

fn pool_address(field: &str, text: &str, cidr: IpNet, findings: &mut Findings) -> Option<IpAddr> {
    let address = findings.address(field, text)?;
    let fault = if !cidr.contains(&address) {
        "is outside"
    } else if address == cidr.network() {
        "is the network address of"
    } else if address.is_ipv4() && address == cidr.broadcast() {
        "is the broadcast address of"
    } else if address.is_ipv4() && cidr.hosts().next() == Some(address) {
        "is the gateway of"
    } else {
        return Some(address);
    };
    findings.refuse(field, format_args!("{address} {fault} {cidr}"));
    None
}

//! Checks security group rules as Neutron will.

use super::findings::{Findings, each};
use crate::api::{EtherType, ManagedSecurityGroups, SecurityGroupRule, non_empty};

const PROTOCOLS_WITH_PORTS: [&str; 10] =
    ["tcp", "6", "udp", "17", "dccp", "33", "sctp", "132", "udplite", "136"];
const ICMP: [&str; 5] = ["icmp", "1", "icmpv6", "ipv6-icmp", "58"];

pub(super) fn check_all(at: &str, groups: &ManagedSecurityGroups, findings: &mut Findings) {
    for (list, rules) in [
        ("clusterNodesSecurityGroupRules", &groups.cluster_nodes_security_group_rules),
        ("controlPlaneNodesSecurityGroupRules", &groups.control_plane_nodes_security_group_rules),
        ("workerNodesSecurityGroupRules", &groups.worker_nodes_security_group_rules),
    ] {
        for (at, rule) in each(&format!("{at}.{list}"), rules) {
            check_remote(&at, rule, findings);
            check_ports(&at, rule, findings);
        }
    }
}

fn check_remote(at: &str, rule: &SecurityGroupRule, findings: &mut Findings) {
    let prefix = non_empty(&rule.remote_ip_prefix);
    let remotes = [
        ("remoteManagedGroups", !rule.remote_managed_groups.is_empty()),
        ("remoteGroupID", non_empty(&rule.remote_group_id).is_some()),
        ("remoteIPPrefix", prefix.is_some()),
    ];
    let mut given = remotes.into_iter().filter_map(|(name, given)| given.then_some(name));
    if let (Some(first), Some(second)) = (given.next(), given.next()) {
        findings.refuse(&format!("{at}.{second}"), format_args!("cannot be used with {first}"));
    }

    let field = format!("{at}.remoteIPPrefix");
    if let Some(range) = prefix.and_then(|prefix| findings.address_or_cidr(&field, prefix))
        && let Some(ether_type) = rule.ether_type
        && range.addr().is_ipv4() != (ether_type == EtherType::IPv4)
    {
        findings.refuse(&field, format_args!("{range} does not match etherType {ether_type:?}"));
    }
}

fn check_ports(at: &str, rule: &SecurityGroupRule, findings: &mut Findings) {
    // CAPO does not send a zero, so manifests use it for "any".
    let [min, max] =
        [rule.port_range_min, rule.port_range_max].map(|port| port.filter(|port| *port != 0));
    if min.is_none() && max.is_none() {
        return;
    }
    let (min_field, max_field) = (format!("{at}.portRangeMin"), format!("{at}.portRangeMax"));
    let protocol = rule.protocol.as_deref().unwrap_or_default().to_ascii_lowercase();
    let allowed = if PROTOCOLS_WITH_PORTS.contains(&protocol.as_str()) {
        match (min, max) {
            (None, _) => findings.refuse(&min_field, "must be 1 or more when portRangeMax is set"),
            (_, None) => findings.refuse(&max_field, "must be 1 or more when portRangeMin is set"),
            (Some(min), Some(max)) if min > max => {
                findings.refuse(&max_field, format_args!("{max} is below portRangeMin, {min}"));
            }
            _ => {}
        }
        1..=65535
    } else if ICMP.contains(&protocol.as_str()) {
        if rule.port_range_min.is_none() {
            findings.refuse(&min_field, "must give the ICMP type when portRangeMax gives a code");
        }
        0..=255
    } else {
        let reason = "must be tcp, udp, sctp, dccp, udplite or ICMP when there is a port range";
        return findings.refuse(&format!("{at}.protocol"), reason);
    };
    for (field, number) in [(min_field, min), (max_field, max)] {
        if let Some(number) = number.filter(|number| !allowed.contains(number)) {
            let (low, high) = (allowed.start(), allowed.end());
            findings.refuse(&field, format_args!("{number} is not between {low} and {high}"));
        }
    }
}

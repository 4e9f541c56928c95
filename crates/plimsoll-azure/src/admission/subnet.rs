//! What makes a cluster's subnets impossible.

use std::collections::HashMap;

use ipnet::IpNet;
use plimsoll_kube::Findings;
use plimsoll_kube::findings::each;

use super::defaults::cluster::BASTION_RANGE;
use super::{balancer, text};
use crate::api::{AzureClusterSpec, PrivateEndpoint, SecurityRule, ServiceEndpoint, Subnet};

const MOST_SUBNETS: usize = 200;
const MOST_RANGES: usize = 200;
/// Azure's own limit for one security group.
const MOST_RULES: usize = 1000;
const MOST_ENDPOINTS: usize = 100;

/// `brought` says that the network is the user's, so its ranges are not ours to judge.
pub(super) fn check_all(at: &str, spec: &AzureClusterSpec, brought: bool, findings: &mut Findings) {
    let (list, network) = (format!("{at}.networkSpec.subnets"), &spec.network_spec);
    if !text::at_most(findings, &list, network.subnets.len(), MOST_SUBNETS) {
        return;
    }
    let bastion =
        spec.bastion().map(|it| (format!("{at}.bastionSpec.azureBastion.subnet"), &it.subnet));
    let subnets: Vec<_> = each(&list, &network.subnets).chain(bastion).collect();
    text::unique(findings, subnets.iter().map(|(at, it)| (format!("{at}.name"), &it.name)));
    for (at, subnet) in &subnets {
        check(at, subnet, brought, findings);
    }
    let endpoints = subnets
        .iter()
        .flat_map(|(at, it)| each(&format!("{at}.privateEndpoints"), &it.private_endpoints));
    text::unique(findings, endpoints.map(|(at, it)| (format!("{at}.name"), &it.name)));
    check_shared_groups(&subnets, findings);

    let space = ranges(&format!("{at}.networkSpec.vnet"), &network.vnet.cidr_blocks, findings);
    let mut taken: Vec<(&str, IpNet)> = Vec::new();
    for (at, subnet) in &subnets {
        for (field, range) in ranges(at, &subnet.cidr_blocks, findings) {
            // The bastion's default may stand in for a subnet of a network that we have not seen.
            if brought || range.to_string() == BASTION_RANGE || taken.len() > MOST_RANGES * 2 {
                continue;
            }
            if !space.iter().any(|(_, outer)| outer.contains(&range)) {
                findings.refuse(&field, format_args!("{range} is not inside vnet.cidrBlocks"));
            }
            let overlaps = |other: &IpNet| other.contains(&range) || range.contains(other);
            if let Some((other, _)) = taken.iter().find(|(_, other)| overlaps(other)) {
                findings.refuse(&field, format_args!("{range} overlaps the subnet {other:?}"));
            }
            taken.push((&subnet.name, range));
        }
    }
}

/// Refuses what is not an address, or not one of `subnet`.
pub(super) fn check_inside(
    field: &str,
    text: &str,
    subnet: Option<&Subnet>,
    findings: &mut Findings,
) {
    let Some((address, subnet)) = findings.address(field, text).zip(subnet) else { return };
    let mut ranges = subnet.cidr_blocks.iter().filter_map(|range| range.parse::<IpNet>().ok());
    if !ranges.any(|range| range.contains(&address)) {
        findings.refuse(field, format_args!("{address} is not in the subnet {:?}", subnet.name));
    }
}

fn ranges(owner: &str, texts: &[String], findings: &mut Findings) -> Vec<(String, IpNet)> {
    let list = format!("{owner}.cidrBlocks");
    text::at_most(findings, &list, texts.len(), MOST_RANGES);
    let parse = |(field, text): (String, &String)| {
        let range = findings.cidr(&field, text)?;
        if range != range.trunc() {
            findings.refuse(&field, format_args!("{range} should begin at {}", range.network()));
        }
        Some((field, range))
    };
    each(&list, texts).take(MOST_RANGES).filter_map(parse).collect()
}

fn check(at: &str, subnet: &Subnet, brought: bool, findings: &mut Findings) {
    text::name(findings, &format!("{at}.name"), &subnet.name);
    if subnet.cidr_blocks.is_empty() && !brought {
        findings.refuse(&format!("{at}.cidrBlocks"), "is needed for a subnet of this role");
    }
    let (group, gateway) = (&subnet.security_group, &subnet.nat_gateway);
    text::optional_name(findings, &format!("{at}.securityGroup.name"), &group.name);
    text::tags(findings, &format!("{at}.securityGroup.tags"), &group.tags);
    text::optional_name(findings, &format!("{at}.routeTable.name"), &subnet.route_table.name);
    text::optional_name(findings, &format!("{at}.natGateway.name"), &gateway.name);
    if !gateway.ip.name.is_empty() {
        balancer::check_address(&format!("{at}.natGateway.ip"), &gateway.ip, findings);
    }

    let rules = format!("{at}.securityGroup.securityRules");
    if text::at_most(findings, &rules, group.security_rules.len(), MOST_RULES) {
        each(&rules, &group.security_rules).for_each(|(at, it)| check_rule(&at, it, findings));
    }
    let services = format!("{at}.serviceEndpoints");
    if text::at_most(findings, &services, subnet.service_endpoints.len(), MOST_ENDPOINTS) {
        each(&services, &subnet.service_endpoints)
            .for_each(|(at, it)| check_service(&at, it, findings));
    }
    let endpoints = format!("{at}.privateEndpoints");
    if text::at_most(findings, &endpoints, subnet.private_endpoints.len(), MOST_ENDPOINTS) {
        for (at, endpoint) in each(&endpoints, &subnet.private_endpoints) {
            check_private_endpoint(&at, endpoint, Some(subnet).filter(|_| !brought), findings);
        }
    }
}

fn check_rule(at: &str, rule: &SecurityRule, findings: &mut Findings) {
    text::name(findings, &format!("{at}.name"), &rule.name);
    text::within(findings, &format!("{at}.priority"), rule.priority, 100..=4096);
    if !rule.source.is_empty() && !rule.sources.is_empty() {
        findings.refuse(&format!("{at}.sources"), "cannot be set beside source");
    }
}

/// Subnets that name one security group pool their rules, which must then fit together.
fn check_shared_groups(subnets: &[(String, &Subnet)], findings: &mut Findings) {
    let (mut by_name, mut by_priority) = (HashMap::new(), HashMap::new());
    for (at, subnet) in subnets {
        let (group, rules) = (&subnet.security_group.name, &subnet.security_group.security_rules);
        for (at, rule) in each(&format!("{at}.securityGroup.securityRules"), rules).take(MOST_RULES)
        {
            let name = (group.to_lowercase(), rule.name.to_lowercase());
            let rank = (group.to_lowercase(), &rule.direction, rule.priority);
            let (namesake, rival) =
                (by_name.entry(name).or_insert(rule), by_priority.entry(rank).or_insert(rule));
            if *namesake != rule {
                findings.refuse(&at, format_args!("differs from its namesake in {group:?}"));
            } else if *rival != rule {
                let reason = format_args!("is also that of the rule {:?}", rival.name);
                findings.refuse(&format!("{at}.priority"), reason);
            }
        }
    }
}

fn check_service(at: &str, endpoint: &ServiceEndpoint, findings: &mut Findings) {
    let is_word = |text: &str| !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric());
    if !endpoint.service.strip_prefix("Microsoft.").is_some_and(|it| it.split('.').all(is_word)) {
        let fault = "is not a service, such as Microsoft.Storage";
        findings.refuse_value(&format!("{at}.service"), &endpoint.service, fault);
    }
    let locations = format!("{at}.locations");
    if endpoint.locations.is_empty() {
        findings.refuse(&locations, "needs a region, or *");
    }
    text::unique(findings, each(&locations, &endpoint.locations));
    for (field, location) in each(&locations, &endpoint.locations) {
        if location != "*" && !(is_word(location) && *location == location.to_lowercase()) {
            findings.refuse_value(&field, location, "is neither a region nor *");
        }
    }
}

fn check_private_endpoint(
    at: &str,
    endpoint: &PrivateEndpoint,
    subnet: Option<&Subnet>,
    findings: &mut Findings,
) {
    text::name(findings, &format!("{at}.name"), &endpoint.name);
    let connections = format!("{at}.privateLinkServiceConnections");
    if endpoint.private_link_service_connections.is_empty() {
        findings.refuse(&connections, "needs a connection");
    }
    for (at, connection) in each(&connections, &endpoint.private_link_service_connections) {
        text::optional_name(findings, &format!("{at}.name"), &connection.name);
        let field = format!("{at}.privateLinkServiceID");
        text::resource_id(findings, &field, &connection.private_link_service_id, "");
    }
    for (field, address) in
        each(&format!("{at}.privateIPAddresses"), &endpoint.private_ip_addresses)
    {
        check_inside(&field, address, subnet, findings);
    }
}

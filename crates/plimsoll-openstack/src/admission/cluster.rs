//! Checks a cluster's spec, on its own or in a template.

use kube::ResourceExt;

use super::{
    findings::{Findings, OpenStackChecks, each},
    machine, rule, subnet,
};
use crate::api::{
    ApiServer, ManagedLoadBalancer, OpenStackCluster, OpenStackClusterSpec,
    OpenStackClusterTemplate, WorkloadCleanup,
};

/// Marks a cluster whose infrastructure something else provides.
const MANAGED_BY: &str = "cluster.x-k8s.io/managed-by";

pub(super) fn check(cluster: &OpenStackCluster, findings: &mut Findings) {
    let spec = &cluster.spec;
    check_spec("spec", spec, findings);
    let has_network =
        !spec.managed_subnets.is_empty() || spec.network.is_some() || !spec.subnets.is_empty();
    if !has_network && !cluster.annotations().contains_key(MANAGED_BY) {
        findings.refuse(
            "spec.managedSubnets",
            "is needed unless spec.network or spec.subnets names an existing network",
        );
    }
    if spec.managed_ipv6_subnet.is_some() && spec.managed_subnets.is_empty() {
        findings.refuse("spec.managedIPv6Subnet", "needs spec.managedSubnets");
    }
}

/// A template need not name a network: a ClusterClass patch may add one.
pub(super) fn check_template(template: &OpenStackClusterTemplate, findings: &mut Findings) {
    check_spec("spec.template.spec", &template.spec.template.spec, findings);
}

fn check_spec(at: &str, spec: &OpenStackClusterSpec, findings: &mut Findings) {
    findings.server_tags(&format!("{at}.tags"), &spec.tags);
    for (at, subnet) in each(&format!("{at}.managedSubnets"), &spec.managed_subnets) {
        subnet::check(&at, subnet, findings);
    }
    if let Some(ipv6) = &spec.managed_ipv6_subnet {
        let field = format!("{at}.managedIPv6Subnet");
        subnet::check_ipv6(&field, ipv6, findings);
        if spec.managed_subnets.iter().any(|subnet| subnet.cidr.contains(':')) {
            findings.refuse(&field, "needs the subnet of managedSubnets to be IPv4");
        }
    }
    if spec.workload_cleanup.iter().any(|it| it.cluster_name == WorkloadCleanup::DEFAULT_NAME) {
        findings.refuse_value(
            &format!("{at}.workloadCleanup.clusterName"),
            WorkloadCleanup::DEFAULT_NAME,
            "is the name of every cluster that was given none, so it proves nothing",
        );
    }
    for (at, subnet) in each(&format!("{at}.subnets"), &spec.subnets) {
        findings.subnet_param(&at, subnet);
    }
    if let Some(subnet) = &spec.primary_subnet {
        findings.subnet_param(&format!("{at}.primarySubnet"), subnet);
    }
    if let Some(router) = &spec.managed_router {
        for (at, ip) in each(&format!("{at}.managedRouter.externalIPs"), &router.external_ips) {
            findings.optional_address(&format!("{at}.fixedIP"), &ip.fixed_ip);
            findings.subnet_param(&format!("{at}.subnet"), &ip.subnet);
        }
    }
    if let Some(groups) = &spec.managed_security_groups {
        rule::check_all(&format!("{at}.managedSecurityGroups"), groups, findings);
    }
    if let Some(api) = &spec.api_server {
        check_api_addresses(&format!("{at}.apiServer"), api, findings);
    }
    if let Some(balancer) = spec.load_balancer() {
        check_load_balancer(&format!("{at}.apiServer.managedLoadBalancer"), balancer, findings);
        if spec.api_server.iter().flat_map(|api| &api.managed_virtual_ip).any(|it| it.enabled) {
            let field = format!("{at}.apiServer.managedVirtualIP");
            findings.refuse(&field, "cannot be used with managedLoadBalancer");
        }
    }
    if let Some(server) = spec.bastion().and_then(|bastion| bastion.spec.as_ref()) {
        machine::check_spec(&format!("{at}.bastion.spec"), server, findings);
    }
}

fn check_api_addresses(at: &str, api: &ApiServer, findings: &mut Findings) {
    findings.optional_address(&format!("{at}.fixedIP"), &api.fixed_ip);
    let field = format!("{at}.floatingIP");
    if let Some(address) = findings.optional_address(&field, &api.floating_ip)
        && address.is_ipv6()
    {
        findings.refuse(&field, format_args!("{address} is IPv6, but floating IPs are IPv4"));
    }
}

fn check_load_balancer(at: &str, balancer: &ManagedLoadBalancer, findings: &mut Findings) {
    for (at, subnet) in each(&format!("{at}.subnets"), &balancer.subnets) {
        findings.subnet_param(&at, subnet);
    }
    for (at, source) in each(&format!("{at}.allowedCIDRs"), &balancer.allowed_cidrs) {
        findings.address_or_cidr(&at, source);
    }
    for (at, port) in each(&format!("{at}.additionalPorts"), &balancer.additional_ports) {
        if !(1..=65535).contains(port) {
            findings.refuse(&at, format_args!("{port} is not between 1 and 65535"));
        }
    }
}

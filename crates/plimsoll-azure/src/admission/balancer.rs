//! What makes a cluster's load balancers impossible.

use plimsoll_kube::Findings;
use plimsoll_kube::findings::each;

use super::{API_SERVER_ILB, Gates, subnet, text};
use crate::api::{AzureClusterSpec, LoadBalancer, NetworkSpec, PublicIp};

pub(super) const MOST_OUTBOUND_ADDRESSES: i32 = 16;
const MOST_PORTS: usize = 100;

pub(super) fn check_all(
    at: &str,
    spec: &AzureClusterSpec,
    brought: bool,
    gates: Gates,
    findings: &mut Findings,
) {
    let network = &spec.network_spec;
    for (field, balancer) in network.load_balancers() {
        check_common(&format!("{at}.{field}"), balancer, findings);
    }
    let names =
        network.load_balancers().map(|(field, it)| (format!("{at}.{field}.name"), &it.name));
    text::unique(findings, names);
    if let Some(api) = &network.api_server_lb {
        check_api(&format!("{at}.apiServerLB"), api, network, brought, gates, findings);
        if network.control_plane_outbound_lb.is_some() && !api.is_internal() {
            let field = format!("{at}.controlPlaneOutboundLB");
            findings.refuse(&field, "needs an apiServerLB of the type Internal");
        }
    }

    let (at, ports) =
        (format!("{at}.additionalAPIServerLBPorts"), &network.additional_api_server_lb_ports);
    if text::at_most(findings, &at, ports.len(), MOST_PORTS) {
        for (at, port) in each(&at, ports) {
            text::name(findings, &format!("{at}.name"), &port.name);
            text::within(findings, &format!("{at}.port"), port.port, 1..=65534);
        }
        let names = each(&at, ports).map(|(at, it)| (format!("{at}.name"), it.name.as_str()));
        text::unique(findings, [(String::new(), "LBRuleHTTPS")].into_iter().chain(names));
        let numbers = each(&at, ports).map(|(at, it)| (format!("{at}.port"), it.port.to_string()));
        text::unique(findings, numbers);
    }
}

pub(super) fn check_address(at: &str, address: &PublicIp, findings: &mut Findings) {
    text::name(findings, &format!("{at}.name"), &address.name);
    text::dns_name(findings, &format!("{at}.dnsName"), &address.dns_name);
}

fn check_common(at: &str, balancer: &LoadBalancer, findings: &mut Findings) {
    text::name(findings, &format!("{at}.name"), &balancer.name);
    text::name(findings, &format!("{at}.backendPool.name"), &balancer.backend_pool.name);
    text::one_of(findings, &format!("{at}.sku"), &balancer.sku, &[LoadBalancer::STANDARD]);
    let kinds = [LoadBalancer::PUBLIC, LoadBalancer::INTERNAL];
    text::one_of(findings, &format!("{at}.type"), &balancer.kind, &kinds);
    if let Some(minutes) = balancer.idle_timeout_in_minutes {
        text::within(findings, &format!("{at}.idleTimeoutInMinutes"), minutes, 4..=30);
    }
    if let Some(count) = balancer.frontend_ips_count {
        let field = format!("{at}.frontendIPsCount");
        text::within(findings, &field, count, 0..=MOST_OUTBOUND_ADDRESSES);
    }
    for (at, frontend) in each(&format!("{at}.frontendIPs"), &balancer.frontend_ips) {
        text::name(findings, &format!("{at}.name"), &frontend.name);
        if let Some(address) = &frontend.public_ip {
            check_address(&format!("{at}.publicIP"), address, findings);
        }
    }
}

fn check_api(
    at: &str,
    api: &LoadBalancer,
    network: &NetworkSpec,
    brought: bool,
    gates: Gates,
    findings: &mut Findings,
) {
    let frontends = format!("{at}.frontendIPs");
    let public = api.public_ips().count();
    let private =
        || each(&frontends, &api.frontend_ips).filter(|(_, it)| !it.private_ip.is_empty());
    if api.is_internal() {
        if public != 0 || private().count() != 1 || api.frontend_ips.len() != 1 {
            findings.refuse(&frontends, "needs exactly one privateIP, and no publicIP");
        }
    } else {
        if public != 1 || api.frontend_ips_count.is_some_and(|count| count != 1) {
            findings.refuse(&frontends, "needs exactly one publicIP");
        }
        if private().count() > usize::from(gates.internal_twin) {
            let gate = format_args!("--feature-gates={API_SERVER_ILB}=true");
            findings.refuse(&frontends, format_args!("may have one privateIP, with {gate}"));
        }
    }
    let home = network.control_plane_subnet().filter(|_| !brought);
    for (at, frontend) in private() {
        subnet::check_inside(&format!("{at}.privateIP"), &frontend.private_ip, home, findings);
    }
}

//! What makes an AzureCluster's spec impossible.

use kube::ResourceExt;
use plimsoll_kube::Findings;
use plimsoll_kube::findings::each;

use super::{EDGE_ZONE, Gates, balancer, defaults, subnet, text};
use crate::api::{AzureCluster, AzureClusterSpec, AzureClusterTemplate, BastionSku};

const CLOUDS: [&str; 3] = ["AzurePublicCloud", "AzureChinaCloud", "AzureUSGovernmentCloud"];
/// Azure's own limit for one network.
const MOST_PEERINGS: usize = 500;

pub(super) fn check(cluster: &AzureCluster, gates: Gates, findings: &mut Findings) {
    let name = cluster.name_any();
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    if !(2..=44).contains(&name.len()) || !name.chars().all(allowed) {
        let fault = "is not 2 to 44 lower-case letters, digits and hyphens, as Azure's names need";
        findings.refuse_value("metadata.name", &name, fault);
    }
    // The ranges of the user's own network are facts, which the controller writes here.
    let brought = cluster.spec.network_spec.vnet.is_recorded_as_brought(cluster.cluster_name());
    check_spec("spec", &cluster.spec, brought, gates, findings);
}

/// A template is judged by the cluster that it would give.
pub(super) fn check_template(
    template: &AzureClusterTemplate,
    gates: Gates,
    findings: &mut Findings,
) {
    let mut spec = template.spec.template.spec.clone();
    defaults::cluster::fill(&mut spec, "cluster", None, false);
    // A ClusterClass may patch in the identity, and the address of an internal load balancer.
    spec.identity_ref.get_or_insert_default().kind = "AzureClusterIdentity".into();
    let api = spec.network_spec.api_server_lb.iter_mut().flat_map(|it| &mut it.frontend_ips);
    let range = template.spec.template.spec.network_spec.control_plane_subnet();
    if let Some((address, _)) = range.and_then(|it| it.cidr_blocks.first()?.split_once('/')) {
        api.filter(|it| it.public_ip.is_none()).for_each(|it| it.private_ip = address.into());
    }
    check_spec("spec.template.spec", &spec, false, gates, findings);
}

fn check_spec(
    at: &str,
    spec: &AzureClusterSpec,
    brought: bool,
    gates: Gates,
    findings: &mut Findings,
) {
    text::group(findings, &format!("{at}.resourceGroup"), &spec.resource_group);
    text::one_of(findings, &format!("{at}.azureEnvironment"), &spec.azure_environment, &CLOUDS);
    text::tags(findings, &format!("{at}.additionalTags"), &spec.additional_tags);
    let port = spec.control_plane_endpoint.port;
    text::within(findings, &format!("{at}.controlPlaneEndpoint.port"), port, 0..=65535);
    match &spec.identity_ref {
        None => findings.refuse(&format!("{at}.identityRef"), "is needed"),
        Some(reference) => {
            let field = format!("{at}.identityRef.kind");
            text::one_of(findings, &field, &reference.kind, &["AzureClusterIdentity"]);
        }
    }
    if spec.extended_location.is_some() && !gates.edge_zone {
        let reason = format_args!("needs --feature-gates={EDGE_ZONE}=true");
        findings.refuse(&format!("{at}.extendedLocation"), reason);
    }
    if let Some(bastion) = spec.bastion() {
        let at = format!("{at}.bastionSpec.azureBastion");
        text::name(findings, &format!("{at}.name"), &bastion.name);
        balancer::check_address(&format!("{at}.publicIP"), &bastion.public_ip, findings);
        if bastion.enable_tunneling && bastion.sku != BastionSku::Standard {
            findings.refuse(&format!("{at}.enableTunneling"), "needs the sku Standard");
        }
    }
    check_vnet(&format!("{at}.networkSpec.vnet"), spec, findings);
    check_dns(&format!("{at}.networkSpec"), spec, findings);
    subnet::check_all(at, spec, brought, findings);
    balancer::check_all(&format!("{at}.networkSpec"), spec, brought, gates, findings);
}

fn check_vnet(at: &str, spec: &AzureClusterSpec, findings: &mut Findings) {
    let vnet = &spec.network_spec.vnet;
    text::name(findings, &format!("{at}.name"), &vnet.name);
    text::group(findings, &format!("{at}.resourceGroup"), &vnet.resource_group);
    if !text::at_most(findings, &format!("{at}.peerings"), vnet.peerings.len(), MOST_PEERINGS) {
        return;
    }
    let peerings = || each(&format!("{at}.peerings"), &vnet.peerings);
    for (at, peering) in peerings() {
        text::name(findings, &format!("{at}.remoteVnetName"), &peering.remote_vnet_name);
        text::group(findings, &format!("{at}.resourceGroup"), &peering.resource_group);
    }
    // Even in different groups: the peerings would have the same name.
    let names = peerings().map(|(at, it)| (format!("{at}.remoteVnetName"), &it.remote_vnet_name));
    text::unique(findings, names);
}

fn check_dns(at: &str, spec: &AzureClusterSpec, findings: &mut Findings) {
    let network = &spec.network_spec;
    let (zone, group) = (&network.private_dns_zone_name, &network.private_dns_zone_resource_group);
    let (zone_field, group_field) =
        (format!("{at}.privateDNSZoneName"), format!("{at}.privateDNSZoneResourceGroup"));
    text::dns_name(findings, &zone_field, zone);
    text::group(findings, &group_field, group);
    if !zone.is_empty() && spec.has_control_plane() && !network.is_private() {
        findings.refuse(&zone_field, "needs an apiServerLB of the type Internal");
    }
    if !group.is_empty() && zone.is_empty() {
        findings.refuse(&group_field, "needs privateDNSZoneName");
    }
}

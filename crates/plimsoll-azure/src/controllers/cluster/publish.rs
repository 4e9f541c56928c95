//! What the controller writes into the spec, and what it remarks about it.

use kube::ResourceExt;
use plimsoll_core::Pass;
use serde_json::{Value, json};

use super::super::SPEC;
use super::plan::{Sightings, is_brought};
use crate::api::{AzureCluster, AzureClusterSpec, PublicIp, Subnet, names, non_empty};
use crate::client::{Id, kind};
use crate::resources::cluster::{Record, Site, network};

/// The name that the API's address is given, if it is ours.
pub(super) fn api_dns_name(site: &Site, address: &PublicIp) -> String {
    let suffix = match site.spec().azure_environment.as_str() {
        "AzureChinaCloud" => "cloudapp.chinacloudapi.cn",
        "AzureUSGovernmentCloud" => "cloudapp.usgovcloudapi.net",
        _ => "cloudapp.azure.com",
    };
    let cluster = site.object.cluster_name();
    let generated =
        || names::api_dns_name(site.spec(), cluster, &site.subscription, &address.name, suffix);
    non_empty(&address.dns_name).map_or_else(generated, String::from)
}

/// The spec with the ids, ranges and names that a pass has learnt.
pub(super) fn filled_in(site: &Site, seen: &Sightings, owns_vnet: bool) -> AzureClusterSpec {
    let mut spec = site.spec().clone();
    if let Some(found) = seen.of(&site.vnet()) {
        let vnet = &mut spec.network_spec.vnet;
        keep_id(&mut vnet.id, &found.id);
        vnet.tags = serde_json::from_value(found["tags"].clone()).unwrap_or_default();
        let space = network::texts(found.list("/properties/addressSpace/addressPrefixes"));
        if !owns_vnet && !space.is_empty() {
            vnet.cidr_blocks = space;
        }
    }
    let bastion = spec.bastion_spec.azure_bastion.as_mut().map(|bastion| &mut bastion.subnet);
    for subnet in spec.network_spec.subnets.iter_mut().chain(bastion) {
        fill_subnet(site, seen, subnet, owns_vnet);
    }
    if let Some(host) = api_host(site, seen, &mut spec) {
        let endpoint = &mut spec.control_plane_endpoint;
        endpoint.host = non_empty(&endpoint.host).map_or(host, String::from);
        endpoint.port = site.frontend_port();
    }
    spec
}

/// An id that differs only in case is left as it is.
fn keep_id(field: &mut String, id: &Id) {
    if !id.is(field) {
        *field = id.to_string();
    }
}

fn fill_subnet(site: &Site, seen: &Sightings, subnet: &mut Subnet, owns_vnet: bool) {
    let Some(found) = seen.of(&site.id(&kind::SUBNET, &subnet.name)) else { return };
    let ranges = network::ranges(&found);
    if (!owns_vnet || subnet.id.is_empty()) && !ranges.is_empty() {
        subnet.cidr_blocks = ranges;
    }
    keep_id(&mut subnet.id, &found.id);
    let holds_nodes = subnet.holds_nodes();
    let gateway = &mut subnet.nat_gateway;
    match Id::parse(&kind::NAT_GATEWAY, found.text("/properties/natGateway/id")) {
        Some(attached) if holds_nodes => keep_id(&mut gateway.id, &attached),
        None if holds_nodes => gateway.id.clear(),
        _ => {}
    }
}

/// Where the API server is reached, once that is known. A public address gains its `dnsName`.
fn api_host(site: &Site, seen: &Sightings, spec: &mut AzureClusterSpec) -> Option<String> {
    if spec.network_spec.is_private() {
        let zone = names::private_dns_zone(spec, site.object.cluster_name());
        return Some(format!("{}.{zone}", names::API_RECORD));
    }
    let frontends = &mut spec.network_spec.api_server_lb.as_mut()?.frontend_ips;
    let address = frontends.iter_mut().find_map(|frontend| frontend.public_ip.as_mut())?;
    let found =
        seen.of(&site.id(&kind::PUBLIC_IP, &address.name)).filter(|it| !it.is_changing())?;
    if !is_brought(site, &found) {
        address.dns_name = api_dns_name(site, address);
    } else if address.dns_name.is_empty() {
        address.dns_name = found.text("/properties/dnsSettings/fqdn").into();
    }
    non_empty(&address.dns_name)
        .or(non_empty(found.text("/properties/ipAddress")))
        .map(String::from)
}

/// The merge patch that stores `spec` and `record`, unless they are stored.
pub(super) fn patch(
    stored: &AzureCluster,
    spec: &AzureClusterSpec,
    record: &Record,
) -> Option<Value> {
    let record = record.encode();
    let is_recorded = stored.annotations().get(Record::ANNOTATION) == Some(&record);
    let mut patch = json!({"metadata": {"annotations": {Record::ANNOTATION: record}}});
    if *spec == stored.spec {
        return (!is_recorded).then_some(patch);
    }
    patch["spec"] = json!(spec);
    let tags = &spec.network_spec.vnet.tags;
    for gone in stored.spec.network_spec.vnet.tags.keys().filter(|name| !tags.contains_key(*name)) {
        patch["spec"]["networkSpec"]["vnet"]["tags"][gone] = Value::Null;
    }
    Some(patch)
}

/// Names the fields that cannot take effect.
pub(super) fn remark(pass: &mut Pass, site: &Site, spec: &AzureClusterSpec, owns_vnet: bool) {
    let mut idle = |applies: bool, field: &str, why: &str| {
        if applies {
            pass.note(SPEC, format!("{field} has no effect, as {why}"));
        }
    };
    let differs = |id: &str, kind, name| !id.is_empty() && !site.id(kind, name).is(id);
    let by_name = "it is found by its name";
    for subnet in spec.all_subnets() {
        let field = |name: &str| format!("{name} of subnet {}", subnet.name);
        let (group, table) = (&subnet.security_group, &subnet.route_table);
        let is_brought = site.record.is_brought(&site.id(&kind::SECURITY_GROUP, &group.name));
        let has_contents = !group.security_rules.is_empty() || !group.tags.is_empty();
        let lacks_gateway =
            subnet.wanted_gateway().is_some() && subnet.holds_nodes() && !subnet.has_nat_gateway();
        let yours = "the network is yours";
        idle(has_contents && !owns_vnet, &field("securityGroup"), yours);
        idle(
            has_contents && owns_vnet && is_brought,
            &field("securityGroup"),
            "the group is yours",
        );
        idle(!subnet.service_endpoints.is_empty() && !owns_vnet, &field("serviceEndpoints"), yours);
        idle(lacks_gateway && !owns_vnet, &field("natGateway"), yours);
        idle(
            differs(&group.id, &kind::SECURITY_GROUP, &group.name),
            &field("securityGroup.id"),
            by_name,
        );
        idle(differs(&table.id, &kind::ROUTE_TABLE, &table.name), &field("routeTable.id"), by_name);
    }
    let network = &spec.network_spec;
    for (field, balancer) in network.load_balancers() {
        idle(
            differs(&balancer.id, &kind::LOAD_BALANCER, &balancer.name),
            &format!("{field}.id"),
            by_name,
        );
    }
    let has_ports = !network.additional_api_server_lb_ports.is_empty();
    idle(
        has_ports && network.api_server_lb.is_none(),
        "additionalAPIServerLBPorts",
        "there is no API load balancer",
    );
    for zone in spec.failure_domains.keys().filter(|zone| !site.zones.contains(zone)) {
        idle(true, &format!("failureDomains.{zone}"), "the location has no such zone");
    }
}

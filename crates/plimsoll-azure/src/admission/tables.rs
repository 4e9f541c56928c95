//! The class of every spec field. docs/admission.md says the same to users.

use kube::ResourceExt;
use plimsoll_core::mutability::{Change, Field, Table};
use serde::Deserialize;

use super::defaults;
use crate::api::{AzureCluster, Subnet};

const HOME: &str = "everything that was built is there";
const NAMED: &str = "a new name would build a second one";
const CREATED: &str = "Azure fixes it at creation";
const REACHED: &str = "nodes and kubeconfigs already use it";
const ENDPOINT: &str = "Azure fixes it at creation; add an endpoint of another name instead";
const VM: &str = "it is fixed when the VM is created; replace the machine instead";
const SCALE_SET: &str = "it is fixed when the scale set is created; add another pool instead";
const TEMPLATE: &str = "templates do not change; create a new one instead";

pub(super) const CLUSTER: Table = Table::new(&[
    Field::immutable("spec.location", HOME),
    Field::immutable("spec.extendedLocation", HOME),
    Field::immutable("spec.subscriptionID", HOME),
    Field::immutable("spec.resourceGroup", HOME),
    Field::immutable("spec.azureEnvironment", HOME),
    Field::mutable("spec.identityRef"),
    Field::mutable("spec.additionalTags"),
    Field::mutable("spec.failureDomains"),
    Field::immutable("spec.controlPlaneEnabled", REACHED),
    Field::set_once("spec.controlPlaneEndpoint.host", REACHED),
    Field::set_once("spec.controlPlaneEndpoint.port", REACHED),
    Field::immutable("spec.cloudProviderConfigOverrides", "nodes read it only when they boot"),
    Field::set_once("spec.bastionSpec.azureBastion", CREATED),
    Field::mutable("spec.bastionSpec.azureBastion.subnet.id"),
    Field::mutable("spec.bastionSpec.azureBastion.subnet.natGateway"),
    Field::immutable("spec.bastionSpec.azureBastion.subnet.cidrBlocks", CREATED)
        .unless(range_is_open),
    Field::immutable("spec.networkSpec.vnet.name", NAMED).unless(network_is_unbuilt),
    Field::immutable("spec.networkSpec.vnet.resourceGroup", NAMED).unless(network_is_unbuilt),
    Field::mutable("spec.networkSpec.vnet.id"),
    Field::mutable("spec.networkSpec.vnet.tags"),
    Field::mutable("spec.networkSpec.vnet.cidrBlocks"),
    Field::mutable("spec.networkSpec.vnet.peerings"),
    Field::mutable("spec.networkSpec.subnets"),
    Field::immutable("spec.networkSpec.subnets[*].cidrBlocks", "machines have addresses in it")
        .unless(range_is_open),
    Field::set_once("spec.networkSpec.subnets[*].securityGroup.name", NAMED),
    Field::set_once("spec.networkSpec.subnets[*].routeTable.name", NAMED),
    Field::set_once("spec.networkSpec.subnets[*].natGateway.name", NAMED),
    Field::immutable("spec.networkSpec.subnets[*].natGateway.zones", CREATED)
        .unless(gateway_is_unbuilt),
    Field::immutable("spec.networkSpec.subnets[*].natGateway.ip.ipTags", CREATED)
        .unless(gateway_is_unbuilt),
    Field::immutable("spec.networkSpec.subnets[*].privateEndpoints[*]", ENDPOINT),
    Field::mutable("spec.networkSpec.subnets[*].privateEndpoints[*].applicationSecurityGroups"),
    Field::immutable("spec.networkSpec.apiServerLB", REACHED),
    Field::mutable("spec.networkSpec.apiServerLB.id"),
    Field::mutable("spec.networkSpec.apiServerLB.frontendIPsCount"),
    Field::immutable("spec.networkSpec.apiServerLB.frontendIPs", REACHED).unless(gains_a_frontend),
    Field::set_once("spec.networkSpec.apiServerLB.frontendIPs[*].privateIP", REACHED)
        .unless(is_unprovisioned),
    Field::set_once("spec.networkSpec.apiServerLB.frontendIPs[*].publicIP.dnsName", REACHED)
        .unless(has_no_endpoint),
    Field::mutable("spec.networkSpec.additionalAPIServerLBPorts"),
    Field::mutable("spec.networkSpec.nodeOutboundLB"),
    Field::immutable("spec.networkSpec.nodeOutboundLB.name", NAMED).unless(outbound_comes_or_goes),
    Field::immutable("spec.networkSpec.nodeOutboundLB.backendPool", "nodes are in that pool")
        .unless(outbound_comes_or_goes),
    Field::immutable("spec.networkSpec.nodeOutboundLB.availabilityZones", CREATED)
        .unless(outbound_comes_or_goes),
    Field::immutable("spec.networkSpec.controlPlaneOutboundLB", "machines join it at creation"),
    Field::immutable("spec.networkSpec.privateDNSZone", REACHED),
    Field::immutable("spec.networkSpec.privateDNSZoneName", REACHED),
    Field::immutable("spec.networkSpec.privateDNSZoneResourceGroup", REACHED),
]);

pub(super) const MACHINE: Table = Table::new(&[
    Field::immutable("spec", VM),
    Field::set_once("spec.providerID", "it ties the machine to its Node"),
    Field::mutable("spec.additionalTags"),
    Field::mutable("spec.vmExtensions"),
    Field::set_once("spec.disableVMBootstrapExtension", VM),
    Field::set_once("spec.networkInterfaces[*].subnetName", VM),
    Field::set_once("spec.systemAssignedIdentityRole.scope", VM),
    Field::set_once("spec.systemAssignedIdentityRole.definitionID", VM),
]);

pub(super) const POOL: Table = Table::new(&[
    Field::immutable("spec", SCALE_SET),
    Field::set_once("spec.providerID", "it ties the pool to its scale set"),
    Field::mutable("spec.providerIDList"),
    Field::mutable("spec.strategy"),
    Field::mutable("spec.additionalTags"),
    Field::mutable("spec.userAssignedIdentities"),
    Field::set_once("spec.systemAssignedIdentityRole.scope", SCALE_SET),
    Field::set_once("spec.systemAssignedIdentityRole.definitionID", SCALE_SET),
    Field::mutable("spec.template"),
    Field::immutable("spec.template.osDisk.osType", SCALE_SET),
    Field::immutable("spec.template.osDisk.diffDiskSettings", SCALE_SET),
    Field::immutable("spec.template.spotVMOptions", SCALE_SET),
    Field::mutable("spec.template.spotVMOptions.maxPrice"),
    Field::immutable("spec.template.networkInterfaces", SCALE_SET),
    Field::set_once("spec.template.networkInterfaces[*].subnetName", SCALE_SET),
    Field::mutable("spec.template.networkInterfaces[*].acceleratedNetworking"),
    Field::set_once("spec.template.disableVMBootstrapExtension", "create another pool instead"),
]);

pub(super) const POOL_MACHINE: Table =
    Table::new(&[Field::immutable("spec", "it ties the object to its instance")]);

pub(super) const CLUSTER_TEMPLATE: Table = Table::new(&[Field::immutable("spec", TEMPLATE)]);

pub(super) const MACHINE_TEMPLATE: Table = Table::new(&[
    Field::immutable("spec.template.spec", TEMPLATE),
    Field::mutable("spec.template.metadata"),
]);

pub(super) const IDENTITY: Table = Table::new(&[
    Field::mutable("spec"),
    Field::immutable("spec.type", "create another identity instead"),
]);

/// Lines the stored subnets and their private endpoints up with the new ones, by name.
pub(super) fn comparable_cluster(old: &mut AzureCluster, new: &AzureCluster) {
    if old.spec.require_defaults().is_err() {
        let name = old.name_any();
        defaults::cluster::fill(&mut old.spec, &name, None, false);
    }
    or_default_environment(old, new);
    let align = |subnet: &Subnet| {
        let mut stored = old.spec.network_spec.subnet(&subnet.name).unwrap_or(subnet).clone();
        let endpoints = subnet.private_endpoints.iter().map(|endpoint| {
            stored.private_endpoints.iter().find(|it| it.name == endpoint.name).unwrap_or(endpoint)
        });
        stored.private_endpoints = endpoints.cloned().collect();
        stored
    };
    old.spec.network_spec.subnets = new.spec.network_spec.subnets.iter().map(align).collect();
}

/// Objects older than the field have no environment, which means the public cloud.
fn or_default_environment(old: &mut AzureCluster, new: &AzureCluster) {
    if old.spec.azure_environment.is_empty() && new.spec.azure_environment == "AzurePublicCloud" {
        old.spec.azure_environment.clone_from(&new.spec.azure_environment);
    }
}

fn stored(change: &Change) -> AzureCluster {
    AzureCluster::deserialize(change.old_object).unwrap_or_default()
}

fn owns_network(cluster: &AzureCluster) -> bool {
    cluster.spec.network_spec.vnet.is_recorded_as_owned(cluster.cluster_name())
}

fn is_unprovisioned(change: &Change) -> bool {
    change.old_object["status"]["ready"] != true
}

fn has_no_endpoint(change: &Change) -> bool {
    stored(change).spec.control_plane_endpoint.host.is_empty()
}

/// A mistyped name of the user's network can be corrected.
fn network_is_unbuilt(change: &Change) -> bool {
    is_unprovisioned(change) && !owns_network(&stored(change))
}

/// The subnet has not been built, or is the user's.
fn range_is_open(change: &Change) -> bool {
    let cluster = stored(change);
    let subnet = match change.index {
        Some(index) => cluster.spec.network_spec.subnets.get(index),
        None => cluster.spec.bastion().map(|bastion| &bastion.subnet),
    };
    !owns_network(&cluster) || subnet.is_none_or(|subnet| subnet.id.is_empty())
}

fn gateway_is_unbuilt(change: &Change) -> bool {
    let subnets = stored(change).spec.network_spec.subnets;
    change.index.and_then(|it| subnets.get(it)).is_none_or(|it| !it.has_nat_gateway())
}

/// The private frontend of the gate APIServerILB may be added later.
fn gains_a_frontend(change: &Change) -> bool {
    let (old, new) = (change.old.as_array(), change.new.as_array());
    old.zip(new).is_some_and(|(old, new)| new.starts_with(old))
}

fn outbound_comes_or_goes(change: &Change) -> bool {
    let lacks =
        |object: &serde_json::Value| object["spec"]["networkSpec"]["nodeOutboundLB"].is_null();
    lacks(change.old_object) || lacks(change.new_object)
}

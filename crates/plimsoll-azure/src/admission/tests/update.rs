//! What may change.

use serde_json::json;

use super::*;
use crate::admission::tables;

/// A cluster as the controller leaves it, in a network of its own or the user's.
fn built(patch: &str, owned: bool) -> Value {
    let mut cluster = created(CLUSTER, patch);
    cluster["status"] = json!({ "ready": true });
    cluster["spec"]["controlPlaneEndpoint"] = yaml("{host: a.example, port: 6443}");
    let network = &mut cluster["spec"]["networkSpec"];
    network["vnet"]["id"] = json!("a");
    if owned {
        network["vnet"]["tags"] = json!({ crate::api::names::owned_tag("demo"): "owned" });
    }
    network["subnets"].as_array_mut().unwrap().iter_mut().for_each(|it| it["id"] = json!("a"));
    cluster
}

fn with_subnets(old: &Value, edit: impl FnOnce(&mut Vec<Value>)) -> Result<Value, Vec<String>> {
    let mut new = old.clone();
    edit(new["spec"]["networkSpec"]["subnets"].as_array_mut().unwrap());
    admit(Review::update(old.clone(), new), &[])
}

#[test]
fn every_field_is_classified() {
    for (kind, table) in [
        (CLUSTER, tables::CLUSTER),
        (CLUSTER_TEMPLATE, tables::CLUSTER_TEMPLATE),
        (MACHINE, tables::MACHINE),
        (MACHINE_TEMPLATE, tables::MACHINE_TEMPLATE),
        (IDENTITY, tables::IDENTITY),
        (POOL, tables::POOL),
        (POOL_MACHINE, tables::POOL_MACHINE),
    ] {
        assert_eq!(table.unclassified(&schema(kind)), [""; 0], "{kind}");
        assert_eq!(table.unknown(&schema(kind)), [""; 0], "{kind}");
    }
}

#[test]
fn p_16_a_refused_change_names_its_field() {
    let cluster = built("bastionSpec: {azureBastion: {}}, networkSpec: {nodeOutboundLB: {}}", true);
    for (patch, field) in [
        ("location: eastus", "spec.location"),
        ("subscriptionID: a", "spec.subscriptionID"),
        ("resourceGroup: other", "spec.resourceGroup"),
        ("controlPlaneEndpoint: {port: 443}", "spec.controlPlaneEndpoint.port"),
        ("cloudProviderConfigOverrides: {}", "spec.cloudProviderConfigOverrides"),
        ("bastionSpec: null", "spec.bastionSpec.azureBastion"),
        ("bastionSpec: {azureBastion: {sku: Standard}}", "spec.bastionSpec.azureBastion.sku"),
        ("networkSpec: {vnet: {name: other}}", "spec.networkSpec.vnet.name"),
        ("networkSpec: {apiServerLB: {name: other}}", "spec.networkSpec.apiServerLB.name"),
        ("networkSpec: {nodeOutboundLB: {name: other}}", "spec.networkSpec.nodeOutboundLB.name"),
        ("networkSpec: {privateDNSZone: None}", "spec.networkSpec.privateDNSZone"),
    ] {
        assert_refused(update(&cluster, patch), &format!("{field}: cannot"));
    }
    for patch in [
        "additionalTags: {a: b}, identityRef: {name: b}, failureDomains: {'1': {}}",
        "networkSpec: {nodeOutboundLB: {frontendIPsCount: 2, idleTimeoutInMinutes: 9}}",
        "networkSpec: {nodeOutboundLB: null, additionalAPIServerLBPorts: [{name: a, port: 1}]}",
        "networkSpec: {vnet: {cidrBlocks: [10.0.0.0/8, 11.0.0.0/8], peerings: [{remoteVnetName: a}]}}",
    ] {
        update(&cluster, patch).unwrap();
    }
    update(&built("", true), "bastionSpec: {azureBastion: {}}").unwrap();

    let machine = created(MACHINE, "");
    assert_refused(update(&machine, "vmSize: Standard_D4s_v3"), "spec.vmSize: cannot");
    assert_refused(update(&machine, "allocatePublicIP: true"), "spec.allocatePublicIP: cannot");
    let patch = "providerID: a, additionalTags: {a: b}, networkInterfaces: [{subnetName: a}]";
    assert_refused(update(&update(&machine, patch).unwrap(), "providerID: b"), "spec.providerID");
    assert_refused(update(&created(IDENTITY, ""), "type: UserAssignedMSI"), "spec.type: cannot");
}

#[test]
fn subnets_are_compared_by_name() {
    let cluster = built("", true);
    with_subnets(&cluster, |all| all.reverse()).unwrap();
    let added = yaml("{name: a, role: node, cidrBlocks: [10.9.0.0/16]}");
    with_subnets(&cluster, |all| all.insert(0, added)).unwrap();
    let swap_names = |all: &mut Vec<Value>| {
        (all[0]["name"], all[1]["name"]) = (all[1]["name"].clone(), all[0]["name"].clone());
    };
    assert_refused(with_subnets(&cluster, swap_names), "subnets[0].cidrBlocks[0]: cannot");
    let rename = |all: &mut Vec<Value>| all[1]["natGateway"]["name"] = json!("other");
    assert_refused(with_subnets(&cluster, rename), "subnets[1].natGateway.name: cannot");
}

#[test]
fn p_14_what_nothing_was_built_on_may_be_corrected() {
    let elsewhere = |all: &mut Vec<Value>| all[1]["cidrBlocks"] = json!(["192.168.0.0/24"]);
    with_subnets(&built("", false), elsewhere).unwrap();
    let mut waiting = built("", false);
    waiting["status"]["ready"] = json!(false);
    update(&waiting, "networkSpec: {vnet: {name: other}}").unwrap();
    assert_refused(update(&built("", false), "networkSpec: {vnet: {name: other}}"), "vnet.name");
}

#[test]
fn a_fault_that_is_stored_blocks_no_other_change() {
    let mut cluster = built("", true);
    cluster["spec"]["networkSpec"]["subnets"][1]["cidrBlocks"] = json!(["10.0.0.0/7"]);
    assert_refused(admit(Review::create(cluster.clone()), &[]), "is not inside");
    update(&cluster, "additionalTags: {a: b}").unwrap();
}

#[test]
fn a_template_changes_only_in_a_topology_dry_run() {
    for (kind, patch) in [(CLUSTER_TEMPLATE, "location: eastus"), (MACHINE_TEMPLATE, "vmSize: b")] {
        let old = created(kind, "");
        let mut new = edited(&old, patch);
        let review = |new: &Value, dry| Review::update(old.clone(), new.clone()).with_dry_run(dry);
        assert_refused(admit(review(&new, true), &[]), "templates do not change");
        new["metadata"]["annotations"] = json!({ "topology.cluster.x-k8s.io/dry-run": "" });
        assert_refused(admit(review(&new, false), &[]), "templates do not change");
        admit(review(&new, true), &[]).unwrap();
    }
}

//! What the specs mean, and the names derived from them.

use super::*;
use crate::api::{AzureCluster, AzureMachine, Quantity, names};

fn cluster(patch: &str) -> AzureCluster {
    serde_json::from_value(sample(CLUSTER, patch)).unwrap()
}

fn machine(patch: &str) -> AzureMachine {
    serde_json::from_value(sample(MACHINE, patch)).unwrap()
}

#[test]
fn the_empty_structs_that_capz_stores_mean_none() {
    let stored = cluster(
        "bastionSpec: {}, controlPlaneEndpoint: {host: '', port: 0},
         networkSpec: {subnets: [{name: a, role: node, routeTable: {name: ''},
                                  natGateway: {name: '', ip: {name: ''}}}]}",
    );
    assert_eq!(stored, cluster("networkSpec: {subnets: [{name: a, role: node}]}"));
    assert_eq!(stored.spec.network_spec.subnets[0].wanted_gateway(), None);
    assert_eq!(stored.spec.bastion(), None);
}

#[test]
fn the_api_name_has_the_hash_that_capz_gives() {
    let (mut spec, zeros) = (cluster("resourceGroup: demo").spec, uuid::Uuid::nil().to_string());
    spec.location = "West Europe".into();
    assert_eq!(
        names::api_dns_name(&spec, "Demo", &zeros, "pip-demo-apiserver", "cloudapp.azure.com"),
        "demo-6171a3fb.westeurope.cloudapp.azure.com"
    );
}

#[test]
fn a_vm_is_named_by_its_provider_id_or_cut_to_fit_windows() {
    let windows = "osDisk: {osType: Windows}";
    for (name, patch, vm) in [
        ("a-long-linux-machine", "", "a-long-linux-machine"),
        ("fifteen-letters", windows, "fifteen-letters"),
        ("demo-md-windows-x7k2p", windows, "demo-md-w-x7k2p"),
        ("demo-win-pool-0-x7k2p", windows, "demo-win-x7k2p"),
        ("a", "providerID: 'azure:///subscriptions/s/virtualMachines/b'", "b"),
    ] {
        assert_eq!(names::vm(name, &machine(patch).spec), vm);
    }
}

#[test]
fn an_object_without_its_defaults_names_the_gap() {
    let gap = cluster("").spec.require_defaults().unwrap_err();
    assert!(gap.why().message().starts_with("spec.resourceGroup is not set"), "{gap:?}");
    let gap = machine("").spec.require_defaults().unwrap_err();
    assert!(gap.why().message().starts_with("spec.networkInterfaces is not set"), "{gap:?}");
}

#[test]
fn quantities_have_their_kubernetes_meaning() {
    for (text, value) in [
        ("3", Some(3.0)),
        ("'0.25'", Some(0.25)),
        ("12m", Some(0.012)),
        ("2k", Some(2000.0)),
        ("1Ki", Some(1024.0)),
        ("'1e2'", Some(100.0)),
        ("cheap", None),
    ] {
        let quantity: Quantity = serde_json::from_value(yaml(text)).unwrap();
        assert_eq!(quantity.to_f64(), value, "{text}");
    }
}

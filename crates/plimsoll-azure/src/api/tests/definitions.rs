//! Our CRDs against CAPZ's, and on a real apiserver.

use plimsoll_lab::{ControlPlane, upstream};

use super::*;

#[test]
fn every_upstream_field_has_its_match() {
    let mut departures = Vec::new();
    for kind in KINDS {
        let ours = crd(kind);
        let plural = ours["spec"]["names"]["plural"].as_str().unwrap();
        let file = format!("azure/crds/infrastructure.cluster.x-k8s.io_{plural}.yaml");
        let Some(text) = upstream::read(&file) else { return };
        departures.extend(upstream::departures(&ours, &yaml(&text), "v1beta1"));
    }
    // CAPZ's webhook adds an empty description to a rule that has none; we do not ask for one.
    let on_purpose = [
        "AzureCluster.spec.bastionSpec.azureBastion.subnet.securityGroup.securityRules[]: required",
        "AzureCluster.spec.networkSpec.subnets[].securityGroup.securityRules[]: required",
        "AzureCluster.status.conditions[].observedGeneration: only ours",
        "AzureClusterTemplate.spec.template.spec.bastionSpec.azureBastion.subnet.securityGroup.securityRules[]: required",
        "AzureClusterTemplate.spec.template.spec.networkSpec.subnets[].securityGroup.securityRules[]: required",
        "AzureMachine.status.conditions[].observedGeneration: only ours",
        "AzureClusterIdentity.status.conditions[].observedGeneration: only ours",
        "AzureMachinePool.status.capacity: only ours",
        "AzureMachinePool.status.conditions[].observedGeneration: only ours",
        "AzureMachinePool.status.nodeInfo: only ours",
        "AzureMachinePoolMachine.status.conditions[].observedGeneration: only ours",
    ];
    assert_eq!(departures, on_purpose);
}

#[test]
fn every_definition_names_its_contract() {
    for kind in KINDS {
        assert_eq!(crd(kind)["metadata"]["labels"]["cluster.x-k8s.io/v1beta1"], "v1beta1");
    }
}

#[tokio::test]
async fn an_apiserver_takes_the_definitions_and_enforces_them() {
    let plane = ControlPlane::shared().await.unwrap();
    for crd in crds() {
        plane.apply(&json!(crd).to_string()).await.unwrap();
    }
    let namespace = plane.create_namespace("api").await.unwrap();
    for kind in KINDS {
        plane.apply_in(&namespace, &sample(kind, "").to_string()).await.unwrap();
    }
    for (kind, patch, refusal) in [
        (CLUSTER, "networkSpec: {subnets: [{name: a, role: edge}]}", "subnets[0].role"),
        (MACHINE, "spotVMOptions: {maxPrice: cheap}", "maxPrice"),
        (IDENTITY, "type: Password", "spec.type"),
    ] {
        let error = plane.apply_in(&namespace, &sample(kind, patch).to_string()).await.unwrap_err();
        assert!(format!("{error:#}").contains(refusal), "{error:#}");
    }
}

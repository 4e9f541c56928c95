//! The checks that nobody asks for must be able to fail.

use std::panic::{AssertUnwindSafe, catch_unwind};

use plimsoll_lab::azure::{Probe, resource_id};
use plimsoll_lab::upstream;
use serde_json::json;

use super::{Cloud, Target, World, merged, schemas};
use crate::harness::Provider;
use crate::harness::tests::end_with_status;

#[tokio::test]
#[should_panic(expected = "rule 2: Ready lacks the latch")]
async fn an_untrue_status_fails_the_test() {
    let ready = json!({
        "type": "Ready", "status": "True", "reason": "Ready",
        "lastTransitionTime": "2026-01-01T00:00:00Z", "observedGeneration": 1,
    });
    let world = World::builder().without_operator().await;
    end_with_status(world, json!({"conditions": [ready]})).await;
}

#[tokio::test]
#[should_panic(expected = "a secret is in a status")]
async fn a_client_secret_in_a_status_fails_the_test() {
    let world = World::builder().without_operator().await;
    let domains = json!({&world.cloud.credentials.client_secret: {}});
    end_with_status(world, json!({"failureDomains": domains})).await;
}

#[tokio::test]
#[should_panic(expected = "resourcegroups/stray")]
async fn a_leftover_is_noticed() {
    let cloud = Cloud::open(Target::default()).await;
    cloud.bring_group("brought").await;
    cloud.assert_as_before().await;
    cloud.probe.put(&cloud.group_id("stray"), &json!({"location": "eastus"})).await.unwrap();
    cloud.assert_as_before().await;
}

#[tokio::test]
async fn a_body_that_the_simulator_takes_and_the_schema_does_not_fails_the_test() {
    let Some(_) = upstream::path("azure") else { return };
    let cloud = Cloud::open(Target::default()).await;
    let operator = Probe::new(cloud.credentials.clone(), Some(cloud.simulator().ca_pem())).unwrap();
    operator.put(&cloud.group_id("a"), &json!({"location": "eastus"})).await.unwrap();
    cloud.judge();

    let body = json!({"location": "eastus", "properties": {"idleTimeoutInMinutes": "four"}});
    operator.put(&cloud.id("a", "Microsoft.Network/natGateways/b"), &body).await.unwrap();
    cloud.simulator().clear_calls();
    let panic = catch_unwind(AssertUnwindSafe(|| cloud.judge())).unwrap_err();
    assert!(panic.downcast_ref::<String>().unwrap().contains("idleTimeoutInMinutes"));
}

#[test]
fn the_schemas_refuse_each_kind_of_mistake() {
    let Some(_) = upstream::path("azure") else { return };
    let path = resource_id("a", "Microsoft.Network/networkSecurityGroups/b/securityRules/c");
    let good =
        json!({"protocol": "Tcp", "access": "Allow", "direction": "Inbound", "priority": 100});
    let check = |changes| {
        schemas::check("PUT", &path, &json!({"properties": merged(good.clone(), changes)}))
    };
    assert_eq!(check(json!({})), Ok(()));
    for (mistake, named) in [
        (json!({"protocol": "TCP"}), "protocol"),
        (json!({"priority": "[parameters('p')]"}), "priority"),
        (json!({"access": null}), "access"),
        (json!({"sourcePortrange": "*"}), "sourcePortrange"),
    ] {
        assert!(check(mistake).unwrap_err().contains(named), "{named}");
    }
    let unknown = resource_id("a", "Microsoft.Network/noSuchThings/b");
    assert!(schemas::check("PUT", &unknown, &json!({})).is_err());
}

#[test]
fn every_type_that_the_provider_writes_has_a_schema() {
    let Some(_) = upstream::path("azure") else { return };
    let paths = "Network/virtualNetworks/a Network/virtualNetworks/a/subnets/b \
        Network/virtualNetworks/a/virtualNetworkPeerings/b Network/networkSecurityGroups/a \
        Network/routeTables/a Network/publicIPAddresses/a Network/loadBalancers/a \
        Network/loadBalancers/a/inboundNatRules/b Network/networkInterfaces/a Network/bastionHosts/a \
        Network/privateEndpoints/a Network/privateDnsZones/a Network/privateDnsZones/a/A/b \
        Network/privateDnsZones/a/virtualNetworkLinks/b Compute/virtualMachines/a \
        Compute/virtualMachines/a/extensions/b Compute/availabilitySets/a Compute/disks/a \
        Compute/virtualMachineScaleSets/a Authorization/roleAssignments/a Resources/tags/default";
    for path in paths.split_whitespace() {
        let id = resource_id("g", &format!("Microsoft.{path}"));
        let refusal = schemas::check("PUT", &id, &json!({"misspelt": 1})).unwrap_err();
        assert!(refusal.contains("misspelt"), "{path}: {refusal}");
    }
}

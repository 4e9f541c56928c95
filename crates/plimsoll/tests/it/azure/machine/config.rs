//! The `azure.json` Secrets, and what templates tell the autoscaler.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use plimsoll_lab::azure::{CLIENT, LOCATION, SUBSCRIPTION, TENANT};
use plimsoll_lab::cluster_api::NewMachine;

use super::*;
use crate::azure::harness::{IDENTITY, KUBERNETES_VERSION};

fn content(secret: &Version, key: &str) -> Value {
    let encoded = secret["data"][key].as_str().unwrap_or_default();
    serde_json::from_slice(&STANDARD.decode(encoded).unwrap()).unwrap_or_default()
}

#[tokio::test]
async fn a_template_gets_its_azure_json_and_its_capacity() {
    let world = with_cluster(World::builder()).await;
    let identity = world.cloud.id("demo", "Microsoft.ManagedIdentity/userAssignedIdentities/nodes");
    let client = world.cloud.bring(&identity, json!({})).await["properties"]["clientId"].clone();
    let theirs = world
        .apply(Kind::Secret, "own-azure-json", json!({"stringData": {"azure.json": "{}"}}))
        .await;
    let untouched = theirs.get().await;
    let arm = json!({"vmSize": "Standard_D2ps_v5", "identity": "UserAssigned", "userAssignedIdentities": [{"providerID": identity}]});
    for (name, changes, architecture, system) in [
        ("own", json!({"osDisk": {"osType": "Windows"}}), "amd64", "windows"),
        ("plain", json!({}), "amd64", "linux"),
        ("arm", arm, "arm64", "linux"),
    ] {
        let template = world.machine_template("demo", name, changes).await;
        let expected = json!({"capacity": {"cpu": "2", "memory": "8Gi"}, "nodeInfo": {"architecture": architecture, "operatingSystem": system}});
        assert_eq!(
            template.until("it has a status", |it| it["status"].is_object()).await["status"],
            expected
        );
    }

    let secret = world.object(Kind::Secret, "plain-azure-json");
    let plain = secret.get().await;
    let expected = json!({
        "cloud": "AzurePublicCloud", "tenantId": TENANT, "subscriptionId": SUBSCRIPTION, "location": LOCATION,
        "aadClientId": CLIENT, "aadClientSecret": world.cloud.credentials.client_secret,
        "resourceGroup": "demo", "vnetName": "demo-vnet", "vnetResourceGroup": "demo", "subnetName": "demo-node-subnet",
        "securityGroupName": "demo-node-nsg", "securityGroupResourceGroup": "demo", "routeTableName": "demo-node-routetable",
        "loadBalancerName": "", "loadBalancerSku": "Standard", "maximumLoadBalancerRuleCount": 250, "vmType": "vmss",
        "enableVmssFlexNodes": true, "useInstanceMetadata": true, "useManagedIdentityExtension": false,
    });
    for key in ["azure.json", "control-plane-azure.json", "worker-node-azure.json"] {
        assert_eq!(content(&plain, key), expected);
    }
    assert_eq!(
        (plain.text("metadata.labels.demo"), plain.text("metadata.ownerReferences.0.name")),
        ("owned", "plain")
    );
    let managed = content(&world.object(Kind::Secret, "arm-azure-json").get().await, "azure.json");
    assert_eq!(
        (&managed["userAssignedIdentityID"], managed.get("aadClientSecret")),
        (&client, None)
    );

    let recipe = NewMachine::from_template("demo", "AzureMachineTemplate", "plain")
        .version(KUBERNETES_VERSION);
    recipe.create(&world.client, &world.name, "clone").await.unwrap();
    world.object(Kind::AzureMachine, "clone").ready().await;
    assert_eq!(world.object(Kind::Secret, "clone-azure-json").find().await, None);

    world.simulator().set_secret(CLIENT, "rotated-secret");
    world.set_secret(IDENTITY, "rotated-secret").await;
    secret
        .until("it has the new secret", |it| {
            content(it, "azure.json")["aadClientSecret"] == "rotated-secret"
        })
        .await;
    holds_for(secs(1), "the user's Secret is untouched", async || theirs.get().await == untouched)
        .await;
}

//! Nothing is changed or deleted without proof that it is ours.

use plimsoll_core::Truth;
use plimsoll_lab::azure::{Effect, Fault};
use serde_json::json;

use super::*;

const ACCOUNT: &str = "Microsoft.Storage/storageAccounts/logs";

fn deletions(world: &World) -> Vec<String> {
    writes(world).into_iter().filter(|it| it.starts_with("DELETE")).collect()
}

#[tokio::test]
async fn az_5_the_users_group_is_never_tagged_or_deleted() {
    let world = World::start().await;
    world.cloud.bring_group("demo").await;
    world.cloud.bring(&world.cloud.id("demo", ACCOUNT), json!({})).await;
    let group = world.cloud.group_id("demo");
    world.simulator().inject(Fault::new("GET", &group, Effect::Status(500)).times(1));
    let cluster = world.cluster("demo", json!({"additionalTags": {"a": "b"}})).await;
    cluster.ready().await;
    assert!(cluster.history().await.iter().all(|it| it.condition("ResourceGroupReady").is_none()));
    world.delete_cluster("demo").await;
    assert!(!world.simulator().get(&group).unwrap().to_string().contains(OWNED));
    world.cloud.assert_as_before().await;
}

#[tokio::test]
async fn a_group_goes_as_a_whole_and_what_is_outside_it_goes_too() {
    let world = World::start().await;
    world.cloud.bring_group("dns").await;
    let private = |zone: &str| json!({"networkSpec": {"apiServerLB": {"type": "Internal"}, "privateDNSZoneName": zone, "privateDNSZoneResourceGroup": "dns"}});
    world
        .cloud
        .bring(&id(&world, "dns", "privateDnsZones/theirs.example"), json!({"location": "global"}))
        .await;
    let guest = world.cluster("guest", private("theirs.example")).await;
    world.cluster("demo", private("ours.example")).await.ready().await;
    let guest = guest.ready().await;
    assert!(
        services(&guest).contains("PrivateDNSLink PrivateDNSRecord Public"),
        "{}",
        services(&guest)
    );

    world.delete_cluster("demo").await;
    let group = format!("DELETE {}", world.cloud.group_id("demo"));
    let zone = |rest: &str| format!("DELETE privateDnsZones/ours.example{rest}");
    let mut deleted = deletions(&world);
    deleted.sort();
    assert_eq!(
        deleted,
        [group, zone(""), zone("/A/apiserver"), zone("/virtualNetworkLinks/demo-vnet-link")]
    );
    world.delete_cluster("guest").await;
    world.cloud.assert_as_before().await;
}

#[tokio::test]
async fn our_group_stays_while_it_holds_something_of_the_users() {
    let world = World::start().await;
    let spec = json!({"bastionSpec": {"azureBastion": {}}, "networkSpec": {"vnet": {"resourceGroup": "second"}}});
    world.cluster("demo", spec).await.ready().await;
    world.cloud.bring(&world.cloud.id("demo", ACCOUNT), json!({})).await;
    world.delete_cluster("demo").await;
    assert_eq!(world.cloud.added().await, [world.cloud.group_id("demo").to_lowercase()]);
    world.cloud.get("demo", ACCOUNT).await;
    until_event(
        &world,
        "resource group demo stays, since it holds what is not the cluster's: logs",
    )
    .await;
}

#[tokio::test]
async fn a_load_balancer_of_the_same_name_is_neither_altered_nor_deleted() {
    let world = World::start().await;
    world.cloud.bring_group("demo").await;
    let theirs = json!({"sku": {"name": "Standard"}, "properties": {}});
    let theirs =
        world.cloud.bring(&id(&world, "demo", "loadBalancers/demo-public-lb"), theirs).await;
    let cluster = world.cluster("demo", json!({})).await;
    let refused = cluster.until("refused", |it| it.reason("LoadBalancersReady") == "NotOurs").await;
    assert!(refused.message("Degraded").contains("load balancer demo-public-lb"));
    world.delete_cluster("demo").await;
    assert_eq!(resource(&world, "loadBalancers/demo-public-lb"), theirs);
    world.cloud.assert_as_before().await;
}

#[tokio::test]
async fn p_11_a_namesake_in_another_namespace_takes_and_deletes_nothing() {
    let world = World::builder().two_namespaces().start().await;
    world.cloud.bring_group("net").await;
    let space = json!({"properties": {"addressSpace": {"addressPrefixes": ["172.16.0.0/16"]}}});
    world.cloud.bring(&id(&world, "net", "virtualNetworks/hub"), space).await;
    let spec = json!({"networkSpec": {"vnet": {"peerings": [{"remoteVnetName": "hub", "resourceGroup": "net"}]}}});
    let first = world.cluster("twin", spec.clone()).await;
    first.ready().await;
    world.cloud.remember().await;
    world.simulator().clear_calls();
    let second = world.other().cluster("twin", spec).await;
    let refused = second.until_is("Degraded", Truth::True).await;
    assert!(refused.message("Ready").contains("a cluster of the same name in another namespace"));
    world.other().delete_cluster("twin").await;
    assert_eq!(writes(&world), [""; 0]);
    world.cloud.assert_as_before().await;
    assert!(first.get().await.is_settled());
}

#[tokio::test]
async fn a_brought_address_that_goes_missing_is_reported_and_not_replaced() {
    let world = watchful().await;
    world.cloud.bring_group("demo").await;
    let address = id(&world, "demo", "publicIPAddresses/pip-demo-node-natgw");
    world.cloud.bring(&address, json!({"sku": {"name": "Standard"}, "properties": {"publicIPAllocationMethod": "Static"}})).await;
    let cluster = world.cluster("demo", json!({})).await;
    cluster.ready().await;
    world.operator.stop().await;
    let gateway = id(&world, "demo", "natGateways/demo-node-natgw");
    world
        .simulator()
        .edit(&gateway, |it| it["properties"]["publicIpAddresses"] = json!([]))
        .unwrap();
    world.simulator().delete(&address).unwrap();
    world.operator.start().await;
    let broken = cluster.until_is("Ready", Truth::False).await;
    assert!(
        broken
            .message("Ready")
            .contains("public IP pip-demo-node-natgw in resource group demo does not exist")
    );
    assert!(world.simulator().get(&address).is_none());
}

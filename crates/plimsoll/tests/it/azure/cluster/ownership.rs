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
    world.planned_deletion(Kind::Cluster, "demo").await;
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

    let plan = world.planned_deletion(Kind::Cluster, "demo").await;
    assert_eq!(
        plan.change("delete virtual network demo-vnet")["why"],
        "it goes with resource group demo"
    );
    let group = format!("DELETE {}", world.cloud.group_id("demo"));
    let zone = |rest: &str| format!("DELETE privateDnsZones/ours.example{rest}");
    let mut deleted = deletions(&world);
    deleted.sort();
    assert_eq!(
        deleted,
        [group, zone(""), zone("/A/apiserver"), zone("/virtualNetworkLinks/demo-vnet-link")]
    );
    world.planned_deletion(Kind::Cluster, "guest").await;
    world.cloud.assert_as_before().await;
}

#[tokio::test]
async fn our_group_stays_while_it_holds_something_of_the_users() {
    let world = World::start().await;
    let spec = json!({"bastionSpec": {"azureBastion": {}}, "networkSpec": {"vnet": {"resourceGroup": "second"}}});
    world.cluster("demo", spec).await.ready().await;
    world.cloud.bring(&world.cloud.id("demo", ACCOUNT), json!({})).await;
    let plan = world.planned_deletion(Kind::Cluster, "demo").await;
    assert_eq!(plan.kept(), ["resource group demo"]);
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

#[tokio::test]
async fn an_outbound_balancer_keeps_its_tuning_and_stays_while_services_use_it() {
    let world = watchful().await;
    let cluster = world.cluster("demo", json!({"networkSpec": {"nodeOutboundLB": {}}})).await;
    cluster.ready().await;
    let (simulator, balancer) = (world.simulator(), id(&world, "demo", "loadBalancers/demo"));
    let address = id(&world, "demo", "publicIPAddresses/service");
    let body =
        json!({"sku": {"name": "Standard"}, "properties": {"publicIPAllocationMethod": "Static"}});
    world.cloud.bring(&address, body).await;
    let service = json!({"name": "service", "properties": {"publicIPAddress": {"id": address}}});
    let add = |it: &mut serde_json::Value| {
        it["properties"]["frontendIPConfigurations"].as_array_mut().unwrap().push(service);
        it["properties"]["outboundRules"][0]["properties"]["allocatedOutboundPorts"] = json!(4000);
    };
    simulator.edit(&balancer, add).unwrap();

    world
        .planned_edit(&cluster, |spec| {
            spec["networkSpec"]["nodeOutboundLB"]["idleTimeoutInMinutes"] = json!(9)
        })
        .await;
    let rule =
        &resource(&world, "loadBalancers/demo")["properties"]["outboundRules"][0]["properties"];
    assert_eq!(
        (&rule["idleTimeoutInMinutes"], &rule["allocatedOutboundPorts"]),
        (&json!(9), &json!(4000))
    );

    cluster.patch(json!({"spec": {"networkSpec": {"nodeOutboundLB": null}}})).await;
    let held = cluster.until("held up", |it| it.reason("Degraded") == "InUse").await;
    assert!(
        held.is("Ready", plimsoll_core::Truth::True)
            && held.message("Degraded").ends_with("service")
    );
    let frontends = names(&resource(&world, "loadBalancers/demo"), "frontendIPConfigurations");
    assert_eq!(frontends, ["demo-frontEnd", "service"]);

    let remove = |it: &mut serde_json::Value| {
        let frontends = it["properties"]["frontendIPConfigurations"].as_array_mut().unwrap();
        frontends.retain(|it| it["name"] != "service");
    };
    simulator.edit(&balancer, remove).unwrap();
    cluster.ready().await;
    assert!(resource(&world, "loadBalancers/demo").is_null());
}

#[tokio::test]
async fn a_cluster_that_could_never_look_can_be_deleted() {
    let world = World::start().await;
    world.simulator().forbid(&world.cloud.group_id("demo"));
    let cluster = world.cluster("demo", json!({})).await;
    cluster.until("refused", |it| it.reason("Degraded") == "Forbidden").await;
    world.delete_cluster("demo").await;
    assert_eq!(writes(&world), [""; 0]);
}

#[tokio::test]
async fn a_tag_that_private_dns_drops_is_not_sent_again() {
    let world = watchful().await;
    let spec = json!({
        "additionalTags": {"Cost Centre": "42", "team": "a"},
        "networkSpec": {"apiServerLB": {"type": "Internal"}},
    });
    let cluster = world.cluster("demo", spec).await;
    cluster.ready().await;
    let zone = "privateDnsZones/demo.capz.io";
    let drop_tags = |it: &mut serde_json::Value| {
        it["tags"]
            .as_object_mut()
            .unwrap()
            .retain(|name, _| name != "Cost Centre" && name != "team");
    };
    world.simulator().edit(&id(&world, "demo", zone), drop_tags).unwrap();
    let is_mended = async || resource(&world, zone)["tags"]["team"] == "a";
    crate::azure::harness::eventually("the plain tag to return", is_mended).await;
    assert!(resource(&world, zone)["tags"]["Cost Centre"].is_null());
}

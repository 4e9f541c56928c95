//! Resources that change, or go, behind the operator's back.

use std::time::Duration;

use plimsoll_core::Truth::{False, True};
use plimsoll_core::condition::{DEGRADED, READY};
use plimsoll_lab::openstack::Service::{Compute, Network};
use serde_json::{Value, json};

use super::support::*;
use crate::harness::{Kind, Role, Version, World, eventually, holds_for, secs};

const API_RULES: &str = "/v2.0/security-group-rules?port_range_min=6443";

#[tokio::test]
async fn p_4_a_server_that_is_deleted_outside_is_lost_within_a_minute() {
    let world = World::start().await;
    let demo = Demo::ready(&world, json!({})).await;
    let id = only(&world, "server").await.id;
    world.cloud.delete(Compute, &format!("/servers/{id}")).await;
    within(secs(60), async {
        for object in [&demo.server, &demo.machine] {
            let seen = until_degraded_by(object, &id).await;
            assert!(seen.is(READY, False) && seen.is(INSTANCE_READY, False));
            assert_eq!(seen.reason(READY), "InstanceDeleted");
            assert_eq!(seen.text("status.instanceState"), "DELETED");
        }
    })
    .await;

    world.operator.restart().await;
    demo.machine.stays(secs(3), "it is lost", |it| it.reason(READY) == "InstanceDeleted").await;
    assert_eq!(calls(&world, "POST", "/servers").len(), 1);
    assert!(demo.cluster.get().await.is_settled());
    delete_demo(&world).await;
}

#[tokio::test]
async fn p_6_a_lost_api_address_is_reported_and_no_other_is_allocated() {
    let world = watchful_world().await;
    let demo = Demo::ready(&world, json!({})).await;
    let address = only(&world, "floating-ip").await;
    world.cloud.delete(Network, &format!("/v2.0/floatingips/{}", address.id)).await;
    let seen = until_degraded_by(&demo.cluster, &address.name).await;
    assert!(says(&seen, "APIEndpointReady", False, &address.name) && seen.is(READY, False));
    demo.cluster.stays(secs(3), "it is reported", |it| it.is(DEGRADED, True)).await;
    assert_eq!(added(&world, "floating-ip").await, []);
    never_since_ready(&demo.machine, "not Ready", |it| !it.is(READY, True)).await;
    delete_demo(&world).await;
}

#[tokio::test]
async fn p_6_a_deleted_router_is_made_again_with_an_event() {
    let world = watchful_world().await;
    let cluster = world.cluster("demo", json!({})).await;
    let old = cluster.ready().await;
    let router = format!("/v2.0/routers/{}", old.text("status.router.id"));
    // Else the interface could be back before the router has gone.
    unavailable(&world, Network, "PUT", &format!("{router}/*"));
    let subnet = json!({"subnet_id": old.text("status.network.subnets.0.id")});
    world.cloud.update(Network, &format!("{router}/remove_router_interface"), subnet).await;
    world.cloud.delete(Network, &router).await;

    let is_new =
        |it: &Version| it.is_settled() && it.at("status.router") != old.at("status.router");
    let new = cluster.until("it has a new router", is_new).await;
    let id = new.text("status.router.id");
    assert_eq!(only(&world, "router").await.id, id);
    let ports = world.cloud.list(Network, &format!("/v2.0/ports?device_id={id}")).await;
    assert!(ports.iter().any(|port| port["network_id"] == *old.at("status.network.id")));
    until_events(&world, "SuccessfulCreateRouter", 2).await;
    delete_demo(&world).await;
}

#[tokio::test]
async fn p_6_a_deleted_rule_is_made_again_with_an_event() {
    let world = watchful_world().await;
    let cluster = world.cluster("demo", json!({})).await;
    cluster.ready().await;
    let [rule] = world.cloud.list(Network, API_RULES).await.try_into().unwrap();
    let path = format!("/v2.0/security-group-rules/{}", rule["id"].as_str().unwrap());
    world.cloud.delete(Network, &path).await;

    let is_back = async || world.cloud.list(Network, API_RULES).await.len() == 1;
    eventually("the rule to be back", is_back).await;
    // One for each of the two groups, and one for the repair.
    until_events(&world, "SuccessfulCreateSecurityGroupRule", 3).await;
    cluster.ready().await;
}

async fn until_events(world: &World, reason: &str, count: usize) {
    eventually(&format!("{count} events {reason}"), async || {
        world.list(Kind::Event).await.iter().filter(|it| it["reason"] == reason).count() == count
    })
    .await;
}

#[tokio::test]
async fn os_9_a_server_that_is_in_error_for_a_while_is_kept_and_recovers() {
    let world = watchful_world().await;
    let demo = Demo::ready(&world, json!({})).await;
    let id = only(&world, "server").await.id;
    world.simulator().clear_calls();
    world.simulator().set_server_status(&id, "ERROR", Some("Live migration failed")).unwrap();
    for object in [&demo.server, &demo.machine] {
        let seen = until_says(object, INSTANCE_READY, False, "ERROR: Live migration failed").await;
        assert_eq!(seen.text("status.instanceState"), "ERROR");
    }

    world.simulator().set_server_status(&id, "ACTIVE", None).unwrap();
    world.all_ready().await;
    assert_eq!(demo.machine.get().await.text("status.instanceID"), id);
    assert_no_writes(&world);
    let has_failed = |it: &Version| it["status"].to_string().contains("failureReason");
    never_since_ready(&demo.machine, "failed for good", has_failed).await;
}

#[tokio::test]
async fn os_10_a_rule_that_differs_only_in_its_description_is_kept() {
    let world = watchful_world().await;
    let name = format!("k8s-cluster-{}-demo-secgroup-controlplane", world.name);
    let body = json!({"security_group": {"name": name}});
    let group = world.cloud.create(Network, "/v2.0/security-groups", body).await;
    let body = json!({"security_group_rule": {
        "security_group_id": group["id"], "description": "worded by hand", "direction": "ingress",
        "ethertype": "IPv4", "protocol": "tcp", "port_range_min": 6443, "port_range_max": 6443,
    }});
    let rule = world.cloud.create(Network, "/v2.0/security-group-rules", body).await;

    let ready = world.cluster("demo", json!({})).await.ready().await;
    assert!(ready.is("SecurityGroupsReady", True));
    assert_eq!(*ready.at("status.controlPlaneSecurityGroup.id"), group["id"]);
    let ids: Vec<Value> =
        world.cloud.list(Network, API_RULES).await.iter().map(|it| it["id"].clone()).collect();
    assert_eq!(ids, [rule["id"].clone()]);

    world.simulator().clear_calls();
    let reads = || calls(&world, "GET", "/v2.0/security-groups").len();
    eventually("later passes", async || reads() >= 3).await;
    holds_for(secs(1), "nothing is written", async || world.cloud.writes().is_empty()).await;
}

#[tokio::test]
async fn a_machine_and_its_server_both_restore_their_pairs_on_one_port() {
    // Slow enough that both would read the port before either has written it.
    let world =
        World::builder().simulator(|it| it.latency = Duration::from_millis(300)).start().await;
    let api = json!({"managedVirtualIP": {}, "fixedIP": "10.6.0.10"});
    world.cluster("demo", json!({"apiServer": api})).await.ready().await;
    let own = json!({"ports": [{"allowedAddressPairs": [{"ipAddress": "10.99.0.1"}]}]});
    world.machine("demo", "cp-0", Role::ControlPlane, own).await.ready().await;
    let server = world.object(Kind::OpenStackServer, "cp-0").get().await;
    let port = format!("/v2.0/ports/{}", server.text("status.resources.ports.0.id"));

    world.operator.stop().await;
    world.cloud.update(Network, &port, json!({"port": {"allowed_address_pairs": []}})).await;
    world.simulator().clear_calls();
    world.operator.start().await;
    let writes = || calls(&world, "PUT", &port).iter().filter(|it| it.status.is_some()).count();
    eventually("both to write", async || writes() >= 2).await;
    let pairs = world.cloud.show(Network, &port).await["allowed_address_pairs"].clone();
    assert_eq!((pairs.as_array().unwrap().len(), writes()), (2, 2), "{pairs}");
}

//! Clouds that lack something, or keep something.

use plimsoll_core::Truth;
use plimsoll_lab::openstack::{Effect, Fault, Service};
use serde_json::json;

use super::{on_users_network, users_network};
use crate::harness::{Role, World, secs};

#[tokio::test]
async fn a_cloud_without_routers_serves_a_cluster_on_a_provider_network() {
    let builder = World::builder().simulator(|it| it.without_extensions = vec!["router".into()]);
    let world = builder.start().await;
    let (network, _) = users_network(&world, "provider").await;
    world.cluster("demo", on_users_network(&network, json!({}))).await.ready().await;
    world.machine("demo", "cp", Role::ControlPlane, json!({})).await.ready().await;
    world.delete_cluster("demo").await;
    assert_eq!(world.cloud.added().await.len(), 2, "only the user's network and subnet");
}

#[tokio::test]
async fn a_provider_without_health_monitors_is_asked_once() {
    let world = World::builder().sync_period(secs(1)).start().await;
    let fault = Fault::new(Service::LoadBalancer, "POST", "*/healthmonitors", Effect::Status(501));
    let refused = world.simulator().inject(fault);
    let cluster = world.cluster("demo", json!({"apiServer": {"managedLoadBalancer": {}}})).await;
    assert!(cluster.ready().await.message("APIEndpointReady").contains("no health monitors"));
    cluster.stays(secs(3), "settled", |it| it.is_settled()).await;
    assert_eq!(refused.hits(), 1);
}

#[tokio::test]
async fn a_listener_that_cannot_be_made_again_is_an_outage() {
    let world = World::builder().sync_period(secs(2)).start().await;
    let cluster = world.cluster("demo", json!({"apiServer": {"managedLoadBalancer": {}}})).await;
    cluster.ready().await;
    world.simulator().inject(Fault::new(
        Service::LoadBalancer,
        "POST",
        "*/listeners",
        Effect::Status(400),
    ));
    let id =
        world.cloud.list(Service::LoadBalancer, "/v2.0/lbaas/listeners").await[0]["id"].clone();
    let path = format!("/v2.0/lbaas/listeners/{}", id.as_str().unwrap());
    world.cloud.delete(Service::LoadBalancer, &path).await;
    let degraded = cluster.until_is("Degraded", Truth::True).await;
    assert!(degraded.is("Ready", Truth::False), "{}", degraded.message("Degraded"));
}

#[tokio::test]
async fn a_soft_deleted_server_does_not_hold_up_its_machine() {
    let world = World::builder().sync_period(secs(2)).start().await;
    world.cluster("demo", json!({})).await;
    let machine =
        world.machine("demo", "node", Role::Worker, json!({"rootVolume": {"sizeGiB": 20}})).await;
    let id = machine.ready().await.text("status.instanceID").to_owned();
    world.simulator().set_server_status(&id, "SOFT_DELETED", None).unwrap();
    machine.until_is("Degraded", Truth::True).await;
    world.delete_machine("node").await;
    assert_eq!(world.cloud.list(Service::Volume, "/volumes/detail").await[0]["status"], "in-use");
}

#[tokio::test]
async fn a_tag_that_is_dropped_during_a_migration_goes_afterwards() {
    let world = World::builder().sync_period(secs(2)).start().await;
    world.cluster("demo", json!({})).await;
    let machine = world.machine("demo", "node", Role::Worker, json!({"tags": ["old"]})).await;
    let id = machine.ready().await.text("status.instanceID").to_owned();
    world.simulator().set_server_status(&id, "MIGRATING", None).unwrap();
    machine.until("the migration", |it| it.at("status.instanceState") == "MIGRATING").await;
    machine.patch(json!({"spec": {"tags": null}})).await;
    let waiting = machine.until("the wait", |it| it.message("Progressing").contains("tags")).await;
    assert!(waiting.is("Ready", Truth::True));

    world.simulator().set_server_status(&id, "ACTIVE", None).unwrap();
    machine.ready().await;
    assert_eq!(
        world.cloud.show(Service::Compute, &format!("/servers/{id}")).await["tags"],
        json!([])
    );
}

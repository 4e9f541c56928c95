//! Moves, externally managed clusters and the watch filter.

use kube::api::Patch;
use plimsoll_core::Truth::False;
use plimsoll_core::condition::READY;
use plimsoll_lab::openstack::Service::Network;
use serde_json::json;

use super::{move_objects, our_objects, set_paused};
use crate::harness::{Kind, Role, World, eventually, holds_for, secs};

async fn moved_world() -> World {
    let world = World::start().await;
    let bastion = json!({"bastion": {"enabled": true, "spec": world.machine_spec(json!({}))}});
    world.cluster("demo", bastion).await;
    world.machine("demo", "demo-0", Role::ControlPlane, json!({})).await.ready().await;
    world.all_ready().await;
    world.simulator().clear_calls();
    move_objects(&world, "demo").await;
    assert!(world.cloud.writes().is_empty(), "the source's deletions reached the cloud");
    world
}

#[tokio::test]
async fn os_4_a_moved_cluster_finds_its_resources_and_creates_none() {
    let world = moved_world().await;
    set_paused(&world, "demo", false).await;
    world.all_ready().await;

    assert!(world.cloud.writes().is_empty(), "{:#?}", world.cloud.writes());
    let cluster = world.object(Kind::OpenStackCluster, "demo").get().await;
    for fact in ["network.id", "router.id", "bastion.id", "bastion.floatingIP"] {
        assert!(cluster.at(&format!("status.{fact}")).is_string(), "{fact}");
    }
    let history = world.object(Kind::OpenStackMachine, "demo-0").history().await;
    let uid = history.last().unwrap().at("metadata.uid");
    assert!(!history.iter().any(|it| it.at("metadata.uid") == uid && it.is(READY, False)));
}

#[tokio::test]
async fn os_4_a_moved_cluster_that_is_deleted_at_once_leaves_nothing() {
    let world = moved_world().await;
    for object in our_objects(&world).await {
        if object.kind != Kind::OpenStackServer {
            object.delete().await;
        }
    }
    world.object(Kind::Cluster, "demo").delete().await;
    set_paused(&world, "demo", false).await;
    world.object(Kind::Cluster, "demo").gone().await;
    assert!(our_objects(&world).await.is_empty());
    world.cloud.assert_as_before().await;
}

#[tokio::test]
async fn an_address_pair_is_still_known_as_ours_without_status() {
    let world = World::start().await;
    world.cluster("demo", json!({})).await;
    let ports = json!({"ports": [{"allowedAddressPairs": [{"ipAddress": "10.6.0.200"}]}]});
    let machine = world.machine("demo", "demo-0", Role::Worker, ports).await;
    machine.ready().await;
    let pairs = async || {
        let ports = world.cloud.list(Network, "/v2.0/ports?name=demo-0-0").await;
        ports[0]["allowed_address_pairs"].as_array().unwrap().len()
    };
    assert_eq!(pairs().await, 1);

    move_objects(&world, "demo").await;
    machine.patch(json!({"spec": {"ports": [{}]}})).await;
    world.object(Kind::OpenStackServer, "demo-0").patch(without_pairs(&world).await).await;
    set_paused(&world, "demo", false).await;
    eventually("the pair to go", async || pairs().await == 0).await;
}

/// As the machine would patch its server, but before that has had a pass.
async fn without_pairs(world: &World) -> serde_json::Value {
    let server = world.object(Kind::OpenStackServer, "demo-0").get().await;
    let mut ports = server.at("spec.ports").clone();
    ports[0].as_object_mut().unwrap().remove("allowedAddressPairs");
    json!({"spec": {"ports": ports}})
}

#[tokio::test]
async fn an_externally_managed_cluster_is_left_alone_and_its_machines_are_not() {
    let world = World::start().await;
    let network =
        world.cloud.create(Network, "/v2.0/networks", json!({"network": {"name": "n"}})).await;
    let subnet = json!({"network_id": network["id"], "cidr": "10.9.0.0/24", "ip_version": 4});
    world.cloud.create(Network, "/v2.0/subnets", json!({"subnet": subnet})).await;
    let before = world.cloud.added().await;

    let body = json!({
        "metadata": {"annotations": {"cluster.x-k8s.io/managed-by": "terraform"}},
        "spec": {
            "identityRef": world.identity(),
            "controlPlaneEndpoint": {"host": "api.example.com", "port": 6443},
        },
    });
    let cluster = world.apply(Kind::OpenStackCluster, "demo", body).await;
    let status = json!({
        "initialization": {"provisioned": true}, "network": {"id": network["id"], "name": "n"},
    });
    let patch = Patch::Merge(json!({"status": status}));
    cluster.api.patch_status("demo", &Default::default(), &patch).await.unwrap();
    let reference = json!({
        "apiGroup": "infrastructure.cluster.x-k8s.io", "kind": "OpenStackCluster", "name": "demo",
    });
    world.apply(Kind::Cluster, "demo", json!({"spec": {"infrastructureRef": reference}})).await;

    world.machine("demo", "demo-0", Role::ControlPlane, json!({})).await.ready().await;
    assert_eq!(cluster.get().await["status"], status);
    world.delete_cluster("demo").await;
    assert!(
        !world.kubernetes_writes().iter().any(|it| it.resource.starts_with("openstackclusters"))
    );
    assert_eq!(world.cloud.added().await, before);
}

#[tokio::test]
async fn an_object_outside_the_watch_filter_waits_until_it_is_labelled() {
    const FILTER: &str = "cluster.x-k8s.io/watch-filter";
    let world = World::builder().flag("--watch-filter=blue").start().await;
    let cluster = world.cluster("demo", json!({})).await;
    cluster.patch(json!({"metadata": {"labels": {FILTER: "green"}}})).await;
    holds_for(secs(2), "it is ignored", async || {
        world.simulator().calls().is_empty() && cluster.get().await["status"].is_null()
    })
    .await;
    cluster.patch(json!({"metadata": {"labels": {FILTER: "blue"}}})).await;
    cluster.ready().await;
}

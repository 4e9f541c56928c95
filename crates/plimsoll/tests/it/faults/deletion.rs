//! Deletion finishes from whatever state it finds, and says what it waits for.

use std::io::Write;

use k8s_openapi::api::core::v1::Namespace;
use kube::Api;
use plimsoll_core::Truth::{False, True};
use plimsoll_core::condition::{DELETING, READY};
use plimsoll_lab::openstack::Service::{Image, Network};
use serde_json::json;

use super::support::*;
use crate::harness::{CREDENTIALS, Kind, Role, World, eventually, merged, secs};

async fn delete_with_unresolved_bastion(matches: usize, cause: &str) {
    let world = World::start().await;
    for _ in 0..matches {
        world.simulator().add_image("jump", &[]);
    }
    let cluster = world.cluster("demo", with_bastion(&world, named("image", "jump"))).await;
    let seen = until_degraded_by(&cluster, cause).await;
    assert!(says(&seen, BASTION_READY, False, "jump") && seen.is(READY, True));

    // A new process has no earlier lookup to fall back on.
    world.operator.stop().await;
    cluster.delete().await;
    world.simulator().clear_calls();
    world.operator.start().await;
    cluster.gone().await;
    world.cloud.assert_as_before().await;
    let mut lookups = world.simulator().calls();
    lookups.retain(|call| call.service == Image || call.path.starts_with("/flavors"));
    assert!(lookups.is_empty(), "{lookups:#?}");
}

#[tokio::test]
async fn os_1_a_bastion_image_without_a_match_does_not_hold_up_deletion() {
    delete_with_unresolved_bastion(0, "no image").await;
}

#[tokio::test]
async fn os_1_a_bastion_image_with_two_matches_does_not_hold_up_deletion() {
    delete_with_unresolved_bastion(2, "2 images").await;
}

#[tokio::test]
async fn os_6_servers_that_find_no_host_leave_no_port_behind() {
    let world = World::start().await;
    world.cluster("demo", json!({})).await.ready().await;
    let clusters_own = world.cloud.added().await;
    world.simulator().fail_new_servers(true);
    for round in 0..5 {
        let name = format!("demo-{round}");
        let machine = world.machine("demo", &name, Role::Worker, json!({})).await;
        until_degraded_by(&machine, "No valid host").await;
        assert!(added(&world, "port").await.iter().any(|port| port.name.starts_with(&name)));
        world.delete_machine(&name).await;
        assert_eq!(world.cloud.added().await, clusters_own);
    }
    delete_demo(&world).await;
}

#[tokio::test]
async fn p_8_a_deleted_namespace_keeps_its_secret_until_the_cloud_is_clean() {
    let world = World::start().await;
    if !world.control_plane.has_controller_manager() {
        // Written directly, since the test harness hides what `eprintln!` prints.
        return writeln!(std::io::stderr(), "skipped: no kube-controller-manager").unwrap();
    }
    let spec = merged(with_balancer(), with_bastion(&world, json!({})));
    let demo = Demo::ready(&world, spec).await;
    let last_step = unavailable(&world, Network, "DELETE", "/v2.0/networks/*");
    let namespaces = Api::<Namespace>::all(world.client.clone());
    namespaces.delete(&world.name, &Default::default()).await.unwrap();

    until_says(&demo.cluster, DELETING, True, "503").await;
    let secret = world.object(Kind::Secret, CREDENTIALS);
    secret
        .until("its deletion is asked", |it| it.at("metadata.deletionTimestamp").is_string())
        .await;
    // The new process can only go on if the Secret is really still there.
    world.operator.restart().await;
    until_hit(&last_step, last_step.hits() + 1).await;
    last_step.clear();
    let is_gone = async || namespaces.get_opt(&world.name).await.unwrap().is_none();
    eventually("the namespace to go", is_gone).await;
    world.cloud.assert_as_before().await;
}

#[tokio::test]
async fn a_foreign_port_blocks_deletion_by_name_and_is_not_touched() {
    let world = World::start().await;
    let cluster = world.cluster("demo", json!({})).await;
    let network = cluster.ready().await.at("status.network.id").clone();
    let body = json!({"port": {"name": "visitor", "network_id": network}});
    let port = world.cloud.create(Network, "/v2.0/ports", body).await;
    let path = format!("/v2.0/ports/{}", port["id"].as_str().unwrap());

    world.object(Kind::Cluster, "demo").delete().await;
    until_says(&cluster, DELETING, True, "visitor").await;
    cluster.stays(secs(3), "it names the port", |it| says(it, DELETING, True, "visitor")).await;
    assert_eq!(world.cloud.show(Network, &path).await, port);

    world.cloud.delete(Network, &path).await;
    cluster.gone().await;
    world.cloud.assert_as_before().await;
}

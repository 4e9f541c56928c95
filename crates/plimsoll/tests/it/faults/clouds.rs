//! Clouds that differ from the usual one.

use plimsoll_core::Truth::False;
use plimsoll_core::condition::{DEGRADED, READY};
use plimsoll_lab::openstack::Service;
use serde_json::json;

use super::support::*;
use crate::harness::{Role, World, eventually, holds_for, merged, secs};

#[tokio::test]
async fn os_11_a_missing_volume_service_troubles_only_the_machine_that_needs_it() {
    let without_cinder =
        World::builder().simulator(|it| it.without_services = vec![Service::Volume]);
    let world = without_cinder.start().await;
    let demo = Demo::ready(&world, json!({})).await;
    let needy = world.machine("demo", "demo-1", Role::Worker, with_root_volume()).await;
    let seen = needy.until("it fails", |it| it.reason(DEGRADED) == "ServiceNotOffered").await;
    assert!(says(&seen, READY, False, "volume"), "{:#}", *seen);
    assert_eq!(only(&world, "server").await.name, "demo-0");
    for object in demo.all() {
        never_since_ready(object, "unsettled", |it| !it.is_settled()).await;
    }
    delete_demo(&world).await;
}

/// Glance does the filtering, so a match lies on page three only if there are five.
#[tokio::test]
async fn os_12_every_page_of_images_is_read_and_no_more() {
    let world = World::builder().simulator(|it| it.page_size = 2).start().await;
    for index in 0..5 {
        world.simulator().add_image(&format!("node-{index}"), &["node"]);
    }
    let by_tag = json!({"image": {"filter": {"name": null, "tags": ["node"]}}});
    let demo = Demo::apply(&world, json!({}), by_tag).await;
    until_degraded_by(&demo.machine, "5 images").await;
    assert_eq!(calls(&world, "GET", "/v2/images").len(), 3);

    let oldest = world.machine("demo", "demo-1", Role::Worker, named("image", "node-0")).await;
    oldest.ready().await;
}

#[tokio::test]
async fn os_12_every_service_is_read_to_its_last_page() {
    let world = World::builder().simulator(|it| it.page_size = 1).start().await;
    for name in ["other", "demo"] {
        world.cluster(name, with_balancer()).await;
        let spec = merged(with_root_volume(), named("flavor", "m1.medium"));
        world.machine(name, &format!("{name}-0"), Role::ControlPlane, spec).await;
    }
    world.all_ready().await;

    // A new process knows only what it lists, and would make again what it missed.
    world.simulator().clear_calls();
    world.operator.restart().await;
    let is_paged = |service| {
        let calls = world.simulator().calls();
        calls.iter().any(|call| call.service == service && call.query.contains("marker="))
    };
    let services = [Service::Network, Service::Compute, Service::LoadBalancer];
    eventually("second pages", async || services.into_iter().all(is_paged)).await;
    holds_for(secs(2), "nothing is written", async || world.cloud.writes().is_empty()).await;
    world.delete_cluster("other").await;
    delete_demo(&world).await;
    assert!(is_paged(Service::Volume));
}

//! The API's address and load balancer.

use plimsoll_core::Truth::{False, True};
use plimsoll_core::condition::READY;
use serde_json::json;

use super::support::*;
use crate::harness::{Role, World, eventually, secs};

const INGRESS_READY: &str = "APIServerIngressReady";

#[tokio::test]
async fn p_12_an_api_address_that_no_machine_holds_is_released() {
    let world = World::start().await;
    let ready = world.cluster("demo", json!({})).await.ready().await;
    assert_eq!(only(&world, "floating-ip").await.name, ready.text(API_HOST));
    assert_eq!(holder_of(&world, ready.text(API_HOST)).await, None);
    delete_demo(&world).await;
}

#[tokio::test]
async fn p_13_the_api_address_outlives_the_only_machine_and_moves_to_the_next() {
    let world = World::start().await;
    Demo::ready(&world, json!({})).await;
    let address = only(&world, "floating-ip").await;
    let holder = async || holder_of(&world, &address.name).await;
    assert_eq!(holder().await, Some(only(&world, "server").await.id));

    // First with a gap between the machines, then with an overlap, as in a rolling update.
    world.delete_machine("demo-0").await;
    assert_eq!(only(&world, "floating-ip").await, address);
    let second = world.machine("demo", "demo-1", Role::ControlPlane, json!({})).await.ready().await;
    let third = world.machine("demo", "demo-2", Role::ControlPlane, json!({})).await.ready().await;
    assert_eq!(holder().await.as_deref(), Some(second.text("status.instanceID")));
    world.delete_machine("demo-1").await;
    let has_moved = async || holder().await.as_deref() == Some(third.text("status.instanceID"));
    without_a_timer(eventually("the address to move", has_moved)).await;

    assert_eq!(only(&world, "floating-ip").await, address);
    delete_demo(&world).await;
}

#[tokio::test]
async fn os_3_a_machine_does_not_serve_the_api_until_its_member_is_active() {
    let world = World::start().await;
    world.simulator().hold_new_members(true);
    let Demo { machine, .. } = Demo::apply(&world, with_balancer(), json!({})).await;
    let is_held = |it: &_| says(it, INGRESS_READY, False, "member") && it.is(READY, False);
    let seen = machine.until("it waits for its member", is_held).await;
    assert!(seen.message(INGRESS_READY).contains("PENDING_CREATE"));
    machine.stays(secs(3), "it waits for its member", is_held).await;
    assert!(!machine.history().await.iter().any(|it| it.is(INGRESS_READY, True)));

    world.simulator().hold_new_members(false);
    assert!(machine.ready().await.is(INGRESS_READY, True));
    only(&world, "member").await;
    delete_demo(&world).await;
}

#[tokio::test]
async fn os_7_a_load_balancer_in_error_is_named_and_costs_one_address() {
    let world = World::builder().sync_period(secs(1) / 4).start().await;
    world.simulator().fail_load_balancers(true);
    let cluster = world.cluster("demo", with_balancer()).await;
    until_says(&cluster, "APIEndpointReady", False, "kubeapi is ERROR").await;
    let reads = || calls(&world, "GET", "/v2.0/lbaas/loadbalancers").len();
    let earlier = reads();
    eventually("20 more passes", async || reads() >= earlier + 20).await;

    assert!(says(&cluster.get().await, READY, False, "kubeapi is ERROR"));
    assert!(calls(&world, "POST", "/v2.0/floatingips").len() <= 1);
    only(&world, "load-balancer").await;
    delete_demo(&world).await;
}

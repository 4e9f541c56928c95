//! A cloud that fails for a moment, for long, or asks for a pause.

use plimsoll_core::Condition;
use plimsoll_core::Truth::{False, True, Unknown};
use plimsoll_core::condition::{DEGRADED, READY, RETRYING};
use plimsoll_lab::openstack::Service::{self, Compute, Identity, Network};
use plimsoll_lab::openstack::{Effect, Injected};
use serde_json::json;

use super::support::*;
use crate::harness::{Version, World, secs};

#[tokio::test]
async fn p_9_a_server_create_that_gets_503_is_tried_again() {
    let world = World::start().await;
    let fault = once(&world, (Compute, "POST", "/servers"), Effect::Status(503));
    let demo = Demo::ready(&world, json!({})).await;
    assert_eq!(fault.hits(), 1);
    assert_eq!(only(&world, "server").await.id, demo.machine.get().await.text("status.instanceID"));
    let history = demo.server.history().await;
    assert!(history.iter().any(|it| says(it, RETRYING, True, "503")));
    assert!(!history.iter().any(|it| it.is(DEGRADED, True)));
    delete_demo(&world).await;
}

#[tokio::test]
async fn p_10_ready_holds_when_any_one_read_gets_503() {
    let world = watchful_world().await;
    let demo = Demo::ready(&world, json!({})).await;
    world.simulator().clear_calls();
    for collection in ["networks", "subnets", "routers", "ports", "floatingips", "security-groups"]
    {
        let path = format!("/v2.0/{collection}");
        until_hit(&once(&world, (Network, "GET", &path), Effect::Status(503)), 1).await;
        world.all_ready().await;
    }
    assert!(demo.cluster.history().await.iter().any(|it| says(it, RETRYING, True, "503")));
    let wavers = |it: &Version| {
        let is_down = |it: &Condition| it.kind.ends_with(READY) && it.status != True;
        it.conditions().iter().any(is_down) || it.is(DEGRADED, True)
    };
    for object in demo.all() {
        never_since_ready(object, "not wholly ready", wavers).await;
    }
    assert_no_writes(&world);
}

async fn outlast_the_window(services: &[Service]) {
    let world = World::builder().sync_period(secs(1)).failure_window(secs(5)).start().await;
    let demo = Demo::ready(&world, json!({})).await;
    world.simulator().clear_calls();
    let outage: Vec<_> = services.iter().map(|it| unavailable(&world, *it, "*", "*")).collect();

    let is_out = |it: &Version| says(it, DEGRADED, True, "503") && it.is(READY, Unknown);
    let opened = |it: &Version| it.condition(RETRYING).unwrap().last_transition_time;
    let mut openings = Vec::new();
    for object in demo.all() {
        openings.push(opened(&object.until("the window has passed", is_out).await));
        let is_quiet = |it: &Version| {
            says(it, RETRYING, True, "503") && it.is(READY, True) && it.is(DEGRADED, False)
        };
        assert!(object.history().await.iter().any(is_quiet));
    }

    world.operator.restart().await;
    for (object, opening) in demo.all().into_iter().zip(openings) {
        object.stays(secs(1), "the outage stands", |it| is_out(it) && opened(it) == opening).await;
    }

    outage.iter().for_each(Injected::clear);
    world.all_ready().await;
    for object in demo.all() {
        never_since_ready(object, "False", |it| {
            it.conditions().iter().any(|it| it.kind.ends_with(READY) && it.status == False)
        })
        .await;
    }
    assert_no_writes(&world);
}

#[tokio::test]
async fn a_long_outage_of_neutron_and_nova_gives_unknown_across_a_restart_and_clears() {
    outlast_the_window(&[Network, Compute]).await;
}

#[tokio::test]
async fn a_long_outage_of_keystone_too_gives_unknown_across_a_restart_and_clears() {
    outlast_the_window(&[Network, Compute, Identity]).await;
}

#[tokio::test]
async fn retry_after_is_obeyed_whatever_else_prompts_a_pass() {
    let world = World::start().await;
    let cluster = world.cluster("demo", json!({})).await;
    cluster.ready().await;
    world.simulator().clear_calls();
    let pause = Effect::RetryAfter { status: 429, seconds: 5 };
    let fault = once(&world, (Network, "PUT", "/v2.0/subnets/*"), pause);
    let subnets = json!([{"cidr": "10.6.0.0/24", "dnsNameservers": ["192.0.2.53"]}]);
    cluster.patch(json!({"spec": {"managedSubnets": subnets}})).await;
    until_hit(&fault, 1).await;
    until_says(&cluster, RETRYING, True, "429").await;
    nudge(&cluster).await;
    cluster.ready().await;

    let mut calls = world.simulator().calls().into_iter().filter(|call| call.service == Network);
    let refused = calls.find(|call| call.status == Some(429)).unwrap();
    let next = calls.next().unwrap();
    assert!(next.at - refused.at >= secs(5), "{next:?} came after {:?}", next.at - refused.at);
    let alarms = |it: &Version| !it.is(READY, True) || it.is(DEGRADED, True);
    never_since_ready(&cluster, "marked as failed", alarms).await;
}

//! An apiserver that goes away, and a part of Azure that hangs.

use plimsoll_core::Truth::True;
use plimsoll_core::condition::{READY, RETRYING};
use plimsoll_lab::azure::{Effect, Fault};
use plimsoll_lab::openstack::Service::Network;
use serde_json::json;

use crate::azure::harness as azure;
use crate::harness::{Role, World, eventually, secs};

#[tokio::test]
async fn the_same_process_goes_on_after_the_apiserver_restarts() {
    let builder = World::builder().own_control_plane(str::to_owned).sync_period(secs(1));
    let world = builder.without_operator().await;
    world.operator.set_flag("--leader-elect", true);
    world.operator.set_flag("--leader-elect-lease-duration", "4m");
    world.operator.set_flag("--leader-elect-renew-deadline", "3m");
    world.operator.start().await;
    let cluster = world.cluster("demo", json!({})).await;
    let machine = world.machine("demo", "demo-0", Role::Worker, json!({})).await;
    machine.ready().await;
    let settled = machine.history().await.len();

    assert!(!world.operator.lacks_a_right());
    world.witness.allow_gaps();
    world.control_plane.kill_apiserver();
    let rules = async || world.cloud.list(Network, "/v2.0/security-group-rules").await;
    let before = rules().await;
    let rule = before.iter().find(|it| it["protocol"] == "tcp").unwrap()["id"].as_str().unwrap();
    world.cloud.delete(Network, &format!("/v2.0/security-group-rules/{rule}")).await;
    eventually("a repair without the apiserver", async || rules().await.len() == before.len())
        .await;
    world.control_plane.start_apiserver().await.unwrap();

    cluster.patch(json!({"spec": {"tags": ["new"]}})).await;
    world.machine("demo", "demo-1", Role::Worker, json!({})).await.ready().await;
    world.operator.excuse_refusals_so_far();
    assert_eq!(*cluster.ready().await.at("status.network.tags"), json!(["new"]));
    assert!(machine.history().await[settled..].iter().all(|it| it.is(READY, True)));
    world.delete_cluster("demo").await;
    world.cloud.assert_as_before().await;
}

#[tokio::test]
async fn a_subscription_that_hangs_does_not_stall_another_of_the_same_identity() {
    const HUNG: &str = "00000000-0000-0000-0000-00000000dead";
    /// As many as may be in flight.
    const CALLS: usize = 16;
    let world = azure::World::builder().flag("--azurecluster-concurrency=4").start().await;
    let healthy = world.cluster("demo", json!({})).await;
    healthy.ready().await;
    world.simulator().add_subscription(HUNG);
    let hang = world.simulator().inject(Fault::new("*", &format!("*/{HUNG}/*"), Effect::Hang));
    let mut stuck = Vec::new();
    for number in 0..CALLS {
        stuck.push(world.cluster(&format!("s{number}"), json!({"subscriptionID": HUNG})).await);
    }
    eventually("the calls to hang", async || hang.hits() >= CALLS).await;

    healthy.patch(json!({"spec": {"additionalTags": {"team": "new"}}})).await;
    healthy.ready().await;
    let network = world.cloud.get("demo", "Microsoft.Network/virtualNetworks/demo-vnet").await;
    assert_eq!(network["tags"]["team"], "new");
    for cluster in &stuck {
        assert!(!cluster.get().await.is(RETRYING, True), "it had to time out first");
    }
}

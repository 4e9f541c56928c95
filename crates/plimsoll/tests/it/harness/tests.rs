//! The checks that nobody asks for must be able to fail.

use kube::api::Patch;
use plimsoll_lab::openstack::Service;
use serde_json::{Value, json};

use super::{Provider, World, world};

/// Plays an operator that writes `status`, and ends the test at once.
pub(crate) async fn end_with_status<P: Provider>(world: world::World<P>, status: Value) {
    let spec = json!({"spec": world.cluster_spec(json!({}))});
    let cluster = world.apply(P::KINDS[0], "demo", spec).await;
    let patch = Patch::Merge(json!({"status": status}));
    cluster.api.patch_status("demo", &Default::default(), &patch).await.unwrap();
}

#[tokio::test]
#[should_panic(expected = "rule 2: Ready lacks the latch")]
async fn an_untrue_status_fails_the_test() {
    let ready = json!({
        "type": "Ready", "status": "True", "reason": "Ready", "message": "",
        "lastTransitionTime": "2026-01-01T00:00:00Z", "observedGeneration": 1,
    });
    end_with_status(World::builder().without_operator().await, json!({"conditions": [ready]}))
        .await;
}

#[tokio::test]
#[should_panic(expected = "the reference, which lacks \"Unheard\"")]
async fn a_reason_that_the_reference_lacks_fails_the_test() {
    let retrying = json!({
        "type": "Retrying", "status": "True", "reason": "Unheard", "message": "a: b",
        "lastTransitionTime": "2026-01-01T00:00:00Z", "observedGeneration": 1,
    });
    end_with_status(World::builder().without_operator().await, json!({"conditions": [retrying]}))
        .await;
}

#[tokio::test]
#[should_panic(expected = "a secret is in a status")]
async fn a_password_in_a_status_fails_the_test() {
    let world = World::builder().without_operator().await;
    world.set_credentials("other", "clouds: {a: {auth: {password: swordfish}}}").await;
    end_with_status(world, json!({"network": {"id": "swordfish"}})).await;
}

#[tokio::test]
#[should_panic(expected = "a leak, or a loss")]
async fn a_leftover_is_noticed() {
    let world = World::builder().without_operator().await;
    world.cloud.create(Service::Network, "/v2.0/networks", json!({"network": {}})).await;
    world.cloud.assert_as_before().await;
}

//! Clusters and machines from creation to deletion.

use serde_json::json;

use crate::harness::{Role, World};

#[tokio::test]
async fn a_cluster_with_a_machine_comes_and_goes() {
    let world = World::start().await;
    world.cluster("demo", json!({})).await.ready().await;
    world.machine("demo", "demo-0", Role::ControlPlane, json!({})).await.ready().await;
    assert!(world.cloud.added().await.iter().any(|item| item.kind == "server"));
    world.delete_cluster("demo").await;
    world.cloud.assert_as_before().await;
}

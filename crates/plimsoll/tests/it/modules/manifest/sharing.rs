//! Objects that more than one module has, or that were there before any.

use serde_json::json;

use crate::harness::{holds_for, merged, secs};
use crate::modules::harness::{MANAGED_BY, World, in_state, saying, states};

#[tokio::test]
async fn ky_4_removing_one_module_takes_nothing_that_another_uses() {
    let world = World::start().await;
    let system = world.item("v1", "Namespace", "kyma-system", json!({}));
    let neighbour =
        merged(world.config(&world.name), json!({"metadata": {"namespace": "kyma-system"}}));
    let used =
        [system, world.namespace(), world.config("shared"), world.crd("Widget", "Namespaced")];
    let first =
        world.install("first", &[&used[..], &[world.config("own")]].concat(), json!({})).await;
    in_state(&first, "Ready").await;
    let objects = [
        world.config("shared"),
        neighbour,
        world.widget("a"),
        world.workload("Deployment", "second", "app:1"),
    ];
    let second = world.install("second", &objects, json!({})).await;
    in_state(&second, "Ready").await;
    let shared = world.live(&objects[0]);
    let settled = shared.get().await;
    holds_for(secs(1), "no fight", async || shared.get().await == settled).await;

    first.delete().await;
    first.gone().await;
    world.assert_gone(&[world.config("own")]).await;
    world.assert_intact(&used).await;
    shared
        .until("handed over", |it| {
            it.at("metadata.labels")["app.kubernetes.io/component"] == "second"
        })
        .await;
    assert_eq!(states(&second).await, ["Processing", "Ready"]);
    second.delete().await;
    second.gone().await;
    world.assert_gone(&objects).await;
    world.assert_intact(&used[..1]).await;
}

#[tokio::test]
async fn modules_that_go_together_leave_nothing_to_each_other() {
    let world = World::start().await;
    let objects = [world.namespace(), world.config("shared")];
    let mut manifests = Vec::new();
    for name in ["one", "two", "three"] {
        manifests.push(
            world.install(name, &[&objects[..], &[world.config(name)]].concat(), json!({})).await,
        );
        in_state(manifests.last().unwrap(), "Ready").await;
    }
    world.operator.stop().await;
    for manifest in &manifests {
        manifest.delete().await;
    }
    world.operator.start().await;
    for manifest in &manifests {
        manifest.gone().await;
    }
    world.assert_gone(&objects).await;
}

#[tokio::test]
async fn what_was_there_before_a_module_outlives_it() {
    let world = World::start().await;
    let theirs = [world.namespace(), world.config("theirs")];
    for object in &theirs {
        world.make(object).await;
    }
    let manifest =
        world.install("widgets", &[&theirs[..], &[world.config("ours")]].concat(), json!({})).await;
    in_state(&manifest, "Ready").await;
    manifest.delete().await;
    manifest.gone().await;
    world.assert_gone(&[world.config("ours")]).await;
    world.assert_intact(&theirs).await;
    assert!(world.live(&theirs[1]).get().await.at("metadata.labels")[MANAGED_BY].is_null());
}

#[tokio::test]
async fn a_default_resource_that_the_user_made_is_never_deleted() {
    let world = World::start().await;
    for object in [world.namespace(), world.crd("Widget", "Namespaced"), world.widget("default")] {
        world.make(&object).await;
    }
    let manifest = world.widgets().await;
    manifest.delete().await;
    saying(&manifest, "Deleting", "waiting for someone to delete Widget").await;
    world.assert_intact(&[world.widget("default")]).await;
}

#[tokio::test]
async fn a_removal_spares_what_an_unmanaged_module_needs_but_not_what_only_lost_its_marks() {
    let world = World::start().await;
    let host = world.install("host", &[world.namespace(), world.config("own")], json!({})).await;
    in_state(&host, "Ready").await;
    let guest = world.install("guest", &[world.config("guest")], json!({})).await;
    in_state(&guest, "Ready").await;
    let unmanaged = json!({"operator.kyma-project.io/is-unmanaged": "true"});
    guest.patch(json!({"metadata": {"annotations": unmanaged}})).await;
    guest.gone().await;
    let own = world.live(&world.config("own"));
    own.patch(json!({"metadata": {"annotations": null, "labels": null}})).await;
    own.until("marked again", |it| !it.at("metadata.labels").is_null()).await;

    host.delete().await;
    host.gone().await;
    world.assert_intact(&[world.namespace(), world.config("guest")]).await;
    world.assert_gone(&[world.config("own")]).await;
}

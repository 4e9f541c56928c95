//! Removing a module, and what may hold that up.

use plimsoll_core::Truth::{False, True};
use plimsoll_lab::registry::Fault;
use serde_json::json;

use super::{HOLD, KYMA, finalizers, inventory};
use crate::harness::{Version, eventually, merged, secs};
use crate::modules::harness::{MANAGED_BY, SHORT, World, in_state, saying, states};

#[tokio::test]
async fn a_new_process_removes_a_module_in_order_without_the_registry() {
    let world = World::start().await;
    let manifest = world.widgets().await;
    world.operator.stop().await;
    world.registry.set_fault(Some(Fault::Status(503)));
    let reads = world.registry.reads();
    manifest.delete().await;
    world.operator.start().await;
    manifest.gone().await;

    world.assert_gone(&world.module()).await;
    assert_eq!(world.registry.reads(), reads);
    let mut deleted = world.done_to("delete");
    deleted[1..3].sort();
    let order = "widgets configmaps secrets customresourcedefinitions deployments roles namespaces";
    assert_eq!(deleted.join(" "), order);
    assert_eq!(states(&manifest).await, ["Processing", "Ready", "Deleting"]);
}

#[tokio::test]
async fn ky_1_the_operator_stays_and_can_be_upgraded_until_its_default_resource_is_gone() {
    let world = World::start().await;
    let (manifest, resource) = (world.widgets().await, world.live(&world.widget("default")));
    resource.patch(finalizers(&[HOLD])).await;
    manifest.delete().await;
    let blocked = saying(&manifest, "Deleting", &format!("/default (held by {HOLD})")).await;
    assert!(blocked.is("Installation", False));
    world.assert_intact(&world.module()).await;

    let mut newer = world.module();
    let old = std::mem::replace(&mut newer[0], world.workload("Deployment", "newer", "app:2"));
    manifest.patch(world.layer(&newer).await).await;
    world.live(&old).gone().await;
    world.assert_intact(&newer).await;

    // Nor can a release that cannot be pulled hold the deletion up.
    manifest
        .patch(json!({"spec": {"install": {"source": {"ref": format!("sha256:{:064}", 0)}}}}))
        .await;
    manifest.until_is("Degraded", True).await;
    resource.patch(finalizers(&[])).await;
    manifest.gone().await;
    world.assert_gone(&newer).await;
    assert_eq!(states(&manifest).await, ["Processing", "Ready", "Deleting"]);
}

#[tokio::test]
async fn users_resources_block_a_deletion_under_either_policy_and_in_either_scope() {
    let run = async |policy: &str, scope: &str| {
        let world = World::start().await;
        let widget = |name, namespace: &str| {
            let namespace = Some(namespace).filter(|_| scope == "Namespaced");
            merged(world.widget(name), json!({"metadata": {"namespace": namespace}}))
        };
        let objects = [
            world.workload("Deployment", "manager", "app:1"),
            world.crd("Widget", scope),
            world.namespace(),
        ];
        let spec = json!({"resource": world.widget("default"), "customResourcePolicy": policy});
        let manifest = world.install("widgets", &objects, spec).await;
        in_state(&manifest, "Ready").await;
        let default = widget("default", &world.name);
        assert_eq!(world.live(&default).find().await.is_some(), policy != "Ignore");
        let last = if policy == "Ignore" { default } else { widget("last", &world.name) };
        let (first, last) =
            (world.make(&widget("another", "default")).await, world.make(&last).await);

        manifest.delete().await;
        saying(&manifest, "Deleting", "another").await;
        first.delete().await;
        let names_last = |it: &Version| {
            it.message("Deleting").ends_with(&last.name)
                && !it.message("Deleting").contains("another")
        };
        manifest.until("blocked by the last", names_last).await;
        assert_eq!(world.done_to("delete"), [""; 0]);
        last.delete().await;
        manifest.gone().await;
        world.assert_gone(&objects).await;
    };
    tokio::join!(run("CreateAndDelete", "Namespaced"), run("Ignore", "Cluster"));
    tokio::join!(run("CreateAndDelete", "Cluster"), run("Ignore", "Namespaced"));
}

#[tokio::test]
async fn a_stateful_set_and_its_rights_outlast_an_object_with_a_finalizer() {
    let world = World::start().await;
    let mut objects = world.module();
    objects[0] = world.workload("StatefulSet", "manager", "app:1");
    let held = merged(world.widget("built-in"), finalizers(&[HOLD]));
    let manifest = world
        .install("widgets", &[&objects[..], std::slice::from_ref(&held)].concat(), json!({}))
        .await;
    let ready = in_state(&manifest, "Ready").await;
    let mut all = ready.at("metadata.finalizers").clone();
    all.as_array_mut().unwrap().push("example.com/foreign".into());
    manifest.patch(json!({"metadata": {"finalizers": all}})).await;

    manifest.delete().await;
    saying(&manifest, "Deleting", &format!("/built-in (held by {HOLD})")).await;
    world.assert_intact(&objects).await;
    world.live(&held).patch(finalizers(&[])).await;
    let left =
        saying(&manifest, "Deleting", "waiting for the finalizers example.com/foreign").await;
    assert_eq!(left.at("metadata.finalizers"), &json!(["example.com/foreign"]));
    world.assert_gone(&objects).await;
}

#[tokio::test]
async fn what_a_failed_apply_left_behind_is_recorded_and_removed() {
    let world = World::builder().window(SHORT).start().await;
    world.runtime_proxy.fail(|method, path| method == "PATCH" && path.contains("/deployments/"));
    world.control_proxy.fail(|method, path| method == "PATCH" && path.ends_with("/widgets/status"));
    let manifest = world.install("widgets", &world.module(), json!({})).await;
    eventually("a status write to fail", async || {
        world.operator.log().contains("cannot write status")
    })
    .await;
    assert_eq!(world.done_to("patch"), [""; 0]);

    world.control_proxy.heal();
    let failed = saying(&manifest, "Error", "cannot apply Deployment").await;
    assert_eq!(inventory(&failed).len(), world.module().len());
    world.assert_intact(&world.module()[1..]).await;
    let first_listing = manifest.history().await.into_iter().find(|it| !inventory(it).is_empty());
    assert!(first_listing.unwrap().message("Progressing").contains("applying them"));
    manifest.delete().await;
    manifest.gone().await;
    world.assert_gone(&world.module()).await;
}

#[tokio::test]
async fn a_failed_read_is_never_taken_for_absence() {
    let world = World::builder().window(SHORT).start().await;
    world.runtime_proxy.fail(|method, path| method == "GET" && path.contains("/widgets/default"));
    let manifest = world
        .install("widgets", &world.module(), json!({"resource": world.widget("default")}))
        .await;
    assert!(!saying(&manifest, "Error", "cannot read Widget").await.is("ModuleCR", True));
    world.runtime_proxy.fail(|method, path| method == "GET" && path.ends_with("/widgets"));
    in_state(&manifest, "Ready").await;

    manifest.delete().await;
    saying(&manifest, "Deleting", "cannot list Widgets").await;
    assert_eq!(manifest.until_is("Degraded", True).await.at("status.state"), "Deleting");
    world.control_proxy.fail(|method, path| method == "GET" && path.ends_with("/secrets"));
    world.object("v1", "Secret", KYMA).delete().await;
    saying(&manifest, "Deleting", "cannot list Secrets").await;
    world.assert_intact(&[world.module(), vec![world.widget("default")]].concat()).await;
}

#[tokio::test]
async fn a_deletion_on_a_vanished_runtime_ends_when_its_kubeconfig_is_deleted() {
    let world = World::builder().window(SHORT).start().await;
    let manifest = world.widgets().await;
    world.line.cut();
    manifest.delete().await;
    saying(&manifest, "Deleting", "unreachable").await;
    manifest.stays(SHORT + secs(1), "deleting", |it| it.at("status.state") == "Deleting").await;
    world.object("v1", "Secret", KYMA).delete().await;
    manifest.gone().await;
    world.assert_intact(&world.module()).await;
}

#[tokio::test]
async fn a_deletion_that_the_predecessor_began_is_finished() {
    let world = World::start().await;
    let manifest = world.widgets().await;
    world.operator.stop().await;
    manifest.delete().await;
    manifest.patch(finalizers(&["resource.kyma-project.io/finalizer"])).await;
    world.operator.start().await;
    manifest.gone().await;
    world.assert_gone(&world.module()).await;
}

#[tokio::test]
async fn an_unmanaged_module_stays_without_its_label_and_can_be_managed_again() {
    let world = World::start().await;
    let manifest = world.widgets().await;
    let mut objects = world.module();
    world.operator.stop().await;
    world.live(&objects.remove(1)).delete().await;
    manifest
        .patch(
            json!({"metadata": {"annotations": {"operator.kyma-project.io/is-unmanaged": "true"}}}),
        )
        .await;
    world.operator.start().await;
    manifest.gone().await;
    world.assert_intact(&[&objects[..], &[world.widget("default")]].concat()).await;
    for object in &objects {
        assert!(
            world.live(object).get().await.at("metadata.labels")[MANAGED_BY].is_null(),
            "{object}"
        );
    }

    let manifest = world.widgets().await;
    assert_eq!(world.live(&objects[0]).get().await.at("metadata.labels")[MANAGED_BY], "kyma");
    manifest.delete().await;
    manifest.gone().await;
    world.assert_gone(&objects).await;
}

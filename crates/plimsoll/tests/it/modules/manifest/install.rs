//! Installing a module, and keeping it as it was installed.

use kube::ResourceExt;
use kube::api::{ListParams, Patch, PatchParams};
use plimsoll_core::Truth::{False, True};
use serde_json::json;

use super::{KYMA, inventory};
use crate::harness::{eventually, holds_for, secs};
use crate::modules::harness::{MANAGED_BY, SHORT, SKIP, World, in_state, saying, states};

#[tokio::test]
async fn a_module_is_applied_in_order_and_is_ready_without_ever_being_in_error() {
    let world = World::start().await;
    let objects = [vec![world.widget("built-in")], world.module()].concat();
    let manifest =
        world.install("widgets", &objects, json!({"resource": world.widget("default")})).await;
    let ready = in_state(&manifest, "Ready").await;

    assert_eq!(states(&manifest).await, ["Processing", "Ready"]);
    assert!(manifest.history().await.iter().all(|it| !it.is("Retrying", True)));
    for (kind, reason) in [
        ("Resources", "ResourcesAvailable"),
        ("Installation", "Ready"),
        ("ModuleCR", "ModuleCRCreated"),
    ] {
        assert!(ready.is(kind, True) && ready.reason(kind) == reason, "{kind}");
    }
    let ours = [
        "declarative.kyma-project.io/finalizer",
        "label-removal-finalizer",
        "resource.kyma-project.io/finalizer",
    ];
    assert_eq!(ready.at("metadata.finalizers"), &json!(ours));
    assert_eq!(ready.at("metadata.annotations.sync-oci-ref"), ready.at("spec.install.source.ref"));
    assert_eq!(inventory(&ready).len(), objects.len());

    for object in &objects {
        let live = world.live(object).get().await;
        let labels = live.at("metadata.labels");
        assert_eq!(
            [&labels[MANAGED_BY], &labels["app.kubernetes.io/component"]],
            ["kyma", "widgets"]
        );
    }
    assert!(world.live(&world.widget("default")).get().await.at("metadata.labels").is_null());
    eventually("the audit log", async || world.done_to("patch").len() >= objects.len()).await;
    let mut applied = world.done_to("patch");
    applied[..2].sort();
    applied[2..5].sort();
    let order = "customresourcedefinitions namespaces configmaps roles secrets deployments widgets";
    assert_eq!(applied.join(" "), order);
    let finished = |line: &str| line.contains("manifest_reconcile_finished");
    assert!(world.operator.metric("lifecycle_mgr_requeue_reason_total", finished).await > 0);
}

#[tokio::test]
async fn changes_to_its_objects_are_undone_unless_it_has_the_skip_label() {
    let world = World::start().await;
    let manifest = world.widgets().await;
    let [manager, _, secret, ..] =
        &world.module().iter().map(|it| world.live(it)).collect::<Vec<_>>()[..]
    else {
        panic!()
    };

    manager.patch(json!({"metadata": {"labels": {"team": "a"}}, "spec": {"replicas": 0}})).await;
    let restored = manager.until("restored", |it| it.at("spec.replicas") == 1).await;
    assert_eq!(restored.at("metadata.labels.team"), "a");
    secret
        .patch(json!({"metadata": {"labels": {MANAGED_BY: null}}, "data": {"key": "Yg=="}}))
        .await;
    secret.until("restored", |it| it.at("data.key") == "YQ==").await;

    manifest.patch(json!({"metadata": {"labels": {SKIP: "true"}}})).await;
    manifest.until_is("Paused", True).await;
    manager.delete().await;
    holds_for(secs(2), "not made again", async || manager.find().await.is_none()).await;
    manifest.patch(json!({"metadata": {"labels": {SKIP: null}}})).await;
    manager.until("made again", |_| true).await;
    in_state(&manifest, "Ready").await;

    manifest.patch(json!({"metadata": {"labels": {SKIP: "true"}}})).await;
    manifest.delete().await;
    holds_for(secs(2), "not removed", async || manager.find().await.is_some()).await;
    manifest.patch(json!({"metadata": {"labels": {SKIP: null}}})).await;
    manager.gone().await;
}

#[tokio::test]
async fn the_default_resource_is_the_users_once_it_exists() {
    let world = World::builder().window(SHORT).start().await;
    let (manifest, resource) = (world.widgets().await, world.live(&world.widget("default")));
    resource.patch(json!({"spec": {"size": 2}, "status": {"state": "Warning"}})).await;
    manifest.patch(json!({"spec": {"config": {"name": "unread"}}})).await;
    assert_eq!(
        in_state(&manifest, "Ready").await.message("Resources"),
        "spec.config has no effect"
    );
    assert_eq!(resource.get().await.at("spec.size"), 2);

    resource.delete().await;
    world.line.cut();
    in_state(&manifest, "Error").await;
    world.line.mend();
    in_state(&manifest, "Ready").await;
    assert_eq!(resource.find().await, None);
}

#[tokio::test]
async fn only_a_module_with_nothing_to_serve_is_ready_without_a_manager() {
    let world = World::start().await;
    let objects = [world.namespace(), world.crd("Widget", "Namespaced")];
    let manifest = world.install("plain", &objects, json!({})).await;
    assert_eq!(in_state(&manifest, "Ready").await.condition("ModuleCR"), None);
    assert_eq!(world.done_to("create"), [""; 0]);

    manifest.patch(json!({"spec": {"resource": world.widget("default")}})).await;
    let failed = saying(&manifest, "Error", "no workload and no spec.manager").await;
    assert!(failed.is("Installation", False));
    let manager = json!({"group": "apps", "version": "v1", "kind": "ReplicaSet", "namespace": world.name, "name": "elsewhere"});
    manifest.patch(json!({"spec": {"manager": manager}})).await;
    saying(&manifest, "Error", "is not a Deployment, StatefulSet or DaemonSet").await;
    manifest.patch(json!({"spec": {"manager": {"kind": "Deployment"}}})).await;
    saying(&manifest, "Error", "elsewhere does not exist").await;
    world.make(&world.workload("Deployment", "elsewhere", "example.com/widgets:1")).await;
    in_state(&manifest, "Ready").await;
}

/// Says of the world's unready pods what a kubelet would.
async fn fail_to_pull(world: &World) {
    let pods = world.in_runtime("v1", "Pod", &world.name, "").api;
    let waiting = json!({"waiting": {"reason": "ImagePullBackOff"}});
    let container = json!({"name": "manager", "image": "broken:1", "imageID": "", "ready": false, "restartCount": 0, "state": waiting});
    let patch = Patch::Merge(json!({"status": {"containerStatuses": [container]}}));
    let broken = ListParams::default().labels("app=second");
    eventually("a pod", async || !pods.list(&broken).await.unwrap().items.is_empty()).await;
    for pod in pods.list(&broken).await.unwrap() {
        pods.patch_status(&pod.name_any(), &PatchParams::default(), &patch).await.unwrap();
    }
}

#[tokio::test]
async fn any_workload_whose_image_cannot_be_pulled_is_an_error_and_can_be_removed() {
    let run = async |kind: &str| {
        let world = World::builder().window(SHORT).start().await;
        let objects = [world.module(), vec![world.workload(kind, "second", "broken:1")]].concat();
        let manifest = world.install("widgets", &objects, json!({})).await;
        saying(&manifest, "Processing", &format!("{kind} second has 0 of 1 pods available")).await;
        fail_to_pull(&world).await;
        saying(&manifest, "Error", "cannot pull the image broken:1").await;
        manifest.delete().await;
        manifest.gone().await;
        assert_eq!(states(&manifest).await, ["Processing", "Error", "Deleting"]);
        world.assert_gone(&objects).await;
    };
    tokio::join!(run("Deployment"), run("StatefulSet"));
}

#[tokio::test]
async fn a_workload_that_breaks_shows_without_any_timer() {
    let world = World::builder().window(SHORT).flags("--sync-period=1h").start().await;
    let manifest = world.widgets().await;
    world.runtime.set_healthy(&world.name, false);
    saying(&manifest, "Error", "Deployment manager has 0 of 1 pods available").await;
    world.runtime.set_healthy(&world.name, true);
    in_state(&manifest, "Ready").await;
    assert_eq!(states(&manifest).await, ["Processing", "Ready", "Processing", "Error", "Ready"]);
}

#[tokio::test]
async fn a_manifest_without_its_kyma_is_an_orphan_and_applies_nothing() {
    let world = World::start().await;
    world.give_kubeconfig(KYMA).await;
    let manifest =
        world.manifest("orphan", &world.layer(&[world.namespace()]).await, json!({})).await;
    assert_eq!(saying(&manifest, "Error", "does not exist").await.reason("Degraded"), "Orphaned");
    assert_eq!(world.runtime_requests(), []);
    world.kyma(KYMA).await;
    in_state(&manifest, "Ready").await;
}

#[tokio::test]
async fn only_the_deployer_gets_secrets_from_the_control_plane_and_only_its_own() {
    const MODULE: &str = "operator.kyma-project.io/module-name";
    let world = World::builder().flags("--restricted-default-modules=deployer").start().await;
    let asks = json!({"annotations": {"operator.kyma-project.io/inject-data-from-kcp": "true"}});
    let secret =
        world.item("v1", "Secret", "pull", json!({"metadata": asks, "stringData": {"key": "a"}}));
    let source = world.put("v1", "Secret", "pull", json!({"stringData": {"key": "b"}})).await;
    let manifest = world.install("deployer", &[world.namespace(), secret.clone()], json!({})).await;
    in_state(&manifest, "Ready").await;

    let of_deployer = json!({"metadata": {"labels": {MODULE: "deployer"}}});
    manifest.patch(of_deployer.clone()).await;
    saying(&manifest, "Error", "with the label").await;
    assert_eq!(world.live(&secret).get().await.at("data.key"), "YQ==");
    source.patch(of_deployer).await;
    world.live(&secret).until("filled", |it| it.at("data.key") == "Yg==").await;
}

#[tokio::test]
async fn an_object_that_something_keeps_deleting_is_not_made_again_at_full_speed() {
    let world = World::start().await;
    let manifest =
        world.install("widgets", &[world.namespace(), world.config("a")], json!({})).await;
    in_state(&manifest, "Ready").await;
    let config = world.live(&world.config("a"));
    for _ in 0..4 {
        config.until("there", |_| true).await;
        config.delete().await;
    }
    saying(&manifest, "Ready", "put back once a minute").await;
    assert_eq!(config.find().await, None);
}

#[tokio::test]
async fn the_default_resource_is_made_again_under_a_new_name_or_a_new_crd_and_all_of_them_go() {
    let world = World::start().await;
    let manifest = world.widgets().await;
    let resource = world.live(&world.widget("default"));
    let first = resource.get().await;
    world.live(&world.crd("Widget", "Namespaced")).delete().await;
    eventually("a new resource", async || {
        let found = resource.api.get("default").await;
        found.is_ok_and(|it| it.uid().as_deref() != Some(first.text("metadata.uid")))
    })
    .await;
    manifest.patch(json!({"spec": {"resource": world.widget("renamed")}})).await;
    in_state(&manifest, "Ready").await;
    world.assert_intact(&[world.widget("renamed")]).await;
    manifest.delete().await;
    world.live(&world.workload("Deployment", "manager", "")).gone().await;
}

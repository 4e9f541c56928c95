//! Upgrades, pruning, and taking over from the lifecycle-manager.

use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use plimsoll_core::Truth::{False, True};
use serde_json::{Value, json};

use super::{HOLD, KYMA, finalizers, inventory};
use crate::harness::{merged, secs};
use crate::modules::harness::{MANAGED_BY, SHORT, World, in_state, saying, states};

#[tokio::test]
async fn the_old_version_is_pruned_only_once_the_new_one_runs() {
    let world = World::start().await;
    let scaler = |version: &str| {
        let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "other"});
        let spec = json!({"scaleTargetRef": target, "maxReplicas": 2});
        world.item(
            &format!("autoscaling/{version}"),
            "HorizontalPodAutoscaler",
            "a",
            json!({"spec": spec}),
        )
    };
    let old = [world.workload("Deployment", "one", "app:1"), world.config("one")];
    let first = [&old[..], &[world.namespace(), scaler("v1")]].concat();
    let manifest = world.install("widgets", &first, json!({})).await;
    in_state(&manifest, "Ready").await;
    let before = world.live(&scaler("v1")).get().await;

    // The new version no longer lists the namespace that it runs in.
    let new = |image| [world.workload("Deployment", "two", image), scaler("v2")];
    manifest.patch(world.layer(&new("broken:2")).await).await;
    saying(&manifest, "Processing", "Deployment two has 0 of 1 pods available").await;
    manifest.stays(secs(1), "waiting", |it| it.at("status.state") == "Processing").await;
    world.assert_intact(&old).await;

    manifest.patch(world.layer(&new("app:2")).await).await;
    let upgraded = in_state(&manifest, "Ready").await;
    world.assert_gone(&old).await;
    world.assert_intact(&[world.namespace()]).await;
    let namespace = format!("Namespace {}", world.name);
    assert_eq!(inventory(&upgraded), ["Deployment two", "HorizontalPodAutoscaler a", &namespace]);
    assert_eq!(
        upgraded.at("metadata.annotations.sync-oci-ref"),
        upgraded.at("spec.install.source.ref")
    );
    assert_eq!(world.live(&scaler("v2")).get().await.at("metadata.uid"), before.at("metadata.uid"));
}

#[tokio::test]
async fn the_old_rollout_does_not_vouch_for_an_upgrade() {
    let world = World::start().await;
    let version = |image| [world.namespace(), world.workload("Deployment", "manager", image)];
    let manifest = world.install("widgets", &version("app:1"), json!({})).await;
    in_state(&manifest, "Ready").await;
    manifest.patch(world.layer(&version("broken:2")).await).await;
    saying(&manifest, "Processing", "still has old pods").await;
    let vouched =
        manifest.history().await.into_iter().filter_map(|it| it.condition("Installation"));
    let vouched: Vec<_> =
        vouched.filter(|it| it.status == True).map(|it| it.observed_generation).collect();
    assert!(!vouched.is_empty() && vouched.iter().all(|generation| *generation == Some(1)));
}

#[tokio::test]
async fn pruning_that_is_blocked_or_failing_is_a_warning_that_names_the_cause() {
    let world = World::builder().window(SHORT).start().await;
    let kept = [world.namespace()];
    let (config, crd) = (world.config("old"), world.crd("Widget", "Namespaced"));
    let manifest = world
        .install("widgets", &[world.namespace(), config.clone(), crd.clone()], json!({}))
        .await;
    in_state(&manifest, "Ready").await;
    world.live(&config).patch(finalizers(&[HOLD])).await;
    let users = world.make(&world.widget("users")).await;

    world.runtime_proxy.fail(|method, _| method == "DELETE");
    manifest.patch(world.layer(&kept).await).await;
    let warned = saying(&manifest, "Warning", "cannot delete ConfigMap").await;
    assert!(warned.is("Ready", True) && warned.is("Installation", False));
    world.runtime_proxy.heal();
    saying(&manifest, "Warning", &format!("/old (held by {HOLD})")).await;
    world.live(&config).patch(finalizers(&[])).await;

    saying(&manifest, "Warning", &format!("someone to delete Widget {}/users", world.name)).await;
    world.assert_intact(std::slice::from_ref(&crd)).await;
    users.delete().await;
    assert_eq!(inventory(&in_state(&manifest, "Ready").await).len(), 1);
    world.assert_gone(&[config, crd]).await;
    assert!(!states(&manifest).await.contains(&"Error".into()));
}

/// An object as the lifecycle-manager leaves it.
async fn apply_as_predecessor(world: &World, object: &Value) {
    let owner = format!("{}/widgets", world.name);
    let marks = json!({"metadata": {
        "labels": {MANAGED_BY: "kyma", "app.kubernetes.io/component": "widgets", "app.kubernetes.io/part-of": "Kyma"},
        "annotations": {"deprecated-operator.kyma-project.io/owned-by": owner},
    }});
    let (live, params) =
        (world.live(object), PatchParams::apply("declarative.kyma-project.io/applier"));
    live.api
        .patch(&live.name, &params, &Patch::Apply(merged(object.clone(), marks)))
        .await
        .unwrap();
}

#[tokio::test]
async fn ky_3_a_takeover_restarts_no_pod_and_an_upgrade_drops_the_predecessors_fields() {
    let world = World::builder().setup("--skr-image-pull-secret=pull").build().await;
    let manager = |image: &str, env: Value, pull_secrets: Value| {
        let containers = json!([{"name": "manager", "image": image, "env": env}]);
        let pod = json!({"containers": containers, "imagePullSecrets": pull_secrets});
        merged(
            world.workload("Deployment", "manager", ""),
            json!({"spec": {"template": {"spec": pod}}}),
        )
    };
    let (mode, told) = (
        json!({"name": "MODE", "value": "a"}),
        json!({"name": "SKR_IMG_PULL_SECRET", "value": "pull"}),
    );
    let rendered = manager("docker.io/near/app:1", json!([mode, told]), json!([{"name": "pull"}]));
    for object in [&world.namespace(), &rendered] {
        apply_as_predecessor(&world, object).await;
    }
    let live = world.live(&rendered);
    live.patch(json!({"spec": {"minReadySeconds": 0, "revisionHistoryLimit": 7}})).await;
    let before = live.until("running", |it| it.at("status.availableReplicas") == 1).await;
    let pods = async || {
        let pods =
            world.in_runtime("v1", "Pod", &world.name, "").api.list(&Default::default()).await;
        pods.unwrap().iter().map(ResourceExt::uid).collect::<Vec<_>>()
    };
    let running = pods().await;

    world.kyma(KYMA).await;
    world.give_kubeconfig(KYMA).await;
    let layer = world
        .layer(&[world.namespace(), manager("far.example/app:1", json!([mode]), Value::Null)])
        .await;
    let spec =
        json!({"localizedImages": ["near/app:1"], "resource": world.widget("deleted-by-its-user")});
    let metadata = json!({
        "annotations": {"sync-oci-ref": layer["spec"]["install"]["source"]["ref"]},
        "finalizers": ["declarative.kyma-project.io/finalizer", "label-removal-finalizer"],
    });
    let manifest =
        world.manifest("widgets", &layer, json!({"metadata": metadata, "spec": spec})).await;
    let conditions = ["Resources", "Installation", "ModuleCR"].map(|kind| {
        json!({"type": kind, "status": "True", "reason": "Ready", "message": "", "lastTransitionTime": "2020-01-01T00:00:00Z"})
    });
    let synced = json!([
        {"group": "", "version": "v1", "kind": "Namespace", "namespace": "", "name": world.name},
        {"group": "apps", "version": "v1", "kind": "Deployment", "namespace": world.name, "name": "manager"},
    ]);
    let status = Patch::Merge(
        json!({"status": {"state": "Ready", "conditions": conditions, "synced": synced}}),
    );
    manifest.api.patch_status("widgets", &PatchParams::default(), &status).await.unwrap();

    world.operator.start().await;
    in_state(&manifest, "Ready").await;
    assert_eq!(live.get().await.at("spec.template"), before.at("spec.template"));
    assert_eq!(pods().await, running);
    // Any new annotation gives a Deployment a new generation, which Kubernetes has to see.
    let unready = manifest.history().await.into_iter().filter(|it| it.is("Installation", False));
    for version in unready {
        assert_eq!(version.at("status.state"), "Processing");
        assert!(
            version.message("Installation").ends_with("waits for Kubernetes to see its change")
        );
    }
    assert_eq!(world.done_to("create"), [""; 0]);

    manifest
        .patch(world.layer(&[world.namespace(), manager("app:2", Value::Null, Value::Null)]).await)
        .await;
    in_state(&manifest, "Ready").await;
    let upgraded = live.get().await;
    assert_eq!(upgraded.at("spec.template.spec.containers.0.env"), &json!([told]));
    assert_eq!(upgraded.at("spec.revisionHistoryLimit"), 7);
    manifest.delete().await;
    live.gone().await;
}

#[tokio::test]
async fn an_upgrade_deletes_no_namespace_and_a_refused_object_does_not_hold_back_the_workload() {
    let world = World::builder().window(SHORT).start().await;
    let manifest = world.install("widgets", &[world.namespace()], json!({})).await;
    in_state(&manifest, "Ready").await;
    let elsewhere =
        merged(world.config(&world.name), json!({"metadata": {"namespace": "default"}}));
    manifest.patch(world.layer(&[elsewhere]).await).await;
    in_state(&manifest, "Ready").await;
    world.assert_intact(&[world.namespace()]).await;

    world.runtime_proxy.fail(|method, path| method == "PATCH" && path.contains("/configmaps/"));
    let cure = world.workload("Deployment", "cure", "app:2");
    manifest.patch(world.layer(&[world.config("refused"), cure.clone()]).await).await;
    world.live(&cure).until("applied", |_| true).await;
    saying(&manifest, "Error", "cannot apply ConfigMap").await;
}

//! Disabling and unmanaging modules, and deleting a Kyma.

use serde_json::{Value, json};

use super::{Site, WIDGETS, entry};
use crate::harness::{eventually, secs};
use crate::modules::harness::{KYMA_API, MANAGED_BY, World, saying};

fn held(is_held: bool) -> Value {
    json!({"metadata": {"finalizers": is_held.then_some(["example.com/hold"])}})
}

#[tokio::test]
async fn ky_1_a_default_cr_with_a_finalizer_keeps_its_operator_which_can_be_upgraded_and_re_enabled()
 {
    let site = Site::start().await;
    let objects = site.install_widgets().await;
    let (manifest, resource) =
        (site.manifest_of(WIDGETS).await, site.live(&site.widget("default")));
    let (first, first_resource) = (manifest.get().await, resource.patch(held(true)).await);
    site.list(json!([])).await;
    site.until_said(WIDGETS, "Deleting", "example.com/hold").await;
    site.kyma.stays(secs(2), "Processing", |it| it.at("status.state") == "Processing").await;
    site.assert_intact(&objects).await;

    site.publish_widgets(2, json!({})).await;
    site.publish_widgets(3, json!({})).await;
    site.channels(WIDGETS, &[("regular", "2.0.0"), ("fast", "3.0.0")]).await;
    site.until_module(WIDGETS, "Deleting", "2.0.0").await;
    site.live(&site.manager(2)).until("there", |_| true).await;
    site.list(json!([{"name": WIDGETS, "channel": "fast"}])).await;
    site.until_module(WIDGETS, "Deleting", "3.0.0").await;
    site.live(&site.manager(3)).until("there", |_| true).await;

    resource.patch(held(false)).await;
    site.until_module(WIDGETS, "Ready", "3.0.0").await;
    assert_ne!(manifest.get().await.at("metadata.uid"), first.at("metadata.uid"));
    assert_ne!(resource.get().await.at("metadata.uid"), first_resource.at("metadata.uid"));
}

#[tokio::test]
async fn users_crs_a_held_object_and_a_foreign_finalizer_are_each_named_until_they_go() {
    let site = Site::start().await;
    let objects = site.install_widgets().await;
    let (manifest, settings) =
        (site.manifest_of(WIDGETS).await, site.live(&site.config("settings")));
    let mut finalizers = manifest.get().await.at("metadata.finalizers").clone();
    finalizers.as_array_mut().unwrap().push("example.com/audit".into());
    manifest.patch(json!({"metadata": {"finalizers": finalizers}})).await;
    settings.patch(held(true)).await;
    let users = site.make(&site.widget("mine")).await;

    site.list(json!([])).await;
    site.until_said(WIDGETS, "Deleting", "mine").await;
    site.assert_intact(&objects).await;
    users.delete().await;
    site.until_said(WIDGETS, "Deleting", "example.com/hold").await;
    site.assert_intact(&objects[..2]).await;
    settings.patch(held(false)).await;
    site.until_said(WIDGETS, "Deleting", "example.com/audit").await;
    site.assert_gone(&objects).await;
    manifest.patch(held(false)).await;
    site.until_removed(WIDGETS).await;
}

#[tokio::test]
async fn an_unmanaged_module_stays_without_a_manifest_until_it_is_managed_again() {
    let site = Site::start().await;
    let objects = site.install_widgets().await;
    let (manifest, manager) = (site.manifest_of(WIDGETS).await, site.live(&objects[0]));
    site.list(json!([{"name": WIDGETS, "managed": false}])).await;
    let kyma = site.until_module(WIDGETS, "Unmanaged", "1.0.0").await;
    assert_eq!(
        (kyma.text("status.state"), &entry(&kyma, WIDGETS)["manifest"]),
        ("Ready", &Value::Null)
    );
    assert_eq!(manifest.find().await, None);
    site.assert_intact(&objects).await;
    assert_eq!(manager.get().await.at("metadata.labels")[MANAGED_BY], Value::Null);

    site.list(json!([{"name": WIDGETS}])).await;
    site.until_module(WIDGETS, "Ready", "1.0.0").await;
    assert_eq!(manager.get().await.at("metadata.labels")[MANAGED_BY], "kyma");
}

#[tokio::test]
async fn ky_4_the_shared_namespace_outlives_its_modules_and_a_deleted_kyma_leaves_nothing_else() {
    let world = World::builder().own_runtime().build().await;
    let site = Site::syncing_to(world, "kyma-system").started().await;
    let namespace =
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "kyma-system"}});
    let shared = |mut object: Value| {
        object["metadata"]["namespace"] = "kyma-system".into();
        object
    };
    let (first, second) = (shared(site.manager(1)), shared(site.manager(2)));
    for (module, objects) in
        [("first", vec![namespace.clone(), first.clone()]), ("second", vec![second.clone()])]
    {
        site.publish(module, "1.0.0", &objects, json!({})).await;
        site.channels(module, &[("regular", "1.0.0")]).await;
    }
    site.list(json!([{"name": "first"}, {"name": "second"}])).await;
    site.until_module("first", "Ready", "1.0.0").await;
    site.until_module("second", "Ready", "1.0.0").await;
    site.list(json!([{"name": "second"}])).await;
    site.until_removed("first").await;
    site.assert_gone(&[first]).await;
    site.assert_intact(&[namespace.clone(), second.clone()]).await;

    let mut leftover = shared(site.item("v1", "Secret", "skr-webhook-tls", json!({})));
    leftover["metadata"]["labels"] = json!({MANAGED_BY: "kyma"});
    site.make(&leftover).await;
    site.live(&second).patch(held(true)).await;
    site.kyma.delete().await;
    saying(&site.kyma, "Deleting", "example.com/hold").await;
    saying(&site.twin, "Deleting", "example.com/hold").await;
    site.live(&second).patch(held(false)).await;
    site.kyma.gone().await;
    assert!(site.manifests().await.is_empty());
    site.assert_gone(&[second, leftover]).await;
    site.assert_intact(&[namespace]).await;
    for plural in ["kymas", "moduletemplates", "modulereleasemetas"] {
        let name = format!("{plural}.{}", KYMA_API.trim_end_matches("/v1beta2"));
        let crd = site.in_runtime("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", &name);
        assert_eq!(crd.find().await, None);
    }
    eventually("its series to go", async || !site.operator.metrics().await.contains("kyma_name"))
        .await;
}

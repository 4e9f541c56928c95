//! What the lifecycle-manager leaves behind.

use kube::api::{Patch, PatchParams};
use serde_json::json;

use super::{KYMA, Site, component, component_name};
use crate::modules::harness::{KYMA_API, KYMA_NAME, World};

#[tokio::test]
async fn an_installed_module_keeps_its_manifest_and_its_pods_and_a_watcher_can_be_deleted() {
    const MODULE: &str = "template-operator";
    let site = Site::build(World::builder()).await;
    let objects = [site.namespace(), site.manager(1)];
    for object in &objects {
        site.make(object).await;
    }
    // A Manifest that was written anew would get this image, and restart the pod.
    let mut published = component(MODULE, "1.0.0", &objects);
    published.images = vec!["mirror.example/w:1".into()];
    let digest = site.registry.publish(&published).await.unwrap();
    site.template(MODULE, "1.0.0", json!({})).await;
    site.channels(MODULE, &[("regular", "1.0.0")]).await;
    site.give_kubeconfig(KYMA).await;

    let labels = json!({
        KYMA_NAME: KYMA,
        "operator.kyma-project.io/module-name": MODULE,
        "operator.kyma-project.io/channel": "regular",
    });
    let source = json!({"repo": site.registry.host(), "name": component_name(MODULE), "ref": digest, "type": "oci-dir"});
    let manifest = json!({
        "metadata": {"labels": labels, "annotations": {"sync-oci-ref": digest}},
        "spec": {"remote": false, "version": "1.0.0", "install": {"name": "raw-manifest", "source": source}},
    });
    let manifest =
        site.put(KYMA_API, "Manifest", "prod-template-operator-2235966007", manifest).await;
    let spec = json!({"channel": "regular", "modules": [{"name": MODULE}]});
    site.put(KYMA_API, "Kyma", KYMA, json!({"spec": spec})).await;
    let webhook = json!({
        "type": "SKRWebhook", "status": "True", "reason": "Ready", "message": "",
        "lastTransitionTime": "2026-01-01T00:00:00Z",
    });
    let status = json!({"state": "Ready", "activeChannel": "regular", "conditions": [webhook]});
    let status = Patch::Merge(json!({"status": status}));
    site.kyma.api.patch_status(KYMA, &PatchParams::default(), &status).await.unwrap();
    let watcher = json!({
        "metadata": {"finalizers": ["operator.kyma-project.io/watcher"]},
        "spec": {
            "field": "spec", "gateway": {"selector": {}},
            "resourceToWatch": {"group": "a", "version": "v1", "resource": "kymas"},
            "serviceInfo": {"name": "events", "namespace": "kcp-system", "port": 8082},
        },
    });
    let watcher = site.put(KYMA_API, "Watcher", "kyma-watcher", watcher).await;
    let (stored, before) = (watcher.get().await, site.live(&objects[1]).get().await);

    site.operator.start().await;
    let kyma = site.until_module(MODULE, "Ready", "1.0.0").await;
    assert_eq!(kyma.condition("SKRWebhook"), None);
    assert_eq!(site.manifests().await.len(), 1);
    assert_eq!(manifest.get().await.at("metadata.generation"), 1);
    let after = site.live(&objects[1]).get().await;
    for field in ["metadata.uid", "spec.template"] {
        assert_eq!(after.at(field), before.at(field));
    }
    assert_eq!(watcher.get().await, stored);
    watcher.delete().await;
    watcher.gone().await;
}

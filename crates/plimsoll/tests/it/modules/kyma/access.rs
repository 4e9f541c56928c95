//! Runtimes that cannot be reached, or that refuse us.

use serde_json::json;

use super::{KYMA, Site, WIDGETS, entry};
use crate::modules::harness::{KYMA_API, SHORT, World, in_state, saying};

#[tokio::test]
async fn ky_5_a_wrong_or_revoked_kubeconfig_is_an_error_until_its_secret_is_replaced() {
    let site = Site::build(World::builder()).await;
    site.operator.start().await;
    site.publish_widgets(1, json!({})).await;
    site.channels(WIDGETS, &[("regular", "1.0.0")]).await;
    let spec = json!({"spec": {"channel": "regular", "modules": [{"name": WIDGETS}]}});
    site.put(KYMA_API, "Kyma", KYMA, spec.clone()).await;
    saying(&site.kyma, "Error", "no Secret").await;
    let mut wrong = site.line.kubeconfig.clone();
    wrong["users"][0]["user"]["token"] = "wrong".into();
    site.set_kubeconfig(KYMA, &wrong).await;
    saying(&site.kyma, "Error", "refuses the credentials").await;
    assert!(site.manifests().await.is_empty());
    site.give_kubeconfig(KYMA).await;
    site.until_module(WIDGETS, "Ready", "1.0.0").await;

    // A second Kyma for the same runtime would fight the first, so it is kept out.
    site.give_kubeconfig("second").await;
    let second = site.put(KYMA_API, "Kyma", "second", spec).await;
    saying(&second, "Error", "another Kyma's").await;
    second.delete().await;
    second.gone().await;
    site.until_module(WIDGETS, "Ready", "1.0.0").await;

    let (manifest, renewed) = (site.manifest_of(WIDGETS).await, site.revoke().await);
    saying(&site.kyma, "Error", "refuses the credentials").await;
    in_state(&manifest, "Error").await;
    site.set_kubeconfig(KYMA, &renewed).await;
    in_state(&manifest, "Ready").await;
    site.both_are("Ready").await;
}

#[tokio::test]
async fn ky_2_a_runtime_that_disappears_is_an_error_and_holds_a_deletion_until_its_secret_goes() {
    let site = Site::build(World::builder().window(SHORT)).await.started().await;
    site.install_widgets().await;
    site.line.cut();
    let kyma = saying(&site.kyma, "Error", "unreachable").await;
    let module = entry(&kyma, WIDGETS);
    assert_eq!([&module["state"], &module["version"]], ["Error", "1.0.0"]);
    assert!(module["message"].as_str().unwrap().contains("unreachable"), "{module}");
    site.line.mend();
    site.until_module(WIDGETS, "Ready", "1.0.0").await;
    site.both_are("Ready").await;

    let manifest = site.manifest_of(WIDGETS).await;
    site.make(&site.widget("mine")).await;
    site.kyma.delete().await;
    saying(&site.kyma, "Deleting", "mine").await;
    site.line.cut();
    saying(&site.kyma, "Deleting", "unreachable").await;
    site.kyma.stays(SHORT, "Deleting", |it| it.at("status.state") == "Deleting").await;
    site.object("v1", "Secret", KYMA).delete().await;
    site.kyma.gone().await;
    assert_eq!(manifest.find().await, None);
}

//! Enabling modules, and what a runtime gets with them.

use std::fs;

use plimsoll_lab::registry::{self, Auth, Component, Publisher, RealRegistry};
use plimsoll_lab::upstream;
use serde_json::{Value, json};

use super::{KYMA, Site, WIDGETS, component, component_name, entry};
use crate::harness::{Version, eventually, holds_for, secs};
use crate::modules::harness::{KYMA_API, KYMA_NAME, MANAGED_BY, SKIP, World, saying, states};

async fn log_in(world: &World, registry: &Publisher, password: &str) {
    let config = json!({".dockerconfigjson": registry.docker_config(password)});
    world.put("v1", "Secret", "registry", json!({"stringData": config})).await;
}

#[tokio::test]
async fn an_enabled_module_is_ready_on_both_kymas_is_restored_and_then_causes_no_write() {
    let site = Site::start().await;
    let labels = json!({"kyma-project.io/runtime-id": "r1", "kyma-project.io/instance-id": "i1"});
    let annotations = json!({"skr-domain": "shoot1.fleet.example"});
    site.kyma.patch(json!({"metadata": {"labels": labels, "annotations": annotations}})).await;
    site.install_widgets().await;
    assert_eq!(states(&site.kyma).await.iter().filter(|it| *it == "Error").count(), 0);

    let (kyma, twin) = (site.kyma.get().await, site.twin.get().await);
    let manifest = site.manifest_of(WIDGETS).await.get().await;
    assert_eq!(manifest.at("metadata.labels")[KYMA_NAME], KYMA);
    assert_eq!(manifest.at("metadata.ownerReferences.0.uid"), kyma.at("metadata.uid"));
    assert_eq!(kyma.at("metadata.finalizers"), &json!(["operator.kyma-project.io/Kyma"]));
    assert_eq!(kyma.at("status.activeChannel"), "regular");
    assert_eq!(twin.at("metadata.labels")["kyma-project.io/runtime-id"], "r1");
    assert_eq!(entry(&twin, WIDGETS)["manifest"], Value::Null);
    assert_eq!(entry(&twin, WIDGETS)["template"]["metadata"]["namespace"], site.twin.namespace);
    site.synced(KYMA_API, "ModuleTemplate", "widgets-1.0.0").get().await;
    let manager = site.live(&site.manager(1));
    assert_eq!(manager.get().await.at("metadata.labels")[MANAGED_BY], "kyma");

    // The module's own resource has no say in its state.
    site.live(&site.widget("default")).patch(json!({"status": {"state": "Warning"}})).await;
    manager.patch(json!({"spec": {"replicas": 0}})).await;
    let is_back = |it: &Version| {
        it.at("status.observedGeneration").as_i64() >= Some(3)
            && it.at("status.availableReplicas") == 1
    };
    manager.until("restored", is_back).await;
    site.manifest_of(WIDGETS).await.ready().await;
    site.both_are("Ready").await;

    let mut writes = 0;
    eventually("the last writes", async || {
        tokio::time::sleep(secs(2)).await;
        std::mem::replace(&mut writes, site.writes().len()) == writes
    })
    .await;
    let pulls = site.registry.reads();
    site.operator.set_flag("--kyma-requeue-success-interval", "500ms");
    site.operator.restart().await;
    eventually("some passes", async || site.passes("Kyma").await >= 4).await;
    assert_eq!(site.writes()[writes..].len(), 0, "{:#?}", &site.writes()[writes..]);
    assert!(site.registry.reads() <= pulls + 3, "more than the layer was pulled again");

    let metrics = site.operator.metrics().await;
    let own = r#"kyma_name="prod",shoot="shoot1",instance_id="i1""#;
    for series in [
        format!(r#"lifecycle_mgr_kyma_state{{{own},state="Ready"}} 1"#),
        format!(r#"lifecycle_mgr_kyma_state{{{own},state="Error"}} 0"#),
        format!(r#"lifecycle_mgr_module_state{{module_name="widgets",{own},state="Ready"}} 1"#),
    ] {
        assert!(metrics.contains(&series), "no {series} in {metrics}");
    }
}

#[tokio::test]
async fn a_module_without_a_default_cr_from_a_private_registry_gets_its_images_and_pull_secret() {
    let flags = "--skr-image-pull-secret=pull --oci-registry-cred-secret=registry";
    let site = Site::build(World::builder().registry(Auth::Token).setup(flags)).await;
    log_in(&site, &site.registry, "wrong").await;
    let secret = site.put("v1", "Secret", "pull", json!({"stringData": {"key": "a"}})).await;
    let site = site.started().await;
    let mut copied = component(WIDGETS, "1.0.0", &[site.namespace(), site.manager(1)]);
    copied.images = vec!["mirror.example/copy/w:1".into()];
    site.registry.publish(&copied).await.unwrap();
    site.template(WIDGETS, "1.0.0", json!({})).await;
    site.channels(WIDGETS, &[("regular", "1.0.0")]).await;
    site.list(json!([{"name": WIDGETS}])).await;

    site.until_said(WIDGETS, "Error", "refused the credentials").await;
    log_in(&site, &site.registry, registry::PASSWORD).await;
    let kyma = site.until_module(WIDGETS, "Ready", "1.0.0").await;
    assert_eq!(entry(&kyma, WIDGETS)["resource"], Value::Null);
    let manifest = site.manifest_of(WIDGETS).await.get().await;
    assert_eq!(manifest.at("spec.localizedImages"), &json!(copied.images));
    let manager = site.live(&site.manager(1)).get().await;
    assert_eq!(manager.text("spec.template.spec.containers.0.image"), copied.images[0]);

    secret.patch(json!({"data": {"key": "Yg=="}})).await;
    site.synced("v1", "Secret", "pull").until("rotated", |it| it.at("data.key") == "Yg==").await;
    secret.delete().await;
    let kyma = saying(&site.twin, "Error", "/pull does not exist").await;
    assert_eq!(kyma.reason("SKRImagePullSecretSync"), "SecretMissing");
}

#[tokio::test]
async fn weak_spot_11_a_manager_that_cannot_start_is_named_on_both_kymas_and_can_be_disabled() {
    let site = Site::start().await;
    let mut manager = site.workload("Deployment", "manager", "r.example/broken:1");
    manager["spec"]["progressDeadlineSeconds"] = 1.into();
    let objects = [site.namespace(), manager];
    site.publish(WIDGETS, "1.0.0", &objects, json!({})).await;
    site.channels(WIDGETS, &[("regular", "1.0.0")]).await;
    site.list(json!([{"name": WIDGETS}, {"name": "a \"typo\""}])).await;

    site.until_said("a \"typo\"", "Error", "no ModuleReleaseMeta").await;
    let kyma = site.until_said(WIDGETS, "Error", "Deployment manager has stalled").await;
    assert_eq!(kyma.at("status.state"), "Error");
    assert_eq!(kyma.at("status.modules.1.name"), WIDGETS);
    site.list(json!([])).await;
    site.until_removed(WIDGETS).await;
    site.assert_gone(&objects).await;
    eventually("its series to go", async || !site.operator.metrics().await.contains(WIDGETS)).await;
}

#[tokio::test]
async fn the_skip_label_holds_a_kyma_or_a_manifest_and_a_deleted_twin_uninstalls_nothing() {
    let site = Site::start().await;
    site.install_widgets().await;
    let manifest = site.manifest_of(WIDGETS).await;
    site.kyma.patch(json!({"metadata": {"labels": {SKIP: "true"}}})).await;
    site.kyma.until_is("Paused", plimsoll_core::Truth::True).await;
    site.twin.delete().await;
    holds_for(secs(2), "no new twin", async || site.twin.find().await.is_none()).await;

    site.kyma.patch(json!({"metadata": {"labels": {SKIP: null}}})).await;
    site.until_module(WIDGETS, "Ready", "1.0.0").await;
    assert_eq!(site.twin.get().await.at("spec.modules.0.name"), WIDGETS);

    let many: Value = (0..201).map(|number| json!({"name": format!("m{number}")})).collect();
    site.list(many).await;
    saying(&site.twin, "Error", "more than the limit of 200 modules").await;
    assert!(!states(&manifest).await.contains(&"Deleting".to_owned()));

    manifest.patch(json!({"metadata": {"labels": {SKIP: "true"}}})).await;
    site.list(json!([])).await;
    site.until_said(WIDGETS, "Deleting", "has the skip label").await;
    manifest.patch(json!({"metadata": {"labels": {SKIP: null}}})).await;
    site.until_removed(WIDGETS).await;
}

/// Upstream's own test module, from a registry that wants a password.
async fn template_operator_is_installed_upgraded_and_uninstalled(registry: &Publisher) {
    const MODULE: &str = "template-operator";
    let Some(samples) = upstream::path("kyma/samples") else { return };
    let read = |name: &str| fs::read_to_string(samples.join(name)).unwrap();
    let builder = World::builder().own_runtime().registry(Auth::Basic);
    let world = builder.setup("--oci-registry-cred-secret=registry").build().await;
    log_in(&world, registry, registry::PASSWORD).await;
    let site = Site::syncing_to(world, "kyma-system").started().await;
    site.list(json!([{"name": MODULE}])).await;

    let (namespace, api) = ("template-operator-system", "operator.kyma-project.io/v1alpha1");
    let manager =
        site.in_runtime("apps/v1", "Deployment", namespace, "template-operator-controller-manager");
    let sample = site.synced(api, "Sample", "sample-yaml");
    for version in ["1.0.5", "1.1.0"] {
        let objects =
            read("template-operator/raw-manifest.yaml").replace(":latest", &format!(":{version}"));
        registry.publish(&Component::new(&component_name(MODULE), version, objects)).await.unwrap();
        for file in ["moduletemplate.yaml", "modulereleasemeta.yaml"] {
            let yaml = read(file).replace("1.0.5", version).replace("kcp-system", &site.name);
            site.control.apply(&yaml).await.unwrap();
        }
        site.until_module(MODULE, "Ready", version).await;
        site.both_are("Ready").await;
        assert!(
            manager.get().await.text("spec.template.spec.containers.0.image").ends_with(version)
        );
        sample.get().await;
    }
    assert_eq!(site.manifest_of(MODULE).await.name, "prod-template-operator-2235966007");

    site.list(json!([])).await;
    site.until_removed(MODULE).await;
    let crd = "samples.operator.kyma-project.io";
    for object in [
        site.in_runtime("v1", "Namespace", "", namespace),
        site.in_runtime("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", crd),
        site.in_runtime(
            "rbac.authorization.k8s.io/v1",
            "ClusterRole",
            "",
            "template-operator-manager-role",
        ),
    ] {
        assert_eq!(object.find().await, None);
    }
}

#[tokio::test]
async fn template_operator_from_the_real_registry_or_else_the_labs() {
    if let Some(real) = RealRegistry::start(Auth::Basic).await.unwrap() {
        return template_operator_is_installed_upgraded_and_uninstalled(&real).await;
    }
    let lab = registry::Registry::start(Auth::Token).await.unwrap();
    template_operator_is_installed_upgraded_and_uninstalled(&lab).await;
}

//! Channels, and all that decides which version a Kyma gets, and when.

use std::fs;

use jiff::{SignedDuration, Timestamp};
use plimsoll_lab::ScratchDir;
use plimsoll_lab::registry::Fault;
use serde_json::json;

use super::{Site, WIDGETS, entry};
use crate::harness::{Version, eventually};
use crate::modules::harness::{KYMA_API, SHORT, World, in_state, saying, states};

const BETA: &str = "operator.kyma-project.io/beta";

#[tokio::test]
async fn a_higher_channel_or_version_upgrades_and_a_lower_one_is_refused() {
    let site = Site::start().await;
    site.install_widgets().await;
    site.publish_widgets(2, json!({})).await;
    site.channels(WIDGETS, &[("regular", "1.0.0"), ("fast", "2.0.0")]).await;
    site.twin.patch(json!({"spec": {"channel": "fast"}})).await;
    let kyma = site.until_module(WIDGETS, "Ready", "2.0.0").await;
    assert_eq!([&entry(&kyma, WIDGETS)["channel"], kyma.at("status.activeChannel")], ["fast"; 2]);
    site.assert_gone(&[site.manager(1)]).await;

    site.publish_widgets(3, json!({})).await;
    site.channels(WIDGETS, &[("regular", "1.0.0"), ("fast", "3.0.0")]).await;
    site.until_module(WIDGETS, "Ready", "3.0.0").await;
    site.assert_gone(&[site.manager(2)]).await;

    site.list(json!([{"name": WIDGETS, "channel": "regular"}])).await;
    site.until_module(WIDGETS, "Warning", "3.0.0").await;
    assert_eq!(site.both_are("Warning").await.reason("Degraded"), "DowngradeRefused");
    site.assert_intact(&[site.manager(3)]).await;

    site.list(json!([{"name": WIDGETS, "channel": "regular", "customResourcePolicy": "Ignore"}]))
        .await;
    let ignores = |it: &Version| it.at("spec.customResourcePolicy") == "Ignore";
    site.manifest_of(WIDGETS).await.until("the new policy", ignores).await;

    site.list(json!([{"name": WIDGETS, "channel": "regular", "managed": false}])).await;
    site.until_module(WIDGETS, "Unmanaged", "3.0.0").await;
    site.list(json!([{"name": WIDGETS, "channel": "regular", "managed": true}])).await;
    site.until_module(WIDGETS, "Warning", "3.0.0").await;
    assert!(site.manifests().await.is_empty());
}

#[tokio::test]
async fn weak_spot_10_a_version_with_no_template_or_component_is_an_error_that_forgets_nothing() {
    let site = Site::build(World::builder().window(SHORT)).await.started().await;
    let objects = site.install_widgets().await;
    let installed = entry(&site.kyma.get().await, WIDGETS).clone();
    let is_error_for = async |words| {
        let kyma = site.until_said(WIDGETS, "Error", words).await;
        assert_eq!(kyma.at("status.state"), "Error");
        for field in ["version", "manifest", "template", "resource"] {
            assert_eq!(entry(&kyma, WIDGETS)[field], installed[field]);
        }
    };
    site.channels(WIDGETS, &[("regular", "2.0.0")]).await;
    is_error_for("ModuleTemplate widgets-2.0.0 does not exist").await;
    site.template(WIDGETS, "2.0.0", json!({})).await;
    is_error_for("does not have it").await;
    site.registry.set_fault(Some(Fault::Status(503)));
    is_error_for("answered 503").await;

    site.publish(WIDGETS, "0.9.0", &[], json!({})).await;
    site.channels(WIDGETS, &[("regular", "0.9.0")]).await;
    site.until_said(WIDGETS, "Warning", "stays at 1.0.0").await;
    let meta = site.channels(WIDGETS, &[("regular", "1.0.0")]).await;
    site.both_are("Ready").await;
    site.list(json!([{"name": WIDGETS, "customResourcePolicy": "Ignore"}])).await;
    let ignores = |it: &Version| it.at("spec.customResourcePolicy") == "Ignore";
    site.manifest_of(WIDGETS).await.until("the new policy", ignores).await;
    meta.delete().await;
    site.until_said(WIDGETS, "Warning", "no ModuleReleaseMeta").await;
    site.assert_intact(&objects).await;
}

#[tokio::test]
async fn a_beta_module_needs_the_label_to_be_offered_and_stays_if_that_goes() {
    let site = Site::start().await;
    let objects = site.publish_widgets(2, json!({"metadata": {"labels": {BETA: "true"}}})).await;
    site.template(WIDGETS, "1.0.0", json!({})).await;
    site.channels(WIDGETS, &[("regular", "1.0.0"), ("fast", "2.0.0")]).await;
    let users = json!({
        "apiVersion": KYMA_API, "kind": "ModuleTemplate", "spec": {"descriptor": {}},
        "metadata": {"name": "mine", "labels": {"operator.kyma-project.io/managed-by": "kyma"}},
    });
    site.runtime.plane.apply_in(&site.twin.namespace, &users.to_string()).await.unwrap();
    let offered = site.synced(KYMA_API, "ModuleReleaseMeta", WIDGETS);
    let offers =
        |count| move |it: &Version| it.at("spec.channels").as_array().unwrap().len() == count;

    site.list(json!([{"name": WIDGETS, "channel": "fast"}])).await;
    site.until_said(WIDGETS, "Error", "is beta").await;
    offered.until("regular alone", offers(1)).await;
    assert!(site.manifests().await.is_empty());

    site.kyma.patch(json!({"metadata": {"labels": {BETA: "true"}}})).await;
    site.until_module(WIDGETS, "Ready", "2.0.0").await;
    offered.until("both channels", offers(2)).await;

    site.kyma.patch(json!({"metadata": {"labels": {BETA: null}}})).await;
    site.until_module(WIDGETS, "Error", "2.0.0").await;
    let barred = site.manifest_of(WIDGETS).await.get().await;
    assert_eq!(
        barred["metadata"]["annotations"]["plimsoll.operator.kyma-project.io/not-allowed"],
        "true"
    );
    site.synced(KYMA_API, "ModuleTemplate", "widgets-2.0.0").gone().await;
    site.synced(KYMA_API, "ModuleTemplate", "mine").get().await;
    assert_eq!(site.manifest_of(WIDGETS).await.get().await.at("status.state"), "Ready");
    site.assert_intact(&objects).await;
}

#[tokio::test]
async fn an_upgrade_that_needs_downtime_waits_for_a_window_unless_it_may_skip_it() {
    let (site, folder) = (Site::build(World::builder()).await, ScratchDir::new().unwrap());
    let file = folder.path().join("policy.json");
    site.operator.set_flag("--maintenance-policy", file.display());
    let open_in = |seconds| {
        let begin = Timestamp::now() + SignedDuration::from_secs(seconds);
        let end = begin + SignedDuration::from_hours(1);
        fs::write(&file, json!({"default": {"begin": begin, "end": end}}).to_string()).unwrap();
    };
    let site = site.started().await;
    let release = async |major| {
        site.publish_widgets(major, json!({"spec": {"requiresDowntime": true}})).await;
        site.channels(WIDGETS, &[("regular", &format!("{major}.0.0"))]).await;
    };
    let is_held_at = async |version: &str| {
        let kyma = site.until_entry(WIDGETS, |it| it["maintenance"] == true).await;
        assert_eq!(entry(&kyma, WIDGETS)["version"], version);
        site.both_are("Ready").await;
    };
    release(1).await;
    site.list(json!([{"name": WIDGETS}])).await;
    site.until_module(WIDGETS, "Ready", "1.0.0").await;

    release(2).await;
    site.until_said(WIDGETS, "Error", "the maintenance policy").await;
    open_in(86_400);
    is_held_at("1.0.0").await;
    open_in(4);
    let kyma = site.until_module(WIDGETS, "Ready", "2.0.0").await;
    assert_eq!(entry(&kyma, WIDGETS)["maintenance"], false);

    open_in(86_400);
    release(3).await;
    is_held_at("2.0.0").await;
    site.kyma.patch(json!({"spec": {"skipMaintenanceWindows": true}})).await;
    site.until_module(WIDGETS, "Ready", "3.0.0").await;
    let read = "lifecycle_mgr_maintenance_window_config_read_success";
    assert_eq!(site.operator.metric(read, |_| true).await, 1);
}

#[tokio::test]
async fn a_mandatory_module_is_installed_upgraded_and_removed_and_shows_only_if_it_fails() {
    let site = Site::start().await;
    let before = states(&site.kyma).await;
    let mandate = async |version| {
        site.release_meta(WIDGETS, json!({"mandatory": {"version": version}})).await
    };
    site.publish_widgets(1, json!({})).await;
    let meta = mandate("1.0.0").await;
    eventually("its Manifest", async || site.manifests().await.len() == 1).await;
    let manifest = site.manifests().await.remove(0);
    in_state(&manifest, "Ready").await;
    assert_eq!(site.synced(KYMA_API, "ModuleReleaseMeta", WIDGETS).find().await, None);
    let is_ready = |line: &str| line.contains(WIDGETS) && line.contains("Ready");
    let metric = "lifecycle_mgr_mandatory_module_state";
    eventually("its metric", async || site.operator.metric(metric, is_ready).await == 1).await;
    assert_eq!(site.operator.metric("lifecycle_mgr_mandatory_modules", |_| true).await, 1);

    let objects = site.publish_widgets(2, json!({})).await;
    mandate("2.0.0").await;
    site.live(&site.manager(1)).gone().await;
    in_state(&manifest, "Ready").await;
    assert_eq!(states(&site.kyma).await, before);
    assert!(site.kyma.get().await.at("status.modules").is_null());

    site.publish(WIDGETS, "3.0.0", &[json!("no object")], json!({})).await;
    mandate("3.0.0").await;
    saying(&site.kyma, "Error", "mandatory modules: widgets (Error)").await;
    mandate("2.0.0").await;
    site.both_are("Ready").await;
    in_state(&manifest, "Ready").await;
    site.channels(WIDGETS, &[("regular", "2.0.0")]).await;
    saying(&site.kyma, "Warning", "no longer mandatory").await;
    mandate("2.0.0").await;
    site.both_are("Ready").await;

    let before = states(&site.kyma).await;
    meta.delete().await;
    meta.gone().await;
    assert_eq!(manifest.find().await, None);
    site.assert_gone(&objects).await;
    assert_eq!(states(&site.kyma).await, before);
}

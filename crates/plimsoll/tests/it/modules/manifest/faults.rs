//! Bad layers, bad kubeconfigs, and runtimes that go away.

use plimsoll_core::Truth::{False, True, Unknown};
use plimsoll_lab::registry::{Fault, tar};
use serde_json::{Value, json};

use super::KYMA;
use crate::harness::merged;
use crate::modules::harness::{KYMA_NAME, SHORT, World, in_state, saying, states};

#[tokio::test]
async fn a_bad_layer_is_an_error_that_names_the_cause_and_removes_nothing() {
    let world = World::builder().window(SHORT).start().await;
    let manifest = world.widgets().await;
    let good = world.layer(&world.module()).await;
    let source = |layer: Value, fields: Value| {
        merged(layer, json!({"spec": {"install": {"source": fields}}}))
    };
    let huge = vec![b'#'; 17 << 20];
    let cases = [
        (world.blob(b"kind: [").await, None, "YAML"),
        (world.blob(b"# nothing\n").await, None, "no objects"),
        (world.layer(&[world.config("a")]).await, Some(Fault::WrongBytes), "digest"),
        (world.layer(&[world.config("b")]).await, Some(Fault::BrokenDownload), "download"),
        (source(good.clone(), json!({"ref": format!("sha256:{:064}", 0)})), None, "does not"),
        (world.blob(&huge).await, None, "limit of 16 MiB"),
        (source(world.blob(&tar(&[]).unwrap()).await, json!({"type": "oci-dir"})), None, "archive"),
        (source(good.clone(), json!({"type": "helm-chart"})), None, "helm-chart"),
    ];
    for (layer, fault, cause) in cases {
        world.registry.set_fault(fault);
        manifest.patch(layer).await;
        let failed = saying(&manifest, "Error", cause).await;
        assert!(!failed.is("Resources", True) && !failed.is("Installation", True), "{cause}");
    }
    world.registry.set_fault(None);
    manifest.patch(good).await;
    in_state(&manifest, "Ready").await;
    assert_eq!(world.done_to("delete"), [""; 0]);
}

#[tokio::test]
async fn an_object_that_the_runtime_refuses_is_named_and_a_secrets_value_is_not() {
    let world = World::builder().window(SHORT).start().await;
    let odd = world.item("v1", "ConfigMap", "No?Name#", json!({}));
    let objects = [world.namespace(), odd, world.config("../b")];
    let manifest = world.install("widgets", &objects, json!({})).await;
    let refused = saying(&manifest, "Error", "No?Name#").await;
    assert!(refused.message("Degraded").contains("/../b: its name or namespace is not valid"));
    manifest.patch(world.layer(&[world.namespace(), world.widget("a")]).await).await;
    saying(&manifest, "Error", "does not serve that kind").await;
    let secret =
        world.item("v1", "Secret", "key", json!({"stringData": {"key": 7_357_735_773_577_u64}}));
    manifest.patch(world.layer(&[world.namespace(), secret]).await).await;
    let failed = saying(&manifest, "Error", "cannot apply Secret").await;
    assert!(!format!("{}{}", *failed, world.operator.log()).contains("7357735773577"));
    manifest.delete().await;
    manifest.gone().await;
}

#[tokio::test]
async fn a_kubeconfig_that_is_missing_ambiguous_or_unsafe_is_an_error_until_it_is_corrected() {
    let world = World::start().await;
    world.kyma(KYMA).await;
    let manifest =
        world.manifest("widgets", &world.layer(&[world.namespace()]).await, json!({})).await;
    saying(&manifest, "Error", "no Secret in").await;

    let dir = tempfile::tempdir().unwrap();
    let (trace, token) = (dir.path().join("ran"), dir.path().join("token"));
    let good = world.line.kubeconfig.clone();
    std::fs::write(&token, good["users"][0]["user"]["token"].as_str().unwrap()).unwrap();
    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "/usr/bin/touch", "args": [trace]});
    for (user, cause) in [
        (json!({"exec": exec}), "exec is refused"),
        (json!({"tokenFile": token}), "tokenFile is refused"),
    ] {
        let mut kubeconfig = good.clone();
        kubeconfig["users"][0]["user"] = user;
        world.set_kubeconfig(KYMA, &kubeconfig).await;
        saying(&manifest, "Error", cause).await;
    }
    assert!(!trace.exists() && world.runtime_requests().is_empty());

    let second = world
        .put("v1", "Secret", "second", json!({"metadata": {"labels": {KYMA_NAME: KYMA}}}))
        .await;
    saying(&manifest, "Error", "runtime, second all have the label").await;
    world.give_kubeconfig(KYMA).await;
    second.delete().await;
    in_state(&manifest, "Ready").await;
}

#[tokio::test]
async fn ky_5_a_replaced_kubeconfig_is_used_at_once() {
    let world = World::builder().flags("--sync-period=1h").start().await;
    let manifest = world.widgets().await;
    let renewed = world.revoke().await;
    let refused = saying(&manifest, "Error", "refuses the credentials").await;
    assert!(refused.is("Ready", Unknown));
    world.set_kubeconfig(KYMA, &renewed).await;
    in_state(&manifest, "Ready").await;
    assert_eq!(states(&manifest).await, ["Processing", "Ready", "Error", "Ready"]);
}

#[tokio::test]
async fn a_blip_changes_no_state() {
    let world = World::start().await;
    let manifest = world.widgets().await;
    let before = manifest.get().await;
    world.line.cut();
    manifest.until_is("Retrying", True).await;
    world.line.mend();
    let after = manifest.until_is("Retrying", False).await;
    assert_eq!(states(&manifest).await, ["Processing", "Ready"]);
    assert_eq!(after.at("status.lastOperation"), before.at("status.lastOperation"));
    assert_eq!(after.condition("Installation"), before.condition("Installation"));
}

#[tokio::test]
async fn ky_2_a_runtime_that_falls_silent_is_an_error_and_is_watched_again_once_it_is_back() {
    let world = World::builder().window(SHORT).flags("--sync-period=1h").start().await;
    let manifest = world.widgets().await;
    world.line.silence();
    let failed = saying(&manifest, "Error", "the cluster is unreachable").await;
    assert!(failed.is("Ready", Unknown) && failed.is("Installation", Unknown));
    world.line.mend();
    in_state(&manifest, "Ready").await;
    let settings = world.live(&world.config("settings"));
    settings.delete().await;
    settings.until("made again", |_| true).await;
}

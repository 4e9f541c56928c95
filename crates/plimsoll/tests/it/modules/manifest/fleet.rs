//! What a fleet costs, and that its members leave each other alone.

use serde_json::json;

use super::{KYMA, inventory};
use crate::harness::eventually;
use crate::modules::harness::{KYMA_NAME, Line, World, in_state};

#[tokio::test]
async fn a_settled_module_causes_no_write_and_no_read_even_after_a_restart() {
    let world = World::builder().flags("--manifest-requeue-success-interval=200ms").start().await;
    let manifest = world.widgets().await;
    let passes = async |more| {
        let due = world.passes("Manifest").await + more;
        eventually("further passes", async || world.passes("Manifest").await >= due).await;
    };
    passes(5).await;
    let reads = || world.runtime_requests().iter().filter(|it| !it.resource.is_empty()).count();
    let (stored, writes, before) = (manifest.get().await, world.writes(), reads());
    passes(5).await;
    assert_eq!(reads(), before);
    world.operator.restart().await;
    passes(5).await;
    assert_eq!(world.writes(), writes);
    assert_eq!(manifest.get().await, stored);
}

#[tokio::test]
async fn a_hundred_manifests_pull_their_layer_once() {
    let world = World::builder().build().await;
    world.make(&world.namespace()).await;
    world.kyma(KYMA).await;
    world.give_kubeconfig(KYMA).await;
    let layer = world.layer(&[world.config("settings")]).await;
    let mut manifests = Vec::new();
    for number in 0..100 {
        manifests.push(world.manifest(&format!("m{number}"), &layer, json!({})).await);
    }
    world.operator.start().await;
    for manifest in &manifests {
        in_state(manifest, "Ready").await;
    }
    // Only a download is ever parsed.
    assert_eq!(
        world.registry.downloads(layer["spec"]["install"]["source"]["ref"].as_str().unwrap()),
        1
    );
    let lists = world.runtime_requests().into_iter().filter(|it| it.verb == "list");
    assert_eq!(lists.count(), 1, "they share one connection and one watch");
}

#[tokio::test]
async fn a_silent_runtime_delays_no_other() {
    let world = World::builder().flags("--max-concurrent-manifest-reconciles=1").start().await;
    let silent = Line::to(&world.line.kubeconfig).await;
    silent.silence();
    world.kyma("silent").await;
    world.set_kubeconfig("silent", &silent.kubeconfig).await;
    world.kyma(KYMA).await;
    world.give_kubeconfig(KYMA).await;
    let layer = world.layer(&[world.namespace()]).await;
    let stuck = world
        .manifest("stuck", &layer, json!({"metadata": {"labels": {KYMA_NAME: "silent"}}}))
        .await;
    eventually("a call that gets no answer", async || silent.connections() > 0).await;
    let other = world.manifest("other", &layer, json!({})).await;
    in_state(&other, "Ready").await;

    let gave_up =
        stuck.until("unreachable", |it| it.message("Retrying").contains("unreachable")).await;
    let served = other.history().await.into_iter().find(|it| !inventory(it).is_empty()).unwrap();
    let [served, gave_up] =
        [served, gave_up].map(|it| it.text("metadata.resourceVersion").parse::<u64>().unwrap());
    assert!(served < gave_up, "it waited for the silent one's call to end");
}

#[tokio::test]
async fn a_runtime_that_nothing_uses_is_let_go() {
    let world = World::start().await;
    let manifest = world.install("widgets", &[world.namespace()], json!({})).await;
    in_state(&manifest, "Ready").await;
    manifest.delete().await;
    manifest.gone().await;
    eventually("its connections to close", async || world.line.connections() == 0).await;
}

#[tokio::test]
async fn the_predecessors_flags_are_accepted_and_idle_ones_draw_a_warning() {
    let flags = "--leader-elect --leader-election-lease-duration=180s --leader-election-renew-deadline=120s \
                 --leader-election-retry-period=3s --health-probe-bind-address=0 --k8s-client-qps=1000 \
                 --k8s-client-burst=2000 --k8s-skr-client-qps=50 --k8s-skr-client-burst=100 \
                 --kyma-requeue-success-interval=5m --log-level -1 --pprof --enable-webhooks=false \
                 --skr-watcher-image-tag=1.0 --failure-max-delay 30s";
    let world = World::builder().flags(flags).build().await;
    world.operator.set_flag("--leader-elect-namespace", &world.name);
    world.operator.start().await;
    world
        .object("coordination.k8s.io/v1", "Lease", "893110f7.kyma-project.io")
        .until("held", |_| true)
        .await;
    for idle in
        ["log-level", "pprof", "enable-webhooks", "skr-watcher-image-tag", "failure-max-delay"]
    {
        let warning = format!("--{idle} has no effect, as ");
        eventually(&warning, async || world.operator.log().contains(&warning)).await;
    }
    assert_eq!(world.operator.log().matches("has no effect").count(), 5);
}

//! What counts as a rollout, and what does not.

use plimsoll_core::Truth::{False, True};
use serde_json::json;

use super::super::harness::{Cluster, LONG, NS, is_settled};
use super::{AZURE, NODE_MANAGER, another_pass, degraded_by, generation, set_image};
use crate::harness::{Version, secs};

const BROKEN: &str = "localhost/broken:1";

fn break_pods_of_the_broken_image(cluster: &Cluster) {
    cluster.kubelet.set_health(|pod| json!(pod)["spec"]["containers"][0]["image"] != BROKEN);
}

async fn until_daemons_are(cluster: &Cluster, ready: u32, scheduled: u32) {
    let counted = |it: &Version| {
        it.at("status.numberReady") == ready && it.at("status.currentNumberScheduled") == scheduled
    };
    cluster.objects.until("DaemonSet", NS, NODE_MANAGER, counted).await;
}

#[tokio::test]
async fn reboots_new_nodes_and_repairs_raise_nothing_but_any_changed_workload_does() {
    let cluster = Cluster::running("Azure", LONG).await;
    let objects = &cluster.objects;
    until_daemons_are(&cluster, 3, 3).await;
    let before = cluster.history().await.len();

    // One node reboots, and another joins but is slow to start its pod.
    cluster.kubelet.set_health(|pod| {
        !matches!(json!(pod)["spec"]["nodeName"].as_str(), Some("control-0" | "worker-1"))
    });
    cluster.kubelet.add_node("worker-1").await.unwrap();
    until_daemons_are(&cluster, 2, 4).await;
    objects.until("Deployment", NS, AZURE, |it| it.at("status.readyReplicas") == 1).await;
    another_pass(&cluster).await;

    // The node is drained.
    for pod in objects.list("Pod", NS).await {
        if pod.at("spec.nodeName") == "control-0" {
            objects.delete("Pod", NS, pod.text("metadata.name")).await;
        }
    }
    cluster.kubelet.set_health(|_| true);
    until_daemons_are(&cluster, 4, 4).await;
    objects.until("Deployment", NS, AZURE, |it| it.at("status.readyReplicas") == 2).await;

    // RBAC and a workload's label are repaired, once.
    objects.delete("ClusterRole", "", AZURE).await;
    objects.until("ClusterRole", "", AZURE, |_| true).await;
    let relabel = json!({"metadata": {"labels": {"k8s-app": "other"}}});
    objects.patch("DaemonSet", NS, NODE_MANAGER, relabel).await;
    let is_repaired = |it: &Version| it.at("metadata.labels.k8s-app") == NODE_MANAGER;
    objects.until("DaemonSet", NS, NODE_MANAGER, is_repaired).await;
    another_pass(&cluster).await;
    let writes = cluster.writes().len();
    another_pass(&cluster).await;
    assert!(cluster.writes()[writes..].iter().all(|it| it.resource == "events"));
    assert!(cluster.history().await[before - 1..].iter().all(is_settled));

    // Only the Deployment changes, which is not the last operand.
    break_pods_of_the_broken_image(&cluster);
    set_image(&cluster, "cloudControllerManagerAzure", BROKEN.into());
    let waiting = format!("rollout: Deployment {AZURE} has 0 of 2 pods available");
    let status = cluster.until("the rollout", |it| it.message("Progressing") == waiting).await;
    assert!(status.is("Available", True) && status.is("Degraded", False));
    assert_eq!(generation(&cluster, "DaemonSet", NODE_MANAGER).await, 1);
    cluster.kubelet.set_health(|_| true);
    cluster.settled().await;
}

#[tokio::test]
async fn a_stalled_rollout_degrades_until_it_moves_on() {
    let cluster = Cluster::running("Azure", secs(1)).await;
    until_daemons_are(&cluster, 3, 3).await;

    // The DaemonSet stops at its first pod, and the old ones serve on.
    break_pods_of_the_broken_image(&cluster);
    set_image(&cluster, "cloudNodeManagerAzure", BROKEN.into());
    let stalled = format!("DaemonSet {NODE_MANAGER} has updated 1 of 3 pods");
    let status = degraded_by(&cluster, &stalled).await;
    assert!(status.is("Progressing", True) && status.is("Available", True));

    // The Deployment has stopped its old pods, so it is unavailable too. Both are reported.
    set_image(&cluster, "cloudControllerManagerAzure", BROKEN.into());
    let cause = format!("Deployment {AZURE} has 0 of 2 pods available");
    let status = degraded_by(&cluster, &cause).await;
    assert!(status.message("Degraded").contains(&stalled) && status.is("Progressing", True));
    cluster.until("the outage", |it| it.is("Available", False)).await;

    cluster.kubelet.set_health(|_| true);
    cluster.settled().await;
}

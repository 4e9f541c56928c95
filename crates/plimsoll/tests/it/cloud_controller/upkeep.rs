//! Drift, takeover and pruning, as the real apiserver's field ownership plays them out.

use kube::api::PostParams;
use plimsoll_core::Truth::{False, True};
use serde_json::{Value, json};

use super::harness::{Cluster, LONG, NAME, NS, is_settled};
use crate::harness::{eventually, secs};

const AWS: &str = "aws-cloud-controller-manager";

#[tokio::test]
async fn edits_and_additions_are_undone_but_labels_and_restarts_stay() {
    let cluster = Cluster::running("AWS", LONG).await;
    let objects = &cluster.objects;
    let wanted = objects.get("Deployment", NS, AWS).await;
    let container = json!({"name": NAME, "env": [{"name": "ADDED", "value": "1"}]});
    let edit = json!({
        "metadata": {"labels": {"team": "a", "k8s-app": "other"}},
        "spec": {"replicas": 1, "paused": true, "template": {
            "metadata": {"annotations": {"restartedAt": "now"}},
            "spec": {"containers": [container, {"name": "sidecar", "image": "a"}], "tolerations": null},
        }},
    });
    objects.patch("Deployment", NS, AWS, edit).await;
    let mut spec = wanted["spec"].clone();
    spec["template"]["metadata"]["annotations"]["restartedAt"] = "now".into();
    let repaired = objects.until("Deployment", NS, AWS, |it| it["spec"] == spec).await;
    assert_eq!(
        [repaired.text("metadata.labels.team"), repaired.text("metadata.labels.k8s-app")],
        ["a", AWS]
    );

    let config = objects.get("ConfigMap", NS, "cloud-conf").await;
    let unlabelled = json!({"labels": {"app.kubernetes.io/managed-by": null}});
    let edit = json!({"metadata": unlabelled, "data": {"cloud.conf": "edited", "added": "1"}});
    objects.patch("ConfigMap", NS, "cloud-conf", edit).await;
    objects.until("ConfigMap", NS, "cloud-conf", |it| it["data"] == config["data"]).await;

    objects.delete("ClusterOperator", "", NAME).await;
    cluster.settled().await;
}

#[tokio::test]
async fn the_predecessors_fields_go_and_another_selector_means_a_new_object() {
    let cluster = Cluster::running("AWS", LONG).await;
    let (objects, api) = (&cluster.objects, cluster.objects.api("Deployment", NS));
    let wanted = objects.get("Deployment", NS, AWS).await;
    for same_selector in [true, false] {
        cluster.operator.stop().await;
        objects.delete("Deployment", NS, AWS).await;
        let mut spec = wanted["spec"].clone();
        spec["template"]["spec"]["containers"][0]["env"] = json!([{"name": "MODE", "value": "a"}]);
        if !same_selector {
            spec["selector"] = json!({"matchLabels": {"k8s-app": AWS}});
        }
        let metadata =
            json!({"name": AWS, "annotations": {"operator.openshift.io/spec-hash": "1"}});
        let old = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec});
        let as_predecessor = PostParams {
            field_manager: Some("cluster-controller-manager-operator".into()),
            dry_run: false,
        };
        let old = api.create(&as_predecessor, &serde_json::from_value(old).unwrap()).await.unwrap();

        cluster.operator.start().await;
        let new = objects.until("Deployment", NS, AWS, |it| it["spec"] == wanted["spec"]).await;
        assert_eq!(new["metadata"]["annotations"]["operator.openshift.io/spec-hash"], Value::Null);
        assert_eq!(new.text("metadata.uid") == old.metadata.uid.unwrap(), same_selector);
        cluster.settled().await;
    }
}

#[tokio::test]
async fn only_what_bears_our_label_and_is_unwanted_is_pruned() {
    let cluster = Cluster::running("AWS", LONG).await;
    let objects = &cluster.objects;
    objects.put("ConfigMap", NS, "theirs", json!({})).await;
    let topology = json!({"status": {"controlPlaneTopology": "SingleReplica"}});
    objects.patch("Infrastructure", "", "cluster", topology).await;
    eventually("the budget to go", async || {
        objects.list("PodDisruptionBudget", NS).await.is_empty()
    })
    .await;

    objects.delete("Infrastructure", "", "cluster").await;
    let passes = cluster.passes().await;
    objects.patch("Proxy", "", "cluster", json!({"metadata": {"labels": {"a": "b"}}})).await;
    eventually("a pass without Infrastructure", async || cluster.passes().await > passes).await;
    assert!(objects.find("Deployment", NS, AWS).await.is_some());

    cluster.declare("None").await;
    cluster
        .until("nothing to run", |it| {
            is_settled(it) && it.message("Available").contains("needs no")
        })
        .await;
    assert_eq!(objects.list("Deployment", NS).await, []);
    let left = objects.list("ConfigMap", NS).await;
    assert_eq!(
        left.iter().map(|it| it.text("metadata.name")).collect::<Vec<_>>(),
        ["ccm-trusted-ca", "theirs"]
    );
}

#[tokio::test]
async fn operands_are_repaired_while_the_config_cannot_be_written() {
    let cluster = Cluster::running("AWS", secs(8)).await;
    cluster.proxy.fail(|method, path| method == "PATCH" && path.ends_with("/cloud-conf"));
    cluster.set_cloud_config("[Global]\nZone=a\n").await;
    let degraded = cluster.until("the window to pass", |it| it.is("Degraded", True)).await;
    assert!(degraded.is("Available", True) && degraded.is("CloudConfigControllerDegraded", True));
    assert!(degraded.is("TrustedCABundleControllerControllerDegraded", False));
    assert!(degraded.message("Degraded").contains("injected by the lab"));

    cluster.objects.delete("PodDisruptionBudget", NS, AWS).await;
    cluster.objects.until("PodDisruptionBudget", NS, AWS, |_| true).await;
    assert_eq!(cluster.objects.get("Deployment", NS, AWS).await.at("metadata.generation"), 1);
    cluster.proxy.heal();
    cluster.objects.until("Deployment", NS, AWS, |it| it.at("metadata.generation") == 2).await;
    cluster.settled().await;
}

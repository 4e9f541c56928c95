//! What keeps good pods and good outputs in place, and status honest about them.

use std::time::Duration;

use plimsoll_core::Truth::{False, True};
use serde_json::json;

use super::harness::{Cluster, LONG, NS, PLAIN_NS, RELEASES, image, is_settled, new_ca, release};
use crate::harness::{Version, eventually, holds_for, secs};
use crate::program::{plimsoll, succeeds};

const AWS: &str = "aws-cloud-controller-manager";
const USERS: &str = "openshift-config";
const SOURCE: &str = "cloud-provider-config";

async fn degraded_by(cluster: &Cluster, cause: &str) -> Version {
    cluster
        .until(cause, |it| it.is("Degraded", True) && it.message("Degraded").contains(cause))
        .await
}

#[tokio::test]
async fn a_workload_is_left_alone_while_what_it_mounts_is_missing() {
    const MANAGER: &str = "openstack-cloud-controller-manager";
    const SECRET: &str = "openstack-cloud-credentials";
    let cluster = Cluster::running("OpenStack", LONG).await;
    let objects = &cluster.objects;
    let good = objects.get("Deployment", NS, MANAGER).await;

    // An upgrade that is also a takeover, and that would prune the budget.
    cluster.operator.stop().await;
    objects.delete("Secret", NS, SECRET).await;
    let unlabelled = json!({"metadata": {"labels": {"app.kubernetes.io/managed-by": null}}});
    objects.patch("Deployment", NS, MANAGER, unlabelled).await;
    let topology = json!({"status": {"controlPlaneTopology": "SingleReplica"}});
    objects.patch("Infrastructure", "", "cluster", topology).await;
    cluster.set_release(RELEASES[1]);
    cluster.operator.start().await;
    let needs = format!("operands: Deployment {NS}/{MANAGER} needs Secret {NS}/{SECRET}, which");
    degraded_by(&cluster, &format!("{needs} does not exist")).await;

    objects.put("Secret", NS, SECRET, json!({"stringData": {"other": "a"}})).await;
    let status = degraded_by(&cluster, &format!("{needs} has no key clouds.yaml")).await;
    assert!(status.is("Available", True) && status.is("Retrying", False));
    assert_eq!(release(&status), Some(RELEASES[0]));
    assert_eq!(objects.get("Deployment", NS, MANAGER).await["spec"], good["spec"]);
    assert_eq!(objects.list("PodDisruptionBudget", NS).await.len(), 1);

    objects.put("Secret", NS, SECRET, json!({"stringData": {"clouds.yaml": "a"}})).await;
    assert_eq!(release(&cluster.settled().await), Some(RELEASES[1]));
    assert_eq!(objects.list("PodDisruptionBudget", NS).await, []);
}

#[tokio::test]
async fn stack_hub_keeps_its_good_config_and_a_backup_of_it_and_injects_with_our_image() {
    let manifests = "manifests --controllers=cloud-controller --image=localhost/ours:1";
    let manifests = succeeds(&mut plimsoll(manifests)).await;
    assert_eq!(manifests.matches("--injector-image=localhost/ours:1").count(), 1);

    let cluster = Cluster::openshift(LONG).await;
    let objects = &cluster.objects;
    cluster.declare("AzureStackHub").await;
    objects.patch("ConfigMap", USERS, SOURCE, json!({"data": {"ca-bundle.pem": new_ca()}})).await;
    cluster.operator.set_flag("--injector-image", "localhost/ours:1");
    cluster.operator.start().await;
    cluster.settled().await;
    for kind in ["Deployment", "DaemonSet"] {
        let workload = &objects.list(kind, NS).await[0];
        assert_eq!(workload.text("spec.template.spec.initContainers.0.image"), "localhost/ours:1");
    }

    let good = objects.get("ConfigMap", NS, "cloud-conf").await;
    let marks = json!({"labels": good["metadata"]["labels"], "annotations": good["metadata"]["annotations"]});
    let backup = json!({"metadata": marks, "data": good["data"]});
    objects.put("ConfigMap", NS, "cloud-conf-backup", backup).await;
    let cut_short = "-----BEGIN CERTIFICATE-----\n";
    for (data, cause) in [
        (json!({"ca-bundle.pem": cut_short}), "the cloud config's CA bundle is invalid at line 1"),
        (json!({"ca-bundle.pem": null, "endpoints": null}), "the key \"endpoints\" is missing"),
    ] {
        objects.patch("ConfigMap", USERS, SOURCE, json!({"data": data})).await;
        degraded_by(&cluster, cause).await;
        assert_eq!(objects.get("ConfigMap", NS, "cloud-conf").await["data"], good["data"]);
    }
    assert_eq!(objects.list("Deployment", NS).await[0].at("metadata.generation"), 1);
    assert!(objects.find("ConfigMap", NS, "cloud-conf-backup").await.is_some());
}

#[tokio::test]
async fn pods_that_keep_crashing_are_never_available() {
    let cluster = Cluster::openshift(LONG).await;
    cluster.kubelet.set_head_start(Duration::ZERO);
    cluster.declare("AWS").await;
    cluster.operator.start().await;
    for ready in [true, false, true, false] {
        cluster.kubelet.set_health(move |_| ready);
        let shows = |it: &Version| (it.at("status.readyReplicas") == 2) == ready;
        cluster.objects.until("Deployment", NS, AWS, shows).await;
    }
    cluster.until("a verdict", |it| it.is("Progressing", True)).await;
    let history = cluster.history().await;
    assert!(history.iter().all(|it| !it.is("Available", True) && release(it).is_none()));
    cluster.kubelet.set_health(|_| true);
    cluster.settled().await;
}

#[tokio::test]
async fn neither_availability_nor_a_release_is_claimed_without_pods_to_show_for_it() {
    let cluster = Cluster::lax_openshift(LONG).await;
    let objects = &cluster.objects;
    cluster.operator.set_flag("--release-version", "");
    for (platform, alarm, cause) in
        [("Martian", "Degraded", "Martian"), ("AWS", "Retrying", "gates of release \"unknown\"")]
    {
        cluster.operator.start().await;
        cluster.settled().await;
        cluster.operator.stop().await;
        cluster.declare(platform).await;
        cluster.operator.start().await;
        let status = cluster.until(cause, |it| it.message(alarm).contains(cause)).await;
        assert!(status.is("Available", False) && status.is("Progressing", False));
        assert_eq!(status.message("Available"), "the operands are not installed yet");
        cluster.operator.stop().await;
        objects.delete("Infrastructure", "", "cluster").await;
    }

    // With no release of its own, it takes the gates of the cluster's.
    let version = json!({"spec": {}, "status": {"desired": {"version": RELEASES[0]}}});
    objects.put("ClusterVersion", "", "version", version).await;
    cluster.declare("AWS").await;
    cluster.operator.start().await;
    assert_eq!(release(&cluster.settled().await), Some("unknown"));

    cluster.operator.stop().await;
    objects.delete("Infrastructure", "", "cluster").await;
    cluster.set_release(RELEASES[1]);
    cluster.operator.set_flag("--sync-period", "200ms");
    cluster.operator.start().await;
    eventually("three passes", async || cluster.passes().await >= 3).await;
    assert_eq!(release(&cluster.settled().await), Some("unknown"));
    cluster.declare("AWS").await;
    cluster.until("the release", |it| is_settled(it) && release(it) == Some(RELEASES[1])).await;
    let deployment = objects.get("Deployment", NS, AWS).await;
    let new = image("cloudControllerManagerAWS", RELEASES[1]);
    assert_eq!(deployment.text("spec.template.spec.containers.0.image"), new);
}

#[tokio::test]
async fn an_immutable_source_can_be_replaced_and_the_shared_copy_stays_changeable() {
    let cluster = Cluster::openshift(LONG).await;
    let objects = &cluster.objects;
    cluster.set_gates(&["VSphereMultiVCenterDay2"]).await;
    cluster.declare("VSphere").await;
    cluster.operator.start().await;
    for datacenter in ["first", "second"] {
        let config = format!("vcenter:\n  a:\n    server: a\n    datacenters: [{datacenter}]\n");
        objects.delete("ConfigMap", USERS, SOURCE).await;
        let source = json!({"immutable": true, "data": {"config": config}});
        objects.put("ConfigMap", USERS, SOURCE, source).await;
        let is_new = |it: &Version| it["data"].to_string().contains(datacenter);
        let copy = objects.until("ConfigMap", NS, "cloud-conf", is_new).await;
        let shared =
            objects.get("ConfigMap", "openshift-config-managed", "kube-cloud-config").await;
        assert_eq!(shared["data"], copy["data"]);
        assert_eq!([&copy, &shared].map(|it| it["immutable"].as_bool()), [Some(true), None]);
    }
    cluster.settled().await;
}

#[tokio::test]
async fn a_secret_made_immutable_is_replaced_and_an_accounts_secrets_stay() {
    const ACCOUNT: &str = "cloud-controller-manager";
    let flags = "--platform=openstack --cluster-name=demo --cloud-config=secret/cloud-config \
                 --ccm-image=localhost/occm:v1.34.0";
    let cluster = Cluster::plain(LONG, flags).await;
    let objects = &cluster.objects;
    let config = json!({"stringData": {"cloud.conf": "[Global]\nregion=a\n"}});
    objects.put("Secret", PLAIN_NS, "cloud-config", config).await;
    cluster.operator.start().await;
    cluster.settled().await;

    let added = json!({"imagePullSecrets": [{"name": "pull"}], "secrets": [{"name": "pull"}]});
    objects.patch("ServiceAccount", PLAIN_NS, ACCOUNT, added.clone()).await;
    let old = objects.get("Secret", PLAIN_NS, "cloud-conf").await;
    objects.patch("Secret", PLAIN_NS, "cloud-conf", json!({"immutable": true})).await;
    let is_new = |it: &Version| it.at("metadata.uid") != old.at("metadata.uid");
    let new = objects.until("Secret", PLAIN_NS, "cloud-conf", is_new).await;
    assert_eq!((&new["data"], new["immutable"].as_bool()), (&old["data"], None));
    holds_for(secs(1), "the account's Secrets stay", async || {
        let account = objects.get("ServiceAccount", PLAIN_NS, ACCOUNT).await;
        ["imagePullSecrets", "secrets"].iter().all(|field| account[*field] == added[*field])
    })
    .await;
    cluster.settled().await;
}

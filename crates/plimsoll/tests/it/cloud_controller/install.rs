//! From nothing to Available, and on to the next release.

use std::fs;
use std::os::unix::process::CommandExt;

use plimsoll_core::Truth::{False, True};
use plimsoll_lab::ScratchDir;
use serde_json::json;

use super::harness::{Cluster, HOME, LONG, NS, PLAIN_NS, RELEASES, image, is_settled, release};
use crate::harness::{eventually, holds_for, secs};
use crate::program::{plimsoll, succeeds};

const AWS: &str = "aws-cloud-controller-manager";

#[tokio::test]
async fn an_install_is_available_from_its_first_ready_pod() {
    let cluster = Cluster::openshift(LONG).await;
    cluster.declare("AWS").await;
    cluster.kubelet.set_health(|_| false);
    cluster.operator.set_flag("--leader-elect", true);
    cluster.operator.start().await;
    let waiting = cluster
        .until("pods", |it| it.message("Progressing").contains("0 of 2 pods available"))
        .await;
    assert!(waiting.is("Available", False) && waiting.is("Degraded", False));
    assert_eq!((release(&waiting), &*waiting.reason("Progressing")), (None, "SyncingResources"));

    cluster.kubelet.set_health(|_| true);
    let settled = cluster.settled().await;
    assert_eq!(release(&settled), Some(RELEASES[0]));
    let related = json!({"group": "apps", "resource": "deployments", "namespace": NS, "name": AWS});
    assert!(settled.at("status.relatedObjects").as_array().unwrap().contains(&related));
    let config = cluster.objects.get("ConfigMap", NS, "cloud-conf").await;
    assert!(config["data"]["cloud.conf"].as_str().unwrap().contains("Shared"));
    assert_eq!(cluster.objects.get("Deployment", NS, AWS).await.at("metadata.generation"), 1);
    for name in ["cluster-cloud-controller-manager-leader", "cluster-cloud-config-sync-leader"] {
        let lease = cluster.objects.get("Lease", HOME, name).await;
        assert_eq!(lease.at("spec.leaseDurationSeconds"), 137);
    }
    let shown =
        succeeds(plimsoll("status").env("KUBECONFIG", cluster.control().kubeconfig())).await;
    assert_eq!(shown, format!("ClusterOperator/cloud-controller-manager {}  Ready\n", RELEASES[0]));
}

/// CC-1
#[tokio::test]
async fn a_release_is_reported_once_it_has_rolled_out() {
    let cluster = Cluster::openshift(LONG).await;
    cluster.declare("Azure").await;
    cluster.operator.start().await;
    cluster.settled().await;
    cluster.operator.stop().await;
    let before = cluster.history().await.len();

    let held = image("cloudControllerManagerAzure", RELEASES[1]);
    cluster.kubelet.set_health(move |pod| json!(pod)["spec"]["containers"][0]["image"] != held);
    cluster.set_release(RELEASES[1]);
    cluster.operator.start().await;
    let last = "rollout: Deployment azure-cloud-controller-manager has 0 of 2 pods available";
    cluster.until("only the new pods to be missing", |it| it.message("Progressing") == last).await;
    cluster.kubelet.set_health(|_| true);
    cluster.until("the new release", |it| release(it) == Some(RELEASES[1])).await;

    let history = cluster.history().await;
    let (end, during) = history[before..].split_last().unwrap();
    assert!(is_settled(end));
    for it in during {
        assert_eq!(release(it), Some(RELEASES[0]));
        assert!(it.is("Progressing", True) && it.is("Available", True) && it.is("Degraded", False));
    }
    let pods = cluster.objects.list("Pod", NS).await;
    assert_eq!(pods.len(), 5);
    assert!(pods.iter().all(|pod| pod.text("spec.containers.0.image").ends_with(RELEASES[1])));
}

#[tokio::test]
async fn every_platform_settles_and_then_writes_nothing_even_after_a_restart() {
    for platform in [
        "AWS",
        "Azure",
        "AzureStackHub",
        "GCP",
        "IBMCloud",
        "Nutanix",
        "OpenStack",
        "PowerVS",
        "VSphere",
    ] {
        let cluster = Cluster::openshift(LONG).await;
        cluster.declare(platform).await;
        cluster.operator.start().await;
        cluster.settled().await;
        cluster.operator.set_flag("--sync-period", "200ms");
        cluster.operator.restart().await;
        let before = cluster.writes().len();
        eventually("three passes", async || cluster.passes().await >= 3).await;
        assert_eq!(cluster.writes()[before..], [], "{platform}");
        let applied = cluster.writes().into_iter().filter(|it| it.resource == "deployments");
        assert_eq!(applied.count(), 1, "{platform}");
    }
}

#[tokio::test]
async fn plain_kubernetes_runs_the_communitys_openstack_manager() {
    const MANAGER: &str = "openstack-cloud-controller-manager";
    let flags = "--platform=openstack --cluster-name=demo --cloud-config=secret/cloud-config \
                 --ccm-image=localhost/occm:v1.34.0";
    let cluster = Cluster::plain(LONG, flags).await;
    cluster.operator.start().await;
    let missing = cluster.until("the cause", |it| it.is("Degraded", True)).await;
    assert!(missing.message("Degraded").contains("cloud-config does not exist"));
    assert!(missing.is("Available", False));

    let config = json!({"stringData": {"cloud.conf": "[Global]\npassword=hunter2\n"}});
    cluster.objects.put("Secret", PLAIN_NS, "cloud-config", config).await;
    assert_eq!(release(&cluster.settled().await), Some("v1.34.0"));
    let source = cluster.objects.get("Secret", PLAIN_NS, "cloud-config").await;
    assert_eq!(cluster.objects.get("Secret", PLAIN_NS, "cloud-conf").await["data"], source["data"]);
    assert_eq!(cluster.objects.find("ConfigMap", PLAIN_NS, "cloud-conf").await, None);
    assert!(!cluster.operator.log().contains("hunter2"));

    // The operator's own Deployment must be one that Kubernetes accepts and starts.
    cluster.control().apply(&cluster.manifests).await.unwrap();
    let (home, own) = (super::harness::PLAIN_HOME, "cccmo-controller-manager");
    let deployment = cluster
        .objects
        .until("Deployment", home, own, |it| it.at("status.readyReplicas") == 1)
        .await;
    let args = deployment.at("spec.template.spec.containers.0.args").as_array().unwrap();
    assert!(flags.split_whitespace().all(|flag| args.contains(&flag.into())), "{args:?}");
    cluster.objects.delete("Deployment", home, own).await;

    cluster
        .objects
        .patch("Secret", PLAIN_NS, "cloud-config", json!({"metadata": {"labels": {"a": "b"}}}))
        .await;
    holds_for(secs(1), "the pods stay", async || {
        cluster.objects.get("Deployment", PLAIN_NS, MANAGER).await.at("metadata.generation") == 1
    })
    .await;
}

#[tokio::test]
async fn a_single_node_has_patient_leases_and_the_namespace_flag_moves_the_outputs() {
    let cluster = Cluster::openshift(LONG).await;
    cluster.declare("BareMetal").await;
    let topology = json!({"status": {"controlPlaneTopology": "SingleReplica"}});
    cluster.objects.patch("Infrastructure", "", "cluster", topology).await;
    let flags = "manifests --controllers=cloud-controller --operand-namespace=elsewhere";
    let manifests = succeeds(&mut plimsoll(flags)).await;
    let rights = manifests.split("---\n").filter(|it| !it.contains("kind: Deployment\n"));
    cluster.control().apply(&rights.collect::<Vec<_>>().join("---\n")).await.unwrap();
    cluster.operator.set_flag("--namespace", "elsewhere");
    cluster.operator.set_flag("--leader-elect", true);
    cluster.operator.start().await;
    cluster.settled().await;

    assert!(cluster.objects.find("ConfigMap", "elsewhere", "ccm-trusted-ca").await.is_some());
    let lease = cluster.objects.get("Lease", HOME, "cluster-cloud-controller-manager-leader").await;
    assert_eq!(lease.at("spec.leaseDurationSeconds"), 270);
}

#[tokio::test]
async fn the_injector_answers_to_its_own_name() {
    let dir = ScratchDir::new().unwrap();
    let files = [("in", "{}"), ("azure_client_id", "id"), ("azure_client_secret", "secret")];
    files.iter().for_each(|(name, text)| fs::write(dir.path().join(name), text).unwrap());
    let mut command =
        plimsoll("--cloud-config-file-path=in --output-file-path=./out --creds-path=.");
    succeeds(command.arg0("/azure-config-credentials-injector").current_dir(dir.path())).await;
    let output = fs::read_to_string(dir.path().join("out")).unwrap();
    assert!(output.contains("aadClientSecret"), "{output}");
}

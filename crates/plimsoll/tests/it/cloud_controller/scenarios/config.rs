//! Which platform gets which cloud config, and what follows when an input changes.

use plimsoll_core::Truth::{False, True};
use serde_json::json;

use super::super::harness::{Cluster, LONG, NAME, NS, RELEASES, is_settled, release};
use super::{
    AWS, AZURE, CONFIG, TRUST, another_pass, degraded_by, generation, is_healthy, output,
    until_cloud_conf_has,
};

#[tokio::test]
async fn a_cluster_that_needs_no_manager_is_available_and_an_unknown_one_degrades() {
    let cluster = Cluster::lax_openshift(LONG).await;
    let objects = &cluster.objects;

    // No Infrastructure and no Proxy, without a ClusterOperator and then with an empty one.
    objects.delete("Proxy", "", "cluster").await;
    for exists in [false, true] {
        if exists {
            cluster.operator.stop().await;
            objects.delete("ClusterOperator", "", NAME).await;
            objects.put("ClusterOperator", "", NAME, json!({"spec": {}})).await;
        }
        cluster.operator.start().await;
        let status = cluster.settled().await;
        assert_eq!(release(&status), Some(RELEASES[0]));
        assert!(is_healthy(&status, CONFIG) && is_healthy(&status, TRUST));
        assert_eq!(objects.find("ConfigMap", NS, "ccm-trusted-ca").await, None);
    }

    // No platformStatus, and then a platform type that we do not know.
    objects.put("Infrastructure", "", "cluster", json!({"spec": {}})).await;
    let status = degraded_by(&cluster, "platformStatus").await;
    assert!(status.is("CloudConfigControllerDegraded", True) && status.is("Retrying", False));
    cluster.declare("Mainframe").await;
    degraded_by(&cluster, "\"Mainframe\"").await;

    // BareMetal gets no config.
    cluster.declare("BareMetal").await;
    assert!(is_healthy(&cluster.settled().await, CONFIG));
    assert_eq!(objects.find("ConfigMap", NS, "cloud-conf").await, None);
    assert_eq!(objects.list("Deployment", NS).await, []);

    // What makes OpenShift's operator panic: no gates yet, then a vSphere gate in neither list,
    // with a failure domain whose server is not among the vCenters.
    cluster.operator.stop().await;
    objects.delete("FeatureGate", "", "cluster").await;
    cluster.declare("VSphere").await;
    let vsphere = json!({
        "vcenters": [{"server": "listed.test", "datacenters": ["east"]}],
        "failureDomains": [{"name": "a", "server": "stray.test", "topology": {"datacenter": "b"}}],
    });
    let patch = json!({"spec": {"platformSpec": {"vsphere": vsphere}}});
    objects.patch("Infrastructure", "", "cluster", patch).await;
    cluster.operator.start().await;
    let status = cluster.until("the cause", |it| it.message("Retrying").contains("gates")).await;
    assert!(status.is("Degraded", False));
    assert_eq!(objects.list("Deployment", NS).await, []);
    cluster.set_gates(&[]).await;
    until_cloud_conf_has(&cluster, "stray.test").await;
    cluster.settled().await;
    assert_eq!(objects.list("Deployment", NS).await.len(), 1);
}

#[tokio::test]
async fn aws_starts_from_a_default_config_and_follows_gates_and_proxy() {
    let cluster = Cluster::openshift(LONG).await;
    let objects = &cluster.objects;
    cluster.declare("AWS").await;
    cluster.set_cloud_config("[Global]\nZone=unnamed\n").await;
    objects.patch("Infrastructure", "", "cluster", json!({"spec": {"cloudConfig": null}})).await;

    // The first pass creates the operands; later ones write nothing while they start.
    cluster.kubelet.set_health(|_| false);
    cluster.operator.start().await;
    cluster.until("pods", |it| it.message("Progressing").contains("0 of 2 pods available")).await;
    another_pass(&cluster).await;
    for status in cluster.history().await.iter().filter(|it| !it.conditions().is_empty()) {
        assert!(status.is("Progressing", True) && status.is("Available", False));
    }
    for resource in ["deployments", "poddisruptionbudgets"] {
        let writes = cluster.writes().into_iter().filter(|it| it.resource == resource);
        assert_eq!(writes.count(), 1, "{resource}");
    }
    cluster.kubelet.set_health(|_| true);
    cluster.settled().await;

    // With no config reference, the config is the default.
    let config = output(&cluster, "cloud-conf").await["cloud.conf"].to_string();
    assert!(config.contains("Shared"), "{config}");
    assert!(!config.contains("unnamed") && !config.contains("Managed"), "{config}");

    // A gate and a proxy each take effect with no other event.
    cluster.set_gates(&["AWSServiceLBNetworkSecurityGroup"]).await;
    until_cloud_conf_has(&cluster, "Managed").await;
    objects.until("Deployment", NS, AWS, |it| it.at("status.observedGeneration") == 2).await;
    another_pass(&cluster).await;
    cluster.settled().await;
    let url = "http://127.0.0.1:3128";
    objects.patch("Proxy", "", "cluster", json!({"status": {"httpsProxy": url}})).await;
    let variable = json!({"name": "HTTPS_PROXY", "value": url});
    objects
        .until("Deployment", NS, AWS, |it| {
            let env = it.at("spec.template.spec.containers.0.env").as_array();
            env.is_some_and(|env| env.contains(&variable))
        })
        .await;
}

#[tokio::test]
async fn azure_prefers_the_managed_config_and_both_outputs_are_restored() {
    let cluster = Cluster::running("Azure", LONG).await;
    let objects = &cluster.objects;
    until_cloud_conf_has(&cluster, "west").await;

    // kube-cloud-config appears, changes and goes. Its other keys are copied.
    let (namespace, name) = ("openshift-config-managed", "kube-cloud-config");
    for location in ["north", "south"] {
        let config = json!({"location": location}).to_string();
        let data = json!({"data": {"cloud.conf": config, "endpoints": location}});
        objects.put("ConfigMap", namespace, name, data).await;
        assert_eq!(until_cloud_conf_has(&cluster, location).await.at("data.endpoints"), location);
    }
    objects.delete("ConfigMap", namespace, name).await;
    assert!(until_cloud_conf_has(&cluster, "west").await.at("data.endpoints").is_null());

    // An output that is deleted or edited comes back, and restarts nothing.
    another_pass(&cluster).await;
    let before = generation(&cluster, "Deployment", AZURE).await;
    for (name, key) in [("cloud-conf", "cloud.conf"), ("ccm-trusted-ca", "ca-bundle.crt")] {
        let data = output(&cluster, name).await;
        objects.delete("ConfigMap", NS, name).await;
        objects.until("ConfigMap", NS, name, |it| it["data"] == data).await;
        objects.patch("ConfigMap", NS, name, json!({"data": {key: "edited"}})).await;
        objects.until("ConfigMap", NS, name, |it| it["data"] == data).await;
    }
    another_pass(&cluster).await;
    assert_eq!(generation(&cluster, "Deployment", AZURE).await, before);
}

#[tokio::test]
async fn cc_4_a_mounted_value_rolls_the_pods_once_and_a_label_does_not() {
    const MANAGER: &str = "openstack-cloud-controller-manager";
    let cluster = Cluster::running("OpenStack", LONG).await;
    let objects = &cluster.objects;
    let secret = ("Secret", NS, "openstack-cloud-credentials");
    let source = ("ConfigMap", "openshift-config", "cloud-provider-config");
    let changes = [
        (secret, json!({"stringData": {"clouds.yaml": "b"}})),
        (source, json!({"data": {"config": "[Metadata]\nsearch-order=configDrive\n"}})),
    ];
    for (rolled, ((kind, namespace, name), change)) in (2..).zip(changes) {
        let old_pods = objects.list("Pod", NS).await;
        let before = cluster.history().await.len();
        objects.patch(kind, namespace, name, change).await;
        objects
            .until("Deployment", NS, MANAGER, |it| it.at("metadata.generation") != rolled - 1)
            .await;
        another_pass(&cluster).await;
        cluster.settled().await;
        assert!(cluster.history().await[before..].iter().any(|it| it.is("Progressing", True)));
        let pods = objects.list("Pod", NS).await;
        assert_eq!(pods.len(), 2);
        for pod in pods {
            assert!(old_pods.iter().all(|old| old.at("metadata.uid") != pod.at("metadata.uid")));
        }
        assert_eq!(generation(&cluster, "Deployment", MANAGER).await, rolled, "{kind}");
    }

    let before = cluster.history().await.len();
    for (kind, namespace, name) in [secret, source, ("ConfigMap", NS, "cloud-conf")] {
        objects.patch(kind, namespace, name, json!({"metadata": {"labels": {"a": "b"}}})).await;
    }
    another_pass(&cluster).await;
    assert_eq!(generation(&cluster, "Deployment", MANAGER).await, 3);
    assert!(cluster.history().await[before - 1..].iter().all(is_settled));
}

//! The CA bundle, as its parts come, break and go.

use plimsoll_core::Truth::{False, True};
use serde_json::{Value, json};

use super::super::harness::{Cluster, LONG, NS, new_ca};
use super::{AWS, CONFIG, another_pass, degraded_by, generation, is_healthy, output};

const BUNDLE: &str = "ccm-trusted-ca";
const DEGRADED: &str = "TrustedCABundleControllerControllerDegraded";

async fn set_proxy_ca(cluster: &Cluster, data: Value) {
    cluster.objects.put("ConfigMap", "openshift-config", "user-ca", json!({"data": data})).await;
}

async fn name_proxy_ca(cluster: &Cluster, name: &str) {
    let patch = json!({"spec": {"trustedCA": {"name": name}}});
    cluster.objects.patch("Proxy", "", "cluster", patch).await;
}

async fn set_cloud_ca(cluster: &Cluster, pem: &str) {
    let source = json!({"data": {"config": "[Global]\n", "ca-bundle.pem": pem}});
    cluster.objects.put("ConfigMap", "openshift-config", "cloud-provider-config", source).await;
}

async fn until_bundle_is(cluster: &Cluster, parts: &[&str]) {
    let data = json!({"ca-bundle.crt": parts.join("\n")});
    cluster.objects.until("ConfigMap", NS, BUNDLE, |it| it["data"] == data).await;
}

#[tokio::test]
async fn cc_3_a_users_certificates_are_never_dropped_in_silence() {
    let cluster = Cluster::running("AWS", LONG).await;
    let system = std::fs::read_to_string(cluster.file("roots.pem")).unwrap();
    until_bundle_is(&cluster, &[&system]).await;

    // Two certificates and an empty line.
    let user = format!("{}{}\n", new_ca(), new_ca());
    assert!(user.ends_with("\n\n"));
    set_proxy_ca(&cluster, json!({"ca-bundle.crt": user})).await;
    name_proxy_ca(&cluster, "user-ca").await;
    until_bundle_is(&cluster, &[&user, &system]).await;

    // The cloud's CA is added if it differs from the proxy's, and else is not repeated.
    let cloud = new_ca();
    set_cloud_ca(&cluster, &cloud).await;
    until_bundle_is(&cluster, &[&cloud, &user, &system]).await;
    set_cloud_ca(&cluster, &user).await;
    until_bundle_is(&cluster, &[&user, &system]).await;
    another_pass(&cluster).await;
    cluster.settled().await;
    let good = (output(&cluster, BUNDLE).await, generation(&cluster, "Deployment", AWS).await);

    // The proxy's CA is invalid, under a wrong key, or absent.
    set_proxy_ca(&cluster, json!({"ca-bundle.crt": "# ours\n-----BEGIN CERTIFICATE-----\n"})).await;
    degraded_by(&cluster, "the proxy's CA bundle is invalid at line 2").await;
    set_proxy_ca(&cluster, json!({"ca.crt": user})).await;
    degraded_by(&cluster, "has no key ca-bundle.crt").await;
    cluster.objects.delete("ConfigMap", "openshift-config", "user-ca").await;
    let status = degraded_by(&cluster, "user-ca, does not exist").await;
    assert!(status.message(DEGRADED).contains("user-ca") && is_healthy(&status, CONFIG));
    assert!(status.is("Available", True) && status.is("Retrying", False));

    // An unrelated ConfigMap does not make it look healthy.
    let before = cluster.history().await.len();
    cluster.objects.put("ConfigMap", "openshift-config", "unrelated", json!({})).await;
    another_pass(&cluster).await;
    assert!(cluster.history().await[before - 1..].iter().all(|it| it.is(DEGRADED, True)));
    let now = (output(&cluster, BUNDLE).await, generation(&cluster, "Deployment", AWS).await);
    assert_eq!(now, good);

    set_proxy_ca(&cluster, json!({"ca-bundle.crt": cloud})).await;
    until_bundle_is(&cluster, &[&user, &cloud, &system]).await;
    cluster.settled().await;
}

#[tokio::test]
async fn p_18_a_permanent_ca_failure_from_the_start_degrades_at_once() {
    let cluster = Cluster::openshift(LONG).await;
    let (cloud, system) = (new_ca(), new_ca());
    cluster.declare("AWS").await;
    set_cloud_ca(&cluster, &cloud).await;
    name_proxy_ca(&cluster, "user-ca").await;
    set_proxy_ca(&cluster, json!({"ca-bundle.crt": "not PEM"})).await;
    cluster.write("roots.pem", "");
    cluster.operator.start().await;
    degraded_by(&cluster, "the system trust bundle holds no certificate").await;
    let history = cluster.history().await;
    let first = history.iter().find(|it| !it.conditions().is_empty()).unwrap();
    assert!(first.is("Degraded", True) && first.is(DEGRADED, True));
    assert!(first.message("Degraded").contains("the proxy's CA bundle holds no certificate"));

    // With no last good bundle to keep, the other parts make the first.
    cluster.write("roots.pem", &system);
    until_bundle_is(&cluster, &[&cloud, &system]).await;
    assert!(cluster.until("pods", |it| it.is("Available", True)).await.is("Degraded", True));
    name_proxy_ca(&cluster, "").await;
    cluster.settled().await;
}

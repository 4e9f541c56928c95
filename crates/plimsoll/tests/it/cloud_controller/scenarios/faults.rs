//! Failures that no retry can heal.

use kube::api::PostParams;
use plimsoll_core::Truth::{False, True};
use serde_json::{Value, json};

use super::super::harness::{Cluster, LONG, NS, RELEASES, image, release};
use super::{AWS, TRUST, another_pass, degraded_by, generation, is_healthy, output, set_image};
use crate::harness::{eventually, holds_for, secs};

#[tokio::test]
async fn cc_2_a_bad_config_degrades_at_once_and_the_good_one_stays() {
    let cluster = Cluster::running("AWS", LONG).await;
    let good = output(&cluster, "cloud-conf").await;

    // The named key is missing.
    let renamed = json!({"data": {"other": "[Global]\n"}});
    cluster.objects.put("ConfigMap", "openshift-config", "cloud-provider-config", renamed).await;
    let cause = "the key \"config\" is missing";
    let status = degraded_by(&cluster, cause).await;
    assert!(status.is("CloudConfigControllerDegraded", True));
    assert!(status.message("CloudConfigControllerDegraded").contains(cause));
    assert!(status.is("Available", True) && status.is("Retrying", False));
    assert!(is_healthy(&status, TRUST));

    // It is not retried. One pass may still be due to the status that was just written.
    another_pass(&cluster).await;
    let (passes, writes) = (cluster.passes().await, cluster.writes().len());
    holds_for(secs(4), "no retry", async || cluster.passes().await <= passes + 1).await;
    assert!(cluster.writes()[writes..].iter().all(|it| it.resource == "events"));
    cluster.set_cloud_config("[Global]\n").await;
    cluster.settled().await;

    // A corrupt config is named with its line.
    cluster.set_cloud_config("[Global]\nZone=a\n[Broken\n").await;
    degraded_by(&cluster, "line 3").await;
    assert_eq!(output(&cluster, "cloud-conf").await, good);
    assert_eq!(generation(&cluster, "Deployment", AWS).await, 1);

    // A new release is not reported while degraded, even once its pods run.
    cluster.operator.stop().await;
    cluster.set_release(RELEASES[1]);
    cluster.operator.start().await;
    cluster.objects.until("Deployment", NS, AWS, |it| it.at("metadata.generation") == 2).await;
    another_pass(&cluster).await;
    let status = cluster.until("the rollout to end", |it| it.is("Progressing", False)).await;
    assert!(status.is("Degraded", True));
    assert_eq!(release(&status), Some(RELEASES[0]));

    // Degraded clears with its cause, before the rollout that follows is over.
    cluster.kubelet.set_health(|_| false);
    cluster.set_cloud_config("[Global]\nZone=a\n").await;
    let status = cluster.until("the cause to go", |it| it.is("Degraded", False)).await;
    assert!(status.is("Progressing", True) && status.is("Upgradeable", True));
    cluster.kubelet.set_health(|_| true);
    assert_eq!(release(&cluster.settled().await), Some(RELEASES[1]));
    let history = cluster.history().await;
    let mut installed = history.iter().skip_while(|it| !it.is("Available", True));
    assert!(installed.all(|it| it.is("Available", True)));
}

#[tokio::test]
async fn bad_images_degrade_at_once_and_a_mended_file_is_noticed() {
    const KEY: &str = "cloudControllerManagerAWS";
    let cluster = Cluster::running("AWS", LONG).await;

    set_image(&cluster, KEY, Value::Null);
    let status = degraded_by(&cluster, KEY).await;
    assert!(status.is("Retrying", False) && status.is("Available", True));
    set_image(&cluster, KEY, image(KEY, RELEASES[0]).into());
    cluster.settled().await;

    cluster.write("images.json", "{");
    assert!(degraded_by(&cluster, "not a JSON object").await.is("Retrying", False));
    std::fs::remove_file(cluster.file("images.json")).unwrap();
    assert!(degraded_by(&cluster, "cannot read").await.is("Available", True));
    cluster.set_release(RELEASES[0]);
    cluster.settled().await;
    assert_eq!(generation(&cluster, "Deployment", AWS).await, 1);
}

#[tokio::test]
async fn a_workload_is_not_deleted_for_a_replacement_that_would_be_refused() {
    const POLICY: &str = "no-new-deployments";
    const REFUSAL: &str = "Deployments are frozen";
    let cluster = Cluster::running("AWS", LONG).await;
    let (objects, api) = (&cluster.objects, cluster.objects.api("Deployment", NS));
    cluster.operator.stop().await;
    let mut spec = objects.get("Deployment", NS, AWS).await["spec"].clone();
    spec["selector"] = json!({"matchLabels": {"k8s-app": AWS}});
    objects.delete("Deployment", NS, AWS).await;
    objects.put("Deployment", NS, AWS, json!({"spec": spec})).await;
    let old = objects.get("Deployment", NS, AWS).await;

    let rule = json!({
        "apiGroups": ["apps"], "apiVersions": ["v1"],
        "resources": ["deployments"], "operations": ["CREATE"],
    });
    let policy = json!({"spec": {
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": "false", "message": REFUSAL}],
    }});
    let binding = json!({"spec": {"policyName": POLICY, "validationActions": ["Deny"]}});
    objects.put("ValidatingAdmissionPolicy", "", POLICY, policy).await;
    objects.put("ValidatingAdmissionPolicyBinding", "", POLICY, binding).await;
    let probe = json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "probe"}, "spec": spec,
    });
    let probe = serde_json::from_value(probe).unwrap();
    let dry_run = PostParams { dry_run: true, field_manager: None };
    eventually("the policy to bind", async || api.create(&dry_run, &probe).await.is_err()).await;

    cluster.operator.start().await;
    let causes = ["Retrying", "Degraded"];
    cluster.until("the refusal", |it| causes.iter().any(|c| it.message(c).contains(REFUSAL))).await;
    let uid = async || objects.get("Deployment", NS, AWS).await.at("metadata.uid").clone();
    assert_eq!(&uid().await, old.at("metadata.uid"));

    // The policy is none of the operator's inputs, so only a retry can find it gone.
    objects.delete("ValidatingAdmissionPolicyBinding", "", POLICY).await;
    cluster.settled().await;
    assert_ne!(&uid().await, old.at("metadata.uid"));
}

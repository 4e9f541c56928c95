//! The print-out, as an apiserver and its authorizer judge it.

use plimsoll_lab::free_port;
use serde_json::{Value, json};

use super::{PLAIN, Site, container, documents, items, joined, of_kind, printed, texts};
use crate::harness::eventually;
use crate::program::{Running, fails, plimsoll};

const ALL: &str = "--controllers=openstack,azure,cloud-controller,modules";
const ENFORCE: &str = "pod-security.kubernetes.io/enforce";

#[tokio::test]
async fn all_operators_install_together_restricted_and_with_narrow_rights() {
    let Some(site) = Site::start().await else { return };
    let yaml = printed(&format!("{ALL} {PLAIN}")).await;
    assert!(!yaml.contains("PRIVATE KEY") && !yaml.contains("cert-manager.io/"));
    for _ in 0..2 {
        let ended = site.try_kubectl("apply --server-side -f -", &yaml).await;
        assert!(ended.status.success() && ended.err.is_empty(), "{}", ended.err);
    }
    pods_are_restricted(&site, &documents(&yaml)).await;
    rights_are_narrow(&site).await;
    what_is_written_can_be_read(&documents(&yaml));
}

/// After a conflict, a write asks what has become of its object.
fn what_is_written_can_be_read(objects: &[Value]) {
    for operator in ["capo", "capz", "cccmo", "klm"] {
        let with = |verbs: &[&str]| {
            let roles = of_kind(objects, "ClusterRole").chain(of_kind(objects, "Role"));
            let roles =
                roles.filter(|it| it["metadata"]["name"].as_str().unwrap().starts_with(operator));
            let grants = |rule: &&Value| texts(&rule["verbs"]).any(|verb| verbs.contains(&verb));
            let rules = roles.flat_map(|role| items(&role["rules"])).filter(grants);
            Vec::from_iter(rules.flat_map(|rule| texts(&rule["resources"])))
        };
        let (written, read) = (with(&["patch", "delete"]), with(&["get"]));
        assert!(!written.is_empty(), "{operator}");
        for resource in written.iter().filter(|it| !it.contains('/')) {
            assert!(read.contains(resource), "{operator} may not get {resource}");
        }
    }
}

async fn pods_are_restricted(site: &Site, objects: &[Value]) {
    site.kubectl(&format!("label namespace kcp-system {ENFORCE}=restricted"), "").await;
    let admit = async |namespace: &str, spec: &Value| {
        let pod = json!({"metadata": {"name": "trial"}, "spec": spec});
        site.rehearse(&format!("/api/v1/namespaces/{namespace}/pods"), &pod).await
    };
    assert_eq!(of_kind(objects, "Deployment").count(), 4);
    for deployment in of_kind(objects, "Deployment") {
        let home = deployment["metadata"]["namespace"].as_str().unwrap();
        let mut spec = deployment["spec"]["template"]["spec"].clone();
        admit(home, &spec).await.unwrap();
        assert_eq!(container(deployment)["securityContext"]["readOnlyRootFilesystem"], true);

        if home == "cccmo-system" {
            // Off the node's network, nothing else stands in the way.
            site.kubectl(&format!("label --overwrite ns {home} {ENFORCE}=restricted"), "").await;
            spec["hostNetwork"] = false.into();
            for probe in ["livenessProbe", "readinessProbe"] {
                spec["containers"][0][probe]["httpGet"]["host"] = Value::Null;
            }
        }
        let mut lax = spec.clone();
        lax["securityContext"]["seccompProfile"] = Value::Null;
        let is_refused =
            async || admit(home, &lax).await.is_err_and(|it| it.contains("restricted"));
        eventually("the profile to be enforced", is_refused).await;
        admit(home, &spec).await.unwrap();
    }
}

/// Each line: the account's prefix, verb, resource, group, namespace and name. `-` is none.
const GRANTED: &str = "\
    capo patch validatingwebhookconfigurations admissionregistration.k8s.io - capo-validating-webhook-configuration
    capo patch customresourcedefinitions apiextensions.k8s.io - openstackclusters.infrastructure.cluster.x-k8s.io
    capo create secrets - capo-system capo-webhook-certificates
    klm get secrets - kcp-system any";
const WITHHELD: &str = "\
    capo patch validatingwebhookconfigurations admissionregistration.k8s.io - capz-validating-webhook-configuration
    capo create mutatingwebhookconfigurations admissionregistration.k8s.io - -
    capo patch customresourcedefinitions apiextensions.k8s.io - openstackservers.infrastructure.cluster.x-k8s.io
    capo create secrets - capo-system other
    capo delete secrets - default any
    capo delete openstackclusters infrastructure.cluster.x-k8s.io default any
    capo patch machines cluster.x-k8s.io default any
    capo update leases coordination.k8s.io kube-system any
    capz patch customresourcedefinitions apiextensions.k8s.io - azureclusters.infrastructure.cluster.x-k8s.io
    capz delete secrets - default any
    capz create pods - capz-system -
    klm get secrets - default any
    klm patch secrets - kcp-system any
    cccmo get secrets - kube-system any
    cccmo bind clusterroles rbac.authorization.k8s.io - cluster-admin
    cccmo create deployments apps kube-system -";

async fn rights_are_narrow(site: &Site) {
    for (lines, is_allowed) in [(GRANTED, true), (WITHHELD, false)] {
        for line in lines.lines() {
            let words: Vec<_> = line.split_whitespace().map(|it| it.trim_matches('-')).collect();
            let [prefix, verb, resource, group, namespace, name] = words[..] else { panic!() };
            let home = if prefix == "klm" { "kcp" } else { prefix };
            let review = json!({"spec": {
                "user": format!("system:serviceaccount:{home}-system:{prefix}-manager"),
                "resourceAttributes": {
                    "verb": verb, "resource": resource, "group": group,
                    "namespace": namespace, "name": name,
                },
            }});
            let path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
            let verdict = site.rehearse(path, &review).await.unwrap();
            assert_eq!(verdict["status"]["allowed"], is_allowed, "{line}");
        }
    }
}

#[tokio::test]
async fn flags_reach_the_pod_as_they_were_written() {
    let line = "--controllers=modules --replicas=2 --modules-repository-subpath=$(A) -- \
                --insecure-diagnostics --ca-certs=/$(B)";
    let objects = documents(&printed(line).await);
    let deployment = of_kind(&objects, "Deployment").next().unwrap();
    let args: Vec<_> = texts(&container(deployment)["args"]).collect();
    let due = ["--modules-repository-subpath=$$(A)", "--insecure-diagnostics", "--ca-certs=/$$(B)"];
    assert!(args.ends_with(&due), "{args:?}");
    assert_eq!(deployment["spec"]["replicas"], 2);

    for (flag, advice) in [
        ("--sync-period=10", "such as 45s"),
        ("--unheard-of", "--unheard-of"),
        ("--metrics-bind-address=:1", "depends on --diagnostics-address"),
        ("--allow-local-target", "put it before --"),
        ("--leader-elect=false", "leave it out"),
    ] {
        let line = format!("manifests --controllers=modules -- {flag}");
        assert_eq!(fails(&mut plimsoll(&line), advice).await.lines().count(), 1);
    }
}

#[tokio::test]
async fn while_no_webhook_answers_labels_can_be_changed_but_no_spec() {
    let Some(site) = Site::start().await else { return };
    let objects = documents(&printed("--controllers=azure").await);
    for crd in of_kind(&objects, "CustomResourceDefinition") {
        site.plane.apply(&crd.to_string()).await.unwrap();
    }
    let cluster = json!({
        "apiVersion": "infrastructure.cluster.x-k8s.io/v1beta1",
        "kind": "AzureCluster",
        "metadata": {"name": "demo", "namespace": "default"},
        "spec": {"location": "westeurope"},
    });
    site.plane.apply(&cluster.to_string()).await.unwrap();
    let mut configurations = objects;
    configurations.retain(|it| it["webhooks"].is_array());
    let nobody = json!({"url": format!("https://127.0.0.1:{}", free_port().unwrap())});
    for webhook in configurations.iter_mut().flat_map(|it| it["webhooks"].as_array_mut().unwrap()) {
        webhook["clientConfig"] = nobody.clone();
    }
    site.kubectl("apply --server-side -f -", &joined(&configurations)).await;

    let edit =
        r#"patch azurecluster demo --dry-run=server --type=merge -p {"spec":{"location":"x"}}"#;
    let is_refused =
        async || site.try_kubectl(edit, "").await.err.contains("failed calling webhook");
    eventually("a change to the spec to need a webhook", is_refused).await;
    site.kubectl("label azurecluster demo team=a", "").await;
}

#[tokio::test]
async fn a_mounted_certificate_needs_no_rights() {
    let line = "--controllers=openstack --manage-webhook-certificate=false";
    let objects = documents(&printed(line).await);
    let mut rules = objects.iter().flat_map(|object| items(&object["rules"]));
    assert!(rules.all(|rule| rule["resourceNames"].is_null()));
    let deployment = of_kind(&objects, "Deployment").next().unwrap();
    assert!(texts(&container(deployment)["args"]).all(|it| !it.contains("certificate")));
    let volume = &deployment["spec"]["template"]["spec"]["volumes"][0]["secret"];
    assert_eq!(volume, &json!({"secretName": "capo-webhook-service-cert", "optional": false}));
}

#[tokio::test]
async fn the_default_image_comes_with_a_word_on_where_to_get_it() {
    let note = async |line| Running::start(&mut plimsoll(line)).end().await.err;
    assert!(note("manifests --controllers=modules").await.contains("`plimsoll image`"));
    assert_eq!(note("manifests --controllers=modules --image=registry.example/p:1").await, "");
}

//! The operands on a real apiserver. They have cluster-wide names, so each test has its own.

use std::time::Duration;

use k8s_openapi::api::{authorization::v1::SubjectAccessReview, core::v1::Pod};
use kube::{
    Api, Client, Config,
    api::{DeleteParams, DynamicObject, ListParams, Patch, PatchParams, PostParams},
    config::{KubeConfigOptions, Kubeconfig},
};
use plimsoll_lab::ControlPlane;

use super::*;
use crate::operands::{DEFAULT_NAMESPACE, KINDS, LABEL, rights};

pub(super) async fn apply(client: &Client, operand: &Operand) -> kube::Result<DynamicObject> {
    let params = PatchParams::apply("test").force().validation_strict();
    api(client, operand).patch(operand.name(), &params, &Patch::Apply(&operand.object)).await
}

fn api(client: &Client, operand: &Operand) -> Api<DynamicObject> {
    let resource = operand.kind.resource();
    match operand.namespace() {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    }
}

/// Roles and policies take effect a moment after they are stored.
pub(super) async fn eventually(what: &str, holds: impl AsyncFn() -> bool) {
    for _ in 0..600 {
        if holds().await {
            return;
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    panic!("never saw that {what}");
}

pub(super) async fn config_of(plane: &ControlPlane, namespace: &str, account: &str) -> Config {
    let path = plane.service_account_kubeconfig(namespace, account).await.unwrap();
    let kubeconfig = Kubeconfig::read_from(path).unwrap();
    Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await.unwrap()
}

/// `request` is `verb resource[.group][/subresource] [namespace [name]]`.
async fn may(admin: &Client, namespace: &str, account: &str, request: &str) -> bool {
    let words: Vec<_> = request.split(' ').collect();
    let (resource, subresource) = words[1].split_once('/').unwrap_or((words[1], ""));
    let (resource, group) = resource.split_once('.').unwrap_or((resource, ""));
    let review = serde_json::from_value(json!({ "metadata": {}, "spec": {
        "user": format!("system:serviceaccount:{namespace}:{account}"),
        "resourceAttributes": {
            "verb": words[0], "group": group, "resource": resource, "subresource": subresource,
            "namespace": words.get(2), "name": words.get(3),
        },
    } }));
    let reviews = Api::<SubjectAccessReview>::all(admin.clone());
    reviews.create(&PostParams::default(), &review.unwrap()).await.unwrap().status.unwrap().allowed
}

/// Makes the namespace, and a client that has [`rights`] and nothing more.
async fn operator(plane: &ControlPlane, distribution: Distribution, namespace: &str) -> Client {
    let admin = plane.client().unwrap();
    let object =
        json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": namespace } });
    plane.apply(&object.to_string()).await.unwrap();
    let name = format!("operator-of-{namespace}");
    let rights = rights(distribution);
    let binding = |kind| {
        json!({
            "roleRef": { "apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": name },
            "subjects": [{ "kind": "ServiceAccount", "name": name, "namespace": "default" }],
        })
    };
    for (kind, namespace, body) in [
        (Kind::ServiceAccount, Some("default"), json!({})),
        (Kind::ClusterRole, None, json!({ "rules": rights.cluster })),
        (Kind::ClusterRoleBinding, None, binding("ClusterRole")),
        (Kind::Role, Some(namespace), json!({ "rules": rights.namespaced })),
        (Kind::RoleBinding, Some(namespace), binding("Role")),
    ] {
        apply(&admin, &Operand::new(kind, namespace, &name, body)).await.unwrap();
    }
    for request in ["list services".into(), format!("create deployments.apps {namespace}")] {
        eventually(&request, async || may(&admin, "default", &name, &request).await).await;
    }
    Client::try_from(config_of(plane, "default", &name).await).unwrap()
}

/// A pod is checked more closely than a template, and needs its ServiceAccount.
async fn admit_pod(admin: &Client, workload: &Operand) {
    let mut pod = workload.object.data["spec"]["template"].clone();
    pod["metadata"]["name"] = json!("trial");
    let pods = Api::<Pod>::namespaced(admin.clone(), workload.namespace().unwrap());
    let params = PostParams { dry_run: true, ..PostParams::default() };
    pods.create(&params, &serde_json::from_value(pod).unwrap()).await.unwrap();
}

#[tokio::test]
async fn the_operators_rights_suffice_to_apply_and_prune_every_operand() {
    let plane = ControlPlane::start().await.unwrap();
    let admin = plane.client().unwrap();
    for (distribution, namespace) in
        [(OpenShift, DEFAULT_NAMESPACE), (OpenShift, "moved"), (Plain, "plain")]
    {
        let client = operator(&plane, distribution, namespace).await;
        let selector = ListParams::default().labels(&format!("{}={}", LABEL.0, LABEL.1));
        for kind in KINDS {
            let api = Api::<DynamicObject>::all_with(client.clone(), &kind.resource());
            api.list(&selector).await.unwrap();
        }
        let settings = Settings { replicas: Some(2), ..in_namespace(namespace) };
        for facts in variants().filter(|facts| facts.distribution == distribution) {
            let operands = render(&facts, &settings, &images()).unwrap();
            for operand in &operands {
                println!("{namespace}: {:?} {}", operand.kind, operand.name());
                let first = apply(&client, operand).await.unwrap().metadata;
                let second = apply(&client, operand).await.unwrap().metadata;
                assert_eq!(first.generation, second.generation);
                if operand.kind.is_workload() && namespace != DEFAULT_NAMESPACE {
                    admit_pod(&admin, operand).await;
                }
            }
            for operand in &operands {
                let params = DeleteParams::background();
                api(&client, operand).delete(operand.name(), &params).await.unwrap();
            }
        }

        let rules = json!({ "rules": [] });
        let template = operands(&facts(AZURE, distribution));
        let workload = find(&template, Kind::Deployment).unwrap();
        for foreign in [
            Operand::new(Kind::ClusterRole, None, "another", rules),
            Operand::new(
                workload.kind,
                Some("default"),
                workload.name(),
                workload.object.data.clone(),
            ),
        ] {
            let refusal = apply(&client, &foreign).await.unwrap_err();
            assert!(
                matches!(&refusal, kube::Error::Api(status) if status.code == 403),
                "{refusal}"
            );
        }
    }
}

#[tokio::test]
async fn managers_get_what_no_installer_gave_them() {
    let plane = ControlPlane::start().await.unwrap();
    let admin = plane.client().unwrap();
    let cases: [(_, _, &[_], &[_]); 2] = [
        (
            OpenShift,
            "moved",
            &[
                "create leases.coordination.k8s.io moved",
                "update leases.coordination.k8s.io moved cloud-controller-manager",
                "create serviceaccounts/token kube-system node-controller",
                "watch nodes",
            ],
            &["list secrets", "delete nodes"],
        ),
        (
            Plain,
            "plain",
            &[
                "create leases.coordination.k8s.io kube-system",
                "update leases.coordination.k8s.io kube-system cloud-controller-manager",
                "update leases.coordination.k8s.io kube-system aks-managed-resource-locker",
                "get configmaps kube-system extension-apiserver-authentication",
                "delete nodes",
                "patch nodes/status",
                "patch services/status default",
                "watch endpointslices.discovery.k8s.io",
            ],
            &[
                "list secrets",
                "create serviceaccounts/token kube-system node-controller",
                "update leases.coordination.k8s.io kube-system kube-scheduler",
            ],
        ),
    ];
    for (distribution, namespace, allowed, denied) in cases {
        let client = operator(&plane, distribution, namespace).await;
        let facts = facts(AZURE, distribution);
        for operand in render(&facts, &in_namespace(namespace), &images()).unwrap() {
            apply(&client, &operand).await.unwrap();
        }
        let allowed = allowed.iter().map(|request| ("cloud-controller-manager", *request));
        for (account, request) in allowed.chain([("cloud-node-manager", "patch nodes/status")]) {
            eventually(request, async || may(&admin, namespace, account, request).await).await;
        }
        for request in denied {
            assert!(
                !may(&admin, namespace, "cloud-controller-manager", request).await,
                "{request}"
            );
        }
    }
}

//! What only a real process can show: that it is never one of two writers, outlasts outages and
//! its tokens, keeps its secrets, and stays small under any input.

#[cfg(target_os = "linux")]
mod floods;
mod marker;
mod outages;
mod replicas;
mod split;
mod tokens;

use std::path::PathBuf;

use plimsoll_lab::{AuditEntry, ControlPlane};
use serde_json::{Value, json};

use crate::harness::Object;
use crate::modules::harness::{self as modules, KYMA_API, KYMA_NAME, SKIP};

const COMPONENT: &str = "example.com/module/widgets";

/// An administrator whom the audit log tells from all others.
struct Account {
    user: String,
    kubeconfig: PathBuf,
    plane: &'static ControlPlane,
}

impl Account {
    async fn new(plane: &'static ControlPlane, namespace: &str, name: &str) -> Self {
        let rbac = "rbac.authorization.k8s.io";
        let account =
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}});
        let binding = json!({
            "apiVersion": format!("{rbac}/v1"), "kind": "ClusterRoleBinding",
            "metadata": {"name": format!("{namespace}-{name}")},
            "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "ServiceAccount", "namespace": namespace, "name": name}],
        });
        plane.apply_in(namespace, &format!("{account}\n---\n{binding}")).await.unwrap();
        let kubeconfig = plane.service_account_kubeconfig(namespace, name).await.unwrap();
        Self { user: format!("system:serviceaccount:{namespace}:{name}"), kubeconfig, plane }
    }

    fn config(&self) -> Value {
        serde_json::from_slice(&std::fs::read(&self.kubeconfig).unwrap()).unwrap()
    }

    fn requests(&self) -> Vec<AuditEntry> {
        self.plane.audit().unwrap().into_iter().filter(|it| it.user == self.user).collect()
    }
}

/// A Manifest, and a Kyma of the same name that only has to exist. Its kubeconfig is not given.
async fn manifest(world: &modules::World, name: &str, repo: &str, digest: &str) -> Object {
    let kyma = json!({"metadata": {"labels": {SKIP: "true"}}, "spec": {"channel": "regular"}});
    world.put(KYMA_API, "Kyma", name, kyma).await;
    let source = json!({"repo": repo, "name": COMPONENT, "ref": digest, "type": "oci-ref"});
    let spec = json!({"remote": true, "install": {"name": "raw-manifest", "source": source}});
    let manifest = json!({"metadata": {"labels": {KYMA_NAME: name}}, "spec": spec});
    world.put(KYMA_API, "Manifest", name, manifest).await
}

/// Waits for `text` in any condition.
async fn until_said(object: &Object, text: &str) {
    object.until(text, |it| it.conditions().iter().any(|it| it.message.contains(text))).await;
}

/// The world's kubeconfig for its runtime, led to another server.
fn leading_to(world: &modules::World, server: &plimsoll_lab::Stub) -> Value {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let mut kubeconfig = world.line.kubeconfig.clone();
    let ca = BASE64_STANDARD.encode(server.ca_pem().unwrap());
    kubeconfig["clusters"][0]["cluster"] =
        json!({"server": server.url(), "certificate-authority-data": ca});
    kubeconfig
}

fn clouds_yaml(url: &str, auth: Value) -> String {
    let auth = crate::harness::merged(json!({"auth_url": url}), auth);
    json!({"clouds": {"lab": {"auth": auth}}}).to_string()
}

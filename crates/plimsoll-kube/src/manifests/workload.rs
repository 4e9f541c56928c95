//! The Deployment, and the Service and certificate of its webhooks.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::CERT_DIR;
use crate::{Install, Operator};

pub(super) const SERVICE: &str = "webhook-service";
pub(super) const CERTIFICATE: &str = "serving-cert";
const DEPLOYMENT: &str = "controller-manager";
const ISSUER: &str = "selfsigned-issuer";
const SECRET: &str = "webhook-service-cert";

pub(super) fn objects(operator: &Operator, image: &str) -> Vec<Value> {
    let mut deployment = deployment(operator, image);
    if let Some(edit) = &operator.edit_deployment {
        edit(&mut deployment);
    }
    let mut objects = vec![deployment];
    if !operator.webhooks.is_empty() {
        objects.push(service(&operator.install));
        objects.extend(certificate(&operator.install));
    }
    objects
}

fn pod_labels(install: &Install) -> BTreeMap<String, String> {
    let mut labels = install.labels.clone();
    labels.insert("control-plane".into(), install.name(DEPLOYMENT));
    labels
}

fn deployment(operator: &Operator, image: &str) -> Value {
    let install = &operator.install;
    let mut ports = vec![
        json!({ "name": "healthz", "containerPort": 9440 }),
        json!({ "name": "metrics", "containerPort": 8443 }),
    ];
    let mut pod = json!({
        "serviceAccountName": install.name("manager"),
        "terminationGracePeriodSeconds": 30,
        "securityContext": {
            "runAsNonRoot": true,
            "runAsUser": 65532,
            "runAsGroup": 65532,
            "seccompProfile": { "type": "RuntimeDefault" },
        },
        "tolerations": [{ "key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule" }],
    });
    let mut container = json!({
        "name": "manager",
        "image": image,
        "command": ["plimsoll"],
        "args": ["run", format!("--controllers={}", operator.name), "--leader-elect"],
        "livenessProbe": { "httpGet": { "path": "/healthz", "port": "healthz" } },
        "readinessProbe": { "httpGet": { "path": "/readyz", "port": "healthz" } },
        "resources": { "requests": { "cpu": "10m", "memory": "32Mi" } },
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "capabilities": { "drop": ["ALL"] },
            "readOnlyRootFilesystem": true,
        },
        "terminationMessagePolicy": "FallbackToLogsOnError",
    });
    if !operator.webhooks.is_empty() {
        ports.push(json!({ "name": "webhook-server", "containerPort": 9443 }));
        container["volumeMounts"] =
            json!([{ "name": "cert", "mountPath": CERT_DIR, "readOnly": true }]);
        pod["volumes"] =
            json!([{ "name": "cert", "secret": { "secretName": install.name(SECRET) } }]);
    }
    container["ports"] = json!(ports);
    pod["containers"] = json!([container]);
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": install.metadata(DEPLOYMENT),
        "spec": {
            "replicas": 1,
            "selector": { "matchLabels": pod_labels(install) },
            "template": { "metadata": { "labels": pod_labels(install) }, "spec": pod },
        },
    })
}

fn service(install: &Install) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": install.metadata(SERVICE),
        "spec": {
            "selector": pod_labels(install),
            "ports": [{ "port": 443, "targetPort": "webhook-server" }],
        },
    })
}

fn certificate(install: &Install) -> [Value; 2] {
    let host = format!("{}.{}.svc", install.name(SERVICE), install.namespace);
    let issuer = json!({
        "apiVersion": "cert-manager.io/v1",
        "kind": "Issuer",
        "metadata": install.metadata(ISSUER),
        "spec": { "selfSigned": {} },
    });
    let certificate = json!({
        "apiVersion": "cert-manager.io/v1",
        "kind": "Certificate",
        "metadata": install.metadata(CERTIFICATE),
        "spec": {
            "dnsNames": [host, format!("{host}.cluster.local")],
            "issuerRef": { "kind": "Issuer", "name": install.name(ISSUER) },
            "secretName": install.name(SECRET),
        },
    });
    [issuer, certificate]
}

//! The Deployment, and the Services of its webhooks and metrics.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{CERT_DIR, Pod, WEBHOOK_SERVICE};
use crate::{Install, Operator};

const DEPLOYMENT: &str = "controller-manager";

pub(super) fn objects(operator: &Operator, pod: &Pod) -> Vec<Value> {
    let mut deployment = deployment(operator, pod);
    let mut objects = Vec::new();
    if !operator.webhooks.is_empty() {
        add_webhooks(&mut deployment["spec"]["template"]["spec"], &operator.install, pod);
        let port = json!({ "port": 443, "targetPort": "webhook-server" });
        objects.push(service(&operator.install, WEBHOOK_SERVICE, port));
    }
    if let Some(edit) = &operator.edit_deployment {
        edit(&mut deployment);
    }
    let container = &mut deployment["spec"]["template"]["spec"]["containers"][0];
    let args = items(&container["args"]).filter_map(Value::as_str);
    let args = args.chain(pod.flags.iter().map(String::as_str));
    // The kubelet would expand `$(NAME)` in the user's text.
    container["args"] = args.map(|arg| arg.replace('$', "$$")).collect();

    if let Some(port) = items(&container["ports"]).find(|port| port["name"] == "metrics") {
        let port =
            json!({ "name": "metrics", "port": port["containerPort"], "targetPort": "metrics" });
        let mut service = service(&operator.install, "controller-manager-metrics", port);
        service["metadata"]["labels"] = json!(labels(operator));
        objects.push(service);
    }
    objects.push(deployment);
    objects
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn append(list: &mut Value, item: Value) {
    *list = items(list).cloned().chain([item]).collect();
}

/// The predecessor's, as a Deployment's selector cannot change.
fn selector(install: &Install) -> BTreeMap<String, String> {
    let mut labels = install.labels.clone();
    labels.insert("control-plane".into(), install.name(DEPLOYMENT));
    labels
}

/// With these, one selector finds the metrics of every operator.
fn labels(operator: &Operator) -> BTreeMap<String, String> {
    let mut labels = selector(&operator.install);
    labels.insert("app.kubernetes.io/name".into(), "plimsoll".into());
    labels.insert("app.kubernetes.io/component".into(), operator.name.clone());
    labels
}

/// Kubernetes' default, spelled out so that it replaces the predecessor's `Always`.
fn pull_policy(image: &str) -> &'static str {
    let name = image.rsplit('/').next().unwrap_or(image);
    if name.contains(':') && !name.ends_with(":latest") { "IfNotPresent" } else { "Always" }
}

fn deployment(operator: &Operator, Pod { image, replicas, .. }: &Pod) -> Value {
    let install = &operator.install;
    let container = json!({
        "name": "manager",
        "image": image,
        "imagePullPolicy": pull_policy(image),
        "command": ["plimsoll"],
        "args": ["run", format!("--controllers={}", operator.name), "--leader-elect"],
        "ports": [
            { "name": "healthz", "containerPort": 9440 },
            { "name": "metrics", "containerPort": 8443 },
        ],
        "livenessProbe": { "httpGet": { "path": "/healthz", "port": "healthz" }, "timeoutSeconds": 5 },
        "readinessProbe": {
            "httpGet": { "path": "/readyz", "port": "healthz" },
            "periodSeconds": 5,
            "timeoutSeconds": 5,
        },
        // No limit: memory grows with the fleet, and a killed manager takes its webhooks along.
        "resources": { "requests": { "cpu": "10m", "memory": "64Mi" } },
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "capabilities": { "drop": ["ALL"] },
            "readOnlyRootFilesystem": true,
        },
        "terminationMessagePolicy": "FallbackToLogsOnError",
    });
    let pod = json!({
        "containers": [container],
        "serviceAccountName": install.name("manager"),
        "terminationGracePeriodSeconds": 35,
        "securityContext": {
            "runAsNonRoot": true,
            "runAsUser": 65532,
            "runAsGroup": 65532,
            "seccompProfile": { "type": "RuntimeDefault" },
        },
        "nodeSelector": { "kubernetes.io/os": "linux" },
        "tolerations": [{ "key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule" }],
    });
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": install.metadata(DEPLOYMENT),
        "spec": {
            "replicas": replicas,
            "selector": { "matchLabels": selector(install) },
            "template": { "metadata": { "labels": labels(operator) }, "spec": pod },
        },
    })
}

fn add_webhooks(spec: &mut Value, install: &Install, pod: &Pod) {
    // A takeover would keep the predecessor's volume, so it is named even where it is not used:
    // that makes it optional, and its Secret can go.
    let name = install.name("webhook-service-cert");
    let secret = json!({ "secretName": name, "optional": pod.manages_certificate });
    append(&mut spec["volumes"], json!({ "name": "cert", "secret": secret }));

    let container = &mut spec["containers"][0];
    let mount = json!({ "name": "cert", "mountPath": CERT_DIR, "readOnly": true });
    append(&mut container["volumeMounts"], mount);
    append(&mut container["ports"], json!({ "name": "webhook-server", "containerPort": 9443 }));
    // The Service goes on sending requests for a moment after a pod begins to end.
    container["lifecycle"] = json!({ "preStop": { "sleep": { "seconds": 5 } } });
    if pod.manages_certificate {
        append(&mut container["args"], "--manage-webhook-certificate".into());
    }
}

fn service(install: &Install, suffix: &str, port: Value) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": install.metadata(suffix),
        "spec": { "selector": selector(install), "ports": [port] },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_image_that_can_move_is_always_pulled() {
        let images = ["r.example:5000/p", "r.example/p:latest", "localhost/p:0.1", "p@sha256:00"];
        assert_eq!(images.map(pull_policy), ["Always", "Always", "IfNotPresent", "IfNotPresent"]);
    }
}

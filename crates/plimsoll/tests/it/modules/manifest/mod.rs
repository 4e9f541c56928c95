//! Manifests that are written by hand. Their Kyma has the skip label, so it only has to exist.

mod deletion;
mod faults;
mod fleet;
mod install;
mod sharing;
mod targets;
mod upgrade;

use serde_json::{Value, json};

use super::harness::{KYMA_API, KYMA_NAME, SKIP, World, in_state};
use crate::harness::{Object, Version, merged};

const KYMA: &str = "runtime";
const COMPONENT: &str = "example.com/module/widgets";
const HOLD: &str = "example.com/hold";
const CRD_API: &str = "apiextensions.k8s.io/v1";
const RBAC_API: &str = "rbac.authorization.k8s.io/v1";

/// A module of our own, whose namespace and API group are the world's.
impl World {
    fn widget_api(&self) -> String {
        format!("{}.example.com/v1", self.name)
    }

    pub(super) fn item(&self, api_version: &str, kind: &str, name: &str, rest: Value) -> Value {
        let metadata = json!({"name": name, "namespace": self.name});
        merged(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}), rest)
    }

    pub(crate) fn namespace(&self) -> Value {
        self.item("v1", "Namespace", &self.name, json!({}))
    }

    pub(crate) fn config(&self, name: &str) -> Value {
        self.item("v1", "ConfigMap", name, json!({"data": {"mode": "a"}}))
    }

    pub(crate) fn crd(&self, kind: &str, scope: &str) -> Value {
        let (group, plural) = (format!("{}.example.com", self.name), kind.to_lowercase() + "s");
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let version = json!({"name": "v1", "served": true, "storage": true, "schema": schema});
        let spec = json!({"group": group, "scope": scope, "names": {"kind": kind, "plural": plural}, "versions": [version]});
        // Generators leave such a status behind.
        let rest = json!({"spec": spec, "status": {"acceptedNames": {"kind": "", "plural": ""}}});
        self.item(CRD_API, "CustomResourceDefinition", &format!("{plural}.{group}"), rest)
    }

    pub(crate) fn workload(&self, kind: &str, name: &str, image: &str) -> Value {
        let labels = json!({"app": name});
        let pod = json!({"containers": [{"name": "manager", "image": image}]});
        let template = json!({"metadata": {"labels": labels}, "spec": pod});
        let spec =
            json!({"replicas": 1, "selector": {"matchLabels": labels}, "template": template});
        self.item("apps/v1", kind, name, json!({"spec": spec}))
    }

    pub(crate) fn widget(&self, name: &str) -> Value {
        self.item(&self.widget_api(), "Widget", name, json!({"spec": {"size": 1}}))
    }

    /// An operator for Widgets, with each object ahead of what it needs.
    pub(super) fn module(&self) -> Vec<Value> {
        let rules = json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]);
        vec![
            self.workload("Deployment", "manager", "example.com/widgets:1"),
            self.item(RBAC_API, "Role", "manager", json!({"rules": rules})),
            self.item("v1", "Secret", "key", json!({"stringData": {"key": "a"}})),
            self.config("settings"),
            self.crd("Widget", "Namespaced"),
            self.namespace(),
        ]
    }

    /// The stored object that one of the above describes.
    pub(super) fn live(&self, object: &Value) -> Object {
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let is_global = matches!(text("/kind"), "Namespace" | "CustomResourceDefinition");
        let namespace = if is_global { "" } else { text("/metadata/namespace") };
        self.in_runtime(text("/apiVersion"), text("/kind"), namespace, text("/metadata/name"))
    }

    /// Applies an object to the runtime, as its user.
    pub(crate) async fn make(&self, object: &Value) -> Object {
        let mut object = object.clone();
        object.as_object_mut().unwrap().remove("status");
        self.runtime.plane.apply(&object.to_string()).await.unwrap();
        self.live(&object)
    }

    /// Pushes bytes as a layer, and returns the part of a Manifest that names it.
    async fn blob(&self, content: &[u8]) -> Value {
        let digest = self.registry.push_blob(COMPONENT, content).await.unwrap();
        let source = json!({"repo": self.registry.url(), "name": COMPONENT, "ref": digest, "type": "oci-ref"});
        json!({"spec": {"install": {"name": "raw-manifest", "source": source}}})
    }

    async fn layer(&self, objects: &[Value]) -> Value {
        let documents: Vec<_> = objects.iter().map(Value::to_string).collect();
        self.blob(documents.join("\n---\n").as_bytes()).await
    }

    async fn kyma(&self, name: &str) -> Object {
        let kyma = json!({"metadata": {"labels": {SKIP: "true"}}, "spec": {"channel": "regular"}});
        self.put(KYMA_API, "Kyma", name, kyma).await
    }

    /// A Manifest alone.
    async fn manifest(&self, name: &str, layer: &Value, rest: Value) -> Object {
        let usual = json!({"metadata": {"labels": {KYMA_NAME: KYMA}}, "spec": {"remote": true}});
        self.put(KYMA_API, "Manifest", name, merged(merged(usual, layer.clone()), rest)).await
    }

    /// A Manifest, its Kyma and its kubeconfig.
    async fn install(&self, name: &str, objects: &[Value], spec: Value) -> Object {
        self.kyma(KYMA).await;
        self.give_kubeconfig(KYMA).await;
        self.manifest(name, &self.layer(objects).await, json!({"spec": spec})).await
    }

    /// [`World::module`] with the default resource `default`, once it is ready.
    async fn widgets(&self) -> Object {
        let spec = json!({"resource": self.widget("default")});
        let manifest = self.install("widgets", &self.module(), spec).await;
        in_state(&manifest, "Ready").await;
        manifest
    }

    /// Fails unless each of these is there, and not on its way out.
    pub(super) async fn assert_intact(&self, objects: &[Value]) {
        for object in objects {
            let live = self.live(object).get().await;
            assert!(live.at("metadata.deletionTimestamp").is_null(), "{object} is being deleted");
        }
    }

    pub(super) async fn assert_gone(&self, objects: &[Value]) {
        for object in objects {
            assert_eq!(self.live(object).find().await, None);
        }
    }

    /// The plurals of what the operator has done this to in the runtime, in order.
    fn done_to(&self, verb: &str) -> Vec<String> {
        let done =
            self.runtime_requests().into_iter().filter(|it| it.verb == verb && it.code < 300);
        done.map(|request| request.resource).collect()
    }
}

fn finalizers(names: &[&str]) -> Value {
    json!({"metadata": {"finalizers": names}})
}

/// `status.synced`, as `Kind name`.
fn inventory(manifest: &Version) -> Vec<String> {
    let listed = manifest.at("status.synced").as_array().into_iter().flatten();
    listed
        .map(|it| format!("{} {}", it["kind"].as_str().unwrap(), it["name"].as_str().unwrap()))
        .collect()
}

//! Naming an object in a runtime.

use std::fmt;

use kube::api::ObjectMeta;
use plimsoll_kube::Key;
use plimsoll_kube::manager::parse_namespace;
use serde_json::Value;

use crate::api::Id;

impl Id {
    pub(crate) fn new(api_version: &str, kind: &str, namespace: &str, name: &str) -> Self {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let [group, version, kind, namespace, name] =
            [group, version, kind, namespace, name].map(String::from);
        Self { group, version, kind, namespace, name }
    }

    pub(crate) fn of(object: &Value) -> Self {
        let [api_version, kind, namespace, name] =
            ["/apiVersion", "/kind", "/metadata/namespace", "/metadata/name"]
                .map(|field| object.pointer(field).and_then(Value::as_str).unwrap_or_default());
        Self::new(api_version, kind, namespace, name)
    }

    /// Another object of the same kind.
    pub(crate) fn sibling(&self, meta: &ObjectMeta) -> Self {
        let Key { namespace, name } = Key::of(meta);
        Self { namespace, name, ..self.clone() }
    }

    /// What makes it this object. The version is only a way of looking at it.
    pub(crate) fn identity(&self) -> [&str; 4] {
        [&self.group, &self.kind, &self.namespace, &self.name]
    }

    pub(crate) fn is(&self, group: &str, kind: &str) -> bool {
        self.group == group && self.kind == kind
    }

    pub(crate) fn is_workload(&self) -> bool {
        self.group == "apps" && matches!(&*self.kind, "Deployment" | "StatefulSet" | "DaemonSet")
    }

    /// The same, in the namespace that the apiserver would give it.
    pub(crate) fn scoped(&self, namespaced: bool) -> Self {
        let namespace = match &*self.namespace {
            _ if !namespaced => "",
            "" => "default",
            namespace => namespace,
        };
        Self { namespace: namespace.into(), ..self.clone() }
    }

    /// Whether no object can have this name or namespace, so that no URL can ask about it.
    pub(super) fn is_impossible(&self) -> bool {
        matches!(&*self.name, "." | "..")
            || self.name.contains(['/', '%'])
            || parse_namespace(&self.namespace).is_err()
    }

    pub(super) fn key(&self) -> Key {
        Key::new(&self.namespace, &self.name)
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.key())
    }
}

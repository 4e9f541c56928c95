//! The object on which the operator reports.

use jiff::Timestamp;
use kube::api::{ObjectMeta, TypeMeta};
use kube::core::object::HasStatus;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{GROUP, resource};

resource!(ClusterOperator, "ClusterOperator", "clusteroperators");

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ClusterOperator {
    #[serde(flatten)]
    types: TypeMeta,
    metadata: ObjectMeta,
    /// Required, and always empty.
    spec: Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Status>,
}

impl ClusterOperator {
    pub(crate) const NAME: &str = "cloud-controller-manager";

    pub(crate) fn ours() -> Self {
        let metadata = ObjectMeta { name: Some(Self::NAME.into()), ..ObjectMeta::default() };
        Self { types: TypeMeta::resource::<Self>(), metadata, ..Self::default() }
    }
}

impl HasStatus for ClusterOperator {
    type Status = Status;

    fn status(&self) -> Option<&Status> {
        self.status.as_ref()
    }

    fn status_mut(&mut self) -> &mut Option<Status> {
        &mut self.status
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Status {
    pub(crate) conditions: Vec<StoredCondition>,
    pub(crate) versions: Vec<Version>,
    pub(crate) related_objects: Vec<Related>,
}

/// Unlike Kubernetes' own condition, it has no generation and its status is any text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct StoredCondition {
    #[serde(rename = "type")]
    pub(crate) kind: String,
    pub(crate) status: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) reason: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) message: String,
    pub(crate) last_transition_time: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Version {
    pub(crate) name: String,
    pub(crate) version: String,
}

/// An object that `oc adm inspect` should collect.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Related {
    pub(crate) group: String,
    pub(crate) resource: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) namespace: String,
    pub(crate) name: String,
}

/// The least definition of ClusterOperator that we need, for a cluster without OpenShift's.
pub(crate) fn crd() -> Value {
    let list = |description: &str, fields: &[&str], required: &[&str]| {
        let fields = fields.iter().map(|&name| (name.to_owned(), json!({"type": "string"})));
        let fields: Map<_, _> = fields.collect();
        let item = json!({"type": "object", "properties": fields, "required": required});
        json!({"description": description, "type": "array", "items": item})
    };
    let mut conditions = list(
        "Whether the operands run, are changing or need a person.",
        &["type", "status", "reason", "message", "lastTransitionTime"],
        &["type", "status", "lastTransitionTime"],
    );
    conditions["items"]["properties"]["lastTransitionTime"]["format"] = "date-time".into();
    let status = json!({
        "conditions": conditions,
        "versions": list("What has finished rolling out.", &["name", "version"], &["name", "version"]),
        "relatedObjects": list(
            "What the operator keeps.",
            &["group", "resource", "namespace", "name"],
            &["group", "resource", "name"],
        ),
    });
    let column = |name, kind, path: String| json!({"name": name, "type": kind, "jsonPath": path});
    let field = |kind, field| format!(".status.conditions[?(@.type==\"{kind}\")].{field}");
    let answer = |kind| column(kind, "string", field(kind, "status"));
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("clusteroperators.{GROUP}")},
        "spec": {
            "group": GROUP,
            "scope": "Cluster",
            "names": {"kind": "ClusterOperator", "plural": "clusteroperators", "shortNames": ["co"]},
            "versions": [{
                "name": "v1",
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": [
                    column("Version", "string", ".status.versions[?(@.name==\"operator\")].version".into()),
                    answer("Available"),
                    answer("Progressing"),
                    answer("Degraded"),
                    column("Since", "date", field("Available", "lastTransitionTime")),
                ],
                "schema": {"openAPIV3Schema": {
                    "description": "An operator's report on what it runs.",
                    "type": "object",
                    "properties": {
                        "spec": {"type": "object"},
                        "status": {"type": "object", "properties": status},
                    },
                }},
            }],
        },
    })
}

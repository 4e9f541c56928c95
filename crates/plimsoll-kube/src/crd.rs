//! What a CustomResourceDefinition needs beyond what the derive gives.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceColumnDefinition as Column, CustomResourceDefinition, JSONSchemaProps,
    JSONSchemaPropsOrArray, JSONSchemaPropsOrBool,
};
use kube::CustomResourceExt;
use schemars::{Schema, SchemaGenerator, json_schema};

/// The definition of `K` with these columns, after `edits` to the root of its schema.
///
/// As in definitions generated from Go, no field is nullable and the root requires nothing.
pub fn define<K: CustomResourceExt>(
    columns: Vec<Column>,
    edits: &[fn(&mut JSONSchemaProps)],
) -> CustomResourceDefinition {
    let mut crd = K::crd();
    for version in &mut crd.spec.versions {
        version.additional_printer_columns = Some(columns.clone());
        if let Some(root) = version.schema.as_mut().and_then(|it| it.open_api_v3_schema.as_mut()) {
            root.required = None;
            visit(root, forbid_null);
            edits.iter().for_each(|edit| edit(root));
        }
    }
    crd
}

/// Edits a schema and every schema inside it.
#[doc(hidden)]
pub fn visit(schema: &mut JSONSchemaProps, edit: fn(&mut JSONSchemaProps)) {
    edit(schema);
    for property in schema.properties.iter_mut().flat_map(|all| all.values_mut()) {
        visit(property, edit);
    }
    if let Some(JSONSchemaPropsOrArray::Schema(items)) = &mut schema.items {
        visit(items, edit);
    }
    if let Some(JSONSchemaPropsOrBool::Schema(values)) = &mut schema.additional_properties {
        visit(values, edit);
    }
}

/// The apiserver drops a null from a field that is not nullable. Kept, it would count as a member
/// in "exactly one of" rules.
fn forbid_null(schema: &mut JSONSchemaProps) {
    schema.nullable = None;
    if let Some(values) = &mut schema.enum_ {
        values.retain(|value| !value.0.is_null());
    }
}

/// The columns of a Cluster API object: its cluster, `Ready` and `Degraded`, then `facts`, then its age.
#[doc(hidden)]
pub fn with_status_columns(facts: impl IntoIterator<Item = Column>) -> Vec<Column> {
    let ready = |member| format!(r#".status.conditions[?(@.type=="Ready")].{member}"#);
    let mut columns = vec![
        column("Cluster", r".metadata.labels.cluster\.x-k8s\.io/cluster-name"),
        column("Ready", &ready("status")),
        column("Reason", &ready("reason")),
        column("Degraded", r#".status.conditions[?(@.type=="Degraded")].status"#),
    ];
    columns.extend(facts);
    columns.extend([age(), wide(column("Message", &ready("message")))]);
    columns
}

/// A text column.
pub fn column(name: &str, path: &str) -> Column {
    Column {
        name: name.into(),
        json_path: path.into(),
        type_: "string".into(),
        ..Column::default()
    }
}

/// Shown only by `kubectl get -o wide`.
pub fn wide(column: Column) -> Column {
    Column { priority: Some(1), ..column }
}

/// The usual last column.
pub fn age() -> Column {
    Column { type_: "date".into(), ..column("Age", ".metadata.creationTimestamp") }
}

/// Standard conditions, with the limits that k8s-openapi's schema leaves out.
pub fn conditions(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "array",
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["type"],
        "items": {
            "type": "object",
            "required": ["lastTransitionTime", "message", "reason", "status", "type"],
            "properties": {
                "type": {
                    "description": "What the condition is about.",
                    "type": "string",
                    "maxLength": 316,
                    "pattern": r"^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$",
                },
                "status": {
                    "description": "Whether it holds. Unknown means that it could not be checked.",
                    "type": "string",
                    "enum": ["True", "False", "Unknown"],
                },
                "reason": {
                    "description": "The cause, for programs.",
                    "type": "string",
                    "minLength": 1,
                    "maxLength": 1024,
                    "pattern": "^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$",
                },
                "message": {
                    "description": "The cause, for people.",
                    "type": "string",
                    "maxLength": 32768,
                },
                "lastTransitionTime": {
                    "description": "When the status last changed.",
                    "type": "string",
                    "format": "date-time",
                },
                "observedGeneration": {
                    "description": "The generation that was examined.",
                    "type": "integer",
                    "format": "int64",
                    "minimum": 0,
                },
            },
        },
    })
}

/// A map of Kubernetes quantities, such as `8Gi`.
#[doc(hidden)]
pub fn quantities(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "object",
        "additionalProperties": {
            "x-kubernetes-int-or-string": true,
            "pattern": r"^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$",
        },
    })
}

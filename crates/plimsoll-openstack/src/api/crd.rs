//! The CustomResourceDefinitions: what the derives give, and what they cannot say.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceColumnDefinition as Column, CustomResourceDefinition, JSONSchemaProps,
    JSONSchemaPropsOrArray, ValidationRule,
};
use kube::{CustomResourceExt, ResourceExt};
use schemars::{Schema, SchemaGenerator, json_schema};

use super::{
    OpenStackCluster, OpenStackClusterTemplate, OpenStackMachine, OpenStackMachineTemplate,
    OpenStackServer,
};

/// Tells Cluster API which of our versions meets which version of its contract.
const CONTRACT_LABEL: (&str, &str) = ("cluster.x-k8s.io/v1beta2", "v1beta2");

/// Every definition that the operator needs.
pub(crate) fn crds() -> Vec<CustomResourceDefinition> {
    let cluster = with_status_columns([
        column("Endpoint", ".spec.controlPlaneEndpoint.host"),
        wide(column("Network", ".status.network.id")),
        wide(column("Bastion IP", ".status.bastion.floatingIP")),
    ]);
    let machine = with_status_columns([
        column("Machine", r#".metadata.ownerReferences[?(@.kind=="Machine")].name"#),
        column("Address", r#".status.addresses[?(@.type=="InternalIP")].address"#),
        wide(column("ProviderID", ".spec.providerID")),
    ]);
    let server = with_status_columns([
        column("InstanceState", ".status.instanceState"),
        column("InstanceID", ".status.instanceID"),
    ]);
    // Templates get no rule that looks at the old object: it would refuse ClusterClass dry runs.
    vec![
        define::<OpenStackCluster>(cluster, &[pin_region, drop_old_spelling]),
        define::<OpenStackClusterTemplate>(vec![age()], &[drop_old_spelling]),
        define::<OpenStackMachine>(machine, &[pin_region, drop_old_spelling]),
        define::<OpenStackMachineTemplate>(vec![age()], &[drop_old_spelling]),
        define::<OpenStackServer>(server, &[pin_region]),
    ]
}

fn define<K: CustomResourceExt>(
    columns: Vec<Column>,
    edits: &[fn(&mut JSONSchemaProps)],
) -> CustomResourceDefinition {
    let mut crd = K::crd();
    crd.labels_mut().insert(CONTRACT_LABEL.0.into(), CONTRACT_LABEL.1.into());
    for version in &mut crd.spec.versions {
        version.additional_printer_columns = Some(columns.clone());
        if let Some(root) = version.schema.as_mut().and_then(|it| it.open_api_v3_schema.as_mut()) {
            // As in CAPO's definitions, it is the webhook that insists on a spec.
            root.required = None;
            visit(root, forbid_null);
            edits.iter().for_each(|edit| edit(root));
        }
    }
    crd
}

fn visit(schema: &mut JSONSchemaProps, edit: fn(&mut JSONSchemaProps)) {
    edit(schema);
    for property in schema.properties.iter_mut().flat_map(|all| all.values_mut()) {
        visit(property, edit);
    }
    if let Some(JSONSchemaPropsOrArray::Schema(items)) = &mut schema.items {
        visit(items, edit);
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

/// Only servers need `disablePortSecurity`: CAPO renamed it there without a new API version.
fn drop_old_spelling(root: &mut JSONSchemaProps) {
    visit(root, |schema| {
        if let Some(properties) = &mut schema.properties {
            properties.remove("disablePortSecurity");
        }
    });
}

/// In another region, everything that was built would seem to be gone.
fn pin_region(root: &mut JSONSchemaProps) {
    let identity = ["spec", "identityRef"]
        .into_iter()
        .try_fold(root, |schema, name| schema.properties.as_mut()?.get_mut(name));
    if let Some(identity) = identity {
        // `orValue` would be shorter, but the apiserver cannot bound its cost on strings.
        let rule = "has(self.region) == has(oldSelf.region) \
                    && (!has(self.region) || self.region == oldSelf.region)";
        identity.x_kubernetes_validations = Some(vec![ValidationRule {
            rule: rule.into(),
            field_path: Some(".region".into()),
            message: Some("cannot be changed, added or removed".into()),
            ..ValidationRule::default()
        }]);
    }
}

fn with_status_columns(facts: impl IntoIterator<Item = Column>) -> Vec<Column> {
    let ready = |member| format!(r#".status.conditions[?(@.type=="Ready")].{member}"#);
    let mut columns = vec![
        column("Cluster", r".metadata.labels.cluster\.x-k8s\.io/cluster-name"),
        column("Ready", &ready("status")),
        column("Reason", &ready("reason")),
    ];
    columns.extend(facts);
    columns.extend([age(), wide(column("Message", &ready("message")))]);
    columns
}

fn column(name: &str, path: &str) -> Column {
    Column {
        name: name.into(),
        json_path: path.into(),
        type_: "string".into(),
        ..Column::default()
    }
}

/// Shown only by `kubectl get -o wide`.
fn wide(column: Column) -> Column {
    Column { priority: Some(1), ..column }
}

fn age() -> Column {
    Column { type_: "date".into(), ..column("Age", ".metadata.creationTimestamp") }
}

/// Standard conditions, with the limits that k8s-openapi's schema leaves out.
pub(super) fn conditions(_: &mut SchemaGenerator) -> Schema {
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
pub(super) fn quantities(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "object",
        "additionalProperties": {
            "x-kubernetes-int-or-string": true,
            "pattern": r"^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$",
        },
    })
}

//! OpenStackClusterIdentity.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::CustomResource;
use kube::core::Selector;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// The credentials, and who may use them.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "infrastructure.cluster.x-k8s.io", version = "v1alpha1")]
#[kube(kind = "OpenStackClusterIdentity", shortname = "osci", category = "cluster-api")]
#[kube(derive = "Default", derive = "PartialEq")]
#[kube(doc = "Credentials that objects in several namespaces may use.")]
#[serde(rename_all = "camelCase")]
pub(crate) struct OpenStackClusterIdentitySpec {
    /// The Secret that holds `clouds.yaml`.
    pub secret_ref: NamespacedSecret,
    /// The namespaces whose objects may use it, by their labels. Defaults to all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "selector")]
    pub namespace_selector: Option<LabelSelector>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct NamespacedSecret {
    /// The Secret's name.
    pub name: String,
    /// The Secret's namespace.
    pub namespace: String,
}

/// As strict as Kubernetes, for which `NotIn` nothing is a mistake rather than "everyone".
pub(crate) fn read_selector(selector: LabelSelector) -> Result<Selector, String> {
    for test in selector.match_expressions.iter().flatten() {
        let has_values = test.values.as_ref().is_some_and(|values| !values.is_empty());
        match (test.operator.as_str(), has_values) {
            ("In" | "NotIn", true) | ("Exists" | "DoesNotExist", false) => {}
            _ => {
                let rule = "must be In or NotIn with values, or Exists or DoesNotExist without";
                return Err(format!("the test of label {:?} {rule}", test.key));
            }
        }
    }
    Selector::try_from(selector).map_err(|error| error.to_string())
}

fn selector(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "object",
        "x-kubernetes-map-type": "atomic",
        "properties": {
            "matchLabels": {
                "description": "Labels that must have these values.",
                "type": "object",
                "additionalProperties": {"type": "string"},
            },
            "matchExpressions": {
                "description": "Further tests that must all pass.",
                "type": "array",
                "items": {
                    "type": "object",
                    "required": ["key", "operator"],
                    "properties": {
                        "key": {"description": "The label to test.", "type": "string"},
                        "operator": {
                            "description": "`In`, `NotIn`, `Exists` or `DoesNotExist`.",
                            "type": "string",
                        },
                        "values": {
                            "description": "The values for `In` and `NotIn`.",
                            "type": "array",
                            "items": {"type": "string"},
                        },
                    },
                },
            },
        },
    })
}

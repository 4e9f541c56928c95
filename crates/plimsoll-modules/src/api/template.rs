//! ModuleTemplate.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

use super::{MODULE_NAME, Manager, State, VERSION};

/// What there is to know of a version, beyond its OCM component.
#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "operator.kyma-project.io", version = "v1beta2", namespaced)]
#[kube(kind = "ModuleTemplate", shortname = "mt", doc = "One version of a module.")]
#[kube(derive = "Default", derive = "PartialEq")]
#[serde(rename_all = "camelCase")]
pub(crate) struct ModuleTemplateSpec {
    /// The module's name in a Kyma.
    #[schemars(length(max = 64), regex(pattern = MODULE_NAME))]
    pub module_name: Option<String>,
    /// The version.
    #[schemars(length(max = 32), regex(pattern = VERSION))]
    pub version: Option<String>,
    /// The module's default resource.
    #[serde(default)]
    #[schemars(schema_with = "super::crd::embedded_object")]
    pub data: Option<Value>,
    /// The module's operator, which must exist and roll out.
    pub manager: Option<Manager>,
    /// Makes an upgrade to this version wait for a maintenance window.
    pub requires_downtime: Option<bool>,
    /// Keeps the template out of the runtimes' catalogs.
    pub mandatory: Option<bool>,
    /// For other tools. The operator reads the descriptor from the registry.
    #[schemars(schema_with = "super::crd::any_object")]
    pub descriptor: Value,
    /// For other tools: the kinds whose objects users should remove along with the module.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub associated_resources: Vec<AssociatedKind>,
    /// For other tools: where to learn more.
    pub info: Option<Info>,
    /// For other tools: files that belong to the release.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub resources: Vec<Download>,
    /// Has no effect: a ModuleReleaseMeta assigns channels.
    #[schemars(length(max = 32), regex(pattern = "^$|^[a-z]{3,}$"))]
    pub channel: Option<String>,
    /// Has no effect: a module's state comes from its workloads.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub custom_state_check: Vec<StateCheck>,
}

/// A kind of object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct AssociatedKind {
    /// Its API group.
    pub group: String,
    /// Its API version.
    pub version: String,
    /// Its name.
    pub kind: String,
}

/// Links about a module.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Info {
    /// Its source code.
    pub repository: String,
    /// Its manual.
    pub documentation: String,
    /// Its icons.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub icons: Vec<Icon>,
}

/// A picture.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Icon {
    /// What it is for.
    pub name: String,
    /// Where it is.
    pub link: String,
}

/// A file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Download {
    /// What it is.
    pub name: String,
    /// Where it is.
    #[schemars(url)]
    pub link: String,
}

/// Reads a state from a field of the default resource.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct StateCheck {
    /// The field.
    pub json_path: String,
    /// The value to look for.
    pub value: String,
    /// The state that it stands for.
    pub mapped_state: State,
}

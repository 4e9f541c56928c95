//! Kyma.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{CHANNEL, CustomResourcePolicy, LastOperation, State};

/// The modules that a runtime should have. Once the runtime has its own copy, that one decides.
#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "operator.kyma-project.io", version = "v1beta2", kind = "Kyma", namespaced)]
#[kube(derive = "Default", derive = "PartialEq")]
#[kube(status = "KymaStatus", doc = "The modules of one runtime cluster.")]
#[serde(rename_all = "camelCase")]
pub(crate) struct KymaSpec {
    /// The release channel of each module that names none.
    #[schemars(length(min = 3, max = 32), regex(pattern = CHANNEL))]
    pub channel: String,
    /// Lets upgrades that need downtime start at any time.
    pub skip_maintenance_windows: Option<bool>,
    /// The modules to install.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub modules: Vec<Module>,
}

/// A module to install.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Module {
    /// The name of its ModuleReleaseMeta.
    pub name: String,
    /// Its release channel, if that is not the Kyma's.
    #[schemars(length(min = 3, max = 32), regex(pattern = CHANNEL))]
    pub channel: Option<String>,
    /// Whether its default resource is created and deleted.
    #[serde(default)]
    pub custom_resource_policy: CustomResourcePolicy,
    /// False leaves what is installed to the user, who then upgrades and removes it.
    #[serde(default = "yes")]
    pub managed: bool,
    /// Copied to a label of its Manifest.
    pub controller: Option<String>,
    /// Has no effect.
    pub remote_module_template_ref: Option<String>,
}

fn yes() -> bool {
    true
}

/// How the runtime's modules are doing.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct KymaStatus {
    /// The conditions in one word.
    #[serde(default, skip_serializing_if = "State::is_unset")]
    pub state: State,
    /// The reason for the state.
    pub last_operation: Option<LastOperation>,
    /// The channel that was in force when the modules last settled.
    pub active_channel: Option<String>,
    /// What the controller last saw.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "plimsoll_kube::crd::conditions")]
    pub conditions: Vec<Condition>,
    /// Each module that is wanted, or still being removed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub modules: Vec<ModuleStatus>,
}

/// How one module is doing.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ModuleStatus {
    /// Its name in the spec.
    pub name: String,
    /// Its state.
    pub state: State,
    /// The reason for the state.
    pub message: Option<String>,
    /// The channel that it follows.
    pub channel: Option<String>,
    /// The version of its Manifest.
    pub version: Option<String>,
    /// Its OCM component.
    pub ocm_component_name: Option<String>,
    /// The same, under its older name.
    pub fqdn: Option<String>,
    /// Whether an upgrade waits for a maintenance window.
    #[serde(default)]
    pub maintenance: bool,
    /// Its Manifest.
    pub manifest: Option<Tracked>,
    /// Its ModuleTemplate.
    pub template: Option<Tracked>,
    /// Its default resource.
    pub resource: Option<Tracked>,
}

/// An object, at one generation.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Tracked {
    /// Its group and version.
    pub api_version: Option<String>,
    /// Its kind.
    pub kind: Option<String>,
    /// Which one it is.
    pub metadata: Option<TrackedMeta>,
}

/// Names an object and its generation.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct TrackedMeta {
    /// Its name.
    pub name: Option<String>,
    /// Its namespace.
    pub namespace: Option<String>,
    /// Its generation.
    pub generation: Option<i64>,
}

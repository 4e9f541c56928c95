//! ModuleReleaseMeta.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{CHANNEL, MODULE_NAME, Selector, VERSION};

const COMPONENT_NAME: &str =
    "^[a-z][-a-z0-9]*([.][a-z][-a-z0-9]*)*[.][a-z]{2,}(/[a-z][-a-z0-9_]*([.][a-z][-a-z0-9_]*)*)+$";
const FULL_SEMVER: &str = r"^(0|[1-9]\d*)\.(0|[1-9]\d*)\.(0|[1-9]\d*)(?:-((?:0|[1-9]\d*|\d*[a-zA-Z-][0-9a-zA-Z-]*)(?:\.(?:0|[1-9]\d*|\d*[a-zA-Z-][0-9a-zA-Z-]*))*))?(?:\+([0-9a-zA-Z-]+(?:\.[0-9a-zA-Z-]+)*))?$";

/// Which version of a module each runtime gets.
#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "operator.kyma-project.io", version = "v1beta2", namespaced)]
#[kube(kind = "ModuleReleaseMeta", plural = "modulereleasemetas", shortname = "mrm")]
#[kube(derive = "Default", derive = "PartialEq", doc = "The releases of one module.")]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.mandatory) != has(self.channels)",
    "message": "give either mandatory or channels",
}]))]
pub(crate) struct ModuleReleaseMetaSpec {
    /// The module's name in a Kyma.
    #[schemars(length(max = 64), regex(pattern = MODULE_NAME))]
    pub module_name: String,
    /// The OCM component that holds its versions.
    #[schemars(length(max = 255), regex(pattern = COMPONENT_NAME))]
    pub ocm_component_name: Option<String>,
    /// The version of each channel.
    #[schemars(extend("x-kubernetes-list-type" = "map"))]
    #[schemars(extend("x-kubernetes-list-map-keys" = ["channel"]))]
    pub channels: Option<Vec<ChannelVersion>>,
    /// Installs the module on every runtime, without being asked.
    pub mandatory: Option<Mandatory>,
    /// The Kymas that may have a restricted module.
    pub kyma_selector: Option<Selector>,
    /// Has no effect: label the ModuleTemplate.
    #[serde(default)]
    pub beta: bool,
    /// Has no effect: label the ModuleTemplate.
    #[serde(default)]
    pub internal: bool,
}

/// The version that a channel offers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct ChannelVersion {
    /// The channel.
    #[schemars(length(min = 3, max = 32), regex(pattern = CHANNEL))]
    pub channel: String,
    /// The version.
    #[schemars(length(max = 32), regex(pattern = VERSION))]
    pub version: String,
}

/// The release of a module that every runtime has.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Mandatory {
    /// The version.
    #[schemars(length(min = 1), regex(pattern = FULL_SEMVER))]
    pub version: String,
}

//! Manifest.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

use super::{CustomResourcePolicy, LastOperation, Manager, Selector, State};

/// What to install.
#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "operator.kyma-project.io", version = "v1beta2", kind = "Manifest", namespaced)]
#[kube(derive = "Default", derive = "PartialEq")]
#[kube(status = "ManifestStatus", doc = "One module on one cluster.")]
#[serde(rename_all = "camelCase")]
pub(crate) struct ManifestSpec {
    /// The module's objects.
    pub install: Install,
    /// The module's default resource. It is created once, and is the user's to edit afterwards.
    #[serde(default)]
    #[schemars(schema_with = "super::crd::embedded_object")]
    pub resource: Option<Value>,
    /// Whether the default resource is created and deleted.
    #[serde(default)]
    pub custom_resource_policy: CustomResourcePolicy,
    /// The module's version.
    pub version: Option<String>,
    /// Images that replace those with the same last path part and tag.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub localized_images: Vec<String>,
    /// The module's operator, which must exist and roll out.
    pub manager: Option<Manager>,
    /// Has no effect: labels and annotations choose the cluster.
    pub remote: bool,
    /// Has no effect.
    pub config: Option<ConfigLayer>,
}

/// Where a module's objects come from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Install {
    /// The layer's name, which is `raw-manifest`.
    pub name: String,
    /// A blob in an OCI registry: `repo`, `name`, its digest `ref`, and `type`, which is `oci-ref`
    /// for YAML and `oci-dir` for a tar of it.
    #[schemars(schema_with = "super::crd::any_object")]
    pub source: Value,
}

/// A layer that is no longer read.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ConfigLayer {
    /// The registry.
    pub repo: Option<String>,
    /// The component.
    pub name: Option<String>,
    /// The digest.
    #[serde(rename = "ref")]
    pub digest: Option<String>,
    /// The format.
    #[serde(rename = "type")]
    #[schemars(extend("enum" = ["helm-chart", "oci-ref", "kustomize", ""]))]
    pub format: Option<String>,
    /// The Secret with the registry's credentials.
    pub cred_secret_selector: Option<Selector>,
}

/// How the module is doing.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ManifestStatus {
    /// The conditions in one word.
    #[serde(default, skip_serializing_if = "State::is_unset")]
    pub state: State,
    /// The reason for the state.
    pub last_operation: Option<LastOperation>,
    /// What the controller last saw.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "plimsoll_kube::crd::conditions")]
    pub conditions: Vec<Condition>,
    /// Every object that may have been applied and has not been seen to go.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub synced: Vec<Id>,
}

/// An object in the module's cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Id {
    /// Its API group.
    pub group: String,
    /// The API version that it was applied in.
    pub version: String,
    /// Its kind.
    pub kind: String,
    /// Its namespace, which is empty if its kind has none.
    pub namespace: String,
    /// Its name.
    pub name: String,
}

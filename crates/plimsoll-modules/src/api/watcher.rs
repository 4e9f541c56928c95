//! Watcher. The operator watches runtimes itself, so these are only kept valid.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{Selector, State};

/// Which changes a webhook in each runtime would report, and to whom.
#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "operator.kyma-project.io", version = "v1beta2", kind = "Watcher", namespaced)]
#[kube(derive = "Default", derive = "PartialEq", status = "WatcherStatus")]
#[kube(doc = "Has no effect: Plimsoll watches runtimes directly.")]
#[serde(rename_all = "camelCase")]
pub(crate) struct WatcherSpec {
    /// The kind to watch.
    pub resource_to_watch: WatchedResource,
    /// The labels that watched objects have.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels_to_watch: BTreeMap<String, String>,
    /// The part whose changes count.
    #[schemars(extend("enum" = ["spec", "status"]))]
    pub field: String,
    /// The name of the receiver.
    pub manager: Option<String>,
    /// The receiver's Service.
    pub service_info: ServiceInfo,
    /// The Istio Gateway in front of it.
    pub gateway: Gateway,
}

/// A kind, as in a URL.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct WatchedResource {
    /// Its API group.
    pub group: String,
    /// Its API version.
    pub version: String,
    /// Its plural.
    pub resource: String,
}

/// A port of a Service.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct ServiceInfo {
    /// Its name.
    pub name: String,
    /// Its namespace.
    pub namespace: String,
    /// The port.
    pub port: i64,
}

/// An Istio Gateway.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Gateway {
    /// Its labels.
    pub selector: Selector,
}

/// What an earlier controller reported.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct WatcherStatus {
    /// The conditions in one word.
    pub state: State,
    /// The generation that it examined.
    pub observed_generation: Option<i64>,
    /// What it saw.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "plimsoll_kube::crd::conditions")]
    pub conditions: Vec<Condition>,
}

//! Types that several kinds use.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

pub(super) const CHANNEL: &str = "^[a-z]+$";
pub(super) const MODULE_NAME: &str = "^([a-z]{3,}(-[a-z]{3,})*)?$";
pub(super) const VERSION: &str =
    r"^((0|[1-9]\d*)\.(0|[1-9]\d*)\.(0|[1-9]\d*)(-[a-zA-Z-][0-9a-zA-Z-]*)?)?$";

/// The conditions in one word.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub(crate) enum State {
    #[default]
    #[serde(rename = "")]
    Unset,
    Processing,
    Deleting,
    Ready,
    Error,
    Warning,
    Unmanaged,
}

impl State {
    pub(super) fn is_unset(&self) -> bool {
        *self == Self::Unset
    }
}

/// Whether a module's default resource is created with it and deleted with it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) enum CustomResourcePolicy {
    #[default]
    CreateAndDelete,
    Ignore,
}

/// The reason for the state.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct LastOperation {
    /// What is being done, or what went wrong.
    pub operation: String,
    /// When that last changed.
    pub last_update_time: Option<Time>,
}

impl LastOperation {
    /// Replaces the text. The time moves only with it, so that a settled status is not rewritten.
    pub(crate) fn update(slot: &mut Option<Self>, operation: String, now: Timestamp) {
        if slot.as_ref().is_none_or(|last| last.operation != operation) {
            let stored = Timestamp::from_second(now.as_second()).unwrap_or(now);
            *slot = Some(Self { operation, last_update_time: Some(Time(stored)) });
        }
    }
}

/// The workload that runs a module's operator.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Manager {
    /// Its API group.
    pub group: String,
    /// Its API version.
    pub version: String,
    /// Its kind.
    pub kind: String,
    /// Its namespace.
    pub namespace: Option<String>,
    /// Its name.
    pub name: String,
}

/// Chooses objects by their labels. All parts must match.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub(crate) struct Selector {
    /// Labels that must have these values.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub match_labels: BTreeMap<String, String>,
    /// Further tests.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub match_expressions: Vec<Requirement>,
}

/// A test of one label.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Requirement {
    /// The label.
    pub key: String,
    /// `In`, `NotIn`, `Exists` or `DoesNotExist`.
    pub operator: String,
    /// The values for `In` and `NotIn`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
}

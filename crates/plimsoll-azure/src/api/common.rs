//! Types that several kinds share.

use std::borrow::Cow;
use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::{apis::meta::v1::Time, util::intstr::IntOrString};
use plimsoll_core::Failure;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::is_unset;

pub(crate) type Tags = BTreeMap<String, String>;

/// One thing that the controller saw.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Condition {
    /// What the condition is about.
    #[serde_with(skip_apply)]
    #[serde(rename = "type")]
    #[schemars(length(min = 1, max = 256))]
    pub kind: String,
    /// True, False, or Unknown if it could not be checked.
    #[serde_with(skip_apply)]
    pub status: String,
    /// How bad a False condition is: Error, Warning or Info.
    #[schemars(length(max = 32))]
    pub severity: String,
    /// The cause, for programs.
    #[schemars(length(min = 1, max = 256))]
    pub reason: String,
    /// The cause, for people.
    #[schemars(length(min = 1, max = 10240))]
    pub message: String,
    /// When the status last changed.
    #[serde_with(skip_apply)]
    pub last_transition_time: Time,
    /// The generation that was examined.
    pub observed_generation: Option<i64>,
}

/// An Azure operation that is still running.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct OperationState {
    /// The HTTP method that began it.
    #[serde_with(skip_apply)]
    #[serde(rename = "type")]
    pub method: String,
    /// The kind of resource that it works on.
    #[serde_with(skip_apply)]
    pub service_name: String,
    /// The name of that resource.
    #[serde_with(skip_apply)]
    pub name: String,
    /// The group of that resource.
    pub resource_group: String,
    /// What is needed to follow it.
    #[serde_with(skip_apply)]
    pub data: String,
}

/// A Kubernetes quantity, such as `8Gi` or `0.5`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Quantity(pub IntOrString);

impl Quantity {
    /// Its value, unless it is malformed.
    pub(crate) fn to_f64(&self) -> Option<f64> {
        let text = match &self.0 {
            IntOrString::Int(number) => return Some(f64::from(*number)),
            IntOrString::String(text) => text,
        };
        let binary = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].into_iter().zip(1..).find_map(|it| {
            Some(text.strip_suffix(it.0)?.parse::<f64>().ok()? * 1024_f64.powi(it.1))
        });
        let decimal = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"].into_iter().zip(-3..);
        let mut decimal = decimal.filter_map(|(suffix, power)| {
            format!("{}e{}", text.strip_suffix(suffix)?, 3 * power).parse().ok()
        });
        binary.or_else(|| decimal.next()).or_else(|| text.parse().ok()).filter(|it| it.is_finite())
    }
}

impl JsonSchema for Quantity {
    fn schema_name() -> Cow<'static, str> {
        "Quantity".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "x-kubernetes-int-or-string": true,
            "pattern": r"^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$",
        })
    }
}

/// The failure of an object that was stored while the mutating webhook was off.
pub(super) fn not_defaulted(field: &str) -> Failure {
    let message = format!(
        "{field} is not set: the object was stored without its defaults. Install the mutating \
         webhook, and then edit the spec or create the object again"
    );
    Failure::permanent("NotDefaulted", message)
}

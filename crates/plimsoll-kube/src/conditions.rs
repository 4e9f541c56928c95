//! Between the core's conditions and the Kubernetes type that CRDs store.

use k8s_openapi::apimachinery::pkg::apis::meta::v1 as meta;
use plimsoll_core::{Condition, Truth};

/// Stored conditions, as the core takes them.
pub fn read(stored: &[meta::Condition]) -> Vec<Condition> {
    let convert = |condition: &meta::Condition| Condition {
        kind: condition.type_.clone(),
        status: match condition.status.as_str() {
            "True" => Truth::True,
            "False" => Truth::False,
            _ => Truth::Unknown,
        },
        reason: condition.reason.clone(),
        message: condition.message.clone(),
        last_transition_time: condition.last_transition_time.0,
        observed_generation: condition.observed_generation,
    };
    stored.iter().map(convert).collect()
}

/// A verdict's conditions, as they are stored.
pub fn write(conditions: &[Condition]) -> Vec<meta::Condition> {
    let convert = |condition: &Condition| meta::Condition {
        type_: condition.kind.clone(),
        status: format!("{:?}", condition.status),
        reason: condition.reason.clone(),
        message: condition.message.clone(),
        last_transition_time: meta::Time(condition.last_transition_time),
        observed_generation: condition.observed_generation,
    };
    conditions.iter().map(convert).collect()
}

//! The two conditions that Clusters and Machines get.

use kube::api::DynamicObject;
use serde_json::{Value, json};

use super::objects::Edit;

pub(super) const LATCH: &str = "status.initialization.infrastructureProvisioned";

pub(super) fn set_paused(object: &mut DynamicObject, paused: bool) {
    let (status, reason) = if paused { ("True", "Paused") } else { ("False", "NotPaused") };
    set(object, "Paused", status, reason, "");
}

/// Mirrors the infrastructure's `Ready`, or goes by the latch if there is none.
pub(super) fn mirror_ready(object: &mut DynamicObject, infra: Option<&DynamicObject>) {
    let provisioned = object.get(LATCH) == true;
    let (status, reason, message) = match infra.map(|infra| find(infra, "Ready")) {
        Some(Some(ready)) => (
            ready["status"].as_str().unwrap_or("Unknown"),
            ready["reason"].as_str().unwrap_or("NoReasonReported"),
            ready["message"].as_str().unwrap_or_default(),
        ),
        Some(None) if provisioned => ("True", "Ready", ""),
        Some(None) => ("False", "NotReady", "The infrastructure is not provisioned yet"),
        None if provisioned => ("False", "Deleted", "The infrastructure object was deleted"),
        None => ("False", "DoesNotExist", "The infrastructure object does not exist"),
    };
    set(object, "InfrastructureReady", status, reason, message);
}

fn find<'a>(object: &'a DynamicObject, kind: &str) -> Option<&'a Value> {
    object.get("status.conditions").as_array()?.iter().find(|condition| condition["type"] == kind)
}

fn set(object: &mut DynamicObject, kind: &str, status: &str, reason: &str, message: &str) {
    let since = match find(object, kind) {
        Some(old) if old["status"] == status => old["lastTransitionTime"].clone(),
        _ => format!("{:.0}", jiff::Timestamp::now()).into(),
    };
    let condition = json!({
        "type": kind,
        "status": status,
        "reason": reason,
        "message": message,
        "lastTransitionTime": since,
        "observedGeneration": object.metadata.generation,
    });
    let mut conditions = object.get("status.conditions").as_array().cloned().unwrap_or_default();
    match conditions.iter_mut().find(|old| old["type"] == kind) {
        Some(old) => *old = condition,
        None => conditions.push(condition),
    }
    object.set("status.conditions", conditions);
}

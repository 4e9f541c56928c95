//! Between Cluster API's old conditions and the standard ones.

use plimsoll_core::condition::{DEGRADED, DELETING, PAUSED, PROGRESSING, READY, RETRYING};
use serde_json::{Value, json};

/// Fills in what a standard condition cannot do without.
pub(super) fn modernise(conditions: &mut [Value]) {
    for condition in conditions.iter_mut().filter_map(Value::as_object_mut) {
        condition.remove("severity");
        condition.entry("message").or_insert_with(|| json!(""));
        if !condition.get("reason").and_then(Value::as_str).is_some_and(is_word) {
            let holds = condition.get("status").is_some_and(|status| status == "True");
            let reason = if holds { READY } else { "NoReasonReported" };
            condition.insert("reason".into(), json!(reason));
        }
    }
}

/// Gives each condition that reports trouble a severity, which says how bad things are overall.
pub(super) fn antiquate(conditions: &mut [Value]) {
    let raised = |kind| conditions.iter().any(|it| it["type"] == kind && it["status"] == "True");
    let severity = match (raised(DEGRADED), raised(RETRYING)) {
        (true, _) => "Error",
        (false, true) => "Warning",
        (false, false) => "Info",
    };
    for condition in conditions {
        let false_is_good = [PROGRESSING, RETRYING, DEGRADED, DELETING, PAUSED]
            .iter()
            .any(|kind| condition["type"] == *kind);
        let is_trouble = condition["status"] == "False" && !false_is_good;
        let Some(condition) = condition.as_object_mut() else { continue };
        condition.retain(|name, value| name != "message" || *value != "");
        if is_trouble {
            condition.insert("severity".into(), json!(severity));
        }
    }
}

/// Whether a standard condition may have this reason.
fn is_word(reason: &str) -> bool {
    reason.starts_with(|first: char| first.is_ascii_alphabetic())
        && reason.chars().all(|it| it.is_ascii_alphanumeric() || "_,:".contains(it))
        && !reason.ends_with([',', ':'])
}

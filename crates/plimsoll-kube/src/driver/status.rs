//! The difference between two statuses: as a patch, and as events.

use plimsoll_core::condition::{self, DEGRADED, READY, RETRYING};
use plimsoll_core::{Condition, Truth};
use serde_json::{Map, Value};

use crate::Events;

/// The JSON merge patch from `old` to `new`, if they differ. It leaves alone what neither has,
/// such as fields that a newer release stored.
pub(super) fn patch(old: &Value, new: &Value) -> Option<Value> {
    let (Value::Object(old), Value::Object(new)) = (old, new) else {
        return (old != new).then(|| new.clone());
    };
    let removed = old.keys().filter(|key| !new.contains_key(*key));
    let mut changes: Map<_, _> = removed.map(|key| (key.clone(), Value::Null)).collect();
    for (key, value) in new {
        let change = patch(old.get(key).unwrap_or(&Value::Null), value);
        changes.extend(change.map(|change| (key.clone(), change)));
    }
    (!changes.is_empty()).then_some(Value::Object(changes))
}

/// Tells of each new cause of degradation, of recovery, and of becoming ready.
pub(super) fn announce(events: &Events, old: &[Condition], new: &[Condition]) {
    let raised = |conditions, kind| {
        condition::find(conditions, kind).filter(|condition| condition.status == Truth::True)
    };
    match (raised(old, DEGRADED), raised(new, DEGRADED)) {
        (Some(_), None) => events.normal("Recovered", "no longer degraded"),
        (old, Some(new)) if old.is_none_or(|old| old.message != new.message) => {
            events.warning(&new.reason, &new.message);
        }
        _ => {}
    }
    if raised(old, READY).is_none() && raised(new, READY).is_some() {
        events.normal("Ready", "ready");
    }
    if let (None, Some(retrying)) = (raised(old, RETRYING), raised(new, RETRYING)) {
        tracing::info!(cause = retrying.message, "retrying");
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_patch_holds_only_what_changed() {
        let old = json!({"same": 1, "gone": 2, "nested": {"same": 1, "gone": 2}, "list": [1, 2]});
        let new = json!({"same": 1, "nested": {"same": 1}, "list": [2], "added": {}});
        let expected = json!({"gone": null, "nested": {"gone": null}, "list": [2], "added": {}});
        assert_eq!(patch(&old, &new), Some(expected));
        assert_eq!(patch(&new, &new), None);
    }
}

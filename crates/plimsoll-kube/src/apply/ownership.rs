//! Who set which field of an object, as `metadata.managedFields` records it.
//!
//! Whoever changes or removes a field takes it from its owner. So an object is as we applied it
//! exactly while we own all that we sent, whatever the apiserver has defaulted or respelled.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{FieldsV1, ManagedFieldsEntry};
use serde_json::{Map, Value, json};

use crate::cache::FIELD_MANAGER;

/// Where `kubectl rollout restart` leaves its mark. Removing that would restart the pods again.
const POD_ANNOTATIONS: [&str; 4] = ["f:spec", "f:template", "f:metadata", "f:annotations"];

fn is_ours(entry: &ManagedFieldsEntry) -> bool {
    entry.manager.as_deref() == Some(FIELD_MANAGER) && entry.operation.as_deref() == Some("Apply")
}

/// Whether we still own every field of `wanted`.
pub(super) fn is_intact(entries: &[ManagedFieldsEntry], wanted: &Value) -> bool {
    let mut owned = entries.iter().filter(|it| is_ours(it)).filter_map(|it| it.fields_v1.as_ref());
    owned.any(|fields| owns_all(&fields.0, wanted))
}

/// Whether one manager's `fieldsV1` hold every field of `wanted`. Whoever changes or removes a
/// field takes it from its owner, so this shows drift without a look at any value.
pub fn owns_all(fields: &Value, wanted: &Value) -> bool {
    let mut wanted = wanted.clone();
    // Nobody owns what names an object.
    for (parent, names) in [("", ["apiVersion", "kind"]), ("/metadata", ["name", "namespace"])] {
        if let Some(Value::Object(fields)) = wanted.pointer_mut(parent) {
            fields.retain(|name, _| !names.contains(&name.as_str()));
        }
    }
    covers(fields, &wanted)
}

fn covers(owned: &Value, wanted: &Value) -> bool {
    let Some(members) = owned.as_object().filter(|members| !members.is_empty()) else {
        // A scalar, or a list or map that is owned whole.
        return true;
    };
    match wanted {
        Value::Object(fields) => fields.iter().all(|(name, value)| {
            members.get(&format!("f:{name}")).map_or(is_empty(value), |it| covers(it, value))
        }),
        Value::Array(items) => items.iter().all(|item| {
            members.iter().any(|(member, owned)| names(member, item) && covers(owned, item))
        }),
        _ => true,
    }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().all(is_empty),
        Value::Array(items) => items.is_empty(),
        other => other.is_null(),
    }
}

/// Whether `member`, such as `k:{"name":"a"}`, stands for this item of a list.
fn names(member: &str, item: &Value) -> bool {
    match member.split_once(':').map(|(form, text)| (form, serde_json::from_str(text))) {
        // A key that the item leaves out was defaulted.
        Some(("k", Ok(Value::Object(key)))) => {
            key.iter().all(|(name, value)| item.get(name).is_none_or(|it| it == value))
        }
        Some(("v", Ok(value))) => value == *item,
        _ => false,
    }
}

/// The entries with our share grown by all that `predecessors` set, and by all that anyone added
/// outside metadata and status; our next apply then removes what we do not want of it. `None` if
/// there is nothing to take.
pub(super) fn seize(
    entries: &[ManagedFieldsEntry],
    api_version: &str,
    predecessors: &[&str],
) -> Option<Vec<ManagedFieldsEntry>> {
    let (mut ours, mut others, mut changed) = (Map::new(), Vec::new(), false);
    for entry in entries {
        let mut fields = entry.fields_v1.clone().map_or(Value::Null, |fields| fields.0);
        let is_predecessor = entry.manager.as_deref().is_some_and(|it| predecessors.contains(&it));
        let mut left = json!({});
        if entry.api_version.as_deref() != Some(api_version) {
            left = fields.take();
        } else if !is_ours(entry) {
            carry(&mut fields, &mut left, &["f:status"]);
            if !is_predecessor {
                carry(&mut fields, &mut left, &["f:metadata"]);
                carry(&mut fields, &mut left, &POD_ANNOTATIONS);
            }
        }
        if let Value::Object(taken) = fields {
            changed |= !is_ours(entry) && !taken.is_empty();
            merge(&mut ours, taken);
        }
        if left != json!({}) {
            others.push(ManagedFieldsEntry { fields_v1: Some(FieldsV1(left)), ..entry.clone() });
        }
    }
    others.push(ManagedFieldsEntry {
        manager: Some(FIELD_MANAGER.into()),
        operation: Some("Apply".into()),
        api_version: Some(api_version.into()),
        fields_type: Some("FieldsV1".into()),
        fields_v1: Some(FieldsV1(ours.into())),
        ..ManagedFieldsEntry::default()
    });
    changed.then_some(others)
}

/// Moves the subtree at `path`, and drops the branches that this leaves bare.
fn carry(from: &mut Value, to: &mut Value, path: &[&str]) {
    fn take(from: &mut Value, path: &[&str]) -> Option<Value> {
        let ((first, rest), members) = (path.split_first()?, from.as_object_mut()?);
        if rest.is_empty() {
            return members.remove(*first);
        }
        let taken = take(members.get_mut(*first)?, rest)?;
        members.retain(|name, branch| name != first || *branch != json!({}));
        Some(taken)
    }
    if let Some(taken) = take(from, path) {
        *path.iter().fold(to, |node, name| &mut node[name]) = taken;
    }
}

fn merge(into: &mut Map<String, Value>, from: Map<String, Value>) {
    for (name, addition) in from {
        match (into.get_mut(&name), addition) {
            (Some(Value::Object(known)), Value::Object(addition)) => {
                // A leaf that gains branches says with a dot that it is still owned itself.
                if known.is_empty() != addition.is_empty() {
                    known.insert(".".into(), json!({}));
                }
                merge(known, addition);
            }
            (_, addition) => drop(into.insert(name, addition)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(manager: &str, fields: Value) -> ManagedFieldsEntry {
        let operation = if manager == FIELD_MANAGER { "Apply" } else { "Update" };
        let entry = json!({
            "manager": manager, "operation": operation, "apiVersion": "v1",
            "fieldsType": "FieldsV1", "fieldsV1": fields,
        });
        serde_json::from_value(entry).unwrap()
    }

    #[test]
    fn an_object_is_intact_while_we_own_all_that_we_sent() {
        let wanted = json!({
            "kind": "Service",
            "metadata": {"name": "a", "finalizers": ["x"]},
            "spec": {"ports": [{"port": 1, "name": "p"}], "selector": {"a": "b"}, "none": []},
        });
        let port = r#"k:{"port":1,"protocol":"TCP"}"#;
        let owned = json!({
            "f:metadata": {"f:finalizers": {"v:\"x\"": {}}},
            "f:spec": {"f:ports": {port: {".": {}, "f:name": {}, "f:port": {}}}, "f:selector": {}},
        });
        assert!(is_intact(&[entry(FIELD_MANAGER, owned.clone())], &wanted));
        assert!(!is_intact(&[entry("kubectl", owned.clone())], &wanted));
        for lost in [&["f:spec", "f:selector"][..], &["f:spec", "f:ports", port, "f:name"]] {
            let mut owned = owned.clone();
            carry(&mut owned, &mut json!({}), lost);
            assert!(!is_intact(&[entry(FIELD_MANAGER, owned)], &wanted), "{lost:?}");
        }
    }

    #[test]
    fn additions_are_seized_but_labels_and_restarts_are_left() {
        let left = json!({
            "f:metadata": {"f:labels": {"f:team": {}}},
            "f:spec": {"f:template": {"f:metadata": {"f:annotations": {"f:restartedAt": {}}}}},
        });
        let ours = entry(FIELD_MANAGER, json!({"f:spec": {"f:replicas": {}}}));
        assert_eq!(seize(&[ours.clone(), entry("user", left.clone())], "v1", &[]), None);

        let mut added = left.clone();
        added["f:spec"]["f:paused"] = json!({});
        let old = entry("old", json!({"f:metadata": {"f:annotations": {"f:hash": {}}}}));
        let grown = json!({
            "f:metadata": {"f:annotations": {"f:hash": {}}},
            "f:spec": {"f:replicas": {}, "f:paused": {}},
        });
        assert_eq!(
            seize(&[ours, entry("user", added), old], "v1", &["old"]),
            Some(vec![entry("user", left), entry(FIELD_MANAGER, grown)])
        );
    }
}

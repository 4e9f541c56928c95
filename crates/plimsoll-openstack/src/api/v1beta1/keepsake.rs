//! Keeps what only one version can express in an annotation, while an object is in the other.
//!
//! The annotation has CAPO's key and form, a copy of the object as it was, so that each program
//! reads the other's and Cluster API overlooks it. Unlike CAPO, we leave one only if something
//! would be lost, and take from it only that.

use serde_json::{Map, Value, json};

pub(super) const ANNOTATION: &str = "cluster.x-k8s.io/conversion-data";
/// Kubernetes' limit on all annotations together. Past it, the object could not even be read.
const MAX_ANNOTATION_BYTES: usize = 256 << 10;

/// Removes the annotation, and returns the copy in it unless that is of another version.
pub(super) fn take(object: &mut Value, api_version: &str) -> Option<Value> {
    let metadata = object.get_mut("metadata")?.as_object_mut()?;
    let annotations = metadata.get_mut("annotations")?.as_object_mut()?;
    let text = annotations.remove(ANNOTATION)?;
    if annotations.is_empty() {
        metadata.remove("annotations");
    }
    let copy: Value = serde_json::from_str(text.as_str()?).ok()?;
    copy.get("apiVersion").is_none_or(|version| version == api_version).then_some(copy)
}

/// Leaves on `converted` those sections of `original` that did not come back as `returned`.
pub(super) fn leave(converted: &mut Value, original: &Value, returned: &Value) {
    let lossy = ["spec", "status"].into_iter().filter(|name| original[name] != returned[name]);
    let mut copy: Map<_, _> = lossy.map(|name| (name.into(), original[name].clone())).collect();
    if copy.is_empty() {
        return;
    }
    copy.insert("apiVersion".into(), original["apiVersion"].clone());
    let text = Value::Object(copy).to_string();
    let Some(metadata) = converted.get_mut("metadata").and_then(Value::as_object_mut) else {
        return;
    };
    let others = metadata.get("annotations").and_then(Value::as_object).into_iter().flatten();
    let used: usize = others.map(|(key, text)| key.len() + text.as_str().map_or(0, str::len)).sum();
    if used + ANNOTATION.len() + text.len() <= MAX_ANNOTATION_BYTES
        && let Value::Object(all) = metadata.entry("annotations").or_insert_with(|| json!({}))
    {
        all.insert(ANNOTATION.into(), text.into());
    }
}

/// Gives `object` what `copy` lost on a round trip, which turned it into `worn`.
pub(super) fn restore(object: &mut Value, copy: &Value, worn: &Value) {
    if let Some(spec) = object.get_mut("spec") {
        restore_unchanged(spec, &copy["spec"], &worn["spec"]);
    }
    // A failure or a severity describes one status. It must not outlive any part of it.
    if let Some(status) = object.get_mut("status").filter(|status| **status == worn["status"]) {
        status.clone_from(&copy["status"]);
    }
}

fn restore_unchanged(value: &mut Value, copy: &Value, worn: &Value) {
    let (Value::Object(members), Value::Object(copy), Value::Object(worn)) = (value, copy, worn)
    else {
        return;
    };
    // The name beside a flavor's id is that flavor's name.
    let new_flavor = members.get("flavorID") != worn.get("flavorID");
    for (name, original) in copy {
        if members.get(name) == worn.get(name) && !(name == "flavor" && new_flavor) {
            members.insert(name.clone(), original.clone());
        } else if let Some((member, worn)) = members.get_mut(name).zip(worn.get(name)) {
            restore_unchanged(member, original, worn);
        }
    }
}

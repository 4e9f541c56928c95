//! The API version v1beta1, which has no types of its own.
//!
//! One table says how it differs from v1beta2. Both its schema and the conversion follow from
//! that, so a field that is added to v1beta2 exists in v1beta1 too, and converts.

mod conditions;
mod convert;
mod differences;
mod keepsake;
mod schema;
#[cfg(test)]
mod tests;

use serde_json::{Value, json};

use self::convert::Direction;
pub(super) use self::schema::{accept_old_objects, add_version};

const OLD: &str = "infrastructure.cluster.x-k8s.io/v1beta1";
const NEW: &str = "infrastructure.cluster.x-k8s.io/v1beta2";

/// Converts an object of one of the four kinds to `version`. Converting it back gives the
/// same object again.
///
/// Any content is accepted: the apiserver also sends fragments, and one object that failed here
/// would make every list of its kind fail.
pub(super) fn convert(mut object: Value, version: &str) -> Result<Value, String> {
    let api_version = &*format!("infrastructure.cluster.x-k8s.io/{version}");
    let direction = match (object["apiVersion"].as_str().unwrap_or_default(), api_version) {
        (from, to) if from == to => return Ok(object),
        (OLD, NEW) => Direction::Up,
        (NEW, OLD) => Direction::Down,
        (from, to) => return Err(format!("cannot convert from {from:?} to {to:?}")),
    };
    let kind = object["kind"].as_str().unwrap_or_default();
    let table = differences::of(kind).ok_or_else(|| format!("cannot convert a {kind:?}"))?;
    let there = |object: &Value| convert::apply(table, direction, object.clone());
    let back = |object: &Value| convert::apply(table, direction.reverse(), object.clone());

    let earlier = keepsake::take(&mut object, api_version);
    // No version differs in it, so it stays out of the copies.
    let metadata = object.as_object_mut().and_then(|members| members.remove("metadata"));
    let mut converted = there(&object);
    if let Some(earlier) = earlier {
        let mut restored = converted.clone();
        keepsake::restore(&mut restored, &earlier, &there(&back(&earlier)));
        // Whatever the annotation holds, it may add only what the other version cannot see.
        if back(&restored) == back(&converted) {
            converted = restored;
        }
    }
    let returned = back(&converted);
    if let Some(metadata) = metadata {
        converted["metadata"] = metadata;
    }
    keepsake::leave(&mut converted, &object, &returned);
    converted["apiVersion"] = json!(api_version);
    Ok(converted)
}

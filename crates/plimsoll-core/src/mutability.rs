//! Which fields of a spec may change, as one table per kind.
//!
//! ```
//! use plimsoll_core::mutability::{Field, Table};
//! use serde_json::json;
//!
//! const SERVER: Table = Table::new(&[
//!     Field::immutable("spec.ports", "ports are attached at boot"),
//!     Field::mutable("spec.ports[*].tags"),
//! ]);
//!
//! let old = json!({ "spec": { "ports": [{ "mac": "a" }] } });
//! let new = json!({ "spec": { "ports": [{ "mac": "b", "tags": ["blue"] }] } });
//! let refusals: Vec<_> = SERVER.refusals(&old, &new).iter().map(|it| it.to_string()).collect();
//! assert_eq!(refusals, ["spec.ports[0].mac: cannot be changed: ports are attached at boot"]);
//! ```
//!
//! Values are compared by meaning: unset, `null`, `""` and `[]` are the same. An empty object is
//! not, since its presence can turn a feature on. The exception is an object that only groups
//! fields, which is one that no entry covers.

use std::{collections::BTreeSet, fmt};

use serde_json::{Map, Value};

#[cfg(test)]
mod tests;

/// The class of every spec field of one kind.
///
/// An entry covers its field and all below it, save what a more specific entry covers. A field
/// that no entry covers cannot change.
#[derive(Clone, Copy, Debug)]
pub struct Table {
    fields: &'static [Field],
}

/// One entry of a [`Table`]. Its path starts with `spec`, and `[*]` stands for any item of a list.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    path: &'static str,
    class: Class,
    why: &'static str,
    exception: Option<fn(&Change) -> bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Class {
    Mutable,
    SetOnce,
    Immutable,
}

/// A change to the field of one entry, as its exception sees it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Change<'a> {
    /// The field before; null if it was unset.
    pub old: &'a Value,
    /// The field after; null if it is unset.
    pub new: &'a Value,
    /// The whole object before, with its status.
    pub old_object: &'a Value,
    /// The whole object after.
    pub new_object: &'a Value,
    /// The position that the path's last `[*]` stands for.
    pub index: Option<usize>,
}

/// A change that is not allowed. It displays as `field: reason`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Refusal {
    /// The exact field, such as `spec.ports[1].network.id`.
    pub field: String,
    /// What cannot be done to it, and why.
    pub reason: String,
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}", self.field, self.reason)
    }
}

impl Field {
    /// May change at any time.
    pub const fn mutable(path: &'static str) -> Self {
        Self { path, class: Class::Mutable, why: "", exception: None }
    }

    /// May go from unset to set, and is immutable from then on. `why` ends the refusal.
    pub const fn set_once(path: &'static str, why: &'static str) -> Self {
        Self { path, class: Class::SetOnce, why, exception: None }
    }

    /// May not be changed, added or removed. `why` ends the refusal.
    pub const fn immutable(path: &'static str, why: &'static str) -> Self {
        Self { path, class: Class::Immutable, why, exception: None }
    }

    /// Allows the changes for which `exception` is true. More specific entries still apply.
    #[must_use]
    pub const fn unless(self, exception: fn(&Change) -> bool) -> Self {
        Self { exception: Some(exception), ..self }
    }

    fn allows(&self, change: &Change) -> bool {
        self.class == Class::Mutable
            || (self.class == Class::SetOnce && change.old.is_null())
            || self.exception.is_some_and(|exception| exception(change))
    }
}

impl Table {
    /// The order of `fields` does not matter.
    pub const fn new(fields: &'static [Field]) -> Self {
        Self { fields }
    }

    /// The changes between the specs of two whole objects that are not allowed.
    pub fn refusals(&self, old_object: &Value, new_object: &Value) -> Vec<Refusal> {
        let (old, new) = (meaning(&old_object["spec"]), meaning(&new_object["spec"]));
        let change = Change { old, new, old_object, new_object, index: None };
        let mut refusals = Vec::new();
        self.compare("spec", "spec", change, Ruling::Uncovered, &mut refusals);
        refusals
    }

    /// The spec fields in a kind's OpenAPI schema that no entry covers. A test should want none.
    pub fn unclassified(&self, schema: &Value) -> Vec<String> {
        let mut paths = spec_paths(schema);
        paths.retain(|path| {
            !self.has_entries_below(path)
                && !self.fields.iter().any(|field| field.path == path || is_below(path, field.path))
        });
        paths
    }

    /// The entries that name no field of a kind's OpenAPI schema. A test should want none.
    pub fn unknown(&self, schema: &Value) -> Vec<String> {
        let paths = spec_paths(schema);
        let entries = self.fields.iter().map(|field| field.path.to_owned());
        entries.filter(|entry| !paths.contains(entry)).collect()
    }

    /// The paths of the mutable and set-once entries. A test should see each take effect.
    pub fn changeable(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.fields.iter().filter(|field| field.class != Class::Immutable).map(|field| field.path)
    }

    fn has_entries_below(&self, pattern: &str) -> bool {
        self.fields.iter().any(|field| is_below(field.path, pattern))
    }

    /// `pattern` is `path` with `[*]` for each index.
    fn compare(
        &self,
        pattern: &str,
        path: &str,
        change: Change,
        inherited: Ruling,
        refusals: &mut Vec<Refusal>,
    ) {
        let Change { old, new, .. } = change;
        if old == new {
            return;
        }
        let ruling = match self.fields.iter().find(|field| field.path == pattern) {
            Some(field) if field.allows(&change) => Ruling::Free,
            Some(field) => Ruling::Fixed(field.why),
            None => inherited,
        };
        let why_fixed = match ruling {
            Ruling::Fixed(why) => Some(why),
            _ if self.has_entries_below(pattern) => None,
            Ruling::Free => return,
            Ruling::Uncovered => Some("it is not known to be safe to change"),
        };
        if let (Some(why), Some(what)) = (why_fixed, difference(old, new)) {
            refusals.push(Refusal { field: path.into(), reason: format!("cannot {what}: {why}") });
            return;
        }

        let members = [old, new].into_iter().filter_map(Value::as_object).flat_map(Map::keys);
        for name in members.collect::<BTreeSet<_>>() {
            let change = Change { old: meaning(&old[name]), new: meaning(&new[name]), ..change };
            let (pattern, path) = (format!("{pattern}.{name}"), format!("{path}.{name}"));
            self.compare(&pattern, &path, change, ruling, refusals);
        }
        for index in 0..length(old).max(length(new)) {
            let (old, new) = (meaning(&old[index]), meaning(&new[index]));
            let change = Change { old, new, index: Some(index), ..change };
            let (pattern, path) = (format!("{pattern}[*]"), format!("{path}[{index}]"));
            self.compare(&pattern, &path, change, ruling, refusals);
        }
    }
}

/// What the nearest entry above a field decided about this update.
#[derive(Clone, Copy)]
enum Ruling {
    Uncovered,
    Free,
    Fixed(&'static str),
}

/// Null for every way of writing "unset".
fn meaning(value: &Value) -> &Value {
    match value {
        Value::String(text) if text.is_empty() => &Value::Null,
        Value::Array(items) if items.is_empty() => &Value::Null,
        _ => value,
    }
}

/// What happened to a value itself, or None if any difference lies in its members.
fn difference(old: &Value, new: &Value) -> Option<&'static str> {
    match (old, new) {
        (Value::Null, _) => Some("be added"),
        (_, Value::Null) => Some("be removed"),
        (Value::Object(_), Value::Object(_)) => None,
        (Value::Array(old), Value::Array(new)) => {
            (old.len() != new.len()).then_some("gain or lose items")
        }
        _ => Some("be changed"),
    }
}

fn length(value: &Value) -> usize {
    value.as_array().map_or(0, Vec::len)
}

fn is_below(path: &str, parent: &str) -> bool {
    path.strip_prefix(parent).is_some_and(|rest| rest.starts_with(['.', '[']))
}

fn spec_paths(schema: &Value) -> Vec<String> {
    fn collect(path: String, schema: &Value, paths: &mut Vec<String>) {
        paths.push(path.clone());
        for (name, member) in schema["properties"].as_object().into_iter().flatten() {
            collect(format!("{path}.{name}"), member, paths);
        }
        if let Some(items) = schema.get("items") {
            collect(format!("{path}[*]"), items, paths);
        }
    }
    let mut paths = Vec::new();
    collect("spec".into(), &schema["properties"]["spec"], &mut paths);
    paths
}

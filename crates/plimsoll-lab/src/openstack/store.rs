//! Resources, kept as the JSON documents that the APIs show.
//!
//! A key that starts with `_` is the simulator's own note and never leaves it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Network,
    Subnet,
    Port,
    Router,
    FloatingIp,
    SecurityGroup,
    Rule,
    Trunk,
    Flavor,
    ServerGroup,
    Server,
    Image,
    Volume,
    LoadBalancer,
    Listener,
    Pool,
    Member,
    Monitor,
}

/// The keys by which a call finds the few documents that concern it among a fleet's.
const INDEXED: [&str; 6] =
    ["network_id", "device_id", "device_owner", "port_id", "security_group_id", "_made_for"];

type Term = (Kind, &'static str, String);

fn terms(kind: Kind, doc: &Value) -> impl Iterator<Item = Term> {
    INDEXED.into_iter().filter_map(move |key| Some((kind, key, doc[key].as_str()?.to_owned())))
}

#[derive(Default)]
pub(super) struct Store {
    tables: BTreeMap<Kind, BTreeMap<String, Value>>,
    index: BTreeMap<Term, BTreeSet<String>>,
    inserted: u64,
}

impl Store {
    /// Adds a document and returns its id.
    pub(super) fn insert(&mut self, kind: Kind, mut doc: Value) -> String {
        self.inserted += 1;
        doc["_serial"] = self.inserted.into();
        let id = doc.id().to_owned();
        self.remove(kind, &id);
        self.put(kind, &id, doc);
        id
    }

    fn put(&mut self, kind: Kind, id: &str, doc: Value) {
        for term in terms(kind, &doc) {
            self.index.entry(term).or_default().insert(id.into());
        }
        self.tables.entry(kind).or_default().insert(id.into(), doc);
    }

    pub(super) fn get(&self, kind: Kind, id: &str) -> Option<&Value> {
        self.tables.get(&kind)?.get(id)
    }

    /// Overwrites keys of a document, if it still exists.
    pub(super) fn patch(&mut self, kind: Kind, id: &str, changes: Value) {
        if let Some(mut doc) = self.remove(kind, id) {
            doc.merge(changes);
            self.put(kind, id, doc);
        }
    }

    pub(super) fn remove(&mut self, kind: Kind, id: &str) -> Option<Value> {
        let doc = self.tables.get_mut(&kind)?.remove(id)?;
        for term in terms(kind, &doc) {
            if self.index.get_mut(&term).is_some_and(|ids| ids.remove(id) && ids.is_empty()) {
                self.index.remove(&term);
            }
        }
        Some(doc)
    }

    /// In order of id.
    pub(super) fn all(&self, kind: Kind) -> impl Iterator<Item = &Value> {
        self.tables.get(&kind).into_iter().flat_map(BTreeMap::values)
    }

    /// The documents whose `key` is `value`, in order of id.
    pub(super) fn with<'a>(
        &'a self,
        kind: Kind,
        key: &'a str,
        value: &'a str,
    ) -> impl Iterator<Item = &'a Value> {
        let indexed = INDEXED.into_iter().find(|indexed| *indexed == key);
        let ids = indexed.and_then(|key| self.index.get(&(kind, key, value.into())));
        let looked_up = ids.into_iter().flatten().filter_map(move |id| self.get(kind, id));
        let scanned = indexed.is_none().then(|| self.all(kind)).into_iter().flatten();
        looked_up.chain(scanned.filter(move |doc| doc[key] == value))
    }

    pub(super) fn ids_with(&self, kind: Kind, key: &str, value: &str) -> Vec<String> {
        self.with(kind, key, value).map(|doc| doc.id().to_owned()).collect()
    }

    pub(super) fn remove_with(&mut self, kind: Kind, key: &str, value: &str) {
        for id in self.ids_with(kind, key, value) {
            self.remove(kind, &id);
        }
    }
}

pub(super) fn oldest_first<'a>(docs: impl Iterator<Item = &'a Value>) -> Vec<&'a Value> {
    let mut docs: Vec<_> = docs.collect();
    docs.sort_by_cached_key(|doc| doc["_serial"].as_u64());
    docs
}

/// Forgiving access to a JSON object: what is missing reads as empty.
pub(super) trait Doc {
    fn text(&self, key: &str) -> &str;
    fn items(&self, key: &str) -> &[Value];
    fn keys(&self) -> impl Iterator<Item = &str>;
    fn merge(&mut self, changes: Value);
    fn unset(&mut self, key: &str);
    /// A copy without the simulator's notes.
    fn public(&self) -> Value;

    fn id(&self) -> &str {
        self.text("id")
    }

    /// The text under `key`, unless it is missing or empty.
    fn given(&self, key: &str) -> Option<&str> {
        Some(self.text(key)).filter(|text| !text.is_empty())
    }

    fn texts(&self, key: &str) -> impl Iterator<Item = &str> {
        self.items(key).iter().filter_map(Value::as_str)
    }
}

impl Doc for Value {
    fn text(&self, key: &str) -> &str {
        self[key].as_str().unwrap_or_default()
    }

    fn items(&self, key: &str) -> &[Value] {
        self[key].as_array().map_or(&[], Vec::as_slice)
    }

    fn keys(&self) -> impl Iterator<Item = &str> {
        self.as_object().into_iter().flat_map(|map| map.keys().map(String::as_str))
    }

    fn merge(&mut self, changes: Value) {
        if let (Value::Object(map), Value::Object(changes)) = (self, changes) {
            map.extend(changes);
        }
    }

    fn unset(&mut self, key: &str) {
        if let Value::Object(map) = self {
            map.remove(key);
        }
    }

    fn public(&self) -> Value {
        let shown = self.keys().filter(|key| !key.starts_with('_'));
        shown.map(|key| (key, self[key].clone())).collect()
    }
}

/// `defaults` with `given` laid over them.
pub(super) fn overlay(mut defaults: Value, given: Value) -> Value {
    defaults.merge(given);
    defaults
}

/// A number, which the APIs also take as a string.
pub(super) fn integer(value: &Value) -> Option<i64> {
    value.as_i64().or_else(|| value.as_str()?.parse().ok())
}

/// A value as it is written in a query or a message.
pub(super) fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

pub(super) fn hex_id() -> String {
    format!("{:032x}", fastrand::u128(..))
}

pub(super) fn uuid() -> String {
    let hex = hex_id();
    format!("{}-{}-4{}-a{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..])
}

pub(super) fn is_uuid(text: &str) -> bool {
    let mut digits = text.chars().filter(|c| *c != '-');
    digits.clone().count() == 32 && digits.all(|c| c.is_ascii_hexdigit())
}

/// The time as Neutron, Nova and Glance write it.
pub(super) fn now() -> String {
    format!("{}Z", now_without_zone())
}

/// The time as Cinder and Octavia write it.
pub(super) fn now_without_zone() -> String {
    jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%S").to_string()
}

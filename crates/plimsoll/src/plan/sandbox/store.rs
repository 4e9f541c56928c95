//! The sandbox's objects, with the little of an apiserver's bookkeeping that operators count on.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use plimsoll_kube::rehearsal::Subject;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::plan::kinds::{Kind, Kinds};
use crate::plan::object::{Object, subject};

pub(crate) struct Store {
    kinds: Arc<Kinds>,
    objects: BTreeMap<Subject, Value>,
    /// The last version of what was deleted.
    gone: BTreeMap<Subject, Value>,
    version: u64,
    watches: Vec<(Range, mpsc::UnboundedSender<String>)>,
}

/// A kind, in one namespace or in all.
#[derive(Clone)]
pub(super) struct Range {
    pub kind: String,
    pub namespace: Option<String>,
}

impl Range {
    pub(super) fn holds(&self, object: &Value) -> bool {
        let namespace = object.text("/metadata/namespace");
        object["kind"] == self.kind && self.namespace.as_ref().is_none_or(|it| it == namespace)
    }
}

fn event(change: &str, object: &Value) -> String {
    format!("{}\n", json!({"type": change, "object": object}))
}

fn version(object: &Value) -> u64 {
    object.text("/metadata/resourceVersion").parse().unwrap_or_default()
}

fn of_kind<'a>(
    objects: &'a BTreeMap<Subject, Value>,
    kind: &str,
) -> impl Iterator<Item = &'a Value> {
    let from_its_first = objects.range(subject(kind, "", "")..);
    from_its_first.take_while(move |(it, _)| it.kind == kind).map(|(_, object)| object)
}

impl Store {
    pub(crate) fn new(kinds: Arc<Kinds>) -> Self {
        let (objects, gone, watches) = Default::default();
        Self { kinds, objects, gone, version: 1, watches }
    }

    pub(crate) fn kinds(&self) -> Arc<Kinds> {
        Arc::clone(&self.kinds)
    }

    /// Grows with every change.
    pub(crate) fn version(&self) -> u64 {
        self.version
    }

    pub(crate) fn get(&self, subject: &Subject) -> Option<&Value> {
        self.objects.get(subject)
    }

    /// The object, even if it has been deleted.
    pub(crate) fn recall(&self, subject: &Subject) -> Option<&Value> {
        self.get(subject).or(self.gone.get(subject))
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Value> {
        self.objects.values()
    }

    pub(crate) fn of_kind(&self, kind: &str) -> impl Iterator<Item = &Value> {
        of_kind(&self.objects, kind)
    }

    /// The same, with those that have been deleted.
    pub(crate) fn recall_kind(&self, kind: &str) -> impl Iterator<Item = &Value> {
        self.of_kind(kind).chain(of_kind(&self.gone, kind))
    }

    /// Whether an operator keeps something in the cloud for this object.
    pub(crate) fn is_examined(&self, object: &Value) -> bool {
        let kind = object.text("/kind");
        self.kinds.provider(kind).is_some()
            && !kind.ends_with("Template")
            && !kind.ends_with("Identity")
    }

    /// Creates or replaces an object, and returns it as stored.
    pub(crate) fn put(&mut self, mut object: Value) -> Value {
        let subject = object.subject();
        match self.objects.get(&subject) {
            Some(old) if *old == object => return object,
            Some(old) => {
                let is_edited =
                    old["spec"] != object["spec"] || old.is_deleting() != object.is_deleting();
                let generation = old["metadata"]["generation"].as_i64().unwrap_or_default();
                object
                    .set(&["metadata", "generation"], generation.saturating_add(is_edited.into()));
            }
            None => {
                let uid = format!("00000000-0000-4000-8000-{:012x}", self.version);
                let now = Timestamp::now().to_string();
                let first = [
                    ("uid", json!(uid)),
                    ("generation", json!(1)),
                    ("creationTimestamp", json!(now)),
                ];
                for (field, value) in first {
                    if object["metadata"][field].is_null() {
                        object.set(&["metadata", field], value);
                    }
                }
            }
        }
        // Cluster API's own finalizers are imagined, so `remove` says when its objects go.
        let lingers = self.kinds.named(&subject.kind).is_some_and(Kind::is_cluster_apis);
        let goes =
            object.is_deleting() && object.list("/metadata/finalizers").is_empty() && !lingers;
        self.record(object, goes)
    }

    pub(crate) fn edit(&mut self, subject: &Subject, change: impl FnOnce(&mut Value)) {
        if let Some(mut object) = self.get(subject).cloned() {
            change(&mut object);
            self.put(object);
        }
    }

    /// Asks for a deletion, which finalizers hold up.
    pub(crate) fn delete(&mut self, subject: &Subject) {
        if self.get(subject).is_some_and(|it| !it.is_deleting()) {
            let now = Timestamp::now().to_string();
            self.edit(subject, |it| it.set(&["metadata", "deletionTimestamp"], now));
        }
    }

    /// Ends a deletion.
    pub(crate) fn remove(&mut self, subject: &Subject) {
        if let Some(object) = self.get(subject).cloned() {
            self.record(object, true);
        }
    }

    fn record(&mut self, mut object: Value, goes: bool) -> Value {
        self.version += 1;
        object.set(&["metadata", "resourceVersion"], self.version.to_string());
        for (_, watch) in self.watches.iter().filter(|(range, _)| range.holds(&object)) {
            let _ = watch.send(event(if goes { "DELETED" } else { "MODIFIED" }, &object));
        }
        let (from, to) = match goes {
            true => (&mut self.objects, &mut self.gone),
            false => (&mut self.gone, &mut self.objects),
        };
        from.remove(&object.subject());
        to.insert(object.subject(), object.clone());
        object
    }

    /// The lines of a watch, from just after the version `since`.
    pub(super) fn watch(&mut self, range: Range, since: u64) -> mpsc::UnboundedReceiver<String> {
        let (sender, receiver) = mpsc::unbounded_channel();
        let present = self.objects.values().map(|it| ("MODIFIED", it));
        let mut missed: Vec<_> =
            present.chain(self.gone.values().map(|it| ("DELETED", it))).collect();
        missed.retain(|(_, it)| range.holds(it) && version(it) > since);
        missed.sort_by_key(|(_, it)| version(it));
        missed.into_iter().for_each(|(change, it)| drop(sender.send(event(change, it))));
        self.watches.push((range, sender));
        receiver
    }
}

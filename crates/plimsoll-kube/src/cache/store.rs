//! The newest known version of each object, from the watch and from our own writes.
//!
//! A watch lags. Because replies to our writes are stored too, and nothing older replaces them,
//! a pass never sees an object as it was before the previous pass changed it.

use std::collections::{BTreeMap, HashMap, HashSet};

use kube::api::ObjectMeta;
use plimsoll_core::Outcome;
use serde_json::Value;
use tokio::sync::mpsc::UnboundedSender;

use super::stored::{Cached, Key, Stored};
use crate::inputs::Readers;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Topic {
    Object(Key),
    /// Arrivals and departures among the objects of a namespace that share a group label's value.
    Group(Key),
    /// Arrivals, departures and spec changes in a namespace.
    Namespace(String),
    /// Arrivals and departures anywhere.
    Everywhere,
    /// Whether the kind is served at all.
    Installation,
}

pub(super) struct Entry<K> {
    pub object: Stored<K>,
    /// The steps that the last pass left unfinished, and the generation that it examined.
    pub unfinished: Option<(i64, Vec<Outcome>)>,
    /// Known to be deleted. It stays until the watch agrees, to keep older versions out.
    gone: bool,
}

pub(super) struct Store<K> {
    entries: BTreeMap<Key, Entry<K>>,
    pub readers: Readers<Topic>,
    pub installed: bool,
    pub driver: Option<UnboundedSender<Key>>,
    group_label: Option<&'static str>,
    /// The newest version that the watch has delivered.
    watched_to: u128,
    /// During a list: the keys that it, or a write of ours, has not confirmed yet.
    unconfirmed: HashSet<Key>,
    /// The objects whose events are held back, each with the newest so far.
    held: HashMap<Key, Option<Stored<K>>>,
}

impl<K: Cached> Store<K> {
    pub(super) fn new(group_label: Option<&'static str>) -> Self {
        Self {
            entries: BTreeMap::new(),
            readers: Readers::default(),
            installed: false,
            driver: None,
            group_label,
            watched_to: 0,
            unconfirmed: HashSet::new(),
            held: HashMap::new(),
        }
    }

    pub(super) fn get(&mut self, key: &Key) -> Option<&mut Entry<K>> {
        self.entries.get_mut(key).filter(|entry| !entry.gone)
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &Key> {
        self.entries.keys()
    }

    pub(super) fn everywhere(&self) -> impl Iterator<Item = &Stored<K>> {
        self.entries.values().filter(|entry| !entry.gone).map(|entry| &entry.object)
    }

    pub(super) fn in_namespace(&self, namespace: &str) -> impl Iterator<Item = &Stored<K>> {
        let from_its_first = self.entries.range(Key::new(namespace, "")..);
        let entries = from_its_first.take_while(move |(key, _)| key.namespace == namespace);
        entries.filter(|(_, entry)| !entry.gone).map(|(_, entry)| &entry.object)
    }

    pub(super) fn group_of(&self, meta: &ObjectMeta) -> Option<Key> {
        Some(Key::beside(meta, meta.labels.as_ref()?.get(self.group_label?)?))
    }

    pub(super) fn set_installed(&mut self, installed: bool) {
        if std::mem::replace(&mut self.installed, installed) != installed {
            self.readers.wake(&Topic::Installation);
        }
    }

    pub(super) fn list_begins(&mut self) {
        self.unconfirmed = self.entries.keys().cloned().collect();
        self.held.values_mut().for_each(|held| *held = None);
        // A restored etcd counts from an earlier version.
        self.watched_to = 0;
    }

    /// A list is read from etcd, so it is the truth for all that we have not written meanwhile.
    pub(super) fn listed(&mut self, object: Stored<K>) {
        if self.unconfirmed.contains(&Key::of(object.meta())) {
            self.replace(object);
        } else {
            self.put(object);
        }
    }

    pub(super) fn list_ends(&mut self) {
        for key in std::mem::take(&mut self.unconfirmed) {
            self.remove(&key);
        }
    }

    /// Most events repeat the reply to a write of ours, and need not be decoded again.
    pub(super) fn echoed_by(&mut self, object: &Value) -> Option<Stored<K>> {
        let text = |field| object["metadata"][field].as_str();
        let key = Key::new(text("namespace").unwrap_or_default(), text("name")?);
        let is_being_listed = self.unconfirmed.contains(&key);
        let known = &self.get(&key).filter(|_| !is_being_listed)?.object;
        (known.meta().resource_version.as_deref()? == text("resourceVersion")?)
            .then(|| known.clone())
    }

    pub(super) fn watched(&mut self, object: Stored<K>) {
        self.watched_to = object.version();
        match self.held.get_mut(&Key::of(object.meta())) {
            Some(held) => *held = Some(object),
            None => self.put(object),
        }
    }

    pub(super) fn hold(&mut self, key: Key) {
        self.held.entry(key).or_default();
    }

    pub(super) fn release(&mut self, key: &Key) {
        if let Some(object) = self.held.remove(key).flatten() {
            self.put(object);
        }
    }

    pub(super) fn watched_deletion(&mut self, object: &Stored<K>) {
        self.watched_to = object.version();
        let key = Key::of(object.meta());
        self.held.entry(key.clone()).and_modify(|held| *held = None);
        if self.entries.get(&key).is_some_and(|it| it.object.meta().uid == object.meta().uid) {
            self.remove(&key);
        }
    }

    /// Takes the apiserver's reply to a read or write of ours.
    pub(super) fn replied(&mut self, object: Stored<K>) {
        let meta = object.meta();
        let unheld = meta.finalizers.as_ref().is_none_or(Vec::is_empty);
        if unheld && meta.deletion_timestamp.is_some() {
            self.found_gone(meta);
        } else if object.version() > self.watched_to {
            // Otherwise the watch has been there already, and may since have seen it deleted.
            self.put(object);
        }
    }

    pub(super) fn found_gone(&mut self, meta: &ObjectMeta) {
        let key = Key::of(meta);
        if let Some(entry) = self.get(&key).filter(|it| it.object.meta().uid == meta.uid) {
            entry.gone = true;
            let object = entry.object.clone();
            self.announce(&key, Some(&object), None);
        }
    }

    fn put(&mut self, object: Stored<K>) {
        let is_news = self.entries.get(&Key::of(object.meta())).is_none_or(|known| {
            let buried = known.gone && known.object.meta().uid == object.meta().uid;
            !buried && (object.version() == 0 || object.version() > known.object.version())
        });
        if is_news {
            self.replace(object);
        }
    }

    fn replace(&mut self, object: Stored<K>) {
        let key = Key::of(object.meta());
        self.unconfirmed.remove(&key);
        let old = self.entries.remove(&key).filter(|old| !old.gone);
        let (old, unfinished) = old.map_or((None, None), |it| (Some(it.object), it.unfinished));
        let same = old.as_ref().is_some_and(|old| old.meta().uid == object.meta().uid);
        self.announce(&key, old.as_ref(), Some(&object));
        let unfinished = unfinished.filter(|_| same);
        self.entries.insert(key, Entry { object, unfinished, gone: false });
    }

    fn remove(&mut self, key: &Key) {
        if let Some(entry) = self.entries.remove(key).filter(|entry| !entry.gone) {
            self.announce(key, Some(&entry.object), None);
        }
    }

    fn announce(&mut self, key: &Key, old: Option<&Stored<K>>, new: Option<&Stored<K>>) {
        if let Some(driver) = &self.driver {
            // The driver stops listening only when the process ends.
            let _ = driver.send(key.clone());
        }
        if old.zip(new).is_some_and(|(old, new)| new.means_the_same_as(old)) {
            return;
        }
        self.readers.wake(&Topic::Object(key.clone()));
        let [old, new] = [old, new].map(|object| object.map(Stored::meta));
        if old.is_some() != new.is_some() {
            self.readers.wake(&Topic::Everywhere);
        }
        let edition = |meta: &ObjectMeta| (meta.uid.clone(), meta.generation);
        if old.map(edition) != new.map(edition) {
            self.readers.wake(&Topic::Namespace(key.namespace.clone()));
        }
        let groups = [old, new].map(|meta| self.group_of(meta?));
        if groups[0] != groups[1] {
            groups.into_iter().flatten().for_each(|group| self.readers.wake(&Topic::Group(group)));
        }
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;
    use serde_json::json;

    use super::*;

    fn object(uid: &str, version: u32) -> Stored<ConfigMap> {
        let meta = json!({"name": "a", "uid": uid, "resourceVersion": version.to_string()});
        serde_json::from_value(json!({ "metadata": meta })).unwrap()
    }

    fn version(store: &mut Store<ConfigMap>) -> Option<u128> {
        store.get(&Key::new("", "a")).map(|entry| entry.object.version())
    }

    #[test]
    fn a_late_event_does_not_undo_our_write() {
        let mut store = Store::new(None);
        store.replied(object("one", 10));
        store.watched(object("one", 9));
        assert_eq!(version(&mut store), Some(10));
    }

    #[test]
    fn neither_a_late_event_nor_a_late_reply_revives_a_deleted_object() {
        let mut store = Store::new(None);
        store.watched(object("one", 1));
        store.found_gone(object("one", 1).meta());
        store.watched(object("one", 2));
        assert_eq!(version(&mut store), None);
        store.watched_deletion(&object("one", 4));
        store.replied(object("one", 3));
        assert_eq!(version(&mut store), None);
    }

    #[test]
    fn only_an_event_for_the_very_version_that_is_known_is_an_echo() {
        let event = |version: &str| json!({"metadata": {"name": "a", "resourceVersion": version}});
        let mut store = Store::new(None);
        store.replied(object("one", 10));
        assert_eq!(store.echoed_by(&event("10")), Some(object("one", 10)));
        assert_eq!(store.echoed_by(&event("11")), None);
        store.list_begins();
        assert_eq!(store.echoed_by(&event("10")), None);
    }

    #[test]
    fn a_held_event_shows_once_released_unless_the_object_has_gone_since() {
        let nothing: fn(&mut Store<ConfigMap>) = |_| {};
        let deletion: fn(&mut Store<ConfigMap>) = |it| it.watched_deletion(&object("one", 3));
        let empty_list: fn(&mut Store<ConfigMap>) = |store| {
            store.list_begins();
            store.list_ends();
        };
        for (meanwhile, expected) in [(nothing, Some(2)), (deletion, None), (empty_list, None)] {
            let (mut store, key) = (Store::new(None), Key::new("", "a"));
            store.watched(object("one", 1));
            store.hold(key.clone());
            store.watched(object("one", 2));
            assert_eq!(version(&mut store), Some(1));
            meanwhile(&mut store);
            store.release(&key);
            assert_eq!(version(&mut store), expected);
        }
    }

    #[test]
    fn a_late_deletion_spares_the_namesake_that_we_made() {
        let mut store = Store::new(None);
        store.watched(object("one", 1));
        store.replied(object("two", 3));
        store.watched_deletion(&object("one", 2));
        assert_eq!(version(&mut store), Some(3));
    }

    #[test]
    fn a_list_replaces_all_but_what_we_wrote_during_it() {
        let mut store = Store::new(None);
        store.watched(object("one", 50));
        store.list_begins();
        store.listed(object("one", 5));
        store.list_ends();
        assert_eq!(version(&mut store), Some(5));
        store.list_begins();
        store.replied(object("one", 7));
        store.listed(object("one", 6));
        store.list_ends();
        assert_eq!(version(&mut store), Some(7));
        store.list_begins();
        store.list_ends();
        assert_eq!(version(&mut store), None);
    }
}

//! One watch per kind, shared by every controller of an operator.

mod feed;
mod foreign;
mod store;
mod stored;
mod write;

use std::pin::pin;
use std::sync::Arc;

use futures::{Stream, StreamExt};
use kube::Client;
use kube::api::{ApiResource, ObjectMeta};
use kube::runtime::watcher;
use parking_lot::Mutex;
use plimsoll_core::{Failure, Impact, Outcome};
use tokio::sync::{SetOnce, mpsc};

use crate::{Error, Inputs, Runtime};
pub(crate) use feed::feed;
use store::{Store, Topic};
pub(crate) use stored::Stored;
pub use stored::{Cached, Key, Kind};
pub(crate) use write::{FIELD_MANAGER, Refusal, Unwritten, failure};

/// The objects of one kind. Clones share one store, which [`Cache::watch`] fills.
pub struct Cache<K>(Arc<Shared<K>>);

struct Shared<K> {
    client: Client,
    resource: ApiResource,
    scope: Scope,
    store: Mutex<Store<K>>,
    filled: SetOnce<()>,
}

/// Which objects of a kind are watched.
#[doc(hidden)]
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Scope {
    pub namespace: Option<String>,
    pub name: Option<String>,
    /// A label selector.
    pub labels: Option<String>,
    /// The rest of each object is then never sent.
    pub metadata_only: bool,
}

impl<K> Clone for Cache<K> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<K: Kind> Cache<K> {
    /// A cache that is empty until [`Cache::watch`] is polled. It obeys `--namespace`.
    ///
    /// Objects with the same value for `group_label` form a group; see [`Cache::group`].
    pub fn new(runtime: &Runtime, group_label: Option<&'static str>) -> Self {
        let scope = Scope { namespace: runtime.settings.namespace.clone(), ..Scope::default() };
        Self::scoped(runtime, ApiResource::erase::<K>(&()), scope, group_label)
    }

    /// Only the object called `name`, of a kind that has no namespace.
    #[doc(hidden)]
    pub fn singleton(runtime: &Runtime, name: &str) -> Self {
        let scope = Scope { name: Some(name.into()), ..Scope::default() };
        Self::scoped(runtime, ApiResource::erase::<K>(&()), scope, None)
    }
}

impl<K: Cached> Cache<K> {
    pub(crate) fn scoped(
        runtime: &Runtime,
        resource: ApiResource,
        scope: Scope,
        group_label: Option<&'static str>,
    ) -> Self {
        Self::through(runtime.client.clone(), resource, scope, group_label)
    }

    /// The objects of a kind that is named at run time, in whichever cluster `client` leads to.
    #[doc(hidden)]
    pub fn through(
        client: Client,
        resource: ApiResource,
        scope: Scope,
        group_label: Option<&'static str>,
    ) -> Self {
        Self(Arc::new(Shared {
            client,
            resource,
            scope,
            store: Mutex::new(Store::new(group_label)),
            filled: SetOnce::new(),
        }))
    }

    fn events(&self) -> impl Stream<Item = watcher::Result<watcher::Event<Stored<K>>>> + Send {
        let Shared { client, resource, scope, store, .. } = &*self.0;
        let decode = |object| {
            let known = store.lock().echoed_by(&object);
            known.map_or_else(|| Stored::decode(object), Ok)
        };
        feed(client, resource, scope, Stored::<K>::keeps_managed_fields(), decode)
    }

    fn record(&self, event: watcher::Event<Stored<K>>) {
        let mut store = self.0.store.lock();
        match event {
            watcher::Event::Init => store.list_begins(),
            watcher::Event::InitApply(object) => store.listed(object),
            watcher::Event::InitDone => {
                store.list_ends();
                store.set_installed(true);
                let _ = self.0.filled.set(());
            }
            watcher::Event::Apply(object) => store.watched(object),
            watcher::Event::Delete(object) => store.watched_deletion(&object),
        }
    }

    /// Keeps the cache current for as long as it is polled. It returns only if we may not list
    /// the kind at all. A kind that is not installed has no objects.
    pub async fn watch(&self) -> Error {
        let mut events = pin!(self.events());
        let mut last_problem = String::new();
        while let Some(event) = events.next().await {
            match event {
                Ok(event) => {
                    if matches!(event, watcher::Event::InitDone) {
                        last_problem.clear();
                    }
                    self.record(event);
                }
                Err(error) => {
                    let kind = &self.0.resource.kind;
                    match refusal(&error) {
                        Some(status) if status.is_not_found() => {
                            self.0.store.lock().set_installed(false);
                            let _ = self.0.filled.set(());
                        }
                        Some(status) if status.is_forbidden() && !self.0.filled.initialized() => {
                            return lacks_rights(&status.message);
                        }
                        _ => {}
                    }
                    if std::mem::replace(&mut last_problem, watch_problem(&error)) != last_problem {
                        tracing::warn!(%kind, error = last_problem, "cannot watch; will try again");
                    }
                }
            }
        }
        Error::new(format!("the watch on {} ended", self.0.resource.plural))
    }

    /// Resolves once the first list is in.
    pub async fn filled(&self) {
        self.0.filled.wait().await;
    }

    /// Whether the cluster serves the kind. The reader is woken when it begins to.
    #[doc(hidden)]
    pub fn is_installed(&self, inputs: &Inputs) -> bool {
        let mut store = self.0.store.lock();
        store.readers.add(Topic::Installation, inputs);
        store.installed
    }

    /// One object. It fails if the object exists but cannot be decoded.
    pub fn get(&self, inputs: &Inputs, key: &Key) -> Result<Option<Arc<K>>, Failure> {
        let mut store = self.0.store.lock();
        store.readers.add(Topic::Object(key.clone()), inputs);
        store.get(key).map(|entry| self.readable(entry.object.clone())).transpose()
    }

    /// Every object of a namespace. The reader is woken by arrivals, departures and new specs.
    pub fn all(&self, inputs: &Inputs, namespace: &str) -> Result<Vec<Arc<K>>, Failure> {
        let mut store = self.0.store.lock();
        store.readers.add(Topic::Namespace(namespace.into()), inputs);
        store.in_namespace(namespace).cloned().map(|it| self.readable(it)).collect()
    }

    /// Every object that can be decoded, in every namespace. No change to them wakes the caller.
    #[doc(hidden)]
    pub fn snapshot(&self) -> Vec<Arc<K>> {
        self.everything().into_iter().filter_map(|object| self.readable(object).ok()).collect()
    }

    /// The same, in one namespace.
    #[doc(hidden)]
    pub fn snapshot_of(&self, namespace: &str) -> Vec<Arc<K>> {
        let store = self.0.store.lock();
        store.in_namespace(namespace).filter_map(|it| self.readable(it.clone()).ok()).collect()
    }

    pub(crate) fn everything(&self) -> Vec<Stored<K>> {
        self.0.store.lock().everywhere().cloned().collect()
    }

    /// Every key. The reader is woken by arrivals and departures.
    #[doc(hidden)]
    pub fn keys(&self, inputs: &Inputs) -> Vec<Key> {
        let mut store = self.0.store.lock();
        store.readers.add(Topic::Everywhere, inputs);
        store.everywhere().map(|object| Key::of(object.meta())).collect()
    }

    /// The names in a group, which is keyed by namespace and label value.
    pub fn group(&self, inputs: &Inputs, group: &Key) -> Vec<String> {
        self.follow_group(inputs, group);
        let store = self.0.store.lock();
        let members = store.in_namespace(&group.namespace).map(Stored::meta);
        let members = members.filter(|meta| store.group_of(meta).as_ref() == Some(group));
        members.filter_map(|meta| meta.name.clone()).collect()
    }

    /// Wakes the reader when an object joins or leaves a group.
    pub fn follow_group(&self, inputs: &Inputs, group: &Key) {
        self.0.store.lock().readers.add(Topic::Group(group.clone()), inputs);
    }

    /// The steps that this process's last pass over an object left unfinished: none if it is
    /// settled. `None` until a pass has examined its current generation.
    ///
    /// An owner reports these as its own, so that the two statuses cannot contradict each other.
    pub fn unfinished(&self, inputs: &Inputs, object: &K) -> Option<Vec<Outcome>> {
        let (key, mut store) = (Key::of(object.meta()), self.0.store.lock());
        store.readers.add(Topic::Object(key.clone()), inputs);
        // The facts in an older version may not be those that the pass found.
        let same_version =
            |meta: &ObjectMeta| meta.resource_version == object.meta().resource_version;
        let (generation, outcomes) =
            store.get(&key).filter(|it| same_version(it.object.meta()))?.unfinished.clone()?;
        (Some(generation) == object.meta().generation).then_some(outcomes)
    }

    /// Keeps an object's events out until the result is dropped. A status write's event can come
    /// before its reply, and an owner would then pair the new facts with the old outcomes.
    pub(crate) fn hold_events(&self, meta: &ObjectMeta) -> impl Drop {
        struct Hold<'a, K: Cached>(&'a Cache<K>, Key);
        impl<K: Cached> Drop for Hold<'_, K> {
            fn drop(&mut self) {
                self.0.0.store.lock().release(&self.1);
            }
        }
        self.0.store.lock().hold(Key::of(meta));
        Hold(self, Key::of(meta))
    }

    pub(crate) fn publish(&self, meta: &ObjectMeta, unfinished: Vec<Outcome>) {
        let (key, mut store) = (Key::of(meta), self.0.store.lock());
        let new = Some((meta.generation.unwrap_or_default(), unfinished));
        let entry = store.get(&key).filter(|entry| entry.object.meta().uid == meta.uid);
        if let Some(entry) = entry.filter(|entry| entry.unfinished != new) {
            entry.unfinished = new;
            store.readers.wake(&Topic::Object(key));
        }
    }

    pub(crate) fn stored(&self, key: &Key) -> Option<Stored<K>> {
        self.0.store.lock().get(key).map(|entry| entry.object.clone())
    }

    /// The keys of all present objects, then the key of each that changes. For the one driver.
    pub(crate) fn changes(&self) -> mpsc::UnboundedReceiver<Key> {
        let (sender, receiver) = mpsc::unbounded_channel();
        let mut store = self.0.store.lock();
        store.keys().for_each(|key| drop(sender.send(key.clone())));
        store.driver = Some(sender);
        receiver
    }

    fn readable(&self, object: Stored<K>) -> Result<Arc<K>, Failure> {
        match object {
            Stored::Readable(object) => Ok(object),
            Stored::Unreadable(object) => {
                Err(unreadable(&self.0.resource.kind, &object.metadata, &object.problem))
            }
        }
    }
}

pub(crate) fn unreadable(kind: &str, meta: &ObjectMeta, problem: &str) -> Failure {
    let message = format!("{kind} {} cannot be read: {problem}", Key::of(meta));
    Failure::permanent("Unreadable", message).with_impact(Impact::Unseen)
}

/// The apiserver's answer, if it refused the list that begins a watch.
pub(crate) fn refusal(error: &watcher::Error) -> Option<&kube::core::Status> {
    match error {
        watcher::Error::InitialListFailed(kube::Error::Api(status)) => Some(status),
        _ => None,
    }
}

/// Why a watch broke, without the dump that kube makes of the apiserver's answer.
pub(crate) fn watch_problem(error: &watcher::Error) -> String {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    match error {
        InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => {
            crate::error::cause(error)
        }
        WatchError(status) => status.message.clone(),
        other => other.to_string(),
    }
}

pub(crate) fn lacks_rights(message: &str) -> Error {
    Error::new(format!("{message}; apply the RBAC that `plimsoll manifests` prints"))
}

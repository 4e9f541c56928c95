//! Bulky objects: read on demand, and watched by metadata alone.
//!
//! One that nobody reads costs no memory, and its content never reaches this process.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures::StreamExt;
use kube::api::{ApiResource, ObjectMeta};
use kube::core::NamespaceResourceScope;
use kube::runtime::watcher;
use kube::{Api, Client, Resource};
use parking_lot::Mutex;
use plimsoll_core::Failure;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::OnceCell;

use crate::cache::{failure, feed, lacks_rights, refusal};
use crate::inputs::Readers;
use crate::{Error, Inputs, Key, Kind, Runtime, Scope};

/// The ConfigMaps or the Secrets of a namespace, or of all. They come without their labels and
/// annotations, among which kubectl keeps a copy of the content.
pub struct Contents<K> {
    client: Client,
    namespace: Option<String>,
    state: Mutex<State<K>>,
}

struct State<K> {
    read: HashMap<Key, Arc<OnceCell<Option<Arc<K>>>>>,
    readers: Readers<Key>,
}

/// What the watch saw.
#[derive(Debug)]
pub(crate) enum Seen {
    /// Every object that still exists follows.
    ListBegins,
    Present(ObjectMeta),
    Gone(ObjectMeta),
}

impl<K: Kind + Resource<Scope = NamespaceResourceScope>> Contents<K> {
    pub fn new(runtime: &Runtime, namespace: Option<&str>) -> Self {
        Self {
            client: runtime.client.clone(),
            namespace: namespace.map(Into::into),
            state: Mutex::new(State { read: HashMap::new(), readers: Readers::default() }),
        }
    }

    /// An object that is read on every pass. It is kept in memory until it changes.
    pub async fn get(&self, inputs: &Inputs, key: &Key) -> Result<Option<Arc<K>>, Failure> {
        // The slot exists before the read starts, so a change during the read discards it.
        let slot = {
            let mut state = self.state.lock();
            state.readers.add(key.clone(), inputs);
            Arc::clone(state.read.entry(key.clone()).or_default())
        };
        slot.get_or_try_init(|| self.fetch(key)).await.cloned()
    }

    /// An object that is needed once. It is not kept.
    pub async fn get_once(&self, inputs: &Inputs, key: &Key) -> Result<Option<Arc<K>>, Failure> {
        self.state.lock().readers.add(key.clone(), inputs);
        self.fetch(key).await
    }

    async fn fetch(&self, key: &Key) -> Result<Option<Arc<K>>, Failure> {
        // The name is the user's text and goes into a URL. No object can have any other.
        let is_name = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || ".-".contains(c);
        if !key.name.starts_with(|c: char| c.is_ascii_alphanumeric())
            || !key.name.chars().all(is_name)
        {
            return Ok(None);
        }
        let api: Api<K> = Api::namespaced(self.client.clone(), &key.namespace);
        let object = api.get_opt(&key.name).await.map_err(|error| failure(&error))?;
        Ok(object.map(|mut object| {
            *object.meta_mut() = slim(std::mem::take(object.meta_mut()));
            Arc::new(object)
        }))
    }

    /// Drops what no reader that is still alive has asked for.
    pub(crate) fn forget_unread(&self) {
        let State { read, readers } = &mut *self.state.lock();
        read.retain(|key, _| readers.is_read(key));
    }

    /// Keeps what was read current for as long as it is polled. It returns only if we may not
    /// list the kind.
    pub async fn watch(&self) -> Error {
        self.watch_with(drop).await
    }

    pub(crate) async fn watch_with(&self, observer: impl Fn(Seen)) -> Error {
        let scope =
            Scope { namespace: self.namespace.clone(), metadata_only: true, ..Scope::default() };
        let mut events = feed(&self.client, &ApiResource::erase::<K>(&()), &scope, false, metadata);
        let (mut listed_once, mut listed) = (false, HashSet::new());
        while let Some(event) = events.next().await {
            match event {
                Ok(watcher::Event::Init) => observer(Seen::ListBegins),
                Ok(watcher::Event::InitApply(meta)) => {
                    let key = Key::of(&meta);
                    if self.state.lock().read.contains_key(&key) {
                        listed.insert(key);
                    }
                    observer(self.saw(meta, true));
                }
                Ok(watcher::Event::InitDone) => {
                    let listed = std::mem::take(&mut listed);
                    let mut state = self.state.lock();
                    state.read.retain(|key, _| listed.contains(key));
                    state.readers.wake_all();
                    listed_once = true;
                }
                Ok(watcher::Event::Apply(meta)) => observer(self.saw(meta, true)),
                Ok(watcher::Event::Delete(meta)) => observer(self.saw(meta, false)),
                Err(error) => match refusal(&error) {
                    Some(status) if status.is_forbidden() && !listed_once => {
                        return lacks_rights(&status.message);
                    }
                    _ => {
                        let error = crate::cache::watch_problem(&error);
                        tracing::warn!(kind = %K::kind(&()), error, "cannot watch; will try again");
                    }
                },
            }
        }
        Error::new(format!("the watch on {} ended", K::plural(&())))
    }

    fn saw(&self, meta: ObjectMeta, exists: bool) -> Seen {
        let (key, mut state) = (Key::of(&meta), self.state.lock());
        let known = state.read.get(&key).and_then(|slot| slot.get()?.as_ref());
        if !exists || known.is_none_or(|it| it.meta().resource_version != meta.resource_version) {
            state.read.remove(&key);
            state.readers.wake(&key);
        }
        if exists { Seen::Present(slim(meta)) } else { Seen::Gone(meta) }
    }
}

fn slim(meta: ObjectMeta) -> ObjectMeta {
    ObjectMeta { annotations: None, labels: None, managed_fields: None, ..meta }
}

fn metadata(object: Value) -> serde_json::Result<ObjectMeta> {
    ObjectMeta::deserialize(&object["metadata"])
}

//! Secrets: read on demand, watched by metadata alone, and held while they are needed.
//!
//! A Secret that no object uses costs no memory, and its content never reaches this process.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ObjectMeta, Patch, PatchParams};
use kube::core::PartialObjectMeta;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client};
use parking_lot::Mutex;
use plimsoll_core::Failure;
use serde_json::json;
use tokio::sync::{Notify, OnceCell};

use crate::cache::{failure, lacks_rights, refusal};
use crate::inputs::Readers;
use crate::{Error, Inputs, Key, Runtime};

/// Lets a burst of changes end before the holds are examined.
const RELEASE_DELAY: Duration = Duration::from_secs(1);
const SWEEP_PERIOD: Duration = Duration::from_mins(1);

/// A Secret's content. It has no `Debug`, so that it cannot be logged by accident.
pub struct SecretData {
    meta: ObjectMeta,
    data: BTreeMap<String, ByteString>,
}

impl SecretData {
    /// Which Secret it is.
    pub fn key(&self) -> Key {
        Key::of(&self.meta)
    }

    /// The value of one key.
    pub fn get(&self, key: &str) -> Option<&[u8]> {
        self.data.get(key).map(|value| value.0.as_slice())
    }
}

/// The Secrets of one operator.
pub struct Secrets {
    client: Client,
    namespace: Option<String>,
    finalizer: &'static str,
    state: Mutex<State>,
    holds_changed: Notify,
}

#[derive(Default)]
struct State {
    read: HashMap<Key, Arc<OnceCell<Option<Arc<SecretData>>>>>,
    readers: Readers<Key>,
    held: BTreeMap<Key, ObjectMeta>,
}

impl Secrets {
    /// `finalizer` is what [`Secrets::hold`] puts on a Secret.
    pub fn new(runtime: &Runtime, finalizer: &'static str) -> Self {
        Self {
            client: runtime.client.clone(),
            namespace: runtime.settings.namespace.clone(),
            finalizer,
            state: Mutex::default(),
            holds_changed: Notify::new(),
        }
    }

    /// A Secret that is read on every pass. It is kept in memory until it changes.
    pub async fn get(
        &self,
        inputs: &Inputs,
        key: &Key,
    ) -> Result<Option<Arc<SecretData>>, Failure> {
        // The slot exists before the read starts, so a change during the read discards it.
        let slot = {
            let mut state = self.state.lock();
            state.readers.add(key.clone(), inputs);
            Arc::clone(state.read.entry(key.clone()).or_default())
        };
        slot.get_or_try_init(|| self.fetch(key)).await.cloned()
    }

    /// A Secret that is needed once, such as bootstrap data. It is not kept.
    pub async fn get_once(
        &self,
        inputs: &Inputs,
        key: &Key,
    ) -> Result<Option<Arc<SecretData>>, Failure> {
        self.state.lock().readers.add(key.clone(), inputs);
        self.fetch(key).await
    }

    async fn fetch(&self, key: &Key) -> Result<Option<Arc<SecretData>>, Failure> {
        // The name is the user's text and goes into a URL. No Secret can have any other.
        let is_name = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || ".-".contains(c);
        if !key.name.starts_with(|c: char| c.is_ascii_alphanumeric())
            || !key.name.chars().all(is_name)
        {
            return Ok(None);
        }
        let api: Api<Secret> = Api::namespaced(self.client.clone(), &key.namespace);
        let secret = api.get_opt(&key.name).await.map_err(|error| failure(&error))?;
        Ok(secret.map(|secret| {
            Arc::new(SecretData {
                meta: slim(secret.metadata),
                data: secret.data.unwrap_or_default(),
            })
        }))
    }

    /// Keeps a Secret from going until nothing uses it, so that a namespace can be deleted whole.
    pub async fn hold(&self, secret: &SecretData) -> Result<(), Failure> {
        if self.is_held(&secret.meta) || secret.meta.deletion_timestamp.is_some() {
            return Ok(());
        }
        let mut finalizers = secret.meta.finalizers.clone().unwrap_or_default();
        finalizers.push(self.finalizer.into());
        self.set_finalizers(&secret.meta, finalizers).await
    }

    fn is_held(&self, meta: &ObjectMeta) -> bool {
        meta.finalizers.iter().flatten().any(|finalizer| finalizer == self.finalizer)
    }

    async fn set_finalizers(
        &self,
        meta: &ObjectMeta,
        finalizers: Vec<String>,
    ) -> Result<(), Failure> {
        let key = Key::of(meta);
        let api: Api<Secret> = Api::namespaced(self.client.clone(), &key.namespace);
        let patch = json!({
            "metadata": {"finalizers": finalizers, "resourceVersion": meta.resource_version}
        });
        match api.patch_metadata(&key.name, &PatchParams::default(), &Patch::Merge(patch)).await {
            // The change that we lost to is on its way through the watch, and brings another try.
            Err(kube::Error::Api(status)) if status.is_conflict() || status.is_not_found() => {
                Ok(())
            }
            result => result.map(drop).map_err(|error| failure(&error)),
        }
    }

    /// Watches Secrets, and releases each held one that `in_use` does not name for its namespace.
    /// It returns only if we may not list Secrets.
    pub async fn run(
        &self,
        in_use: impl Fn(&Inputs, &str) -> Result<HashSet<String>, Failure>,
    ) -> Error {
        tokio::select! {
            error = self.watch() => error,
            never = self.release_unused(in_use) => match never {},
        }
    }

    async fn watch(&self) -> Error {
        let api: Api<PartialObjectMeta<Secret>> = match &self.namespace {
            Some(namespace) => Api::namespaced(self.client.clone(), namespace),
            None => Api::all(self.client.clone()),
        };
        let mut events = pin!(watcher(api, watcher::Config::default()).default_backoff());
        let (mut listed_once, mut listed) = (false, HashSet::new());
        while let Some(event) = events.next().await {
            match event {
                Ok(watcher::Event::Init) => self.state.lock().held.clear(),
                Ok(watcher::Event::InitApply(secret)) => {
                    let key = Key::of(&secret.metadata);
                    if self.state.lock().read.contains_key(&key) {
                        listed.insert(key);
                    }
                    self.saw(secret.metadata, true);
                }
                Ok(watcher::Event::InitDone) => {
                    let listed = std::mem::take(&mut listed);
                    let mut state = self.state.lock();
                    state.read.retain(|key, _| listed.contains(key));
                    state.readers.wake_all();
                    listed_once = true;
                }
                Ok(watcher::Event::Apply(secret)) => self.saw(secret.metadata, true),
                Ok(watcher::Event::Delete(secret)) => self.saw(secret.metadata, false),
                Err(error) => match refusal(&error) {
                    Some(status) if status.is_forbidden() && !listed_once => {
                        return lacks_rights(&status.message);
                    }
                    _ => tracing::warn!(kind = "Secret", %error, "cannot watch; will try again"),
                },
            }
        }
        Error::new("the watch on secrets ended")
    }

    fn saw(&self, meta: ObjectMeta, exists: bool) {
        let (key, mut state) = (Key::of(&meta), self.state.lock());
        let known = state.read.get(&key).and_then(|slot| slot.get()?.as_ref());
        if !exists || known.is_none_or(|it| it.meta.resource_version != meta.resource_version) {
            state.read.remove(&key);
            state.readers.wake(&key);
        }
        if exists && self.is_held(&meta) {
            state.held.insert(key, slim(meta));
            self.holds_changed.notify_one();
        } else {
            state.held.remove(&key);
        }
    }

    async fn release_unused(
        &self,
        in_use: impl Fn(&Inputs, &str) -> Result<HashSet<String>, Failure>,
    ) -> std::convert::Infallible {
        let inputs = Inputs::default();
        loop {
            tokio::select! {
                () = inputs.changed() => {}
                () = self.holds_changed.notified() => {}
                () = tokio::time::sleep(SWEEP_PERIOD) => {}
            }
            tokio::time::sleep(RELEASE_DELAY).await;
            let held = {
                let State { read, readers, held } = &mut *self.state.lock();
                read.retain(|key, _| readers.is_read(key));
                held.clone()
            };
            for namespace in held.keys().map(|key| &key.namespace).collect::<BTreeSet<_>>() {
                // An object that cannot be read may need any of them.
                let Ok(used) = in_use(&inputs, namespace) else { continue };
                let unused = held
                    .iter()
                    .filter(|(key, _)| key.namespace == *namespace && !used.contains(&key.name));
                for (key, meta) in unused {
                    let mut finalizers = meta.finalizers.clone().unwrap_or_default();
                    finalizers.retain(|finalizer| finalizer != self.finalizer);
                    if let Err(failure) = self.set_finalizers(meta, finalizers).await {
                        tracing::warn!(secret = %key, error = failure.why().message(), "cannot release");
                    }
                }
            }
        }
    }
}

/// Drops the annotations, among which kubectl keeps a copy of the content.
fn slim(meta: ObjectMeta) -> ObjectMeta {
    ObjectMeta { annotations: None, labels: None, managed_fields: None, ..meta }
}

//! Secrets: read on demand, and held while they are needed.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use kube::api::{ObjectMeta, Patch, PatchParams};
use kube::{Api, Client};
use parking_lot::Mutex;
use plimsoll_core::Failure;
use serde_json::json;
use tokio::sync::Notify;

use crate::cache::failure;
use crate::contents::Seen;
use crate::{Contents, Error, Inputs, Key, Runtime};

/// Lets a burst of changes end before the holds are examined.
const RELEASE_DELAY: Duration = Duration::from_secs(1);
const SWEEP_PERIOD: Duration = Duration::from_mins(1);

/// A Secret's content. It has no `Debug`, so that it cannot be logged by accident.
pub struct SecretData(Arc<Secret>);

impl SecretData {
    /// Which Secret it is.
    pub fn key(&self) -> Key {
        Key::of(&self.0.metadata)
    }

    /// The value of one key.
    pub fn get(&self, key: &str) -> Option<&[u8]> {
        self.0.data.as_ref()?.get(key).map(|value| value.0.as_slice())
    }
}

/// The Secrets of one operator.
pub struct Secrets {
    client: Client,
    contents: Contents<Secret>,
    finalizer: &'static str,
    held: Mutex<BTreeMap<Key, ObjectMeta>>,
    holds_changed: Notify,
}

impl Secrets {
    /// `finalizer` is what [`Secrets::hold`] puts on a Secret.
    pub fn new(runtime: &Runtime, finalizer: &'static str) -> Self {
        Self {
            client: runtime.client.clone(),
            contents: Contents::new(runtime, runtime.settings.namespace.as_deref()),
            finalizer,
            held: Mutex::default(),
            holds_changed: Notify::new(),
        }
    }

    /// A Secret that is read on every pass. It is kept in memory until it changes.
    pub async fn get(
        &self,
        inputs: &Inputs,
        key: &Key,
    ) -> Result<Option<Arc<SecretData>>, Failure> {
        Ok(self.contents.get(inputs, key).await?.map(|secret| Arc::new(SecretData(secret))))
    }

    /// A Secret that is needed once, such as bootstrap data. It is not kept.
    pub async fn get_once(
        &self,
        inputs: &Inputs,
        key: &Key,
    ) -> Result<Option<Arc<SecretData>>, Failure> {
        Ok(self.contents.get_once(inputs, key).await?.map(|secret| Arc::new(SecretData(secret))))
    }

    /// Keeps a Secret from going until nothing uses it, so that a namespace can be deleted whole.
    pub async fn hold(&self, secret: &SecretData) -> Result<(), Failure> {
        if self.is_held(&secret.0.metadata) || secret.0.metadata.deletion_timestamp.is_some() {
            return Ok(());
        }
        let mut finalizers = secret.0.metadata.finalizers.clone().unwrap_or_default();
        finalizers.push(self.finalizer.into());
        self.set_finalizers(&secret.0.metadata, finalizers).await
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
            Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
            Err(error)
                if self.lost_a_race(&error, &key, meta.resource_version.as_deref()).await =>
            {
                Ok(())
            }
            result => result.map(drop).map_err(|error| failure(&error)),
        }
    }

    /// Whether a write was refused because the Secret is no longer at `version`. That change is on
    /// its way through the watch, and brings another try. Any other conflict brings none.
    pub async fn lost_a_race(&self, error: &kube::Error, key: &Key, version: Option<&str>) -> bool {
        let api: Api<Secret> = Api::namespaced(self.client.clone(), &key.namespace);
        matches!(error, kube::Error::Api(status) if status.code == 409)
            && api.get_metadata_opt(&key.name).await.is_ok_and(|current| {
                current.and_then(|it| it.metadata.resource_version).as_deref() != version
            })
    }

    /// Watches Secrets, and releases each held one that `in_use` does not name for its namespace.
    /// It returns only if we may not list Secrets.
    pub async fn run(
        &self,
        in_use: impl Fn(&Inputs, &str) -> Result<HashSet<String>, Failure>,
    ) -> Error {
        tokio::select! {
            error = self.contents.watch_with(|seen| self.track_holds(seen)) => error,
            never = self.release_unused(in_use) => match never {},
        }
    }

    fn track_holds(&self, seen: Seen) {
        let mut held = self.held.lock();
        match seen {
            Seen::ListBegins => held.clear(),
            Seen::Present(meta) if self.is_held(&meta) => {
                held.insert(Key::of(&meta), meta);
                self.holds_changed.notify_one();
            }
            Seen::Present(meta) | Seen::Gone(meta) => drop(held.remove(&Key::of(&meta))),
        }
    }

    async fn release_unused(
        &self,
        in_use: impl Fn(&Inputs, &str) -> Result<HashSet<String>, Failure>,
    ) -> std::convert::Infallible {
        let (inputs, mut pause) = (Inputs::default(), SWEEP_PERIOD);
        let mut backoff = RELEASE_DELAY;
        loop {
            tokio::select! {
                () = inputs.changed() => {}
                () = self.holds_changed.notified() => {}
                () = tokio::time::sleep(pause) => {}
            }
            let mut has_failed = false;
            tokio::time::sleep(RELEASE_DELAY).await;
            self.contents.forget_unread();
            let held = self.held.lock().clone();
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
                        has_failed = true;
                    }
                }
            }
            (pause, backoff) = match has_failed {
                true => (backoff, (backoff * 2).min(SWEEP_PERIOD)),
                false => (SWEEP_PERIOD, RELEASE_DELAY),
            };
        }
    }
}

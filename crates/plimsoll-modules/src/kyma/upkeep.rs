//! The work that belongs to no one Kyma: finalizers on other kinds, and two gauges.

use std::convert::Infallible;
use std::time::Duration;

use kube::ResourceExt;
use plimsoll_core::Failure;
use plimsoll_kube::{Cache, Inputs, Key, Kind};
use serde_json::json;
use tokio::time::timeout;

use super::Kymas;
use super::modules::is_mandatory;
use crate::api::names::{finalizer, label, label_of};
use crate::api::{ModuleReleaseMeta, Watcher};

const RETRY: Duration = Duration::from_secs(5);

impl Kymas {
    /// Does it again whenever something that it read changes, for as long as it is polled.
    pub(super) async fn keep_up(&self, watchers: &Cache<Watcher>) -> Infallible {
        let inputs = Inputs::default();
        loop {
            self.metrics.policy_read.set(self.policy(&inputs).is_ok().into());
            let (watchers, metas) = tokio::join!(
                self.release_watchers(&inputs, watchers),
                self.hold_mandatory(&inputs)
            );
            if let Err(failure) = watchers.and(metas) {
                tracing::warn!(error = failure.why().message(), "cannot finalize; will try again");
                let _ = timeout(RETRY, inputs.changed()).await;
            } else {
                inputs.changed().await;
            }
        }
    }

    /// The predecessor's finalizer would hold a deleted Watcher for ever.
    async fn release_watchers(
        &self,
        inputs: &Inputs,
        watchers: &Cache<Watcher>,
    ) -> Result<(), Failure> {
        for watcher in watchers.all(inputs, &self.namespace)? {
            if watcher.metadata.deletion_timestamp.is_some() {
                set_finalizer(watchers, &watcher, finalizer::WATCHER, false).await?;
            }
        }
        Ok(())
    }

    async fn hold_mandatory(&self, inputs: &Inputs) -> Result<(), Failure> {
        let metas = self.metas.all(inputs, &self.namespace)?;
        let count = metas.iter().filter(|meta| meta.spec.mandatory.is_some()).count();
        self.metrics.mandatory_count.set(count.try_into().unwrap_or(i64::MAX));
        let mut result = Ok(());
        for meta in &metas {
            result = result.and(self.hold(inputs, meta).await);
        }
        result
    }

    /// A mandatory module's ModuleReleaseMeta stays until the module has left every runtime.
    async fn hold(&self, inputs: &Inputs, meta: &ModuleReleaseMeta) -> Result<(), Failure> {
        let ours = finalizer::MANDATORY_MODULE;
        // The list announces only new specs, and this also a finalizer that someone removed.
        let _ = self.metas.get(inputs, &Key::of(&meta.metadata));
        let held = meta.finalizers().iter().any(|it| it == ours);
        if meta.metadata.deletion_timestamp.is_none() || !held {
            let due = meta.spec.mandatory.is_some() && meta.metadata.deletion_timestamp.is_none();
            return set_finalizer(&self.metas, meta, ours, held || due).await;
        }
        let mut manifests = self.fleet.manifests.all(inputs, &self.namespace)?;
        manifests.retain(|it| {
            is_mandatory(it)
                && label_of(&it.metadata, label::MODULE_NAME) == meta.metadata.name.as_deref()
        });
        for manifest in manifests.iter().filter(|it| it.metadata.deletion_timestamp.is_none()) {
            self.fleet.manifests.delete(manifest).await?;
        }
        set_finalizer(&self.metas, meta, ours, !manifests.is_empty()).await
    }
}

async fn set_finalizer<K: Kind>(
    cache: &Cache<K>,
    object: &K,
    finalizer: &str,
    wanted: bool,
) -> Result<(), Failure> {
    let mut finalizers = object.finalizers().to_vec();
    if finalizers.iter().any(|it| it == finalizer) == wanted {
        return Ok(());
    }
    finalizers.retain(|it| it != finalizer);
    finalizers.extend(wanted.then(|| finalizer.to_owned()));
    let metadata = json!({"finalizers": finalizers, "resourceVersion": object.resource_version()});
    let patched = cache.patch(object, json!({"metadata": metadata})).await;
    patched
        .map(drop)
        .map_err(|it| it.context(format_args!("{} {}", K::kind(&()), object.name_any())))
}

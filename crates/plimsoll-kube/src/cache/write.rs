//! Calls that go to the apiserver and leave their reply in the cache.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use kube::Resource;
use kube::api::{
    DeleteParams, DynamicObject, GetParams, ObjectMeta, Patch, PatchParams, PostParams,
    Preconditions,
};
use kube::core::Request;
use plimsoll_core::{Failure, Impact};
use serde::Serialize;
use serde_json::{Value, json};

use super::{Cache, Cached, Key, Stored};
use crate::Inputs;

pub(crate) const FIELD_MANAGER: &str = "plimsoll";
const LONGEST_BACKOFF: Duration = Duration::from_mins(1);

/// Why a write did not happen.
pub(crate) enum Unwritten {
    /// The object has changed or gone since it was read, and the cache now knows.
    Outdated,
    Failed(Failure),
}

impl From<Unwritten> for Failure {
    fn from(unwritten: Unwritten) -> Self {
        match unwritten {
            Unwritten::Outdated => Self::transient("Conflict", "the object changed meanwhile"),
            Unwritten::Failed(failure) => failure,
        }
    }
}

/// Why an apply did not happen.
pub(crate) enum Refusal {
    /// It would change a field that is fixed at creation.
    Immutable(Failure),
    Other(Failure),
}

impl Refusal {
    pub(crate) fn into_failure(self) -> Failure {
        let (Self::Immutable(failure) | Self::Other(failure)) = self;
        failure
    }
}

/// Classifies an answer from the apiserver.
pub(crate) fn failure(error: &kube::Error) -> Failure {
    let cause = crate::error::cause(error);
    match error {
        // Our own webhook's refusals are 400s; a webhook that cannot be reached gives a 500.
        kube::Error::Api(status) if matches!(status.code, 400 | 422) => {
            Failure::permanent("RefusedByKubernetes", cause).with_impact(Impact::Unseen)
        }
        _ => Failure::transient("KubernetesUnavailable", cause),
    }
}

/// A refusal may come from an admission policy, whose change no watch of ours would show.
fn refused(error: &kube::Error) -> Failure {
    Failure::Transient(failure(error).why().clone())
}

fn has_code(error: &kube::Error, codes: &[u16]) -> bool {
    matches!(error, kube::Error::Api(status) if codes.contains(&status.code))
}

impl<K: Cached> Cache<K> {
    fn request(&self, namespace: &str) -> Request {
        let namespace = Some(namespace).filter(|it| !it.is_empty());
        Request::new(DynamicObject::url_path(&self.0.resource, namespace))
    }

    async fn send(
        &self,
        request: Result<http::Request<Vec<u8>>, kube::core::request::Error>,
    ) -> kube::Result<Stored<K>> {
        let request = request.map_err(kube::Error::BuildRequest)?;
        let object: Stored<K> = self.0.client.request(request).await?;
        self.0.store.lock().replied(object.clone());
        Ok(object)
    }

    async fn fetch_stored(&self, key: &Key) -> Result<Option<Stored<K>>, Failure> {
        let known = self.stored(key);
        match self.send(self.request(&key.namespace).get(&key.name, &GetParams::default())).await {
            Ok(object) => Ok(Some(object)),
            Err(error) if has_code(&error, &[404]) => {
                if let Some(known) = known {
                    self.0.store.lock().found_gone(known.meta());
                }
                Ok(None)
            }
            Err(error) => Err(failure(&error)),
        }
    }

    /// Asks the apiserver, for when a decision must not rest on a cache that may lag.
    pub async fn fetch(&self, key: &Key) -> Result<Option<Arc<K>>, Failure> {
        self.fetch_stored(key).await?.map(|it| self.readable(it)).transpose()
    }

    /// Creates an object, or returns the one that already has its name.
    pub async fn create(&self, object: &K) -> Result<Arc<K>, Failure>
    where
        K: Serialize,
    {
        let key = Key::of(object.meta());
        let params = PostParams { field_manager: Some(FIELD_MANAGER.into()), dry_run: false };
        let body = serde_json::to_vec(object)?;
        match self.send(self.request(&key.namespace).create(&params, body)).await {
            Ok(created) => self.readable(created),
            Err(error) if has_code(&error, &[409]) => {
                self.fetch(&key).await?.ok_or_else(|| failure(&error))
            }
            Err(error) => Err(failure(&error)),
        }
    }

    /// Creates `object` whenever it is missing, for as long as it is polled.
    #[doc(hidden)]
    pub async fn keep(&self, object: K) -> Infallible
    where
        K: Serialize,
    {
        let (inputs, key) = (Inputs::default(), Key::of(object.meta()));
        let mut backoff = Duration::ZERO;
        self.filled().await;
        loop {
            if matches!(self.get(&inputs, &key), Ok(None))
                && let Err(failure) = self.create(&object).await
            {
                let (kind, error) = (&self.0.resource.kind, failure.why().message());
                tracing::warn!(%kind, name = %key, error, "cannot create; will try again");
                backoff = (backoff * 2).clamp(Duration::from_secs(1), LONGEST_BACKOFF);
                tokio::time::sleep(backoff).await;
            } else {
                backoff = Duration::ZERO;
                inputs.changed().await;
            }
        }
    }

    /// A server-side apply that wins every conflict.
    pub(crate) async fn apply(&self, key: &Key, object: &Value) -> Result<Arc<K>, Refusal> {
        let params = PatchParams::apply(FIELD_MANAGER).force();
        let request = self.request(&key.namespace).patch(&key.name, &params, &Patch::Apply(object));
        let error = match self.send(request).await {
            Ok(applied) => return self.readable(applied).map_err(Refusal::Other),
            Err(error) => error,
        };
        // The apiserver has no code of its own for this.
        let cause = crate::error::cause(&error);
        let fixed = ["field is immutable", "cannot change roleRef"].map(|it| cause.contains(it));
        Err(match has_code(&error, &[422]) && fixed.contains(&true) {
            true => Refusal::Immutable(refused(&error)),
            false => Refusal::Other(refused(&error)),
        })
    }

    /// Whether `object` could be created if its namesake were gone.
    pub(crate) async fn rehearse_create(&self, key: &Key, object: &Value) -> Result<(), Failure> {
        let params = PostParams { field_manager: Some(FIELD_MANAGER.into()), dry_run: true };
        let request = self.request(&key.namespace).create(&params, serde_json::to_vec(object)?)?;
        match self.0.client.request_text(request).await {
            // Validation and admission come before the search for a namesake.
            Err(error) if !has_code(&error, &[409]) => Err(refused(&error)),
            _ => Ok(()),
        }
    }

    /// Applies a JSON merge patch to this very object, though perhaps to a newer version of it.
    pub async fn patch(&self, object: &K, mut patch: Value) -> Result<Arc<K>, Failure> {
        patch["metadata"]["uid"] = json!(object.meta().uid);
        self.readable(self.send_patch(object.meta(), None, &patch).await?)
    }

    /// Merges `status` into that of this very version of an object.
    pub async fn patch_status(&self, object: &K, status: Value) -> Result<Arc<K>, Failure> {
        let patch = json!({ "status": status });
        self.readable(self.patch_version(object.meta(), Some("status"), patch).await?)
    }

    /// Applies a JSON merge patch only if the object is still at the version of `meta`.
    pub(crate) async fn patch_version(
        &self,
        meta: &ObjectMeta,
        subresource: Option<&str>,
        mut patch: Value,
    ) -> Result<Stored<K>, Unwritten> {
        patch["metadata"]["resourceVersion"] = json!(meta.resource_version);
        self.send_patch(meta, subresource, &patch).await
    }

    async fn send_patch(
        &self,
        meta: &ObjectMeta,
        subresource: Option<&str>,
        patch: &Value,
    ) -> Result<Stored<K>, Unwritten> {
        let (key, patch) = (Key::of(meta), Patch::Merge(patch));
        let (request, params) = (self.request(&key.namespace), PatchParams::apply(FIELD_MANAGER));
        let request = match subresource {
            Some(name) => request.patch_subresource(name, &key.name, &params, &patch),
            None => request.patch(&key.name, &params, &patch),
        };
        let error = match self.send(request).await {
            Ok(object) => return Ok(object),
            Err(error) => error,
        };
        if has_code(&error, &[404, 409]) {
            let current = self.fetch_stored(&key).await.map_err(Unwritten::Failed)?;
            let version = current.and_then(|it| it.meta().resource_version.clone());
            if version != meta.resource_version {
                return Err(Unwritten::Outdated);
            }
        }
        Err(Unwritten::Failed(failure(&error)))
    }

    /// Asks for the deletion of this very object, never of a newer namesake.
    pub async fn delete(&self, object: &K) -> Result<(), Failure> {
        let key = Key::of(object.meta());
        let uid = Preconditions { uid: object.meta().uid.clone(), resource_version: None };
        let params = DeleteParams::background().preconditions(uid);
        let request = self.request(&key.namespace).delete(&key.name, &params)?;
        match self.0.client.request_status::<Stored<K>>(request).await.map(|reply| reply.left()) {
            Ok(Some(terminating)) => self.0.store.lock().replied(terminating),
            // It need not mean that a namesake has taken its place: admission can say so too.
            Err(error) if has_code(&error, &[409]) => {
                let current = self.fetch_stored(&key).await?;
                if current.is_some_and(|it| it.meta().uid == object.meta().uid) {
                    return Err(failure(&error));
                }
            }
            Err(error) if !has_code(&error, &[404]) => return Err(failure(&error)),
            _ => self.0.store.lock().found_gone(object.meta()),
        }
        Ok(())
    }
}

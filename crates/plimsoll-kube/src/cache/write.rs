//! Calls that go to the apiserver and leave their reply in the cache.

use std::sync::Arc;

use kube::api::{
    DeleteParams, GetParams, ObjectMeta, Patch, PatchParams, PostParams, Preconditions,
};
use kube::core::Request;
use plimsoll_core::{Failure, Impact};
use serde::Serialize;
use serde_json::{Value, json};

use super::{Cache, Key, Kind, Stored, readable};

const FIELD_MANAGER: &str = "plimsoll";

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

fn has_code(error: &kube::Error, codes: &[u16]) -> bool {
    matches!(error, kube::Error::Api(status) if codes.contains(&status.code))
}

impl<K: Kind> Cache<K> {
    fn request(namespace: &str) -> Request {
        Request::new(K::url_path(&(), Some(namespace).filter(|it| !it.is_empty())))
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
        match self.send(Self::request(&key.namespace).get(&key.name, &GetParams::default())).await {
            Ok(object) => Ok(Some(object)),
            Err(error) if has_code(&error, &[404]) => {
                if let Some(known) = known {
                    self.0.store.lock().found_gone(kube::Resource::meta(&known));
                }
                Ok(None)
            }
            Err(error) => Err(failure(&error)),
        }
    }

    /// Asks the apiserver, for when a decision must not rest on a cache that may lag.
    pub async fn fetch(&self, key: &Key) -> Result<Option<Arc<K>>, Failure> {
        self.fetch_stored(key).await?.map(readable).transpose()
    }

    /// Creates an object, or returns the one that already has its name.
    pub async fn create(&self, object: &K) -> Result<Arc<K>, Failure>
    where
        K: Serialize,
    {
        let key = Key::of(object.meta());
        let params = PostParams { field_manager: Some(FIELD_MANAGER.into()), dry_run: false };
        let body = serde_json::to_vec(object)?;
        match self.send(Self::request(&key.namespace).create(&params, body)).await {
            Ok(created) => readable(created),
            Err(error) if has_code(&error, &[409]) => {
                self.fetch(&key).await?.ok_or_else(|| failure(&error))
            }
            Err(error) => Err(failure(&error)),
        }
    }

    /// Applies a JSON merge patch to this very object, though perhaps to a newer version of it.
    pub async fn patch(&self, object: &K, mut patch: Value) -> Result<Arc<K>, Failure> {
        patch["metadata"]["uid"] = json!(object.meta().uid);
        readable(self.send_patch(object.meta(), None, &patch).await?)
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
        let (request, params) = (Self::request(&key.namespace), PatchParams::apply(FIELD_MANAGER));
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
            let version = current.and_then(|it| kube::Resource::meta(&it).resource_version.clone());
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
        let request = Self::request(&key.namespace).delete(&key.name, &params)?;
        match self.0.client.request_status::<Stored<K>>(request).await.map(|reply| reply.left()) {
            Ok(Some(terminating)) => self.0.store.lock().replied(terminating),
            Err(error) if !has_code(&error, &[404, 409]) => return Err(failure(&error)),
            _ => self.0.store.lock().found_gone(object.meta()),
        }
        Ok(())
    }
}

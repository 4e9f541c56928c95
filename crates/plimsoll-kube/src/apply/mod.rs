//! Keeps a set of objects as they are wanted, by server-side apply, and removes the rest.

pub(crate) mod ownership;

use std::collections::BTreeSet;
use std::fmt::{self, Write};
use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use futures::future::{join_all, select_all};
use kube::api::{ApiResource, DynamicObject, ObjectMeta};
use plimsoll_core::Failure;
use serde_json::{Value, json};

use crate::cache::{Refusal, Scope};
use crate::{Cache, Error, Events, Inputs, Key, Runtime};

const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
/// The object's [`Id`], which tells it from a copy, and a digest of what was last applied, which
/// shows when a field is no longer wanted.
const APPLIED: &str = "plimsoll/applied";
/// Kinds that hold no state but what we give them, so that deleting one loses nothing.
const REPLACEABLE: [&str; 6] =
    ["ClusterRoleBinding", "ConfigMap", "DaemonSet", "Deployment", "RoleBinding", "Secret"];

/// An object of any kind, by name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id {
    pub kind: String,
    pub key: Key,
}

impl Id {
    pub fn new(kind: &str, namespace: &str, name: &str) -> Self {
        Self { kind: kind.into(), key: Key::new(namespace, name) }
    }

    pub fn of(object: &Value) -> Self {
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        Self::new(text("/kind"), text("/metadata/namespace"), text("/metadata/name"))
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.key)
    }
}

/// The objects that one operator installs, which bear its name in a label.
///
/// Others may add labels and annotations to them. Any other change is undone.
pub struct Applier {
    owner: &'static str,
    predecessors: &'static [&'static str],
    shelves: Vec<Shelf>,
}

/// Our objects of one kind, in one namespace or in all.
struct Shelf {
    kind: String,
    namespace: String,
    cache: Cache<DynamicObject>,
}

impl Applier {
    /// `places` are the kinds that it may apply, each with a namespace that is empty for the
    /// whole cluster. What the field managers in `predecessors` set goes, unless we set it too.
    pub fn new(
        runtime: &Runtime,
        owner: &'static str,
        predecessors: &'static [&'static str],
        places: impl IntoIterator<Item = (ApiResource, String)>,
    ) -> Self {
        let shelf = |(resource, namespace): (ApiResource, String)| {
            let scope = Scope {
                namespace: Some(namespace.clone()).filter(|name| !name.is_empty()),
                labels: Some(format!("{MANAGED_BY}={owner}")),
                ..Scope::default()
            };
            let kind = resource.kind.clone();
            Shelf { kind, namespace, cache: Cache::scoped(runtime, resource, scope, None) }
        };
        Self { owner, predecessors, shelves: places.into_iter().map(shelf).collect() }
    }

    /// See [`Cache::watch`].
    pub async fn watch(&self) -> Error {
        if self.shelves.is_empty() {
            return std::future::pending().await;
        }
        select_all(self.shelves.iter().map(|shelf| Box::pin(shelf.cache.watch()))).await.0
    }

    /// Resolves once the first lists are in.
    pub async fn filled(&self) {
        join_all(self.shelves.iter().map(|shelf| shelf.cache.filled())).await;
    }

    fn cache(&self, id: &Id) -> Result<&Cache<DynamicObject>, Failure> {
        let holds =
            |it: &&Shelf| it.kind == id.kind && ["", &id.key.namespace].contains(&&*it.namespace);
        let shelf = self.shelves.iter().find(holds);
        let misplaced = || Failure::permanent("InternalError", format!("{id} is not watched"));
        shelf.map(|shelf| &shelf.cache).ok_or_else(misplaced)
    }

    fn is_ours(&self, meta: &ObjectMeta) -> bool {
        let labels = meta.labels.as_ref();
        labels.and_then(|labels| labels.get(MANAGED_BY)).is_some_and(|owner| owner == self.owner)
    }

    /// An object that bears our label, as it is now.
    pub fn get(&self, inputs: &Inputs, id: &Id) -> Result<Option<Arc<DynamicObject>>, Failure> {
        Ok(self.cache(id)?.get(inputs, &id.key)?.filter(|object| self.is_ours(&object.metadata)))
    }

    /// An object whoever made it. Without our label it costs a request, and is not watched.
    pub async fn find(
        &self,
        inputs: &Inputs,
        id: &Id,
    ) -> Result<Option<Arc<DynamicObject>>, Failure> {
        match self.get(inputs, id)? {
            Some(live) => Ok(Some(live)),
            None => self.cache(id)?.fetch(&id.key).await,
        }
    }

    /// The name of every object that we applied. A copy of one under another name is not ours.
    pub fn ids(&self, inputs: &Inputs) -> BTreeSet<Id> {
        let on = |shelf: &Shelf| -> Vec<Id> {
            let keys = shelf.cache.keys(inputs).into_iter();
            let ours = |id: &Id| {
                let stored = shelf.cache.stored(&id.key);
                stored.is_some_and(|it| self.is_ours(it.meta()) && was_applied_as(id, it.meta()))
            };
            keys.map(|key| Id { kind: shelf.kind.clone(), key }).filter(ours).collect()
        };
        self.shelves.iter().flat_map(on).collect()
    }

    /// Makes an object as `wanted`, and returns it. One that already is costs no request.
    pub async fn apply(
        &self,
        inputs: &Inputs,
        events: &Events,
        wanted: &Value,
    ) -> Result<Arc<DynamicObject>, Failure> {
        let id = Id::of(wanted);
        let applied = self.converge(inputs, events, &id, wanted.clone()).await;
        applied.map_err(|failure| failure.context(format_args!("cannot apply {id}")))
    }

    async fn converge(
        &self,
        inputs: &Inputs,
        events: &Events,
        id: &Id,
        mut wanted: Value,
    ) -> Result<Arc<DynamicObject>, Failure> {
        let cache = self.cache(id)?;
        let fingerprint = format!("{id} {}", fingerprint(&wanted));
        wanted["metadata"]["labels"][MANAGED_BY] = self.owner.into();
        wanted["metadata"]["annotations"][APPLIED] = fingerprint.as_str().into();
        let Some(live) = self.find(inputs, id).await? else {
            let created = cache.apply(&id.key, &wanted).await.map_err(Refusal::into_failure)?;
            events.normal("ResourceCreateSuccess", &format!("created {id}"));
            return Ok(created);
        };

        let entries = live.metadata.managed_fields.as_deref().unwrap_or_default();
        let applied = live.metadata.annotations.as_ref().and_then(|all| all.get(APPLIED));
        let api_version = wanted["apiVersion"].as_str().unwrap_or_default();
        // The cluster's own controllers list their Secrets in each ServiceAccount.
        let seized = ownership::seize(entries, api_version, self.predecessors);
        if let Some(entries) = seized.filter(|_| id.kind != "ServiceAccount") {
            // Without its fingerprint, the object is applied again even if we stop here.
            let seizure = json!({"managedFields": entries, "annotations": {APPLIED: null}});
            cache.patch_version(&live.metadata, None, json!({"metadata": seizure})).await?;
        } else if applied == Some(&fingerprint) && ownership::is_intact(entries, &wanted) {
            return Ok(live);
        }
        match cache.apply(&id.key, &wanted).await {
            Ok(updated) => {
                events.normal("ResourceUpdateSuccess", &format!("updated {id}"));
                Ok(updated)
            }
            Err(Refusal::Immutable(_)) if REPLACEABLE.contains(&id.kind.as_str()) => {
                // The right to write a binding is given by name, and a rehearsal has none.
                if !id.kind.ends_with("Binding") {
                    cache.rehearse_create(&id.key, &wanted).await?;
                }
                events.normal("ResourceRecreating", &format!("{id} cannot be changed in place"));
                cache.delete(&live).await?;
                // While a finalizer holds the old one, this is refused again.
                let created = cache.apply(&id.key, &wanted).await.map_err(|it| match it {
                    Refusal::Immutable(_) => {
                        Failure::transient("WaitingForDeletion", "the old one has not gone")
                    }
                    Refusal::Other(failure) => failure,
                })?;
                events.normal("ResourceRecreateSuccess", &format!("created {id} again"));
                Ok(created)
            }
            Err(refusal) => Err(refusal.into_failure()),
        }
    }

    /// Deletes each object that we applied and that is not in `wanted`.
    pub async fn prune(
        &self,
        inputs: &Inputs,
        events: &Events,
        wanted: &BTreeSet<Id>,
    ) -> Result<(), Failure> {
        for id in self.ids(inputs).difference(wanted) {
            let live = self.get(inputs, id)?;
            if let Some(live) = live.filter(|it| it.metadata.deletion_timestamp.is_none()) {
                let deleted = self.cache(id)?.delete(&live).await;
                deleted.map_err(|failure| failure.context(format_args!("cannot delete {id}")))?;
                events.normal("ResourceDeleteSuccess", &format!("deleted {id}"));
            }
        }
        Ok(())
    }
}

fn was_applied_as(id: &Id, meta: &ObjectMeta) -> bool {
    let applied = meta.annotations.as_ref().and_then(|all| all.get(APPLIED)?.rsplit_once(' '));
    applied.is_some_and(|(name, _digest)| name == id.to_string())
}

/// A digest of an object, which tells whether it is the one that was last applied.
pub fn fingerprint(object: &Value) -> String {
    let hash = digest(&SHA256, object.to_string().as_bytes());
    hash.as_ref().iter().fold(String::new(), |mut hex, byte| {
        let _ = write!(hex, "{byte:02x}");
        hex
    })
}

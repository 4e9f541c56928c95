//! Reading and writing a cluster's objects during one pass.

use std::sync::Arc;

use kube::api::{
    DeleteParams, DynamicObject, GetParams, ListParams, ObjectList, Patch, PatchParams, PostParams,
    Preconditions,
};
use kube::core::Status;
use parking_lot::Mutex;
use plimsoll_core::Failure;
use plimsoll_kube::Inputs;
use serde_json::{Value, json};

use super::connection::{Connection, Request, classify, says_absent};
use super::discovery::Served;
use super::watches::{View, Watch, slim};
use crate::api::Id;

/// A cluster, as one pass sees it. What the pass finds or follows wakes it when it changes.
///
/// An object of a kind that the cluster does not serve is absent. Objects come without their pod
/// templates, and of their field managers only those that applied, or made a default resource, are listed.
#[derive(Clone)]
pub(crate) struct Remote {
    pub(super) connection: Arc<Connection>,
    inputs: Inputs,
    used: Arc<Mutex<Vec<Arc<Watch>>>>,
}

impl Remote {
    pub(super) fn new(connection: Arc<Connection>, inputs: &Inputs) -> Self {
        Self { connection, inputs: inputs.clone(), used: Arc::default() }
    }

    /// Whether objects of this kind have a namespace. `None` if the cluster serves no such kind.
    pub(crate) async fn is_namespaced(&self, kind: &Id) -> Result<Option<bool>, Failure> {
        Ok(self.connection.served(kind).await?.map(|served| served.namespaced))
    }

    /// An object's metadata, and a workload's status. It is watched if it has our label, and
    /// otherwise costs a call.
    pub(crate) async fn find(&self, id: &Id) -> Result<Option<Arc<DynamicObject>>, Failure> {
        self.look(id, |_| View::Ours).await
    }

    /// A whole object, whoever made it. It gets a watch of its own.
    pub(crate) async fn follow(&self, id: &Id) -> Result<Option<Arc<DynamicObject>>, Failure> {
        self.look(id, |id| View::One(id.key())).await
    }

    async fn look(
        &self,
        id: &Id,
        view: fn(&Id) -> View,
    ) -> Result<Option<Arc<DynamicObject>>, Failure> {
        let Some(served) = self.connection.served(id).await? else { return Ok(None) };
        let id = id.scoped(served.namespaced);
        if id.is_impossible() {
            return Ok(None);
        }
        if let Ok(watch) = self.watch(&id, &served, view(&id)).await
            && let Ok(Some(object)) = watch.cache.get(&self.inputs, &id.key())
        {
            return Ok(Some(object));
        }
        self.fetch(&id).await
    }

    /// The metadata of every object of a kind that has our label.
    pub(crate) async fn ours(&self, kind: &Id) -> Result<Vec<Arc<DynamicObject>>, Failure> {
        let Some(served) = self.connection.served(kind).await? else { return Ok(Vec::new()) };
        let watch = self.watch(kind, &served, View::Ours).await;
        let watch = watch.map_err(|it| it.context(format_args!("cannot list {}s", kind.kind)))?;
        let keys = watch.cache.keys(&self.inputs);
        keys.iter().filter_map(|key| watch.cache.get(&self.inputs, key).transpose()).collect()
    }

    async fn watch(&self, id: &Id, served: &Served, view: View) -> Result<Arc<Watch>, Failure> {
        let watch = self.connection.watch(id, &served.resource, view);
        {
            let mut used = self.used.lock();
            if !used.iter().any(|other| Arc::ptr_eq(other, &watch)) {
                used.push(Arc::clone(&watch));
            }
        }
        let current = tokio::select! {
            current = watch.current() => current,
            failure = self.connection.health.down() => Err(failure),
        };
        if current.is_err() {
            // Its CRD may have gone.
            self.connection.discovery.forget(id);
        }
        current.map(|()| watch)
    }

    /// A whole object as it is now, without a watch.
    pub(crate) async fn fetch(&self, id: &Id) -> Result<Option<Arc<DynamicObject>>, Failure> {
        let get = |served: &Served, id: &Id| {
            served.request(&id.namespace).get(&id.name, &GetParams::default())
        };
        let object = self.call("read", id, get).await?;
        Ok(object.map(|object| self.keep(id, object)))
    }

    /// Up to `limit` whole objects of the kind of `like` as they are now, from its namespace or, if
    /// that is empty, from all.
    pub(crate) async fn list(
        &self,
        like: &Id,
        labels: &str,
        limit: u32,
    ) -> Result<Vec<DynamicObject>, Failure> {
        let mut params = ListParams::default().limit(limit);
        params.label_selector = Some(labels.to_owned()).filter(|it| !it.is_empty());
        let kind = Id { name: String::new(), ..like.clone() };
        let list = |served: &Served, _: &Id| served.request(&like.namespace).list(&params);
        let list: Option<ObjectList<DynamicObject>> = self.call("list", &kind, list).await?;
        Ok(list.map(|list| list.items).unwrap_or_default())
    }

    /// Creates an object, or returns the one that already has its name.
    pub(crate) async fn create(
        &self,
        manager: &str,
        object: &Value,
    ) -> Result<Arc<DynamicObject>, Failure> {
        let id = Id::of(object);
        if let Some(existing) = self.fetch(&id).await? {
            return Ok(existing);
        }
        let params = PostParams { field_manager: Some(manager.into()), dry_run: false };
        self.write("create", &id, |served, id| {
            let mut object = object.clone();
            if let Some(Value::Object(meta)) = object.get_mut("metadata") {
                meta.insert("namespace".into(), json!(id.namespace));
            }
            served.request(&id.namespace).create(&params, object.to_string().into())
        })
        .await
    }

    /// Applies a JSON merge patch to an object or to its `subresource`. `None` if it is gone.
    pub(crate) async fn patch(
        &self,
        manager: &str,
        id: &Id,
        subresource: Option<&str>,
        patch: &Value,
    ) -> Result<Option<Arc<DynamicObject>>, Failure> {
        let (params, patch) = (PatchParams::apply(manager), Patch::Merge(patch));
        let request = |served: &Served, id: &Id| {
            let (request, name) = (served.request(&id.namespace), &id.name);
            match subresource {
                Some(part) => request.patch_subresource(part, name, &params, &patch),
                None => request.patch(name, &params, &patch),
            }
        };
        Ok(self.call("update", id, request).await?.map(|object| self.keep(id, object)))
    }

    /// Asks for the deletion of this very object, never of a newer namesake. Returns what is left
    /// of it, if it has not gone at once.
    pub(crate) async fn delete(
        &self,
        id: &Id,
        object: &DynamicObject,
    ) -> Result<Option<Arc<DynamicObject>>, Failure> {
        if object.metadata.deletion_timestamp.is_some() {
            return Ok(Some(Arc::new(object.clone())));
        }
        let uid = Preconditions { uid: object.metadata.uid.clone(), resource_version: None };
        let params = DeleteParams::background().preconditions(uid);
        let delete =
            |served: &Served, id: &Id| served.request(&id.namespace).delete(&id.name, &params);
        // The reply is the object for some kinds, even if it has gone, and a Status for others.
        let _: Option<Value> = self.call("delete", id, delete).await?;
        let left = self.fetch(id).await?.filter(|left| left.metadata.uid == object.metadata.uid);
        if left.is_none() {
            self.connection.watches.forget(id, object);
        }
        Ok(left)
    }

    /// One call about an object in any served version of its kind. `None` if it is absent.
    async fn call<T: serde::de::DeserializeOwned>(
        &self,
        verb: &str,
        id: &Id,
        request: impl Fn(&Served, &Id) -> Request,
    ) -> Result<Option<T>, Failure> {
        let mut rediscovered = false;
        loop {
            let Some(served) = self.connection.served(id).await? else { return Ok(None) };
            let id = &id.scoped(served.namespaced);
            if id.is_impossible() {
                return Ok(None);
            }
            match self.connection.send(request(&served, id)).await? {
                Ok(reply) => return Ok(Some(reply)),
                Err(status) if !id.name.is_empty() && says_absent(&status, &id.name) => {
                    return Ok(None);
                }
                Err(status)
                    if status.code == 404 && !std::mem::replace(&mut rediscovered, true) =>
                {
                    self.connection.discovery.forget(id);
                }
                Err(status) => return Err(refusal(verb, id, status)),
            }
        }
    }

    /// One call that sends a whole object, which only its own version can take.
    pub(super) async fn write(
        &self,
        verb: &str,
        id: &Id,
        request: impl FnOnce(&Served, &Id) -> Request,
    ) -> Result<Arc<DynamicObject>, Failure> {
        let Some(served) = self.connection.served_as(id).await? else {
            let api_version = [&*id.group, &id.version].join("/");
            let version = api_version.trim_start_matches('/');
            let message =
                format!("cannot {verb} {id}: the cluster does not serve that kind in {version}");
            return Err(Failure::transient(Self::NOT_SERVED, message));
        };
        let id = &id.scoped(served.namespaced);
        if id.is_impossible() {
            let message = format!("cannot {verb} {id}: its name or namespace is not valid");
            return Err(Failure::permanent("RefusedByRuntime", message));
        }
        match self.connection.send(request(&served, id)).await? {
            Ok(object) => Ok(self.keep(id, object)),
            Err(status) => {
                if status.code == 404 {
                    self.connection.discovery.forget(id);
                }
                Err(refusal(verb, id, status))
            }
        }
    }

    /// The reason of a failure to write an object whose CRD is not established.
    pub(crate) const NOT_SERVED: &str = "KindNotServed";

    fn keep(&self, id: &Id, mut object: DynamicObject) -> Arc<DynamicObject> {
        self.connection.watches.remember(id, &object);
        slim(&mut object, true);
        Arc::new(object)
    }
}

fn refusal(verb: &str, id: &Id, mut status: Box<Status>) -> Failure {
    // The apiserver quotes the values that it cannot read.
    if id.is("", "Secret") && !matches!(status.code, 403 | 404) {
        let causes = status.details.iter().flat_map(|it| &it.causes);
        let fields: String = causes.map(|cause| format!(" {}", cause.field)).collect();
        status.message =
            format!("the apiserver answered {} {}{fields}", status.code, status.reason);
    }
    let what = if id.name.is_empty() { format!("{}s", id.kind) } else { id.to_string() };
    classify(&status).context(format_args!("cannot {verb} {what}"))
}

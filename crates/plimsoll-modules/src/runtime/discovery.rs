//! Which kinds a cluster serves, and where. Only what was found is kept, so a new CRD is seen at once.

use std::collections::HashMap;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIResourceList};
use kube::Resource;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::core::request::{self, Request};
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use plimsoll_core::Failure;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::connection::{Connection, classify};
use super::health::unreachable;
use crate::api::Id;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// A kind, in one version that the cluster serves.
#[derive(Debug)]
pub(super) struct Served {
    pub resource: ApiResource,
    pub namespaced: bool,
}

impl Served {
    /// For the objects of one namespace, or of all if it is empty.
    pub(super) fn request(&self, namespace: &str) -> Request {
        let namespace = Some(namespace).filter(|it| !it.is_empty());
        Request::new(DynamicObject::url_path(&self.resource, namespace))
    }
}

/// Groups and versions come from layers, and stay one segment of a URL whatever they hold.
fn escape(name: &str) -> String {
    match name {
        "." | ".." => name.replace('.', "%252E"),
        _ => utf8_percent_encode(name, ESCAPED).to_string(),
    }
}

type Answer = Result<Option<Arc<Served>>, Failure>;

#[derive(Default)]
pub(super) struct Discovery(Mutex<HashMap<GroupVersionKind, Arc<OnceCell<Answer>>>>);

impl Discovery {
    pub(super) fn forget(&self, id: &Id) {
        self.0.lock().retain(|known, _| !id.is(&known.group, &known.kind));
    }
}

impl Connection {
    /// The kind of `id` in its own version. Those who ask together share one answer.
    pub(super) async fn served_as(&self, id: &Id) -> Answer {
        let kind = GroupVersionKind::gvk(&id.group, &id.version, &id.kind);
        let cell = Arc::clone(self.discovery.0.lock().entry(kind.clone()).or_default());
        let ask = async || {
            let answer = self.ask_for(&kind).await;
            if !matches!(answer, Ok(Some(_))) {
                self.discovery.0.lock().remove(&kind);
            }
            answer
        };
        cell.get_or_init(ask).await.clone()
    }

    async fn ask_for(&self, kind: &GroupVersionKind) -> Answer {
        let path = match &*kind.group {
            "" => format!("/api/{}", escape(&kind.version)),
            group => format!("/apis/{}/{}", escape(group), escape(&kind.version)),
        };
        let list: Option<APIResourceList> = self.discover(&path).await?;
        let mut resources = list.into_iter().flat_map(|list| list.resources);
        Ok(resources.find(|it| it.kind == kind.kind && !it.name.contains('/')).map(|found| {
            let resource = ApiResource::from_gvk_with_plural(kind, &escape(&found.name));
            Arc::new(Served { resource, namespaced: found.namespaced })
        }))
    }

    /// The kind of `id` in its own version, or else in any.
    pub(super) async fn served(&self, id: &Id) -> Answer {
        let exact = self.served_as(id).await?;
        if exact.is_some() || id.group.is_empty() {
            return Ok(exact);
        }
        let group: Option<APIGroup> =
            self.discover(&format!("/apis/{}", escape(&id.group))).await?;
        for other in group.into_iter().flat_map(|group| group.versions) {
            let served = self.served_as(&Id { version: other.version, ..id.clone() }).await?;
            if served.is_some() {
                return Ok(served);
            }
        }
        Ok(None)
    }

    /// A gateway without a route says 404 too. So one counts only if it is said again after the
    /// apiserver has shown that it is there.
    async fn discover<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>, Failure> {
        if let Some(found) = self.read::<T>(path).await? {
            return Ok(Some(found));
        }
        let groups: Option<Value> = self.read("/apis").await?;
        if groups.is_none_or(|it| it["kind"] != "APIGroupList") {
            self.health.suspect();
            return Err(unreachable("something other than its apiserver answers"));
        }
        self.read(path).await
    }

    async fn read<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>, Failure> {
        let request =
            http::Request::get(path).body(Vec::new()).map_err(request::Error::BuildRequest);
        match self.send(request).await? {
            Ok(found) => Ok(Some(found)),
            Err(status) if status.code == 404 => Ok(None),
            Err(status) => Err(classify(&status).context(format_args!("cannot read {path}"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_cannot_leave_its_segment() {
        assert_eq!(escape("cert-manager.io"), "cert-manager.io");
        assert_eq!(escape("a/../b?dryRun=All#%"), "a%2F..%2Fb%3FdryRun%3DAll%23%25");
        assert_eq!(escape(".."), "%252E%252E");
    }
}

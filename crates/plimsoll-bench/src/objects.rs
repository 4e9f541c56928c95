//! Making Kubernetes objects by the thousand, and waiting for them.

use std::collections::HashSet;

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams};
use kube::api::{Patch, PatchParams, PostParams};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt, discovery};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

/// As many as Cluster API's controllers work on.
const AT_ONCE: usize = 10;

/// The calls of the user, who is the cluster's administrator.
pub(crate) struct User(pub Client);

impl User {
    fn api(&self, object: &Value) -> Api<DynamicObject> {
        let text = |field: &Value| field.as_str().unwrap_or_default().to_owned();
        let (api_version, kind) = (text(&object["apiVersion"]), text(&object["kind"]));
        let (group, version) = api_version.split_once('/').unwrap_or(("", &api_version));
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, &kind));
        match object["metadata"]["namespace"].as_str() {
            Some(namespace) => Api::namespaced_with(self.0.clone(), namespace, &resource),
            None => Api::all_with(self.0.clone(), &resource),
        }
    }

    /// Returns what an owner reference to it holds.
    pub(crate) async fn create(&self, object: Value) -> Result<Value> {
        let (api, mut reference) = (self.api(&object), json!({"controller": true}));
        reference["apiVersion"] = object["apiVersion"].clone();
        reference["kind"] = object["kind"].clone();
        reference["name"] = object["metadata"]["name"].clone();
        let created = api.create(&PostParams::default(), &serde_json::from_value(object)?).await;
        let created = created.with_context(|| {
            format!("cannot create {} {}", reference["kind"], reference["name"])
        })?;
        reference["uid"] = created.uid().into();
        Ok(reference)
    }

    pub(crate) async fn create_all(&self, objects: impl IntoIterator<Item = Value>) -> Result<()> {
        several(objects, async |object| self.create(object).await.map(drop)).await
    }

    pub(crate) async fn set_status(&self, object: &Value, status: Value) -> Result<()> {
        let name = object["metadata"]["name"].as_str().unwrap_or_default();
        let patch = Patch::Merge(json!({ "status": status }));
        self.api(object).patch_status(name, &PatchParams::default(), &patch).await?;
        Ok(())
    }

    /// Deletes all that have the kind and namespace of `example`.
    pub(crate) async fn delete_all_like(&self, example: &Value) -> Result<()> {
        let api = self.api(example);
        api.delete_collection(&DeleteParams::default(), &ListParams::default()).await?;
        Ok(())
    }

    /// Follows a kind in its preferred version, which needs no conversion webhook.
    pub(crate) async fn census(
        &self,
        group: &str,
        kind: &str,
        is_ready: IsReady,
    ) -> Result<Census> {
        let found = discovery::group(&self.0, group).await?.recommended_kind(kind);
        let (resource, _) = found.with_context(|| format!("the cluster serves no {kind}"))?;
        let events = watcher(Api::all_with(self.0.clone(), &resource), watcher::Config::default());
        let (sender, counts) = watch::channel(Counts::default());
        let mut roll = Roll::default();
        let counting = events.default_backoff().for_each(move |event| {
            if let Some(counts) = event.ok().and_then(|event| roll.note(event, is_ready)) {
                sender.send_replace(counts);
            }
            std::future::ready(())
        });
        Ok(Census { counts, _task: AbortOnDropHandle::new(tokio::spawn(counting)) })
    }
}

/// Does `work` for each item, several at a time.
pub(crate) async fn several<T>(
    items: impl IntoIterator<Item = T>,
    work: impl AsyncFn(T) -> Result<()>,
) -> Result<()> {
    stream::iter(items).map(|item| work(item)).buffer_unordered(AT_ONCE).try_collect().await
}

/// Judges an object's spec and status.
pub(crate) type IsReady = fn(&Value) -> bool;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Counts {
    all: usize,
    ready: usize,
}

#[derive(Default)]
struct Roll {
    all: HashSet<Option<String>>,
    ready: HashSet<Option<String>>,
}

impl Roll {
    /// Gives no counts during a list, as they would be too low.
    fn note(&mut self, event: watcher::Event<DynamicObject>, is_ready: IsReady) -> Option<Counts> {
        use watcher::Event::{Apply, Delete, Init, InitApply, InitDone};
        let is_listing = matches!(event, Init | InitApply(_));
        match event {
            Init => *self = Self::default(),
            InitDone => {}
            Apply(object) | InitApply(object) => {
                self.all.insert(object.uid());
                self.ready.remove(&object.uid());
                self.ready.extend(is_ready(&object.data).then(|| object.uid()));
            }
            Delete(object) => {
                self.all.remove(&object.uid());
                self.ready.remove(&object.uid());
            }
        }
        (!is_listing).then_some(Counts { all: self.all.len(), ready: self.ready.len() })
    }
}

/// How many objects of one kind there are, and how many of them are ready.
pub(crate) struct Census {
    counts: watch::Receiver<Counts>,
    _task: AbortOnDropHandle<()>,
}

impl Census {
    pub(crate) async fn until_ready(&self, count: usize) -> Result<()> {
        self.counts.clone().wait_for(|counts| counts.ready == count).await?;
        Ok(())
    }

    pub(crate) async fn until_gone(&self) -> Result<()> {
        self.counts.clone().wait_for(|counts| counts.all == 0).await?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use watcher::Event::{Apply, Delete, Init, InitApply, InitDone};

    use super::*;

    #[test]
    fn the_counts_follow_changes_and_never_show_half_a_list() {
        let object = |uid: &str, ready: bool| {
            serde_json::from_value(json!({"metadata": {"uid": uid}, "ready": ready})).unwrap()
        };
        let mut roll = Roll::default();
        let mut note =
            |event| roll.note(event, |it| it["ready"] == true).map(|it| (it.all, it.ready));
        assert_eq!(note(Apply(object("a", true))), Some((1, 1)));
        assert_eq!(note(Apply(object("b", true))), Some((2, 2)));
        assert_eq!(note(Apply(object("b", false))), Some((2, 1)));
        assert_eq!(note(Delete(object("a", true))), Some((1, 0)));
        assert_eq!([note(Init), note(InitApply(object("c", true)))], [None, None]);
        assert_eq!(note(InitDone), Some((1, 1)));
    }
}

//! Sees every stored version of the operator's objects, and holds each against the status rules.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use futures::StreamExt;
use kube::api::{DynamicObject, WatchEvent, WatchParams};
use kube::{Api, Client, ResourceExt};
use parking_lot::Mutex;
use plimsoll_lab::reveals;
use tokio_util::task::AbortOnDropHandle;

use super::catalogue;
use super::foresight::{Edit, Foresight};
use super::object::{Kind, Version};
use super::plane::BACKGROUND;
use super::wait::{POLL, eventually};

/// Is shown each version of one object in turn, and returns the rules that it breaks.
pub(crate) type Judge = Box<dyn FnMut(&Version) -> Vec<String> + Send>;
/// Makes the judge for a new object, given the failure window.
pub(crate) type Dialect = fn(Kind, Duration) -> Judge;

/// One object, from its creation on.
struct Life {
    kind: Kind,
    namespace: String,
    name: String,
    judge: Judge,
    versions: Vec<Version>,
    ended: bool,
}

#[derive(Default)]
struct Record {
    lives: Vec<Life>,
    by_uid: HashMap<String, usize>,
    followed: Vec<Kind>,
    secrets: BTreeSet<String>,
    violations: Vec<String>,
    allows_gaps: bool,
}

pub(crate) struct Witness {
    failure_window: Duration,
    dialect: Dialect,
    record: Mutex<Record>,
    pub(super) foresight: OnceLock<Weak<Foresight>>,
}

impl Witness {
    pub(crate) fn new(failure_window: Duration, dialect: Dialect) -> Arc<Self> {
        Arc::new(Self {
            failure_window,
            dialect,
            record: Mutex::default(),
            foresight: OnceLock::new(),
        })
    }

    /// Makes an edit, as a step of the world's [`Foresight`] if it has one.
    pub(super) async fn planned<T, E>(
        &self,
        edit: Edit<'_>,
        make: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        let make = Box::pin(make);
        match self.foresight.get().and_then(Weak::upgrade) {
            Some(foresight) => Box::pin(foresight.around(edit, make)).await,
            None => make.await,
        }
    }

    /// Follows one kind in a namespace that is still empty. A plain watch never lists again, so it
    /// cannot skip a version unnoticed.
    pub(crate) async fn follow(
        self: Arc<Self>,
        client: &Client,
        kind: Kind,
        namespace: &str,
    ) -> AbortOnDropHandle<()> {
        self.record.lock().followed.push(kind);
        let api = kind.api(client, namespace);
        let listing = api.clone();
        let list = BACKGROUND.spawn(async move { listing.list(&Default::default()).await });
        let mut from = list.await.unwrap().unwrap().metadata.resource_version.unwrap();
        AbortOnDropHandle::new(BACKGROUND.spawn(async move {
            let error = loop {
                match self.watch(kind, &api, &mut from).await {
                    Err(_) if self.record.lock().allows_gaps => {}
                    Err(error) => break error,
                    Ok(()) => continue,
                }
                tokio::time::sleep(POLL * 5).await;
                if let Ok(list) = api.list(&Default::default()).await {
                    list.iter().for_each(|object| drop(self.see(kind, object, false)));
                    from = list.metadata.resource_version.unwrap();
                }
            };
            self.record.lock().violations.push(format!("lost sight of {kind:?}s: {error}"));
        }))
    }

    /// From now on a broken watch starts again from a list, as it must after an apiserver's restart.
    pub(crate) fn allow_gaps(&self) {
        self.record.lock().allows_gaps = true;
    }

    async fn watch(
        &self,
        kind: Kind,
        api: &Api<DynamicObject>,
        from: &mut String,
    ) -> anyhow::Result<()> {
        let mut events = api.watch(&WatchParams::default(), from).await?.boxed();
        while let Some(event) = events.next().await {
            *from = match event? {
                WatchEvent::Added(it) | WatchEvent::Modified(it) => self.see(kind, &it, false),
                WatchEvent::Deleted(it) => self.see(kind, &it, true),
                WatchEvent::Bookmark(bookmark) => bookmark.metadata.resource_version,
                WatchEvent::Error(error) => anyhow::bail!("{error:?}"),
            };
        }
        Ok(())
    }

    /// Returns the object's resource version.
    fn see(&self, kind: Kind, object: &DynamicObject, ended: bool) -> String {
        let Record { lives, by_uid, violations, .. } = &mut *self.record.lock();
        let index = *by_uid.entry(object.uid().unwrap()).or_insert_with(|| {
            let judge = (self.dialect)(kind, self.failure_window);
            let (namespace, name) = (object.namespace().unwrap(), object.name_any());
            lives.push(Life { kind, namespace, name, judge, versions: Vec::new(), ended });
            lives.len() - 1
        });
        let (life, version) = (&mut lives[index], Version::of(object));
        let unlisted = catalogue::unlisted(life.versions.last(), &version);
        for violation in (life.judge)(&version).into_iter().chain(unlisted) {
            let before = life.versions.last().map(outline).unwrap_or_default();
            let (name, after) = (&life.name, outline(&version));
            violations.push(format!("{kind:?} {name} broke {violation}\nfrom{before}\nto{after}"));
        }
        life.versions.push(version);
        life.ended = ended;
        object.resource_version().unwrap()
    }

    /// Waits until all that is stored by now has been seen.
    pub(crate) async fn catch_up(&self, kind: Kind, namespace: &str, api: &Api<DynamicObject>) {
        assert!(self.record.lock().followed.contains(&kind), "{kind:?}s are not followed");
        let stored = api.list(&Default::default()).await.unwrap();
        let number = |version: &str| version.parse::<u64>().unwrap();
        let listed_at = number(stored.metadata.resource_version.as_ref().unwrap());
        let seen_up_to =
            |life: &Life| number(life.versions.last().unwrap().text("metadata.resourceVersion"));
        eventually("the watch to catch up", async || {
            self.assert_no_violation();
            let record = self.record.lock();
            let stored: HashMap<_, _> = (stored.iter())
                .map(|it| (it.uid().unwrap(), number(&it.resource_version().unwrap())))
                .collect();
            stored.keys().all(|uid| record.by_uid.contains_key(uid))
                && record.by_uid.iter().all(|(uid, index)| {
                    let life = &record.lives[*index];
                    let due = stored.get(uid).copied().unwrap_or(listed_at);
                    let is_elsewhere = life.kind != kind || life.namespace != namespace;
                    is_elsewhere || life.ended || seen_up_to(life) >= due
                })
        })
        .await;
    }

    pub(crate) fn history(&self, kind: Kind, namespace: &str, name: &str) -> Vec<Version> {
        let record = self.record.lock();
        let is_it = |it: &&Life| it.kind == kind && it.namespace == namespace && it.name == name;
        record.lives.iter().filter(is_it).flat_map(|life| life.versions.clone()).collect()
    }

    pub(crate) fn add_secrets(&self, secrets: impl IntoIterator<Item = String>) {
        self.record.lock().secrets.extend(secrets);
    }

    pub(crate) fn assert_no_violation(&self) {
        let violations = self.record.lock().violations.join("\n\n");
        assert!(violations.is_empty(), "{violations}");
    }

    pub(crate) fn assert_no_secret(&self, events: &[Version], log: &str) {
        let record = self.record.lock();
        let versions = record.lives.iter().flat_map(|life| &life.versions);
        let statuses = versions.map(|version| ("a status", version["status"].to_string()));
        let events = events.iter().map(|event| ("an event", event.to_string()));
        for (place, text) in statuses.chain(events).chain([("the log", log.to_owned())]) {
            let leaked = record.secrets.iter().any(|secret| reveals(&text, secret));
            assert!(!leaked, "a secret is in {place}");
        }
    }

    /// The last known state of each object.
    pub(crate) fn report(&self) -> String {
        let describe = |life: &Life| {
            let last = life.versions.last().unwrap();
            if life.ended {
                return format!("{:?} {} is gone\n", life.kind, life.name);
            }
            let mut facts = last["status"].clone();
            facts.as_object_mut().map(|facts| facts.remove("conditions"));
            format!("{:?} {}{}\n  {facts}\n", life.kind, life.name, outline(last))
        };
        self.record.lock().lives.iter().map(describe).collect()
    }
}

fn outline(version: &Version) -> String {
    let mut text = format!(" (generation {}):", version.at("metadata.generation"));
    for it in version.conditions() {
        let generation = it.observed_generation.unwrap_or_default();
        text += &format!(
            "\n  {}={:?} @{generation} {} {:?}",
            it.kind, it.status, it.reason, it.message
        );
    }
    text
}

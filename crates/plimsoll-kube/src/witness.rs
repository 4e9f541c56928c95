//! The status rules as a test, for any operator.

use std::collections::HashMap;
use std::time::Duration;

use futures::{StreamExt, stream::BoxStream};
use jiff::Timestamp;
use kube::api::{DynamicObject, ListParams, WatchEvent, WatchParams};
use kube::{Api, ResourceExt};
use plimsoll_core::check::{Checker, Sighting};
use plimsoll_core::condition::{READY, find, is_true};
use plimsoll_core::{Condition, Truth};

use crate::Error;

const PATIENCE: Duration = Duration::from_mins(2);

/// Waits for what a test expects, and holds every version that it meets on the way against the
/// status rules.
///
/// It needs only standard conditions in `status.conditions`, so the operator may be written in
/// any language. An object counts as provisioned once it has been `Ready`. For another dialect,
/// give [`Checker`] your own [`Sighting`]s.
///
/// Versions are read only during a wait, so a test that sleeps can hide a failure that degraded
/// too early.
pub struct Witness {
    api: Api<DynamicObject>,
    events: BoxStream<'static, kube::Result<WatchEvent<DynamicObject>>>,
    version: String,
    fresh: Checker,
    lives: HashMap<String, Life>,
}

struct Life {
    checker: Checker,
    last: Sighting,
}

impl Witness {
    /// Follows the objects of `api`, which are in one namespace. Call it before they are made.
    pub async fn start(api: Api<DynamicObject>, checker: Checker) -> Result<Self, Error> {
        let list = api.list_metadata(&ListParams::default()).await?;
        let version = list.metadata.resource_version.unwrap_or_default();
        let events = futures::stream::empty().boxed();
        Ok(Self { api, events, version, fresh: checker, lives: HashMap::new() })
    }

    /// Waits until the object's condition has this status, and returns the condition.
    ///
    /// It fails on a broken rule, and after two minutes.
    pub async fn until(
        &mut self,
        name: &str,
        condition: &str,
        status: Truth,
    ) -> Result<Condition, Error> {
        let wanted = |life: Option<&Life>| {
            find(&life?.last.conditions, condition).filter(|it| it.status == status).cloned()
        };
        self.wait(name, &format!("{condition}={status:?}"), wanted).await
    }

    /// Waits until an object that has been seen is gone. It fails as [`Witness::until`] does.
    pub async fn until_gone(&mut self, name: &str) -> Result<(), Error> {
        if !self.lives.contains_key(name) {
            return Err(Error::new(format!(
                "{name} has not been seen; wait for a condition first"
            )));
        }
        self.wait(name, "gone", |life| life.is_none().then_some(())).await
    }

    async fn wait<T>(
        &mut self,
        name: &str,
        goal: &str,
        reached: impl Fn(Option<&Life>) -> Option<T>,
    ) -> Result<T, Error> {
        let watching = async {
            loop {
                match reached(self.lives.get(name)) {
                    Some(value) => return Ok(value),
                    None => self.advance().await?,
                }
            }
        };
        tokio::time::timeout(PATIENCE, watching).await.unwrap_or_else(|_| {
            let last = self.lives.get(name).map(|life| &life.last.conditions);
            Err(Error::new(format!("{name} is not {goal} after {PATIENCE:?}: {last:?}")))
        })
    }

    /// A plain watch never lists again, so it cannot skip a version.
    async fn advance(&mut self) -> Result<(), Error> {
        let Some(event) = self.events.next().await else {
            self.events = self.api.watch(&WatchParams::default(), &self.version).await?.boxed();
            return Ok(());
        };
        match event? {
            WatchEvent::Added(object) | WatchEvent::Modified(object) => return self.judge(&object),
            WatchEvent::Deleted(object) => {
                self.lives.remove(&object.name_any());
                self.version = object.resource_version().unwrap_or_default();
            }
            WatchEvent::Bookmark(bookmark) => self.version = bookmark.metadata.resource_version,
            WatchEvent::Error(status) => return Err(Error::new(status.message.clone())),
        }
        Ok(())
    }

    fn judge(&mut self, object: &DynamicObject) -> Result<(), Error> {
        self.version = object.resource_version().unwrap_or_default();
        let name = object.name_any();
        let stored = object.data["status"]["conditions"].clone();
        let conditions = serde_json::from_value::<Option<Vec<Condition>>>(stored)
            .map_err(|error| Error::new(format!("{name} has no standard conditions: {error}")))?
            .unwrap_or_default();
        let born = || Life { checker: self.fresh.clone(), last: Sighting::default() };
        let life = self.lives.entry(name.clone()).or_insert_with(born);
        life.last = Sighting {
            at: Timestamp::now(),
            generation: object.metadata.generation.unwrap_or_default(),
            deleting: object.metadata.deletion_timestamp.is_some(),
            provisioned: life.last.provisioned || is_true(&conditions, READY),
            ran_before: false,
            conditions,
        };
        let broken = life.checker.check(life.last.clone());
        if broken.is_empty() {
            return Ok(());
        }
        let broken: Vec<_> = broken.iter().map(ToString::to_string).collect();
        Err(Error::new(format!("{name} broke {}: {:?}", broken.join("; "), life.last.conditions)))
    }
}

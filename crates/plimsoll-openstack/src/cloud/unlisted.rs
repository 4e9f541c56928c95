//! What we have made, and no list has shown yet.
//!
//! A list may come from a replica that is behind. Taken at its word, it would wipe a new resource
//! off its shelf before the id is in status, and a second one would be made.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use plimsoll_core::Failure;
use tokio::time::Instant;

use super::item::{Item, Scope};
use super::reader::Reader;

/// How far behind a list is assumed to be, at most.
const LONGEST_LAG: Duration = Duration::from_mins(1);

/// By id: the path of its collection, and when it was made.
#[derive(Default)]
pub(super) struct Unlisted(Mutex<HashMap<String, (Vec<String>, Instant)>>);

impl Unlisted {
    pub(super) fn add(&self, collection: &[String], id: &str) {
        let mut all = self.0.lock();
        all.retain(|_, (_, made)| made.elapsed() < LONGEST_LAG);
        all.insert(id.into(), (collection.into(), Instant::now()));
    }

    pub(super) fn forget(&self, id: &str) {
        self.0.lock().remove(id);
    }

    fn within(&self, collection: &[&str]) -> Vec<String> {
        let all = self.0.lock();
        let recent = all.iter().filter(|(_, (_, made))| made.elapsed() < LONGEST_LAG);
        recent.filter(|(_, (path, _))| path == collection).map(|(id, _)| id.clone()).collect()
    }
}

impl Reader {
    /// A whole collection. Whatever we have just made, and its list lacks, is asked for by id.
    pub(super) async fn list_with_news<T: Item>(&self, scope: &Scope) -> Result<Vec<T>, Failure> {
        let (path, unlisted) = (scope.path::<T>(), &self.inventory.unlisted);
        let expected = unlisted.within(&path);
        let mut items = self.list::<T, T>(scope).await?;
        for id in expected {
            if items.iter().any(|item| item.id() == id) {
                unlisted.forget(&id);
                continue;
            }
            let own_path = [&path[..], &[id.as_str()]].concat();
            let reply = self.session.get(T::COLLECTION.service, &own_path).await;
            let noun = T::COLLECTION.noun;
            match reply.map_err(|failure| failure.context(format!("cannot read {noun} {id}")))? {
                Some(reply) => items.push(T::COLLECTION.item_in(&reply)?),
                None => unlisted.forget(&id),
            }
        }
        Ok(items)
    }
}

//! All the shared reads of one project.

use std::any::{Any, TypeId};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use plimsoll_client::Recent;
use tokio::sync::OwnedMutexGuard;
use tokio::time::Instant;

use super::berths::Berths;
use super::item::{Item, Scope};
use super::rehearsal::Rehearsal;
use super::shelf::Shelf;
use super::unlisted::Unlisted;
use crate::client::{Project, Service, Session};

/// How long an unanswered create is remembered after its wait has ended.
const KEPT_UNUSED: Duration = Duration::from_mins(10);

/// Inventories go by project and not by credential, so that a write made with one credential is
/// seen at once by a pass that uses another. A credential with endpoints of its own shares only
/// with its like: it could otherwise make others act on whatever it chose to answer.
#[derive(Default)]
pub(crate) struct Inventories(Mutex<Recent<Source, Arc<Inventory>>>);

type Source = (Project, Vec<(Service, String)>);

impl Inventories {
    pub(crate) fn of(&self, project: &Project, session: &Session) -> Arc<Inventory> {
        self.0.lock().get_or((project.clone(), session.overrides()), Arc::default)
    }
}

type AnyShelf = Arc<dyn Any + Send + Sync>;

#[derive(Default)]
pub(crate) struct Inventory {
    shelves: Mutex<Recent<(TypeId, Scope), AnyShelf>>,
    contested: Mutex<Recent<String, Arc<tokio::sync::Mutex<()>>>>,
    pub(super) berths: Berths,
    /// Features that the cloud has said it does not implement.
    pub(super) lacking: Mutex<HashSet<String>>,
    /// By an object's UID: until when a create of its that got no answer is waited for.
    overdue: Mutex<HashMap<String, Instant>>,
    pub(super) unlisted: Unlisted,
    /// Stays empty unless a plan is being made.
    pub(super) rehearsal: Rehearsal,
}

impl Inventory {
    pub(super) fn expect_late_create(&self, uid: &str, until: Instant) {
        let mut overdue = self.overdue.lock();
        overdue.retain(|_, until| until.elapsed() < KEPT_UNUSED);
        overdue.insert(uid.into(), until);
    }

    pub(super) fn late_create(&self, uid: &str) -> Option<Instant> {
        self.overdue.lock().get(uid).copied()
    }

    pub(super) async fn reserve(&self, name: &str) -> OwnedMutexGuard<()> {
        let lock = self.contested.lock().get_or(name.into(), Arc::default);
        lock.lock_owned().await
    }

    pub(super) fn clear_shelves(&self) {
        self.shelves.lock().forget(|_| true);
    }

    pub(crate) fn shelf<T: Item>(&self, scope: &Scope) -> Arc<Shelf<T>> {
        let key = (TypeId::of::<T>(), scope.clone());
        let shelf = self.shelves.lock().get_or(key, || Arc::new(Shelf::<T>::default()));
        // The key holds the type, so this cannot miss.
        shelf.downcast().unwrap_or_default()
    }
}

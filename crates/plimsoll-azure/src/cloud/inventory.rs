//! What passes share: reads, and the record of work that is under way.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use plimsoll_client::{Fingerprint, Recent, Shelf};
use plimsoll_core::Failure;
use tokio::sync::OwnedMutexGuard;
use tokio::time::Instant;

use super::power::Health;
use super::{Found, Instance, Sku};
use crate::client::{Id, Method, Operation, Session, kind, reason};

/// How long the record of an operation or a failure outlives its last use.
const REMEMBERED: Duration = Duration::from_mins(30);
/// An operation that is this late for its poll has been abandoned, and holds up nothing.
const ABANDONED: Duration = Duration::from_secs(30);

/// Held by one pass at a time. It has the time at which the last write in such a turn ended.
pub(crate) type Turn = OwnedMutexGuard<Option<Instant>>;
type Shelves<T> = Mutex<Recent<String, Arc<Shelf<T, T>>>>;

#[derive(Default)]
pub(crate) struct Inventories {
    by_credential: Mutex<Recent<Fingerprint, Arc<Inventory>>>,
    pub(super) work: Arc<Work>,
}

impl Inventories {
    /// Azure grants rights resource by resource, so no credential is shown another's reads.
    pub(super) fn of(&self, session: &Session) -> Arc<Inventory> {
        self.by_credential.lock().get_or(session.id(), Arc::default)
    }
}

/// What one credential has seen.
#[derive(Default)]
pub(super) struct Inventory {
    /// By the id of a resource, or the path of a list.
    pub resources: Shelves<Found>,
    /// By subscription.
    pub health: Shelves<Health>,
    /// By scale set.
    pub instances: Shelves<Instance>,
    /// By subscription and location.
    pub skus: Shelves<Sku>,
    pub setbacks: Mutex<HashMap<Id, Setback>>,
}

/// A write that failed, and that is not repeated at once.
#[derive(Clone)]
pub(super) struct Setback {
    pub method: Method,
    pub failure: Failure,
    pub at: Instant,
    pub pause: Duration,
}

impl Setback {
    /// Whether Azure had accepted the write, so that accepting the next one proves nothing.
    pub(super) fn is_of_an_operation(&self) -> bool {
        ![reason::FORBIDDEN, reason::REQUEST_REFUSED, reason::UNTRUSTED_CERTIFICATE]
            .contains(&self.failure.why().reason())
    }
}

impl Inventory {
    /// The pause doubles with each failure in a row, up to `longest`.
    pub(super) fn set_back(&self, id: &Id, method: Method, failure: Failure, longest: Duration) {
        let mut setbacks = self.setbacks.lock();
        setbacks.retain(|_, it| it.at.elapsed() < REMEMBERED);
        let doubled = setbacks.get(id).map_or(Duration::from_secs(2), |last| last.pause * 2);
        let pause = failure.why().delay().unwrap_or(doubled).min(longest);
        setbacks.insert(id.clone(), Setback { method, failure, at: Instant::now(), pause });
    }
}

/// What is under way, whichever credential began it.
#[derive(Default)]
pub(super) struct Work {
    pub running: Mutex<HashMap<Id, Running>>,
    late: Mutex<HashMap<Id, Late>>,
    turns: Mutex<Recent<String, Arc<tokio::sync::Mutex<Option<Instant>>>>>,
}

/// A create that got no answer.
struct Late {
    /// Until when it may still be carried out.
    until: Instant,
    /// One that is no longer expected stays here, so that its record does not bring it back.
    is_expected: bool,
}

#[derive(Clone)]
pub(super) struct Running {
    pub operation: Operation,
    /// The UID of the object whose status lists it.
    pub owner: String,
    pub started: Instant,
    pub due: Instant,
    pub failed_polls: u32,
}

impl Work {
    pub(super) async fn turn(&self, name: &str) -> Turn {
        let lock = self.turns.lock().get_or(name.into(), Arc::default);
        lock.lock_owned().await
    }

    pub(super) fn note(&self, id: &Id, running: Running) {
        let mut all = self.running.lock();
        all.retain(|_, it| it.due.elapsed() < REMEMBERED);
        all.insert(id.clone(), running);
    }

    pub(super) fn expect_late(&self, id: &Id, until: Instant) {
        let mut late = self.late.lock();
        late.retain(|_, it| it.until.elapsed() < REMEMBERED);
        late.insert(id.clone(), Late { until, is_expected: true });
    }

    /// Takes on what an earlier process recorded.
    pub(super) fn inherit_late(&self, id: &Id, until: Instant) {
        self.late.lock().entry(id.clone()).or_insert(Late { until, is_expected: true });
    }

    pub(super) fn expected_until(&self, id: &Id) -> Option<Instant> {
        self.late.lock().get(id).filter(|it| it.is_expected).map(|it| it.until)
    }

    pub(super) fn stop_expecting(&self, id: &Id) {
        self.late.lock().entry(id.clone()).and_modify(|it| it.is_expected = false);
    }

    /// Whether Azure is changing this resource's parent, a sibling or a child for us.
    pub(super) fn is_locked(&self, id: &Id) -> bool {
        let running = self.running.lock();
        running.iter().any(|(other, it)| {
            // A scale set deletes its instances side by side.
            let are_instances = [id, other].iter().all(|it| *it.kind() == kind::INSTANCE);
            other != id
                && !are_instances
                && other.root() == id.root()
                && it.due.elapsed() < ABANDONED
        })
    }
}

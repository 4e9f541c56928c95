//! The read-only view of Azure that one pass has.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use plimsoll_client::{Earliest, Freshness, Index, Items, Shelf};
use plimsoll_core::Failure;
use plimsoll_kube::Events;
use plimsoll_kube::late_creates::LateCreates;
use plimsoll_kube::rehearsal::Recorder;
use serde_json::Value;
use tokio::time::Instant;

use super::Found;
use super::inventory::{Inventories, Inventory, Turn, Work};
use super::operations::Ledger;
use crate::api::OperationState;
use crate::client::kind::{self, Reading};
use crate::client::{Id, Kind, RECHECK, Session, State};

/// Lets objects that change together, such as a pool that grows, share their fresh reads.
const TOGETHER: Duration = Duration::from_secs(5);

/// The pass that a reader serves.
pub(crate) struct Occasion {
    /// The object's UID.
    pub uid: String,
    /// Where writes are told of. `None` tells nobody.
    pub events: Option<Events>,
    /// In a rehearsal, takes the writes.
    pub recorder: Option<Recorder>,
    pub deleting: bool,
    /// When the user last changed the object. No read from long before that is trusted.
    pub changed_at: Instant,
    pub sync_period: Duration,
}

pub(crate) struct Reader {
    pub(super) session: Arc<Session>,
    pub(super) inventory: Arc<Inventory>,
    pub(super) work: Arc<Work>,
    pub(super) occasion: Occasion,
    pub(super) ledger: Mutex<Ledger>,
    /// What Azure itself has said, during this pass, does not exist, and when it was asked.
    pub(super) absent: Mutex<HashMap<Id, Instant>>,
    /// What the object says of creates that got no answer.
    pub recorded_late: LateCreates,
    pub(super) next_look: Earliest,
}

impl Reader {
    /// `operations` is the list in the object's status.
    pub(crate) fn new(
        session: Arc<Session>,
        inventories: &Inventories,
        occasion: Occasion,
        operations: &[OperationState],
    ) -> Self {
        Self {
            inventory: inventories.of(&session),
            work: Arc::clone(&inventories.work),
            ledger: Mutex::new(Ledger::of(operations)),
            absent: Mutex::default(),
            recorded_late: LateCreates::default(),
            next_look: Earliest::default(),
            session,
            occasion,
        }
    }

    /// A resource, from a shared read. `None` is Azure's own word that it does not exist.
    pub(crate) async fn find(&self, id: &Id) -> Result<Option<Found>, Failure> {
        match self.read(id, self.freshness(id.kind())).await? {
            Some(found) if found.state() == State::Failed => {
                self.read(id, self.after_a_miss(id.kind())).await
            }
            other => Ok(other),
        }
    }

    /// [`Reader::find`] for one who need not know at once when Azure has finished with it.
    pub(crate) async fn peek(&self, id: &Id) -> Result<Option<Found>, Failure> {
        self.read(id, Freshness { polls: false, ..self.freshness(id.kind()) }).await
    }

    /// [`Reader::find`] for something that the user may only just have made.
    pub(crate) async fn look_for(&self, id: &Id) -> Result<Option<Found>, Failure> {
        match self.find(id).await? {
            None => self.read(id, self.after_a_miss(id.kind())).await,
            found => Ok(found),
        }
    }

    /// Asks Azure now, for when a decision must not rest on a shared read.
    pub(crate) async fn refresh(&self, id: &Id) -> Result<Option<Found>, Failure> {
        let (holder, asked) = (holder(id), Instant::now());
        let fetched = self.fetch(holder).await;
        match &fetched {
            Ok(found) => self.show(holder, found.clone()),
            Err(_) => self.doubt(id),
        }
        let found = within(fetched?, id);
        if found.is_none() {
            self.absent.lock().insert(id.clone(), asked);
        }
        Ok(found)
    }

    /// Keeps other passes from something that several objects compete for, until dropped.
    pub(crate) async fn reserve(&self, name: &str) -> Turn {
        self.work.turn(name).await
    }

    /// How long until the first of this pass's reads is stale, or an operation is due for a poll.
    /// Everything that shares a read wakes at that moment, and so shares the next one too.
    pub(crate) fn fresh_for(&self) -> Option<Duration> {
        self.next_look.left()
    }

    pub(super) fn freshness(&self, kind: &Kind) -> Freshness {
        let Occasion { changed_at, sync_period, .. } = self.occasion;
        let drifts = kind.trusted_for <= kind::SETTLED_FOR;
        Freshness {
            max_age: if drifts { kind.trusted_for.min(sync_period) } else { kind.trusted_for },
            begun_after: changed_at.checked_sub(TOGETHER).filter(|_| drifts),
            asker: 0,
            polls: true,
        }
    }

    pub(super) fn after_a_miss(&self, kind: &Kind) -> Freshness {
        let Occasion { changed_at, sync_period, .. } = self.occasion;
        let max_age = kind.trusted_for.min(sync_period).min(RECHECK);
        Freshness { max_age, begun_after: Some(changed_at), ..self.freshness(kind) }
    }

    async fn read(&self, id: &Id, fresh: Freshness) -> Result<Option<Found>, Failure> {
        let holder = holder(id);
        let shelf = self.shelf(holder);
        let selected =
            self.select(&shelf, fresh, |all| all.matching(&[holder.key()]), self.load(holder));
        let found = match selected.await?.pop() {
            Some(found) => Some(Arc::unwrap_or_clone(found)),
            // A list can lag behind, so a gap in one proves nothing.
            None if holder.kind().reading == Reading::Listed && !shelf.is_gone(holder.key()) => {
                self.refresh(holder).await?
            }
            None => None,
        };
        Ok(within(found, id))
    }

    pub(super) async fn select<T: Clone + Index<T>>(
        &self,
        shelf: &Shelf<T, T>,
        fresh: Freshness,
        select: impl Fn(&Items<T, T>) -> Vec<Arc<T>>,
        load: impl Future<Output = Result<Vec<T>, Failure>>,
    ) -> Result<Vec<Arc<T>>, Failure> {
        let (items, stale_at) = shelf.select(fresh, select, Box::pin(load)).await?;
        self.next_look.offer(stale_at);
        Ok(items)
    }

    /// Puts the effect of a write on the shelves. `None` says that the resource is gone.
    pub(super) fn show(&self, id: &Id, found: Option<Found>) {
        if id.kind().reading == Reading::InParent {
            return self.doubt(id);
        }
        let key = id.key().to_owned();
        if found.is_none() {
            let inside = format!("{key}/");
            self.inventory.resources.lock().forget(|shelf| shelf.starts_with(&inside));
        }
        self.shelf(id).edit(move |items| match &found {
            Some(found) => items.put(found.clone()),
            None => items.bury(&key),
        });
    }

    /// Follows a write whose effect is unknown: only a read that begins later will do.
    pub(super) fn doubt(&self, id: &Id) {
        self.absent.lock().remove(id);
        self.shelf(holder(id)).doubt();
    }

    fn shelf(&self, id: &Id) -> Arc<Shelf<Found, Found>> {
        let key = match id.kind().reading {
            Reading::Listed => format!("{}/{}", id.parent().key(), id.kind().collection),
            _ => id.key().into(),
        };
        self.inventory.resources.lock().get_or(key, Arc::default)
    }

    /// All that belongs on the shelf of `id`.
    async fn load(&self, id: &Id) -> Result<Vec<Found>, Failure> {
        let (parent, kind) = (id.parent(), id.kind());
        if kind.reading != Reading::Listed {
            return Ok(self.fetch(id).await?.into_iter().collect());
        }
        // Or else it has those of every resource below the scope.
        let query =
            if *kind == kind::ROLE_ASSIGNMENT { &[("$filter", "atScope()")][..] } else { &[] };
        let listed = self.session.list::<Value>(parent, kind, query).await;
        let listed = listed.map_err(|failure| {
            failure.context(format!("cannot list {}s in {}", kind.noun, parent.label()))
        })?;
        let found = listed.into_iter().filter_map(|body| {
            let id = parent.child(kind, body["name"].as_str()?);
            (Id::scope(body["id"].as_str()?) == id).then(|| Found::new(id, body))
        });
        Ok(found.collect())
    }

    async fn fetch(&self, id: &Id) -> Result<Option<Found>, Failure> {
        let asked = Instant::now();
        let body = self.session.get(id, &[]).await;
        let body =
            body.map_err(|failure| failure.context(format!("cannot read {}", id.label())))?;
        if body.is_none() {
            self.absent.lock().insert(id.clone(), asked);
        }
        Ok(body.map(|body| Found::new(id.clone(), body)))
    }
}

/// The resource whose read shows `id`.
fn holder(id: &Id) -> &Id {
    if id.kind().reading == Reading::InParent { id.parent() } else { id }
}

fn within(holder: Option<Found>, id: &Id) -> Option<Found> {
    holder.and_then(|found| if found.id == *id { Some(found) } else { found.child(id) })
}

//! The read-only view of a project that one pass has.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use plimsoll_client::Earliest;
use plimsoll_core::Failure;
use plimsoll_kube::rehearsal::Recorder;
use serde::de::DeserializeOwned;
use tokio::sync::{OwnedMutexGuard, SemaphorePermit};
use tokio::time::Instant;

use super::inventory::Inventory;
use super::item::{Item, SETTLED_FOR, Scope};
use super::rehearsal;
use super::shelf::{Freshness, Items};
use crate::client::{Project, RECHECK, Service, Session, reason};

/// Lets objects that change together, such as a pool being scaled down, share their fresh reads.
const TOGETHER: Duration = Duration::from_secs(5);

pub(crate) struct Reader {
    pub(super) session: Arc<Session>,
    pub(super) inventory: Arc<Inventory>,
    /// The ids of what this pass has made.
    pub(super) created: Mutex<HashSet<String>>,
    /// In a plan: what takes the writes. Reads then show the project as those would leave it.
    pub(super) recorder: Option<Recorder>,
    project: Project,
    pub(super) sync_period: Duration,
    changed_at: Instant,
    begun_after: Option<Instant>,
    next_look: Earliest,
}

impl Reader {
    /// `changed_at` is when the user last changed the object that the pass is about.
    pub(crate) fn new(
        session: Arc<Session>,
        inventory: Arc<Inventory>,
        project: Project,
        sync_period: Duration,
        changed_at: Instant,
        recorder: Option<Recorder>,
    ) -> Self {
        // Reads made with other credentials must not hide that this one has been revoked.
        let unproven = session.idle_for() > SETTLED_FOR.min(sync_period);
        let begun_after = unproven.then(Instant::now);
        Self {
            session,
            inventory,
            created: Mutex::default(),
            recorder,
            project,
            sync_period,
            changed_at,
            begun_after,
            next_look: Earliest::default(),
        }
    }

    /// For work that deletes: trust no read from long before the user's change.
    pub(super) fn read_afresh(&mut self) {
        self.begun_after = self.begun_after.max(self.changed_at.checked_sub(TOGETHER));
    }

    /// For an object that comes with resources but no record of them, as after a move: whoever made
    /// them did not write to our shelves.
    pub(crate) fn read_since_arrival(&mut self) {
        self.read_since(self.changed_at);
    }

    pub(super) fn read_since(&mut self, time: Instant) {
        self.begun_after = self.begun_after.max(Some(time));
    }

    /// Keeps other passes from something that several objects compete for, until dropped.
    pub(crate) async fn reserve(&self, name: &str) -> OwnedMutexGuard<()> {
        self.inventory.reserve(name).await
    }

    /// Gives the project's servers that are being made a head start. Hold it while making one.
    pub(crate) async fn berth(&self) -> Option<SemaphorePermit<'_>> {
        self.inventory.berths.wait().await
    }

    pub(crate) fn project(&self) -> &Project {
        &self.project
    }

    pub(crate) fn user(&self) -> Scope {
        Scope::User(self.session.id())
    }

    /// What the cloud offers. The client remembers these, so asking again costs no call.
    pub(crate) async fn offers(&self, service: Service) -> Result<bool, Failure> {
        self.session.offers(service).await
    }

    pub(crate) fn lacks(&self, feature: &str) -> bool {
        self.inventory.lacking.lock().contains(feature)
    }

    pub(crate) async fn has_extension(&self, alias: &str) -> Result<bool, Failure> {
        self.session.has_extension(alias).await
    }

    /// Fails, naming the spec's `field`, unless Neutron has the extension.
    pub(crate) async fn need_extension(&self, alias: &str, field: &str) -> Result<(), Failure> {
        if self.has_extension(alias).await? {
            return Ok(());
        }
        let message = format!("{field}: Neutron lacks the extension {alias}");
        Err(Failure::permanent(reason::SERVICE_NOT_OFFERED, message))
    }

    pub(crate) async fn compute_version(&self) -> Result<u32, Failure> {
        self.session.compute_version().await
    }

    /// How long until the first of this pass's reads is stale. Everything that shares a read
    /// wakes at that moment, and so shares the next one too.
    pub(crate) fn fresh_for(&self) -> Option<Duration> {
        self.next_look.left()
    }

    /// Brings another pass when the project's `T`s are next polled.
    pub(crate) fn join_next_poll<T: Item>(&self) {
        self.next_look.offer(self.inventory.shelf::<T>(&Scope::Project).next_poll());
    }

    pub(crate) async fn all<T: Item>(&self, scope: &Scope) -> Result<Vec<Arc<T>>, Failure> {
        self.select(scope, self.freshness::<T>(), Items::all).await
    }

    /// For a wait that nothing in the items themselves shows.
    pub(crate) async fn poll<T: Item>(&self, scope: &Scope) -> Result<Vec<Arc<T>>, Failure> {
        let fresh = Freshness { begun_after: Some(Instant::now()), ..self.freshness::<T>() };
        self.select(scope, fresh, Items::all).await
    }

    /// The project's items whose id, name, mark or parent is one of `terms`.
    pub(crate) async fn matching<T: Item>(&self, terms: &[&str]) -> Result<Vec<Arc<T>>, Failure> {
        self.select(&Scope::Project, self.freshness::<T>(), |items| items.matching(terms)).await
    }

    /// Finds what a user refers to. `pick` may only fail on a read made since the user's change.
    pub(crate) async fn look_up<T: Item, F>(
        &self,
        scope: &Scope,
        pick: impl Fn(Vec<Arc<T>>) -> Result<F, Failure>,
    ) -> Result<F, Failure> {
        if let Ok(found) = pick(self.all(scope).await?) {
            return Ok(found);
        }
        let found = self.select(scope, self.after_a_miss::<T>(), Items::all).await?;
        pick(found).map_err(|failure| failure.again_in(RECHECK))
    }

    /// [`Reader::matching`] for something that the user may only just have made.
    pub(crate) async fn look_for<T: Item>(&self, term: &str) -> Result<Vec<Arc<T>>, Failure> {
        let found = self.matching(&[term]).await?;
        if !found.is_empty() {
            return Ok(found);
        }
        self.select(&Scope::Project, self.after_a_miss::<T>(), |items| items.matching(&[term]))
            .await
    }

    /// One of the project's items. `None` is the cloud's own word that the id does not exist.
    pub(crate) async fn by_id<T: Item>(&self, id: &str) -> Result<Option<Arc<T>>, Failure> {
        let listed = self.matching::<T>(&[id]).await?.into_iter().find(|item| item.id() == id);
        let shelf = self.inventory.shelf::<T>(&Scope::Project);
        if listed.is_some() || shelf.is_gone(id) {
            return Ok(listed);
        }
        self.reread(id).await
    }

    /// An item as it is right now, for a write that replaces a list which others add to.
    pub(crate) async fn current<T: Item>(&self, item: Arc<T>) -> Result<Option<Arc<T>>, Failure> {
        if self.created.lock().contains(item.id()) {
            return Ok(Some(item));
        }
        self.reread(item.id()).await
    }

    /// Asks for one item by its id, whatever the shared read has.
    pub(crate) async fn reread<T: Item>(&self, id: &str) -> Result<Option<Arc<T>>, Failure> {
        let found = self.get::<T>(id).await?.filter(|item| !item.is_tombstone());
        let (id, copy) = (id.to_owned(), found.clone());
        self.inventory.shelf::<T>(&Scope::Project).edit(move |items| match &copy {
            Some(item) => items.put(item.clone()),
            None => items.bury(&id),
        });
        Ok(found.map(Arc::new))
    }

    fn freshness<T: Item>(&self) -> Freshness {
        Freshness {
            max_age: T::TRUSTED_FOR.min(self.sync_period),
            begun_after: self.begun_after,
            asker: Arc::as_ptr(&self.session).addr(),
            polls: true,
        }
    }

    fn after_a_miss<T: Item>(&self) -> Freshness {
        let usual = self.freshness::<T>();
        let begun_after = usual.begun_after.max(Some(self.changed_at));
        Freshness { max_age: usual.max_age.min(RECHECK), begun_after, ..usual }
    }

    async fn select<T: Item>(
        &self,
        scope: &Scope,
        fresh: Freshness,
        select: impl Fn(&Items<T>) -> Vec<Arc<T>>,
    ) -> Result<Vec<Arc<T>>, Failure> {
        let load = Box::pin(self.load(scope));
        let (items, stale_at) = self.inventory.shelf(scope).select(fresh, select, load).await?;
        self.next_look.offer(stale_at);
        Ok(items)
    }

    async fn load<T: Item>(&self, scope: &Scope) -> Result<Vec<T>, Failure> {
        match scope {
            _ if self.recorder.is_some() => rehearsal::read(self, scope).boxed().await,
            Scope::Id(id) => Ok(self.get(id).await?.into_iter().collect()),
            Scope::Query(_) => self.list::<T, T>(scope).await,
            _ => self.list_with_news(scope).await,
        }
    }

    /// The cloud's own list of `T`, with each item as a `D`.
    pub(super) async fn list<T: Item, D: DeserializeOwned>(
        &self,
        scope: &Scope,
    ) -> Result<Vec<D>, Failure> {
        let (service, mut path) = (T::COLLECTION.service, scope.path::<T>());
        let key = T::COLLECTION.list_key();
        let mut query = Vec::new();
        match scope {
            Scope::Id(id) => query.push(("id", id.as_str())),
            Scope::Query(pairs) => query.extend(pairs.iter().map(|(key, it)| (*key, it.as_str()))),
            Scope::Pool(_) | Scope::User(_) => {}
            Scope::Project if matches!(service, Service::Compute | Service::Volume) => {
                path.extend(T::HAS_DETAIL_LIST.then_some("detail"))
            }
            // Without this an administrator is shown every project's.
            Scope::Project => query.push(("project_id", self.project.id.as_str())),
        }
        let listed = self.session.list(service, &path, &query, &key).await;
        listed.map_err(|failure| failure.context(format!("cannot list {}s", T::COLLECTION.noun)))
    }

    async fn get<T: Item>(&self, id: &str) -> Result<Option<T>, Failure> {
        if self.recorder.is_some() {
            return Ok(rehearsal::read(self, &Scope::Id(id.into())).boxed().await?.pop());
        }
        self.show::<T, T>(id).await
    }

    /// The cloud's own word on one `T`, as a `D`.
    pub(super) async fn show<T: Item, D: DeserializeOwned>(
        &self,
        id: &str,
    ) -> Result<Option<D>, Failure> {
        let collection = T::COLLECTION;
        let reply = self.session.get(collection.service, &[collection.path, &[id]].concat()).await;
        let item = reply.and_then(|reply| reply.map(|it| collection.item_in(&it)).transpose());
        item.map_err(|failure| failure.context(format!("cannot read {} {id}", collection.noun)))
    }
}

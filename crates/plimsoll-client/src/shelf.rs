//! One shared read, kept up to date with our own writes.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use plimsoll_core::Failure;
use tokio::time::Instant;

/// Just under the quickest poll of a pass, so that each poll finds the last read stale.
const QUICKEST_READ: Duration = Duration::from_millis(900);
const SLOWEST_POLL: Duration = Duration::from_secs(10);

/// What a shelf needs to know about one cloud's items.
pub trait Index<T>: Send + 'static {
    fn id(item: &T) -> &str;

    /// What else it is searched by.
    fn terms(_item: &T) -> impl Iterator<Item = &str> {
        std::iter::empty()
    }

    /// Whether the cloud is working on it, so that a read soon goes stale.
    fn is_changing(_item: &T) -> bool {
        false
    }

    /// Whether it is only the record of something deleted.
    fn is_tombstone(_item: &T) -> bool {
        false
    }
}

/// The items of one read, indexed so that a pass costs the same in a project of any size.
pub struct Items<T, I> {
    by_id: BTreeMap<String, Arc<T>>,
    by_term: HashMap<u64, Vec<Arc<T>>>,
    hasher: RandomState,
    /// Ids that the cloud has said do not exist. A gap in the list proves nothing.
    gone: HashSet<String>,
    index: PhantomData<I>,
}

impl<T: Clone, I: Index<T>> Items<T, I> {
    fn new(items: &[T]) -> Self {
        let (by_id, by_term, hasher, gone) = Default::default();
        let mut all = Self { by_id, by_term, hasher, gone, index: PhantomData };
        // A copy has none of the spare room that parsing leaves in each list.
        items.iter().cloned().for_each(|item| all.put(item));
        all
    }

    pub fn all(&self) -> Vec<Arc<T>> {
        self.by_id.values().cloned().collect()
    }

    /// The items whose id or any term is one of `wanted`, in the order of their ids.
    pub fn matching(&self, wanted: &[&str]) -> Vec<Arc<T>> {
        let by_id = wanted.iter().filter_map(|id| self.by_id.get(*id));
        let by_term =
            wanted.iter().filter_map(|term| self.by_term.get(&self.hasher.hash_one(term)));
        let by_term =
            by_term.flatten().filter(|item| I::terms(&***item).any(|it| wanted.contains(&it)));
        let unique: BTreeMap<_, _> = by_id.chain(by_term).map(|item| (I::id(item), item)).collect();
        unique.into_values().cloned().collect()
    }

    pub fn is_gone(&self, id: &str) -> bool {
        self.gone.contains(id)
    }

    pub fn put(&mut self, item: T) {
        if I::is_tombstone(&item) {
            return self.bury(I::id(&item));
        }
        self.take(I::id(&item));
        self.gone.remove(I::id(&item));
        let item = Arc::new(item);
        for term in I::terms(&*item) {
            // Most terms belong to one item.
            let same = self.by_term.entry(self.hasher.hash_one(term));
            same.or_insert_with(|| Vec::with_capacity(1)).push(Arc::clone(&item));
        }
        self.by_id.insert(I::id(&item).into(), item);
    }

    pub fn bury(&mut self, id: &str) {
        self.take(id);
        self.gone.insert(id.into());
    }

    pub fn edit(&mut self, id: &str, change: impl FnOnce(&mut T)) {
        if let Some(mut item) = self.take(id).map(Arc::unwrap_or_clone) {
            change(&mut item);
            self.put(item);
        }
    }

    fn take(&mut self, id: &str) -> Option<Arc<T>> {
        let item = self.by_id.remove(id)?;
        for term in I::terms(&*item) {
            if let Some(same) = self.by_term.get_mut(&self.hasher.hash_one(term)) {
                same.retain(|other| I::id(other) != id);
            }
        }
        Some(item)
    }
}

/// How recent a read must be.
#[derive(Clone, Copy)]
pub struct Freshness {
    pub max_age: Duration,
    pub begun_after: Option<Instant>,
    /// Tells credentials apart, so that one's refusal is not another's.
    pub asker: usize,
    /// Whether an item that is changing makes the read stale soon.
    pub polls: bool,
}

/// The items selected, and when the read behind them will be stale.
type Selection<T> = Result<(Vec<Arc<T>>, Instant), Failure>;
type Edit<T, I> = Box<dyn Fn(&mut Items<T, I>) + Send>;

pub struct Shelf<T, I> {
    loading: tokio::sync::Mutex<()>,
    state: Mutex<State<T, I>>,
}

struct State<T, I> {
    items: Items<T, I>,
    /// When the read behind `items` began and ended.
    read: Option<(Instant, Instant)>,
    /// Counts the writes whose effect is unknown.
    doubts: u64,
    doubts_before_read: u64,
    /// The writes made during a read, which it may or may not show.
    overlapping: Option<Vec<Edit<T, I>>>,
    failure: Option<(usize, Instant, Failure)>,
    /// How many items the last read showed as changing.
    changing: usize,
    /// When that number last differed, or we last wrote.
    stirred: Instant,
}

impl<T: Clone, I: Index<T>> Default for Shelf<T, I> {
    fn default() -> Self {
        let state = State {
            items: Items::new(&[]),
            read: None,
            doubts: 0,
            doubts_before_read: 0,
            overlapping: None,
            failure: None,
            changing: 0,
            stirred: Instant::now(),
        };
        Self { loading: tokio::sync::Mutex::default(), state: Mutex::new(state) }
    }
}

impl<T: Clone, I: Index<T>> State<T, I> {
    fn answer(
        &self,
        fresh: Freshness,
        asked: Instant,
        select: &impl Fn(&Items<T, I>) -> Vec<Arc<T>>,
    ) -> Option<Selection<T>> {
        let sound = |(begun, _): &(Instant, Instant)| {
            self.doubts == self.doubts_before_read && Some(*begun) >= fresh.begun_after
        };
        if let Some((begun, ended)) = self.read.filter(sound) {
            let selected = select(&self.items);
            let poll = shortest_pause(ended - begun).min(fresh.max_age);
            let changing = fresh.polls && selected.iter().any(|item| I::is_changing(item));
            if asked < ended + if changing { poll } else { fresh.max_age } {
                return Some(Ok((selected, ended + fresh.max_age)));
            }
        }
        let (asker, failed, failure) = self.failure.as_ref()?;
        let until = *failed + failure.why().delay().unwrap_or(QUICKEST_READ).min(fresh.max_age);
        (*asker == fresh.asker && asked < until).then(|| Err(failure.clone()))
    }
}

/// A cloud that answers slowly is polled less, and so spends a fifth of its time on us.
fn shortest_pause(read: Duration) -> Duration {
    (read * 4).clamp(QUICKEST_READ, SLOWEST_POLL)
}

impl<T: Clone, I: Index<T>> Shelf<T, I> {
    /// Selects from a read that is recent enough, making one if need be.
    /// Those who ask together share one call, and its failure too.
    pub async fn select(
        &self,
        fresh: Freshness,
        select: impl Fn(&Items<T, I>) -> Vec<Arc<T>>,
        load: impl Future<Output = Result<Vec<T>, Failure>>,
    ) -> Selection<T> {
        let asked = Instant::now();
        if let Some(answer) = self.state.lock().answer(fresh, asked, &select) {
            return answer;
        }
        let _loading = self.loading.lock().await;
        let (begun, doubts) = {
            let mut state = self.state.lock();
            if let Some(answer) = state.answer(fresh, asked, &select) {
                return answer;
            }
            state.overlapping = Some(Vec::new());
            (Instant::now(), state.doubts)
        };
        let loaded = load.await;
        let (ended, mut state) = (Instant::now(), self.state.lock());
        let overlapping = state.overlapping.take().unwrap_or_default();
        state.failure = loaded.as_ref().err().map(|failure| (fresh.asker, ended, failure.clone()));
        let loaded = loaded?;
        let changing = loaded.iter().filter(|item| I::is_changing(item)).count();
        if std::mem::replace(&mut state.changing, changing) != changing {
            state.stirred = ended;
        }
        state.items = Items::new(&loaded);
        overlapping.iter().for_each(|edit| edit(&mut state.items));
        (state.read, state.doubts_before_read) = (Some((begun, ended)), doubts);
        Ok((select(&state.items), ended + fresh.max_age))
    }

    /// When all who wait for a changing item should ask again, so that they share one read.
    ///
    /// That is soon for as long as the cloud keeps finishing items, and otherwise after an eighth
    /// of the time since it last did.
    pub fn next_poll(&self) -> Instant {
        let state = self.state.lock();
        let Some((begun, ended)) = state.read else { return Instant::now() + QUICKEST_READ };
        let lull = ended.saturating_duration_since(state.stirred);
        ended + (lull / 8).clamp(shortest_pause(ended - begun), SLOWEST_POLL)
    }

    pub fn is_gone(&self, id: &str) -> bool {
        self.state.lock().items.is_gone(id)
    }

    /// Shows the effect of a write. Applying `edit` twice must be the same as once.
    pub fn edit(&self, edit: impl Fn(&mut Items<T, I>) + Send + 'static) {
        let mut state = self.state.lock();
        edit(&mut state.items);
        state.stirred = Instant::now();
        if let Some(overlapping) = &mut state.overlapping {
            overlapping.push(Box::new(edit));
        }
    }

    /// Follows a write whose effect is unknown: only a read that begins later will do.
    pub fn doubt(&self) {
        self.state.lock().doubts += 1;
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use tokio::time::sleep;

    use super::*;

    #[derive(Clone)]
    struct Server {
        id: String,
        status: String,
    }

    impl Index<Self> for Server {
        fn id(server: &Self) -> &str {
            &server.id
        }

        fn is_changing(server: &Self) -> bool {
            server.status == "BUILD"
        }
    }

    const FRESH: Freshness =
        Freshness { max_age: Duration::from_secs(50), begun_after: None, asker: 0, polls: true };

    #[derive(Default)]
    struct Nova {
        shelf: Shelf<Server, Server>,
        servers: Mutex<Vec<Server>>,
        calls: AtomicUsize,
    }

    fn server(id: &str, status: &str) -> Server {
        Server { id: id.into(), status: status.into() }
    }

    impl Nova {
        async fn find(&self, id: &str) -> usize {
            let load = async {
                self.calls.fetch_add(1, Ordering::Relaxed);
                let snapshot = self.servers.lock().clone();
                sleep(Duration::from_millis(100)).await;
                Ok(snapshot)
            };
            self.shelf.select(FRESH, |items| items.matching(&[id]), load).await.unwrap().0.len()
        }

        fn calls(&self) -> usize {
            self.calls.load(Ordering::Relaxed)
        }
    }

    #[tokio::test(start_paused = true)]
    async fn readers_share_a_call_and_only_a_changing_item_is_polled() {
        let nova = Nova::default();
        nova.servers.lock().extend([server("up", "ACTIVE"), server("new", "BUILD")]);
        futures::future::join_all((0..20).map(|_| nova.find("new"))).await;
        sleep(Duration::from_secs(1)).await;
        nova.find("up").await;
        assert_eq!(nova.calls(), 1);
        nova.find("new").await;
        assert_eq!(nova.calls(), 2);
        sleep(FRESH.max_age).await;
        nova.find("up").await;
        assert_eq!(nova.calls(), 3);
    }

    #[tokio::test(start_paused = true)]
    async fn polls_slow_down_only_while_nothing_is_finished() {
        let nova = Nova::default();
        nova.servers.lock().extend([server("slow", "BUILD"), server("slower", "BUILD")]);
        let poll = async || {
            tokio::time::sleep_until(nova.shelf.next_poll()).await;
            nova.find("slower").await;
            nova.shelf.next_poll() - Instant::now()
        };
        assert_eq!(poll().await, QUICKEST_READ);
        while poll().await < SLOWEST_POLL {
            assert!(nova.calls() < 30);
        }
        nova.servers.lock()[0] = server("slow", "ACTIVE");
        assert_eq!(poll().await, QUICKEST_READ);
    }

    #[tokio::test(start_paused = true)]
    async fn a_read_that_overlaps_a_write_does_not_hide_it() {
        let nova = Nova::default();
        let write = async {
            sleep(Duration::from_millis(50)).await;
            nova.shelf.edit(|items| items.put(server("new", "ACTIVE")));
        };
        tokio::join!(nova.find("other"), write);
        assert_eq!((nova.find("new").await, nova.calls()), (1, 1));
    }

    #[tokio::test(start_paused = true)]
    async fn after_a_lost_reply_only_a_later_read_will_do() {
        let nova = Nova::default();
        let write = async {
            sleep(Duration::from_millis(50)).await;
            nova.servers.lock().push(server("new", "ACTIVE"));
            nova.shelf.doubt();
            nova.find("new").await
        };
        assert_eq!(tokio::join!(nova.find("other"), write).1, 1);
    }
}

//! A bounded cache in which those who ask together share one answer, good or bad.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use plimsoll_core::Failure;
use tokio::sync::OnceCell;
use tokio::time::Instant;

/// How long a transient failure is passed on, so that a fleet's retries cost one try.
const BLIP_SHARED: Duration = Duration::from_secs(1);
/// What an entry weighs apart from its value, which keeps the number of failures bounded too.
const OVERHEAD: usize = 2048;

pub(super) struct Shelf<K, V> {
    capacity: usize,
    weigh: fn(&V) -> usize,
    state: Mutex<State<K, V>>,
}

struct State<K, V> {
    entries: HashMap<K, Entry<V>>,
    /// Counts uses, to tell which entry has gone unused the longest.
    uses: u64,
}

struct Entry<V> {
    slot: Arc<OnceCell<Answer<V>>>,
    access: u64,
    last_use: u64,
}

struct Answer<V> {
    result: Result<V, Failure>,
    weight: usize,
    /// When a failure is worth another try.
    expires: Option<Instant>,
}

impl<V> Entry<V> {
    fn serves(&self, access: u64) -> bool {
        match self.slot.get() {
            Some(Answer { result: Ok(_), .. }) => true,
            Some(Answer { expires: Some(end), .. }) if *end <= Instant::now() => false,
            _ => self.access == access,
        }
    }

    fn weight(&self) -> usize {
        OVERHEAD + self.slot.get().map_or(0, |answer| answer.weight)
    }
}

impl<K: Clone + Eq + Hash, V: Clone> Shelf<K, V> {
    pub(super) fn new(capacity: usize, weigh: fn(&V) -> usize) -> Self {
        Self { capacity, weigh, state: Mutex::new(State { entries: HashMap::new(), uses: 0 }) }
    }

    /// The value, if it is at hand.
    pub(super) fn peek(&self, key: &K) -> Option<V> {
        let State { entries, uses } = &mut *self.state.lock();
        let entry = entries.get_mut(key)?;
        *uses += 1;
        entry.last_use = *uses;
        entry.slot.get()?.result.as_ref().ok().cloned()
    }

    /// Runs `fetch` unless someone else has. A failure holds only for the same `access`.
    pub(super) async fn get(
        &self,
        key: &K,
        access: u64,
        fetch: impl Future<Output = Result<V, Failure>>,
    ) -> Result<V, Failure> {
        let slot = self.slot(key, access);
        let answer = slot.get_or_init(|| async { self.answer(Box::pin(fetch).await) }).await;
        self.make_room(key);
        match (answer.result.clone(), answer.expires) {
            // All who were told of it come back together, and share the next try as well.
            (Err(failure @ Failure::Permanent(_)), Some(end)) => {
                Err(failure.again_in(end.saturating_duration_since(Instant::now())))
            }
            (result, _) => result,
        }
    }

    fn slot(&self, key: &K, access: u64) -> Arc<OnceCell<Answer<V>>> {
        let State { entries, uses } = &mut *self.state.lock();
        let known = entries.remove(key).filter(|entry| entry.serves(access));
        let slot = known.map(|entry| entry.slot).unwrap_or_default();
        *uses += 1;
        entries.insert(key.clone(), Entry { slot: Arc::clone(&slot), access, last_use: *uses });
        slot
    }

    fn answer(&self, result: Result<V, Failure>) -> Answer<V> {
        let lasts = result.as_ref().err().and_then(|failure| match failure {
            Failure::Transient(_) => Some(BLIP_SHARED),
            other => other.why().delay(),
        });
        let weight = result.as_ref().map_or(0, self.weigh);
        Answer { result, weight, expires: lasts.map(|time| Instant::now() + time) }
    }

    fn make_room(&self, newest: &K) {
        let entries = &mut self.state.lock().entries;
        while entries.values().map(Entry::weight).sum::<usize>() > self.capacity {
            let others = entries.iter().filter(|(key, _)| *key != newest);
            let Some((oldest, _)) = others.min_by_key(|(_, entry)| entry.last_use) else { return };
            entries.remove(&oldest.clone());
        }
    }
}

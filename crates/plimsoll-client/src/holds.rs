//! Failures that are repeated from memory for a while, in place of asking again.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::Duration;

use parking_lot::Mutex;
use plimsoll_core::Failure;
use tokio::time::Instant;

pub(crate) struct Hold {
    failure: Failure,
    until: Instant,
}

impl Hold {
    pub(crate) fn new(failure: Failure, length: Duration) -> Self {
        Self { failure, until: Instant::now() + length }
    }

    /// The failure while the hold lasts. If it has a delay, that becomes the time left.
    pub(crate) fn failure(&self) -> Option<Failure> {
        let left = self.until.saturating_duration_since(Instant::now());
        (!left.is_zero()).then(|| match self.failure.why().delay() {
            Some(_) => self.failure.clone().again_in(left),
            None => self.failure.clone(),
        })
    }
}

pub struct Holds<K>(Mutex<HashMap<K, Hold>>);

impl<K> Default for Holds<K> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash> Holds<K> {
    pub fn check(&self, key: &K) -> Result<(), Failure> {
        self.0.lock().get(key).and_then(Hold::failure).map_or(Ok(()), Err)
    }

    /// Holds `key` for the failure's delay, if it has one and no longer hold is in place.
    pub fn place(&self, key: K, failure: &Failure) {
        let Some(delay) = failure.why().delay() else { return };
        let hold = Hold::new(failure.clone(), delay);
        let mut holds = self.0.lock();
        let now = Instant::now();
        holds.retain(|_, old| old.until > now);
        if holds.get(&key).is_none_or(|old| old.until < hold.until) {
            holds.insert(key, hold);
        }
    }

    pub fn lift(&self, key: &K) {
        self.0.lock().remove(key);
    }
}

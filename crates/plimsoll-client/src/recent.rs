//! A map that drops what nobody has asked for lately.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::Duration;

use tokio::time::Instant;

pub struct Recent<K, V> {
    entries: HashMap<K, (V, Instant)>,
    kept_unused: Duration,
    swept: Instant,
}

/// Keeps an entry for ten minutes, which is longer than a read of anything that changes is trusted.
impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self::keeping(Duration::from_mins(10))
    }
}

impl<K, V> Recent<K, V> {
    pub fn keeping(kept_unused: Duration) -> Self {
        Self { entries: HashMap::new(), kept_unused, swept: Instant::now() }
    }
}

impl<K: Eq + Hash, V: Clone> Recent<K, V> {
    pub fn forget(&mut self, which: impl Fn(&K) -> bool) {
        self.entries.retain(|key, _| !which(key));
    }

    pub fn get_or(&mut self, key: K, make: impl FnOnce() -> V) -> V {
        let now = Instant::now();
        if now - self.swept > self.kept_unused {
            self.entries.retain(|_, (_, used)| now - *used < self.kept_unused);
            self.swept = now;
        }
        let (value, used) = self.entries.entry(key).or_insert_with(|| (make(), now));
        *used = now;
        value.clone()
    }
}

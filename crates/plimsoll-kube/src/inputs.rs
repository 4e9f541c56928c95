//! Whatever a pass reads, it is woken by. There is no list of watches to keep in step with the code.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::Notify;

/// Stands for one reader. Every read takes it, and wakes the reader when what was read changes.
#[derive(Clone, Debug, Default)]
pub struct Inputs(Arc<Notify>);

impl Inputs {
    /// Resolves once something that was read has changed, even if that was before the call.
    pub async fn changed(&self) {
        self.0.notified().await;
    }
}

/// Makes an input of something that is not an object in a cache.
#[derive(Default)]
pub struct Signal(Mutex<Readers<()>>);

impl Signal {
    /// Call it before the read, so that no change falls between the two.
    pub fn subscribe(&self, inputs: &Inputs) {
        self.0.lock().add((), inputs);
    }

    /// Wakes those who have subscribed since it was last raised.
    pub fn raise(&self) {
        self.0.lock().wake_all();
    }
}

/// Who has read what. A wake-up ends a subscription, and the next pass renews those it needs.
pub(crate) struct Readers<T> {
    topics: HashMap<T, HashMap<usize, Weak<Notify>>>,
    until_sweep: usize,
}

impl<T> Default for Readers<T> {
    fn default() -> Self {
        Self { topics: HashMap::new(), until_sweep: 0 }
    }
}

impl<T: Eq + Hash> Readers<T> {
    pub(crate) fn add(&mut self, topic: T, inputs: &Inputs) {
        let reader = Arc::downgrade(&inputs.0);
        if self.topics.entry(topic).or_default().insert(reader.as_ptr().addr(), reader).is_none() {
            self.until_sweep = self.until_sweep.checked_sub(1).unwrap_or_else(|| self.sweep());
        }
    }

    pub(crate) fn wake(&mut self, topic: &T) {
        let readers = self.topics.remove(topic).unwrap_or_default();
        readers.values().filter_map(Weak::upgrade).for_each(|reader| reader.notify_one());
    }

    pub(crate) fn wake_all(&mut self) {
        let readers = self.topics.drain().flat_map(|(_, readers)| readers.into_values());
        readers.filter_map(|reader| reader.upgrade()).for_each(|reader| reader.notify_one());
    }

    pub(crate) fn is_read(&self, topic: &T) -> bool {
        self.topics.get(topic).is_some_and(|all| all.values().any(|it| it.strong_count() > 0))
    }

    /// Forgets readers that have ended. Returns how many are left, which as the distance to the
    /// next sweep keeps the cost per subscription constant.
    fn sweep(&mut self) -> usize {
        self.topics.retain(|_, readers| {
            readers.retain(|_, reader| reader.strong_count() > 0);
            !readers.is_empty()
        });
        self.topics.values().map(HashMap::len).sum()
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_change_wakes_its_readers_once() {
        let (mut readers, reader, bystander) =
            (Readers::default(), Inputs::default(), Inputs::default());
        readers.add("secret", &reader);
        readers.add("other", &bystander);
        for woken in [Some(()), None] {
            readers.wake(&"secret");
            assert_eq!(reader.changed().now_or_never(), woken);
        }
        assert_eq!(bystander.changed().now_or_never(), None);
    }

    #[test]
    fn readers_that_ended_are_forgotten() {
        let mut readers = Readers::default();
        (0..1000).for_each(|topic| readers.add(topic, &Inputs::default()));
        assert!(readers.topics.len() < 5);
    }
}

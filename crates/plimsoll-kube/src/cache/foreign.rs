//! A cache of another cluster, whose owner makes the calls and decides what an outage means.

use std::pin::pin;
use std::sync::Arc;

use futures::StreamExt;
use kube::api::ObjectMeta;
use kube::runtime::watcher;

use super::{Cache, Cached, Stored, watch_problem};

impl<K: Cached> Cache<K> {
    /// Keeps the cache current until the watch first fails, and returns why it did. Each object
    /// is stored as `slim` leaves it.
    #[doc(hidden)]
    pub async fn watch_until_broken(&self, slim: impl Fn(&mut K)) -> String {
        let mut events = pin!(self.events());
        while let Some(event) = events.next().await {
            match event {
                Ok(event) => self.record(event.modify(|stored| {
                    if let Stored::Readable(object) = stored {
                        slim(Arc::make_mut(object));
                    }
                })),
                // Only says that the watch fell behind. A new list follows.
                Err(watcher::Error::WatchError(status)) if status.code == 410 => {}
                Err(error) => return watch_problem(&error),
            }
        }
        "the watch ended".into()
    }

    /// Takes the reply to a call that the cache did not make, unless it knows something newer.
    /// The object must be within the cache's scope.
    #[doc(hidden)]
    pub fn remember(&self, object: Arc<K>) {
        self.0.store.lock().replied(Stored::Readable(object));
    }

    /// Takes the news that this very object is gone.
    #[doc(hidden)]
    pub fn forget(&self, meta: &ObjectMeta) {
        self.0.store.lock().found_gone(meta);
    }
}

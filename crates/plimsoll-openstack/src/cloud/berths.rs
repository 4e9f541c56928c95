//! Lets the first servers of a batch be made before the rest are begun.
//!
//! Calls are sent in order, so otherwise none would boot until all had their ports.

use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

/// Enough to keep a session's calls in flight at their limit.
const BERTHS: usize = 10;
/// Those who have the berths may be waiting for a service that hangs, and that we do not need.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

pub(super) struct Berths(Semaphore);

impl Default for Berths {
    fn default() -> Self {
        Self(Semaphore::new(BERTHS))
    }
}

impl Berths {
    pub(super) async fn wait(&self) -> Option<SemaphorePermit<'_>> {
        timeout(LONGEST_WAIT, self.0.acquire()).await.ok()?.ok()
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use tokio::time::{Instant, sleep};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_batch_goes_in_turn_but_a_hang_holds_nobody_up_for_long() {
        for (work, expected) in [(2, 2), (60, 5)] {
            let (berths, start) = (Berths::default(), Instant::now());
            let make = async |_| {
                let _berth = berths.wait().await;
                let began = start.elapsed().as_secs();
                sleep(Duration::from_secs(work)).await;
                began
            };
            assert_eq!(join_all((0..=BERTHS).map(make)).await[BERTHS - 1..], [0, expected]);
        }
    }
}

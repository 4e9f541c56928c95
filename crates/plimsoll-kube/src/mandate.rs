//! Keeps a leader that was frozen past its Lease from acting when it wakes.
//!
//! On waking, all its timers and sockets are ready at once, and another thread may get to a write
//! before the election notices. So each task looks at the clock itself, whenever it is polled.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use parking_lot::Mutex;
use tokio::time::Instant;

/// Until when the holder of one Lease may act. Once that has passed it is over for good.
#[derive(Clone, Default)]
pub(crate) struct Tenure(Arc<Mutex<Option<Instant>>>);

impl Tenure {
    /// False if it is over.
    pub(crate) fn extend(&self, until: Instant) -> bool {
        let mut end = self.0.lock();
        let lasts = end.is_none_or(|end| Instant::now() < end);
        if lasts {
            *end = Some(until);
        }
        lasts
    }

    fn lasts(&self) -> bool {
        self.0.lock().is_some_and(|end| Instant::now() < end)
    }
}

/// The tenures that an operator needs: none, unless there is an election.
#[derive(Clone, Default)]
pub(crate) struct Mandate(Arc<[Tenure]>);

impl FromIterator<Tenure> for Mandate {
    fn from_iter<I: IntoIterator<Item = Tenure>>(tenures: I) -> Self {
        Self(tenures.into_iter().collect())
    }
}

impl Mandate {
    /// Stops polling `work` when a tenure is over. The election then drops it.
    pub(crate) fn guard<F: Future>(self, work: F) -> impl Future<Output = F::Output> {
        let mut work = Box::pin(work);
        poll_fn(move |context| match self.0.iter().all(Tenure::lasts) {
            true => work.as_mut().poll(context),
            false => Poll::Pending,
        })
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::time::{sleep, timeout};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn work_that_wakes_after_its_tenure_does_not_go_on() {
        let (tenure, seconds) = (Tenure::default(), Duration::from_secs);
        let mandate = Mandate::from_iter([tenure.clone()]);
        let ends =
            async |nap| timeout(seconds(60), mandate.clone().guard(sleep(nap))).await.is_ok();
        assert!(tenure.extend(Instant::now() + seconds(10)));
        assert!(ends(seconds(9)).await);
        assert!(!ends(seconds(2)).await);
        assert!(!tenure.extend(Instant::now() + seconds(10)));
    }
}

//! Keeping track of the faults in force, whatever they do.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

/// Whether `text` is `pattern`, in which `*` stands for any text.
pub(crate) fn glob(pattern: &str, text: &str) -> bool {
    let Some((head, tail)) = pattern.split_once('*') else { return pattern == text };
    text.strip_prefix(head).is_some_and(|rest| {
        (0..=rest.len()).filter_map(|skip| rest.get(skip..)).any(|rest| glob(tail, rest))
    })
}

/// Which of the calls that a fault matches it hits. The default is all.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Turns {
    /// Calls to let pass before the next hit.
    pub spared: usize,
    /// Calls to let pass after each hit.
    pub gap: usize,
    pub remaining: Option<usize>,
}

impl Turns {
    fn take(&mut self) -> bool {
        if self.spared > 0 {
            self.spared -= 1;
            return false;
        }
        self.spared = self.gap;
        self.remaining = self.remaining.map(|count| count.saturating_sub(1));
        true
    }
}

/// A fault in force. Dropping this leaves it in force.
#[derive(Clone, Debug)]
pub struct Injected {
    hits: Arc<watch::Sender<usize>>,
    cleared: CancellationToken,
}

impl Injected {
    /// How many calls it has hit.
    pub fn hits(&self) -> usize {
        *self.hits.borrow()
    }

    /// Waits until it has hit a call. Work that the effect does at once is then done.
    pub async fn reached(&self) {
        // The channel cannot close while `self` holds its sender.
        let _ = self.hits.subscribe().wait_for(|hits| *hits > 0).await;
    }

    /// Ends the fault, closes the connections that it keeps hanging, and lets go of any work that
    /// it holds up.
    pub fn clear(&self) {
        self.cleared.cancel();
    }

    pub(crate) fn count_hit(&self) {
        self.hits.send_modify(|hits| *hits += 1);
    }

    pub(crate) fn is_cleared(&self) -> bool {
        self.cleared.is_cancelled()
    }

    pub(crate) async fn cleared(&self) {
        self.cleared.cancelled().await;
    }
}

pub(crate) struct Faults<F>(Mutex<Vec<(F, Turns, Injected)>>);

impl<F: Clone> Faults<F> {
    pub(crate) fn new() -> Self {
        Self(Mutex::default())
    }

    pub(crate) fn add(&self, turns: Turns, fault: F) -> Injected {
        let injected =
            Injected { hits: Arc::new(watch::Sender::new(0)), cleared: CancellationToken::new() };
        self.0.lock().push((fault, turns, injected.clone()));
        injected
    }

    /// The oldest fault that `matches` a call and whose turn it is.
    pub(crate) fn hitting(&self, matches: impl Fn(&F) -> bool) -> Option<(F, Injected)> {
        let mut faults = self.0.lock();
        faults.retain(|(_, turns, handle)| turns.remaining != Some(0) && !handle.is_cleared());
        faults.iter_mut().find_map(|(fault, turns, handle)| {
            (matches(fault) && turns.take()).then(|| (fault.clone(), handle.clone()))
        })
    }
}

//! Calls that go wrong on purpose.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{Call, Service};

/// What happens to a call that a [`Fault`] matches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Effect {
    /// Answer with this status, in the service's error format, and do no work.
    Status(u16),
    /// The same, with a `Retry-After` header.
    RetryAfter {
        /// Usually 429 or 503.
        status: u16,
        /// The header's value.
        seconds: u32,
    },
    /// Do the work, then close the connection without a reply.
    LoseReply,
    /// Do the work, then stay silent. [`Injected::reached`] tells when to kill the client.
    WorkThenHang,
    /// Answer 504 at once, as a proxy that gave up would, and do the work after this long.
    WorkLate(Duration),
    /// Do no work and stay silent.
    Hang,
}

/// Which calls go wrong, and how.
#[derive(Clone, Debug)]
pub struct Fault {
    service: Service,
    method: String,
    path: String,
    effect: Effect,
    remaining: Option<usize>,
}

impl Fault {
    /// A fault that lasts until it is cleared. `method` and `path` are matched whole against those
    /// of a [`Call`]; in both, `*` stands for any text.
    pub fn new(service: Service, method: &str, path: &str, effect: Effect) -> Self {
        Self { service, method: method.to_uppercase(), path: path.into(), effect, remaining: None }
    }

    /// Ends the fault after it has hit this many calls.
    #[must_use]
    pub fn times(self, count: usize) -> Self {
        Self { remaining: Some(count), ..self }
    }

    fn matches(&self, call: &Call) -> bool {
        self.service == call.service
            && glob(&self.method, &call.method)
            && glob(&self.path, &call.path)
    }
}

fn glob(pattern: &str, text: &str) -> bool {
    let Some((head, tail)) = pattern.split_once('*') else { return pattern == text };
    text.strip_prefix(head).is_some_and(|rest| {
        (0..=rest.len()).filter_map(|skip| rest.get(skip..)).any(|rest| glob(tail, rest))
    })
}

/// A fault in force. Dropping this leaves it in force.
#[derive(Clone, Debug)]
pub struct Injected {
    effect: Effect,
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

    /// Ends the fault, and closes the connections that it keeps hanging.
    pub fn clear(&self) {
        self.cleared.cancel();
    }

    pub(super) fn effect(&self) -> Effect {
        self.effect
    }

    pub(super) fn count_hit(&self) {
        self.hits.send_modify(|hits| *hits += 1);
    }

    pub(super) async fn cleared(&self) {
        self.cleared.cancelled().await;
    }
}

#[derive(Default)]
pub(super) struct Faults(Mutex<Vec<(Fault, Injected)>>);

impl Faults {
    pub(super) fn add(&self, fault: Fault) -> Injected {
        let injected = Injected {
            effect: fault.effect,
            hits: Arc::new(watch::Sender::new(0)),
            cleared: CancellationToken::new(),
        };
        self.0.lock().push((fault, injected.clone()));
        injected
    }

    /// The fault that hits this call, which uses up one of its turns.
    pub(super) fn matching(&self, call: &Call) -> Option<Injected> {
        let mut faults = self.0.lock();
        faults
            .retain(|(fault, handle)| fault.remaining != Some(0) && !handle.cleared.is_cancelled());
        let (fault, handle) = faults.iter_mut().find(|(fault, _)| fault.matches(call))?;
        fault.remaining = fault.remaining.map(|count| count - 1);
        Some(handle.clone())
    }
}

//! Calls that go wrong on purpose.

use std::time::Duration;

use super::Call;
use crate::serving::{Turns, glob};

/// What happens to a call that a [`Fault`] matches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Effect {
    /// Answer with this status and its usual error code, and do no work.
    Status(u16),
    /// The same, with a `Retry-After` header.
    RetryAfter {
        /// Usually 429 or 503.
        status: u16,
        /// The header's value.
        seconds: u32,
    },
    /// Answer with this error, and do no work.
    Error {
        /// The HTTP status.
        status: u16,
        /// Such as `RequestDisallowedByPolicy`.
        code: &'static str,
        /// What the user would read.
        message: &'static str,
    },
    /// Answer with this status and a message that quotes the call's credentials, and do no work.
    Echo(u16),
    /// Accept the call, and let its operation fail. The resource stays, as `Failed`. A call that
    /// is always synchronous is not affected.
    FailOperation {
        /// Such as `ZonalAllocationFailed`.
        code: &'static str,
        /// What the user would read.
        message: &'static str,
    },
    /// Accept the call, and keep its operation running until the fault is cleared.
    HoldOperation,
    /// Do the work and answer, both after this long.
    Delay(Duration),
    /// Do the work, then close the connection without a reply.
    LoseReply,
    /// Do the work, then stay silent. [`Injected::reached`](super::Injected::reached) tells when to
    /// kill the client.
    WorkThenHang,
    /// Answer 504 at once, as a gateway that gave up would, and do the work after this long.
    WorkLate(Duration),
    /// Do no work and stay silent.
    Hang,
}

/// Which calls go wrong, and how.
#[derive(Clone, Debug)]
pub struct Fault {
    /// The method and the path, with a blank between them.
    pattern: String,
    pub(super) effect: Effect,
    pub(super) turns: Turns,
}

impl Fault {
    /// A fault that lasts until it is cleared. `method` and `path` are matched whole, and without
    /// case, against those of a [`Call`]; in both, `*` stands for any text. So `/subscriptions/*`
    /// is all of Resource Manager, `*operation*` every poll and `*/token` every login.
    pub fn new(method: &str, path: &str, effect: Effect) -> Self {
        Self { pattern: format!("{method} {path}").to_lowercase(), effect, turns: Turns::default() }
    }

    /// Ends the fault after it has hit this many calls.
    #[must_use]
    pub fn times(mut self, count: usize) -> Self {
        self.turns.remaining = Some(count);
        self
    }

    /// Lets this many matching calls pass first.
    #[must_use]
    pub fn after(mut self, count: usize) -> Self {
        self.turns.spared = count;
        self
    }

    /// Hits only one in every `count` matching calls, starting with the first.
    #[must_use]
    pub fn every(mut self, count: usize) -> Self {
        self.turns.gap = count.saturating_sub(1);
        self
    }

    pub(super) fn matches(&self, call: &Call) -> bool {
        glob(&self.pattern, &format!("{} {}", call.method, call.path).to_lowercase())
    }
}

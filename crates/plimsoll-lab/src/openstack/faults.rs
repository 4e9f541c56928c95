//! Calls that go wrong on purpose.

use std::time::Duration;

use super::{Call, Service};
use crate::serving::{Turns, glob};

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
    /// Answer with this status and a message that quotes the call's credentials, and do no work.
    Echo(u16),
    /// Do the work, then close the connection without a reply.
    LoseReply,
    /// Do the work, then stay silent. [`Injected::reached`](super::Injected::reached) tells when to
    /// kill the client.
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
    pub(super) effect: Effect,
    pub(super) turns: Turns,
}

impl Fault {
    /// A fault that lasts until it is cleared. `method` and `path` are matched whole against those
    /// of a [`Call`]; in both, `*` stands for any text.
    pub fn new(service: Service, method: &str, path: &str, effect: Effect) -> Self {
        Self {
            service,
            method: method.to_uppercase(),
            path: path.into(),
            effect,
            turns: Turns::default(),
        }
    }

    /// Ends the fault after it has hit this many calls.
    #[must_use]
    pub fn times(self, count: usize) -> Self {
        Self { turns: Turns { remaining: Some(count), ..self.turns }, ..self }
    }

    pub(super) fn matches(&self, call: &Call) -> bool {
        self.service == call.service
            && glob(&self.method, &call.method)
            && glob(&self.path, &call.path)
    }
}

//! What the clients of all clouds share. Nothing here knows any one cloud's API.
//!
//! Every failure from here has [`Impact::Unseen`]: a call that went wrong says nothing about what
//! is in the cloud.

mod earliest;
mod exchange;
mod fingerprint;
mod holds;
pub mod reason;
mod recent;
mod shelf;
pub mod text;
mod tokens;
mod trust;

use std::time::Duration;

use plimsoll_core::{Failure, Impact};

pub use earliest::Earliest;
pub use exchange::{Advice, Clients, Reply, body_within, distrust, in_time, is_local, request};
pub use fingerprint::Fingerprint;
pub use holds::Holds;
pub use recent::Recent;
pub use shelf::{Freshness, Index, Items, Shelf};
pub use tokens::{Expiring, Tokens};
pub use trust::Trust;

/// How soon a permanent failure whose cause lies in the cloud is looked at again.
pub const RECHECK: Duration = Duration::from_secs(60);

/// A mistake in a user's credentials. A watch sees it being fixed, so there is no recheck.
pub fn invalid(message: impl AsRef<str>) -> Failure {
    Failure::permanent(reason::INVALID_CREDENTIALS, message).with_impact(Impact::Unseen)
}

/// A refusal whose cause lies in the cloud.
pub fn refused(reason: &'static str, message: impl AsRef<str>) -> Failure {
    Failure::permanent(reason, message).with_impact(Impact::Unseen).again_in(RECHECK)
}

//! Credentials, login and raw calls to an OpenStack cloud.
//!
//! Every failure from here has [`Impact::Unseen`](plimsoll_core::Impact::Unseen): a call that
//! went wrong says nothing about what is in the cloud.

mod catalog;
mod classify;
mod clouds_yaml;
mod credentials;
mod explanation;
mod holds;
mod keystone;
mod metrics;
mod paging;
pub(crate) mod reason;
mod service;
mod session;
mod sessions;
#[cfg(test)]
mod tests;
mod tokens;
mod transport;
mod trust;

use std::time::Duration;

use plimsoll_core::{Failure, Impact};
pub(crate) use reqwest::Method;

pub(crate) use self::credentials::Credentials;
pub(crate) use self::keystone::Project;
pub(crate) use self::metrics::CallMetrics;
pub(crate) use self::service::Service;
pub(crate) use self::session::Session;
pub(crate) use self::sessions::Sessions;

/// How soon a permanent failure whose cause lies in the cloud is looked at again.
pub(crate) const RECHECK: Duration = Duration::from_secs(60);

/// A mistake in the credentials Secret. A watch sees it being fixed, so there is no recheck.
fn invalid(message: impl AsRef<str>) -> Failure {
    Failure::permanent(reason::INVALID_CREDENTIALS, message).with_impact(Impact::Unseen)
}

/// A refusal whose cause lies in the cloud.
fn refused(reason: &'static str, message: impl AsRef<str>) -> Failure {
    Failure::permanent(reason, message).with_impact(Impact::Unseen).again_in(RECHECK)
}

/// Users' names for a message, in quotes.
fn listed<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    crate::text::some_of(names.into_iter().map(|name| format!("{name:?}")))
}

/// Identifies a value that holds secrets or is large, without keeping it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Fingerprint([u8; 32]);

impl Fingerprint {
    fn of<P: AsRef<[u8]>>(parts: impl IntoIterator<Item = P>) -> Self {
        let mut hash = aws_lc_rs::digest::Context::new(&aws_lc_rs::digest::SHA256);
        for part in parts {
            // The length keeps ["ab", "c"] apart from ["a", "bc"].
            hash.update(&part.as_ref().len().to_le_bytes());
            hash.update(part.as_ref());
        }
        let mut bytes = [0; 32];
        bytes.copy_from_slice(hash.finish().as_ref());
        Self(bytes)
    }
}

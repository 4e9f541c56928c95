//! Credentials, login and raw calls to an OpenStack cloud.
//!
//! Every failure from here has [`Impact::Unseen`](plimsoll_core::Impact::Unseen): a call that
//! went wrong says nothing about what is in the cloud.

mod capo_request;
mod catalog;
mod classify;
mod clouds_yaml;
mod credentials;
mod explanation;
mod keystone;
mod metrics;
mod paging;
pub(crate) mod reason;
mod service;
mod session;
mod sessions;
#[cfg(test)]
mod tests;
mod transport;

pub(crate) use plimsoll_client::{Fingerprint, RECHECK};
use plimsoll_client::{invalid, refused};
pub(crate) use reqwest::Method;

pub(crate) use self::keystone::Project;
pub(crate) use self::metrics::CallMetrics;
pub(crate) use self::service::Service;
pub(crate) use self::session::Session;
pub(crate) use self::sessions::Sessions;

/// Users' names for a message, in quotes.
fn listed<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    crate::text::some_of(names.into_iter().map(|name| format!("{name:?}")))
}

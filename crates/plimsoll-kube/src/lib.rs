//! Runs Kubernetes operators whose status obeys the Plimsoll status rules.

mod client;
mod error;
pub mod manager;
pub mod manifests;
mod metrics;
mod operator;
mod runtime;
mod webhook;

pub use client::ClusterFlags;
pub use error::Error;
pub use metrics::Metrics;
pub use operator::{Install, Operator};
pub use runtime::{Runtime, Settings};
pub use webhook::{Review, Webhook};

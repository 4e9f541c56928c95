//! Runs Kubernetes operators whose status obeys the Plimsoll status rules.

mod cache;
mod client;
pub mod cluster_api;
pub mod conditions;
mod driver;
mod error;
mod events;
mod inputs;
pub mod manager;
pub mod manifests;
mod metrics;
mod operator;
mod runtime;
mod secrets;
mod webhook;

pub use cache::{Cache, Key, Kind};
pub use client::ClusterFlags;
pub use driver::{Context, Gate, Reconciler, Status, Stopped, drive};
pub use error::Error;
pub use events::Events;
pub use inputs::Inputs;
pub use metrics::Metrics;
pub use operator::{Install, Operator};
pub use runtime::{Runtime, Settings};
pub use secrets::{SecretData, Secrets};
pub use webhook::{Review, Webhook};

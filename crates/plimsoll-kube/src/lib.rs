//! Runs Kubernetes operators whose status obeys the Plimsoll status rules.

mod apply;
mod cache;
mod client;
pub mod cluster_api;
pub mod conditions;
mod contents;
mod driver;
mod error;
mod events;
mod files;
mod inputs;
pub mod manager;
pub mod manifests;
mod metrics;
mod operator;
mod rollout;
mod runtime;
mod secrets;
mod webhook;

pub use apply::{Applier, Id};
pub use cache::{Cache, Cached, Key, Kind};
pub use client::ClusterFlags;
pub use contents::Contents;
pub use driver::{Context, Gate, Reconciler, Status, Stopped, drive};
pub use error::Error;
pub use events::Events;
pub use files::Files;
pub use inputs::Inputs;
pub use metrics::Metrics;
pub use operator::{Install, LeaseTiming, Operator};
pub use rollout::Workload;
pub use runtime::{Runtime, Settings};
pub use secrets::{SecretData, Secrets};
pub use webhook::{Review, Webhook};

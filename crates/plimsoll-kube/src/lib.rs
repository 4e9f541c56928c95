//! Runs Kubernetes operators whose status obeys the Plimsoll status rules.

mod apply;
mod cache;
mod client;
pub mod cluster_api;
pub mod conditions;
mod contents;
pub mod crd;
mod driver;
mod error;
mod events;
mod files;
pub mod findings;
mod foreign;
pub mod handover;
mod inputs;
pub mod manager;
pub mod manifests;
mod metrics;
mod operator;
#[doc(hidden)]
pub mod rehearsal;
mod rollout;
mod runtime;
mod secrets;
mod webhook;

pub use apply::{Applier, Id, fingerprint, ownership::owns_all};
pub use cache::{Cache, Cached, Key, Kind, Scope};
pub use client::{ClusterFlags, client_for};
pub use contents::Contents;
pub use driver::{Context, Gate, Reconciler, Status, Stopped, drive};
pub use error::{Error, cause};
pub use events::Events;
pub use files::Files;
pub use findings::Findings;
pub use inputs::{Inputs, Signal};
pub use metrics::Metrics;
pub use operator::{Install, LeaseTiming, Operator, rule};
pub use rollout::Workload;
pub use runtime::{Runtime, Settings};
pub use secrets::{SecretData, Secrets};
pub use webhook::{Review, Webhook};

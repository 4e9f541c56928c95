//! Runs Kubernetes operators whose status obeys the Plimsoll status rules.
//!
//! You write a [`Reconciler`], which does the work and says how each step ended. It never sets a
//! condition or picks a delay. From its reports the library derives `Ready`, `Progressing`,
//! `Retrying` and `Degraded`, writes status only when it changes, and schedules the next try.
//!
//! | To | Use |
//! |---|---|
//! | Do the work | [`Reconciler`], [`Context`], and the outcomes of [`plimsoll_core`] |
//! | Read other objects, and be woken when they change | [`Cache`], [`Inputs`], [`Signal`] |
//! | Run it | [`drive`], inside an [`Operator`], given to [`main`] |
//! | Define and guard a kind | [`crd`], [`conditions`], [`Webhook`] |
//! | Test that it tells the truth | [`Witness`] |
//!
//! The repository's `examples/backup-operator` is a whole operator, with its test.
//!
//! What this documentation shows is the API, and stays compatible. Hidden items serve Plimsoll's
//! own operators, and may change in any release.

#![warn(missing_docs)]

mod cache;
pub mod conditions;
pub mod crd;
mod driver;
mod error;
mod events;
mod inputs;
mod lean;
mod mandate;
mod metrics;
mod operator;
mod places;
mod program;
mod runtime;
mod webhook;
mod witness;
#[doc(hidden)]
pub mod yaml;

pub use cache::{Cache, Cached, Key, Kind};
pub use driver::{Context, Gate, Reconciler, Status, Stopped, drive};
pub use error::Error;
pub use events::Events;
pub use inputs::{Inputs, Signal};
pub use metrics::Metrics;
pub use operator::{Install, Operator};
pub use program::main;
pub use runtime::{Runtime, Settings};
pub use webhook::{Review, Webhook};
pub use witness::Witness;

// The rest is for Plimsoll's own operators.

#[doc(hidden)]
mod apply;
#[doc(hidden)]
mod client;
#[doc(hidden)]
pub mod cluster_api;
#[doc(hidden)]
mod contents;
#[doc(hidden)]
mod files;
#[doc(hidden)]
pub mod findings;
#[doc(hidden)]
mod foreign;
#[doc(hidden)]
pub mod handover;
#[doc(hidden)]
pub mod kubeconfig;
#[doc(hidden)]
pub mod late_creates;
#[doc(hidden)]
pub mod manager;
#[doc(hidden)]
pub mod manifests;
#[doc(hidden)]
pub mod rehearsal;
#[doc(hidden)]
mod rollout;
#[doc(hidden)]
mod secrets;

#[doc(hidden)]
pub use {
    apply::{Applier, Id, fingerprint, ownership::owns_all},
    cache::Scope,
    client::{ClusterFlags, client_for},
    contents::Contents,
    error::cause,
    files::Files,
    findings::Findings,
    operator::{LeaseTiming, rule},
    rollout::Workload,
    secrets::{SecretData, Secrets},
};

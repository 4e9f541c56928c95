//! Installs, upgrades and removes Kyma modules on many runtime clusters.

mod api;
mod operator;
mod registry;
mod runtime;

pub use operator::{Options, operator};

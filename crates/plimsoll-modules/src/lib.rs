//! Installs, upgrades and removes Kyma modules on many runtime clusters.

mod api;
mod fleet;
mod kyma;
mod manifest;
mod operator;
mod options;
mod registry;
mod runtime;

pub use operator::operator;
pub use options::{Options, Setup};

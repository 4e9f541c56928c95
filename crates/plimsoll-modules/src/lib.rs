//! Installs, upgrades and removes Kyma modules on many runtime clusters.

mod operator;
mod registry;

pub use operator::{Options, operator};

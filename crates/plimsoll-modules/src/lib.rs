//! Installs, upgrades and removes Kyma modules on many runtime clusters.

mod operator;

pub use operator::{Options, operator};

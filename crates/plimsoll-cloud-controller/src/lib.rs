//! The operator that installs a cluster's cloud controller manager and keeps its cloud config
//! and trusted certificates in step.

mod api;
mod ca_bundle;
mod cloud_config;
mod controller;
mod facts;
mod injector;
mod install;
mod operands;
mod options;

pub use injector::Injector;
pub use install::operator;
pub use options::Options;

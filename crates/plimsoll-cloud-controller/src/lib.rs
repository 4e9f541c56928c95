//! The operator that installs a cluster's cloud controller manager and keeps its cloud config
//! and trusted certificates in step.

#![allow(dead_code)]

mod ca_bundle;
mod cloud_config;
mod facts;
mod injector;
mod operands;

pub use injector::Injector;

//! The Azure provider.

mod cluster;
pub(crate) mod harness;
mod identity;
mod machine;
mod plan;
mod pool;
mod status;
mod subscription;
mod templates;

//! The Azure provider.

mod cluster;
mod harness;
mod identity;
mod machine;
mod status;
mod subscription;
mod templates;

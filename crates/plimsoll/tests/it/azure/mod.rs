//! The Azure provider.

mod cluster;
mod harness;
mod identity;
mod machine;
mod subscription;
mod templates;

//! The Azure provider.

mod cluster;
mod harness;
mod subscription;
mod templates;

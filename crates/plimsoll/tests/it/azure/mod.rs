//! The Azure provider.

mod harness;
mod subscription;
mod templates;

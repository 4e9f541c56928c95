//! The module operator, between a real control plane and a real runtime.

pub(crate) mod harness;
mod kyma;
mod manifest;

//! The module operator, between a real control plane and a real runtime.

mod harness;
mod kyma;
mod manifest;

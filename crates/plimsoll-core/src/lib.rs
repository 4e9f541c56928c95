//! The status rules, the resource graph and mutability tables that Plimsoll's operators share.
//! Nothing here does I/O or knows about Kubernetes clients.

#![warn(missing_docs)]

pub mod mutability;
mod outcome;

pub use outcome::{Failure, Impact, Outcome, Wait, Why};

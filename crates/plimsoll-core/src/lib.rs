//! The status rules, the resource graph and mutability tables that Plimsoll's operators share.
//! Nothing here does I/O or knows about Kubernetes clients.
//!
//! An operator records how each step of its work ended in a [`Pass`]. It never sets a condition
//! or picks a delay: [`decide`] derives both.

#![warn(missing_docs)]

pub mod check;
pub mod condition;
mod decide;
pub mod graph;
pub mod mutability;
mod outcome;
mod pass;

pub use condition::{Condition, Truth};
pub use decide::{Memory, Rules, Verdict, decide};
pub use outcome::{Failure, Impact, Outcome, Wait, Why};
pub use pass::{Intent, Part, Pass};

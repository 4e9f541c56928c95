//! The Azure provider.

mod harness;

//! A Cluster API infrastructure provider for self-managed clusters on Azure.

mod api;
mod operator;

pub use operator::{Options, operator};

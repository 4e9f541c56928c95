//! The Cluster API infrastructure provider for OpenStack.
//!
//! `api` and `admission` hold what users write. `client` speaks to a cloud, `cloud` shares its
//! reads, `resources` describes each thing that is made there, and `controllers` puts them together.

mod admission;
mod api;
mod client;
mod cloud;
mod controllers;
mod operator;
mod resources;
mod text;

pub use api::StorageVersion;
pub use operator::{Options, operator};

//! A Cluster API infrastructure provider for self-managed clusters on Azure.

mod admission;
mod api;
mod client;
mod cloud;
mod controllers;
mod operator;
mod resources;

pub use operator::{Options, operator};

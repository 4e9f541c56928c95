//! Plimsoll.

#[allow(dead_code)]
mod admission;
#[allow(dead_code, unused_imports)]
mod api;

#[allow(dead_code, unused_imports)]
mod client;

mod operator;

pub use operator::{Options, operator};

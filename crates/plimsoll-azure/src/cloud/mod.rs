//! Azure's resources, read once and shared, and changed only through the graph.
//!
//! Passes are frequent and calls are dear. So every read is kept on a shelf, which our own writes
//! bring up to date, and which is read again only when it is old, in doubt, or holds something
//! that Azure is working on. Every resource is a [`Node`], told apart by a few pure functions.

mod compare;
mod contents;
mod found;
mod instances;
mod inventory;
mod node;
mod operations;
mod power;
mod reader;
mod rehearse;
mod request;
mod send;
mod skus;
mod tags;
#[cfg(test)]
mod tests;

pub(crate) use self::compare::{covers, merge_children, pruned};
pub(crate) use self::found::Found;
pub(crate) use self::instances::Instance;
pub(crate) use self::inventory::{Inventories, Turn};
pub(crate) use self::node::Node;
pub(crate) use self::power::Health;
pub(crate) use self::reader::{Occasion, Reader};
pub(crate) use self::request::Request;
pub(crate) use self::skus::Sku;
pub(crate) use self::tags::{Owner, Tags};

/// Azure Resource Manager, as one pass over one object may use it.
pub(crate) struct Arm {
    pub reader: Reader,
}

pub(crate) type Graph<'a> = plimsoll_core::graph::Graph<'a, Arm>;

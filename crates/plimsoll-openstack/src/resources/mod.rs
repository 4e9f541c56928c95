//! Each cloud resource, described once: how to find it, what it lacks, and how to remove it.

pub(crate) mod address;
pub(crate) mod frontend;
pub(crate) mod load_balancer;
pub(crate) mod lookup;
pub(crate) mod member;
pub(crate) mod network;
mod ownership;
pub(crate) mod pairs;
pub(crate) mod pool;
pub(crate) mod port;
pub(crate) mod router;
pub(crate) mod rules;
pub(crate) mod security_group;
pub(crate) mod server;
pub(crate) mod server_group;
mod tags;
pub(crate) mod trunk;
pub(crate) mod virtual_ip;
pub(crate) mod volume;
pub(crate) mod workload;

use plimsoll_core::graph;

pub(crate) use self::ownership::{Claim, Owned, Owner};
pub(crate) use self::tags::Tags;
use crate::cloud::{Call, OpenStack};

pub(crate) type Graph<'a> = graph::Graph<'a, OpenStack>;
type Move = graph::Move<Call>;

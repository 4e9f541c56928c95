//! A [`World`] for each test: its own namespace, Cluster API core, cloud and `plimsoll run`.
//!
//! ```ignore
//! let world = World::builder().sync_period(secs(2)).start().await;
//! let cluster = world.cluster("demo", json!({"tags": ["a"]})).await;
//! let machine = world.machine("demo", "demo-0", Role::Worker, json!({})).await;
//! machine.ready().await;
//! cluster.patch(json!({"spec": {"tags": ["b"]}})).await;
//! world.delete_cluster("demo").await;
//! world.cloud.assert_as_before().await;
//! ```
//!
//! Every status that is stored in a world is held against the status rules, and every status,
//! event and log line is searched for its secrets. A test need not ask for either.

mod cloud;
mod dialect;
mod namespace;
mod object;
mod operator;
mod plane;
mod tests;
mod wait;
pub(crate) mod witness;
mod world;

pub(crate) use cloud::{Cloud, Target};
pub(crate) use namespace::{CREDENTIALS, Namespace, Role, merged};
pub(crate) use object::{Kind, Object, Version};
pub(crate) use operator::Operator;
pub(crate) use plane::BACKGROUND;
pub(crate) use wait::{eventually, holds_for, secs};
pub(crate) use world::{Builder, World};

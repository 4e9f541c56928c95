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
//!
//! The names that this module exports are OpenStack's; `azure::harness` has the same for Azure.

pub(crate) mod catalogue;
mod cloud;
mod dialect;
mod foresight;
pub(crate) mod namespace;
mod object;
mod openstack;
mod operator;
mod plan;
mod plane;
mod provider;
pub(crate) mod tests;
mod wait;
pub(crate) mod witness;
pub(crate) mod world;

pub(crate) use cloud::{Cloud, Target};
pub(crate) use dialect::{BY_PREDECESSOR, is_by_another};
pub(crate) use foresight::Write;
pub(crate) use namespace::{Role, merged};
pub(crate) use object::{Kind, Object, Version};
pub(crate) use openstack::CREDENTIALS;
pub(crate) use operator::{Operator, plimsoll};
pub(crate) use plan::{Plan, until_allowed};
pub(crate) use plane::BACKGROUND;
pub(crate) use provider::Provider;
pub(crate) use wait::{REAL_AZURE, eventually, holds_for, secs};

pub(crate) type Builder = world::Builder<Cloud>;
pub(crate) type Namespace = namespace::Namespace<Cloud>;
pub(crate) type World = world::World<Cloud>;

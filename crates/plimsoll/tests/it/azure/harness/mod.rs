//! The [worlds](crate::harness) of the Azure provider.
//!
//! ```ignore
//! let world = World::builder().sync_period(secs(2)).start().await;
//! let cluster = world.cluster("demo", json!({"bastionSpec": {"azureBastion": {}}})).await;
//! let machine = world.machine("demo", "demo-0", Role::Worker, json!({})).await;
//! machine.ready().await;
//! world.simulator().inject(Fault::new("DELETE", "*/disks/*", Effect::Status(503)).times(1));
//! world.delete_cluster("demo").await;
//! world.cloud.assert_as_before().await;
//! ```
//!
//! Each namespace has the identity [`IDENTITY`], which logs in with the Secret of the same name.
//! The operator also has a federated token and a managed identity for the same client.
//!
//! Besides what every world checks, each body that the operator sends is held against Microsoft's
//! schemas.

mod cloud;
mod foresight;
mod pools;
mod provider;
mod schemas;
mod template;
mod tests;

pub(crate) use self::cloud::{Cloud, Target};
pub(crate) use self::pools::{POOL_KINDS, Workload};
pub(crate) use self::provider::{IDENTITY, KUBERNETES_VERSION, SIZE};
pub(crate) use self::template::Template;
pub(crate) use crate::harness::BY_PREDECESSOR;
pub(crate) use crate::harness::{Kind, Object, Role, Version, eventually, holds_for, merged, secs};

pub(crate) type Builder = crate::harness::world::Builder<Cloud>;
pub(crate) type Namespace = crate::harness::namespace::Namespace<Cloud>;
pub(crate) type World = crate::harness::world::World<Cloud>;

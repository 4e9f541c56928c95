//! AzureMachinePools and their instances, from creation to deletion.

mod faults;
mod fields;
mod lives;
mod scaling;
mod takeover;

use std::ops::Deref;

use k8s_openapi::api::core::v1::Node;
use kube::Api;
use kube::api::Patch;
use plimsoll_core::Truth::{False, True, Unknown};
use plimsoll_core::condition::{DEGRADED, PROGRESSING, READY, RETRYING};
use plimsoll_lab::azure::{Effect, Fault, resource_id};
use serde_json::{Value, json};

use super::harness::{
    Builder, Kind, Object, POOL_KINDS, Version, Workload, World, eventually, holds_for, secs,
};

const POOL: &str = "workers";
const SETS: &str = "*/virtualMachineScaleSets/*";
const PROFILE: &str = "/properties/virtualMachineProfile";

fn builder() -> Builder {
    POOL_KINDS.into_iter().fold(World::builder(), Builder::following)
}

fn image(version: &str) -> Value {
    let sold = json!({"publisher": "p", "offer": "o", "sku": "s", "version": version});
    json!({"marketplace": sold})
}

fn has_its_machine(member: &Version) -> bool {
    let mut owners = member.at("metadata.ownerReferences").as_array().into_iter().flatten();
    owners.any(|it| it["kind"] == "Machine")
}

/// Waits until the pool has settled with this many instances, and gives their names.
async fn settled_with(world: &World, pool: &Object, count: usize) -> Vec<String> {
    let mut names = Vec::new();
    eventually(&format!("{} to settle with {count} instances", pool.name), async || {
        let (it, members) = (pool.get().await, world.list(Kind::AzureMachinePoolMachine).await);
        names = members.iter().map(|it| it.text("spec.instanceID").to_owned()).collect();
        let core = world.object(Kind::MachinePool, &pool.name).get().await;
        it.is_settled()
            && it.at("status.replicas") == count
            && core.at("spec.providerIDList").as_array().map_or(0, Vec::len) == count
            && members.len() == count
            && members.iter().all(|it| it.is_settled() && has_its_machine(it))
    })
    .await;
    names
}

async fn scale(world: &World, pool: &Object, replicas: usize) {
    let patch = json!({"spec": {"replicas": replicas}});
    world.object(Kind::MachinePool, &pool.name).patch(patch).await;
}

/// A world with a ready cluster of the world's own name, which counts as having been there before.
struct Stage {
    world: World,
    workload: Workload,
}

impl Deref for Stage {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Stage {
    async fn of(builder: Builder) -> Self {
        let world = builder.start().await;
        let cluster = world.cluster(&world.name, json!({})).await;
        let workload = world.workload(&world.name).await;
        cluster.ready().await;
        world.cloud.remember().await;
        world.simulator().clear_calls();
        Self { world, workload }
    }

    /// Makes [`POOL`], waits for it to settle, and forgets the calls so far.
    async fn ready_pool(&self, replicas: usize, changes: Value) -> Object {
        let pool = self.pool(&self.name, POOL, replicas, changes, json!({})).await;
        settled_with(self, &pool, replicas).await;
        self.simulator().clear_calls();
        pool
    }

    fn set_id(&self) -> String {
        resource_id(&self.name, &format!("Microsoft.Compute/virtualMachineScaleSets/{POOL}"))
    }

    fn set(&self) -> Value {
        self.simulator().get(&self.set_id()).unwrap()
    }

    fn member(&self, instance: &str) -> Object {
        self.object(Kind::AzureMachinePoolMachine, &format!("{POOL}-{instance}"))
    }

    async fn make_unready(&self, instance: &str) {
        let member = self.member(instance).get().await;
        let status = json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}});
        let (nodes, patch) = (Api::<Node>::all(self.client.clone()), Patch::Merge(status));
        let name = member.text("status.nodeRef.name");
        nodes.patch_status(name, &Default::default(), &patch).await.unwrap();
    }

    /// Each write's method and the last word of its path, such as `DELETE 2`.
    fn writes(&self) -> Vec<String> {
        let writes = self.cloud.writes().into_iter();
        writes.map(|it| format!("{} {}", it.method, it.path.rsplit('/').next().unwrap())).collect()
    }

    async fn assert_no_write_for(&self, seconds: u64) {
        holds_for(secs(seconds), "Azure gets no write", async || self.writes().is_empty()).await;
    }

    async fn delete_pool_and_find_nothing_left(&self) {
        let owner = self.object(Kind::MachinePool, POOL);
        owner.delete().await;
        owner.gone().await;
        self.cloud.assert_as_before().await;
        eventually("its Machines to go", async || self.list(Kind::Machine).await.is_empty()).await;
        assert_eq!(self.list(Kind::AzureMachinePoolMachine).await, []);
    }
}

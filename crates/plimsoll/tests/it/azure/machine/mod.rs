//! AzureMachines, from creation to deletion.

mod changes;
mod config;
mod faults;
mod health;
mod shapes;
mod takeover;

use plimsoll_core::Truth::{False, True, Unknown};
use plimsoll_core::condition::{DEGRADED, DELETING, PAUSED, PROGRESSING, READY, RETRYING};
use plimsoll_lab::azure::{Effect, Fault, resource_id};
use serde_json::{Value, json};

use super::harness::{Builder, Kind, Object, Role, Version, World, eventually, holds_for, secs};

const VMS: &str = "*/virtualMachines/*";

/// A world with the ready cluster `demo`, whose resources count as having been there before.
async fn with_cluster(builder: Builder) -> World {
    let world = builder.start().await;
    world.cluster("demo", json!({})).await.ready().await;
    world.cloud.remember().await;
    world.simulator().clear_calls();
    world
}

async fn worker(world: &World, name: &str, changes: Value) -> Object {
    world.machine("demo", name, Role::Worker, changes).await
}

fn vm_id(name: &str) -> String {
    resource_id("demo", &format!("Microsoft.Compute/virtualMachines/{name}"))
}

/// How many calls with this method went to a path that ends with `end`.
fn count(world: &World, method: &str, end: &str) -> usize {
    world
        .simulator()
        .calls()
        .iter()
        .filter(|it| it.method == method && it.path.ends_with(end))
        .count()
}

fn operations(version: &Version) -> &[Value] {
    version.at("status.longRunningOperationStates").as_array().map_or(&[], Vec::as_slice)
}

/// Waits until Azure is creating the machine's VM.
async fn until_creating(machine: &Object) -> Version {
    let is_the_vm = |it: &Value| it["serviceName"] == "virtualmachine" && it["type"] == "PUT";
    machine.until("its VM's operation is stored", |it| operations(it).iter().any(is_the_vm)).await
}

/// Waits for a condition whose message has this phrase.
async fn until_says(object: &Object, kind: &str, phrase: &str) -> Version {
    object.until(&format!("{kind} says {phrase:?}"), |it| it.message(kind).contains(phrase)).await
}

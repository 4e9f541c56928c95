//! Unusual but valid situations, on the simulator.

mod clouds;
mod ownership;
mod references;
mod weak_spots;
mod workloads;

use plimsoll_lab::openstack::Service;
use serde_json::{Value, json};

use crate::harness::World;

/// Makes a network with one subnet as a user would, and returns both ids.
async fn users_network(world: &World, name: &str) -> (Value, Value) {
    let create = async |path, body| world.cloud.create(Service::Network, path, body).await;
    let network = create("/v2.0/networks", json!({"network": {"name": name}})).await;
    let subnet =
        json!({"name": name, "network_id": network["id"], "ip_version": 4, "cidr": "10.9.0.0/24"});
    let subnet = create("/v2.0/subnets", json!({ "subnet": subnet })).await;
    (network["id"].clone(), subnet["id"].clone())
}

/// A cluster that owns nothing in the cloud, with `changes` merged in.
fn on_users_network(network: &Value, changes: Value) -> Value {
    let spec = json!({
        "managedSubnets": null,
        "managedSecurityGroups": null,
        "externalNetwork": null,
        "network": {"id": network},
        "apiServer": {"enableFloatingIP": false, "fixedIP": "10.9.0.200"},
    });
    let Value::Object(mut spec) = spec else { unreachable!() };
    spec.extend(changes.as_object().unwrap().clone());
    spec.into()
}

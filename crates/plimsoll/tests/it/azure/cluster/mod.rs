//! AzureCluster, from creation to deletion.

mod changes;
mod conditions;
mod faults;
mod ownership;
mod takeover;

use serde_json::{Value, json};

use super::harness::{Kind, Object, Version, World, secs};

const OWNED: &str = "sigs.k8s.io_cluster-api-provider-azure_cluster_";

/// A world whose operator soon sees what happens in the cloud.
async fn watchful() -> World {
    World::builder().sync_period(secs(2)).start().await
}

/// The id of a network resource, such as `virtualNetworks/demo-vnet`.
fn id(world: &World, group: &str, path: &str) -> String {
    world.cloud.id(group, &format!("Microsoft.Network/{path}"))
}

/// A network resource of the group `demo`, or null.
fn resource(world: &World, path: &str) -> Value {
    world.simulator().get(&id(world, "demo", path)).unwrap_or_default()
}

/// The names in one of a resource's lists, in order.
fn names(resource: &Value, list: &str) -> Vec<String> {
    let items = resource["properties"][list].as_array().into_iter().flatten();
    let mut names: Vec<String> = items.map(|it| it["name"].as_str().unwrap().into()).collect();
    names.sort();
    names
}

/// The types of the conditions that belong to one service, in order and without `Ready`.
fn services(cluster: &Version) -> String {
    let conditions = cluster.conditions();
    let kinds = conditions.iter().filter_map(|it| it.kind.strip_suffix("Ready"));
    let mut kinds: Vec<_> =
        kinds.filter(|it| !["", "NetworkInfrastructure"].contains(it)).collect();
    kinds.sort_unstable();
    kinds.join(" ")
}

/// A spec that uses the subnets `cp` and `nodes` of the network `theirs` in the group `net`.
fn in_their_network() -> Value {
    json!({"networkSpec": {
        "vnet": {"name": "theirs", "resourceGroup": "net"},
        "subnets": [{"name": "cp", "role": "control-plane"}, {"name": "nodes", "role": "node"}],
    }})
}

async fn bring_their_network(world: &World, subnets: &[&str]) -> Value {
    world.cloud.bring_group("net").await;
    world.cloud.bring_network("net", "theirs", subnets).await
}

/// Each write so far, as its method and the end of its path.
fn writes(world: &World) -> Vec<String> {
    let describe = |path: &str| path.split("/Microsoft.Network/").last().unwrap().to_owned();
    world.cloud.writes().iter().map(|it| format!("{} {}", it.method, describe(&it.path))).collect()
}

async fn until_event(world: &World, text: &str) {
    super::harness::eventually(&format!("an event about {text}"), async || {
        let events = world.list(Kind::Event).await;
        events.iter().any(|event| event.to_string().contains(text))
    })
    .await;
}

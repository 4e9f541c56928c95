//! Taking over from CAPO, handing back to it, and the rest of Cluster API's contract.

mod contract;
mod observed;
mod way_back;

use kube::api::{Patch, PatchParams};
use plimsoll_core::Truth::True;
use plimsoll_core::condition::PAUSED;
use serde_json::json;

use crate::harness::{Kind, Object, World};

const DELETE_FOR_MOVE: &str = "clusterctl.cluster.x-k8s.io/delete-for-move";

async fn set_paused(world: &World, cluster: &str, paused: bool) {
    world.object(Kind::Cluster, cluster).patch(json!({"spec": {"paused": paused}})).await;
}

async fn our_objects(world: &World) -> Vec<Object> {
    let mut objects = Vec::new();
    for kind in [Kind::OpenStackCluster, Kind::OpenStackMachine, Kind::OpenStackServer] {
        for object in world.list(kind).await {
            objects.push(world.object(kind, object.text("metadata.name")));
        }
    }
    objects
}

/// Does to a running world what `clusterctl move` does, with one namespace as both ends: each
/// object is deleted as at the source, and made again without status. The Cluster stays paused.
async fn move_objects(world: &World, cluster: &str) {
    set_paused(world, cluster, true).await;
    let mut copies = Vec::new();
    for object in our_objects(world).await {
        copies.push((object.until_is(PAUSED, True).await, object));
    }
    // Children first.
    for (_, object) in copies.iter().rev() {
        object.patch(json!({"metadata": {"annotations": {DELETE_FOR_MOVE: ""}}})).await;
        object.delete().await;
        object.patch(json!({"metadata": {"finalizers": null}})).await;
        object.gone().await;
    }
    // A new process knows nothing of the cloud, as at the target.
    world.operator.restart().await;
    let mut uids = std::collections::HashMap::new();
    for (old, object) in &copies {
        let mut metadata = json!({"name": object.name});
        for member in ["labels", "annotations", "finalizers", "ownerReferences"] {
            metadata[member] = old["metadata"][member].clone();
        }
        for owner in metadata["ownerReferences"].as_array_mut().into_iter().flatten() {
            if let Some(uid) = uids.get(&owner["uid"]) {
                owner["uid"] = json!(uid);
            }
        }
        let copy = json!({
            "apiVersion": old["apiVersion"], "kind": old["kind"],
            "metadata": crate::harness::merged(json!({}), metadata), "spec": old["spec"],
        });
        let params = PatchParams::apply("clusterctl");
        let new = object.api.patch(&object.name, &params, &Patch::Apply(copy)).await.unwrap();
        uids.insert(old["metadata"]["uid"].clone(), new.metadata.uid);
    }
}

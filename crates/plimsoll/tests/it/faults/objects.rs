//! Objects that are paused, moved, made again, or unreadable.

use kube::api::{DeleteParams, Patch, Preconditions};
use plimsoll_core::Truth::{False, True};
use plimsoll_core::condition::{DEGRADED, PAUSED, READY, RETRYING};
use plimsoll_lab::openstack::Service::Network;
use serde_json::{Value, json};

use super::support::*;
use crate::harness::{Kind, Object, Version, World, eventually, holds_for, merged, secs};

async fn set_paused(world: &World, paused: bool, objects: &[&Object]) {
    world.object(Kind::Cluster, "demo").patch(json!({"spec": {"paused": paused}})).await;
    for object in objects.iter().filter(|_| paused) {
        object.until_is(PAUSED, True).await;
    }
}

#[tokio::test]
async fn a_paused_cluster_is_left_alone_deletion_included() {
    let world = watchful_world().await;
    let demo = Demo::ready(&world, json!({})).await;
    set_paused(&world, true, &demo.all()).await;
    world.simulator().clear_calls();

    demo.cluster.patch(json!({"spec": {"tags": ["new"]}})).await;
    holds_for(secs(2), "no call is made", async || world.simulator().calls().is_empty()).await;
    for object in demo.all() {
        object.delete().await;
    }
    world.operator.restart().await;
    holds_for(secs(2), "no call is made", async || world.simulator().calls().is_empty()).await;
    for object in demo.all() {
        assert!(object.get().await.is(PAUSED, True));
    }

    set_paused(&world, false, &[]).await;
    demo.cluster.gone().await;
    world.cloud.assert_as_before().await;
}

#[tokio::test]
async fn status_that_a_move_has_dropped_is_refilled_and_nothing_is_created() {
    let world = World::start().await;
    let spec = json!({
        "apiServer": {"managedLoadBalancer": {"allowedCIDRs": ["192.0.2.0/24"]}},
        "managedIPv6Subnet": {"cidr": "fd00:6::/64"},
        "managedServerGroups": {"controlPlane": {"policy": "anti-affinity"}},
    });
    let spec = merged(spec, with_bastion(&world, json!({"trunk": true})));
    let demo = Demo::apply(&world, spec, with_root_volume()).await;
    world.all_ready().await;
    let bastion = world.object(Kind::OpenStackServer, "demo-bastion");
    let objects = [&demo.cluster, &demo.machine, &demo.server, &bastion];
    set_paused(&world, true, &objects).await;
    world.operator.stop().await;

    let mut before = Vec::new();
    for object in objects {
        before.push(object.get().await);
        let wipe = Patch::Merge(json!({"status": null}));
        object.api.patch_status(&object.name, &Default::default(), &wipe).await.unwrap();
        assert!(object.get().await["status"].is_null());
    }
    let since = demo.machine.history().await.len();
    world.simulator().clear_calls();
    world.operator.start().await;
    set_paused(&world, false, &[]).await;
    world.all_ready().await;

    // What only creation needed is not looked up again, and Nova learns of addresses late.
    let facts = |it: &Version| {
        let resolved = json!({"flavorID": null, "imageID": null, "serverGroupID": null});
        merged(
            it["status"].clone(),
            json!({"conditions": null, "resolved": resolved, "addresses": null}),
        )
    };
    for (object, before) in objects.into_iter().zip(&before) {
        assert_eq!(facts(&object.get().await), facts(before), "{}", object.name);
    }
    assert_eq!(demo.machine.get().await.at("status.addresses"), before[1].at("status.addresses"));
    assert!(!demo.machine.history().await[since..].iter().any(|it| it.is(READY, False)));
    assert_no_writes(&world);
    delete_demo(&world).await;
}

#[tokio::test]
async fn rt_2_a_namesake_inherits_neither_window_nor_backoff() {
    let world = World::builder().failure_window(secs(8)).start().await;
    let outage = unavailable(&world, Network, "POST", "/v2.0/networks");
    // With its endpoint given, the spec is never written, and stays at generation 1.
    let spec = json!({"controlPlaneEndpoint": {"host": "api.example.com", "port": 6443}});
    let cluster = world.cluster("demo", spec.clone()).await;
    let old = until_degraded_by(&cluster, "503").await;
    assert_eq!(old["metadata"]["generation"], 1);

    // Without its finalizer it goes at once, before the operator has a say.
    eventually("the old object to go", async || {
        let held = cluster.patch(json!({"metadata": {"finalizers": null}})).await;
        let version = held.text("metadata.resourceVersion").to_owned();
        let preconditions = Preconditions { resource_version: Some(version), uid: None };
        cluster
            .api
            .delete("demo", &DeleteParams::default().preconditions(preconditions))
            .await
            .is_ok()
    })
    .await;
    let tries = outage.hits();
    world.apply(Kind::OpenStackCluster, "demo", json!({"spec": world.cluster_spec(spec)})).await;

    // The old backoff has reached 8 s, so it would allow one try in this time.
    let new = until_degraded_by(&cluster, "503").await;
    assert_ne!(new.at("metadata.uid"), old.at("metadata.uid"));
    assert!(outage.hits() >= tries + 3);
    let history = cluster.history().await;
    let mut own = history.iter().filter(|it| it.at("metadata.uid") == new.at("metadata.uid"));
    assert!(own.find(|it| it.is(RETRYING, True)).unwrap().is(DEGRADED, False));
    outage.clear();
    cluster.ready().await;
    delete_demo(&world).await;
}

/// Lets `spec.tags` of an OpenStackCluster be anything, as an older release might have.
fn loosen_schema(manifests: &str) -> String {
    let mut documents: Vec<Value> = serde_saphyr::from_multiple(manifests).unwrap();
    documents.retain(|it| it["kind"] != "ValidatingWebhookConfiguration");
    let crd = documents.iter_mut().find(|it| it["spec"]["names"]["kind"] == "OpenStackCluster");
    for version in crd.unwrap()["spec"]["versions"].as_array_mut().unwrap() {
        version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["tags"] =
            json!({"x-kubernetes-preserve-unknown-fields": true});
    }
    documents.iter().map(Value::to_string).collect::<Vec<_>>().join("\n---\n")
}

#[tokio::test]
async fn rt_3_an_object_that_cannot_be_decoded_is_named_and_hides_no_other() {
    let world = World::builder().own_control_plane(loosen_schema).start().await;
    let bad = world.cluster("bad", json!({"tags": {"team": "a"}})).await;
    let good = [world.cluster("a", json!({})).await, world.cluster("z", json!({})).await];

    let seen = until_degraded_by(&bad, "spec.tags").await;
    until_event(&world, Kind::OpenStackCluster, &seen.reason(DEGRADED), "bad").await;
    for cluster in &good {
        cluster.ready().await;
    }
    world.operator.restart().await;
    for cluster in &good {
        cluster.patch(json!({"spec": {"tags": ["later"]}})).await;
        assert_eq!(*cluster.ready().await.at("status.network.tags"), json!(["later"]));
    }
    assert_eq!(added(&world, "network").await.len(), 2);

    bad.patch(json!({"spec": {"tags": ["team-a"]}})).await;
    bad.ready().await;
}

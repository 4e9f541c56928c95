//! Clusters that CAPO 0.14 really made, with its objects and its cloud.

use std::collections::HashMap;

use kube::Api;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch};
use plimsoll_core::Truth::{False, True, Unknown};
use plimsoll_core::condition::{DEGRADED, READY};
use plimsoll_lab::openstack::Service::Network;
use plimsoll_lab::upstream;
use serde_json::{Value, json};

use super::{move_objects, our_objects, set_paused};
use crate::harness::{BY_PREDECESSOR, CREDENTIALS, Kind, Role, World, Write, eventually, merged};

const OWNERS_FIRST: [&str; 5] =
    ["Cluster", "Machine", "OpenStackCluster", "OpenStackMachine", "OpenStackServer"];

/// A world with a recording loaded, whose operator has not started.
struct Recorded {
    world: World,
    cluster: &'static str,
}

impl Recorded {
    /// `edit` sees each object before it is stored.
    async fn load(cluster: &'static str, edit: fn(&mut Value)) -> Option<Self> {
        let suffix = cluster.trim_start_matches("demo");
        let cloud = upstream::read(&format!("observed/cloud{suffix}.json"))?;
        let objects = upstream::read(&format!("observed/ready{suffix}.yaml"))?;
        let world = World::builder().stored_as_v1beta1().without_operator().await;
        // CAPO's names hold the namespace, which is the cluster's name in the recordings.
        let (recorded, here) =
            (format!("{cluster}-{cluster}"), format!("{}-{cluster}", world.name));
        world
            .simulator()
            .load(&serde_json::from_str(&cloud.replace(&recorded, &here)).unwrap())
            .unwrap();
        let objects =
            objects.replace(&recorded, &here).replace("cloudName: openstack", "cloudName: lab");
        let mut objects: Vec<Value> = serde_saphyr::from_multiple(&objects).unwrap();
        objects.sort_by_key(|it| OWNERS_FIRST.iter().position(|kind| it["kind"] == *kind));

        let bootstrap = json!({"stringData": {"value": "#cloud-config\n"}});
        world.apply(Kind::Secret, "bootstrap", bootstrap).await;
        let mut uids = HashMap::new();
        for mut object in objects {
            edit(&mut object);
            store(&world, object, &mut uids).await;
        }
        Some(Self { world, cluster })
    }

    async fn take_over(&self) {
        self.world.plan(&[]).await.assert_empty();
        self.world.operator.start().await;
        self.world.all_ready().await;
        self.assert_no_write();
        for object in our_objects(&self.world).await {
            let history = object.history().await;
            assert!(!history.iter().any(|it| it.is(DEGRADED, True)), "{}", object.name);
        }
    }

    #[track_caller]
    fn assert_no_write(&self) {
        assert!(self.world.cloud.writes().is_empty(), "{:#?}", self.world.cloud.writes());
    }

    async fn as_v1beta1(&self, kind: &str, name: &str) -> Value {
        let version = "infrastructure.cluster.x-k8s.io/v1beta1";
        json!(api(&self.world, version, kind).get(name).await.unwrap())
    }

    async fn assert_deletion_leaves_nothing(&self) {
        self.world.delete_cluster(self.cluster).await;
        let mut left = self.world.cloud.added().await;
        left.retain(|item| item.name != "public");
        assert!(left.is_empty(), "{left:#?}");
    }
}

fn api(world: &World, api_version: &str, kind: &str) -> Api<DynamicObject> {
    let (group, version) = api_version.split_once('/').unwrap();
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
    Api::namespaced_with(world.client.clone(), &world.name, &resource)
}

async fn store(world: &World, object: Value, uids: &mut HashMap<Value, Option<String>>) {
    let api = api(world, object["apiVersion"].as_str().unwrap(), object["kind"].as_str().unwrap());
    let old_uid = object["metadata"]["uid"].clone();
    let fresh = json!({
        "namespace": null, "uid": null, "resourceVersion": null, "labels": {BY_PREDECESSOR: ""},
    });
    let mut object = merged(object, json!({"metadata": fresh}));
    let owners = object["metadata"].get_mut("ownerReferences").and_then(Value::as_array_mut);
    for owner in owners.into_iter().flatten() {
        owner["uid"] = json!(uids[&owner["uid"]]);
    }
    let status = Patch::Merge(json!({"status": object["status"]}));
    let created = api.create(&Default::default(), &serde_json::from_value(object).unwrap()).await;
    let metadata = created.unwrap().metadata;
    api.patch_status(&metadata.name.unwrap(), &Default::default(), &status).await.unwrap();
    uids.insert(old_uid, metadata.uid);
}

#[tokio::test]
async fn capos_cluster_is_taken_over_without_a_write_and_keeps_its_bastion() {
    let Some(recorded) = Recorded::load("demo", |_| {}).await else { return };
    let world = &recorded.world;
    let bastion = world.object(Kind::OpenStackServer, "demo-bastion");
    let before = (bastion.get().await, recorded.as_v1beta1("OpenStackCluster", "demo").await);
    recorded.take_over().await;

    let after = (bastion.get().await, recorded.as_v1beta1("OpenStackCluster", "demo").await);
    for path in ["metadata.uid", "spec", "status.instanceID"] {
        assert_eq!(after.0.at(path), before.0.at(path), "{path}");
    }
    assert_eq!(after.1["spec"], before.1["spec"]);
    for fact in ["bastion", "network", "router", "failureDomains", "ready"] {
        assert_eq!(after.1["status"][fact], before.1["status"][fact], "{fact}");
    }
    for object in our_objects(world).await {
        let history = object.history().await;
        assert!(!history.iter().any(|it| it.is(READY, False)), "{}", object.name);
    }
    let machine = world.object(Kind::OpenStackMachine, "demo-cp-0").get().await;
    assert!(machine.is("APIServerIngressReady", True));
    assert_eq!(machine.condition("APIServerIngressReadyCondition"), None);

    world.machine("demo", "demo-md-0", Role::Worker, json!({})).await.ready().await;
    recorded.assert_deletion_leaves_nothing().await;
}

#[tokio::test]
async fn capos_load_balancer_is_taken_over_without_a_write() {
    let Some(recorded) = Recorded::load("demo-lb", |_| {}).await else { return };
    recorded.take_over().await;
    let world = &recorded.world;
    world.machine("demo-lb", "demo-lb-cp-1", Role::ControlPlane, json!({})).await.ready().await;
    recorded.assert_deletion_leaves_nothing().await;
}

#[tokio::test]
async fn a_plan_tells_what_a_takeover_and_a_teardown_would_write() {
    let Some(recorded) = Recorded::load("demo-lb", |_| {}).await else { return };
    let (world, cloud) = (&recorded.world, &recorded.world.cloud);
    let cluster = world.object(Kind::OpenStackCluster, "demo-lb").get().await;
    let group = cluster.at("status.workerSecurityGroup");
    let by_hand = json!({"security_group_rule": {
        "security_group_id": group["id"], "direction": "ingress", "protocol": "udp",
        "port_range_min": 53, "port_range_max": 53,
    }});
    cloud.create(Network, "/v2.0/security-group-rules", by_hand).await;

    let (plan, teardown) = (world.plan(&[]).await, world.plan(&["--delete"]).await);
    let rule = format!("{}: ingress IPv4 udp 53 from anywhere", group["name"].as_str().unwrap());
    assert_eq!(plan.lines(), [format!("delete security group rule {rule}")]);
    recorded.assert_no_write();

    // The simulator's paths begin with a version, where a service's catalog entry has none.
    let writes = || -> Vec<_> {
        let all = cloud.writes().into_iter().filter_map(Write::received);
        all.map(|it| format!("{} {}", it.method, it.path.trim_start_matches("/v2.0"))).collect()
    };
    let sorted = |mut calls: Vec<String>| {
        calls.sort();
        calls
    };
    world.operator.start().await;
    eventually("the rule to go", async || !writes().is_empty()).await;
    world.all_ready().await;
    assert_eq!(plan.calls(), writes());
    recorded.assert_deletion_leaves_nothing().await;
    // It too was planned while the rule was there, which goes before the cluster's turn comes.
    assert_eq!(sorted(teardown.calls()), sorted(writes()));
}

/// 0.14 stores both spellings of a flavor, and ignores `fixedIPs` on a port without a network.
fn give_the_bastion_what_capo_derives_otherwise(object: &mut Value) {
    if object["kind"] == "OpenStackCluster" {
        let spec = &mut object["spec"]["bastion"]["spec"];
        spec["flavorID"] = json!("2");
        spec["ports"] = json!([{"fixedIPs": [{"ipAddress": "10.6.0.77"}]}]);
    } else if object["metadata"]["name"] == "demo-bastion" {
        object["spec"]["flavorID"] = json!("2");
    }
}

#[tokio::test]
async fn a_bastion_that_capo_derived_otherwise_is_kept() {
    let edit = give_the_bastion_what_capo_derives_otherwise;
    let Some(recorded) = Recorded::load("demo", edit).await else { return };
    recorded.take_over().await;
    let cluster = recorded.world.object(Kind::OpenStackCluster, "demo").get().await;
    assert!(cluster.message("BastionReady").contains("fixedIPs"));
}

/// As 0.14 leaves them after a server was in ERROR for a moment: it never looks again.
fn latch_a_failure(object: &mut Value) {
    let failed = |kind: &str| {
        json!({
            "type": kind, "status": "False", "severity": "Error", "reason": "InstanceStateError",
            "message": "instance state \"ERROR\" is unexpected",
            "lastTransitionTime": "2026-01-01T00:00:00Z",
        })
    };
    let mut changes =
        json!({"ready": false, "conditions": [failed("Ready"), failed("InstanceReady")]});
    match object["kind"].as_str().unwrap() {
        "OpenStackServer" => changes["instanceState"] = json!("ERROR"),
        "OpenStackMachine" => changes["failureReason"] = json!("UpdateError"),
        "OpenStackCluster" => changes = json!({"failureReason": "UpdateError"}),
        _ => return,
    }
    if changes.get("failureReason").is_some() {
        changes["failureMessage"] = json!("something that has long been put right");
    }
    object["status"] = merged(object["status"].take(), changes);
}

#[tokio::test]
async fn capos_stale_failures_are_cleared() {
    let Some(recorded) = Recorded::load("demo", latch_a_failure).await else { return };
    recorded.take_over().await;
    for (kind, name) in [("OpenStackCluster", "demo"), ("OpenStackMachine", "demo-cp-0")] {
        let object = recorded.as_v1beta1(kind, name).await;
        assert_eq!(object["status"]["ready"], true, "{kind}");
        let text = object.to_string();
        assert!(!text.contains("UpdateError") && !text.contains("unexpected"), "{object:#}");
    }
}

#[tokio::test]
async fn refused_credentials_at_the_takeover_make_nothing_unready() {
    let Some(recorded) = Recorded::load("demo", |_| {}).await else { return };
    let world = &recorded.world;
    let wrong = world.cloud.clouds_yaml().replace("password: \"", "password: \"wrong-");
    world.set_credentials(CREDENTIALS, &wrong).await;
    world.operator.start().await;
    for object in our_objects(world).await {
        object.until_is(READY, Unknown).await;
    }
    world.set_credentials(CREDENTIALS, &world.cloud.clouds_yaml()).await;
    world.all_ready().await;
    recorded.assert_no_write();
}

#[tokio::test]
async fn os_4_capos_unmarked_resources_are_found_after_a_move() {
    let Some(recorded) = Recorded::load("demo", |_| {}).await else { return };
    let world = &recorded.world;
    recorded.take_over().await;
    let addresses = world.cloud.list(Network, "/v2.0/floatingips").await;
    move_objects(world, "demo").await;
    set_paused(world, "demo", false).await;
    world.all_ready().await;
    recorded.assert_no_write();
    assert_eq!(world.cloud.list(Network, "/v2.0/floatingips").await, addresses);
    recorded.assert_deletion_leaves_nothing().await;
}

#[tokio::test]
async fn os_4_capos_unmarked_resources_are_deleted_straight_after_a_move() {
    let Some(recorded) = Recorded::load("demo", |_| {}).await else { return };
    let world = &recorded.world;
    recorded.take_over().await;
    move_objects(world, "demo").await;
    world.object(Kind::OpenStackMachine, "demo-cp-0").delete().await;
    world.object(Kind::OpenStackCluster, "demo").delete().await;
    set_paused(world, "demo", false).await;
    recorded.assert_deletion_leaves_nothing().await;
}

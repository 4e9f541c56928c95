//! Clusters that share an operator or a project leave each other alone.

use plimsoll_core::Truth::True;
use plimsoll_core::condition::RETRYING;
use plimsoll_lab::openstack::Service::{Identity, Network};
use plimsoll_lab::openstack::{Effect, Fault, Item, Options, Simulator};
use serde_json::{Value, json};

use super::support::*;
use crate::harness::{World, merged};

/// Builds `demo` in both namespaces, and deletes it in the second.
async fn assert_namesakes_keep_apart(world: &World, spec: Value) {
    let first = Demo::apply(world, spec.clone(), with_root_volume()).await;
    world.all_ready().await;
    let firsts = world.cloud.added().await;
    world.simulator().clear_calls();

    Demo::apply(world.other(), spec, with_root_volume()).await;
    world.other().all_ready().await;
    for kind in ["server", "volume", "security-group", "floating-ip"] {
        let before = firsts.iter().filter(|item| item.kind == kind).count();
        assert_eq!(added(world, kind).await.len(), 2 * before, "{kind}s are shared");
    }
    world.other().delete_cluster("demo").await;

    assert_eq!(world.cloud.added().await, firsts);
    let is_shared = |item: &&Item| item.name == "shared";
    for call in world.cloud.writes() {
        let text = format!("{} {}", call.path, call.body);
        let touched = firsts.iter().filter(|it| !is_shared(it)).find(|it| text.contains(&it.id));
        assert!(touched.is_none(), "{touched:?} was touched by {call:?}");
    }
    for object in first.all() {
        never_since_ready(object, "unsettled", |it| !it.is_settled()).await;
    }
}

#[tokio::test]
async fn p_11_namesakes_with_bastions_do_not_touch_each_others_resources() {
    let world = World::builder().two_namespaces().start().await;
    assert_namesakes_keep_apart(&world, with_bastion(&world, with_root_volume())).await;
    delete_demo(&world).await;
}

#[tokio::test]
async fn os_8_namesakes_on_one_network_do_not_touch_each_others_resources() {
    let world = World::builder().two_namespaces().start().await;
    let create = async |kind: &str, fields: Value| {
        let body = json!({kind: merged(json!({"name": "shared"}), fields)});
        world.cloud.create(Network, &format!("/v2.0/{kind}s"), body).await["id"].clone()
    };
    let network = create("network", json!({})).await;
    create("subnet", json!({"network_id": network, "cidr": "10.7.0.0/24", "ip_version": 4})).await;
    let spec = json!({
        "managedSubnets": null,
        "network": {"id": network},
        "apiServer": {"enableFloatingIP": false, "fixedIP": "10.7.0.200"},
    });
    assert_namesakes_keep_apart(&world, spec).await;
}

#[tokio::test]
async fn a_cloud_that_hangs_does_not_stall_a_cluster_on_another() {
    let world = World::builder().flag("--openstackcluster-concurrency=1").start().await;
    let healthy = world.cluster("demo", json!({})).await;
    healthy.ready().await;
    let mut stuck = Vec::new();
    for (name, service) in [("no-login", Identity), ("no-reads", Network)] {
        let cloud = Simulator::start(Options::default()).unwrap();
        let hang = cloud.inject(Fault::new(service, "*", "*", Effect::Hang));
        world.set_credentials(name, &cloud.clouds_yaml()).await;
        let cluster = world.cluster(name, json!({"identityRef": {"name": name}})).await;
        stuck.push((cloud, hang, cluster));
    }
    for (_, hang, _) in &stuck {
        until_hit(hang, 1).await;
    }

    healthy.patch(json!({"spec": {"tags": ["new"]}})).await;
    assert_eq!(*healthy.ready().await.at("status.network.tags"), json!(["new"]));
    for (_, hang, cluster) in &stuck {
        assert!(!cluster.get().await.is(RETRYING, True), "it had to time out first");
        hang.clear();
    }
    world.all_ready().await;
}

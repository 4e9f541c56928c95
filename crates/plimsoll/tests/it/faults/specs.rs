//! Mistakes in a spec are named on the object that the user applied.

use plimsoll_core::Truth::False;
use plimsoll_core::condition::{DEGRADED, READY, RETRYING};
use plimsoll_lab::openstack::Service::{Compute, Network};
use serde_json::json;

use super::support::*;
use crate::harness::{Kind, Object, Role, World, eventually, merged};

/// Expects a permanent failure that names `cause`, in status and in an event.
async fn until_blamed(world: &World, (kind, object): (Kind, &Object), cause: &str) {
    let seen = until_degraded_by(object, cause).await;
    assert!(says(&seen, READY, False, cause) && seen.is(RETRYING, False), "{:#}", *seen);
    until_event(world, kind, &seen.reason(DEGRADED), cause).await;
}

#[tokio::test]
async fn p_14_a_bad_cidr_is_refused_and_a_missing_external_network_may_be_corrected() {
    let world = World::start().await;
    let spec = world.cluster_spec(json!({"managedSubnets": [{"cidr": "10.6.0.0/33"}]}));
    let refusal = world.try_apply(Kind::OpenStackCluster, "demo", json!({"spec": spec})).await;
    assert!(format!("{:#}", refusal.err().unwrap()).contains("spec.managedSubnets[0].cidr"));

    let cluster = world.cluster("demo", named("externalNetwork", "publik")).await;
    until_blamed(&world, (Kind::OpenStackCluster, &cluster), "publik").await;
    assert_no_writes(&world);
    let corrected = named("externalNetwork", &world.cloud.names.external_network);
    cluster.patch(json!({"spec": corrected})).await;
    cluster.ready().await;
    assert!(cluster.try_patch(json!({"spec": named("externalNetwork", "other")})).await.is_err());
    delete_demo(&world).await;
}

#[tokio::test]
async fn p_15_a_missing_secret_a_wrong_cloud_name_and_an_image_typo_are_each_named() {
    let world = World::start().await;
    let identity = json!({"identityRef": {"name": "belated", "cloudName": "lap"}});
    let cluster = world.cluster("demo", identity).await;
    until_blamed(&world, (Kind::OpenStackCluster, &cluster), "belated does not exist").await;
    world.set_credentials("belated", &world.cloud.clouds_yaml()).await;
    until_blamed(&world, (Kind::OpenStackCluster, &cluster), "\"lap\"").await;
    cluster.patch(json!({"spec": {"identityRef": {"cloudName": world.cloud.names.cloud}}})).await;
    cluster.ready().await;

    world.simulator().clear_calls();
    let mistakes = [
        (named("image", "ubunto"), "ubunto"),
        (json!({"identityRef": merged(world.identity(), json!({"name": "absent"}))}), "absent"),
        (json!({"identityRef": merged(world.identity(), json!({"cloudName": "lob"}))}), "lob"),
    ];
    for (index, (spec, cause)) in mistakes.into_iter().enumerate() {
        let machine = world.machine("demo", &format!("demo-{index}"), Role::Worker, spec).await;
        until_blamed(&world, (Kind::OpenStackMachine, &machine), cause).await;
    }
    assert_no_writes(&world);
    delete_demo(&world).await;
}

#[tokio::test]
async fn p_16_edited_tags_reach_the_cloud_and_a_refusal_names_its_field() {
    let world = World::start().await;
    let demo = Demo::ready(&world, json!({"tags": ["kept", "old"]})).await;
    let network = format!("/v2.0/networks/{}/tags", only(&world, "network").await.id);
    world.cloud.update(Network, &network, json!({"tags": ["kept", "old", "policy"]})).await;
    demo.cluster.patch(json!({"spec": {"tags": ["kept", "new"]}})).await;

    let neutron = ["networks", "subnets", "routers", "floatingips", "security-groups", "ports"];
    let neutron = neutron.map(|collection| (Network, format!("/v2.0/{collection}")));
    for (service, path) in neutron.into_iter().chain([(Compute, "/servers/detail".into())]) {
        let having = async |tag| world.cloud.list(service, &format!("{path}?tags={tag}")).await;
        eventually(&format!("the tags of {path} to change"), async || {
            let new = having("new").await;
            !new.is_empty() && new == having("kept").await && having("old").await.is_empty()
        })
        .await;
    }
    let tags = world.cloud.show(Network, &network).await;
    assert!(tags.as_array().unwrap().contains(&json!("policy")), "{tags}");
    world.all_ready().await;

    let moved = json!({"spec": {"managedSubnets": [{"cidr": "10.7.0.0/24"}]}});
    let refusal = demo.cluster.try_patch(moved).await.unwrap_err().to_string();
    assert!(refusal.contains("spec.managedSubnets[0].cidr"), "{refusal}");
}

#[tokio::test]
async fn p_17_without_managed_security_groups_there_is_no_such_condition() {
    let world = World::start().await;
    let demo = Demo::ready(&world, json!({"managedSecurityGroups": null})).await;
    let history = demo.cluster.history().await;
    assert!(history.iter().all(|it| it.condition("SecurityGroupsReady").is_none()));
    assert_eq!(added(&world, "security-group").await, []);
    delete_demo(&world).await;
}

#[tokio::test]
async fn os_2_a_missing_image_is_named_and_its_upload_is_enough() {
    let world = watchful_world().await;
    let demo = Demo::apply(&world, json!({}), named("image", "node-v9")).await;
    for object in [&demo.server, &demo.machine] {
        let seen = until_says(object, INSTANCE_READY, False, "node-v9").await;
        assert!(says(&seen, READY, False, "node-v9"));
        assert!(!seen["status"].to_string().to_lowercase().contains("bootstrap"), "{:#}", *seen);
    }
    let image = world.simulator().add_image("node-v9", &[]);
    world.all_ready().await;
    let [server] = world.cloud.list(Compute, "/servers/detail").await.try_into().unwrap();
    assert_eq!(server["image"]["id"], image);
}

#[tokio::test]
async fn a_wait_that_is_over_is_not_shown_beside_a_later_failure() {
    let world = World::start().await;
    let spec = world.cluster_spec(json!({"identityRef": {"name": "absent"}}));
    let cluster = world.apply(Kind::OpenStackCluster, "demo", json!({"spec": spec})).await;
    let spec = world.machine_spec(json!({}));
    let machine = world.apply(Kind::OpenStackMachine, "demo-0", json!({"spec": spec})).await;
    for object in [&cluster, &machine] {
        until_says(object, READY, False, "infrastructureRef").await;
    }
    Demo::apply(&world, json!({"identityRef": {"name": "absent"}}), json!({})).await;
    for object in [&cluster, &machine] {
        let seen = until_degraded_by(object, "absent").await;
        assert!(!seen["status"].to_string().contains("infrastructureRef"), "{:#}", *seen);
    }
}

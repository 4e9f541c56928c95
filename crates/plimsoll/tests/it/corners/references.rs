//! Names that change, and references that are wrong.

use plimsoll_core::Truth;
use plimsoll_lab::openstack::Service;
use serde_json::json;

use super::{on_users_network, users_network};
use crate::harness::{Kind, Role, World, eventually, secs};

const NO_NETWORK: &str = "00000000-0000-4000-8000-000000000001";
const NO_GROUP: &str = "00000000-0000-4000-8000-000000000002";

#[tokio::test]
async fn no_typo_costs_a_working_bastion() {
    let world = World::start().await;
    let cluster =
        world.cluster("demo", json!({"bastion": {"spec": world.machine_spec(json!({}))}})).await;
    let id = cluster.ready().await.text("status.bastion.id").to_owned();

    let typos = json!({
        "availabilityZone": "no-zone",
        "spec": {
            "rootVolume": {"sizeGiB": 20, "type": "no-type"},
            "ports": [{"network": {"id": NO_NETWORK}, "securityGroups": [{"id": NO_GROUP}]}],
        },
    });
    cluster.patch(json!({"spec": {"bastion": typos}})).await;
    let degraded = cluster.until_is("Degraded", Truth::True).await;
    for typo in ["no-zone", "no-type", NO_NETWORK, NO_GROUP] {
        assert!(
            degraded.message("BastionReady").contains(typo),
            "{}",
            degraded.message("BastionReady")
        );
    }
    assert_eq!(degraded.text("status.bastion.id"), id);
    assert!(world.cloud.writes().iter().all(|call| call.method != "DELETE"));
}

#[tokio::test]
async fn a_subnet_filter_outlives_a_rename_and_may_become_its_id() {
    let world = World::builder().sync_period(secs(2)).start().await;
    let (network, subnet) = users_network(&world, "old").await;
    let changes = json!({
        "subnets": [{"filter": {"name": "old"}}],
        "bastion": {"spec": world.machine_spec(json!({}))},
        "enableExternalNetwork": false,
    });
    let cluster = world.cluster("demo", on_users_network(&network, changes)).await;
    let bastion = cluster.ready().await.text("status.bastion.id").to_owned();

    let path = format!("/v2.0/subnets/{}", subnet.as_str().unwrap());
    for name in ["new", "old"] {
        world.cloud.update(Service::Network, &path, json!({"subnet": {"name": name}})).await;
        cluster.until("the rename", |it| it.at("status.network.subnets.0.name") == name).await;
        world.machine("demo", name, Role::Worker, json!({})).await.ready().await;
    }
    cluster.patch(json!({"spec": {"subnets": [{"id": subnet}]}})).await;
    assert_eq!(cluster.ready().await.text("status.bastion.id"), bastion);
}

#[tokio::test]
async fn a_renamed_load_balancer_goes_on_taking_members() {
    let world = World::builder().sync_period(secs(2)).start().await;
    let cluster = world.cluster("demo", json!({"apiServer": {"managedLoadBalancer": {}}})).await;
    cluster.ready().await;
    let balancers = "/v2.0/lbaas/loadbalancers";
    for kind in ["listener", "pool", "loadbalancer"] {
        let path = format!("/v2.0/lbaas/{kind}s");
        let id = world.cloud.list(Service::LoadBalancer, &path).await[0]["id"].clone();
        let path = format!("{path}/{}", id.as_str().unwrap());
        world.cloud.update(Service::LoadBalancer, &path, json!({kind: {"name": "renamed"}})).await;
        eventually("Octavia to be free", async || {
            world.cloud.list(Service::LoadBalancer, balancers).await[0]["provisioning_status"]
                == "ACTIVE"
        })
        .await;
    }
    cluster
        .until("the rename", |it| it.at("status.apiServerManagedLoadBalancer.name") == "renamed")
        .await;

    world.machine("demo", "cp", Role::ControlPlane, json!({})).await.ready().await;
    let creates = |end| {
        world
            .cloud
            .writes()
            .iter()
            .filter(|it| it.method == "POST" && it.path.ends_with(end))
            .count()
    };
    assert_eq!(["listeners", "pools", "members"].map(creates), [1, 1, 1]);
}

#[tokio::test]
async fn an_image_name_may_hold_a_colon() {
    let world = World::start().await;
    world.simulator().add_image("node:v1", &[]);
    world.cluster("demo", json!({})).await;
    let image = json!({"image": {"filter": {"name": "node:v1"}}});
    assert!(world.machine("demo", "node", Role::Worker, image).await.ready().await.is_settled());
}

#[tokio::test]
async fn a_field_without_effect_is_remarked_on() {
    let world = World::start().await;
    let spec = json!({"apiServer": {"port": 8443}, "controlPlaneEndpoint": {"host": "api.test", "port": 443}});
    let cluster = world.cluster("demo", spec).await.ready().await;
    assert!(cluster.message("Ready").contains("spec.apiServer.port has no effect"));

    let metadata = json!({"serverMetadata": [{"key": "plimsoll", "value": "mine"}]});
    let machine = world.machine("demo", "node", Role::Worker, metadata).await;
    let degraded = machine.until_is("Degraded", Truth::True).await;
    assert!(degraded.message("Degraded").contains("spec.serverMetadata"));
}

#[tokio::test]
async fn os_5_a_network_filter_may_become_its_id_and_no_other() {
    let world = World::start().await;
    let (ours, _) = users_network(&world, "net-a").await;
    let (other, _) = users_network(&world, "net-b").await;
    let changes = json!({
        "network": {"filter": {"name": "net-a"}},
        "bastion": {"spec": world.machine_spec(json!({}))},
        "enableExternalNetwork": false,
    });
    let cluster = world.cluster("demo", on_users_network(&ours, changes)).await;
    cluster.ready().await;
    world.simulator().clear_calls();

    let by_id = |id| json!({"spec": {"network": {"filter": null, "id": id}}});
    let refusal = cluster.try_patch(by_id(&other)).await.unwrap_err().to_string();
    assert!(refusal.contains("spec.network.id"), "{refusal}");
    cluster.patch(by_id(&ours)).await;
    assert_eq!(*cluster.ready().await.at("status.network.id"), ours);
    assert_eq!(world.cloud.writes().len(), 0);
}

#[tokio::test]
async fn the_filters_of_the_primary_subnet_and_the_router_outlive_a_rename() {
    let world = World::builder().sync_period(secs(1)).start().await;
    let primary =
        json!({"filter": {"name": format!("k8s-clusterapi-cluster-{}-demo", world.name)}});
    let spec = json!({
        "identityRef": {"cloudName": "lab-admin"},
        "primarySubnet": primary,
        "managedRouter": {"externalIPs": [{"subnet": {"filter": {"name": "public"}}}]},
    });
    let cluster = world.cluster("demo", spec).await;
    let pins = cluster.ready().await.at("status.pinnedSubnets").clone();

    world.simulator().clear_calls();
    for pin in [&pins[1], &pins[0]] {
        let path = format!("/v2.0/subnets/{}", pin["id"].as_str().unwrap());
        let renamed = json!({"subnet": {"name": "renamed"}});
        world.cloud.admin().put(Service::Network, &path, renamed).await.unwrap().ok().unwrap();
    }
    cluster.until("the rename", |it| it.at("status.network.subnets.0.name") == "renamed").await;
    cluster.stays(secs(3), "settled", |it| it.is_settled()).await;
    assert_eq!(world.cloud.writes().len(), 0, "the gateway is not set again");

    world.machine("demo", "node", Role::Worker, json!({})).await.ready().await;
    let server = world.object(Kind::OpenStackServer, "node").get().await;
    assert_eq!(*server.at("spec.ports.0.fixedIPs.0.subnet"), primary, "as CAPO derives it");
    let by_id = json!({"externalIPs": [{"subnet": {"id": pins[1]["id"]}}]});
    cluster.patch(json!({"spec": {"managedRouter": by_id}})).await;
    cluster.ready().await;
}

#[tokio::test]
async fn a_mistyped_load_balancer_flavor_or_provider_is_named_and_may_be_corrected() {
    let world = World::start().await;
    let with = |members| json!({"apiServer": {"managedLoadBalancer": members}});
    let cluster =
        world.cluster("demo", with(json!({"flavor": "smal", "provider": "amfora"}))).await;
    for (typo, fix) in
        [("smal", json!({"flavor": "small"})), ("amfora", json!({"provider": "amphora"}))]
    {
        cluster.until(typo, |it| it.message("Degraded").contains(typo)).await;
        cluster.patch(json!({ "spec": with(fix) })).await;
    }
    cluster.ready().await;
}

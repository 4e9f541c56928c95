//! Which of the workloads' load balancers and volumes go with a cluster, and which never do.

use futures::future::join_all;
use plimsoll_lab::openstack::{Effect, Fault, Service};
use serde_json::{Value, json};

use super::on_users_network;
use crate::harness::{Kind, Role, World, eventually};

fn cleanup(more: Value) -> Value {
    let all = json!({"clusterName": "prod", "loadBalancers": true, "volumes": true});
    json!({"workloadCleanup": crate::harness::merged(all, more)})
}

/// A routed network of the user's, and its subnet.
async fn routed_network(world: &World) -> (Value, String) {
    let (network, subnet) = super::users_network(world, "shared").await;
    let outside = world.cloud.list(Service::Network, "/v2.0/networks?name=public").await;
    let router = json!({"router": {"external_gateway_info": {"network_id": outside[0]["id"]}}});
    let router = world.cloud.create(Service::Network, "/v2.0/routers", router).await;
    let path = format!("/v2.0/routers/{}/add_router_interface", router["id"].as_str().unwrap());
    world.cloud.update(Service::Network, &path, json!({ "subnet_id": subnet })).await;
    (network, subnet.as_str().unwrap().into())
}

#[tokio::test]
async fn only_what_bears_the_clusters_own_name_goes_and_only_when_asked() {
    let world = World::start().await;
    let cloud = &world.cloud;
    let (network, subnet) = routed_network(&world).await;
    cloud.service_balancer(("prod", "shared"), &subnet, &["other"]).await;
    cloud.service_balancer(("other", "borrowed"), &subnet, &["prod"]).await;
    for cluster in ["kubernetes", "prod_eu"] {
        cloud.service_balancer((cluster, "web"), &subnet, &[]).await;
        cloud.persistent_volume(cluster, "pvc").await;
    }
    let metadata = json!({"cinder.csi.openstack.org/cluster": "prod", "src_backup_id": "a-backup"});
    let restored = json!({"volume": {"size": 1, "metadata": metadata}});
    cloud.create(Service::Volume, "/volumes", restored).await;
    let others = cloud.added().await;

    cloud.service_balancer(("prod", "web"), &subnet, &[]).await;
    join_all((0..12).map(|_| cloud.persistent_volume("prod", "pvc"))).await;
    let all = cloud.added().await;
    let unasked = cleanup(json!({"loadBalancers": null, "volumes": null}));
    for (changes, left) in [(json!({}), &all), (unasked, &all), (cleanup(json!({})), &others)] {
        world.cluster("demo", on_users_network(&network, changes)).await.ready().await;
        world.delete_cluster("demo").await;
        assert_eq!(cloud.added().await, *left);
    }
}

#[tokio::test]
async fn addresses_that_are_to_be_kept_or_are_the_users_stay() {
    let world = World::start().await;
    let (network, subnet) = routed_network(&world).await;
    for keep in [true, false] {
        let balancer = world.cloud.service_balancer(("prod", "web"), &subnet, &[]).await;
        let query =
            format!("/v2.0/floatingips?port_id={}", balancer["vip_port_id"].as_str().unwrap());
        let address = world.cloud.list(Service::Network, &query).await.remove(0);
        let path = format!("/v2.0/floatingips/{}", address["id"].as_str().unwrap());
        if !keep {
            let users = json!({"floatingip": {"description": "www.example.com"}});
            world.cloud.update(Service::Network, &path, users).await;
        }
        let spec = on_users_network(&network, cleanup(json!({ "keepFloatingIPs": keep })));
        world.cluster("demo", spec).await.ready().await;
        world.delete_cluster("demo").await;
        assert_eq!(world.cloud.show(Service::Network, &path).await["port_id"], json!(null));
    }
}

#[tokio::test]
async fn an_attached_volume_spares_them_all_and_one_that_cannot_go_is_named() {
    let world = World::start().await;
    let cloud = &world.cloud;
    let cluster = world.cluster("demo", cleanup(json!({}))).await;
    cluster.ready().await;
    let attached = cloud.persistent_volume("prod", "pvc-attached").await;
    let stuck = cloud.persistent_volume("prod", "pvc-snapshotted").await;
    cloud.persistent_volume("prod", "pvc-idle").await;
    let device =
        json!({"uuid": attached["id"], "source_type": "volume", "destination_type": "volume"});
    let server = json!({"server": {
        "name": "a-namesakes-node", "flavorRef": "2", "networks": "none",
        "imageRef": cloud.list(Service::Image, "/v2/images").await[0]["id"],
        "block_device_mapping_v2": [device],
    }});
    let server = cloud.create(Service::Compute, "/servers", server).await;
    let volumes = async || cloud.list(Service::Volume, "/volumes").await.len();

    world.object(Kind::Cluster, "demo").delete().await;
    cluster.until("the attachment", |it| it.message("Deleting").contains("pvc-attached")).await;
    assert_eq!(volumes().await, 3);

    let path = format!("/volumes/{}", stuck["id"].as_str().unwrap());
    world.simulator().inject(Fault::new(Service::Volume, "DELETE", &path, Effect::Status(400)));
    cloud.delete(Service::Compute, &format!("/servers/{}", server["id"].as_str().unwrap())).await;
    cluster.until("the refusal", |it| it.message("Degraded").contains("pvc-snapshotted")).await;
    eventually("the others to go", async || volumes().await == 1).await;

    cluster.patch(json!({"spec": {"workloadCleanup": null}})).await;
    cluster.gone().await;
    assert_eq!(
        json!(Vec::from_iter(cloud.added().await.into_iter().map(|it| it.id))),
        json!([stuck["id"]])
    );
}

#[tokio::test]
async fn a_load_balancer_of_a_living_namesake_spares_everything() {
    let world = World::start().await;
    let cloud = &world.cloud;
    let (network, subnet) = routed_network(&world).await;
    let living = world.cluster("living", json!({})).await;
    let ports = json!({"ports": [{"network": {"id": network}}]});
    let node = world.machine("living", "node", Role::Worker, ports).await.ready().await;
    let its_subnet = living.ready().await.text("status.network.subnets.0.id").to_owned();

    let isolated = cloud.service_balancer(("prod", "isolated"), &its_subnet, &[]).await;
    let serving = cloud.service_balancer(("staging", "serving"), &subnet, &[]).await;
    cloud.add_member(&serving, node.text("status.addresses.0.address")).await;
    cloud.persistent_volume("prod", "pvc").await;
    cloud.persistent_volume("staging", "pvc").await;
    let before = cloud.added().await;

    for (name, balancer) in [("prod", isolated), ("staging", serving)] {
        let spec = on_users_network(&network, cleanup(json!({ "clusterName": name })));
        let copy = world.cluster(name, spec).await;
        copy.ready().await;
        world.object(Kind::Cluster, name).delete().await;
        let doubt = copy.until("the doubt", |it| it.reason("Degraded") == "OwnershipInDoubt").await;
        assert!(doubt.message("Degraded").contains(balancer["name"].as_str().unwrap()));
    }
    assert_eq!(cloud.added().await, before);
}

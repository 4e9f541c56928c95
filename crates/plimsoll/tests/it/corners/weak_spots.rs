//! Situations in which CAPO misleads, leaks or gets stuck, and that no other test has.

use plimsoll_core::Truth;
use plimsoll_lab::openstack::{Effect, Fault, Service};
use serde_json::{Value, json};

use super::{on_users_network, users_network};
use crate::harness::{Kind, Role, World, eventually, secs};

fn path(collection: &str, id: &Value) -> String {
    format!("/v2.0/{collection}/{}", id.as_str().unwrap())
}

#[tokio::test]
async fn rules_follow_the_spec_while_a_disabled_bastions_group_is_in_use() {
    let world = World::builder().failure_window(secs(2)).start().await;
    let bastion = json!({"bastion": {"spec": world.machine_spec(json!({}))}});
    let cluster = world.cluster("demo", bastion).await;
    let built = cluster.ready().await;
    let port = json!({"port": {
        "network_id": built.at("status.network.id"),
        "security_groups": [built.at("status.bastionSecurityGroup.id")],
    }});
    let port = world.cloud.create(Service::Network, "/v2.0/ports", port).await;

    let rules = json!([{"name": "new", "direction": "ingress", "protocol": "gre"}]);
    let groups = json!({ "workerNodesSecurityGroupRules": rules });
    cluster.patch(json!({"spec": {"bastion": null, "managedSecurityGroups": groups}})).await;
    let stuck =
        cluster.until("the group", |it| it.message("Degraded").contains("secgroup-bastion")).await;
    assert!(stuck.is("Ready", Truth::True));
    let new = world.cloud.list(Service::Network, "/v2.0/security-group-rules?protocol=gre").await;
    assert_eq!(new.len(), 1);

    world.cloud.delete(Service::Network, &path("ports", &port["id"])).await;
    cluster.ready().await;
}

#[tokio::test]
async fn a_new_rule_is_added_before_the_old_one_goes() {
    let world = World::start().await;
    let cluster = world.cluster("demo", json!({})).await;
    cluster.ready().await;
    let refusal =
        Fault::new(Service::Network, "POST", "*/security-group-rules", Effect::Status(400));
    world.simulator().inject(refusal);
    world.simulator().clear_calls();
    cluster
        .patch(json!({"spec": {"managedSecurityGroups": {"allowAllInClusterTraffic": true}}}))
        .await;
    cluster.until_is("Degraded", Truth::True).await;
    assert!(world.cloud.writes().iter().all(|call| call.method != "DELETE"));
}

#[tokio::test]
async fn an_address_that_is_given_only_as_the_endpoint_outlives_the_cluster() {
    let world = World::start().await;
    let outside = world.cloud.list(Service::Network, "/v2.0/networks?name=public").await;
    let address = json!({"floatingip": {"floating_network_id": outside[0]["id"]}});
    let address = world.cloud.create(Service::Network, "/v2.0/floatingips", address).await;
    let before = world.cloud.added().await;
    let endpoint = json!({"host": address["floating_ip_address"], "port": 6443});
    let spec = json!({"controlPlaneEndpoint": endpoint, "apiServer": {"managedLoadBalancer": {}}});
    let cluster = world.cluster("demo", spec).await.ready().await;
    assert_eq!(*cluster.at("status.apiServerManagedLoadBalancer.ip"), endpoint["host"]);
    world.delete_cluster("demo").await;
    assert_eq!(world.cloud.added().await, before);
}

#[tokio::test]
async fn a_machines_deleted_port_is_reported_and_the_virtual_ips_is_made_again() {
    let world = World::builder().sync_period(secs(1)).start().await;
    let cluster = world.cluster("demo", json!({"apiServer": {"managedVirtualIP": {}}})).await;
    let machine = world.machine("demo", "node", Role::Worker, json!({})).await;
    machine.ready().await;
    let vip = cluster.ready().await.at("status.apiServerManagedVirtualIP").clone();
    let server = world.object(Kind::OpenStackServer, "node").get().await;

    world.simulator().clear_calls();
    for port in [server.at("status.resources.ports.0.id"), &vip["portID"]] {
        world.cloud.delete(Service::Network, &path("ports", port)).await;
    }
    machine.until("the loss", |it| it.reason("Degraded") == "PortDeleted").await;
    let field = "status.apiServerManagedVirtualIP";
    let again = cluster.until("a new port", |it| it.at(field)["portID"] != vip["portID"]).await;
    assert_eq!(again.at(field)["internalIP"], vip["internalIP"]);
    eventually("the floating IP to follow", async || {
        let addresses = world.cloud.list(Service::Network, "/v2.0/floatingips").await;
        addresses[0]["port_id"] == again.at(field)["portID"]
    })
    .await;
    machine.stays(secs(2), "it is lost", |it| it.is("Ready", Truth::False)).await;
    assert_eq!(world.cloud.writes().iter().filter(|call| call.method == "POST").count(), 1);
}

/// `a-b`/`c` and `a`/`b-c` give the same names.
#[tokio::test]
async fn a_network_with_our_name_and_anothers_mark_or_project_is_not_ours() {
    let world = World::start().await;
    let name = format!("k8s-clusterapi-cluster-{}-demo", world.name);
    let marked = json!({"network": {"name": name, "description": "plimsoll:other:demo:network"}});
    world.cloud.create(Service::Network, "/v2.0/networks", marked).await;
    let shared = json!({"network": {"name": name, "shared": true}});
    world
        .cloud
        .admin()
        .post(Service::Network, "/v2.0/networks", shared)
        .await
        .unwrap()
        .ok()
        .unwrap();
    let namesakes =
        async || world.cloud.list(Service::Network, &format!("/v2.0/networks?name={name}")).await;
    let before = namesakes().await;

    world.cluster("demo", json!({})).await.ready().await;
    assert_eq!(namesakes().await.len(), 3);
    world.delete_cluster("demo").await;
    assert_eq!(namesakes().await, before);
}

#[tokio::test]
async fn a_moved_machine_whose_server_has_gone_boots_no_other() {
    let world = World::start().await;
    world.cluster("demo", json!({})).await.ready().await;
    let moved = json!({"providerID": "openstack:///00000000-0000-4000-8000-000000000001"});
    world.simulator().clear_calls();
    let machine = world.machine("demo", "node", Role::Worker, moved).await;
    machine.until("the loss", |it| it.message("Degraded").contains("server node")).await;
    assert_eq!(world.cloud.writes().len(), 0);
    world.delete_cluster("demo").await;
    world.cloud.assert_as_before().await;
}

#[tokio::test]
async fn a_load_balancer_keeps_a_dns_name_and_takes_a_subnet_filter_and_another_port() {
    let world = World::start().await;
    let (_, subnet) = users_network(&world, "front").await;
    let balancer = json!({"subnets": [{"filter": {"name": "front"}}]});
    let spec = json!({
        "controlPlaneEndpoint": {"host": "api.test", "port": 443},
        "apiServer": {"enableFloatingIP": false, "managedLoadBalancer": balancer},
    });
    let cluster = world.cluster("demo", spec).await.ready().await;
    assert_eq!(cluster.text("spec.controlPlaneEndpoint.host"), "api.test");
    let balancers = world.cloud.list(Service::LoadBalancer, "/v2.0/lbaas/loadbalancers").await;
    assert_eq!(balancers[0]["vip_subnet_id"], subnet);
    let rules =
        world.cloud.list(Service::Network, "/v2.0/security-group-rules?port_range_min=443").await;
    assert_eq!(rules[0]["security_group_id"], *cluster.at("status.controlPlaneSecurityGroup.id"));
}

#[tokio::test]
async fn a_lone_server_heeds_its_own_pause_and_the_watch_filter() {
    let world = World::builder().two_namespaces().start().await;
    let (network, _) = users_network(&world, "shared").await;
    let spec = json!({
        "identityRef": world.identity(),
        "flavor": world.cloud.names.flavor,
        "image": {"filter": {"name": world.cloud.names.image}},
        "sshKeyName": "",
        "ports": [{"network": {"id": network}}],
    });
    let with = |metadata| json!({"metadata": metadata, "spec": spec});
    let elsewhere = with(json!({"labels": {"cluster.x-k8s.io/watch-filter": "another"}}));
    let filtered = world.apply(Kind::OpenStackServer, "filtered", elsewhere).await;
    let paused = with(json!({"annotations": {"cluster.x-k8s.io/paused": ""}}));
    let paused = world.apply(Kind::OpenStackServer, "paused", paused).await;
    paused.until_is("Paused", Truth::True).await;
    filtered.stays(secs(1), "it has no status", |it| it["status"].is_null()).await;
    assert_eq!(world.simulator().calls().len(), 0);
}

#[tokio::test]
async fn the_apis_own_address_is_on_the_primary_subnet() {
    let world = World::start().await;
    let (network, _) = users_network(&world, "shared").await;
    let second = json!({"subnet": {"network_id": network, "ip_version": 4, "cidr": "10.8.0.0/24"}});
    let second = world.cloud.create(Service::Network, "/v2.0/subnets", second).await;
    for (name, front) in [("balanced", "managedLoadBalancer"), ("virtual", "managedVirtualIP")] {
        let api = json!({"enableFloatingIP": false, front: {}});
        let spec = json!({"apiServer": api, "primarySubnet": {"id": second["id"]}});
        let cluster = world.cluster(name, on_users_network(&network, spec)).await.ready().await;
        assert!(cluster.text("spec.controlPlaneEndpoint.host").starts_with("10.8.0."), "{name}");
    }
}

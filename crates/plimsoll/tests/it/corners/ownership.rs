//! What is taken to be ours, and on whose word.

use plimsoll_core::Truth;
use plimsoll_lab::openstack::{Options, Service, Simulator};
use serde_json::{Value, json};

use super::{on_users_network, users_network};
use crate::harness::{CREDENTIALS, Kind, Role, Version, World};

/// A port and a server as CAPO makes them, with no mark. Returns the server's id.
async fn unmarked_server(world: &World, name: &str, network: &Value) -> String {
    let port = json!({"port": {"name": format!("{name}-0"), "network_id": network}});
    let port = world.cloud.create(Service::Network, "/v2.0/ports", port).await;
    let (images, flavors) = (
        world.cloud.list(Service::Image, "/v2/images").await,
        world.cloud.list(Service::Compute, "/flavors").await,
    );
    let server = json!({"server": {
        "name": name,
        "imageRef": images[0]["id"],
        "flavorRef": flavors[0]["id"],
        "networks": [{"port": port["id"]}],
    }});
    let id = world.cloud.create(Service::Compute, "/servers", server).await["id"].clone();
    let path = format!("/servers/{}", id.as_str().unwrap());
    crate::harness::eventually("the server to boot", async || {
        world.cloud.show(Service::Compute, &path).await["status"] == "ACTIVE"
    })
    .await;
    id.as_str().unwrap().into()
}

#[tokio::test]
async fn a_new_machine_leaves_an_unmarked_namesake_on_a_shared_network_alone() {
    let world = World::start().await;
    let (network, _) = users_network(&world, "shared").await;
    let theirs = unmarked_server(&world, "node", &network).await;
    let before = world.cloud.added().await;

    world.cluster("demo", on_users_network(&network, json!({}))).await;
    let machine = world.machine("demo", "node", Role::Worker, json!({})).await.ready().await;
    assert_ne!(machine.text("status.instanceID"), theirs);
    world.delete_cluster("demo").await;
    assert_eq!(world.cloud.added().await, before);
}

#[tokio::test]
async fn an_object_that_capo_worked_on_adopts_its_unmarked_server_without_a_write() {
    let world = World::start().await;
    let (network, _) = users_network(&world, "shared").await;
    let id = unmarked_server(&world, "node", &network).await;

    let body = json!({
        "metadata": {"finalizers": ["openstackserver.infrastructure.cluster.x-k8s.io"]},
        "spec": {
            "identityRef": world.identity(),
            "flavor": "retired",
            "image": {"filter": {"name": "retired"}},
            "sshKeyName": "",
            "ports": [{"network": {"id": network}}],
        },
    });
    let server = world.apply(Kind::OpenStackServer, "node", body).await.ready().await;
    assert_eq!(server.text("status.instanceID"), id);
    assert_eq!(world.cloud.writes().len(), 0);
}

#[tokio::test]
async fn a_moved_cluster_finds_what_was_made_after_the_last_shared_read() {
    let world = World::start().await;
    world.cluster("resident", json!({})).await.ready().await;
    let mark = format!("plimsoll:{}:moved:network", world.name);
    let network = json!({"network": {"name": "made-elsewhere", "description": mark}});
    let network = world.cloud.create(Service::Network, "/v2.0/networks", network).await;

    let finalizers = ["openstackcluster.infrastructure.cluster.x-k8s.io"];
    let body =
        json!({"metadata": {"finalizers": finalizers}, "spec": world.cluster_spec(json!({}))});
    let moved = world.apply(Kind::OpenStackCluster, "moved", body).await;
    let reference = json!({"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": "OpenStackCluster", "name": "moved"});
    world.apply(Kind::Cluster, "moved", json!({"spec": {"infrastructureRef": reference}})).await;
    assert_eq!(*moved.ready().await.at("status.network.id"), network["id"]);
}

#[tokio::test]
async fn a_credential_with_its_own_endpoint_shares_no_read() {
    let world = World::start().await;
    world.cluster("first", json!({})).await;
    world.machine("first", "node", Role::Worker, json!({})).await.ready().await;
    // This other cloud's Nova refuses the token, which only a read of its own can find out.
    let other = Simulator::start(Options::default()).unwrap();
    let setting =
        format!("compute_endpoint_override: {}/compute/v2.1\n    region_name:", other.url());
    let clouds = world.cloud.clouds_yaml().replace("region_name:", &setting);
    world.set_credentials("elsewhere", &clouds).await;
    let body = json!({"spec": {
        "identityRef": {"name": "elsewhere", "cloudName": "lab"},
        "flavor": "missing",
        "image": {"filter": {"name": "ubuntu-2404"}},
        "sshKeyName": "",
        "ports": [{"network": {"id": "00000000-0000-4000-8000-000000000000"}}],
    }});
    let stranger = world.apply(Kind::OpenStackServer, "stranger", body).await;
    stranger.until("the refusal", |it| it.message("Degraded").contains("401")).await;
    let from_the_others_reads = |it: &Version| it.message("Degraded").contains("no flavor");
    assert!(!stranger.history().await.iter().any(from_the_others_reads));
}

#[tokio::test]
async fn new_credentials_reach_a_deletion_that_the_old_ones_block() {
    let world = World::start().await;
    let bastion = json!({"bastion": {"spec": world.machine_spec(json!({}))}});
    let cluster = world.cluster("demo", bastion).await;
    let machine = world.machine("demo", "node", Role::Worker, json!({})).await;
    world.all_ready().await;

    world.set_credentials("spare", &world.cloud.clouds_yaml()).await;
    world.set_credentials(CREDENTIALS, "clouds: {}").await;
    machine.until_is("Ready", Truth::Unknown).await;
    world.object(Kind::OpenStackServer, "demo-bastion").delete().await;
    world.object(Kind::Cluster, "demo").delete().await;
    machine.until("its deletion to stick", |it| it.message("Deleting").contains(CREDENTIALS)).await;

    cluster.patch(json!({"spec": {"identityRef": {"name": "spare"}}})).await;
    cluster.gone().await;
    world.cloud.assert_as_before().await;
}

#[tokio::test]
async fn others_keep_their_router_while_a_deletion_waits_for_them() {
    let world = World::start().await;
    let cluster = world.cluster("demo", json!({})).await;
    let network = cluster.ready().await.at("status.network.id").clone();
    let port = json!({"port": {"name": "theirs", "network_id": network}});
    let port = world.cloud.create(Service::Network, "/v2.0/ports", port).await;

    world.object(Kind::Cluster, "demo").delete().await;
    cluster.until("the port to be named", |it| it.message("Deleting").contains("theirs")).await;
    assert!(world.cloud.writes().iter().all(|it| !it.path.ends_with("remove_router_interface")));
    world
        .cloud
        .delete(Service::Network, &format!("/v2.0/ports/{}", port["id"].as_str().unwrap()))
        .await;
    cluster.gone().await;
    world.cloud.assert_as_before().await;
}

#[tokio::test]
async fn a_volume_restored_from_a_backup_of_ours_outlives_the_machine() {
    let world = World::start().await;
    world.cluster("demo", json!({})).await;
    let spec = json!({"rootVolume": {"sizeGiB": 20}});
    world.machine("demo", "node", Role::Worker, spec).await.ready().await;
    let mut metadata =
        world.cloud.list(Service::Volume, "/volumes/detail").await[0]["metadata"].clone();
    metadata["src_backup_id"] = json!("a-backup");
    let volume = json!({"volume": {"name": "node-root", "size": 20, "metadata": metadata}});
    let restored = world.cloud.create(Service::Volume, "/volumes", volume).await;

    world.delete_cluster("demo").await;
    let left: Vec<_> = world.cloud.added().await.into_iter().map(|item| item.id).collect();
    assert_eq!(json!(left), json!([restored["id"]]));
}

#[tokio::test]
async fn a_server_that_capo_began_is_finished_from_its_port_trunk_and_volume() {
    let world = World::start().await;
    let cloud = &world.cloud;
    let (network, _) = users_network(&world, "shared").await;
    let pairs = json!([{"ip_address": "10.99.0.1"}]);
    let port = json!({"name": "node-0", "network_id": network, "allowed_address_pairs": pairs});
    let port = cloud.create(Service::Network, "/v2.0/ports", json!({ "port": port })).await;
    let trunk = json!({"trunk": {"name": "node-0", "port_id": port["id"]}});
    cloud.create(Service::Network, "/v2.0/trunks", trunk).await;
    let about = "Additional block device for node";
    let volume = json!({"volume": {"name": "node-etcd", "size": 1, "description": about}});
    cloud.create(Service::Volume, "/volumes", volume).await;

    let body = json!({
        "metadata": {"finalizers": ["openstackserver.infrastructure.cluster.x-k8s.io"]},
        "spec": {
            "identityRef": world.identity(),
            "flavor": cloud.names.flavor,
            "image": {"filter": {"name": cloud.names.image}},
            "sshKeyName": "",
            "trunk": true,
            "ports": [{"network": {"id": network}, "allowedAddressPairs": [{"ipAddress": "10.99.0.1"}]}],
            "additionalBlockDevices": [{"name": "etcd", "sizeGiB": 1, "storage": {"type": "Volume"}}],
        },
    });
    let server = world.apply(Kind::OpenStackServer, "node", body).await;
    server.ready().await;
    assert_eq!(Vec::from_iter(cloud.writes().into_iter().map(|call| call.path)), ["/servers"]);
    server.delete().await;
    server.gone().await;
    assert_eq!(cloud.added().await.len(), 2, "only the user's network and subnet");
}

#[tokio::test]
async fn a_load_balancer_that_capo_tuned_is_adopted_without_a_write() {
    let world = World::start().await;
    let (network, subnet) = users_network(&world, "shared").await;
    let name = format!("k8s-clusterapi-cluster-{}-demo-kubeapi", world.name);
    let make = async |kind: &str, fields: Value| {
        let path = format!("/v2.0/lbaas/{kind}s");
        let made = world.cloud.create(Service::LoadBalancer, &path, json!({kind: fields})).await;
        crate::harness::eventually("Octavia to be free", async || {
            let all = world.cloud.list(Service::LoadBalancer, "/v2.0/lbaas/loadbalancers").await;
            all[0]["provisioning_status"] == "ACTIVE"
        })
        .await;
        made["id"].clone()
    };
    let balancer = make("loadbalancer", json!({"name": name, "vip_subnet_id": subnet})).await;
    // The last is a Service's, which shares the load balancer.
    for (port, name) in
        [(6443, format!("{name}-6443")), (22, format!("{name}-22")), (80, "web".into())]
    {
        let listener = json!({
            "name": name, "loadbalancer_id": balancer, "protocol": "TCP", "protocol_port": port,
            "allowed_cidrs": ["10.9.0.0/24", "192.0.2.7/32"],
        });
        let listener = make("listener", listener).await;
        let pool = json!({"name": name, "listener_id": listener, "protocol": "TCP", "lb_algorithm": "ROUND_ROBIN"});
        let pool = make("pool", pool).await;
        let monitor =
            json!({"pool_id": pool, "type": "TCP", "delay": 7, "timeout": 5, "max_retries": 5});
        make("healthmonitor", monitor).await;
    }

    let tuned = json!({
        "additionalPorts": [22], "allowedCIDRs": ["192.0.2.7"], "monitor": {"delay": 7}, "flavor": "retired",
    });
    let api = json!({"apiServer": {"enableFloatingIP": false, "managedLoadBalancer": tuned}});
    let cluster = world.cluster("demo", on_users_network(&network, api)).await.ready().await;
    assert_eq!(*cluster.at("status.apiServerManagedLoadBalancer.id"), balancer);
    assert!(cluster.message("APIEndpointReady").contains("without the spec's flavor"));
    assert_eq!(world.cloud.writes().len(), 0);
}

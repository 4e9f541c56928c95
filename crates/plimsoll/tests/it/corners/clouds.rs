//! Clouds that lack something, or keep something.

use std::collections::BTreeSet;

use plimsoll_core::Truth;
use plimsoll_lab::openstack::{Effect, Fault, Service};
use serde_json::json;

use super::{on_users_network, users_network};
use crate::harness::{Role, World, secs};

#[tokio::test]
async fn a_cloud_without_routers_serves_a_cluster_on_a_provider_network() {
    let builder = World::builder().simulator(|it| it.without_extensions = vec!["router".into()]);
    let world = builder.start().await;
    let (network, _) = users_network(&world, "provider").await;
    world.cluster("demo", on_users_network(&network, json!({}))).await.ready().await;
    world.machine("demo", "cp", Role::ControlPlane, json!({})).await.ready().await;
    world.delete_cluster("demo").await;
    assert_eq!(world.cloud.added().await.len(), 2, "only the user's network and subnet");
}

#[tokio::test]
async fn a_provider_without_health_monitors_is_asked_once() {
    let world = World::builder().sync_period(secs(1)).start().await;
    let fault = Fault::new(Service::LoadBalancer, "POST", "*/healthmonitors", Effect::Status(501));
    let refused = world.simulator().inject(fault);
    let cluster = world.cluster("demo", json!({"apiServer": {"managedLoadBalancer": {}}})).await;
    assert!(cluster.ready().await.message("APIEndpointReady").contains("no health monitors"));
    cluster.stays(secs(3), "settled", |it| it.is_settled()).await;
    assert_eq!(refused.hits(), 1);
}

#[tokio::test]
async fn a_listener_that_cannot_be_made_again_is_an_outage() {
    let world = World::builder().sync_period(secs(2)).start().await;
    let cluster = world.cluster("demo", json!({"apiServer": {"managedLoadBalancer": {}}})).await;
    cluster.ready().await;
    world.simulator().inject(Fault::new(
        Service::LoadBalancer,
        "POST",
        "*/listeners",
        Effect::Status(400),
    ));
    let id =
        world.cloud.list(Service::LoadBalancer, "/v2.0/lbaas/listeners").await[0]["id"].clone();
    let path = format!("/v2.0/lbaas/listeners/{}", id.as_str().unwrap());
    world.cloud.delete(Service::LoadBalancer, &path).await;
    let degraded = cluster.until_is("Degraded", Truth::True).await;
    assert!(degraded.is("Ready", Truth::False), "{}", degraded.message("Degraded"));
}

#[tokio::test]
async fn a_soft_deleted_server_does_not_hold_up_its_machine() {
    let world = World::builder().sync_period(secs(2)).start().await;
    world.cluster("demo", json!({})).await;
    let machine =
        world.machine("demo", "node", Role::Worker, json!({"rootVolume": {"sizeGiB": 20}})).await;
    let id = machine.ready().await.text("status.instanceID").to_owned();
    world.simulator().set_server_status(&id, "SOFT_DELETED", None).unwrap();
    machine.until_is("Degraded", Truth::True).await;
    world.delete_machine("node").await;
    assert_eq!(world.cloud.list(Service::Volume, "/volumes/detail").await[0]["status"], "in-use");
}

#[tokio::test]
async fn a_tag_that_is_dropped_during_a_migration_goes_afterwards() {
    let world = World::builder().sync_period(secs(2)).start().await;
    world.cluster("demo", json!({})).await;
    let machine = world.machine("demo", "node", Role::Worker, json!({"tags": ["old"]})).await;
    let id = machine.ready().await.text("status.instanceID").to_owned();
    world.simulator().set_server_status(&id, "MIGRATING", None).unwrap();
    machine.until("the migration", |it| it.at("status.instanceState") == "MIGRATING").await;
    machine.patch(json!({"spec": {"tags": null}})).await;
    let waiting = machine.until("the wait", |it| it.message("Progressing").contains("tags")).await;
    assert!(waiting.is("Ready", Truth::True));

    world.simulator().set_server_status(&id, "ACTIVE", None).unwrap();
    machine.ready().await;
    assert_eq!(
        world.cloud.show(Service::Compute, &format!("/servers/{id}")).await["tags"],
        json!([])
    );
}

#[tokio::test]
async fn all_that_a_cloud_lacks_for_a_machine_is_named_and_nothing_is_made() {
    let lacking = ["trunk", "binding", "allowed-address-pairs", "uplink-status-propagation"];
    let builder = World::builder().simulator(|it| {
        it.without_extensions = lacking.map(String::from).into();
        it.nova_max_microversion = 38;
    });
    let world = builder.start().await;
    world.cluster("demo", json!({})).await.ready().await;
    world.simulator().clear_calls();
    let spec = json!({
        "trunk": true,
        "serverGroup": {"filter": {"name": "no-group"}},
        "additionalBlockDevices": [{"name": "etcd", "sizeGiB": 1, "storage": {"type": "Volume"}}],
        "ports": [{
            "vnicType": "direct",
            "allowedAddressPairs": [{"ipAddress": "10.99.0.1"}],
            "propagateUplinkStatus": true,
        }],
    });
    let machine = world.machine("demo", "needy", Role::Worker, spec).await;
    let message = machine.until_is("Degraded", Truth::True).await.message("Degraded");
    for cause in lacking.into_iter().chain(["2.42", "no-group"]) {
        assert!(message.contains(cause), "{cause}: {message}");
    }
    assert_eq!(world.cloud.writes().len(), 0);

    let plain = json!({"trunk": false, "ports": [{"vnicType": "normal", "profile": {}}]});
    world.machine("demo", "plain", Role::Worker, plain).await.ready().await;
    world.delete_cluster("demo").await;
    world.cloud.assert_as_before().await;
}

#[tokio::test]
async fn an_older_neutron_does_without_tags_and_takes_trust_in_the_profile() {
    let lacking = ["standard-attr-tag", "port-trusted-vif"];
    let builder =
        World::builder().simulator(|it| it.without_extensions = lacking.map(String::from).into());
    let world = builder.start().await;
    let spec = json!({"tags": ["team-a"], "identityRef": {"cloudName": "lab-admin"}});
    let cluster = world.cluster("demo", spec).await.ready().await;
    let spec = json!({"trunk": true, "ports": [{"profile": {"trustedVF": true}}]});
    world.machine("demo", "node", Role::Worker, spec).await.ready().await;

    assert!(cluster.message("Ready").contains("lacks standard-attr-tag"));
    let writes = world.cloud.writes();
    assert!(writes.iter().all(|call| !call.path.ends_with("/tags")));
    let body = |path| &writes.iter().find(|call| call.path == path).unwrap().body;
    assert_eq!(body("/servers")["server"]["tags"], json!(["team-a"]));
    assert_eq!(body("/v2.0/ports")["port"]["binding:profile"], json!({"trusted": true}));
}

#[tokio::test]
async fn a_provider_without_allowed_cidrs_never_leaves_the_api_open_unremarked() {
    let world = World::start().await;
    let open = world.cluster("open", json!({"apiServer": {"managedLoadBalancer": {}}})).await;
    open.ready().await;
    let refusal = Fault::new(Service::LoadBalancer, "PUT", "*/listeners/*", Effect::Status(501));
    world.simulator().inject(refusal);

    let limited = json!({"apiServer": {"managedLoadBalancer": {"allowedCIDRs": ["192.0.2.0/24"]}}});
    open.patch(json!({ "spec": limited })).await;
    let exposed = open.until_is("Degraded", Truth::True).await;
    assert!(exposed.message("Degraded").contains("allowedCIDRs"));
    assert!(exposed.message("Degraded").contains("anyone may connect"));
    assert!(exposed.is("Ready", Truth::True));

    let new = world.cluster("new", limited).await;
    let closed = new.until_is("Degraded", Truth::True).await;
    assert!(closed.message("Degraded").contains("port 6443 stays closed"));
    assert_eq!(world.cloud.list(Service::LoadBalancer, "/v2.0/lbaas/listeners").await.len(), 1);
}

#[tokio::test]
async fn a_managed_server_group_spreads_the_control_plane_over_the_hosts() {
    let world = World::builder().simulator(|it| it.hosts = 3).start().await;
    let groups = json!({"controlPlane": {"policy": "anti-affinity"}});
    world.cluster("demo", json!({ "managedServerGroups": groups })).await;
    for name in ["cp-0", "cp-1", "cp-2"] {
        world.machine("demo", name, Role::ControlPlane, json!({})).await;
    }
    world.all_ready().await;
    let servers = world.cloud.list(Service::Compute, "/servers/detail").await;
    let hosts: BTreeSet<_> = servers.iter().filter_map(|it| it["hostId"].as_str()).collect();
    assert_eq!(hosts.len(), 3);
}

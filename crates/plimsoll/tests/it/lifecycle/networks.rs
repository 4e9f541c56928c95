//! Networks, routers and addresses that the user brings.

use plimsoll_core::Truth;
use serde_json::json;

use super::fixtures::{id, only, set, text};
use crate::harness::{Builder, Kind, Role, merged};

/// Also the two endpoints that need nothing built: a fixed IP, and the user's own.
pub(super) async fn the_users_network_is_used_and_never_written(builder: Builder) {
    let world = builder.start().await;
    let (cloud, name) = (&world.cloud, &world.name);
    let (network, other) = cloud.make_network(name, "10.20.0.0/24").await;
    let subnet = cloud.make_subnet(&network, &format!("{name}-nodes"), "10.21.0.0/24").await;
    let router = cloud.make_router(name).await;
    cloud.router_interface("add", &router, &subnet).await;
    let theirs = async || {
        [
            cloud.neutron("networks", id(&network)).await,
            cloud.neutron("subnets", id(&subnet)).await,
            cloud.neutron("routers", id(&router)).await,
        ]
    };
    let (untouched, inventory) = (theirs().await, cloud.added().await);

    let by_id = json!({
        "network": {"id": id(&network)},
        "subnets": [{"id": id(&subnet)}],
        "router": {"id": id(&router)},
        "apiServer": {"enableFloatingIP": false, "fixedIP": "10.21.0.9", "port": 7443},
    });
    let by_filter = json!({
        "network": {"filter": {"name": name}},
        "subnets": [{"filter": {"name": subnet["name"], "cidr": "10.21.0.0/24"}}],
        "router": {"filter": {"name": name}},
        "controlPlaneEndpoint": {"host": "api.example.test", "port": 443},
    });
    let clusters = [
        ("by-id", by_id, json!({"host": "10.21.0.9", "port": 7443})),
        ("by-filter", by_filter, json!({"host": "api.example.test", "port": 443})),
    ];
    for (name, mut spec, endpoint) in clusters {
        spec = merged(spec, json!({"tags": ["ours"]}));
        (spec["managedSubnets"], spec["managedSecurityGroups"]) = (json!(null), json!(null));
        let cluster = world.cluster(name, spec).await.ready().await;
        assert_eq!(cluster.text("status.network.id"), id(&network));
        assert_eq!(
            id(&only(cluster.at("status.network.subnets").as_array().unwrap().clone())),
            id(&subnet)
        );
        assert_eq!(cluster.text("status.router.id"), id(&router));
        assert_eq!(*cluster.at("spec.controlPlaneEndpoint"), endpoint);
    }
    assert_eq!(world.operator.cloud_writes().await, 0);

    let machine = world.machine("by-filter", "cp-0", Role::ControlPlane, json!({})).await;
    let port = only(cloud.ports_of(machine.ready().await.text("status.instanceID")).await);
    let address = only(port["fixed_ips"].as_array().unwrap().clone());
    assert_eq!(address["subnet_id"], subnet["id"], "the other subnet is {}", other["id"]);

    for name in ["by-id", "by-filter"] {
        world.delete_cluster(name).await;
        for version in world.object(Kind::OpenStackCluster, name).history().await {
            assert_eq!(version.condition("NetworkReady"), None);
            assert_eq!(version.condition("RouterReady"), None);
        }
    }
    assert_eq!(theirs().await, untouched);
    assert_eq!(cloud.added().await, inventory);

    cloud.router_interface("remove", &router, &subnet).await;
    cloud.remove("routers", &router).await;
    cloud.remove("networks", &network).await;
    cloud.assert_as_before().await;
}

/// Also logs in with an application credential.
pub(super) async fn the_users_router_and_floating_ip_outlive_the_cluster(builder: Builder) {
    let world = builder.start().await;
    let cloud = &world.cloud;
    let (router, floating_ip) =
        (cloud.make_router(&world.name).await, cloud.make_floating_ip().await);
    let (address, inventory) = (text(&floating_ip["floating_ip_address"]), cloud.added().await);
    let spec = json!({
        "identityRef": {"cloudName": cloud.names.appcred_cloud},
        "router": {"id": id(&router)},
        "apiServer": {"floatingIP": address},
        "tags": ["ours"],
    });
    let cluster = world.cluster("demo", spec).await.ready().await;
    assert!(cluster.is("NetworkReady", Truth::True));
    assert_eq!(cluster.condition("RouterReady"), None);
    assert_eq!(cluster.text("spec.controlPlaneEndpoint.host"), address);
    assert_eq!(
        cloud.routed_subnets(id(&router)).await,
        set([cluster.text("status.network.subnets.0.id")])
    );
    assert_eq!(cloud.added_ids("router").await, [id(&router)]);
    assert_eq!(cloud.added_ids("floating-ip").await, [id(&floating_ip)]);

    let machine = world.machine("demo", "cp-0", Role::ControlPlane, json!({})).await.ready().await;
    let port = only(cloud.ports_of(machine.text("status.instanceID")).await);
    assert_eq!(cloud.floating_ip(&address).await["port_id"], port["id"]);

    world.delete_cluster("demo").await;
    assert_eq!(cloud.added().await, inventory);
    for (collection, before) in [("routers", &router), ("floatingips", &floating_ip)] {
        let after = cloud.neutron(collection, id(before)).await;
        for field in ["name", "description", "tags", "port_id", "external_gateway_info"] {
            assert_eq!(after[field], before[field], "{field} of {after:#}");
        }
        cloud.remove(collection, before).await;
    }
    cloud.assert_as_before().await;
}

/// One with only a fixed IP, and one with the user's floating IP.
pub(super) async fn a_load_balancer_takes_the_address_that_it_is_given(builder: Builder) {
    let world = builder.start().await;
    let cloud = &world.cloud;
    let floating_ip = cloud.make_floating_ip().await;
    let address = text(&floating_ip["floating_ip_address"]);
    let spec = |api: serde_json::Value| {
        let api = merged(api, json!({"managedLoadBalancer": {}}));
        json!({"managedSecurityGroups": null, "apiServer": api})
    };
    let private = spec(json!({"enableFloatingIP": false, "fixedIP": "10.6.0.77", "port": 7443}));
    let public = spec(json!({"floatingIP": address}));
    let both =
        async { tokio::join!(world.cluster("private", private), world.cluster("public", public)) };
    let (private, public) = world.at_once(both).await;
    let (private, public) = (private.ready().await, public.ready().await);

    let recorded = "status.apiServerManagedLoadBalancer.id";
    let balancer = cloud.octavia("loadbalancers", private.text(recorded)).await;
    assert_eq!(balancer["vip_address"], "10.6.0.77");
    assert_eq!(
        cloud.octavia("listeners", id(&balancer["listeners"][0])).await["protocol_port"],
        7443
    );
    assert_eq!(
        *private.at("spec.controlPlaneEndpoint"),
        json!({"host": "10.6.0.77", "port": 7443})
    );

    let balancer = cloud.octavia("loadbalancers", public.text(recorded)).await;
    assert_eq!(cloud.floating_ip(&address).await["port_id"], balancer["vip_port_id"]);
    assert_eq!(public.text("spec.controlPlaneEndpoint.host"), address);
    assert_eq!(cloud.added_ids("floating-ip").await, [id(&floating_ip)]);

    tokio::join!(world.delete_cluster("private"), world.delete_cluster("public"));
    cloud.remove("floatingips", &floating_ip).await;
    cloud.assert_as_before().await;
}

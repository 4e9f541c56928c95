//! The less usual fields. A real cloud is slow, so each cluster here carries many.

use plimsoll_core::Truth;
use plimsoll_lab::openstack::Service::{Compute, LoadBalancer, Network, Volume};
use serde_json::{Value, json};

use super::changes::edit;
use super::fixtures::{addresses, id, only, pairs, set, text, texts};
use crate::harness::{Builder, Cloud, Kind, Role, Version, World, eventually};

const IPV6_CIDR: &str = "fd00:6::/64";

pub(super) async fn one_cluster_carries_every_option_of_its_load_balancer_and_machines(
    builder: Builder,
) {
    let world = builder.start().await;
    let (cloud, names) = (&world.cloud, &world.cloud.names);
    let group = json!({"server_group": {"name": world.name, "policy": "soft-affinity"}});
    let users_group = cloud.create(Compute, "/os-server-groups", group).await;
    let options = world.machine_spec(json!({
        "flavor": {"filter": {"name": names.other_flavor}},
        "trunk": true,
        "additionalBlockDevices": [
            {"name": "etcd", "sizeGiB": 2, "storage": {"type": "Volume"}},
            {"name": "scratch", "sizeGiB": 1, "storage": {"type": "Local"}},
        ],
        "schedulerHintAdditionalProperties": [{"name": "rack", "value": {"type": "Number", "number": 7}}],
        "ports": [{
            "allowedAddressPairs": [{"ipAddress": "10.99.0.0/16"}],
            "propagateUplinkStatus": false,
            "valueSpecs": [{"name": "up", "key": "admin_state_up", "value": "true"}],
        }],
    }));
    let mut bastion = options.clone();
    bastion["serverGroup"] = json!({"filter": {"name": world.name}});
    let spec = json!({
        "tags": ["team-a"],
        "managedIPv6Subnet": {"cidr": IPV6_CIDR},
        "managedServerGroups": {"controlPlane": {"policy": "anti-affinity"}},
        "workloadCleanup": {"clusterName": world.name, "loadBalancers": true, "volumes": true},
        "bastion": {"spec": bastion},
        "apiServer": {"managedLoadBalancer": {
            "additionalPorts": [9345],
            "allowedCIDRs": ["192.0.2.7", "203.0.113.9/24", "2001:db8::/32"],
            "monitor": {"delay": 7, "timeout": 0, "maxRetriesDown": 2},
            "provider": "amphora",
            "flavor": names.balancer_flavor,
        }},
    });
    let both = async {
        let cluster = world.cluster("demo", spec).await;
        (cluster, world.machine("demo", "cp-0", Role::ControlPlane, options).await)
    };
    let (object, machine) = world.at_once(both).await;
    let machine = machine.ready().await;
    let cluster = object.ready().await;

    let bastion = cluster.text("status.bastion.id");
    let trunk = check_server(cloud, machine.text("status.instanceID"), "cp-0").await;
    check_server(cloud, bastion, "demo-bastion").await;
    check_requests(&world);
    assert_eq!(members(cloud, id(&users_group)).await, json!([bastion]));
    let managed = cluster.text("status.controlPlaneServerGroup.id");
    assert_eq!(members(cloud, managed).await, json!([machine.at("status.instanceID")]));
    check_both_families(cloud, &cluster, &machine).await;
    check_balancer(cloud, &cluster, &machine, (9345, "192.0.2.7/32", 7)).await;

    let changes = json!({
        "additionalPorts": [8132],
        "allowedCIDRs": ["192.0.2.8", "203.0.113.9/24", "2001:db8::/32"],
        "monitor": {"delay": 8},
    });
    let cluster = edit(&object, json!({"apiServer": {"managedLoadBalancer": changes}})).await;
    let joined = async || cloud.frontends(&cluster).await[&8132].members.len() == 1;
    eventually("the machine to join the new pool", joined).await;
    world.all_ready().await;
    check_balancer(cloud, &cluster, &machine, (8132, "192.0.2.8/32", 8)).await;

    // A second machine gets another host, or none.
    let second = world.machine("demo", "cp-1", Role::ControlPlane, json!({})).await;
    let placed = |it: &Version| it.is_settled() || it.message("Degraded").contains("No valid host");
    let second = second.until("a host, or a refusal", placed).await;
    let host =
        async |it: &Version| cloud.server(it.text("status.instanceID")).await["hostId"].clone();
    assert_ne!(host(&second).await, host(&machine).await);
    if !second.is_settled() {
        world.excuse_the_plan().await;
    }
    world.delete_machine("cp-1").await;

    // A new process finds all as it should be.
    world.operator.restart().await;
    edit(&object, json!({"controlPlaneOmitAvailabilityZone": true})).await;
    let (network, subnet) =
        (cluster.at("status.network.id"), cluster.text("status.network.subnets.0.id"));
    let subport = cloud.make("port", json!({"name": "pod", "network_id": network})).await;
    let subports =
        json!([{"port_id": id(&subport), "segmentation_type": "vlan", "segmentation_id": 7}]);
    let path = format!("/v2.0/trunks/{}/add_subports", id(&trunk));
    cloud.update(Network, &path, json!({ "sub_ports": subports })).await;
    let service = cloud.service_balancer((&world.name, "web"), subnet, &[]).await;
    cloud.add_member(&service, machine.text("status.addresses.0.address")).await;
    cloud.persistent_volume(&world.name, "pvc-1").await;
    assert_eq!(world.operator.cloud_writes().await, 0);

    world.delete_cluster("demo").await;
    cloud.delete(Compute, &format!("/os-server-groups/{}", id(&users_group))).await;
    cloud.assert_as_before().await;
}

async fn members(cloud: &Cloud, group: &str) -> Value {
    cloud.show(Compute, &format!("/os-server-groups/{group}")).await["members"].clone()
}

/// Returns its trunk.
async fn check_server(cloud: &Cloud, server: &str, name: &str) -> Value {
    let port = only(cloud.ports_of(server).await);
    assert_eq!(pairs(&port), set(["10.99.0.0/16"]));
    assert_eq!(port["propagate_uplink_status"], false);
    let trunk = only(cloud.list(Network, &format!("/v2.0/trunks?port_id={}", id(&port))).await);
    assert_eq!([&trunk["name"], &trunk["description"]], [&port["name"], &port["description"]]);
    assert_eq!(texts(&trunk["tags"]), set(["team-a"]));

    let volume = only(cloud.list(Volume, &format!("/volumes/detail?name={name}-etcd")).await);
    assert_eq!(volume["description"], format!("Additional block device for {name}"));
    assert_eq!(
        [&volume["size"], &volume["attachments"][0]["server_id"]],
        [&json!(2), &json!(server)]
    );
    trunk
}

/// What a real cloud accepts, but does not show again.
fn check_requests(world: &World) {
    if world.cloud.is_real() {
        return;
    }
    let body = |path: &str, pointer, name| {
        let calls = world.cloud.writes().into_iter().filter(|call| call.path == path);
        only(
            calls
                .map(|it| it.body)
                .filter(|it| it.pointer(pointer) == Some(&json!(name)))
                .collect(),
        )
    };
    assert_eq!(body("/v2.0/ports", "/port/name", "cp-0-0")["port"]["admin_state_up"], "true");
    let request = body("/servers", "/server/name", "cp-0");
    assert_eq!(request["os:scheduler_hints"]["rack"], 7);
    let describe = |device: &Value| {
        let keys = ["boot_index", "source_type", "destination_type", "tag", "volume_size"];
        keys.map(|key| text(&device[key])).join(" ")
    };
    let devices = request["server"]["block_device_mapping_v2"].as_array().unwrap();
    assert_eq!(
        devices.iter().map(describe).collect::<Vec<_>>(),
        ["0 image local null null", "-1 volume volume etcd null", "-1 blank local scratch 1"]
    );
}

async fn check_both_families(cloud: &Cloud, cluster: &Version, machine: &Version) {
    let subnets = [0, 1].map(|it| cluster.text(&format!("status.network.subnets.{it}.id")));
    assert_eq!(cloud.routed_subnets(cluster.text("status.router.id")).await, set(subnets));
    let ipv6 = cloud.neutron("subnets", subnets[1]).await;
    assert_eq!([&ipv6["cidr"], &ipv6["ipv6_address_mode"]], [IPV6_CIDR, "slaac"]);
    let internal = addresses(machine, "InternalIP");
    let prefixes: Vec<_> = internal.iter().map(|address| &address[..7]).collect();
    assert_eq!(prefixes, ["10.6.0.", "fd00:6:"]);
    for role in ["controlPlane", "worker", "bastion"] {
        let group = cluster.text(&format!("status.{role}SecurityGroup.id"));
        let ipv4 = cloud.rules_for(group, "IPv4").await;
        assert!(!ipv4.is_empty());
        let twins = ipv4.iter().map(|rule| rule.replace("10.6.0.0/24", IPV6_CIDR)).collect();
        assert_eq!(cloud.rules_for(group, "IPv6").await, twins, "{role}");
    }
}

async fn check_balancer(
    cloud: &Cloud,
    cluster: &Version,
    machine: &Version,
    (port, source, delay): (u64, &str, u8),
) {
    let status = cluster.at("status.apiServerManagedLoadBalancer");
    let balancer = cloud.octavia("loadbalancers", id(status)).await;
    let flavor = cloud.list(LoadBalancer, "/v2.0/lbaas/flavors").await;
    let flavor = flavor.iter().find(|it| it["name"] == cloud.names.balancer_flavor).unwrap();
    assert_eq!([&balancer["provider"], &balancer["flavor_id"]], [&json!("amphora"), &flavor["id"]]);

    assert!(status["operatingStatus"].is_string());
    let remarks = cluster.message("APIEndpointReady");
    assert_eq!(remarks.contains("operating status"), status["operatingStatus"] != "ONLINE");

    let own = ["bastion.ip", "bastion.floatingIP", "router.ips.0"];
    let own = own.map(|field| format!("{}/32", cluster.text(&format!("status.{field}"))));
    let sources = &set([source, "203.0.113.0/24", "10.6.0.0/24"]) | &own.into();
    assert_eq!(texts(&status["allowedCIDRs"]), sources);
    assert!(remarks.contains("2001:db8::/32 cannot reach"));
    // The bastion's own address is within the subnet, and so need not be listed.
    let bastion = set([&format!("{}/32", cluster.text("status.bastion.ip"))]);

    let frontends = cloud.frontends(cluster).await;
    assert_eq!(Vec::from_iter(frontends.keys().copied()), [6443, port]);
    for (port, frontend) in frontends {
        let name = format!("{}-{port}", text(&balancer["name"]));
        assert_eq!(frontend.listener["name"], name);
        assert_eq!(&texts(&frontend.listener["allowed_cidrs"]) | &bastion, sources);
        let settings = ["delay", "timeout", "max_retries", "max_retries_down"];
        assert_eq!(settings.map(|key| &frontend.monitor[key]), [delay, 5, 5, 2]);
        let member = only(frontend.members);
        assert_eq!(member["name"], format!("{name}-cp-0"));
        assert_eq!(member["protocol_port"], port);
        assert_eq!(member["address"], *addresses(machine, "InternalIP").first().unwrap());
    }
}

pub(super) async fn a_virtual_ip_is_shared_by_the_control_plane(builder: Builder) {
    let world = builder.start().await;
    let cloud = &world.cloud;
    let api = json!({"managedVirtualIP": {}, "fixedIP": "10.6.0.10"});
    let ipv6 = json!({"cidr": IPV6_CIDR, "addressMode": "dhcpv6-stateful"});
    let own = json!({"ports": [{"allowedAddressPairs": [{"ipAddress": "10.99.0.1"}]}]});
    let all = async {
        [
            world.cluster("demo", json!({"apiServer": api, "managedIPv6Subnet": ipv6})).await,
            world.machine("demo", "cp-0", Role::ControlPlane, json!({})).await,
            world.machine("demo", "cp-1", Role::ControlPlane, own).await,
            world.machine("demo", "worker", Role::Worker, json!({})).await,
        ]
    };
    let [cluster, first, second, worker] = world.at_once(all).await;
    let (first, second, worker) = tokio::join!(first.ready(), second.ready(), worker.ready());
    let cluster = cluster.ready().await;

    let status = cluster.at("status.apiServerManagedVirtualIP");
    let port = cloud.neutron("ports", &text(&status["portID"])).await;
    assert_eq!([&port["fixed_ips"][0]["ip_address"], &status["internalIP"]], ["10.6.0.10"; 2]);
    let host = cluster.text("spec.controlPlaneEndpoint.host");
    assert_eq!(status["ip"], host);
    assert!(first.is("APIServerIngressReady", Truth::True));
    assert_eq!(pairs(&cloud.port_of(&first).await), set(["10.6.0.10"]));
    assert_eq!(pairs(&cloud.port_of(&second).await), set(["10.6.0.10", "10.99.0.1"]));
    assert_eq!(pairs(&cloud.port_of(&worker).await), set([]));
    assert_eq!(addresses(&worker, "InternalIP").len(), 2);
    edit(&world.object(Kind::OpenStackMachine, "cp-1"), json!({"ports": [{}]})).await;
    assert_eq!(pairs(&cloud.port_of(&second).await), set(["10.6.0.10"]));

    world.delete_machine("cp-0").await;
    assert_eq!(cloud.floating_ip(host).await["port_id"], port["id"]);
    world.delete_cluster("demo").await;
    cloud.assert_as_before().await;
}

pub(super) async fn an_administrator_binds_ports_and_chooses_the_routers_address(builder: Builder) {
    let world = builder.start().await;
    let (cloud, admin) = (&world.cloud, world.cloud.admin());
    let before = admin.inventory().await.unwrap();
    let outside = only(cloud.external_network().await["subnets"].as_array().unwrap().clone());
    let cidr = text(&cloud.neutron("subnets", &text(&outside)).await["cidr"]);
    let address = format!("{}.201", cidr.rsplit_once('.').unwrap().0);
    let spec = json!({
        "identityRef": {"cloudName": cloud.names.admin_cloud},
        "managedSecurityGroups": null,
        "managedIPv6Subnet": {"cidr": IPV6_CIDR, "addressMode": "dhcpv6-stateless"},
        "managedRouter": {"externalIPs": [{"subnet": {"filter": {"cidr": cidr}}, "fixedIP": address}]},
    });
    let cluster = world.cluster("demo", spec).await.ready().await;
    assert_eq!(*cluster.at("status.router.ips"), json!([address]));

    let profile = json!({"ovsHWOffload": true, "trustedVF": true});
    let ports = json!([{"vnicType": "direct", "hostID": "rack-7", "profile": profile}]);
    world.machine("demo", "fast", Role::Worker, json!({ "ports": ports })).await;
    // No host of the lab has such a NIC, so its server cannot boot.
    let server = world.object(Kind::OpenStackServer, "fast");
    let made =
        server.until("its port", |it| it.at("status.resources.ports.0.id").is_string()).await;
    let path = format!("/v2.0/ports/{}", made.text("status.resources.ports.0.id"));
    let port = &admin.get(Network, &path).await.unwrap().ok().unwrap()["port"];
    assert_eq!([&port["binding:vnic_type"], &port["binding:host_id"]], ["direct", "rack-7"]);
    assert_eq!(port["binding:profile"]["capabilities"], json!(["switchdev"]));
    assert_eq!(port["trusted"], true);

    world.delete_cluster("demo").await;
    assert_eq!(admin.inventory().await.unwrap(), before);
}

//! Every field that admission lets change, changed on a cluster that runs.
//!
//! The fields come from admission's own tables, so one that is made mutable fails here until it
//! has a case. The sync period stays long, so each edit must act by itself.

#[expect(dead_code, reason = "templates do not run")]
#[path = "../../../../plimsoll-openstack/src/admission/tables.rs"]
mod tables;

use kube::Api;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use plimsoll_core::Truth;
use plimsoll_core::mutability::Table;
use plimsoll_lab::openstack::Service::{Compute, Network};
use serde_json::{Value, json};

use super::changes::edit;
use super::fixtures::{id, only, pairs, set, text, texts};
use crate::harness::{Kind, Object, Role, Version, World, eventually};
use crate::lifecycle::builder;

/// The fields that may change, once every field of the installed schema is known to have a class.
async fn changeable(world: &World, kind: Kind, table: Table) -> Vec<&'static str> {
    let crd = GroupVersionKind::gvk("apiextensions.k8s.io", "v1", "CustomResourceDefinition");
    let crds = Api::<DynamicObject>::all_with(world.client.clone(), &ApiResource::from_gvk(&crd));
    let name = format!("{kind:?}s.infrastructure.cluster.x-k8s.io").to_lowercase();
    let versions = crds.get(&name).await.unwrap().data["spec"]["versions"].take();
    let mut versions = versions.as_array().unwrap().iter();
    let newest = versions.rfind(|version| version["name"] != "v1beta1").unwrap();
    assert_eq!(table.unclassified(&newest["schema"]["openAPIV3Schema"]), [""; 0], "{kind:?}");
    table.changeable().collect()
}

/// A spec patch that sets the field at `path`.
fn setting(path: &str, value: Value) -> Value {
    path.rsplit('.').filter(|key| *key != "spec").fold(value, |inner, key| json!({ key: inner }))
}

#[tokio::test]
async fn every_mutable_field_of_a_cluster_takes_effect() {
    let world = builder().start().await;
    world.simulator().add_zone("second");
    let spec = json!({
        "managedIPv6Subnet": {"cidr": "fd00:6::/64", "addressMode": "dhcpv6-stateful"},
        "managedSecurityGroups": null,
        "apiServer": {"managedLoadBalancer": {}},
    });
    let cluster = world.cluster("demo", spec).await;
    let machine = world.machine("demo", "cp-0", Role::ControlPlane, json!({})).await;
    world.all_ready().await;

    for path in changeable(&world, Kind::OpenStackCluster, tables::CLUSTER).await {
        println!("{path}");
        change_cluster(&world, &cluster, &machine, path).await;
        world.all_ready().await;
    }
    // This is where `workloadCleanup` takes effect.
    world.delete_cluster("demo").await;
    world.cloud.assert_as_before().await;
}

async fn change_cluster(world: &World, cluster: &Object, machine: &Object, path: &str) {
    let (cloud, before) = (&world.cloud, cluster.get().await);
    let set_to = async |value| edit(cluster, setting(path, value)).await;
    let subnet = |index: u8| before.text(&format!("status.network.subnets.{index}.id"));
    let group = |role: &str| before.text(&format!("status.{role}SecurityGroup.id"));
    let new_machine = async |role| {
        let name = format!("new-{}", world.list(Kind::Machine).await.len());
        world.machine("demo", &name, role, json!({})).await.ready().await
    };
    let for_control_plane = |cluster: Version| {
        [0, 1].map(|it| cluster.at(&format!("status.failureDomains.{it}.controlPlane")) == true)
    };
    match path.strip_prefix("spec.").unwrap() {
        "identityRef" => change_identity(world, cluster, "cp-0").await,
        "tags" => {
            set_to(json!(["new"])).await;
            assert_eq!(cloud.neutron("subnets", subnet(1)).await["tags"], json!(["new"]));
            let server = machine.get().await.text("status.instanceID").to_owned();
            eventually("the server's tag", async || {
                cloud.server(&server).await["tags"][0] == "new"
            })
            .await;
        }
        "bastion" => change_bastion(world, cluster).await,
        "primarySubnet" => {
            set_to(json!({"filter": {"ipVersion": 4}})).await;
            let port = cloud.port_of(&new_machine(Role::Worker).await).await;
            assert_eq!(only(port["fixed_ips"].as_array().unwrap().clone())["subnet_id"], subnet(0));
        }
        "controlPlaneAvailabilityZones" => {
            assert_eq!(for_control_plane(set_to(json!(["second"])).await), [false, true]);
            assert_eq!(for_control_plane(set_to(json!(null)).await), [true, true]);
        }
        "controlPlaneOmitAvailabilityZone" => {
            assert_eq!(for_control_plane(set_to(json!(true)).await), [false, false]);
        }
        "workloadCleanup" => {
            cloud.persistent_volume("prod", "pvc-1").await;
            set_to(json!({"clusterName": "prod", "volumes": true})).await;
        }
        "managedSubnets[*].dnsNameservers" => {
            let subnets = json!([{"cidr": "10.6.0.0/24", "dnsNameservers": ["192.0.2.53"]}]);
            edit(cluster, json!({ "managedSubnets": subnets })).await;
            assert_eq!(
                cloud.neutron("subnets", subnet(0)).await["dns_nameservers"][0],
                "192.0.2.53"
            );
        }
        "managedIPv6Subnet.dnsNameservers" => {
            set_to(json!(["2001:db8::53"])).await;
            assert_eq!(
                cloud.neutron("subnets", subnet(1)).await["dns_nameservers"][0],
                "2001:db8::53"
            );
        }
        "managedServerGroups.controlPlane" | "managedServerGroups.worker" => {
            let name = path.rsplit('.').next().unwrap();
            let after = set_to(json!({"policy": "soft-anti-affinity"})).await;
            let new =
                new_machine(if name == "worker" { Role::Worker } else { Role::ControlPlane }).await;
            let group = after.text(&format!("status.{name}ServerGroup.id"));
            let group = cloud.show(Compute, &format!("/os-server-groups/{group}")).await;
            assert_eq!(group["policy"], "soft-anti-affinity");
            assert_eq!(group["members"], json!([new.at("status.instanceID")]));
            machine
                .until("a remark", |it| it.message("InstanceReady").contains("server group"))
                .await;
        }
        "managedSecurityGroups" => {
            let after = set_to(json!({})).await;
            let port = cloud.port_of(&new_machine(Role::Worker).await).await;
            assert_eq!(port["security_groups"], json!([after.at("status.workerSecurityGroup.id")]));
            machine
                .until("a remark", |it| it.message("InstanceReady").contains("security group"))
                .await;
        }
        "managedSecurityGroups.allowAllInClusterTraffic" => {
            set_to(json!(true)).await;
            let open = format!("null null-null from {}", group("worker"));
            assert!(cloud.ingress_rules(group("controlPlane")).await.contains(&open));
        }
        "managedSecurityGroups.enableIPv6Rules" => {
            assert_ne!(cloud.rules_for(group("worker"), "IPv6").await, set([]));
            set_to(json!(false)).await;
            assert_eq!(cloud.rules_for(group("worker"), "IPv6").await, set([]));
        }
        "managedSecurityGroups.clusterNodesSecurityGroupRules" => {
            change_rules(world, cluster, path, "esp", [true, true]).await;
        }
        "managedSecurityGroups.controlPlaneNodesSecurityGroupRules" => {
            change_rules(world, cluster, path, "gre", [true, false]).await;
        }
        "managedSecurityGroups.workerNodesSecurityGroupRules" => {
            change_rules(world, cluster, path, "sctp", [false, true]).await;
        }
        "controlPlaneEndpoint.host" => assert_set_by_us(cluster, path, json!("api.test")).await,
        "controlPlaneEndpoint.port" => assert_set_by_us(cluster, path, json!(443)).await,
        "apiServer.managedLoadBalancer.additionalPorts" => {
            for ports in [vec![22, 9345], vec![9345], vec![]] {
                set_to(json!(ports)).await;
                eventually("both machines to be in every pool", async || {
                    cloud.frontends(&before).await.values().all(|it| it.members.len() == 2)
                })
                .await;
                let mut served = cloud.frontends(&before).await;
                served.remove(&6443).unwrap();
                assert_eq!(Vec::from_iter(served.into_keys()), ports);
                let rules = cloud.ingress_rules(group("controlPlane")).await;
                assert_eq!(rules.contains("tcp 9345-9345 from anywhere"), !ports.is_empty());
            }
        }
        "apiServer.managedLoadBalancer.allowedCIDRs" => {
            let sources =
                async || texts(&cloud.frontends(&before).await[&6443].listener["allowed_cidrs"]);
            set_to(json!(["192.0.2.0/24"])).await;
            assert!(sources().await.is_superset(&set(["192.0.2.0/24", "10.6.0.0/24"])));
            set_to(json!(null)).await;
            assert_eq!(sources().await, set([]));
        }
        "apiServer.managedLoadBalancer.monitor" => {
            set_to(json!({"delay": 9, "timeout": 8, "maxRetries": 7, "maxRetriesDown": 6})).await;
            let monitor = &cloud.frontends(&before).await[&6443].monitor;
            let settings = ["delay", "timeout", "max_retries", "max_retries_down"];
            assert_eq!(settings.map(|key| &monitor[key]), [9, 8, 7, 6]);
        }
        _ => panic!("{path} may change, but has no case"),
    }
}

/// A set-once field that the operator has filled in by the time that its object runs.
async fn assert_set_by_us(object: &Object, path: &str, other: Value) {
    assert!(!object.get().await.at(path).is_null(), "{path}");
    let refusal = object.try_patch(json!({"spec": setting(path, other)})).await.unwrap_err();
    assert!(refusal.to_string().contains(path), "{refusal}");
}

/// `server` is an OpenStackServer that must follow.
async fn change_identity(world: &World, object: &Object, server: &str) {
    let name = format!("for-{}", object.name);
    let identity = json!({"name": name, "cloudName": world.cloud.names.appcred_cloud});
    object.patch(json!({"spec": {"identityRef": identity}})).await;
    object.until("the missing Secret", |it| it.message("Degraded").contains(&name)).await;
    world.set_credentials(&name, &world.cloud.clouds_yaml()).await;
    object.ready().await;
    let server = world.object(Kind::OpenStackServer, server);
    server.until("the new Secret", |it| it.text("spec.identityRef.name") == name).await;
}

async fn change_rules(
    world: &World,
    cluster: &Object,
    path: &str,
    protocol: &str,
    reach: [bool; 2],
) {
    let rules = json!([{"name": "new", "direction": "ingress", "protocol": protocol}]);
    let cluster = edit(cluster, setting(path, rules)).await;
    for (role, reached) in ["controlPlane", "worker"].into_iter().zip(reach) {
        let group = cluster.text(&format!("status.{role}SecurityGroup.id"));
        let rule = format!("{protocol} null-null from anywhere");
        assert_eq!(world.cloud.ingress_rules(group).await.contains(&rule), reached, "{role}");
    }
}

async fn change_bastion(world: &World, cluster: &Object) {
    let cloud = &world.cloud;
    let change = async |bastion| {
        let cluster = edit(cluster, json!({ "bastion": bastion })).await;
        cloud.server(cluster.text("status.bastion.id")).await
    };
    let port = async |server: &Value| only(cloud.ports_of(id(server)).await);
    change(json!({"spec": world.machine_spec(json!({}))})).await;
    let moved = change(json!({"availabilityZone": "second"})).await;
    assert_eq!(moved["OS-EXT-AZ:availability_zone"], "second");

    let address = cloud.make_floating_ip().await;
    let named = text(&address["floating_ip_address"]);
    change(json!({ "floatingIP": named })).await;
    assert_eq!(cloud.floating_ip(&named).await["port_id"], port(&moved).await["id"]);

    let ports = json!([{"allowedAddressPairs": [{"ipAddress": "10.99.0.1"}]}]);
    assert_eq!(change(json!({"spec": {"ports": ports}})).await["id"], moved["id"]);
    eventually("its pair", async || pairs(&port(&moved).await) == set(["10.99.0.1"])).await;

    let disabled = edit(cluster, json!({"bastion": {"enabled": false}})).await;
    assert!(disabled.at("status.bastion").is_null());
    cloud.remove("floatingips", &address).await;
}

#[tokio::test]
async fn every_mutable_field_of_a_machine_and_a_server_takes_effect() {
    let world = builder().start().await;
    let cloud = &world.cloud;
    let cluster = world.cluster("demo", json!({})).await.ready().await;
    let port = json!({"network": {"id": cluster.at("status.network.id")}, "trunk": true});
    let machine = world.machine("demo", "node", Role::Worker, json!({ "ports": [port] })).await;
    let spec = json!({"identityRef": world.identity(), "sshKeyName": "", "ports": [port]});
    let mut spec = world.machine_spec(spec);
    spec["flavor"] = json!(cloud.names.flavor);
    let alone = world.apply(Kind::OpenStackServer, "alone", json!({ "spec": spec })).await;

    for (object, kind, table) in [
        (&machine, Kind::OpenStackMachine, tables::MACHINE),
        (&alone, Kind::OpenStackServer, tables::SERVER),
    ] {
        for path in changeable(&world, kind, table).await {
            println!("{kind:?} {path}");
            change_server(&world, object, path).await;
        }
        let replaced = |it: &Version| it.is("InstanceReady", Truth::False);
        let history = object.history().await;
        assert!(!history.iter().skip_while(|it| !it.is_settled()).any(replaced));
    }
    alone.delete().await;
    world.delete_cluster("demo").await;
    cloud.assert_as_before().await;
}

async fn change_server(world: &World, object: &Object, path: &str) {
    let (cloud, before) = (&world.cloud, object.ready().await);
    let set_on_port = async |field: &str, value| {
        let mut port = object.get().await.at("spec.ports.0").clone();
        port[field] = value;
        edit(object, json!({ "ports": [port] })).await;
    };
    match path.strip_prefix("spec.").unwrap() {
        "providerID" => assert_set_by_us(object, path, json!("openstack:///other")).await,
        "identityRef" => change_identity(world, object, &object.name).await,
        "tags" => {
            edit(object, json!({"tags": ["new"]})).await;
            assert_eq!(
                cloud.server(before.text("status.instanceID")).await["tags"],
                json!(["new"])
            );
        }
        "ports[*].tags" => {
            set_on_port("tags", json!(["port"])).await;
            let port = cloud.port_of(&before).await;
            let trunk =
                only(cloud.list(Network, &format!("/v2.0/trunks?port_id={}", id(&port))).await);
            assert!([port, trunk].iter().all(|it| texts(&it["tags"]).contains("port")));
        }
        "ports[*].allowedAddressPairs" => {
            // As the cloud provider's route controller does.
            let pods =
                json!({"port": {"allowed_address_pairs": [{"ip_address": "10.244.1.0/24"}]}});
            let port = cloud.port_of(&before).await;
            cloud.update(Network, &format!("/v2.0/ports/{}", id(&port)), pods).await;
            for address in ["10.99.0.1", "10.99.0.2"] {
                set_on_port("allowedAddressPairs", json!([{ "ipAddress": address }])).await;
                assert_eq!(pairs(&cloud.port_of(&before).await), set(["10.244.1.0/24", address]));
            }
            set_on_port("allowedAddressPairs", json!([])).await;
            assert_eq!(pairs(&cloud.port_of(&before).await), set(["10.244.1.0/24"]));
        }
        _ => panic!("{path} may change, but has no case"),
    }
}

//! Edits to a cluster that runs. The sync period stays long, so each edit must act by itself.

use plimsoll_core::Truth;
use plimsoll_lab::openstack::Item;
use plimsoll_lab::openstack::Service::{self, Compute, LoadBalancer, Network};
use serde_json::{Value, json};

use super::fixtures::{id, only, set, text, texts};
use crate::harness::{Builder, Cloud, Kind, Object, Role, Version, eventually};

pub(super) async fn edit(cluster: &Object, spec: Value) -> Version {
    cluster.patch(json!({"spec": spec})).await;
    cluster.ready().await
}

pub(super) async fn rules_dns_servers_and_zones_follow_the_spec(builder: Builder) {
    let world = builder.start().await;
    let cloud = &world.cloud;
    let cluster = world.cluster("demo", json!({})).await;
    let built = cluster.ready().await;

    let control_plane = built.text("status.controlPlaneSecurityGroup.id");
    let worker = built.text("status.workerSecurityGroup.id");
    let rules =
        async || [cloud.ingress_rules(control_plane).await, cloud.ingress_rules(worker).await];
    let (usual, usual_ids) = (rules().await, cloud.added_ids("security-group-rule").await);
    let groups = json!({
        "clusterNodesSecurityGroupRules": [
            {"name": "ping", "direction": "ingress", "protocol": "icmp", "remoteIPPrefix": "192.0.2.0/24"},
        ],
        "controlPlaneNodesSecurityGroupRules": [{
            "name": "metrics", "direction": "ingress", "protocol": "tcp",
            "portRangeMin": 9100, "portRangeMax": 9101, "remoteManagedGroups": ["worker"],
        }],
        "workerNodesSecurityGroupRules": [{
            "name": "web", "direction": "ingress", "protocol": "tcp",
            "portRangeMin": 443, "portRangeMax": 443,
        }],
    });
    edit(&cluster, json!({"managedSecurityGroups": groups})).await;
    let ping = "icmp null-null from 192.0.2.0/24";
    let with_users = [
        &usual[0] | &set([ping, &format!("tcp 9100-9101 from {worker}")]),
        &usual[1] | &set([ping, "tcp 443-443 from anywhere"]),
    ];
    assert_eq!(rules().await, with_users);
    let none: Value = groups.as_object().unwrap().keys().map(|list| (list, json!([]))).collect();
    edit(&cluster, json!({"managedSecurityGroups": none})).await;
    assert_eq!(cloud.added_ids("security-group-rule").await, usual_ids);

    for servers in
        [json!(["192.0.2.53", "192.0.2.1"]), json!(["192.0.2.1", "192.0.2.53"]), json!([])]
    {
        let subnets = json!([{"cidr": "10.6.0.0/24", "dnsNameservers": servers}]);
        edit(&cluster, json!({"managedSubnets": subnets})).await;
        let subnet = cloud.neutron("subnets", built.text("status.network.subnets.0.id")).await;
        assert_eq!(subnet["dns_nameservers"], servers);
    }

    let mut zones = cloud.list(Compute, "/os-availability-zone").await;
    zones.retain(|zone| zone["zoneState"]["available"] == true);
    let mut zones: Vec<_> = zones.iter().map(|zone| text(&zone["zoneName"])).collect();
    zones.sort();
    assert!(zones.contains(&cloud.names.zone));
    let domains = |for_control_plane: &dyn Fn(&str) -> bool| -> Value {
        zones.iter().map(|it| json!({"name": it, "controlPlane": for_control_plane(it)})).collect()
    };
    assert_eq!(*built.at("status.failureDomains"), domains(&|_| true));
    let omitted = edit(&cluster, json!({"controlPlaneOmitAvailabilityZone": true})).await;
    assert_eq!(*omitted.at("status.failureDomains"), domains(&|_| false));
    let chosen = edit(&cluster, json!({"controlPlaneAvailabilityZones": [cloud.names.zone]})).await;
    assert_eq!(*chosen.at("status.failureDomains"), domains(&|zone| zone == cloud.names.zone));

    world.delete_cluster("demo").await;
    cloud.assert_as_before().await;
}

pub(super) async fn a_bastion_comes_changes_and_goes(builder: Builder) {
    let world = builder.start().await;
    let (cloud, names) = (&world.cloud, &world.cloud.names);
    let cluster = world.cluster("demo", json!({})).await;
    let worker = cluster.ready().await.text("status.workerSecurityGroup.id").to_owned();
    let (without, earlier) = (cloud.added().await, cluster.history().await.len());

    // Returns the bastion's server and its floating IP.
    let boot = async |flavor: &str| {
        let spec = json!({"flavor": {"filter": {"name": flavor}}, "sshKeyName": names.key_pair});
        let cluster = edit(&cluster, json!({"bastion": {"spec": world.machine_spec(spec)}})).await;
        assert!(cluster.is("BastionReady", Truth::True));
        let server = cloud.server(cluster.text("status.bastion.id")).await;
        assert_eq!(cloud.added_ids("server").await, [id(&server)]);
        assert_eq!([&server["status"], &server["flavor"]["original_name"]], ["ACTIVE", flavor]);
        assert_eq!(server["key_name"], names.key_pair);

        let port = only(cloud.ports_of(id(&server)).await);
        let address = cloud.floating_ip(cluster.text("status.bastion.floatingIP")).await;
        assert_eq!(address["port_id"], port["id"]);
        assert_eq!(port["fixed_ips"][0]["ip_address"], cluster.text("status.bastion.ip"));
        let group = cluster.text("status.bastionSecurityGroup.id");
        assert_eq!(texts(&port["security_groups"]), set([group]));
        assert_eq!(cloud.ingress_rules(group).await, set(["tcp 22-22 from anywhere"]));
        assert!(cloud.ingress_rules(&worker).await.contains(&format!("tcp 22-22 from {group}")));
        (text(&server["id"]), text(&address["id"]))
    };
    let (first, address) = boot(&names.flavor).await;
    let (second, kept) = boot(&names.other_flavor).await;
    assert_ne!(second, first);
    assert_eq!(kept, address);

    for bastion in [json!({"enabled": false}), json!(null)] {
        let cluster = edit(&cluster, json!({"bastion": bastion})).await;
        assert_eq!(cloud.added().await, without);
        assert_eq!(cluster.condition("BastionReady"), None);
        assert!(cluster.at("status.bastion").is_null());
        assert!(cluster.at("status.bastionSecurityGroup").is_null());
        assert_eq!(world.list(Kind::OpenStackServer).await, []);
    }
    for version in &cluster.history().await[earlier..] {
        assert!(
            version.is("Ready", Truth::True) && version.is("Degraded", Truth::False),
            "{version:#?}"
        );
    }
    world.delete_cluster("demo").await;
    cloud.assert_as_before().await;
}

pub(super) async fn tags_reach_everything_and_spare_foreign_ones(builder: Builder) {
    let world = builder.start().await;
    let cloud = &world.cloud;
    let spec = json!({
        "tags": ["kept", "old"],
        "apiServer": {"managedLoadBalancer": {}},
        "bastion": {"spec": world.machine_spec(json!({}))},
    });
    let cluster = world.cluster("demo", spec).await;
    world.machine("demo", "cp-0", Role::ControlPlane, json!({})).await.ready().await;
    cluster.ready().await;

    let resources = taggable(cloud).await;
    let kinds: Vec<_> = resources.iter().map(|it| it.kind).collect();
    let expected = "floating-ip floating-ip listener load-balancer member network pool port port \
                    router security-group security-group security-group server server subnet";
    assert_eq!(kinds.join(" "), expected);
    for resource in &resources {
        assert_eq!(resource.tags(cloud).await, json!(["kept", "old"]), "{}", resource.path);
        resource.add_tag(cloud, "foreign").await;
    }

    for (tags, expected) in [
        (json!(["kept", "new"]), json!(["foreign", "kept", "new"])),
        (json!(null), json!(["foreign"])),
    ] {
        edit(&cluster, json!({"tags": tags})).await;
        for resource in &resources {
            let what = format!("{} to have the tags {expected}", resource.path);
            eventually(&what, async || {
                let tags = resource.tags(cloud).await;
                assert!(texts(&tags).contains("foreign"), "{} lost a foreign tag", resource.path);
                tags == expected
            })
            .await;
        }
        world.all_ready().await;
    }
    world.delete_cluster("demo").await;
    cloud.assert_as_before().await;
}

struct Taggable {
    kind: &'static str,
    service: Service,
    path: String,
}

/// What the operator made and tags. The ports that OpenStack makes for itself are not its own.
async fn taggable(cloud: &Cloud) -> Vec<Taggable> {
    let (added, mut found) = (cloud.added().await, Vec::new());
    let pool = &added.iter().find(|item| item.kind == "pool").unwrap().id;
    for Item { kind, id, name, .. } in &added {
        let (service, collection) = match *kind {
            "network" | "subnet" | "router" | "security-group" => {
                (Network, format!("/v2.0/{kind}s"))
            }
            "port" if name.starts_with("cp-0") || name.starts_with("demo-bastion") => {
                (Network, "/v2.0/ports".into())
            }
            "floating-ip" => (Network, "/v2.0/floatingips".into()),
            "server" => (Compute, "/servers".into()),
            "load-balancer" => (LoadBalancer, "/v2.0/lbaas/loadbalancers".into()),
            "listener" | "pool" => (LoadBalancer, format!("/v2.0/lbaas/{kind}s")),
            "member" => (LoadBalancer, format!("/v2.0/lbaas/pools/{pool}/members")),
            _ => continue,
        };
        found.push(Taggable { kind, service, path: format!("{collection}/{id}") });
    }
    found
}

impl Taggable {
    /// In order.
    async fn tags(&self, cloud: &Cloud) -> Value {
        json!(texts(&cloud.show(self.service, &self.path).await["tags"]))
    }

    async fn add_tag(&self, cloud: &Cloud, tag: &str) {
        let mut tags = texts(&self.tags(cloud).await);
        tags.insert(tag.into());
        if self.service != LoadBalancer {
            return cloud
                .update(self.service, &format!("{}/tags", self.path), json!({"tags": tags}))
                .await;
        }
        // Octavia takes one change at a time.
        let body = json!({self.kind.replace('-', ""): {"tags": tags}});
        eventually("Octavia to take the change", async || {
            let answer = cloud.probe.put(self.service, &self.path, body.clone()).await.unwrap();
            assert!(matches!(answer.status, 200 | 409), "{answer:?}");
            answer.status == 200
        })
        .await;
        eventually("Octavia to apply it", async || texts(&self.tags(cloud).await).contains(tag))
            .await;
    }
}

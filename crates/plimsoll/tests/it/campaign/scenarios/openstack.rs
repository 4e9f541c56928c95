use std::sync::Arc;
use std::time::Duration;

use plimsoll_lab::openstack::Service::{self, Compute, LoadBalancer, Network, Volume};
use serde_json::{Value, json};

use super::provider::{Site, Tapped};
use crate::campaign::api::Api;
use crate::campaign::case::Phase;
use crate::campaign::run::Scenario;
use crate::campaign::saboteur::Saboteur;
use crate::campaign::state::Thing;
use crate::campaign::tap;
use crate::harness::{Builder, CREDENTIALS, Cloud, Kind, Role, World};
use crate::lifecycle::sharing::{pools, share_ipam, templates};

/// A cluster behind a load balancer, and a machine on a volume. The change adds a bastion.
pub(super) struct Cluster;

impl Scenario for Cluster {
    type Stage = Site<Cloud>;

    const CHANGED: &[(&str, &str)] = &[("server", "demo-bastion"), ("subnet", "192.0.2.53")];

    async fn set(saboteur: &Arc<Saboteur>) -> Site<Cloud> {
        let site = Site::new(Cloud::builder(), &[], saboteur).await;
        plant_look_alikes(&site).await;
        site
    }

    async fn play(site: &Site<Cloud>, phase: Phase) {
        match phase {
            Phase::Create => {
                let cluster = json!({"apiServer": {"managedLoadBalancer": {"enabled": true}}});
                site.cluster("demo", cluster).await;
                let machine = json!({"rootVolume": {"sizeGiB": 20}, "tags": ["old"]});
                site.machine("demo", "demo-0", Role::ControlPlane, machine).await;
            }
            Phase::Change => {
                let spec = json!({
                    "bastion": {"enabled": true, "spec": site.machine_spec(json!({}))},
                    "managedSubnets": [{"cidr": "10.6.0.0/24", "dnsNameservers": ["192.0.2.53"]}],
                });
                site.object(Kind::OpenStackCluster, "demo").patch(json!({"spec": spec})).await;
            }
            Phase::Delete => site.object(Kind::Cluster, "demo").delete().await,
        }
    }
}

/// A floating IP pool, and a worker that gets its address from it and its address pairs from a
/// template. The change adds a claim, and edits the template.
pub(super) struct Pool;

impl Scenario for Pool {
    type Stage = Site<Cloud>;

    const CHANGED: &[(&str, &str)] = &[("port", "10.6.0.201"), ("IPAddress", "\"other\"")];

    async fn set(saboteur: &Arc<Saboteur>) -> Site<Cloud> {
        let builder = Cloud::builder().flag("--feature-gates=AutoScaleFromZero=true");
        let more = [Kind::OpenStackFloatingIPPool, Kind::OpenStackMachineTemplate];
        let site = Site::new(builder, &more, saboteur).await;
        share_ipam(&site).await;
        let public = site.cloud.list(Network, "/v2.0/networks?name=public").await;
        let mark = "plimsoll:elsewhere:pool:ip-pool";
        let address = json!({"floating_network_id": public[0]["id"], "description": mark});
        site.cloud.create(Network, "/v2.0/floatingips", json!({"floatingip": address})).await;
        site.serving(&[Kind::IPAddressClaim, Kind::IPAddress])
    }

    async fn play(site: &Site<Cloud>, phase: Phase) {
        let ports = |ip: &str| json!({"ports": [{"allowedAddressPairs": [{"ipAddress": ip}]}]});
        let template = site.object(Kind::OpenStackMachineTemplate, "workers");
        match phase {
            Phase::Create => {
                let api = json!({"enableFloatingIP": false, "fixedIP": "10.6.0.9"});
                site.cluster("demo", json!({"apiServer": api, "managedSecurityGroups": null}))
                    .await;
                pools::pool(site, json!({})).await;
                templates::template(site, "workers", ports("10.6.0.200"), true).await;
                let mut spec = ports("10.6.0.200");
                spec["floatingIPPoolRef"] =
                    json!({"kind": "OpenStackFloatingIPPool", "name": "pool"});
                let machine = site.machine("demo", "demo-0", Role::Worker, spec).await;
                let cloned = json!({"cluster.x-k8s.io/cloned-from-name": "workers"});
                machine.patch(json!({"metadata": {"annotations": cloned}})).await;
            }
            Phase::Change => {
                pools::claim(site, "other", json!({})).await;
                template.patch(json!({"spec": {"template": {"spec": ports("10.6.0.201")}}})).await;
            }
            Phase::Delete => {
                template.delete().await;
                site.object(Kind::IPAddressClaim, "other").delete().await;
                site.object(Kind::OpenStackFloatingIPPool, "pool").delete().await;
                site.object(Kind::Cluster, "demo").delete().await;
            }
        }
    }
}

/// Each has the name that one of ours will have, and another's mark or none.
async fn plant_look_alikes(world: &World) {
    let make = async |service, collection: &str, key: &str, fields: Value| {
        world.cloud.create(service, collection, json!({key: fields})).await["id"].clone()
    };
    let mark = |role| format!("plimsoll:elsewhere:demo:{role}");
    let name = format!("k8s-clusterapi-cluster-{}-demo", world.name);
    let marked = |name: &str, role| json!({"name": name, "description": mark(role)});
    let network = make(Network, "/v2.0/networks", "network", marked(&name, "network")).await;
    let subnet =
        json!({"name": name, "network_id": network, "cidr": "10.6.0.0/24", "ip_version": 4});
    make(Network, "/v2.0/subnets", "subnet", subnet).await;
    make(Network, "/v2.0/routers", "router", marked(&name, "router")).await;
    let group = marked(&format!("k8s-cluster-{}-demo-secgroup-worker", world.name), "worker");
    make(Network, "/v2.0/security-groups", "security_group", group).await;
    let public = world.cloud.list(Network, "/v2.0/networks?name=public").await;
    let address = json!({"floating_network_id": public[0]["id"], "description": mark("api")});
    make(Network, "/v2.0/floatingips", "floatingip", address).await;
    let port = json!({"name": "demo-0-0", "network_id": network});
    let port = make(Network, "/v2.0/ports", "port", port).await;
    make(Volume, "/volumes", "volume", json!({"name": "demo-0-root", "size": 20})).await;
    let image = &world.cloud.list(Service::Image, "/v2/images").await[0]["id"];
    let server = json!({"name": "demo-0", "flavorRef": "2", "imageRef": image, "networks": [{"port": port}]});
    make(Compute, "/servers", "server", server).await;
}

const COLLECTIONS: [(Service, &str, &str); 15] = [
    (Network, "network", "/v2.0/networks"),
    (Network, "subnet", "/v2.0/subnets"),
    (Network, "router", "/v2.0/routers"),
    (Network, "port", "/v2.0/ports"),
    (Network, "trunk", "/v2.0/trunks"),
    (Network, "floating IP", "/v2.0/floatingips"),
    (Network, "security group", "/v2.0/security-groups"),
    (Network, "rule", "/v2.0/security-group-rules"),
    (Compute, "server", "/servers/detail"),
    (Compute, "server group", "/os-server-groups"),
    (Volume, "volume", "/volumes/detail"),
    (LoadBalancer, "load balancer", "/v2.0/lbaas/loadbalancers"),
    (LoadBalancer, "listener", "/v2.0/lbaas/listeners"),
    (LoadBalancer, "pool", "/v2.0/lbaas/pools"),
    (LoadBalancer, "monitor", "/v2.0/lbaas/healthmonitors"),
];

impl Tapped for Cloud {
    const OTHER_KINDS: &'static [Kind] = &[Kind::Secret, Kind::Cluster, Kind::Machine];

    fn builder() -> Builder {
        World::builder()
            .simulator(|it| (it.boot_time, it.settle_time) = (Duration::ZERO, Duration::ZERO))
    }

    async fn tap(world: &World, saboteur: &Arc<Saboteur>) {
        let direct = world.simulator().url();
        let tapped = tap::before(Api::OpenStack, &direct, None, saboteur).await;
        world
            .set_credentials(CREDENTIALS, &world.cloud.clouds_yaml().replace(&direct, &tapped))
            .await;
    }

    async fn things(&self) -> Vec<Thing> {
        let mut things = Vec::new();
        for (service, kind, path) in COLLECTIONS {
            for mut body in self.list(service, path).await {
                if kind == "pool" {
                    let members = format!("{path}/{}/members", body["id"].as_str().unwrap());
                    // The pool may have gone this very moment.
                    let members = self.probe.list(service, &members).await.unwrap_or_default();
                    things.extend(members.into_iter().map(|member| thing("member", member)));
                } else if kind == "security group" {
                    // They are things of their own.
                    body["security_group_rules"].take();
                }
                things.push(thing(kind, body));
            }
        }
        things
    }
}

fn thing(kind: &str, body: Value) -> Thing {
    let text = |key: &str| body[key].as_str().unwrap_or_default().to_owned();
    let name = text(if kind == "floating IP" { "description" } else { "name" });
    // So that a look-alike does not share the title of what it looks like.
    let is_theirs = text("description").contains(":elsewhere:");
    let kind = if is_theirs { format!("foreign {kind}") } else { kind.into() };
    Thing { kind, name, id: text("id"), is_in_cloud: true, body }
}

//! Whole clusters, from the templates that people start with.

use std::collections::BTreeSet;
use std::fs;
use std::io::{Write, stderr};
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use plimsoll_core::Truth;
use plimsoll_lab::cluster_api::NewMachine;
use plimsoll_lab::openstack::Service::LoadBalancer;
use serde_json::{Value, json};

use super::fixtures::{addresses, id, only, set, text, texts};
use crate::harness::{Builder, Kind, Role, Version, World, eventually};

const DNS_SERVER: &str = "192.0.2.53";
const MACHINES: [(&str, Role); 3] =
    [("cp-0", Role::ControlPlane), ("cp-1", Role::ControlPlane), ("worker-0", Role::Worker)];

pub(super) async fn upstreams_template_with_a_load_balancer(builder: Builder) {
    if let Some(template) = upstreams("cluster-template.yaml") {
        with_a_load_balancer(builder, &template).await;
    }
}

pub(super) async fn upstreams_template_without_a_load_balancer(builder: Builder) {
    if let Some(template) = upstreams("cluster-template-without-lb.yaml") {
        without_a_load_balancer(builder, &template).await;
    }
}

pub(super) async fn our_template_with_a_load_balancer(builder: Builder) {
    if let Some(template) = ours(&builder, true) {
        with_a_load_balancer(builder, &template).await;
    }
}

pub(super) async fn our_template_without_a_load_balancer(builder: Builder) {
    if let Some(template) = ours(&builder, false) {
        without_a_load_balancer(builder, &template).await;
    }
}

fn upstreams_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/upstream/openstack/templates")
}

/// Without the objects of the bootstrap and control plane providers, whose part the test plays.
fn upstreams(file: &str) -> Option<String> {
    let folder = upstreams_folder();
    if !folder.is_dir() {
        writeln!(stderr(), "skipped: {} is absent", folder.display()).unwrap();
        return None;
    }
    let template = fs::read_to_string(folder.join(file)).unwrap();
    let is_for_others = |line: &str| {
        ["kind: Kubeadm", "kind: MachineDeployment"].iter().any(|kind| line.starts_with(kind))
    };
    let documents = template.split("\n---\n").filter(|it| !it.lines().any(is_for_others));
    Some(documents.collect::<Vec<_>>().join("\n---\n"))
}

fn ours(builder: &Builder, load_balancer: bool) -> Option<String> {
    if builder.is_on_a_real_cloud() && upstreams_folder().is_dir() {
        writeln!(stderr(), "skipped: upstream's template covers this on the real cloud").unwrap();
        return None;
    }
    Some(include_str!("template.yaml").replace("${WITH_LOAD_BALANCER}", &load_balancer.to_string()))
}

async fn with_a_load_balancer(builder: Builder, template: &str) {
    let (world, cluster) = build(builder, template).await;
    let cloud = &world.cloud;
    let balancer = cluster.text("status.apiServerManagedLoadBalancer.id");
    let balancer = cloud.octavia("loadbalancers", balancer).await;
    assert_eq!(balancer["vip_subnet_id"], cluster.text("status.network.subnets.0.id"));
    let address = cloud.floating_ip(cluster.text("spec.controlPlaneEndpoint.host")).await;
    assert_eq!(address["port_id"], balancer["vip_port_id"]);

    let listener = cloud.octavia("listeners", id(&balancer["listeners"][0])).await;
    assert_eq!((&listener["protocol"], &listener["protocol_port"]), (&json!("TCP"), &json!(6443)));
    let pool = cloud.octavia("pools", &text(&listener["default_pool_id"])).await;
    let monitor = cloud.octavia("healthmonitors", &text(&pool["healthmonitor_id"])).await;
    assert_eq!(monitor["type"], "TCP");

    let members = async || -> BTreeSet<String> {
        let path = format!("/v2.0/lbaas/pools/{}/members", id(&pool));
        let members = cloud.list(LoadBalancer, &path).await;
        assert!(members.iter().all(|member| member["protocol_port"] == 6443), "{members:#?}");
        members.iter().map(|member| text(&member["address"])).collect()
    };
    let first = addresses(&machine(&world, "cp-0").await, "InternalIP");
    let second = addresses(&machine(&world, "cp-1").await, "InternalIP");
    assert_eq!(members().await, &first | &second);

    world.delete_machine("cp-0").await;
    assert_eq!(members().await, second);
    assert_eq!(cloud.added_ids("server").await.len(), 2);
    tear_down(&world).await;
}

async fn without_a_load_balancer(builder: Builder, template: &str) {
    let (world, cluster) = build(builder, template).await;
    let host = cluster.text("spec.controlPlaneEndpoint.host");
    assert_eq!(world.cloud.added_ids("load-balancer").await, [""; 0]);
    let holder = async || {
        let port = text(&world.cloud.floating_ip(host).await["port_id"]);
        let servers = world.list(Kind::OpenStackServer).await;
        let holder = servers.iter().find(|it| it.text("status.resources.ports.0.id") == port);
        holder.map(|server| server.text("metadata.name").to_owned())
    };
    let first = holder().await.expect("no machine has the API's address");
    let heir = if first == "cp-0" { "cp-1" } else { "cp-0" };
    assert!(first.starts_with("cp-"), "{first} has the API's address");
    assert_eq!(addresses(&machine(&world, &first).await, "ExternalIP"), set([host]));

    if !world.cloud.is_real() {
        let mut writes = world.cloud.writes();
        writes.retain(|call| call.body["floatingip"]["port_id"].is_string());
        assert_eq!(writes.len(), 1, "the address was taken more than once: {writes:#?}");
    }

    world.delete_machine(&first).await;
    eventually("the address to move on", async || holder().await.as_deref() == Some(heir)).await;
    tear_down(&world).await;
}

async fn machine(world: &World, name: &str) -> Version {
    world.object(Kind::OpenStackMachine, name).ready().await
}

/// Applies all at once, as `clusterctl generate | kubectl apply` does, and checks what both
/// kinds of cluster have in common.
async fn build(builder: Builder, template: &str) -> (World, Version) {
    let world = builder.start().await;
    let all = async {
        world.try_apply_text(&filled_in(&world, template).await).await.unwrap();
        for (name, role) in MACHINES {
            let from =
                |template| NewMachine::from_template("demo", "OpenStackMachineTemplate", template);
            let new = match role {
                Role::ControlPlane => from("demo-control-plane").control_plane(),
                Role::Worker => from("demo-md-0").failure_domain(&world.cloud.names.zone),
            };
            new.create(&world.client, &world.name, name).await.unwrap();
        }
    };
    world.at_once(all).await;
    let cluster = world.object(Kind::OpenStackCluster, "demo").ready().await;
    for (name, role) in MACHINES {
        check_machine(&world, &cluster, name, role).await;
    }
    println!("{} cloud calls to build it", world.operator.cloud_calls().await);

    for part in ["NetworkReady", "RouterReady", "SecurityGroupsReady", "APIEndpointReady"] {
        assert!(cluster.is(part, Truth::True), "{part}");
    }
    let core = world.object(Kind::Cluster, "demo").get().await;
    assert_eq!(core.at("spec.controlPlaneEndpoint"), cluster.at("spec.controlPlaneEndpoint"));
    assert_eq!(cluster.at("spec.controlPlaneEndpoint.port"), 6443);
    check_network(&world, &cluster).await;
    check_rules(&world, &cluster).await;
    (world, cluster)
}

async fn filled_in(world: &World, template: &str) -> String {
    let (cloud, names) = (&world.cloud, &world.cloud.names);
    let values = [
        ("CLUSTER_NAME", "demo"),
        ("OPENSTACK_CLOUD", &names.cloud),
        ("OPENSTACK_CLOUD_YAML_B64", &BASE64_STANDARD.encode(cloud.clouds_yaml())),
        // Upstream's instructions give an empty line where there is no CA.
        (
            "OPENSTACK_CLOUD_CACERT_B64",
            &BASE64_STANDARD.encode(cloud.ca_pem.as_deref().unwrap_or("\n")),
        ),
        ("OPENSTACK_CONTROL_PLANE_MACHINE_FLAVOR", &names.other_flavor),
        ("OPENSTACK_DNS_NAMESERVERS", DNS_SERVER),
        ("OPENSTACK_EXTERNAL_NETWORK_ID", &text(&cloud.external_network().await["id"])),
        ("OPENSTACK_IMAGE_NAME", &names.image),
        ("OPENSTACK_NODE_MACHINE_FLAVOR", &names.flavor),
        ("OPENSTACK_SSH_KEY_NAME", &names.key_pair),
    ];
    let fill =
        |yaml: String, (name, value): &(&str, &str)| yaml.replace(&format!("${{{name}}}"), value);
    let yaml = values.iter().fold(template.to_owned(), fill);
    assert_eq!(yaml.lines().find(|line| line.contains("${")), None, "an unknown variable");
    yaml
}

async fn check_machine(world: &World, cluster: &Version, name: &str, role: Role) {
    let (cloud, machine) = (&world.cloud, machine(world, name).await);
    let (flavor, group) = match role {
        Role::ControlPlane => (&cloud.names.other_flavor, "status.controlPlaneSecurityGroup.id"),
        Role::Worker => (&cloud.names.flavor, "status.workerSecurityGroup.id"),
    };
    let server = cloud.server(machine.text("status.instanceID")).await;
    assert_eq!([&server["name"], &server["status"]], [name, "ACTIVE"]);
    assert_eq!(server["flavor"]["original_name"], *flavor);
    assert_eq!(server["key_name"], cloud.names.key_pair);
    assert_eq!(server["OS-EXT-AZ:availability_zone"], cloud.names.zone);

    let port = only(cloud.ports_of(id(&server)).await);
    assert_eq!(port["network_id"], cluster.text("status.network.id"));
    assert_eq!(texts(&port["security_groups"]), set([cluster.text(group)]));
    assert_eq!(
        addresses(&machine, "InternalIP"),
        [text(&port["fixed_ips"][0]["ip_address"])].into()
    );

    let provider_id = format!("openstack:///{}", id(&server));
    let has_it = |core: &Version| *core.at("spec.providerID") == provider_id;
    world.object(Kind::Machine, name).until("the provider ID", has_it).await;
}

async fn check_network(world: &World, cluster: &Version) {
    let (cloud, name) = (&world.cloud, format!("k8s-clusterapi-cluster-{}-demo", world.name));
    let network = cloud.neutron("networks", cluster.text("status.network.id")).await;
    let subnet = cloud.neutron("subnets", &text(&network["subnets"][0])).await;
    let router = cloud.neutron("routers", cluster.text("status.router.id")).await;
    assert_eq!([&network, &subnet, &router].map(|it: &Value| text(&it["name"])), [&*name; 3]);
    assert_eq!(subnet["cidr"], "10.6.0.0/24");
    assert_eq!(subnet["dns_nameservers"], json!([DNS_SERVER]));
    assert_eq!(router["external_gateway_info"]["network_id"], cloud.external_network().await["id"]);
    assert_eq!(cloud.routed_subnets(id(&router)).await, set([id(&subnet)]));
}

async fn check_rules(world: &World, cluster: &Version) {
    let control_plane = cluster.text("status.controlPlaneSecurityGroup.id");
    let worker = cluster.text("status.workerSecurityGroup.id");
    let rules = |traffic: &[&str], remotes: &[&str]| -> BTreeSet<String> {
        let from = |traffic| remotes.iter().map(move |remote| format!("{traffic} from {remote}"));
        traffic.iter().flat_map(from).collect()
    };
    let common =
        rules(&["tcp 10250-10250", "tcp 179-179", "4 null-null"], &[control_plane, worker]);
    let api =
        &rules(&["tcp 6443-6443"], &["anywhere"]) | &rules(&["tcp 2379-2380"], &[control_plane]);
    let node_ports =
        rules(&["tcp 30000-32767", "udp 30000-32767"], &[control_plane, worker, "10.6.0.0/24"]);
    assert_eq!(world.cloud.ingress_rules(control_plane).await, &common | &api);
    assert_eq!(world.cloud.ingress_rules(worker).await, &common | &node_ports);
}

async fn tear_down(world: &World) {
    world.delete_cluster("demo").await;
    world.cloud.assert_as_before().await;
    for kind in [Kind::OpenStackCluster, Kind::OpenStackMachine, Kind::OpenStackServer] {
        assert_eq!(world.list(kind).await, []);
    }
    eventually("the credentials to be released", async || {
        world.list(Kind::Secret).await.iter().all(|it| it.at("metadata.finalizers").is_null())
    })
    .await;
}

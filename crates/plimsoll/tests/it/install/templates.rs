//! Each flavor of our cluster templates is admitted, becomes ready, and leaves nothing behind.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::join_all;
use plimsoll_lab::{ScratchDir, cluster_api::NewMachine, upstream::filled_with};
use serde_json::json;

use super::clusterctl::{released, write_repositories};
use super::documents;
use crate::azure::harness::{self as azure, KUBERNETES_VERSION};
use crate::harness::{Kind, Provider, World, namespace::Namespace};

pub(super) const FLAVORS: [(&str, [&str; 4]); 2] = [
    ("openstack", ["", "without-lb", "bastion", "own-network"]),
    ("azure", ["", "workload-identity", "private", "spot"]),
];

pub(super) fn template(dir: &Path, provider: &str, flavor: &str) -> String {
    let stem = format!("cluster-template-{flavor}");
    released(dir, provider, &format!("{}.yaml", stem.trim_end_matches('-')))
}

/// Builds a cluster of each flavor, named after it, with a control plane machine and a worker.
/// The test plays the control plane's and the MachineDeployment's part.
async fn build<P: Provider>(world: &Namespace<P>, values: &[(&str, &str)]) -> Vec<String> {
    let dir = ScratchDir::new().unwrap();
    write_repositories(dir.path(), &format!("--controllers={}", P::NAME)).await;
    let (_, flavors) = FLAVORS.into_iter().find(|(name, _)| *name == P::NAME).unwrap();
    let mut clusters = Vec::new();
    for flavor in flavors {
        let name = if flavor.is_empty() { "default" } else { flavor };
        let common = [("CLUSTER_NAME", name), ("NAMESPACE", &world.name)];
        let yaml = filled_with(&template(dir.path(), P::NAME, flavor), &[&common, values].concat());
        let objects = documents(&yaml);
        for object in &objects {
            let kind = object["kind"].as_str().unwrap();
            if !kind.starts_with("Kubeadm") && kind != "MachineDeployment" {
                world.try_apply_text(&object.to_string()).await.unwrap();
            }
        }
        for (kind, pointer) in [
            ("KubeadmControlPlane", "/spec/machineTemplate/spec/infrastructureRef"),
            ("MachineDeployment", "/spec/template/spec/infrastructureRef"),
        ] {
            let source = super::of_kind(&objects, kind).next().unwrap().pointer(pointer).unwrap();
            let [of, from] = ["kind", "name"].map(|key| source[key].as_str().unwrap());
            let machine = NewMachine::from_template(name, of, from).version(KUBERNETES_VERSION);
            let machine =
                if kind == "MachineDeployment" { machine } else { machine.control_plane() };
            machine.create(&world.client, &world.name, &format!("{from}-0")).await.unwrap();
        }
        clusters.push(name.to_owned());
    }
    world.all_ready().await;
    assert_eq!(world.list(P::KINDS[1]).await.len(), 2 * flavors.len());
    clusters
}

#[tokio::test]
async fn openstack() {
    let world = World::start().await;
    let (cloud, names) = (&world.cloud, &world.cloud.names);
    let (network, subnet) = cloud.make_network("own", "10.7.0.0/24").await;
    cloud.router_interface("add", &cloud.make_router("own").await, &subnet).await;
    let brought = cloud.added().await;
    let (external, own) = (cloud.external_network().await, network["id"].as_str().unwrap());
    let values = [
        ("OPENSTACK_CLOUD", &*names.cloud),
        ("OPENSTACK_CLOUD_YAML_B64", &BASE64_STANDARD.encode(cloud.clouds_yaml())),
        ("OPENSTACK_EXTERNAL_NETWORK_ID", external["id"].as_str().unwrap()),
        ("OPENSTACK_NETWORK_ID", own),
        ("OPENSTACK_DNS_NAMESERVERS", "192.0.2.53,192.0.2.54"),
        ("OPENSTACK_SSH_KEY_NAME", &names.key_pair),
        ("OPENSTACK_IMAGE_NAME", &names.image),
        ("OPENSTACK_BASTION_IMAGE_NAME", &names.image),
        ("OPENSTACK_CONTROL_PLANE_MACHINE_FLAVOR", &names.other_flavor),
        ("OPENSTACK_NODE_MACHINE_FLAVOR", &names.flavor),
        ("OPENSTACK_BASTION_MACHINE_FLAVOR", &names.flavor),
    ];
    let clusters = build(&world, &values).await;
    for name in &clusters {
        let cluster = world.object(Kind::OpenStackCluster, name).ready().await;
        let has = |path| cluster.at(path).is_string();
        assert_eq!(has("status.apiServerManagedLoadBalancer.id"), name != "without-lb");
        assert_eq!(has("status.bastion.floatingIP"), name == "bastion");
        assert_eq!(cluster.text("status.network.id") == own, name == "own-network");
    }
    join_all(clusters.iter().map(|name| world.delete_cluster(name))).await;
    assert_eq!(cloud.added().await, brought);
}

#[tokio::test]
async fn azure() {
    let world = azure::World::start().await;
    let (cloud, login) = (&world.cloud, &world.cloud.credentials);
    let identity = cloud.id("identities", "Microsoft.ManagedIdentity/userAssignedIdentities/nodes");
    cloud.bring_group("identities").await;
    cloud.bring(&identity, json!({})).await;
    let values = [
        ("AZURE_CLIENT_ID", &*login.client_id),
        ("AZURE_CLIENT_SECRET_B64", &BASE64_STANDARD.encode(&login.client_secret)),
        ("AZURE_TENANT_ID", &login.tenant_id),
        ("AZURE_SUBSCRIPTION_ID", &login.subscription_id),
        ("AZURE_LOCATION", &login.location),
        ("AZURE_NODE_IDENTITY_ID", &identity),
    ];
    let clusters = build(&world, &values).await;
    for name in &clusters {
        let path = format!("Microsoft.Compute/virtualMachines/{name}-md-0-0");
        let worker = cloud.get(name, &path).await;
        assert_eq!(worker["properties"]["priority"] == "Spot", name == "spot");
        assert_eq!(worker["identity"]["type"] == "UserAssigned", name == "workload-identity");
        let cluster = world.object(Kind::AzureCluster, name).get().await;
        let is_private =
            cluster.text("spec.controlPlaneEndpoint.host") == "apiserver.private.capz.io";
        assert_eq!(is_private, name == "private");

        // The files that the bootstrap templates name.
        for (role, key) in [("control-plane", "control-plane"), ("md-0", "worker-node")] {
            let template = world.object(Kind::AzureMachineTemplate, &format!("{name}-{role}"));
            world.give_to(name, &template).await;
            let secret = world.object(Kind::Secret, &format!("{name}-{role}-azure-json"));
            secret.until(key, |it| it["data"][format!("{key}-azure.json")].is_string()).await;
        }
    }
    join_all(clusters.iter().map(|name| world.delete_cluster(name))).await;
    cloud.assert_as_before().await;
}

//! Each of upstream's templates is admitted, becomes ready, and leaves nothing behind.

use std::fs;

use plimsoll_lab::upstream;
use serde_json::{Value, json};

use super::harness::{Builder, Kind, Template, World, eventually};

/// A template's files, and what sets it apart: a resource of the cluster, a JSON pointer into it
/// and the value there. `~` stands for the cluster's name.
type Flavor = (&'static [&'static str], &'static str, &'static str, fn() -> Value);

const WORKER: &str = "Compute/virtualMachines/~-md-0-0";
const WORKER_NIC: &str = "Network/networkInterfaces/~-md-0-0-nic";
const SECOND_ADDRESS: &str = "/properties/ipConfigurations/1/properties/privateIPAddressVersion";
const FRONTEND: &str = "/properties/frontendIPConfigurations/0/properties/privateIPAddress";

#[rustfmt::skip]
const UNGATED: [Flavor; 10] = [
    (&[""], "Compute/virtualMachines/~-control-plane-0", "/identity/type", || json!("UserAssigned")),
    (&["azure-bastion"], "Network/bastionHosts/~-azure-bastion", "/sku/name", || json!("Basic")),
    (&["azure-cni-v1"], WORKER_NIC, "/properties/ipConfigurations/109/properties/primary", || json!(false)),
    (&["clusterclass", "topology"], "Network/virtualNetworks/~-x7k2p-vnet", "/location", || json!("eastus")),
    (&["dual-stack"], WORKER_NIC, SECOND_ADDRESS, || json!("IPv6")),
    (&["ephemeral"], WORKER, "/properties/storageProfile/osDisk/diffDiskSettings/option", || json!("Local")),
    (&["ipv6"], WORKER_NIC, SECOND_ADDRESS, || json!("IPv6")),
    (&["private"], "Network/loadBalancers/~-internal-lb", FRONTEND, || json!("10.0.0.100")),
    (&["prow-custom-vnet"], WORKER_NIC, "/properties/ipConfigurations/0/properties/privateIPAddress", || json!("10.1.0.4")),
    (&["prow-spot"], WORKER, "/properties/priority", || json!("Spot")),
];

#[rustfmt::skip]
const GATED: [Flavor; 2] = [
    (&["apiserver-ilb"], "Network/loadBalancers/~-public-lb-internal", FRONTEND, || json!("30.0.0.100")),
    (&["edgezone"], WORKER, "/extendedLocation/name", || json!("losangeles")),
];

async fn run(builder: Builder, flavors: &[Flavor]) {
    let Some(_) = upstream::path("azure") else { return };
    let world = builder.simulator(|options| options.page_size = 5).start().await;
    let mut clusters = Vec::new();
    for flavor in flavors {
        let name = format!("up-{}", flavor.0[0]).trim_end_matches('-').to_owned();
        let template = Template::load(&world, flavor.0, &name).await.unwrap();
        if flavor.0 == ["prow-custom-vnet"] {
            let (group, network) = (format!("{name}-network"), format!("{name}-own-vnet"));
            let subnets = ["controlplane", "node"].map(|role| format!("{network}-{role}-subnet"));
            world.cloud.bring_group(&group).await;
            world.cloud.bring_network(&group, &network, &[&subnets[0], &subnets[1]]).await;
        }
        clusters.push((name, template, flavor));
    }
    let mut groups = Vec::new();
    world.operator.stop().await;
    for (_, template, _) in &clusters {
        groups.push(template.apply(&world).await.get().await.text("spec.resourceGroup").to_owned());
        assert_eq!(template.machines(&world).await.len(), 2);
    }
    world.as_planned(&world.plan(&[]).await, world.operator.start()).await;

    for ((name, template, (_, path, pointer, due)), group) in clusters.iter().zip(&groups) {
        let path = format!("Microsoft.{}", path.replace('~', name));
        assert_eq!(world.cloud.get(group, &path).await.pointer(pointer), Some(&due()), "{path}");
        // No node boots without these.
        for machines in template.of_kind(Kind::AzureMachineTemplate) {
            let secret = format!("{}-azure-json", machines["metadata"]["name"].as_str().unwrap());
            let has_config = |it: &Value| it["data"]["worker-node-azure.json"].is_string();
            world.object(Kind::Secret, &secret).until("its config", |it| has_config(it)).await;
        }
        let core = world.object(Kind::Cluster, name);
        core.until("provisioned", |it| it.at("status.phase") == "Provisioned").await;
    }
    eventually("every Machine to be provisioned", async || {
        world.list(Kind::Machine).await.iter().all(|it| it.at("status.phase") == "Provisioned")
    })
    .await;

    let deletions = clusters.iter().map(|(name, ..)| world.delete_cluster(name));
    world.as_planned(&world.plan(&["--delete"]).await, futures::future::join_all(deletions)).await;
    world.cloud.assert_as_before().await;
}

#[tokio::test]
async fn those_that_need_no_gate() {
    run(World::builder(), &UNGATED).await;
}

#[tokio::test]
async fn those_behind_a_feature_gate() {
    run(World::builder().feature_gates("EdgeZone=true,APIServerILB=true"), &GATED).await;
}

#[test]
fn only_the_machine_pool_is_left_to_its_own_tests() {
    let Some(folder) = upstream::path("azure/templates") else { return };
    let covered: Vec<_> = UNGATED.iter().chain(&GATED).flat_map(|flavor| flavor.0).collect();
    let flavor_of = |file: fs::DirEntry| {
        let stem = file.file_name().to_str().unwrap().replace(".yaml", "");
        stem.trim_start_matches("cluster-template").trim_start_matches('-').to_owned()
    };
    let all = fs::read_dir(folder).unwrap().map(Result::unwrap).map(flavor_of);
    let left_out: Vec<_> = all.filter(|flavor| !covered.contains(&&flavor.as_str())).collect();
    assert_eq!(left_out, ["machinepool"]);
}

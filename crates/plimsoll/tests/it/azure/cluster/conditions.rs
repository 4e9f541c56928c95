//! Only the conditions that apply.

use futures::future::join_all;
use plimsoll_core::Truth;
use serde_json::json;

use super::*;
use crate::azure::harness::merged;

const SUMMARIES: [&str; 6] =
    ["Ready", "NetworkInfrastructureReady", "Progressing", "Retrying", "Degraded", "Paused"];

#[tokio::test]
async fn p_17_each_shape_of_cluster_has_exactly_its_conditions() {
    let world = World::start().await;
    bring_their_network(&world, &["cp", "nodes"]).await;
    world.cloud.bring_group("tenant").await;
    let address =
        json!({"sku": {"name": "Standard"}, "properties": {"publicIPAllocationMethod": "Static"}});
    let address =
        world.cloud.bring(&id(&world, "tenant", "publicIPAddresses/theirs"), address).await;
    let frontend = json!({"frontendIPs": [{"name": "api", "publicIP": {"name": "theirs"}}]});
    let usual =
        "LoadBalancers NATGateways PublicIPs ResourceGroup RouteTables SecurityGroups Subnets VNet";
    let private = "LoadBalancers NATGateways PrivateDNSLink PrivateDNSRecord PrivateDNSZone PublicIPs \
                   ResourceGroup RouteTables SecurityGroups Subnets VNet";
    let shapes = [
        ("default", json!({}), usual.to_owned()),
        ("private", json!({"networkSpec": {"apiServerLB": {"type": "Internal"}}}), private.into()),
        ("bastion", json!({"bastionSpec": {"azureBastion": {}}}), format!("BastionHost {usual}")),
        ("own-network", in_their_network(), "LoadBalancers PublicIPs ResourceGroup".into()),
        (
            "own-everything",
            merged(
                in_their_network(),
                json!({"resourceGroup": "tenant", "networkSpec": {"apiServerLB": frontend}}),
            ),
            "LoadBalancers".into(),
        ),
        (
            "hosted",
            json!({"controlPlaneEnabled": false, "controlPlaneEndpoint": {"host": "a.example", "port": 443}}),
            usual.replace("LoadBalancers ", ""),
        ),
    ];
    world
        .planned(join_all(shapes.iter().map(|(name, spec, _)| world.cluster(name, spec.clone()))))
        .await;
    for (name, _, expected) in &shapes {
        let object = world.object(Kind::AzureCluster, name);
        let cluster = object.get().await;
        assert_eq!(services(&cluster), *expected, "{name}");
        assert!(SUMMARIES.iter().all(|kind| cluster.condition(kind).is_some()), "{name}");
        assert_eq!(
            cluster.conditions().len(),
            SUMMARIES.len() + expected.split(' ').count(),
            "{name}"
        );
        let is_true = |it: &plimsoll_core::Condition| it.status == Truth::True;
        assert!(cluster.conditions().iter().filter(|it| it.kind.ends_with("Ready")).all(is_true));
        // Not even on the way did it have another.
        for version in object.history().await {
            let had = services(&version);
            assert!(
                had.split_whitespace().all(|it| expected.split(' ').any(|kind| kind == it)),
                "{name}: {had}"
            );
        }
    }

    let endpoint = async |name| {
        world.object(Kind::AzureCluster, name).get().await.at("spec.controlPlaneEndpoint").clone()
    };
    let ours = world
        .cloud
        .get("default", "Microsoft.Network/publicIPAddresses/pip-default-apiserver")
        .await;
    let host = |host: &Value| json!({"host": host, "port": 6443});
    assert_eq!(endpoint("default").await, host(&ours["properties"]["dnsSettings"]["fqdn"]));
    assert_eq!(endpoint("private").await, host(&json!("apiserver.private.capz.io")));
    assert_eq!(endpoint("own-everything").await, host(&address["properties"]["ipAddress"]));
    let plan = world.plan(&["--delete"]).await;
    for kept in
        ["virtual network theirs", "subnet nodes", "public IP theirs", "resource group tenant"]
    {
        assert!(plan.kept().contains(&kept.into()), "{kept} is not in {:?}", plan.kept());
    }
    world.as_planned(&plan, join_all(shapes.iter().map(|it| world.delete_cluster(it.0)))).await;
    world.cloud.assert_as_before().await;
}

#[tokio::test]
async fn a_brought_network_is_read_once_a_pass_and_never_written() {
    let world = World::start().await;
    let network = bring_their_network(&world, &["nodes", "spare", "cp"]).await;
    let cluster = world.cluster("demo", in_their_network()).await;
    let ready = cluster.ready().await;
    assert_eq!(ready.at("spec.networkSpec.vnet.id"), &network["id"]);
    assert_eq!(
        ready.at("spec.networkSpec.subnets.0.id"),
        &network["properties"]["subnets"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["name"] == "cp")
            .unwrap()["id"]
    );
    assert_eq!(ready.at("spec.networkSpec.subnets.0.cidrBlocks"), &json!(["10.2.0.0/16"]));
    // CAPZ would make the defaulted gateway, and never attach it.
    assert!(!world.cloud.added().await.iter().any(|id| id.contains("natgw")));
    assert!(ready.message("Ready").contains("natGateway of subnet nodes has no effect"));

    let of_theirs = || {
        let calls = world
            .simulator()
            .calls()
            .into_iter()
            .filter(|it| it.path.contains("/resourceGroups/net"));
        calls.map(|it| format!("{} {}", it.method, it.path)).collect::<Vec<_>>()
    };
    assert_eq!(of_theirs(), [format!("GET {}", network["id"].as_str().unwrap())]);
    world.delete_cluster("demo").await;
    assert_eq!(of_theirs().len(), 1, "deletion does not need it");
    world.cloud.assert_as_before().await;
}

#[tokio::test]
async fn a_brought_network_that_is_missing_or_forbidden_shows_at_once_and_is_never_created() {
    let world = watchful().await;
    let vnet = id(&world, "net", "virtualNetworks/theirs");
    let cluster = world
        .cluster("demo", merged(in_their_network(), json!({"networkSpec": {"vnet": {"id": vnet}}})))
        .await;
    let broken = async |reason: &str, text: &str| {
        let seen = cluster
            .until(text, |it| it.reason("Ready") == reason && it.message("Ready").contains(text))
            .await;
        assert!(
            seen.is("Ready", Truth::False) && seen.is("NetworkInfrastructureReady", Truth::False)
        );
        assert!(seen.is("Degraded", Truth::True));
    };
    broken("DependencyFailed", "virtual network theirs in resource group net does not exist").await;
    bring_their_network(&world, &["cp"]).await;
    broken("DependencyFailed", "subnet nodes of virtual network theirs").await;
    let subnet = json!({"properties": {"addressPrefix": "10.7.0.0/16"}});
    world.cloud.bring(&format!("{vnet}/subnets/nodes"), subnet).await;
    cluster.ready().await;

    world.simulator().forbid(&vnet);
    broken("Forbidden", "cannot read virtual network theirs").await;
    world.simulator().allow(&vnet);
    cluster.ready().await;
    world.simulator().delete(&vnet).unwrap();
    broken("DependencyFailed", "virtual network theirs in resource group net does not exist").await;

    assert!(!world.cloud.writes().iter().any(|it| it.path.contains("/resourceGroups/net")));
    for version in cluster.history().await {
        assert!(!services(&version).contains("VNet") && !services(&version).contains("Subnets"));
        let claims = |it: &plimsoll_core::Condition| {
            ["cannot create", "cannot update"].iter().any(|text| it.message.contains(text))
        };
        assert!(!version.conditions().iter().any(claims));
    }
}

#[tokio::test]
async fn until_it_is_known_whose_the_network_is_it_has_no_condition() {
    use plimsoll_lab::azure::{Effect, Fault};
    let world = World::start().await;
    let fault = world.simulator().inject(Fault::new(
        "GET",
        "*/virtualNetworks/demo-vnet",
        Effect::Status(503),
    ));
    let cluster = world.cluster("demo", json!({})).await;
    assert_eq!(services(&cluster.until_is("Retrying", Truth::True).await), "");
    assert_eq!(writes(&world), [""; 0]);
    fault.clear();
    assert!(cluster.ready().await.is("VNetReady", Truth::True));
}

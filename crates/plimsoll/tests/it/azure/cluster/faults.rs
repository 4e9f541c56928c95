//! Drift, outages and crashes.

use plimsoll_core::Truth;
use plimsoll_lab::azure::{Effect, Fault};
use serde_json::json;

use super::*;
use crate::azure::harness::{Role, eventually};

#[tokio::test]
async fn a_settled_cluster_writes_nothing_and_reads_each_resource_once() {
    let world = watchful().await;
    world.simulator().add_policy_tag("costcentre", "42");
    let cluster = world.cluster("demo", json!({"additionalTags": {"a": "b"}})).await;
    let settled = cluster.ready().await;
    let guarded = |it: &plimsoll_lab::azure::Call| it.headers.contains_key("if-none-match");
    assert!(world.cloud.writes().iter().filter(|it| it.path.contains("/providers/")).all(guarded));
    assert_eq!(writes(&world).len(), 11, "{:#?}", writes(&world));

    world.simulator().clear_calls();
    let reads_of =
        |end: &str| world.simulator().calls().iter().filter(|it| it.path.ends_with(end)).count();
    eventually("three rounds of reads", async || reads_of("/demo-vnet") >= 3).await;
    assert_eq!(writes(&world), [""; 0]);
    assert_eq!(
        cluster.get().await.at("metadata.resourceVersion"),
        settled.at("metadata.resourceVersion")
    );
    // The group, the network, two security groups, the table, the gateway, the load balancer, and
    // one list of addresses.
    let calls = world.simulator().calls();
    let paths: std::collections::BTreeSet<_> = calls.iter().map(|it| &it.path).collect();
    assert_eq!(paths.len(), 8, "{paths:#?}");
    assert!(paths.iter().all(|path| reads_of(path) <= reads_of("/demo-vnet") + 1));
}

#[tokio::test]
async fn p_6_what_is_deleted_or_fails_outside_is_repaired_with_an_event() {
    let world = watchful().await;
    world.cloud.bring_group("net").await;
    let space = json!({"properties": {"addressSpace": {"addressPrefixes": ["172.16.0.0/16"]}}});
    let hub = id(&world, "net", "virtualNetworks/hub");
    world.cloud.bring(&hub, space).await;
    let peerings = json!([{"remoteVnetName": "hub", "resourceGroup": "net"}]);
    let cluster =
        world.cluster("demo", json!({"networkSpec": {"vnet": {"peerings": peerings}}})).await;
    let (before, built) = (cluster.ready().await, world.cloud.added().await);

    world.operator.stop().await;
    let (simulator, table) = (world.simulator(), "routeTables/demo-node-routetable");
    for path in [
        "loadBalancers/demo-public-lb",
        "publicIPAddresses/pip-demo-apiserver",
        "networkSecurityGroups/demo-controlplane-nsg/securityRules/allow_ssh",
    ] {
        simulator.delete(&id(&world, "demo", path)).unwrap();
    }
    simulator.delete(&format!("{hub}/virtualNetworkPeerings/hub-To-demo-vnet")).unwrap();
    simulator.fail(&id(&world, "demo", table), "InternalServerError", "it broke").unwrap();
    world.operator.start().await;
    let peering = "virtualNetworks/demo-vnet/virtualNetworkPeerings/demo-vnet-To-hub";
    eventually("the repair", async || {
        world.cloud.added().await == built
            && resource(&world, peering)["properties"]["peeringState"] == "Connected"
    })
    .await;
    assert_eq!(cluster.ready().await["spec"], before["spec"]);
    assert_eq!(resource(&world, table)["properties"]["provisioningState"], "Succeeded");
    let address = resource(&world, "publicIPAddresses/pip-demo-apiserver");
    assert_eq!(
        &address["properties"]["dnsSettings"]["fqdn"],
        before.at("spec.controlPlaneEndpoint.host")
    );
    until_event(&world, "update security group demo-controlplane-nsg").await;
    world.delete_cluster("demo").await;
    world.cloud.assert_as_before().await;
}

#[tokio::test]
async fn az_7_p_10_ready_holds_through_blips_and_a_long_outage_is_unknown() {
    let world = World::builder().sync_period(secs(1)).failure_window(secs(8)).start().await;
    let cluster = world.cluster("demo", json!({})).await;
    let all = services(&cluster.ready().await);
    // Subnets are read with their network. A 504 is a gateway's timeout.
    let blips =
        world.simulator().inject(Fault::new("GET", "*/demo-vnet", Effect::Status(504)).every(4));
    cluster.until_is("Retrying", Truth::True).await;
    let holds = |it: &Version| {
        it.is("Ready", Truth::True)
            && it.is("SubnetsReady", Truth::True)
            && it.is("Degraded", Truth::False)
    };
    cluster.stays(secs(10), "ready", holds).await;
    blips.clear();

    let outage =
        world.simulator().inject(Fault::new("GET", "/subscriptions/*", Effect::Status(503)));
    let blind = cluster.until_is("Degraded", Truth::True).await;
    assert!(
        blind.is("Ready", Truth::Unknown) && blind.is("NetworkInfrastructureReady", Truth::Unknown)
    );
    assert_eq!((blind.reason("Ready").as_str(), services(&blind)), ("CloudUnavailable", all));
    outage.clear();
    cluster.ready().await;
}

#[tokio::test]
async fn p_7_a_crash_after_any_create_leaves_one_of_each_and_nothing_at_the_end() {
    let world = World::builder().without_operator().await;
    let cluster = world.cluster("demo", json!({})).await;
    for path in ["*/resourceGroups/demo", "*/publicIPAddresses/*", "*/subnets/*"] {
        let fault =
            world.simulator().inject(Fault::new("PUT", path, Effect::WorkThenHang).times(1));
        world.operator.start().await;
        fault.reached().await;
        world.operator.kill();
    }
    world.operator.start().await;
    cluster.ready().await;
    let made: Vec<_> =
        world.cloud.added().await.iter().filter_map(|id| world.simulator().get(id)).collect();
    let tagged: Vec<_> = made.iter().filter(|it| it["location"].is_string()).collect();
    assert_eq!(tagged.len(), 9);
    assert!(tagged.iter().all(|it| it["tags"][format!("{OWNED}demo")] == "owned"));
    world.delete_cluster("demo").await;
    world.cloud.assert_as_before().await;
}

#[tokio::test]
async fn p_3_a_failed_bastion_leaves_the_cluster_ready_and_hides_no_other_fault() {
    let world = watchful().await;
    let policy =
        Effect::Error { status: 403, code: "RequestDisallowedByPolicy", message: "not here" };
    let refusal = world.simulator().inject(Fault::new("PUT", "*/bastionHosts/*", policy));
    let cluster = world.cluster("demo", json!({"bastionSpec": {"azureBastion": {}}})).await;
    let degraded = cluster
        .until("ready but degraded", |it| {
            it.is("Ready", Truth::True) && it.is("Degraded", Truth::True)
        })
        .await;
    assert!(degraded.is("BastionHostReady", Truth::False));

    world
        .object(Kind::AzureClusterIdentity, crate::azure::harness::IDENTITY)
        .patch(json!({"spec": {"allowedNamespaces": null}}))
        .await;
    let both = cluster.until_is("Ready", Truth::Unknown).await.message("Degraded");
    assert!(both.contains("credentials: ") && both.contains("RequestDisallowedByPolicy"), "{both}");
    refusal.clear();
    world.identity(crate::azure::harness::IDENTITY, json!({})).await;
    assert!(cluster.ready().await.is("BastionHostReady", Truth::True));
}

#[tokio::test]
async fn p_14_a_mistyped_subnet_of_the_users_can_be_corrected() {
    let world = World::start().await;
    bring_their_network(&world, &["cp", "workers"]).await;
    let cluster = world.cluster("demo", in_their_network()).await;
    let stuck = |it: &Version| {
        it.reason("Degraded") == "DependencyFailed" && it.is("Progressing", Truth::False)
    };
    cluster.until("stuck", stuck).await;
    world
        .planned_edit(&cluster, |spec| {
            spec["networkSpec"]["subnets"][1] = json!({"name": "workers", "role": "node"})
        })
        .await;
}

#[tokio::test]
async fn p_5_a_bastion_that_is_deleted_outside_is_reported_and_made_again() {
    let world = watchful().await;
    let cluster = world.cluster("demo", json!({"bastionSpec": {"azureBastion": {}}})).await;
    cluster.ready().await;
    let (bastion, since) = ("bastionHosts/demo-azure-bastion", cluster.history().await.len());
    let held =
        world.simulator().inject(Fault::new("PUT", "*/bastionHosts/*", Effect::HoldOperation));
    world.simulator().delete(&id(&world, "demo", bastion)).unwrap();
    cluster.until_is("BastionHostReady", Truth::False).await;
    held.clear();
    assert!(cluster.ready().await.is("BastionHostReady", Truth::True));
    assert_eq!(resource(&world, bastion)["properties"]["provisioningState"], "Succeeded");
    assert!(cluster.history().await[since..].iter().all(|it| it.is("Ready", Truth::True)));
}

#[tokio::test]
async fn p_12_p_13_the_api_address_outlives_its_only_machine_but_not_its_cluster() {
    let world = World::start().await;
    world.cluster("demo", json!({})).await;
    world.machine("demo", "demo-0", Role::ControlPlane, json!({})).await.ready().await;
    let address = || {
        resource(&world, "publicIPAddresses/pip-demo-apiserver")["properties"]["ipAddress"].clone()
    };
    let before = address();
    assert!(before.is_string());
    world.delete_machine("demo-0").await;
    assert_eq!(address(), before);
    world.delete_cluster("demo").await;
    world.cloud.assert_as_before().await;
}

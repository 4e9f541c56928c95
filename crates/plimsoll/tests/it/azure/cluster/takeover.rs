//! Taking over what CAPZ built.

use kube::api::Patch;
use plimsoll_core::Truth;
use serde_json::json;

use super::*;
use crate::azure::harness::BY_PREDECESSOR;

const RULES: &str = "sigs.k8s.io/cluster-api-provider-azure-last-applied-security-rules";
const BLOCK_MOVE: &str = "clusterctl.cluster.x-k8s.io/block-move";

/// What CAPZ makes for the cluster `old` with one subnet. The tag `late` came after the first
/// pass, so only the group has it.
const RESOURCES: &str = r#"
- [networkSecurityGroups/old-nsg, {properties: {securityRules: [
    {name: allow_ssh, properties: {description: Allow SSH, priority: 2200, destinationPortRange: "22", RULE}},
    {name: allow_apiserver, properties: {description: Allow K8s API Server, priority: 2201, destinationPortRange: "6443", RULE}}]}}]
- [routeTables/old-routetable, {properties: {}}]
- [publicIPAddresses/pip-old-natgw, {sku: {name: Standard}, properties: {publicIPAllocationMethod: Static}}]
- [publicIPAddresses/pip-old-apiserver, {sku: {name: Standard},
    properties: {publicIPAllocationMethod: Static, dnsSettings: {domainNameLabel: old-1}}}]
- [natGateways/old-natgw, {sku: {name: Standard}, properties: {publicIpAddresses: [{id: HOME/publicIPAddresses/pip-old-natgw}]}}]
- [virtualNetworks/old-vnet, {properties: {addressSpace: {addressPrefixes: [10.0.0.0/8]}, subnets: [
    {name: old-subnet, properties: {addressPrefix: 10.0.0.0/16, natGateway: {id: HOME/natGateways/old-natgw},
      networkSecurityGroup: {id: HOME/networkSecurityGroups/old-nsg}, routeTable: {id: HOME/routeTables/old-routetable}}}]}}]
- [loadBalancers/old-public-lb, {sku: {name: Standard}, properties: {
    frontendIPConfigurations: [{name: old-public-lb-frontEnd, properties: {publicIPAddress: {id: HOME/publicIPAddresses/pip-old-apiserver}}}],
    backendAddressPools: [{name: old-public-lb-backendPool}],
    probes: [{name: HTTPSProbe, properties: {protocol: Https, port: 6443, requestPath: /readyz, intervalInSeconds: 15, probeThreshold: 1}}],
    outboundRules: [{name: OutboundNATAllProtocols, properties: {protocol: All, idleTimeoutInMinutes: 4,
      frontendIPConfigurations: [FRONT], backendAddressPool: POOL}}],
    loadBalancingRules: [{name: LBRuleHTTPS, properties: {protocol: Tcp, frontendPort: 6443, backendPort: 6443,
      idleTimeoutInMinutes: 4, disableOutboundSnat: true, enableFloatingIP: false, loadDistribution: Default,
      frontendIPConfiguration: FRONT, backendAddressPool: POOL, probe: {id: BALANCER/probes/HTTPSProbe}}}]}}]
"#;

async fn build_as_capz(world: &World) {
    let tags = json!({format!("{OWNED}old"): "owned"});
    let group = json!({"tags": {format!("{OWNED}old"): "owned", "late": "1"}});
    world.cloud.bring(&world.cloud.group_id("old"), group).await;
    let rule = "protocol: Tcp, direction: Inbound, access: Allow, sourceAddressPrefix: '*', \
                sourcePortRange: '*', destinationAddressPrefix: '*'";
    let text = RESOURCES
        .replace("RULE", rule)
        .replace("FRONT", "{id: BALANCER/frontendIPConfigurations/old-public-lb-frontEnd}")
        .replace("POOL", "{id: BALANCER/backendAddressPools/old-public-lb-backendPool}")
        .replace("BALANCER", "HOME/loadBalancers/old-public-lb")
        .replace("HOME/", &id(world, "old", ""));
    for (path, mut body) in serde_saphyr::from_str::<Vec<(String, Value)>>(&text).unwrap() {
        body["tags"] = tags.clone();
        world.cloud.bring(&id(world, "old", &path), body).await;
    }
}

/// The AzureCluster `old` as CAPZ leaves it, with a True condition for each of these services.
async fn store_as_capz(world: &World, spec: Value, services: &[&str]) -> Object {
    let cluster = world.cluster("old", spec).await;
    let metadata = json!({
        "labels": {BY_PREDECESSOR: ""},
        "finalizers": ["azurecluster.infrastructure.cluster.x-k8s.io"],
        "annotations": {BLOCK_MOVE: "true", RULES: r#"{"old-nsg":{"allow_ssh":"","allow_apiserver":""}}"#},
    });
    cluster.patch(json!({"metadata": metadata})).await;
    let condition = |kind| json!({"type": format!("{kind}Ready"), "status": "True", "lastTransitionTime": "2026-01-01T00:00:00Z"});
    let conditions: Vec<_> =
        ["", "NetworkInfrastructure"].iter().chain(services).map(condition).collect();
    let status = Patch::Merge(json!({"status": {"ready": true, "conditions": conditions}}));
    cluster.api.patch_status("old", &Default::default(), &status).await.unwrap();
    cluster
}

const ALWAYS: [&str; 6] =
    ["ResourceGroup", "VNet", "NATGateways", "Subnets", "PrivateEndpoints", "BastionHost"];

fn built_spec() -> Value {
    let host = "old-1.example.cloudapp.azure.com";
    let frontend = json!({"name": "old-public-lb-frontEnd", "publicIP": {"name": "pip-old-apiserver", "dnsName": host}});
    json!({
        "additionalTags": {"late": "1"},
        "controlPlaneEndpoint": {"host": host, "port": 6443},
        "networkSpec": {"subnets": [{"name": "old-subnet", "role": "cluster"}], "apiServerLB": {"frontendIPs": [frontend]}},
    })
}

#[tokio::test]
async fn a_healthy_cluster_is_adopted_without_a_write_and_loses_its_stale_conditions() {
    let world = World::builder().without_operator().await;
    build_as_capz(&world).await;
    let cluster = store_as_capz(&world, built_spec(), &ALWAYS).await;
    world.plan(&[]).await.assert_empty();
    world.operator.start().await;
    let adopted = cluster.ready().await;
    assert_eq!(writes(&world), [""; 0]);
    assert_eq!(
        services(&adopted),
        "LoadBalancers NATGateways PublicIPs ResourceGroup RouteTables SecurityGroups Subnets VNet"
    );
    assert!(adopted.at("metadata.annotations").get(BLOCK_MOVE).is_none());
    assert!(cluster.history().await.iter().all(|it| !it.is("Ready", Truth::False)));

    world.planned_edit(&cluster, |spec| spec["additionalTags"]["late"] = json!("2")).await;
    assert_eq!(
        world.cloud.get("old", "Microsoft.Network/routeTables/old-routetable").await["tags"]["late"],
        "2"
    );
    world.planned_deletion(Kind::Cluster, "old").await;
    assert_eq!(world.cloud.inventory().await.len(), 0);
}

#[tokio::test]
async fn a_missing_brought_network_keeps_none_of_the_conditions_that_capz_gave_it() {
    let world = World::builder().without_operator().await;
    let mut spec = in_their_network();
    spec["networkSpec"]["vnet"]["id"] = json!(id(&world, "net", "virtualNetworks/theirs"));
    let cluster = store_as_capz(&world, spec, &ALWAYS).await;
    world.operator.start().await;
    assert_eq!(services(&cluster.until_is("NetworkInfrastructureReady", Truth::False).await), "");
}

#[tokio::test]
async fn nothing_is_written_or_deleted_while_the_service_operator_manages_the_group() {
    let world = World::builder().without_operator().await;
    build_as_capz(&world).await;
    let cluster = store_as_capz(&world, built_spec(), &ALWAYS).await;
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "resourcegroups.resources.azure.com"},
        "spec": {
            "group": "resources.azure.com", "scope": "Namespaced",
            "names": {"kind": "ResourceGroup", "plural": "resourcegroups"},
            "versions": [{"name": "v1api20200601", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        },
    });
    world.try_apply_text(&definition.to_string()).await.unwrap();
    let set_policy = async |name: &str, policy: &str, tags: Value| {
        let object = json!({
            "apiVersion": "resources.azure.com/v1api20200601", "kind": "ResourceGroup",
            "metadata": {"name": name, "annotations": {"serviceoperator.azure.com/reconcile-policy": policy}},
            "status": {"id": world.cloud.group_id(name), "tags": tags},
        });
        world.try_apply_text(&object.to_string()).await.unwrap();
    };
    let owned = json!({format!("{OWNED}old"): "owned"});
    set_policy("old", "manage", owned.clone()).await;
    set_policy("unrelated", "manage", json!({})).await;
    cluster.patch(json!({"spec": {"additionalTags": {"new": "1"}}})).await;
    let problems = world.plan(&[]).await.problems();
    assert!(problems.concat().starts_with("Azure Service Operator still manages"), "{problems:?}");
    world.operator.start().await;

    let refused = cluster.until_is("Degraded", Truth::True).await;
    assert_eq!(refused.reason("Degraded"), "ManagedByServiceOperator");
    assert!(refused.is("Ready", Truth::Unknown));
    assert!(
        refused.message("Ready").contains(&format!("manages ResourceGroup {}/old.", world.name))
    );
    world.object(Kind::Cluster, "old").delete().await;
    cluster.until("held", |it| it.message("Deleting").contains("Azure Service Operator")).await;
    assert_eq!(writes(&world), [""; 0]);

    set_policy("old", "skip", owned).await;
    cluster.gone().await;
    assert_eq!(world.cloud.inventory().await.len(), 0);
}

//! Each mutable field takes effect, and what others have added stays.

use serde_json::json;

use super::*;
use crate::azure::harness::Role;

const NODE_GROUP: &str = "networkSecurityGroups/demo-node-nsg";
const API: &str = "loadBalancers/demo-public-lb";

fn rule(name: &str, priority: u16, source: &str) -> Value {
    json!({
        "name": name, "protocol": "Tcp", "priority": priority, "source": source,
        "sourcePorts": "*", "destination": "*", "destinationPorts": "8080",
    })
}

fn push(list: &mut Value, item: Value) {
    *list = list.as_array().into_iter().flatten().cloned().chain([item]).collect();
}

#[tokio::test]
async fn p_16_rules_ports_and_tags_follow_the_spec_and_those_of_others_stay() {
    let world = World::start().await;
    let cluster = world.cluster("demo", json!({"additionalTags": {"team": "a", "old": "x"}})).await;
    cluster.ready().await;
    assert_eq!(
        names(&resource(&world, "networkSecurityGroups/demo-controlplane-nsg"), "securityRules"),
        ["allow_apiserver", "allow_ssh"]
    );
    let (simulator, api) = (world.simulator(), id(&world, "demo", API));
    let theirs = json!({"name": "k8s-service", "properties": {
        "protocol": "Tcp", "direction": "Inbound", "access": "Allow", "priority": 500,
        "sourceAddressPrefix": "*", "sourcePortRange": "*", "destinationAddressPrefix": "*", "destinationPortRange": "80",
    }});
    let add = |path, list: &str, child: Value| {
        let edit = |it: &mut Value| {
            push(&mut it["properties"][list], child);
            it["tags"]["costcentre"] = json!("42");
        };
        simulator.edit(&id(&world, "demo", path), edit).unwrap();
    };
    add(NODE_GROUP, "securityRules", theirs);
    let route = json!({"addressPrefix": "192.168.0.0/24", "nextHopType": "VirtualAppliance", "nextHopIpAddress": "10.1.0.4"});
    add(
        "routeTables/demo-node-routetable",
        "routes",
        json!({"name": "node-0", "properties": route}),
    );
    let frontend = json!({"id": format!("{api}/frontendIPConfigurations/demo-public-lb-frontEnd")});
    let ssh = json!({"frontendIPConfiguration": frontend, "protocol": "Tcp", "frontendPort": 22, "backendPort": 22});
    add(API, "inboundNatRules", json!({"name": "demo-0", "properties": ssh}));

    let changed = world
        .planned_edit(&cluster, |spec| {
            spec["additionalTags"] = json!({"team": "b", "old": null});
            spec["failureDomains"] = json!({"2": {"controlPlane": false}});
            spec["networkSpec"]["additionalAPIServerLBPorts"] =
                json!([{"name": "extra", "port": 9345}]);
            let group = &mut spec["networkSpec"]["subnets"][1]["securityGroup"];
            group["securityRules"] = json!([rule("a", 300, "*"), rule("b", 301, "*")]);
            group["tags"] = json!({"tier": "nodes"});
        })
        .await;
    let open = json!({"controlPlane": true});
    assert_eq!(changed.at("status.failureDomains"), &json!({"1": open, "2": {}, "3": open}));
    assert_eq!(names(&resource(&world, API), "loadBalancingRules"), ["LBRuleHTTPS", "extra"]);
    assert_eq!(resource(&world, NODE_GROUP)["tags"]["tier"], "nodes");
    for made in world
        .cloud
        .added()
        .await
        .iter()
        .filter_map(|id| simulator.get(id))
        .filter(|it| it["location"].is_string())
    {
        assert_eq!(
            (&made["tags"]["team"], &made["tags"]["old"]),
            (&json!("b"), &Value::Null),
            "{made}"
        );
    }

    world
        .planned_edit(&cluster, |spec| {
            spec["networkSpec"]["additionalAPIServerLBPorts"] = json!([]);
            let group = &mut spec["networkSpec"]["subnets"][1]["securityGroup"];
            group["securityRules"] = json!([rule("a", 310, "10.9.0.0/16")]);
            group["tags"] = json!({});
        })
        .await;
    let group = resource(&world, NODE_GROUP);
    assert_eq!(names(&group, "securityRules"), ["a", "k8s-service"]);
    let edited = resource(&world, &format!("{NODE_GROUP}/securityRules/a"))["properties"].clone();
    assert_eq!(
        (&edited["priority"], &edited["sourceAddressPrefix"]),
        (&json!(310), &json!("10.9.0.0/16"))
    );
    assert_eq!(
        (&group["tags"]["tier"], &group["tags"]["costcentre"]),
        (&Value::Null, &json!("42"))
    );
    assert_eq!(names(&resource(&world, API), "loadBalancingRules"), ["LBRuleHTTPS"]);
    assert_eq!(names(&resource(&world, API), "inboundNatRules"), ["demo-0"]);
    assert_eq!(names(&resource(&world, "routeTables/demo-node-routetable"), "routes"), ["node-0"]);

    let refusal =
        cluster.try_patch(json!({"spec": {"networkSpec": {"vnet": {"name": "other"}}}})).await;
    assert!(
        refusal.unwrap_err().to_string().contains("spec.networkSpec.vnet.name: cannot be changed")
    );
}

#[tokio::test]
async fn what_joins_the_spec_is_made_and_what_leaves_it_is_removed() {
    let world = World::start().await;
    bring_their_network(&world, &[]).await;
    let service = world.cloud.id("net", "Microsoft.Storage/storageAccounts/logs");
    world.cloud.bring(&service, json!({})).await;
    let spec = json!({"networkSpec": {
        "apiServerLB": {"type": "Internal", "frontendIPs": [{"name": "api", "privateIP": "172.16.0.9"}]},
        "vnet": {"cidrBlocks": ["172.16.0.0/16"]},
        "subnets": [
            {"name": "cp", "role": "control-plane", "cidrBlocks": ["172.16.0.0/24"]},
            {"name": "nodes", "role": "node", "cidrBlocks": ["172.16.1.0/24"]},
        ],
    }});
    let cluster = world.planned(world.cluster("demo", spec)).await;
    let (first, at_first) = (cluster.ready().await, world.cloud.added().await);

    let grown = world.planned_edit(&cluster, |spec| {
        let network = &mut spec["networkSpec"];
        network["nodeOutboundLB"] = json!({"frontendIPsCount": 2});
        network["vnet"]["cidrBlocks"] = json!(["172.16.0.0/16", "172.17.0.0/16"]);
        network["vnet"]["peerings"] = json!([{"remoteVnetName": "theirs", "resourceGroup": "net"}]);
        network["subnets"][1]["serviceEndpoints"] = json!([{"service": "Microsoft.Storage", "locations": ["*"]}]);
        network["subnets"][1]["natGateway"]["ip"]["name"] = json!("egress");
        let connection = json!({"privateLinkServiceID": service, "groupIDs": ["blob"]});
        push(&mut network["subnets"], json!({
            "name": "more", "role": "node", "cidrBlocks": ["172.17.0.0/24"],
            "securityGroup": {"name": "more-nsg"}, "routeTable": {"name": "more-routes"},
            "privateEndpoints": [{"name": "logs", "privateLinkServiceConnections": [connection]}],
        }));
    })
    .await;
    assert!(
        services(&grown).contains("PrivateEndpoints") && services(&grown).contains("VnetPeering")
    );
    let peering = "virtualNetworks/demo-vnet/virtualNetworkPeerings/demo-vnet-To-theirs";
    assert_eq!(resource(&world, peering)["properties"]["peeringState"], "Connected");
    let nodes =
        || resource(&world, "virtualNetworks/demo-vnet/subnets/nodes")["properties"].clone();
    assert_eq!(nodes()["serviceEndpoints"][0]["service"], "Microsoft.Storage");
    assert!(resource(&world, "publicIPAddresses/pip-demo-node-natgw-1").is_null());
    for path in [
        "natGateways/demo-node-natgw-2",
        "privateEndpoints/logs",
        "publicIPAddresses/egress",
        "privateDnsZones/demo.capz.io/virtualNetworkLinks/theirs-link",
    ] {
        assert!(!resource(&world, path).is_null(), "{path}");
    }

    world
        .planned_edit(&cluster, |spec| {
            let network = &mut spec["networkSpec"];
            network["nodeOutboundLB"]["frontendIPsCount"] = json!(1);
            network["nodeOutboundLB"]["idleTimeoutInMinutes"] = json!(9);
            network["vnet"]["peerings"][0]["forwardPeeringProperties"] =
                json!({"allowForwardedTraffic": true});
        })
        .await;
    let outbound = resource(&world, "loadBalancers/demo");
    assert_eq!(names(&outbound, "frontendIPConfigurations"), ["demo-frontEnd"]);
    assert_eq!(outbound["properties"]["outboundRules"][0]["properties"]["idleTimeoutInMinutes"], 9);
    assert_eq!(resource(&world, peering)["properties"]["allowForwardedTraffic"], true);

    let shrunk = world
        .planned_edit(&cluster, |spec| {
            let network = &mut spec["networkSpec"];
            network["subnets"] = first.at("spec.networkSpec.subnets").clone();
            network["nodeOutboundLB"] = Value::Null;
            network["vnet"]["peerings"] = json!([]);
        })
        .await;
    assert_eq!(services(&shrunk), services(&first));
    assert_eq!(world.cloud.added().await, at_first);
    assert!(nodes()["serviceEndpoints"].as_array().is_none_or(Vec::is_empty));
}

#[tokio::test]
async fn az_3_a_cluster_without_a_nat_gateway_gains_none_and_its_nodes_use_the_outbound_pool() {
    let world = World::start().await;
    // CAPZ too leaves a subnet with an id without a gateway.
    let subnet = json!({"name": "nodes", "role": "node", "id": id(&world, "demo", "virtualNetworks/demo-vnet/subnets/nodes")});
    let cluster = world
        .cluster("demo", json!({"networkSpec": {"subnets": [subnet], "nodeOutboundLB": {}}}))
        .await;
    let before = cluster.ready().await;
    world.operator.restart().await;
    cluster.patch(json!({"metadata": {"labels": {"a": "b"}}})).await;
    // As a manifest that never had the id would.
    let after = world
        .planned_edit(&cluster, |spec| {
            spec["networkSpec"]["subnets"][0] = json!({"name": "nodes", "role": "node"})
        })
        .await;
    assert_eq!(after["spec"], before["spec"]);

    world.machine("demo", "demo-0", Role::Worker, json!({})).await.ready().await;
    let interface = resource(&world, "networkInterfaces/demo-0-nic");
    let pool = &interface["properties"]["ipConfigurations"][0]["properties"]["loadBalancerBackendAddressPools"]
        [0];
    assert!(pool["id"].as_str().unwrap().ends_with("/demo-outboundBackendPool"), "{interface}");
    assert!(!world.cloud.added().await.iter().any(|id| id.contains("natgateways")));
}

#[tokio::test]
async fn an_endpoint_a_bastion_an_identity_and_small_settings_can_come_later() {
    let world = World::start().await;
    world.cloud.bring_group("net").await;
    let service = world.cloud.id("net", "Microsoft.Storage/storageAccounts/logs");
    let application = id(&world, "net", "applicationSecurityGroups/readers");
    for id in [&service, &application] {
        world.cloud.bring(id, json!({})).await;
    }
    let connection = json!({"privateLinkServiceID": service, "groupIDs": ["blob"]});
    let endpoint = json!({"name": "logs", "privateLinkServiceConnections": [connection], "privateIPAddresses": ["10.1.0.9"]});
    let subnet = json!({"name": "nodes", "role": "node", "privateEndpoints": [endpoint]});
    let cluster = world
        .cluster(
            "demo",
            json!({"controlPlaneEnabled": false, "networkSpec": {"subnets": [subnet]}}),
        )
        .await;
    let waiting =
        cluster.until("waiting", |it| it.reason("Ready") == "ExternallyManagedControlPlane").await;
    assert_ne!(waiting.at("status.ready"), true);

    let other = world.simulator().add_client("11111111-1111-1111-1111-111111111111");
    world.set_secret("other", &other.client_secret).await;
    world.identity("other", json!({"clientID": other.client_id})).await;
    world.simulator().clear_calls();
    let changed = world
        .planned_edit(&cluster, |spec| {
            spec["identityRef"]["name"] = json!("other");
            spec["controlPlaneEndpoint"] = json!({"host": "api.example", "port": 443});
            spec["bastionSpec"] =
                json!({"azureBastion": {"sku": "Standard", "enableTunneling": true}});
            let subnet = &mut spec["networkSpec"]["subnets"][0];
            subnet["privateEndpoints"][0]["applicationSecurityGroups"] = json!([application]);
            subnet["natGateway"]["ip"]["dnsName"] = json!("egress.example");
        })
        .await;
    assert!(changed.is("BastionHostReady", plimsoll_core::Truth::True));
    let properties = |path| resource(&world, path)["properties"].clone();
    assert_eq!(properties("bastionHosts/demo-azure-bastion")["enableTunneling"], true);
    assert_eq!(
        properties("privateEndpoints/logs")["applicationSecurityGroups"][0]["id"],
        application
    );
    assert_eq!(
        properties("publicIPAddresses/pip-demo-node-natgw-1")["dnsSettings"]["domainNameLabel"],
        "egress"
    );
    assert!(world.cloud.writes().iter().all(|call| call.client_id == other.client_id));
    assert_eq!(world.planned_deletion(Kind::Cluster, "demo").await.kept(), [""; 0]);
    world.cloud.assert_as_before().await;
}

//! What the recordings do not show: refusals, replacement, lists and power.

use plimsoll_lab::azure::{SUBSCRIPTION, group_id, resource_id};
use serde_json::{Value, json};

use super::{Answer, Azure, compute, interface, located, network, vnet};

fn names(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|entry| entry["name"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn what_is_in_use_stays_until_its_user_has_gone() {
    let azure = Azure::start(|_| {}).await;
    let [ip, gateway, guard, table, subnet, nic] = [
        "publicIPAddresses/ip",
        "natGateways/gw",
        "networkSecurityGroups/nsg",
        "routeTables/rt",
        "virtualNetworks/vnet/subnets/a",
        "networkInterfaces/vm",
    ]
    .map(network);
    for (id, properties) in [
        (&ip, json!({"publicIPAllocationMethod": "Static"})),
        (&gateway, json!({"publicIpAddresses": [{"id": ip.to_uppercase()}]})),
        (&guard, json!({})),
        (&table, json!({})),
    ] {
        azure.cloud.put(id, located(properties)).unwrap();
    }
    let properties = json!({
        "addressPrefix": "10.0.0.0/24", "natGateway": {"id": gateway},
        "networkSecurityGroup": {"id": guard}, "routeTable": {"id": table},
    });
    azure.cloud.put(&subnet, json!({"properties": properties})).unwrap();
    azure.cloud.put(&compute("virtualMachines/vm"), azure.machine("vm")).unwrap();
    assert_eq!(azure.get(&guard).await.body["properties"]["subnets"], json!([{"id": subnet}]));

    let chain = [
        (&compute("disks/vm"), (409, "OperationNotAllowed")),
        (&nic, (400, "NicInUse")),
        (&subnet, (400, "InUseSubnetCannotBeDeleted")),
        (&network("virtualNetworks/vnet"), (400, "InUseSubnetCannotBeDeleted")),
        (&guard, (400, "InUseNetworkSecurityGroupCannotBeDeleted")),
        (&table, (400, "InUseRouteTableCannotBeDeleted")),
        (&gateway, (400, "CannotDeleteNatGatewayAssociatedToSubnet")),
        (&ip, (400, "PublicIPAddressCannotBeDeleted")),
    ];
    for (id, refusal) in chain {
        assert_eq!(azure.delete(id).await.outcome(), refusal, "{id}");
    }
    azure.cloud.delete(&compute("virtualMachines/vm")).unwrap();
    for (id, _) in chain {
        assert_eq!(azure.delete(id).await.status, 202, "{id}");
        azure.cloud.finish_operations();
        assert_eq!(azure.delete(id).await.status, 204, "{id}");
    }
    assert_eq!(Vec::from_iter(azure.cloud.inventory()), [group_id("lab").to_lowercase()]);
}

#[tokio::test]
async fn a_put_replaces_the_children_and_a_refused_one_changes_nothing() {
    let azure = Azure::start(|_| {}).await;
    let id = network("virtualNetworks/vnet");
    let subnets = || azure.cloud.get(&id).unwrap()["properties"]["subnets"].clone();
    let before = azure.cloud.put(&id, vnet("10.0", &["a", "z", "b"])).unwrap();
    assert_eq!(names(&subnets()), ["a", "z", "b"]);

    azure.machine("user-of-a");
    let mut without_a = vnet("10.0", &["new", "z"]);
    without_a["tags"] = json!({"a": "b"});
    let refused = azure.call("PUT", &id, without_a).await;
    assert_eq!(refused.outcome(), (400, "InUseSubnetCannotBeDeleted"));
    assert_eq!(names(&subnets()), ["a", "z", "b"]);
    assert_eq!(azure.cloud.get(&id).unwrap()["etag"], before["etag"]);
    azure.cloud.delete(&network("networkInterfaces/user-of-a")).unwrap();

    let bare = located(json!({"addressSpace": before["properties"]["addressSpace"]}));
    azure.call("PUT", &format!("{id}?api-version=2023-11-01"), bare.clone()).await;
    assert_eq!(names(&subnets()), ["a", "z", "b"]);
    azure.call("PUT", &format!("{id}?api-version=2023-05-01"), bare).await;
    assert_eq!(subnets(), json!([]));
}

#[tokio::test]
async fn writes_to_one_network_take_turns_and_can_be_conditional() {
    let azure = Azure::start(|_| {}).await;
    let (id, subnet) = (network("virtualNetworks/vnet"), |name| {
        network(&format!("virtualNetworks/vnet/subnets/{name}"))
    });
    let prefix = |n| json!({"properties": {"addressPrefix": format!("10.0.{n}.0/24")}});
    let read = azure.get(&id).await.body;
    assert_eq!(azure.call("PUT", &subnet("b"), prefix(1)).await.status, 201);
    let second = azure.call("PUT", &subnet("c"), prefix(2)).await;
    assert_eq!(second.outcome(), (409, "AnotherOperationInProgress"));
    let early = azure.call("PUT", &network("networkInterfaces/n"), interface(&subnet("b"))).await;
    assert_eq!(early.body["error"]["details"][0]["code"], "ReferencedResourceNotProvisioned");
    azure.cloud.finish_operations();
    assert_eq!(
        azure.call("PUT", &subnet("c"), prefix(1)).await.outcome(),
        (400, "NetcfgSubnetRangesOverlap")
    );

    let fresh = azure.get(&id).await.body;
    for (target, header, value, status) in [
        (&id, "if-match", read["etag"].as_str().unwrap(), 412),
        (&id, "if-none-match", "*", 412),
        (&network("virtualNetworks/absent"), "if-match", "*", 412),
        (&id, "if-match", fresh["etag"].as_str().unwrap(), 200),
    ] {
        let answer = Answer::of(azure.request("PUT", target, &fresh).header(header, value)).await;
        assert_eq!(answer.unwrap().status, status, "{header}: {value}");
    }
}

#[tokio::test]
async fn a_peering_follows_its_twin() {
    let azure = Azure::start(|_| {}).await;
    let [here, there] = ["vnet", "other"].map(|name| network(&format!("virtualNetworks/{name}")));
    azure.cloud.put(&there, vnet("10.1", &[])).unwrap();
    let peering = |from| format!("{from}/virtualNetworkPeerings/p");
    let peer = |from, to| {
        azure.cloud.put(&peering(from), json!({"properties": {"remoteVirtualNetwork": {"id": to}}}))
    };
    let state = || azure.cloud.get(&peering(&here)).unwrap()["properties"]["peeringState"].clone();
    peer(&here, &there).unwrap();
    assert_eq!(state(), "Initiated");
    peer(&there, &here).unwrap();
    assert_eq!(state(), "Connected");
    azure.cloud.delete(&peering(&there)).unwrap();
    assert_eq!(state(), "Disconnected");
    assert!(
        format!("{:#}", peer(&there, &here).unwrap_err()).contains("RemotePeeringIsDisconnected")
    );
}

#[tokio::test]
async fn a_group_takes_its_members_along_unless_another_group_needs_them() {
    let azure = Azure::start(|_| {}).await;
    azure.cloud.put(&compute("virtualMachines/vm"), azure.machine("vm")).unwrap();
    azure
        .cloud
        .put(&resource_id("Lab", "Microsoft.Storage/storageAccounts/s"), located(json!({})))
        .unwrap();
    azure.cloud.put(&group_id("guest"), located(json!({}))).unwrap();
    let guest = resource_id("guest", "Microsoft.Network/networkInterfaces/n");
    azure.cloud.put(&guest, interface(&network("virtualNetworks/vnet/subnets/a"))).unwrap();

    let deletion = azure.delete(&group_id("LAB")).await;
    let late = azure.call("PUT", &network("routeTables/late"), located(json!({}))).await;
    assert_eq!(late.outcome(), (409, "ResourceGroupBeingDeleted"));
    azure.cloud.finish_operations();
    let end = azure.get(deletion.header("location").unwrap()).await;
    assert_eq!(end.outcome(), (409, "ResourceGroupDeletionBlocked"));
    assert_eq!(
        names(&azure.get(&format!("{}/resources", group_id("Lab"))).await.body["value"]),
        ["vnet"]
    );

    azure.cloud.delete(&group_id("guest")).unwrap();
    azure.cloud.delete(&group_id("Lab")).unwrap();
    assert!(azure.cloud.inventory().is_empty());
}

#[tokio::test]
async fn power_shows_only_where_azure_shows_it_and_lists_come_in_pages() {
    let azure = Azure::start(|options| options.page_size = 2).await;
    for name in ["a", "b", "c"] {
        let mut body = azure.machine(name);
        (body["properties"]["priority"], body["tags"]) = (json!("Spot"), json!({"a": "b"}));
        azure.cloud.put(&compute(&format!("virtualMachines/{name}")), body).unwrap();
    }
    azure.cloud.evict(&compute("virtualMachines/c")).unwrap();
    let all = format!("/subscriptions/{SUBSCRIPTION}/providers/Microsoft.Compute/virtualMachines");
    for list in [&all, &compute("virtualMachines")] {
        assert_eq!(azure.get(&format!("{list}?$expand=instanceView")).await.status, 400);
        assert!(azure.get(list).await.body["value"][0]["properties"]["instanceView"].is_null());
    }

    let first = azure.get(&format!("{all}?statusOnly=true")).await.body;
    assert_eq!(names(&first["value"]), ["a", "b"]);
    azure.cloud.delete(&compute("virtualMachines/a")).unwrap();
    let last = azure.get(first["nextLink"].as_str().unwrap()).await.body;
    let evicted = &last["value"][0];
    assert!(last["nextLink"].is_null() && evicted["tags"].is_null(), "{last}");
    assert!(evicted["id"].as_str().unwrap().contains("/resourceGroups/LAB/"));
    let statuses = &evicted["properties"]["instanceView"]["statuses"];
    assert_eq!(
        [&statuses[0]["code"], &statuses[1]["code"]],
        ["ProvisioningState/succeeded", "PowerState/deallocated"]
    );
}

#[tokio::test]
async fn a_vm_beyond_the_quota_is_refused_and_keeps_its_nic_reserved() {
    let azure = Azure::start(|_| {}).await;
    azure.cloud.set_core_quota(Some(3));
    let made = azure.cloud.put(&compute("virtualMachines/a"), azure.machine("a")).unwrap();
    assert!(!made.to_string().contains("unused"), "the password shows");
    let refused = azure.call("PUT", &compute("virtualMachines/b"), azure.machine("b")).await;
    assert_eq!(refused.outcome(), (409, "OperationNotAllowed"));
    assert_eq!(azure.cloud.get(&compute("disks/b")), None);
    let nic = network("networkInterfaces/b");
    assert_eq!(azure.delete(&nic).await.outcome(), (400, "NicReservedForAnotherVm"));
    let address = &azure.get(&nic).await.body["properties"]["ipConfigurations"][0];
    assert_eq!(address["properties"]["privateIPAddress"], "10.0.0.5");
}

#[tokio::test]
async fn tags_can_be_merged_and_deleted_by_themselves() {
    let azure = Azure::start(|_| {}).await;
    let id = network("virtualNetworks/vnet");
    for (operation, sent, left) in [
        ("Merge", json!({"a": "1", "b": "2"}), json!({"a": "1", "b": "2"})),
        ("Merge", json!({"A": "3"}), json!({"A": "3", "b": "2"})),
        ("Delete", json!({"a": "3", "b": "other"}), json!({"b": "2"})),
        ("Merge", json!({"a/b": "refused"}), json!({"b": "2"})),
    ] {
        let body = json!({"operation": operation, "properties": {"tags": sent}});
        azure
            .call("PATCH", &format!("{id}/providers/Microsoft.Resources/tags/default"), body)
            .await;
        assert_eq!(azure.get(&id).await.body["tags"], left);
    }
}

/// The JSON pointers of all that is inside a value.
fn pointers(value: &Value, here: &str) -> Vec<String> {
    let inside: Vec<(String, &Value)> = match value {
        Value::Object(fields) => fields.iter().map(|(key, it)| (key.clone(), it)).collect(),
        Value::Array(entries) => {
            entries.iter().enumerate().map(|(n, it)| (n.to_string(), it)).collect()
        }
        _ => Vec::new(),
    };
    let deeper = inside.into_iter().flat_map(|(step, it)| pointers(it, &format!("{here}/{step}")));
    deeper.chain([here.to_owned()]).collect()
}

#[tokio::test]
async fn a_body_of_the_wrong_shape_is_taken_or_refused_without_a_trace() {
    let azure = Azure::start(|_| {}).await;
    let subnet = network("virtualNetworks/vnet/subnets/a");
    let mut refusals = 0;
    for (id, good) in [
        (network("virtualNetworks/new"), vnet("10.9", &["a"])),
        (network("networkInterfaces/new"), interface(&subnet)),
        (compute("virtualMachines/new"), azure.machine("new-nic")),
    ] {
        for pointer in pointers(&good, "") {
            for wrong in [json!(null), json!("é"), json!(-1), json!([[]]), json!({"id": 7})] {
                let (mut body, before) = (good.clone(), azure.cloud.inventory());
                *body.pointer_mut(&pointer).unwrap() = wrong;
                if azure.cloud.put(&id, body).is_ok() {
                    azure.cloud.delete(&id).unwrap();
                    let disks = azure.cloud.inventory();
                    disks.difference(&before).for_each(|disk| azure.cloud.delete(disk).unwrap());
                } else {
                    assert_eq!(azure.cloud.inventory(), before, "{pointer}");
                    refusals += 1;
                }
            }
        }
    }
    assert!(refusals > 100, "{refusals}");
}

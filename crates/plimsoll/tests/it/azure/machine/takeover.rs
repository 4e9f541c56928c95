//! Machines that CAPZ made, machines that were moved, and VMs that are someone else's.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use kube::api::Patch;
use plimsoll_lab::azure::{LOCATION, SUBSCRIPTION};

use super::*;
use crate::azure::harness::{BY_PREDECESSOR, SIZE, merged};

const OWNED: &str = "sigs.k8s.io_cluster-api-provider-azure_cluster_demo";
const ROLE: &str = "0b5c8a3e-7f21-4c55-9d0e-3a6f1b2c4d5e";

/// Makes a VM, its disk and its interface as another program would, and gives the VM.
fn make_vm(world: &World, name: &str, tags: Value) -> Value {
    let interface = resource_id("demo", &format!("Microsoft.Network/networkInterfaces/{name}-nic"));
    let subnet =
        resource_id("demo", "Microsoft.Network/virtualNetworks/demo-vnet/subnets/demo-node-subnet");
    let configuration =
        json!({"name": "pipConfig", "properties": {"primary": true, "subnet": {"id": subnet}}});
    let body = |properties| json!({"location": LOCATION, "tags": tags, "properties": properties});
    world.simulator().put(&interface, body(json!({"ipConfigurations": [configuration]}))).unwrap();
    let vm = body(json!({
        "hardwareProfile": {"vmSize": SIZE},
        "storageProfile": {
            "imageReference": {"publisher": "p", "offer": "o", "sku": "s", "version": "1.0.0"},
            "osDisk": {"name": format!("{name}_OSDisk"), "createOption": "FromImage"},
        },
        "osProfile": {"computerName": name, "adminUsername": "capi", "adminPassword": "Unused-Passw0rd", "customData": STANDARD.encode("a")},
        "networkProfile": {"networkInterfaces": [{"id": interface}]},
    }));
    world
        .simulator()
        .put(&vm_id(name), merged(vm, json!({"identity": {"type": "SystemAssigned"}})))
        .unwrap()
}

#[tokio::test]
async fn os_4_capzs_machines_are_adopted_without_a_write_and_removed_in_full() {
    let world = with_cluster(World::builder()).await;
    world.operator.stop().await;
    let tags = json!({OWNED: "owned", "kubernetes.io_cluster_demo": "owned"});
    let principal = make_vm(&world, "kept", tags.clone())["identity"]["principalId"].clone();
    let authorization = format!("/subscriptions/{SUBSCRIPTION}/providers/Microsoft.Authorization");
    let contributor =
        format!("{authorization}/roleDefinitions/b24988ac-6180-42a0-ab88-20f7382dd24c");
    let role = json!({"properties": {"principalId": principal, "principalType": "ServicePrincipal", "roleDefinitionId": contributor}});
    world.simulator().put(&format!("{authorization}/roleAssignments/{ROLE}"), role).unwrap();
    make_vm(&world, "doomed", tags);

    let metadata = json!({"metadata": {
        "finalizers": ["azuremachine.infrastructure.cluster.x-k8s.io"],
        "labels": {BY_PREDECESSOR: "true"},
        "annotations": {"clusterctl.cluster.x-k8s.io/block-move": "true"},
    }});
    let with_role =
        json!({"identity": "SystemAssigned", "systemAssignedIdentityRole": {"name": ROLE}});
    for (name, changes) in [("kept", with_role), ("doomed", json!({}))] {
        let provider_id = json!({"providerID": format!("azure://{}", vm_id(name))});
        worker(&world, name, merged(changes, provider_id)).await.patch(metadata.clone()).await;
    }
    let machine = world.object(Kind::AzureMachine, "kept");
    let url = format!(
        "{}/subscriptions/{SUBSCRIPTION}/providers/Microsoft.Compute/locations/eastus/operations/1",
        world.simulator().url()
    );
    let token = json!({"asyncURL": url, "origURL": format!("{}{}", world.simulator().url(), vm_id("kept")), "method": "PUT"});
    let operation = |name, data| json!({"type": "PUT", "serviceName": "virtualmachine", "name": name, "data": data});
    let stale = |kind| json!({"type": kind, "status": "True", "lastTransitionTime": "2026-01-01T00:00:00Z"});
    let status = json!({
        "ready": true, "failureReason": "CreateError",
        "conditions": (["Ready", "VMRunning", "BootstrapSucceeded", "AvailabilitySetReady"].map(stale)),
        "longRunningOperationStates": [operation("kept", URL_SAFE.encode(json!({"token": token}).to_string())), operation("other", "?".into())],
    });
    machine
        .api
        .patch_status("kept", &Default::default(), &Patch::Merge(json!({"status": status})))
        .await
        .unwrap();
    world
        .object(Kind::AzureMachine, "doomed")
        .until("it has its owner", |it| it.at("metadata.ownerReferences").is_array())
        .await;
    world.object(Kind::Machine, "doomed").delete().await;
    world
        .object(Kind::AzureMachine, "doomed")
        .until("it is being deleted", |it| it.at("metadata.deletionTimestamp").is_string())
        .await;

    world.as_planned(&world.plan(&[]).await, world.operator.start()).await;
    let adopted = machine.ready().await;
    assert!(operations(&adopted).is_empty() && adopted.at("status.failureReason").is_null());
    assert_eq!(
        (adopted.condition("BootstrapSucceeded"), adopted.condition("AvailabilitySetReady")),
        (None, None)
    );
    assert_eq!(
        adopted.at("metadata.annotations").get("clusterctl.cluster.x-k8s.io/block-move"),
        None
    );
    assert_eq!(adopted.at("status.addresses.1.type"), "InternalIP");
    world.object(Kind::Machine, "doomed").gone().await;
    assert!(
        world.cloud.writes().iter().all(|it| it.method == "DELETE" && it.path.contains("doomed"))
    );
    world.planned_deletion(Kind::Machine, "kept").await;
    world.cloud.assert_as_before().await;
}

#[tokio::test]
async fn a_copy_of_an_adopted_machine_gets_no_hold_on_its_vm() {
    let world = with_cluster(World::builder()).await;
    make_vm(&world, "first", json!({OWNED: "owned", "kubernetes.io_cluster_demo": "owned"}));
    let spec = json!({"providerID": format!("azure://{}", vm_id("first"))});
    worker(&world, "first", spec.clone()).await.ready().await;
    world.simulator().clear_calls();
    let copy = worker(&world, "copy", spec).await;
    until_says(&copy, DEGRADED, "is not ours").await;
    let finalizers = ["azuremachine.infrastructure.cluster.x-k8s.io"];
    copy.patch(json!({"metadata": {"finalizers": finalizers}})).await;
    world.delete_machine("copy").await;
    assert!(world.cloud.writes().is_empty());
}

#[tokio::test]
async fn p_11_a_namesake_that_is_not_ours_is_neither_adopted_nor_deleted() {
    let world = with_cluster(World::builder()).await;
    make_vm(&world, "untagged", json!({}));
    make_vm(&world, "twin", json!({OWNED: "owned", "plimsoll_owner": "elsewhere/demo/twin"}));
    world.cloud.remember().await;
    let claimed = json!({"providerID": format!("azure://{}", vm_id("twin"))});
    let astray = json!({"providerID": format!("azure://{}", vm_id("untagged").replace("/demo/", "/other/"))});
    for (name, changes, phrase) in [
        ("untagged", json!({}), "is not ours"),
        ("twin", claimed, "is not ours"),
        ("astray", astray, "is not the id of a VM in"),
    ] {
        let machine = worker(&world, name, changes).await;
        until_says(&machine, DEGRADED, phrase).await;
        // As if it had been claimed before the namesake appeared.
        machine.patch(json!({"metadata": {"finalizers": ["azuremachine.infrastructure.cluster.x-k8s.io"]}})).await;
        world.delete_machine(name).await;
    }
    assert!(world.cloud.writes().is_empty());
}

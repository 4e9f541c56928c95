//! What no recording shows of scale sets, as Microsoft's documentation has it.

use plimsoll_lab::azure::{Effect, Fault};
use serde_json::{Value, json};

use super::{Azure, compute, located, network};

const INSTANCES: &str = "Microsoft.Compute/virtualMachineScaleSets/virtualMachines";

fn scale_set(mode: &str, capacity: u32) -> Value {
    let subnet = json!({"subnet": {"id": network("virtualNetworks/vnet/subnets/a")}});
    let interface =
        json!({"primary": true, "ipConfigurations": [{"name": "a", "properties": subnet}]});
    let mut set = located(json!({
        "orchestrationMode": mode, "platformFaultDomainCount": 1, "upgradePolicy": {"mode": "Manual"},
        "virtualMachineProfile": {
            "osProfile": {"computerNamePrefix": "a", "adminUsername": "capi", "adminPassword": "unused"},
            "storageProfile": {"imageReference": {"id": "/image"}},
            "networkProfile": {
                "networkApiVersion": "2020-11-01",
                "networkInterfaceConfigurations": [{"name": "nic", "properties": interface}],
            },
        },
    }));
    set["sku"] = json!({"name": "Standard_D2s_v3", "capacity": capacity});
    set
}

#[tokio::test]
async fn the_capacity_and_the_instances_follow_each_other() {
    for (mode, members) in
        [("Uniform", INSTANCES), ("Flexible", "Microsoft.Compute/virtualMachines")]
    {
        let (azure, set) = (Azure::start(|_| {}).await, compute("virtualMachineScaleSets/a"));
        let (cloud, before) = (&azure.cloud, azure.cloud.inventory());
        cloud.put(&set, scale_set(mode, 3)).unwrap();
        let first = cloud.list(members).remove(0);
        cloud.delete(first["id"].as_str().unwrap()).unwrap();
        assert_eq!(cloud.get(&set).unwrap()["sku"]["capacity"], 2, "{mode}");
        for capacity in [4, 1] {
            cloud.edit(&set, |it| it["sku"]["capacity"] = json!(capacity)).unwrap();
            assert_eq!(cloud.list(members).len(), capacity, "{mode}");
            assert!(
                cloud.list(members).iter().all(|it| it["id"] != first["id"]),
                "an id was reused"
            );
        }
        assert!(cloud.delete(&network("virtualNetworks/vnet")).is_err(), "its subnet is in use");
        cloud.delete(&set).unwrap();
        assert_eq!(cloud.inventory(), before, "{mode}");
    }
}

#[tokio::test]
async fn a_failed_growth_marks_only_its_own_instances() {
    let (azure, set) = (Azure::start(|_| {}).await, compute("virtualMachineScaleSets/a"));
    let states = || {
        let state = |it: &Value| it["properties"]["provisioningState"].clone();
        Value::from_iter(azure.cloud.list(INSTANCES).iter().map(state))
    };
    azure.cloud.put(&set, scale_set("Uniform", 1)).unwrap();
    for (capacity, code) in [(2, "VMExtensionProvisioningError"), (3, "AllocationFailed")] {
        let failure = Effect::FailOperation { code, message: "No." };
        azure.cloud.inject(Fault::new("PUT", "*", failure).times(1));
        assert_eq!(azure.call("PUT", &set, scale_set("Uniform", capacity)).await.status, 200);
        azure.cloud.finish_operations();
    }
    assert_eq!(states(), json!(["Succeeded", "Failed", "Failed"]));
    azure.cloud.edit(&set, |_| {}).unwrap();
    assert_eq!(states(), json!(["Succeeded", "Failed", "Succeeded"]));

    azure.cloud.set_core_quota(Some(8));
    let refusal = azure.call("PUT", &set, scale_set("Uniform", 5)).await;
    assert_eq!(refusal.outcome(), (409, "OperationNotAllowed"));
    assert_eq!(azure.cloud.list(INSTANCES).len(), 3);
}

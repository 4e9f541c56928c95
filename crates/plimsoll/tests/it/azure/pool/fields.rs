//! What a pool's fields become in Azure.

use super::*;

#[tokio::test]
async fn each_field_reaches_the_scale_set() {
    let stage = Stage::of(builder()).await;
    let identity =
        resource_id(&stage.name, "Microsoft.ManagedIdentity/userAssignedIdentities/node");
    stage.simulator().put(&identity, json!({"location": stage.facts.location})).unwrap();
    stage.cloud.remember().await;
    let subnet = |role| format!("{}-{role}-subnet", stage.name);
    let uefi = json!({"secureBootEnabled": true, "vTpmEnabled": true});
    let spec = json!({
        "identity": "UserAssigned", "userAssignedIdentities": [{"providerID": identity}],
        "zoneBalance": true, "platformFaultDomainCount": 1,
        "template": {
            "image": image("1.0.0"),
            "terminateNotificationTimeout": 7,
            "spotVMOptions": {"maxPrice": "0.5", "evictionPolicy": "Delete"},
            "securityProfile": {"securityType": "TrustedLaunch", "uefiSettings": uefi},
            "dataDisks": [{"nameSuffix": "data", "diskSizeGB": 8}],
            "diagnostics": {"boot": {"storageAccountType": "Disabled"}},
            "vmExtensions": [{"name": "agent", "publisher": "p", "version": "1.0"}],
            "networkInterfaces": [
                {"subnetName": subnet("node"), "privateIPConfigs": 2},
                {"subnetName": subnet("controlplane"), "acceleratedNetworking": false},
            ],
        },
    });
    let zones = |zones: &[&str]| json!({"spec": {"failureDomains": zones}});
    let pool = stage.pool(&stage.name, POOL, 1, spec, zones(&["1", "2"])).await;
    settled_with(&stage, &pool, 1).await;
    scale(&stage, &pool, 2).await;
    settled_with(&stage, &pool, 2).await;

    let set = stage.set();
    let identities = set["identity"]["userAssignedIdentities"].as_object().unwrap();
    assert!(identities.keys().any(|it| it.eq_ignore_ascii_case(&identity)), "{identities:?}");
    assert_eq!(set["properties"]["zoneBalance"], true);
    assert_eq!(set["properties"]["platformFaultDomainCount"], 1);
    let interface = |at| format!("networkProfile/networkInterfaceConfigurations/{at}/properties");
    for (path, value) in [
        ("scheduledEventsProfile/terminateNotificationProfile/notBeforeTimeout", json!("PT7M")),
        ("priority", json!("Spot")),
        ("evictionPolicy", json!("Delete")),
        ("billingProfile/maxPrice", json!(0.5)),
        ("securityProfile/uefiSettings", uefi),
        ("storageProfile/dataDisks/0/diskSizeGB", json!(8)),
        ("diagnosticsProfile/bootDiagnostics/enabled", json!(false)),
        ("extensionProfile/extensions/0/name", json!("agent")),
        (&format!("{}/ipConfigurations/1/name", interface(0)), json!("ipConfig1")),
        (&format!("{}/enableAcceleratedNetworking", interface(1)), json!(false)),
    ] {
        assert_eq!(set.pointer(&format!("{PROFILE}/{path}")), Some(&value), "{path}");
    }

    let owner = stage.object(Kind::MachinePool, POOL);
    owner.patch(zones(&["1", "2", "3"])).await;
    eventually("a third zone", async || stage.set()["zones"] == json!(["1", "2", "3"])).await;
    owner.patch(json!({"spec": {"template": {"spec": {"version": "v1.34.0"}}}})).await;
    let says_so = |it: &Version| it.message("ScaleSetModelUpdated").contains("its image runs");
    assert_ne!(pool.until("the image decides", says_so).await.at("status.version"), "v1.34.0");
    assert_eq!(settled_with(&stage, &pool, 2).await, ["0", "1"]);
    stage.delete_pool_and_find_nothing_left().await;
}

use serde_json::Value;

use super::*;
use crate::cloud::{Sku, covers};

const GALLERIES: &str = "/subscriptions/x/resourceGroups/y/providers/Microsoft.Compute/galleries";

fn size(capabilities: &[(&str, &str)]) -> Sku {
    let capabilities: Vec<_> =
        capabilities.iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
    Sku::of(&json!({"capabilities": capabilities}))
}

fn able() -> Sku {
    let flags = [
        "EphemeralOSDiskSupported",
        "EncryptionAtHostSupported",
        "UltraSSDAvailable",
        "ConfidentialComputingType",
    ];
    size(&flags.map(|name| (name, "True")))
}

/// Runs `look` on the machine `node` of a small cluster, with these changes to their specs.
fn with_site<T>(
    machine: Value,
    cluster: Value,
    is_control_plane: bool,
    look: impl FnOnce(&Site<'_>) -> T,
) -> T {
    let mut spec = json!({"vmSize": "Big", "osDisk": {"osType": "Linux"}, "sshPublicKey": "a2V5", "networkInterfaces": [{}]});
    json_patch::merge(&mut spec, &machine);
    let balancer = json!({"name": "api", "backendPool": {"name": "pool"}, "frontendIPs": [{"name": "f", "publicIP": {"name": "ip"}}]});
    let subnets = json!([{"name": "all", "role": "cluster"}]);
    let network = json!({"vnet": {"name": "net", "resourceGroup": "nets"}, "subnets": subnets, "apiServerLB": balancer});
    let mut usual = json!({"location": "eastus", "resourceGroup": "Demo", "networkSpec": network});
    json_patch::merge(&mut usual, &cluster);
    let (spec, cluster) =
        (serde_json::from_value(spec).unwrap(), serde_json::from_value(usual).unwrap());
    look(&Site::new(("ns", "node", &spec), ("demo", &cluster), "s", is_control_plane))
}

fn body(machine: Value, size: &Sku, boot: Boot<'_>) -> Result<Value, Failure> {
    let order = Order { size, zone: None, availability_set: None, boot, bootstrap_data: b"data" };
    with_site(machine, json!({}), false, |site| site.vm_body(&order))
}

fn at_version(version: &str) -> Boot<'_> {
    Boot { version: Some(version), ..Boot::default() }
}

#[test]
fn every_image_source_has_its_reference_and_plan() {
    let named = json!({"publisher": "p", "offer": "o", "sku": "k", "version": "1"});
    let gallery = json!({"gallery": "g", "name": "n", "version": "1"});
    let plus = |base: &Value, more: Value| {
        let mut sum = base.clone();
        json_patch::merge(&mut sum, &more);
        sum
    };
    let own = plus(&gallery, json!({"subscriptionID": "x", "resourceGroup": "y"}));
    let (by_id, plan) = (
        json!({"id": format!("{GALLERIES}/g/images/n/versions/1")}),
        json!({"publisher": "p", "product": "o", "name": "k"}),
    );
    let community = json!({"communityGalleryImageId": "/CommunityGalleries/g/Images/n/Versions/1"});
    for (image, reference, plan) in [
        (json!({"id": "/any"}), &json!({"id": "/any"}), &Value::Null),
        (json!({"marketplace": named}), &named, &Value::Null),
        (json!({"marketplace": plus(&named, json!({"thirdPartyImage": true}))}), &named, &plan),
        (json!({"sharedGallery": own}), &by_id, &Value::Null),
        (json!({"sharedGallery": plus(&own, named.clone())}), &by_id, &plan),
        (json!({"computeGallery": own}), &by_id, &Value::Null),
        (json!({"computeGallery": plus(&gallery, json!({"plan": named}))}), &community, &plan),
    ] {
        let body = body(json!({"image": image}), &able(), Boot::default()).unwrap();
        assert_eq!(
            (&body["properties"]["storageProfile"]["imageReference"], &body["plan"]),
            (reference, plan),
            "{image}"
        );
    }
}

#[test]
fn the_default_image_follows_the_system_and_the_version() {
    let server =
        |windows_server| Boot { windows_server: Some(windows_server), ..at_version("v1.33.1") };
    for (system, boot, expected) in [
        ("Linux", at_version("v1.33.1"), "/Images/capi-ubun2-2404/Versions/1.33.1"),
        ("Linux", at_version("v1.28.10"), "128.10.20240517"),
        ("Linux", Boot::default(), "has no version"),
        ("Windows", at_version("v1.33.1"), "/Images/capi-win-2022-containerd/Versions/1.33.1"),
        ("Windows", at_version("v1.28.10"), "128.10.20240515"),
        ("Windows", server("windows-2019"), "capi-win-2019-containerd"),
        ("Windows", server("2019"), "windowsServerVersion must look like"),
    ] {
        let body = format!("{:?}", body(json!({"osDisk": {"osType": system}}), &able(), boot));
        assert!(body.contains(expected), "{body} lacks {expected}");
    }
}

#[test]
fn a_size_that_lacks_what_the_spec_needs_is_refused_by_name() {
    let (feeble, boot) = (size(&[("TrustedLaunchDisabled", "True")]), at_version("v1.33.1"));
    let ultra = json!([{"nameSuffix": "a", "lun": 0, "managedDisk": {"storageAccountType": "UltraSSD_LRS"}}]);
    for (machine, lack) in [
        (json!({"osDisk": {"diffDiskSettings": {"option": "Local"}}}), "ephemeral OS disks"),
        (json!({"dataDisks": ultra}), "Ultra disks in this zone"),
        (json!({"securityProfile": {"encryptionAtHost": true}}), "encryption at host"),
        (json!({"securityProfile": {"securityType": "TrustedLaunch"}}), "trusted launch"),
        (json!({"securityProfile": {"securityType": "ConfidentialVM"}}), "confidential computing"),
    ] {
        assert_eq!(
            body(machine.clone(), &feeble, boot),
            Err(invalid(format!("VM size Big lacks {lack}")))
        );
        body(machine, &able(), boot).unwrap();
    }
    assert!(body(json!({}), &size(&[("vCPUs", "1")]), boot).is_err());
    assert!(body(json!({}), &size(&[("MemoryGB", "1.75")]), boot).is_err());
}

#[test]
fn placement_and_protection_reach_the_request() {
    let security = json!({"securityType": "ConfidentialVM", "uefiSettings": {"vTpmEnabled": true}});
    let disk = json!({"securityProfile": {"securityEncryptionType": "VMGuestStateOnly"}, "diskEncryptionSet": {"id": "/set"}});
    let machine = json!({
        "securityProfile": security,
        "osDisk": {"osType": "Windows", "managedDisk": disk},
        "spotVMOptions": {"maxPrice": "250m", "evictionPolicy": "Delete"},
        "capacityReservationGroupID": "/reservation",
        "virtualMachineScaleSetID": "/flexible",
        "diagnostics": {"boot": {"storageAccountType": "UserManaged", "userManaged": {"storageAccountURI": "https://logs"}}},
    });
    let [first, second] =
        [(); 2].map(|()| body(machine.clone(), &able(), at_version("v1.33.1")).unwrap());
    let wanted = json!({
        "securityProfile": security,
        "storageProfile": {"osDisk": {"name": "node_OSDisk", "managedDisk": disk}},
        "priority": "Spot", "evictionPolicy": "Delete", "billingProfile": {"maxPrice": 0.25},
        "capacityReservation": {"capacityReservationGroup": {"id": "/reservation"}},
        "virtualMachineScaleSet": {"id": "/flexible"},
        "diagnosticsProfile": {"bootDiagnostics": {"enabled": true, "storageUri": "https://logs"}},
        "osProfile": {"adminUsername": "capi", "customData": "ZGF0YQ=="},
    });
    assert!(covers(&first["properties"], &wanted), "{first:#}");
    assert_ne!(
        first["properties"]["osProfile"]["adminPassword"],
        second["properties"]["osProfile"]["adminPassword"]
    );
}

#[test]
fn az_3_the_first_interface_joins_the_pools_of_its_role() {
    let outbound = json!({"name": "out", "backendPool": {"name": "pool"}});
    let nodes = json!({"nodeOutboundLB": outbound});
    let gateway = |gateway: Value| json!({"nodeOutboundLB": outbound, "subnets": [{"name": "all", "role": "node", "natGateway": gateway}]});
    let private = json!({"apiServerLB": {"type": "Internal"}, "controlPlaneOutboundLB": outbound});
    let twin = json!({"apiServerLB": {"frontendIPs": [{"publicIP": {"name": "ip"}}, {"privateIP": "10.0.0.100"}]}});
    for (is_control_plane, machine, network, expected) in [
        (false, json!({}), json!({}), ""),
        (false, json!({}), nodes.clone(), "out"),
        (false, json!({"allocatePublicIP": true}), nodes.clone(), ""),
        (false, json!({}), gateway(json!({"name": "gw", "id": "/gw"})), ""),
        // A gateway that was defaulted into a brought network, and that no subnet has.
        (false, json!({}), gateway(json!({"name": "gw"})), "out"),
        (true, json!({}), nodes, "api"),
        (true, json!({}), private, "api out"),
        (true, json!({}), twin, "api api-internal"),
    ] {
        let body = with_site(machine, json!({"networkSpec": network}), is_control_plane, |site| {
            site.interface_body(0, "nic", false)
        })
        .unwrap();
        let pools = body["properties"]["ipConfigurations"][0]["properties"]["loadBalancerBackendAddressPools"].as_array().unwrap();
        let balancers: Vec<_> = pools
            .iter()
            .map(|pool| pool["id"].as_str().unwrap().rsplit('/').nth(2).unwrap())
            .collect();
        assert_eq!(balancers.join(" "), expected, "{network}");
    }
}

#[test]
fn a_subnet_is_chosen_only_if_there_is_no_doubt() {
    let chosen = |roles: &[&str]| {
        let subnets: Vec<_> = roles
            .iter()
            .zip(["a", "b"])
            .map(|(role, name)| json!({"name": name, "role": role}))
            .collect();
        let cluster = json!({"networkSpec": {"subnets": subnets}});
        with_site(json!({}), cluster, false, |site| {
            site.subnet_of(&site.spec.network_interfaces[0]).ok().map(String::from)
        })
    };
    assert_eq!(chosen(&["cluster", "node"]).as_deref(), Some("b"));
    assert_eq!(chosen(&["cluster", "control-plane"]).as_deref(), Some("a"));
    assert_eq!((chosen(&["node", "node"]), chosen(&["control-plane"])), (None, None));
}

#[test]
fn a_provider_id_must_lie_in_the_clusters_group() {
    let id = with_site(json!({}), json!({}), false, |site| site.provider_id());
    assert_eq!(
        id,
        "azure:///subscriptions/s/resourceGroups/demo/providers/Microsoft.Compute/virtualMachines/node"
    );
    let is_accepted = |id: &str| {
        with_site(json!({"providerID": id}), json!({}), false, |site| {
            site.check_provider_id().is_ok()
        })
    };
    assert!(
        is_accepted(&id) && !is_accepted(&id.replace("/demo/", "/other/")) && !is_accepted("node")
    );
}

#[test]
fn identities_are_compared_without_case() {
    let machine = json!({"identity": "UserAssigned", "userAssignedIdentities": [{"providerID": "azure:///subscriptions/s/a/Nodes"}]});
    let is_attached = |id: &str| {
        with_site(machine.clone(), json!({}), false, |site| {
            missing_identities(
                site,
                &Found::new(
                    site.vm.clone(),
                    json!({"identity": {"userAssignedIdentities": {id: {}}}}),
                ),
            )
            .is_ok()
        })
    };
    assert!(is_attached("/subscriptions/S/A/nodes") && !is_attached("/subscriptions/s/a/other"));
}

//! What is filled in, and what is left alone.

use serde_json::json;

use super::*;

fn network(patch: &str) -> Value {
    created(CLUSTER, &format!("networkSpec: {{{patch}}}"))["spec"]["networkSpec"].clone()
}

#[test]
fn a_bare_cluster_gets_the_names_that_capz_gives() {
    let spec = &created(CLUSTER, "")["spec"];
    assert_eq!(spec["resourceGroup"], "demo");
    assert_eq!(spec["azureEnvironment"], "AzurePublicCloud");
    let expected = yaml(
        "
vnet: {name: demo-vnet, resourceGroup: demo, cidrBlocks: [10.0.0.0/8]}
subnets:
- {name: demo-controlplane-subnet, role: control-plane, cidrBlocks: [10.0.0.0/16],
   securityGroup: {name: demo-controlplane-nsg}, routeTable: {name: demo-node-routetable}}
- {name: demo-node-subnet, role: node, cidrBlocks: [10.1.0.0/16],
   securityGroup: {name: demo-node-nsg}, routeTable: {name: demo-node-routetable},
   natGateway: {name: demo-node-natgw, ip: {name: pip-demo-node-natgw}}}
apiServerLB:
  {name: demo-public-lb, type: Public, sku: Standard, idleTimeoutInMinutes: 4,
   backendPool: {name: demo-public-lb-backendPool},
   frontendIPs: [{name: demo-public-lb-frontEnd, publicIP: {name: pip-demo-apiserver}}]}",
    );
    assert_eq!(spec["networkSpec"], expected);
}

#[test]
fn each_shape_of_network_gets_its_own() {
    let two = "subnets: [{role: node}, {role: node, name: b}]";
    let shared = "subnets: [{role: cluster}]";
    let ipv6 = "vnet: {cidrBlocks: [10.0.0.0/8, 'fd00::/48']},
                subnets: [{role: node, cidrBlocks: [10.1.0.0/16, 'fd00::/64']}]";
    let private = "apiServerLB: {type: Internal},
                   controlPlaneOutboundLB: {name: out, type: Internal, frontendIPsCount: 2}";
    for (patch, path, value) in [
        (two, "/subnets/0/name", json!("demo-node-subnet-1")),
        (two, "/subnets/1/cidrBlocks", json!(["10.2.0.0/16"])),
        (two, "/subnets/1/natGateway/ip/name", json!("pip-demo-node-natgw-2")),
        (shared, "/subnets/0/natGateway/name", json!("demo-natgw")),
        (shared, "/subnets/0/securityGroup/name", json!("demo-nsg")),
        (shared, "/subnets/1", Value::Null),
        ("subnets: [{role: node, id: x}]", "/subnets/0/natGateway", Value::Null),
        (ipv6, "/subnets/0/natGateway", Value::Null),
        (ipv6, "/nodeOutboundLB/frontendIPs/0/publicIP/name", json!("pip-demo-node-outbound")),
        (ipv6, "/nodeOutboundLB/backendPool/name", json!("demo-outboundBackendPool")),
        (private, "/apiServerLB/name", json!("demo-internal-lb")),
        (private, "/apiServerLB/frontendIPs/0/privateIP", json!("10.0.0.100")),
        (private, "/controlPlaneOutboundLB/type", json!("Public")),
        (private, "/controlPlaneOutboundLB/frontendIPs/1/name", json!("out-frontEnd-2")),
        (
            private,
            "/controlPlaneOutboundLB/backendPool/name",
            json!("demo-outbound-lb-outboundBackendPool"),
        ),
        (
            "vnet: {peerings: [{remoteVnetName: a}]}",
            "/vnet/peerings/0/resourceGroup",
            json!("demo"),
        ),
    ] {
        assert_eq!(network(patch).pointer(path).unwrap_or(&Value::Null), &value, "{patch}: {path}");
    }
}

#[test]
fn a_bastion_a_twin_and_a_foreign_control_plane_get_theirs() {
    let expected = yaml(
        "{name: demo-azure-bastion, publicIP: {name: demo-azure-bastion-pip},
          subnet: {name: AzureBastionSubnet, role: bastion, cidrBlocks: [10.255.255.224/27]}}",
    );
    let cluster = created(CLUSTER, "bastionSpec: {azureBastion: {}}");
    assert_eq!(cluster["spec"]["bastionSpec"]["azureBastion"], expected);

    let gated = admit(Review::create(sample(CLUSTER, "")), &["APIServerILB"]).unwrap();
    assert_eq!(
        gated["spec"]["networkSpec"]["apiServerLB"]["frontendIPs"][1],
        yaml("{name: demo-public-lb-frontEnd-internal-ip, privateIP: 10.0.0.100}")
    );

    let hosted = created(CLUSTER, "controlPlaneEnabled: false, networkSpec: {apiServerLB: {}}");
    assert_eq!(hosted["spec"]["networkSpec"]["apiServerLB"], Value::Null);
    assert_eq!(hosted["spec"]["networkSpec"]["subnets"].as_array().unwrap().len(), 1);
}

#[test]
fn only_what_is_added_is_patched() {
    let mut sent = created(CLUSTER, "");
    sent["spec"]["bastionSpec"] = json!({});
    sent["spec"]["networkSpec"]["subnets"][0]["natGateway"] = yaml("{name: '', ip: {name: ''}}");
    assert_eq!(admit(Review::create(sent.clone()), &[]).unwrap(), sent);
}

#[test]
fn az_3_a_stored_cluster_gains_no_newer_default() {
    let mut stored = created(CLUSTER, "networkSpec: {nodeOutboundLB: {}}");
    let subnets = &mut stored["spec"]["networkSpec"]["subnets"];
    subnets[0].as_object_mut().unwrap().remove("routeTable");
    subnets[1].as_object_mut().unwrap().remove("natGateway");
    let changed = edited(&stored, "additionalTags: {a: b}");
    let review = Review::update(stored.clone(), changed.clone());
    assert_eq!(admit(review, &["APIServerILB"]).unwrap(), changed);

    // The same holds when the first manifest replaces it.
    let manifest = sample(CLUSTER, "networkSpec: {nodeOutboundLB: {}}");
    assert_eq!(admit(Review::update(stored.clone(), manifest), &[]).unwrap(), stored);
}

#[test]
fn a_manifest_that_is_applied_again_loses_nothing_that_was_filled_in() {
    let manifest = sample(CLUSTER, "networkSpec: {subnets: [{name: b, role: node}]}");
    let mut stored = admit(Review::create(manifest.clone()), &[]).unwrap();
    stored["spec"]["controlPlaneEndpoint"] = yaml("{host: a.example, port: 6443}");
    stored["spec"]["networkSpec"]["subnets"][0]["id"] = json!("b");
    stored["spec"]["networkSpec"]["subnets"][0]["cidrBlocks"] = json!(["10.9.0.0/24"]);
    assert_eq!(admit(Review::update(stored.clone(), manifest), &[]).unwrap(), stored);

    for kind in [MACHINE, MACHINE_TEMPLATE] {
        let manifest = sample(kind, "identity: SystemAssigned");
        let stored = admit(Review::create(manifest.clone()), &[]).unwrap();
        assert_eq!(admit(Review::update(stored.clone(), manifest), &[]).unwrap(), stored);
    }
}

#[test]
fn an_object_stored_without_defaults_gets_them_with_its_next_edit() {
    let cluster = update(&sample(CLUSTER, ""), "additionalTags: {a: b}").unwrap();
    assert_eq!(cluster, created(CLUSTER, "additionalTags: {a: b}"));
    let machine = update(&sample(MACHINE, "identity: SystemAssigned"), "additionalTags: {a: b}");
    assert_eq!(machine.unwrap()["spec"]["networkInterfaces"], yaml("[{privateIPConfigs: 1}]"));
}

#[test]
fn a_machine_gets_its_defaults_without_a_cluster() {
    let machine = created(
        MACHINE,
        "identity: SystemAssigned, subnetName: a, acceleratedNetworking: false, spotVMOptions: {},
         dataDisks: [{nameSuffix: a, diskSizeGB: 4}, {nameSuffix: b, diskSizeGB: 4, lun: 0},
                     {nameSuffix: c, diskSizeGB: 4, managedDisk: {storageAccountType: UltraSSD_LRS}}]",
    );
    let spec = &machine["spec"];
    let interfaces = yaml("[{subnetName: a, acceleratedNetworking: false, privateIPConfigs: 1}]");
    assert_eq!(spec["networkInterfaces"], interfaces);
    assert!(spec["subnetName"].is_null() && spec["acceleratedNetworking"].is_null());
    let disks = spec["dataDisks"].as_array().unwrap().iter();
    let disks: Vec<_> = disks.map(|disk| json!([disk["lun"], disk["cachingType"]])).collect();
    assert_eq!(json!(disks), json!([[1, "ReadWrite"], [0, "ReadWrite"], [2, "None"]]));
    assert_eq!(spec["spotVMOptions"]["evictionPolicy"], "Deallocate");
    assert_eq!(spec["diagnostics"], yaml("boot: {storageAccountType: Managed}"));
    let role = spec["systemAssignedIdentityRole"]["name"].as_str().unwrap();
    uuid::Uuid::try_parse(role).unwrap();

    let ephemeral =
        created(MACHINE, "spotVMOptions: {}, osDisk: {diffDiskSettings: {option: Local}}");
    assert_eq!(ephemeral["spec"]["spotVMOptions"]["evictionPolicy"], "Delete");
    assert_ne!(ephemeral["spec"]["sshPublicKey"], spec["sshPublicKey"]);
}

#[test]
fn templates_get_no_names() {
    let template = created(CLUSTER_TEMPLATE, "networkSpec: {subnets: [{name: a, role: node}]}");
    let expected = yaml(
        "{vnet: {cidrBlocks: [10.0.0.0/8]}, subnets: [{name: a, role: node, cidrBlocks: [10.1.0.0/16]}],
          apiServerLB: {type: Public, sku: Standard, idleTimeoutInMinutes: 4}}",
    );
    assert_eq!(template["spec"]["template"]["spec"]["networkSpec"], expected);
    let template = created(MACHINE_TEMPLATE, "identity: SystemAssigned");
    let fields: Vec<_> = template["spec"]["template"]["spec"].as_object().unwrap().keys().collect();
    assert_eq!(fields.len(), 5, "{fields:?}");
}

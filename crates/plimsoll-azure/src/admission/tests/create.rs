//! Specs that can never work.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;

fn create(kind: &str, patch: &str) -> Result<Value, Vec<String>> {
    admit(Review::create(sample(kind, patch)), &[])
}

#[test]
fn impossible_clusters_are_refused_by_field() {
    for (patch, refusal) in [
        ("identityRef: null", "spec.identityRef: is needed"),
        ("identityRef: {kind: Secret}", "spec.identityRef.kind"),
        ("resourceGroup: a/b", "spec.resourceGroup"),
        ("azureEnvironment: AzureGermanCloud", "spec.azureEnvironment"),
        ("additionalTags: {a/b: c}", "spec.additionalTags"),
        ("extendedLocation: {name: a, type: EdgeZone}", "EdgeZone=true"),
        ("bastionSpec: {azureBastion: {enableTunneling: true}}", "enableTunneling"),
    ] {
        assert_refused(create(CLUSTER, patch), refusal);
    }
    let mut dotted = sample(CLUSTER, "");
    dotted["metadata"]["name"] = "a.b".into();
    assert_refused(admit(Review::create(dotted), &[]), "metadata.name");
}

#[test]
fn impossible_networks_are_refused_by_field() {
    let twin =
        "apiServerLB: {frontendIPs: [{name: a, publicIP: {name: a}}, {privateIP: 10.0.0.9}]}";
    for (patch, refusal) in [
        ("vnet: {name: '..'}", "vnet.name"),
        ("vnet: {peerings: [{remoteVnetName: a}, {remoteVnetName: A}]}", "peerings[1]"),
        ("privateDNSZoneName: a.example", "privateDNSZoneName: needs an apiServerLB"),
        ("privateDNSZoneResourceGroup: a", "needs privateDNSZoneName"),
        ("controlPlaneOutboundLB: {}", "controlPlaneOutboundLB: needs an apiServerLB"),
        ("nodeOutboundLB: {frontendIPsCount: 2000000000}", "frontendIPsCount"),
        ("apiServerLB: {sku: Basic}", "apiServerLB.sku"),
        ("apiServerLB: {idleTimeoutInMinutes: 31}", "idleTimeoutInMinutes"),
        ("apiServerLB: {frontendIPs: [{name: a}]}", "needs exactly one publicIP"),
        (twin, "APIServerILB=true"),
        (
            "apiServerLB: {type: Internal, frontendIPs: [{name: a, privateIP: 10.1.0.4}]}",
            "privateIP: 10.1.0.4 is not in the subnet",
        ),
        ("additionalAPIServerLBPorts: [{name: a, port: 0}]", "additionalAPIServerLBPorts[0].port"),
    ] {
        assert_refused(create(CLUSTER, &format!("networkSpec: {{{patch}}}")), refusal);
    }
}

#[test]
fn p_14_impossible_subnets_are_refused_in_clusters_and_templates() {
    let rules = |rules| format!("securityGroup: {{securityRules: [{rules}]}}");
    for (fields, refusal) in [
        ("cidrBlocks: [10.6.0.0/33]", "subnets[0].cidrBlocks[0]"),
        ("cidrBlocks: [11.0.0.0/16]", "is not inside vnet.cidrBlocks"),
        ("cidrBlocks: [10.0.0.0/7]", "10.0.0.0/7 is not inside"),
        ("cidrBlocks: [10.0.5.0/24]", "overlaps the subnet"),
        ("cidrBlocks: [10.6.0.1/24]", "should begin at 10.6.0.0"),
        (&rules("{name: a, protocol: Tcp, priority: 99}"), "securityRules[0].priority"),
        (&rules("{name: a, protocol: Tcp, priority: 100, source: a, sources: [b]}"), ".sources"),
        (
            &rules(
                "{name: a, protocol: Tcp, priority: 100}, {name: b, protocol: Udp, priority: 100}",
            ),
            "securityRules[1].priority: is also that of",
        ),
        ("serviceEndpoints: [{service: Storage, locations: ['*']}]", ".service"),
        ("serviceEndpoints: [{service: Microsoft.Storage, locations: []}]", ".locations"),
        ("privateEndpoints: [{name: a}]", "needs a connection"),
        (
            "privateEndpoints: [{name: a, privateLinkServiceConnections: [{privateLinkServiceID: a}]}]",
            "privateLinkServiceID",
        ),
        ("privateEndpoints: [{name: a, privateIPAddresses: [10.0.0.4]}]", "privateIPAddresses[0]"),
    ] {
        let patch = format!("networkSpec: {{subnets: [{{name: a, role: node, {fields}}}]}}");
        assert_refused(create(CLUSTER, &patch), refusal);
        assert_refused(create(CLUSTER_TEMPLATE, &patch), refusal);
    }
}

#[test]
fn overrides_and_gated_fields_are_admitted_on_creation() {
    created(CLUSTER, "cloudProviderConfigOverrides: {rateLimits: [{name: defaultRateLimit}]}");
    let edge = sample(CLUSTER, "extendedLocation: {name: a, type: EdgeZone}");
    admit(Review::create(edge), &["EdgeZone"]).unwrap();
    created(
        CLUSTER_TEMPLATE,
        "identityRef: null, networkSpec: {apiServerLB: {type: Internal},
         subnets: [{name: a, role: control-plane, cidrBlocks: [10.9.0.0/16]}]}",
    );
}

#[test]
fn impossible_machines_are_refused_by_field() {
    let key = created(MACHINE, "")["spec"]["sshPublicKey"].clone();
    let confidential = "osDisk: {managedDisk: {storageAccountType: Premium_LRS,
                          securityProfile: {securityEncryptionType: DiskWithVMGuestState}}}";
    let ultra = "managedDisk: {storageAccountType: UltraSSD_LRS}";
    for (patch, refusal) in [
        ("image: {}", "image: needs exactly one"),
        ("image: {id: a, marketplace: {}}", "image: needs exactly one"),
        ("image: {computeGallery: {resourceGroup: a}}", "computeGallery: needs both"),
        ("osDisk: {diskSizeGB: 2049}", "osDisk.diskSizeGB"),
        (&format!("osDisk: {{{ultra}}}"), "cannot be booted from"),
        ("osDisk: {diffDiskSettings: {}, managedDisk: {diskEncryptionSet: {}}}", "ephemeral"),
        (confidential, "securityType: must be ConfidentialVM"),
        (confidential, "secureBootEnabled: must be true"),
        ("dataDisks: [{nameSuffix: a, diskSizeGB: 3}]", "dataDisks[0].diskSizeGB"),
        ("dataDisks: [{nameSuffix: a, lun: 1}, {nameSuffix: b, lun: 1}]", "dataDisks[1].lun"),
        ("dataDisks: [{nameSuffix: a}, {nameSuffix: a}]", "dataDisks[1].nameSuffix"),
        (&format!("dataDisks: [{{{ultra}, cachingType: ReadOnly}}]"), "cachingType"),
        ("identity: UserAssigned", "userAssignedIdentities"),
        ("identity: UserAssigned, userAssignedIdentities: [{providerID: a}]", "providerID"),
        ("systemAssignedIdentityRole: {}", "needs the identity SystemAssigned"),
        ("identity: SystemAssigned, systemAssignedIdentityRole: {name: a}", "is not a UUID"),
        ("subnetName: a, networkInterfaces: [{}]", "cannot be set beside subnetName"),
        ("diagnostics: {boot: {storageAccountType: UserManaged}}", "userManaged"),
        ("disableExtensionOperations: true, vmExtensions: [{name: a}]", "vmExtensions"),
        ("virtualMachineScaleSetID: /subscriptions/s/resourceGroups/g/providers/a/b/c", "the type"),
    ] {
        for kind in [MACHINE, MACHINE_TEMPLATE] {
            assert_refused(create(kind, &format!("sshPublicKey: {key}, {patch}")), refusal);
        }
    }
    assert_refused(create(MACHINE_TEMPLATE, "roleAssignmentName: a"), "cannot be shared");
    assert_refused(create(IDENTITY, "resourceID: a"), "needs the type UserAssignedMSI");
}

#[test]
fn a_key_reads_the_same_however_its_file_was_saved() {
    let key = created(MACHINE, "")["spec"]["sshPublicKey"].clone();
    let key = String::from_utf8(BASE64_STANDARD.decode(key.as_str().unwrap()).unwrap()).unwrap();
    let saved = BASE64_STANDARD.encode(format!("\u{feff}{} me@host \r\n\r\n", key.trim()));
    created(MACHINE, &format!(r#"sshPublicKey: "{}\n{}\n""#, &saved[..76], &saved[76..]));
    assert_refused(create(MACHINE, &format!("sshPublicKey: {}", key.trim())), "sshPublicKey");
}

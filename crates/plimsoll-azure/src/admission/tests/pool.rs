//! Machine pools: their defaults, their impossible specs, and what may change.

use serde_json::json;

use super::*;

#[test]
fn a_pool_gets_a_machines_defaults_and_keeps_them_when_applied_again() {
    let patch = "identity: SystemAssigned, template: {subnetName: a, spotVMOptions: {}, \
        dataDisks: [{nameSuffix: a, diskSizeGB: 4}]}";
    let pool = created(POOL, patch);
    let template = &pool["spec"]["template"];
    assert_eq!(template["networkInterfaces"], json!([{"subnetName": "a", "privateIPConfigs": 1}]));
    assert_eq!(template["diagnostics"]["boot"]["storageAccountType"], "Managed");
    assert_eq!(template["spotVMOptions"]["evictionPolicy"], "Deallocate");
    assert_eq!(template.get("subnetName"), None);
    assert_eq!(template["dataDisks"], json!([{"nameSuffix": "a", "diskSizeGB": 4, "lun": 0}]));
    assert!(template["sshPublicKey"].is_string());
    assert!(pool["spec"]["systemAssignedIdentityRole"]["name"].is_string());
    assert_eq!(admit(Review::update(pool.clone(), sample(POOL, patch)), &[]), Ok(pool));
}

#[test]
fn capzs_pool_gains_no_default_that_would_replace_its_instances() {
    let patch =
        "template: {spotVMOptions: {}, dataDisks: [{nameSuffix: a, diskSizeGB: 4, lun: 0}]}";
    let stored = edited(&created(POOL, ""), patch);
    let changed = update(&stored, "providerIDList: [a]").unwrap();
    assert_eq!(changed["spec"]["template"], stored["spec"]["template"]);
}

#[test]
fn impossible_pools_are_refused_by_field() {
    let rolling = |limits| format!("strategy: {{rollingUpdate: {{{limits}}}}}");
    for (patch, refusal) in [
        (rolling("maxSurge: 0"), "maxUnavailable: cannot be 0 when maxSurge is"),
        (rolling("maxSurge: 0%, maxUnavailable: 0%"), "cannot be 0"),
        (rolling("maxSurge: -1"), "rollingUpdate.maxSurge: is neither"),
        (rolling("maxUnavailable: half"), "rollingUpdate.maxUnavailable: is neither"),
        ("template: {terminateNotificationTimeout: 4}".into(), "terminateNotificationTimeout"),
        ("template: {image: {}}".into(), "spec.template.image"),
        ("template: {sshPublicKey: YQ==}".into(), "spec.template.sshPublicKey"),
        ("template: {osDisk: {diskSizeGB: 4096}}".into(), "spec.template.osDisk.diskSizeGB"),
        ("template: {subnetName: a, networkInterfaces: [{}]}".into(), "template.networkInterfaces"),
        ("identity: UserAssigned".into(), "spec.userAssignedIdentities"),
        ("systemAssignedIdentityRole: {}".into(), "spec.systemAssignedIdentityRole"),
        ("platformFaultDomainCount: 0".into(), "spec.platformFaultDomainCount"),
    ] {
        assert_refused(admit(Review::create(sample(POOL, &patch)), &[]), refusal);
    }
    let mut long = sample(POOL, "");
    long["metadata"]["name"] = "a".repeat(59).into();
    assert_refused(admit(Review::create(long), &[]), "metadata.name");
}

#[test]
fn p_16_only_what_a_scale_set_can_change_may_be_changed() {
    let pool = created(POOL, "template: {disableVMBootstrapExtension: true}");
    for (patch, field) in [
        ("location: eastus", "spec.location"),
        ("orchestrationMode: Flexible", "spec.orchestrationMode"),
        ("identity: SystemAssigned", "spec.identity"),
        ("template: {osDisk: {osType: Windows}}", "spec.template.osDisk.osType"),
        ("template: {spotVMOptions: {}}", "spec.template.spotVMOptions"),
        ("template: {networkInterfaces: [{}, {}]}", "spec.template.networkInterfaces"),
        ("template: {disableVMBootstrapExtension: false}", "disableVMBootstrapExtension"),
    ] {
        assert_refused(update(&pool, patch), &format!("{field}: cannot"));
    }
    let patch = "additionalTags: {a: b}, strategy: {rollingUpdate: {maxSurge: 50%}}, \
        template: {vmSize: b, image: {id: /a}, osDisk: {diskSizeGB: 64}}";
    update(&pool, patch).unwrap();
    assert_refused(update(&created(POOL_MACHINE, ""), "providerID: b"), "spec.providerID: cannot");
}

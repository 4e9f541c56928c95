//! The requests for a scale set.

use serde_json::{Value, json};

use super::*;
use crate::admission::tests::{CLUSTER, POOL, created};
use crate::api::{AzureCluster, AzureMachinePool};
use crate::cloud::Sku;
use crate::resources::machine::{Boot, Order};

const SET: &str =
    "/subscriptions/s/resourceGroups/demo/providers/Microsoft.Compute/virtualMachineScaleSets/demo";
const BOOT: Boot<'_> = Boot { version: Some("v1.33.1"), windows_server: None, runtime: None };

fn with_pool<T>(name: &str, object: Value, test: impl FnOnce(&Pool<'_>) -> T) -> T {
    let object: AzureMachinePool = serde_json::from_value(object).unwrap();
    let cluster: AzureCluster = serde_json::from_value(created(CLUSTER, "")).unwrap();
    let machine = object.spec.as_machine();
    let site = Site::new(("team", name, &machine), ("demo", &cluster.spec), "s", false);
    test(&Pool::new(name, &object.spec, site))
}

fn blueprint(pool: &Pool<'_>, data: &[u8]) -> Blueprint {
    let size = Sku::default();
    let order =
        Order { size: &size, zone: None, availability_set: None, boot: BOOT, bootstrap_data: data };
    pool.blueprint(&order, &[]).unwrap()
}

#[test]
fn the_digest_of_a_template_never_changes_and_ignores_what_replaces_no_instance() {
    let digest = |patch: &str| {
        let object = crate::api::tests::sample(POOL, patch);
        with_pool("demo", object, |pool| Model::of(pool, BOOT).unwrap().digest)
    };
    // If this changes, upgrading Plimsoll replaces every node of every pool.
    assert_eq!(digest(""), "ffbfa22c75c59b521ddb3dee303ae793");
    for same in [
        "additionalTags: {a: b}",
        "template: {disableVMBootstrapExtension: true}",
        "template: {image: {id: /a}}",
    ] {
        assert_eq!(digest(same), digest(""), "{same}");
    }
    for other in [
        "template: {vmSize: b}",
        "template: {osDisk: {diskSizeGB: 64}}",
        "userAssignedIdentities: [{providerID: a}]",
    ] {
        assert_ne!(digest(other), digest(""), "{other}");
    }
}

#[test]
fn only_the_sets_own_instances_have_an_id() {
    with_pool("demo", created(POOL, ""), |pool| {
        let machines = SET.replace("virtualMachineScaleSets/demo", "virtualMachines");
        for own in [format!("{SET}/virtualMachines/7"), format!("{machines}/demo_0a1b2c3d")] {
            let shouted = format!("azure://{}", own.replace("Groups/demo", "Groups/DEMO"));
            assert_eq!(pool.instance_id(&shouted).unwrap().to_string(), own);
        }
        let elsewhere = SET.replace("Groups/demo", "Groups/b");
        for other in [
            SET.into(),
            format!("{machines}/joined"),
            format!("{SET}2/virtualMachines/7"),
            format!("{elsewhere}/virtualMachines/7"),
        ] {
            assert_eq!(pool.instance_id(&other), None, "{other}");
        }
    });
    let windows = created(POOL, "template: {osDisk: {osType: Windows}}");
    with_pool("demo-windows-0", windows, |pool| assert_eq!(pool.id().name(), "win-ows-0"));
}

#[test]
fn an_update_keeps_what_others_added_and_never_lowers_the_capacity() {
    let patch = "template: {vmExtensions: [{name: new, publisher: p, version: '1.0', protectedSettings: {a: b}}]}";
    with_pool("demo", created(POOL, patch), |pool| {
        let mut body = blueprint(pool, b"old").0;
        body["sku"] = json!({"name": "Standard_B2s", "capacity": 5});
        body["tags"] = json!({"theirs": "1"});
        let profile = &mut body["properties"]["virtualMachineProfile"];
        let extension = |name| json!({"name": name, "properties": {}});
        profile["extensionProfile"]["extensions"] =
            json!(["theirs", "Retired", "new"].map(extension));
        let pools = "/properties/virtualMachineProfile/networkProfile/networkInterfaceConfigurations/0/properties/ipConfigurations/0/properties/loadBalancerBackendAddressPools";
        *body.pointer_mut(pools).unwrap() = json!([{"id": "theirs"}]);

        let updated = |model: Option<&str>, mut set: Value| {
            let mut added = pool.added();
            added.0.insert("retired".into());
            let seen = Some(Found::new(pool.id().clone(), body.clone()));
            let (blueprint, model) = (blueprint(pool, b"new"), model.map(String::from));
            Update { blueprint, capacity: 3, model, added, seen }.apply(&mut set);
            set
        };
        for (model, size, names) in [
            (None, "Standard_B2s", json!(["theirs", "Retired", "new"])),
            (Some("b"), "Standard_D2s_v3", json!(["theirs", "new"])),
        ] {
            let set = updated(model, body.clone());
            let profile = &set["properties"]["virtualMachineProfile"];
            let extensions = profile["extensionProfile"]["extensions"].as_array().unwrap();
            assert_eq!(Value::from_iter(extensions.iter().map(|it| it["name"].clone())), names);
            assert_eq!(extensions.last().unwrap()["properties"]["protectedSettings"]["a"], "b");
            assert_eq!(set["sku"], json!({"name": size, "capacity": 5}));
            assert_eq!(
                (set.pointer(pools), &set["tags"]["theirs"]),
                (body.pointer(pools), &json!("1"))
            );
            assert_eq!(profile["osProfile"]["customData"], "bmV3");
            assert!(Pool::has_data(&Found::new(pool.id().clone(), set), "bmV3"));
        }
        let mut changed = body.clone();
        changed["sku"]["capacity"] = json!(2);
        assert_eq!(updated(Some("b"), changed.clone()), changed);
    });
}

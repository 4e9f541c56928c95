//! The requests for a scale set.

use serde_json::{Value, json};

use super::*;
use crate::admission::tests::{CLUSTER, POOL, created};
use crate::api::{AzureCluster, AzureMachinePool};
use crate::cloud::Sku;
use crate::resources::machine::{Boot, Order};

const SET: &str =
    "/subscriptions/s/resourceGroups/demo/providers/Microsoft.Compute/virtualMachineScaleSets/demo";
const IDENTITIES: &str = "/subscriptions/s/resourceGroups/demo/providers/Microsoft.ManagedIdentity/userAssignedIdentities";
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
    let listed = |[first, second]: [&str; 2], identity: &str| {
        let disk = |name: &str| json!({"nameSuffix": name, "diskSizeGB": 4, "lun": name.len()});
        let extension = |name| json!({"name": name, "publisher": "p", "version": "1.0"});
        let id = |name| json!({"providerID": format!("{identity}/{name}")});
        let template = json!({
            "dataDisks": [disk(first), disk(second)],
            "vmExtensions": [extension(first), extension(second)],
        });
        let identities = json!([id(first), id(second)]);
        digest(&format!("template: {template}, userAssignedIdentities: {identities}"))
    };
    assert_eq!(
        listed(["a", "bb"], IDENTITIES),
        listed(["bb", "a"], &IDENTITIES.replace("demo", "DEMO"))
    );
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
            json!(["theirs", "Retired", "CAPZ.Linux.Bootstrapping", "new"].map(extension));
        let pools = "/properties/virtualMachineProfile/networkProfile/networkInterfaceConfigurations/0/properties/ipConfigurations/0/properties/loadBalancerBackendAddressPools";
        *body.pointer_mut(pools).unwrap() = json!([{"id": "theirs"}]);

        let updated = |capacity, model: Option<&str>, mut set: Value| {
            let mut added = pool.added();
            added.0.insert("retired".into());
            let seen = Some(Found::new(pool.id().clone(), body.clone()));
            let (blueprint, model) = (blueprint(pool, b"new"), model.map(String::from));
            Update { blueprint, capacity, model, added, seen }.apply(&mut set);
            set
        };
        for (capacity, model, sku) in [
            (None, None, Value::Null),
            (Some(3), None, json!({"name": "Standard_B2s", "capacity": 5})),
            (Some(3), Some("b"), json!({"name": "Standard_D2s_v3", "capacity": 5})),
        ] {
            let set = updated(capacity, model, body.clone());
            let profile = &set["properties"]["virtualMachineProfile"];
            let extensions = &profile["extensionProfile"]["extensions"];
            match extensions.as_array().map(Vec::as_slice) {
                Some([theirs, ours]) if model.is_some() => {
                    assert_eq!(theirs["name"], "theirs");
                    assert_eq!(ours["properties"]["protectedSettings"]["a"], "b");
                }
                _ => assert_eq!((model, extensions), (None, &Value::Null)),
            }
            assert_eq!(set["sku"], sku);
            assert_eq!(
                (set.pointer(pools), &set["tags"]["theirs"]),
                (body.pointer(pools), &json!("1"))
            );
            assert_eq!(profile["osProfile"]["customData"], "bmV3");
            assert!(Pool::has_data(&Found::new(pool.id().clone(), set), "bmV3"));
        }
        let mut changed = body.clone();
        changed["sku"]["capacity"] = json!(2);
        assert_eq!(updated(Some(3), Some("b"), changed.clone()), changed);
    });
}

#[test]
fn an_images_plan_is_part_of_the_model() {
    let sold = |is_third_party| {
        let image = json!({
            "publisher": "p", "offer": "o", "sku": "s", "version": "1", "thirdPartyImage": is_third_party,
        });
        created(POOL, &format!("template: {}", json!({"image": {"marketplace": image}})))
    };
    for (made, wanted) in [(false, false), (false, true), (true, false), (true, true)] {
        let mut set = with_pool("demo", sold(made), |pool| blueprint(pool, b"").0);
        with_pool("demo", sold(wanted), |pool| {
            let model = Model::of(pool, BOOT).unwrap();
            set["tags"] = json!({"plimsoll_model": model.digest});
            let is_on = model.is_on(&Found::new(pool.id().clone(), set), &model.digest);
            assert_eq!(is_on, made == wanted);
        });
    }
}

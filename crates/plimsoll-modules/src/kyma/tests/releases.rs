//! From the catalog to a Manifest.

use std::sync::Arc;

use kube::ResourceExt;
use kube::api::ObjectMeta;

use super::*;
use crate::api::names::label::{BETA, CHANNEL, INTERNAL};
use crate::api::{CustomResourcePolicy, Kyma, Manifest, ModuleReleaseMeta, ModuleTemplate};
use crate::kyma::manifests::{Order, name, patch};
use crate::kyma::resolve::{Catalog, Release, is_downgrade};
use crate::registry::{Descriptor, Layer};

fn catalog<'a>(kyma: &'a ObjectMeta, restricted: &'a [String], selector: Value) -> Catalog<'a> {
    let channels = [("regular", 1), ("fast", 2), ("inside", 3), ("broken", 4)]
        .map(|(channel, major)| json!({"channel": channel, "version": format!("{major}.0.0")}));
    let meta: ModuleReleaseMeta = read(json!({
        "metadata": {"name": "greeter"},
        "spec": {
            "moduleName": "greeter", "ocmComponentName": "example.com/greeter",
            "channels": channels, "kymaSelector": selector,
        },
    }));
    let data =
        json!({"apiVersion": "a/v1", "kind": "Greeting", "spec": {"text": "hi", "to": null}});
    let template = |(major, labels)| {
        let name = format!("greeter-{major}.0.0");
        let metadata = json!({"name": name, "labels": labels});
        let spec = json!({"descriptor": {}, "data": data});
        (name, Arc::new(read::<ModuleTemplate>(json!({"metadata": metadata, "spec": spec}))))
    };
    let labels = [(1, json!({})), (2, json!({BETA: "true"})), (3, json!({INTERNAL: "true"}))];
    let metas = [("greeter".into(), Arc::new(meta))].into();
    Catalog { kyma, metas, templates: labels.map(template).into(), restricted }
}

fn resolved(catalog: &Catalog<'_>, module: &str, channel: &str) -> String {
    catalog.release(module, channel).map_or_else(|it| it.why().reason().into(), |it| it.version)
}

#[test]
fn a_channel_gives_a_version_or_a_reason_and_the_catalog_offers_only_what_works() {
    for (labels, expected) in [
        (json!({}), ["1.0.0", "ModuleNotAllowed", "ModuleNotAllowed"]),
        (json!({BETA: "True"}), ["1.0.0", "2.0.0", "ModuleNotAllowed"]),
        (json!({BETA: "false", INTERNAL: "true"}), ["1.0.0", "ModuleNotAllowed", "3.0.0"]),
    ] {
        let kyma = labelled(labels);
        let catalog = catalog(&kyma, &[], Value::Null);
        assert_eq!(
            ["regular", "fast", "inside"].map(|it| resolved(&catalog, "greeter", it)),
            expected
        );
        assert_eq!(resolved(&catalog, "greeter", "broken"), "IncompleteRelease");
        assert_eq!(resolved(&catalog, "greeter", "slow"), "UnknownChannel");
        assert_eq!(resolved(&catalog, "greeter", "none"), "UnknownChannel");
        assert_eq!(resolved(&catalog, "other", "regular"), "UnknownModule");

        let (metas, templates) = catalog.offered();
        let working: Vec<_> = expected.into_iter().filter(|it| it.contains('.')).collect();
        let offered: Vec<_> =
            metas[0].spec.channels.iter().flatten().map(|it| &it.version).collect();
        assert_eq!((offered.len(), templates.len()), (working.len(), working.len()));
        assert_eq!(offered, working);
    }
}

#[test]
fn a_restricted_module_needs_both_the_flag_and_a_selector_that_fits() {
    let (kyma, listed) = (labelled(json!({"tier": "gold"})), ["greeter".to_owned()]);
    let tier = |operator, values| json!({"matchExpressions": [{"key": "tier", "operator": operator, "values": values}]});
    for (restricted, selector, allowed) in [
        (&listed[..], json!({"matchLabels": {"tier": "gold"}}), true),
        (&listed, tier("In", vec!["gold"]), true),
        (&listed, tier("Exists", vec![]), true),
        (&listed, tier("NotIn", vec!["gold"]), false),
        (&listed, tier("DoesNotExist", vec![]), false),
        (&listed, tier("Near", vec![]), false),
        (&listed, json!({}), false),
        (&listed, Value::Null, false),
        (&[], tier("Exists", vec![]), false),
    ] {
        let catalog = catalog(&kyma, restricted, selector.clone());
        assert_eq!(catalog.release("greeter", "regular").is_ok(), allowed, "{selector}");
        assert_eq!(catalog.offered().0.len(), usize::from(allowed));
    }
}

#[test]
fn only_lower_numbers_are_a_downgrade() {
    assert!(is_downgrade("1.10.0", "1.9.9") && is_downgrade("v2.0.0-rc.1", "1.0.0"));
    assert!(!is_downgrade("1.9.0", "1.10.0") && !is_downgrade("1.0.0", "1.0.0-fix"));
}

fn release() -> Release {
    catalog(&labelled(json!({})), &[], Value::Null).release("greeter", "regular").unwrap()
}

#[test]
fn manifests_have_the_names_that_installed_fleets_have() {
    let (module, component) = ("template-operator", "kyma-project.io/module/template-operator");
    let release = Release { module: module.into(), component: component.into(), ..release() };
    assert_eq!(name("default-kyma", &release), "default-kyma-template-operator-2235966007");
    let long = "k".repeat(43);
    assert_eq!(name(&long, &release), format!("{long}-template-operator"));
}

#[test]
fn weak_spot_10_a_manifest_is_patched_for_each_real_change_and_for_nothing_else() {
    let kyma = Kyma { metadata: labelled(json!({})), ..Kyma::default() };
    let wanted = |release: &Release, policy, live: Option<&Manifest>, image: &str| {
        let descriptor = Descriptor { layer: Layer::default(), images: vec![image.into()] };
        Order { kyma: &kyma, release, policy, sync_namespace: "kyma-system" }
            .manifest(live, Some(&descriptor))
    };
    let (first, policy) = (release(), CustomResourcePolicy::CreateAndDelete);
    let mut live = wanted(&first, policy, None, "old");
    let name = live.name_any();
    let resource = live.spec.resource.as_mut().unwrap();
    assert_eq!(resource["metadata"], json!({"name": name, "namespace": "kyma-system"}));
    resource["spec"] = json!({"text": "hi"});
    live.metadata.annotations = None;

    let change =
        |release: &Release, policy| patch(&live, &wanted(release, policy, Some(&live), "new"));
    assert_eq!(change(&first, policy), None);
    let ignoring = change(&first, CustomResourcePolicy::Ignore).unwrap();
    assert_eq!(ignoring["spec"]["customResourcePolicy"], "Ignore");
    assert_eq!(ignoring["spec"]["localizedImages"], json!(["old"]));
    let moved = change(&Release { channel: Some("fast".into()), ..release() }, policy).unwrap();
    assert_eq!(moved["metadata"]["labels"][CHANNEL], "fast");
    let manager = json!({"group": "apps", "version": "v1", "kind": "Deployment", "name": "m"});
    let mut template = ModuleTemplate::clone(&first.template);
    template.spec.manager = Some(read(manager));
    let template = Arc::new(template);
    assert_eq!(change(&Release { template: Arc::clone(&template), ..release() }, policy), None);
    let managed = change(&Release { version: "2.0.0".into(), template, ..release() }, policy);
    assert_eq!(managed.unwrap()["spec"]["manager"]["name"], "m");
    let bare = Release { version: "2.0.0".into(), template: Arc::default(), ..release() };
    let upgraded = change(&bare, policy).unwrap();
    assert_eq!(upgraded["spec"]["localizedImages"], json!(["new"]));
    assert_eq!(upgraded["spec"].get("resource"), Some(&Value::Null));
}

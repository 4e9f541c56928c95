//! Our CRDs against CAPO's: what it accepts, we accept, and we merge and default it alike.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::*;

const SAME_EVERYWHERE: [&str; 11] = [
    "type",
    "default",
    "pattern",
    "minimum",
    "maximum",
    "maxLength",
    "minItems",
    "maxItems",
    "minProperties",
    "maxProperties",
    "x-kubernetes-int-or-string",
];

#[test]
fn every_upstream_field_has_its_match() {
    let mut departures = Vec::new();
    for kind in [CLUSTER, CLUSTER_TEMPLATE, MACHINE, MACHINE_TEMPLATE, SERVER] {
        let file = format!("crds/infrastructure.cluster.x-k8s.io_{}s.yaml", kind.to_lowercase());
        let Some(text) = upstream_file(&file) else { return };
        let (ours, theirs) = (&crd(kind)["spec"], &yaml(&text)["spec"]);
        for name in ["kind", "plural", "singular", "shortNames", "categories"] {
            assert_eq!(ours["names"][name], theirs["names"][name], "{kind}");
        }
        assert_eq!((&ours["group"], &ours["scope"]), (&theirs["group"], &theirs["scope"]));

        let ours = &ours["versions"][0];
        let mut versions = theirs["versions"].as_array().unwrap().iter();
        let theirs = versions.find(|version| version["name"] == ours["name"]).unwrap();
        assert_eq!(ours["subresources"]["status"], theirs["subresources"]["status"], "{kind}");
        for part in ["spec", "status"] {
            let theirs = &theirs["schema"]["openAPIV3Schema"]["properties"][part];
            let path = format!("{kind}.{part}");
            compare(&path, &schema(kind)["properties"][part], theirs, &mut departures);
        }
        assert_eq!(schema(kind)["required"], theirs["schema"]["openAPIV3Schema"]["required"]);
    }
    let on_purpose = [
        "OpenStackCluster.spec.apiServer.port: format",
        "OpenStackCluster.status.apiServerManagedLoadBalancer.operatingStatus: only ours",
        "OpenStackClusterTemplate.spec.template.spec.apiServer.port: format",
        "OpenStackServer.spec.ports[].disablePortSecurity: only ours",
        "OpenStackServer.status.conditions: x-kubernetes-list-map-keys",
        "OpenStackServer.status.conditions: x-kubernetes-list-type",
        "OpenStackServer.status.initialization: only ours",
        "OpenStackServer.status.resolved.ports[].disablePortSecurity: only ours",
    ];
    departures.sort();
    assert_eq!(departures, on_purpose);
}

fn compare(path: &str, ours: &Value, theirs: &Value, departures: &mut Vec<String>) {
    let mut note = |what: &str| departures.push(format!("{path}: {what}"));
    match (ours.is_null(), theirs.is_null()) {
        (true, true) => return,
        (true, false) => return note("only theirs"),
        (false, true) => return note("only ours"),
        (false, false) => {}
    }
    let merging = ["x-kubernetes-list-type", "x-kubernetes-list-map-keys", "x-kubernetes-map-type"];
    for keyword in SAME_EVERYWHERE.into_iter().chain(merging).chain(["format", "enum", "nullable"])
    {
        if keyword_of(ours, keyword) != keyword_of(theirs, keyword) {
            note(keyword);
        }
    }
    // Status may ask for less than upstream's does, and never for more.
    let may_relax = path.contains(".status");
    if ours["minLength"] != theirs["minLength"] && !(may_relax && ours["minLength"].is_null()) {
        note("minLength");
    }
    let (our_required, their_required) = (sorted(&ours["required"]), sorted(&theirs["required"]));
    let relaxed = may_relax && our_required.iter().all(|name| their_required.contains(name));
    if our_required != their_required && !relaxed {
        note("required");
    }

    let members = [ours, theirs].into_iter().filter_map(|schema| schema["properties"].as_object());
    for name in members.flat_map(|members| members.keys()).collect::<BTreeSet<_>>() {
        let (ours, theirs) = (&ours["properties"][name], &theirs["properties"][name]);
        compare(&format!("{path}.{name}"), ours, theirs, departures);
    }
    for inner in ["items", "additionalProperties"] {
        compare(&format!("{path}[]"), &ours[inner], &theirs[inner], departures);
    }
}

/// A keyword's value, with equivalent spellings made equal.
fn keyword_of(schema: &Value, keyword: &str) -> Value {
    match (keyword, &schema[keyword]) {
        ("x-kubernetes-list-type", Value::Null) => json!("atomic"),
        ("enum", values) => json!(sorted(values)),
        (_, Value::Number(number)) => json!(number.as_f64()),
        (_, value) => value.clone(),
    }
}

fn sorted(list: &Value) -> Vec<String> {
    let mut items: Vec<_> = list.as_array().into_iter().flatten().map(Value::to_string).collect();
    items.sort();
    items
}

//! Other projects' files, which tests read where they lie beside the repository, and the
//! comparison of our CRDs with theirs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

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

/// Where `name` is, such as `azure/crds`. If it is absent, says that the test was skipped.
pub fn path(name: &str) -> Option<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/upstream");
    if !folder.is_dir() {
        eprintln!("skipped: {} is absent", folder.display());
        return None;
    }
    Some(folder.join(name))
}

/// The text of the file at [`path`].
///
/// # Panics
/// If the folder is there and the file is not, so that a wrong name cannot skip a test.
pub fn read(name: &str) -> Option<String> {
    let text = std::fs::read_to_string(path(name)?);
    assert!(text.is_ok(), "{name}: {text:?}");
    text.ok()
}

/// A clusterctl template with each variable replaced by its default, or else by a sample value.
pub fn filled(template: &str) -> String {
    let samples = [
        ("OPENSTACK_DNS_NAMESERVERS", "192.0.2.53"),
        ("OPENSTACK_EXTERNAL_NETWORK_ID", "7d1f0a52-3c4e-4b6a-9f10-2a3b4c5d6e7f"),
    ];
    filled_with(template, &samples)
}

/// The same, but the first of `values` that names a variable comes before its default.
pub fn filled_with(template: &str, values: &[(&str, &str)]) -> String {
    // The last variable holds no other, though a default may hold it.
    let variable = template.rsplit_once("${").and_then(|(a, b)| Some((a, b.split_once('}')?)));
    let Some((before, (variable, after))) = variable else { return template.into() };
    let (name, default) = variable.split_once(':').unwrap_or((variable, "=sample"));
    let given = values.iter().find(|(known, _)| *known == name).map(|(_, value)| *value);
    let value = given.or(default.get(1..)).unwrap_or_default();
    filled_with(&format!("{before}{value}{after}"), values)
}

/// How one version of our CRD differs from theirs, as sorted lines of `Kind.path: keyword`.
/// Descriptions and validation rules are not compared.
pub fn departures(ours: &Value, theirs: &Value, version: &str) -> Vec<String> {
    let kind = theirs["spec"]["names"]["kind"].as_str().unwrap_or_default();
    let in_version = |crd: &Value| {
        let mut versions = crd["spec"]["versions"].as_array().into_iter().flatten();
        versions.find(|it| it["name"] == version).cloned().unwrap_or_default()
    };
    let (our_version, their_version) = (in_version(ours), in_version(theirs));
    if our_version.is_null() || their_version.is_null() {
        return vec![format!("{kind}: {version} is not on both sides")];
    }
    let names = ["kind", "plural", "singular", "shortNames", "categories"];
    let names = names.map(|name| format!("/spec/names/{name}"));
    let of_kind = names.iter().map(String::as_str).chain(["/spec/group", "/spec/scope"]);
    let of_version = ["/subresources/status", "/schema/openAPIV3Schema/required"];
    let mut departures: Vec<_> = (of_kind.filter(|it| ours.pointer(it) != theirs.pointer(it)))
        .chain(
            of_version
                .into_iter()
                .filter(|it| our_version.pointer(it) != their_version.pointer(it)),
        )
        .map(|pointer| format!("{kind}: {pointer}"))
        .collect();
    for part in ["spec", "status"] {
        let [ours, theirs] = [&our_version, &their_version]
            .map(|version| &version["schema"]["openAPIV3Schema"]["properties"][part]);
        compare(&format!("{kind}.{part}"), ours, theirs, &mut departures);
    }
    departures.sort();
    departures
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

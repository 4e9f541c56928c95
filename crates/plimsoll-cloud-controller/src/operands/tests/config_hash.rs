use k8s_openapi::api::core::v1::{ConfigMap, Secret};

use super::*;
use crate::operands::{config_hash, references};

fn object<T: serde::de::DeserializeOwned>(name: &str, mut body: Value) -> T {
    body["metadata"]["name"] = json!(name);
    serde_json::from_value(body).unwrap()
}

/// `Kind/name`, with `?` after an optional one.
fn named(operand: &Operand) -> String {
    let words = references(operand).into_iter().map(|reference| {
        let mark = if reference.optional { "?" } else { "" };
        format!("{:?}/{}{mark}", reference.kind, reference.name)
    });
    words.collect::<Vec<_>>().join(" ")
}

/// The figures come from Go's `encoding/json` and `crypto/sha256`.
#[test]
fn the_hash_equals_the_predecessors() {
    assert_eq!(
        config_hash([], []),
        "100444e91862dd77d7ebe29f050c1e9a7f357c771e1a7b7650aae27e6a3a031d"
    );
    let awkward = "<a&b>\u{2028}\u{2029} é\"\\\r\n\t\u{8}\u{c}\u{1}\u{7f}";
    let config_maps: [ConfigMap; 2] = [
        object("b", json!({ "data": { "z": awkward, "A": "" } })),
        object("a", json!({ "data": {}, "binaryData": {} })),
    ];
    let secret: Secret = object("s", json!({ "data": { "k": "//79", "e": "" } }));
    assert_eq!(
        config_hash(&config_maps, [&secret]),
        "dd593f958633a2afb035c10fbd43167fb1bdf9f1ae726f47b52c6efcb944c767"
    );
}

#[test]
fn content_changes_the_hash_and_labels_do_not() {
    let hash = |config_map, secret| config_hash([&object("c", config_map)], [&object("s", secret)]);
    let data = |value| json!({ "data": { "k": value } });
    let binary = |value| json!({ "data": { "k": "AA==" }, "binaryData": { "b": value } });
    let labelled = || json!({ "data": { "k": "AA==" }, "metadata": { "labels": { "a": "b" } } });
    let before = hash(data("AA=="), data("AA=="));
    assert_eq!(hash(labelled(), labelled()), before);
    assert_ne!(hash(data("AQ=="), data("AA==")), before);
    assert_ne!(hash(data("AA=="), data("AQ==")), before);
    assert_ne!(hash(binary("AA=="), data("AA==")), hash(binary("AQ=="), data("AA==")));
}

#[test]
fn every_way_to_name_a_config_is_found() {
    let pod = json!({
        "volumes": [
            { "configMap": { "name": "a", "optional": true } },
            { "secret": { "secretName": "a", "optional": true } },
            { "projected": { "sources": [
                { "configMap": { "name": "b" } },
                { "secret": { "name": "b" } },
            ] } },
        ],
        "initContainers": [{ "env": [
            { "valueFrom": { "configMapKeyRef": { "name": "c" } } },
            { "valueFrom": { "secretKeyRef": { "name": "a" } } },
        ] }],
        "containers": [{ "envFrom": [
            { "configMapRef": { "name": "d" } },
            { "secretRef": { "name": "d", "optional": true } },
        ] }],
    });
    let body = json!({ "spec": { "template": { "spec": pod } } });
    assert_eq!(
        named(&Operand::new(Kind::Deployment, None, "any", body)),
        "ConfigMap/a? ConfigMap/b ConfigMap/c ConfigMap/d Secret/a Secret/b Secret/d?"
    );
}

#[test]
fn only_workloads_name_configs_and_take_a_stamp() {
    for mut operand in operands(&facts(Platform::VSphere, OpenShift)) {
        let before = operand.clone();
        operand.stamp("f00d");
        if operand.kind.is_workload() {
            let annotations = &operand.object.data["spec"]["template"]["metadata"]["annotations"];
            assert_eq!(annotations["operator.openshift.io/config-hash"], "f00d");
            assert_eq!(
                named(&operand),
                "ConfigMap/ccm-trusted-ca ConfigMap/cloud-conf Secret/vsphere-cloud-credentials?"
            );
        } else {
            assert_eq!((named(&operand).as_str(), &operand), ("", &before));
        }
    }
}

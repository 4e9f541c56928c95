//! The annotation that restarts a workload's pods when a ConfigMap or Secret of theirs changes.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Write,
};

use aws_lc_rs::digest::{SHA256, digest};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::Operand;

const ANNOTATION: &str = "operator.openshift.io/config-hash";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ConfigKind {
    ConfigMap,
    Secret,
}

/// A ConfigMap or Secret in the workload's namespace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Reference {
    pub(crate) kind: ConfigKind,
    pub(crate) name: String,
    /// Whether the pods can start without it.
    pub(crate) optional: bool,
    /// The keys that they cannot start without.
    pub(crate) keys: BTreeSet<String>,
}

/// What a workload's pods name, each once. Other operands name nothing.
pub(crate) fn references(operand: &Operand) -> Vec<Reference> {
    let pod = &operand.object.data["spec"]["template"]["spec"];
    let mut found = BTreeMap::new();
    let mut note = |holder: &Value, config_map: &str, secret: &str| {
        for (kind, field) in [(ConfigKind::ConfigMap, config_map), (ConfigKind::Secret, secret)] {
            let source = &holder[field];
            if let Some(name) = source["name"].as_str().or(source["secretName"].as_str()) {
                let (optional, keys) =
                    found.entry((kind, name.to_owned())).or_insert((true, BTreeSet::new()));
                if source["optional"] != true {
                    *optional = false;
                    let named = items(&source["items"]).chain([source]);
                    keys.extend(named.filter_map(|it| it["key"].as_str()).map(String::from));
                }
            }
        }
    };
    for volume in items(&pod["volumes"]) {
        for holder in items(&volume["projected"]["sources"]).chain([volume]) {
            note(holder, "configMap", "secret");
        }
    }
    for container in items(&pod["initContainers"]).chain(items(&pod["containers"])) {
        for variable in items(&container["env"]) {
            note(&variable["valueFrom"], "configMapKeyRef", "secretKeyRef");
        }
        for holder in items(&container["envFrom"]) {
            note(holder, "configMapRef", "secretRef");
        }
    }
    let reference = |((kind, name), (optional, keys))| Reference { kind, name, optional, keys };
    found.into_iter().map(reference).collect()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// A hash of the objects' names and content. Without `binaryData` it equals the predecessor's.
pub(crate) fn config_hash<'a>(
    config_maps: impl IntoIterator<Item = &'a ConfigMap>,
    secrets: impl IntoIterator<Item = &'a Secret>,
) -> String {
    let mut content = json!({ "configMaps": {}, "secrets": {} });
    for config_map in config_maps {
        let name = config_map.name_any();
        content["configMaps"][&name] = json!(filled(config_map.data.as_ref()));
        if let Some(binary) = filled(config_map.binary_data.as_ref()) {
            content["binaryData"][&name] = json!(binary);
        }
    }
    for secret in secrets {
        content["secrets"][secret.name_any()] = json!(filled(secret.data.as_ref()));
    }
    content.sort_all_objects();
    let hash = digest(&SHA256, escape_as_go(&content.to_string()).as_bytes());
    hash.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The apiserver returns an empty map as none.
fn filled<V>(map: Option<&BTreeMap<String, V>>) -> Option<&BTreeMap<String, V>> {
    map.filter(|map| !map.is_empty())
}

/// Go's encoder also escapes the characters that are special to HTML and JavaScript.
fn escape_as_go(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        if matches!(character, '<' | '>' | '&' | '\u{2028}' | '\u{2029}') {
            let _ = write!(escaped, "\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

impl Operand {
    /// Puts a [`config_hash`] on a workload's pod template. Other operands stay as they are.
    pub(crate) fn stamp(&mut self, hash: &str) {
        if let Some(metadata) = self.object.data.pointer_mut("/spec/template/metadata") {
            metadata["annotations"][ANNOTATION] = hash.into();
        }
    }
}

mod examples;
mod fuzz;
mod properties;

use serde_json::{Value, json};

use super::keepsake::ANNOTATION;
use crate::api::tests::*;

const KINDS: [&str; 4] = [CLUSTER, CLUSTER_TEMPLATE, MACHINE, MACHINE_TEMPLATE];

fn up(object: &Value) -> Value {
    super::convert(object.clone(), "v1beta2").unwrap()
}

fn down(object: &Value) -> Value {
    super::convert(object.clone(), "v1beta1").unwrap()
}

/// An object with these sections.
fn object(kind: &str, version: &str, mut sections: Value) -> Value {
    sections["apiVersion"] = json!(format!("infrastructure.cluster.x-k8s.io/{version}"));
    sections["kind"] = json!(kind);
    sections["metadata"] = json!({"name": "a"});
    sections
}

fn schema_of(kind: &str, version: &str) -> Value {
    let crd = crd(kind);
    let found = crd["spec"]["versions"].as_array().unwrap().iter().find(|it| it["name"] == version);
    found.unwrap()["schema"]["openAPIV3Schema"].clone()
}

/// The copy in an object's annotation, or null.
fn keepsake(object: &Value) -> Value {
    let text = object["metadata"]["annotations"][ANNOTATION].as_str();
    text.map(|text| serde_json::from_str(text).unwrap()).unwrap_or_default()
}

/// Fails if the apiserver would prune any of the object, or could not decode it.
#[track_caller]
fn assert_fits(object: &Value, schema: &Value) {
    fn fits(path: &str, value: &Value, schema: &Value) {
        match (value, schema["type"].as_str()) {
            (Value::Object(members), Some("object")) => {
                for (name, member) in members {
                    let known = schema["properties"].get(name);
                    let schema = known.unwrap_or(&schema["additionalProperties"]);
                    fits(&format!("{path}.{name}"), member, schema);
                }
            }
            (Value::Array(items), Some("array")) => {
                items.iter().for_each(|item| fits(path, item, &schema["items"]));
            }
            (Value::String(_), Some("string"))
            | (Value::Bool(_), Some("boolean"))
            | (Value::Number(_), Some("integer")) => {}
            _ => assert_eq!(schema["x-kubernetes-int-or-string"], true, "{path} is {value}"),
        }
    }
    for name in ["spec", "status"].into_iter().filter(|name| object.get(name).is_some()) {
        fits(name, &object[name], &schema["properties"][name]);
    }
}

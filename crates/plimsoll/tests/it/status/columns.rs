//! What `kubectl get` shows.

use std::process::Command;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Api, api::ListParams};
use plimsoll_lab::{ControlPlane, ScratchDir};
use serde_json::{Value, json};

use super::{plane, status};
use crate::program::{Running, succeeds};

/// Its conditions are in the schema for the predecessor's sake, and nothing writes them.
const NOT_SHOWN: [&str; 1] = ["Watcher"];

/// The schema of what a column's JSONPath selects, if it can select anything.
fn resolve(root: &Value, path: &str) -> Option<Value> {
    let text = || json!({ "type": "string" });
    let owner = json!({ "properties": { "kind": text(), "name": text() } });
    let mut schema = root.clone();
    schema["properties"]["metadata"] = json!({ "properties": {
        "creationTimestamp": { "type": "string", "format": "date-time" },
        "labels": { "additionalProperties": text() },
        "ownerReferences": { "items": owner },
    }});
    let path = path.replace("\\.", "_").replace("@.", "@");
    for step in path.strip_prefix('.')?.split('.') {
        let (name, filter) = step.split_once('[').map_or((step, None), |it| (it.0, Some(it.1)));
        schema = schema["properties"].get(name).or(schema.get("additionalProperties"))?.clone();
        if let Some(filter) = filter {
            schema = schema.get("items")?.clone();
            if let Some((tested, _)) = filter.strip_prefix("?(@").and_then(|it| it.split_once("=="))
            {
                schema["properties"].get(tested)?;
            }
        }
    }
    Some(schema)
}

async fn crds() -> Vec<CustomResourceDefinition> {
    let api = Api::<CustomResourceDefinition>::all(plane().await.client().unwrap());
    api.list(&ListParams::default()).await.unwrap().items
}

#[tokio::test]
async fn every_served_version_has_columns_that_lead_somewhere() {
    let (crds, mut problems) = (crds().await, Vec::new());
    assert!(crds.len() >= 18, "{}", crds.len());
    for crd in &crds {
        for version in crd.spec.versions.iter().filter(|it| it.served) {
            let mut note = |problem| {
                problems.push(format!("{} {}: {problem}", crd.spec.names.kind, version.name));
            };
            let schema = json!(version.schema)["openAPIV3Schema"].take();
            let columns = version.additional_printer_columns.as_deref().unwrap_or_default();
            if columns.iter().all(|it| it.type_ == "date" || it.priority.is_some()) {
                note("it has no useful column".to_owned());
            }
            for column in columns {
                if resolve(&schema, &column.json_path).is_none_or(|it| it["type"] == "object") {
                    note(format!("{} selects no value", column.json_path));
                }
            }
            assert_eq!(resolve(&schema, ".spec.absent"), None);
        }
    }
    assert!(problems.is_empty(), "{problems:#?}");
}

#[tokio::test]
async fn status_knows_every_kind_that_has_conditions_by_each_of_its_names() {
    for crd in crds().await {
        let (names, schema) = (&crd.spec.names, json!(crd.spec.versions[0].schema));
        let has_conditions = resolve(&schema["openAPIV3Schema"], ".status.conditions").is_some();
        if !has_conditions || NOT_SHOWN.contains(&&*names.kind) {
            continue;
        }
        for name in names.short_names.iter().flatten().chain([&names.plural]) {
            let mut command = status(plane().await.kubeconfig(), &format!("{name}/absent"));
            let error = Running::start(&mut command).end().await.err;
            let is_absent = error.contains("there is no") && error.contains(&names.kind);
            assert!(is_absent, "{name}: {error}");
        }
    }
}

/// The cells of each row that the real kubectl prints, if there is one.
pub(super) async fn kubectl_get(plane: &ControlPlane, line: &str) -> Option<Vec<String>> {
    let (mut kubectl, home) = (Command::new(plane.kubectl()?), ScratchDir::new().unwrap());
    kubectl.arg("get").args(line.split_whitespace());
    let table =
        succeeds(kubectl.env("KUBECONFIG", plane.kubeconfig()).env("HOME", home.path())).await;
    println!("{table}");
    Some(table.lines().map(|row| Vec::from_iter(row.split_whitespace()).join(" ")).collect())
}

#[tokio::test]
async fn kubectl_shows_the_modules_kinds() {
    let plane = plane().await;
    let namespace = plane.create_namespace("kcp").await.unwrap();
    let objects = "apiVersion: operator.kyma-project.io/v1beta2
kind: ModuleReleaseMeta
metadata: { name: dns }
spec:
  moduleName: dns
  ocmComponentName: example.test/dns
  channels: [{ channel: fast, version: 1.3.0 }, { channel: regular, version: 1.2.0 }]
---
apiVersion: operator.kyma-project.io/v1beta2
kind: Manifest
metadata:
  name: prod-dns
  labels: { operator.kyma-project.io/kyma-name: prod, operator.kyma-project.io/module-name: dns }
spec: { version: 1.2.0, remote: true, install: { name: a, source: {} } }";
    plane.apply_in(&namespace, objects).await.unwrap();
    let Some(rows) = kubectl_get(plane, &format!("mrm,manifests -n {namespace}")).await else {
        return eprintln!("skipped: there is no kubectl");
    };
    assert_eq!(rows[0], "NAME MODULE REGULAR MANDATORY AGE");
    assert!(rows[1].contains("/dns dns 1.2.0 ") && rows[4].contains("/prod-dns prod dns 1.2.0 "));
}

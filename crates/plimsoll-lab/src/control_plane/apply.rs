//! Server-side apply of a YAML stream.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::discovery::{self, Scope};
use kube::{Api, Client};
use serde_json::Value;

use super::{POLL, TIME_LIMIT, in_time};

const MAX_BYTES: usize = 32 << 20;
const MAX_DOCUMENTS: usize = 100_000;

pub(super) async fn apply(client: &Client, namespace: &str, yaml: &str) -> Result<()> {
    for document in parse(yaml)? {
        let Document { kind, name, .. } = &document;
        let applied = apply_one(client, namespace, &document).await;
        applied.with_context(|| format!("cannot apply {} {name:?}", kind.kind))?;
    }
    Ok(())
}

#[derive(Debug, PartialEq)]
struct Document {
    kind: GroupVersionKind,
    name: String,
    body: Value,
}

fn parse(yaml: &str) -> Result<Vec<Document>> {
    ensure!(yaml.len() <= MAX_BYTES, "the YAML is larger than {} MiB", MAX_BYTES >> 20);
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_documents: MAX_DOCUMENTS,
            max_nodes: MAX_BYTES,
            max_events: MAX_BYTES,
        },
        legacy_octal_numbers: true, // As kubectl reads file modes.
        with_snippet: false, // A snippet could quote a Secret.
    };
    let bodies: Vec<Value> = serde_saphyr::from_multiple_with_options(yaml, options)
        .map_err(|error| anyhow::anyhow!("the YAML is not valid: {error}"))?;
    let bodies = bodies.into_iter().filter(|body| !body.is_null());
    (1..).zip(bodies).map(|(number, body)| identify(number, body)).collect()
}

fn identify(number: usize, body: Value) -> Result<Document> {
    let field = |path: &str| {
        let value = path.split('.').fold(&body, |value, key| &value[key]);
        value.as_str().with_context(|| format!("document {number} has no {path}"))
    };
    let api_version = field("apiVersion")?;
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let kind = GroupVersionKind::gvk(group, version, field("kind")?);
    Ok(Document { kind, name: field("metadata.name")?.to_owned(), body })
}

async fn apply_one(client: &Client, namespace: &str, document: &Document) -> Result<()> {
    let Document { kind, name, body } = document;
    let (resource, capabilities) = in_time(discovery::pinned_kind(client, kind))
        .await
        .with_context(|| format!("cannot find that kind in {}", kind.api_version()))?;
    let namespace = body["metadata"]["namespace"].as_str().unwrap_or(namespace);
    for segment in [namespace, name] {
        ensure!(!segment.contains(['/', '?', '#', '%']), "{segment:?} is not a valid name");
    }
    let api: Api<DynamicObject> = match capabilities.scope {
        Scope::Cluster => Api::all_with(client.clone(), &resource),
        Scope::Namespaced => Api::namespaced_with(client.clone(), namespace, &resource),
    };
    let params = PatchParams::apply("plimsoll-lab").force().validation_strict();
    let applied = in_time(api.patch(name, &params, &Patch::Apply(body))).await?;
    if resource.plural == "customresourcedefinitions" {
        wait_until_served(client, &applied.try_parse()?).await?;
    }
    Ok(())
}

/// Discovery lists a kind only once its CRD is established, and is what clients go by.
async fn wait_until_served(client: &Client, crd: &CustomResourceDefinition) -> Result<()> {
    let started = Instant::now();
    for version in crd.spec.versions.iter().filter(|version| version.served) {
        let kind = GroupVersionKind::gvk(&crd.spec.group, &version.name, &crd.spec.names.kind);
        while let Err(error) = in_time(discovery::pinned_kind(client, &kind)).await {
            if started.elapsed() > TIME_LIMIT {
                return Err(error.context(format!("it is not established after {TIME_LIMIT:?}")));
            }
            tokio::time::sleep(POLL).await;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: a\nmode: 0644\n";

    #[test]
    fn a_bom_crlf_and_empty_documents_change_nothing() {
        let saved =
            format!("\u{feff}# note\n---\n{CLEAN}---\n# nothing\n---\n").replace('\n', "\r\n");
        let documents = parse(&saved).unwrap();
        assert_eq!(documents, parse(CLEAN).unwrap());
        assert_eq!(documents[0].body["mode"], 0o644);
    }

    #[test]
    fn errors_name_the_place_and_quote_nothing() {
        let error = parse(&format!("{CLEAN}---\napiVersion: v1\nkind: Secret\n")).unwrap_err();
        assert_eq!(error.to_string(), "document 2 has no metadata.name");
        let error = parse("password: hunter2\nnext: [\n").unwrap_err().to_string();
        assert!(error.contains("line") && !error.contains("hunter2"), "{error}");
    }
}

//! Turning a Go manager's manifests into what it needs to run outside the cluster.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

/// Where the apiserver finds a manager's webhooks.
pub(crate) struct Webhooks {
    pub url: String,
    pub ca_pem: String,
}

/// The CRDs in `files` and, for a manager that will run, its webhook configurations.
pub(crate) fn manifests(files: &[PathBuf], webhooks: Option<&Webhooks>) -> Result<String> {
    let adapted = files.iter().map(|file| {
        let read = || adapt(&fs::read_to_string(file)?, webhooks);
        read().with_context(|| format!("cannot use the manifests {}", file.display()))
    });
    adapted.collect()
}

fn adapt(yaml: &str, webhooks: Option<&Webhooks>) -> Result<String> {
    let options = serde_saphyr::options! { with_snippet: false };
    let objects: Vec<Value> = serde_saphyr::from_multiple_with_options(yaml, options)?;
    let kept = objects.into_iter().filter_map(|mut object| {
        match (object["kind"].as_str()?, webhooks) {
            ("CustomResourceDefinition", None) => {
                object.get_mut("spec")?.as_object_mut()?.remove("conversion");
            }
            ("CustomResourceDefinition", Some(webhooks)) => {
                webhooks.redirect(object.pointer_mut("/spec/conversion/webhook/clientConfig"));
            }
            ("MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration", Some(webhooks)) => {
                for webhook in object.get_mut("webhooks")?.as_array_mut()? {
                    webhooks.redirect(webhook.get_mut("clientConfig"));
                }
            }
            _ => return None,
        }
        Some(format!("---\n{object}\n"))
    });
    Ok(kept.collect())
}

impl Webhooks {
    fn redirect(&self, config: Option<&mut Value>) {
        if let Some(config) = config {
            let path = config["service"]["path"].as_str().unwrap_or_default();
            let url = format!("{}{path}", self.url);
            *config = json!({"url": url, "caBundle": BASE64_STANDARD.encode(&self.ca_pem)});
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const YAML: &str = "\
kind: Deployment
---
kind: CustomResourceDefinition
spec: {conversion: {webhook: {clientConfig: {service: {path: /convert}}}}}
---
kind: ValidatingWebhookConfiguration
webhooks: [{clientConfig: {service: {path: /validate}}}]
";

    #[test]
    fn webhooks_lead_to_the_manager_however_the_file_was_saved() {
        let webhooks = Webhooks { url: "https://127.0.0.1:1".into(), ca_pem: "ca".into() };
        let adapted = adapt(YAML, Some(&webhooks)).unwrap();
        let objects: Vec<Value> = serde_saphyr::from_multiple(&adapted).unwrap();
        let to = |path| json!({"url": format!("https://127.0.0.1:1/{path}"), "caBundle": "Y2E="});
        assert_eq!(objects.len(), 2);
        assert_eq!(objects[0]["spec"]["conversion"]["webhook"]["clientConfig"], to("convert"));
        assert_eq!(objects[1]["webhooks"][0]["clientConfig"], to("validate"));
        let saved = format!("\u{feff}{YAML}").replace('\n', "\r\n");
        assert_eq!(adapt(&saved, Some(&webhooks)).unwrap(), adapted);
    }

    #[test]
    fn without_the_manager_nothing_calls_it() {
        let crd = json!({"kind": "CustomResourceDefinition", "spec": {}});
        assert_eq!(adapt(YAML, None).unwrap(), format!("---\n{crd}\n"));
    }
}

//! Tells the apiserver where an operator's webhooks are.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};

use super::{Place, workload};
use crate::{Install, Operator, Webhook, webhook::Job};

/// A CRD, with its conversion webhook if it has one.
pub(super) fn definition(
    crd: &CustomResourceDefinition,
    operator: &Operator,
    place: &Place,
) -> Value {
    let converts_it = |it: &&Webhook| {
        matches!(it.job, Job::Convert(_))
            && (&it.resource.group, &it.resource.kind) == (&crd.spec.group, &crd.spec.names.kind)
    };
    let mut definition = json!(crd);
    // Without it, `clusterctl move` would leave these objects behind for the garbage collector.
    if operator.install.labels.contains_key("cluster.x-k8s.io/provider") {
        definition["metadata"]["labels"]["clusterctl.cluster.x-k8s.io"] = json!("");
    }
    if let Some(webhook) = operator.webhooks.iter().find(converts_it) {
        definition["spec"]["conversion"] = json!({
            "strategy": "Webhook",
            "webhook": {
                "conversionReviewVersions": ["v1"],
                "clientConfig": client_config(webhook, &operator.install, place),
            },
        });
        ask_for_authority(&mut definition, &operator.install, place);
    }
    definition
}

/// The mutating and the validating configuration, each only if it would not be empty.
pub(super) fn configurations(operator: &Operator, place: &Place) -> impl Iterator<Item = Value> {
    let install = &operator.install;
    let configuration = |adjective: &str, prefix: &str, belongs: fn(&Job) -> bool| {
        let members = operator.webhooks.iter().filter(|webhook| belongs(&webhook.job));
        let webhooks: Vec<_> = members.map(|it| registration(prefix, it, install, place)).collect();
        let name = install.name(&format!("{}-webhook-configuration", adjective.to_lowercase()));
        let mut configuration = json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": format!("{adjective}WebhookConfiguration"),
            "metadata": { "name": name },
            "webhooks": webhooks,
        });
        ask_for_authority(&mut configuration, install, place);
        (!webhooks.is_empty()).then_some(configuration)
    };
    [
        configuration("Mutating", "default", |job| matches!(job, Job::Fill(_))),
        configuration("Validating", "validation", |job| matches!(job, Job::Validate(_))),
    ]
    .into_iter()
    .flatten()
}

fn ask_for_authority(object: &mut Value, install: &Install, place: &Place) {
    if let Place::InCluster { .. } = place {
        let certificate = format!("{}/{}", install.namespace, install.name(workload::CERTIFICATE));
        object["metadata"]["annotations"]["cert-manager.io/inject-ca-from"] = json!(certificate);
    }
}

fn client_config(webhook: &Webhook, install: &Install, place: &Place) -> Value {
    let path = webhook.path();
    match place {
        Place::Outside { url, ca } => json!({ "url": format!("{url}{path}"), "caBundle": ca }),
        Place::InCluster { .. } => json!({ "service": {
            "name": install.name(workload::SERVICE),
            "namespace": install.namespace,
            "path": path,
        }}),
    }
}

fn registration(prefix: &str, webhook: &Webhook, install: &Install, place: &Place) -> Value {
    let resource = &webhook.resource;
    json!({
        "name": format!("{prefix}.{}.{}", resource.kind.to_lowercase(), resource.group),
        "admissionReviewVersions": ["v1"],
        "clientConfig": client_config(webhook, install, place),
        "failurePolicy": "Fail",
        "matchPolicy": "Equivalent",
        "sideEffects": "None",
        "rules": [{
            "apiGroups": [resource.group],
            "apiVersions": [resource.version],
            "operations": ["CREATE", "UPDATE"],
            "resources": [resource.plural],
            // The default, spelled out: the list is atomic, so a second applier would conflict.
            "scope": "*",
        }],
    })
}

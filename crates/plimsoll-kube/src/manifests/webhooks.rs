//! Tells the apiserver where an operator's webhooks are.

use std::fmt;

use k8s_openapi::{
    api::admissionregistration::v1::{
        MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
    },
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::api::ApiResource;
use serde_json::{Value, json};

use super::{Place, WEBHOOK_SERVICE};
use crate::{Install, Operator, Webhook, webhook::Job};

/// An object that makes the apiserver call webhooks, and so needs their authority.
#[derive(Clone)]
pub(crate) struct Caller {
    pub(crate) resource: ApiResource,
    pub(crate) name: String,
}

impl fmt::Display for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.resource.kind, self.name)
    }
}

pub(crate) fn callers(operator: &Operator) -> Vec<Caller> {
    let resource = ApiResource::erase::<CustomResourceDefinition>(&());
    // By the webhooks, as a running manager never builds its CRDs.
    let converters = operator.webhooks.iter().filter(|it| matches!(it.job, Job::Convert(_)));
    let names = converters.map(|it| format!("{}.{}", it.resource.plural, it.resource.group));
    let definitions = names.map(|name| Caller { resource: resource.clone(), name });
    admissions(operator).map(|(caller, ..)| caller).chain(definitions).collect()
}

fn converter<'a>(crd: &CustomResourceDefinition, operator: &'a Operator) -> Option<&'a Webhook> {
    operator.webhooks.iter().find(|it| {
        matches!(it.job, Job::Convert(_))
            && (&it.resource.group, &it.resource.kind) == (&crd.spec.group, &crd.spec.names.kind)
    })
}

/// Each configuration that is not empty, what its members' names start with, and those members.
fn admissions(operator: &Operator) -> impl Iterator<Item = (Caller, &str, Vec<&Webhook>)> {
    let admission = |resource, adjective: &str, prefix: &'static str, belongs: fn(&Job) -> bool| {
        let members: Vec<_> = operator.webhooks.iter().filter(|it| belongs(&it.job)).collect();
        let name = operator.install.name(&format!("{adjective}-webhook-configuration"));
        (!members.is_empty()).then_some((Caller { resource, name }, prefix, members))
    };
    let mutating = ApiResource::erase::<MutatingWebhookConfiguration>(&());
    let validating = ApiResource::erase::<ValidatingWebhookConfiguration>(&());
    [
        admission(mutating, "mutating", "default", |job| matches!(job, Job::Fill(_))),
        admission(validating, "validating", "validation", |job| matches!(job, Job::Validate(_))),
    ]
    .into_iter()
    .flatten()
}

/// A CRD, with its conversion webhook if it has one.
pub(super) fn definition(
    crd: &CustomResourceDefinition,
    operator: &Operator,
    place: &Place,
) -> Value {
    let mut definition = json!(crd);
    // Without it, `clusterctl move` would leave these objects behind for the garbage collector.
    if operator.install.labels.contains_key("cluster.x-k8s.io/provider") {
        definition["metadata"]["labels"]["clusterctl.cluster.x-k8s.io"] = json!("");
    }
    if let Some(webhook) = converter(crd, operator) {
        definition["spec"]["conversion"] = json!({
            "strategy": "Webhook",
            "webhook": {
                "conversionReviewVersions": ["v1"],
                "clientConfig": client_config(webhook, &operator.install, place),
            },
        });
    }
    definition
}

pub(super) fn configurations(operator: &Operator, place: &Place) -> impl Iterator<Item = Value> {
    admissions(operator).map(move |(Caller { resource, name }, prefix, members)| {
        let register = |webhook| registration(prefix, webhook, &operator.install, place);
        json!({
            "apiVersion": resource.api_version,
            "kind": resource.kind,
            "metadata": { "name": name },
            "webhooks": Vec::from_iter(members.into_iter().map(register)),
        })
    })
}

/// In a cluster it has no `caBundle`, so that applying it again leaves the manager's in place.
fn client_config(webhook: &Webhook, install: &Install, place: &Place) -> Value {
    let path = webhook.path();
    match place {
        Place::Outside { url, ca } => json!({ "url": format!("{url}{path}"), "caBundle": ca }),
        Place::InCluster(_) => json!({ "service": {
            "name": install.name(WEBHOOK_SERVICE),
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
        // No other update is judged, so labels and finalizers need not wait for a webhook.
        "matchConditions": [{
            "name": "spec-changes",
            "expression": "oldObject == null || object.?spec != oldObject.?spec",
        }],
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

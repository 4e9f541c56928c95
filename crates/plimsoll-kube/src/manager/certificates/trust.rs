//! The `caBundle` of a webhook configuration or a CRD.

use k8s_openapi::ByteString;
use kube::{
    Api, Client,
    api::{DynamicObject, GetParams, ObjectMeta, Patch},
    core::{Request, Resource},
};
use serde::Deserialize;
use serde_json::{Value, json};
use tracing::{info, warn};

use super::{Setback, as_plimsoll};
use crate::manifests::Caller;

/// Annotations that ask another program to write the bundle.
const INJECTORS: [&str; 3] = [
    "cert-manager.io/inject-ca-from",
    "cert-manager.io/inject-ca-from-secret",
    "service.beta.openshift.io/inject-cabundle",
];

/// Whom one object trusts.
pub(super) struct Trust {
    caller: Caller,
    object: Object,
}

/// Either kind, without a CRD's schemas.
#[derive(Deserialize)]
struct Object {
    metadata: ObjectMeta,
    #[serde(default)]
    webhooks: Vec<Value>,
    spec: Option<Spec>,
}

#[derive(Deserialize)]
struct Spec {
    #[serde(default)]
    conversion: Value,
}

impl Trust {
    pub(super) async fn read(client: &Client, caller: &Caller) -> Result<Option<Self>, Setback> {
        let read = async {
            let request = Request::new(DynamicObject::url_path(&caller.resource, None));
            let request = request.get(&caller.name, &GetParams::default());
            client.request(request.map_err(kube::Error::BuildRequest)?).await
        };
        match read.await {
            Ok(object) => Ok(Some(Self { caller: caller.clone(), object })),
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
            Err(error) => Err(Setback::of("read", &caller.to_string(), &error)),
        }
    }

    pub(super) fn is_handed_over(&self) -> bool {
        let asked = self.injectors().next();
        if let Some(annotation) = asked {
            warn!(
                "leaving the caBundle of {} alone, as it has gained the annotation {annotation}; \
                 unless you are going back to another manager, remove it",
                self.caller
            );
        }
        asked.is_some()
    }

    fn injectors(&self) -> impl Iterator<Item = &'static str> {
        let annotations = self.object.metadata.annotations.as_ref();
        INJECTORS.into_iter().filter(move |key| annotations.is_some_and(|it| it.contains_key(*key)))
    }

    /// The merge patch that gives `bundle` to every call of a Service, if one is needed.
    pub(super) fn repair(&self, namespace: &str, service: &str, bundle: &[u8]) -> Option<Value> {
        let Object { metadata, webhooks, spec } = &self.object;
        let bundle = json!(ByteString(bundle.into()));
        let is_ours = |webhook: &Value| {
            let called = &webhook["clientConfig"]["service"];
            called["namespace"] == namespace && called["name"] == service
        };
        let conversion = spec.as_ref().map(|spec| &spec.conversion["webhook"]);
        let ours: Vec<_> = webhooks.iter().chain(conversion).filter(|it| is_ours(it)).collect();
        let is_right = ours.iter().all(|it| it["clientConfig"]["caBundle"] == bundle);
        if ours.is_empty() || (is_right && self.injectors().next().is_none()) {
            return None;
        }

        let mut patch = match conversion {
            Some(_) => {
                let webhook = json!({ "clientConfig": { "caBundle": bundle } });
                json!({ "spec": { "conversion": { "webhook": webhook } } })
            }
            None => {
                let mut webhooks = webhooks.clone();
                for webhook in webhooks.iter_mut().filter(|it| is_ours(it)) {
                    webhook["clientConfig"]["caBundle"] = bundle.clone();
                }
                json!({ "webhooks": webhooks })
            }
        };
        patch["metadata"]["resourceVersion"] = json!(metadata.resource_version);
        for annotation in self.injectors() {
            patch["metadata"]["annotations"][annotation] = Value::Null;
        }
        Some(patch)
    }

    pub(super) async fn write(&self, client: &Client, patch: Value) -> Result<(), Setback> {
        let Caller { resource, name } = &self.caller;
        let api = Api::<DynamicObject>::all_with(client.clone(), resource);
        let written = api.patch_metadata(name, &as_plimsoll(), &Patch::Merge(patch)).await;
        written.map_err(|error| Setback::of("write", &self.caller.to_string(), &error))?;
        info!("wrote the caBundle of {}", self.caller);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
    use kube::api::ApiResource;

    use super::*;

    fn repair(webhooks: Value) -> Option<Value> {
        let resource = ApiResource::erase::<ValidatingWebhookConfiguration>(&());
        let object = json!({ "metadata": { "resourceVersion": "7" }, "webhooks": webhooks });
        let object = serde_json::from_value(object).unwrap();
        Trust { caller: Caller { resource, name: "x".into() }, object }.repair("ns", "svc", b"new")
    }

    fn calling(namespace: &str, bundle: &str) -> Value {
        let service = json!({ "namespace": namespace, "name": "svc" });
        json!({ "clientConfig": { "service": service, "caBundle": ByteString(bundle.into()) } })
    }

    #[test]
    fn only_calls_of_our_service_get_the_bundle() {
        let by_url = json!({ "clientConfig": { "url": "https://hook.example" } });
        let patch = repair(json!([calling("ns", "old"), calling("other", "old"), by_url])).unwrap();
        assert_eq!(
            patch["webhooks"],
            json!([calling("ns", "new"), calling("other", "old"), by_url])
        );
        assert_eq!(patch["metadata"], json!({ "resourceVersion": "7" }));
        assert_eq!(repair(patch["webhooks"].clone()), None);
    }
}

//! The steps of a takeover, and of the way back, that a person takes on purpose.

mod migrate;
mod release;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams};
use kube::{Api, Client, ResourceExt};

use crate::{Error, Operator};
pub use migrate::migrate;
pub use release::{Release, release};

const PAGE: u32 = 500;

/// Whether the cluster defines any of `operator`'s kinds.
pub async fn is_installed(client: &Client, operator: &Operator) -> Result<bool, Error> {
    Ok(!Installed::all(client, operator).await?.is_empty())
}

/// One of an operator's kinds as the cluster defines it now, which may be the predecessor's way.
struct Installed {
    crd: CustomResourceDefinition,
    /// In its storage version, which can be read while no conversion webhook runs.
    resource: ApiResource,
}

impl Installed {
    async fn all(client: &Client, operator: &Operator) -> Result<Vec<Self>, Error> {
        Self::named(client, operator.crds.iter().map(ResourceExt::name_any).collect()).await
    }

    async fn named(client: &Client, names: Vec<String>) -> Result<Vec<Self>, Error> {
        let api = Api::<CustomResourceDefinition>::all(client.clone());
        let mut installed = Vec::new();
        for name in names {
            let crd = api.get_opt(&name).await.map_err(cannot(format!("read the CRD {name}")))?;
            installed.extend(crd.and_then(Self::of));
        }
        Ok(installed)
    }

    fn of(crd: CustomResourceDefinition) -> Option<Self> {
        let (spec, names) = (&crd.spec, &crd.spec.names);
        let stored = spec.versions.iter().find(|version| version.storage)?;
        let kind = GroupVersionKind::gvk(&spec.group, &stored.name, &names.kind);
        Some(Self { resource: ApiResource::from_gvk_with_plural(&kind, &names.plural), crd })
    }

    fn is_namespaced(&self) -> bool {
        self.crd.spec.scope == "Namespaced"
    }

    /// Whether `api_version` is of this kind's group, and names a version that it lacks.
    fn has_dropped(&self, api_version: &str) -> bool {
        api_version.split_once('/').is_some_and(|(group, version)| {
            group == self.resource.group
                && self.crd.spec.versions.iter().all(|it| it.name != version)
        })
    }
}

/// One object, by name.
struct Target {
    api: Api<DynamicObject>,
    name: String,
    /// Such as `Secret prod/cloud-config`.
    title: String,
}

/// The objects of a kind whose metadata passes `wanted`. A Secret's content is never fetched here.
async fn targets(
    client: &Client,
    resource: &ApiResource,
    namespace: Option<&str>,
    wanted: impl Fn(&kube::api::ObjectMeta) -> bool,
) -> Result<Vec<Target>, Error> {
    let api = |namespace: Option<&str>| match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, resource),
        None => Api::<DynamicObject>::all_with(client.clone(), resource),
    };
    let (mut targets, mut params) = (Vec::new(), ListParams::default().limit(PAGE));
    loop {
        let page = api(namespace).list_metadata(&params).await;
        let page = page.map_err(cannot(format!("list {}", resource.plural)))?;
        for object in page.items.iter().filter(|it| wanted(&it.metadata)) {
            let (namespace, name) = (object.namespace(), object.name_any());
            let place = namespace.as_ref().map(|it| format!("{it}/")).unwrap_or_default();
            let title = format!("{} {place}{name}", resource.kind);
            targets.push(Target { api: api(namespace.as_deref()), name, title });
        }
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(targets);
        }
    }
}

fn cannot(what: String) -> impl FnOnce(kube::Error) -> Error {
    move |error| Error::cannot(what, &error)
}

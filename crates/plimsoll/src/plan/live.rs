//! The real cluster. Nothing here can make a call other than GET.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, anyhow, bail};
use axum::http::{Request, Response};
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::client::Body;
use kube::{Api, Client};
use plimsoll_kube::Error;
use plimsoll_kube::rehearsal::Subject;
use serde_json::{Value, json};

use super::kinds::Kind;
use super::object::{Object, is_name, subject, title};
use super::sandbox::Store;

const PAGE: u32 = 500;

pub(super) struct Live {
    client: Client,
    /// `None` is all.
    namespaces: Option<BTreeSet<String>>,
}

/// The plurals that the cluster serves, by API version.
type Served = BTreeMap<String, Vec<String>>;

fn is_forbidden(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == 403)
}

impl Live {
    pub(super) fn new(client: Client, namespaces: Option<BTreeSet<String>>) -> Self {
        Self { client, namespaces }
    }

    /// The one namespace that is planned, if it is one.
    pub(super) fn only_namespace(&self) -> Option<&str> {
        self.namespaces.as_ref().filter(|all| all.len() == 1)?.first().map(String::as_str)
    }

    pub(super) async fn get(&self, uri: &str) -> kube::Result<Response<Body>> {
        let request = Request::get(uri).body(Body::empty()).map_err(kube::Error::HttpError)?;
        self.client.send(request).await
    }

    /// Copies all that a plan of the namespaces, with these objects added, may look at. Secrets
    /// are left until a pass asks for one.
    pub(super) async fn copy(
        &self,
        store: &mut Store,
        given: &[Value],
        selected: Option<&Subject>,
    ) -> Result<()> {
        let (kinds, mut served) = (store.kinds(), Served::new());
        let mut around: BTreeSet<_> = given.iter().map(|it| it.subject().kind).collect();
        around.extend(selected.map(|it| it.kind.clone()));
        // One provider's users need no right to another's kinds.
        let (mut readable, mut forbidden) = (BTreeSet::new(), BTreeMap::new());
        for kind in kinds.all().iter().filter(|it| it.is_namespaced) {
            let (name, provider) = (&kind.resource.kind, kind.provider.as_deref());
            let is_beside =
                |end| around.contains(name) || around.iter().any(|it| it.ends_with(end));
            let is_shut = provider.is_some_and(|it| forbidden.contains_key(it));
            if name == "Secret" || is_shut || !kind.listed_with.is_none_or(is_beside) {
                continue;
            }
            let versions = self.versions(kind, &mut served).await?;
            if name == "Cluster" && versions.first().is_some_and(|it| *it != kind.resource) {
                bail!(
                    "the cluster's Cluster API does not serve v1beta2; upgrade it to 1.11 or later"
                );
            }
            match (self.list_any(&versions).await, provider) {
                (Ok(objects), _) => {
                    readable.extend(provider.filter(|_| !versions.is_empty()));
                    around.extend(objects.first().map(|_| name.clone()));
                    // The pool may be of a kind that we do not know.
                    let pooled =
                        objects.iter().find(|it| it["spec"]["floatingIPPoolRef"].is_object());
                    around.extend(pooled.map(|_| "IPPool".into()));
                    objects.into_iter().try_for_each(|object| adopt(store, kind, object))?;
                }
                (Err(error), Some(provider))
                    if is_forbidden(&error) && !readable.contains(provider) =>
                {
                    forbidden.insert(provider, Error::cannot(format!("list {name}s"), &error));
                }
                (Err(error), _) => bail!(Error::cannot(format!("list {name}s"), &error)),
            }
        }
        let clusters = store.of_kind("Cluster").chain(given);
        around.extend(clusters.filter_map(|it| Some(it.referent("/spec/infrastructureRef")?.kind)));
        let is_needed =
            |provider: &str| around.iter().any(|it| kinds.provider(it) == Some(provider));
        if let Some((_, error)) =
            forbidden.iter().find(|(it, _)| readable.is_empty() || is_needed(it))
        {
            bail!(error.clone());
        } else if readable.is_empty() && given.is_empty() {
            bail!(Error::not_served("OpenStackClusters or AzureClusters", "openstack,azure"));
        }
        self.copy_referents(store, given, &mut served).await
    }

    /// Identities may lie outside the namespaces, and may ask for a namespace's labels.
    async fn copy_referents(
        &self,
        store: &mut Store,
        given: &[Value],
        served: &mut Served,
    ) -> Result<()> {
        let (kinds, mut wanted) = (store.kinds(), BTreeSet::new());
        for object in store.all().chain(given) {
            let own = object.subject();
            identities(&object["spec"], &own.namespace, &mut wanted);
            wanted.insert(subject("Namespace", "", &own.namespace));
            let is_elsewhere = own.namespace.is_empty();
            wanted.extend(is_elsewhere.then_some(own));
        }
        for it in wanted {
            let is_valid = is_name(&it.name) && (it.namespace.is_empty() || is_name(&it.namespace));
            let kind = kinds.named(&it.kind).filter(|_| is_valid && store.get(&it).is_none());
            let Some(kind) = kind else { continue };
            let Some(version) = self.versions(kind, served).await?.into_iter().next() else {
                continue;
            };
            match self.api(&version, &it.namespace).get_opt(&it.name).await {
                Ok(found) => found.into_iter().try_for_each(|it| adopt(store, kind, json!(it)))?,
                // Few may read namespaces, and few identities select by their labels.
                Err(error) if it.kind == "Namespace" && is_forbidden(&error) => {}
                Err(error) => bail!(Error::cannot(format!("read {}", title(&it)), &error)),
            }
        }
        Ok(())
    }

    /// The versions of a kind that both we and the cluster know, the best first.
    async fn versions(&self, kind: &Kind, served: &mut Served) -> Result<Vec<ApiResource>> {
        let mut versions: Vec<_> = kind.versions().iter().map(|it| kind.in_version(it)).collect();
        if kind.resource.group.is_empty() {
            return Ok(versions);
        }
        for ApiResource { api_version, .. } in &versions {
            if !served.contains_key(api_version) {
                let plurals = match self.client.list_api_group_resources(api_version).await {
                    Ok(list) => list.resources.into_iter().map(|it| it.name).collect(),
                    Err(kube::Error::Api(status)) if status.code == 404 => Vec::new(),
                    Err(error) => bail!(Error::cannot(format!("discover {api_version}"), &error)),
                };
                served.insert(api_version.clone(), plurals);
            }
        }
        versions
            .retain(|it| served.get(&it.api_version).is_some_and(|all| all.contains(&it.plural)));
        Ok(versions)
    }

    /// While a conversion webhook is stopped, only the stored version can be read.
    async fn list_any(&self, versions: &[ApiResource]) -> kube::Result<Vec<Value>> {
        let mut first_error = None;
        for version in versions {
            match self.list(version).await {
                Ok(objects) => return Ok(objects),
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        first_error.map_or(Ok(Vec::new()), Err)
    }

    async fn list(&self, resource: &ApiResource) -> kube::Result<Vec<Value>> {
        let mut objects = Vec::new();
        for namespace in self.namespaces.clone().unwrap_or_else(|| [String::new()].into()) {
            let (api, mut params) =
                (self.api(resource, &namespace), ListParams::default().limit(PAGE));
            loop {
                let page = api.list(&params).await?;
                objects.extend(page.items.iter().map(|object| json!(object)));
                params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
                if params.continue_token.is_none() {
                    break;
                }
            }
        }
        Ok(objects)
    }

    fn api(&self, resource: &ApiResource, namespace: &str) -> Api<DynamicObject> {
        match namespace {
            "" => Api::all_with(self.client.clone(), resource),
            _ => Api::namespaced_with(self.client.clone(), namespace, resource),
        }
    }
}

fn adopt(store: &mut Store, kind: &Kind, object: Value) -> Result<()> {
    let name = title(&object.subject());
    let converted = kind.convert(object, &kind.resource.version);
    store.put(converted.map_err(|why| anyhow!("cannot convert {name}: {why}"))?);
    Ok(())
}

/// Collects what each `identityRef` in a spec refers to.
fn identities(value: &Value, namespace: &str, found: &mut BTreeSet<Subject>) {
    for (key, field) in value.as_object().into_iter().flatten() {
        let name = field.text("/name");
        if key != "identityRef" {
            identities(field, namespace, found);
        } else if field["type"] == "ClusterIdentity" {
            found.insert(subject("OpenStackClusterIdentity", "", name));
        } else if field["kind"] == "AzureClusterIdentity" {
            let home = Some(field.text("/namespace")).filter(|it| !it.is_empty());
            found.insert(subject("AzureClusterIdentity", home.unwrap_or(namespace), name));
        }
    }
}

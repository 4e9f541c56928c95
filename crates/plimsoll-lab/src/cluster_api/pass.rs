//! One pass's calls to the apiserver. It remembers what it read, and writes only differences.

use anyhow::{Context, Result};
use kube::api::{ApiResource, DeleteParams, DynamicObject, ListParams, PostParams};
use kube::{Api, Client, ResourceExt};

use super::contract::Contract;
use super::objects::Edit;
use crate::control_plane::in_time;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub(super) resource: ApiResource,
    pub(super) namespace: String,
    pub(super) name: String,
}

pub(super) struct Pass {
    client: Client,
    namespace: String,
    reads: Vec<Key>,
}

/// An object to edit, and what the apiserver last said it was.
pub(super) struct Draft {
    pub(super) object: DynamicObject,
    stored: DynamicObject,
    api: Api<DynamicObject>,
}

impl Pass {
    pub(super) fn new(client: Client, namespace: String) -> Self {
        Self { client, namespace, reads: Vec::new() }
    }

    pub(super) fn into_reads(self) -> Vec<Key> {
        self.reads
    }

    pub(super) async fn get(
        &mut self,
        resource: &ApiResource,
        name: &str,
    ) -> Result<Option<Draft>> {
        self.note(resource, name.to_owned());
        let api = self.api(resource);
        Ok(in_time(api.get_opt(name)).await?.map(|object| Draft::new(api, object)))
    }

    /// The object that the `infrastructureRef` of a spec, or of its template, names.
    pub(super) async fn infrastructure(
        &mut self,
        owner: &DynamicObject,
    ) -> Result<Option<(Contract, Draft)>> {
        let spec = if owner.get("spec.template").is_null() { "spec" } else { "spec.template.spec" };
        let field = |name| {
            let path = format!("{spec}.infrastructureRef.{name}");
            owner.text(&path).with_context(|| format!("{path} is not set"))
        };
        let (contract, resource) =
            Contract::of(&self.client, field("apiGroup")?, field("kind")?).await?;
        Ok(self.get(&resource, field("name")?).await?.map(|infra| (contract, infra)))
    }

    /// The objects that a label selector finds. A kind that is not installed has none.
    pub(super) async fn list(
        &mut self,
        resource: &ApiResource,
        labels: &str,
    ) -> Result<Vec<Draft>> {
        let (api, selector) = (self.api(resource), ListParams::default().labels(labels));
        let listing = async {
            match api.list(&selector).await {
                Err(kube::Error::Api(status)) if status.code == 404 => Ok(Vec::new()),
                listed => listed.map(|it| it.items),
            }
        };
        let objects = in_time(listing).await?;
        for object in &objects {
            self.note(resource, object.name_any());
        }
        Ok(objects.into_iter().map(|object| Draft::new(api.clone(), object)).collect())
    }

    pub(super) async fn create(
        &self,
        resource: &ApiResource,
        object: &DynamicObject,
    ) -> Result<()> {
        in_time(self.api(resource).create(&PostParams::default(), object)).await.map(drop)
    }

    fn api(&self, resource: &ApiResource) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), &self.namespace, resource)
    }

    fn note(&mut self, resource: &ApiResource, name: String) {
        self.reads.push(Key {
            resource: resource.clone(),
            namespace: self.namespace.clone(),
            name,
        });
    }
}

impl Draft {
    fn new(api: Api<DynamicObject>, object: DynamicObject) -> Self {
        Self { stored: object.clone(), object, api }
    }

    /// Writes metadata and spec, then status, each only if it was changed. Either fails if the
    /// object has changed since it was read.
    pub(super) async fn save(&mut self) -> Result<()> {
        let (name, object) = (self.object.name_any(), &mut self.object);
        let params = PostParams { field_manager: Some("capi-stand-in".into()), dry_run: false };
        if object.metadata != self.stored.metadata || object.get("spec") != self.stored.get("spec")
        {
            self.stored = in_time(self.api.replace(&name, &params, object)).await?;
            object.metadata = self.stored.metadata.clone();
        }
        if object.get("status") != self.stored.get("status") {
            self.stored = in_time(self.api.replace_status(&name, &params, object)).await?;
        }
        self.object = self.stored.clone();
        Ok(())
    }

    /// Lets a deleting object go. Unsaved status is dropped, as there may be nothing to write to.
    pub(super) async fn release(mut self, finalizer: &str) -> Result<()> {
        self.object = self.stored.clone();
        if let Some(finalizers) = &mut self.object.metadata.finalizers {
            finalizers.retain(|name| name != finalizer);
        }
        self.save().await
    }

    pub(super) async fn delete(&self) -> Result<()> {
        if !self.object.is_deleting() {
            in_time(self.api.delete_opt(&self.object.name_any(), &DeleteParams::default())).await?;
        }
        Ok(())
    }
}

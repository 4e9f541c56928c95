//! What a runtime gets besides its modules: a namespace, CRDs, the pull secret and the catalog.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::api::DynamicObject;
use kube::{Resource, ResourceExt};
use plimsoll_core::{Failure, Outcome, Wait};
use plimsoll_kube::Key;
use serde::Serialize;
use serde_json::{Value, json};

use super::resolve::Catalog;
use crate::api::names::field_manager::{CATALOG, KYMA_SYNC, LIFECYCLE_MANAGER};
use crate::api::names::{label, label_of};
use crate::api::{self, Id, Kyma, ModuleReleaseMeta, ModuleTemplate};
use crate::runtime::{Remote, Wanted};

static CRDS: LazyLock<Vec<Wanted>> = LazyLock::new(|| {
    let kinds = [Kyma::kind(&()), ModuleReleaseMeta::kind(&()), ModuleTemplate::kind(&())];
    let shared =
        api::crds().into_iter().filter(|crd| kinds.iter().any(|it| *it == crd.spec.names.kind));
    shared.map(|crd| Wanted::new(LIFECYCLE_MANAGER, json!(crd))).collect()
});

const NAMESPACE_LABELS: [(&str, &str); 3] = [
    (label::MANAGED_BY, label::KYMA),
    ("istio-injection", "enabled"),
    ("namespaces.warden.kyma-project.io/validate", "enabled"),
];

/// What the predecessor installed to hear of edits.
const WEBHOOK: [(&str, &str, &str); 10] = [
    ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "skr-webhook"),
    ("apps/v1", "Deployment", "skr-webhook"),
    ("v1", "Service", "skr-webhook"),
    ("v1", "Service", "skr-webhook-metrics"),
    ("v1", "Secret", "skr-webhook-tls"),
    ("scheduling.k8s.io/v1", "PriorityClass", "skr-webhook-priority"),
    ("networking.k8s.io/v1", "NetworkPolicy", "kyma-project.io--seed-to-watcher"),
    ("networking.k8s.io/v1", "NetworkPolicy", "kyma-project.io--metrics-to-watcher"),
    ("networking.k8s.io/v1", "NetworkPolicy", "kyma-project.io--watcher-to-apiserver"),
    ("networking.k8s.io/v1", "NetworkPolicy", "kyma-project.io--watcher-to-dns"),
];

pub(super) struct Supply<'a> {
    pub remote: &'a Remote,
    pub namespace: &'a str,
}

impl Supply<'_> {
    /// Only labels that are missing are set. A module may bring this namespace too, and its values
    /// then stand.
    pub(super) async fn namespace(&self) -> Result<(), Failure> {
        let id = id_of::<Namespace>("", self.namespace);
        let live = self.remote.find(&id).await?;
        let lacks = |key: &str| live.as_ref().is_none_or(|it| !it.labels().contains_key(key));
        let labels: Value = NAMESPACE_LABELS.into_iter().filter(|(key, _)| lacks(key)).collect();
        if live.is_none() {
            let metadata = json!({"name": id.name, "labels": labels});
            let namespace = json!({"apiVersion": "v1", "kind": id.kind, "metadata": metadata});
            self.remote.create(KYMA_SYNC, &namespace).await?;
        } else if labels != json!({}) {
            self.remote
                .patch(KYMA_SYNC, &id, None, &json!({"metadata": {"labels": labels}}))
                .await?;
        }
        Ok(())
    }

    pub(super) async fn crds(&self) -> Result<(), Failure> {
        for crd in CRDS.iter() {
            if !self.remote.find(&crd.id).await?.is_some_and(|live| crd.matches(&live)) {
                self.remote.force(crd).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn pull_secret(
        &self,
        key: &Key,
        secret: Option<Arc<Secret>>,
    ) -> Result<(), Failure> {
        let missing =
            || Failure::permanent("SecretMissing", format!("Secret {key} does not exist"));
        let secret = secret.ok_or_else(missing)?;
        self.remote.apply(LIFECYCLE_MANAGER, self.copy(secret.as_ref())).await.map(drop)
    }

    pub(super) async fn catalog(&self, catalog: &Catalog<'_>) -> Outcome {
        let (metas, templates) = catalog.offered();
        // A channel is offered only once its template is there.
        let templates: Vec<_> = templates.iter().map(|it| self.copy(it.as_ref())).collect();
        let metas: Vec<_> = metas.iter().map(|it| self.copy(it)).collect();
        let kept: Vec<_> = templates.iter().chain(&metas).map(Id::of).collect();
        for copies in [templates, metas] {
            let applied =
                join_all(copies.into_iter().map(|it| self.remote.apply(CATALOG, it))).await;
            if let Some(failure) = applied.into_iter().find_map(Result::err) {
                return awaiting_crd(failure);
            }
        }
        self.prune_catalog(&kept).await.into()
    }

    /// What the runtime's users made themselves has other field managers, and stays.
    async fn prune_catalog(&self, kept: &[Id]) -> Result<(), Failure> {
        for kind in [id_of::<ModuleReleaseMeta>("", ""), id_of::<ModuleTemplate>("", "")] {
            for object in self.remote.ours(&kind).await? {
                let id = kind.sibling(&object.metadata);
                let synced =
                    object.managed_fields().iter().any(|it| it.manager.as_deref() == Some(CATALOG));
                if synced && id.namespace == self.namespace && !kept.contains(&id) {
                    self.remote.delete(&id, &object).await?;
                }
            }
        }
        Ok(())
    }

    /// Takes back all but the namespace and the pull secret, which unmanaged modules may need.
    pub(super) async fn withdraw(&self) -> Result<(), Outcome> {
        for (api_version, kind, name) in WEBHOOK {
            let id = Id::new(api_version, kind, self.namespace, name);
            let live = self.remote.fetch(&id).await?;
            if let Some(live) =
                live.filter(|it| label_of(&it.metadata, label::MANAGED_BY).is_some())
            {
                self.remote.delete(&id, &live).await?;
            }
        }
        // A runtime may be a control plane too, whose Kymas would go with the CRD.
        if !self.remote.list(&id_of::<Kyma>("", ""), "", 1).await?.is_empty() {
            return Ok(self.prune_catalog(&[]).await?);
        }
        let mut left = None;
        for crd in CRDS.iter() {
            if let Some(live) = self.remote.find(&crd.id).await? {
                let wait =
                    self.remote.delete(&crd.id, &live).await?.map(|it| lingering(&crd.id, &it));
                left = left.or(wait);
            }
        }
        left.map_or(Ok(()), |wait| Err(wait.into()))
    }

    /// An object of the control plane, without its owners, finalizers and history.
    fn copy<K: Resource + Serialize>(&self, object: &K) -> Value {
        let mut copy = json!(object);
        copy["metadata"] = json!({
            "name": object.name_any(),
            "namespace": self.namespace,
            "labels": object.labels(),
            "annotations": object.annotations(),
        });
        copy
    }
}

pub(super) fn id_of<K: Resource<DynamicType = ()>>(namespace: &str, name: &str) -> Id {
    Id::new(&K::api_version(&()), &K::kind(&()), namespace, name)
}

/// A CRD takes a moment to be served, which is no failure.
pub(super) fn awaiting_crd(failure: Failure) -> Outcome {
    if failure.why().reason() != Remote::NOT_SERVED {
        return failure.into();
    }
    Wait::polled(Remote::NOT_SERVED, failure.why().message()).within(Duration::from_mins(2)).into()
}

pub(super) fn lingering(id: &Id, object: &DynamicObject) -> Wait {
    let finalizers = object.finalizers().join(", ");
    Wait::polled("WaitingForDeletion", format!("{id} is held by the finalizers {finalizers}"))
}

//! Objects of any kind that the operator meets. An empty namespace stands for none.

use kube::api::{
    ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams,
};
use kube::{Api, Client};
use serde_json::{Value, json};

use crate::harness::{Version, eventually};

pub(super) const CONFIG_KINDS: [&str; 7] = [
    "APIServer",
    "ClusterOperator",
    "ClusterVersion",
    "FeatureGate",
    "Infrastructure",
    "Network",
    "Proxy",
];

pub(super) fn resource(kind: &str) -> ApiResource {
    let group = match kind {
        _ if CONFIG_KINDS.contains(&kind) => "config.openshift.io",
        _ if kind.contains("Role") => "rbac.authorization.k8s.io",
        _ if kind.starts_with("Validating") => "admissionregistration.k8s.io",
        "DaemonSet" | "Deployment" | "ReplicaSet" => "apps",
        "Lease" => "coordination.k8s.io",
        "PodDisruptionBudget" => "policy",
        _ => "",
    };
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind))
}

pub(crate) struct Objects(Client);

impl Objects {
    pub(super) fn new(client: Client) -> Self {
        Self(client)
    }

    pub(crate) fn api(&self, kind: &str, namespace: &str) -> Api<DynamicObject> {
        match namespace {
            "" => Api::all_with(self.0.clone(), &resource(kind)),
            _ => Api::namespaced_with(self.0.clone(), namespace, &resource(kind)),
        }
    }

    /// Creates an object, or replaces what an earlier `put` set. A status takes a second write.
    pub(crate) async fn put(&self, kind: &str, namespace: &str, name: &str, mut object: Value) {
        (object["apiVersion"], object["kind"]) = (resource(kind).api_version.into(), kind.into());
        object["metadata"]["name"] = name.into();
        let (api, params) = (self.api(kind, namespace), PatchParams::apply("test").force());
        let status = object.as_object_mut().unwrap().remove("status");
        api.patch(name, &params, &Patch::Apply(&object)).await.unwrap();
        if let Some(status) = status {
            let object =
                json!({"apiVersion": object["apiVersion"], "kind": kind, "status": status});
            api.patch_status(name, &params, &Patch::Apply(object)).await.unwrap();
        }
    }

    /// As `kubectl patch` does it: strategic where the kind allows, and else a merge. A patch
    /// with a status goes to that subresource.
    pub(crate) async fn patch(&self, kind: &str, namespace: &str, name: &str, patch: Value) {
        let (api, is_status) = (self.api(kind, namespace), patch.get("status").is_some());
        let patch = if CONFIG_KINDS.contains(&kind) {
            Patch::Merge(patch)
        } else {
            Patch::Strategic(patch)
        };
        let params =
            PatchParams { field_manager: Some("kubectl-patch".into()), ..Default::default() };
        match is_status {
            true => api.patch_status(name, &params, &patch).await.unwrap(),
            false => api.patch(name, &params, &patch).await.unwrap(),
        };
    }

    pub(crate) async fn delete(&self, kind: &str, namespace: &str, name: &str) {
        self.api(kind, namespace).delete(name, &DeleteParams::default()).await.unwrap();
    }

    pub(crate) async fn find(&self, kind: &str, namespace: &str, name: &str) -> Option<Version> {
        self.api(kind, namespace).get_opt(name).await.unwrap().as_ref().map(Version::of)
    }

    /// An object that must exist.
    pub(crate) async fn get(&self, kind: &str, namespace: &str, name: &str) -> Version {
        self.find(kind, namespace, name).await.unwrap_or_else(|| panic!("no {kind} {name}"))
    }

    /// Waits until an object exists and passes `check`.
    pub(crate) async fn until(
        &self,
        kind: &str,
        namespace: &str,
        name: &str,
        check: impl Fn(&Version) -> bool,
    ) -> Version {
        let mut found = None;
        eventually(&format!("{kind} {name} to be as expected"), async || {
            found = self.find(kind, namespace, name).await.filter(&check);
            found.is_some()
        })
        .await;
        found.unwrap()
    }

    pub(crate) async fn list(&self, kind: &str, namespace: &str) -> Vec<Version> {
        let list = self.api(kind, namespace).list(&ListParams::default()).await.unwrap();
        list.items.iter().map(Version::of).collect()
    }

    /// Deletes all that `labels` selects, if the kind is served.
    pub(super) async fn clear(&self, kind: &str, namespace: &str, labels: &str) {
        let (now, chosen) =
            (DeleteParams::default().grace_period(0), ListParams::default().labels(labels));
        match self.api(kind, namespace).delete_collection(&now, &chosen).await {
            Err(kube::Error::Api(status)) if status.code == 404 => {}
            result => drop(result.unwrap()),
        }
    }
}

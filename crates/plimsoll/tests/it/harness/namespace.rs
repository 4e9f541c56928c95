//! Making and finding objects in one of a world's namespaces.

use std::sync::Arc;

use kube::Client;
use plimsoll_lab::{AuditEntry, ControlPlane};
use serde_json::{Value, json};

use super::foresight::Edit;
use super::object::{Kind, Object, Version};
use super::provider::Provider;
use super::wait::eventually;
use super::witness::Witness;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    ControlPlane,
    Worker,
}

pub(crate) struct Namespace<P: Provider> {
    pub name: String,
    pub client: Client,
    pub control_plane: &'static ControlPlane,
    pub facts: P::Facts,
    pub(super) watch_filter: Option<String>,
    pub witness: Arc<Witness>,
}

impl<P: Provider> Namespace<P> {
    pub(crate) fn object(&self, kind: Kind, name: &str) -> Object {
        Object {
            api: kind.api(&self.client, &self.name),
            name: name.into(),
            namespace: self.name.clone(),
            kind,
            witness: Arc::clone(&self.witness),
        }
    }

    pub(crate) async fn list(&self, kind: Kind) -> Vec<Version> {
        kind.list(&self.client, &self.name).await
    }

    /// Applies YAML or JSON documents just as they are.
    pub(crate) async fn try_apply_text(&self, yaml: &str) -> anyhow::Result<()> {
        self.witness.planned(Edit::Apply(yaml), self.control_plane.apply_in(&self.name, yaml)).await
    }

    /// Applies an object, adding its type, its name and the world's watch filter.
    pub(crate) async fn try_apply(
        &self,
        kind: Kind,
        name: &str,
        body: Value,
    ) -> anyhow::Result<Object> {
        self.try_apply_text(&self.document(kind, name, body).to_string()).await?;
        Ok(self.object(kind, name))
    }

    pub(crate) fn document(&self, kind: Kind, name: &str, body: Value) -> Value {
        let resource = kind.resource();
        let mut head = json!({"apiVersion": resource.api_version, "kind": resource.kind});
        head["metadata"] = json!({"name": name});
        if let Some(filter) = &self.watch_filter {
            head["metadata"]["labels"] = json!({"cluster.x-k8s.io/watch-filter": filter});
        }
        merged(head, body)
    }

    /// In one go, as from one file.
    async fn apply_all(&self, documents: &[Value]) {
        let documents: Vec<_> = documents.iter().map(Value::to_string).collect();
        self.try_apply_text(&documents.join("\n---\n")).await.unwrap();
    }

    pub(crate) async fn apply(&self, kind: Kind, name: &str, body: Value) -> Object {
        self.try_apply(kind, name, body).await.unwrap()
    }

    /// The provider's usual cluster, with `changes` merged in.
    pub(crate) fn cluster_spec(&self, changes: Value) -> Value {
        merged(P::usual_cluster(&self.facts), changes)
    }

    /// The provider's usual machine, with `changes` merged in.
    pub(crate) fn machine_spec(&self, changes: Value) -> Value {
        merged(P::usual_machine(&self.facts), changes)
    }

    /// Makes a Cluster and the provider's cluster, which it returns.
    pub(crate) async fn cluster(&self, name: &str, changes: Value) -> Object {
        self.apply_all(&self.cluster_documents(name, changes)).await;
        self.object(P::KINDS[0], name)
    }

    pub(crate) fn cluster_documents(&self, name: &str, changes: Value) -> [Value; 2] {
        let spec = json!({"infrastructureRef": reference(P::KINDS[0], name)});
        [
            self.document(P::KINDS[0], name, json!({"spec": self.cluster_spec(changes)})),
            self.document(Kind::Cluster, name, json!({"spec": spec})),
        ]
    }

    /// Makes a Machine, its bootstrap Secret and the provider's machine, which it returns.
    pub(crate) async fn machine(
        &self,
        cluster: &str,
        name: &str,
        role: Role,
        changes: Value,
    ) -> Object {
        self.machine_with(cluster, name, role, changes, json!({})).await
    }

    /// The same, with `core` merged into the Machine: `{"spec": {"failureDomain": "2"}}`.
    pub(crate) async fn machine_with(
        &self,
        cluster: &str,
        name: &str,
        role: Role,
        changes: Value,
        core: Value,
    ) -> Object {
        self.apply_all(&self.machine_documents(cluster, name, role, changes, core)).await;
        self.object(P::KINDS[1], name)
    }

    /// The Secret, the provider's machine and the Machine.
    pub(crate) fn machine_documents(
        &self,
        cluster: &str,
        name: &str,
        role: Role,
        changes: Value,
        core: Value,
    ) -> [Value; 3] {
        let mut metadata = json!({"labels": {"cluster.x-k8s.io/cluster-name": cluster}});
        if role == Role::ControlPlane {
            metadata["labels"]["cluster.x-k8s.io/control-plane"] = json!("");
        }
        let secret = format!("{name}-bootstrap");
        let spec = json!({
            "clusterName": cluster,
            "bootstrap": {"dataSecretName": secret},
            "infrastructureRef": reference(P::KINDS[1], name),
        });
        let usual =
            merged(json!({"metadata": metadata, "spec": spec}), P::core_machine(cluster, role));
        let core = merged(usual, core);

        let data = json!({"format": "cloud-config", "value": "#cloud-config\n"});
        let data = json!({"metadata": metadata, "stringData": data});
        let body = json!({"metadata": core["metadata"], "spec": self.machine_spec(changes)});
        [
            self.document(Kind::Secret, &secret, data),
            self.document(P::KINDS[1], name, body),
            self.document(Kind::Machine, name, core),
        ]
    }

    /// Deletes the Machine, and waits for it to go.
    pub(crate) async fn delete_machine(&self, name: &str) {
        self.delete_and_wait(Kind::Machine, name).await;
    }

    /// Deletes the Cluster, and waits for it to go with its machines.
    pub(crate) async fn delete_cluster(&self, name: &str) {
        self.delete_and_wait(Kind::Cluster, name).await;
    }

    async fn delete_and_wait(&self, kind: Kind, name: &str) {
        let object = self.object(kind, name);
        object.delete().await;
        object.gone().await;
    }

    /// Waits until every cluster, machine and server of the provider is settled.
    pub(crate) async fn all_ready(&self) {
        eventually("every object to be ready and settled", async || {
            self.witness.assert_no_violation();
            for &kind in P::KINDS {
                if !self.list(kind).await.iter().all(Version::is_settled) {
                    return false;
                }
            }
            true
        })
        .await;
    }

    /// The operator's requests in this namespace so far, from the apiserver's audit log.
    pub(crate) fn kubernetes_calls(&self) -> Vec<AuditEntry> {
        let mut calls = self.control_plane.audit().unwrap();
        let user = format!("system:serviceaccount:{0}-system:{0}-manager", P::PREFIX);
        calls.retain(|call| call.user == user && call.namespace == self.name);
        calls
    }

    pub(crate) fn kubernetes_writes(&self) -> Vec<AuditEntry> {
        self.kubernetes_calls().into_iter().filter(AuditEntry::is_write).collect()
    }
}

pub(crate) fn reference(kind: Kind, name: &str) -> Value {
    let resource = kind.resource();
    json!({"apiGroup": resource.group, "kind": resource.kind, "name": name})
}

/// A JSON merge patch: objects merge, null removes, and anything else replaces.
pub(crate) fn merged(base: Value, changes: Value) -> Value {
    let Value::Object(changes) = changes else { return changes };
    let mut fields = if let Value::Object(fields) = base { fields } else { Default::default() };
    for (key, change) in changes {
        let old = fields.remove(&key).unwrap_or_default();
        if !change.is_null() {
            fields.insert(key, merged(old, change));
        }
    }
    Value::Object(fields)
}

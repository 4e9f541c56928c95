//! Machine pools, and the workload cluster that their instances join.

use std::collections::BTreeSet;
use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use k8s_openapi::api::core::v1::Node;
use kube::Api;
use kube::api::Patch;
use plimsoll_lab::azure::Probe;
use serde_json::{Value, json};
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::{KUBERNETES_VERSION, Kind, Namespace, Object, World, merged};
use crate::harness::namespace::reference;
use crate::harness::{BACKGROUND, until_allowed};

pub(crate) const POOL_KINDS: [Kind; 2] = [Kind::AzureMachinePool, Kind::AzureMachinePoolMachine];

/// A workload cluster. Its Nodes are in the world's own apiserver.
pub(crate) struct Workload {
    /// What its Secret holds at first.
    pub kubeconfig: Value,
    pub user: String,
    door: Arc<Door>,
}

#[derive(Default)]
struct Door {
    is_closed: AtomicBool,
    joined: AtomicUsize,
}

impl Workload {
    /// How many Nodes have turned ready so far.
    pub(crate) fn joined(&self) -> usize {
        self.door.joined.load(Ordering::SeqCst)
    }

    /// While it is closed, no new Node joins.
    pub(crate) fn set_closed(&self, is_closed: bool) {
        self.door.is_closed.store(is_closed, Ordering::SeqCst);
    }
}

impl World {
    /// Gives a ready Node to each instance that runs in the group `cluster`. Worlds share their
    /// Nodes, so no other world may use that name.
    pub(crate) async fn workload(&self, cluster: &str) -> Workload {
        let (plane, namespace) = (self.control_plane, &self.name);
        let rights = format!(
            "{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: workload}}}}
---
{{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {{name: workload}},
  rules: [{{apiGroups: [''], resources: [nodes], verbs: [list]}}]}}
---
{{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {{name: workload-{namespace}}},
  roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: workload}},
  subjects: [{{kind: ServiceAccount, name: workload, namespace: {namespace}}}]}}"
        );
        self.try_apply_text(&rights).await.unwrap();
        let user = format!("system:serviceaccount:{namespace}:workload");
        until_allowed(plane, &user, json!({"verb": "list", "resource": "nodes"})).await;
        let file = plane.service_account_kubeconfig(namespace, "workload").await.unwrap();
        let kubeconfig: Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
        let token = kubeconfig["users"][0]["user"]["token"].as_str().map(String::from);
        self.witness.add_secrets(token);
        self.set_kubeconfig(cluster, &kubeconfig).await;

        let (probe, group) = (self.simulator().probe().unwrap(), self.cloud.group_id(cluster));
        let workload = Workload { kubeconfig, user, door: Arc::default() };
        let door = Arc::clone(&workload.door);
        let kubelets = BACKGROUND.spawn(async move {
            let (nodes, mut joined) = (Api::all(plane.client().unwrap()), BTreeSet::new());
            loop {
                sleep(Duration::from_millis(250)).await;
                let running = running(&probe, &group).await.unwrap_or_default();
                for vm in running.iter().filter(|_| !door.is_closed.load(Ordering::SeqCst)) {
                    if joined.insert(vm["properties"]["vmId"].to_string()) {
                        join(&nodes, vm).await;
                        door.joined.fetch_add(1, Ordering::SeqCst);
                    }
                }
            }
        });
        self.cloud.kubelets.lock().push(AbortOnDropHandle::new(kubelets));
        workload
    }
}

async fn running(probe: &Probe, group: &str) -> anyhow::Result<Vec<Value>> {
    let compute = format!("{group}/providers/Microsoft.Compute");
    let mut all = probe.list(&format!("{compute}/virtualMachines")).await?;
    for set in probe.list(&format!("{compute}/virtualMachineScaleSets")).await? {
        if set["properties"]["orchestrationMode"] == "Uniform" {
            all.extend(
                probe.list(&format!("{}/virtualMachines", set["id"].as_str().unwrap())).await?,
            );
        }
    }
    all.retain(|vm| vm["properties"]["provisioningState"] == "Succeeded");
    Ok(all)
}

async fn join(nodes: &Api<Node>, vm: &Value) {
    let name = vm["properties"]["vmId"].as_str().unwrap();
    let spec = json!({"providerID": format!("azure://{}", vm["id"].as_str().unwrap())});
    let node = serde_json::from_value(json!({"metadata": {"name": name}, "spec": spec})).unwrap();
    nodes.create(&Default::default(), &node).await.unwrap();
    let conditions = json!([{"type": "Ready", "status": "True"}]);
    // A default image has the version of its kubelet.
    let image =
        vm["properties"]["storageProfile"]["imageReference"]["communityGalleryImageId"].as_str();
    let version = image.and_then(|it| it.rsplit('/').next());
    let version = version.map_or(KUBERNETES_VERSION.into(), |it| format!("v{it}"));
    let status = json!({"conditions": conditions, "nodeInfo": {"kubeletVersion": version}});
    let patch = Patch::Merge(json!({"status": status}));
    nodes.patch_status(name, &Default::default(), &patch).await.unwrap();
}

impl Namespace {
    pub(crate) async fn set_kubeconfig(&self, cluster: &str, kubeconfig: &Value) {
        let body = json!({"stringData": {"value": kubeconfig.to_string()}});
        self.apply(Kind::Secret, &format!("{cluster}-kubeconfig"), body).await;
    }

    fn labelled(&self, kind: Kind, name: &str, cluster: &str, body: Value) -> Value {
        let (resource, labels) =
            (kind.resource(), json!({"cluster.x-k8s.io/cluster-name": cluster}));
        let metadata = json!({"name": name, "namespace": self.name, "labels": labels});
        merged(
            json!({"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata}),
            body,
        )
    }

    /// The Secret `<name>-bootstrap`, and a MachinePool with `core` merged in.
    pub(crate) fn pool_owners(
        &self,
        cluster: &str,
        name: &str,
        replicas: usize,
        core: Value,
    ) -> [Value; 2] {
        let secret = format!("{name}-bootstrap");
        let data = json!({"format": "cloud-config", "value": "#cloud-config\n"});
        let machine = json!({
            "clusterName": cluster, "version": KUBERNETES_VERSION,
            "bootstrap": {"dataSecretName": secret},
            "infrastructureRef": reference(Kind::AzureMachinePool, name),
        });
        let spec =
            json!({"clusterName": cluster, "replicas": replicas, "template": {"spec": machine}});
        [
            self.labelled(Kind::Secret, &secret, cluster, json!({"stringData": data})),
            self.labelled(Kind::MachinePool, name, cluster, merged(json!({"spec": spec}), core)),
        ]
    }

    /// An AzureMachinePool of the usual machines, with `changes` merged into its spec.
    pub(crate) fn pool_document(&self, cluster: &str, name: &str, changes: Value) -> Value {
        let spec =
            json!({"location": self.facts.location, "template": self.machine_spec(json!({}))});
        self.labelled(Kind::AzureMachinePool, name, cluster, json!({"spec": merged(spec, changes)}))
    }

    /// Makes all three, and returns the AzureMachinePool.
    pub(crate) async fn pool(
        &self,
        cluster: &str,
        name: &str,
        replicas: usize,
        changes: Value,
        core: Value,
    ) -> Object {
        let pool = self.pool_document(cluster, name, changes);
        for document in [pool].into_iter().chain(self.pool_owners(cluster, name, replicas, core)) {
            self.try_apply_text(&document.to_string()).await.unwrap();
        }
        self.object(Kind::AzureMachinePool, name)
    }
}

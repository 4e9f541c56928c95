//! Stands in for the scheduler and the kubelets, so that Kubernetes' own controllers can roll
//! workloads out. No container is ever run.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::StreamExt;
use k8s_openapi::api::core::v1::{ConfigMap, Node, Pod, PodSpec, Secret};
use k8s_openapi::jiff::Timestamp;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, PostParams};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use crate::control_plane::in_time;

/// How soon a round that failed, or found a volume missing, is repeated.
const RETRY: Duration = Duration::from_millis(300);
const CONTROL_PLANE_NODES: [&str; 2] = ["control-0", "control-1"];
const WORKER_NODE: &str = "worker-0";

type Health = Box<dyn Fn(&Pod) -> bool + Send + Sync>;

/// Binds each pod to a Node that its selector allows, and marks it ready once the ConfigMaps and
/// Secrets that it mounts exist. Taints and resources are not considered. Dropping it stops it.
pub struct Kubelet {
    shared: Arc<Shared>,
    _task: AbortOnDropHandle<()>,
}

struct Shared {
    client: Client,
    health: Mutex<Health>,
    head_start: Mutex<Duration>,
    changed: Notify,
}

impl Kubelet {
    /// Registers the Nodes `control-0`, `control-1` and `worker-0`, and works on the current runtime.
    pub async fn start(client: Client) -> Result<Self> {
        let health: Mutex<Health> = Mutex::new(Box::new(|_| true));
        let head_start = Mutex::default();
        let shared = Arc::new(Shared { client, health, head_start, changed: Notify::new() });
        for name in CONTROL_PLANE_NODES {
            shared.register(name, &["master", "control-plane"]).await?;
        }
        shared.register(WORKER_NODE, &["worker"]).await?;
        let task = tokio::spawn(Arc::clone(&shared).run());
        Ok(Self { shared, _task: AbortOnDropHandle::new(task) })
    }

    /// From now on a pod, new or running, is ready only while `is_healthy` says so.
    pub fn set_health(&self, is_healthy: impl Fn(&Pod) -> bool + Send + Sync + 'static) {
        *self.shared.health.lock() = Box::new(is_healthy);
        self.shared.changed.notify_one();
    }

    /// From now on a pod that turns ready says that it has been so for this long, which spares
    /// the wait for its workload's `minReadySeconds`.
    pub fn set_head_start(&self, head_start: Duration) {
        *self.shared.head_start.lock() = head_start;
    }

    /// Registers another worker Node.
    pub async fn add_node(&self, name: &str) -> Result<()> {
        self.shared.register(name, &["worker"]).await
    }
}

impl Shared {
    async fn register(&self, name: &str, roles: &[&str]) -> Result<()> {
        let mut labels = json!({"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"});
        for role in roles {
            labels[format!("node-role.kubernetes.io/{role}")] = "".into();
        }
        let node = json!({
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": name, "labels": labels},
            "spec": {"taints": []},
        });
        let nodes = Api::<Node>::all(self.client.clone());
        // The second time lifts the taint that the apiserver puts on every new Node.
        for _ in 0..2 {
            let params = PatchParams::apply("kubelet").force();
            in_time(nodes.patch(name, &params, &Patch::Apply(&node)))
                .await
                .with_context(|| format!("cannot register the Node {name}"))?;
        }
        Ok(())
    }

    async fn run(self: Arc<Self>) {
        let pods = Api::<Pod>::all(self.client.clone());
        let events = watcher(pods, watcher::Config::default()).default_backoff();
        let mut events = pin!(events.ready_chunks(64));
        loop {
            let settled = self.round().await.unwrap_or(false);
            tokio::select! {
                _ = events.next() => {}
                () = self.changed.notified() => {}
                () = tokio::time::sleep(RETRY), if !settled => {}
            }
        }
    }

    /// Takes each pod one step on, and says whether only an event can call for another.
    async fn round(&self) -> Result<bool> {
        let everything = ListParams::default();
        let pods = in_time(Api::<Pod>::all(self.client.clone()).list(&everything)).await?.items;
        let mut settled = true;
        for pod in &pods {
            let api = Api::namespaced(self.client.clone(), &pod.namespace().unwrap_or_default());
            let Some(spec) = &pod.spec else { continue };
            if pod.metadata.deletion_timestamp.is_some() {
                in_time(api.delete(&pod.name_any(), &DeleteParams::default().grace_period(0)))
                    .await?;
            } else if spec.node_name.is_some() {
                let mounted = is_ready(pod) || self.has_volumes(pod, spec).await?;
                let ready = mounted && self.health.lock()(pod);
                settled &= mounted;
                if ready != is_ready(pod) {
                    let age = if ready { *self.head_start.lock() } else { Duration::ZERO };
                    report(&api, pod, ready, Timestamp::now().checked_sub(age)?).await?;
                }
            } else if self.bind(&api, pod, &pods).await? {
                // The next pod's place depends on this one's.
                return Ok(false);
            }
        }
        Ok(settled)
    }

    async fn bind(&self, api: &Api<Pod>, pod: &Pod, all: &[Pod]) -> Result<bool> {
        let spec = json!(pod.spec);
        // A DaemonSet's pod names its Node.
        let pinned = spec.pointer(
            "/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution\
             /nodeSelectorTerms/0/matchFields/0/values/0",
        );
        let fits = |node: &&Node| {
            let mut selector = spec["nodeSelector"].as_object().into_iter().flatten();
            selector
                .all(|(key, value)| node.labels().get(key).map(String::as_str) == value.as_str())
                && pinned.is_none_or(|name| *name == node.name_any())
        };
        let siblings = |node: &&Node| {
            let on_it =
                |it: &&Pod| it.spec.as_ref().is_some_and(|it| it.node_name == node.metadata.name);
            all.iter().filter(on_it).filter(|it| it.labels() == pod.labels()).count()
        };
        let nodes =
            in_time(Api::<Node>::all(self.client.clone()).list(&ListParams::default())).await?;
        let Some(node) = nodes.iter().filter(fits).min_by_key(siblings) else { return Ok(false) };
        let name = pod.name_any();
        let binding = json!({
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": {"name": name},
            "target": {"kind": "Node", "name": node.name_any()},
        });
        let _: Value =
            in_time(api.create_subresource("binding", &name, &PostParams::default(), &binding))
                .await?;
        Ok(true)
    }

    async fn has_volumes(&self, pod: &Pod, spec: &PodSpec) -> Result<bool> {
        let namespace = pod.namespace().unwrap_or_default();
        let config_maps = Api::<ConfigMap>::namespaced(self.client.clone(), &namespace);
        let secrets = Api::<Secret>::namespaced(self.client.clone(), &namespace);
        for volume in spec.volumes.iter().flatten() {
            if let Some(source) = volume.config_map.as_ref().filter(|it| it.optional != Some(true))
                && in_time(config_maps.get_metadata_opt(&source.name)).await?.is_none()
            {
                return Ok(false);
            }
            if let Some(source) = volume.secret.as_ref().filter(|it| it.optional != Some(true))
                && let Some(name) = &source.secret_name
                && in_time(secrets.get_metadata_opt(name)).await?.is_none()
            {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

async fn report(api: &Api<Pod>, pod: &Pod, ready: bool, since: Timestamp) -> Result<()> {
    let condition = json!({
        "type": "Ready",
        "status": if ready { "True" } else { "False" },
        "lastTransitionTime": since.strftime("%FT%TZ").to_string(),
    });
    let status =
        Patch::Strategic(json!({"status": {"phase": "Running", "conditions": [condition]}}));
    in_time(api.patch_status(&pod.name_any(), &PatchParams::default(), &status)).await?;
    Ok(())
}

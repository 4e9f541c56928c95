//! The apiservers that worlds share.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use parking_lot::Mutex;
use plimsoll_lab::{ControlPlane, Kubelet};
use serde_json::json;
use tokio::sync::OnceCell;

use crate::harness::BACKGROUND;
use crate::program::{plimsoll, succeeds};

/// What `plimsoll manifests` prints: the CRDs, and the rest but for the Deployment.
async fn printed(flags: &str) -> [String; 2] {
    let all = succeeds(&mut plimsoll(&format!("manifests --controllers=modules {flags}"))).await;
    let is = |document: &str, kind| {
        document.lines().any(|line| line.strip_prefix("kind: ") == Some(kind))
    };
    let documents = all.split("---\n").filter(|it| !is(it, "Deployment"));
    let (crds, rest): (Vec<_>, _) = documents.partition(|it| is(it, "CustomResourceDefinition"));
    [crds, rest].map(|documents| documents.join("---\n"))
}

pub(super) async fn control_plane() -> &'static ControlPlane {
    static SHARED: OnceCell<ControlPlane> = OnceCell::const_new();
    let start = async || {
        let plane = ControlPlane::start().await.unwrap();
        plane.apply(&printed("").await[0]).await.unwrap();
        plane
    };
    SHARED.get_or_init(start).await
}

/// Grants the printed rights under a world's name. Returns a kubeconfig that has only those.
pub(super) async fn install(control: &ControlPlane, world: &str, flags: &str) -> PathBuf {
    let [_, rights] = printed(flags).await;
    let rights = rights.replace("kcp-system", world).replace("klm-", &format!("{world}-"));
    control.apply(&rights).await.unwrap();
    control.service_account_kubeconfig(world, &format!("{world}-manager")).await.unwrap()
}

/// A cluster in which pods start, unless an image of theirs has `broken` in its name.
pub(crate) struct RuntimePlane {
    pub plane: ControlPlane,
    kubelet: Kubelet,
    ailing: Mutex<HashSet<String>>,
}

impl RuntimePlane {
    pub(super) async fn get(own: bool) -> Arc<Self> {
        static SHARED: OnceCell<Arc<RuntimePlane>> = OnceCell::const_new();
        if own { Self::start().await } else { Arc::clone(SHARED.get_or_init(Self::start).await) }
    }

    async fn start() -> Arc<Self> {
        let start = BACKGROUND.spawn(async {
            let plane = ControlPlane::start().await.unwrap();
            assert!(plane.has_controller_manager(), "rollouts need kube-controller-manager");
            let kubelet = Kubelet::start(plane.client().unwrap()).await.unwrap();
            Self { plane, kubelet, ailing: Mutex::default() }
        });
        let runtime = start.await.unwrap();
        runtime.set_healthy("", true);
        Arc::new(runtime)
    }

    /// Makes the pods of a namespace unready, or lets them be ready again.
    pub(crate) fn set_healthy(&self, namespace: &str, healthy: bool) {
        let mut ailing = self.ailing.lock();
        ailing.retain(|other| other != namespace);
        ailing.extend((!healthy).then(|| namespace.to_owned()));
        let now = ailing.clone();
        self.kubelet.set_health(move |pod: &Pod| {
            let mut containers = pod.spec.iter().flat_map(|spec| &spec.containers);
            !containers.any(|it| it.image.as_ref().is_some_and(|image| image.contains("broken")))
                && !now.contains(&pod.namespace().unwrap())
        });
    }

    /// A kubeconfig for an administrator of a world's own, whom the audit log tells from the others.
    pub(super) async fn admit(&self, world: &str) -> PathBuf {
        let rbac = "rbac.authorization.k8s.io";
        let account =
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": world}});
        let binding = json!({
            "apiVersion": format!("{rbac}/v1"), "kind": "ClusterRoleBinding",
            "metadata": {"name": format!("admin-{world}")},
            "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "ServiceAccount", "namespace": "default", "name": world}],
        });
        self.plane.apply(&format!("{account}\n---\n{binding}")).await.unwrap();
        self.plane.service_account_kubeconfig("default", world).await.unwrap()
    }
}

//! Control planes for one test at a time. The operator's objects are one to a cluster, so tests
//! cannot share a plane; a start costs seconds, so they pass it on.

use std::fs;
use std::path::Path;

use parking_lot::Mutex;
use plimsoll_lab::ControlPlane;
use serde_json::json;

use super::objects::{CONFIG_KINDS, Objects, resource};
use super::{HOME, NS, PLAIN_HOME, PLAIN_NS};
use crate::harness::{BACKGROUND, secs};

const UPSTREAM_CRDS: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared/upstream/openshift/crds");
const OPENSHIFT_NAMESPACES: [&str; 2] = ["openshift-config", "openshift-config-managed"];

static IDLE: Mutex<Vec<Plane>> = Mutex::new(Vec::new());

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Flavor {
    OpenShift,
    LaxOpenShift,
    Plain,
}

pub(super) struct Plane {
    pub control: ControlPlane,
    flavor: Flavor,
}

impl Plane {
    pub(super) async fn take(flavor: Flavor) -> Self {
        let idle = IDLE.lock().extract_if(.., |plane| plane.flavor == flavor).next();
        if let Some(plane) = idle {
            plane.clear().await;
            return plane;
        }
        let control = ControlPlane::start().await.unwrap();
        assert!(control.has_controller_manager(), "rollouts need kube-controller-manager");
        if flavor != Flavor::Plain {
            control.apply(&crds(flavor).join("\n---\n")).await.unwrap();
            for name in OPENSHIFT_NAMESPACES {
                Objects::new(control.client().unwrap()).put("Namespace", "", name, json!({})).await;
            }
        }
        Self { control, flavor }
    }

    pub(super) fn give_back(self) {
        let own = self.control.kubeconfig().to_owned();
        IDLE.lock().push(self);
        // Idle planes would take a good part of a core from all later tests.
        BACKGROUND.spawn(async move {
            tokio::time::sleep(secs(60)).await;
            let unused = IDLE.lock().extract_if(.., |it| it.control.kubeconfig() == own).next();
            tokio::task::spawn_blocking(|| drop(unused));
        });
    }

    async fn clear(&self) {
        let objects = Objects::new(self.control.client().unwrap());
        let everywhere = ["ValidatingAdmissionPolicyBinding", "ValidatingAdmissionPolicy", "Node"];
        for kind in everywhere.into_iter().chain(CONFIG_KINDS) {
            objects.clear(kind, "", "").await;
        }
        let (home, operands) =
            if self.flavor == Flavor::Plain { (PLAIN_HOME, PLAIN_NS) } else { (HOME, NS) };
        for kind in
            ["Deployment", "DaemonSet", "ReplicaSet", "Pod", "PodDisruptionBudget", "Service"]
        {
            objects.clear(kind, operands, "").await;
        }
        for namespace in OPENSHIFT_NAMESPACES.into_iter().chain([operands]) {
            objects.clear("ConfigMap", namespace, "").await;
            objects.clear("Secret", namespace, "").await;
        }
        let ours = "app.kubernetes.io/managed-by=plimsoll-cloud-controller";
        for kind in ["ClusterRole", "ClusterRoleBinding"] {
            objects.clear(kind, "", ours).await;
        }
        for kind in ["Role", "RoleBinding", "ServiceAccount"] {
            objects.clear(kind, "kube-system", ours).await;
            objects.clear(kind, operands, ours).await;
        }
        objects.clear("Lease", home, "").await;
        objects.clear("Event", "default", "").await;
    }
}

/// OpenShift's own where they are at hand, and else ones without a schema.
fn crds(flavor: Flavor) -> Vec<String> {
    let upstream = flavor == Flavor::OpenShift && Path::new(UPSTREAM_CRDS).is_dir();
    if flavor == Flavor::OpenShift && !upstream {
        eprintln!("skipped OpenShift's own CRDs: {UPSTREAM_CRDS} is absent");
    }
    let crd = |kind| {
        let plural = resource(kind).plural;
        if upstream {
            return fs::read_to_string(format!("{UPSTREAM_CRDS}/{plural}.yaml")).unwrap();
        }
        let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let crd = json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.config.openshift.io")},
            "spec": {
                "group": "config.openshift.io",
                "scope": "Cluster",
                "names": {"kind": kind, "plural": plural},
                "versions": [{
                    "name": "v1",
                    "served": true,
                    "storage": true,
                    "subresources": {"status": {}},
                    "schema": {"openAPIV3Schema": schema},
                }],
            },
        });
        crd.to_string()
    };
    CONFIG_KINDS.map(crd).into()
}

//! What `plimsoll manifests` and `plimsoll image` make, put to use.

mod admission;
mod certificates;
mod clusterctl;
mod image;
mod pods;
mod release;
mod templates;

use std::{
    fs,
    io::{Write, stderr},
    process::Command,
    time::{Duration, Instant},
};

use plimsoll_lab::{ControlPlane, ScratchDir, cluster_api};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::harness::secs;
use crate::program::{Ended, Running, plimsoll, succeeds};

/// What `cloud-controller` needs on a cluster that is not OpenShift.
const PLAIN: &str = "--platform=openstack --cluster-name=demo --cloud-config=secret/cloud-config \
                     --ccm-image=localhost/occm:v1.34.0";

/// Written directly, since the test harness hides what `eprintln!` prints.
fn skipped(why: &str) {
    writeln!(stderr(), "skipped: {why}").unwrap();
}

async fn printed(flags: &str) -> String {
    succeeds(&mut plimsoll(&format!("manifests {flags}"))).await
}

fn documents(yaml: &str) -> Vec<Value> {
    yaml.split("\n---\n").map(|document| serde_saphyr::from_str(document).unwrap()).collect()
}

fn joined(objects: &[Value]) -> String {
    json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string()
}

fn of_kind<'a>(objects: &'a [Value], kind: &'a str) -> impl Iterator<Item = &'a Value> {
    objects.iter().filter(move |object| object["kind"] == kind)
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn texts(list: &Value) -> impl Iterator<Item = &str> {
    items(list).map(|item| item.as_str().unwrap())
}

fn container(deployment: &Value) -> &Value {
    &deployment["spec"]["template"]["spec"]["containers"][0]
}

/// An OpenStackCluster in the older version, whose admission takes a conversion and a validation.
fn old_cluster() -> Value {
    json!({
        "apiVersion": "infrastructure.cluster.x-k8s.io/v1beta1",
        "kind": "OpenStackCluster",
        "metadata": {"name": "demo", "namespace": "default"},
        "spec": {"identityRef": {"name": "cloud", "cloudName": "lab"}, "managedSubnets": [{"cidr": "10.6.0.0/24"}]},
    })
}

/// A control plane of one test's own, with Cluster API's CRDs, and kubectl for it.
struct Site {
    plane: ControlPlane,
    home: ScratchDir,
}

impl Site {
    async fn start() -> Option<Self> {
        let plane = ControlPlane::start().await.unwrap();
        if plane.kubectl().is_none() {
            skipped("there is no kubectl");
            return None;
        }
        plane.apply(cluster_api::CRDS).await.unwrap();
        Some(Self { plane, home: ScratchDir::new().unwrap() })
    }

    async fn try_kubectl(&self, line: &str, input: &str) -> Ended {
        let file = tempfile::NamedTempFile::new_in(self.home.path()).unwrap();
        fs::write(&file, input).unwrap();
        let mut kubectl = Command::new(self.plane.kubectl().unwrap());
        kubectl.args(line.split_whitespace()).stdin(file.reopen().unwrap()).env_clear();
        kubectl.env("KUBECONFIG", self.plane.kubeconfig()).env("HOME", self.home.path());
        Running::start(&mut kubectl).end().await
    }

    async fn kubectl(&self, line: &str, input: &str) -> String {
        let ended = self.try_kubectl(line, input).await;
        assert!(ended.status.success(), "kubectl {line}: {}", ended.err);
        ended.out
    }

    async fn get(&self, line: &str) -> Value {
        serde_json::from_str(&self.kubectl(&format!("get -o json {line}"), "").await).unwrap()
    }

    /// Creates `object` at `path` as a dry run, which passes through admission.
    async fn rehearse(&self, path: &str, object: &Value) -> Result<Value, String> {
        let params = kube::api::PostParams { dry_run: true, field_manager: None };
        let request = kube::core::Request::new(path).create(&params, object.to_string().into());
        let client = self.plane.client().unwrap();
        client.request(request.unwrap()).await.map_err(|error| error.to_string())
    }

    /// The same for an infrastructure cluster in the namespace `default`.
    async fn admit(&self, cluster: &Value) -> Result<Value, String> {
        let [version, kind] = ["apiVersion", "kind"].map(|key| cluster[key].as_str().unwrap());
        let path = format!("/apis/{version}/namespaces/default/{}s", kind.to_lowercase());
        self.rehearse(&path, cluster).await
    }

    /// The apiserver takes a moment to notice a new bundle.
    async fn until_admitted(&self, cluster: &Value) -> Value {
        let started = Instant::now();
        loop {
            match self.admit(cluster).await {
                Ok(admitted) => return admitted,
                Err(refusal) => assert!(started.elapsed() < secs(60), "{refusal}"),
            }
            sleep(Duration::from_millis(250)).await;
        }
    }

    fn assert_no_right_was_missing(&self) {
        let mut refused = self.plane.audit().unwrap();
        refused.retain(|it| it.code == 403 && it.user.starts_with("system:serviceaccount:"));
        assert_eq!(refused, []);
    }
}

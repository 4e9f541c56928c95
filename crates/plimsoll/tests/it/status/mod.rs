//! `plimsoll status` and kubectl, as a user runs them.

mod columns;
mod picture;
mod plugin;

use std::{path::Path, process::Command};

use kube::{
    Api,
    api::{DynamicObject, Patch, PatchParams},
};
use plimsoll_lab::ControlPlane;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::{
    harness::Kind,
    program::{Running, fails, plimsoll, succeeds},
};

const CLUSTER: &str = "apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: OpenStackCluster
metadata: { name: prod }
spec: { identityRef: { name: clouds, cloudName: lab } }";

/// The flags of the cloud-controller outside OpenShift, where it brings its own CRD.
pub(crate) const PLAIN: &str =
    "--platform=openstack --cluster-name=a --cloud-config=secret/a --ccm-image=example.test/a:1";

pub(crate) async fn install_crds(plane: &ControlPlane) {
    let line = format!("manifests --controllers=openstack,azure,cloud-controller,modules {PLAIN}");
    let manifests = succeeds(&mut plimsoll(&line)).await;
    let is_crd = |it: &&str| it.lines().any(|line| line == "kind: CustomResourceDefinition");
    let crds: Vec<_> = manifests.split("\n---\n").filter(is_crd).collect();
    plane.apply(&crds.join("\n---\n")).await.unwrap();
}

/// It has every CRD, and no operator, webhook or Cluster API.
async fn plane() -> &'static ControlPlane {
    static PLANE: OnceCell<ControlPlane> = OnceCell::const_new();
    let start = async || {
        let plane = ControlPlane::start().await.unwrap();
        install_crds(&plane).await;
        plane
    };
    PLANE.get_or_init(start).await
}

fn status(kubeconfig: &Path, flags: &str) -> Command {
    let mut command = plimsoll(&format!("status {flags}"));
    command.env("KUBECONFIG", kubeconfig);
    command
}

/// `plimsoll status` on a terminal of this size, by way of script(1).
fn on_a_terminal(kubeconfig: &Path, flags: &str, (columns, rows): (u16, u16)) -> Command {
    let line = format!("stty cols {columns} rows {rows}; exec \"$PROGRAM\" status {flags}");
    let mut command = Command::new("script");
    command.args(["--quiet", "--return", "--flush", "--command", &line, "/dev/null"]);
    command.env("PROGRAM", env!("CARGO_BIN_EXE_plimsoll")).env("KUBECONFIG", kubeconfig);
    command.env("SHELL", "/bin/sh").env("TERM", "xterm").env_remove("NO_COLOR");
    command.env_remove("KUBECONTEXT").stdin(std::process::Stdio::null());
    command
}

/// A new namespace with the OpenStackCluster `prod`.
async fn with_a_cluster(plane: &ControlPlane) -> (String, Api<DynamicObject>) {
    let namespace = plane.create_namespace("team").await.unwrap();
    plane.apply_in(&namespace, CLUSTER).await.unwrap();
    let clusters = Kind::OpenStackCluster.api(&plane.client().unwrap(), &namespace);
    (namespace, clusters)
}

async fn report(clusters: &Api<DynamicObject>, conditions: &[(&str, &str, &str)]) {
    let now = jiff::Timestamp::from_second(jiff::Timestamp::now().as_second()).unwrap();
    let conditions = conditions.iter().map(|(kind, status, message)| {
        json!({
            "type": kind, "status": status, "reason": kind, "message": message,
            "observedGeneration": 1, "lastTransitionTime": now,
        })
    });
    let patch = Patch::Merge(json!({ "status": { "conditions": Vec::from_iter(conditions) } }));
    clusters.patch_status("prod", &PatchParams::default(), &patch).await.unwrap();
}

#[tokio::test]
async fn it_shows_follows_and_waits() {
    let plane = plane().await;
    let status = |flags: &str| status(plane.kubeconfig(), flags);
    assert!(succeeds(&mut status("")).await.starts_with("there are no clusters"));
    fails(&mut status("osc/prod"), "there is no OpenStackCluster/prod in namespace default").await;

    let (namespace, clusters) = with_a_cluster(plane).await;
    let everywhere = succeeds(&mut status("-n default -A")).await;
    assert!(everywhere.contains(&format!("prod in {namespace} ")), "{everywhere}");
    let watching = Running::start(&mut status(&format!("-n {namespace} --watch")));
    let waiting = Running::start(&mut status(&format!("-n {namespace} osc/prod --wait -o json")));
    watching.until("out", &format!("OpenStackCluster/prod in {namespace}  Not yet examined")).await;

    report(&clusters, &[("Degraded", "True", "credentials: refused")]).await;
    watching.until("out", "s)\n   credentials: refused\n").await;
    let late = Running::start(&mut status("-A --wait --timeout=2s")).end().await;
    assert!(late.status.code() == Some(2) && late.out.contains("credentials: refused"), "{late:?}");

    report(&clusters, &[("Ready", "True", "")]).await;
    let ended = waiting.end().await;
    assert!(ended.status.success(), "{ended:?}");
    let expected = json!({ "version": 1, "unread": [], "items": [{
        "kind": "OpenStackCluster", "namespace": namespace, "name": "prod",
        "state": "Ready", "ready": true, "since": null, "degradesAt": null,
        "causes": [], "notes": [], "children": [],
    }]});
    assert_eq!(serde_json::from_str::<Value>(&ended.out).unwrap(), expected);

    clusters.delete("prod", &Default::default()).await.unwrap();
    watching.until("out", "---\nthere are no clusters").await;
    // Seconds have passed, but a pipe gets each picture once.
    let log = watching.read("out");
    assert!(log.matches("refused").count() == 1 && !log.contains('\x1b'), "{log}");
}

#[tokio::test]
async fn a_terminal_gets_colour_and_a_countdown_that_moves() {
    let plane = plane().await;
    let (namespace, clusters) = with_a_cluster(plane).await;
    let conditions = [("Retrying", "True", "a: 1\nb: 2\nc: 3\nd: 4"), ("Degraded", "False", "")];
    report(&clusters, &conditions).await;
    let terminal =
        |flags| on_a_terminal(plane.kubeconfig(), &format!("-n {namespace} {flags}"), (80, 5));

    assert!(succeeds(&mut terminal("")).await.contains("\x1b[33mRetrying\x1b[0m"));
    let plain = succeeds(terminal("").env("NO_COLOR", "1")).await;
    assert!(plain.contains("Retrying, degrades") && !plain.contains('\x1b'), "{plain}");

    let watched = Running::start(&mut terminal("--watch --wait --timeout=3s")).end().await;
    let pictures: Vec<_> = watched.out.split("\x1b[H\x1b[2J").skip(1).collect();
    assert!(pictures.len() > 1 && pictures[0].contains("… 2 more lines"), "{watched:?}");
}

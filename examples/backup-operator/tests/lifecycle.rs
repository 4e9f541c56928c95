//! The operator as a real process, on a real apiserver, with only the rights that it prints.

use std::{fs, process::Command, time::Duration};

use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, Patch};
use plimsoll_core::Truth::{False, True, Unknown};
use plimsoll_core::check::Checker;
use plimsoll_kube::Witness;
use plimsoll_lab::{ControlPlane, ScratchDir, Tethered};
use serde_json::{Value, json};

const WINDOW: Duration = Duration::from_secs(4);
const BACKUP: &str =
    "{apiVersion: example.com/v1, kind: Backup, metadata: {name: it}, spec: {source: settings}}";

fn program() -> Command {
    Command::new(env!("CARGO_BIN_EXE_backup-operator"))
}

fn settings(colour: &str) -> String {
    let (metadata, data) = (json!({"name": "settings"}), json!({"colour": colour}));
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}).to_string()
}

/// A cluster with the operator installed but not running, and the Backups of its own namespace.
async fn installed() -> (&'static ControlPlane, String, Api<DynamicObject>) {
    static INSTALLED: tokio::sync::OnceCell<()> = tokio::sync::OnceCell::const_new();
    let cluster = ControlPlane::shared().await.unwrap();
    let install = async || {
        let printed = program().args(["manifests", "--image=example"]).output().unwrap();
        assert!(printed.status.success(), "{printed:?}");
        cluster.apply(str::from_utf8(&printed.stdout).unwrap()).await.unwrap();
    };
    INSTALLED.get_or_init(install).await;
    let namespace = cluster.create_namespace("test").await.unwrap();
    let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("example.com", "v1", "Backup"));
    let backups = Api::namespaced_with(cluster.client().unwrap(), &namespace, &kind);
    (cluster, namespace, backups)
}

#[tokio::test]
async fn a_backup_tells_the_truth_from_its_creation_to_its_deletion() {
    let (cluster, namespace, backups) = installed().await;
    let scratch = ScratchDir::new().unwrap();
    let (folder, moved) = (scratch.path().join("copies"), scratch.path().join("moved"));
    let file = folder.join(format!("{namespace}_it"));
    fs::create_dir(&folder).unwrap();
    let rights = cluster.service_account_kubeconfig("backup-system", "backup-manager").await;
    let mut run = program();
    run.args(["run", "--leader-elect", "--health-addr=0", "--diagnostics-address=0"])
        .arg(format!("--failure-window={WINDOW:?}"))
        .args(["--namespace", &namespace])
        .env("KUBECONFIG", rights.unwrap())
        .env("BACKUP_DIR", &folder);
    let _operator = Tethered::spawn(&mut run).unwrap();
    let mut witness = Witness::start(backups.clone(), Checker::new(WINDOW)).await.unwrap();

    // A permanent failure degrades at once, and clears when its input is mended.
    cluster.apply_in(&namespace, BACKUP).await.unwrap();
    assert_eq!(witness.until("it", "Degraded", True).await.unwrap().reason, "SourceNotFound");
    cluster.apply_in(&namespace, &settings("red")).await.unwrap();
    witness.until("it", "Ready", True).await.unwrap();
    assert!(fs::read_to_string(&file).unwrap().contains("red"));

    // A transient one is retried. The witness fails if Ready falls before the window has passed.
    fs::rename(&folder, &moved).unwrap();
    cluster.apply_in(&namespace, &settings("blue")).await.unwrap();
    let retrying = witness.until("it", "Retrying", True).await.unwrap();
    assert!(retrying.message.starts_with("copy: No such file"), "{retrying:?}");
    witness.until("it", "Ready", Unknown).await.unwrap();
    fs::rename(&moved, &folder).unwrap();
    witness.until("it", "Degraded", False).await.unwrap();
    assert!(fs::read_to_string(&file).unwrap().contains("blue"));

    backups.delete("it", &Default::default()).await.unwrap();
    witness.until_gone("it").await.unwrap();
    assert!(!file.exists());
}

#[tokio::test]
async fn the_witness_catches_a_status_that_lies() {
    let (cluster, namespace, backups) = installed().await;
    let mut witness = Witness::start(backups.clone(), Checker::new(WINDOW)).await.unwrap();
    cluster.apply_in(&namespace, BACKUP).await.unwrap();
    let conditions = ["Ready", "Progressing", "Retrying", "Degraded"].map(|kind| {
        let time = "2026-01-01T00:00:00Z";
        json!({"type": kind, "status": "False", "reason": "No", "message": "", "lastTransitionTime": time})
    });
    let lie = Patch::Merge(json!({"status": {"conditions": conditions}}));
    backups.patch_status("it", &Default::default(), &lie).await.unwrap();

    let error = witness.until("it", "Ready", False).await.unwrap_err().to_string();
    assert!(error.contains("rule 9: Ready gives no cause"), "{error}");
}

#[test]
fn the_pod_runs_its_own_program_and_can_write_its_copies() {
    let printed = program().args(["manifests", "--image=example"]).output().unwrap().stdout;
    let documents = str::from_utf8(&printed).unwrap().split("---\n");
    let mut objects = documents.filter_map(|it| serde_json::from_str::<Value>(it).ok());
    let deployment = objects.find(|it| it["kind"] == "Deployment").unwrap();
    let container = &deployment["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(container["volumeMounts"][0]["mountPath"], "/copies");
    assert_eq!(container["command"], Value::Null);
    let arguments: Vec<String> = serde_json::from_value(container["args"].clone()).unwrap();
    let parsed = program().args(arguments).arg("--help").output().unwrap();
    assert!(parsed.status.success(), "{parsed:?}");
}

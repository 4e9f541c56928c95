//! The commands, as a user runs them.

use std::{fs, path::Path, process::Command};

use k8s_openapi::api::coordination::v1::Lease;
use kube::Api;
use plimsoll_kube::manifests::{self, Placement};
use plimsoll_lab::{CertificateAuthority, ControlPlane, ScratchDir, free_port, openstack::Probe};
use serde_json::{Value, json};

use crate::program::{Running, fails, plimsoll, succeeds};

pub(crate) const NO_SERVERS: &str = "--health-addr=0 --diagnostics-address=0 --webhook-port=0";

#[tokio::test]
async fn wrong_arguments_are_refused_by_name() {
    for (line, advice) in [
        ("run", "--controllers"),
        ("run --controllers=openstack --sync-period=10", "such as 45s"),
        ("run --controllers=openstack --tls-min-version=VersionTLS10", "VersionTLS12"),
        ("manifests --controllers=openstack --webhook-url=https://a", "--webhook-ca"),
        ("manifests --controllers=openstack --webhook-url=http://a --webhook-ca=b", "https://"),
        (
            "manifests --controllers=openstack --webhook-url=https://a --webhook-ca=/dev/null",
            "not a PEM",
        ),
        ("status pod/a", "OpenStackMachine"),
        ("status --timeout=1s", "--wait"),
    ] {
        fails(&mut plimsoll(line), advice).await;
    }
}

#[test]
fn a_closed_pipe_is_no_error() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let ended = plimsoll("manifests --controllers=openstack").stdout(writer).output().unwrap();
    assert!(ended.status.success() && ended.stderr.is_empty(), "{ended:?}");
}

/// kubectl reads YAML 1.1, in which these images would be booleans, numbers or null if unquoted.
#[tokio::test]
async fn kubectl_reads_what_was_meant() {
    let plane = ControlPlane::shared().await.unwrap();
    let Some(kubectl) = plane.kubectl() else { return eprintln!("skipped: there is no kubectl") };
    let dir = ScratchDir::new().unwrap();
    let operator = plimsoll_openstack::operator(Default::default());
    for image in ["on", "y", "0644", "1e3", "1_000", "~"] {
        let line = format!("manifests --controllers=openstack --image={image}");
        let file = dir.path().join("all.yaml");
        fs::write(&file, succeeds(&mut plimsoll(&line)).await).unwrap();
        let mut convert = Command::new(kubectl);
        convert.args(["label", "--local", "absent-", "-ojson", "-f"]).arg(file);
        convert.env("KUBECONFIG", plane.kubeconfig()).env("HOME", dir.path());
        let json = succeeds(&mut convert).await;

        let read = serde_json::Deserializer::from_str(&json).into_iter::<Value>();
        let read: Vec<_> = read.map(Result::unwrap).collect();
        let meant = manifests::objects(&operator, &Placement::in_cluster(image).unwrap());
        assert_eq!(read.len(), meant.len());
        for (read, meant) in read.iter().zip(&meant) {
            assert_eq!(as_go_numbers(read), as_go_numbers(meant), "{image}");
        }
    }
}

/// Go writes the number 1.0 as 1.
fn as_go_numbers(value: &Value) -> Value {
    match value {
        Value::Number(number) => json!(number.as_f64()),
        Value::Array(items) => items.iter().map(as_go_numbers).collect(),
        Value::Object(fields) => fields.iter().map(|(key, it)| (key, as_go_numbers(it))).collect(),
        other => other.clone(),
    }
}

/// It has a control plane of its own, as it installs webhooks that nobody serves.
#[tokio::test]
async fn the_printed_manifests_are_enough_to_run_on() {
    let plane = ControlPlane::start().await.unwrap();
    let run = |kubeconfig: &Path, flags: &str| {
        let mut command = plimsoll(&format!("run --controllers=openstack {NO_SERVERS} {flags}"));
        command.env("KUBECONFIG", kubeconfig);
        command
    };
    fails(&mut run(plane.kubeconfig(), ""), "does not serve OpenStack").await;
    fails(plimsoll("status").env("KUBECONFIG", plane.kubeconfig()), "any of Plimsoll's kinds")
        .await;

    plane.apply(plimsoll_lab::cluster_api::CRDS).await.unwrap();
    let (dir, port) = (ScratchDir::new().unwrap(), free_port().unwrap());
    CertificateAuthority::new().unwrap().write_serving_certificate(dir.path()).unwrap();
    let mut outside = plimsoll("manifests --controllers=openstack");
    outside.arg(format!("--webhook-url=https://127.0.0.1:{port}"));
    let outside = succeeds(outside.arg("--webhook-ca").arg(dir.path().join("ca.crt"))).await;
    assert!(!outside.contains("kind: Deployment"));
    plane.apply(&outside).await.unwrap();

    let account = plane.service_account_kubeconfig("capo-system", "capo-manager").await.unwrap();
    let flags = format!(
        "--leader-elect=true --v=2 --logging-format=json --feature-gates=Unheard=true \
         --webhook-host=127.0.0.1 --webhook-port={port} --webhook-cert-dir={}",
        dir.path().display()
    );
    let mut manager = Running::start(&mut run(&account, &flags));
    manager.until("err", "\"leading\"").await;
    manager.child.terminate().unwrap();
    let ended = manager.end().await;
    assert!(ended.status.success() && ended.err.contains("Unheard has no effect"), "{ended:?}");
    assert!(ended.err.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()), "{ended:?}");

    let leases = Api::<Lease>::namespaced(plane.client().unwrap(), "capo-system");
    let lease = leases.get("controller-leader-election-capo").await.unwrap();
    assert_eq!(lease.spec.unwrap().holder_identity.as_deref(), Some(""));
}

#[tokio::test]
async fn the_simulator_serves_until_a_signal_and_spares_a_real_clouds_yaml() {
    let dir = ScratchDir::new().unwrap();
    let file = dir.path().join("new/clouds.yaml");
    let mut command = plimsoll("sim openstack --listen=127.0.0.1:0 --dir");
    command.arg(dir.path().join("new"));
    for _start in 0..2 {
        let mut sim = Running::start(&mut command);
        sim.until("out", "clouds.yaml").await;
        let probe = Probe::new(&fs::read_to_string(&file).unwrap(), "lab", None).unwrap();
        assert_ne!(probe.project_id().await.unwrap(), "");
        sim.child.terminate().unwrap();
        assert!(sim.end().await.status.success());
    }
    fs::write(&file, "clouds: {}").unwrap();
    fails(&mut command, "it is not ours to replace").await;
    assert_eq!(fs::read_to_string(&file).unwrap(), "clouds: {}");
}

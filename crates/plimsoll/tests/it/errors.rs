//! Every command says in a line or two what is wrong, and what to do about it.

use std::{fs, net::TcpListener, path::Path, process::Command};

use base64::prelude::{BASE64_STANDARD, Engine};
use plimsoll_lab::{CertificateAuthority, ControlPlane, ScratchDir, free_port};
use serde_json::{Value, json};

use crate::{
    cli::NO_SERVERS,
    harness::merged,
    program::{Running, plimsoll, succeeds},
    status::{PLAIN, install_crds},
};

/// It is in every name and value of the wrong kubeconfigs, and must be in no error.
const MARK: &str = "hunter2";

/// The commands that need a cluster. Each goes through every row of the tables below.
fn commands() -> Vec<String> {
    let run = |name| format!("run {NO_SERVERS} --controllers={name}");
    let others = ["status", "status --wait", "plan", "release", "migrate"].map(String::from);
    let plain = format!("cloud-controller {PLAIN}");
    let modules = "modules --oci-registry-host=127.0.0.1:1";
    ["openstack", "azure", &plain, modules].map(run).into_iter().chain(others).collect()
}

/// Gathers every command that fails to say `wrong` and then, after a semicolon, `advice`.
#[derive(Default)]
struct Verdicts(Vec<String>);

impl Verdicts {
    async fn judge(&mut self, command: &mut Command, wrong: &str, advice: &str) {
        let ended = Running::start(command).end().await;
        // `run` may have logged its start.
        let said: Vec<_> = ended.err.lines().filter(|line| !line.contains(" INFO ")).collect();
        let rest = said.last().and_then(|line| line.split_once(wrong)?.1.split_once("; "));
        let is_helpful = rest.is_some_and(|(_, rest)| rest.contains(advice)) && said.len() <= 2;
        if ended.status.code() != Some(1) || !is_helpful || ended.err.contains(MARK) {
            let arguments: Vec<_> = command.get_args().collect();
            self.0.push(format!("{arguments:?}: no {wrong:?} and {advice:?} in:\n{}", ended.err));
        }
    }

    async fn judge_each(&mut self, kubeconfig: &Path, wrong: &str, advice: &str) {
        for line in commands() {
            self.judge(plimsoll(&line).env("KUBECONFIG", kubeconfig), wrong, advice).await;
        }
    }

    fn assert_none(self) {
        assert!(self.0.is_empty(), "{}", self.0.join("\n"));
    }
}

/// The control plane's kubeconfig, with changes to its cluster and with another user.
fn kubeconfig(plane: &ControlPlane, cluster: Value, user: Value) -> String {
    let good: Value = serde_json::from_slice(&fs::read(plane.kubeconfig()).unwrap()).unwrap();
    let config = json!({
        "current-context": MARK,
        "contexts": [{ "name": MARK, "context": { "cluster": MARK, "user": MARK } }],
        "clusters": [{ "name": MARK, "cluster": merged(good["clusters"][0]["cluster"].clone(), cluster) }],
        "users": [{ "name": MARK, "user": user }],
    });
    config.to_string()
}

fn plugin(script: &str) -> Value {
    let api = "client.authentication.k8s.io/v1";
    json!({ "exec": { "apiVersion": api, "command": "/bin/sh", "args": ["-c", script, MARK] } })
}

#[rustfmt::skip]
fn wrong_kubeconfigs(plane: &ControlPlane) -> Vec<(Vec<u8>, &'static str, &'static str)> {
    const CA: &str = "certificate-authority-data";
    let cluster = |changes| kubeconfig(plane, changes, json!({ "token": MARK })).into_bytes();
    let user = |user| kubeconfig(plane, json!({}), user).into_bytes();
    let edited = |from, to| kubeconfig(plane, json!({}), json!({})).replacen(from, to, 1).into_bytes();
    let closed = format!("https://{MARK}:{MARK}@127.0.0.1:{}", free_port().unwrap());
    let stranger = BASE64_STANDARD.encode(CertificateAuthority::new().unwrap().pem());
    let junk = BASE64_STANDARD.encode(MARK);
    vec![
        (cluster(json!({ "server": closed })), "Connection refused", "start it"),
        (Vec::new(), "it has no contexts", "--kubeconfig"),
        ("users:\n- name: a\n  user: { token: hunter2 ]\n".into(), "line 3 is not valid", "mend it"),
        (b"\xff\xfeh\0u".to_vec(), "cut short", "mend it"),
        (edited("\"current-context\":\"", "\"current-context\":\"x"), "not among its contexts", "--context"),
        (edited("current-context", "other"), "no current context", "--context"),
        (edited("\"cluster\":\"", "\"cluster\":\"x"), "not among its clusters", "mend it"),
        (cluster(json!({ "server": MARK })), "does not begin with https://", "mend it"),
        (cluster(json!({ CA: stranger })), "is not signed by", "fresh kubeconfig"),
        (cluster(json!({ CA: "hunter2!" })), "authority is not base64", "mend it"),
        (cluster(json!({ "tls-server-name": MARK })), "is for another name", "fresh kubeconfig"),
        (user(json!({ "token": MARK })), "refused the credentials", "log in again"),
        (user(json!({})), "refused the credentials", "log in again"),
        (user(json!({ "token": "hunter2\nhunter2" })), "line break", "mend it"),
        (user(json!({ "tokenFile": "/hunter2" })), "token file cannot be read", "log in again"),
        (user(json!({ "client-certificate-data": junk, "client-key-data": junk })), "certificates or key", "mend it"),
        (user(json!({ "client-certificate": "/hunter2", "client-key": "/hunter2" })), "cannot be read", "mend it"),
        (user(json!({ "exec": { "command": "/hunter2" } })), "cannot be started", "log in again"),
        (user(plugin("echo $0; echo session expired >&2; exit 3")), "plugin failed (exit status: 3)", "log in again"),
        (user(plugin("echo \"[$0\"")), "no valid ExecCredential", "log in again"),
    ]
}

/// It has a control plane of its own, as it needs one without CRDs.
#[tokio::test]
async fn a_cluster_that_cannot_be_used_is_explained() {
    let (plane, dir) = (ControlPlane::start().await.unwrap(), ScratchDir::new().unwrap());
    let (mut verdicts, file) = (Verdicts::default(), dir.path().join("config"));
    verdicts.judge_each(&file, "found no kubeconfig", "pass --kubeconfig").await;
    for line in commands() {
        verdicts
            .judge(plimsoll(&line).arg("--kubeconfig").arg(&file), "No such file", "pass another")
            .await;
        let mut command = plimsoll(&format!("{line} --context=b"));
        command.env("KUBECONFIG", plane.kubeconfig());
        verdicts.judge(&mut command, "no context named \"b\"", "--context").await;
    }
    for (content, wrong, advice) in wrong_kubeconfigs(&plane) {
        fs::write(&file, content).unwrap();
        verdicts.judge_each(&file, wrong, advice).await;
    }

    verdicts.judge_each(plane.kubeconfig(), "does not serve", "plimsoll manifests").await;
    install_crds(&plane).await;
    plane
        .apply_in("default", "{apiVersion: v1, kind: ServiceAccount, metadata: {name: nobody}}")
        .await
        .unwrap();
    let nobody = plane.service_account_kubeconfig("default", "nobody").await.unwrap();
    for line in commands() {
        let advice = if line.starts_with("run") { "apply the RBAC" } else { "ask for that right" };
        verdicts.judge(plimsoll(&line).env("KUBECONFIG", &nobody), "is forbidden", advice).await;
    }

    fs::write(&file, MARK).unwrap();
    for line in &commands()[..2] {
        let mut command = plimsoll(line);
        command.env("KUBECONFIG", plane.kubeconfig()).arg("--ca-certs").arg(&file);
        verdicts.judge(&mut command, "--ca-certs", "PEM").await;
    }
    verdicts.assert_none();
    a_plugin_that_works_runs_once(&plane, dir.path()).await;
}

async fn a_plugin_that_works_runs_once(plane: &ControlPlane, dir: &Path) {
    let good: Value = serde_json::from_slice(&fs::read(plane.kubeconfig()).unwrap()).unwrap();
    let status = json!({ "token": good["users"][0]["user"]["token"], "expirationTimestamp": "2999-01-01T00:00:00Z" });
    let user = plugin(&format!("echo run >&2; echo '{}'", json!({ "status": status })));
    fs::write(dir.join("config"), kubeconfig(plane, json!({}), user)).unwrap();
    let ended =
        Running::start(plimsoll("status").env("KUBECONFIG", dir.join("config"))).end().await;
    assert!(ended.status.success() && ended.err == "run\n", "{ended:?}");
}

#[tokio::test]
async fn the_commands_without_a_cluster_explain_their_own_inputs() {
    let dir = ScratchDir::new().unwrap();
    fs::write(dir.path().join("junk"), "{ \"secret\": hunter2").unwrap();
    fs::write(dir.path().join("empty.json"), "{}").unwrap();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let listen = format!("--listen={}", taken.local_addr().unwrap());
    let (hooks, injector) = (
        "manifests --controllers=openstack --webhook-url=https://127.0.0.1 --webhook-ca",
        "azure-config-credentials-injector --creds-path=. --cloud-config-file-path",
    );
    let mut verdicts = Verdicts::default();
    for (line, wrong, advice) in [
        (format!("{hooks}=absent"), "No such file", "pass the PEM"),
        (format!("{hooks}=junk"), "not a PEM", "pass the PEM"),
        (format!("{injector}=absent"), "No such file", "correct the path"),
        (format!("{injector}=junk"), "line 1", "ConfigMap"),
        (format!("{injector}=empty.json"), "no azure_client_id", "Secret"),
        ("sim openstack --dir=junk".into(), "cannot write junk/", "another --dir"),
        ("sim azure --dir=junk".into(), "cannot write junk/", "another --dir"),
        (format!("sim openstack --dir=. {listen}"), "in use", "another --listen"),
        (format!("sim azure --dir=. {listen}"), "in use", "another --listen"),
        ("plan --no-cluster -f absent".into(), "No such file", "check -f"),
        ("plan --no-cluster -f junk".into(), "line 1", "mend the file"),
        ("image a.tar --ca-certs=junk".into(), "cannot use the CAs", "pass PEM"),
        ("manifests --controllers=azure --clusterctl=junk".into(), "junk", "choose another"),
        ("install-plugin --dir=absent".into(), "No such file", "--dir"),
        ("demo --exit".into(), "cannot install etcd", "KUBEBUILDER_ASSETS"),
    ] {
        let mut command = plimsoll(&line);
        // With no room for a download, the demo attempts none.
        command.current_dir(dir.path()).env("XDG_CACHE_HOME", dir.path().join("junk"));
        verdicts.judge(command.env("KUBECONFIG", "junk"), wrong, advice).await;
    }
    let mut demo = plimsoll("demo --exit");
    demo.env("TMPDIR", dir.path().join("junk")).env("XDG_CACHE_HOME", dir.path().join("junk"));
    verdicts.judge(&mut demo, "temporary folder", "TMPDIR").await;
    verdicts.assert_none();
    succeeds(plimsoll("manifests --controllers=azure").env("KUBECONFIG", dir.path().join("junk")))
        .await;
}

//! Configures and starts the control plane's processes.

use std::fs::{self, File};
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use parking_lot::Mutex;
use tokio::net::TcpStream;

use super::access::Access;
use super::{POLL, TIME_LIMIT, audit};
use crate::binaries::Binaries;
use crate::{CertificateAuthority, ScratchDir, Tethered, free_port};

const CONTROLLERS: &str = "garbagecollector,namespace,serviceaccount,clusterrole-aggregation,\
                           deployment,replicaset,daemonset,statefulset";
const APISERVER: &str = "kube-apiserver";

pub(super) struct Components {
    /// By name. Before `dir`, so that the processes are gone when their files are removed.
    processes: Mutex<Vec<(&'static str, Tethered)>>,
    etcd_port: u16,
    pub(super) dir: ScratchDir,
    pub(super) admin: Access,
    pub(super) kubeconfig: PathBuf,
}

impl Components {
    pub(super) async fn start(binaries: &Binaries) -> Result<Self> {
        // Another process can take a port between our choosing it and its use.
        for _ in 0..2 {
            match Self::start_once(binaries).await {
                Err(error) if error.to_string().contains("address already in use") => {}
                outcome => return outcome,
            }
        }
        Self::start_once(binaries).await
    }

    async fn start_once(binaries: &Binaries) -> Result<Self> {
        let components = Self::configure().context("cannot configure the control plane")?;
        let (etcd_port, client) = (components.etcd_port, components.admin.client()?);
        let listens =
            || async move { TcpStream::connect((Ipv4Addr::LOCALHOST, etcd_port)).await.is_ok() };
        components.launch("etcd", etcd(&binaries.etcd, etcd_port, free_port()?), listens).await?;
        components.start_apiserver(binaries).await?;

        if let Some(program) = &binaries.controller_manager {
            let works = || serves(&client, "/api/v1/namespaces/default/serviceaccounts/default");
            components
                .launch("kube-controller-manager", controller_manager(program), works)
                .await?;
        }
        Ok(components)
    }

    pub(super) async fn start_apiserver(&self, binaries: &Binaries) -> Result<()> {
        let command = apiserver(&binaries.apiserver, self.admin.port, self.etcd_port);
        let client = self.admin.client()?;
        let ready = || async {
            serves(&client, "/readyz").await && serves(&client, "/api/v1/namespaces/default").await
        };
        self.launch(APISERVER, command, ready).await
    }

    pub(super) fn kill_apiserver(&self) {
        self.processes.lock().retain(|(name, _)| *name != APISERVER);
    }

    /// Writes the files that the flags below name.
    fn configure() -> Result<Self> {
        let dir = ScratchDir::new()?;
        let write = |name: &str, text: &str| fs::write(dir.path().join(name), text);

        let authority = CertificateAuthority::new()?;
        authority.write_serving_certificate(dir.path())?;
        let signing_key = rcgen::KeyPair::generate()?;
        write("service-account.key", &signing_key.serialize_pem())?;
        write("service-account.pub", &signing_key.public_key_pem())?;
        write("audit-policy.yaml", audit::POLICY)?;

        let admin = Access { port: free_port()?, ca_pem: authority.pem(), token: new_token()? };
        let manager = Access { token: new_token()?, ..admin.clone() };
        let users = [(&admin, "admin"), (&manager, "system:kube-controller-manager")]
            .map(|(access, user)| format!("{},{user},{user},system:masters\n", access.token));
        write("tokens.csv", &users.concat())?;
        write("kubeconfig", &admin.kubeconfig())?;
        write("controller-manager.kubeconfig", &manager.kubeconfig())?;

        let (kubeconfig, etcd_port) = (dir.path().join("kubeconfig"), free_port()?);
        Ok(Self { processes: Mutex::default(), etcd_port, kubeconfig, dir, admin })
    }

    async fn launch<F: Future<Output = bool>>(
        &self,
        name: &'static str,
        mut command: Command,
        is_ready: impl Fn() -> F,
    ) -> Result<()> {
        let log_path = self.dir.path().join(format!("{name}.log"));
        let log = File::create(&log_path)?;
        command.current_dir(self.dir.path());
        command.stdin(self.dir.hold()?).stdout(log.try_clone()?).stderr(log);
        let mut process = Tethered::spawn(&mut command)
            .with_context(|| format!("cannot run {}", command.get_program().display()))?;

        let started = Instant::now();
        while tokio::time::timeout(Duration::from_secs(5), is_ready()).await != Ok(true) {
            if let Some(status) = process.try_wait()? {
                bail!("{name} ended ({status}). Its log ends:\n{}", tail(&log_path));
            }
            if started.elapsed() > TIME_LIMIT {
                bail!(
                    "{name} is not ready after {TIME_LIMIT:?}. Its log ends:\n{}",
                    tail(&log_path)
                );
            }
            tokio::time::sleep(POLL).await;
        }
        self.processes.lock().push((name, process));
        Ok(())
    }
}

async fn serves(client: &kube::Client, path: &str) -> bool {
    let Ok(request) = http::Request::get(path).body(Vec::new()) else { return false };
    client.request_text(request).await.is_ok()
}

/// The user's `ETCD_*` and proxy variables are meant for other servers.
fn isolated(program: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_clear();
    command
}

fn etcd(program: &Path, client_port: u16, peer_port: u16) -> Command {
    let [client, peer] = [client_port, peer_port].map(|port| format!("http://127.0.0.1:{port}"));
    let mut command = isolated(program);
    command.args([
        "--name=lab",
        "--data-dir=etcd",
        &format!("--listen-client-urls={client}"),
        &format!("--advertise-client-urls={client}"),
        &format!("--listen-peer-urls={peer}"),
        &format!("--initial-advertise-peer-urls={peer}"),
        &format!("--initial-cluster=lab={peer}"),
    ]);
    // As variables, since a version that lacks one only warns. The data is thrown away anyway.
    command.env("ETCD_UNSAFE_NO_FSYNC", "true");
    if cfg!(target_arch = "aarch64") {
        command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
    }
    command
}

fn apiserver(program: &Path, port: u16, etcd_port: u16) -> Command {
    let mut command = isolated(program);
    command.args([
        &format!("--etcd-servers=http://127.0.0.1:{etcd_port}"),
        &format!("--secure-port={port}"),
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=10.96.0.0/16",
        "--tls-cert-file=tls.crt",
        "--tls-private-key-file=tls.key",
        "--token-auth-file=tokens.csv",
        "--authorization-mode=RBAC",
        "--allow-privileged",
        "--service-account-issuer=https://kubernetes.default.svc",
        "--service-account-key-file=service-account.pub",
        "--service-account-signing-key-file=service-account.key",
        "--audit-policy-file=audit-policy.yaml",
        &format!("--audit-log-path={}", audit::LOG),
        "--audit-log-maxsize=10000", // MiB: a rotation would lose entries that tests count.
    ]);
    command
}

fn controller_manager(program: &Path) -> Command {
    let mut command = isolated(program);
    command.args([
        "--kubeconfig=controller-manager.kubeconfig",
        "--secure-port=0",
        "--leader-elect=false",
        &format!("--controllers={CONTROLLERS}"),
    ]);
    command
}

fn new_token() -> Result<String> {
    let mut bytes = [0; 24];
    aws_lc_rs::rand::fill(&mut bytes).ok().context("the system gave no random bytes")?;
    Ok(BASE64_URL_SAFE_NO_PAD.encode(bytes))
}

/// The log's last lines, for an error that outlives the file.
fn tail(log: &Path) -> String {
    let log = fs::read(log).unwrap_or_default();
    let log = String::from_utf8_lossy(&log);
    let lines: Vec<_> = log.lines().collect();
    lines[lines.len().saturating_sub(15)..].join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_component_that_ends_is_reported_with_its_log() {
        let mut command = Command::new("sh");
        command.args(["-c", "echo unknown flag >&2; exit 3"]);
        let components = Components::configure().unwrap();
        let error = components.launch("etcd", command, || async { false }).await.unwrap_err();
        assert_eq!(error.to_string(), "etcd ended (exit status: 3). Its log ends:\nunknown flag");
    }
}

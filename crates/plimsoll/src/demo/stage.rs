//! Everything that the tour runs on, all of it on loopback.

use std::{
    cell::RefCell,
    fs::{self, File},
    io::{Read, Seek, SeekFrom},
    net::Ipv4Addr,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Error, Result, anyhow};
use plimsoll_kube::manifests::{self, Placement};
use plimsoll_lab::{
    CertificateAuthority, ControlPlane, ScratchDir, Tethered,
    cluster_api::{self, StandIn},
    free_port,
    openstack::{Options, Simulator},
};
use serde_json::json;
use tokio::{
    net::TcpStream,
    time::{sleep, timeout},
};

use super::{screen::Screen, view::PATIENCE};
use crate::{manifests::to_yaml, output::printable, status::source::Source};

pub(super) const NAMESPACE: &str = "default";

// In the demo's folder.
pub(super) const BIN: &str = "bin";
pub(super) const CLOUDS: &str = "clouds.yaml";
pub(super) const CLUSTER: &str = "cluster.yaml";
pub(super) const KUBECONFIG: &str = "kubeconfig";
pub(super) const LOG: &str = "operator.log";
pub(super) const RIGHT_PASSWORD: &str = "credentials.yaml";
pub(super) const WRONG_PASSWORD: &str = "wrong-password.yaml";
const CERTIFICATES: &str = "webhook";
const MANIFESTS: &str = "manifests.yaml";

const PASSWORD: &str = "the-right-password";
const POLL: Duration = Duration::from_millis(100);
const TAIL_BYTES: u64 = 16 << 10;
const TAIL_LINES: usize = 20;

/// The fields are dropped in this order: each before what it uses.
pub(super) struct Stage {
    operator: RefCell<Tethered>,
    webhook_port: u16,
    _core: StandIn,
    pub(super) cloud: Simulator,
    pub(super) plane: ControlPlane,
    dir: ScratchDir,
}

impl Stage {
    pub(super) async fn set(screen: &mut Screen) -> Result<Self> {
        screen.heading("Starting a real etcd and kube-apiserver, and a simulated OpenStack.")?;
        screen.say("All of it is on loopback. A small stand-in plays Cluster API core.")?;
        let dir = ScratchDir::new().map_err(|error| anyhow!("cannot make a temporary folder: {error}; point TMPDIR at a folder that you may write to"))?;
        let plane = ControlPlane::start().await?;
        plane.apply(cluster_api::CRDS).await?;
        let core = StandIn::everywhere(plane.client()?);
        let cloud = start_cloud()?;
        furnish(dir.path(), &plane, &cloud).context("cannot write the demo's files")?;

        screen
            .heading("Installing what `plimsoll manifests` prints, and starting the operator.")?;
        screen.command(&format!("kubectl apply --server-side -f {MANIFESTS}"))?;
        let webhook_port = free_port()?;
        let operator = RefCell::new(start_operator(dir.path(), &plane, webhook_port).await?);
        Ok(Self { operator, webhook_port, _core: core, cloud, plane, dir })
    }

    pub(super) fn file(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Applies `yaml`, and leaves it in the demo's folder as `file`.
    pub(super) async fn apply(&self, screen: &mut Screen, file: &str, yaml: &str) -> Result<()> {
        fs::write(self.file(file), yaml).with_context(|| format!("cannot write {file}"))?;
        screen.command(&format!("kubectl apply --server-side -f {file}"))?;
        self.plane.apply(yaml).await
    }

    /// The certificate of the demo's own authority.
    pub(super) fn authority(&self) -> PathBuf {
        authority(self.dir.path())
    }

    pub(super) fn placement(&self) -> Result<Placement> {
        self.placement_at(self.webhook_port)
    }

    pub(super) fn placement_at(&self, webhook_port: u16) -> Result<Placement> {
        placement(self.dir.path(), webhook_port)
    }

    /// The command for a further operator that serves webhooks of its own.
    pub(super) fn run_with_webhooks(
        &self,
        controllers: &str,
        kubeconfig: &Path,
        port: u16,
    ) -> Result<Command> {
        run_with_webhooks(self.dir.path(), controllers, kubeconfig, port)
    }

    /// The command for a further operator, which serves no webhooks.
    pub(super) fn run(&self, controllers: &str, kubeconfig: &Path) -> Result<Command> {
        let mut run = run(self.dir.path(), controllers, kubeconfig)?;
        run.arg("--webhook-port=0");
        Ok(run)
    }

    pub(super) async fn status(&self) -> Result<Source> {
        Source::find(self.plane.client()?, Some(NAMESPACE)).await
    }

    /// Until then, the apiserver refuses the operator's kinds.
    pub(super) async fn operator_listens(&self) -> Result<()> {
        listening(self.webhook_port).await
    }

    /// Returns only if the operator ends.
    pub(super) async fn operator_failure(&self) -> Error {
        loop {
            let ended = self.operator.borrow_mut().try_wait();
            match ended {
                Ok(None) => sleep(POLL).await,
                Ok(Some(status)) => return anyhow!("the operator has ended ({status})"),
                Err(error) => return anyhow!("cannot watch the operator: {error}"),
            }
        }
    }

    pub(super) fn log_tail(&self) -> String {
        let read = || -> std::io::Result<Vec<u8>> {
            let (mut log, mut tail) = (File::open(self.file(LOG))?, Vec::new());
            log.seek(SeekFrom::Start(log.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
            log.take(TAIL_BYTES).read_to_end(&mut tail)?;
            Ok(tail)
        };
        let tail = match read() {
            Ok(tail) => String::from_utf8_lossy(&tail).into_owned(),
            Err(error) => return format!("The operator's log cannot be read: {error}\n"),
        };
        let lines = tail.lines().skip(tail.lines().count().saturating_sub(TAIL_LINES));
        let lines: String = lines.map(|line| format!("  {}\n", printable(line))).collect();
        format!("The end of the operator's log:\n{lines}")
    }
}

/// Waits for an operator's webhooks.
pub(super) async fn listening(port: u16) -> Result<()> {
    let listens = async {
        while TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await.is_err() {
            sleep(POLL).await;
        }
    };
    let listened = timeout(PATIENCE, listens).await;
    listened.map_err(|_| anyhow!("the operator's webhooks did not start in {PATIENCE:?}"))
}

/// Slow enough to watch, and quick enough to sit through.
fn start_cloud() -> Result<Simulator> {
    let mut options = Options::default();
    options.latency = Duration::from_millis(20);
    options.boot_time = Duration::from_millis(2500);
    options.settle_time = Duration::from_millis(500);
    let cloud = Simulator::start(options)?;
    cloud.set_password("lab", PASSWORD)?;
    Ok(cloud)
}

/// Writes what the tour applies, and what a user needs to carry on by hand.
fn furnish(dir: &Path, plane: &ControlPlane, cloud: &Simulator) -> Result<()> {
    let secret = |clouds: &str| {
        to_yaml([json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": { "name": "demo-credentials" },
            "stringData": { "clouds.yaml": clouds },
        })])
    };
    let clouds = cloud.clouds_yaml();
    fs::write(dir.join(RIGHT_PASSWORD), secret(&clouds)?)?;
    fs::write(dir.join(WRONG_PASSWORD), secret(&clouds.replace(PASSWORD, "a-wrong-password"))?)?;
    fs::write(dir.join(CLOUDS), clouds)?;
    fs::write(dir.join(CLUSTER), include_str!("cluster.yaml"))?;
    fs::copy(plane.kubeconfig(), dir.join(KUBECONFIG))?;

    let bin = dir.join(BIN);
    fs::create_dir(&bin)?;
    symlink(std::env::current_exe()?, bin.join("plimsoll"))?;
    if let Some(kubectl) = plane.kubectl() {
        symlink(kubectl, bin.join("kubectl"))?;
    }
    Ok(())
}

/// A real `plimsoll run`, with only the rights that its manifests give it.
async fn start_operator(dir: &Path, plane: &ControlPlane, webhook_port: u16) -> Result<Tethered> {
    let certificates = dir.join(CERTIFICATES);
    CertificateAuthority::new()?.write_serving_certificate(&certificates)?;
    let placement = placement(dir, webhook_port)?;
    let objects = manifests::objects(&plimsoll_openstack::operator(Default::default()), &placement);
    let yaml = to_yaml(objects)?;
    fs::write(dir.join(MANIFESTS), &yaml).context("cannot write the manifests")?;
    plane.apply(&yaml).await?;

    let kubeconfig = plane.service_account_kubeconfig("capo-system", "capo-manager").await?;
    let mut run = run_with_webhooks(dir, "openstack", &kubeconfig, webhook_port)?;
    Tethered::spawn(&mut run).context("cannot start the operator")
}

fn run_with_webhooks(
    dir: &Path,
    controllers: &str,
    kubeconfig: &Path,
    port: u16,
) -> Result<Command> {
    let mut run = run(dir, controllers, kubeconfig)?;
    run.args(["--webhook-host=127.0.0.1", &format!("--webhook-port={port}"), "--webhook-cert-dir"]);
    run.arg(dir.join(CERTIFICATES));
    Ok(run)
}

fn authority(dir: &Path) -> PathBuf {
    dir.join(CERTIFICATES).join("ca.crt")
}

fn placement(dir: &Path, webhook_port: u16) -> Result<Placement> {
    Ok(Placement::outside(&format!("https://127.0.0.1:{webhook_port}"), &authority(dir))?)
}

/// `plimsoll run`, writing to the demo's log.
fn run(dir: &Path, controllers: &str, kubeconfig: &Path) -> Result<Command> {
    let log = File::options().create(true).append(true).open(dir.join(LOG));
    let log = log.context("cannot start the operator's log")?;
    let mut run = Command::new(std::env::current_exe()?);
    run.args([
        "run",
        &format!("--controllers={controllers}"),
        "--health-addr=0",
        "--diagnostics-address=0",
    ])
    // The user's proxies and contexts are about other places.
    .env_clear()
    .env("KUBECONFIG", kubeconfig)
    .stdin(Stdio::null())
    .stdout(log.try_clone()?)
    .stderr(log);
    Ok(run)
}

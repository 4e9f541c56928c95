//! A control plane of its own for one contender, and the manager that runs against it.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use plimsoll_lab::cluster_api::{self, StandIn};
use plimsoll_lab::{AuditEntry, CertificateAuthority, ControlPlane, ScratchDir, free_port};

use crate::Options;
use crate::managers::{self, Webhooks};
use crate::objects::User;
use crate::process::Process;
use crate::report::Contender;

const CONTENDER: &str = "contender";

/// What plays Cluster API core, for as long as it is kept.
pub(crate) enum Core {
    Real { _manager: Process },
    StandIn { _task: StandIn },
}

pub(crate) struct Stage<'a> {
    pub options: &'a Options,
    pub contender: Contender,
    pub user: User,
    pub plane: ControlPlane,
    kubeconfig: PathBuf,
    webhook_port: u16,
    authority: CertificateAuthority,
    /// Plimsoll's choice of operators, which `manifests` and `run` both take.
    operators: Vec<String>,
    dir: ScratchDir,
}

impl<'a> Stage<'a> {
    /// Starts a control plane, and installs the contender.
    pub(crate) async fn set(
        options: &'a Options,
        contender: Contender,
        operators: &[&str],
    ) -> Result<Self> {
        let (plane, dir) = (ControlPlane::start().await?, ScratchDir::new()?);
        let authority = CertificateAuthority::new()?;
        authority.write_serving_certificate(dir.path())?;
        let stage = Self {
            options,
            contender,
            user: User(plane.client()?),
            kubeconfig: contenders_kubeconfig(&plane).await?,
            webhook_port: free_port()?,
            operators: operators.iter().map(ToString::to_string).collect(),
            plane,
            authority,
            dir,
        };
        stage.plane.apply(&stage.manifests()?).await?;
        Ok(stage)
    }

    fn manifests(&self) -> Result<String> {
        let (options, webhooks) = (self.options, self.webhooks(self.webhook_port));
        if self.contender == Contender::Capo {
            return managers::manifests(&options.capo_manifests, Some(&webhooks));
        }
        let output = Command::new(&options.plimsoll)
            .arg("manifests")
            .args(&self.operators)
            .args(["--webhook-url", &webhooks.url, "--webhook-ca"])
            .arg(self.file("ca.crt"))
            .output()
            .with_context(|| format!("cannot run {}", options.plimsoll.display()))?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    }

    /// Installs Cluster API's kinds, with nothing to act on them.
    pub(crate) async fn install_core_kinds(&self) -> Result<()> {
        match &self.options.core_manifests[..] {
            [] => self.plane.apply(cluster_api::CRDS).await,
            files => self.plane.apply(&managers::manifests(files, None)?).await,
        }
    }

    pub(crate) async fn start_core(&self) -> Result<Core> {
        let Some(program) = &self.options.core else {
            self.install_core_kinds().await?;
            return Ok(Core::StandIn { _task: StandIn::everywhere(self.plane.client()?) });
        };
        let port = free_port()?;
        let yaml = managers::manifests(&self.options.core_manifests, Some(&self.webhooks(port)))?;
        self.plane.apply(&yaml).await?;
        let mut run = Command::new(program);
        self.connect(&mut run, &administrator(&self.plane, "core").await?, port);
        let _manager = Process::start(run, self.file("core.log"), self.options.patience).await?;
        Ok(Core::Real { _manager })
    }

    /// Starts the contender, with its defaults but for `flags`.
    pub(crate) async fn start(&self, flags: &[String]) -> Result<Process> {
        let capo = self.options.capo.as_ref().filter(|_| self.contender == Contender::Capo);
        let mut run = Command::new(capo.unwrap_or(&self.options.plimsoll));
        if capo.is_none() {
            run.args(["run", "--webhook-host=127.0.0.1"]).args(&self.operators);
        }
        self.connect(run.args(flags), &self.kubeconfig, self.webhook_port);
        Process::start(run, self.file("contender.log"), self.options.patience).await
    }

    pub(crate) fn file(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    fn webhooks(&self, port: u16) -> Webhooks {
        Webhooks { url: format!("https://127.0.0.1:{port}"), ca_pem: self.authority.pem() }
    }

    fn connect(&self, run: &mut Command, kubeconfig: &Path, webhook_port: u16) {
        run.arg("--kubeconfig").arg(kubeconfig).arg(format!("--webhook-port={webhook_port}"));
        run.arg("--webhook-cert-dir").arg(self.dir.path());
    }
}

/// A kubeconfig whose requests [`contenders_requests`] finds.
pub(crate) async fn contenders_kubeconfig(plane: &ControlPlane) -> Result<PathBuf> {
    administrator(plane, CONTENDER).await
}

pub(crate) fn contenders_requests(plane: &ControlPlane) -> Result<Vec<AuditEntry>> {
    let (mut requests, user) =
        (plane.audit()?, format!("system:serviceaccount:default:{CONTENDER}"));
    requests.retain(|request| request.user == user);
    Ok(requests)
}

async fn administrator(plane: &ControlPlane, name: &str) -> Result<PathBuf> {
    let yaml = format!(
        "apiVersion: v1
kind: ServiceAccount
metadata: {{name: {name}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{name: {name}}}
roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}}
subjects: [{{kind: ServiceAccount, namespace: default, name: {name}}}]
"
    );
    plane.apply(&yaml).await?;
    plane.service_account_kubeconfig("default", name).await
}

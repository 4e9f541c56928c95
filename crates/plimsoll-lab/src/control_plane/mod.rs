//! A real Kubernetes control plane on loopback. Pods stay pending unless a
//! [`Kubelet`](crate::Kubelet) is started.

mod access;
mod apply;
mod audit;
mod components;
mod watch_proxy;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::authentication::v1::{TokenRequest, TokenRequestSpec};
use k8s_openapi::api::core::v1::{Namespace, ServiceAccount};
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client, ResourceExt};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use self::access::Access;
pub use self::audit::AuditEntry;
use self::components::Components;
pub use self::watch_proxy::WatchProxy;
use crate::binaries::Binaries;

/// For one call or one wait. Generous, since tests share busy machines.
const TIME_LIMIT: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(100);

/// etcd, kube-apiserver with RBAC and an audit log and, if its program is found,
/// kube-controller-manager.
///
/// Its processes and files go when it is dropped, or when this process ends in any way. It belongs
/// to no async runtime, so tests can share one.
pub struct ControlPlane {
    components: Components,
    binaries: Binaries,
    audit: Mutex<audit::Reader>,
}

impl ControlPlane {
    /// Starts a control plane and waits until it is ready.
    ///
    /// The programs come from `KUBEBUILDER_ASSETS`, `PATH` or `plimsoll` in the XDG cache. Failing
    /// that they are installed there, with progress on standard error: by micromamba, mamba or
    /// conda if there is one, else from the projects' releases.
    pub async fn start() -> Result<Self> {
        let binaries = Binaries::find_or_install().await?;
        let components = Components::start(&binaries).await?;
        Ok(Self { components, binaries, audit: Mutex::default() })
    }

    /// The one control plane of this process, started by the first call. If that start fails,
    /// every call gets its error.
    pub async fn shared() -> Result<&'static Self> {
        static SHARED: OnceCell<Result<ControlPlane>> = OnceCell::const_new();
        let shared = SHARED.get_or_init(Self::start).await;
        shared.as_ref().map_err(|error| anyhow::anyhow!("{error:#}"))
    }

    /// Ends kube-apiserver with SIGKILL. etcd keeps its data.
    pub fn kill_apiserver(&self) {
        self.components.kill_apiserver();
    }

    /// Starts kube-apiserver again on its old port, and waits until it is ready.
    pub async fn start_apiserver(&self) -> Result<()> {
        self.components.start_apiserver(&self.binaries).await
    }

    /// A new client for the user `admin`. It works for as long as the current runtime lives.
    pub fn client(&self) -> Result<Client> {
        self.components.admin.client()
    }

    /// A kubeconfig file for the user `admin`.
    pub fn kubeconfig(&self) -> &Path {
        &self.components.kubeconfig
    }

    /// A kubeconfig file with only the rights of an existing ServiceAccount. The audit log calls
    /// its user `system:serviceaccount:<namespace>:<name>`.
    pub async fn service_account_kubeconfig(&self, namespace: &str, name: &str) -> Result<PathBuf> {
        let accounts = Api::<ServiceAccount>::namespaced(self.client()?, namespace);
        let spec = TokenRequestSpec { expiration_seconds: Some(30 * 86_400), ..Default::default() };
        let request = TokenRequest { spec, ..Default::default() };
        let reply = in_time(accounts.create_token_request(name, &PostParams::default(), &request))
            .await
            .with_context(|| format!("cannot get a token for ServiceAccount {namespace}/{name}"))?;
        let token = reply.status.context("the token request's reply has no token")?.token;
        Access { token, ..self.components.admin.clone() }.write_new(self.dir())
    }

    /// Makes a namespace named `<prefix>-<random>`, and returns that name.
    pub async fn create_namespace(&self, prefix: &str) -> Result<String> {
        let generate_name = Some(format!("{prefix}-"));
        let metadata = ObjectMeta { generate_name, ..Default::default() };
        let namespace = Namespace { metadata, ..Default::default() };
        let created = in_time(Api::all(self.client()?).create(&PostParams::default(), &namespace))
            .await
            .with_context(|| format!("cannot make a namespace for {prefix:?}"))?;
        Ok(created.name_any())
    }

    /// Like [`apply_in`](Self::apply_in), with the namespace `default`.
    pub async fn apply(&self, yaml: &str) -> Result<()> {
        self.apply_in("default", yaml).await
    }

    /// Server-side applies each document of `yaml` (at most 32 MiB) in order, with `namespace` for
    /// those that name none. Unknown fields are refused. A CRD is served by the time the next
    /// document is sent.
    ///
    /// A refusal by the apiserver can be had with `error.downcast_ref::<kube::Error>()`.
    pub async fn apply_in(&self, namespace: &str, yaml: &str) -> Result<()> {
        apply::apply(&self.client()?, namespace, yaml).await
    }

    /// The requests answered so far, oldest first, without the apiserver's own. A request is
    /// logged as it ends, which can be a moment after its client has the reply.
    pub fn audit(&self) -> Result<Vec<AuditEntry>> {
        self.audit.lock().read(&self.dir().join(audit::LOG))
    }

    /// Starts a proxy that can delay watch events, on the current runtime. It serves the user of
    /// `kubeconfig`, a file that this control plane gave out.
    pub async fn watch_proxy(&self, kubeconfig: &Path) -> Result<WatchProxy> {
        WatchProxy::start(self.components.admin.with_user_of(kubeconfig)?, self.dir()).await
    }

    /// Whether kube-controller-manager runs, without which neither a namespace nor a deleted
    /// owner's dependants ever go. Its garbage collector takes up to 30 s to notice a new CRD.
    pub fn has_controller_manager(&self) -> bool {
        self.binaries.controller_manager.is_some()
    }

    /// kubectl, if it was found or installed with the other programs.
    pub fn kubectl(&self) -> Option<&Path> {
        self.binaries.kubectl.as_deref()
    }

    fn dir(&self) -> &Path {
        self.components.dir.path()
    }
}

/// Gives one call to the apiserver its deadline.
pub(crate) async fn in_time<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T> {
    let reply = tokio::time::timeout(TIME_LIMIT, call).await;
    Ok(reply.with_context(|| format!("the apiserver gave no reply in {TIME_LIMIT:?}"))??)
}

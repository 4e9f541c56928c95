//! What all worlds share: a control plane with the operator installed, and its webhooks.

use std::path::PathBuf;
use std::sync::LazyLock;

use plimsoll_lab::{CertificateAuthority, ControlPlane, ScratchDir, cluster_api, free_port};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::OnceCell;

use super::operator::{Operator, plimsoll};

pub(super) const OPERATOR_USER: &str = "system:serviceaccount:capo-system:capo-manager";

/// For work that must go on while a test's own runtime is held up by a `Drop`.
pub(crate) static BACKGROUND: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap());

pub(super) type Edit = fn(&str) -> String;

pub(super) struct Plane {
    pub control: ControlPlane,
    /// Has only the rights that the manifests grant.
    pub operator_kubeconfig: PathBuf,
    _webhooks: Operator,
    _certificates: ScratchDir,
}

impl Plane {
    pub(super) async fn shared() -> &'static Self {
        static SHARED: OnceCell<Plane> = OnceCell::const_new();
        SHARED.get_or_init(|| Self::install(&[], str::to_owned)).await
    }

    /// As it is installed for a takeover from CAPO 0.14.
    pub(super) async fn storing_v1beta1() -> &'static Self {
        static SHARED: OnceCell<Plane> = OnceCell::const_new();
        let flags = ["--openstack-storage-version=v1beta1"];
        SHARED.get_or_init(|| Self::install(&flags, str::to_owned)).await
    }

    pub(super) async fn install(flags: &[&str], edit_manifests: Edit) -> Self {
        let control = ControlPlane::start().await.unwrap();
        let (certificates, port) = (ScratchDir::new().unwrap(), free_port().unwrap());
        let dir = certificates.path();
        CertificateAuthority::new().unwrap().write_serving_certificate(dir).unwrap();

        let manifests = plimsoll()
            .args(["manifests", "--controllers=openstack"])
            .args(flags)
            .arg(format!("--webhook-url=https://127.0.0.1:{port}"))
            .arg(format!("--webhook-ca={}", dir.join("ca.crt").display()))
            .output()
            .unwrap();
        assert!(manifests.status.success(), "{}", String::from_utf8_lossy(&manifests.stderr));
        control.apply(cluster_api::CRDS).await.unwrap();
        control.apply(&edit_manifests(str::from_utf8(&manifests.stdout).unwrap())).await.unwrap();

        let operator_kubeconfig =
            control.service_account_kubeconfig("capo-system", "capo-manager").await.unwrap();
        let webhooks = Operator::new(vec![
            format!("--kubeconfig={}", operator_kubeconfig.display()),
            format!("--namespace={}", control.create_namespace("empty").await.unwrap()),
            format!("--webhook-port={port}"),
            format!("--webhook-cert-dir={}", dir.display()),
        ]);
        webhooks.start().await;
        Self { control, operator_kubeconfig, _webhooks: webhooks, _certificates: certificates }
    }
}

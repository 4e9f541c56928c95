//! What all worlds share: a control plane with the operator installed, and its webhooks.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::LazyLock;

use parking_lot::Mutex;
use plimsoll_lab::{CertificateAuthority, ControlPlane, ScratchDir, cluster_api, free_port};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::OnceCell;

use super::operator::{Operator, plimsoll};

/// For work that must go on while a test's own runtime is held up by a `Drop`.
pub(crate) static BACKGROUND: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap());

pub(super) type Edit = fn(&str) -> String;

/// Worlds that agree in this share a control plane.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Installation {
    pub controllers: &'static str,
    pub prefix: &'static str,
    pub manifests_flag: Option<&'static str>,
    pub feature_gates: Option<&'static str>,
}

pub(super) struct Plane {
    pub control: ControlPlane,
    /// Has only the rights that the manifests grant.
    pub operator_kubeconfig: PathBuf,
    pub webhooks: Operator,
    _certificates: ScratchDir,
}

impl Plane {
    pub(super) async fn shared(installation: Installation) -> &'static Self {
        static SHARED: LazyLock<Mutex<HashMap<Installation, &OnceCell<Plane>>>> =
            LazyLock::new(Mutex::default);
        let cell = *SHARED.lock().entry(installation).or_insert_with(|| Box::leak(Box::default()));
        cell.get_or_init(|| Self::install(installation, str::to_owned)).await
    }

    pub(super) async fn install(installation: Installation, edit_manifests: Edit) -> Self {
        let Installation { controllers, prefix, manifests_flag, feature_gates } = installation;
        let control = ControlPlane::start().await.unwrap();
        let (certificates, port) = (ScratchDir::new().unwrap(), free_port().unwrap());
        let dir = certificates.path();
        CertificateAuthority::new().unwrap().write_serving_certificate(dir).unwrap();

        let manifests = plimsoll()
            .args(["manifests", "--controllers", controllers])
            .args(manifests_flag)
            .arg(format!("--webhook-url=https://127.0.0.1:{port}"))
            .arg(format!("--webhook-ca={}", dir.join("ca.crt").display()))
            .output()
            .unwrap();
        assert!(manifests.status.success(), "{}", String::from_utf8_lossy(&manifests.stderr));
        control.apply(cluster_api::CRDS).await.unwrap();
        control.apply(&edit_manifests(str::from_utf8(&manifests.stdout).unwrap())).await.unwrap();

        let (home, account) = (format!("{prefix}-system"), format!("{prefix}-manager"));
        let operator_kubeconfig =
            control.service_account_kubeconfig(&home, &account).await.unwrap();
        let mut flags = vec![
            format!("--kubeconfig={}", operator_kubeconfig.display()),
            format!("--namespace={}", control.create_namespace("empty").await.unwrap()),
            format!("--webhook-port={port}"),
            format!("--webhook-cert-dir={}", dir.display()),
        ];
        flags.extend(feature_gates.map(|gates| format!("--feature-gates={gates}")));
        let webhooks = Operator::of(controllers, flags);
        webhooks.start().await;
        Self { control, operator_kubeconfig, webhooks, _certificates: certificates }
    }
}

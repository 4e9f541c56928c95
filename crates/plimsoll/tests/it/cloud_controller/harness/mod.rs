//! A [`Cluster`] for each test: a control plane to itself, a kubelet, and `plimsoll run` with the
//! rights that `plimsoll manifests` grants and no others.
//!
//! ```ignore
//! let cluster = Cluster::openshift(secs(4)).await;
//! cluster.declare("AWS").await;
//! cluster.operator.start().await;
//! cluster.settled().await;
//! cluster.proxy.fail(|method, path| method == "PATCH" && path.ends_with("/cloud-conf"));
//! cluster.kubelet.set_health(|_| false);
//! cluster.until("degraded", |it| it.is("Degraded", Truth::True)).await;
//! ```
//!
//! Every version of the ClusterOperator is held against the status rules, and any request of the
//! operator's that RBAC refuses fails the test. A test need not ask for either.

mod inputs;
mod objects;
mod plane;
mod witness;

use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use plimsoll_core::Truth::{False, True};
use plimsoll_lab::{AuditEntry, ControlPlane, Kubelet, ScratchDir, WatchProxy};

pub(crate) use self::inputs::{image, new_ca};
pub(crate) use self::objects::Objects;
use self::plane::{Flavor, Plane};
use self::witness::Witness;
use crate::harness::{Operator, Version, eventually};
use crate::program::{plimsoll, succeeds};

/// The operands' namespace on OpenShift, and elsewhere.
pub(crate) const NS: &str = "openshift-cloud-controller-manager";
pub(crate) const PLAIN_NS: &str = "cloud-controller-manager";
/// The operator's own.
pub(crate) const HOME: &str = "openshift-cloud-controller-manager-operator";
pub(crate) const PLAIN_HOME: &str = "cccmo-system";
pub(crate) const NAME: &str = "cloud-controller-manager";
/// The release that the operator starts as, and the next. FeatureGate lists both.
pub(crate) const RELEASES: [&str; 2] = ["4.22.0", "4.23.0"];
/// The default failure window, for a test in which none should pass.
pub(crate) const LONG: Duration = Duration::from_mins(2);

pub(crate) struct Cluster {
    /// Not started yet.
    pub operator: Operator,
    /// Between the operator and the apiserver.
    pub proxy: WatchProxy,
    /// Its pods count at once, unless a test takes their head start away.
    pub kubelet: Kubelet,
    /// With an administrator's rights.
    pub objects: Objects,
    /// What `plimsoll manifests` printed. All but its Deployment has been applied.
    pub manifests: String,
    witness: Witness,
    user: String,
    earlier_requests: usize,
    files: ScratchDir,
    plane: Option<Plane>,
}

impl Cluster {
    /// OpenShift with a Network, a FeatureGate, an empty Proxy and no Infrastructure.
    pub(crate) async fn openshift(window: Duration) -> Self {
        Self::new(Flavor::OpenShift, window, "").await
    }

    /// The same under CRDs that accept any field and value, as a later release's might.
    pub(crate) async fn lax_openshift(window: Duration) -> Self {
        Self::new(Flavor::LaxOpenShift, window, "").await
    }

    /// OpenShift on `platform`, with an operator that has settled.
    pub(crate) async fn running(platform: &str, window: Duration) -> Self {
        let cluster = Self::openshift(window).await;
        cluster.declare(platform).await;
        cluster.operator.start().await;
        cluster.settled().await;
        cluster
    }

    /// Kubernetes with nothing of OpenShift. `flags` go to both `manifests` and `run`.
    pub(crate) async fn plain(window: Duration, flags: &str) -> Self {
        Self::new(Flavor::Plain, window, flags).await
    }

    async fn new(flavor: Flavor, window: Duration, flags: &str) -> Self {
        let plane = Plane::take(flavor).await;
        let control = &plane.control;
        let command = format!("manifests --controllers=cloud-controller {flags}");
        let manifests = succeeds(&mut plimsoll(&command)).await;
        let mut documents: Vec<_> = manifests.split("---\n").collect();
        documents.retain(|document| !document.contains("kind: Deployment\n"));
        control.apply(&documents.join("---\n")).await.unwrap();

        let home = if flavor == Flavor::Plain { PLAIN_HOME } else { HOME };
        let kubeconfig = control.service_account_kubeconfig(home, "cccmo-manager").await.unwrap();
        let proxy = control.watch_proxy(&kubeconfig).await.unwrap();
        let mut flags: Vec<_> = flags.split_whitespace().map(String::from).collect();
        flags.push(format!("--kubeconfig={}", proxy.kubeconfig().display()));
        flags.push(format!("--failure-window={}ms", window.as_millis()));
        let cluster = Self {
            operator: Operator::of("cloud-controller", flags),
            kubelet: Kubelet::start(control.client().unwrap()).await.unwrap(),
            objects: Objects::new(control.client().unwrap()),
            witness: Witness::start(control, window),
            user: format!("system:serviceaccount:{home}:cccmo-manager"),
            earlier_requests: control.audit().unwrap().len(),
            files: ScratchDir::new().unwrap(),
            plane: Some(plane),
            manifests,
            proxy,
        };
        cluster.kubelet.set_head_start(window);
        cluster.provide_system_roots();
        if flavor != Flavor::Plain {
            cluster.provide_openshift().await;
        }
        cluster
    }

    pub(crate) fn control(&self) -> &ControlPlane {
        &self.plane.as_ref().unwrap().control
    }

    /// The operator reads `images.json` and `roots.pem` here.
    pub(crate) fn file(&self, name: &str) -> PathBuf {
        self.files.path().join(name)
    }

    /// Waits until the ClusterOperator exists and passes `check`.
    pub(crate) async fn until(&self, what: &str, check: impl Fn(&Version) -> bool) -> Version {
        let mut found = None;
        eventually(what, async || {
            self.witness.assert_no_violation();
            assert!(!self.operator.has_died(), "the operator ended");
            found = self.objects.find("ClusterOperator", "", NAME).await.filter(&check);
            found.is_some()
        })
        .await;
        found.unwrap()
    }

    /// Waits until it is Available at some version, with nothing under way and nothing failing.
    pub(crate) async fn settled(&self) -> Version {
        self.until("the operator to settle", is_settled).await
    }

    /// Every version of the ClusterOperator up to now, oldest first.
    pub(crate) async fn history(&self) -> Vec<Version> {
        self.witness.history().await
    }

    /// The operator's requests that reached the apiserver, oldest first.
    pub(crate) fn requests(&self) -> Vec<AuditEntry> {
        let all = self.control().audit().unwrap().into_iter().skip(self.earlier_requests);
        all.filter(|request| request.user == self.user).collect()
    }

    pub(crate) fn writes(&self) -> Vec<AuditEntry> {
        self.requests().into_iter().filter(AuditEntry::is_write).collect()
    }

    /// How many passes the running process has made.
    pub(crate) async fn passes(&self) -> u64 {
        self.operator.metric("plimsoll_passes_total", |_| true).await
    }
}

pub(crate) fn is_settled(it: &Version) -> bool {
    let quiet = ["Progressing", "Retrying", "Degraded"].iter().all(|kind| it.is(kind, False));
    quiet && it.is("Available", True) && it.is("Upgradeable", True) && release(it).is_some()
}

/// The version that a ClusterOperator reports.
pub(crate) fn release(it: &Version) -> Option<&str> {
    it.at("status.versions.0.version").as_str()
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.operator.kill();
        let mut problems = self.witness.finish();
        let refused = self.requests().into_iter().filter(|request| request.code == 403);
        problems.extend(refused.map(|it| format!("RBAC refused {} {}", it.verb, it.uri)));
        if thread::panicking() || !problems.is_empty() {
            eprintln!("{}\n{}", self.operator.log(), self.witness.report());
        } else if let Some(plane) = self.plane.take() {
            plane.give_back();
        }
        assert!(thread::panicking() || problems.is_empty(), "{}", problems.join("\n\n"));
    }
}

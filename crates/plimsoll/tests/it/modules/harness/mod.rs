//! A [`World`] for each test: a namespace of the control plane, a runtime, a registry, and
//! `plimsoll run` with the rights that `plimsoll manifests` grants and no others.
//!
//! ```ignore
//! let world = World::start().await;                  // Or World::builder().own_runtime()...
//! world.give_kubeconfig("demo").await;               // The Secret of the Kyma `demo`.
//! let kyma = world.put(KYMA_API, "Kyma", "demo", json!({"spec": {"channel": "fast"}})).await;
//! in_state(&kyma, "Ready").await;
//! world.in_runtime("apps/v1", "Deployment", &world.name, "manager").get().await;
//! world.line.cut();                                  // The runtime vanishes.
//! ```
//!
//! Unless it asks for its own, a world shares its runtime with the others. It then keeps to names
//! that start with [`World::name`].
//!
//! Every status of a Kyma or a Manifest is held against the status rules, statuses, events and logs
//! are searched for the runtime's token, and a request that RBAC refuses fails the test.

mod dialect;
mod line;
mod planes;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, thread};

use kube::api::{ApiResource, GroupVersionKind};
use kube::{Api, Client};
use plimsoll_lab::registry::{Auth, Registry};
use plimsoll_lab::{AuditEntry, ControlPlane, WatchProxy};
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

pub(crate) use self::line::Line;
use self::planes::{RuntimePlane, control_plane, install};
use crate::harness::witness::Witness;
use crate::harness::{BACKGROUND, Kind, Object, Operator, Version, merged, secs};

pub(crate) const KYMA_API: &str = "operator.kyma-project.io/v1beta2";
pub(crate) const KYMA_NAME: &str = "operator.kyma-project.io/kyma-name";
pub(crate) const MANAGED_BY: &str = "operator.kyma-project.io/managed-by";
pub(crate) const SKIP: &str = "operator.kyma-project.io/skip-reconciliation";
/// A failure window for a test that waits for its end.
pub(crate) const SHORT: Duration = secs(3);

pub(crate) struct Builder {
    window: Duration,
    auth: Auth,
    own_runtime: bool,
    setup: String,
    flags: String,
}

impl Builder {
    /// The default is two minutes, which no test outlasts.
    pub(crate) fn window(self, window: Duration) -> Self {
        Self { window, ..self }
    }

    /// Any but `Anonymous` leaves out `--oci-registry-host`.
    pub(crate) fn registry(self, auth: Auth) -> Self {
        Self { auth, ..self }
    }

    /// A new apiserver, which costs some seconds.
    pub(crate) fn own_runtime(self) -> Self {
        Self { own_runtime: true, ..self }
    }

    /// Flags for both `manifests` and `run`. `{name}` stands for the world's.
    pub(crate) fn setup(self, flags: &str) -> Self {
        Self { setup: flags.into(), ..self }
    }

    /// Flags for `run` alone.
    pub(crate) fn flags(self, flags: &str) -> Self {
        Self { flags: flags.into(), ..self }
    }

    pub(crate) async fn start(self) -> World {
        let world = self.build().await;
        world.operator.start().await;
        world
    }

    /// Leaves the operator to be started.
    pub(crate) async fn build(self) -> World {
        let (control, runtime) = tokio::join!(control_plane(), RuntimePlane::get(self.own_runtime));
        let name = control.create_namespace("world").await.unwrap();
        let setup = self.setup.replace("{name}", &name);
        let account = install(control, &name, &setup).await;
        let control_proxy = control.watch_proxy(&account).await.unwrap();
        let runtime_proxy = runtime.plane.watch_proxy(&runtime.admit(&name).await).await.unwrap();
        let registry = Registry::start(self.auth).await.unwrap();

        let mut flags = vec![
            format!("--kubeconfig={}", control_proxy.kubeconfig().display()),
            format!("--namespace={name}"),
            format!("--failure-window={}ms", self.window.as_millis()),
            "--kube-api-qps=-1".into(),
        ];
        flags.extend(
            (self.auth == Auth::Anonymous)
                .then(|| format!("--oci-registry-host={}", registry.url())),
        );
        flags.extend(
            setup.split_whitespace().chain(self.flags.split_whitespace()).map(String::from),
        );

        let witness = Witness::new(self.window, dialect::judge);
        let watcher = BACKGROUND.spawn(async { control.client().unwrap() }).await.unwrap();
        let mut watches = Vec::new();
        for kind in [Kind::Kyma, Kind::Manifest] {
            watches.push(Arc::clone(&witness).follow(&watcher, kind, &name).await);
        }
        let line = Line::to(&read_kubeconfig(runtime_proxy.kubeconfig())).await;
        witness.add_secrets([token(&line.kubeconfig)]);
        World {
            operator: Operator::of("modules", flags),
            clients: [control, &runtime.plane].map(|plane| plane.client().unwrap()),
            _watches: watches,
            name,
            control,
            control_proxy,
            runtime,
            runtime_proxy,
            line,
            registry,
            witness,
        }
    }
}

pub(crate) struct World {
    /// Its namespace in the control plane.
    pub name: String,
    pub operator: Operator,
    pub registry: Registry,
    pub control: &'static ControlPlane,
    /// Between the operator and the control plane.
    pub control_proxy: WatchProxy,
    pub runtime: Arc<RuntimePlane>,
    /// Between the operator and the runtime, behind `line`.
    pub runtime_proxy: WatchProxy,
    /// The network to the runtime.
    pub line: Line,
    witness: Arc<Witness>,
    clients: [Client; 2],
    _watches: Vec<AbortOnDropHandle<()>>,
}

impl World {
    pub(crate) fn builder() -> Builder {
        let (setup, flags) = Default::default();
        Builder { window: secs(120), auth: Auth::Anonymous, own_runtime: false, setup, flags }
    }

    pub(crate) async fn start() -> Self {
        Self::builder().start().await
    }

    /// An object in this world's namespace of the control plane. It need not exist.
    pub(crate) fn object(&self, api_version: &str, kind: &str, name: &str) -> Object {
        self.locate(&self.clients[0], [api_version, kind, &self.name, name])
    }

    /// An object of the runtime, where `namespace` is empty if its kind has none.
    pub(crate) fn in_runtime(
        &self,
        api_version: &str,
        kind: &str,
        namespace: &str,
        name: &str,
    ) -> Object {
        self.locate(&self.clients[1], [api_version, kind, namespace, name])
    }

    fn locate(&self, client: &Client, [api_version, kind, namespace, name]: [&str; 4]) -> Object {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
        let api = match namespace {
            "" => Api::all_with(client.clone(), &resource),
            _ => Api::namespaced_with(client.clone(), namespace, &resource),
        };
        let followed =
            [Kind::Kyma, Kind::Manifest].into_iter().find(|it| format!("{it:?}") == kind);
        let (kind, witness) = (followed.unwrap_or(Kind::Object), Arc::clone(&self.witness));
        Object { api, name: name.into(), namespace: namespace.into(), kind, witness }
    }

    /// Applies an object in this world's namespace of the control plane.
    pub(crate) async fn put(
        &self,
        api_version: &str,
        kind: &str,
        name: &str,
        rest: Value,
    ) -> Object {
        let head = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
        self.control.apply_in(&self.name, &merged(head, rest).to_string()).await.unwrap();
        self.object(api_version, kind, name)
    }

    /// Makes this world's runtime that of a Kyma. The Secret has the Kyma's name.
    pub(crate) async fn give_kubeconfig(&self, kyma: &str) -> Object {
        self.set_kubeconfig(kyma, &self.line.kubeconfig).await
    }

    pub(crate) async fn set_kubeconfig(&self, kyma: &str, kubeconfig: &Value) -> Object {
        let labels = json!({KYMA_NAME: kyma});
        let secret = json!({"metadata": {"labels": labels}, "stringData": {"config": kubeconfig.to_string()}});
        self.put("v1", "Secret", kyma, secret).await
    }

    /// Makes the runtime answer 401 to the kubeconfigs given so far, within some seconds. Returns
    /// one that works.
    pub(crate) async fn revoke(&self) -> Value {
        self.in_runtime("v1", "ServiceAccount", "default", &self.name).delete().await;
        let renewed = token(&read_kubeconfig(&self.runtime.admit(&self.name).await));
        self.witness.add_secrets([renewed.clone()]);
        let mut kubeconfig = self.line.kubeconfig.clone();
        kubeconfig["users"][0]["user"]["token"] = renewed.into();
        kubeconfig
    }

    /// The operator's requests that reached the runtime, oldest first.
    pub(crate) fn runtime_requests(&self) -> Vec<AuditEntry> {
        requests(&self.runtime.plane, &format!("default:{}", self.name))
    }

    /// The same for the control plane.
    pub(crate) fn control_requests(&self) -> Vec<AuditEntry> {
        requests(self.control, &format!("{0}:{0}-manager", self.name))
    }

    /// The operator's writes to the control plane, and then those to the runtime.
    pub(crate) fn writes(&self) -> Vec<AuditEntry> {
        let all = self.control_requests().into_iter().chain(self.runtime_requests());
        all.filter(AuditEntry::is_write).collect()
    }

    /// How many passes over objects of a kind the running process has made.
    pub(crate) async fn passes(&self, kind: &str) -> u64 {
        self.operator.metric("plimsoll_passes_total", |line| line.contains(kind)).await
    }
}

impl Drop for World {
    fn drop(&mut self) {
        self.operator.kill();
        if thread::panicking() {
            return eprintln!("{}\n{}", self.operator.log(), self.witness.report());
        }
        self.witness.assert_no_violation();
        // Each event is logged too.
        self.witness.assert_no_secret(&[], &self.operator.log());
        let is_refused = |it: &AuditEntry| it.code == 403;
        let refused: Vec<_> = self.control_requests().into_iter().filter(is_refused).collect();
        assert!(refused.is_empty(), "RBAC refused {refused:#?}");
    }
}

/// Waits until a Kyma or a Manifest has this state at its present generation.
pub(crate) async fn in_state(object: &Object, state: &str) -> Version {
    let is_current = |it: &Version| {
        let examined = it.condition("Paused").and_then(|paused| paused.observed_generation);
        examined == it.at("metadata.generation").as_i64()
    };
    object.until(state, |it| it.at("status.state") == state && is_current(it)).await
}

/// The same, with `text` in its last operation.
pub(crate) async fn saying(object: &Object, state: &str, text: &str) -> Version {
    let says = |it: &Version| {
        it.at("status.lastOperation.operation").as_str().is_some_and(|it| it.contains(text))
    };
    object.until(&format!("{state}: {text}"), |it| it.at("status.state") == state && says(it)).await
}

/// Each state that a Kyma or a Manifest has been in, in order.
pub(crate) async fn states(object: &Object) -> Vec<String> {
    let history = object.history().await;
    let mut states: Vec<_> =
        history.iter().filter_map(|it| it.at("status.state").as_str()).collect();
    states.dedup();
    states.into_iter().map(String::from).collect()
}

fn requests(plane: &ControlPlane, account: &str) -> Vec<AuditEntry> {
    let user = format!("system:serviceaccount:{account}");
    plane.audit().unwrap().into_iter().filter(|request| request.user == user).collect()
}

fn read_kubeconfig(file: &Path) -> Value {
    serde_json::from_slice(&fs::read(file).unwrap()).unwrap()
}

fn token(kubeconfig: &Value) -> String {
    kubeconfig["users"][0]["user"]["token"].as_str().unwrap().into()
}

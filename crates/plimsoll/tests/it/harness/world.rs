//! Puts a world together, and judges it when the test ends.

use std::ops::Deref;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use kube::Client;
use plimsoll_lab::WatchProxy;
use plimsoll_lab::cluster_api::StandIn;
use plimsoll_lab::openstack::{Options, Simulator};
use tokio_util::task::AbortOnDropHandle;

use super::cloud::{Cloud, Target};
use super::namespace::{CREDENTIALS, Namespace};
use super::object::Kind;
use super::operator::Operator;
use super::plane::{BACKGROUND, Edit, Plane};
use super::wait::{eventually, secs};
use super::witness::Witness;

/// The default of `--failure-window`, as the manual states it.
const USUAL_WINDOW: Duration = secs(120);
const LOG_TAIL: usize = 150;

#[must_use]
pub(crate) struct Builder {
    target: Target,
    flags: Vec<String>,
    failure_window: Duration,
    namespaces: usize,
    watch_proxy: bool,
    own_manifests: Option<Edit>,
    stored_as_v1beta1: bool,
}

impl Builder {
    pub(crate) fn on(self, target: Target) -> Self {
        Self { target, ..self }
    }

    pub(crate) fn is_on_a_real_cloud(&self) -> bool {
        matches!(self.target, Target::Real(_))
    }

    /// Changes the simulator's usual options.
    pub(crate) fn simulator(self, change: impl FnOnce(&mut Options)) -> Self {
        let mut options = Options::default();
        change(&mut options);
        self.on(Target::Simulated(options))
    }

    /// Also caps the time between reads of the cloud. Leave it alone to prove that an event is
    /// what moves the operator.
    pub(crate) fn sync_period(self, period: Duration) -> Self {
        self.flag(&format!("--sync-period={}ms", period.as_millis()))
    }

    pub(crate) fn failure_window(self, window: Duration) -> Self {
        Self { failure_window: window, ..self }
            .flag(&format!("--failure-window={}ms", window.as_millis()))
    }

    /// Any other flag of `run`.
    pub(crate) fn flag(mut self, flag: &str) -> Self {
        self.flags.push(flag.into());
        self
    }

    /// Adds [`World::other`]. The operator is then scoped by a watch filter.
    pub(crate) fn two_namespaces(self) -> Self {
        Self { namespaces: 2, ..self }
    }

    /// Lets [`World::delay_watches`] work.
    pub(crate) fn watch_proxy(self) -> Self {
        Self { watch_proxy: true, ..self }
    }

    /// Installs edited manifests on a control plane of its own, which runs until all tests end.
    pub(crate) fn own_control_plane(self, edit: Edit) -> Self {
        Self { own_manifests: Some(edit), ..self }
    }

    /// Uses the control plane on which v1beta1 is the stored version.
    pub(crate) fn stored_as_v1beta1(self) -> Self {
        Self { stored_as_v1beta1: true, ..self }
    }

    pub(crate) async fn start(self) -> World {
        let world = self.without_operator().await;
        world.operator.start().await;
        world
    }

    /// Leaves it to the test to start the operator.
    pub(crate) async fn without_operator(mut self) -> World {
        let plane: &Plane = match self.own_manifests {
            Some(edit) => Box::leak(Box::new(Plane::install(&[], edit).await)),
            None if self.stored_as_v1beta1 => Plane::storing_v1beta1().await,
            None => Plane::shared().await,
        };
        let control_plane = &plane.control;
        let cloud = Cloud::open(self.target).await;
        let witness = Witness::new(self.failure_window, super::dialect::judge);
        let background_client = BACKGROUND.spawn(async { control_plane.client() });
        let background_client = background_client.await.unwrap().unwrap();

        let mut names = Vec::new();
        for _ in 0..self.namespaces {
            names.push(control_plane.create_namespace("test").await.unwrap());
        }
        let watch_filter = (names.len() > 1).then(|| names[0].clone());
        self.flags.push(match &watch_filter {
            Some(filter) => format!("--watch-filter={filter}"),
            None => format!("--namespace={}", names[0]),
        });

        let (mut namespaces, mut cores, mut watches) = (Vec::new(), Vec::new(), Vec::new());
        for name in names {
            for kind in Kind::OURS {
                watches.push(Arc::clone(&witness).follow(&background_client, kind, &name).await);
            }
            cores.push({
                let _runtime = BACKGROUND.enter();
                StandIn::in_namespace(background_client.clone(), &name)
            });
            let namespace = Namespace {
                name,
                client: control_plane.client().unwrap(),
                control_plane,
                names: cloud.names.clone(),
                ca_pem: cloud.ca_pem.clone(),
                watch_filter: watch_filter.clone(),
                witness: Arc::clone(&witness),
            };
            namespace.set_credentials(CREDENTIALS, &cloud.clouds_yaml()).await;
            namespaces.push(namespace);
        }

        let mut kubeconfig = plane.operator_kubeconfig.as_path();
        let mut proxy = None;
        if self.watch_proxy {
            let started = control_plane.watch_proxy(kubeconfig).await.unwrap();
            kubeconfig = proxy.insert(started).kubeconfig();
        }
        self.flags.push(format!("--kubeconfig={}", kubeconfig.display()));
        let operator = Operator::new(self.flags);
        World { operator, cloud, namespaces, proxy, background_client, _tasks: (cores, watches) }
    }
}

/// Dereferences to its first namespace.
pub(crate) struct World {
    pub operator: Operator,
    pub cloud: Cloud,
    namespaces: Vec<Namespace>,
    proxy: Option<WatchProxy>,
    background_client: Client,
    _tasks: (Vec<StandIn>, Vec<AbortOnDropHandle<()>>),
}

impl Deref for World {
    type Target = Namespace;

    fn deref(&self) -> &Namespace {
        &self.namespaces[0]
    }
}

impl World {
    /// The usual simulator, and an operator with default flags.
    pub(crate) fn builder() -> Builder {
        Builder {
            target: Target::Simulated(Options::default()),
            flags: Vec::new(),
            failure_window: USUAL_WINDOW,
            namespaces: 1,
            watch_proxy: false,
            own_manifests: None,
            stored_as_v1beta1: false,
        }
    }

    pub(crate) async fn start() -> Self {
        Self::builder().start().await
    }

    pub(crate) fn simulator(&self) -> &Simulator {
        self.cloud.simulator()
    }

    /// The second namespace, which has the same credentials.
    pub(crate) fn other(&self) -> &Namespace {
        &self.namespaces[1]
    }

    /// Makes the operator's caches fall this far behind.
    pub(crate) fn delay_watches(&self, delay: Duration) {
        self.proxy.as_ref().expect("this world has no watch proxy").set_delay(delay);
    }

    async fn judge(&self) {
        assert!(!self.operator.has_died(), "the operator ended by itself");
        let (client, mut events) = (&self.background_client, Vec::new());
        for Namespace { name, .. } in &self.namespaces {
            for kind in Kind::OURS {
                self.witness.catch_up(kind, name, &kind.api(client, name)).await;
            }
            events.extend(Kind::Event.list(client, name).await);
        }
        let log = self.operator.log();
        self.witness.assert_no_violation();
        self.witness.assert_no_secret(&events, &log);
        assert!(!log.contains("panicked"), "the operator panicked");
        assert!(!log.contains("is forbidden: User"), "the operator lacks a right");
    }

    fn report(&self) {
        let log = self.operator.log();
        let lines: Vec<_> = log.lines().collect();
        let tail = lines[lines.len().saturating_sub(LOG_TAIL)..].join("\n");
        eprintln!("--- The end of the operator's log\n{tail}");
        eprintln!("--- The objects\n{}", self.witness.report());
    }

    /// Lets the operator remove what a failed test would leave in a real cloud.
    async fn clear_away(&self) {
        for Namespace { name, .. } in &self.namespaces {
            for kind in [Kind::Cluster, Kind::OpenStackServer] {
                let api = kind.api(&self.background_client, name);
                api.delete_collection(&Default::default(), &Default::default()).await.unwrap();
                let is_clear = async || kind.list(&self.background_client, name).await.is_empty();
                eventually("the leftovers to go", is_clear).await;
            }
        }
    }
}

impl Drop for World {
    fn drop(&mut self) {
        let failed = thread::panicking();
        let verdict = if failed { Ok(()) } else { block_on(|| self.judge()) };
        if failed || verdict.is_err() {
            self.report();
        }
        if failed && self.cloud.is_real() {
            let _ = block_on(|| self.clear_away());
        }
        if let Err(panic) = verdict {
            resume_unwind(panic);
        }
    }
}

/// On another thread, since the caller's is inside a runtime.
fn block_on<F: Future<Output = ()>>(work: impl FnOnce() -> F + Send) -> thread::Result<()> {
    thread::scope(|scope| scope.spawn(|| BACKGROUND.block_on(work())).join())
}

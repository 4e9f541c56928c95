//! Puts a world together, and judges it when the test ends.

use std::ops::Deref;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use kube::Client;
use plimsoll_lab::WatchProxy;
use plimsoll_lab::cluster_api::StandIn;
use tokio_util::task::AbortOnDropHandle;

use super::foresight::Foresight;
use super::namespace::Namespace;
use super::object::Kind;
use super::operator::Operator;
use super::plane::{BACKGROUND, Edit, Installation, Plane};
use super::provider::Provider;
use super::wait::{eventually, secs};
use super::witness::Witness;

/// The default of `--failure-window`, as the manual states it.
const USUAL_WINDOW: Duration = secs(120);

#[must_use]
pub(crate) struct Builder<P: Provider> {
    pub target: P::Target,
    pub installation: Installation,
    flags: Vec<String>,
    failure_window: Duration,
    namespaces: usize,
    watch_proxy: bool,
    own_manifests: Option<Edit>,
    followed: Vec<Kind>,
    pub(super) foresight: Option<fn(&World<P>) -> Foresight>,
}

impl<P: Provider> Builder<P> {
    pub(crate) fn on(self, target: P::Target) -> Self {
        Self { target, ..self }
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

    /// Lets [`World::delay_watches`] and [`World::delay_replies`] work.
    pub(crate) fn watch_proxy(self) -> Self {
        Self { watch_proxy: true, ..self }
    }

    /// Installs edited manifests on a control plane of its own, which runs until all tests end.
    pub(crate) fn own_control_plane(self, edit: Edit) -> Self {
        Self { own_manifests: Some(edit), ..self }
    }

    /// Such as `EdgeZone=true`. Each value costs a control plane, since the webhooks need it too.
    pub(crate) fn feature_gates(mut self, gates: &'static str) -> Self {
        self.installation.feature_gates = Some(gates);
        self.flag(&format!("--feature-gates={gates}"))
    }

    /// Holds one more kind against the status rules.
    pub(crate) fn following(mut self, kind: Kind) -> Self {
        self.followed.push(kind);
        self
    }

    pub(crate) async fn start(self) -> World<P> {
        let world = self.without_operator().await;
        world.operator.start().await;
        world
    }

    /// Leaves it to the test to start the operator.
    pub(crate) async fn without_operator(mut self) -> World<P> {
        let plane: &'static Plane = match self.own_manifests {
            Some(edit) => Box::leak(Box::new(Plane::install(self.installation, edit).await)),
            None => Plane::shared(self.installation).await,
        };
        let control_plane = &plane.control;
        let cloud = P::open(self.target).await;
        self.flags.splice(..0, cloud.flags());
        let witness = Witness::new(self.failure_window, P::DIALECT);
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
            for &kind in &self.followed {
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
                facts: cloud.facts(),
                watch_filter: watch_filter.clone(),
                witness: Arc::clone(&witness),
            };
            cloud.furnish(&namespace).await;
            namespaces.push(namespace);
        }

        let mut kubeconfig = plane.operator_kubeconfig.as_path();
        let mut proxy = None;
        if self.watch_proxy {
            let started = control_plane.watch_proxy(kubeconfig).await.unwrap();
            kubeconfig = proxy.insert(started).kubeconfig();
        }
        self.flags.push(format!("--kubeconfig={}", kubeconfig.display()));
        let operator = Operator::of(P::NAME, self.flags);
        let mut world = World {
            operator: Arc::new(operator),
            webhooks: &plane.webhooks,
            cloud: Arc::new(cloud),
            foresight: None,
            namespaces,
            proxy,
            background_client,
            _tasks: (cores, watches),
        };
        if let Some(foresight) = self.foresight.map(|of| Arc::new(of(&world))) {
            witness.foresight.get_or_init(|| Arc::downgrade(&foresight));
            world.foresight = Some(foresight);
        }
        world
    }
}

/// Dereferences to its first namespace.
pub(crate) struct World<P: Provider> {
    pub operator: Arc<Operator>,
    /// The process that serves the webhooks of every world on this control plane.
    pub webhooks: &'static Operator,
    pub cloud: Arc<P>,
    pub(super) foresight: Option<Arc<Foresight>>,
    namespaces: Vec<Namespace<P>>,
    proxy: Option<WatchProxy>,
    pub(super) background_client: Client,
    _tasks: (Vec<StandIn>, Vec<AbortOnDropHandle<()>>),
}

impl<P: Provider> Deref for World<P> {
    type Target = Namespace<P>;

    fn deref(&self) -> &Namespace<P> {
        &self.namespaces[0]
    }
}

impl<P: Provider> World<P> {
    /// The usual simulator, and an operator with default flags.
    pub(crate) fn builder() -> Builder<P> {
        Builder {
            target: P::Target::default(),
            installation: Installation {
                controllers: P::NAME,
                prefix: P::PREFIX,
                manifests_flag: None,
                feature_gates: None,
            },
            flags: Vec::new(),
            failure_window: USUAL_WINDOW,
            namespaces: 1,
            watch_proxy: false,
            own_manifests: None,
            followed: P::KINDS.into(),
            foresight: None,
        }
    }

    pub(crate) async fn start() -> Self {
        Self::builder().start().await
    }

    /// The second namespace, which has the same credentials.
    pub(crate) fn other(&self) -> &Namespace<P> {
        &self.namespaces[1]
    }

    /// Makes the operator's caches fall this far behind.
    pub(crate) fn delay_watches(&self, delay: Duration) {
        self.proxy.as_ref().expect("this world has no watch proxy").set_delay(delay);
    }

    /// Makes the operator's caches hear of its writes this long before it does.
    pub(crate) fn delay_replies(&self, delay: Duration) {
        self.proxy.as_ref().expect("this world has no watch proxy").set_reply_delay(delay);
    }

    async fn judge(&self) {
        assert!(!self.operator.has_died(), "the operator ended by itself");
        if let Some(foresight) = &self.foresight {
            foresight.judge().await;
        }
        let (client, mut events) = (&self.background_client, Vec::new());
        for Namespace { name, .. } in &self.namespaces {
            for &kind in P::KINDS {
                self.witness.catch_up(kind, name, &kind.api(client, name)).await;
            }
            events.extend(Kind::Event.list(client, name).await);
        }
        let log = self.operator.log();
        self.witness.assert_no_violation();
        self.witness.assert_no_secret(&events, &log);
        assert!(!log.contains("panicked"), "the operator panicked");
        assert!(!self.operator.lacks_a_right(), "the operator lacks a right");
        self.cloud.judge();
    }

    fn report(&self) {
        eprintln!("--- The end of the operator's log\n{}", self.operator.log_tail());
        eprintln!("--- The objects\n{}", self.witness.report());
    }

    /// Lets the operator remove what a failed test would leave in a real cloud.
    async fn clear_away(&self) {
        for Namespace { name, .. } in &self.namespaces {
            for &kind in [Kind::Cluster].iter().chain(P::KINDS) {
                let api = kind.api(&self.background_client, name);
                api.delete_collection(&Default::default(), &Default::default()).await.unwrap();
                let is_clear = async || kind.list(&self.background_client, name).await.is_empty();
                eventually("the leftovers to go", is_clear).await;
            }
        }
    }
}

impl<P: Provider> Drop for World<P> {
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

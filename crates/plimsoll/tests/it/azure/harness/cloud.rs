//! A world's subscription, and the view of it that does not depend on the operator.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use plimsoll_lab::ScratchDir;
use plimsoll_lab::azure::{CLIENT, Call, Credentials, Options, Probe, Simulator};
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use crate::harness::REAL_AZURE;

pub(crate) enum Target {
    Simulated(Options),
    /// The path of an `azure.json`. A `ca.pem` beside it is trusted.
    Real(PathBuf),
}

impl Default for Target {
    fn default() -> Self {
        Self::Simulated(Options::default())
    }
}

impl Target {
    /// The real subscription, if one is named. Says so if not.
    pub(crate) fn real() -> Option<Self> {
        let path = std::env::var_os(REAL_AZURE).filter(|path| !path.is_empty());
        if path.is_none() {
            // Written directly, since the test harness hides what `eprintln!` prints.
            writeln!(std::io::stderr(), "skipped: {REAL_AZURE} is not set").unwrap();
        }
        path.map(|path| Self::Real(path.into()))
    }
}

pub(crate) struct Cloud {
    pub probe: Probe,
    /// As they were at the start.
    pub credentials: Credentials,
    pub(super) simulator: Option<Simulator>,
    /// Every write with a body, whatever a test does to the simulator's own log.
    pub(super) sent: Arc<Mutex<Vec<Call>>>,
    pub(super) kubelets: Mutex<Vec<AbortOnDropHandle<()>>>,
    before: Mutex<BTreeSet<String>>,
    files: ScratchDir,
    /// Is locked, so that tests take turns at a real subscription.
    _turn: Option<File>,
}

impl Cloud {
    pub(super) async fn connect(target: Target) -> Self {
        let (files, sent) = (ScratchDir::new().unwrap(), Arc::<Mutex<Vec<Call>>>::default());
        let (probe, credentials, ca_pem, simulator, _turn) = match target {
            Target::Simulated(options) => {
                let simulator = Simulator::start(options).unwrap();
                let log = Arc::clone(&sent);
                simulator.observe(move |call| {
                    log.lock()
                        .extend((call.is_write() && !call.body.is_null()).then(|| call.clone()));
                });
                fs::write(files.path().join("token"), simulator.federated_token(CLIENT)).unwrap();
                let (probe, ca_pem) = (simulator.probe().unwrap(), simulator.ca_pem().to_owned());
                (probe, simulator.credentials(), Some(ca_pem), Some(simulator), None)
            }
            Target::Real(path) => {
                let turn = File::open(&path)
                    .unwrap_or_else(|error| panic!("{REAL_AZURE}: {}: {error}", path.display()));
                turn.lock().unwrap();
                let text = fs::read_to_string(&path).unwrap();
                let credentials: Credentials =
                    serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap();
                let ca_pem = fs::read_to_string(path.with_file_name("ca.pem")).ok();
                let probe = Probe::new(credentials.clone(), ca_pem.as_deref()).unwrap();
                (probe, credentials, ca_pem, None, Some(turn))
            }
        };
        if let Some(pem) = ca_pem {
            fs::write(files.path().join("ca.pem"), pem).unwrap();
        }
        let (kubelets, before) = Default::default();
        let cloud = Self { probe, credentials, simulator, sent, kubelets, before, files, _turn };
        cloud.remember().await;
        cloud
    }

    pub(crate) fn simulator(&self) -> &Simulator {
        self.simulator.as_ref().expect("the cloud is real")
    }

    /// A folder that the operator can read. `token` in it is the federated token.
    pub(crate) fn files(&self) -> &Path {
        self.files.path()
    }

    pub(crate) fn group_id(&self, group: &str) -> String {
        format!("/subscriptions/{}/resourceGroups/{group}", self.credentials.subscription_id)
    }

    /// `path` is such as `Microsoft.Network/virtualNetworks/demo-vnet/subnets/a`.
    pub(crate) fn id(&self, group: &str, path: &str) -> String {
        format!("{}/providers/{path}", self.group_id(group))
    }

    /// The writes that the simulator has logged. A test's own are never among them.
    pub(crate) fn writes(&self) -> Vec<Call> {
        self.simulator().calls().into_iter().filter(Call::is_write).collect()
    }

    /// A resource that must exist.
    pub(crate) async fn get(&self, group: &str, path: &str) -> Value {
        let found = self.probe.get(&self.id(group, path)).await.unwrap();
        found.unwrap_or_else(|| panic!("the group {group} has no {path}"))
    }

    /// Makes a resource as the user would, in the world's location unless `body` names one or it
    /// is a child. It then counts as having been there before.
    pub(crate) async fn bring(&self, id: &str, mut body: Value) -> Value {
        if body["location"].is_null() && id.matches('/').count() <= 8 {
            body["location"] = json!(self.credentials.location);
        }
        let earlier = self.inventory().await;
        let made = self.probe.put(id, &body).await.unwrap();
        let later = self.inventory().await;
        self.before.lock().extend(later.difference(&earlier).cloned());
        made
    }

    pub(crate) async fn bring_group(&self, group: &str) -> Value {
        self.bring(&self.group_id(group), json!({})).await
    }

    /// Brings a VNet of 10.0.0.0/8 into an existing group. Its n-th subnet is 10.n.0.0/16.
    pub(crate) async fn bring_network(&self, group: &str, name: &str, subnets: &[&str]) -> Value {
        let subnet = |(n, name)| json!({"name": name, "properties": {"addressPrefix": format!("10.{n}.0.0/16")}});
        let subnets: Vec<_> = subnets.iter().enumerate().map(subnet).collect();
        let properties =
            json!({"addressSpace": {"addressPrefixes": ["10.0.0.0/8"]}, "subnets": subnets});
        let id = self.id(group, &format!("Microsoft.Network/virtualNetworks/{name}"));
        self.bring(&id, json!({"properties": properties})).await
    }

    /// The ids, in lower case, of what the subscription holds.
    pub(crate) async fn inventory(&self) -> BTreeSet<String> {
        match &self.simulator {
            Some(simulator) => simulator.inventory(),
            None => self.probe.inventory().await.unwrap(),
        }
    }

    /// Makes what the subscription holds now count as having been there before.
    pub(crate) async fn remember(&self) {
        let now = self.inventory().await;
        *self.before.lock() = now;
    }

    /// What the subscription holds now, and did not before.
    pub(crate) async fn added(&self) -> Vec<String> {
        let now = self.inventory().await;
        now.difference(&self.before.lock()).cloned().collect()
    }

    /// Fails unless the subscription holds just what it did before.
    pub(crate) async fn assert_as_before(&self) {
        let (leaked, now) = (self.added().await, self.inventory().await);
        let lost: Vec<_> = self.before.lock().difference(&now).cloned().collect();
        assert!(leaked.is_empty() && lost.is_empty(), "leaked {leaked:#?}, lost {lost:#?}");
    }
}

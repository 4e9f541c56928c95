//! A world's cloud, and the view of it that does not depend on the operator.

use std::collections::BTreeSet;
use std::env;
use std::fs::{self, File};
use std::io::Write;

use plimsoll_lab::openstack::{Call, Item, Options, Probe, Service, Simulator};
use serde_json::Value;

const CLOUDS_VARIABLE: &str = "PLIMSOLL_TEST_CLOUDS";

pub(crate) enum Target {
    Simulated(Options),
    /// The path of a clouds.yaml.
    Real(String),
}

impl Target {
    /// The real cloud, if one is named. Says so if not.
    pub(crate) fn real() -> Option<Self> {
        let path = env::var(CLOUDS_VARIABLE).ok().filter(|path| !path.is_empty());
        if path.is_none() {
            // Written directly, since the test harness hides what `eprintln!` prints.
            writeln!(std::io::stderr(), "skipped: {CLOUDS_VARIABLE} is not set").unwrap();
        }
        path.map(Self::Real)
    }
}

/// What the tests expect to find in a cloud.
#[derive(Clone)]
pub(crate) struct Names {
    pub cloud: String,
    /// A cloud of the same project, with an application credential.
    pub appcred_cloud: String,
    /// A cloud with an administrator's rights.
    pub admin_cloud: String,
    pub balancer_flavor: String,
    pub flavor: String,
    pub other_flavor: String,
    pub image: String,
    pub key_pair: String,
    pub external_network: String,
    pub zone: String,
}

impl Names {
    fn of(target: &Target) -> Self {
        let name = |variable: &str, usual: &str| match target {
            Target::Simulated(_) => usual.to_owned(),
            Target::Real(_) => {
                env::var(format!("PLIMSOLL_TEST_{variable}")).unwrap_or_else(|_| usual.into())
            }
        };
        let cloud = name("CLOUD", "lab");
        Self {
            appcred_cloud: name("APPCRED_CLOUD", &format!("{cloud}-appcred")),
            admin_cloud: name("ADMIN_CLOUD", &format!("{cloud}-admin")),
            cloud,
            balancer_flavor: name("BALANCER_FLAVOR", "small"),
            flavor: name("FLAVOR", "m1.small"),
            other_flavor: name("OTHER_FLAVOR", "m1.medium"),
            image: name("IMAGE", "ubuntu-2404"),
            key_pair: name("KEY_PAIR", "lab"),
            external_network: name("EXTERNAL_NETWORK", "public"),
            zone: name("ZONE", "nova"),
        }
    }
}

enum Backend {
    Simulated(Simulator),
    /// The file is locked, so that tests take turns at the project.
    Real {
        clouds_yaml: String,
        _turn: File,
    },
}

pub(crate) struct Cloud {
    pub probe: Probe,
    pub names: Names,
    pub ca_pem: Option<String>,
    backend: Backend,
    before: BTreeSet<Item>,
}

impl Cloud {
    pub(super) async fn open(target: Target) -> Self {
        let names = Names::of(&target);
        let (probe, ca_pem, backend) = match target {
            Target::Simulated(options) => {
                let simulator = Simulator::start(options).unwrap();
                let ca_pem = simulator.ca_pem().map(String::from);
                (simulator.probe().unwrap(), ca_pem, Backend::Simulated(simulator))
            }
            Target::Real(path) => {
                let turn = File::open(&path)
                    .unwrap_or_else(|error| panic!("{CLOUDS_VARIABLE}: {path}: {error}"));
                turn.lock().unwrap();
                let clouds_yaml = fs::read_to_string(&path).unwrap();
                let ca_file = &entries(&clouds_yaml)[&names.cloud]["cacert"];
                let ca_pem = ca_file.as_str().map(|file| fs::read_to_string(file).unwrap());
                let probe = Probe::new(&clouds_yaml, &names.cloud, ca_pem.as_deref()).unwrap();
                (probe, ca_pem, Backend::Real { clouds_yaml, _turn: turn })
            }
        };
        Self { before: probe.inventory().await.unwrap(), probe, names, ca_pem, backend }
    }

    /// A view of the administrator's own project.
    pub(crate) fn admin(&self) -> Probe {
        Probe::new(&self.clouds_yaml(), &self.names.admin_cloud, self.ca_pem.as_deref()).unwrap()
    }

    pub(crate) fn is_real(&self) -> bool {
        matches!(self.backend, Backend::Real { .. })
    }

    pub(crate) fn simulator(&self) -> &Simulator {
        let Backend::Simulated(simulator) = &self.backend else { panic!("the cloud is real") };
        simulator
    }

    pub(crate) fn clouds_yaml(&self) -> String {
        match &self.backend {
            Backend::Simulated(simulator) => simulator.clouds_yaml(),
            Backend::Real { clouds_yaml, .. } => clouds_yaml.clone(),
        }
    }

    /// The writes that the simulator has received, without the probe's.
    pub(crate) fn writes(&self) -> Vec<Call> {
        self.simulator().calls().into_iter().filter(Call::is_write).collect()
    }

    /// What the project holds now, and did not when the world began.
    pub(crate) async fn added(&self) -> Vec<Item> {
        self.probe.inventory().await.unwrap().difference(&self.before).cloned().collect()
    }

    /// Fails unless the project holds just what it did when the world began.
    pub(crate) async fn assert_as_before(&self) {
        assert_eq!(self.probe.inventory().await.unwrap(), self.before, "a leak, or a loss");
    }

    pub(crate) async fn list(&self, service: Service, path: &str) -> Vec<Value> {
        self.probe.list(service, path).await.unwrap()
    }

    /// One resource, out of its envelope.
    pub(crate) async fn show(&self, service: Service, path: &str) -> Value {
        contents(self.probe.get(service, path).await.unwrap().ok().unwrap())
    }

    /// Makes a resource as the user would, and returns it out of its envelope.
    pub(crate) async fn create(&self, service: Service, path: &str, body: Value) -> Value {
        contents(self.probe.post(service, path, body).await.unwrap().ok().unwrap())
    }

    pub(crate) async fn update(&self, service: Service, path: &str, body: Value) {
        self.probe.put(service, path, body).await.unwrap().ok().unwrap();
    }

    pub(crate) async fn delete(&self, service: Service, path: &str) {
        self.probe.delete(service, path).await.unwrap().ok().unwrap();
    }
}

fn contents(envelope: Value) -> Value {
    match envelope.as_object() {
        Some(fields) if fields.len() == 1 => fields.values().next().unwrap().clone(),
        _ => envelope,
    }
}

/// Null for a file that is not YAML.
fn entries(clouds_yaml: &str) -> Value {
    let file = serde_saphyr::from_str::<Value>(clouds_yaml.trim_start_matches('\u{feff}'));
    file.unwrap_or_default()["clouds"].clone()
}

pub(super) fn secrets_in(clouds_yaml: &str) -> Vec<String> {
    let entries = entries(clouds_yaml);
    let auths = entries.as_object().into_iter().flatten().map(|(_, entry)| &entry["auth"]);
    let values = auths.flat_map(|auth| [&auth["password"], &auth["application_credential_secret"]]);
    values.filter_map(Value::as_str).filter(|it| !it.is_empty()).map(String::from).collect()
}

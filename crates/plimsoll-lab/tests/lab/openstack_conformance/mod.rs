//! What OpenStack does, as raw HTTP expectations. Each scenario runs against the simulator, and
//! also against the cloud `PLIMSOLL_TEST_CLOUD` (default `lab`) of the clouds.yaml at
//! `PLIMSOLL_TEST_CLOUDS`, if that is set. That cloud must be seeded like the simulator.

mod compute;
mod identity;
mod load_balancer;
mod network;
mod security_groups;

use std::fmt::Display;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use plimsoll_lab::openstack::Service::{self, Network};
use plimsoll_lab::openstack::{Answer, Options, Probe, Simulator};
use serde_json::{Value, json};

use crate::wait::eventually;

const ABSENT: &str = "11111111-2222-4333-8444-555555555555";

/// Runs a scenario on each cloud. A wrong answer does not stop it, so one run shows them all.
async fn conform(scenario: impl AsyncFn(&Cloud)) {
    // Long enough for a scenario to look at a pending state, even on a busy machine.
    let mut options = Options::default();
    options.boot_time = Duration::from_secs(2);
    options.settle_time = Duration::from_secs(1);
    let simulator = Simulator::start(options).unwrap();
    let mut clouds = vec![("the simulator", simulator.clouds_yaml(), "lab".to_owned())];
    match std::env::var("PLIMSOLL_TEST_CLOUDS") {
        Ok(path) => {
            let name = std::env::var("PLIMSOLL_TEST_CLOUD").unwrap_or_else(|_| "lab".into());
            clouds.push(("the real cloud", std::fs::read_to_string(path).unwrap(), name));
        }
        Err(_) => println!("skipped the real cloud: PLIMSOLL_TEST_CLOUDS is not set"),
    }
    let mut report = String::new();
    for (label, yaml, name) in clouds {
        let cloud = Cloud {
            probe: Probe::new(&yaml, &name, None).unwrap(),
            yaml,
            name,
            unique: format!("conformance-{:08x}", fastrand::u32(..)),
            made: Mutex::default(),
            mismatches: Mutex::default(),
        };
        let finished = AssertUnwindSafe(scenario(&cloud)).catch_unwind().await.is_ok();
        cloud.check(finished, "the scenario panicked");
        cloud.clean_up().await;
        report.extend(cloud.mismatches.lock().iter().map(|it| format!("\n{label}: {it}")));
    }
    assert!(report.is_empty(), "{report}");
}

struct Cloud {
    probe: Probe,
    yaml: String,
    name: String,
    /// A name that nothing else in the project has.
    unique: String,
    made: Mutex<Vec<(Service, String)>>,
    mismatches: Mutex<Vec<String>>,
}

/// An answer that awaits judgement.
#[must_use]
struct Seen<'a> {
    cloud: &'a Cloud,
    answer: Answer,
}

impl Seen<'_> {
    /// Expects a status, and a body that has all of `expected`. Returns the body.
    #[track_caller]
    fn is(self, status: u16, expected: Value) -> Value {
        let Answer { status: seen, body, .. } = self.answer;
        let right = seen == status && has(&body, &expected);
        self.cloud.check(right, format!("wanted {status} {expected}, got {seen} {body}"));
        body
    }

    /// Expects one of Neutron's errors.
    #[track_caller]
    fn refused(self, status: u16, kind: &str) {
        self.is(status, json!({"NeutronError": {"type": kind, "detail": ""}}));
    }
}

/// Objects may have further keys, and `"*"` is any string.
fn has(seen: &Value, expected: &Value) -> bool {
    match (seen, expected) {
        (Value::Object(_), Value::Object(keys)) => keys.iter().all(|(k, it)| has(&seen[k], it)),
        (Value::Array(seen), Value::Array(expected)) => {
            seen.len() == expected.len() && seen.iter().zip(expected).all(|(a, b)| has(a, b))
        }
        (Value::String(_), any) if any == "*" => true,
        _ => seen == expected,
    }
}

fn id(doc: &Value) -> &str {
    doc["id"].as_str().unwrap_or_else(|| panic!("no id in {doc}"))
}

/// `base` with some keys replaced.
fn with(base: &Value, changes: Value) -> Value {
    let mut merged = base.as_object().unwrap().clone();
    merged.extend(changes.as_object().unwrap().clone());
    merged.into()
}

/// The key under which a collection's members travel.
fn singular(collection: &str) -> String {
    collection.rsplit('/').next().unwrap().trim_end_matches('s').replace('-', "_")
}

impl Cloud {
    #[track_caller]
    fn check(&self, holds: bool, complaint: impl Display) {
        if !holds {
            let place = std::panic::Location::caller();
            self.mismatches.lock().push(format!("{place}: {complaint}"));
        }
    }

    fn seen(&self, answer: anyhow::Result<Answer>) -> Seen<'_> {
        Seen { cloud: self, answer: answer.unwrap() }
    }

    fn probe_with(&self, header: &str, value: &str) -> Probe {
        Probe::new(&self.yaml, &self.name, None).unwrap().with_header(header, value).unwrap()
    }

    async fn get(&self, service: Service, path: &str) -> Seen<'_> {
        self.seen(self.probe.get(service, path).await)
    }

    async fn put(&self, service: Service, path: &str, body: Value) -> Seen<'_> {
        self.seen(self.probe.put(service, path, body).await)
    }

    async fn delete(&self, service: Service, path: &str) -> Seen<'_> {
        self.seen(self.probe.delete(service, path).await)
    }

    /// Posts one resource, or a list of them, and notes whatever is made for the clean-up.
    async fn post(&self, service: Service, collection: &str, given: Value) -> Seen<'_> {
        let key = singular(collection) + if given.is_array() { "s" } else { "" };
        let seen = self.seen(self.probe.post(service, collection, json!({&key: given})).await);
        let made = &seen.answer.body[&key];
        for doc in made.as_array().map_or(std::slice::from_ref(made), Vec::as_slice) {
            let path = doc["id"].as_str().map(|id| (service, format!("{collection}/{id}")));
            self.made.lock().extend(path);
        }
        seen
    }

    /// Creates what a scenario needs in order to go on.
    async fn make(&self, service: Service, collection: &str, given: Value) -> Value {
        let body = self.post(service, collection, given).await.answer.ok().unwrap();
        body[singular(collection)].clone()
    }

    /// A new network and its subnet.
    async fn subnet(&self, cidr: &str) -> (Value, Value) {
        let network = self.make(Network, "/v2.0/networks", json!({"name": self.unique})).await;
        let subnet = json!({"network_id": id(&network), "ip_version": 4, "cidr": cidr});
        (network, self.make(Network, "/v2.0/subnets", subnet).await)
    }

    async fn public_network(&self) -> Value {
        let external = self.probe.list(Network, "/v2.0/networks?router:external=true&name=public");
        external.await.unwrap().remove(0)
    }

    async fn until(&self, service: Service, path: &str, expected: Value) {
        let arrived = async || has(&self.get(service, path).await.answer.body, &expected);
        eventually(&format!("{path} has {expected}"), arrived).await;
    }

    async fn until_gone(&self, service: Service, path: &str) {
        let gone = async || self.get(service, path).await.answer.status == 404;
        eventually(&format!("{path} is gone"), gone).await;
    }

    async fn clean_up(&self) {
        let made = std::mem::take(&mut *self.made.lock());
        // Rules go with their group, and Octavia's resources with their load balancer.
        let dependent = ["-rules/", "/listeners/", "/pools/", "/healthmonitors/"];
        for (service, path) in made.into_iter().rev() {
            if dependent.iter().any(|part| path.contains(part)) {
                continue;
            }
            if let Some(router) = path.strip_prefix("/v2.0/routers/") {
                let query = format!("/v2.0/ports?device_id={router}");
                for port in self.probe.list(Network, &query).await.unwrap() {
                    let action = format!("{path}/remove_router_interface");
                    let _ = self.put(Network, &action, json!({"port_id": id(&port)})).await;
                }
            }
            let cascade = if service == Service::LoadBalancer { "?cascade=true" } else { "" };
            let gone =
                async || self.delete(service, &format!("{path}{cascade}")).await.answer.status;
            eventually(&format!("{path} is cleaned up"), async || gone().await == 404).await;
        }
    }
}

//! What the cloud and the cluster hold, in a form that is the same for every sound run.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::api::{DynamicObject, ListParams};
use kube::{Api, ResourceExt};
use regex::{Captures, Regex};
use serde_json::{Value, json};

/// A label for a Kubernetes object that the operator must not touch.
pub(super) const FOREIGN: &str = "example.com/foreign";
const LINES_SHOWN: usize = 24;

/// Fields that are not compared.
const IGNORED: [&str; 8] = [
    // They count writes.
    "etag",
    "generation",
    "managedFields",
    "observedGeneration",
    "resourceVersion",
    "revision_number",
    // A machine that names no SSH key gets a random one.
    "keyData",
    "sshPublicKey",
];

static UNSTEADY: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x-u)
        (?:test|world)-[a-z0-9]{5}(?:-[0-9a-f]{5,8})?\b   # a run's namespace, and a hash of it
        | [0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}     # ids
        | \b[0-9a-f]{32}\b
        | sha256:[0-9a-f]{64} | \b[0-9a-f]{56}\b          # digests of what names the namespace
        | \d{4}-\d\d-\d\dT[0-9:.+Z]+                      # times
        | (?:[0-9a-f]{2}:){5}[0-9a-f]{2}                  # addresses
        | (?:\d{1,3}\.){3}\d{1,3}(?:[:/]\d+)?
        | simulated-secret-[\w-]+";
    Regex::new(pattern).unwrap()
});

/// `text` without what differs from run to run.
pub(super) fn steady(text: &str) -> String {
    with_titles(text, &HashMap::new())
}

/// An id or address that belongs to a thing becomes its title, so references are still compared.
fn with_titles(text: &str, titles: &HashMap<&str, String>) -> String {
    let replace = |found: &Captures| match titles.get(&found[0]) {
        Some(title) => format!("<{title}>"),
        None if found[0].contains('/') => found[0].to_owned(), // A range is chosen, not assigned.
        None => "*".into(),
    };
    UNSTEADY.replace_all(text, replace).into()
}

/// A cloud resource or a Kubernetes object.
pub(super) struct Thing {
    pub kind: String,
    /// May be empty.
    pub name: String,
    pub id: String,
    /// In the cloud, all that came before a run is foreign, and all that is left after it a leak.
    pub is_in_cloud: bool,
    pub body: Value,
}

impl Thing {
    /// The objects of a kind, which need not be served.
    pub(super) async fn listed(kind: &str, api: &Api<DynamicObject>, fields: &str) -> Vec<Self> {
        let objects = match api.list(&ListParams::default().fields(fields)).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Vec::new(),
            list => list.unwrap().items,
        };
        objects.into_iter().map(|object| Self::of(kind, object)).collect()
    }

    fn of(kind: &str, mut object: DynamicObject) -> Self {
        let managers = std::mem::take(object.managed_fields_mut());
        let is_input = managers.iter().any(|it| it.manager.as_deref() == Some("plimsoll-lab"));
        if kind == "Secret" {
            let data = object.data["data"].as_object_mut().into_iter().flatten();
            for (_, value) in data {
                // A run's own credentials have nothing in common with the next one's.
                let bytes = BASE64_STANDARD.decode(value.as_str().unwrap()).unwrap();
                *value = json!((!is_input).then(|| String::from_utf8_lossy(&bytes)));
            }
        } else if kind == "Deployment" {
            object.data["status"].take();
        }
        let (name, id) = (object.name_any(), object.uid().unwrap());
        Self { kind: kind.into(), name, id, is_in_cloud: false, body: json!(object) }
    }

    pub(super) fn title(&self) -> String {
        steady(format!("{} {}", self.kind, self.name).trim_end())
    }

    pub(super) fn is_guarded(&self) -> bool {
        self.is_in_cloud || self.body["metadata"]["labels"].get(FOREIGN).is_some()
    }
}

#[derive(Clone)]
pub(super) struct State {
    titles: Vec<String>,
    facts: Vec<String>,
}

impl State {
    pub(super) fn of(things: &[Thing]) -> Self {
        let mut titles = HashMap::new();
        for thing in things {
            let address = thing.body["floating_ip_address"].as_str();
            titles.extend(address.into_iter().chain([&*thing.id]).map(|it| (it, thing.title())));
        }
        let mut facts = Vec::new();
        for thing in things {
            let (title, mut lines) = (thing.title(), Vec::new());
            flatten("", &thing.body, &titles, &mut lines);
            if thing.name.is_empty() {
                lines = vec![joined(lines)];
            }
            facts.extend(lines.into_iter().map(|line| format!("{title}: {line}")));
        }
        Self { titles: things.iter().map(Thing::title).collect(), facts }
    }

    /// How this differs from the state of a run without faults.
    pub(super) fn against(&self, expected: &Self) -> Result<(), String> {
        let census = surplus(&self.titles, &expected.titles).into_iter().map(|(title, count)| {
            let is_known = expected.titles.iter().any(|known| known == title);
            match (count > 0, is_known) {
                (true, true) => format!("a duplicate: {title}"),
                (true, false) => format!("a leak: {title}"),
                (false, _) => format!("a loss: {title}"),
            }
        });
        let facts = surplus(&self.facts, &expected.facts).into_iter().map(|(fact, count)| {
            format!("another state: {} {fact:.600}", if count > 0 { '+' } else { '-' })
        });
        let lines: Vec<_> = census.chain(facts).take(LINES_SHOWN).collect();
        if lines.is_empty() { Ok(()) } else { Err(lines.join("\n")) }
    }
}

/// How many more of each line `found` has than `expected`, where that is not zero.
fn surplus<'a>(found: &'a [String], expected: &'a [String]) -> BTreeMap<&'a str, isize> {
    let mut counts = BTreeMap::<_, isize>::new();
    for (lines, sign) in [(found, 1), (expected, -1)] {
        lines.iter().for_each(|line| *counts.entry(line.as_str()).or_default() += sign);
    }
    counts.retain(|_, count| *count != 0);
    counts
}

/// One line for each value. The order of a list is lost, since it can be that of random ids.
fn flatten(path: &str, value: &Value, titles: &HashMap<&str, String>, lines: &mut Vec<String>) {
    match value {
        Value::Null => {}
        Value::Object(fields) => {
            for (key, field) in fields.iter().filter(|(key, _)| !IGNORED.contains(&key.as_str())) {
                flatten(&format!("{path}.{key}"), field, titles, lines);
            }
        }
        Value::Array(items) => {
            for item in items {
                if let Some(name) = item["name"].as_str().or(item["type"].as_str()) {
                    flatten(&format!("{path}[{name}]"), item, titles, lines);
                } else {
                    let mut parts = Vec::new();
                    flatten("", item, titles, &mut parts);
                    lines.push(format!("{}[]{}", with_titles(path, titles), joined(parts)));
                }
            }
        }
        Value::String(text) => lines.push(with_titles(&format!("{path}={text:?}"), titles)),
        other => lines.push(with_titles(&format!("{path}={other}"), titles)),
    }
}

fn joined(mut lines: Vec<String>) -> String {
    lines.sort();
    lines.join(" ")
}

#[test]
fn ids_times_and_addresses_may_differ_but_not_counts_references_or_ranges() {
    let state = |seed: u8, parent: usize, range: &str, names: &[&str]| {
        let id = |index: usize| format!("{seed:08x}-0000-4000-8000-{index:012x}");
        let thing = |(index, name): (usize, &&str)| Thing {
            kind: "port".into(),
            name: format!("test-abcd{seed}-{name}"),
            id: id(index),
            is_in_cloud: true,
            body: json!({
                "parent": id(parent), "range": range, "ips": [format!("10.0.0.{seed}")],
                "made": format!("2026-01-0{seed}T00:00:00Z"), "revision_number": seed,
            }),
        };
        State::of(&names.iter().enumerate().map(thing).collect::<Vec<_>>())
    };
    let expected = state(1, 0, "10.0.0.0/8", &["a", "b"]);
    let verdict = |parent, range, names| state(2, parent, range, names).against(&expected);
    assert_eq!(verdict(0, "10.0.0.0/8", &["a", "b"]), Ok(()));
    for (verdict, start) in [
        (verdict(0, "10.0.0.0/8", &["a", "b", "b"]), "a duplicate: port *-b"),
        (verdict(0, "10.0.0.0/8", &["a", "b", "c"]), "a leak: port *-c"),
        (verdict(0, "10.0.0.0/8", &["a"]), "a loss: port *-b"),
        (verdict(1, "10.0.0.0/8", &["a", "b"]), "another state: - port *-a: .parent"),
        (verdict(0, "11.0.0.0/8", &["a", "b"]), "another state: - port *-a: .range"),
    ] {
        assert!(verdict.as_ref().is_err_and(|it| it.starts_with(start)), "{verdict:?}");
    }
}

//! A run that changes nothing: the real reconcilers work, and each write to a cloud is recorded
//! in place of being made. `plimsoll plan` is built on it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use kube::api::ObjectMeta;
use parking_lot::Mutex;
use plimsoll_core::Outcome;
use serde::Serialize;
use serde_json::Value;

use crate::manager::values::{self, Gates};
use crate::{Inputs, Key, Settings, Signal};

/// The flags of `run` that bear on what an operator would do.
#[derive(Clone, Debug, clap::Args)]
#[group(id = "rehearsal")]
#[command(about = None, long_about = None)]
pub struct Flags {
    /// Turns features on or off, as for run
    #[arg(long, value_name = "NAME=BOOL,...", value_parser = values::gates)]
    feature_gates: Vec<Gates>,

    /// PEM file of the CAs to trust for a cloud that brings none of its own [default: the system's]
    #[arg(long, value_name = "FILE")]
    ca_certs: Option<PathBuf>,
}

impl Flags {
    pub fn settings(&self) -> Settings {
        let feature_gates = self.feature_gates.iter().flat_map(|gates| gates.0.clone()).collect();
        Settings { ca_file: self.ca_certs.clone(), feature_gates, ..Settings::default() }
    }

    /// The gates that are turned on.
    pub fn gates(&self) -> Vec<String> {
        self.settings().feature_gates.into_iter().filter_map(|(it, on)| on.then_some(it)).collect()
    }
}

/// What a write does to its resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Action {
    Create,
    Update,
    /// No single write does this: it is a deletion and then a creation of a namesake.
    Replace,
    Delete,
}

/// A resource in a cloud.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Target {
    /// As messages call it, such as `security group`.
    #[serde(rename = "type")]
    pub noun: String,
    pub name: String,
    /// `None` if the cloud has yet to choose it.
    pub id: Option<String>,
}

/// One value that a write sets. It must be neither a secret nor user data.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Field {
    pub path: String,
    pub from: Value,
    pub to: Value,
}

impl Field {
    /// Where two values differ. Objects are compared key by key, and lists whose items all have
    /// a `name` item by item.
    pub fn between(from: &Value, to: &Value) -> Vec<Self> {
        let mut fields = Vec::new();
        Self::compare(String::new(), from, to, &mut fields);
        fields
    }

    fn compare(path: String, from: &Value, to: &Value, fields: &mut Vec<Self>) {
        let (Some(old), Some(new)) = (members(from), members(to)) else {
            if from != to {
                fields.push(Self { path, from: from.clone(), to: to.clone() });
            }
            return;
        };
        for step in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
            let [from, to] = [&old, &new].map(|it| it.get(step).copied().unwrap_or(&Value::Null));
            let step = if path.is_empty() { step.trim_start_matches('.') } else { step };
            Self::compare(format!("{path}{step}"), from, to, fields);
        }
    }
}

/// What a value holds, by the step of a path that leads there.
fn members(value: &Value) -> Option<BTreeMap<String, &Value>> {
    match value {
        Value::Null => Some(BTreeMap::new()),
        Value::Object(all) => Some(all.iter().map(|(key, it)| (format!(".{key}"), it)).collect()),
        Value::Array(items) => {
            let named = items.iter().map(|it| Some((format!("[{}]", it["name"].as_str()?), it)));
            named.collect::<Option<BTreeMap<_, _>>>().filter(|named| named.len() == items.len())
        }
        _ => None,
    }
}

/// One write to a cloud.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub action: Action,
    pub target: Target,
    /// Its method and path, such as `POST /networks`.
    pub call: String,
    pub fields: Vec<Field>,
    /// Only where there is more to say than that the spec asks for it.
    pub why: Option<String>,
}

/// The object that a pass is about.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Subject {
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

impl Subject {
    pub(crate) fn of(kind: &str, meta: &ObjectMeta) -> Self {
        let Key { namespace, name } = Key::of(meta);
        Self { kind: kind.into(), namespace, name }
    }
}

/// All that has happened in a rehearsal.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    /// In the order in which they would be made.
    pub changes: Vec<(Subject, Change)>,
    /// What a deletion leaves in the cloud, and why.
    pub kept: BTreeMap<(Subject, Target), String>,
    /// What the last pass over each object left unfinished.
    pub unfinished: BTreeMap<Subject, Vec<Outcome>>,
}

/// Makes a [`Runtime`](crate::Runtime) rehearse. No pass is then started by a timer.
#[derive(Clone, Default)]
pub struct Rehearsal(Arc<Shared>);

#[derive(Default)]
struct Shared {
    record: Mutex<Record>,
    passes: Mutex<Passes>,
    retry: Signal,
}

/// How many passes there have been.
#[derive(Clone, Copy, Debug, Default)]
pub struct Passes {
    pub begun: usize,
    pub ended: usize,
}

impl Rehearsal {
    pub fn record(&self) -> Record {
        self.0.record.lock().clone()
    }

    pub fn passes(&self) -> Passes {
        *self.0.passes.lock()
    }

    /// Stands in for the passing of time: every object gets another pass.
    pub fn retry(&self) {
        self.0.retry.raise();
    }

    pub(crate) fn pass_begins(&self, inputs: &Inputs) {
        self.0.retry.subscribe(inputs);
        self.0.passes.lock().begun += 1;
    }

    pub(crate) fn pass_ends(&self) {
        self.0.passes.lock().ended += 1;
    }

    pub(crate) fn conclude(&self, subject: Subject, unfinished: &[Outcome]) {
        self.0.record.lock().unfinished.insert(subject, unfinished.to_vec());
    }

    /// Records on behalf of one object.
    pub fn recorder(&self, subject: Subject) -> Recorder {
        Recorder { rehearsal: self.clone(), subject }
    }
}

/// Takes the writes of one object's passes.
#[derive(Clone)]
pub struct Recorder {
    rehearsal: Rehearsal,
    subject: Subject,
}

impl Recorder {
    pub fn change(&self, change: Change) {
        self.rehearsal.0.record.lock().changes.push((self.subject.clone(), change));
    }

    /// Says that a deletion leaves a resource alone. Saying so again changes nothing.
    pub fn keep(&self, target: Target, why: &str) {
        self.rehearsal.0.record.lock().kept.insert((self.subject.clone(), target), why.into());
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_difference_is_named_by_its_path() {
        let from = json!({"same": 1, "tags": {"a": "1"}, "zones": [1], "rules": [
            {"name": "ssh", "port": 22}, {"name": "old", "port": 1}]});
        let to = json!({"same": 1, "tags": {"b": "2"}, "zones": [1, 2], "rules": [
            {"name": "ssh", "port": 2222}]});
        let lines: Vec<_> = Field::between(&from, &to)
            .iter()
            .map(|it| format!("{} {} {}", it.path, it.from, it.to))
            .collect();
        let expected = [
            r#"rules[old].name "old" null"#,
            "rules[old].port 1 null",
            "rules[ssh].port 22 2222",
            r#"tags.a "1" null"#,
            r#"tags.b null "2""#,
            "zones [1] [1,2]",
        ];
        assert_eq!(lines, expected);
        assert_eq!(Field::between(&to, &to), []);
    }
}

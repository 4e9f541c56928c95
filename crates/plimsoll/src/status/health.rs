//! One object's state and its causes, read from its conditions.

use kube::api::DynamicObject;
use serde::Serialize;
use serde_json::Value;

/// From the least to the most in need of attention.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) enum State {
    Ready,
    Paused,
    Deleting,
    /// The operator has not looked at the current spec.
    Unexamined,
    Progressing,
    Retrying,
    Unknown,
    NotReady,
    Degraded,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Cause {
    /// The first of the conditions that give this cause.
    pub(crate) condition: &'static str,
    /// `<part>: <cause>`
    pub(crate) message: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Health {
    pub(crate) state: State,
    /// The Ready condition, if it is known for the current spec.
    pub(crate) ready: Option<bool>,
    pub(crate) causes: Vec<Cause>,
    /// Remarks on what is well, such as a field that has no effect.
    pub(crate) notes: Vec<String>,
}

impl Health {
    /// `ready_kind` is the API's word for `Ready`.
    pub(super) fn of(object: &DynamicObject, ready_kind: &'static str) -> Self {
        let conditions = Conditions(object);
        let ready = conditions.value(ready_kind);
        let deleting = object.metadata.deletion_timestamp.is_some();
        // Pause comes first, as it holds up a deletion too.
        let state = if conditions.value("Paused") == Some(true) {
            let held = Cause {
                condition: "Paused",
                message: "deletion waits for the pause to end".into(),
            };
            return Self {
                state: State::Paused,
                ready,
                causes: deleting.then_some(held).into_iter().collect(),
                notes: Vec::new(),
            };
        } else if deleting {
            State::Deleting
        } else if conditions.value("Degraded") == Some(true) {
            State::Degraded
        } else if conditions.value("Retrying") == Some(true) {
            State::Retrying
        } else if conditions.value("Progressing") == Some(true) {
            State::Progressing
        } else {
            match ready {
                Some(true) => State::Ready,
                Some(false) => State::NotReady,
                None if conditions.current(ready_kind).is_some() => State::Unknown,
                None => State::Unexamined,
            }
        };
        Self {
            state,
            ready,
            causes: conditions.causes(ready_kind),
            notes: conditions.notes(ready_kind),
        }
    }
}

/// An object's conditions, without those that speak of an earlier spec.
struct Conditions<'a>(&'a DynamicObject);

impl Conditions<'_> {
    fn all(&self) -> impl Iterator<Item = &Value> {
        self.0.data["status"]["conditions"].as_array().into_iter().flatten().filter(|condition| {
            // As in Cluster API, a condition with no observedGeneration is current.
            let observed = condition["observedGeneration"].as_i64();
            observed.is_none() || observed >= self.0.metadata.generation
        })
    }

    fn current(&self, kind: &str) -> Option<&Value> {
        self.all().find(|condition| condition["type"] == kind)
    }

    /// What `Ready` and the parts' conditions, such as `BastionReady`, say while they are True.
    fn notes(&self, ready_kind: &str) -> Vec<String> {
        let is_well = |condition: &&Value| {
            condition["status"] == "True"
                && condition["type"].as_str().is_some_and(|kind| kind.ends_with(ready_kind))
        };
        let messages = self.all().filter(is_well).filter_map(|it| it["message"].as_str());
        let lines = messages.flat_map(str::lines).map(str::trim);
        lines.filter(|line| !line.is_empty()).map(String::from).collect()
    }

    fn value(&self, kind: &str) -> Option<bool> {
        match self.current(kind)?["status"].as_str()? {
            "True" => Some(true),
            "False" => Some(false),
            _ => None,
        }
    }

    fn causes(&self, ready_kind: &'static str) -> Vec<Cause> {
        let mut causes = Vec::<Cause>::new();
        for condition in ["Degraded", "Retrying", "Deleting", "Progressing", ready_kind] {
            let is_true = self.value(condition) == Some(true);
            let explains = if condition == ready_kind { !is_true } else { is_true };
            let message =
                self.current(condition).filter(|_| explains).and_then(|c| c["message"].as_str());
            for line in message.unwrap_or_default().lines().map(str::trim) {
                if !line.is_empty() && causes.iter().all(|cause| cause.message != line) {
                    causes.push(Cause { condition, message: line.into() });
                }
            }
        }
        causes
    }
}

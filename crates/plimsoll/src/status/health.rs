//! One object's state and its causes, read from its conditions.

use std::time::Duration;

use jiff::Timestamp;
use kube::api::DynamicObject;
use plimsoll_core::condition::{
    DEGRADED, DELETING, OVERDUE, PAUSED, PROGRESSING, READY, RETRYING, stated_window,
};
use plimsoll_kube::Settings;
use serde::Serialize;
use serde_json::Value;

use super::kind::Kind;
use crate::reasons;

/// Reasons that stand in front of a cause's own, which another condition may have.
const COVERS: [&str; 3] = ["Deleting", "SyncingFailed", "SyncingResources"];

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
    /// Known if some condition has this cause as its first.
    pub(super) reason: Option<String>,
    /// `<part>: <cause>`
    pub(crate) message: String,
    /// What to do about it, unless that is to wait.
    pub(super) advice: Option<&'static str>,
}

impl Cause {
    pub(super) fn plain(condition: &'static str, message: String) -> Self {
        Self { condition, reason: None, message, advice: None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Health {
    pub(crate) state: State,
    /// The Ready condition, if it is known for the current spec.
    pub(crate) ready: Option<bool>,
    /// When the deletion, failure or wait began that gives the state.
    pub(super) since: Option<Timestamp>,
    /// The end of the failure window, while one is open.
    pub(super) degrades_at: Option<Timestamp>,
    pub(crate) causes: Vec<Cause>,
    /// Remarks on what is well, such as a field that has no effect.
    pub(crate) notes: Vec<String>,
}

impl Health {
    pub(super) fn plain(state: State) -> Self {
        let (causes, notes) = (Vec::new(), Vec::new());
        Self { state, ready: None, since: None, degrades_at: None, causes, notes }
    }

    pub(super) fn of(object: &DynamicObject, kind: Kind) -> Self {
        let conditions = Conditions::of(object);
        let ready_kind = if kind == Kind::ClusterOperator { "Available" } else { READY };
        let ready = conditions.value(ready_kind);
        let deleted = object.metadata.deletion_timestamp.as_ref().map(|time| time.0);
        // Pause comes first, as it holds up a deletion too.
        if conditions.value(PAUSED) == Some(true) {
            let held = |_| Cause::plain(PAUSED, "deletion waits for the pause to end".into());
            let causes = deleted.map(held).into_iter().collect();
            return Self { ready, causes, ..Self::plain(State::Paused) };
        }
        let alarms = [
            (DEGRADED, State::Degraded),
            (RETRYING, State::Retrying),
            (PROGRESSING, State::Progressing),
        ];
        let alarm = alarms.into_iter().find(|(kind, _)| conditions.value(kind) == Some(true));
        let (state, since) = match (deleted, alarm, ready) {
            (Some(_), ..) => (State::Deleting, deleted),
            (_, Some((kind, state)), _) => (state, conditions.since(kind)),
            (.., Some(true)) => (State::Ready, None),
            (.., Some(false)) => (State::NotReady, None),
            _ if conditions.find(ready_kind).is_some() => (State::Unknown, None),
            _ => (State::Unexamined, None),
        };
        Self {
            state,
            ready,
            since,
            degrades_at: conditions.window_end(usual_window(kind)),
            causes: conditions.causes(ready_kind),
            notes: conditions.notes(ready_kind),
        }
    }

    pub(super) fn is_degraded(&self) -> bool {
        self.causes.iter().any(|cause| cause.condition == DEGRADED)
    }
}

fn usual_window(kind: Kind) -> Duration {
    let window = Settings::default().failure_window;
    if kind == Kind::ClusterOperator { window + window / 4 } else { window }
}

/// An object's conditions, without those that speak of an earlier spec.
struct Conditions<'a>(Vec<&'a Value>);

fn member<'a>(condition: &'a Value, name: &str) -> &'a str {
    condition[name].as_str().unwrap_or_default()
}

fn lines(condition: &Value) -> impl Iterator<Item = &str> {
    member(condition, "message").lines().map(str::trim).filter(|line| !line.is_empty())
}

impl<'a> Conditions<'a> {
    fn of(object: &'a DynamicObject) -> Self {
        let stored = object.data["status"]["conditions"].as_array().into_iter().flatten();
        let current = stored.filter(|condition| {
            // As in Cluster API, a condition with no observedGeneration is current.
            let observed = condition["observedGeneration"].as_i64();
            observed.is_none() || observed >= object.metadata.generation
        });
        Self(current.collect())
    }

    fn find(&self, kind: &str) -> Option<&'a Value> {
        self.0.iter().copied().find(|condition| condition["type"] == kind)
    }

    fn value(&self, kind: &str) -> Option<bool> {
        match member(self.find(kind)?, "status") {
            "True" => Some(true),
            "False" => Some(false),
            _ => None,
        }
    }

    fn since(&self, kind: &str) -> Option<Timestamp> {
        member(self.find(kind)?, "lastTransitionTime").parse().ok()
    }

    fn window_end(&self, usual: Duration) -> Option<Timestamp> {
        let is_open = self.value(RETRYING)? && !self.value(DEGRADED)?;
        let window = stated_window(member(self.find(DEGRADED)?, "message")).unwrap_or(usual);
        self.since(RETRYING).filter(|_| is_open)?.checked_add(window).ok()
    }

    /// What `Ready` and the parts' conditions, such as `BastionReady`, say while they are True.
    fn notes(&self, ready_kind: &str) -> Vec<String> {
        let is_well =
            |it: &&Value| it["status"] == "True" && member(it, "type").ends_with(ready_kind);
        self.0.iter().copied().filter(is_well).flat_map(lines).map(String::from).collect()
    }

    /// Those that need a person come first.
    fn causes(&self, ready_kind: &'static str) -> Vec<Cause> {
        let mut causes = Vec::<Cause>::new();
        for condition in [DEGRADED, RETRYING, DELETING, PROGRESSING, ready_kind] {
            let is_true = self.value(condition) == Some(true);
            let explains = if condition == ready_kind { !is_true } else { is_true };
            for line in self.find(condition).filter(|_| explains).into_iter().flat_map(lines) {
                if causes.iter().all(|cause| cause.message != line) {
                    causes.push(self.cause(condition, line));
                }
            }
        }
        causes
    }

    fn cause(&self, condition: &'static str, line: &str) -> Cause {
        let (reason, advised) = match line.strip_suffix(OVERDUE) {
            Some(wait) => (Some("WaitOverdue"), self.reason(wait).or(Some("WaitOverdue"))),
            None => (self.reason(line), self.reason(line)),
        };
        let is_pressing = [DEGRADED, RETRYING].contains(&condition);
        let entry = advised.and_then(reasons::find).filter(|it| is_pressing || it.needs_a_person());
        let (reason, advice) = (reason.map(String::from), entry.and_then(|it| it.advice()));
        Cause { condition, reason, message: line.into(), advice }
    }

    /// A summary has the reason of its first line only, but a part's condition has its own.
    fn reason(&self, line: &str) -> Option<&'a str> {
        let cause = line.split_once(": ").map_or(line, |(_, cause)| cause);
        let leads = |first: &str| {
            let rest = first.strip_prefix(cause);
            first == line || rest.is_some_and(|rest| rest.is_empty() || rest.starts_with("; "))
        };
        let giving = self.0.iter().copied().filter(|it| lines(it).next().is_some_and(leads));
        let reasons = giving.map(|it| member(it, "reason")).filter(|it| !it.is_empty());
        reasons.min_by_key(|reason| COVERS.contains(reason))
    }
}

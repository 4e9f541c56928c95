//! What a plan has to say besides its changes.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_core::{Failure, Outcome};
use plimsoll_kube::rehearsal::Subject;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Class {
    /// The apiserver would not take the object.
    Refused,
    Permanent,
    Lost,
    Transient,
    Waiting,
}

/// Something that keeps the plan from being complete.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct Problem {
    pub object: Subject,
    pub class: Class,
    pub reason: &'static str,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct Note {
    pub object: Option<Subject>,
    pub message: String,
}

#[derive(Default)]
pub(super) struct Remarks {
    pub problems: BTreeSet<Problem>,
    pub notes: BTreeSet<Note>,
    /// Why Cluster API makes or deletes a Machine.
    pub causes: BTreeMap<Subject, String>,
}

impl Problem {
    /// What a pass left unfinished. A step that was only blocked has its cause in another.
    pub(super) fn of(object: &Subject, outcomes: &[Outcome]) -> BTreeSet<Self> {
        let problem = |class, reason, message: &str| Self {
            object: object.clone(),
            class,
            reason,
            message: message.into(),
        };
        let causes = outcomes.iter().filter_map(|outcome| match outcome {
            Outcome::Waiting(wait) => Some((Class::Waiting, wait.why())),
            Outcome::Failed(Failure::Transient(why)) => Some((Class::Transient, why)),
            Outcome::Failed(Failure::Lost(why)) => Some((Class::Lost, why)),
            Outcome::Failed(failure) => Some((Class::Permanent, failure.why())),
            _ => None,
        });
        let mut problems: BTreeSet<_> =
            causes.map(|(class, why)| problem(class, why.reason(), why.message())).collect();
        if problems.is_empty() && !outcomes.is_empty() {
            problems.insert(problem(Class::Waiting, "Blocked", "its work could not be finished"));
        }
        problems
    }
}

impl Remarks {
    pub(super) fn problem(
        &mut self,
        object: &Subject,
        class: Class,
        reason: &'static str,
        message: impl Into<String>,
    ) {
        self.problems.insert(Problem {
            object: object.clone(),
            class,
            reason,
            message: message.into(),
        });
    }

    pub(super) fn refusal(&mut self, object: &Subject, message: &str) {
        self.problem(object, Class::Refused, "Invalid", message);
    }

    pub(super) fn has_refusals(&self) -> bool {
        self.problems.iter().any(|it| it.class == Class::Refused)
    }

    pub(super) fn note(&mut self, object: Option<&Subject>, message: impl Into<String>) {
        self.notes.insert(Note { object: object.cloned(), message: message.into() });
    }
}

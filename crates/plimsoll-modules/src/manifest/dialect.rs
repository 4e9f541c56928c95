//! The core's verdict in a Manifest's terms: `state`, `lastOperation` and `Installation`.
//!
//! All three are functions of the conditions alone, so none can contradict another.

use jiff::Timestamp;
use plimsoll_core::condition::{
    DEGRADED, DELETING, PAUSED, PROGRESSING, READY, RETRYING, find, is_true,
};
use plimsoll_core::{Condition, Truth};
use plimsoll_kube::conditions;

use crate::api::{LastOperation, ManifestStatus, State};

pub(super) const RESOURCES: &str = "Resources";
pub(super) const MODULE_CR: &str = "ModuleCR";
const INSTALLATION: &str = "Installation";
/// The reasons that tools know these conditions by, while they are True.
const REASONS: [(&str, &str); 2] =
    [(RESOURCES, "ResourcesAvailable"), (MODULE_CR, "ModuleCRCreated")];

/// The stored conditions. The lifecycle-manager wrote no `Ready`, so its state stands in, and a
/// blip during a takeover changes no state either.
pub(super) fn read(status: &ManifestStatus) -> Vec<Condition> {
    let mut stored = conditions::read(&status.conditions);
    if status.state == State::Ready && find(&stored, READY).is_none() {
        let installed = find(&stored, INSTALLATION).filter(|it| it.status == Truth::True).cloned();
        let (kind, message) = (READY.into(), String::new());
        stored.extend(installed.map(|it| Condition {
            kind,
            message,
            observed_generation: None,
            ..it
        }));
    }
    stored
}

pub(super) fn write(status: &mut ManifestStatus, verdict: &[Condition], now: Timestamp) {
    let (mut all, stored) = (verdict.to_vec(), conditions::read(&status.conditions));
    if is_true(&all, PAUSED) {
        all.retain(|it| it.kind == PAUSED || find(&stored, &it.kind).is_some());
        if status.state == State::Unset {
            status.state = State::Processing;
            LastOperation::update(
                &mut status.last_operation,
                "paused by the skip label".into(),
                now,
            );
        }
    } else {
        for condition in all.iter_mut().filter(|it| it.status == Truth::True) {
            if let Some((_, reason)) = REASONS.iter().find(|(kind, _)| *kind == condition.kind) {
                condition.reason = (*reason).into();
            }
        }
        let summary = summarise(&all);
        let installation = summary.installation(&all, find(&stored, INSTALLATION), now);
        all.retain(|it| it.kind != INSTALLATION);
        all.push(installation);
        status.state = summary.state;
        LastOperation::update(&mut status.last_operation, summary.operation, now);
    }
    status.conditions = conditions::write(&all);
}

struct Summary {
    state: State,
    reason: String,
    operation: String,
}

fn summarise(conditions: &[Condition]) -> Summary {
    let raised = |kind| find(conditions, kind).filter(|it| it.status == Truth::True);
    let because = |state, cause: &Condition, otherwise: &str| {
        let lines = cause.message.replace('\n', "; ");
        let operation = if lines.is_empty() { otherwise.into() } else { lines };
        Summary { state, reason: cause.reason.clone(), operation }
    };
    let Some(ready) = find(conditions, READY) else {
        return Summary {
            state: State::Processing,
            reason: "NotExamined".into(),
            operation: "not examined yet".into(),
        };
    };
    let serves = ready.status == Truth::True;
    let is_essential = |line: &str| !line.starts_with("pruning: ");
    // A blip holds `Ready`, which then says nothing of a newer spec.
    let is_behind = ready.observed_generation.is_some_and(|it| Some(it) < generation(conditions));

    match (raised(DELETING), raised(DEGRADED)) {
        (Some(deleting), _) => because(State::Deleting, deleting, "removing the module"),
        (_, Some(degraded)) if serves => because(State::Warning, degraded, ""),
        (_, Some(degraded)) if degraded.message.lines().any(is_essential) => {
            because(State::Error, degraded, "")
        }
        _ if !serves => because(State::Processing, ready, ""),
        _ => match raised(PROGRESSING).or(raised(RETRYING).filter(|_| is_behind)) {
            Some(cause) => because(State::Processing, cause, ""),
            None => because(State::Ready, ready, "the module is ready"),
        },
    }
}

/// The generation of the pass, which this condition is always about.
fn generation(conditions: &[Condition]) -> Option<i64> {
    find(conditions, PAUSED)?.observed_generation
}

impl Summary {
    fn installation(
        &self,
        conditions: &[Condition],
        old: Option<&Condition>,
        now: Timestamp,
    ) -> Condition {
        let status = match find(conditions, READY).map(|ready| ready.status) {
            _ if self.state == State::Ready => Truth::True,
            Some(Truth::Unknown) => Truth::Unknown,
            _ => Truth::False,
        };
        let since = old.filter(|old| old.status == status).map(|old| old.last_transition_time);
        Condition {
            kind: INSTALLATION.into(),
            status,
            reason: self.reason.clone(),
            message: self.operation.clone(),
            last_transition_time: since
                .unwrap_or(Timestamp::from_second(now.as_second()).unwrap_or(now)),
            observed_generation: generation(conditions),
        }
    }
}

#[cfg(test)]
mod tests;

//! Status under Cluster API's contract v1beta1.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use plimsoll_core::condition::{self, DEGRADED, DELETING, PAUSED, PROGRESSING, READY, RETRYING};
use plimsoll_core::{Condition, Truth};

use crate::api::{
    self, AzureClusterStatus, AzureMachinePoolMachineStatus, AzureMachinePoolStatus,
    AzureMachineStatus, OperationState,
};

/// CAPZ holds `clusterctl move` with this until it has paused Azure Service Operator. We have
/// nothing to pause, so we never set it, and remove it from what we take over.
pub(super) const BLOCK_MOVE: &str = "clusterctl.cluster.x-k8s.io/block-move";

/// A status that lists the operations that Azure is carrying out for its object.
pub(super) trait Tracking {
    fn operations(&mut self) -> &mut Vec<OperationState>;
}

macro_rules! tracking {
    ($($status:ty),+) => {$(
        impl Tracking for $status {
            fn operations(&mut self) -> &mut Vec<OperationState> {
                &mut self.long_running_operation_states
            }
        }
    )+};
}

tracking!(
    AzureClusterStatus,
    AzureMachineStatus,
    AzureMachinePoolStatus,
    AzureMachinePoolMachineStatus
);

/// Whether an object without its latch is still being built, rather than just moved.
pub(super) fn is_starting(stored: &[api::Condition]) -> bool {
    stored.iter().any(|condition| condition.kind == READY && condition.status == "False")
}

/// A move takes the latch, so what outlives status counts too, unless the object is still starting.
pub(super) fn has_run(status: Option<(bool, &[api::Condition])>, has_trace: bool) -> bool {
    let (latch, stored) = status.unwrap_or_default();
    latch || (has_trace && !is_starting(stored))
}

/// Stored conditions, as the core takes them.
pub(super) fn read(stored: &[api::Condition]) -> Vec<Condition> {
    let truths = [("True", Truth::True), ("False", Truth::False)];
    let convert = |it: &api::Condition| Condition {
        kind: it.kind.clone(),
        status: truths
            .iter()
            .find(|(word, _)| *word == it.status)
            .map_or(Truth::Unknown, |it| it.1),
        reason: it.reason.clone(),
        message: it.message.clone(),
        last_transition_time: it.last_transition_time.0,
        observed_generation: it.observed_generation,
    };
    stored.iter().map(convert).collect()
}

/// Replaces `stored` with a verdict's conditions.
pub(super) fn write(stored: &mut Vec<api::Condition>, conditions: &[Condition]) {
    let convert = |it: &Condition| {
        // Ours all have a generation, so one without is as another controller left it.
        let theirs =
            stored.iter().find(|old| old.kind == it.kind && it.observed_generation.is_none());
        api::Condition {
            kind: it.kind.clone(),
            status: format!("{:?}", it.status),
            severity: theirs
                .map_or_else(|| severity(it, conditions).into(), |old| old.severity.clone()),
            reason: it.reason.clone(),
            message: it.message[..it.message.floor_char_boundary(MESSAGE_LIMIT)].into(),
            last_transition_time: Time(it.last_transition_time),
            observed_generation: it.observed_generation,
        }
    };
    *stored = conditions.iter().map(convert).collect();
}

/// The contract's limit.
const MESSAGE_LIMIT: usize = 10240;

/// Error if a person is needed, Warning while a failure is retried, and Info for a wait.
fn severity(of: &Condition, all: &[Condition]) -> &'static str {
    if of.status != Truth::False
        || [PROGRESSING, RETRYING, DEGRADED, PAUSED, DELETING].contains(&of.kind.as_str())
    {
        return "";
    }
    let shares_a_cause_with = |kind| {
        let summary = condition::find(all, kind).filter(|it| it.status == Truth::True);
        let mut causes = summary
            .iter()
            .flat_map(|it| it.message.lines())
            .filter_map(|line| line.split_once(": "));
        causes.any(|(_, cause)| {
            of.message.contains(cause.trim_end_matches(plimsoll_core::condition::OVERDUE))
        })
    };
    match (shares_a_cause_with(DEGRADED), shares_a_cause_with(RETRYING)) {
        (true, _) => "Error",
        (false, true) => "Warning",
        (false, false) => "Info",
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use plimsoll_core::{Failure, Intent, Memory, Part, Pass, Rules, Wait, decide};
    use serde_json::json;

    use super::*;

    #[test]
    fn severity_follows_the_class_of_the_cause() {
        let parts = [("a", "AReady"), ("b", "BReady"), ("c", "CReady")]
            .map(|(label, kind)| Part::new(label).with_condition(kind));
        let mut pass = Pass::new(Intent::Apply, 1, false);
        pass.report(parts[0], Failure::permanent("Refused", "no"));
        pass.report(
            parts[1],
            Failure::transient("Busy", "later").with_impact(plimsoll_core::Impact::Broken),
        );
        pass.report(parts[2], Wait::polled("Creating", "soon"));
        let theirs = json!([{"type": "Theirs", "status": "False", "severity": "Warning", "lastTransitionTime": "2020-01-01T00:00:00Z"}]);
        let mut stored: Vec<api::Condition> = serde_json::from_value(theirs).unwrap();
        let rules = Rules::new(&parts, Duration::from_mins(2), Duration::from_mins(10));
        let verdict =
            decide(&rules, &read(&stored), Memory::default(), &pass, jiff::Timestamp::now());
        write(&mut stored, &verdict.conditions);

        let graded: Vec<_> = stored
            .iter()
            .filter(|it| !it.severity.is_empty())
            .map(|it| format!("{} {}", it.kind, it.severity))
            .collect();
        assert_eq!(
            graded,
            ["Ready Error", "AReady Error", "BReady Warning", "CReady Info", "Theirs Warning"]
        );
        assert_eq!(read(&stored), verdict.conditions);
    }
}

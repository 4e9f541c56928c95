mod windows;

use std::time::Duration;

use jiff::Timestamp;
use plimsoll_core::{Failure, Impact, Intent, Memory, Outcome, Pass, Rules, Wait, decide};

use super::*;

#[derive(Default)]
struct Operator {
    status: Status,
    memory: Memory,
}

impl Operator {
    /// A pass at `clock` in which every part but those given is done.
    fn pass(&mut self, clock: i64, open: &[(Part, Outcome)]) {
        let rules = Rules::new(&PARTS, Duration::from_mins(2), Duration::from_mins(10));
        let mut pass = Pass::new(Intent::Apply, 1, is_provisioned(&self.status));
        for part in PARTS {
            let given = open.iter().find(|(it, _)| *it == part);
            pass.report(part, given.map_or(Outcome::Done, |(_, outcome)| outcome.clone()));
        }
        let mut at = |clock| {
            let (memory, now) = (self.memory.clone(), Timestamp::from_second(clock).unwrap());
            let verdict = decide(&rules, &read(&self.status), memory, &pass, now);
            write(&mut self.status, &verdict.conditions);
            self.memory = verdict.memory;
            self.status.clone()
        };
        assert_eq!(at(clock), at(clock + 1), "the same pass changed status again");
    }

    /// Such as `Available=True/AsExpected`.
    fn says(&self, expected: &[&str]) {
        let all = self.status.conditions.iter();
        let all: Vec<_> =
            all.map(|it| format!("{}={}/{}", it.kind, it.status, it.reason)).collect();
        for condition in expected {
            assert!(all.iter().any(|it| it == condition), "{condition} is not in {all:#?}");
        }
    }

    fn get(&self, kind: &str) -> &StoredCondition {
        stored(&self.status.conditions, kind).unwrap()
    }
}

fn blip() -> Outcome {
    Failure::transient("KubernetesUnavailable", "500").into()
}

#[test]
fn a_transient_failure_degrades_its_section_and_then_the_whole() {
    let mut operator = Operator::default();
    operator.pass(0, &[]);
    for clock in [10, 128] {
        operator.pass(clock, &[(CONFIG, blip())]);
        operator.says(&[
            "CloudConfigControllerAvailable=True/AsExpected",
            "CloudConfigControllerRetrying=True/KubernetesUnavailable",
            "CloudConfigControllerDegraded=False/AsExpected",
        ]);
    }
    operator.pass(130, &[(CONFIG, blip())]);
    operator.says(&[
        "CloudConfigControllerAvailable=False/SyncingFailed",
        "CloudConfigControllerDegraded=True/SyncingFailed",
        "TrustedCABundleControllerControllerDegraded=False/AsExpected",
        "Degraded=False/AsExpected",
    ]);
    operator.memory = Memory::default();
    for clock in [140, 160] {
        operator.pass(clock, &[(CONFIG, blip())]);
    }
    operator.says(&[
        "Available=True/AsExpected",
        "Degraded=True/SyncingFailed",
        "Upgradeable=False/KubernetesUnavailable",
    ]);
    assert_eq!(operator.get(UPGRADEABLE).message, "cloud config: 500");
    assert_eq!(
        operator.get("CloudConfigControllerAvailable").last_transition_time.as_second(),
        130
    );
}

#[test]
fn a_permanent_cause_shows_at_once_and_outlasts_a_pass_that_cannot_look() {
    let mut operator = Operator::default();
    let corrupt = Failure::permanent("Corrupt", "line 3").into();
    for (clock, outcome) in [(0, corrupt), (10, Outcome::Blocked)] {
        operator.pass(clock, &[(TRUST, outcome), (PODS, Outcome::Blocked)]);
        operator.says(&[
            "Available=False/NotExamined",
            "Degraded=True/SyncingFailed",
            "Upgradeable=False/Corrupt",
            "TrustedCABundleControllerControllerDegraded=True/SyncingFailed",
        ]);
    }
    operator.pass(20, &[]);
    operator.says(&["Degraded=False/AsExpected", "Upgradeable=True/AsExpected"]);
}

#[test]
fn available_waits_for_the_first_pod_and_falls_only_after_the_window() {
    let mut operator = Operator::default();
    operator.pass(0, &[(PODS, Wait::watched("Starting", "no pod").into())]);
    operator.says(&["Available=False/Starting", "Progressing=True/SyncingResources"]);
    assert!(!has_run(&operator.status));
    operator.pass(10, &[]);
    let lost = [(PODS, Failure::transient(PODS_LOST, "no pod").with_impact(Impact::Broken).into())];
    for (clock, available) in [(20, "True"), (168, "True"), (170, "False")] {
        operator.pass(clock, &lost);
        assert_eq!(operator.get(AVAILABLE).status, available, "at {clock}");
        assert!(has_run(&operator.status));
    }
    operator.says(&["Progressing=False/AsExpected", "Degraded=True/SyncingFailed"]);
}

#[test]
fn the_predecessors_status_is_taken_over_without_a_transition() {
    let left = [
        (AVAILABLE, "True"),
        (PROGRESSING, "False"),
        (DEGRADED, "False"),
        (UPGRADEABLE, "True"),
        ("CloudConfigControllerAvailable", "True"),
        ("Audited", "Maybe"),
        (LEGACY, "True"),
    ];
    let left = left.map(|(kind, status)| StoredCondition {
        kind: kind.into(),
        status: status.into(),
        reason: AS_EXPECTED.into(),
        message: "as it was: before".into(),
        last_transition_time: Timestamp::UNIX_EPOCH,
    });
    let mut operator = Operator::default();
    operator.status.conditions = left.to_vec();
    let restarting = Failure::transient(PODS_LOST, "no pod").with_impact(Impact::Broken);
    operator.pass(100, &[(CONFIG, blip()), (PODS, restarting.into())]);
    for old in left.iter().filter(|it| it.kind != LEGACY) {
        let new = operator.get(&old.kind);
        assert_eq!(
            (&new.status, new.last_transition_time),
            (&old.status, old.last_transition_time)
        );
    }
    assert_eq!(stored(&operator.status.conditions, LEGACY), None);
}

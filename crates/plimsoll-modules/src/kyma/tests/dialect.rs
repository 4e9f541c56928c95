//! A Kyma's state, through the real status rules.

use std::time::Duration;

use jiff::Timestamp;
use plimsoll_core::condition::is_true;
use plimsoll_core::{Failure, Intent, Memory, Outcome, Pass, Rules, decide};

use super::*;
use crate::api::State::{self, Deleting, Error, Processing, Ready, Unmanaged, Warning};
use crate::api::{KymaStatus, Manifest, ModuleStatus};
use crate::kyma::dialect::{self, MANDATORY, MODULES, PARTS, RUNTIME};

const WINDOW: Duration = Duration::from_mins(2);

#[derive(Default)]
struct Life {
    status: KymaStatus,
    memory: Memory,
    now: Timestamp,
}

impl Life {
    fn pass(&mut self, later: Duration, report: impl FnOnce(&mut Pass, &mut KymaStatus)) -> State {
        self.now += later;
        let mut pass = Pass::new(Intent::Apply, 1, true);
        report(&mut pass, &mut self.status);
        let (rules, memory) = (Rules::new(PARTS, WINDOW, WINDOW), std::mem::take(&mut self.memory));
        let verdict = decide(&rules, &dialect::conditions(&self.status), memory, &pass, self.now);
        dialect::render(&mut self.status, &verdict.conditions, self.now);
        self.memory = verdict.memory;
        self.status.state
    }

    fn states(&self) -> Vec<State> {
        self.status.modules.iter().map(|entry| entry.state).collect()
    }
}

fn entry(index: usize, state: State) -> ModuleStatus {
    let message = Some(format!("cause: number {index}"));
    ModuleStatus { name: format!("module-{index}"), state, message, ..ModuleStatus::default() }
}

fn with(states: &[State]) -> impl FnOnce(&mut Pass, &mut KymaStatus) {
    |pass, status| {
        status.modules = states.iter().enumerate().map(|(at, state)| entry(at, *state)).collect();
        pass.report(RUNTIME, Outcome::Done);
        status.modules.iter().for_each(|entry| pass.report(MODULES, dialect::outcome(entry)));
    }
}

#[test]
fn weak_spot_11_the_state_is_the_worst_modules_whatever_came_before() {
    let ranked = [(Ready, Ready), (Unmanaged, Ready), (Deleting, Processing)];
    let ranked = [&ranked[..], &[Processing, Warning, Error].map(|it| (it, it))].concat();
    let mut life = Life::default();
    for (one, other) in (0..6).flat_map(|one| (0..6).map(move |other| (one, other))) {
        let (states, worst) = ([ranked[one].0, ranked[other].0], ranked[one.max(other)].1);
        assert_eq!(life.pass(Duration::from_secs(1), with(&states)), worst, "{states:?}");
        assert_eq!(life.states(), states);
        assert_eq!(is_true(&dialect::conditions(&life.status), "Modules"), worst == Ready);
        let operation = &life.status.last_operation.as_ref().unwrap().operation;
        assert_eq!(operation.contains("cause: number"), worst != Ready, "{operation}");

        let settled = life.status.clone();
        life.pass(Duration::from_secs(1), with(&states));
        assert_eq!(life.status, settled);
    }
    let hidden_behind_the_last_line = [vec![Warning; 20], vec![Error]].concat();
    assert_eq!(life.pass(Duration::ZERO, with(&hidden_behind_the_last_line)), Error);
}

#[test]
fn a_failure_of_the_kymas_own_shows_on_its_modules_only_after_the_window() {
    let blip = |cause| Failure::transient("Blip", cause);
    let unreachable = |pass: &mut Pass, _: &mut KymaStatus| {
        pass.report(RUNTIME, blip("it is unreachable"));
        pass.cut_short();
    };
    let no_registry = |pass: &mut Pass, status: &mut KymaStatus| {
        with(&[Ready, Ready, Unmanaged])(pass, status);
        pass.report(MODULES, blip("module-1: no registry"));
    };
    type Work<'a> = &'a dyn Fn(&mut Pass, &mut KymaStatus);
    let cases: [(Work, _); 2] =
        [(&unreachable, [Error, Error, Unmanaged]), (&no_registry, [Ready, Error, Unmanaged])];
    for (failing, expected) in cases {
        let mut life = Life::default();
        life.pass(Duration::ZERO, with(&[Ready, Ready, Unmanaged]));
        assert_eq!(life.pass(Duration::ZERO, failing), Ready);
        assert_eq!(life.states(), [Ready, Ready, Unmanaged]);
        assert_eq!(life.pass(WINDOW, failing), Error);
        assert_eq!(life.states(), expected);
        assert_eq!(life.pass(Duration::ZERO, with(&[Ready, Ready, Unmanaged])), Ready);
    }
}

#[test]
fn a_mandatory_module_counts_and_a_deletion_that_lasts_is_a_warning() {
    for state in [Warning, Error] {
        let failing = |pass: &mut Pass, _: &mut KymaStatus| {
            pass.report(MANDATORY, dialect::outcome(&entry(0, state)));
        };
        assert_eq!(Life::default().pass(Duration::ZERO, failing), state);
    }
    let mut life = Life::default();
    assert_eq!(life.pass(Duration::ZERO, with(&[Deleting])), Processing);
    assert_eq!(life.pass(Duration::from_hours(1), with(&[Deleting])), Warning);
}

#[test]
fn a_manifests_state_counts_only_for_the_spec_that_it_is_about() {
    for (observed, expected) in [(1, Processing), (2, Ready)] {
        let ready = json!({
            "type": "Ready", "status": "True", "reason": "Ready", "message": "",
            "lastTransitionTime": "2026-01-01T00:00:00Z", "observedGeneration": observed,
        });
        let manifest: Manifest = read(json!({
            "metadata": {"name": "m", "generation": 2},
            "spec": {"remote": false, "install": {"name": "raw-manifest", "source": {}}},
            "status": {"state": "Ready", "conditions": [ready]},
        }));
        assert_eq!(dialect::entry("greeter", &manifest).state, expected);
    }
}

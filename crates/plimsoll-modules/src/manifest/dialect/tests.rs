use std::time::Duration;

use plimsoll_core::check::{Checker, Sighting};
use plimsoll_core::{Failure, Intent, Memory, Outcome, Part, Pass, Rules, Wait, decide};
use plimsoll_kube::Reconciler;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;
use crate::manifest::{CLUSTER, LAYER, Manifests, OBJECTS, PRUNING, WORKLOADS};

const WINDOW: Duration = Duration::from_mins(2);

/// One Manifest over many passes, each held against the status rules.
struct Life {
    status: ManifestStatus,
    memory: Memory,
    checker: Checker,
    now: Timestamp,
    generation: i64,
    provisioned: bool,
}

impl Life {
    fn new() -> Self {
        let (status, memory, now) = Default::default();
        let checker = Checker::new(WINDOW).with_optional("pruning");
        Self { status, memory, checker, now, generation: 1, provisioned: false }
    }

    fn ready() -> Self {
        let mut life = Self::new();
        assert_eq!(life.after(0, []), State::Ready);
        life
    }

    /// A pass, `seconds` later, in which all is done but `steps`.
    fn after<const N: usize>(&mut self, seconds: u64, steps: [(Part, Outcome); N]) -> State {
        self.pass(Intent::Apply, seconds, &steps)
    }

    fn pass(&mut self, intent: Intent, seconds: u64, steps: &[(Part, Outcome)]) -> State {
        self.now += Duration::from_secs(seconds);
        let mut pass = Pass::new(intent, self.generation, self.provisioned);
        steps.iter().for_each(|(part, outcome)| pass.report(*part, outcome.clone()));
        if steps.iter().any(|(part, _)| [CLUSTER, LAYER].contains(part)) {
            pass.cut_short();
        } else {
            Manifests::PARTS.iter().for_each(|part| pass.report(*part, Outcome::Done));
        }
        let rules = Rules::new(Manifests::PARTS, WINDOW, WINDOW);
        let verdict = decide(&rules, &read(&self.status), self.memory.clone(), &pass, self.now);
        write(&mut self.status, &verdict.conditions, self.now);
        (self.memory, self.provisioned) = (verdict.memory, self.provisioned || verdict.complete);

        let conditions = conditions::read(&self.status.conditions);
        if intent != Intent::Pause {
            let installation = find(&conditions, INSTALLATION).unwrap();
            assert_eq!(installation.status == Truth::True, self.status.state == State::Ready);
            assert_eq!(installation.message, self.operation());
            assert!(!self.operation().is_empty());
        }
        let sighting = Sighting {
            at: self.now,
            generation: self.generation,
            deleting: intent == Intent::Delete,
            provisioned: self.provisioned,
            ran_before: false,
            conditions,
        };
        assert_eq!(self.checker.check(sighting), [], "{:#?}", self.status);
        self.status.state
    }

    fn operation(&self) -> &str {
        &self.status.last_operation.as_ref().unwrap().operation
    }
}

fn blip() -> Outcome {
    Failure::transient("Blip", "no answer").into()
}

fn fault() -> Outcome {
    Failure::permanent("Fault", "it is wrong").into()
}

fn wait() -> Outcome {
    Wait::watched("Waiting", "on its way").within(WINDOW).into()
}

#[test]
fn a_blip_changes_no_state_until_the_window_has_passed() {
    let mut life = Life::ready();
    let before = life.status.last_operation.clone();
    assert_eq!(life.after(1, [(CLUSTER, blip())]), State::Ready);
    assert_eq!(life.after(119, [(CLUSTER, blip())]), State::Ready);
    assert_eq!(life.status.last_operation, before);
    assert_eq!(life.after(1, [(CLUSTER, blip())]), State::Error);
    assert_eq!(life.operation(), "cluster: no answer");
    assert_eq!(life.after(1, []), State::Ready);
}

#[test]
fn a_blip_does_not_let_the_old_spec_vouch_for_a_new_one() {
    let mut life = Life::ready();
    life.generation += 1;
    assert_eq!(life.after(1, [(LAYER, blip())]), State::Processing);
    assert_eq!(life.operation(), "layer: no answer");
}

#[test]
fn pruning_warns_and_anything_else_is_an_error() {
    let mut life = Life::ready();
    assert_eq!(life.after(1, [(PRUNING, fault())]), State::Warning);
    assert_eq!(life.operation(), "pruning: it is wrong");
    assert_eq!(life.after(1, [(PRUNING, wait())]), State::Processing);
    assert_eq!(life.after(120, [(PRUNING, wait())]), State::Warning);
    assert_eq!(life.after(1, []), State::Ready);
    assert_eq!(life.after(1, [(WORKLOADS, fault()), (PRUNING, fault())]), State::Error);
    assert_eq!(life.operation(), "workloads: it is wrong; pruning: it is wrong");
}

#[test]
fn deleting_outranks_error() {
    let mut life = Life::ready();
    assert_eq!(life.pass(Intent::Delete, 1, &[(CLUSTER, fault())]), State::Deleting);
    assert_eq!(life.operation(), "cluster: it is wrong");
}

#[test]
fn the_predecessors_ready_holds_through_a_blip_and_a_pause() {
    let installation = json!({
        "type": INSTALLATION, "status": "True", "reason": "Ready", "message": "",
        "lastTransitionTime": "1970-01-01T00:00:00Z", "observedGeneration": 1,
    });
    let status: ManifestStatus =
        serde_json::from_value(json!({"state": "Ready", "conditions": [installation]})).unwrap();
    let mut life = Life { status: status.clone(), generation: 7, provisioned: true, ..Life::new() };
    assert_eq!(life.after(1, [(CLUSTER, blip())]), State::Ready);

    let mut paused = status.clone();
    let rules = Rules::new(Manifests::PARTS, WINDOW, WINDOW);
    let pass = Pass::new(Intent::Pause, 7, true);
    let verdict = decide(&rules, &read(&status), Memory::default(), &pass, life.now);
    write(&mut paused, &verdict.conditions, life.now);
    assert_eq!(paused.conditions.pop().unwrap().type_, PAUSED);
    assert_eq!(paused, status);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_history_gives_a_state_that_its_conditions_contradict(
        passes in prop::collection::vec((0..100_u64, any::<bool>(), 0..6_usize, 0..3_usize), 1..25),
    ) {
        let mut life = Life::new();
        for (seconds, edited, part, outcome) in passes {
            life.generation += i64::from(edited);
            let part = [CLUSTER, LAYER, OBJECTS, WORKLOADS, PRUNING].get(part).copied();
            let steps = Vec::from_iter(part.map(|part| (part, [blip(), fault(), wait()][outcome].clone())));
            let state = life.pass(Intent::Apply, seconds, &steps);
            let is = |kind| is_true(&read(&life.status), kind);
            match state {
                State::Ready => prop_assert!(is(READY) && !is(DEGRADED) && !is(PROGRESSING)),
                State::Warning => prop_assert!(is(READY) && is(DEGRADED)),
                State::Error => prop_assert!(!is(READY) && is(DEGRADED)),
                _ => prop_assert!(state == State::Processing && (is(PROGRESSING) || is(RETRYING))),
            }
            if steps.is_empty() {
                let settled = life.status.clone();
                life.after(60, []);
                prop_assert_eq!((state, &life.status), (State::Ready, &settled));
            }
        }
    }
}

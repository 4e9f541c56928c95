//! Walks every short history of outcomes, restarts and clock steps, beside a plain model of the
//! rules; then pins the details that a model would only repeat.

use super::*;
use crate::check::{Checker, Sighting};
use crate::condition::{DEGRADED, DELETING, PROGRESSING, READY, RETRYING, find, is_true};
use crate::{Failure, Impact, Outcome, Wait};

const LOGIN: Part = Part::new("credentials").with_condition("Login").granting_access();
const NETWORK: Part = Part::new("network").with_condition("NetworkReady");
const BASTION: Part = Part::new("bastion").with_condition("BastionReady").optional();
const WINDOW: u64 = 120;
const RESYNC: u64 = 600;

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

fn blip() -> Outcome {
    Failure::transient("Unavailable", "503").into()
}

fn fault(message: &str) -> Outcome {
    Failure::permanent("Fault", message).into()
}

#[derive(Clone, Default)]
struct Object {
    conditions: Vec<Condition>,
    memory: Memory,
    provisioned: bool,
    generation: i64,
    clock: u64,
}

impl Object {
    fn running() -> Self {
        let mut object = Self::default();
        object.apply(Outcome::Done, Outcome::Done);
        object
    }

    fn now(&self) -> Timestamp {
        after(Timestamp::UNIX_EPOCH, seconds(self.clock))
    }

    fn pass(&mut self, intent: Intent, work: impl FnOnce(&mut Pass)) -> u64 {
        let mut pass = Pass::new(intent, self.generation, self.provisioned);
        work(&mut pass);
        let rules = Rules::new(&[LOGIN, NETWORK, BASTION], seconds(WINDOW), seconds(RESYNC));
        let verdict = decide(&rules, &self.conditions, self.memory.clone(), &pass, self.now());
        (self.conditions, self.memory) = (verdict.conditions, verdict.memory);
        self.provisioned |= verdict.complete;
        verdict.next_try.as_secs()
    }

    fn apply(&mut self, network: Outcome, bastion: Outcome) -> u64 {
        self.pass(Intent::Apply, |pass| {
            pass.report(LOGIN, Outcome::Done);
            pass.report(NETWORK, network);
            pass.report(BASTION, bastion);
        })
    }

    fn refuse_login(&mut self) -> u64 {
        self.pass(Intent::Apply, |pass| {
            let refused = Failure::permanent("Refused", "bad password").again_in(seconds(60));
            pass.report(LOGIN, refused.with_impact(Impact::Unseen));
            pass.cut_short();
        })
    }

    fn get(&self, kind: &str) -> &Condition {
        find(&self.conditions, kind).unwrap()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Event {
    Success,
    Blip,
    BastionBlip,
    BastionFault,
    Fault,
    Wait,
    Refused,
    Pause,
    Restart,
    Clock(u64),
}

const EVENTS: [Event; 12] = [
    Event::Success,
    Event::Blip,
    Event::BastionBlip,
    Event::BastionFault,
    Event::Fault,
    Event::Wait,
    Event::Refused,
    Event::Pause,
    Event::Restart,
    Event::Clock(15),
    Event::Clock(120),
    Event::Clock(151),
];

/// The rules as the manual words them, for the few outcomes above.
#[derive(Clone, Default)]
struct Model {
    opened: Option<u64>,
    passed: bool,
    last_try: Option<u64>,
    restarted: bool,
    own_sight_ends: u64,
    network_fault: bool,
    bastion_fault: bool,
}

impl Model {
    fn fail(&mut self, now: u64) {
        if self.opened.is_none() || self.last_try.is_some_and(|last| now - last > 150) {
            (self.opened, self.passed, self.own_sight_ends) = (Some(now), false, 0);
        } else if self.restarted {
            self.own_sight_ends = now + 15;
        }
        (self.last_try, self.restarted) = (Some(now), false);
        self.passed |=
            self.opened.is_some_and(|at| now >= at + WINDOW && now >= self.own_sight_ends);
    }

    fn observe(&mut self, event: Event, now: u64) {
        // A new process counts the gap from when it first read the status.
        self.last_try.get_or_insert(now);
        match event {
            Event::Blip | Event::BastionBlip => self.fail(now),
            Event::Refused | Event::Pause => {}
            _ => (self.opened, self.passed) = (None, false),
        }
        if !matches!(event, Event::Refused | Event::Pause | Event::Blip) {
            self.network_fault = event == Event::Fault;
        }
        if !matches!(event, Event::Refused | Event::Pause | Event::BastionBlip) {
            self.bastion_fault = event == Event::BastionFault;
        }
    }
}

#[derive(Clone)]
struct World {
    object: Object,
    model: Model,
    checker: Checker,
    history: Vec<Event>,
}

impl World {
    fn step(&mut self, event: Event) {
        self.history.push(event);
        match event {
            Event::Clock(step) => self.object.clock += step,
            Event::Restart => {
                self.object.memory = Memory::default();
                (self.model.restarted, self.model.last_try) = (true, None);
            }
            _ => {
                let before = self.object.clone();
                let next_try = Self::run(&mut self.object, event);
                self.model.observe(event, before.clock);
                self.verify(event, &before, next_try);
            }
        }
    }

    fn run(object: &mut Object, event: Event) -> u64 {
        match event {
            Event::Blip => object.apply(blip(), Outcome::Done),
            Event::BastionBlip => object.apply(Outcome::Done, blip()),
            Event::BastionFault => object.apply(Outcome::Done, fault("no such flavor")),
            Event::Fault => object.apply(fault("no such network"), Outcome::Done),
            Event::Wait => object.apply(Wait::polled("Building", "building").into(), Outcome::Done),
            Event::Refused => object.refuse_login(),
            Event::Pause => object.pass(Intent::Pause, |_| {}),
            _ => object.apply(Outcome::Done, Outcome::Done),
        }
    }

    fn verify(&mut self, event: Event, before: &Object, next_try: u64) {
        let Self { object, model, history, checker } = self;
        let violations = checker.check(Sighting {
            at: object.now(),
            provisioned: object.provisioned,
            conditions: object.conditions.clone(),
            ..Sighting::default()
        });
        assert_eq!(violations, [], "{history:?}");

        let mut again = object.clone();
        Self::run(&mut again, event);
        assert_eq!(again.conditions, object.conditions, "a repeat changes status: {history:?}");
        if event == Event::Pause {
            return;
        }

        let degraded = &object.get(DEGRADED).message;
        assert_eq!(degraded.contains("503"), model.passed, "{history:?}");
        assert_eq!(degraded.contains("no such network"), model.network_fault, "{history:?}");
        assert_eq!(degraded.contains("no such flavor"), model.bastion_fault, "{history:?}");
        assert_eq!(degraded.contains("bad password"), event == Event::Refused, "{history:?}");
        let retrying = Some(object.get(RETRYING)).filter(|it| it.status == Truth::True);
        let opened = retrying.map(|it| it.last_transition_time.as_second() as u64);
        assert_eq!(opened, model.opened, "{history:?}");

        let ready = object.get(READY).status;
        let held = find(&before.conditions, READY).map(|it| it.status);
        match event {
            Event::Success | Event::BastionBlip | Event::BastionFault => {
                assert_eq!(ready, Truth::True, "{history:?}");
            }
            Event::Refused if before.provisioned => {
                assert_eq!(ready, Truth::Unknown, "{history:?}")
            }
            Event::Blip if before.provisioned => {
                assert!(ready == Truth::Unknown || Some(ready) == held, "{history:?}");
                assert!(model.passed || held != Some(Truth::True) || ready == Truth::True);
            }
            _ => assert_eq!(ready, Truth::False, "{history:?}"),
        }
        if matches!(event, Event::Blip | Event::BastionBlip) {
            assert!((1..=60).contains(&next_try), "{history:?}");
            let end = (model.opened.unwrap() + WINDOW).max(model.own_sight_ends);
            assert!(model.passed || object.clock + next_try <= end, "{history:?}");
        }
    }

    fn explore(&self, depth: usize) -> usize {
        if depth == 0 {
            return 1;
        }
        let next = |event: &Event| {
            let mut world = self.clone();
            world.step(*event);
            world.explore(depth - 1)
        };
        EVENTS.iter().map(next).sum()
    }
}

#[test]
fn every_short_history_obeys_the_rules() {
    // From a new object, and from one that is ready with its window just opened.
    for (opening, depth) in [(&[][..], 4), (&[Event::Success, Event::Blip][..], 5)] {
        let checker = Checker::new(seconds(WINDOW)).with_access("Login").with_optional("bastion");
        let (object, model, history) = Default::default();
        let mut world = World { object, model, checker, history };
        opening.iter().for_each(|event| world.step(*event));
        assert_eq!(world.explore(depth), EVENTS.len().pow(depth as u32));
    }
}

#[test]
fn backoff_doubles_and_lands_on_the_windows_end() {
    let mut object = Object::running();
    let mut tries = Vec::new();
    while !is_true(&object.conditions, DEGRADED) {
        assert!(is_true(&object.conditions, READY));
        tries.push(object.clock);
        object.clock += object.apply(blip(), Outcome::Done);
    }
    assert_eq!(tries, [0, 1, 2, 4, 8, 16, 32, 64, 120]);
    assert_eq!(object.get(READY).status, Truth::Unknown);
    assert_eq!(object.get("NetworkReady").status, Truth::Unknown);
}

#[test]
fn retry_after_is_obeyed_and_is_no_gap() {
    let throttled = || Failure::transient("Throttled", "429").again_in(seconds(200)).into();
    let mut object = Object::running();
    assert_eq!(object.apply(throttled(), Wait::polled("Building", "building").into()), 200);
    object.clock += 200;
    object.apply(throttled(), Outcome::Done);
    assert!(is_true(&object.conditions, DEGRADED));
}

#[test]
fn a_permanent_failure_is_rechecked_only_if_its_cause_is_outside() {
    assert_eq!(Object::running().apply(fault("corrupt"), Outcome::Done), RESYNC);
    assert_eq!(Object::running().refuse_login(), 60);
}

#[test]
fn a_failing_bastion_does_not_shorten_the_networks_window() {
    let mut object = Object::running();
    while object.clock < 300 {
        object.clock += object.apply(Outcome::Done, blip());
    }
    object.apply(blip(), blip());
    assert!(is_true(&object.conditions, DEGRADED) && is_true(&object.conditions, READY));
}

#[test]
fn refused_credentials_hide_health_but_not_a_known_fault() {
    let mut object = Object::running();
    object.apply(Outcome::Done, fault("no such flavor"));
    object.refuse_login();
    assert_eq!(object.get(DEGRADED).message, "credentials: bad password\nbastion: no such flavor");
    let parts = ["Login", "NetworkReady", "BastionReady"].map(|kind| object.get(kind).status);
    assert_eq!(parts, [Truth::False, Truth::Unknown, Truth::False]);
}

#[test]
fn a_wait_degrades_at_its_deadline_and_stays_so_across_a_restart() {
    let waiting = || Wait::watched("Building", "building").within(seconds(300)).into();
    let mut object = Object::default();
    object.clock += object.apply(waiting(), Outcome::Done);
    assert_eq!((object.clock, is_true(&object.conditions, DEGRADED)), (300, false));
    for _ in 0..2 {
        object.apply(waiting(), Outcome::Done);
        assert_eq!(object.get(DEGRADED).reason, "WaitOverdue");
        assert!(is_true(&object.conditions, PROGRESSING));
        object.memory = Memory::default();
    }
}

#[test]
fn a_change_that_does_not_interrupt_leaves_ready_alone() {
    let mut object = Object::running();
    let rolling = Wait::polled("Rolling", "rolling").with_impact(Impact::Serving);
    object.apply(rolling.into(), Outcome::Done);
    assert!([READY, "NetworkReady", PROGRESSING].iter().all(|it| is_true(&object.conditions, it)));
}

#[test]
fn a_loss_is_false_and_degraded() {
    let mut object = Object::running();
    object.apply(Failure::lost("Gone", "it is gone").into(), Outcome::Done);
    assert_eq!((object.get(READY).status, &*object.get(DEGRADED).reason), (Truth::False, "Gone"));
}

#[test]
fn only_conditions_that_apply_or_belong_to_others_remain() {
    let mut object = Object::running();
    let foreign = Condition { kind: "Audited".into(), ..object.get(READY).clone() };
    object.conditions.push(foreign.clone());
    object.pass(Intent::Apply, |pass| pass.report(NETWORK, Outcome::Done));
    assert_eq!(find(&object.conditions, "BastionReady"), None);
    assert_eq!(object.get("Audited"), &foreign);
}

#[test]
fn a_held_answer_keeps_the_generation_that_it_examined() {
    let mut object = Object::running();
    object.generation = 1;
    object.apply(blip(), Outcome::Done);
    let generations = [READY, RETRYING].map(|kind| object.get(kind).observed_generation);
    assert_eq!(generations, [Some(0), Some(1)]);
}

#[test]
fn deleting_comes_first_and_names_its_blockers() {
    let mut object = Object::running();
    object.pass(Intent::Delete, |pass| {
        pass.report(NETWORK, Wait::polled("InUse", "port p is on it"))
    });
    assert_eq!(object.conditions[0].kind, DELETING);
    assert_eq!(object.conditions[0].message, "network: port p is on it");
    assert_eq!(object.get(READY).status, Truth::False);
    assert_eq!(find(&object.conditions, "NetworkReady"), None);
}

#[test]
fn skipped_parts_that_share_a_condition_give_it_once() {
    const TWIN: Part = Part::new("twin").with_condition("NetworkReady").optional();
    let object = Object::running();
    let rules = Rules::new(&[LOGIN, NETWORK, TWIN], seconds(WINDOW), seconds(RESYNC));
    let mut pass = Pass::new(Intent::Apply, object.generation, true);
    pass.report(LOGIN, fault("bad password"));
    pass.cut_short();
    let verdict = decide(&rules, &object.conditions, Memory::default(), &pass, object.now());
    assert_eq!(verdict.conditions.iter().filter(|it| it.kind == "NetworkReady").count(), 1);
}

#[test]
fn a_waits_deadline_starts_again_at_each_stage() {
    let waiting =
        |stage: u8| Wait::watched("Rolling", "rolling").within(seconds(300)).at_stage(stage);
    let mut object = Object::running();
    for (clock, stage, overdue) in [(0, 1, false), (299, 2, false), (598, 2, false), (599, 2, true)]
    {
        object.clock = clock;
        object.apply(waiting(stage).into(), Outcome::Done);
        assert_eq!(is_true(&object.conditions, DEGRADED), overdue, "at {clock}");
    }
}

#[test]
fn a_predecessors_complaint_is_not_repeated_about_a_part_that_was_not_examined() {
    let mut object = Object::running();
    object.apply(fault("no such subnet"), Outcome::Done);
    object.conditions.retain(|condition| condition.kind == "NetworkReady");
    object.memory = Memory::default();
    object.apply(Outcome::Blocked, Outcome::Done);
    let network = find(&object.conditions, "NetworkReady").unwrap();
    assert_eq!((network.status, network.reason.as_str()), (Truth::Unknown, "Blocked"));
}

//! Walks every short history of two sections, beside plain timers.

use super::*;
use crate::check::{Checker, Sighting};
use crate::condition::{DEGRADED, is_true};
use crate::decide::after;
use crate::{Failure, Intent, Outcome};

const CORE: Part = Part::new("core");
const SECTIONS: [Part; 2] =
    [Part::new("a").optional().with_section("A"), Part::new("b").optional().with_section("B")];
const WINDOW: Duration = Duration::from_secs(120);
const MAIN_WINDOW: Duration = Duration::from_secs(150);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    Done,
    Blip,
    Fault,
}

#[derive(Clone, Copy, Debug)]
enum Event {
    Pass([Step; 2]),
    Restart,
    Clock(u64),
}

const EVENTS: [Event; 9] = [
    Event::Pass([Step::Done, Step::Done]),
    Event::Pass([Step::Blip, Step::Done]),
    Event::Pass([Step::Done, Step::Blip]),
    Event::Pass([Step::Blip, Step::Blip]),
    Event::Pass([Step::Fault, Step::Done]),
    Event::Restart,
    Event::Clock(30),
    Event::Clock(120),
    Event::Clock(151),
];

/// One window, as the manual words it.
#[derive(Clone, Default)]
struct Timer {
    opened: Option<u64>,
    last_try: Option<u64>,
    not_before: u64,
    passed: bool,
    fault: bool,
}

impl Timer {
    /// Whether it degrades after a pass.
    fn degrades(&mut self, failed: bool, window: Duration, now: u64) -> bool {
        let last_try = self.last_try.replace(now);
        if !failed {
            (self.opened, self.passed) = (None, false);
        } else if self.opened.is_none() || last_try.is_some_and(|last| now - last > 150) {
            (self.opened, self.passed, self.not_before) = (Some(now), false, 0);
        } else if last_try.is_none() {
            self.not_before = now + 15;
        }
        let due = |opened| now >= opened + window.as_secs() && now >= self.not_before;
        self.passed |= self.opened.is_some_and(due);
        self.passed || self.fault
    }
}

#[derive(Clone)]
struct World {
    conditions: Vec<Condition>,
    memory: Memory,
    clock: u64,
    checker: Checker,
    /// A's and B's, in their sections and then in the object's summaries.
    timers: [Timer; 4],
    history: Vec<Event>,
}

impl World {
    fn new() -> Self {
        let checker = Checker::new(MAIN_WINDOW).with_optional("a").with_optional("b");
        let checker = checker.with_section("A", WINDOW).with_section("B", WINDOW);
        let (conditions, memory, clock, timers, history) = Default::default();
        Self { conditions, memory, clock, checker, timers, history }
    }

    /// Returns the seconds until the next try.
    fn pass(&mut self, steps: [Step; 2]) -> u64 {
        let mut pass = Pass::new(Intent::Apply, 0, true);
        pass.report(CORE, Outcome::Done);
        for (part, step) in SECTIONS.into_iter().zip(steps) {
            let outcome = match step {
                Step::Done => Outcome::Done,
                Step::Blip => Failure::transient("Unavailable", "503").into(),
                Step::Fault => Failure::permanent("Corrupt", "corrupt").into(),
            };
            pass.report(part, outcome);
        }
        let rules = Rules::new(&[CORE, SECTIONS[0], SECTIONS[1]], WINDOW, WINDOW * 5);
        let at = after(Timestamp::UNIX_EPOCH, Duration::from_secs(self.clock));
        let verdict = decide(&rules, &self.conditions, self.memory.clone(), &pass, at);
        let again = decide(&rules, &verdict.conditions, verdict.memory.clone(), &pass, at);
        assert_eq!(again.conditions, verdict.conditions, "{:?}", self.history);
        (self.conditions, self.memory) = (verdict.conditions, verdict.memory);

        let conditions = self.conditions.clone();
        let seen = Sighting { at, provisioned: true, conditions, ..Sighting::default() };
        assert_eq!(self.checker.check(seen), [], "{:?}", self.history);
        verdict.next_try.as_secs()
    }

    fn verify(&mut self, steps: [Step; 2]) {
        let Self { conditions, clock, timers: [a, b, main_a, main_b], history, .. } = self;
        // A blip says nothing about a fault, so the fault stands.
        a.fault = steps[0] == Step::Fault || (a.fault && steps[0] == Step::Blip);
        main_a.fault = a.fault;
        let [a_fails, b_fails] = steps.map(|step| step == Step::Blip);
        let expected = [
            a.degrades(a_fails, WINDOW, *clock),
            b.degrades(b_fails, WINDOW, *clock),
            main_a.degrades(a_fails, MAIN_WINDOW, *clock)
                | main_b.degrades(b_fails, MAIN_WINDOW, *clock),
        ];
        let found = ["ADegraded", "BDegraded", DEGRADED].map(|kind| is_true(conditions, kind));
        assert_eq!(found, expected, "{history:?}");
        assert!(is_true(conditions, READY), "{history:?}");
    }

    fn explore(&self, depth: usize) -> usize {
        let next = |event: Event| {
            let mut world = self.clone();
            world.history.push(event);
            match event {
                Event::Clock(step) => world.clock += step,
                Event::Restart => {
                    world.memory = Memory::default();
                    world.timers.iter_mut().for_each(|timer| timer.last_try = None);
                }
                Event::Pass(steps) => {
                    world.pass(steps);
                    world.verify(steps);
                }
            }
            world.explore(depth - 1)
        };
        if depth == 0 { 1 } else { EVENTS.into_iter().map(next).sum() }
    }
}

#[test]
fn every_short_history_keeps_the_windows_apart() {
    let mut world = World::new();
    assert_eq!(world.explore(3), EVENTS.len().pow(3));
    world.pass([Step::Blip, Step::Done]);
    world.verify([Step::Blip, Step::Done]);
    assert_eq!(world.explore(4), EVENTS.len().pow(4));
}

#[test]
fn tries_land_on_the_end_of_both_windows() {
    let (mut world, mut degraded_at) = (World::new(), [None; 2]);
    while world.clock < 200 {
        let next_try = world.pass([Step::Blip, Step::Done]);
        for (at, kind) in degraded_at.iter_mut().zip(["ADegraded", DEGRADED]) {
            *at = at.or(is_true(&world.conditions, kind).then_some(world.clock));
        }
        world.clock += next_try;
    }
    assert_eq!(degraded_at, [Some(120), Some(150)]);
}

#[test]
fn one_parts_long_failure_does_not_make_anothers_blip_degrade() {
    let mut world = World::new();
    for (clock, steps) in
        [(0, [Step::Blip, Step::Done]), (140, [Step::Blip; 2]), (150, [Step::Done, Step::Blip])]
    {
        world.clock = clock;
        world.pass(steps);
    }
    assert!(!is_true(&world.conditions, DEGRADED));
}

#[test]
fn the_checker_catches_a_section_that_degrades_early_or_alone() {
    let mut world = World::new();
    world.pass([Step::Blip, Step::Done]);
    for (message, rule) in [("a: 503", 3), ("a: unheard of", 8)] {
        let mut conditions = world.conditions.clone();
        let degraded = conditions.iter_mut().find(|it| it.kind == "ADegraded").unwrap();
        (degraded.status, degraded.message) = (crate::Truth::True, message.into());
        let seen = Sighting { provisioned: true, conditions, ..Sighting::default() };
        let found = world.checker.clone().check(seen);
        assert_eq!(found.iter().map(|it| it.rule).collect::<Vec<_>>(), [rule]);
    }
}

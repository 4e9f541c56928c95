//! One scenario's part of the campaign: find its writes, and then run each fault at each.

use std::collections::BTreeSet;
use std::sync::OnceLock;
use std::thread;

use parking_lot::Mutex;

use super::case::{Case, Fault, Phase, Write, deal};
use super::options::Options;
use super::report::{Report, say};
use super::run::{Baseline, Ran, Scenario, run};

/// How often a fault that has not fired is dealt into a run.
const ROUNDS: usize = 3;

pub(super) struct Entry {
    pub operator: &'static str,
    pub name: &'static str,
    run: fn(&[Case], Option<&Baseline>) -> Ran,
    /// Runs that cannot share a control plane are made one at a time.
    is_serial: bool,
    /// Is shared by the tests of one process.
    survey: OnceLock<Option<(Baseline, Vec<Write>)>>,
}

impl Entry {
    pub(super) const fn of<S: Scenario>(operator: &'static str, name: &'static str) -> Self {
        Self { operator, name, run: run::<S>, is_serial: false, survey: OnceLock::new() }
    }

    pub(super) const fn serial(mut self) -> Self {
        self.is_serial = true;
        self
    }

    pub(super) fn conduct(&self, options: &Options, report: &Report) {
        let survey = self.survey.get_or_init(|| self.survey(options, report));
        let Some((baseline, writes)) = survey else { return };
        let mut random = fastrand::Rng::with_seed(options.seed);
        let mut due = match &options.replay[..] {
            [] if options.sample => self.sample(writes, &mut random),
            [] => writes.iter().flat_map(|at| Fault::ALL.map(|it| self.case(at, it))).collect(),
            cases => cases.iter().filter(|case| case.scenario == self.name).cloned().collect(),
        };
        due.retain(|case| options.selects(case) && report.enter(self.operator, case));
        let density = if options.replay.is_empty() { options.density.get() } else { usize::MAX };
        for _ in 0..ROUNDS {
            let runs = deal(&due, density, &mut random);
            if !options.sample && !runs.is_empty() {
                say(&format!("{}: {} cases in {} runs", self.name, due.len(), runs.len()));
            }
            let fired = self.make(runs, baseline, options, report);
            due.retain(|case| !fired.contains(case));
        }
    }

    /// Runs without faults. A second run shows further writes, and that the states can be compared.
    fn survey(&self, options: &Options, report: &Report) -> Option<(Baseline, Vec<Write>)> {
        let (mut baseline, mut writes) = (None, Vec::<Write>::new());
        for _ in 0..if options.sample || !options.replay.is_empty() { 1 } else { 2 } {
            let ran = (self.run)(&[], baseline.as_ref());
            report.record(self.operator, self.name, &ran);
            let (states, creates) = (ran.verdict.ok()?, ran.notes.creates);
            baseline.get_or_insert(Baseline { states, creates });
            for write in ran.notes.writes {
                // Nothing waits for an event or reads one, so a phase's first stands for them all.
                let is_alike = write.name.ends_with(" events") && write.occurrence > 1;
                if !is_alike && !writes.contains(&write) {
                    writes.push(write);
                }
            }
        }
        for phase in Phase::ALL {
            let is_idle = writes.iter().all(|write| write.phase != phase);
            assert!(!is_idle, "{} makes no write in its {phase} phase", self.name);
        }
        writes.sort_by_key(|write| write.phase);
        baseline.map(|baseline| (baseline, writes))
    }

    /// Each fault once, spread over the phases, at writes that every run makes.
    fn sample(&self, writes: &[Write], random: &mut fastrand::Rng) -> Vec<Case> {
        let mut faults = Fault::ALL;
        random.shuffle(&mut faults);
        let sure = BTreeSet::from_iter(writes.iter().filter(|write| write.occurrence == 1));
        let pick = |(fault, phase): (Fault, Phase)| {
            let candidates: Vec<_> = sure.iter().filter(|write| write.phase == phase).collect();
            Some(self.case(random.choice(candidates)?, fault))
        };
        let turns = faults.into_iter().zip(Phase::ALL.into_iter().cycle());
        let mut cases: Vec<_> = turns.filter_map(pick).collect();
        cases.sort();
        cases
    }

    fn case(&self, write: &Write, fault: Fault) -> Case {
        Case { scenario: self.name.into(), write: write.clone(), fault }
    }

    /// Returns the cases that fired.
    fn make(
        &self,
        runs: Vec<Vec<Case>>,
        baseline: &Baseline,
        options: &Options,
        report: &Report,
    ) -> BTreeSet<Case> {
        let (runs, fired) = (Mutex::new(runs.into_iter()), Mutex::new(BTreeSet::new()));
        let next = || runs.lock().next();
        thread::scope(|scope| {
            for _ in 0..if self.is_serial { 1 } else { options.jobs.get() } {
                scope.spawn(|| {
                    while let Some(cases) = next() {
                        let ran = (self.run)(&cases, Some(baseline));
                        report.record(self.operator, self.name, &ran);
                        fired.lock().extend(ran.notes.fired);
                    }
                });
            }
        });
        fired.into_inner()
    }
}

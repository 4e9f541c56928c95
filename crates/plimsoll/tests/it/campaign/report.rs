//! What became of each case: on the screen, and in the file that a campaign is resumed from.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;

use parking_lot::Mutex;

use super::case::{Case, Fault};
use super::run::Ran;

/// Some writes are made only when a race goes one way. More than one case in this many is no race.
const MISSES_TOLERATED: usize = 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    Passed,
    Failed,
    /// Its write did not come, or nothing was stale. That is not a pass.
    NeverFired,
}

#[derive(Default)]
pub(super) struct Report {
    ledger: Option<Mutex<File>>,
    passed_earlier: BTreeSet<Case>,
    tally: Mutex<Tally>,
}

#[derive(Default)]
struct Tally {
    verdicts: BTreeMap<(&'static str, Case), Verdict>,
    runs: usize,
    failures: Vec<String>,
}

/// Written directly, since the test harness hides what `eprintln!` prints.
pub(super) fn say(text: &str) {
    writeln!(std::io::stderr(), "{text}").unwrap();
}

impl Report {
    /// The ledger's first line names the build, since another's passes say nothing of this one.
    pub(super) fn resuming(ledger: &Path, build: &str) -> Self {
        let file = File::options().read(true).append(true).create(true).open(ledger);
        let mut file = file.unwrap_or_else(|error| panic!("{}: {error}", ledger.display()));
        let mut text = String::new();
        file.read_to_string(&mut text).unwrap();
        match text.lines().next() {
            Some(first) => assert!(first == build, "{} is of another build", ledger.display()),
            None => writeln!(file, "{build}").unwrap(),
        }
        let passed_earlier = text.lines().filter_map(|line| line.parse().ok()).collect();
        Self { ledger: Some(file.into()), passed_earlier, ..Self::default() }
    }

    /// Counts a case in. Returns whether it is still to be run.
    pub(super) fn enter(&self, operator: &'static str, case: &Case) -> bool {
        let is_due = !self.passed_earlier.contains(case);
        let verdict = if is_due { Verdict::NeverFired } else { Verdict::Passed };
        self.tally.lock().verdicts.insert((operator, case.clone()), verdict);
        is_due
    }

    pub(super) fn record(&self, operator: &'static str, scenario: &str, ran: &Ran) {
        let (mut tally, fired) = (self.tally.lock(), &ran.notes.fired);
        tally.runs += 1;
        let verdict = if ran.verdict.is_ok() { Verdict::Passed } else { Verdict::Failed };
        tally.verdicts.extend(fired.iter().map(|case| ((operator, case.clone()), verdict)));
        match (&ran.verdict, &self.ledger) {
            (Ok(_), None) => {}
            (Ok(_), Some(ledger)) => {
                let lines: String = fired.iter().map(|case| case.to_string() + "\n").collect();
                ledger.lock().write_all(lines.as_bytes()).unwrap();
            }
            (Err(problem), _) => {
                let failure = describe(scenario, problem, ran);
                say(&failure);
                tally.failures.push(failure);
            }
        }
    }

    /// Prints the results, and fails unless they are good.
    pub(super) fn conclude(self) {
        let Tally { verdicts, runs, failures } = self.tally.into_inner();
        let count = |chosen: &dyn Fn(&str, Fault) -> bool| {
            let all = verdicts.iter().filter(|((operator, case), _)| chosen(operator, case.fault));
            [Verdict::Passed, Verdict::Failed, Verdict::NeverFired]
                .map(|verdict| all.clone().filter(|(_, it)| **it == verdict).count())
        };
        let mut table = format!("{:30}  passed  failed  never fired\n", "");
        let mut row = |operator: &str, fault: &str, [passed, failed, missed]: [usize; 3]| {
            writeln!(table, "{operator:18}{fault:12}{passed:8}{failed:8}{missed:13}").unwrap();
        };
        for operator in BTreeSet::from_iter(verdicts.keys().map(|key| key.0)) {
            for fault in Fault::ALL {
                row(operator, &fault.to_string(), count(&|it, of| it == operator && of == fault));
            }
            row(operator, "all", count(&|it, _| it == operator));
        }
        row("all", "all", count(&|_, _| true));
        for ((_, case), _) in verdicts.iter().filter(|(_, it)| **it == Verdict::NeverFired) {
            writeln!(table, "never fired: {case}").unwrap();
        }
        let writes = BTreeSet::from_iter(verdicts.keys().map(|(_, it)| (&it.scenario, &it.write)));
        let (cases, writes) = (verdicts.len(), writes.len());
        println!("{table}{cases} cases at {writes} writes; {runs} runs were made");

        assert!(failures.is_empty(), "{} runs failed:\n{}", failures.len(), failures.join("\n"));
        assert!(cases > 0, "no case was selected");
        for scenario in BTreeSet::from_iter(verdicts.keys().map(|(_, case)| &case.scenario)) {
            let own = verdicts.iter().filter(|((_, case), _)| case.scenario == *scenario);
            let missed = own.clone().filter(|(_, it)| **it == Verdict::NeverFired).count();
            let is_tolerated = missed * MISSES_TOLERATED <= own.count();
            assert!(is_tolerated, "{missed} faults of {scenario} never fired");
        }
        for fault in Fault::ALL {
            let [passed, _, missed] = count(&|_, of| of == fault);
            assert!(passed > 0 || missed == 0, "{fault} never fired at all");
        }
    }
}

fn describe(scenario: &str, problem: &str, Ran { notes, log, .. }: &Ran) -> String {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("campaign");
    fs::create_dir_all(&folder).unwrap();
    let file = folder.join(format!("{scenario}-{}.log", jiff::Timestamp::now().as_millisecond()));
    fs::write(&file, format!("{problem}\n\n{}\n{log}", notes.journal)).unwrap();
    let mut replay = String::from("lab/campaign/run");
    for case in &notes.fired {
        write!(replay, " --replay {}", shlex::try_quote(&case.to_string()).unwrap()).unwrap();
    }
    if notes.fired.is_empty() {
        write!(replay, " --scenario {scenario} --sample").unwrap();
    }
    format!("FAILED {scenario}: {problem}\n  log: {}\n  replay: {replay}\n", file.display())
}

#[test]
#[should_panic(expected = "2 faults of small never fired")]
fn a_large_scenario_does_not_excuse_a_small_one_whose_faults_never_fire() {
    let case = |scenario: &str, number: usize| {
        format!("{scenario} create kill-after cloud POST ports #{number}").parse().unwrap()
    };
    let passed_earlier: BTreeSet<Case> = (1..100).map(|number| case("large", number)).collect();
    let report = Report { passed_earlier: passed_earlier.clone(), ..Report::default() };
    for case in passed_earlier.into_iter().chain([case("small", 1), case("small", 2)]) {
        report.enter("openstack", &case);
    }
    report.conclude();
}

#[test]
fn only_the_same_build_resumes_a_campaign() {
    let dir = plimsoll_lab::ScratchDir::new().unwrap();
    let ledger = dir.path().join("passed.txt");
    let case: Case = "a create kill-after cloud POST ports #1".parse().unwrap();
    let first = Report::resuming(&ledger, "one");
    assert!(first.enter("openstack", &case));
    let notes = super::saboteur::Notes { fired: vec![case.clone()], ..Default::default() };
    first.record("openstack", "a", &Ran { verdict: Ok(Vec::new()), notes, log: String::new() });
    assert!(!Report::resuming(&ledger, "one").enter("openstack", &case));
    assert!(std::panic::catch_unwind(|| Report::resuming(&ledger, "two")).is_err());
}

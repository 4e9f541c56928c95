//! What Plimsoll promises, and whether the figures bear it out.

use serde::Serialize;

use super::Measure::{
    self, Anonymous, Calls, Cpu, KubernetesWrites, Logins, Resident, Time, Writes,
};
use super::{Cloud, Report, Row, Step};
use crate::options::{FURTHER_MACHINES, UNRELATED, WORKERS};

const MACHINES: usize = WORKERS as usize + FURTHER_MACHINES;
const MOST_BINARY_MB: u64 = 30;

#[derive(Clone, Copy)]
enum Rule {
    AtMost(Measure, f64),
    /// At most CAPO's figure divided by this.
    Share(Measure, u8),
    /// A share that is promised only for the simulator's latencies.
    SimulatedShare(Measure, u8),
    /// At most ten times the figure of a tenth of the size.
    Linear(Measure),
    /// At most this much anonymous memory more than when idle.
    AboveIdle(f64),
}

use Rule::{AboveIdle, AtMost, Linear, Share, SimulatedShare};

/// Calls that are saved by polling more slowly do not count.
const NO_LATER: Rule = Share(Time, 1);
const LINEAR: &[Rule] = &[Linear(Time), Linear(Resident), Linear(Calls)];
const NO_WRITE: [Rule; 2] = [AtMost(Writes, 0.0), AtMost(KubernetesWrites, 0.0)];
const FLEET_MEMORY: &[Rule] = &[AtMost(Resident, 150.0)];
/// A fiftieth of what the unrelated objects hold.
const ALMOST_NOTHING: &[Rule] = &[AboveIdle(2.0)];

/// The rules of one line hold or fail together.
const TARGETS: &[(Step, usize, &[Rule])] = &[
    (Step::CreateCluster, 1, &[AtMost(Calls, 35.0), NO_LATER]),
    (Step::CreateBalancedCluster, 1, &[AtMost(Calls, 55.0), NO_LATER]),
    (Step::CreateWorkers, WORKERS as usize, &[AtMost(Calls, 110.0), NO_LATER]),
    (Step::CreateWorkers, WORKERS as usize, &[Share(Cpu, 5)]),
    (Step::DeleteWorkers, WORKERS as usize, &[AtMost(Calls, 90.0), NO_LATER]),
    (Step::CreateClusterAndWorkers, WORKERS as usize, &[SimulatedShare(Time, 2)]),
    (Step::Build, MACHINES, &[Share(Resident, 3)]),
    (Step::Build, MACHINES, &[Share(Anonymous, 2)]),
    (Step::Restart, MACHINES, &[AtMost(Calls, 25.0), AtMost(Logins, 1.0), NO_LATER]),
    (Step::Settled, MACHINES, &[AtMost(Calls, 45.0), NO_WRITE[0], NO_WRITE[1]]),
    (Step::LostServer, MACHINES, &[AtMost(Time, 60.0)]),
    (Step::Idle, 1, &[AtMost(Resident, 30.0)]),
    (Step::UnrelatedArrive, UNRELATED, ALMOST_NOTHING),
    (Step::UnrelatedRestart, UNRELATED, ALMOST_NOTHING),
    (Step::OpenstackFleet, 5000, FLEET_MEMORY),
    (Step::OpenstackFleet, 5000, LINEAR),
    (Step::OpenstackFleetRestart, 5000, FLEET_MEMORY),
    (Step::AzureFleet, 500, LINEAR),
    (Step::ModulesFleet, 1000, LINEAR),
];

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Verdict {
    Holds,
    Unmeasured,
    Missed,
}

impl Verdict {
    fn of(holds: bool) -> Self {
        if holds { Self::Holds } else { Self::Missed }
    }
}

#[derive(Debug, Serialize)]
pub(super) struct Judgement {
    pub work: String,
    pub verdict: Verdict,
    pub findings: Vec<String>,
}

impl Judgement {
    fn unmeasured(work: String) -> Self {
        Self { work, verdict: Verdict::Unmeasured, findings: Vec::new() }
    }
}

impl Report {
    /// One for each target and each cloud on which it was measured.
    pub(super) fn judgements(&self) -> Vec<Judgement> {
        let mut judgements = Vec::new();
        for &(step, size, rules) in TARGETS {
            let any_cloud = !rules.iter().any(|rule| matches!(rule, SimulatedShare(..)));
            let rows = self.rows_of(step, size);
            let rows = Vec::from_iter(rows.filter(|it| any_cloud || it.case.cloud != Cloud::Real));
            judgements.extend(rows.is_empty().then(|| Judgement::unmeasured(step.title(size))));
            for row in rows {
                let (verdicts, findings): (Vec<_>, _) =
                    rules.iter().map(|rule| self.check(*rule, row)).unzip();
                let verdict = verdicts.into_iter().max().unwrap_or(Verdict::Unmeasured);
                judgements.push(Judgement { work: row.case.to_string(), verdict, findings });
            }
        }
        judgements.dedup_by(|a, b| a.work == b.work && a.findings.is_empty());

        let mut binary = Judgement::unmeasured("The binary".into());
        if let Some(bytes) = self.binary_bytes {
            binary.verdict = Verdict::of(bytes <= MOST_BINARY_MB * 1_000_000);
            binary.findings.push(format!("{:.1} MB, at most {MOST_BINARY_MB}", bytes as f64 / 1e6));
        }
        judgements.push(binary);
        judgements
    }

    fn check(&self, rule: Rule, row: &Row) -> (Verdict, String) {
        let ours = |step, size, it: Measure| it.of(&self.rows_of(step, size).next()?.plimsoll);
        let (measure, limit, basis) = match rule {
            AtMost(measure, limit) => (measure, Some(limit), String::new()),
            Share(measure, parts) | SimulatedShare(measure, parts) => {
                let theirs = row.capo.as_ref().and_then(|capo| measure.of(capo));
                let share = if parts == 1 { String::new() } else { format!("1/{parts} of ") };
                (measure, theirs.map(|it| it / f64::from(parts)), format!(" ({share}CAPO's)"))
            }
            Linear(measure) => {
                let tenth = ours(row.case.step, row.case.size / 10, measure);
                (measure, tenth.map(|it| it * 10.0), " (10 times a tenth's)".into())
            }
            AboveIdle(more) => {
                let idle = ours(Step::Idle, 1, Anonymous);
                (Anonymous, idle.map(|it| it + more), format!(" (idle + {more} MiB)"))
            }
        };
        let figure = measure.of(&row.plimsoll);
        let verdict =
            figure.zip(limit).map_or(Verdict::Unmeasured, |(it, most)| Verdict::of(it <= most));
        let [figure, limit] =
            [figure, limit].map(|it| it.map_or("?".into(), |it| measure.show(it)));
        (verdict, format!("{} {figure}, at most {limit}{basis}", measure.key()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::{Case, Contender, Figures};

    fn figures(calls: u32, seconds: f64) -> Figures {
        let mut figures = Figures { seconds: Some(seconds), ..Figures::default() };
        figures.calls.all = calls;
        figures
    }

    fn record(report: &mut Report, step: Step, size: usize, who: Contender, figures: Figures) {
        report.record(Case { step, size, cloud: Cloud::Simulated }, who, figures);
    }

    fn verdict(report: &Report, work: &str) -> Verdict {
        report.judgements().iter().find(|it| it.work.starts_with(work)).unwrap().verdict
    }

    #[test]
    fn a_call_target_counts_only_if_we_are_ready_no_later_than_capo() {
        for (calls, capos_seconds, expected) in [
            (35, Some(2.0), Verdict::Holds),
            (35, Some(1.9), Verdict::Missed),
            (36, Some(9.0), Verdict::Missed),
            (35, None, Verdict::Unmeasured),
            (36, None, Verdict::Missed),
        ] {
            let mut report = Report::default();
            record(&mut report, Step::CreateCluster, 1, Contender::Plimsoll, figures(calls, 2.0));
            if let Some(seconds) = capos_seconds {
                record(&mut report, Step::CreateCluster, 1, Contender::Capo, figures(71, seconds));
            }
            assert_eq!(verdict(&report, "Create a cluster"), expected, "{calls} {capos_seconds:?}");
            assert_eq!(report.misses_a_target(), expected == Verdict::Missed);
        }
    }

    #[test]
    fn a_new_figure_is_never_compared_with_capos_from_an_earlier_run() {
        let mut report = Report::default();
        for contender in [Contender::Plimsoll, Contender::Capo] {
            record(&mut report, Step::CreateCluster, 1, contender, figures(30, 2.0));
        }
        let mut report: Report = serde_json::from_value(report.to_json()).unwrap();
        assert_eq!(report.to_json()["rows"][0]["ratios"]["calls"], 1.0);
        record(&mut report, Step::CreateCluster, 1, Contender::Plimsoll, figures(30, 2.0));
        assert_eq!(verdict(&report, "Create a cluster"), Verdict::Unmeasured);
    }

    #[test]
    fn growth_is_judged_against_a_tenth_of_the_size() {
        let (mut report, work) = (Report::default(), "Create a fleet of 500 Azure");
        record(&mut report, Step::AzureFleet, 500, Contender::Plimsoll, figures(1000, 50.0));
        assert_eq!(verdict(&report, work), Verdict::Unmeasured);
        for (calls, expected) in [(100, Verdict::Holds), (99, Verdict::Missed)] {
            record(&mut report, Step::AzureFleet, 50, Contender::Plimsoll, figures(calls, 5.0));
            assert_eq!(verdict(&report, work), expected);
        }
    }

    #[test]
    fn smaller_work_than_a_target_names_proves_nothing() {
        let mut report = Report::default();
        record(&mut report, Step::Settled, 5, Contender::Plimsoll, figures(1, 1.0));
        assert!(report.judgements().iter().all(|it| it.verdict == Verdict::Unmeasured));
    }
}

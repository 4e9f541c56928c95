//! A case is one fault at one write. Its text is how it is printed, recorded and asked for.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    #[default]
    Create,
    Change,
    Delete,
}

impl Phase {
    pub(super) const ALL: [Self; 3] = [Self::Create, Self::Change, Self::Delete];
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fault {
    KillBefore,
    KillAfter,
    LoseReply,
    /// This status, and the write is not made.
    Answer(u16),
    StaleWatch,
    StaleList,
    /// A kill after the write, and the next process finds no status.
    WipeStatus,
}

impl Fault {
    pub(super) const ALL: [Self; 10] = [
        Self::KillBefore,
        Self::KillAfter,
        Self::LoseReply,
        Self::Answer(409),
        Self::Answer(429),
        Self::Answer(500),
        Self::Answer(503),
        Self::StaleWatch,
        Self::StaleList,
        Self::WipeStatus,
    ];
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::KillBefore => "kill-before",
            Self::KillAfter => "kill-after",
            Self::LoseReply => "lose-reply",
            Self::Answer(status) => return f.pad(&format!("answer-{status}")),
            Self::StaleWatch => "stale-watch",
            Self::StaleList => "stale-list",
            Self::WipeStatus => "wipe-status",
        })
    }
}

/// A write by what it is, since its place among all writes differs from run to run.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Write {
    pub phase: Phase,
    /// Such as `cloud POST networks/demo` or `kube PATCH openstackclusters/demo/status`.
    pub name: String,
    /// Which of the phase's successful writes of that name it is, from 1.
    pub occurrence: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Case {
    pub scenario: String,
    pub write: Write,
    pub fault: Fault,
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { scenario, write: Write { phase, name, occurrence }, fault } = self;
        write!(f, "{scenario} {phase} {fault} {name} #{occurrence}")
    }
}

impl FromStr for Case {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = || {
            let (text, occurrence) = text.rsplit_once(" #")?;
            let [scenario, phase, fault, name] = text.splitn(4, ' ').collect::<Vec<_>>()[..] else {
                return None;
            };
            let phase = Phase::ALL.into_iter().find(|it| it.to_string() == phase)?;
            let fault = Fault::ALL.into_iter().find(|it| it.to_string() == fault)?;
            let write = Write { phase, name: name.into(), occurrence: occurrence.parse().ok()? };
            Some(Self { scenario: scenario.into(), write, fault })
        };
        parse().context("expected SCENARIO PHASE FAULT WRITE #OCCURRENCE")
    }
}

/// Deals cases into as few runs as `density` faults in each phase allow.
///
/// Cases are dealt in the order of their writes, so those of one run lie evenly far apart, and
/// never at the same write.
pub(super) fn deal(cases: &[Case], density: usize, random: &mut fastrand::Rng) -> Vec<Vec<Case>> {
    let mut phases = BTreeMap::<_, Vec<Vec<Case>>>::new();
    for at_one_write in cases.chunk_by(|one, next| one.write == next.write) {
        let mut hand = at_one_write.to_vec();
        random.shuffle(&mut hand);
        phases.entry(hand[0].write.phase).or_default().push(hand);
    }
    let for_density = phases.values().map(|hands| hands.concat().len().div_ceil(density));
    let count = for_density.chain(phases.values().flatten().map(Vec::len)).max().unwrap_or(0);
    let mut runs = vec![Vec::new(); count];
    for (index, case) in phases.into_values().flatten().flatten().enumerate() {
        runs[index % count].push(case);
    }
    runs
}

#[test]
fn each_case_is_dealt_once_within_the_density_and_reads_back_from_its_text() {
    let mut cases = Vec::new();
    for (phase, count) in Phase::ALL.into_iter().zip([7, 1, 4]) {
        for occurrence in 1..=count {
            let write = Write { phase, name: "cloud POST ports/a #b".into(), occurrence };
            let case = |fault| Case { scenario: "demo".into(), write: write.clone(), fault };
            cases.extend(Fault::ALL.map(case));
        }
    }
    assert!(cases.iter().all(|case| case.to_string().parse::<Case>().unwrap() == *case));
    for (density, count) in [(1, 70), (3, 24), (50, 10)] {
        let runs = deal(&cases, density, &mut fastrand::Rng::with_seed(1));
        assert_eq!(runs.len(), count);
        for run in &runs {
            let in_phase = |phase| run.iter().filter(|it| it.write.phase == phase).count();
            assert!(Phase::ALL.into_iter().all(|phase| in_phase(phase) <= density));
            assert!(run.windows(2).all(|pair| pair[0].write < pair[1].write));
        }
        let mut dealt = runs.concat();
        dealt.sort();
        assert_eq!(dealt, cases);
    }
}

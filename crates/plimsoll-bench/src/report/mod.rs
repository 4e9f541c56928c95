//! The figures of a run, and what follows from them.

mod chart;
mod figures;
mod table;
mod targets;

use std::fs;

use anyhow::{Result, ensure};
use plimsoll_lab::registry::digest;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

pub(crate) use figures::{Case, Cloud, Contender, Figures, Measure, Step};
use targets::Verdict;

/// Everything that was measured. It displays as a table.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    hardware: String,
    /// The digest of the binary that was measured.
    build: Option<String>,
    binary_bytes: Option<u64>,
    capo_binary_bytes: Option<u64>,
    rows: Vec<Row>,
}

/// Both contenders' figures are from one run.
#[derive(Debug, Serialize, Deserialize)]
struct Row {
    #[serde(flatten)]
    case: Case,
    plimsoll: Figures,
    capo: Option<Figures>,
}

impl Row {
    /// Plimsoll's figure as a share of CAPO's.
    fn ratio(&self, measure: Measure) -> Option<f64> {
        let theirs = measure.of(self.capo.as_ref()?).filter(|theirs| *theirs > 0.0)?;
        Some(measure.of(&self.plimsoll)? / theirs)
    }
}

impl Default for Report {
    fn default() -> Self {
        Self {
            hardware: hardware(),
            build: None,
            binary_bytes: None,
            capo_binary_bytes: None,
            rows: Vec::new(),
        }
    }
}

impl Report {
    /// Plimsoll's figures come first, and replace the whole of an earlier run's row.
    pub(crate) fn record(&mut self, case: Case, contender: Contender, figures: Figures) {
        eprintln!("measured {}: {case}", contender.name());
        match (contender, self.rows.binary_search_by_key(&case, |row| row.case)) {
            (Contender::Plimsoll, Ok(at)) => {
                self.rows[at] = Row { case, plimsoll: figures, capo: None };
            }
            (Contender::Plimsoll, Err(at)) => {
                self.rows.insert(at, Row { case, plimsoll: figures, capo: None });
            }
            (Contender::Capo, Ok(at)) => self.rows[at].capo = Some(figures),
            (Contender::Capo, Err(_)) => {}
        }
    }

    pub(crate) fn record_binary(&mut self, contender: Contender, bytes: u64) {
        match contender {
            Contender::Plimsoll => self.binary_bytes = Some(bytes),
            Contender::Capo => self.capo_binary_bytes = Some(bytes),
        }
    }

    /// A verdict is on one build, so an earlier report takes no figures of another.
    pub(crate) fn dedicate_to(&mut self, binary: &[u8]) -> Result<()> {
        let build = digest(binary);
        let earlier = self.build.get_or_insert_with(|| build.clone());
        ensure!(*earlier == build, "the report to add to is of another build of Plimsoll");
        Ok(())
    }

    pub(crate) fn is_from_this_hardware(&self) -> bool {
        self.hardware == hardware()
    }

    /// Whether any target was measured not to hold.
    pub fn misses_a_target(&self) -> bool {
        self.judgements().iter().any(|judgement| judgement.verdict == Verdict::Missed)
    }

    /// The figures, with their ratios and the verdict on each target.
    pub fn to_json(&self) -> Value {
        let mut all = json!(self);
        for (at, row) in self.rows.iter().enumerate() {
            let ratio = |it: Measure| Some((it.key().into(), row.ratio(it)?.into()));
            all["rows"][at]["ratios"] =
                Map::from_iter(Measure::ALL.map(ratio).into_iter().flatten()).into();
        }
        all["targets"] = json!(self.judgements());
        all
    }

    fn rows_of(&self, step: Step, size: usize) -> impl Iterator<Item = &Row> {
        self.rows.iter().filter(move |row| row.case.step == step && row.case.size == size)
    }
}

fn hardware() -> String {
    let field = |file, name| {
        let text = fs::read_to_string(file).unwrap_or_default();
        let line = text.lines().find(|line| line.starts_with(name))?;
        Some(line.split_once(':')?.1.trim().to_owned())
    };
    let model =
        field("/proc/cpuinfo", "model name").unwrap_or_else(|| std::env::consts::ARCH.into());
    let kib = field("/proc/meminfo", "MemTotal").and_then(|it| it.split(' ').next()?.parse().ok());
    let cores = std::thread::available_parallelism().map_or(0, usize::from);
    format!("{cores} cores of {model}, {} GiB", kib.unwrap_or(0_u64) >> 20)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_report_that_was_read_takes_only_figures_of_its_own_build() {
        let mut report = Report::default();
        report.dedicate_to(b"one").unwrap();
        let mut report: Report = serde_json::from_value(report.to_json()).unwrap();
        assert!(report.dedicate_to(b"two").unwrap_err().to_string().contains("another build"));
        report.dedicate_to(b"one").unwrap();
    }
}

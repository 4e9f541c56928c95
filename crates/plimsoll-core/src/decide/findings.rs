//! A pass's steps, gathered by part.

use crate::condition::{self, Condition};
use crate::{Failure, Outcome, Part, Pass, Wait, Why};

pub(super) struct Finding<'a> {
    pub part: Part,
    /// Permanent failures and losses.
    pub faults: Vec<&'a Why>,
    pub blips: Vec<&'a Why>,
    pub waits: Vec<&'a Wait>,
    pub blocked: bool,
}

impl Finding<'_> {
    fn new(part: Part) -> Self {
        Self { part, faults: Vec::new(), blips: Vec::new(), waits: Vec::new(), blocked: false }
    }

    fn is_quiet(&self) -> bool {
        self.faults.is_empty() && self.blips.is_empty() && self.waits.is_empty()
    }

    pub(super) fn is_done(&self) -> bool {
        self.is_quiet() && !self.blocked
    }

    /// It was held up by another part.
    pub(super) fn was_skipped(&self) -> bool {
        self.is_quiet() && self.blocked
    }

    /// The pass learnt nothing that replaces what was last said of the part.
    pub(super) fn is_unexamined(&self) -> bool {
        self.was_skipped() || (!self.blips.is_empty() && self.faults.is_empty())
    }
}

pub(super) fn gather<'a>(
    known: &[Part],
    previous: &[Condition],
    pass: &'a Pass,
) -> Vec<Finding<'a>> {
    let mut findings: Vec<Finding<'a>> = Vec::new();
    for (part, outcome) in &pass.steps {
        if !findings.iter().any(|finding| finding.part.label == part.label) {
            findings.push(Finding::new(*part));
        }
        for finding in findings.iter_mut().filter(|finding| finding.part.label == part.label) {
            finding.part.condition = finding.part.condition.or(part.condition);
            match outcome {
                Outcome::Done => {}
                Outcome::Blocked => finding.blocked = true,
                Outcome::Waiting(wait) => finding.waits.push(wait),
                Outcome::Failed(Failure::Transient(why)) => finding.blips.push(why),
                Outcome::Failed(failure) => finding.faults.push(failure.why()),
            }
        }
    }
    if pass.cut_short {
        for part in known {
            if !findings.iter().any(|finding| finding.part.label == part.label) {
                // Parts that take turns may share a condition, which must appear only once.
                let condition = part.condition.filter(|kind| {
                    condition::find(previous, kind).is_some()
                        && findings.iter().all(|other| other.part.condition != Some(kind))
                });
                findings
                    .push(Finding { blocked: true, ..Finding::new(Part { condition, ..*part }) });
            }
        }
    }
    findings
}

pub(super) fn of<'f, 'a>(findings: &'f [Finding<'a>], label: &str) -> Option<&'f Finding<'a>> {
    findings.iter().find(|finding| finding.part.label == label)
}

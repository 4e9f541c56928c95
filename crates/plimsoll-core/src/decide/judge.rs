//! Each condition's answer, from one pass's findings.

use jiff::Timestamp;

use super::causes::{self, Cause};
use super::findings::{self, Finding};
use super::{Memory, Rules};
use crate::condition::{
    self, Condition, DEGRADED, DELETING, PAUSED, PROGRESSING, READY, RETRYING, Truth,
};
use crate::{Impact, Intent, Part, Pass, Wait, Why};

/// A condition before it is given its type and times.
pub(super) enum Answer {
    New {
        status: Truth,
        reason: String,
        message: String,
        since: Option<Timestamp>,
    },
    /// The previous condition, unchanged down to its observed generation.
    Held(Condition),
}

impl Answer {
    pub(super) fn plain(status: Truth, reason: &str) -> Self {
        Self::saying(status, reason, String::new())
    }

    fn saying(status: Truth, reason: &str, message: String) -> Self {
        Self::New { status, reason: reason.into(), message, since: None }
    }

    fn because(status: Truth, causes: &[Cause]) -> Option<Self> {
        Some(Self::saying(status, &causes.first()?.reason, causes::message(causes)))
    }

    /// True if there is a cause, and otherwise False for `reason`.
    fn alarm(causes: &[Cause], reason: &str) -> Self {
        Self::because(Truth::True, causes).unwrap_or_else(|| Self::plain(Truth::False, reason))
    }

    pub(super) fn stamp(
        self,
        kind: &str,
        previous: &[Condition],
        generation: i64,
        now: Timestamp,
    ) -> Condition {
        match self {
            Self::Held(condition) => condition,
            Self::New { status, reason, message, since } => {
                let unchanged = condition::find(previous, kind).filter(|it| it.status == status);
                let time = since.or(unchanged.map(|it| it.last_transition_time)).unwrap_or(now);
                Condition {
                    kind: kind.into(),
                    status,
                    reason,
                    message,
                    // Kubernetes stores whole seconds, and what is read back must compare equal.
                    last_transition_time: Timestamp::from_second(time.as_second()).unwrap_or(time),
                    observed_generation: Some(generation),
                }
            }
        }
    }
}

pub(super) struct Judge<'a> {
    pub rules: &'a Rules,
    pub previous: &'a [Condition],
    pub pass: &'a Pass,
    pub findings: &'a [Finding<'a>],
    pub memory: &'a Memory,
    pub now: Timestamp,
}

impl Judge<'_> {
    pub(super) fn answers(&self) -> Vec<(&'static str, Answer)> {
        let deleting = self.pass.intent == Intent::Delete;
        let mut answers = if deleting {
            vec![(DELETING, self.deletion(Truth::True)), (READY, self.deletion(Truth::False))]
        } else {
            vec![(READY, self.ready())]
        };
        answers.extend([
            (PROGRESSING, self.progressing()),
            (RETRYING, self.retrying()),
            (DEGRADED, self.degraded()),
            (PAUSED, Answer::plain(Truth::False, "NotPaused")),
        ]);
        for finding in self.findings.iter().filter(|it| !deleting || !it.faults.is_empty()) {
            answers.extend(finding.part.condition.map(|kind| (kind, self.part(kind, finding))));
        }
        answers
    }

    pub(super) fn is_complete(&self) -> bool {
        self.pass.intent == Intent::Apply
            && !self.pass.cut_short
            && self.essentials().all(Finding::is_done)
    }

    fn essentials(&self) -> impl Iterator<Item = &Finding<'_>> {
        self.findings.iter().filter(|finding| !finding.part.optional)
    }

    fn waits(&self) -> impl Iterator<Item = (Part, &Wait)> {
        self.findings.iter().flat_map(|it| it.waits.iter().map(|wait| (it.part, *wait)))
    }

    /// What a summary said last time of the parts that this pass could not examine.
    fn carried(&self, kind: &str) -> Vec<Cause> {
        let mut causes = causes::read(self.previous, kind);
        causes.retain_mut(|cause| {
            let finding = findings::of(self.findings, &cause.label);
            // The part's own condition remembers the reason of a line that was not the first.
            let own = finding.and_then(|it| condition::find(self.previous, it.part.condition?));
            if let Some(own) = own.filter(|own| own.message == cause.text) {
                cause.reason.clone_from(&own.reason);
            }
            finding.is_some_and(Finding::is_unexamined)
        });
        causes
    }

    fn is_past_window(&self, part: Part) -> bool {
        let window = self.memory.windows.of(part);
        window.is_some_and(|it| if part.optional { it.passed } else { it.passed_for_essentials })
    }

    /// What stands against a part now: a blip counts only once the window has passed.
    fn charges<'f>(&self, finding: &'f Finding<'_>) -> impl Iterator<Item = &'f Why> {
        let blips = if self.is_past_window(finding.part) { finding.blips.as_slice() } else { &[] };
        let waits = finding.waits.iter().map(|wait| &wait.why);
        finding.faults.iter().chain(blips).copied().chain(waits)
    }

    fn essential_charges(&self, impact: Impact) -> Vec<Cause> {
        let of = |it: &Finding<'_>| -> Vec<Cause> {
            let charges = self.charges(it).filter(|why| why.impact() == impact);
            charges.map(|why| Cause::new(it.part, why)).collect()
        };
        self.essentials().flat_map(of).collect()
    }

    fn deletion(&self, status: Truth) -> Answer {
        Answer::saying(status, "Deleting", causes::message(&all_causes(self.findings.iter())))
    }

    fn all_well(&self) -> Answer {
        let homeless = self.pass.notes.iter().filter(|(part, _)| part.condition.is_none());
        let notes = homeless.map(|(part, remark)| Cause::new(*part, &Why::new("Ready", remark)));
        Answer::saying(Truth::True, "Ready", causes::message(&notes.collect::<Vec<_>>()))
    }

    fn ready(&self) -> Answer {
        if self.is_complete() {
            return self.all_well();
        }
        let unexplained = |status| Answer::saying(status, "NotExamined", "not examined yet".into());
        let mut carried = self.carried(READY);
        if !self.pass.provisioned {
            let mut causes = all_causes(self.essentials());
            carried.retain(|old| causes.iter().all(|new| new.label != old.label));
            // What a True condition says are remarks, not causes.
            if !condition::is_true(self.previous, READY) {
                causes.extend(carried);
            }
            return Answer::because(Truth::False, &causes).unwrap_or(unexplained(Truth::False));
        }

        let (broken, unseen) =
            (self.essential_charges(Impact::Broken), self.essential_charges(Impact::Unseen));
        let status = if broken.is_empty() { Truth::Unknown } else { Truth::False };
        if let Some(answer) = Answer::because(status, &[broken, unseen].concat()) {
            return answer;
        }
        if !self.pass.cut_short && !self.essentials().any(Finding::is_unexamined) {
            return self.all_well();
        }
        match condition::find(self.previous, READY) {
            Some(old) if old.status == Truth::True => Answer::Held(old.clone()),
            Some(old) if !carried.is_empty() => {
                let (reason, message) = (carried[0].reason.clone(), causes::message(&carried));
                Answer::Held(Condition { reason, message, ..old.clone() })
            }
            _ => Answer::because(Truth::Unknown, &all_causes(self.essentials()))
                .unwrap_or(unexplained(Truth::Unknown)),
        }
    }

    fn progressing(&self) -> Answer {
        let mut causes: Vec<_> = self.waits().map(|(part, it)| Cause::new(part, &it.why)).collect();
        let mut carried = self.carried(PROGRESSING);
        carried.retain(|old| causes.iter().all(|new| new.label != old.label));
        causes.extend(carried);
        Answer::alarm(&causes, "NotProgressing")
    }

    fn retrying(&self) -> Answer {
        let windows = || self.memory.windows.all();
        let causes: Vec<_> = windows().flat_map(|window| window.causes.clone()).collect();
        let mut answer = Answer::alarm(&causes, "NotRetrying");
        if let Answer::New { since, .. } = &mut answer {
            *since = windows().map(|window| window.opened).min();
        }
        answer
    }

    fn degraded(&self) -> Answer {
        let mut causes = Vec::new();
        for finding in self.findings {
            causes.extend(finding.faults.iter().map(|why| Cause::new(finding.part, why)));
        }
        // Transient causes are the window's to keep or drop.
        let transient = causes::read(self.previous, RETRYING);
        causes.extend(self.carried(DEGRADED).into_iter().filter(|it| !it.is_among(&transient)));
        for window in self.memory.windows.all().filter(|window| window.passed) {
            causes.extend_from_slice(&window.causes);
        }
        let reported = causes::read(self.previous, DEGRADED);
        causes.extend(
            self.waits().filter_map(|it| self.memory.waits.overdue(it, &reported, self.now)),
        );
        Answer::because(Truth::True, &causes).unwrap_or_else(|| {
            Answer::saying(Truth::False, "NotDegraded", self.rules.remark.clone())
        })
    }

    fn part(&self, kind: &str, finding: &Finding<'_>) -> Answer {
        let part = finding.part;
        let old = condition::find(self.previous, kind);
        let was = |status| old.filter(|old| old.status == status).cloned().map(Answer::Held);
        let against = |whys: &[&Why]| {
            let refused = part.grants_access && !finding.faults.is_empty();
            let seen = refused || whys.iter().any(|why| why.impact() != Impact::Unseen);
            let mut messages: Vec<_> = whys.iter().map(|why| why.message()).collect();
            messages.dedup();
            let status = if seen { Truth::False } else { Truth::Unknown };
            Some(Answer::saying(status, whys.first()?.reason(), messages.join("; ")))
        };

        if finding.is_done() {
            let notes = self.pass.notes.iter().filter(|(about, _)| about.label == part.label);
            let notes: Vec<_> = notes.map(|(_, remark)| remark.as_str()).collect();
            return Answer::saying(Truth::True, "Ready", notes.join("; "));
        }
        let charges: Vec<_> = self.charges(finding).collect();
        let only_changing = finding.faults.is_empty()
            && (finding.blips.is_empty() || !self.is_past_window(part))
            && charges.iter().all(|why| why.impact() == Impact::Serving);
        let blindness = self.essential_charges(Impact::Unseen).into_iter().next();
        let blindness = blindness.filter(|_| finding.was_skipped());
        // A predecessor's complaint may be long out of date, and no summary of ours explains it.
        let is_inherited = condition::find(self.previous, RETRYING).is_none();
        was(Truth::True)
            .filter(|_| only_changing && blindness.is_none())
            .or_else(|| against(&charges))
            .or_else(|| was(Truth::False).filter(|_| !is_inherited))
            .or_else(|| against(&finding.blips))
            .unwrap_or_else(|| match blindness {
                Some(cause) => Answer::saying(Truth::Unknown, &cause.reason, cause.text),
                None => {
                    Answer::saying(Truth::Unknown, "Blocked", "waits for an earlier step".into())
                }
            })
    }
}

/// Failures before waits, so that the reason is the one that needs attention.
fn all_causes<'a>(findings: impl Iterator<Item = &'a Finding<'a>>) -> Vec<Cause> {
    let (mut faults, mut blips, mut waits) = (Vec::new(), Vec::new(), Vec::new());
    for finding in findings {
        faults.extend(finding.faults.iter().map(|why| Cause::new(finding.part, why)));
        blips.extend(finding.blips.iter().map(|why| Cause::new(finding.part, why)));
        waits.extend(finding.waits.iter().map(|wait| Cause::new(finding.part, &wait.why)));
    }
    [faults, blips, waits].concat()
}

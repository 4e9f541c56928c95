//! How long each wait has lasted.
//!
//! This lives in memory, so a restart can put a deadline off, but never brings one forward.

use std::time::Duration;

use jiff::Timestamp;

use super::causes::Cause;
use super::elapsed;
use super::findings::Finding;
use crate::{Part, Wait};

const QUICKEST_POLL: Duration = Duration::from_secs(1);
const SLOWEST_POLL: Duration = Duration::from_secs(15);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Waits(Vec<Started>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Started {
    label: &'static str,
    reason: &'static str,
    stage: u64,
    at: Timestamp,
}

impl Started {
    fn is(&self, wait: &Wait) -> bool {
        self.reason == wait.why.reason() && self.stage == wait.stage
    }
}

impl Waits {
    pub(super) fn advance(&mut self, findings: &[Finding<'_>], now: Timestamp) {
        self.0.retain(|started| {
            super::findings::of(findings, started.label).is_some_and(|finding| {
                finding.is_unexamined() || finding.waits.iter().any(|wait| started.is(wait))
            })
        });
        for finding in findings {
            for wait in &finding.waits {
                if self.started(finding.part, wait).is_none() {
                    let (label, reason) = (finding.part.label, wait.why.reason());
                    self.0.push(Started { label, reason, stage: wait.stage, at: now });
                }
            }
        }
    }

    fn started(&self, part: Part, wait: &Wait) -> Option<Timestamp> {
        let same = |it: &&Started| it.label == part.label && it.is(wait);
        self.0.iter().find(same).map(|started| started.at)
    }

    fn lasted(&self, part: Part, wait: &Wait, now: Timestamp) -> Duration {
        elapsed(self.started(part, wait).unwrap_or(now), now)
    }

    /// The cause to degrade with, if the wait is past its deadline or was `reported` to be.
    pub(super) fn overdue(
        &self,
        (part, wait): (Part, &Wait),
        reported: &[Cause],
        now: Timestamp,
    ) -> Option<Cause> {
        let cause = Cause {
            label: part.label.into(),
            text: format!("{}{}", wait.why.message(), crate::condition::OVERDUE),
            reason: "WaitOverdue".into(),
        };
        (self.lasted(part, wait, now) >= wait.deadline || cause.is_among(reported)).then_some(cause)
    }

    /// Polling at an eighth of the time waited adds at most an eighth to it.
    pub(super) fn next_look(&self, part: Part, wait: &Wait, now: Timestamp) -> Option<Duration> {
        let lasted = self.lasted(part, wait, now);
        let poll = wait.polled.then(|| (lasted / 8).clamp(QUICKEST_POLL, SLOWEST_POLL));
        let deadline = wait.deadline.checked_sub(lasted).filter(|left| !left.is_zero());
        poll.into_iter().chain(deadline).min()
    }
}

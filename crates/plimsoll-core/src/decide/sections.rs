//! Parts that are also judged alone, each with a failure window and summaries of its own.

use std::time::Duration;

use jiff::Timestamp;

use super::{Memory, Rules, decide};
use crate::condition::{self, Condition, READY, SECTION_SUMMARIES};
use crate::{Part, Pass};

#[derive(Clone, Debug)]
pub(super) struct Section {
    pub prefix: &'static str,
    rules: Rules,
}

impl Section {
    pub(super) fn of(part: Part, window: Duration, resync: Duration) -> Option<Self> {
        let prefix = part.section?;
        let rules = Rules { remark: String::new(), ..Rules::new(&[alone(part)], window, resync) };
        Some(Self { prefix, rules })
    }

    pub(super) fn owns(&self, kind: &str) -> bool {
        kind.strip_prefix(self.prefix).is_some_and(|rest| SECTION_SUMMARIES.contains(&rest))
    }

    /// The section's summaries, and when it wants the next pass.
    pub(super) fn decide(
        &self,
        previous: &[Condition],
        memory: &mut Memory,
        whole: &Pass,
        now: Timestamp,
    ) -> (Vec<Condition>, Duration) {
        let previous = renamed(previous, self.prefix, "");
        let judged_before = condition::find(&previous, READY).is_some();
        let mut pass = Pass::new(whole.intent, whole.generation, judged_before);
        pass.cut_short = whole.cut_short;
        for (part, outcome) in whole.steps.iter().filter(|it| it.0.section == Some(self.prefix)) {
            pass.report(alone(*part), outcome.clone());
        }
        let verdict = decide(&self.rules, &previous, std::mem::take(memory), &pass, now);
        *memory = verdict.memory;
        (renamed(&verdict.conditions, "", self.prefix), verdict.next_try)
    }
}

/// Inside its section a part is all there is, so it is never optional.
fn alone(part: Part) -> Part {
    Part::new(part.label)
}

fn renamed(conditions: &[Condition], from: &str, to: &str) -> Vec<Condition> {
    let rename = |kind| {
        let condition = condition::find(conditions, &format!("{from}{kind}"))?;
        Some(Condition { kind: format!("{to}{kind}"), ..condition.clone() })
    };
    SECTION_SUMMARIES.into_iter().filter_map(rename).collect()
}

#[cfg(test)]
mod tests;

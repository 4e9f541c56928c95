//! The one function that turns outcomes into status.

mod causes;
mod findings;
mod judge;
mod sections;
#[cfg(test)]
mod tests;
mod waits;
mod window;

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use crate::condition::{self, Condition, PAUSED, SUMMARIES, Truth, USUAL_WINDOW, WINDOW_REMARK};
use crate::{Intent, Part, Pass};
use findings::Finding;
use judge::{Answer, Judge};
use sections::Section;
use waits::Waits;
use window::Windows;

/// What stays the same for every object of a kind.
#[derive(Clone, Debug)]
pub struct Rules {
    parts: Vec<Part>,
    sections: Vec<Section>,
    window: Duration,
    resync: Duration,
    /// The message of `Degraded=False`.
    remark: String,
}

impl Rules {
    /// `parts` lists all that the kind can have; conditions that neither they nor the summaries
    /// name belong to others, and are kept. `window` is how long a transient failure stays quiet,
    /// and `resync` the longest time between two passes.
    pub fn new(parts: &[Part], window: Duration, resync: Duration) -> Self {
        let sections = parts.iter().filter_map(|part| Section::of(*part, window, resync));
        let sections: Vec<_> = sections.collect();
        let is_unusual = window != USUAL_WINDOW;
        let window = if sections.is_empty() { window } else { window.saturating_add(window / 4) };
        let stated = SignedDuration::try_from(window).ok().filter(|_| is_unusual);
        let remark = stated.map(|it| format!("{WINDOW_REMARK}{it:#}")).unwrap_or_default();
        Self { parts: parts.to_vec(), sections, window, resync, remark }
    }

    /// How long a transient failure stays out of `Degraded`.
    pub fn window(&self) -> Duration {
        self.window
    }

    fn tracks(&self) -> impl Iterator<Item = Option<&'static str>> {
        self.sections.iter().map(|section| Some(section.prefix)).chain([None])
    }

    fn track_of(&self, label: &str) -> Option<&'static str> {
        self.parts.iter().find(|part| part.label == label)?.section
    }

    fn is_optional(&self, label: &str) -> bool {
        self.parts.iter().any(|part| part.label == label && part.optional)
    }

    /// Whether conditions of this type are ours to set and remove.
    pub fn owns(&self, kind: &str) -> bool {
        SUMMARIES.contains(&kind)
            || self.parts.iter().any(|part| part.condition == Some(kind))
            || self.sections.iter().any(|section| section.owns(kind))
    }
}

/// What one process remembers of one object between passes. It starts as the default, and
/// losing it is safe.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Memory {
    has_read_status: bool,
    windows: Windows,
    waits: Waits,
    sections: BTreeMap<&'static str, Memory>,
}

/// The status of an object after a pass, and when to look again.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verdict {
    /// The whole new list, other controllers' conditions included.
    pub conditions: Vec<Condition>,
    /// Whether this pass found every essential part done, which sets the latch.
    pub complete: bool,
    /// The delay before the next pass, unless an input changes first.
    pub next_try: Duration,
    /// To be handed to the next call.
    pub memory: Memory,
}

/// Applies the status rules to one pass. Pure: equal arguments give an equal verdict.
pub fn decide(
    rules: &Rules,
    previous: &[Condition],
    mut memory: Memory,
    pass: &Pass,
    now: Timestamp,
) -> Verdict {
    let stamp = |kind: &str, answer: Answer| answer.stamp(kind, previous, pass.generation, now);
    if !std::mem::replace(&mut memory.has_read_status, true) {
        memory.windows = Windows::inherit(rules, previous, now);
    }
    if pass.intent == Intent::Pause {
        let paused = stamp(PAUSED, Answer::plain(Truth::True, "Paused"));
        let mut conditions = previous.to_vec();
        match conditions.iter_mut().find(|condition| condition.kind == PAUSED) {
            Some(slot) => *slot = paused,
            None => conditions.push(paused),
        }
        memory.waits = Waits::default();
        return Verdict { conditions, complete: false, next_try: rules.resync, memory };
    }

    let findings = findings::gather(&rules.parts, previous, pass);
    memory.windows.advance(rules, &findings, now);
    memory.waits.advance(&findings, now);

    let judge = Judge { rules, previous, pass, findings: &findings, memory: &memory, now };
    let ours = judge.answers().into_iter().map(|(kind, answer)| stamp(kind, answer));
    let mut conditions: Vec<Condition> = ours.collect();
    let complete = judge.is_complete();
    let mut soonest = next_look(rules, pass, &findings, &memory, now);
    for section in &rules.sections {
        let memory = memory.sections.entry(section.prefix).or_default();
        let (summaries, next_try) = section.decide(previous, memory, pass, now);
        conditions.extend(summaries);
        soonest = soonest.min(next_try);
    }
    for other in previous.iter().filter(|condition| !rules.owns(&condition.kind)) {
        if condition::find(&conditions, &other.kind).is_none() {
            conditions.push(other.clone());
        }
    }
    let pauses = findings.iter().flat_map(|it| &it.blips).filter_map(|blip| blip.delay());
    let next_try = pauses.fold(soonest, Duration::max);
    Verdict { conditions, complete, next_try, memory }
}

fn next_look(
    rules: &Rules,
    pass: &Pass,
    findings: &[Finding<'_>],
    memory: &Memory,
    now: Timestamp,
) -> Duration {
    let mut soonest = pass.fresh_for.map_or(rules.resync, |fresh| fresh.min(rules.resync));
    for finding in findings {
        let rechecks = finding.faults.iter().filter_map(|why| why.delay());
        let looks =
            finding.waits.iter().filter_map(|it| memory.waits.next_look(finding.part, it, now));
        soonest = rechecks.chain(looks).fold(soonest, Duration::min);
        if !finding.blips.is_empty() {
            let backoff = memory.windows.of(finding.part).map(|window| window.backoff(rules, now));
            soonest = soonest.min(backoff.unwrap_or(soonest));
        }
    }
    soonest
}

/// Zero if the clock went backwards.
fn elapsed(from: Timestamp, to: Timestamp) -> Duration {
    to.duration_since(from).try_into().unwrap_or_default()
}

fn after(start: Timestamp, delay: Duration) -> Timestamp {
    start.checked_add(delay).unwrap_or(Timestamp::MAX)
}

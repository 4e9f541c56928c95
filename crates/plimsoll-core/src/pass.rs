//! The record of one pass over one object: all that [`decide`](crate::decide) is told.

use std::time::Duration;

use crate::Outcome;

/// A piece of an object that users think of as one thing, such as its network.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Part {
    pub(crate) label: &'static str,
    pub(crate) condition: Option<&'static str>,
    pub(crate) optional: bool,
    pub(crate) grants_access: bool,
    pub(crate) section: Option<&'static str>,
}

impl Part {
    /// A part that shows only in the summaries, where `label` leads each of its causes.
    /// Steps with one label are one part. A label must not contain a colon.
    pub const fn new(label: &'static str) -> Self {
        Self { label, condition: None, optional: false, grants_access: false, section: None }
    }

    /// Gives the part a condition, which exists whenever a pass reports on the part.
    #[must_use]
    pub const fn with_condition(self, kind: &'static str) -> Self {
        Self { condition: Some(kind), ..self }
    }

    /// The type of its condition, if it has one.
    pub const fn condition(self) -> Option<&'static str> {
        self.condition
    }

    /// The same part, for a step that must not by itself make the condition exist.
    #[must_use]
    pub const fn without_condition(self) -> Self {
        Self { condition: None, ..self }
    }

    /// Marks a part that can degrade the object but never affects `Ready`.
    #[must_use]
    pub const fn optional(self) -> Self {
        Self { optional: true, ..self }
    }

    /// Also judges the part alone, with a failure window of its own, in the conditions
    /// `<prefix>Ready`, `<prefix>Retrying` and `<prefix>Degraded`. No two parts share a prefix.
    ///
    /// The window of an object with sections is a quarter longer than theirs and runs beside
    /// them, so a section speaks first and the two delays never add up.
    #[must_use]
    pub const fn with_section(self, prefix: &'static str) -> Self {
        Self { section: Some(prefix), ..self }
    }

    /// Marks the part that lets us look at the others. When it is refused, its own condition
    /// is False although all that it hides is Unknown.
    #[must_use]
    pub const fn granting_access(self) -> Self {
        Self { grants_access: true, ..self }
    }
}

/// What a pass sets out to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    /// Make the world match the spec.
    Apply,
    /// Remove what was made.
    Delete,
    /// Nothing: the object is paused.
    Pause,
}

/// The outcomes of one pass.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pass {
    /// What the pass set out to do.
    pub intent: Intent,
    /// The generation that it examined.
    pub generation: i64,
    /// Whether the object has been provisioned before.
    pub provisioned: bool,
    pub(crate) steps: Vec<(Part, Outcome)>,
    pub(crate) notes: Vec<(Part, String)>,
    pub(crate) cut_short: bool,
    pub(crate) fresh_for: Option<Duration>,
}

impl Pass {
    /// A pass with nothing reported yet.
    pub fn new(intent: Intent, generation: i64, provisioned: bool) -> Self {
        let (steps, notes) = (Vec::new(), Vec::new());
        Self { intent, generation, provisioned, steps, notes, cut_short: false, fresh_for: None }
    }

    /// Records how a step ended. A part with no step does not apply to the object.
    pub fn report(&mut self, part: Part, outcome: impl Into<Outcome>) {
        self.steps.push((part, outcome.into()));
    }

    /// Adds a remark to the part's condition, or to `Ready` if it has none, while that is True.
    pub fn note(&mut self, part: Part, remark: impl AsRef<str>) {
        self.notes.push((part, crate::outcome::one_line(remark.as_ref())));
    }

    /// Records that the pass stopped early, so a part with no step was skipped rather than gone.
    pub fn cut_short(&mut self) {
        self.cut_short = true;
    }

    /// Records that something the pass saw, and that no watch covers, is stale after `time`.
    pub fn fresh_for(&mut self, time: Duration) {
        self.fresh_for = Some(self.fresh_for.map_or(time, |earlier| earlier.min(time)));
    }

    /// Every step, in the order reported.
    pub fn steps(&self) -> &[(Part, Outcome)] {
        &self.steps
    }

    /// Whether every step of this part so far is done.
    pub fn is_done_with(&self, part: Part) -> bool {
        self.steps.iter().all(|(of, outcome)| of.label != part.label || *outcome == Outcome::Done)
    }

    /// Whether the pass ran to its end with every step done.
    pub fn is_done(&self) -> bool {
        !self.cut_short && self.steps.iter().all(|(_, outcome)| *outcome == Outcome::Done)
    }
}

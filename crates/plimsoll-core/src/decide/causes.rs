//! The lines of a summary's message.
//!
//! Each line is `part: cause`. That form is also how a summary remembers: when a pass could not
//! examine a part, the part's lines are carried over from the previous status.

use crate::condition::{self, Condition};
use crate::{Part, Why};

/// Keeps a message far below the apiserver's limit of 32,768 characters.
const MOST_LINES: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Cause {
    pub label: String,
    pub text: String,
    pub reason: String,
}

impl Cause {
    pub(super) fn new(part: Part, why: &Why) -> Self {
        Self { label: part.label.into(), text: why.message().into(), reason: why.reason().into() }
    }

    pub(super) fn is_among(&self, causes: &[Self]) -> bool {
        causes.iter().any(|other| other.label == self.label && other.text == self.text)
    }
}

/// The causes that a summary gave. Only the first line's reason was stored, so all share it.
pub(super) fn read(conditions: &[Condition], kind: &str) -> Vec<Cause> {
    let Some(summary) = condition::find(conditions, kind) else { return Vec::new() };
    let cause = |(label, text): (&str, &str)| Cause {
        label: label.into(),
        text: text.into(),
        reason: summary.reason.clone(),
    };
    summary.message.lines().filter_map(|line| line.split_once(": ")).map(cause).collect()
}

pub(super) fn message(causes: &[Cause]) -> String {
    let mut lines: Vec<String> = Vec::new();
    for line in causes.iter().map(|cause| format!("{}: {}", cause.label, cause.text)) {
        if lines.len() < MOST_LINES && !lines.contains(&line) {
            lines.push(line);
        }
    }
    lines.join("\n")
}

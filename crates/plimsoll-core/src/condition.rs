//! Conditions, and the summary types that every object carries.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

/// Whether the object does its job.
pub const READY: &str = "Ready";
/// Whether work is under way.
pub const PROGRESSING: &str = "Progressing";
/// Whether a transient failure is being retried. Its transition time starts the failure window.
pub const RETRYING: &str = "Retrying";
/// Whether a person is needed.
pub const DEGRADED: &str = "Degraded";
/// Present, and first, once deletion has begun.
pub const DELETING: &str = "Deleting";
/// Whether the object is being left alone.
pub const PAUSED: &str = "Paused";

/// What `Degraded` adds to the line of a wait that is past its deadline.
pub const OVERDUE: &str = " (for longer than expected)";

/// Every summary type, in the order in which they are stored.
pub const SUMMARIES: [&str; 6] = [DELETING, READY, PROGRESSING, RETRYING, DEGRADED, PAUSED];
pub(crate) const SECTION_SUMMARIES: [&str; 3] = [READY, RETRYING, DEGRADED];

/// The failure window of an object whose status names no other.
pub(crate) const USUAL_WINDOW: Duration = Duration::from_mins(2);
/// What `Degraded=False` says of any other, ahead of its length.
pub(crate) const WINDOW_REMARK: &str = "the failure window is ";

/// A condition's answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Truth {
    /// We looked, and it is so.
    True,
    /// We looked, and it is not so.
    False,
    /// We could not look.
    Unknown,
}

/// A standard Kubernetes condition.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// The question that it answers.
    #[serde(rename = "type")]
    pub kind: String,
    /// The answer.
    pub status: Truth,
    /// The first cause, as a CamelCase word.
    #[serde(default)]
    pub reason: String,
    /// The causes. A summary has one per line, as `part: cause`.
    #[serde(default)]
    pub message: String,
    /// When the answer last changed.
    pub last_transition_time: Timestamp,
    /// The generation that the answer is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
}

/// The condition of the given type.
pub fn find<'a>(conditions: &'a [Condition], kind: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.kind == kind)
}

/// Whether the condition of the given type is present and True.
pub fn is_true(conditions: &[Condition], kind: &str) -> bool {
    find(conditions, kind).is_some_and(|condition| condition.status == Truth::True)
}

/// The failure window that the message of `Degraded=False` names. It does so unless the operator
/// runs with the usual one, so that any reader can tell when a retried failure will degrade.
#[doc(hidden)]
pub fn stated_window(message: &str) -> Option<Duration> {
    message.strip_prefix(WINDOW_REMARK)?.parse::<SignedDuration>().ok()?.try_into().ok()
}

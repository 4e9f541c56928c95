//! Holds what an operator writes against the reference of conditions and reasons.

use std::sync::LazyLock;

use plimsoll_core::condition::{DEGRADED, PROGRESSING, READY, RETRYING};

use super::{Version, is_by_another};
use crate::program::plimsoll;

static PAGE: LazyLock<String> =
    LazyLock::new(|| String::from_utf8(plimsoll("reasons").output().unwrap().stdout).unwrap());

/// The types and reasons that the step from `old` to `new` brings, and that the reference lacks.
/// Predecessors and other controllers may write what they like, and leave our summaries alone.
pub(crate) fn unlisted(old: Option<&Version>, new: &Version) -> Vec<String> {
    let Some(old) = old.filter(|_| new.condition(RETRYING).is_some() && !is_by_another(new)) else {
        return Vec::new();
    };
    let (types, reasons) = PAGE.split_once("\n## Reasons\n").unwrap();
    let lists = |table: &str, word: &str| table.contains(&format!("\n| `{word}` |"));
    let summaries =
        |it: &Version| [READY, PROGRESSING, RETRYING, DEGRADED].map(|kind| it.condition(kind));
    let (is_our_write, earlier) = (summaries(old) != summaries(new), old.conditions());
    let mut unlisted = Vec::new();
    for it in new.conditions() {
        if !lists(types, &it.kind) {
            let is_new = is_our_write && old.condition(&it.kind).is_none();
            unlisted.extend(is_new.then_some(it.kind));
        } else if !lists(reasons, &it.reason) && earlier.iter().all(|was| was.reason != it.reason) {
            unlisted.push(it.reason);
        }
    }
    unlisted.iter().map(|word| format!("the reference, which lacks {word:?}")).collect()
}

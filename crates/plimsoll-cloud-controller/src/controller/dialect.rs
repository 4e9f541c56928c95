//! The core's verdict in OpenShift's words, and back.

use plimsoll_core::condition::{DEGRADED, PROGRESSING, READY, RETRYING, find};
use plimsoll_core::{Condition, Part, Truth};

use crate::api::{Status, StoredCondition};

const CONFIG_SECTION: &str = "CloudConfigController";
/// The doubled word is OpenShift's.
const TRUST_SECTION: &str = "TrustedCABundleControllerController";

pub(super) const CONFIG: Part = Part::new("cloud config").optional().with_section(CONFIG_SECTION);
pub(super) const TRUST: Part = Part::new("CA bundle").optional().with_section(TRUST_SECTION);
pub(super) const OPERANDS: Part = Part::new("operands").optional();
pub(super) const ROLLOUT: Part = Part::new("rollout").optional();
/// The one essential part, so `Available` speaks of running pods and of nothing else.
pub(super) const PODS: Part = Part::new("pods");
pub(super) const PARTS: [Part; 5] = [CONFIG, TRUST, OPERANDS, ROLLOUT, PODS];

/// The reason of `Available=False` once there has been a ready pod.
pub(super) const PODS_LOST: &str = "NoReadyPod";
/// The remark on an `Available=True` that no pod earned.
pub(super) const NOTHING_TO_RUN: &str = "this cluster needs no cloud controller manager";

const AVAILABLE: &str = "Available";
const UPGRADEABLE: &str = "Upgradeable";
const LEGACY: &str = "CloudControllerOwner";
const AS_EXPECTED: &str = "AsExpected";

/// Each condition that the core decides: its section, and the core's name for it.
fn decided() -> impl Iterator<Item = (&'static str, &'static str)> {
    let of = |section| [READY, RETRYING, DEGRADED].map(|summary| (section, summary));
    let main = [READY, PROGRESSING, DEGRADED, RETRYING].map(|summary| ("", summary));
    main.into_iter().chain(of(CONFIG_SECTION)).chain(of(TRUST_SECTION))
}

fn stored_kind(section: &str, summary: &str) -> String {
    format!("{section}{}", if summary == READY { AVAILABLE } else { summary })
}

fn stored<'a>(conditions: &'a [StoredCondition], kind: &str) -> Option<&'a StoredCondition> {
    conditions.iter().find(|condition| condition.kind == kind)
}

/// The core's latch, for which ClusterOperator has no field of its own.
pub(super) fn is_provisioned(status: &Status) -> bool {
    stored(&status.conditions, AVAILABLE)
        .is_some_and(|it| it.status == "True" || it.reason == PODS_LOST)
}

/// Whether the operands have ever had a ready pod.
pub(super) fn has_run(status: &Status) -> bool {
    let unearned = |available: &StoredCondition| available.message.ends_with(NOTHING_TO_RUN);
    is_provisioned(status) && !stored(&status.conditions, AVAILABLE).is_some_and(unearned)
}

/// Whether status says that the workload with this title is rolling out.
pub(super) fn is_rolling(status: &Status, title: &str) -> bool {
    let progressing = stored(&status.conditions, PROGRESSING);
    progressing.is_some_and(|it| it.status == "True" && it.message.contains(&format!(": {title} ")))
}

pub(super) fn read(status: &Status) -> Vec<Condition> {
    let read = |(section, summary): (&str, &str)| {
        let condition = stored(&status.conditions, &stored_kind(section, summary))?;
        // Degraded's reason is fixed, so Upgradeable keeps the real one.
        let cause = stored(&status.conditions, UPGRADEABLE).filter(|_| condition.kind == DEGRADED);
        Some(Condition {
            kind: format!("{section}{summary}"),
            status: match condition.status.as_str() {
                "True" => Truth::True,
                "False" => Truth::False,
                _ => Truth::Unknown,
            },
            reason: cause.unwrap_or(condition).reason.clone(),
            message: condition.message.clone(),
            last_transition_time: condition.last_transition_time,
            observed_generation: None,
        })
    };
    decided().filter_map(read).collect()
}

pub(super) fn write(status: &mut Status, verdict: &[Condition]) {
    let old = std::mem::take(&mut status.conditions);
    let mut new = Vec::new();
    for (section, summary) in decided() {
        let Some(condition) = find(verdict, &format!("{section}{summary}")) else { continue };
        // OpenShift's readers know only True and False.
        let holds = condition.status == Truth::True;
        let (reason, message) = (condition.reason.as_str(), condition.message.as_str());
        let (reason, message) = match (section, summary, holds) {
            (_, READY, true) | (_, PROGRESSING | RETRYING | DEGRADED, false) => {
                (AS_EXPECTED, message)
            }
            ("", READY, _) if reason == "NotExamined" => {
                (reason, "the operands are not installed yet")
            }
            ("", READY, _) | (_, RETRYING, _) => (reason, message),
            (_, PROGRESSING, _) => ("SyncingResources", message),
            _ => ("SyncingFailed", message),
        };
        new.push(answer(&old, stored_kind(section, summary), holds, reason, message, condition));
    }
    if let Some(degraded) = find(verdict, DEGRADED) {
        let healthy = degraded.status != Truth::True;
        let reason = if healthy { AS_EXPECTED } else { &degraded.reason };
        new.push(answer(&old, UPGRADEABLE.into(), healthy, reason, &degraded.message, degraded));
    }
    let others: Vec<_> = old
        .into_iter()
        .filter(|it| it.kind != LEGACY && stored(&new, &it.kind).is_none())
        .collect();
    status.conditions = [new, others].concat();
}

fn answer(
    old: &[StoredCondition],
    kind: String,
    holds: bool,
    reason: &str,
    message: &str,
    source: &Condition,
) -> StoredCondition {
    let status = if holds { "True" } else { "False" };
    // Only a failure window starts again without a new answer.
    let unchanged =
        stored(old, &kind).filter(|it| it.status == status && !kind.ends_with(RETRYING));
    StoredCondition {
        last_transition_time: unchanged
            .map_or(source.last_transition_time, |it| it.last_transition_time),
        kind,
        status: status.into(),
        reason: reason.into(),
        message: message.into(),
    }
}

#[cfg(test)]
mod tests;

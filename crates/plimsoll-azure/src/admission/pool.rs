//! What makes an AzureMachinePool's spec impossible.

use kube::ResourceExt;
use plimsoll_kube::Findings;

use super::{machine, text};
use crate::api::AzureMachinePool;

/// An instance's host name is this and six more characters, and may have 64.
const LONGEST_NAME: usize = 58;
const ROLLING: &str = "spec.strategy.rollingUpdate";

pub(super) fn check(pool: &AzureMachinePool, findings: &mut Findings) {
    let spec = &pool.spec;
    machine::check_spec("spec", "spec.template", &spec.as_machine(), findings);
    if pool.name_any().len() > LONGEST_NAME {
        let reason = format_args!("is longer than the {LONGEST_NAME} characters that Azure allows");
        findings.refuse("metadata.name", reason);
    }
    if let Some(minutes) = spec.template.terminate_notification_timeout {
        text::within(findings, "spec.template.terminateNotificationTimeout", minutes, 5..=15);
    }
    if let Some(count) = spec.platform_fault_domain_count {
        text::within(findings, "spec.platformFaultDomainCount", count, 1..=5);
    }

    let rolling = &spec.strategy.rolling_update;
    let limits = [("maxSurge", rolling.surge(100)), ("maxUnavailable", rolling.unavailable(100))];
    for (field, _) in limits.iter().filter(|(_, limit)| limit.is_none()) {
        let reason = "is neither a count nor a percentage such as 25%";
        findings.refuse(&format!("{ROLLING}.{field}"), reason);
    }
    if limits.iter().all(|(_, limit)| *limit == Some(0)) {
        findings.refuse(&format!("{ROLLING}.maxUnavailable"), "cannot be 0 when maxSurge is");
    }
}

//! How the status rules apply to Kymas and Manifests.

use std::time::Duration;

use jiff::Timestamp;
use plimsoll_core::Truth::{False, True};
use plimsoll_core::check::{Checker, Sighting};

use crate::harness::witness::Judge;
use crate::harness::{Kind, Version};

pub(super) fn judge(kind: Kind, window: Duration) -> Judge {
    let unused = Checker::new(window).with_optional("pruning");
    let mut checker = unused.clone();
    Box::new(move |version| {
        // After a move, nothing is left to compare with.
        if version.conditions().is_empty() {
            checker = unused.clone();
        }
        // Any other status stands for the predecessor's.
        if version.condition("Paused").is_none() || version.condition("Ready").is_none() {
            return Vec::new();
        }
        let sighting = Sighting {
            at: Timestamp::now(),
            generation: version.at("metadata.generation").as_i64().unwrap(),
            deleting: !version.at("metadata.deletionTimestamp").is_null(),
            provisioned: !version.at("metadata.annotations.sync-oci-ref").is_null(),
            ran_before: kind == Kind::Kyma,
            conditions: version.conditions(),
        };
        let broken = checker.check(sighting).into_iter().map(|it| it.to_string());
        let contradiction = if kind == Kind::Kyma { kyma_contradiction } else { contradiction };
        broken.chain(contradiction(version)).collect()
    })
}

fn contradiction(it: &Version) -> Option<String> {
    let state = it.text("status.state");
    let agrees = match state {
        _ if it.is("Deleting", True) => state == "Deleting",
        "Ready" => it.is("Ready", True) && it.is("Degraded", False) && it.is("Progressing", False),
        "Warning" => it.is("Ready", True) && it.is("Degraded", True),
        "Error" => !it.is("Ready", True) && it.is("Degraded", True),
        "Processing" => it.is("Progressing", True) || it.is("Retrying", True),
        _ => false,
    };
    let follows = it.is("Installation", True) == (state == "Ready")
        && it.message("Installation") == it.text("status.lastOperation.operation");
    (!agrees || !follows).then(|| format!("rule 8: the state {state} contradicts the conditions"))
}

fn kyma_contradiction(it: &Version) -> Option<String> {
    let state = it.text("status.state");
    let modules = it.at("status.modules").as_array().into_iter().flatten();
    let modules: Vec<_> = modules.filter_map(|module| module["state"].as_str()).collect();
    let none_is = |states: &[&str]| !states.iter().any(|state| modules.contains(state));
    let agrees = match state {
        _ if it.is("Deleting", True) => state == "Deleting",
        "Ready" => {
            it.is("Ready", True)
                && it.is("Degraded", False)
                && none_is(&["Error", "Warning", "Processing", "Deleting"])
        }
        "Processing" => it.is("Degraded", False) && none_is(&["Error", "Warning"]),
        "Warning" => it.is("Degraded", True) && none_is(&["Error"]),
        "Error" => it.is("Degraded", True),
        _ => false,
    };
    (!agrees).then(|| format!("rule 8: {state} contradicts the conditions or {modules:?}"))
}

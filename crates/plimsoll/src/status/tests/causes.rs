//! Reasons, advice and the countdown.

use std::time::Duration;

use plimsoll_core::{Failure, Intent, Memory, Outcome, Part, Pass, Rules, Wait, decide};

use super::*;

const NETWORK: Part = Part::new("network").with_condition("NetworkReady");
const BASTION: Part = Part::new("bastion").with_condition("BastionReady").optional();
const ROLLOUT: Part = Part::new("rollout").with_section("Rollout");

/// An object with the conditions that the operators' own rules give for these steps.
fn decided(kind: Kind, window: u64, steps: &[(Part, Outcome)]) -> Object {
    let parts: Vec<_> = steps.iter().map(|(part, _)| *part).collect();
    let rules = Rules::new(&parts, Duration::from_secs(window), Duration::MAX);
    let mut pass = Pass::new(Intent::Apply, 1, false);
    steps.iter().for_each(|(part, outcome)| pass.report(*part, outcome.clone()));
    let verdict = decide(&rules, &[], Memory::default(), &pass, Timestamp::UNIX_EPOCH);
    let mut object = object(kind, "a", &[]);
    object.1["status"]["conditions"] = json!(verdict.conditions);
    object
}

#[test]
fn the_countdown_follows_the_operators_own_window() {
    let blip = || Outcome::from(Failure::transient("CloudUnavailable", "503"));
    for (kind, part, window, due) in [
        (OpenStackCluster, NETWORK, 120, "Retrying, degrades in 1m20s\n"),
        (AzureCluster, NETWORK, 45, "Retrying, degrades in 5s\n"),
        (Kyma, NETWORK, 3_640, "Retrying, degrades in 60m\n"),
        (Manifest, NETWORK, 30, "Retrying, degrades if its next try fails\n"),
        (ClusterOperator, ROLLOUT, 120, "Retrying, degrades in 1m50s\n"),
        (ClusterOperator, ROLLOUT, 42, "Retrying, degrades in 12s\n"),
    ] {
        let text = text(&trees([decided(kind, window, &[(part, blip())])]));
        assert!(text.contains(due) && !text.contains("failure window"), "{text}");
    }
}

#[test]
fn each_cause_gets_its_own_reason_and_advice() {
    let steps = [
        (NETWORK, Failure::permanent("Forbidden", "Neutron says no").into()),
        (BASTION, Failure::permanent("DependencyFailed", "no such flavor").into()),
        (Part::new("zones"), Failure::transient("Throttled", "slow down").into()),
        (Part::new("server"), Wait::polled("InstanceNotReady", "server a is BUILD").into()),
    ];
    let trees = trees([decided(OpenStackCluster, 120, &steps)]);
    let expected = "OpenStackCluster/a in team  Degraded, not ready (for 40s)
   network: Neutron says no
   → Grant the right that the message names.
   bastion: no such flavor
   → Correct the reference, or provide what it names.
   zones: slow down
   → If it lasts, look for other busy clients of the same project or subscription.
   server a is BUILD
";
    assert_eq!(text(&trees), expected);
    let reasons: Vec<_> = trees[0].health.causes.iter().flat_map(|it| it.reason.clone()).collect();
    assert_eq!(reasons, ["Forbidden", "DependencyFailed", "Throttled", "InstanceNotReady"]);
}

#[test]
fn a_wait_gets_advice_once_it_is_overdue_or_if_a_person_must_end_it() {
    let wait = Wait::polled("VolumeNotReady", "volume a is creating").within(Duration::ZERO);
    let expected = "OpenStackServer/a in team  Degraded, not ready (for 40s)
   network: volume a is creating (for longer than expected)
   → Look at the volume in Cinder.
";
    assert_eq!(text(&trees([decided(OpenStackServer, 120, &[(NETWORK, wait.into())])])), expected);

    let held = "network: ports are still on it";
    let conditions = [("Deleting/Deleting", "True", held), ("Progressing/InUse", "True", held)];
    let cluster = object(OpenStackCluster, "a", &conditions);
    let text = text(&trees([cluster.with("deletionTimestamp", json!(Timestamp::UNIX_EPOCH))]));
    assert!(text.contains("Deleting (for 40s)") && text.contains("→ Delete or detach"), "{text}");
}

#[test]
fn the_cluster_operators_real_reason_is_found_behind_openshifts() {
    let cause = "cloud config: it does not exist";
    let mut operator = object(
        ClusterOperator,
        "ccm",
        &[
            ("Available/AsExpected", "True", ""),
            ("Degraded/SyncingFailed", "True", cause),
            ("Upgradeable/CloudConfigMissing", "False", cause),
        ],
    );
    operator.1["status"]["versions"] = json!([{ "name": "operator", "version": "4.20.1" }]);
    let trees = trees([operator.with("namespace", Value::Null)]);
    assert!(text(&trees).starts_with("ClusterOperator/ccm 4.20.1  Degraded, still ready"));
    assert_eq!(trees[0].health.causes[0].reason.as_deref(), Some("CloudConfigMissing"));
}

#[test]
fn a_modules_cause_is_shown_on_its_manifest() {
    let cause = "layer: the registry does not have it";
    let quoted = format!("modules: dns (Error): {cause}");
    let mut kyma = object(Kyma, "prod", &[("Degraded/ModuleError", "True", &quoted)]);
    kyma.1["status"]["modules"] = json!([
        { "name": "mesh", "state": "Unmanaged" },
        { "name": "dns", "state": "Error", "version": "1.2.0", "manifest": { "metadata": { "name": "m" } } },
    ]);
    let of_prod = || json!({ "operator.kyma-project.io/kyma-name": "prod" });
    let conditions = [("Ready", "False", cause), ("Degraded/NotInRegistry", "True", cause)];
    let broken = object(Manifest, "m", &conditions).with("labels", of_prod());
    let mandatory = object(Manifest, "base", READY).with("labels", of_prod());
    let expected = "Kyma/prod in team    Degraded, readiness unknown (see below)
├─ Module/dns 1.2.0  Degraded
│  └─ Manifest/m     Degraded, not ready (for 40s)
│        layer: the registry does not have it
│        → Push it, or correct the release.
├─ Module/mesh       Ready
│     note: it is not managed, and so is not examined
└─ Manifest/base     Ready
";
    assert_eq!(text(&trees([kyma, broken, mandatory])), expected);
}

#[test]
fn the_json_keeps_its_form() {
    let blip = Failure::transient("QuotaExceeded", "no cores are left").into();
    let trees = trees([decided(OpenStackServer, 90, &[(NETWORK, blip)])]);
    let expected = json!({ "version": 1, "unread": ["Kyma"], "items": [{
        "kind": "OpenStackServer", "namespace": "team", "name": "a",
        "state": "Retrying", "ready": false,
        "since": "1970-01-01T00:00:00Z", "degradesAt": "1970-01-01T00:01:30Z",
        "causes": [{
            "condition": "Retrying", "reason": "QuotaExceeded",
            "message": "network: no cores are left",
            "advice": "Raise the quota, or free some of it.",
        }],
        "notes": [], "children": [],
    }]});
    let json = render::json(&trees, &[Kyma]).unwrap();
    assert_eq!(serde_json::from_str::<Value>(&json).unwrap(), expected);
}

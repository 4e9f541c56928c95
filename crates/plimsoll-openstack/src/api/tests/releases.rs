//! The versions that CAPO 0.14 has, against its CRDs and those of 0.15.

use std::collections::BTreeSet;

use plimsoll_lab::upstream::departures;

use super::*;

/// Each departure by its field's own name, so that one line covers all the places that have it.
fn departures_from(release: &str) -> Option<BTreeSet<String>> {
    let mut all = BTreeSet::new();
    for kind in [CLUSTER, CLUSTER_TEMPLATE, MACHINE, MACHINE_TEMPLATE, SERVER, POOL, IDENTITY] {
        let ours = crd(kind);
        let theirs = format!("{release}/infrastructure.cluster.x-k8s.io_{}.yaml", {
            ours["spec"]["names"]["plural"].as_str().unwrap()
        });
        let version = version(kind).replace("beta2", "beta1");
        let found = departures(&ours, &yaml(&upstream_file(&theirs)?), &version);
        // Optional fields of our own, and integers that are 32 bits wide in v1beta2 anyway.
        let matters = |line: &&String| !line.ends_with("only ours") && !line.ends_with("format");
        all.extend(
            found.iter().filter(matters).map(|it| it.rsplit('.').next().unwrap().to_owned()),
        );
    }
    Some(all)
}

const FROM_BOTH: [&str; 10] = [
    // Members with a default need not be written.
    "apiServerLoadBalancer: required",
    "identityRef: required",
    "managedSecurityGroups: required",
    // A condition may be as long as in v1beta2, which it has to hold.
    "message: maxLength",
    "reason: maxLength",
    "severity: maxLength",
    "type: maxLength",
    // A machine's `ready` is false if unset, as a cluster's is.
    "ready: default",
    // Tags in a status, which is written whole, are a set in some places and a list in others.
    "tags: x-kubernetes-list-type",
    // A disk's storage is `Local` or `Volume`. With any other, CAPO boots no server.
    "type: enum",
];

#[track_caller]
fn assert_departures(release: &str, further: &[&str]) {
    let Some(departures) = departures_from(release) else { return };
    assert_eq!(departures, FROM_BOTH.iter().chain(further).map(ToString::to_string).collect());
}

#[test]
fn every_field_of_capo_0_14_has_its_match() {
    assert_departures("crds-0.14", &["subnets: maxItems"]);
}

#[test]
fn every_field_of_the_older_versions_in_capo_0_15_has_its_match() {
    // Servers and pools must still take what 0.14 wrote.
    let blanks = ["ipAddress: minLength", "key: minLength", "name: minLength", "value: minLength"];
    let conditions = ["reason: pattern", "status: enum", "type: pattern"];
    assert_departures("crds", &[&blanks[..], &conditions].concat());
}

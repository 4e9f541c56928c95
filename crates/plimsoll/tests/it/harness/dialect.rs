//! How the status rules apply to the OpenStack kinds.

use std::time::Duration;

use jiff::Timestamp;
use plimsoll_core::check::{Checker, Sighting};
use plimsoll_core::condition::PROGRESSING;

use super::object::{Kind, Version};
use super::witness::Judge;

const PROJECT_ANNOTATION: &str = "plimsoll.infrastructure.cluster.x-k8s.io/project";

/// A label for objects on which a test also plays CAPO, whose statuses obey no rules.
pub(crate) const BY_PREDECESSOR: &str = "example.com/played-by-predecessor";

/// Whether a predecessor or an external manager wrote this status.
pub(crate) fn is_by_another(version: &Version) -> bool {
    let is_played = version.at("metadata.labels").get(BY_PREDECESSOR).is_some();
    let is_external =
        version.at("metadata.annotations").get("cluster.x-k8s.io/managed-by").is_some();
    is_external || is_played && version.condition(PROGRESSING).is_none()
}

pub(super) fn judge(kind: Kind, window: Duration) -> Judge {
    let mut checker = Checker::new(window)
        .with_access("OpenStackAuthenticationSucceeded")
        .with_optional("bastion")
        .with_optional("API traffic");
    Box::new(move |version| {
        if is_by_another(version) {
            return Vec::new();
        }
        checker.check(sighting(kind, version)).iter().map(ToString::to_string).collect()
    })
}

fn sighting(kind: Kind, version: &Version) -> Sighting {
    let has = |path| !version.at(path).is_null();
    let is_claimed = version.at("metadata.annotations").get(PROJECT_ANNOTATION).is_some();
    let (provisioned, ran_before) = match kind {
        Kind::OpenStackCluster => (
            version.at("status.initialization.provisioned") == true,
            has("spec.controlPlaneEndpoint") && is_claimed,
        ),
        Kind::OpenStackFloatingIPPool => (has("status.floatingIPNetwork"), false),
        Kind::OpenStackMachineTemplate => (has("status.capacity"), false),
        _ => (version.at("status.initialization.provisioned") == true, has("spec.providerID")),
    };
    Sighting {
        at: Timestamp::now(),
        generation: version.at("metadata.generation").as_i64().unwrap(),
        deleting: has("metadata.deletionTimestamp"),
        provisioned,
        ran_before,
        conditions: version.conditions(),
    }
}

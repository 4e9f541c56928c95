//! Who may adopt an unmarked VM or scale set that several objects would go by.
//!
//! Names coincide where Windows has them shortened, and where a manifest is copied with its provider ID.

use kube::ResourceExt;
use plimsoll_kube::cluster_api::cluster_name;
use plimsoll_kube::{Cache, Kind};

use crate::api::{AzureMachine, AzureMachinePool, names};

pub(super) trait Claimant: Kind {
    /// The name of its resource in Azure.
    fn resource(&self) -> String;

    fn has_run(&self) -> bool;
}

impl Claimant for AzureMachine {
    fn resource(&self) -> String {
        names::vm(&self.name_any(), &self.spec)
    }

    fn has_run(&self) -> bool {
        !self.spec.provider_id.is_empty()
    }
}

impl Claimant for AzureMachinePool {
    fn resource(&self) -> String {
        names::scale_set(&self.name_any(), &self.spec.as_machine())
    }

    fn has_run(&self) -> bool {
        !self.spec.provider_id.is_empty()
    }
}

/// Whether another object of its cluster has the better claim: one that has run, one that the
/// resource is named after, or the older.
pub(super) fn is_junior<K: Claimant>(object: &K, all: &Cache<K>) -> bool {
    let resource = object.resource();
    let rank = |it: &K| {
        let name = it.name_any();
        (!it.has_run(), !name.eq_ignore_ascii_case(&resource), it.creation_timestamp(), name)
    };
    let own = rank(object);
    if matches!(own, (false, false, ..)) {
        return false;
    }
    all.snapshot_of(&object.namespace().unwrap_or_default()).iter().any(|other| {
        cluster_name(other.meta()) == cluster_name(object.meta())
            && other.resource().eq_ignore_ascii_case(&resource)
            && other.uid() != object.uid()
            && rank(other) < own
    })
}

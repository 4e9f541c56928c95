//! Cluster API's IPAddressClaim and IPAddress, as far as pools and servers use them.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use plimsoll_core::Failure;
use plimsoll_kube::{Cache, Key, Kind};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::api::FloatingIpPool;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Claim {
    pub api_version: String,
    pub kind: String,
    pub metadata: ObjectMeta,
    pub spec: ClaimSpec,
    #[serde(skip_serializing)]
    pub status: ClaimStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ClaimSpec {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_name: Option<String>,
    pub pool_ref: PoolName,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ClaimStatus {
    pub address_ref: Name,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Address {
    pub api_version: String,
    pub kind: String,
    pub metadata: ObjectMeta,
    pub spec: AddressSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct AddressSpec {
    pub address: String,
    pub prefix: i32,
    pub claim_ref: Name,
    pub pool_ref: PoolName,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Name {
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PoolName {
    pub api_group: String,
    pub kind: String,
    pub name: String,
}

impl PoolName {
    /// The OpenStackFloatingIPPool called `name`.
    pub(super) fn ours(name: &str) -> Self {
        let (group, kind) = (FloatingIpPool::group(&()), FloatingIpPool::kind(&()));
        Self { api_group: group.into(), kind: kind.into(), name: name.into() }
    }

    /// Like CAPO, it goes by the kind alone, so that a claim with a mistaken group is served.
    pub(super) fn is_ours(&self) -> bool {
        self.kind == FloatingIpPool::kind(&())
    }
}

plimsoll_kube::foreign_kind!(
    Claim,
    "ipam.cluster.x-k8s.io",
    "v1beta2",
    "IPAddressClaim",
    "ipaddressclaims"
);
plimsoll_kube::foreign_kind!(
    Address,
    "ipam.cluster.x-k8s.io",
    "v1beta2",
    "IPAddress",
    "ipaddresses"
);

/// An owner reference as the IPAM contract asks for it.
pub(super) fn owner<K: Resource<DynamicType = ()>>(
    object: &K,
    controls: bool,
) -> Option<OwnerReference> {
    let mut reference = object.owner_ref(&())?;
    (reference.controller, reference.block_owner_deletion) = (Some(controls), Some(true));
    Some(reference)
}

/// Takes our finalizer off an object, and deletes it.
pub(super) async fn remove<K: Kind>(
    cache: &Cache<K>,
    mut object: Arc<K>,
    finalizer: &str,
) -> Result<(), Failure> {
    // The garbage collector often gets to the object at the same moment.
    let mut may_retry = true;
    while object.finalizers().iter().any(|it| it == finalizer) {
        let others: Vec<_> = object.finalizers().iter().filter(|it| *it != finalizer).collect();
        let metadata = json!({"finalizers": others, "resourceVersion": object.resource_version()});
        let Err(failure) = cache.patch(&object, json!({ "metadata": metadata })).await else {
            break;
        };
        match cache.fetch(&Key::of(object.meta())).await?.filter(|it| it.uid() == object.uid()) {
            Some(newer) if std::mem::take(&mut may_retry) => object = newer,
            Some(_) => return Err(failure),
            None => return Ok(()),
        }
    }
    cache.delete(&object).await
}

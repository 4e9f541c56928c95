//! Cluster API's IPAddressClaim and IPAddress, as far as pools and servers use them.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::Resource;
use kube::api::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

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

/// The merge patch that takes one finalizer off this very version of an object.
pub(super) fn without_finalizer(meta: &ObjectMeta, finalizer: &str) -> Option<Value> {
    let (ours, others): (Vec<_>, Vec<_>) =
        meta.finalizers.iter().flatten().partition(|it| *it == finalizer);
    let metadata = json!({"finalizers": others, "resourceVersion": meta.resource_version});
    (!ours.is_empty()).then(|| json!({ "metadata": metadata }))
}

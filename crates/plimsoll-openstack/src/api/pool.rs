//! OpenStackFloatingIPPool.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{ExternalNetworkStatus, IdentityRef, NetworkParam};

/// Where the pool's addresses come from, and what becomes of them.
#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "infrastructure.cluster.x-k8s.io", version = "v1alpha1", namespaced)]
#[kube(kind = "OpenStackFloatingIPPool", root = "FloatingIpPool")]
#[kube(derive = "Default", derive = "PartialEq")]
#[kube(status = "FloatingIpPoolStatus", doc = "Hands out floating IPs to IPAddressClaims.")]
#[serde(rename_all = "camelCase")]
pub(crate) struct FloatingIpPoolSpec {
    /// The credentials to use.
    pub identity_ref: IdentityRef,
    /// The network to allocate from. Defaults to the only external one.
    #[serde(rename = "floatingIPNetwork")]
    pub network: Option<NetworkParam>,
    /// Existing floating IPs, which are handed out first and never deleted.
    #[serde(rename = "preAllocatedFloatingIPs")]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pre_allocated: Vec<String>,
    /// No address is allocated once this many are claimed. Defaults to no limit.
    #[serde(rename = "maxIPs")]
    pub max_ips: Option<i64>,
    /// When a claim goes, `Delete` deletes its address and `Retain` keeps it for the next.
    pub reclaim_policy: ReclaimPolicy,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) enum ReclaimPolicy {
    #[default]
    Retain,
    Delete,
}

/// The pool's addresses.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct FloatingIpPoolStatus {
    /// What the controller last saw.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "plimsoll_kube::crd::conditions")]
    pub conditions: Vec<Condition>,
    /// The addresses that claims hold.
    #[serde(default, rename = "claimedIPs")]
    pub claimed: Vec<String>,
    /// The addresses that wait for a claim.
    #[serde(default, rename = "availableIPs")]
    pub available: Vec<String>,
    /// Claimed or pre-allocated addresses that the project does not have.
    #[serde(default, rename = "failedIPs", skip_serializing_if = "Vec::is_empty")]
    pub failed: Vec<String>,
    /// The network that addresses are allocated from.
    #[serde(rename = "floatingIPNetwork")]
    pub network: Option<ExternalNetworkStatus>,
}

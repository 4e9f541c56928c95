//! Settings that are passed on to the workload cluster's cloud provider in `azure.json`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Quantity, is_unset};

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CloudProviderConfigOverrides {
    /// Limits on its calls to Azure.
    pub rate_limits: Vec<RateLimit>,
    /// How it retries.
    pub back_offs: BackOffs,
}

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("required" = ["name"]))]
pub(crate) struct RateLimit {
    /// The calls that are limited.
    #[schemars(extend("enum" = [
        "defaultRateLimit", "routeRateLimit", "subnetsRateLimit", "interfaceRateLimit",
        "routeTableRateLimit", "loadBalancerRateLimit", "publicIPAddressRateLimit",
        "securityGroupRateLimit", "virtualMachineRateLimit", "storageAccountRateLimit",
        "diskRateLimit", "snapshotRateLimit", "virtualMachineScaleSetRateLimit",
        "virtualMachineSizesRateLimit", "availabilitySetRateLimit",
    ]))]
    pub name: String,
    /// The limit.
    pub config: RateLimitConfig,
}

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RateLimitConfig {
    /// Whether the limit is on.
    #[serde(rename = "cloudProviderRateLimit")]
    pub enabled: bool,
    /// Reads per second.
    #[serde(rename = "cloudProviderRateLimitQPS")]
    pub qps: Option<Quantity>,
    /// The largest burst of reads.
    #[serde(rename = "cloudProviderRateLimitBucket")]
    pub bucket: i64,
    /// Writes per second.
    #[serde(rename = "cloudProviderRateLimitQPSWrite")]
    pub qps_write: Option<Quantity>,
    /// The largest burst of writes.
    #[serde(rename = "cloudProviderRateLimitBucketWrite")]
    pub bucket_write: i64,
}

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct BackOffs {
    /// Whether failed calls are retried.
    #[serde(rename = "cloudProviderBackoff")]
    pub enabled: bool,
    /// How often.
    #[serde(rename = "cloudProviderBackoffRetries")]
    pub retries: i64,
    /// The first delay, in seconds.
    #[serde(rename = "cloudProviderBackoffDuration")]
    pub duration: i64,
    /// The factor by which the delay grows.
    #[serde(rename = "cloudProviderBackoffExponent")]
    pub exponent: Option<Quantity>,
    /// How much chance is mixed into the delay.
    #[serde(rename = "cloudProviderBackoffJitter")]
    pub jitter: Option<Quantity>,
}

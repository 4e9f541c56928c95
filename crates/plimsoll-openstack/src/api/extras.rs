//! What a cluster can ask for beyond Cluster API Provider OpenStack. All of it is optional, so
//! that any object which does without is valid under that provider's schema.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{ManagedSubnet, SubnetFilter};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ManagedIpv6Subnet {
    #[serde(flatten)]
    pub subnet: ManagedSubnet,
    /// How machines learn their addresses. All but `dhcpv6-stateful` need a /64.
    #[serde(default)]
    pub address_mode: AddressMode,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum AddressMode {
    #[default]
    Slaac,
    Dhcpv6Stateless,
    Dhcpv6Stateful,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ManagedServerGroups {
    /// The group of the control plane's machines.
    pub control_plane: Option<ManagedServerGroup>,
    /// The group of all workers. Nova's usual quota allows a group 10 members.
    pub worker: Option<ManagedServerGroup>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct ManagedServerGroup {
    /// With `anti-affinity` a machine fails rather than share a host, so a rollout needs a spare.
    pub policy: ServerGroupPolicy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ServerGroupPolicy {
    AntiAffinity,
    SoftAntiAffinity,
    Affinity,
    SoftAffinity,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct ManagedVirtualIp {
    /// Whether to create it.
    #[serde(default = "super::cluster::enabled_by_default")]
    pub enabled: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct WorkloadCleanup {
    /// The `--cluster-name` of the cluster's cloud provider, and the `--cluster` of its Cinder CSI
    /// driver. No other cluster in the project may have it.
    #[schemars(length(min = 1, max = 100))]
    pub cluster_name: String,
    /// Deletes the load balancers of its Services, with their floating IPs and security groups.
    #[serde(default)]
    pub load_balancers: bool,
    /// Keeps the floating IPs of those load balancers.
    #[serde(default, rename = "keepFloatingIPs")]
    pub keep_floating_ips: bool,
    /// Deletes the volumes of its PersistentVolumes, whatever their reclaim policy.
    #[serde(default)]
    pub volumes: bool,
}

impl WorkloadCleanup {
    /// The name that every cluster has unless it is given another, and that so proves nothing.
    pub(crate) const DEFAULT_NAME: &str = "kubernetes";
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct ServerGroupStatus {
    /// The group's id.
    pub id: String,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct VirtualIpStatus {
    /// The id of the port that holds it.
    #[serde(rename = "portID")]
    pub port_id: String,
    /// The address, on the cluster's network.
    #[serde(rename = "internalIP")]
    pub internal_ip: String,
    /// The floating IP that leads to it.
    pub ip: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct PinnedSubnet {
    /// A filter in the spec.
    pub filter: SubnetFilter,
    /// The subnet that it matched.
    pub id: String,
}

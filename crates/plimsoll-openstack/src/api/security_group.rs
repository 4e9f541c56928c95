//! The security groups that are managed for a cluster.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ManagedSecurityGroups {
    /// Opens every port between the cluster's machines.
    #[serde(default)]
    pub allow_all_in_cluster_traffic: bool,
    /// Lets in over IPv6 what the default rules let in over IPv4. Defaults to true beside
    /// `managedIPv6Subnet`, and otherwise to false.
    #[serde(rename = "enableIPv6Rules")]
    pub enable_ipv6_rules: Option<bool>,
    /// Further rules for the control plane and the workers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub cluster_nodes_security_group_rules: Vec<SecurityGroupRule>,
    /// Further rules for the control plane.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub control_plane_nodes_security_group_rules: Vec<SecurityGroupRule>,
    /// Further rules for the workers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub worker_nodes_security_group_rules: Vec<SecurityGroupRule>,
}

/// Traffic to allow. It names at most one kind of remote.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SecurityGroupRule {
    /// Identifies this entry. It is not sent.
    #[schemars(length(min = 1))]
    pub name: String,
    /// The rule's description.
    pub description: Option<String>,
    /// Whether the traffic comes in or goes out.
    pub direction: Direction,
    /// The IP version.
    pub ether_type: Option<EtherType>,
    /// A protocol's name or number. Defaults to any.
    pub protocol: Option<String>,
    /// The first port, or the ICMP type.
    pub port_range_min: Option<i32>,
    /// The last port, or the ICMP code.
    pub port_range_max: Option<i32>,
    /// The other end is in the security group with this id.
    #[serde(rename = "remoteGroupID")]
    pub remote_group_id: Option<String>,
    /// The other end is in this CIDR.
    #[serde(rename = "remoteIPPrefix")]
    pub remote_ip_prefix: Option<String>,
    /// The other end is in one of these managed groups.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    pub remote_managed_groups: Vec<ManagedGroup>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Direction {
    #[default]
    Ingress,
    Egress,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) enum EtherType {
    IPv4,
    IPv6,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ManagedGroup {
    Bastion,
    ControlPlane,
    Worker,
}

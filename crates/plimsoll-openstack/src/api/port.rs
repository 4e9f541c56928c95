//! A server's network ports, as asked for and as resolved.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{NetworkParam, SecurityGroupParam, SubnetParam};

/// A network port.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Port {
    /// The port's network. A machine's port defaults to the cluster's.
    pub network: Option<NetworkParam>,
    /// Follows the server's name in the port's name. Defaults to the port's index.
    pub name_suffix: Option<String>,
    /// The port's description.
    pub description: Option<String>,
    /// The subnets or addresses that the port takes.
    #[serde(rename = "fixedIPs")]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fixed_ips: Vec<FixedIp>,
    /// Security groups for this port, in place of the managed one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub security_groups: Vec<SecurityGroupParam>,
    /// Tags, on top of the server's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    pub tags: Vec<String>,
    /// Whether the port is a trunk's parent. Defaults to the server's `trunk`.
    pub trunk: Option<bool>,
    #[serde(flatten)]
    pub options: PortOptions,
}

impl Port {
    /// Whether port security is asked to be on or off, in either spelling.
    pub(crate) fn port_security(&self) -> Option<bool> {
        self.options.port_security()
    }
}

// The settings that go to Neutron as they are, with nothing to resolve.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PortOptions {
    /// Whether the port is up. Defaults to true.
    pub admin_state_up: Option<bool>,
    /// The port's MAC address. Neutron picks one by default.
    pub mac_address: Option<String>,
    /// Turns port security on or off. Defaults to the network's setting.
    pub enable_port_security: Option<bool>,
    /// The older, negated spelling of `enablePortSecurity`, which wins if both are set.
    pub disable_port_security: Option<bool>,
    /// Further addresses that the port may send from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allowed_address_pairs: Vec<AddressPair>,
    /// The host to bind the port to.
    #[serde(rename = "hostID")]
    pub host_id: Option<String>,
    /// The kind of virtual NIC, such as `direct`.
    pub vnic_type: Option<String>,
    /// Settings for the port's binding.
    pub profile: Option<BindingProfile>,
    /// Whether the port's link follows the state of the physical one.
    pub propagate_uplink_status: Option<bool>,
    /// Extra members for the request that creates the port.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub value_specs: Vec<ValueSpec>,
}

impl PortOptions {
    pub(crate) fn port_security(&self) -> Option<bool> {
        self.enable_port_security.or(self.disable_port_security.map(|disabled| !disabled))
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct FixedIp {
    /// The subnet to take an address from.
    pub subnet: Option<SubnetParam>,
    /// The address to take.
    pub ip_address: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AddressPair {
    /// An address or a CIDR.
    #[schemars(length(min = 1))]
    pub ip_address: String,
    /// Defaults to the port's own MAC address.
    pub mac_address: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct BindingProfile {
    /// Offloads Open vSwitch to the NIC.
    #[serde(rename = "ovsHWOffload")]
    pub ovs_hw_offload: Option<bool>,
    /// Marks the virtual function as trusted.
    #[serde(rename = "trustedVF")]
    pub trusted_vf: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct ValueSpec {
    /// Identifies this entry. It is not sent.
    #[schemars(length(min = 1))]
    pub name: String,
    /// The member's name in the request.
    #[schemars(length(min = 1))]
    pub key: String,
    /// The member's value.
    #[schemars(length(min = 1))]
    pub value: String,
}

impl ValueSpec {
    /// Keys that would keep the port from being found again, or share it.
    pub(crate) const RESERVED: [&str; 6] =
        ["name", "description", "network_id", "project_id", "tenant_id", "shared"];
}

/// A port with every reference turned into an id.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ResolvedPort {
    /// The port's name.
    #[schemars(length(min = 1))]
    pub name: String,
    /// The port's description.
    pub description: Option<String>,
    /// The id of its network.
    #[serde(rename = "networkID")]
    #[schemars(length(min = 1))]
    pub network_id: String,
    /// The subnets or addresses that it takes.
    #[serde(rename = "fixedIPs")]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fixed_ips: Vec<ResolvedFixedIp>,
    /// The ids of its security groups.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub security_groups: Vec<String>,
    /// Its tags, the server's included.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    pub tags: Vec<String>,
    /// Whether it is a trunk's parent.
    pub trunk: Option<bool>,
    #[serde(flatten)]
    pub options: PortOptions,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ResolvedFixedIp {
    /// The subnet's id.
    pub subnet: Option<String>,
    /// The address to take.
    pub ip_address: Option<String>,
}

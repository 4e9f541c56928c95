//! Subnets, and what is attached to them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{PublicIp, Tags, is_unset};

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("required" = ["name", "role"]))]
pub(crate) struct Subnet {
    /// The subnet's name.
    pub name: String,
    /// What lives in it. `cluster` serves both the control plane and nodes.
    pub role: Option<SubnetRole>,
    /// The subnet's id, which the controller fills in.
    pub id: String,
    /// Its address ranges. Those of a subnet in your own network are filled in.
    pub cidr_blocks: Vec<String>,
    /// Its network security group.
    pub security_group: SecurityGroup,
    /// Its route table, whose routes are the cloud controller's.
    pub route_table: RouteTable,
    /// The way out for its nodes.
    pub nat_gateway: NatGateway,
    /// Azure services to reach over Azure's own network.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["service"]))]
    pub service_endpoints: Vec<ServiceEndpoint>,
    /// Private Link endpoints to create in it.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub private_endpoints: Vec<PrivateEndpoint>,
}

impl Subnet {
    pub(crate) fn holds_nodes(&self) -> bool {
        matches!(self.role, Some(SubnetRole::Node | SubnetRole::Cluster))
    }

    pub(crate) fn has_ipv6(&self) -> bool {
        self.cidr_blocks.iter().any(|cidr| cidr.contains(':'))
    }

    /// The gateway that the spec asks for.
    pub(crate) fn wanted_gateway(&self) -> Option<&NatGateway> {
        Some(&self.nat_gateway).filter(|gateway| !gateway.name.is_empty())
    }

    /// Whether the cluster's controller saw a gateway attached. A name alone proves nothing: it
    /// is also defaulted into subnets that the user brought.
    pub(crate) fn has_nat_gateway(&self) -> bool {
        !self.nat_gateway.id.is_empty()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum SubnetRole {
    Node,
    ControlPlane,
    Bastion,
    Cluster,
}

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("required" = ["name"]))]
pub(crate) struct SecurityGroup {
    /// The group's name. Subnets that give the same name share a group, with all their rules.
    #[serde_with(skip_apply)]
    #[serde(default)]
    #[schemars(!default)]
    pub name: String,
    /// Not read: a security group is found by its name.
    pub id: String,
    /// Its rules. Rules that others add in Azure are kept.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub security_rules: Vec<SecurityRule>,
    /// Tags for the group, on top of `additionalTags`.
    pub tags: Tags,
}

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("required" = ["direction", "name", "protocol"]))]
pub(crate) struct SecurityRule {
    /// The rule's name.
    pub name: String,
    /// What it is for.
    #[serde_with(skip_apply)]
    #[serde(default)]
    #[schemars(!default)]
    pub description: String,
    /// The protocol, or `*` for any.
    #[schemars(extend("enum" = ["Tcp", "Udp", "Icmp", "*"]))]
    pub protocol: String,
    /// Defaults to Inbound.
    #[schemars(extend("enum" = ["Inbound", "Outbound"]))]
    pub direction: String,
    /// From 100 to 4096, and unique in its direction. The lowest that matches wins.
    pub priority: i32,
    /// What becomes of matching traffic.
    #[schemars(extend("default" = "Allow"))]
    pub action: RuleAction,
    /// A CIDR, an address, a service tag or `*`.
    pub source: String,
    /// Several CIDRs or addresses, instead of `source`.
    pub sources: Vec<String>,
    /// A port, a range or `*`.
    pub source_ports: String,
    /// A CIDR, an address, a service tag or `*`.
    pub destination: String,
    /// A port, a range or `*`.
    pub destination_ports: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) enum RuleAction {
    #[default]
    Allow,
    Deny,
}

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("required" = ["name"]))]
pub(crate) struct RouteTable {
    /// The table's name.
    #[serde_with(skip_apply)]
    #[serde(default)]
    #[schemars(!default)]
    pub name: String,
    /// Not read: a route table is found by its name.
    pub id: String,
}

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("required" = ["name"]))]
pub(crate) struct NatGateway {
    /// The gateway's name. Empty means none.
    #[serde_with(skip_apply)]
    #[serde(default)]
    #[schemars(!default)]
    pub name: String,
    /// The id of the gateway that the subnet has, which the controller fills in.
    pub id: String,
    /// The address that traffic leaves from.
    pub ip: PublicIp,
    /// The zone to place it in.
    pub zones: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ServiceEndpoint {
    /// The service, such as `Microsoft.Storage`.
    pub service: String,
    /// Its regions, or `*`.
    pub locations: Vec<String>,
}

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("required" = ["name"]))]
pub(crate) struct PrivateEndpoint {
    /// The endpoint's name in the cluster's group.
    pub name: String,
    /// Its region. Defaults to the cluster's.
    pub location: String,
    /// What it leads to.
    pub private_link_service_connections: Vec<PrivateLinkConnection>,
    /// Whether the service's owner has to approve the connection.
    pub manual_approval: bool,
    /// A name for its network interface.
    pub custom_network_interface_name: String,
    /// Fixed addresses in the subnet.
    #[serde(rename = "privateIPAddresses")]
    pub private_ip_addresses: Vec<String>,
    /// The ids of application security groups to join.
    pub application_security_groups: Vec<String>,
}

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PrivateLinkConnection {
    /// The connection's name. Defaults to the endpoint's.
    pub name: String,
    /// The id of the resource or Private Link service.
    #[serde(rename = "privateLinkServiceID")]
    pub private_link_service_id: String,
    /// The parts of that resource to reach, such as `blob`.
    #[serde(rename = "groupIDs")]
    pub group_ids: Vec<String>,
    /// A note for whoever approves the connection.
    #[schemars(length(max = 140))]
    pub request_message: String,
}

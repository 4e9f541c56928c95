//! A cluster's virtual network and what hangs on it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ApiPort, LoadBalancer, Subnet, SubnetRole, Tags, is_unset};

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct NetworkSpec {
    /// The virtual network, which is created unless it exists or has an `id`.
    pub vnet: Vnet,
    /// Defaults to one subnet for the control plane and one for nodes.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub subnets: Vec<Subnet>,
    /// The load balancer in front of the API server.
    #[serde(rename = "apiServerLB")]
    pub api_server_lb: Option<LoadBalancer>,
    /// The way out for nodes that have neither a NAT gateway nor a public address.
    #[serde(rename = "nodeOutboundLB")]
    pub node_outbound_lb: Option<LoadBalancer>,
    /// The way out for the control plane of a private cluster.
    #[serde(rename = "controlPlaneOutboundLB")]
    pub control_plane_outbound_lb: Option<LoadBalancer>,
    /// Further ports that the API load balancer forwards to the control plane.
    #[serde(rename = "additionalAPIServerLBPorts")]
    pub additional_api_server_lb_ports: Vec<ApiPort>,
    /// Whether a private cluster gets a private DNS zone. Defaults to System, which means yes.
    #[serde(rename = "privateDNSZone")]
    pub private_dns_zone: Option<PrivateDnsZoneMode>,
    /// The zone's name. Defaults to `<cluster>.capz.io`.
    #[serde(rename = "privateDNSZoneName")]
    pub private_dns_zone_name: String,
    /// The zone's resource group. Defaults to the cluster's.
    #[serde(rename = "privateDNSZoneResourceGroup")]
    pub private_dns_zone_resource_group: String,
}

impl NetworkSpec {
    /// Whether the API server has only a private address.
    pub(crate) fn is_private(&self) -> bool {
        self.api_server_lb.as_ref().is_some_and(LoadBalancer::is_internal)
    }

    pub(crate) fn subnet(&self, name: &str) -> Option<&Subnet> {
        self.subnets.iter().find(|subnet| subnet.name == name)
    }

    pub(crate) fn subnets_with(&self, role: SubnetRole) -> impl Iterator<Item = &Subnet> {
        self.subnets.iter().filter(move |subnet| subnet.role == Some(role))
    }

    pub(crate) fn control_plane_subnet(&self) -> Option<&Subnet> {
        let shared = self.subnets_with(SubnetRole::Cluster);
        self.subnets_with(SubnetRole::ControlPlane).chain(shared).next()
    }

    /// The subnets of role `node` or `cluster`.
    pub(crate) fn node_subnets(&self) -> impl Iterator<Item = &Subnet> {
        self.subnets.iter().filter(|subnet| subnet.holds_nodes())
    }

    /// The load balancers that the spec lists, each with its field's name.
    pub(crate) fn load_balancers(&self) -> impl Iterator<Item = (&'static str, &LoadBalancer)> {
        let all = [
            ("apiServerLB", &self.api_server_lb),
            ("nodeOutboundLB", &self.node_outbound_lb),
            ("controlPlaneOutboundLB", &self.control_plane_outbound_lb),
        ];
        all.into_iter().filter_map(|(field, balancer)| Some((field, balancer.as_ref()?)))
    }

    /// The second, internal API load balancer that a public one with a private address stands for.
    pub(crate) fn internal_api_twin(&self) -> Option<LoadBalancer> {
        let public = self.api_server_lb.as_ref().filter(|it| !it.is_internal())?;
        let mut twin = public.clone();
        twin.frontend_ips = vec![public.private_frontend()?.clone()];
        twin.kind = LoadBalancer::INTERNAL.into();
        twin.name.push_str("-internal");
        twin.backend_pool.name.push_str("-internal");
        Some(twin)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) enum PrivateDnsZoneMode {
    System,
    None,
}

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("required" = ["name"]))]
pub(crate) struct Vnet {
    /// Defaults to `<cluster>-vnet`.
    pub name: String,
    /// Defaults to the cluster's group.
    pub resource_group: String,
    /// The network's id, which the controller fills in. Setting it says that the network is
    /// yours, and must never be created.
    pub id: String,
    /// The address space. Defaults to 10.0.0.0/8; that of your own network is filled in.
    pub cidr_blocks: Vec<String>,
    /// Networks of the same subscription to peer with, in both directions.
    pub peerings: Vec<Peering>,
    /// The network's tags, which the controller fills in. To set tags, use `additionalTags`.
    pub tags: Tags,
}

impl Vnet {
    /// Whether the spec records that the network was made for the Cluster called `cluster`.
    pub(crate) fn is_recorded_as_owned(&self, cluster: &str) -> bool {
        let key = super::names::owned_tag(cluster);
        self.tags.iter().any(|(name, value)| name.eq_ignore_ascii_case(&key) && value == "owned")
    }

    /// Whether the spec records that the network is the user's.
    pub(crate) fn is_recorded_as_brought(&self, cluster: &str) -> bool {
        !self.id.is_empty() && !self.is_recorded_as_owned(cluster)
    }

    pub(crate) fn has_ipv6(&self) -> bool {
        self.cidr_blocks.iter().any(|cidr| cidr.contains(':'))
    }
}

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("required" = ["remoteVnetName"]))]
pub(crate) struct Peering {
    /// The other network's name.
    pub remote_vnet_name: String,
    /// The other network's group. Defaults to the cluster's.
    pub resource_group: String,
    /// Settings of the peering from the cluster's network to the other.
    pub forward_peering_properties: PeeringProperties,
    /// Settings of the peering from the other network to the cluster's.
    pub reverse_peering_properties: PeeringProperties,
}

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PeeringProperties {
    /// Accepts traffic that the far network only passes on.
    pub allow_forwarded_traffic: Option<bool>,
    /// Lets the far network use this one's gateway.
    pub allow_gateway_transit: Option<bool>,
    /// Lets machines of the two networks reach each other.
    pub allow_virtual_network_access: Option<bool>,
    /// Uses the far network's gateway.
    pub use_remote_gateways: Option<bool>,
}

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("required" = ["name"]))]
pub(crate) struct PublicIp {
    /// The address's name in the cluster's group. One that exists already is used as it is.
    #[serde_with(skip_apply)]
    #[serde(default)]
    #[schemars(!default)]
    pub name: String,
    /// A full DNS name, whose first label the address gets.
    pub dns_name: String,
    /// Azure's IP tags, such as a routing preference.
    pub ip_tags: Vec<IpTag>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct IpTag {
    /// The tag's type, such as `RoutingPreference`.
    #[serde(rename = "type")]
    pub kind: String,
    /// Its value, such as `Internet`.
    pub tag: String,
}

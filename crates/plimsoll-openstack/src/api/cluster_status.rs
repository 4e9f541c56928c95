//! OpenStackCluster's status.
//!
//! Only ids are required: Neutron allows a resource to have no name, and a load balancer need not
//! have a floating IP.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{PinnedSubnet, Resolved, Resources, ServerGroupStatus, SubnetParam, VirtualIpStatus};

/// How the cluster's infrastructure is doing.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct OpenStackClusterStatus {
    /// What the controller last saw.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "plimsoll_kube::crd::conditions")]
    pub conditions: Vec<Condition>,
    /// Progress that Cluster API waits for.
    pub initialization: Option<Initialization>,
    /// The machines' network.
    pub network: Option<NetworkStatus>,
    /// The network of floating IPs and the router's gateway.
    pub external_network: Option<ExternalNetworkStatus>,
    /// The cluster's router.
    pub router: Option<RouterStatus>,
    /// The API's load balancer.
    pub api_server_managed_load_balancer: Option<LoadBalancerStatus>,
    /// The API's virtual IP.
    #[serde(rename = "apiServerManagedVirtualIP")]
    pub api_server_managed_virtual_ip: Option<VirtualIpStatus>,
    /// What the filters of `primarySubnet` and `managedRouter` matched.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pinned_subnets: Vec<PinnedSubnet>,
    /// The control plane's managed server group.
    pub control_plane_server_group: Option<ServerGroupStatus>,
    /// The workers' managed server group.
    pub worker_server_group: Option<ServerGroupStatus>,
    /// The control plane's managed group.
    pub control_plane_security_group: Option<SecurityGroupStatus>,
    /// The workers' managed group.
    pub worker_security_group: Option<SecurityGroupStatus>,
    /// The bastion's managed group.
    pub bastion_security_group: Option<SecurityGroupStatus>,
    /// The bastion's server.
    pub bastion: Option<BastionStatus>,
    /// Nova's available zones.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub failure_domains: Vec<FailureDomain>,
}

impl OpenStackClusterStatus {
    pub(crate) fn provisioned(&self) -> bool {
        Initialization::is_provisioned(&self.initialization)
    }

    /// The ids of the subnets that a filter has matched.
    pub(crate) fn pins_of<'a>(&'a self, param: &'a SubnetParam) -> impl Iterator<Item = &'a str> {
        let pins = self.pinned_subnets.iter();
        pins.filter(|pin| Some(&pin.filter) == param.filter.as_ref()).map(|pin| pin.id.as_str())
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Initialization {
    /// True from the first time that everything was ready. It never goes back.
    pub provisioned: Option<bool>,
}

impl Initialization {
    pub(crate) fn done() -> Option<Self> {
        Some(Self { provisioned: Some(true) })
    }

    pub(crate) fn is_provisioned(initialization: &Option<Self>) -> bool {
        matches!(initialization, Some(Self { provisioned: Some(true) }))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct NetworkStatus {
    /// The network's id.
    #[schemars(length(min = 1))]
    pub id: String,
    /// Its name.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// Its tags.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    pub tags: Vec<String>,
    /// The subnets in use.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub subnets: Vec<SubnetStatus>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct SubnetStatus {
    /// The subnet's id.
    #[schemars(length(min = 1))]
    pub id: String,
    /// Its name.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// Its address range.
    #[schemars(length(min = 1))]
    pub cidr: String,
    /// Its tags.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    pub tags: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct ExternalNetworkStatus {
    /// The network's id.
    #[schemars(length(min = 1))]
    pub id: String,
    /// Its name.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// Its tags.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    pub tags: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct RouterStatus {
    /// The router's id.
    #[schemars(length(min = 1))]
    pub id: String,
    /// Its name.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// Its addresses on the external network.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    pub ips: Vec<String>,
    /// Its tags.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    pub tags: Vec<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct LoadBalancerStatus {
    /// The load balancer's id.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub id: String,
    /// Its name.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// Its floating IP.
    pub ip: Option<String>,
    /// Its address on its own network.
    #[serde(rename = "internalIP")]
    pub internal_ip: Option<String>,
    /// Its health as Octavia sees it, such as `ONLINE` or `DEGRADED`.
    pub operating_status: Option<String>,
    /// The sources that may connect.
    #[serde(rename = "allowedCIDRs")]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    pub allowed_cidrs: Vec<String>,
    /// The network of its address.
    pub load_balancer_network: Option<NetworkStatus>,
    /// Its tags.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    pub tags: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct SecurityGroupStatus {
    /// The group's id.
    #[schemars(length(min = 1))]
    pub id: String,
    /// Its name.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct BastionStatus {
    /// The server's id in Nova.
    pub id: Option<String>,
    /// Its name.
    pub name: Option<String>,
    /// Its state in Nova, such as `ACTIVE`.
    pub state: Option<String>,
    /// Its address on the cluster's network.
    pub ip: Option<String>,
    /// Its floating IP.
    #[serde(rename = "floatingIP")]
    pub floating_ip: Option<String>,
    /// The Nova key pair that it accepts.
    pub ssh_key_name: Option<String>,
    /// The ids that its references stand for.
    pub resolved: Option<Resolved>,
    /// What was created for it.
    pub resources: Option<Resources>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct FailureDomain {
    /// The zone's name.
    #[schemars(length(min = 1, max = 256))]
    pub name: String,
    /// Whether control plane machines may be placed here.
    pub control_plane: Option<bool>,
    /// Further facts about the zone.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub attributes: BTreeMap<String, String>,
}

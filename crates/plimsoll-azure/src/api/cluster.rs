//! AzureCluster.

use std::collections::BTreeMap;

use kube::CustomResource;
use plimsoll_core::Failure;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    CloudProviderConfigOverrides, Condition, NetworkSpec, OperationState, PublicIp, Subnet, Tags,
    is_unset, not_defaulted,
};

/// The network and load balancers that a cluster should have.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "infrastructure.cluster.x-k8s.io", version = "v1beta1", namespaced)]
#[kube(category = "cluster-api", derive = "Default", derive = "PartialEq")]
#[serde(rename_all = "camelCase")]
#[kube(kind = "AzureCluster", status = "AzureClusterStatus")]
#[kube(doc = "The Azure side of a Cluster API Cluster.")]
#[schemars(extend("required" = ["location"]))]
pub(crate) struct AzureClusterSpec {
    /// The Azure region, such as `westeurope`.
    pub location: String,
    /// The edge zone to build in. Needs the feature gate EdgeZone.
    pub extended_location: Option<ExtendedLocation>,
    /// The subscription. Defaults to the manager's `AZURE_SUBSCRIPTION_ID`.
    #[serde(rename = "subscriptionID")]
    pub subscription_id: String,
    /// The resource group, which is created if it is absent. Defaults to this object's name.
    pub resource_group: String,
    /// AzurePublicCloud (the default), AzureChinaCloud or AzureUSGovernmentCloud.
    pub azure_environment: String,
    /// The AzureClusterIdentity to log in with.
    pub identity_ref: Option<IdentityRef>,
    /// Tags for everything that is created for the cluster and its machines.
    pub additional_tags: Tags,
    /// Whether the control plane runs on this cluster's machines. If not, there is no API load
    /// balancer, and someone else fills in `controlPlaneEndpoint`.
    #[schemars(extend("default" = true))]
    pub control_plane_enabled: Option<bool>,
    /// Where the API server is reached. The controller fills in what is missing.
    pub control_plane_endpoint: Endpoint,
    /// Keeps control plane machines out of the zones listed here without `controlPlane: true`.
    pub failure_domains: BTreeMap<String, FailureDomain>,
    /// The virtual network, its subnets and the load balancers.
    pub network_spec: NetworkSpec,
    /// A way in to machines that have no public address.
    pub bastion_spec: BastionSpec,
    /// Rate limits and back-off for the workload cluster's cloud provider.
    pub cloud_provider_config_overrides: Option<CloudProviderConfigOverrides>,
}

impl AzureCluster {
    /// The name of its Cluster, which is in the tags and in some names.
    pub(crate) fn cluster_name(&self) -> &str {
        let own = self.metadata.name.as_deref();
        plimsoll_kube::cluster_api::cluster_name(&self.metadata).or(own).unwrap_or_default()
    }
}

impl AzureClusterSpec {
    pub(crate) fn has_control_plane(&self) -> bool {
        self.control_plane_enabled != Some(false)
    }

    pub(crate) fn bastion(&self) -> Option<&Bastion> {
        self.bastion_spec.azure_bastion.as_ref()
    }

    /// Every subnet, the bastion's included.
    pub(crate) fn all_subnets(&self) -> impl Iterator<Item = &Subnet> {
        self.network_spec.subnets.iter().chain(self.bastion().map(|bastion| &bastion.subnet))
    }

    /// Fails unless every name that resources are derived from is there.
    pub(crate) fn require_defaults(&self) -> Result<(), Failure> {
        self.missing_default().map_or(Ok(()), |field| Err(not_defaulted(&format!("spec.{field}"))))
    }

    fn missing_default(&self) -> Option<&'static str> {
        let network = &self.network_spec;
        let balancers = || network.load_balancers().map(|(_, balancer)| balancer);
        let api = network.api_server_lb.as_ref();
        let bastion_is_bare = |it: &Bastion| {
            [&it.name, &it.subnet.name, &it.public_ip.name].iter().any(|name| name.is_empty())
        };
        let gaps = [
            ("resourceGroup", self.resource_group.is_empty()),
            ("networkSpec.vnet.name", network.vnet.name.is_empty()),
            ("networkSpec.vnet.resourceGroup", network.vnet.resource_group.is_empty()),
            ("networkSpec.subnets", network.subnets.is_empty()),
            ("networkSpec.subnets[].name", network.subnets.iter().any(|it| it.name.is_empty())),
            (
                "networkSpec.subnets[].cidrBlocks",
                self.all_subnets().any(|it| it.cidr_blocks.is_empty() && it.id.is_empty()),
            ),
            (
                "networkSpec.vnet.peerings[].resourceGroup",
                network.vnet.peerings.iter().any(|it| it.resource_group.is_empty()),
            ),
            (
                "networkSpec.apiServerLB.frontendIPs",
                self.has_control_plane() && api.is_none_or(|it| it.frontend_ips.is_empty()),
            ),
            ("networkSpec.*LB.name", balancers().any(|it| it.name.is_empty())),
            ("networkSpec.*LB.backendPool", balancers().any(|it| it.backend_pool.name.is_empty())),
            ("bastionSpec.azureBastion.name", self.bastion().is_some_and(bastion_is_bare)),
        ];
        gaps.into_iter().find_map(|(field, missing)| missing.then_some(field))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ExtendedLocation {
    /// The edge zone's name.
    pub name: String,
    /// Always EdgeZone.
    #[serde(rename = "type")]
    #[schemars(extend("enum" = ["EdgeZone"]))]
    pub kind: String,
}

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub(crate) struct IdentityRef {
    /// Always AzureClusterIdentity.
    pub kind: String,
    /// The identity's name.
    pub name: String,
    /// The identity's namespace. Defaults to the cluster's.
    pub namespace: String,
    /// Not read.
    pub api_version: String,
    /// Not read.
    pub field_path: String,
    /// Not read.
    pub resource_version: String,
    /// Not read.
    pub uid: String,
}

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Endpoint {
    /// The API server's name or address.
    #[schemars(length(max = 512))]
    pub host: String,
    /// The port that the load balancer listens on.
    pub port: i32,
}

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct FailureDomain {
    /// Whether control plane machines may be placed here.
    pub control_plane: bool,
    /// Free-form notes, which are passed on to the Cluster.
    pub attributes: BTreeMap<String, String>,
}

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct BastionSpec {
    /// An Azure Bastion host. `{}` asks for one with the defaults.
    pub azure_bastion: Option<Bastion>,
}

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Bastion {
    /// Defaults to `<cluster>-azure-bastion`.
    pub name: String,
    /// The host's own subnet, which Azure wants to be called AzureBastionSubnet.
    pub subnet: Subnet,
    /// The host's address.
    #[serde(rename = "publicIP")]
    pub public_ip: PublicIp,
    /// The host's tier.
    #[schemars(extend("default" = "Basic"))]
    pub sku: BastionSku,
    /// Lets native SSH and RDP clients connect. Needs the Standard tier.
    #[schemars(extend("default" = false))]
    pub enable_tunneling: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) enum BastionSku {
    #[default]
    Basic,
    Standard,
}

/// How the cluster's infrastructure is doing.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AzureClusterStatus {
    /// What the controller last saw.
    pub conditions: Vec<Condition>,
    /// Whether it has been provisioned. This stays true; for health, read the Ready condition.
    pub ready: bool,
    /// The availability zones that machines can be placed in.
    pub failure_domains: BTreeMap<String, FailureDomain>,
    /// The Azure operations that are being waited for.
    pub long_running_operation_states: Vec<OperationState>,
}

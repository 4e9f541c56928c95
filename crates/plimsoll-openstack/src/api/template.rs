//! OpenStackClusterTemplate and OpenStackMachineTemplate.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{OpenStackClusterSpec, OpenStackMachineSpec};

/// What to stamp out.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "infrastructure.cluster.x-k8s.io", version = "v1beta2", namespaced)]
#[kube(kind = "OpenStackClusterTemplate", shortname = "osct", category = "cluster-api")]
#[kube(derive = "Default", derive = "PartialEq")]
#[kube(doc = "A pattern for the OpenStackClusters of a ClusterClass.")]
pub(crate) struct OpenStackClusterTemplateSpec {
    /// The OpenStackCluster to create.
    pub template: ClusterTemplate,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ClusterTemplate {
    /// Labels and annotations for each copy.
    pub metadata: Option<TemplateMetadata>,
    /// The spec of each copy.
    pub spec: OpenStackClusterSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("minProperties" = 1))]
pub(crate) struct TemplateMetadata {
    /// Labels for each copy.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Annotations for each copy.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

/// What to stamp out.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "infrastructure.cluster.x-k8s.io", version = "v1beta2", namespaced)]
#[kube(kind = "OpenStackMachineTemplate", shortname = "osmt", category = "cluster-api")]
#[kube(derive = "Default", derive = "PartialEq")]
#[kube(status = "OpenStackMachineTemplateStatus", doc = "A pattern for OpenStackMachines.")]
pub(crate) struct OpenStackMachineTemplateSpec {
    /// The OpenStackMachine to create.
    pub template: MachineTemplate,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct MachineTemplate {
    /// The spec of each copy.
    pub spec: OpenStackMachineSpec,
}

/// What an autoscaler needs to know before any machine exists.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct OpenStackMachineTemplateStatus {
    /// What the controller last saw.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "plimsoll_kube::crd::conditions")]
    pub conditions: Vec<Condition>,
    /// The resources of one machine.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "plimsoll_kube::crd::quantities")]
    pub capacity: BTreeMap<String, Quantity>,
    /// Facts about one machine's Node.
    pub node_info: Option<NodeInfo>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("minProperties" = 1))]
pub(crate) struct NodeInfo {
    /// The image's operating system, such as `linux`.
    pub operating_system: Option<String>,
    /// The image's processor architecture, such as `arm64`.
    pub architecture: Option<String>,
}

//! AzureClusterTemplate and AzureMachineTemplate.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AzureClusterSpec, AzureMachineSpec, Quantity, is_unset};

/// What to stamp out.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "infrastructure.cluster.x-k8s.io", version = "v1beta1", namespaced)]
#[kube(category = "cluster-api", derive = "Default", derive = "PartialEq")]
#[serde(rename_all = "camelCase")]
#[kube(kind = "AzureClusterTemplate", doc = "A pattern for the AzureClusters of a ClusterClass.")]
pub(crate) struct AzureClusterTemplateSpec {
    /// The AzureCluster to create.
    #[serde_with(skip_apply)]
    pub template: ClusterTemplate,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ClusterTemplate {
    /// The spec of each copy, without what two clusters cannot share.
    pub spec: AzureClusterSpec,
}

/// What to stamp out.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "infrastructure.cluster.x-k8s.io", version = "v1beta1", namespaced)]
#[kube(category = "cluster-api", derive = "Default", derive = "PartialEq")]
#[serde(rename_all = "camelCase")]
#[kube(kind = "AzureMachineTemplate", status = "AzureMachineTemplateStatus")]
#[kube(doc = "A pattern for AzureMachines.")]
pub(crate) struct AzureMachineTemplateSpec {
    /// The AzureMachine to create.
    #[serde_with(skip_apply)]
    pub template: MachineTemplate,
}

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct MachineTemplate {
    /// Labels and annotations for each copy.
    pub metadata: TemplateMetadata,
    /// The spec of each copy.
    #[serde_with(skip_apply)]
    pub spec: AzureMachineSpec,
}

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TemplateMetadata {
    /// Labels for each copy.
    pub labels: BTreeMap<String, String>,
    /// Annotations for each copy.
    pub annotations: BTreeMap<String, String>,
}

/// What an autoscaler needs to know before any machine exists.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AzureMachineTemplateStatus {
    /// The resources of one machine.
    pub capacity: BTreeMap<String, Quantity>,
    /// Facts about one machine's Node.
    pub node_info: Option<NodeInfo>,
}

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct NodeInfo {
    /// The processor's architecture.
    #[schemars(extend("enum" = ["amd64", "arm64"]))]
    pub architecture: String,
    /// The operating system.
    #[schemars(extend("enum" = ["linux", "windows"]))]
    pub operating_system: String,
}

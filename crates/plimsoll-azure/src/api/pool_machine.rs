//! AzureMachinePoolMachine.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Condition, OperationState, is_unset};

/// Which instance it stands for.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "infrastructure.cluster.x-k8s.io", version = "v1beta1", namespaced)]
#[kube(category = "cluster-api", derive = "Default", derive = "PartialEq")]
#[serde(rename_all = "camelCase")]
#[kube(kind = "AzureMachinePoolMachine", status = "AzureMachinePoolMachineStatus")]
#[kube(shortname = "ampm", doc = "One instance of an AzureMachinePool, which makes these itself.")]
#[schemars(extend("required" = ["providerID"]))]
pub(crate) struct AzureMachinePoolMachineSpec {
    /// The instance's id, as its Node has it.
    #[serde(rename = "providerID")]
    pub provider_id: String,
    /// Its number in a Uniform set, or its name in a Flexible one.
    #[serde(rename = "instanceID")]
    pub instance_id: String,
}

/// How the instance is doing.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AzureMachinePoolMachineStatus {
    /// What the controller last saw.
    pub conditions: Vec<Condition>,
    /// Whether its Node has ever been ready. This stays true; for health, read the Ready condition.
    pub ready: bool,
    /// Its Node in the workload cluster.
    pub node_ref: Option<NodeRef>,
    /// Its kubelet's version.
    pub version: String,
    /// Its host name.
    pub instance_name: String,
    /// Its provisioning state.
    pub provisioning_state: Option<String>,
    /// Whether it was made from the pool's present template and image.
    pub latest_model_applied: Option<bool>,
    /// Set only when the instance is gone for good.
    pub failure_reason: Option<String>,
    /// The same, for people.
    pub failure_message: Option<String>,
    /// The Azure operations that are being waited for.
    pub long_running_operation_states: Vec<OperationState>,
}

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub(crate) struct NodeRef {
    /// The Node's name.
    pub name: String,
    /// The Node's UID.
    pub uid: String,
    /// Always v1.
    pub api_version: String,
    /// Always Node.
    pub kind: String,
    /// Never set.
    pub namespace: String,
    /// Never set.
    pub resource_version: String,
    /// Never set.
    pub field_path: String,
}

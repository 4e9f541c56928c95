//! AzureMachinePool.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    AdditionalCapabilities, AzureMachineSpec, Condition, DataDisk, Diagnostics, Image,
    NetworkInterface, NodeInfo, OperationState, OsDisk, Quantity, SecurityProfile, SpotOptions,
    SystemAssignedRole, Tags, UserAssignedIdentity, VmExtension, VmIdentity, is_unset,
};

/// The scale set that a machine pool should have. The MachinePool gives its size and its zones.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "infrastructure.cluster.x-k8s.io", version = "v1beta1", namespaced)]
#[kube(category = "cluster-api", derive = "Default", derive = "PartialEq")]
#[serde(rename_all = "camelCase")]
#[kube(kind = "AzureMachinePool", status = "AzureMachinePoolStatus", shortname = "amp")]
#[kube(doc = "The Azure side of a Cluster API MachinePool.")]
#[schemars(extend("required" = ["location", "template"]))]
pub(crate) struct AzureMachinePoolSpec {
    /// The region, which must be that of the cluster's network.
    pub location: String,
    /// What each instance is like. An edit replaces the instances, as `strategy` allows.
    pub template: InstanceTemplate,
    /// Whether the instances belong to the set (Uniform) or are ordinary VMs (Flexible).
    #[schemars(extend("default" = "Uniform"))]
    pub orchestration_mode: OrchestrationMode,
    /// How outdated instances are replaced.
    #[schemars(extend("default" = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0, "deletePolicy": "Oldest"}}))]
    pub strategy: Strategy,
    /// Over how many fault domains the instances spread. A Flexible set defaults to 1.
    pub platform_fault_domain_count: Option<i32>,
    /// Whether every zone must have as many instances. It needs several zones.
    pub zone_balance: Option<bool>,
    /// Tags for the scale set, on top of the cluster's.
    pub additional_tags: Tags,
    /// The kind of managed identity that the instances have.
    #[schemars(extend("default" = "None"))]
    pub identity: VmIdentity,
    /// For UserAssigned: the identities.
    pub user_assigned_identities: Vec<UserAssignedIdentity>,
    /// For SystemAssigned: the role that the identity is given.
    pub system_assigned_identity_role: Option<SystemAssignedRole>,
    /// The scale set's id. The controller sets it.
    #[serde(rename = "providerID")]
    pub provider_id: String,
    /// The instances' ids. The controller keeps it, and Cluster API deletes the Node of one that leaves.
    #[serde(rename = "providerIDList")]
    pub provider_id_list: Vec<String>,
    /// Deprecated: moved into `systemAssignedIdentityRole`.
    pub role_assignment_name: String,
}

impl AzureMachinePoolSpec {
    /// An instance as a single machine, whose defaults, checks and requests then serve pools too.
    pub(crate) fn as_machine(&self) -> AzureMachineSpec {
        let template = self.template.clone();
        AzureMachineSpec {
            provider_id: self.provider_id.clone(),
            additional_tags: self.additional_tags.clone(),
            identity: self.identity,
            user_assigned_identities: self.user_assigned_identities.clone(),
            system_assigned_identity_role: self.system_assigned_identity_role.clone(),
            role_assignment_name: self.role_assignment_name.clone(),
            vm_size: template.vm_size,
            image: template.image,
            os_disk: template.os_disk,
            data_disks: template.data_disks,
            ssh_public_key: template.ssh_public_key,
            additional_capabilities: template.additional_capabilities,
            network_interfaces: template.network_interfaces,
            spot_vm_options: template.spot_vm_options,
            security_profile: template.security_profile,
            diagnostics: template.diagnostics,
            vm_extensions: template.vm_extensions,
            disable_vm_bootstrap_extension: template.disable_vm_bootstrap_extension,
            subnet_name: template.subnet_name,
            accelerated_networking: template.accelerated_networking,
            ..AzureMachineSpec::default()
        }
    }
}

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("required" = ["osDisk", "vmSize"]))]
pub(crate) struct InstanceTemplate {
    /// The VMs' size, such as `Standard_D2s_v3`.
    pub vm_size: String,
    /// The image to boot, from exactly one source. Defaults to Cluster API's community image.
    pub image: Option<Image>,
    /// The disk that each boots from.
    pub os_disk: OsDisk,
    /// Further disks, which are deleted with their instance.
    pub data_disks: Vec<DataDisk>,
    /// A line of `authorized_keys`, in base64. Defaults to a key whose private half nobody has.
    pub ssh_public_key: String,
    /// Hardware features to turn on.
    pub additional_capabilities: Option<AdditionalCapabilities>,
    /// Each instance's interfaces. Defaults to one, in the nodes' subnet.
    pub network_interfaces: Vec<NetworkInterface>,
    /// Makes them spot VMs. `{}` takes the defaults.
    #[serde(rename = "spotVMOptions")]
    pub spot_vm_options: Option<SpotOptions>,
    /// Trusted launch, confidential computing and encryption at the host.
    pub security_profile: Option<SecurityProfile>,
    /// Defaults to boot diagnostics in storage that Azure manages.
    pub diagnostics: Option<Diagnostics>,
    /// Extensions to install.
    pub vm_extensions: Vec<VmExtension>,
    /// Set it to false for the extension that reports whether bootstrapping succeeded.
    #[serde(rename = "disableVMBootstrapExtension")]
    pub disable_vm_bootstrap_extension: Option<bool>,
    /// How many minutes' notice, from 5 to 15, an instance gets of its deletion.
    pub terminate_notification_timeout: Option<i64>,
    /// Deprecated: moved into `networkInterfaces`.
    pub subnet_name: String,
    /// Deprecated: moved into `networkInterfaces`.
    pub accelerated_networking: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) enum OrchestrationMode {
    #[default]
    Uniform,
    Flexible,
}

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Strategy {
    /// Always RollingUpdate.
    #[serde(rename = "type")]
    #[schemars(extend("default" = "RollingUpdate", "enum" = ["RollingUpdate"]))]
    pub kind: String,
    /// The limits of a rollout.
    pub rolling_update: RollingUpdate,
}

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RollingUpdate {
    /// How many instances there may be beyond the replicas: a number, or a percentage, rounded up.
    #[schemars(extend("default" = 1))]
    pub max_surge: Option<IntOrString>,
    /// How many of the replicas may lack a ready Node: a number, or a percentage, rounded down.
    #[schemars(extend("default" = 0))]
    pub max_unavailable: Option<IntOrString>,
    /// Which of the instances that are equally healthy goes first.
    #[schemars(extend("default" = "Oldest"))]
    pub delete_policy: DeletePolicy,
}

impl RollingUpdate {
    /// `maxSurge` for this many replicas, unless it is malformed.
    pub(crate) fn surge(&self, replicas: usize) -> Option<usize> {
        self.max_surge.as_ref().map_or(Some(1), |it| Some(hundredths(it, replicas)?.div_ceil(100)))
    }

    /// `maxUnavailable` for this many replicas, unless it is malformed.
    pub(crate) fn unavailable(&self, replicas: usize) -> Option<usize> {
        self.max_unavailable.as_ref().map_or(Some(0), |it| Some(hundredths(it, replicas)? / 100))
    }
}

fn hundredths(amount: &IntOrString, whole: usize) -> Option<usize> {
    match amount {
        IntOrString::Int(count) => usize::try_from(*count).ok()?.checked_mul(100),
        IntOrString::String(text) => {
            text.strip_suffix('%')?.parse::<usize>().ok()?.checked_mul(whole)
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) enum DeletePolicy {
    #[default]
    Oldest,
    Newest,
    Random,
}

/// How the pool is doing.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AzureMachinePoolStatus {
    /// What the controller last saw.
    pub conditions: Vec<Condition>,
    /// Whether the scale set has been provisioned. This stays true; for health, read Ready.
    pub ready: bool,
    /// How many instances there are, ready or not.
    pub replicas: Option<i32>,
    /// The count that was asked for when scaling last ended.
    pub last_reconciled_replicas: Option<i32>,
    /// Each instance.
    pub instances: Vec<InstanceStatus>,
    /// The image that new instances boot.
    pub image: Option<Image>,
    /// The Kubernetes version of the last rollout that has ended.
    pub version: String,
    /// The scale set's provisioning state.
    pub provisioning_state: Option<String>,
    /// Tells Cluster API which kind stands for an instance.
    pub infrastructure_machine_kind: String,
    /// The resources of one instance, for an autoscaler that scales from zero.
    pub capacity: BTreeMap<String, Quantity>,
    /// Facts about one instance's Node, for the same.
    pub node_info: Option<NodeInfo>,
    /// Never set, and cleared if it was.
    pub failure_reason: Option<String>,
    /// Never set, and cleared if it was.
    pub failure_message: Option<String>,
    /// The Azure operations that are being waited for.
    pub long_running_operation_states: Vec<OperationState>,
}

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct InstanceStatus {
    /// Its id, as its Node has it.
    #[serde(rename = "providerID")]
    pub provider_id: String,
    /// Its number in a Uniform set, or its name in a Flexible one.
    #[serde(rename = "instanceID")]
    pub instance_id: String,
    /// Its host name.
    pub instance_name: String,
    /// Its provisioning state.
    pub provisioning_state: String,
    /// Its kubelet's version.
    pub version: String,
    /// Whether it was made from the present template and image.
    #[serde_with(skip_apply)]
    pub latest_model_applied: bool,
}

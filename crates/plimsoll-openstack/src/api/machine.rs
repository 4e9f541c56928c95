//! OpenStackMachine.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{
    Address, BlockDevice, FlavorParam, IdentityRef, ImageParam, Initialization, PoolRef, Port,
    Resolved, Resources, RootVolume, SchedulerHint, SecurityGroupParam, ServerGroupParam,
    ServerMetadata,
};

/// The server that a machine should have.
#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "infrastructure.cluster.x-k8s.io", version = "v1beta2", namespaced)]
#[kube(kind = "OpenStackMachine", shortname = "osm", category = "cluster-api")]
#[kube(derive = "Default", derive = "PartialEq")]
#[kube(status = "OpenStackMachineStatus", doc = "The OpenStack side of a Cluster API Machine.")]
#[serde(rename_all = "camelCase")]
pub(crate) struct OpenStackMachineSpec {
    /// Ties the machine to its Node. The controller sets it.
    #[serde(rename = "providerID")]
    pub provider_id: Option<String>,
    /// The credentials to use. Defaults to the cluster's.
    pub identity_ref: Option<IdentityRef>,
    /// The server's flavor.
    pub flavor: FlavorParam,
    /// The image to boot.
    pub image: ImageParam,
    /// The Nova key pair to install.
    pub ssh_key_name: Option<String>,
    /// The server's ports. Defaults to one on the cluster's network.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ports: Vec<Port>,
    /// Security groups to add to every port.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub security_groups: Vec<SecurityGroupParam>,
    /// Whether ports are trunk parents unless they say otherwise.
    pub trunk: Option<bool>,
    /// Tags for the server and its ports, on top of the cluster's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    pub tags: Vec<String>,
    /// Nova metadata for the server.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["key"]))]
    pub server_metadata: Vec<ServerMetadata>,
    /// Whether to attach a config drive.
    pub config_drive: Option<bool>,
    /// Boots from a volume instead of the flavor's disk.
    pub root_volume: Option<RootVolume>,
    /// Further disks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub additional_block_devices: Vec<BlockDevice>,
    /// The server group to join.
    pub server_group: Option<ServerGroupParam>,
    /// Further hints for Nova's scheduler.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub scheduler_hint_additional_properties: Vec<SchedulerHint>,
    /// The pool to claim a floating IP from.
    #[serde(rename = "floatingIPPoolRef")]
    pub floating_ip_pool_ref: Option<PoolRef>,
}

/// How the machine is doing.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct OpenStackMachineStatus {
    /// What the controller last saw.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "plimsoll_kube::crd::conditions")]
    pub conditions: Vec<Condition>,
    /// Progress that Cluster API waits for.
    pub initialization: Option<Initialization>,
    /// The server's id in Nova.
    #[serde(rename = "instanceID")]
    pub instance_id: Option<String>,
    /// The server's state in Nova, such as `ACTIVE`.
    pub instance_state: Option<String>,
    /// The server's addresses.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub addresses: Vec<Address>,
    /// The ids that the spec's references stand for.
    pub resolved: Option<Resolved>,
    /// What was created for the server.
    pub resources: Option<Resources>,
}

impl OpenStackMachineStatus {
    pub(crate) fn provisioned(&self) -> bool {
        Initialization::is_provisioned(&self.initialization)
    }
}

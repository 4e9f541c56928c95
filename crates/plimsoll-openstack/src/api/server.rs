//! OpenStackServer.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{
    Address, BlockDevice, IdentityRef, ImageParam, Initialization, PoolRef, Port, Resolved,
    Resources, RootVolume, SchedulerHint, SecretRef, SecurityGroupParam, ServerGroupParam,
    ServerMetadata,
};

/// The server that should exist.
#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "infrastructure.cluster.x-k8s.io", version = "v1alpha1", namespaced)]
#[kube(kind = "OpenStackServer", shortname = "oss", category = "cluster-api")]
#[kube(derive = "Default", derive = "PartialEq")]
#[kube(status = "OpenStackServerStatus", doc = "A Nova server with its ports and volumes.")]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.flavor) || has(self.flavorID)",
    "message": "flavor or flavorID is needed",
}]))]
pub(crate) struct OpenStackServerSpec {
    /// The credentials to use.
    pub identity_ref: IdentityRef,
    /// The zone to boot in. Nova picks one by default.
    pub availability_zone: Option<String>,
    /// The flavor's name.
    #[schemars(length(min = 1))]
    pub flavor: Option<String>,
    /// The flavor's id. It wins over `flavor`.
    #[serde(rename = "flavorID")]
    #[schemars(length(min = 1))]
    pub flavor_id: Option<String>,
    /// The image to boot.
    pub image: ImageParam,
    /// The Nova key pair to install, or empty for none.
    pub ssh_key_name: String,
    /// The server's ports.
    pub ports: Vec<Port>,
    /// Security groups for the ports that name none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub security_groups: Vec<SecurityGroupParam>,
    /// Whether ports are trunk parents unless they say otherwise.
    pub trunk: Option<bool>,
    /// Tags for the server and its ports.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    pub tags: Vec<String>,
    /// Nova metadata for the server.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["key"]))]
    pub server_metadata: Vec<ServerMetadata>,
    /// A Secret whose key `value` holds the user data.
    pub user_data_ref: Option<SecretRef>,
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

/// How the server is doing.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct OpenStackServerStatus {
    /// What the controller last saw.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "plimsoll_kube::crd::conditions")]
    pub conditions: Vec<Condition>,
    /// Whether the server is active.
    #[serde(default)]
    pub ready: bool,
    /// Whether the server has ever been active.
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

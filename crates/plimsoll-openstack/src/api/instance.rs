//! The parts of a Nova instance that machines, servers and the bastion describe alike.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::ResolvedPort;

/// A Cinder volume to boot from.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RootVolume {
    /// Its size in GiB.
    #[serde(rename = "sizeGiB")]
    #[schemars(range(min = 1))]
    pub size_gib: i32,
    /// The Cinder volume type.
    #[serde(rename = "type")]
    pub type_: Option<String>,
    /// The volume's zone. Cinder picks one by default.
    pub availability_zone: Option<VolumeZone>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.name) == (self.from == 'Name')",
    "message": "name is needed when from is Name, and not allowed otherwise",
}]))]
pub(crate) struct VolumeZone {
    /// `Name` uses `name`; `Machine` uses the server's zone.
    #[serde(default)]
    pub from: VolumeZoneSource,
    /// The zone's name.
    #[schemars(length(min = 1), pattern("^[^ ]+$"))]
    pub name: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) enum VolumeZoneSource {
    #[default]
    Name,
    Machine,
}

/// A further disk.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct BlockDevice {
    /// The device's tag, and the end of its volume's name.
    #[schemars(length(min = 1))]
    pub name: String,
    /// Its size in GiB.
    #[serde(rename = "sizeGiB")]
    #[schemars(range(min = 1))]
    pub size_gib: i32,
    /// Where it is stored.
    pub storage: BlockStorage,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct BlockStorage {
    /// `Local` is the hypervisor's disk; `Volume` is Cinder.
    #[serde(rename = "type")]
    pub type_: BlockStorageType,
    /// Settings for the type `Volume`.
    pub volume: Option<BlockVolume>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) enum BlockStorageType {
    #[default]
    Local,
    Volume,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct BlockVolume {
    /// The Cinder volume type.
    #[serde(rename = "type")]
    pub type_: Option<String>,
    /// The volume's zone. Cinder picks one by default.
    pub availability_zone: Option<VolumeZone>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct ServerMetadata {
    /// The entry's key.
    #[schemars(length(min = 1, max = 255))]
    pub key: String,
    /// The entry's value.
    #[schemars(length(min = 1, max = 255))]
    pub value: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct SchedulerHint {
    /// The hint's name.
    #[schemars(length(min = 1))]
    pub name: String,
    /// The hint's value.
    pub value: HintValue,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "has(self.bool) == (self.type == 'Bool')",
        "message": "bool is needed when type is Bool, and not allowed otherwise",
    },
    {
        "rule": "has(self.number) == (self.type == 'Number')",
        "message": "number is needed when type is Number, and not allowed otherwise",
    },
    {
        "rule": "has(self.string) == (self.type == 'String')",
        "message": "string is needed when type is String, and not allowed otherwise",
    },
]))]
pub(crate) struct HintValue {
    /// Which of the other members holds the value.
    #[serde(rename = "type")]
    pub type_: HintType,
    /// The value, for the type `Bool`.
    pub bool: Option<bool>,
    /// The value, for the type `Number`.
    pub number: Option<i32>,
    /// The value, for the type `String`.
    #[schemars(length(min = 1, max = 255))]
    pub string: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) enum HintType {
    Bool,
    #[default]
    String,
    Number,
}

/// The ids that the spec's references stand for.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Resolved {
    /// The flavor's id.
    #[serde(rename = "flavorID")]
    pub flavor_id: Option<String>,
    /// The image's id.
    #[serde(rename = "imageID")]
    pub image_id: Option<String>,
    /// The server group's id.
    #[serde(rename = "serverGroupID")]
    pub server_group_id: Option<String>,
    /// The ports to create, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ports: Vec<ResolvedPort>,
}

/// What was created for the server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Resources {
    /// Its ports, in the spec's order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ports: Vec<PortStatus>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct PortStatus {
    /// The port's id.
    #[schemars(length(min = 1))]
    pub id: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Address {
    /// `InternalIP`, `ExternalIP` or `InternalDNS`.
    #[serde(rename = "type")]
    pub type_: String,
    /// The address or name.
    pub address: String,
}

//! Ways to point at something that already exists: credentials and cloud resources.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::non_empty;

/// The credentials to use.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct IdentityRef {
    /// The kind of object that `name` refers to.
    #[serde(default, rename = "type")]
    pub type_: IdentityType,
    /// A Secret in this namespace that holds `clouds.yaml`, or an OpenStackClusterIdentity.
    #[schemars(length(min = 1))]
    pub name: String,
    /// The entry to use in `clouds.yaml`.
    #[schemars(length(min = 1))]
    pub cloud_name: String,
    /// Overrides the entry's region. It cannot change.
    pub region: Option<String>,
}

impl IdentityRef {
    pub(crate) fn region(&self) -> Option<&str> {
        non_empty(&self.region)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) enum IdentityType {
    #[default]
    Secret,
    ClusterIdentity,
}

/// An existing resource, by id or by filter.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("minProperties" = 1, "maxProperties" = 1))]
pub(crate) struct Param<F> {
    /// The resource's id.
    #[schemars(extend("format" = "uuid"))]
    pub id: Option<String>,
    /// A search for the resource.
    pub filter: Option<F>,
}

impl<F> Param<F> {
    pub(crate) fn by_id(id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), filter: None }
    }
}

pub(crate) type NetworkParam = Param<Filter>;
pub(crate) type RouterParam = Param<Filter>;
pub(crate) type SecurityGroupParam = Param<Filter>;
pub(crate) type SubnetParam = Param<SubnetFilter>;
pub(crate) type ServerGroupParam = Param<NameFilter>;

/// A search in Neutron. Every member that is given must match.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("minProperties" = 1))]
pub(crate) struct Filter {
    /// The exact name.
    pub name: Option<String>,
    /// The exact description.
    pub description: Option<String>,
    /// The project that owns the resource.
    #[serde(rename = "projectID")]
    pub project_id: Option<String>,
    /// It has all of these tags.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    #[schemars(inner(length(min = 1), pattern("^[^,]+$")))]
    pub tags: Vec<String>,
    /// It has at least one of these tags.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    #[schemars(inner(length(min = 1), pattern("^[^,]+$")))]
    pub tags_any: Vec<String>,
    /// It lacks at least one of these tags.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    #[schemars(inner(length(min = 1), pattern("^[^,]+$")))]
    pub not_tags: Vec<String>,
    /// It has none of these tags.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    #[schemars(inner(length(min = 1), pattern("^[^,]+$")))]
    pub not_tags_any: Vec<String>,
}

/// A search for a subnet. Every member that is given must match.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("minProperties" = 1))]
pub(crate) struct SubnetFilter {
    #[serde(flatten)]
    pub common: Filter,
    /// The subnet's address range.
    pub cidr: Option<String>,
    /// The address of its gateway.
    #[serde(rename = "gatewayIP")]
    pub gateway_ip: Option<String>,
    /// 4 or 6.
    pub ip_version: Option<i32>,
    /// How IPv6 addresses are assigned, such as `slaac`.
    pub ipv6_address_mode: Option<String>,
    /// How IPv6 routers advertise, such as `slaac`.
    #[serde(rename = "ipv6RAMode")]
    pub ipv6_ra_mode: Option<String>,
}

/// A search by name.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("minProperties" = 1))]
pub(crate) struct NameFilter {
    /// The exact name.
    pub name: Option<String>,
}

/// A flavor, by id or by name.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("minProperties" = 1, "maxProperties" = 1))]
pub(crate) struct FlavorParam {
    /// The flavor's id, which need not be a UUID.
    pub id: Option<String>,
    /// A search for the flavor.
    pub filter: Option<NameFilter>,
}

/// An image, by id, by filter or through an Image object.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("minProperties" = 1, "maxProperties" = 1))]
pub(crate) struct ImageParam {
    /// The image's id.
    #[schemars(extend("format" = "uuid"))]
    pub id: Option<String>,
    /// A search that matches exactly one image.
    pub filter: Option<ImageFilter>,
    /// An Image of the OpenStack Resource Controller, in this namespace.
    pub image_ref: Option<ImageRef>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("minProperties" = 1))]
pub(crate) struct ImageFilter {
    /// The exact name.
    pub name: Option<String>,
    /// It has all of these tags.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    pub tags: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct ImageRef {
    /// The Image's name.
    #[schemars(length(min = 1))]
    pub name: String,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub(crate) struct PoolRef {
    /// The pool's API group.
    pub api_group: Option<String>,
    /// The pool's kind.
    pub kind: String,
    /// The pool's name, in this namespace.
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub(crate) struct SecretRef {
    /// The Secret's name, in this namespace.
    #[serde(default)]
    pub name: String,
}

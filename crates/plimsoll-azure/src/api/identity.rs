//! AzureClusterIdentity.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Condition, is_unset};

/// Who to log in as, and who may do so.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "infrastructure.cluster.x-k8s.io", version = "v1beta1", namespaced)]
#[kube(category = "cluster-api", derive = "Default", derive = "PartialEq")]
#[serde(rename_all = "camelCase")]
#[kube(kind = "AzureClusterIdentity", status = "AzureClusterIdentityStatus")]
#[kube(doc = "An Azure identity that AzureClusters log in with.")]
#[schemars(extend("required" = ["clientID", "tenantID", "type"]))]
pub(crate) struct AzureClusterIdentitySpec {
    /// How the identity is proved.
    #[serde_with(skip_apply)]
    #[serde(rename = "type")]
    pub kind: IdentityType,
    /// The Entra tenant.
    #[serde(rename = "tenantID")]
    pub tenant_id: String,
    /// The client id of the application or managed identity.
    #[serde(rename = "clientID")]
    pub client_id: String,
    /// The Secret whose key `clientSecret` holds the password or the certificate.
    pub client_secret: SecretRef,
    /// A certificate file in the manager's container, instead of the Secret.
    pub cert_path: String,
    /// The namespaces whose clusters may use it. Unset allows none, and `{}` allows all.
    pub allowed_namespaces: Option<AllowedNamespaces>,
    /// For UserAssignedIdentityCredential: a credentials file in the manager's container.
    pub user_assigned_identity_credentials_path: String,
    /// For UserAssignedIdentityCredential: `public`, `china` or `usgovernment`.
    pub user_assigned_identity_credentials_cloud_type: String,
    /// Deprecated, and not read.
    #[serde(rename = "resourceID")]
    pub resource_id: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) enum IdentityType {
    #[default]
    ServicePrincipal,
    ManualServicePrincipal,
    ServicePrincipalCertificate,
    WorkloadIdentity,
    #[serde(rename = "UserAssignedMSI")]
    UserAssignedMsi,
    UserAssignedIdentityCredential,
}

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub(crate) struct SecretRef {
    /// The Secret's name.
    pub name: String,
    /// The Secret's namespace.
    pub namespace: String,
}

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AllowedNamespaces {
    /// Namespaces by name.
    pub list: Option<Vec<String>>,
    /// Namespaces by label. An empty selector matches none.
    #[schemars(extend("x-kubernetes-map-type" = "atomic"))]
    pub selector: Option<LabelSelector>,
}

/// Nothing is written here: problems with an identity show on the objects that use it.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AzureClusterIdentityStatus {
    /// Not written.
    pub conditions: Vec<Condition>,
}

//! The reasons that the client's failures carry.

pub(crate) use plimsoll_client::reason::*;

/// Permanent: the cloud refuses the credential, or its token has no project.
pub(crate) const AUTHENTICATION_FAILED: &str = "OpenStackAuthenticationFailed";
/// Permanent: the catalog lacks the region or the interface.
pub(crate) const ENDPOINT_NOT_FOUND: &str = "EndpointNotFound";
/// Permanent: the catalog lacks the service, or the service is too old.
pub(crate) const SERVICE_NOT_OFFERED: &str = "ServiceNotOffered";
/// Transient: a 501, which is how Octavia says that its provider lacks a feature.
pub(crate) const NOT_IMPLEMENTED: &str = "NotImplemented";

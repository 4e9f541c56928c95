//! The reasons that the client's failures carry.

/// Permanent: clouds.yaml or the CA bundle cannot be used.
pub(crate) const INVALID_CREDENTIALS: &str = "InvalidCredentials";
/// Permanent: the cloud refuses the credential, or its token has no project.
pub(crate) const AUTHENTICATION_FAILED: &str = "OpenStackAuthenticationFailed";
/// Permanent: the catalog lacks the region or the interface.
pub(crate) const ENDPOINT_NOT_FOUND: &str = "EndpointNotFound";
/// Permanent: the catalog lacks the service, or the service is too old.
pub(crate) const SERVICE_NOT_OFFERED: &str = "ServiceNotOffered";
/// Permanent: the endpoint's certificate does not verify.
pub(crate) const UNTRUSTED_CERTIFICATE: &str = "UntrustedCertificate";
/// Permanent: a 403 that is not about quota.
pub(crate) const FORBIDDEN: &str = "Forbidden";
/// Permanent: any other 4xx.
pub(crate) const REQUEST_REFUSED: &str = "RequestRefused";

/// Transient: the service may have got the request, and may yet carry it out.
pub(crate) const NO_ANSWER: &str = "NoAnswer";
/// Transient: no connection, a 5xx, or an answer that makes no sense.
pub(crate) const CLOUD_UNAVAILABLE: &str = "CloudUnavailable";
/// Transient: a conflict, or something changed under the request.
pub(crate) const CLOUD_BUSY: &str = "CloudBusy";
/// Transient: the project's quota is used up.
pub(crate) const QUOTA_EXCEEDED: &str = "QuotaExceeded";
/// Transient: a rate limit.
pub(crate) const THROTTLED: &str = "Throttled";
/// Transient: a 501, which is how Octavia says that its provider lacks a feature.
pub(crate) const NOT_IMPLEMENTED: &str = "NotImplemented";

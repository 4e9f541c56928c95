//! The reasons that mean the same in every cloud.

/// Permanent: the credentials or the CA bundle cannot be used.
pub const INVALID_CREDENTIALS: &str = "InvalidCredentials";
/// Permanent: the endpoint's certificate does not verify.
pub const UNTRUSTED_CERTIFICATE: &str = "UntrustedCertificate";
/// Permanent: a 403 that is not about quota.
pub const FORBIDDEN: &str = "Forbidden";
/// Permanent: any other 4xx.
pub const REQUEST_REFUSED: &str = "RequestRefused";

/// Transient: the service may have got the request, and may yet carry it out.
pub const NO_ANSWER: &str = "NoAnswer";
/// Transient: no connection, a 5xx, or an answer that makes no sense.
pub const CLOUD_UNAVAILABLE: &str = "CloudUnavailable";
/// Transient: a conflict, or something changed under the request.
pub const CLOUD_BUSY: &str = "CloudBusy";
/// Transient: a quota is used up.
pub const QUOTA_EXCEEDED: &str = "QuotaExceeded";
/// Transient: a rate limit.
pub const THROTTLED: &str = "Throttled";

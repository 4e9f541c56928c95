//! What an unsuccessful reply means.

use plimsoll_core::Failure;
use reqwest::StatusCode;

use super::explanation::Fault;
use super::service::Service;
use super::transport::Reply;
use super::{reason, refused};

/// The failure for a reply from the service called `peer`. Its message holds none of `secrets`.
///
/// A transient failure has a delay only if the reply asks for a pause in all calls.
pub(super) fn classify(peer: &str, reply: &Reply, secrets: &[&str]) -> Failure {
    let status = reply.status;
    let fault = Fault::read(&reply.body);
    let answer = format!("{peer} answered {}", reply.status_text());
    let message = match fault.as_ref().map(|fault| fault.explanation(secrets)) {
        _ if status.is_redirection() => format!("{answer}, and redirects are not followed"),
        Some(explanation) if !explanation.is_empty() => format!("{answer}: {explanation}"),
        _ if status == StatusCode::NOT_FOUND => {
            format!("{answer}, but not in its own words: a proxy or a wrong URL may be in the way")
        }
        _ => answer,
    };
    let fault = fault.unwrap_or_default();
    let pause = reply.retry_after();
    let reason = match status.as_u16() {
        // Cinder's "Retry-After" on a quota is no reason to stop reading.
        403 | 409 | 413 if is_quota(&fault) => {
            return Failure::transient(reason::QUOTA_EXCEEDED, message);
        }
        429 => reason::THROTTLED,
        // How rate limits were reported before there was a 429.
        413 if pause.is_some() => reason::THROTTLED,
        413 if fault.kind == "overLimit" => reason::QUOTA_EXCEEDED,
        409 => reason::CLOUD_BUSY,
        // Something that the request refers to has just vanished.
        404 if names_a_resource(&fault) => reason::CLOUD_BUSY,
        404 | 408 => reason::CLOUD_UNAVAILABLE,
        401 => return refused(reason::AUTHENTICATION_FAILED, message),
        403 => return refused(reason::FORBIDDEN, message),
        400..=499 => return refused(reason::REQUEST_REFUSED, message),
        501 => reason::NOT_IMPLEMENTED,
        // A proxy gave up on the service.
        502 | 504 => reason::NO_ANSWER,
        _ => reason::CLOUD_UNAVAILABLE,
    };
    let failure = Failure::transient(reason, message);
    match pause {
        Some(pause) => failure.again_in(pause),
        None => failure,
    }
}

/// Whether `service` itself says that the resource does not exist. A 404 from a proxy, or for a
/// URL that the service does not route, is no proof of that.
pub(super) fn is_absent(service: Service, reply: &Reply) -> bool {
    if reply.status != StatusCode::NOT_FOUND {
        return false;
    }
    let kind = Fault::read(&reply.body).filter(names_a_resource).map(|fault| fault.kind);
    match service {
        Service::Compute | Service::Volume => kind.is_some_and(|kind| kind == "itemNotFound"),
        Service::Network => {
            kind.is_some_and(|kind| kind.contains("NotFound") && kind != "itemNotFound")
        }
        Service::LoadBalancer => kind.is_some_and(|kind| kind == "faultstring"),
        // Glance's errors have no shape of their own, and may be JSON, HTML or plain text.
        Service::Image => String::from_utf8_lossy(&reply.body).contains("No image found with ID"),
    }
}

fn names_a_resource(fault: &Fault) -> bool {
    !["", "message", "error", "HTTPNotFound"].contains(&fault.kind.as_str())
}

fn is_quota(fault: &Fault) -> bool {
    let message = fault.message.to_lowercase();
    let says = |phrase| message.contains(phrase);
    fault.kind == "OverQuota"
        || (says("quota") && (says("exceed") || says("has been met")))
        || (says("maximum number of") && says("exceeded"))
}

/// The failure for a successful reply that does not decode.
pub(super) fn undecodable(peer: &str, error: &serde_json::Error) -> Failure {
    // serde's text quotes the value and gives its position, which moves from try to try.
    let text = error.to_string();
    let text = text.rsplit_once(" at line ").map_or(text.as_str(), |(text, _)| text);
    let problem = match text.rsplit_once(", expected ") {
        _ if !error.is_data() => "is not JSON".to_owned(),
        Some((_, expected)) => format!("has something else in place of {expected}"),
        None if text.starts_with("missing field") => format!("has a {text}"),
        None => "has an unexpected form".to_owned(),
    };
    Failure::transient(reason::CLOUD_UNAVAILABLE, format!("the reply from {peer} {problem}"))
}

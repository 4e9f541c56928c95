//! Requests and replies as the services see them, and each service's way of saying no.

use http::StatusCode;
use serde_json::{Value, json};

use super::Service;

pub(super) struct Request {
    pub service: Service,
    pub method: String,
    /// The path after the service's prefix, as sent.
    pub path: String,
    /// The same, split and decoded.
    pub segments: Vec<String>,
    pub query: Vec<(String, String)>,
    pub headers: http::HeaderMap,
    /// Null when there is none.
    pub body: Value,
}

impl Request {
    pub(super) fn route(&self) -> Vec<&str> {
        self.segments.iter().map(String::as_str).collect()
    }

    pub(super) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub(super) fn params<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.query.iter().filter(move |(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    pub(super) fn param<'a>(&'a self, name: &'a str) -> Option<&'a str> {
        self.params(name).last()
    }
}

pub(super) struct Reply {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    /// Null for none.
    pub body: Value,
}

impl Reply {
    pub(super) fn new(status: u16, body: Value) -> Self {
        Self { status, headers: Vec::new(), body }
    }

    pub(super) fn ok(body: Value) -> Self {
        Self::new(200, body)
    }

    pub(super) fn empty(status: u16) -> Self {
        Self::new(status, Value::Null)
    }

    pub(super) fn header(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }
}

pub(super) type Result<T = Reply> = std::result::Result<T, Refusal>;

#[derive(Debug, Clone)]
pub(super) struct Refusal {
    status: u16,
    /// Neutron's `type`; the other services have none.
    kind: Option<String>,
    pub message: String,
    /// It comes from the web framework under the service, which has its own format.
    unrouted: bool,
}

impl Refusal {
    pub(super) fn new(status: u16, message: impl Into<String>) -> Self {
        Self { status, kind: None, message: message.into(), unrouted: false }
    }

    pub(super) fn typed(status: u16, kind: &str, message: impl Into<String>) -> Self {
        Self { kind: Some(kind.into()), ..Self::new(status, message) }
    }

    pub(super) fn unauthorized() -> Self {
        Self::new(401, "The request you have made requires authentication.")
    }

    pub(super) fn no_route() -> Self {
        Self { unrouted: true, ..Self::new(404, "The resource could not be found.") }
    }

    pub(super) fn title(status: u16) -> &'static str {
        let known = StatusCode::from_u16(status).ok().and_then(|code| code.canonical_reason());
        known.unwrap_or("Error")
    }

    pub(super) fn into_reply(self, service: Service) -> Reply {
        let Self { status, kind, message, unrouted } = self;
        let title = Self::title(status);
        // Keystone's middleware answers for every service when a token is bad.
        let speaker = if status == 401 { Service::Identity } else { service };
        let body = match speaker {
            Service::Identity => {
                json!({"error": {"code": status, "title": title, "message": message}})
            }
            Service::Network => {
                let kind = kind.unwrap_or_else(|| format!("HTTP{}", title.replace(' ', "")));
                json!({"NeutronError": {"type": kind, "message": message, "detail": ""}})
            }
            Service::Compute | Service::Volume if !unrouted => {
                let name = match status {
                    400 => "badRequest",
                    403 => "forbidden",
                    404 => "itemNotFound",
                    409 => "conflictingRequest",
                    413 | 429 => "overLimit",
                    503 => "serviceUnavailable",
                    _ => "computeFault",
                };
                json!({name: {"code": status, "message": message}})
            }
            Service::Compute | Service::Volume | Service::Image => json!({
                "message": format!("{message}<br /><br />\n\n\n"),
                "code": format!("{status} {title}"),
                "title": title,
            }),
            Service::LoadBalancer if unrouted => {
                json!({"code": status, "title": title, "description": ""})
            }
            Service::LoadBalancer => json!({
                "faultcode": if status < 500 { "Client" } else { "Server" },
                "faultstring": message,
                "debuginfo": null,
            }),
        };
        Reply::new(status, body)
    }
}

/// Returns a refusal: `refuse!(400, "text {x}")`, or with Neutron's type,
/// `refuse!(409, SubnetInUse, "text {x}")`.
macro_rules! refuse {
    ($status:literal, $kind:ident, $($message:tt)+) => {
        return Err($crate::openstack::wire::Refusal::typed(
            $status,
            stringify!($kind),
            format!($($message)+),
        ))
    };
    ($status:literal, $($message:tt)+) => {
        return Err($crate::openstack::wire::Refusal::new($status, format!($($message)+)))
    };
}
pub(super) use refuse;

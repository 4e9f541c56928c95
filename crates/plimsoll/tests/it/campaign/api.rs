//! The APIs that a tap can stand before: what their requests are, and how they refuse one.

use std::collections::HashMap;

use axum::http::{Method, StatusCode, Uri};
use serde_json::{Value, json};

use super::state::steady;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Api {
    /// The cluster that holds the operator's own objects.
    Kubernetes,
    /// A cluster that modules are installed on.
    Runtime,
    OpenStack,
    Azure,
}

pub(super) enum Purpose {
    Watch,
    List,
    Write(Attempt),
    /// Any other read, or a login.
    Other,
}

pub(super) struct Attempt {
    pub name: String,
    /// The name of what a POST creates.
    pub creates: Option<String>,
    /// A PUT or an apply creates what is absent, which only its reply tells.
    may_create: bool,
}

impl Attempt {
    pub(super) fn has_created(&self, status: StatusCode) -> bool {
        (self.creates.is_some() && status.is_success())
            || (self.may_create && status == StatusCode::CREATED)
    }
}

/// The names of the OpenStack resources that a run has made, by id.
pub(super) type Names = HashMap<String, String>;

impl Api {
    pub(super) fn is_kubernetes(self) -> bool {
        matches!(self, Self::Kubernetes | Self::Runtime)
    }

    pub(super) fn purpose(self, method: &Method, uri: &Uri, body: &[u8], names: &Names) -> Purpose {
        let path: Vec<_> = uri.path().split('/').filter(|it| !it.is_empty()).collect();
        let asks = |start| uri.query().unwrap_or("").split('&').any(|it| it.starts_with(start));
        if method == Method::GET {
            return match self {
                Self::OpenStack if !path.last().is_some_and(|it| is_id(it)) => Purpose::List,
                Self::Azure if path.len() % 2 == 1 => Purpose::List,
                Self::Kubernetes | Self::Runtime if asks("watch=true") => Purpose::Watch,
                Self::Kubernetes | Self::Runtime if asks("limit=") => Purpose::List,
                _ => Purpose::Other,
            };
        }
        let new: Value = match *method {
            Method::POST => serde_json::from_slice(body).unwrap_or_default(),
            _ => Value::Null,
        };
        let (mut subject, creates) = match self {
            _ if asks("dryRun=") => return Purpose::Other,
            Self::Kubernetes | Self::Runtime => (object(&path), new["metadata"]["name"].as_str()),
            Self::OpenStack if !path.contains(&"tokens") => {
                (openstack_resource(&path, &new, names), name_in(&new))
            }
            Self::Azure if path.first() == Some(&"subscriptions") => (azure_resource(&path), None),
            Self::OpenStack | Self::Azure => return Purpose::Other,
        };
        subject.extend(creates);
        let place = match self {
            Self::Kubernetes => "kube",
            Self::Runtime => "runtime",
            Self::OpenStack | Self::Azure => "cloud",
        };
        let name = steady(&format!("{place} {method} {}", subject.join("/")));
        // Neutron also answers 201 to a new tag.
        let may_create = self != Self::OpenStack && matches!(*method, Method::PUT | Method::PATCH);
        Purpose::Write(Attempt { name, creates: creates.map(String::from), may_create })
    }

    pub(super) fn refusal(self, status: u16) -> Value {
        let message = "the campaign refuses this request";
        let reason = match status {
            409 => "Conflict",
            429 => "TooManyRequests",
            503 => "ServiceUnavailable",
            _ => "InternalError",
        };
        match self.is_kubernetes() {
            true => kubernetes_status(status, reason, message),
            false => json!({"error": {"code": reason, "message": message}}),
        }
    }
}

pub(super) fn kubernetes_status(code: u16, reason: &str, message: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Status", "status": "Failure",
        "code": code, "reason": reason, "message": message,
    })
}

/// The id in OpenStack's reply to a create.
pub(super) fn id_in(reply: &[u8]) -> Option<String> {
    let envelope: Value = serde_json::from_slice(reply).ok()?;
    envelope.as_object()?.values().find_map(|it| it["id"].as_str()).map(String::from)
}

/// What has no name, such as a floating IP, has our mark as its description.
fn name_in(envelope: &Value) -> Option<&str> {
    let mut contents = envelope.as_object()?.values();
    contents.find_map(|it| it["name"].as_str().or(it["description"].as_str()))
}

fn is_id(segment: &str) -> bool {
    segment.len() >= 32 && segment.chars().all(|it| it == '-' || it.is_ascii_hexdigit())
}

/// The plural, the name and the subresource.
fn object<'a>(path: &[&'a str]) -> Vec<&'a str> {
    match path {
        ["api", _, "namespaces", _, rest @ ..] | ["apis", _, _, "namespaces", _, rest @ ..]
            if !rest.is_empty() =>
        {
            rest.to_vec()
        }
        ["api", _, rest @ ..] | ["apis", _, _, rest @ ..] | rest => rest.to_vec(),
    }
}

fn openstack_resource<'a>(path: &[&'a str], new: &'a Value, names: &'a Names) -> Vec<&'a str> {
    let is_prefix = |it: &&str| ["v2", "v2.0", "v2.1", "v3", "lbaas"].contains(it) || is_id(it);
    let group = new["security_group_rules"][0]["security_group_id"].as_str();
    let segments = path.iter().copied().skip(1).skip_while(is_prefix).chain(group);
    segments.map(|segment| names.get(segment).map_or(segment, String::as_str)).collect()
}

/// Without the subscription and the providers, and without the group unless it is the subject.
fn azure_resource<'a>(path: &[&'a str]) -> Vec<&'a str> {
    let mut pairs: Vec<_> = path.chunks(2).skip(1).filter(|it| it[0] != "providers").collect();
    if pairs.len() > 1 {
        pairs.retain(|pair| !pair[0].eq_ignore_ascii_case("resourceGroups"));
    }
    pairs.concat()
}

#[test]
fn a_create_is_known_in_each_api_and_an_update_is_none() {
    let vm = "/subscriptions/s/resourceGroups/g/providers/Microsoft.Compute/virtualMachines/a";
    let map = "/api/v1/namespaces/n/configmaps/a";
    for (api, method, path, status, expected) in [
        (Api::OpenStack, Method::POST, "/compute/v2.1/servers", 202, true),
        (Api::OpenStack, Method::POST, "/compute/v2.1/servers", 403, false),
        (Api::Azure, Method::PUT, vm, 201, true),
        (Api::Azure, Method::PUT, vm, 200, false),
        (Api::Runtime, Method::PATCH, map, 201, true),
        (Api::Runtime, Method::PATCH, map, 200, false),
        (Api::Kubernetes, Method::POST, "/api/v1/namespaces/n/events", 201, false),
    ] {
        let (uri, body) = (Uri::from_static(path), br#"{"server": {"name": "a"}}"#);
        let Purpose::Write(attempt) = api.purpose(&method, &uri, body, &Names::new()) else {
            panic!("{method} {path} is no write");
        };
        assert_eq!(attempt.has_created(status.try_into().unwrap()), expected, "{method} {path}");
    }
}

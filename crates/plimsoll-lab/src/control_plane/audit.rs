//! The apiserver's own record of who asked for what.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

pub(super) const LOG: &str = "audit.log";
pub(super) const POLICY: &str = "\
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived, ResponseStarted]
rules:
- level: None
  users: [system:apiserver]
- level: Metadata
";

/// One answered request. A text field that does not apply is empty.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AuditEntry {
    /// The authenticated user's name.
    pub user: String,
    /// The `User-Agent` header.
    pub user_agent: String,
    /// As in RBAC: `get`, `list`, `watch`, `create`, `patch` and so on.
    pub verb: String,
    /// The plural, such as `secrets`.
    pub resource: String,
    /// Such as `status`.
    pub subresource: String,
    /// The object's namespace.
    pub namespace: String,
    /// The object's name.
    pub name: String,
    /// The path and query.
    pub uri: String,
    /// The reply's HTTP status.
    pub code: u16,
}

impl AuditEntry {
    /// Whether the request tried to change something, be it refused or without effect.
    pub fn is_write(&self) -> bool {
        matches!(&*self.verb, "create" | "update" | "patch" | "delete" | "deletecollection")
    }

    fn parse(line: &[u8]) -> Result<Self> {
        let event: Value = serde_json::from_slice(line)?;
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let object = &event["objectRef"];
        Ok(Self {
            user: text(&event["user"]["username"]),
            user_agent: text(&event["userAgent"]),
            verb: text(&event["verb"]),
            resource: text(&object["resource"]),
            subresource: text(&object["subresource"]),
            namespace: text(&object["namespace"]),
            name: text(&object["name"]),
            uri: text(&event["requestURI"]),
            code: event["responseStatus"]["code"].as_u64().unwrap_or_default().try_into()?,
        })
    }
}

pub(super) fn read(log: &Path) -> Result<Vec<AuditEntry>> {
    let read = || -> Result<_> {
        std::fs::read(log)?
            .split_inclusive(|&byte| byte == b'\n')
            .filter(|line| line.ends_with(b"\n")) // The last one may be half written.
            .map(AuditEntry::parse)
            .collect()
    };
    read().with_context(|| format!("cannot read the audit log {}", log.display()))
}

//! The apiserver's own record of who asked for what.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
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

/// What has been read of the log, which grows with every test that shares a control plane.
#[derive(Default)]
pub(super) struct Reader {
    entries: Vec<AuditEntry>,
    offset: u64,
}

impl Reader {
    pub(super) fn read(&mut self, log: &Path) -> Result<Vec<AuditEntry>> {
        self.catch_up(log)
            .with_context(|| format!("cannot read the audit log {}", log.display()))?;
        Ok(self.entries.clone())
    }

    fn catch_up(&mut self, log: &Path) -> Result<()> {
        let (mut file, mut added) = (File::open(log)?, Vec::new());
        file.seek(SeekFrom::Start(self.offset))?;
        file.read_to_end(&mut added)?;
        // The last line may be half written.
        for line in added.split_inclusive(|&byte| byte == b'\n').filter(|it| it.ends_with(b"\n")) {
            self.entries.push(AuditEntry::parse(line)?);
            self.offset += line.len() as u64;
        }
        Ok(())
    }
}

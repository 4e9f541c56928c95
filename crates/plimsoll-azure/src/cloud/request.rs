//! A write, as data.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::Value;

use crate::client::{Id, Method};

/// It shows as what it does, such as `create VM demo-0`. Its body may hold secrets, and is never shown.
#[derive(Clone, PartialEq)]
pub(crate) struct Request {
    pub id: Id,
    pub change: Change,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Change {
    /// Made only if nothing has the id.
    Create(Value),
    /// The whole resource. Made only if it still has the ETag, where its type has one.
    Replace(Value, Option<String>),
    SetTags(BTreeMap<String, String>),
    RemoveTags(BTreeMap<String, String>),
    Delete,
}

impl Request {
    pub(super) fn method(&self) -> Method {
        match self.change {
            Change::Create(_) | Change::Replace(..) => Method::PUT,
            Change::SetTags(_) | Change::RemoveTags(_) => Method::PATCH,
            Change::Delete => Method::DELETE,
        }
    }

    pub(super) fn creates(&self) -> bool {
        matches!(self.change, Change::Create(_))
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let label = self.id.label();
        let names =
            |tags: &BTreeMap<String, String>| tags.keys().cloned().collect::<Vec<_>>().join(", ");
        match &self.change {
            Change::Create(_) => write!(f, "create {label}"),
            Change::Replace(..) => write!(f, "update {label}"),
            Change::SetTags(tags) => write!(f, "set the tags {} on {label}", names(tags)),
            Change::RemoveTags(tags) => write!(f, "remove the tags {} from {label}", names(tags)),
            Change::Delete => write!(f, "delete {label}"),
        }
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

//! What the shared reads need to know about each kind of cloud resource.

use std::time::Duration;

use plimsoll_core::Failure;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::client::{Fingerprint, Service};

/// How long a read is trusted. With the time that a pass takes, drift shows within five minutes.
pub(super) const SETTLED_FOR: Duration = Duration::from_secs(285);

/// Where a kind lives in its service's API.
pub(crate) struct Collection {
    pub service: Service,
    pub path: &'static [&'static str],
    /// The key of a single item in a request or reply.
    pub key: &'static str,
    /// What messages call it.
    pub noun: &'static str,
}

impl Collection {
    /// The item in a reply. Glance alone sends it with no key around it.
    pub(super) fn item_in<T: DeserializeOwned>(&self, reply: &Value) -> Result<T, Failure> {
        Ok(T::deserialize(reply.get(self.key).unwrap_or(reply))?)
    }

    /// The key of a list in a reply.
    pub(super) fn list_key(&self) -> String {
        match self.key {
            "availabilityZoneInfo" => self.key.into(),
            key => format!("{key}s"),
        }
    }
}

/// A resource as a cloud describes it.
pub(crate) trait Item: Clone + DeserializeOwned + Send + Sync + 'static {
    const COLLECTION: Collection;
    const TRUSTED_FOR: Duration = SETTLED_FOR;
    const DELETE_QUERY: &'static [(&'static str, &'static str)] = &[];
    /// In Nova and Cinder: whether the full list is a resource of its own, `detail`.
    const HAS_DETAIL_LIST: bool = true;

    fn id(&self) -> &str;

    /// What people and our predecessor know it by.
    fn name(&self) -> &str;

    /// Our mark, if it bears one.
    fn mark(&self) -> Option<&str> {
        None
    }

    /// The one other thing that it is searched by.
    fn parent(&self) -> Option<&str> {
        None
    }

    /// Of two with one mark, the lower is kept.
    fn seniority(&self) -> (bool, &str) {
        (false, self.id())
    }

    /// Whether the cloud is working on it, so that a read soon goes stale.
    fn is_changing(&self) -> bool {
        false
    }

    /// The state that it must leave before a deletion can be sent.
    fn busy(&self) -> Option<&str> {
        None
    }

    /// Whether it is only the record of something deleted.
    fn is_tombstone(&self) -> bool {
        false
    }

    /// What it is once a deletion has been accepted; `None` if that removes it at once.
    fn being_deleted(&self) -> Option<Self> {
        None
    }
}

/// An item with tags that can be replaced.
pub(crate) trait Tagged: Item {
    fn tags(&self) -> &[String];
    fn tags_mut(&mut self) -> &mut Vec<String>;
}

/// Which items of a kind one read covers.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Scope {
    /// All of the project's. One such read serves every object in the project.
    Project,
    Query(Vec<(&'static str, String)>),
    Id(String),
    /// All that belong to the user behind one credential, as key pairs do.
    User(Fingerprint),
    /// The members of this pool.
    Pool(String),
}

impl Scope {
    pub(crate) fn everything() -> Self {
        Self::Query(Vec::new())
    }

    pub(super) fn path<T: Item>(&self) -> Vec<&str> {
        match self {
            Self::Pool(pool) => vec!["lbaas", "pools", pool, "members"],
            _ => T::COLLECTION.path.to_vec(),
        }
    }
}

//! Tags: our mark, and the user's own.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Found;
use super::request::Change;

const PREFIX: &str = "sigs.k8s.io_cluster-api-provider-azure_";
/// CAPZ's tag names only the cluster, which a namesake in another namespace would match too.
const MARK: &str = "plimsoll_owner";
const LONGEST_VALUE: usize = 256;

/// Whose a resource is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Owner {
    tag: String,
    mark: String,
}

impl Owner {
    /// `cluster` is the Cluster's name.
    pub(crate) fn cluster(namespace: &str, cluster: &str) -> Self {
        Self { tag: crate::api::names::owned_tag(cluster), mark: format!("{namespace}/{cluster}") }
    }

    /// One machine of this cluster.
    pub(crate) fn machine(&self, name: &str) -> Self {
        let mark = format!("{}/{name}", self.mark).chars().take(LONGEST_VALUE).collect();
        Self { tag: self.tag.clone(), mark }
    }

    /// What CAPZ made has its tag and no mark, and is adopted as it is.
    pub(crate) fn owns(&self, found: &Found) -> bool {
        found.tag(&self.tag) == Some("owned")
            && found.tag(MARK).is_none_or(|mark| mark == self.mark)
    }

    /// Whether it bears the mark of this cluster, or of one of its machines.
    pub(crate) fn has_marked(&self, found: &Found) -> bool {
        let rest = found.tag(MARK).and_then(|mark| mark.strip_prefix(&self.mark));
        found.tag(&self.tag) == Some("owned")
            && rest.is_some_and(|it| it.is_empty() || it.starts_with('/'))
    }

    /// Whether it belongs to a cluster of the same name in another namespace.
    pub(crate) fn has_namesake_for(&self, found: &Found) -> bool {
        found.tag(&self.tag) == Some("owned") && self.has_rival_for(found)
    }

    /// Whether it bears the mark of another cluster or machine.
    pub(crate) fn has_rival_for(&self, found: &Found) -> bool {
        found.tag(MARK).is_some_and(|mark| mark != self.mark)
    }
}

/// The tags of one resource. Those that others add are never touched.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Tags {
    pub owner: Owner,
    /// Sent at creation, and never looked at again.
    initial: BTreeMap<String, String>,
    kept: BTreeMap<String, String>,
    retired: Vec<String>,
}

impl Tags {
    pub(crate) fn of(owner: &Owner) -> Self {
        Self {
            owner: owner.clone(),
            initial: BTreeMap::new(),
            kept: BTreeMap::new(),
            retired: Vec::new(),
        }
    }

    /// Adds CAPZ's `Name` tag.
    pub(crate) fn named(self, name: &str) -> Self {
        self.initially([("Name".into(), name.into())])
    }

    /// Adds CAPZ's role tag.
    pub(crate) fn role(self, role: &str) -> Self {
        self.initially([(format!("{PREFIX}role"), role.into())])
    }

    /// Adds tags that are sent at creation only.
    pub(crate) fn initially(mut self, tags: impl IntoIterator<Item = (String, String)>) -> Self {
        self.initial.extend(tags);
        self
    }

    /// Adds the user's tags, which are kept as they are wanted. `earlier` names all that we may have
    /// set before: those that are no longer wanted are removed.
    pub(crate) fn keeping(mut self, wanted: &BTreeMap<String, String>, earlier: &[String]) -> Self {
        let is_mark = |name: &str| [self.owner.tag.as_str(), MARK].iter().any(|it| same(it, name));
        for (name, value) in wanted.iter().filter(|(name, _)| !is_mark(name)) {
            self.kept.retain(|other, _| !same(other, name));
            self.kept.insert(name.clone(), value.clone());
        }
        self.retired.extend(earlier.iter().filter(|name| !is_mark(name)).cloned());
        self
    }

    pub(super) fn for_creation(&self) -> Value {
        let mut tags = self.initial.clone();
        let marks =
            [(self.owner.tag.clone(), "owned".into()), (MARK.into(), self.owner.mark.clone())];
        for (name, value) in self.kept.clone().into_iter().chain(marks) {
            tags.retain(|other, _| !same(other, &name));
            tags.insert(name, value);
        }
        json!(tags)
    }

    pub(super) fn change(&self, found: &Found) -> Option<Change> {
        let mut set = self.kept.clone();
        set.retain(|name, value| found.tag(name) != Some(value));
        let retired =
            self.retired.iter().filter(|name| !self.kept.keys().any(|kept| same(kept, name)));
        let removed: BTreeMap<_, _> =
            retired.filter_map(|name| Some((name.clone(), found.tag(name)?.to_owned()))).collect();
        // Removals first, since a resource can have only fifty.
        match (removed.is_empty(), set.is_empty()) {
            (false, _) => Some(Change::RemoveTags(removed)),
            (true, false) => Some(Change::SetTags(set)),
            (true, true) => None,
        }
    }
}

fn same(name: &str, other: &str) -> bool {
    name.to_lowercase() == other.to_lowercase()
}

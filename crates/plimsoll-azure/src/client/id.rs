//! The ids of resources. Azure ignores their case, and changes it in its answers.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde::{Serialize, Serializer};

use super::kind::{self, Kind};

/// A resource's id and type. Two are equal whatever their case. It is shown and serialized as
/// Azure writes it.
#[derive(Clone)]
pub(crate) struct Id(Arc<Parts>);

struct Parts {
    kind: &'static Kind,
    parent: Option<Id>,
    /// Kept apart, so that a name with a slash in it cannot become a path.
    segments: Vec<String>,
    key: String,
}

impl Id {
    fn new(kind: &'static Kind, parent: Option<Self>, segments: Vec<String>) -> Self {
        let key = format!("/{}", segments.join("/")).to_lowercase();
        Self(Arc::new(Parts { kind, parent, segments, key }))
    }

    pub(crate) fn subscription(id: &str) -> Self {
        Self::new(&kind::SUBSCRIPTION, None, vec!["subscriptions".into(), id.into()])
    }

    pub(crate) fn group(subscription: &str, name: &str) -> Self {
        Self::subscription(subscription).child(&kind::GROUP, name)
    }

    /// A resource in this group, or a child of this resource.
    pub(crate) fn child(&self, kind: &'static Kind, name: &str) -> Self {
        let mut segments = self.collection(kind);
        segments.push(name.into());
        Self::new(kind, Some(self.clone()), segments)
    }

    /// Any id that a user gives, as the scope of other resources.
    pub(crate) fn scope(text: &str) -> Self {
        let segments = text.split('/').filter(|it| !it.is_empty()).map(String::from).collect();
        Self::new(&kind::SUBSCRIPTION, None, segments)
    }

    /// Reads the id of a resource of this kind in a group, with or without `azure://` before it.
    pub(crate) fn parse(kind: &'static Kind, text: &str) -> Option<Self> {
        let given = Self::scope(text.strip_prefix("azure://").unwrap_or(text));
        let [_, subscription, _, group, _, _, _, name] = given.segments() else { return None };
        Some(Self::group(subscription, group).child(kind, name)).filter(|id| *id == given)
    }

    pub(crate) fn kind(&self) -> &'static Kind {
        self.0.kind
    }

    pub(crate) fn name(&self) -> &str {
        self.segments().last().map_or("", String::as_str)
    }

    /// Its group's name; empty if it is in none.
    pub(crate) fn group_name(&self) -> &str {
        match self.segments() {
            [_, _, groups, name, ..] if groups.eq_ignore_ascii_case(kind::GROUP.collection) => name,
            _ => "",
        }
    }

    /// The group, resource or scope that it is in. A subscription is its own.
    pub(crate) fn parent(&self) -> &Self {
        self.0.parent.as_ref().unwrap_or(self)
    }

    /// The resource that Azure locks while it changes this one: a child's parent, else itself.
    pub(crate) fn root(&self) -> &Self {
        let is_child =
            self.kind().namespace.is_empty() && !self.parent().kind().namespace.is_empty();
        if is_child { self.parent() } else { self }
    }

    /// Whether `text` is this id.
    pub(crate) fn is(&self, text: &str) -> bool {
        text.to_lowercase() == self.key()
    }

    /// The id in lower case.
    pub(crate) fn key(&self) -> &str {
        &self.0.key
    }

    /// What messages call it, such as `subnet demo-node-subnet`.
    pub(crate) fn label(&self) -> String {
        format!("{} {}", self.kind().noun, self.name())
    }

    pub(super) fn segments(&self) -> &[String] {
        &self.0.segments
    }

    /// The path of the resources of a kind that are in this one.
    pub(super) fn collection(&self, kind: &Kind) -> Vec<String> {
        let mut segments = self.segments().to_vec();
        if !kind.namespace.is_empty() {
            segments.extend(["providers".into(), kind.namespace.into()]);
        }
        segments.push(kind.collection.into());
        segments
    }
}

impl PartialEq for Id {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Id {}

impl Hash for Id {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.segments().iter().try_for_each(|segment| write!(f, "/{segment}"))
    }
}

impl fmt::Debug for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Id {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

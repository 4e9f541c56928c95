//! The argument `KIND/NAME`.

use std::{fmt, str::FromStr};

use super::{
    kind::{Kind, Place},
    tree::Node,
};

#[derive(Clone, Debug)]
pub(crate) struct Selection {
    pub(super) kind: Kind,
    name: String,
}

impl Selection {
    /// Whether objects of `kind` can bear on what is selected.
    pub(super) fn needs(&self, kind: Kind) -> bool {
        match (self.kind, kind) {
            (Kind::Cluster, Kind::Cluster) => true,
            (Kind::Cluster, member) | (member, Kind::Cluster) => member.infrastructure().is_some(),
            _ => kind.operator() == self.kind.operator(),
        }
    }

    pub(super) fn find(&self, nodes: Vec<Node>) -> Vec<Node> {
        let within = |node: Node| match self.matches(&node) {
            true => vec![node],
            false => self.find(node.children),
        };
        nodes.into_iter().flat_map(within).collect()
    }

    fn matches(&self, node: &Node) -> bool {
        if self.kind.place() == Place::Identity {
            node.kind.operator() == self.kind.operator()
                && node.identity.as_ref() == Some(&self.name)
        } else {
            node.kind == self.kind && node.name == self.name
        }
    }
}

impl FromStr for Selection {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = text.split_once('/').filter(|(_, name)| !name.is_empty());
        let (kind, name) = parts.ok_or("expected KIND/NAME, such as cluster/prod")?;
        let kind = Kind::spelled(kind).ok_or_else(|| {
            let kinds: Vec<_> = Kind::ALL.iter().map(|kind| kind.name()).collect();
            format!("the kind must be one of {}", kinds.join(", "))
        })?;
        Ok(Self { kind, name: name.into() })
    }
}

impl fmt::Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let user = if self.kind.place() == Place::Identity { "user of " } else { "" };
        write!(f, "{user}{}/{}", self.kind.name(), self.name)
    }
}

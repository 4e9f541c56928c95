//! The order of siblings, and which of them are folded into one line.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use super::tree::{Kind, Node, State};

/// Up to this many siblings are all drawn.
pub(super) const FEW: usize = 10;
/// How many of those that are alike are drawn.
const EXAMPLES: usize = 3;

pub(super) enum Row<'a> {
    One(&'a Node),
    /// Siblings that are alike, and whether examples of them come first.
    Folded {
        nodes: Vec<&'a Node>,
        more: bool,
    },
}

/// The worst come first. Among many, those with the same kind, state and reasons are folded, so
/// that a rare problem is not lost in a common one.
pub(super) fn rows(mut siblings: Vec<&Node>, expand: bool) -> Vec<Row<'_>> {
    siblings.sort_by_cached_key(|node| Reverse(node.urgency()));
    if expand || siblings.len() <= FEW {
        return siblings.into_iter().map(Row::One).collect();
    }
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for node in siblings {
        groups.entry(Likeness::of(node)).or_default().push(node);
    }
    let mut rows = Vec::new();
    for (likeness, mut nodes) in groups {
        let examples = if likeness.is_unremarkable() { 0 } else { EXAMPLES };
        let drawn = if nodes.len() > examples + 1 { examples } else { nodes.len() };
        rows.extend(nodes.drain(..drawn).map(Row::One));
        if !nodes.is_empty() {
            rows.push(Row::Folded { nodes, more: drawn > 0 });
        }
    }
    rows
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Likeness<'a> {
    urgency: Reverse<State>,
    has_notes: Reverse<bool>,
    kind: Kind,
    state: State,
    reasons: BTreeSet<&'a str>,
}

impl<'a> Likeness<'a> {
    fn of(node: &'a Node) -> Self {
        let causes = node.all().flat_map(|it| &it.health.causes);
        Self {
            urgency: Reverse(node.urgency()),
            has_notes: Reverse(node.all().any(|it| !it.health.notes.is_empty())),
            kind: node.kind,
            state: node.health.state,
            reasons: causes.map(|it| it.reason.as_deref().unwrap_or(part(&it.message))).collect(),
        }
    }

    fn is_unremarkable(&self) -> bool {
        self.urgency.0 == State::Ready && !self.has_notes.0
    }
}

fn part(message: &str) -> &str {
    message.split_once(": ").map_or(message, |(part, _)| part)
}

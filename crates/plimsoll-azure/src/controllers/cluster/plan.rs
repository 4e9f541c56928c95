//! A cluster's graph, in which nodes name the resources that they need.

use plimsoll_core::graph::Handle;
use plimsoll_core::{Intent, Part, Pass};

use crate::client::{Id, Kind, kind};
use crate::cloud::{Arm, Found, Graph, Node};
use crate::resources::cluster::{Site, Topic};

pub(super) const BROUGHT: &str = "it was brought by the user";

pub(super) struct Plan<'a> {
    pub site: &'a Site,
    graph: Graph<'a>,
    entries: Vec<Entry>,
    /// A group that is deleted as a whole, so that nothing in it needs a node.
    doomed: Option<Id>,
    spared: Vec<Id>,
    intent: Intent,
}

struct Entry {
    id: Id,
    handle: Handle<Found>,
    class: Class,
    is_borrowed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    /// It is known whether it is ours to make, or the user's.
    Decided,
    /// Ours, unless it turns out that the user has made it.
    Undecided,
    /// No longer in the spec.
    Retired,
}

/// What a plan saw.
pub(super) struct Sightings(Vec<Entry>);

impl<'a> Plan<'a> {
    pub(super) fn new(site: &'a Site, intent: Intent, doomed: Option<Id>) -> Self {
        Self {
            site,
            graph: Graph::default(),
            entries: Vec::new(),
            doomed,
            spared: Vec::new(),
            intent,
        }
    }

    pub(super) fn is_deleting(&self) -> bool {
        self.intent == Intent::Delete
    }

    /// Adds a node after those of the resources that it `needs`. The first for an id counts.
    pub(super) fn add(&mut self, part: Part, node: Node<'a>, needs: &[Id]) -> Handle<Found> {
        self.insert(part, node, needs, Class::Decided)
    }

    /// The same for a resource that the user may have made, which is then only read.
    pub(super) fn add_unless_brought(
        &mut self,
        part: Part,
        node: Node<'a>,
        needs: &[Id],
    ) -> Handle<Found> {
        match self.site.record.is_brought(node.id()) {
            true => self.add(part, Node::borrowed(node.id().clone()), &[]),
            false => self.insert(part, node.or_brought(), needs, Class::Undecided),
        }
    }

    /// Removes a resource, unless an earlier node wants it.
    pub(super) fn retire(&mut self, part: Part, node: Node<'a>) {
        if !self.spared.contains(node.id()) {
            self.insert(part, node, &[], Class::Retired);
        }
    }

    /// Keeps a resource that has no node from being retired, except with the whole cluster.
    pub(super) fn spare(&mut self, id: Id) {
        if !self.is_deleting() {
            self.spared.push(id);
        }
    }

    /// Removes each resource of a kind that the record has, and that no earlier node wants.
    pub(super) fn retire_all(&mut self, part: Part, of: &'static Kind) {
        for name in self.site.record.names(Topic::Resources(of)) {
            let node = Node::unwanted(self.site.id(of, &name));
            self.retire(
                part,
                if *of == kind::SUBNET { node } else { node.tagged(self.site.tags()) },
            );
        }
    }

    fn insert(&mut self, part: Part, node: Node<'a>, needs: &[Id], class: Class) -> Handle<Found> {
        let id = node.id().clone();
        if let Some(earlier) = self.entries.iter().find(|entry| entry.id == id) {
            return earlier.handle.clone();
        }
        if id.name().is_empty() || self.doomed == Some(self.site.group(id.group_name())) {
            return Handle::default();
        }
        // What a retired resource uses, and what uses it, is no longer written anywhere.
        let is_parent = |other: &&Entry| match (class, other.class) {
            (Class::Retired, _) | (_, Class::Retired) => may_use(id.kind(), other.id.kind()),
            _ => needs.contains(&other.id) || other.id == *id.parent(),
        };
        let parents: Vec<_> =
            self.entries.iter().filter(is_parent).map(|it| it.handle.id()).collect();
        let is_borrowed = node.is_borrowed();
        let handle = node.add(&mut self.graph, part, &parents);
        self.entries.push(Entry { id, handle: handle.clone(), class, is_borrowed });
        handle
    }

    /// An undecided node gives its part a condition only once it is known not to be the user's,
    /// or if `had_condition` says that the part has one already.
    pub(super) async fn run(
        self,
        cloud: &Arm,
        pass: &mut Pass,
        had_condition: impl Fn(Part) -> bool,
    ) -> Sightings {
        let mut own = Pass::new(pass.intent, pass.generation, pass.provisioned);
        self.graph.run(cloud, &mut own).await;
        for (entry, (part, outcome)) in self.entries.iter().zip(own.steps()) {
            if entry.is_borrowed {
                cloud.reader.keep(&entry.id, BROUGHT);
            }
            let applies = match entry.handle.seen() {
                _ if entry.class != Class::Undecided || pass.intent == Intent::Delete => true,
                Some(found) => !found.is_some_and(|it| is_brought(self.site, &it)),
                None => had_condition(*part),
            };
            pass.report(if applies { *part } else { part.without_condition() }, outcome.clone());
        }
        Sightings(self.entries)
    }
}

impl Sightings {
    /// The resource, if Azure showed it.
    pub(super) fn of(&self, id: &Id) -> Option<Found> {
        self.0.iter().find(|entry| entry.id == *id)?.handle.found().filter(Found::exists)
    }

    /// Every resource that the spec names.
    pub(super) fn used(&self) -> Vec<Id> {
        self.0.iter().filter(|it| it.class != Class::Retired).map(|it| it.id.clone()).collect()
    }

    /// Those that turned out to be the user's.
    pub(super) fn brought(&self, site: &Site) -> Vec<Id> {
        let undecided = self.0.iter().filter(|entry| entry.class == Class::Undecided);
        undecided
            .filter_map(|it| it.handle.found())
            .filter(|it| is_brought(site, it))
            .map(|it| it.id)
            .collect()
    }
}

pub(super) fn is_brought(site: &Site, found: &Found) -> bool {
    found.exists() && !site.owner.owns(found)
}

fn may_use(user: &Kind, used: &Kind) -> bool {
    let kinds: &[Kind] = match *user {
        kind::NAT_GATEWAY => &[kind::PUBLIC_IP],
        kind::SUBNET => &[kind::VNET, kind::SECURITY_GROUP, kind::ROUTE_TABLE, kind::NAT_GATEWAY],
        kind::LOAD_BALANCER | kind::BASTION => &[kind::PUBLIC_IP, kind::SUBNET],
        kind::PRIVATE_ENDPOINT => &[kind::SUBNET],
        kind::PEERING => &[kind::VNET],
        kind::DNS_LINK => &[kind::DNS_ZONE, kind::VNET],
        _ => &[],
    };
    kinds.contains(used)
}

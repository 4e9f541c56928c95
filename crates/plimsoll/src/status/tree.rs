//! Arranges objects into one tree per cluster.

use std::collections::BTreeMap;

use kube::api::DynamicObject;
use serde::Serialize;
use serde_json::Value;

use super::{
    family::{self, Family, Key, Objects},
    kind::Place,
};
pub(crate) use super::{
    health::{Cause, Health, State},
    kind::Kind,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Node {
    pub(crate) kind: Kind,
    pub(crate) namespace: String,
    pub(crate) name: String,
    /// A module's, or what the ClusterOperator has rolled out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) version: Option<String>,
    /// The cluster identity that it logs in with.
    #[serde(skip)]
    pub(super) identity: Option<String>,
    #[serde(flatten)]
    pub(crate) health: Health,
    pub(crate) children: Vec<Node>,
}

impl Node {
    /// Itself, and all below it.
    pub(super) fn all(&self) -> Box<dyn Iterator<Item = &Self> + '_> {
        Box::new([self].into_iter().chain(self.children.iter().flat_map(Self::all)))
    }

    pub(crate) fn is_all_ready(&self) -> bool {
        self.all().all(|node| node.health.state == State::Ready)
    }

    /// The worst state in the tree, where a deletion that needs a person counts as degraded.
    pub(super) fn urgency(&self) -> State {
        let of =
            |it: &Self| if it.health.is_degraded() { State::Degraded } else { it.health.state };
        self.all().map(of).max().unwrap_or(State::Ready)
    }
}

/// The trees of `objects`, sorted. Clusters of other providers are left out. Of the `unread`
/// kinds, nothing is known.
pub(super) fn forest<'a>(
    objects: impl Iterator<Item = (Kind, &'a DynamicObject)>,
    unread: &[Kind],
) -> Vec<Node> {
    let key = |kind, object: &'a DynamicObject| {
        let text = |field: &'a Option<String>| field.as_deref().unwrap_or_default();
        (text(&object.metadata.namespace), kind, text(&object.metadata.name))
    };
    let shown = objects.filter(|(kind, object)| {
        kind.place() != Place::Template || !object.data["status"]["conditions"][0].is_null()
    });
    let objects: Objects = shown.map(|(kind, one)| (key(kind, one), one)).collect();
    let family = Family::new(&objects);
    let mut children = BTreeMap::<Option<Key>, Vec<Key>>::new();
    for (key, object) in &objects {
        children.entry(family.parent(*key, object)).or_default().push(*key);
    }
    let mut roots = Grower { objects: &objects, children, unread }.grow(None);
    roots.retain(|root| {
        root.kind != Kind::Cluster || !root.children.is_empty() || !root.health.causes.is_empty()
    });
    roots
}

struct Grower<'a, 'b> {
    objects: &'b Objects<'a>,
    children: BTreeMap<Option<Key<'a>>, Vec<Key<'a>>>,
    unread: &'b [Kind],
}

impl<'a> Grower<'a, '_> {
    fn grow(&self, parent: Option<Key<'a>>) -> Vec<Node> {
        self.children.get(&parent).into_iter().flatten().filter_map(|key| self.node(*key)).collect()
    }

    fn node(&self, key @ (namespace, kind, name): Key<'a>) -> Option<Node> {
        let (object, mut children) = (self.objects.get(&key)?, self.grow(Some(key)));
        let status = &object.data["status"];
        if kind == Kind::Kyma {
            let entries = status["modules"].as_array().into_iter().flatten();
            let modules: Vec<_> = entries.map(|it| module(it, namespace, &mut children)).collect();
            children.splice(..0, modules);
        }
        let health = match kind {
            Kind::Cluster => self.heading(object, &children),
            _ => Health::of(object, kind),
        };
        let mut versions = status["versions"].as_array().into_iter().flatten();
        let version =
            versions.find(|it| it["name"] == "operator").and_then(|it| text(&it["version"]));
        let identity = &object.data["spec"]["identityRef"];
        let is_shared = identity["type"] == "ClusterIdentity" || kind == Kind::AzureCluster;
        let identity = text(&identity["name"]).filter(|_| is_shared);
        let (namespace, name) = (namespace.into(), name.into());
        Some(Node { kind, namespace, name, version, identity, health, children })
    }

    /// A Cluster's own conditions also speak of its control plane and Nodes, which are not ours,
    /// so it is shown with the worst state of its infrastructure.
    fn heading(&self, cluster: &DynamicObject, children: &[Node]) -> Health {
        let below = || children.iter().flat_map(Node::all).map(|node| &node.health);
        let mut health = Health::plain(below().map(|it| it.state).max().unwrap_or(State::Ready));
        if let Some((kind, name)) = family::infrastructure(cluster)
            && children.iter().all(|child| child.kind != kind)
        {
            let (state, problem) = match self.unread.contains(&kind) {
                true => (State::Unknown, format!("you may not list {}s", kind.name())),
                false => (State::NotReady, format!("there is no {} named {name:?}", kind.name())),
            };
            health.state = state;
            health.causes.push(Cause::plain("Ready", format!("infrastructure: {problem}")));
        }
        if cluster.data["spec"]["paused"] == true {
            health.state = State::Paused;
        } else if cluster.metadata.deletion_timestamp.is_some() {
            health.state = State::Deleting;
        } else if health.state == State::Retrying {
            health.degrades_at = below().filter_map(|it| it.degrades_at).min();
        }
        health
    }
}

/// One of a Kyma's modules, with its Manifest, which is taken out of `manifests`.
fn module(entry: &Value, namespace: &str, manifests: &mut Vec<Node>) -> Node {
    let state = entry["state"].as_str().unwrap_or_default();
    let mut health = Health::plain(match state {
        "Ready" | "Unmanaged" => State::Ready,
        "Error" | "Warning" => State::Degraded,
        "Deleting" => State::Deleting,
        _ => State::Progressing,
    });
    let remarks = [
        (state == "Unmanaged", "it is not managed, and so is not examined"),
        (entry["maintenance"] == true, "an upgrade waits for a maintenance window"),
    ];
    health.notes.extend(remarks.into_iter().filter(|it| it.0).map(|it| it.1.to_owned()));
    let is_its_own = |node: &mut Node| entry["manifest"]["metadata"]["name"] == *node.name;
    Node {
        kind: Kind::Module,
        namespace: namespace.into(),
        name: text(&entry["name"]).unwrap_or_default(),
        version: text(&entry["version"]),
        identity: None,
        health,
        children: manifests.extract_if(.., is_its_own).collect(),
    }
}

fn text(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(String::from)
}

//! Arranges objects into one tree per cluster.

use std::{collections::BTreeMap, fmt, str::FromStr};

use kube::{
    ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind},
};
use serde::Serialize;

pub(crate) use super::health::{Cause, Health, State};

const CLUSTER_NAME: &str = "cluster.x-k8s.io/cluster-name";
const KYMA_NAME: &str = "operator.kyma-project.io/kyma-name";

/// In the order in which siblings are shown. A server beside machines is the bastion.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub(crate) enum Kind {
    Cluster,
    OpenStackCluster,
    OpenStackServer,
    OpenStackMachine,
    AzureCluster,
    AzureMachine,
    /// Only the one that the cloud-controller operator reports on.
    ClusterOperator,
    Kyma,
    Manifest,
}

impl Kind {
    pub(super) const ALL: [Self; 9] = [
        Self::Cluster,
        Self::OpenStackCluster,
        Self::OpenStackMachine,
        Self::OpenStackServer,
        Self::AzureCluster,
        Self::AzureMachine,
        Self::ClusterOperator,
        Self::Kyma,
        Self::Manifest,
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Cluster => "Cluster",
            Self::OpenStackCluster => "OpenStackCluster",
            Self::OpenStackMachine => "OpenStackMachine",
            Self::OpenStackServer => "OpenStackServer",
            Self::AzureCluster => "AzureCluster",
            Self::AzureMachine => "AzureMachine",
            Self::ClusterOperator => "ClusterOperator",
            Self::Kyma => "Kyma",
            Self::Manifest => "Manifest",
        }
    }

    fn short_name(self) -> &'static str {
        match self {
            Self::Cluster => "cl",
            Self::OpenStackCluster => "osc",
            Self::OpenStackMachine => "osm",
            Self::OpenStackServer => "oss",
            Self::AzureCluster => "azurecluster",
            Self::AzureMachine => "azuremachine",
            Self::ClusterOperator => "co",
            Self::Kyma => "kyma",
            Self::Manifest => "manifest",
        }
    }

    /// The kind at the top of those that one operator serves.
    pub(super) fn head(self) -> Self {
        match self {
            Self::OpenStackMachine | Self::OpenStackServer => Self::OpenStackCluster,
            Self::AzureMachine => Self::AzureCluster,
            Self::Manifest => Self::Kyma,
            head => head,
        }
    }

    /// The field selector of the objects that are shown.
    pub(super) fn fields(self) -> &'static str {
        if self == Self::ClusterOperator { "metadata.name=cloud-controller-manager" } else { "" }
    }

    pub(crate) fn resource(self) -> ApiResource {
        let (group, version) = self.group_version();
        ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, self.name()))
    }

    pub(super) fn group_version(self) -> (&'static str, &'static str) {
        match self {
            Self::Cluster => ("cluster.x-k8s.io", "v1beta2"),
            Self::ClusterOperator => ("config.openshift.io", "v1"),
            Self::Kyma | Self::Manifest => ("operator.kyma-project.io", "v1beta2"),
            Self::OpenStackServer => ("infrastructure.cluster.x-k8s.io", "v1alpha1"),
            Self::AzureCluster | Self::AzureMachine => {
                ("infrastructure.cluster.x-k8s.io", "v1beta1")
            }
            _ => ("infrastructure.cluster.x-k8s.io", "v1beta2"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Node {
    pub(crate) kind: Kind,
    pub(crate) namespace: String,
    pub(crate) name: String,
    #[serde(flatten)]
    pub(crate) health: Health,
    pub(crate) children: Vec<Node>,
}

impl Node {
    pub(crate) fn is_all_ready(&self) -> bool {
        self.health.state == State::Ready && self.children.iter().all(Self::is_all_ready)
    }

    fn worst_state(&self) -> State {
        self.children.iter().map(Self::worst_state).fold(self.health.state, State::max)
    }
}

/// Namespace, kind and name.
type Key<'a> = (&'a str, Kind, &'a str);

/// The trees of `objects`, sorted. Clusters of other providers are left out.
pub(super) fn forest<'a>(objects: impl Iterator<Item = (Kind, &'a DynamicObject)>) -> Vec<Node> {
    let key = |kind, object: &'a DynamicObject| {
        let text = |field: &'a Option<String>| field.as_deref().unwrap_or_default();
        (text(&object.metadata.namespace), kind, text(&object.metadata.name))
    };
    let objects: BTreeMap<Key, _> = objects.map(|(kind, one)| (key(kind, one), one)).collect();
    let family = Family::new(&objects);
    let mut children = BTreeMap::<Option<Key>, Vec<Key>>::new();
    for (key, object) in &objects {
        children.entry(family.parent(*key, object)).or_default().push(*key);
    }
    let mut roots = grow(None, &objects, &children);
    roots.retain(|root| {
        root.kind != Kind::Cluster || !root.children.is_empty() || !root.health.causes.is_empty()
    });
    roots
}

type Objects<'a> = BTreeMap<Key<'a>, &'a DynamicObject>;

fn grow<'a>(
    parent: Option<Key<'a>>,
    objects: &Objects<'a>,
    children: &BTreeMap<Option<Key<'a>>, Vec<Key<'a>>>,
) -> Vec<Node> {
    let node = |key @ &(namespace, kind, name): &Key<'a>| {
        let (object, children) = (objects.get(key)?, grow(Some(*key), objects, children));
        let health = match kind {
            Kind::Cluster => heading(object, &children),
            Kind::ClusterOperator => Health::of(object, "Available"),
            _ => Health::of(object, "Ready"),
        };
        Some(Node { kind, namespace: namespace.into(), name: name.into(), health, children })
    };
    children.get(&parent).into_iter().flatten().filter_map(node).collect()
}

/// A Cluster's own conditions also speak of its control plane and Nodes, which are not ours, so
/// it is shown with the worst state of its infrastructure.
fn heading(cluster: &DynamicObject, children: &[Node]) -> Health {
    let mut state = children.iter().map(Node::worst_state).max().unwrap_or(State::Ready);
    let mut causes = Vec::new();
    if let Some((kind, name)) = infrastructure(cluster)
        && children.iter().all(|child| child.kind != kind)
    {
        state = State::NotReady;
        let message = format!("infrastructure: there is no {} named {name:?}", kind.name());
        causes.push(Cause { condition: "Ready", message });
    }
    if cluster.data["spec"]["paused"] == true {
        state = State::Paused;
    } else if cluster.metadata.deletion_timestamp.is_some() {
        state = State::Deleting;
    }
    Health { state, ready: None, causes, notes: Vec::new() }
}

fn infrastructure(cluster: &DynamicObject) -> Option<(Kind, &str)> {
    let reference = &cluster.data["spec"]["infrastructureRef"];
    let mut kinds = [Kind::OpenStackCluster, Kind::AzureCluster].into_iter();
    kinds.find(|kind| reference["kind"] == kind.name()).zip(reference["name"].as_str())
}

/// Owners are matched by group and kind, never by version.
fn owner(object: &DynamicObject, kind: Kind) -> Option<&str> {
    let group = Some(kind.group_version().0);
    let mut owners = object.owner_references().iter();
    let owner =
        owners.find(|it| it.kind == kind.name() && it.api_version.split('/').next() == group);
    owner.map(|owner| owner.name.as_str())
}

fn cluster_name(object: &DynamicObject) -> Option<&str> {
    owner(object, Kind::Cluster).or(object.labels().get(CLUSTER_NAME).map(String::as_str))
}

/// Who belongs to whom. Each kind has parents of higher kinds only, so there is no cycle.
struct Family<'a, 'b> {
    objects: &'b Objects<'a>,
    /// From a provider's kind of cluster and the name of a Cluster, to the name of the former.
    infrastructure: BTreeMap<Key<'a>, &'a str>,
    /// The reverse.
    clusters: BTreeMap<Key<'a>, &'a str>,
}

impl<'a, 'b> Family<'a, 'b> {
    fn new(objects: &'b Objects<'a>) -> Self {
        let mut family =
            Self { objects, infrastructure: BTreeMap::new(), clusters: BTreeMap::new() };
        for (&(namespace, kind, name), object) in objects {
            // The reference exists before the owner does, and the owner where Clusters are unread.
            let pair = match kind {
                Kind::Cluster => Some(name).zip(infrastructure(object)),
                Kind::OpenStackCluster | Kind::AzureCluster => {
                    cluster_name(object).zip(Some((kind, name)))
                }
                _ => None,
            };
            if let Some((cluster, (kind, name))) = pair {
                family.infrastructure.entry((namespace, kind, cluster)).or_insert(name);
                family.clusters.entry((namespace, kind, name)).or_insert(cluster);
            }
        }
        family
    }

    fn parent(
        &self,
        (namespace, kind, name): Key<'a>,
        object: &'a DynamicObject,
    ) -> Option<Key<'a>> {
        let existing = |kind, name: Option<&'a str>| {
            Some((namespace, kind, name?)).filter(|key| self.objects.contains_key(key))
        };
        match kind {
            Kind::Cluster | Kind::ClusterOperator | Kind::Kyma => None,
            Kind::Manifest => {
                existing(Kind::Kyma, object.labels().get(KYMA_NAME).map(String::as_str))
            }
            Kind::OpenStackCluster | Kind::AzureCluster => {
                existing(Kind::Cluster, self.clusters.get(&(namespace, kind, name)).copied())
            }
            Kind::OpenStackMachine | Kind::AzureMachine => {
                let cluster = cluster_name(object)?;
                let infrastructure =
                    self.infrastructure.get(&(namespace, kind.head(), cluster)).copied();
                existing(kind.head(), infrastructure).or(existing(Kind::Cluster, Some(cluster)))
            }
            Kind::OpenStackServer => [Kind::OpenStackMachine, Kind::OpenStackCluster]
                .into_iter()
                .find_map(|kind| existing(kind, owner(object, kind))),
        }
    }
}

/// `KIND/NAME`, with the kind spelled in any way that kubectl takes.
#[derive(Clone, Debug)]
pub(super) struct Selection {
    kind: Kind,
    name: String,
}

impl Selection {
    pub(super) fn find(&self, nodes: Vec<Node>) -> Vec<Node> {
        let within = |node: Node| match node.kind == self.kind && node.name == self.name {
            true => vec![node],
            false => self.find(node.children),
        };
        nodes.into_iter().flat_map(within).collect()
    }
}

impl FromStr for Selection {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = text.split_once('/').filter(|(_, name)| !name.is_empty());
        let (spelled, name) = parts.ok_or("expected KIND/NAME, such as cluster/prod")?;
        let spelled = spelled.split('.').next().unwrap_or_default().to_lowercase();
        let kind = Kind::ALL.into_iter().find(|kind| {
            let singular = kind.name().to_lowercase();
            [format!("{singular}s"), singular, kind.short_name().into()].contains(&spelled)
        });
        let kinds = || format!("the kind must be one of {}", Kind::ALL.map(Kind::name).join(", "));
        Ok(Self { kind: kind.ok_or_else(kinds)?, name: name.into() })
    }
}

impl fmt::Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind.name(), self.name)
    }
}

//! Which object belongs to which.

use std::collections::BTreeMap;

use kube::{ResourceExt, api::DynamicObject};
use plimsoll_kube::cluster_api::{cluster_name, owner};

use super::kind::{Kind, Place};

const KYMA_NAME: &str = "operator.kyma-project.io/kyma-name";

/// Namespace, kind and name.
pub(super) type Key<'a> = (&'a str, Kind, &'a str);
pub(super) type Objects<'a> = BTreeMap<Key<'a>, &'a DynamicObject>;

/// No kind is among its own ancestors in the table, so there is no cycle.
pub(super) struct Family<'a, 'b> {
    objects: &'b Objects<'a>,
    /// From a provider's kind of cluster and the name of a Cluster, to the name of the former.
    infrastructure: BTreeMap<Key<'a>, &'a str>,
    /// The reverse.
    clusters: BTreeMap<Key<'a>, &'a str>,
}

impl<'a, 'b> Family<'a, 'b> {
    pub(super) fn new(objects: &'b Objects<'a>) -> Self {
        let mut family =
            Self { objects, infrastructure: BTreeMap::new(), clusters: BTreeMap::new() };
        for (&(namespace, kind, name), object) in objects {
            // The reference exists before the owner does, and the owner where Clusters are unread.
            let pair = match (kind, kind.place()) {
                (Kind::Cluster, _) => Some(name).zip(infrastructure(object)),
                (_, Place::Infrastructure) => {
                    cluster_name(&object.metadata).zip(Some((kind, name)))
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

    pub(super) fn parent(
        &self,
        (namespace, kind, name): Key<'a>,
        object: &'a DynamicObject,
    ) -> Option<Key<'a>> {
        let existing = |kind, name: Option<&'a str>| {
            Some((namespace, kind, name?)).filter(|key| self.objects.contains_key(key))
        };
        let in_its_cluster = || {
            let (cluster, kind) = (cluster_name(&object.metadata)?, kind.infrastructure()?);
            let infrastructure = self.infrastructure.get(&(namespace, kind, cluster)).copied();
            existing(kind, infrastructure).or(existing(Kind::Cluster, Some(cluster)))
        };
        match kind.place() {
            Place::Root | Place::Entry | Place::Identity => None,
            Place::Infrastructure => {
                existing(Kind::Cluster, self.clusters.get(&(namespace, kind, name)).copied())
            }
            Place::Member(owners) => (owners.iter())
                .find_map(|kind| {
                    existing(*kind, owner(&object.metadata, kind.group(), kind.name()))
                })
                .or_else(in_its_cluster),
            Place::Template => in_its_cluster(),
            Place::Installation => {
                existing(Kind::Kyma, object.labels().get(KYMA_NAME).map(String::as_str))
            }
        }
    }
}

/// What a Cluster's `infrastructureRef` names, if the kind is one of ours.
pub(super) fn infrastructure(cluster: &DynamicObject) -> Option<(Kind, &str)> {
    let reference = &cluster.data["spec"]["infrastructureRef"];
    let kind = Kind::listed().find(|kind| reference["kind"] == kind.name());
    kind.filter(|kind| kind.place() == Place::Infrastructure).zip(reference["name"].as_str())
}

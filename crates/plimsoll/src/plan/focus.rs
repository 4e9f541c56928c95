//! Which objects a plan is about.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use plimsoll_kube::rehearsal::Subject;
use serde_json::Value;

use super::cluster_api::{cluster_name, is_member};
use super::kinds::Kinds;
use super::object::{Object, is_name, subject};
use super::sandbox::Store;

/// Reads `KIND/NAME`.
pub(super) fn select(text: &str, kinds: &Kinds, namespace: &str) -> Result<Subject> {
    let Some((word, name)) = text.split_once('/').filter(|(_, name)| is_name(name)) else {
        bail!("{text:?} is not KIND/NAME; write it like cluster/prod, or name a file with -f");
    };
    match kinds
        .typed(word)
        .filter(|it| it.is_cluster_apis() || (it.provider.is_some() && it.is_namespaced))
    {
        Some(kind)
            if ["Identity", "Template"].iter().any(|it| kind.resource.kind.ends_with(it)) =>
        {
            bail!("{} has nothing in the cloud; name a cluster that uses it", kind.resource.kind)
        }
        Some(kind) => Ok(subject(&kind.resource.kind, namespace, name)),
        None => {
            bail!("a plan has no kind {word:?}; try cluster or machine, or name a file with -f")
        }
    }
}

/// An object, preceded by all that it belongs to.
pub(super) fn lineage(store: &Store, of: &Subject) -> Vec<Subject> {
    let mut line = vec![of.clone()];
    while let Some(parent) =
        line.last().and_then(|it| parent(store, it)).filter(|it| !line.contains(it))
    {
        line.push(parent);
    }
    line.reverse();
    line
}

fn parent(store: &Store, of: &Subject) -> Option<Subject> {
    let object = store.recall(of).filter(|_| of.kind != "Cluster")?;
    let groups =
        ["MachineDeployment", "KubeadmControlPlane"].into_iter().filter(|_| of.kind == "Machine");
    let group = groups.flat_map(|kind| store.recall_kind(kind)).find(|it| is_member(object, it));
    let owners = object.owners().iter().map(|it| object.beside(it.text("/kind"), it.text("/name")));
    let cluster = object.beside("Cluster", cluster_name(object));
    group
        .map(Value::subject)
        .into_iter()
        .chain(owners)
        .chain([cluster])
        .find(|it| store.recall(it).is_some())
}

fn cluster_of(store: &Store, object: &Subject) -> Option<Subject> {
    lineage(store, object).into_iter().next().filter(|it| it.kind == "Cluster")
}

pub(super) enum Focus {
    All,
    /// These Clusters, and whatever belongs to none.
    Clusters(BTreeSet<Subject>),
    /// One object, and all below it.
    Below(Subject),
}

impl Focus {
    /// `given` are the files' objects.
    pub(super) fn of(store: &Store, selected: Option<&Subject>, given: &[Subject]) -> Self {
        if let Some(selected) = selected {
            // A provider's cluster has the Cluster's machines below it.
            let whole = cluster_of(store, selected).filter(|_| selected.kind.ends_with("Cluster"));
            return Self::Below(whole.unwrap_or_else(|| selected.clone()));
        }
        let clusters: BTreeSet<_> = given.iter().filter_map(|it| cluster_of(store, it)).collect();
        if clusters.is_empty() { Self::All } else { Self::Clusters(clusters) }
    }

    pub(super) fn shows(&self, lineage: &[Subject]) -> bool {
        let Some(root) = lineage.first() else { return false };
        match self {
            Self::All => true,
            Self::Clusters(clusters) => root.kind != "Cluster" || clusters.contains(root),
            // Addresses come from a pool that belongs to nobody.
            Self::Below(top) => lineage.contains(top) || root.kind.ends_with("IPPool"),
        }
    }

    /// Spares the cloud the reads of clusters that are not shown.
    pub(super) fn pause_the_rest(&self, store: &mut Store) {
        let shown = match self {
            Self::All => return,
            Self::Clusters(clusters) => clusters.clone(),
            Self::Below(top) => cluster_of(store, top).into_iter().collect(),
        };
        let clusters: Vec<_> = store.of_kind("Cluster").map(Value::subject).collect();
        for cluster in clusters.iter().filter(|it| !shown.contains(it)) {
            store.edit(cluster, |it| it.set(&["spec", "paused"], true));
        }
    }
}

/// Deletes the selected object, or else those of the files, or else every Cluster.
pub(super) fn delete(
    store: &mut Store,
    selected: Option<Subject>,
    given: &[Subject],
) -> Result<()> {
    let named: Vec<_> = given.iter().filter(|it| it.kind != "Secret").collect();
    let doomed: Vec<_> = match selected {
        Some(selected) => vec![selected],
        None if named.is_empty() => store.of_kind("Cluster").map(Value::subject).collect(),
        None => {
            let present: Vec<_> = named.into_iter().filter(|it| store.get(it).is_some()).collect();
            // A deletion still needs its identity, which a finalizer would hold until then.
            let present = present
                .into_iter()
                .filter(|it| !it.kind.ends_with("Identity") && it.kind != "Namespace");
            let present: Vec<_> = present.cloned().collect();
            if present.is_empty() {
                bail!(
                    "the cluster has none of the files' objects to delete; choose a namespace with -n"
                );
            }
            present
        }
    };
    doomed.iter().for_each(|it| store.delete(it));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_has_something_in_the_cloud_can_be_selected() {
        let select = |text| select(text, &Kinds::usual(), "a").map_err(|it| it.to_string());
        assert_eq!(select("azurecluster/b"), Ok(subject("AzureCluster", "a", "b")));
        for text in ["azureclusteridentity/b", "openstackmachinetemplate/b"] {
            assert!(select(text).unwrap_err().contains("name a cluster"));
        }
    }
}

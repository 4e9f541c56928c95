//! What Cluster API's core, a bootstrap provider and the garbage collector would do next.

use std::collections::BTreeSet;

use k8s_openapi::ByteString;
use plimsoll_kube::cluster_api::{CLUSTER_NAME_LABEL, CONTROL_PLANE_LABEL, PAUSED};
use plimsoll_kube::rehearsal::Subject;
use serde_json::{Value, json};

use super::kinds::sounds_like_ours;
use super::object::{Object, subject, title};
use super::remarks::{Class, Remarks};
use super::sandbox::Store;

pub(super) const DEPLOYMENT_LABEL: &str = "cluster.x-k8s.io/deployment-name";
const BOOTSTRAP_SECRET: &str = "plimsoll-plan-bootstrap";

/// The kinds that own an object of a provider's, and the path to the spec that names it.
const OWNERS: [(&str, &[&str]); 3] = [
    ("Cluster", &["spec"]),
    ("Machine", &["spec"]),
    ("MachinePool", &["spec", "template", "spec"]),
];

/// Lifts every pause, since a plan shows what would follow, and sets the first owners.
pub(super) fn prepare(store: &mut Store, remarks: &mut Remarks) {
    let subjects: Vec<_> = store.all().map(Value::subject).collect();
    for it in &subjects {
        store.edit(it, |object| {
            if object["spec"]["paused"] == true || object.annotation(PAUSED).is_some() {
                remarks.note(Some(it), "it is paused; the plan shows what follows once it is not");
                object.set(&["spec", "paused"], Value::Null);
                object.set(&["metadata", "annotations", PAUSED], Value::Null);
            }
            object.set(&["metadata", "managedFields"], Value::Null);
        });
    }
    let namespaces: BTreeSet<_> = subjects.iter().map(|it| &it.namespace).collect();
    for name in namespaces.into_iter().filter(|it| !it.is_empty()) {
        let known = store.get(&subject("Namespace", "", name)).cloned();
        let mut namespace = known.unwrap_or_else(
            || json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}),
        );
        namespace.set(&["metadata", "labels", "kubernetes.io/metadata.name"], name.as_str());
        store.put(namespace);
    }
    for (owner, spec, infrastructure) in owners(store) {
        adopt(store, &owner, spec, &infrastructure);
    }
}

/// Takes each object one step further.
pub(super) fn step(store: &mut Store) {
    for (owner, spec, infrastructure) in owners(store) {
        adopt(store, &owner, spec, &infrastructure);
        if owner.is_deleting() {
            tear_down(store, &owner, &infrastructure);
        }
    }
    // Other providers' machines must not hold up the rest of their Cluster.
    let ours: BTreeSet<_> = owners(store).iter().map(|(owner, ..)| owner.subject()).collect();
    let machines = store.of_kind("Machine").chain(store.of_kind("MachinePool"));
    let going: BTreeSet<_> = machines.filter(|it| it.is_deleting()).map(Value::subject).collect();
    going.difference(&ours).for_each(|it| store.remove(it));
    for kind in ["MachineDeployment", "KubeadmControlPlane"] {
        let going: Vec<_> = store.of_kind(kind).filter(|it| it.is_deleting()).cloned().collect();
        for group in going {
            members(store, &group).iter().for_each(|machine| store.delete(machine));
            store.remove(&group.subject());
        }
    }
    let is_gone = |object: &Value, owner: &Value| {
        let it = object.beside(owner.text("/kind"), owner.text("/name"));
        store.get(&it).is_none() && store.recall(&it).is_some()
    };
    let orphans = store
        .all()
        .filter(|it| !it.owners().is_empty() && it.owners().iter().all(|owner| is_gone(it, owner)));
    let orphans: Vec<_> = orphans.map(Value::subject).collect();
    orphans.iter().for_each(|it| store.delete(it));
}

/// Names each reference that leads nowhere, or to what a takeover would leave unattended.
pub(super) fn check(store: &Store, remarks: &mut Remarks) {
    for cluster in store.of_kind("Cluster") {
        let kind = cluster.text("/spec/infrastructureRef/kind");
        if sounds_like_ours(kind) && store.kinds().named(kind).is_none() {
            let message = format!("spec.infrastructureRef: Plimsoll has no kind {kind}");
            remarks.problem(&cluster.subject(), Class::Permanent, "Unsupported", message);
        }
    }
    for (owner, _, it) in owners(store).iter().filter(|(.., it)| store.recall(it).is_none()) {
        let message = format!("spec.infrastructureRef: there is no {}", title(it));
        remarks.problem(&owner.subject(), Class::Waiting, "InfrastructureMissing", message);
    }
}

/// Each object whose infrastructure is one of our providers'.
fn owners(store: &Store) -> Vec<(Value, &'static [&'static str], Subject)> {
    let (kinds, mut found) = (store.kinds(), Vec::new());
    for (kind, spec) in OWNERS {
        let pointer = format!("/{}/infrastructureRef", spec.join("/"));
        for owner in store.of_kind(kind) {
            let ours = owner.referent(&pointer).filter(|it| kinds.provider(&it.kind).is_some());
            found.extend(ours.map(|it| (owner.clone(), spec, it)));
        }
    }
    found
}

/// The name of the Cluster that an object says it belongs to; empty if it names none.
pub(super) fn cluster_name(object: &Value) -> &str {
    match (object.text("/kind"), object.text("/spec/clusterName")) {
        ("Cluster", _) => object.text("/metadata/name"),
        (_, "") => object.label(CLUSTER_NAME_LABEL).unwrap_or_default(),
        (_, name) => name,
    }
}

pub(super) fn is_provisioned(infrastructure: &Value) -> bool {
    let status = &infrastructure["status"];
    status["ready"] == true || status["initialization"]["provisioned"] == true
}

fn adopt(store: &mut Store, owner: &Value, spec: &[&str], infrastructure: &Subject) {
    let join =
        |it: &mut Value| it.set(&["metadata", "labels", CLUSTER_NAME_LABEL], cluster_name(owner));
    store.edit(infrastructure, |it| {
        it.own_by(owner);
        join(it);
    });
    if owner["kind"] != "Cluster" {
        store.edit(&owner.subject(), join);
        return bootstrap(store, owner, spec);
    }
    owner.referent("/spec/controlPlaneRef").iter().for_each(|it| store.edit(it, join));
    let Some(found) = store.get(infrastructure).filter(|it| is_provisioned(it)) else { return };
    let endpoint = found["spec"]["controlPlaneEndpoint"].clone();
    store.edit(&owner.subject(), |cluster| {
        cluster.set(&["status", "initialization", "infrastructureProvisioned"], true);
        if cluster.text("/spec/controlPlaneEndpoint/host").is_empty() {
            cluster.set(&["spec", "controlPlaneEndpoint"], endpoint);
        }
    });
}

/// Gives bootstrap data to a machine that has none yet.
fn bootstrap(store: &mut Store, owner: &Value, spec: &[&str]) {
    let path = [spec, &["bootstrap", "dataSecretName"]].concat();
    if !owner.text(&format!("/{}", path.join("/"))).is_empty() {
        return;
    }
    let secret = owner.beside("Secret", BOOTSTRAP_SECRET);
    if store.get(&secret).is_none() {
        let metadata = json!({"name": secret.name, "namespace": secret.namespace});
        let data = json!({"value": ByteString(b"#cloud-config\n".into()), "format": ByteString(b"cloud-config".into())});
        store
            .put(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}));
    }
    store.edit(&owner.subject(), |it| it.set(&path, BOOTSTRAP_SECRET));
}

/// A Cluster loses its workers, then its control plane, and then its infrastructure.
fn tear_down(store: &mut Store, owner: &Value, infrastructure: &Subject) {
    let mut stages = [BTreeSet::new(), BTreeSet::new(), BTreeSet::new()];
    let [workers, control_plane, last] = &mut stages;
    if owner["kind"] == "Cluster" {
        // A pool's Machines go with it. Were they first, it would set about replacing them.
        let is_alone = |it: &&Value| it.owners().iter().all(|it| it["kind"] != "MachinePool");
        let machines =
            store.of_kind("Machine").filter(is_alone).chain(store.of_kind("MachinePool"));
        for it in machines.filter(|it| it.beside("Cluster", cluster_name(it)) == owner.subject()) {
            let stage = if it.label(CONTROL_PLANE_LABEL).is_some() {
                &mut *control_plane
            } else {
                &mut *workers
            };
            stage.insert(it.subject());
        }
    }
    last.extend(store.get(infrastructure).map(Value::subject));
    match stages.iter().find(|stage| !stage.is_empty()) {
        Some(stage) => stage.iter().for_each(|it| store.delete(it)),
        None => store.remove(&owner.subject()),
    }
}

/// Whether a Machine is one of a MachineDeployment's or a control plane's.
pub(super) fn is_member(machine: &Value, group: &Value) -> bool {
    let is_near =
        machine.beside("", cluster_name(machine)) == group.beside("", cluster_name(group));
    is_near
        && match group.text("/kind") {
            "MachineDeployment" => {
                machine.label(DEPLOYMENT_LABEL) == Some(group.text("/metadata/name"))
            }
            _ => machine.label(CONTROL_PLANE_LABEL).is_some(),
        }
}

pub(super) fn members(store: &Store, group: &Value) -> Vec<Subject> {
    let staying = store.of_kind("Machine").filter(|it| !it.is_deleting());
    staying.filter(|it| is_member(it, group)).map(Value::subject).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::kinds::Kinds;

    #[test]
    fn another_providers_machine_does_not_stall_a_teardown() {
        let mut store = Store::new(Kinds::usual());
        let mut put = |kind: &str, infrastructure: &str| {
            let reference = json!({"kind": infrastructure, "name": "a"});
            let spec = json!({"clusterName": "a", "infrastructureRef": reference});
            store.put(json!({"kind": kind, "metadata": {"name": "a"}, "spec": spec})).subject()
        };
        let (cluster, ours) = (put("Cluster", "AzureCluster"), put("AzureCluster", ""));
        put("Machine", "Metal3Machine");
        store.delete(&cluster);
        (0..3).for_each(|_| step(&mut store));
        assert_eq!(store.get(&ours), None);
    }
}

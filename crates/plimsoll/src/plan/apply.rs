//! Lays a file's object over the live one, as `kubectl apply` would.

use serde_json::Value;

use super::kinds::{Kind, version_of};
use super::object::Object;
use super::remarks::{Class, Remarks};
use super::rollout::Rollouts;
use super::sandbox::Store;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// An object that is refused stays as it was.
pub(super) fn apply(
    store: &mut Store,
    mut given: Value,
    rollouts: &mut Rollouts,
    remarks: &mut Remarks,
) {
    let (kinds, subject) = (store.kinds(), given.subject());
    let Some(kind) = kinds.named(&subject.kind) else { return };
    let old = store.get(&subject).cloned();
    if subject.kind == "KubeadmControlPlane" && version_of(&given) == "v1beta1" {
        upgrade_control_plane(&mut given, old.as_ref(), remarks);
    }
    match applied(kind, given, old.as_ref()) {
        Ok(new) => {
            if subject.kind == "Cluster" && reshapes(old.as_ref(), &new) {
                let message = "spec.topology is new or changed, and a plan cannot expand a \
                               ClusterClass; plan the objects that it leads to";
                remarks.problem(&subject, Class::Waiting, "TopologyNotExpanded", message);
            }
            rollouts.follow(old.as_ref(), &new);
            store.put(new);
        }
        Err(refusals) => refusals.iter().for_each(|it| remarks.refusal(&subject, it)),
    }
}

/// Puts what a plan reads of a v1beta1 control plane where v1beta2 has it.
fn upgrade_control_plane(given: &mut Value, old: Option<&Value>, remarks: &mut Remarks) {
    let template = given["spec"]["machineTemplate"]["infrastructureRef"].clone();
    given.set(&["spec", "machineTemplate", "spec", "infrastructureRef"], template);
    // The two versions write one configuration differently.
    if let Some(old) = old {
        given.set(&["spec", "kubeadmConfigSpec"], old["spec"]["kubeadmConfigSpec"].clone());
        let message = "kubeadmConfigSpec is compared only in v1beta2; a change to it replaces \
                       the control plane's machines";
        remarks.note(Some(&old.subject()), message);
    }
}

/// Whether a Cluster's topology changes, other than by the defaults that Cluster API has added.
fn reshapes(old: Option<&Value>, new: &Value) -> bool {
    // A file's list replaces the live one, and so lacks the defaults in its items.
    fn covers(old: &Value, new: &Value, in_list: bool) -> bool {
        match (old, new) {
            (Value::Object(before), Value::Object(now)) => {
                (in_list || before.keys().all(|key| now.contains_key(key)))
                    && now.iter().all(|(key, it)| covers(&old[key], it, in_list))
            }
            (Value::Array(old), Value::Array(new)) => {
                old.len() == new.len()
                    && old.iter().zip(new).all(|(old, new)| covers(old, new, true))
            }
            _ => old == new,
        }
    }
    !covers(&old.unwrap_or(&Value::Null)["spec"]["topology"], &new["spec"]["topology"], false)
}

fn applied(kind: &Kind, mut given: Value, old: Option<&Value>) -> Result<Value, Vec<String>> {
    let unknown = kind.unknown_fields(&given);
    if !unknown.is_empty() {
        return Err(unknown);
    }
    let convert = |object, version: &str| kind.convert(object, version).map_err(|why| vec![why]);
    if let Some(old) = old {
        let mut merged = convert(old.clone(), version_of(&given))?;
        if let Some(spec) = merged.get_mut("spec") {
            prune(spec, &last_applied(old, &given["apiVersion"]), &given["spec"]);
        }
        // A copy of an object may hold these, and they are not the file's to set.
        for field in ["uid", "finalizers", "ownerReferences", "creationTimestamp"] {
            given.set(&["metadata", field], Value::Null);
        }
        json_patch::merge(&mut merged, &given);
        given = merged;
    }
    let mut new = convert(given, &kind.resource.version)?;
    new.set(&["status"], old.map_or(Value::Null, |old| old["status"].clone()));
    kind.admit(new, old)
}

/// The shape of the spec that was last applied in this version, from the client or the server.
fn last_applied(live: &Value, api_version: &Value) -> Value {
    let by_client =
        live.annotation(LAST_APPLIED).and_then(|it| serde_json::from_str::<Value>(it).ok());
    if let Some(applied) = by_client.filter(|it| it["apiVersion"] == *api_version) {
        return applied["spec"].clone();
    }
    let applies = live.list("/metadata/managedFields").iter().filter(|it| {
        it["operation"] == "Apply"
            && it["apiVersion"] == *api_version
            && it["fieldsV1"]["f:spec"].is_object()
            && !it.text("/manager").starts_with("capi-")
    });
    let latest = applies.max_by(|a, b| a.text("/time").cmp(b.text("/time")));
    latest.map_or(Value::Null, |it| shape(&it["fieldsV1"]["f:spec"]))
}

fn shape(managed: &Value) -> Value {
    let fields = managed.as_object().into_iter().flatten();
    fields.filter_map(|(key, it)| Some((key.strip_prefix("f:")?, shape(it)))).collect()
}

/// Removes the fields that were applied before, and have left the file.
fn prune(live: &mut Value, before: &Value, now: &Value) {
    for (key, earlier) in before.as_object().into_iter().flatten() {
        match (now.get(key), live.get_mut(key)) {
            (Some(now), Some(live)) => prune(live, earlier, now),
            (None, Some(_)) => live.set(&[key], Value::Null),
            (_, None) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::plan::kinds::Kinds;

    const VERSION: &str = "cluster.x-k8s.io/v1beta2";

    #[test]
    fn what_left_the_file_goes_and_what_others_wrote_stays() {
        let before =
            json!({"apiVersion": VERSION, "spec": {"tags": {"a": "1", "b": "1"}, "old": 1}});
        let managed = json!({"f:spec": {"f:tags": {".": {}, "f:a": {}, "f:b": {}}, "f:old": {}}});
        let managed = json!([{"operation": "Apply", "apiVersion": VERSION, "fieldsV1": managed}]);
        let kinds = Kinds::usual();
        for metadata in [
            json!({"annotations": {LAST_APPLIED: before.to_string()}}),
            json!({"managedFields": managed}),
        ] {
            let spec = json!({"tags": {"a": "1", "b": "1", "theirs": "1"}, "old": 1, "id": "x"});
            let live = json!({"apiVersion": VERSION, "metadata": metadata, "spec": spec});
            let given = json!({"apiVersion": VERSION, "spec": {"tags": {"a": "2"}}});
            let new = applied(kinds.named("Cluster").unwrap(), given, Some(&live)).unwrap();
            assert_eq!(new["spec"], json!({"tags": {"a": "2", "theirs": "1"}, "id": "x"}));
        }
    }

    #[test]
    fn only_a_new_or_changed_topology_is_beyond_a_plan() {
        let cluster = |topology| json!({"spec": {"topology": topology}});
        let live = cluster(json!({"version": "v1", "variables": [{"name": "a", "default": 1}]}));
        let same = cluster(json!({"version": "v1", "variables": [{"name": "a"}]}));
        assert!(!reshapes(Some(&live), &same));
        assert!(reshapes(Some(&live), &cluster(json!({"version": "v1"}))));
        assert!(reshapes(Some(&live), &cluster(json!({"version": "v2"}))));
        assert!(reshapes(None, &live) && !reshapes(None, &json!({"spec": {}})));
    }

    #[test]
    fn a_v1beta1_control_plane_changes_its_template_and_not_its_configuration() {
        let control_plane = |version: &str, spec| {
            let version = format!("controlplane.cluster.x-k8s.io/{version}");
            let metadata = json!({"name": "a", "namespace": "b"});
            json!({"apiVersion": version, "kind": "KubeadmControlPlane", "metadata": metadata, "spec": spec})
        };
        let named =
            |name| json!({"infrastructureRef": {"kind": "AzureMachineTemplate", "name": name}});
        let listed = json!({"extraArgs": [{"name": "v", "value": "2"}]});
        let live = json!({"machineTemplate": {"spec": named("old")}, "kubeadmConfigSpec": listed});
        let mapped = json!({"extraArgs": {"v": "2"}});
        let given = json!({"machineTemplate": named("new"), "kubeadmConfigSpec": mapped});

        let (mut store, mut remarks) = (Store::new(Kinds::usual()), Remarks::default());
        let subject = store.put(control_plane("v1beta2", live)).subject();
        apply(&mut store, control_plane("v1beta1", given), &mut Rollouts::default(), &mut remarks);
        let spec = &store.get(&subject).unwrap()["spec"];
        assert_eq!(spec["machineTemplate"]["spec"], named("new"));
        assert_eq!(spec["kubeadmConfigSpec"], listed);
        assert_eq!(remarks.notes.len(), 1);
    }
}

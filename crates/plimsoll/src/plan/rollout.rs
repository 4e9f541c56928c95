//! The Machines that the files' MachineDeployments and control planes would make and delete.

use std::collections::BTreeSet;

use plimsoll_kube::cluster_api::{CLUSTER_NAME_LABEL, CONTROL_PLANE_LABEL};
use plimsoll_kube::rehearsal::Subject;
use serde_json::{Value, json};

use super::cluster_api::{DEPLOYMENT_LABEL, cluster_name, is_provisioned, members};
use super::object::{Object, title};
use super::remarks::{Class, Remarks};
use super::sandbox::Store;

const CLONED_FROM: &str = "cluster.x-k8s.io/cloned-from-name";
const CLONED_FROM_KIND: &str = "cluster.x-k8s.io/cloned-from-groupkind";
const GOES_FIRST: &str = "cluster.x-k8s.io/delete-machine";
/// As many as Kubernetes supports Nodes.
const MOST_REPLICAS: u64 = 5000;

#[derive(Default)]
pub(super) struct Rollouts {
    /// The groups that have not begun, each with the edit, if any, that replaces all its machines.
    pending: Vec<(Subject, Option<&'static str>)>,
    /// The infrastructure of new machines, and the Machines that go once that is all up.
    running: Vec<(Vec<Subject>, Vec<Subject>)>,
    /// The new machine templates that no machine has been made from.
    untried: BTreeSet<Subject>,
}

/// What a group's machines are made from.
struct Recipe {
    template: Subject,
    cluster: String,
    labels: Value,
    /// The Machine's.
    spec: Value,
}

impl Recipe {
    fn of(group: &Value) -> Option<Self> {
        let (cluster, name) = (cluster_name(group).into(), group.text("/metadata/name"));
        if group["kind"] == "MachineDeployment" {
            let template = group.referent("/spec/template/spec/infrastructureRef")?;
            let spec = group["spec"]["template"]["spec"].clone();
            return Some(Self { template, cluster, labels: json!({DEPLOYMENT_LABEL: name}), spec });
        }
        let template = group.referent("/spec/machineTemplate/spec/infrastructureRef");
        let template = template.or(group.referent("/spec/machineTemplate/infrastructureRef"))?;
        let spec = json!({"version": group["spec"]["version"]});
        Some(Self { template, cluster, labels: json!({CONTROL_PLANE_LABEL: ""}), spec })
    }

    /// How a machine differs from those that it makes.
    fn outdates(&self, store: &Store, machine: &Value) -> Option<&'static str> {
        let infrastructure =
            machine.referent("/spec/infrastructureRef").and_then(|it| store.get(&it));
        let origin = infrastructure.and_then(|it| it.annotation(CLONED_FROM));
        let differs =
            |field: &str| !self.spec[field].is_null() && self.spec[field] != machine["spec"][field];
        let reasons = [
            (origin.is_some_and(|it| it != self.template.name), "another machine template"),
            (differs("version"), "another version"),
            (differs("failureDomain"), "another failure domain"),
        ];
        reasons.into_iter().find_map(|(applies, reason)| applies.then_some(reason))
    }

    /// Makes a Machine and its infrastructure, which it returns in that order.
    fn stamp(&self, store: &mut Store, name: &str, remarks: &mut Remarks) -> Option<[Subject; 2]> {
        let (kinds, template) = (store.kinds(), &store.get(&self.template)?["spec"]["template"]);
        let resource = &kinds.named(self.template.kind.strip_suffix("Template")?)?.resource;
        let mut metadata =
            json!({"name": name, "namespace": self.template.namespace, "labels": self.labels});
        metadata.set(&["labels", CLUSTER_NAME_LABEL], self.cluster.as_str());
        let mut machine = json!({"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Machine", "metadata": metadata, "spec": self.spec});
        machine.set(&["spec", "clusterName"], self.cluster.as_str());
        machine.set(
            &["spec", "infrastructureRef"],
            json!({"apiGroup": resource.group, "kind": resource.kind, "name": name}),
        );

        let mut new = template.clone();
        let origin = format!("{}.{}", self.template.kind, resource.group);
        metadata.set(
            &["annotations"],
            json!({CLONED_FROM: self.template.name, CLONED_FROM_KIND: origin}),
        );
        json_patch::merge(
            &mut new,
            &json!({"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata}),
        );
        match kinds.named(&resource.kind)?.admit(new, None) {
            Ok(new) => Some([store.put(machine).subject(), store.put(new).subject()]),
            Err(refusals) => {
                refusals.iter().for_each(|it| remarks.refusal(&self.template, it));
                None
            }
        }
    }
}

impl Rollouts {
    /// Takes note of an object that a file makes or changes.
    pub(super) fn follow(&mut self, old: Option<&Value>, new: &Value) {
        match new.text("/kind") {
            "MachineDeployment" | "KubeadmControlPlane" => {
                self.pending.retain(|(it, _)| *it != new.subject());
                self.pending.push((new.subject(), old.and_then(|old| sweeping_edit(old, new))));
            }
            kind if kind.ends_with("MachineTemplate") && old.is_none() => {
                self.untried.insert(new.subject());
            }
            _ => {}
        }
    }

    /// New machines come first, and the old ones go only once those are up.
    pub(super) fn step(&mut self, store: &mut Store, remarks: &mut Remarks) {
        for (subject, edit) in std::mem::take(&mut self.pending) {
            let Some(group) = store.get(&subject).cloned() else { continue };
            let recipe =
                Recipe::of(&group).filter(|it| store.kinds().provider(&it.template.kind).is_some());
            let Some(recipe) = recipe else { continue };
            let (cluster, template) = (group.beside("Cluster", &recipe.cluster), &recipe.template);
            if let Some(missing) =
                [&cluster, template].into_iter().find(|it| store.get(it).is_none())
            {
                let message = match missing.name.as_str() {
                    "" => "no Cluster names it".into(),
                    _ => format!("there is no {}", title(missing)),
                };
                remarks.problem(&subject, Class::Waiting, "ReferenceMissing", message);
            } else if infrastructure(store, &cluster).is_some_and(is_provisioned) {
                self.begin(store, &group, recipe, edit, remarks);
            } else {
                self.pending.push((subject, edit));
            }
        }
        let is_up = |it: &Subject| store.get(it).is_some_and(is_provisioned);
        let done: Vec<_> = self.running.extract_if(.., |(new, _)| new.iter().all(is_up)).collect();
        done.iter().flat_map(|(_, old)| old).for_each(|machine| store.delete(machine));
    }

    fn begin(
        &mut self,
        store: &mut Store,
        group: &Value,
        mut recipe: Recipe,
        edit: Option<&'static str>,
        remarks: &mut Remarks,
    ) {
        let (subject, replicas) = (group.subject(), &group["spec"]["replicas"]);
        let replicas = if replicas.is_null() { Some(1) } else { replicas.as_u64() };
        let Some(replicas) = replicas.filter(|it| *it <= MOST_REPLICAS).map(|it| it as usize)
        else {
            return remarks
                .refusal(&subject, &format!("spec.replicas: must be from 0 to {MOST_REPLICAS}"));
        };
        let members = members(store, group);
        let mut machines: Vec<_> = members.iter().filter_map(|it| store.get(it)).collect();
        machines.sort_by_key(|it| {
            (it.annotation(GOES_FIRST).is_some(), it.text("/metadata/creationTimestamp").to_owned())
        });
        let (owner, mut kept, mut old) = (title(&subject), 0, Vec::new());
        for machine in machines {
            let cause = recipe.outdates(store, machine).or(edit);
            let cause = match cause {
                Some(cause) => format!("its machine is replaced, as {owner} has {cause}"),
                None if kept == replicas => {
                    remarks.note(Some(&subject), "Cluster API may choose other machines to delete");
                    format!("{owner} is scaled down to {replicas}")
                }
                None => {
                    kept += 1;
                    continue;
                }
            };
            remarks.causes.insert(machine.subject(), cause);
            old.push(machine.subject());
        }

        let zones = control_plane_zones(store, group);
        let is_free = |name: &String| store.recall(&group.beside("Machine", name)).is_none();
        let names = (1..).map(|number| format!("{}-new-{number}", subject.name));
        let names: Vec<_> = names.filter(is_free).take(replicas - kept).collect();
        let mut new = Vec::new();
        for (index, name) in names.iter().enumerate() {
            if let Some(zone) = zones.iter().cycle().nth(kept + index) {
                recipe.spec.set(&["failureDomain"], zone.as_str());
            }
            self.untried.remove(&recipe.template);
            let Some([machine, infrastructure]) = recipe.stamp(store, name, remarks) else {
                return;
            };
            remarks.note(Some(&subject), "Cluster API will give the new machines other names");
            let cause = match old.get(index) {
                Some(old) => format!("its machine replaces {}", title(old)),
                None => format!("{owner} needs another machine"),
            };
            remarks.causes.insert(machine, cause);
            new.push(infrastructure);
        }
        self.running.push((new, old));
    }

    /// Names each group whose machines could not be planned.
    pub(super) fn check(&self, remarks: &mut Remarks) {
        for (group, _) in &self.pending {
            let message = "waiting for the infrastructure of its Cluster";
            remarks.problem(group, Class::Waiting, "WaitingForClusterInfrastructure", message);
        }
    }

    /// Makes one machine from each new template that is still unused, to find its mistakes.
    /// Returns each Machine with its template.
    pub(super) fn try_templates(
        self,
        store: &mut Store,
        remarks: &mut Remarks,
    ) -> Vec<(Subject, Subject)> {
        let mut trials = Vec::new();
        for template in self.untried {
            let Some(recipe) = trial(store, &template) else {
                let message = format!(
                    "it cannot be tried, as its Cluster is not known; give it the label \
                     {CLUSTER_NAME_LABEL}"
                );
                remarks.problem(&template, Class::Waiting, "ReferenceMissing", message);
                continue;
            };
            let made = recipe.stamp(store, &format!("{}-trial", template.name), remarks);
            trials.extend(made.map(|[machine, _]| (machine, template)));
        }
        trials
    }
}

/// The edit to a group that replaces its machines, though they show no difference.
fn sweeping_edit(old: &Value, new: &Value) -> Option<&'static str> {
    let bootstrap = ["/spec/template/spec/bootstrap/configRef/name", "/spec/kubeadmConfigSpec"];
    if bootstrap.iter().any(|path| old.pointer(path) != new.pointer(path)) {
        return Some("another bootstrap configuration");
    }
    let times = ["/spec/rolloutAfter", "/spec/rollout/after"].map(|path| new.text(path));
    let is_new = |time: &&str| !time.is_empty() && *time != old.text("/spec/rollout/after");
    times.iter().any(is_new).then_some("a new time for a rollout")
}

/// The recipe of the group that names a template, or else a worker of the only cluster it can be for.
fn trial(store: &Store, template: &Subject) -> Option<Recipe> {
    let groups = store.of_kind("MachineDeployment").chain(store.of_kind("KubeadmControlPlane"));
    if let Some(recipe) = groups.filter_map(Recipe::of).find(|it| it.template == *template) {
        return Some(recipe);
    }
    let (kinds, named) = (store.kinds(), cluster_name(store.get(template)?));
    let fits = |cluster: &Subject| {
        let provider =
            infrastructure(store, cluster).and_then(|it| kinds.provider(it.text("/kind")));
        cluster.namespace == template.namespace
            && provider == kinds.provider(&template.kind)
            && (named.is_empty() || named == cluster.name)
    };
    let unpaused = store.of_kind("Cluster").filter(|it| it["spec"]["paused"] != true);
    let clusters: Vec<_> = unpaused.map(Value::subject).filter(fits).collect();
    let [cluster] = &clusters[..] else { return None };
    let labels = if template.name.contains("control-plane") {
        json!({CONTROL_PLANE_LABEL: ""})
    } else {
        json!({})
    };
    Some(Recipe {
        template: template.clone(),
        cluster: cluster.name.clone(),
        labels,
        spec: json!({"version": "latest"}),
    })
}

fn infrastructure<'a>(store: &'a Store, cluster: &Subject) -> Option<&'a Value> {
    store.get(&store.get(cluster)?.referent("/spec/infrastructureRef")?)
}

/// The failure domains over which a control plane spreads; none for any other group.
fn control_plane_zones(store: &Store, group: &Value) -> Vec<String> {
    let cluster = infrastructure(store, &group.beside("Cluster", cluster_name(group)));
    let cluster =
        cluster.filter(|_| group["kind"] == "KubeadmControlPlane").unwrap_or(&Value::Null);
    // The contract v1beta1 has a map, and v1beta2 a list.
    let by_name = cluster["status"]["failureDomains"].as_object().into_iter().flatten();
    let listed = cluster.list("/status/failureDomains").iter().map(|it| (it.text("/name"), it));
    let zones = by_name.map(|(name, it)| (name.as_str(), it)).chain(listed);
    zones.filter(|(_, it)| it["controlPlane"] == true).map(|(name, _)| name.into()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::kinds::Kinds;

    #[test]
    fn a_new_rollout_time_in_either_version_replaces_machines() {
        let old = json!({"spec": {"rollout": {"after": "1"}}});
        for (spec, replaces) in [
            (json!({"rollout": {"after": "1"}, "rolloutAfter": "1"}), false),
            (json!({}), false),
            (json!({"rollout": {"after": "2"}}), true),
            (json!({"rollout": {"after": "1"}, "rolloutAfter": "2"}), true),
        ] {
            assert_eq!(sweeping_edit(&old, &json!({"spec": spec})).is_some(), replaces, "{spec}");
        }
    }

    #[test]
    fn a_template_that_cannot_be_tried_is_a_problem() {
        let (mut store, mut remarks) = (Store::new(Kinds::usual()), Remarks::default());
        let template =
            store.put(json!({"kind": "AzureMachineTemplate", "metadata": {"name": "a"}}));
        let mut rollouts = Rollouts::default();
        rollouts.follow(None, &template);
        assert_eq!(rollouts.try_templates(&mut store, &mut remarks), []);
        assert_eq!(remarks.problems.first().unwrap().object, template.subject());
    }
}

//! Whether a module's workloads have rolled out, and if not, why.

use std::time::Duration;

use kube::api::DynamicObject;
use plimsoll_core::condition::{READY, is_true};
use plimsoll_core::{Failure, Impact, Outcome, Wait};
use plimsoll_kube::Workload;
use serde_json::Value;

use super::install::is_at_synced_ref;
use super::{Cx, Job, OBJECTS, WORKLOADS, dialect, lists, render};
use crate::api::{Id, Manifest};

/// How long a rollout may go without updating a pod. It is a Deployment's default.
const PATIENCE: Duration = Duration::from_mins(10);
/// Pods say why they do not start, but are too many to watch.
const POD_LOOK: Duration = Duration::from_secs(10);
const PODS_READ: u32 = 20;

/// What is known of a workload beyond its status.
#[derive(Clone, Copy)]
struct Past {
    /// The module was ready, and we have changed no workload since.
    undisturbed: bool,
    /// If this layer has rolled out before, how long lost pods have to come back.
    recovery: Option<Duration>,
}

impl Job<'_> {
    /// Reports on [`WORKLOADS`]: those among `objects`, and the manager.
    pub(super) async fn judge(&self, cx: &mut Cx, objects: &[Id], changed: bool) {
        let past = Past {
            undisturbed: !changed && is_true(&dialect::read(&cx.status), READY),
            recovery: is_at_synced_ref(&self.manifest).then_some(self.controller.failure_window),
        };
        for id in objects.iter().filter(|id| id.is_workload()) {
            match self.remote.find(id).await {
                Ok(Some(live)) => self.judge_one(cx, id, &live, past).await,
                Ok(None) if cx.pass.provisioned => {
                    cx.pass.report(
                        WORKLOADS,
                        Wait::polled("RollingOut", format!("{id} does not exist")),
                    );
                }
                Ok(None) => cx.pass.report(WORKLOADS, Outcome::Blocked),
                Err(failure) => cx.pass.report(WORKLOADS, failure),
            }
        }

        // Only a module that is applied in full can be said to lack its manager.
        let is_applied =
            cx.pass.steps().contains(&(OBJECTS, Outcome::Done)) && cx.pass.is_done_with(OBJECTS);
        let outcome = match outside_manager(&self.manifest, objects) {
            _ if !is_applied => Outcome::Blocked,
            Ok(None) => Outcome::Done,
            Err(failure) => failure.into(),
            Ok(Some(id)) => match self.remote.follow(&id).await {
                Ok(Some(live)) => return self.judge_one(cx, &id, &live, past).await,
                // Another of the module's workloads may yet create it.
                Ok(None) if !cx.pass.is_done_with(WORKLOADS) => Outcome::Blocked,
                Ok(None) => not_found(format!("spec.manager: {id} does not exist")).into(),
                Err(failure) => failure.into(),
            },
        };
        cx.pass.report(WORKLOADS, outcome);
    }

    async fn judge_one(&self, cx: &mut Cx, id: &Id, live: &DynamicObject, past: Past) {
        let steps = rollout(&id.kind, live, past);
        if steps.is_empty() {
            return cx.pass.report(WORKLOADS, Outcome::Done);
        }
        steps.into_iter().for_each(|step| cx.pass.report(WORKLOADS, step));
        cx.pass.fresh_for(POD_LOOK.min(self.controller.failure_window));
        let labels = live.data["spec"]["selector"]["matchLabels"].as_object().into_iter().flatten();
        let labels: Vec<_> =
            labels.filter_map(|(key, it)| Some(format!("{key}={}", it.as_str()?))).collect();
        if labels.is_empty() {
            return;
        }
        let like = Id::new("v1", "Pod", live.metadata.namespace.as_deref().unwrap_or_default(), "");
        // The rollout is already reported. Pods only explain it.
        let pods = self.remote.list(&like, &labels.join(","), PODS_READ).await.unwrap_or_default();
        if let Some(failure) = pods.iter().find_map(trouble) {
            cx.pass.report(WORKLOADS, failure.context(id).with_impact(Impact::Broken));
        }
    }
}

fn not_found(message: String) -> Failure {
    Failure::permanent("ManagerNotFound", message)
}

/// The manager, unless it is among the module's own workloads or there need not be one.
fn outside_manager(manifest: &Manifest, objects: &[Id]) -> Result<Option<Id>, Failure> {
    let Some(manager) = manifest.spec.manager.as_ref().map(render::manager_id) else {
        if manifest.spec.resource.is_some() && !objects.iter().any(Id::is_workload) {
            let message = "the module has a default resource, but no workload and no spec.manager to serve it";
            return Err(not_found(message.into()));
        }
        return Ok(None);
    };
    if !manager.is_workload() {
        let message = format!(
            "spec.manager: {manager} is not a Deployment, StatefulSet or DaemonSet of the group apps"
        );
        return Err(Failure::permanent("UnknownManagerKind", message));
    }
    let is_namesake = |id: &Id| id.is(&manager.group, &manager.kind) && id.name == manager.name;
    let is_own = if manager.namespace.is_empty() {
        objects.iter().any(is_namesake)
    } else {
        lists(objects, &manager)
    };
    Ok((!is_own).then(|| manager.scoped(true)))
}

/// What a workload has left to do, which is nothing once it has rolled out.
fn rollout(kind: &str, live: &DynamicObject, past: Past) -> Vec<Outcome> {
    let Some(workload) = Workload::new(kind, live) else { return Vec::new() };
    let status = &live.data["status"];
    let is_observed = status["observedGeneration"].as_i64() >= live.metadata.generation;
    if is_observed && status["desiredNumberScheduled"] == 0 {
        // A DaemonSet for a kind of node that this cluster lacks.
        return Vec::new();
    }
    let is_manual = live.data["spec"]["updateStrategy"]["type"] == "OnDelete";
    if kind == "DaemonSet" && is_manual && is_observed && workload.has_ready_pod() {
        // As with a StatefulSet, its old pods stay on purpose.
        return Vec::new();
    }
    let has_rolled_out = workload.rollout(false, PATIENCE).is_empty();
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    let is_available = conditions.any(|it| it["type"] == "Available" && it["status"] == "True");
    if past.undisturbed && has_rolled_out && is_available && workload.has_ready_pod() {
        // No more pods are missing than its own strategy allows, as while a node reboots.
        return Vec::new();
    }
    let patience = past.recovery.filter(|_| has_rolled_out).unwrap_or(PATIENCE);
    let as_unready = |step| match step {
        Outcome::Waiting(wait) => wait.with_impact(Impact::Broken).into(),
        // Kubernetes has given it a deadline already, which a window would only add to.
        Outcome::Failed(stall) => {
            Failure::permanent(stall.why().reason(), stall.why().message()).into()
        }
        other => other,
    };
    workload.rollout(true, patience).into_iter().map(as_unready).collect()
}

/// Why a pod does not start, in words that stay the same between its tries.
fn trouble(pod: &DynamicObject) -> Option<Failure> {
    let lists =
        ["initContainerStatuses", "containerStatuses"].map(|list| &pod.data["status"][list]);
    lists.into_iter().filter_map(Value::as_array).flatten().find_map(|container| {
        let text = |pointer| container.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let name = text("/name");
        let keeps_ending =
            container["ready"] != true && container["restartCount"].as_i64() >= Some(3);
        let (reason, message) = match text("/state/waiting/reason") {
            "ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "InvalidImageName" => {
                ("ImageNotPulled", format!("cannot pull the image {}", text("/image")))
            }
            "CreateContainerConfigError" => (
                "ContainerNotStarted",
                format!("cannot start {name}: {}", text("/state/waiting/message")),
            ),
            reason if keeps_ending || reason == "CrashLoopBackOff" => {
                ("ContainerCrashing", format!("its container {name} keeps ending"))
            }
            _ => return None,
        };
        Some(Failure::transient(reason, message))
    })
}

#[cfg(test)]
mod tests;

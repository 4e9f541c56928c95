//! Whether the workloads have rolled out, and whether they have a ready pod.

use std::collections::BTreeSet;

use plimsoll_core::{Failure, Impact, Outcome, Wait};
use plimsoll_kube::{Id, Workload};

use super::Cx;
use super::dialect::{self, NOTHING_TO_RUN, PODS, PODS_LOST, ROLLOUT};
use super::survey::Plan;
use super::upkeep::Kept;
use super::world::World;
use crate::operands::KINDS;

/// How many failure windows a rollout may stand still. At the default that is ten minutes, which
/// is what Kubernetes gives a Deployment.
const PATIENCE: u32 = 5;

/// `wanted` is `None` if this pass could not tell which workloads there should be.
pub(super) async fn observe(
    world: &World,
    cx: &mut Cx,
    plan: &Plan,
    wanted: Option<Vec<Kept>>,
    is_new_release: bool,
) {
    let workloads = wanted.unwrap_or_else(|| installed(world, cx, plan));
    if workloads.is_empty() {
        let outcome = match plan {
            Plan::RunNothing | Plan::Undeclared => {
                cx.pass.note(PODS, NOTHING_TO_RUN);
                Outcome::Done
            }
            Plan::Run(_) if !dialect::has_run(&cx.status) => {
                without_pod(cx, "the operands are not installed yet")
            }
            // The predecessor's may be running, under names that we cannot tell.
            _ => Outcome::Blocked,
        };
        cx.pass.report(PODS, outcome);
    }
    for Kept { id, live, lacks } in workloads {
        let live = match live {
            Some(live) => Ok(Some(live)),
            None => world.applier.find(&cx.inputs, &id).await,
        };
        let workload = match &live {
            Ok(live) => live.as_ref().and_then(|live| Workload::new(&id.kind, live)),
            Err(failure) => {
                cx.pass.report(ROLLOUT, failure.clone().context(format_args!("cannot read {id}")));
                cx.pass.report(PODS, Outcome::Blocked);
                continue;
            }
        };
        let Some(workload) = workload else {
            let outcome = without_pod(cx, &format!("{id} does not exist"));
            cx.pass.report(PODS, outcome);
            continue;
        };
        follow_rollout(world, cx, workload, is_new_release);

        let lacks = lacks
            .iter()
            .map(|id| format!("{id}, which does not exist"))
            .collect::<Vec<_>>()
            .join(", and ");
        let outcome = match (workload.has_ready_pod(), lacks.is_empty(), workload.title()) {
            (true, ..) => Outcome::Done,
            (false, true, title) => without_pod(cx, &format!("{title} has no ready pod")),
            (false, false, title) => {
                without_pod(cx, &format!("{title} has no ready pod, and needs {lacks}"))
            }
        };
        cx.pass.report(PODS, outcome);
    }
}

/// The workloads that we applied, and those that status says should exist.
pub(super) fn installed(world: &World, cx: &Cx, plan: &Plan) -> Vec<Kept> {
    let (labelled, mut ids) = (world.applier.ids(&cx.inputs), BTreeSet::new());
    for resource in KINDS.iter().filter(|kind| kind.is_workload()).map(|kind| kind.resource()) {
        ids.extend(labelled.iter().filter(|id| id.kind == resource.kind).cloned());
        if matches!(plan, Plan::Run(_) | Plan::Unknown(_)) {
            let related =
                cx.status.related_objects.iter().filter(|it| it.resource == resource.plural);
            ids.extend(related.map(|it| Id::new(&resource.kind, &it.namespace, &it.name)));
        }
    }
    ids.into_iter().map(|id| Kept { id, live: None, lacks: Vec::new() }).collect()
}

fn follow_rollout(world: &World, cx: &mut Cx, workload: Workload<'_>, is_new_release: bool) {
    let title = workload.title();
    let open =
        cx.scratch.remove(&title) || is_new_release || dialect::is_rolling(&cx.status, &title);
    let steps = workload.rollout(open, world.process.failure_window.saturating_mul(PATIENCE));
    if steps.is_empty() {
        cx.pass.report(ROLLOUT, Outcome::Done);
    } else {
        cx.scratch.insert(title);
    }
    steps.into_iter().for_each(|step| cx.pass.report(ROLLOUT, step));
}

/// Before the first pod this is a wait. After it, it is a failure that may heal, as in a restart.
fn without_pod(cx: &Cx, message: &str) -> Outcome {
    if dialect::has_run(&cx.status) {
        Failure::transient(PODS_LOST, message).with_impact(Impact::Broken).into()
    } else {
        Wait::watched("WaitingForPods", message).into()
    }
}

//! Applying a module's objects, stage by stage.

use std::collections::HashMap;
use std::time::Duration;

use kube::api::DynamicObject;
use plimsoll_core::{Failure, Outcome, Wait};
use serde_json::Value;
use tokio::time::Instant;

use super::install::{Module, is_at_synced_ref};
use super::sharing::predates;
use super::{Cx, Job, OBJECTS, a_few_at_once, order};
use crate::api::Id;
use crate::api::names::{annotation, field_manager};
use crate::runtime::{Remote, Wanted, member};

/// Another controller may want a field otherwise. Past this many repairs, each within the pause
/// of the last, we make one per pause rather than fight at full speed.
const QUICK_REPAIRS: u8 = 3;
const REPAIR_PAUSE: Duration = Duration::from_mins(1);

/// How often each object has been put back in a row, and when last.
#[derive(Default)]
pub(super) struct Repairs(HashMap<Id, (u8, Instant)>);

impl Repairs {
    /// Counts a repair, or says how long it must wait.
    fn allow(&mut self, id: &Id) -> Result<(), Duration> {
        self.0.retain(|_, (_, last)| last.elapsed() < REPAIR_PAUSE * 2);
        let (count, last) = self.0.entry(id.clone()).or_insert((0, Instant::now()));
        if *count >= QUICK_REPAIRS && last.elapsed() < REPAIR_PAUSE {
            return Err(REPAIR_PAUSE.saturating_sub(last.elapsed()));
        }
        (*count, *last) = (count.saturating_add(1), Instant::now());
        Ok(())
    }
}

impl Job<'_> {
    /// Reports on [`OBJECTS`], and says whether a workload was written.
    pub(super) async fn apply(&self, cx: &mut Cx, module: Module) -> bool {
        let mut changed_workload = false;
        // A failure holds the later stages back only once, since the cure may be among them.
        let has_failed = std::mem::take(&mut cx.scratch.apply_failed);
        for stage in order::stages(module.objects, |(id, _)| id) {
            let found =
                a_few_at_once(stage.iter().map(|(id, _)| self.remote.find(id)).collect()).await;
            let (mut due, mut unfinished) = (Vec::new(), Vec::<Outcome>::new());
            for ((id, object), live) in stage.into_iter().zip(found) {
                match live {
                    Ok(live) => due.extend(self.plan(cx, &id, object, live.as_deref())),
                    Err(failure) => unfinished.push(failure.into()),
                }
            }
            let results = a_few_at_once(due.iter().map(|it| self.remote.force(it)).collect()).await;
            for (Wanted { id, .. }, result) in due.iter().zip(results) {
                changed_workload |= id.is_workload();
                if result.is_err() {
                    // Only a repair that worked counts, or the pause would hide the failure.
                    cx.scratch.repairs.0.remove(id);
                }
                unfinished
                    .extend(result.err().map(|failure| explain(failure, id, &module.defines)));
            }
            if !unfinished.is_empty() {
                unfinished.into_iter().for_each(|outcome| cx.pass.report(OBJECTS, outcome));
                cx.scratch.apply_failed = true;
                if !has_failed {
                    return changed_workload;
                }
            }
        }
        cx.pass.report(OBJECTS, Outcome::Done);
        changed_workload
    }

    /// What to send for one object, if anything.
    fn plan(
        &self,
        cx: &mut Cx,
        id: &Id,
        mut object: Value,
        live: Option<&DynamicObject>,
    ) -> Option<Wanted> {
        let Some(live) = live else {
            let is_due = !is_at_synced_ref(&self.manifest) || may_repair(cx, id);
            return is_due.then(|| Wanted::new(field_manager::MODULE_OBJECTS, object));
        };
        if live.metadata.deletion_timestamp.is_some() {
            let message = format!("{id} is being deleted, and will then be made again");
            cx.pass.report(OBJECTS, Wait::polled("WaitingForDeletion", message));
            return None;
        }
        if self.controller.sharing.is_kept_by_another(self, id, live) {
            return None;
        }
        if predates(&self.manifest, live) {
            let annotations = member(member(&mut object, "metadata"), "annotations");
            *member(annotations, annotation::ADOPTED) = "true".into();
        }
        let wanted = Wanted::new(field_manager::MODULE_OBJECTS, object);
        if wanted.matches(live) {
            return None;
        }
        (!wanted.was_applied_to(live) || may_repair(cx, id)).then_some(wanted)
    }
}

fn may_repair(cx: &mut Cx, id: &Id) -> bool {
    let Err(pause) = cx.scratch.repairs.allow(id) else {
        tracing::info!("{} was changed or deleted, and is put back", id.to_string().escape_debug());
        return true;
    };
    let remark =
        format!("something keeps changing or deleting {id}, which is put back once a minute");
    cx.pass.note(OBJECTS, remark);
    cx.pass.fresh_for(pause);
    false
}

/// A CRD that was applied a moment ago takes a little while to be served.
fn explain(failure: Failure, id: &Id, defined: &[Id]) -> Outcome {
    let is_own_kind = defined.iter().any(|kind| id.is(&kind.group, &kind.kind));
    if !is_own_kind || failure.why().reason() != Remote::NOT_SERVED {
        return failure.into();
    }
    let message = format!("waiting for the cluster to serve {} in {}", id.kind, id.version);
    Wait::polled("WaitingForCRD", message).within(Duration::from_mins(2)).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_contested_object_is_put_back_once_a_minute_until_it_is_left_alone() {
        let (mut repairs, id) = (Repairs::default(), Id::new("v1", "ConfigMap", "a", "b"));
        let mut allowed = || (0..10).filter(|_| repairs.allow(&id).is_ok()).count();
        assert_eq!(allowed(), 3);
        tokio::time::advance(REPAIR_PAUSE).await;
        assert_eq!(allowed(), 1);
        tokio::time::advance(REPAIR_PAUSE * 2).await;
        assert_eq!(allowed(), 3);
    }
}

//! What a reconciler works with during one pass.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::Resource;
use plimsoll_core::{Intent, Outcome, Part, Pass};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{OBJECT, Reconciler, Status};
use crate::cache::{Stored, Unwritten};
use crate::rehearsal::Recorder;
use crate::{Cache, Events, Inputs};

/// Proof that the reason for ending a pass early has been reported.
#[derive(Debug)]
pub struct Stopped(());

/// One pass over one object.
#[non_exhaustive]
pub struct Context<R: Reconciler> {
    /// The object, which [`Context::patch`] and [`Context::claim`] keep current.
    pub object: Arc<R::Object>,
    /// Its status, for the pass to bring the facts in it up to date.
    pub status: Status<R>,
    /// How each step ended.
    pub pass: Pass,
    /// To be given to every read, so that a change to what was read brings another pass.
    pub inputs: Inputs,
    /// Records Kubernetes Events about the object.
    pub events: Events,
    /// What this process remembers of this object.
    pub scratch: R::Scratch,
    /// When this process first saw the present spec, or the deletion. What was read from outside
    /// before then may predate whatever made the user act.
    pub changed_at: Instant,
    /// In a rehearsal, takes the writes that must not reach the cloud.
    #[doc(hidden)]
    pub recorder: Option<Recorder>,
    pub(super) cache: Cache<R::Object>,
    pub(super) outdated: bool,
}

impl<R: Reconciler> Context<R> {
    /// Whether this pass is to remove what was made.
    pub fn is_deleting(&self) -> bool {
        self.pass.intent == Intent::Delete
    }

    /// Reports a step that the rest of the pass cannot do without. Return the result.
    pub fn stop(&mut self, part: Part, outcome: impl Into<Outcome>) -> Stopped {
        self.pass.report(part, outcome);
        Stopped(())
    }

    /// Passes a value on, or reports why there is none and stops.
    pub fn require<T>(
        &mut self,
        part: Part,
        step: Result<T, impl Into<Outcome>>,
    ) -> Result<T, Stopped> {
        step.map_err(|outcome| self.stop(part, outcome))
    }

    /// Stores our finalizer and these annotations (`None` removes one), in at most one write.
    ///
    /// Call it before the first change to anything else, and no sooner: an object that never got
    /// that far can then always be deleted. During a deletion it does nothing.
    pub async fn claim(&mut self, annotations: &[(&str, Option<String>)]) -> Result<(), Stopped> {
        let meta = self.object.meta();
        let stored = |key: &str| meta.annotations.as_ref()?.get(key);
        let changed = annotations.iter().filter(|(key, value)| stored(key) != value.as_ref());
        let changed: BTreeMap<_, _> = changed.cloned().collect();
        let mut finalizers = meta.finalizers.clone().unwrap_or_default();
        let missing = R::FINALIZER.filter(|ours| !finalizers.iter().any(|it| it == ours));
        if self.is_deleting() || (changed.is_empty() && missing.is_none()) {
            return Ok(());
        }
        finalizers.extend(missing.map(String::from));
        self.patch(json!({"metadata": {"annotations": changed, "finalizers": finalizers}})).await
    }

    /// Applies a JSON merge patch to the object's spec or metadata.
    pub async fn patch(&mut self, patch: Value) -> Result<(), Stopped> {
        match self.cache.patch_version(self.object.meta(), None, patch).await {
            Ok(Stored::Readable(object)) => {
                // Only our own change separates the two generations, so both were examined.
                self.pass.generation = object.meta().generation.unwrap_or_default();
                self.object = object;
                Ok(())
            }
            Ok(Stored::Unreadable(_)) | Err(Unwritten::Outdated) => {
                self.outdated = true;
                Err(Stopped(()))
            }
            Err(Unwritten::Failed(failure)) => {
                Err(self.stop(OBJECT, failure.context("cannot update this object")))
            }
        }
    }
}

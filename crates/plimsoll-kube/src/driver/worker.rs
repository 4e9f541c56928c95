//! The life of one object: gate, work, verdict, one status write, sleep.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use jiff::Timestamp;
use k8s_openapi::api::events::v1::Event;
use kube::Resource;
use kube::api::ObjectMeta;
use kube::core::object::HasStatus;
use plimsoll_core::condition::{DELETING, READY, find, is_true};
use plimsoll_core::{
    Condition, Failure, Impact, Intent, Memory, Outcome, Pass, Rules, Truth, Verdict, Wait, decide,
};
use serde_json::{Value, json};
use tokio::sync::{Notify, Semaphore, mpsc};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::metrics::Passes;
use super::{Context, Gate, OBJECT, Reconciler, status};
use crate::cache::{Stored, Unwritten, unreadable};
use crate::places::briefly_in;
use crate::rehearsal::{Rehearsal, Subject};
use crate::{Cache, Events, Inputs, Key};

const LONGEST_WRITE_BACKOFF: Duration = Duration::from_mins(1);

pub(super) struct Shared<R: Reconciler> {
    pub reconciler: R,
    pub cache: Cache<R::Object>,
    pub rules: Rules,
    pub places: Semaphore,
    pub metrics: Passes,
    pub shutdown: CancellationToken,
    pub events: mpsc::Sender<Event>,
    pub rehearsal: Option<Rehearsal>,
}

/// All that is remembered of an object. A namesake with another UID gets a new one.
pub(super) struct Worker<R: Reconciler> {
    shared: Arc<Shared<R>>,
    uid: Option<String>,
    /// The version that the last pass read or wrote, so that our own write brings no new pass.
    handled: Option<String>,
    generation: Option<i64>,
    changed_at: Instant,
    inputs: Inputs,
    memory: Memory,
    scratch: R::Scratch,
    deletion_shown: bool,
    write_backoff: Duration,
}

impl<R: Reconciler> Worker<R> {
    fn new(shared: Arc<Shared<R>>, uid: Option<String>) -> Self {
        Self {
            shared,
            uid,
            handled: None,
            generation: None,
            changed_at: Instant::now(),
            inputs: Inputs::default(),
            memory: Memory::default(),
            scratch: R::Scratch::default(),
            deletion_shown: false,
            write_backoff: Duration::ZERO,
        }
    }

    pub(super) async fn run(shared: Arc<Shared<R>>, key: Key, changed: Arc<Notify>) {
        let mut worker = Self::new(Arc::clone(&shared), None);
        while let Ok(place) = shared.metrics.queueing(shared.places.acquire()).await {
            let current = shared.cache.stored(&key).filter(|_| !shared.shutdown.is_cancelled());
            let Some(object) = current else { return };
            if worker.uid != object.meta().uid {
                worker = Self::new(Arc::clone(&shared), object.meta().uid.clone());
            }
            shared.rehearsal.iter().for_each(|it| it.pass_begins(&worker.inputs));
            let mut delay = {
                // Boxed, so that a sleeping task holds no room for a pass, nor for its span.
                let span =
                    tracing::error_span!("object", kind = %R::Object::kind(&()), name = %key);
                briefly_in(place, Box::pin(worker.visit(object).instrument(span))).await
            };
            if let Some(rehearsal) = &shared.rehearsal {
                rehearsal.pass_ends();
                delay = if delay.is_zero() { delay } else { Duration::MAX };
            }
            worker.sleep(&key, &changed, delay).await;
        }
    }

    async fn sleep(&self, key: &Key, changed: &Notify, delay: Duration) {
        let end = Instant::now().checked_add(delay);
        let mut alarm = pin!(sleep_until(end.unwrap_or_else(Instant::now)));
        let version = || self.shared.cache.stored(key)?.meta().resource_version.clone();
        while version() == self.handled {
            tokio::select! {
                () = changed.notified() => {}
                () = &mut alarm, if end.is_some() => return,
                () = self.inputs.changed() => return,
                () = self.shared.shutdown.cancelled() => return,
            }
        }
    }

    /// Returns the delay before the next visit.
    async fn visit(&mut self, object: Stored<R::Object>) -> Duration {
        let meta = object.meta();
        self.handled.clone_from(&meta.resource_version);
        if std::mem::replace(&mut self.generation, meta.generation) != meta.generation {
            self.changed_at = Instant::now();
        }
        let intent = match self.shared.reconciler.gate(&self.inputs, meta) {
            Gate::NotOurs => return Duration::MAX,
            Gate::Paused => Intent::Pause,
            Gate::Open if meta.deletion_timestamp.is_some() => Intent::Delete,
            Gate::Open => Intent::Apply,
        };
        let generation = meta.generation.unwrap_or_default();
        match &object {
            Stored::Readable(object) => {
                self.pass(Arc::clone(object), Pass::new(intent, generation, R::provisioned(object)))
                    .await
            }
            Stored::Unreadable(object) => {
                let (stored, previous) = (&object.status["conditions"], object.conditions());
                let mut pass = Pass::new(intent, generation, may_be_running::<R>(meta, &previous));
                pass.report(OBJECT, unreadable(&R::Object::kind(&()), meta, &object.problem));
                pass.cut_short();
                let verdict = self.decide(&previous, &pass);
                let patch = status::patch(
                    &json!({"conditions": stored}),
                    &json!({"conditions": verdict.conditions}),
                );
                self.conclude(meta, &pass, &previous, &verdict, patch).await
            }
        }
    }

    async fn pass(&mut self, object: Arc<R::Object>, pass: Pass) -> Duration {
        let old = object.status().cloned().unwrap_or_default();
        let previous = R::conditions(&old);
        let mut cx = Context::<R> {
            status: old.clone(),
            events: self.events(object.meta()),
            inputs: self.inputs.clone(),
            scratch: std::mem::take(&mut self.scratch),
            changed_at: self.changed_at,
            recorder: self
                .shared
                .rehearsal
                .as_ref()
                .map(|it| it.recorder(subject::<R>(object.meta()))),
            cache: self.shared.cache.clone(),
            outdated: false,
            object,
            pass,
        };
        // The first pass of a deletion only shows it. Whether that write works or not, the next
        // pass follows at once.
        let only_showing = cx.is_deleting()
            && !std::mem::replace(&mut self.deletion_shown, true)
            && !is_true(&previous, DELETING);
        if only_showing {
            cx.pass.cut_short();
        } else if cx.pass.intent != Intent::Pause {
            self.work(&mut cx).await;
        }
        self.scratch = std::mem::take(&mut cx.scratch);
        let meta = cx.object.meta();
        self.handled.clone_from(&meta.resource_version);
        self.generation = meta.generation;
        let released = cx.is_deleting() && meta.finalizers.as_ref().is_none_or(Vec::is_empty);
        if cx.outdated || released {
            return Duration::ZERO;
        }

        let untold_for = R::FIRST_WAITS_UNTOLD.saturating_sub(self.changed_at.elapsed());
        let only_waits = cx.pass.intent == Intent::Apply && result_of(&cx.pass) == "waiting";
        let is_new = previous.is_empty() && cx.status == old && self.shared.rehearsal.is_none();
        if only_waits && is_new && !untold_for.is_zero() {
            return untold_for;
        }

        let verdict = self.decide(&previous, &cx.pass);
        R::render(&mut cx.status, &verdict);
        let patch = (cx.status != old).then(|| status::patch(&json!(old), &json!(cx.status)));
        let delay = self.conclude(meta, &cx.pass, &previous, &verdict, patch.flatten()).await;
        if only_showing { Duration::ZERO } else { delay }
    }

    async fn work(&self, cx: &mut Context<R>) {
        let (_running, started) = (self.shared.metrics.running(), Instant::now());
        let is_ours = |finalizer: &String| {
            R::FINALIZER.iter().chain(R::FURTHER_FINALIZERS).any(|ours| ours == finalizer)
        };
        let finalizers = cx.object.meta().finalizers.clone().unwrap_or_default();
        let claimed = finalizers.iter().any(is_ours);
        if claimed || !cx.is_deleting() {
            let ended = AssertUnwindSafe(self.shared.reconciler.reconcile(cx)).catch_unwind().await;
            if ended.is_err() {
                let message = "Plimsoll met a bug of its own; its log says where";
                cx.pass.report(OBJECT, Failure::transient("InternalError", message));
            }
            if !matches!(ended, Ok(Ok(()))) {
                cx.pass.cut_short();
            }
        }
        self.shared.metrics.ended(result_of(&cx.pass), started.elapsed());

        if cx.is_deleting() && cx.pass.is_done() {
            let others: Vec<_> = finalizers.into_iter().filter(|it| !is_ours(it)).collect();
            if !claimed || cx.patch(json!({"metadata": {"finalizers": others}})).await.is_ok() {
                let message = format!("waiting for the finalizers {}", others.join(", "));
                cx.pass.report(OBJECT, Wait::watched("WaitingForFinalizers", message));
            }
        }
    }

    fn decide(&mut self, previous: &[Condition], pass: &Pass) -> Verdict {
        let memory = std::mem::take(&mut self.memory);
        let verdict = decide(&self.shared.rules, previous, memory, pass, Timestamp::now());
        self.memory = verdict.memory.clone();
        verdict
    }

    /// Writes the status if it changed, and lets the object's owners know how the pass went.
    async fn conclude(
        &mut self,
        meta: &ObjectMeta,
        pass: &Pass,
        previous: &[Condition],
        verdict: &Verdict,
        patch: Option<Value>,
    ) -> Duration {
        let (mut unfinished, mut delay) = (unfinished(pass), verdict.next_try);
        let backoff = std::mem::take(&mut self.write_backoff);
        if let Some(patch) = patch {
            let cache = &self.shared.cache;
            let _held = cache.hold_events(meta);
            match cache.patch_version(meta, Some("status"), json!({ "status": patch })).await {
                Ok(written) => {
                    self.handled.clone_from(&written.meta().resource_version);
                    self.shared.metrics.status_writes.inc();
                    status::announce(&self.events(meta), previous, &verdict.conditions);
                }
                Err(Unwritten::Outdated) => return Duration::ZERO,
                Err(Unwritten::Failed(failure)) => {
                    tracing::warn!(error = failure.why().message(), "cannot write status");
                    self.shared.metrics.failed_writes.inc();
                    self.write_backoff =
                        (backoff * 2).clamp(Duration::from_secs(1), LONGEST_WRITE_BACKOFF);
                    delay = delay.min(self.write_backoff);
                    unfinished.push(failure.context("cannot write its status").into());
                }
            }
        }
        self.shared.rehearsal.iter().for_each(|it| it.conclude(subject::<R>(meta), &unfinished));
        self.shared.cache.publish(meta, unfinished);
        tracing::debug!(result = result_of(pass), ?delay, "pass ended");
        delay
    }

    fn events(&self, meta: &ObjectMeta) -> Events {
        Events::new::<R::Object>(self.shared.events.clone(), meta)
    }
}

fn subject<R: Reconciler>(meta: &ObjectMeta) -> Subject {
    Subject::of(&R::Object::kind(&()), meta)
}

/// Stands in for the latch of an object that cannot be read. In doubt it may be, as Unknown does
/// no harm. But nothing is built before our finalizer is stored, and a move keeps that.
fn may_be_running<R: Reconciler>(meta: &ObjectMeta, conditions: &[Condition]) -> bool {
    match find(conditions, READY) {
        Some(ready) => ready.status != Truth::False,
        None => {
            R::FINALIZER.is_none_or(|ours| meta.finalizers.iter().flatten().any(|it| it == ours))
        }
    }
}

/// A pass's open steps, as an owner that watches this object would put them.
fn unfinished(pass: &Pass) -> Vec<Outcome> {
    if pass.intent == Intent::Pause {
        return vec![Wait::watched("Paused", "it is paused").with_impact(Impact::Unseen).into()];
    }
    let open = pass.steps().iter().filter_map(|(_, outcome)| match outcome {
        Outcome::Done => None,
        Outcome::Waiting(wait) => Some(wait.clone().relayed().into()),
        other => Some(other.clone()),
    });
    let mut open: Vec<Outcome> = open.collect();
    if open.is_empty() && !pass.is_done() {
        open.push(Outcome::Blocked);
    }
    open
}

fn result_of(pass: &Pass) -> &'static str {
    let mut outcomes = pass.steps().iter().map(|(_, outcome)| outcome);
    if pass.is_done() {
        "done"
    } else if outcomes.any(|outcome| matches!(outcome, Outcome::Failed(_))) {
        "failed"
    } else {
        "waiting"
    }
}

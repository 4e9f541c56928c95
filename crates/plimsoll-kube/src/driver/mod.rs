//! Runs a reconciler over every object of its kind.
//!
//! Each object has a task of its own, so its passes never overlap, and its backoff and memory
//! are plain local state that ends with it.

mod census;
mod context;
mod metrics;
mod status;
mod worker;

use std::collections::HashMap;
use std::sync::Arc;

use kube::Resource;
use kube::api::ObjectMeta;
use kube::core::object::HasStatus;
use plimsoll_core::{Condition, Part, Rules, Verdict};
use serde::Serialize;
use tokio::sync::{Notify, Semaphore};
use tokio::task::JoinSet;

use crate::mandate::Mandate;
use crate::{Cache, Inputs, Key, Kind, Runtime, events};
pub use context::{Context, Stopped};
use worker::{Shared, Worker};

/// The object itself: reading it, writing it and letting it go.
const OBJECT: Part = Part::new("object");

/// The status of a reconciler's kind.
pub type Status<R> = <<R as Reconciler>::Object as HasStatus>::Status;

/// Whether an object may be acted on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Gate {
    /// It is ours to work on.
    Open,
    /// Only `Paused` is written, and not even a deletion goes on.
    Paused,
    /// Another instance or system manages it, so nothing is written.
    NotOurs,
}

/// The work of one controller, and its API's dialect of status.
pub trait Reconciler: Sized + Send + Sync + 'static {
    /// The kind whose objects it looks after.
    type Object: Kind + HasStatus<Status: Clone + Default + PartialEq + Serialize + Send + Sync>;
    /// Kept between passes over one object, and lost on a restart.
    type Scratch: Default + Send + Sync;

    /// Added by [`Context::claim`], and removed once a deletion's every step is done.
    const FINALIZER: Option<&'static str>;
    /// Further finalizers that are ours. Any of them is a claim, and all go with the first.
    #[doc(hidden)]
    const FURTHER_FINALIZERS: &'static [&'static str] = &[];
    /// For how long a new object gets no status while that could only say what it waits for. Where
    /// the first waits end at once, each would cost a write that is outdated as it lands.
    #[doc(hidden)]
    const FIRST_WAITS_UNTOLD: std::time::Duration = std::time::Duration::ZERO;
    /// Every part that a pass can report on.
    const PARTS: &'static [Part];

    /// Decided from metadata alone, which even an object that cannot be decoded has.
    fn gate(&self, _inputs: &Inputs, _meta: &ObjectMeta) -> Gate {
        Gate::Open
    }

    /// Does the work, or undoes it if [`Context::is_deleting`], and reports each step.
    fn reconcile(&self, cx: &mut Context<Self>)
    -> impl Future<Output = Result<(), Stopped>> + Send;

    /// Whether the object has run before.
    fn provisioned(object: &Self::Object) -> bool;

    /// The conditions that [`Reconciler::render`] stored.
    fn conditions(status: &Status<Self>) -> Vec<Condition>;

    /// Writes a verdict into status, in the API's own terms.
    fn render(status: &mut Status<Self>, verdict: &Verdict);
}

/// Reconciles the objects in `cache` until the runtime shuts down and the passes under way end.
///
/// At most `concurrency` passes start together. One that waits long for a reply gives up its
/// place, so a slow cloud cannot stall the objects of another.
pub async fn drive<R: Reconciler>(
    runtime: &Runtime,
    cache: &Cache<R::Object>,
    reconciler: R,
    concurrency: usize,
) {
    let (events, sending) = events::queue(runtime.client.clone());
    let parts = [R::PARTS, &[OBJECT]].concat();
    let shared = Arc::new(Shared {
        reconciler,
        cache: cache.clone(),
        rules: Rules::new(&parts, runtime.settings.failure_window, runtime.settings.sync_period),
        places: Semaphore::new(concurrency.clamp(1, Semaphore::MAX_PERMITS)),
        metrics: metrics::Passes::of(&runtime.metrics, &R::Object::kind(&())),
        shutdown: runtime.shutdown.clone(),
        rehearsal: runtime.rehearsal.clone(),
        events,
    });
    census::Census::include(&runtime.metrics, &shared);
    tokio::join!(dispatch(shared, &runtime.mandate), sending);
}

/// Keeps one worker running for each object, and tells it when its object changes.
async fn dispatch<R: Reconciler>(shared: Arc<Shared<R>>, mandate: &Mandate) {
    shared.cache.filled().await;
    let mut changes = shared.cache.changes();
    let mut tasks = JoinSet::new();
    let mut keys = HashMap::new();
    let mut workers: HashMap<Key, Arc<Notify>> = HashMap::new();
    loop {
        let key = tokio::select! {
            biased;
            () = shared.shutdown.cancelled() => break,
            Some(ended) = tasks.join_next_with_id() => {
                // A namesake may have appeared while the worker was ending.
                let id = ended.map_or_else(|error| error.id(), |(id, ())| id);
                let Some(key) = keys.remove(&id) else { continue };
                workers.remove(&key);
                key
            }
            Some(key) = changes.recv() => key,
        };
        if let Some(changed) = workers.get(&key) {
            changed.notify_one();
        } else if shared.cache.stored(&key).is_some() {
            let changed = Arc::new(Notify::new());
            let work = Worker::run(Arc::clone(&shared), key.clone(), Arc::clone(&changed));
            let work = mandate.clone().guard(work);
            keys.insert(tasks.spawn(work).id(), key.clone());
            workers.insert(key, changed);
        }
    }
    while tasks.join_next().await.is_some() {}
}

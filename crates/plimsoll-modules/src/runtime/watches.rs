//! A cluster's watches. They only save calls and wake passes: one that is broken is done without.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject};
use parking_lot::Mutex;
use plimsoll_core::Failure;
use plimsoll_kube::{Cache, Inputs, Key, Scope};
use serde_json::Value;
use tokio::sync::{Notify, SetOnce};
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::connection::Connection;
use crate::api::Id;
use crate::api::names::{annotation, field_manager, label, label_of};

/// How long a broken watch is done without. Its readers are then woken to try again.
const PAUSE: Duration = Duration::from_secs(10);

/// A runtime's users can put our label on anything. Past this many objects of a kind, calls take
/// the watch's place for the longer pause.
pub(super) const MOST_WATCHED: usize = 5000;
const CROWDED_PAUSE: Duration = Duration::from_mins(10);
/// For all the pages of the first list, which a cluster could go on sending for ever.
const LIST_DEADLINE: Duration = Duration::from_mins(2);

/// Which objects of a kind are watched.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum View {
    /// Those with our label. Only of workloads is more than metadata kept.
    Ours,
    One(Key),
}

impl View {
    fn holds(&self, object: &DynamicObject) -> bool {
        match self {
            Self::Ours => label_of(&object.metadata, label::MANAGED_BY) == Some(label::KYMA),
            Self::One(key) => *key == Key::of(&object.metadata),
        }
    }

    fn keeps_content(&self, id: &Id) -> bool {
        *self != Self::Ours || id.is_workload()
    }
}

pub(super) struct Watch {
    pub cache: Cache<DynamicObject>,
    outages: u64,
    /// Why it broke, and when another may be started.
    broken: Arc<SetOnce<(String, Instant)>>,
    _task: AbortOnDropHandle<()>,
}

impl Watch {
    /// Waits for the first list. It fails if the cache cannot be relied on.
    pub(super) async fn current(&self) -> Result<(), Failure> {
        tokio::select! {
            biased;
            (problem, _) = self.broken.wait() => Err(Failure::transient("RuntimeRequestFailed", problem)),
            () = self.cache.filled() => Ok(()),
        }
    }
}

#[derive(Default)]
pub(super) struct Watches(Mutex<HashMap<(ApiResource, View), Weak<Watch>>>);

impl Watches {
    /// The watches that would show `object`, for a reply to be stored in before its event comes.
    fn showing(&self, id: &Id, object: &DynamicObject) -> Vec<(View, Arc<Watch>)> {
        let watches = self.0.lock();
        let showing = watches.iter().filter(|((resource, view), _)| {
            id.is(&resource.group, &resource.kind)
                && id.version == resource.version
                && view.holds(object)
        });
        showing.filter_map(|((_, view), watch)| Some((view.clone(), watch.upgrade()?))).collect()
    }

    pub(super) fn remember(&self, id: &Id, object: &DynamicObject) {
        for (view, watch) in self.showing(id, object) {
            let mut kept = object.clone();
            slim(&mut kept, view.keeps_content(id));
            watch.cache.remember(Arc::new(kept));
        }
    }

    pub(super) fn forget(&self, id: &Id, object: &DynamicObject) {
        for (_, watch) in self.showing(id, object) {
            watch.cache.forget(&object.metadata);
        }
    }
}

impl Connection {
    /// The watch on the kind of `id`, which runs for as long as someone holds it.
    pub(super) fn watch(&self, id: &Id, resource: &ApiResource, view: View) -> Arc<Watch> {
        let (key, outages) = ((resource.clone(), view), self.health.outages());
        let mut watches = self.watches.0.lock();
        let is_due = |watch: &Arc<Watch>| {
            watch.outages != outages
                || watch.broken.get().is_some_and(|(_, at)| *at <= Instant::now())
        };
        if let Some(watch) = watches.get(&key).and_then(Weak::upgrade).filter(|it| !is_due(it)) {
            return watch;
        }

        let (mut scope, with_content) = (Scope::default(), key.1.keeps_content(id));
        scope.metadata_only = !with_content;
        match &key.1 {
            View::Ours => scope.labels = Some(format!("{}={}", label::MANAGED_BY, label::KYMA)),
            View::One(Key { namespace, name }) => {
                scope.namespace = Some(namespace.clone()).filter(|it| !it.is_empty());
                scope.name = Some(name.clone());
            }
        }
        let cache = Cache::through(self.client.clone(), resource.clone(), scope, None);
        let broken = Arc::new(SetOnce::new());
        let task = {
            let (cache, broken, health) =
                (cache.clone(), Arc::clone(&broken), Arc::clone(&self.health));
            tokio::spawn(async move {
                let (problem, pause) = follow(&cache, with_content).await;
                let again = Instant::now() + pause;
                let _ = broken.set((problem, again));
                health.suspect();
                health.changed.raise();
                sleep_until(again).await;
                health.changed.raise();
            })
        };
        let watch = Arc::new(Watch { cache, outages, broken, _task: AbortOnDropHandle::new(task) });
        watches.retain(|_, watch| watch.strong_count() > 0);
        watches.insert(key, Arc::downgrade(&watch));
        watch
    }
}

/// Returns why the watch ended, and how long to do without it.
async fn follow(cache: &Cache<DynamicObject>, with_content: bool) -> (String, Duration) {
    let (events, count_due) = (AtomicUsize::new(1), Notify::new());
    let keep = |object: &mut DynamicObject| {
        slim(object, with_content);
        if events.fetch_add(1, Ordering::Relaxed).is_multiple_of(500) {
            count_due.notify_one();
        }
    };
    let crowded = async {
        while cache.keys(&Inputs::default()).len() <= MOST_WATCHED {
            count_due.notified().await;
        }
    };
    tokio::select! {
        Err(_) = timeout(LIST_DEADLINE, cache.filled()) => {
            (format!("its list did not end within {LIST_DEADLINE:?}"), CROWDED_PAUSE)
        }
        problem = cache.watch_until_broken(keep) => (problem, PAUSE),
        () = crowded => (format!("more than {MOST_WATCHED} have our label"), CROWDED_PAUSE),
    }
}

/// Drops what no pass reads, as a fleet's objects are all in memory at once.
pub(super) fn slim(object: &mut DynamicObject, with_content: bool) {
    object.types = None;
    object.annotations_mut().remove(annotation::DISCLAIMER);
    let entries = object.managed_fields_mut();
    entries.retain(|it| {
        let has_applied = it.operation.as_deref() == Some("Apply") && it.subresource.is_none();
        has_applied || it.manager.as_deref() == Some(field_manager::DEFAULT_CR)
    });
    entries.shrink_to_fit();
    for entry in entries {
        (entry.time, entry.api_version, entry.fields_type) = (None, None, None);
        // As text, this tree takes a small fraction of the room.
        if let Some(fields) = entry.fields_v1.as_mut().filter(|fields| !fields.0.is_string()) {
            fields.0 = String::from(fields.0.to_string().into_boxed_str()).into();
        }
    }
    if !with_content {
        object.data = Value::Null;
    } else if let Some(Value::Object(spec)) = object.data.get_mut("spec") {
        spec.remove("template");
        spec.remove("volumeClaimTemplates");
    }
}

//! Decides when to make a pass: whenever something that the last one read has changed.
//!
//! Provider kinds are only learnt from references, so their watches start on first use. Passes
//! run one at a time and read from the apiserver, which spares them every stale-cache race.

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::{BoxStream, SelectAll};
use kube::api::{ApiResource, DynamicObject};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use tokio_util::time::DelayQueue;

use super::pass::{Key, Pass};
use super::{cluster, cluster_resource, machine, machine_pool, machine_resource, pool_resource};

const RETRY: Duration = Duration::from_secs(1);

type Event = (ApiResource, watcher::Result<watcher::Event<DynamicObject>>);

struct Controller {
    client: Client,
    namespace: Option<String>,
    watched: HashSet<ApiResource>,
    events: SelectAll<BoxStream<'static, Event>>,
    /// For each object, core's objects that have read it since it last changed.
    readers: HashMap<Key, HashSet<Key>>,
    queue: VecDeque<Key>,
    retries: DelayQueue<Key>,
    /// What is in `retries`, so that failures in a row share one timer.
    retrying: HashSet<Key>,
}

pub(super) async fn run(client: Client, namespace: Option<String>) {
    let mut controller = Controller {
        client,
        namespace,
        watched: HashSet::new(),
        events: SelectAll::new(),
        readers: HashMap::new(),
        queue: VecDeque::new(),
        retries: DelayQueue::new(),
        retrying: HashSet::new(),
    };
    controller.watch(&cluster_resource());
    controller.watch(&machine_resource());
    controller.watch(&pool_resource());
    loop {
        tokio::select! {
            biased; // Events first, so that a burst of them makes one pass.
            Some(event) = controller.events.next() => controller.notice(event),
            Some(due) = controller.retries.next() => {
                controller.retrying.remove(due.get_ref());
                controller.enqueue(due.into_inner());
            }
            () = async {}, if !controller.queue.is_empty() => controller.next_pass().await,
            else => return,
        }
    }
}

impl Controller {
    fn watch(&mut self, resource: &ApiResource) {
        if !self.watched.insert(resource.clone()) {
            return;
        }
        let api = match &self.namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, resource),
            None => Api::all_with(self.client.clone(), resource),
        };
        let resource = resource.clone();
        let events = watcher(api, watcher::Config::default()).default_backoff();
        self.events.push(events.map(move |event| (resource.clone(), event)).boxed());
    }

    fn notice(&mut self, (resource, event): Event) {
        use watcher::Event::{Apply, Delete, Init, InitApply, InitDone};
        match event {
            Ok(Apply(object) | InitApply(object) | Delete(object)) => {
                let namespace = object.namespace().unwrap_or_default();
                self.changed(Key { resource, namespace, name: object.name_any() });
            }
            // A list does not tell what was deleted before it.
            Ok(InitDone) => {
                let read = self.readers.keys().filter(|key| key.resource == resource);
                for key in read.cloned().collect::<Vec<_>>() {
                    self.changed(key);
                }
            }
            Ok(Init) => {}
            Err(error) => tracing::warn!(%error, "cannot watch {}", resource.plural),
        }
    }

    fn changed(&mut self, key: Key) {
        for reader in self.readers.remove(&key).unwrap_or_default() {
            self.enqueue(reader);
        }
        if [cluster_resource(), machine_resource(), pool_resource()].contains(&key.resource) {
            self.enqueue(key);
        }
    }

    fn enqueue(&mut self, key: Key) {
        if !self.queue.contains(&key) {
            self.queue.push_back(key);
        }
    }

    async fn next_pass(&mut self) {
        let Some(key) = self.queue.pop_front() else { return };
        let mut pass = Pass::new(self.client.clone(), key.namespace.clone());
        let outcome = if key.resource == cluster_resource() {
            cluster::reconcile(&mut pass, &key.name).await
        } else if key.resource == pool_resource() {
            machine_pool::reconcile(&mut pass, &key.name).await
        } else {
            machine::reconcile(&mut pass, &key.name).await
        };
        for read in pass.into_reads().into_iter().filter(|read| *read != key) {
            self.watch(&read.resource);
            self.readers.entry(read).or_default().insert(key.clone());
        }
        match outcome {
            Ok(()) => {}
            // The change that won is on its way as an event.
            Err(error) if is_conflict(&error) => {}
            Err(error) => {
                tracing::warn!("{} {}/{}: {error:#}", key.resource.kind, key.namespace, key.name);
                if self.retrying.insert(key.clone()) {
                    self.retries.insert(key, RETRY);
                }
            }
        }
    }
}

fn is_conflict(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.is_conflict())
}

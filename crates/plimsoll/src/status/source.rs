//! Reads the objects that `status` shows, once or as they change.

use std::collections::HashSet;

use anyhow::{Result, anyhow, bail};
use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, ListParams},
    runtime::{
        WatchStreamExt,
        reflector::{Store, store::Writer},
        watcher::{self, Event, watcher},
    },
};

use super::tree::{self, Kind, Node};

const PAGE: u32 = 500;
/// A burst of events is drawn once.
const EVENTS_PER_CHANGE: usize = 1024;

/// The kinds that one cluster serves.
pub(crate) struct Source {
    kinds: Vec<(Kind, ApiResource, Api<DynamicObject>)>,
}

impl Source {
    /// With no `namespace`, it reads them all.
    pub(crate) async fn find(client: Client, namespace: Option<&str>) -> Result<Self> {
        let (mut kinds, mut forbidden) = (Vec::new(), Vec::new());
        for kind in Kind::ALL {
            if forbidden.iter().any(|(head, _)| *head == kind.head()) {
                continue;
            }
            let resource = kind.resource();
            let api = match namespace.filter(|_| kind != Kind::ClusterOperator) {
                Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
                None => Api::all_with(client.clone(), &resource),
            };
            match api.list_metadata(&ListParams::default().limit(1).fields(kind.fields())).await {
                Ok(_) => kinds.push((kind, resource, api)),
                Err(kube::Error::Api(status)) if status.code == 404 => {}
                // A Cluster is only a heading, and the others are not a tenant's to read.
                Err(kube::Error::Api(status))
                    if status.code == 403
                        && matches!(kind, Kind::Cluster | Kind::ClusterOperator) => {}
                // One operator's users need no right to another's kinds.
                Err(kube::Error::Api(status)) if status.code == 403 && kind == kind.head() => {
                    forbidden.push((kind, kube::Error::Api(status)));
                }
                Err(error) => return Err(unreadable(kind, error)),
            }
        }
        if kinds.iter().all(|(kind, ..)| matches!(kind, Kind::Cluster | Kind::ClusterOperator))
            && let Some((kind, error)) = forbidden.into_iter().next()
        {
            return Err(unreadable(kind, error));
        }
        if kinds.iter().all(|(kind, ..)| *kind == Kind::Cluster) {
            bail!(
                "the cluster serves none of Plimsoll's kinds; apply the output of `plimsoll manifests`"
            );
        }
        Ok(Self { kinds })
    }

    pub(crate) async fn snapshot(&self) -> Result<Vec<Node>> {
        let mut objects = Vec::new();
        for (kind, _, api) in &self.kinds {
            let mut params = ListParams::default().limit(PAGE).fields(kind.fields());
            loop {
                let page = api.list(&params).await.map_err(|error| unreadable(*kind, error))?;
                objects.extend(page.items.into_iter().map(|object| (*kind, object)));
                params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
                if params.continue_token.is_none() {
                    break;
                }
            }
        }
        Ok(tree::forest(objects.iter().map(|(kind, object)| (*kind, object))))
    }

    pub(crate) fn follow(&self) -> Changes {
        let (mut stores, mut watches) = (Vec::new(), Vec::new());
        for (kind, resource, api) in self.kinds.clone() {
            let writer = Writer::new(resource);
            stores.push((kind, writer.as_reader()));
            let config = watcher::Config::default().fields(kind.fields());
            let events = watcher(api, config).default_backoff().reflect(writer);
            watches.push(events.map(move |event| (kind, event)).boxed());
        }
        let events = stream::select_all(watches).ready_chunks(EVENTS_PER_CHANGE).boxed();
        Changes { stores, events, listed: HashSet::new(), pending: false }
    }
}

fn unreadable(kind: Kind, error: kube::Error) -> anyhow::Error {
    anyhow!("cannot read {}s: {}", kind.name(), plimsoll_kube::Error::from(error))
}

type KindEvent = (Kind, watcher::Result<Event<DynamicObject>>);

/// A live view of a [`Source`].
pub(crate) struct Changes {
    stores: Vec<(Kind, Store<DynamicObject>)>,
    events: BoxStream<'static, Vec<KindEvent>>,
    /// Until every kind is listed, a view would lack objects and might pass for ready.
    listed: HashSet<Kind>,
    /// Whether the stores hold a change that has not been returned.
    pending: bool,
}

impl Changes {
    /// The trees after the next change. An error is not the end: the watch is tried again.
    pub(crate) async fn next(&mut self) -> Result<Vec<Node>> {
        while !self.pending || self.listed.len() < self.stores.len() {
            let Some(events) = self.events.next().await else { bail!("the watch has ended") };
            let mut failure = None;
            for (kind, event) in events {
                match event {
                    Ok(Event::Init | Event::InitApply(_)) => {}
                    Ok(Event::InitDone | Event::Apply(_) | Event::Delete(_)) => {
                        self.listed.insert(kind);
                        self.pending = true;
                    }
                    Err(error) => failure = broken(kind, error).or(failure),
                }
            }
            failure.map_or(Ok(()), Err)?;
        }
        self.pending = false;
        let states: Vec<_> =
            self.stores.iter().map(|(kind, store)| (*kind, store.state())).collect();
        let objects = states.iter().flat_map(|(kind, all)| all.iter().map(|one| (*kind, &**one)));
        Ok(tree::forest(objects))
    }
}

fn broken(kind: Kind, error: watcher::Error) -> Option<anyhow::Error> {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    match error {
        // An expired watch is routine, and is followed by a new list.
        WatchError(status) if status.code == 410 => None,
        InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => {
            Some(unreadable(kind, error))
        }
        other => Some(anyhow!("cannot watch {}s: {other}", kind.name())),
    }
}

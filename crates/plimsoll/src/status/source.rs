//! Reads the objects that `status` shows, once or as they change.

use std::collections::HashSet;

use anyhow::{Result, anyhow, bail};
use futures::{
    StreamExt,
    future::join_all,
    stream::{self, BoxStream},
};
use kube::{
    Api, Client,
    api::{DynamicObject, ListParams},
    runtime::{
        WatchStreamExt,
        reflector::{Store, store::Writer},
        watcher::{self, Event, watcher},
    },
};
use plimsoll_kube::Error;

use super::{
    selection::Selection,
    tree::{self, Kind, Node},
};

const PAGE: u32 = 500;
/// A burst of events is drawn once.
const EVENTS_PER_CHANGE: usize = 1024;

/// The kinds that one cluster serves.
pub(crate) struct Source {
    kinds: Vec<(Kind, Api<DynamicObject>)>,
    /// Those that the user may not list, whether they are served or not.
    pub(super) unread: Vec<Kind>,
}

impl Source {
    /// With no `namespace`, it reads them all.
    pub(crate) async fn find(client: Client, namespace: Option<&str>) -> Result<Self> {
        Self::for_selection(client, namespace, None).await
    }

    pub(super) async fn for_selection(
        client: Client,
        namespace: Option<&str>,
        selection: Option<&Selection>,
    ) -> Result<Self> {
        let probe = async |kind: Kind| {
            let api = match namespace.filter(|_| kind != Kind::ClusterOperator) {
                Some(namespace) => {
                    Api::namespaced_with(client.clone(), namespace, &kind.resource())
                }
                None => Api::<DynamicObject>::all_with(client.clone(), &kind.resource()),
            };
            let params = ListParams::default().limit(1).fields(kind.fields());
            (kind, api.list_metadata(&params).await.map(|_| api.clone()))
        };
        let wanted = Kind::listed().filter(|kind| selection.is_none_or(|it| it.needs(*kind)));
        let (mut kinds, mut forbidden) = (Vec::new(), Vec::new());
        for (kind, answer) in join_all(wanted.map(probe)).await {
            match answer {
                Ok(api) => kinds.push((kind, api)),
                Err(kube::Error::Api(status)) if status.code == 404 => {}
                // One operator's users need no right to another's kinds.
                Err(error) if is_forbidden(&error) => forbidden.push((kind, error)),
                Err(error) => return Err(unreadable(kind, &error)),
            }
        }

        // A Cluster is only a heading, and anyone on OpenShift may read a ClusterOperator.
        let selected = selection.map(|it| it.kind);
        let has_any_but = |these: &[Kind]| kinds.iter().any(|(kind, _)| !these.contains(kind));
        let is_blind = !has_any_but(&[Kind::Cluster, Kind::ClusterOperator]);
        let is_fatal = |kind| selected == Some(kind) || is_blind && kind != Kind::Cluster;
        if let Some((kind, error)) = forbidden.iter().find(|(kind, _)| is_fatal(*kind)) {
            return Err(unreadable(*kind, error));
        }
        if !has_any_but(&[Kind::Cluster]) {
            bail!(match selected.filter(|kind| *kind != Kind::Cluster) {
                Some(kind) => Error::not_served(kind.name(), kind.operator()),
                None => Error::not_served("any of Plimsoll's kinds", "NAME"),
            });
        }
        Ok(Self { kinds, unread: forbidden.into_iter().map(|(kind, _)| kind).collect() })
    }

    /// The unread kinds of operators that are shown, whose trees may therefore lack something.
    pub(super) fn gaps(&self) -> Vec<&'static str> {
        let is_shown = |it: &&Kind| self.kinds.iter().any(|(of, _)| of.operator() == it.operator());
        self.unread.iter().filter(is_shown).map(|kind| kind.name()).collect()
    }

    pub(crate) async fn snapshot(&self) -> Result<Vec<Node>> {
        let mut objects = Vec::new();
        for (kind, api) in &self.kinds {
            let mut params = ListParams::default().limit(PAGE).fields(kind.fields());
            loop {
                let page = api.list(&params).await.map_err(|error| unreadable(*kind, &error))?;
                for mut object in page.items {
                    slim(&mut object);
                    objects.push((*kind, object));
                }
                params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
                if params.continue_token.is_none() {
                    break;
                }
            }
        }
        Ok(tree::forest(objects.iter().map(|(kind, object)| (*kind, object)), &self.unread))
    }

    pub(crate) fn follow(&self) -> Changes {
        let (mut stores, mut watches) = (Vec::new(), Vec::new());
        for (kind, api) in self.kinds.clone() {
            let writer = Writer::new(kind.resource());
            stores.push((kind, writer.as_reader()));
            let config = watcher::Config::default().fields(kind.fields());
            let events = watcher(api, config).default_backoff().modify(slim).reflect(writer);
            watches.push(events.map(move |event| (kind, event)).boxed());
        }
        let events = stream::select_all(watches).ready_chunks(EVENTS_PER_CHANGE).boxed();
        Changes {
            stores,
            events,
            unread: self.unread.clone(),
            listed: HashSet::new(),
            pending: false,
        }
    }
}

/// Drops the largest things that no tree shows, of which a fleet has many.
fn slim(object: &mut DynamicObject) {
    (object.metadata.managed_fields, object.metadata.annotations) = (None, None);
    if let Some(status) = object.data.get_mut("status").and_then(|it| it.as_object_mut()) {
        status.remove("synced");
    }
}

fn is_forbidden(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == 403)
}

fn unreadable(kind: Kind, error: &kube::Error) -> anyhow::Error {
    let told = Error::cannot(format_args!("read {}s", kind.name()), error);
    match error {
        kube::Error::Api(status) if matches!(status.code, 401 | 403) => Refused(told).into(),
        _ => told.into(),
    }
}

/// An error that no further try would cure.
#[derive(Debug)]
pub(super) struct Refused(Error);

impl std::fmt::Display for Refused {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Refused {}

type KindEvent = (Kind, watcher::Result<Event<DynamicObject>>);

/// A live view of a [`Source`].
pub(crate) struct Changes {
    stores: Vec<(Kind, Store<DynamicObject>)>,
    events: BoxStream<'static, Vec<KindEvent>>,
    unread: Vec<Kind>,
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
        Ok(tree::forest(objects, &self.unread))
    }
}

fn broken(kind: Kind, error: watcher::Error) -> Option<anyhow::Error> {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    match error {
        // An expired watch is routine, and is followed by a new list.
        WatchError(status) if status.code == 410 => None,
        InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => {
            Some(unreadable(kind, &error))
        }
        other => Some(anyhow!("cannot watch {}s: {other}", kind.name())),
    }
}

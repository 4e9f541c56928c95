//! Bringing one resource to where it is wanted, and sharing what was seen of it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::future::BoxFuture;

use super::{Cloud, Move, Resource, Want};
use crate::{Failure, Impact, Outcome};

/// Bounds one pass's writes to one resource. A later pass carries on.
const MOST_MOVES: usize = 100;

/// A node, as a parent of others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NodeId(pub(super) Option<usize>);

/// What a node last observed, for its children and for status.
///
/// The default handle belongs to no node: it is never observed, and as a parent holds nothing up.
#[derive(Debug)]
pub struct Handle<T> {
    id: NodeId,
    seen: Arc<Mutex<Option<Option<T>>>>,
}

impl<T> Default for Handle<T> {
    fn default() -> Self {
        Self { id: NodeId(None), seen: Arc::default() }
    }
}

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        Self { id: self.id, seen: Arc::clone(&self.seen) }
    }
}

impl<T: Clone> Handle<T> {
    pub(super) fn new(index: usize) -> Self {
        Self { id: NodeId(Some(index)), ..Self::default() }
    }

    fn lock(&self) -> MutexGuard<'_, Option<Option<T>>> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The node's place in its graph.
    pub fn id(&self) -> NodeId {
        self.id
    }

    /// The resource, if it was observed to exist.
    pub fn found(&self) -> Option<T> {
        self.seen().flatten()
    }

    /// What was observed, or `None` if the node could not look.
    pub fn seen(&self) -> Option<Option<T>> {
        self.lock().clone()
    }

    /// The resource of a parent that is Present or Borrowed.
    pub fn require(&self) -> Result<T, Failure> {
        self.found().ok_or_else(|| Failure::transient("Blocked", "an earlier step found nothing"))
    }

    /// Brings a fact in status up to date. If the node could not look, the old fact stands.
    pub fn record<F>(&self, fact: &mut Option<F>, describe: impl FnOnce(T) -> F) {
        if let Some(seen) = self.seen() {
            *fact = seen.map(describe);
        }
    }
}

pub(super) trait Runnable<C>: Send + Sync {
    fn run<'a>(&'a self, cloud: &'a C, want: Want) -> BoxFuture<'a, Outcome>;
}

pub(super) struct Typed<R, T> {
    pub resource: R,
    pub handle: Handle<T>,
}

impl<C: Cloud, R: Resource<C>> Runnable<C> for Typed<R, R::Found> {
    fn run<'a>(&'a self, cloud: &'a C, want: Want) -> BoxFuture<'a, Outcome> {
        Box::pin(async move {
            settle(&self.resource, &self.handle, cloud, want).await.unwrap_or_else(Outcome::Failed)
        })
    }
}

async fn settle<C: Cloud, R: Resource<C>>(
    resource: &R,
    handle: &Handle<R::Found>,
    cloud: &C,
    want: Want,
) -> Result<Outcome, Failure> {
    let mut last_request = None;
    for _ in 0..MOST_MOVES {
        let found = resource.observe(cloud.reader()).await?;
        *handle.lock() = Some(found.clone());
        let next = match (want, &found) {
            (Want::Absent, None) => Move::Settled,
            (Want::Absent, Some(found)) => resource.remove(found),
            (Want::Present | Want::Borrowed, found) => resource.converge(found.as_ref())?,
        };
        let request = match next {
            Move::Settled => return Ok(Outcome::Done),
            Move::Wait(wait) => return Ok(Outcome::Waiting(wait)),
            Move::Send(_) if want == Want::Borrowed => {
                let message = "it is not as the spec needs it, and is not ours to change";
                return Err(Failure::permanent("NotOurs", message));
            }
            Move::Send(request) => request,
        };
        // A failed write leaves things as we just saw them: missing, or there but out of date.
        let impact = if found.is_some() { Impact::Serving } else { Impact::Broken };
        if last_request.as_ref() == Some(&request) {
            let message = "the cloud accepted a change, but does not show it";
            return Err(Failure::transient("ChangeNotApplied", message).with_impact(impact));
        }
        cloud.send(&request).await.map_err(|failure| match failure.why().impact() {
            Impact::Unseen => failure.with_impact(impact),
            _ => failure,
        })?;
        last_request = Some(request);
    }
    let message = "more changes are needed than one pass makes";
    Err(Failure::transient("ChangeNotApplied", message).with_impact(Impact::Serving))
}

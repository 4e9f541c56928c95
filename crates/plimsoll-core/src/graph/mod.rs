//! Cloud resources as a graph: one description of each serves creation, repair and deletion.

mod node;
#[cfg(test)]
mod tests;

use futures::StreamExt;
use futures::stream::FuturesUnordered;

use crate::{Failure, Impact, Intent, Outcome, Part, Pass, Wait};
pub use node::{Handle, NodeId};
use node::{Runnable, Typed};

/// A cloud, split so that resources can read it but only the graph can write.
pub trait Cloud: Sync {
    /// The read-only view that resources get.
    type Reader: Sync;
    /// A write, as data.
    type Request: PartialEq + Send + Sync;

    /// The read-only view. It must show the effect of every write that has succeeded.
    fn reader(&self) -> &Self::Reader;

    /// Makes one write. If a failure's impact is Unseen, it becomes Broken when the resource is
    /// missing and Serving when it is only out of date.
    fn send(&self, request: &Self::Request) -> impl Future<Output = Result<(), Failure>> + Send;
}

/// What the spec asks of a resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Want {
    /// Ours, and to exist.
    Present,
    /// Ours, and to be gone.
    Absent,
    /// The user's: read, and never written.
    Borrowed,
}

impl Want {
    /// Present if `wanted`, else Absent.
    pub fn only_if(wanted: bool) -> Self {
        if wanted { Self::Present } else { Self::Absent }
    }
}

/// The next thing to do about a resource.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Move<R> {
    /// Nothing.
    Settled,
    /// Nothing until the cloud has finished.
    Wait(Wait),
    /// This write; then the resource is observed again.
    Send(R),
}

impl<R> Move<R> {
    /// The same move, with its write changed if it has one.
    #[must_use]
    pub fn map(self, change: impl FnOnce(R) -> R) -> Self {
        match self {
            Self::Send(request) => Self::Send(change(request)),
            other => other,
        }
    }
}

/// One thing in a cloud.
pub trait Resource<C: Cloud>: Send + Sync {
    /// What observing it yields.
    type Found: Clone + Send + Sync + 'static;

    /// Finds the resource. In a deletion its parents have not been observed yet, so this must
    /// not read their handles.
    fn observe(
        &self,
        cloud: &C::Reader,
    ) -> impl Future<Output = Result<Option<Self::Found>, Failure>> + Send;

    /// The next move towards the spec. Its parents are done, so their handles are filled.
    fn converge(&self, found: Option<&Self::Found>) -> Result<Move<C::Request>, Failure>;

    /// The next move towards its removal.
    fn remove(&self, found: &Self::Found) -> Move<C::Request>;
}

struct Node<'a, C> {
    part: Part,
    want: Want,
    parents: Vec<usize>,
    resource: Box<dyn Runnable<C> + 'a>,
}

/// The resources of one object, for one pass.
///
/// A node can name only earlier nodes as its parents, so there is no cycle.
pub struct Graph<'a, C> {
    nodes: Vec<Node<'a, C>>,
}

impl<C> Default for Graph<'_, C> {
    fn default() -> Self {
        Self { nodes: Vec::new() }
    }
}

impl<'a, C: Cloud> Graph<'a, C> {
    /// Adds a resource that is made after its `parents`, and removed before them.
    pub fn add<R: Resource<C> + 'a>(
        &mut self,
        part: Part,
        want: Want,
        parents: &[NodeId],
        resource: R,
    ) -> Handle<R::Found> {
        let handle = Handle::new(self.nodes.len());
        let parents = parents.iter().filter_map(|parent| parent.0).collect();
        let resource = Box::new(Typed { resource, handle: handle.clone() });
        self.nodes.push(Node { part, want, parents, resource });
        handle
    }

    /// Runs every node that can run, independent ones together, and reports each to `pass`.
    /// In a deletion all that is Present is Absent, and what is Borrowed is not even read.
    pub async fn run(mut self, cloud: &C, pass: &mut Pass) {
        let deleting = pass.intent == Intent::Delete;
        for node in self.nodes.iter_mut().filter(|node| deleting && node.want == Want::Present) {
            node.want = Want::Absent;
        }
        let mut outcomes = vec![Outcome::Blocked; self.nodes.len()];
        let mut pending: Vec<usize> = (0..self.nodes.len()).collect();
        let mut running = FuturesUnordered::new();
        loop {
            for index in pending.extract_if(.., |index| self.can_start(*index, &outcomes, deleting))
            {
                let node = &self.nodes[index];
                running.push(async move {
                    if deleting && node.want == Want::Borrowed {
                        return (index, Outcome::Done);
                    }
                    (index, node.resource.run(cloud, node.want).await)
                });
            }
            let Some((index, outcome)) = running.next().await else { break };
            outcomes[index] = outcome;
        }

        for (node, outcome) in self.nodes.iter().zip(outcomes) {
            match node.want {
                Want::Present => pass.report(node.part, outcome),
                Want::Borrowed => pass.report(node.part.without_condition(), outcome),
                Want::Absent => pass.report(node.part.without_condition(), harmless(outcome)),
            }
        }
    }

    fn can_start(&self, index: usize, outcomes: &[Outcome], deleting: bool) -> bool {
        let node = &self.nodes[index];
        let mut others = self.nodes.iter().zip(outcomes).enumerate();
        others.all(|(other_index, (other, outcome))| {
            let goes_first = if deleting || node.want == Want::Absent {
                other.parents.contains(&index)
            } else {
                node.parents.contains(&other_index) && other.want != Want::Absent
            };
            !goes_first || *outcome == Outcome::Done
        })
    }
}

/// Something unwanted that lingers does not stop the rest from serving.
fn harmless(outcome: Outcome) -> Outcome {
    match outcome {
        Outcome::Waiting(wait) => wait.with_impact(Impact::Serving).into(),
        Outcome::Failed(failure) => failure.with_impact(Impact::Serving).into(),
        other => other,
    }
}

//! Any resource as a node of the graph.

use plimsoll_core::graph::{Handle, Move, NodeId, Resource, Want};
use plimsoll_core::{Failure, Impact, Part};
use serde_json::Value;

use super::operations::waiting;
use super::request::Change;
use super::{Arm, Found, Graph, Reader, Request, Tags};
use crate::client::{Id, RECHECK, State, kind, reason};

type Body<'a> = Box<dyn Fn() -> Result<Value, Failure> + Send + Sync + 'a>;
type Update<'a> = Box<dyn Fn(&mut Value) -> Result<(), Failure> + Send + Sync + 'a>;
type Test<'a, T> = Box<dyn Fn(&Found) -> T + Send + Sync + 'a>;

/// One resource. It is created if it is missing, waited for while Azure works on it, sent again if
/// it has failed, and never changed or deleted unless it is ours.
///
/// The functions that it is given are pure. Those that make a body run only when the node's parents
/// are done, so they may read the parents' handles; none of them runs in a deletion.
pub(crate) struct Node<'a> {
    id: Id,
    want: Want,
    body: Option<Body<'a>>,
    tags: Option<Tags>,
    update: Option<Update<'a>>,
    check: Option<Test<'a, Result<(), Failure>>>,
    is_ours: Option<Test<'a, bool>>,
    may_be_brought: bool,
    is_repaired: bool,
}

impl<'a> Node<'a> {
    fn with(id: Id, want: Want) -> Self {
        Self {
            id,
            want,
            body: None,
            tags: None,
            update: None,
            check: None,
            is_ours: None,
            may_be_brought: false,
            is_repaired: true,
        }
    }

    /// A resource that is to exist. `body` makes the request that creates it, without tags.
    pub(crate) fn wanted(
        id: Id,
        body: impl Fn() -> Result<Value, Failure> + Send + Sync + 'a,
    ) -> Self {
        Self { body: Some(Box::new(body)), ..Self::with(id, Want::Present) }
    }

    /// A resource that is to be gone, if it is ours.
    pub(crate) fn unwanted(id: Id) -> Self {
        Self::with(id, Want::Absent)
    }

    /// The user's resource. It is a permanent failure if it is missing, or may not be read.
    pub(crate) fn borrowed(id: Id) -> Self {
        Self::with(id, Want::Borrowed)
    }

    /// Gives it tags, and makes it ours only if it bears our mark. Without this or
    /// [`Node::ours_if`], whatever has its id is ours.
    pub(crate) fn tagged(self, tags: Tags) -> Self {
        Self { tags: Some(tags), ..self }
    }

    /// Decides whether it is ours, in place of its tags. This also runs in a deletion.
    pub(crate) fn ours_if(self, is_ours: impl Fn(&Found) -> bool + Send + Sync + 'a) -> Self {
        Self { is_ours: Some(Box::new(is_ours)), ..self }
    }

    /// One that exists and is not ours is used as it is. Without this, that is a permanent failure.
    pub(crate) fn or_brought(self) -> Self {
        Self { may_be_brought: true, ..self }
    }

    /// For a resource that has failed in a way that sending it again would not mend.
    pub(crate) fn only_for_its_tags(self) -> Self {
        Self { update: None, is_repaired: false, ..self }
    }

    /// `update` edits a copy of the resource as it was found, and must leave alone whatever already
    /// means what is wanted. If it changes anything, the copy is sent under the found ETag, so that
    /// all that others added stays. Without this, only tags are ever updated.
    pub(crate) fn updating(
        self,
        update: impl Fn(&mut Value) -> Result<(), Failure> + Send + Sync + 'a,
    ) -> Self {
        Self { update: Some(Box::new(update)), ..self }
    }

    /// `check` looks at our resource once Azure has finished with it, and before any update or repair.
    pub(crate) fn checking(
        self,
        check: impl Fn(&Found) -> Result<(), Failure> + Send + Sync + 'a,
    ) -> Self {
        Self { check: Some(Box::new(check)), ..self }
    }

    pub(crate) fn add(
        self,
        graph: &mut Graph<'a>,
        part: Part,
        parents: &[NodeId],
    ) -> Handle<Found> {
        graph.add(part, self.want, parents, self)
    }

    pub(crate) fn id(&self) -> &Id {
        &self.id
    }

    pub(crate) fn is_borrowed(&self) -> bool {
        self.want == Want::Borrowed
    }

    pub(crate) fn owns(&self, found: &Found) -> bool {
        match (&self.is_ours, &self.tags) {
            (Some(is_ours), _) => is_ours(found),
            (None, Some(tags)) => tags.owner.owns(found),
            (None, None) => true,
        }
    }

    /// The write that its tags need, if any.
    pub(crate) fn retag(&self, found: &Found) -> Move<Request> {
        self.tags
            .as_ref()
            .and_then(|tags| tags.change(found))
            .map_or(Move::Settled, |it| self.send(it))
    }

    fn send(&self, change: Change) -> Move<Request> {
        Move::Send(Request { id: self.id.clone(), change })
    }

    fn create(&self) -> Result<Move<Request>, Failure> {
        let Some(body) = &self.body else {
            let message = format!("{} does not exist", self.place());
            return Err(Failure::permanent("DependencyFailed", message).again_in(RECHECK));
        };
        let mut body = body()?;
        if let (Some(tags), Some(fields)) = (&self.tags, body.as_object_mut()) {
            fields.insert("tags".into(), tags.for_creation());
        }
        Ok(self.send(Change::Create(body)))
    }

    fn replacement(&self, found: &Found) -> Result<Option<Change>, Failure> {
        let has_failed = self.is_repaired && found.state() == State::Failed;
        if self.update.is_none() && !has_failed {
            return Ok(None);
        }
        let mut body = Value::clone(found);
        self.update.as_ref().map_or(Ok(()), |update| update(&mut body))?;
        if body == **found && !has_failed {
            return Ok(None);
        }
        // A VM lists its extensions here, and refuses to be sent them.
        body.as_object_mut().map(|fields| fields.remove("resources"));
        Ok(Some(Change::Replace(body, found["etag"].as_str().map(String::from))))
    }

    fn place(&self) -> String {
        match (self.id.root(), self.id.group_name()) {
            (root, group) if *root != self.id => {
                format!("{} of {} in resource group {group}", self.id.label(), root.label())
            }
            (_, group) if group.is_empty() || *self.id.kind() == kind::GROUP => self.id.label(),
            (_, group) => format!("{} in resource group {group}", self.id.label()),
        }
    }
}

impl Resource<Arm> for Node<'_> {
    type Found = Found;

    async fn observe(&self, reader: &Reader) -> Result<Option<Found>, Failure> {
        if self.want != Want::Borrowed {
            let found = reader.observe(&self.id).await?;
            let is_planned = reader.occasion.recorder.is_some() && reader.occasion.deleting;
            if is_planned && found.as_ref().is_some_and(|it| it.exists() && !self.owns(it)) {
                reader.keep(&self.id, "it is not ours, or others still use it");
            }
            return Ok(found);
        }
        reader.look_for(&self.id).await.map_err(|failure| match failure.why().reason() {
            reason::FORBIDDEN => failure.with_impact(Impact::Broken),
            _ => failure,
        })
    }

    fn converge(&self, found: Option<&Found>) -> Result<Move<Request>, Failure> {
        let Some(found) = found else { return self.create() };
        if let Some(wait) = &found.busy {
            let impact = if found.exists() { wait.why().impact() } else { Impact::Broken };
            return Ok(Move::Wait(wait.clone().with_impact(impact)));
        }
        if self.want == Want::Borrowed || (self.may_be_brought && !self.owns(found)) {
            return Ok(Move::Settled);
        }
        if !self.owns(found) {
            let message = format!("{} already exists, and is not ours to change", self.place());
            return Err(Failure::permanent("NotOurs", message).again_in(RECHECK));
        }
        if found.state() == State::Running {
            let reason = ["Creating", "Deleting"].into_iter().find(|it| *it == found.state_word());
            return Ok(Move::Wait(waiting(&self.id, reason.unwrap_or("Updating"))));
        }
        self.check.as_ref().map_or(Ok(()), |check| check(found))?;
        Ok(self.replacement(found)?.map_or_else(|| self.retag(found), |change| self.send(change)))
    }

    fn remove(&self, found: &Found) -> Move<Request> {
        // A VM's creation can hang for long, and Azure lets a deletion cut it short.
        let may_interrupt = [kind::VM, kind::SCALE_SET, kind::INSTANCE].contains(self.id.kind())
            && found.exists()
            && !found.going;
        match &found.busy {
            Some(wait) if !may_interrupt => Move::Wait(wait.clone()),
            _ if !self.owns(found) => Move::Settled,
            _ if found.state_word() == "Deleting" => Move::Wait(waiting(&self.id, "Deleting")),
            _ if found.state() == State::Running && !may_interrupt => {
                Move::Wait(waiting(&self.id, "Updating"))
            }
            _ => self.send(Change::Delete),
        }
    }
}

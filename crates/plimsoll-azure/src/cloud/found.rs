//! A resource as Azure describes it.

use std::ops::Deref;
use std::sync::Arc;

use plimsoll_client::Index;
use plimsoll_core::{Failure, Wait};
use serde_json::Value;

use crate::client::{Id, State};

/// It dereferences to the resource's JSON, in which a missing key reads as null.
#[derive(Clone, Debug)]
pub(crate) struct Found {
    pub id: Id,
    /// Null for a resource that is on its way, but that Azure does not show yet.
    body: Arc<Value>,
    /// Why our last write to it failed, if it did and this process remembers.
    pub setback: Option<Failure>,
    /// What stands in the way of any write.
    pub(super) busy: Option<Wait>,
    /// Whether Azure is carrying out our request to delete it.
    pub(super) going: bool,
}

impl Found {
    pub(crate) fn new(id: Id, body: Value) -> Self {
        Self { id, body: Arc::new(body), setback: None, busy: None, going: false }
    }

    /// False while it is only on its way.
    pub(crate) fn exists(&self) -> bool {
        !self.body.is_null()
    }

    /// The string at a JSON pointer, such as `/properties/ipAddress`; empty if there is none.
    pub(crate) fn text(&self, pointer: &str) -> &str {
        self.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    /// The list at a JSON pointer; empty if there is none.
    pub(crate) fn list(&self, pointer: &str) -> &[Value] {
        self.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    /// The value of a tag. Azure ignores the case of tags' names.
    pub(crate) fn tag(&self, name: &str) -> Option<&str> {
        let (mut tags, name) = (self["tags"].as_object()?.iter(), name.to_lowercase());
        tags.find(|(key, _)| key.to_lowercase() == name)?.1.as_str()
    }

    /// Its `provisioningState`, in Azure's own word.
    pub(crate) fn state_word(&self) -> &str {
        self.text("/properties/provisioningState")
    }

    pub(crate) fn state(&self) -> State {
        State::of(self)
    }

    /// Whether Azure is working on it, or a write of ours waits its turn.
    pub(crate) fn is_changing(&self) -> bool {
        self.busy.is_some() || self.state() == State::Running
    }

    /// A child that this resource lists in its properties.
    pub(crate) fn child(&self, id: &Id) -> Option<Self> {
        let children = self["properties"][id.kind().collection].as_array()?;
        let is_it = |child: &&Value| {
            child["name"].as_str().is_some_and(|name| self.id.child(id.kind(), name) == *id)
        };
        children.iter().find(is_it).map(|child| Self::new(id.clone(), child.clone()))
    }
}

impl Deref for Found {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.body
    }
}

impl Index<Self> for Found {
    fn id(found: &Self) -> &str {
        found.id.key()
    }

    /// A child can be changing while its parent says that it is not.
    fn is_changing(found: &Self) -> bool {
        let mut children = ["subnets", "inboundNatRules"]
            .iter()
            .filter_map(|key| found["properties"][key].as_array())
            .flatten();
        found.is_changing() || children.any(|child| State::of(child) == State::Running)
    }
}

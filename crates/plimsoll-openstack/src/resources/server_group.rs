//! Nova's server groups, ours or the user's.

use std::sync::Arc;

use plimsoll_core::Failure;
use plimsoll_core::graph::Resource;
use serde_json::json;

use super::lookup::{Lookup, Reference};
use super::{Claim, Move, Owned};
use crate::api::{ServerGroupParam, ServerGroupPolicy, non_empty};
use crate::cloud::{Call, OpenStack, Reader, Scope, ServerGroup};

pub(crate) struct ManagedServerGroup {
    pub claim: Claim,
    pub policy: ServerGroupPolicy,
}

impl Resource<OpenStack> for ManagedServerGroup {
    type Found = Owned<ServerGroup>;

    async fn observe(&self, cloud: &Reader) -> Result<Option<Self::Found>, Failure> {
        self.claim.find_proven(cloud).await
    }

    fn converge(&self, found: Option<&Self::Found>) -> Result<Move, Failure> {
        let name = &self.claim.mark;
        let create =
            || Call::create::<ServerGroup>(name, json!({"name": name, "policies": [self.policy]}));
        let call = found.map_or_else(|| Some(create()), Owned::delete_duplicate);
        Ok(call.map_or(Move::Settled, Move::Send))
    }

    fn remove(&self, group: &Self::Found) -> Move {
        group.delete()
    }
}

/// The group that a server is to join.
pub(crate) struct GroupChoice<'a> {
    pub field: String,
    pub param: &'a ServerGroupParam,
}

impl Lookup for GroupChoice<'_> {
    type Found = Arc<ServerGroup>;

    /// Nova cannot search for one.
    async fn find(&self, cloud: &Reader) -> Result<Self::Found, Failure> {
        let id = non_empty(&self.param.id);
        let name =
            self.param.filter.as_ref().and_then(|it| non_empty(&it.name)).unwrap_or_default();
        let reference = Reference::of(&self.field, id, Some(vec![("name", name.into())]));
        let pick = |mut groups: Vec<Self::Found>| {
            groups.retain(|group| id.map_or(group.name == name, |id| group.id == id));
            reference.only(&groups, |_| None)
        };
        cloud.look_up(&Scope::Project, pick).await
    }
}

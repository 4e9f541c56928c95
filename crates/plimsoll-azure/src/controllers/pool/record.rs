//! What is remembered in a pool's annotations, which unlike its status survive a move.

use kube::ResourceExt;
use serde_json::json;

use crate::api::{AzureMachinePool, Tags};
use crate::cloud::Found;
use crate::controllers::dialect::BLOCK_MOVE;
use crate::controllers::machine::decoded;
use crate::resources::pool::{Added, Model, Pool};

/// CAPZ's own, so that the tags which it set can be removed.
const TAGS: &str = "sigs.k8s.io/cluster-api-provider-azure-last-applied-tags-vmss";
const ADDED: &str = "plimsoll.infrastructure.cluster.x-k8s.io/added";
const PRINCIPAL: &str = "plimsoll.infrastructure.cluster.x-k8s.io/principal";
/// On an instance, the digest of the model that it was made from. On a pool, that of a scale set
/// which has no tag to say so, because CAPZ made it.
pub(super) const MODEL: &str = "plimsoll.infrastructure.cluster.x-k8s.io/model";

pub(super) struct Record {
    /// Every tag that we may have set.
    pub tags: Tags,
    pub added: Added,
    /// The identity that the role was last given to.
    pub principal: Option<String>,
    adopted: Option<String>,
}

impl Record {
    pub(super) fn of(pool: &AzureMachinePool) -> Self {
        let get = |key: &str| pool.annotations().get(key).cloned();
        Self {
            tags: decoded(get(TAGS)),
            added: decoded(get(ADDED)),
            principal: get(PRINCIPAL),
            adopted: get(MODEL),
        }
    }

    /// The digest of the model that `set` has. One that is adopted counts as made from the template
    /// as it is at that moment, so that a takeover changes nothing.
    pub(super) fn applied(&mut self, set: Option<&Found>, wanted: &Model) -> String {
        let tagged = set.and_then(Model::digest_on);
        let adopted = self.adopted.take().unwrap_or_else(|| wanted.digest.clone());
        self.adopted = (set.is_some() && tagged.is_none()).then_some(adopted);
        tagged.or(self.adopted.as_deref()).unwrap_or(&wanted.digest).into()
    }

    /// Adds what is about to be set.
    pub(super) fn widen(&mut self, pool: &Pool<'_>) {
        self.tags.extend(pool.additional_tags());
        self.added.0.extend(pool.added().0);
    }

    /// Forgets what has left the spec, once it has left Azure too.
    pub(super) fn narrow(&mut self, pool: &Pool<'_>) {
        (self.tags, self.added) = (pool.additional_tags(), pool.added());
    }

    pub(super) fn annotations(&self) -> [(&'static str, Option<String>); 5] {
        [
            (TAGS, Some(json!(self.tags).to_string())),
            (ADDED, (!self.added.0.is_empty()).then(|| json!(self.added).to_string())),
            (PRINCIPAL, self.principal.clone()),
            (MODEL, self.adopted.clone()),
            (BLOCK_MOVE, None),
        ]
    }
}

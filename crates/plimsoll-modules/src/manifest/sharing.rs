//! Objects that are not one Manifest's alone.
//!
//! Of the Manifests that list an object, the one that signed it applies it, and the last to let go
//! of it deletes it. What was there before any of them is never deleted.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use kube::api::DynamicObject;
use parking_lot::Mutex;
use plimsoll_core::Failure;
use plimsoll_kube::{Cache, Inputs, Key};

use super::install::is_at_synced_ref;
use super::{Job, lists, signature};
use crate::api::names::{annotation, annotation_of, label, label_of};
use crate::api::{Id, Manifest};
use crate::runtime::Target;

pub(super) struct Sharing {
    manifests: Cache<Manifest>,
    /// What each Manifest's last pass left to others, which its status may not show yet. Without
    /// this, two that go together would each leave an object to the other.
    let_go: Mutex<HashMap<Key, HashSet<Id>>>,
}

impl Sharing {
    pub(super) fn new(manifests: Cache<Manifest>) -> Self {
        Self { manifests, let_go: Mutex::default() }
    }

    pub(super) fn begin(&self, manifest: &Manifest) {
        self.let_go.lock().remove(&Key::of(&manifest.metadata));
    }

    /// The other Manifest whose signature `live` bears, if it exists.
    fn signer(&self, job: &Job<'_>, live: &DynamicObject) -> Option<Arc<Manifest>> {
        let key = signer_of(live).filter(|key| *key != Key::of(&job.manifest.metadata))?;
        self.manifests.get(&job.inputs, &key).ok()?
    }

    pub(super) fn is_kept_by_another(&self, job: &Job<'_>, id: &Id, live: &DynamicObject) -> bool {
        self.signer(job, live)
            .is_some_and(|other| is_beside(job, &other) && lists(inventory(&other), id))
    }

    /// Whether `live` is signed by this Manifest, or was left to it by one on the same cluster.
    pub(super) fn is_signed_for(&self, job: &Job<'_>, live: &DynamicObject) -> bool {
        let (Some(signer), own) = (signer_of(live), Key::of(&job.manifest.metadata)) else {
            return false;
        };
        let was_left = || {
            signer.namespace == own.namespace
                && is_labelled(live)
                && self.signer(job, live).is_none_or(|other| is_beside(job, &other))
        };
        signer == own || was_left()
    }

    /// Every object that the cluster's other modules have. Those of `ids` that are among them are
    /// theirs from now on. `left` is what the pass has left of the inventory so far.
    pub(super) fn let_go(
        &self,
        job: &Job<'_>,
        ids: &[Id],
        left: &[Id],
    ) -> Result<Vec<Id>, Failure> {
        // Nothing here is worth a wake-up: what is left to another is no longer ours.
        let (inputs, own) = (Inputs::default(), Key::of(&job.manifest.metadata));
        let mut let_go = self.let_go.lock();
        let_go.retain(|key, _| !matches!(self.manifests.get(&inputs, key), Ok(None)));
        let keys = match &job.target {
            Target::Kyma(kyma) => {
                let names = self.manifests.group(&inputs, kyma);
                names.iter().map(|name| Key::new(&kyma.namespace, name)).collect()
            }
            _ => self.manifests.keys(&inputs),
        };
        let mut theirs = Vec::new();
        for key in keys.iter().filter(|key| **key != own) {
            let Some(other) = self.manifests.get(&inputs, key)?.filter(|it| is_beside(job, it))
            else {
                continue;
            };
            let is_kept = |id: &&Id| let_go.get(key).is_none_or(|left| !left.contains(id));
            theirs.extend(inventory(&other).iter().filter(is_kept).cloned());
            // A deletion lets go of nothing before its default resource is gone.
            let is_past_it = other.metadata.deletion_timestamp.is_some()
                && (let_go.contains_key(key) || inventory(&other).is_empty());
            theirs.extend(other.spec.resource.as_ref().filter(|_| !is_past_it).map(Id::of));
        }
        let removed = inventory(&job.manifest).iter().filter(|id| !lists(left, id));
        let shared = ids.iter().filter(|id| lists(&theirs, id));
        let given_up: Vec<Id> = removed.chain(shared).cloned().collect();
        if !given_up.is_empty() {
            let_go.entry(own).or_default().extend(given_up);
        }
        Ok(theirs)
    }
}

fn is_beside(job: &Job<'_>, other: &Manifest) -> bool {
    Target::of(&other.metadata).is_ok_and(|target| target == job.target)
}

fn inventory(manifest: &Manifest) -> &[Id] {
    manifest.status.as_ref().map_or(&[], |status| &status.synced)
}

fn signer_of(live: &DynamicObject) -> Option<Key> {
    let (namespace, name) = annotation_of(&live.metadata, annotation::OWNED_BY)?.split_once('/')?;
    Some(Key::new(namespace, name))
}

pub(super) fn is_labelled(live: &DynamicObject) -> bool {
    label_of(&live.metadata, label::MANAGED_BY) == Some(label::KYMA)
}

/// Whether `live` came from someone who is not a Manifest, or from a module that is now its user's.
pub(super) fn predates(manifest: &Manifest, live: &DynamicObject) -> bool {
    let signer = annotation_of(&live.metadata, annotation::OWNED_BY);
    let is_a_modules =
        signer.is_some_and(|signer| is_labelled(live) || signer == signature(manifest));
    // What came with an installation that is complete has only lost its marks.
    let was_stripped = signer.is_none()
        && is_at_synced_ref(manifest)
        && live.metadata.creation_timestamp >= manifest.metadata.creation_timestamp;
    !(is_a_modules || was_stripped) || annotation_of(&live.metadata, annotation::ADOPTED).is_some()
}

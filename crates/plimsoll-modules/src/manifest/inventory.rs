//! Finding a module's objects again, once a move or a restore has dropped `status.synced`.
//!
//! Each object is signed, so the Manifest need only remember which kinds to look through.

use std::collections::BTreeSet;

use plimsoll_core::Failure;
use plimsoll_kube::Stopped;

use super::{Cx, Job, signature};
use crate::api::names::{annotation, annotation_of};
use crate::api::{Id, Manifest};

/// Each as `GROUP/VERSION/KIND`.
fn kinds(manifest: &Manifest) -> impl Iterator<Item = &str> {
    annotation_of(&manifest.metadata, annotation::KINDS).unwrap_or_default().split_terminator(',')
}

/// Whether anything may have been applied for it.
pub(super) fn may_have_objects(cx: &Cx) -> bool {
    !cx.status.synced.is_empty() || kinds(&cx.object).next().is_some()
}

/// To be called before objects of the inventory are applied.
pub(super) async fn record_kinds(cx: &mut Cx) -> Result<(), Stopped> {
    let listed =
        cx.status.synced.iter().map(|id| format!("{}/{}/{}", id.group, id.version, id.kind));
    let all: BTreeSet<_> = listed.chain(kinds(&cx.object).map(String::from)).collect();
    let text = Vec::from_iter(all).join(",");
    cx.claim(&[(annotation::KINDS, Some(text).filter(|it| !it.is_empty()))]).await
}

impl Job<'_> {
    /// Fills an empty inventory with all that bears this Manifest's signature, or with nothing.
    pub(super) async fn recover_inventory(&self, cx: &mut Cx) -> Result<(), Failure> {
        if !cx.status.synced.is_empty() {
            return Ok(());
        }
        let (ours, mut seen, mut found) = (signature(&self.manifest), BTreeSet::new(), Vec::new());
        for (api_version, kind) in kinds(&self.manifest).filter_map(|it| it.rsplit_once('/')) {
            let kind = Id::new(api_version, kind, "", "");
            if seen.insert((kind.group.clone(), kind.kind.clone())) {
                let objects = self.remote.ours(&kind).await?;
                let signed = objects.iter().map(|object| &object.metadata);
                let signed =
                    signed.filter(|it| annotation_of(it, annotation::OWNED_BY) == Some(&ours));
                found.extend(signed.map(|meta| kind.sibling(meta)));
            }
        }
        cx.status.synced = found;
        Ok(())
    }
}

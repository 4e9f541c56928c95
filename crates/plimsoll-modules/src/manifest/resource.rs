//! A module's default resource: created once, and deleted only if we made it.

use kube::ResourceExt;
use kube::api::DynamicObject;
use plimsoll_core::condition::is_true;
use plimsoll_core::{Failure, Outcome, Wait};
use plimsoll_kube::Stopped;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Cx, DEFAULT_CR, Job, OBJECTS, WORKLOADS, dialect, lists, own_resource};
use crate::api::names::{annotation, annotation_of, field_manager};
use crate::api::{Id, Manifest};

/// What the condition `ModuleCR` is about, as an annotation keeps it.
#[derive(Default, Serialize, Deserialize)]
struct Record {
    /// The resource that the spec named.
    wanted: Id,
    /// The UID of its CRD. A new CRD has no objects, as on a cluster that was built again.
    definition: Option<String>,
    /// Those that we made, for this version or an earlier one.
    made: Vec<Id>,
}

fn record(manifest: &Manifest) -> Option<Record> {
    serde_json::from_str(annotation_of(&manifest.metadata, annotation::DEFAULT_RESOURCE)?).ok()
}

fn was_made_by_us(live: &DynamicObject) -> bool {
    live.managed_fields().iter().any(|it| it.manager.as_deref() == Some(field_manager::DEFAULT_CR))
}

/// Whether the resource has yet to be created. If not, that is reported before anything can fail,
/// so that no outage makes us forget it.
pub(super) fn is_due(cx: &mut Cx) -> bool {
    let Some(id) = own_resource(&cx.object).map(Id::of) else {
        cx.pass.report(DEFAULT_CR.without_condition(), Outcome::Done);
        return false;
    };
    let was_created = is_true(&dialect::read(&cx.status), dialect::MODULE_CR)
        && record(&cx.object).is_none_or(|it| it.wanted.identity() == id.identity());
    if was_created {
        cx.pass.report(DEFAULT_CR, Outcome::Done);
    }
    !was_created
}

impl Job<'_> {
    /// Reports on [`DEFAULT_CR`]. `crd` is the resource's, if the module has that.
    pub(super) async fn provide_resource(
        &self,
        cx: &mut Cx,
        due: bool,
        crd: Option<&Id>,
    ) -> Result<(), Stopped> {
        let Some(resource) = own_resource(&self.manifest) else { return Ok(()) };
        if cx.is_deleting() || !cx.pass.is_done_with(OBJECTS) {
            if due {
                cx.pass.report(DEFAULT_CR, Outcome::Blocked);
            }
            return Ok(());
        }
        let outcome = match self.create_resource(resource, due, crd).await {
            Ok(record) => {
                let text = json!(record).to_string();
                cx.claim(&[(annotation::DEFAULT_RESOURCE, Some(text))]).await?;
                Outcome::Done
            }
            // Its CRD or its webhook may come from the workload that is still starting.
            Err(Failure::Transient(why)) if !cx.pass.is_done_with(WORKLOADS) => {
                Wait::polled("WaitingForManager", why.message()).into()
            }
            Err(failure) => failure.into(),
        };
        cx.pass.report(DEFAULT_CR, outcome);
        Ok(())
    }

    async fn create_resource(
        &self,
        resource: &Value,
        due: bool,
        crd: Option<&Id>,
    ) -> Result<Record, Failure> {
        let (wanted, old) = (Id::of(resource), record(&self.manifest));
        let definition = match crd {
            // A failed look must not unsettle a creation that is on record.
            Some(crd) => self.remote.find(crd).await.ok().flatten().and_then(|it| it.uid()),
            None => None,
        };
        let known = old.as_ref().and_then(|old| old.definition.clone());
        let is_anew = known.is_some() && definition.is_some() && known != definition;
        let is_ours = if due || is_anew {
            match self.remote.fetch(&wanted).await? {
                Some(live) => was_made_by_us(&live),
                None => {
                    self.remote.create(field_manager::DEFAULT_CR, resource).await.map(|_| true)?
                }
            }
        } else {
            // The predecessor kept no record.
            old.is_none()
        };
        let mut made = old.unwrap_or_default().made;
        if is_ours && !lists(&made, &wanted) {
            made.push(wanted.clone());
        }
        Ok(Record { wanted, definition: definition.or(known), made })
    }

    /// The default resources that are ours to delete.
    pub(super) async fn made_resources(&self) -> Result<Vec<Id>, Failure> {
        let Some(wanted) = own_resource(&self.manifest).map(Id::of) else { return Ok(Vec::new()) };
        let mut made = record(&self.manifest).unwrap_or_default().made;
        // We may have stopped between making it and recording that.
        if !lists(&made, &wanted)
            && self.remote.fetch(&wanted).await?.is_some_and(|live| was_made_by_us(&live))
        {
            made.push(wanted);
        }
        let mut served = Vec::new();
        for id in made {
            served.extend(
                self.remote.is_namespaced(&id).await?.map(|namespaced| id.scoped(namespaced)),
            );
        }
        Ok(served)
    }
}

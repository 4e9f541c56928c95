//! The two ways that a Manifest goes: with its module, or leaving the module to its user.

use std::time::Duration;

use plimsoll_core::{Failure, Outcome, Wait};
use plimsoll_kube::Stopped;
use serde_json::json;

use super::inventory::may_have_objects;
use super::removal::blocker;
use super::{CLUSTER, Cx, Job, Manifests, REMOVAL, has_finalizer, is_unmanaged};
use crate::api::Id;
use crate::api::names::finalizer;
use crate::runtime::Target;

impl Manifests {
    /// Never cuts the pass short, so that what stood against the installation is forgotten.
    pub(super) async fn delete(&self, cx: &mut Cx) {
        let was_released =
            is_unmanaged(&cx.object) && !has_finalizer(&cx.object, finalizer::LABEL_REMOVAL);
        // The default resource comes after the inventory and goes before it.
        if was_released || !may_have_objects(cx) {
            return;
        }
        let job = match Target::of(&cx.object.metadata) {
            Ok(target) => self.reach(cx, &target).await,
            Err(failure) => Err(failure),
        };
        let outcome = match job {
            Err(failure) => return cx.pass.report(CLUSTER, failure),
            // Deleting the kubeconfig is how a person says that the cluster is gone.
            Ok(None) => {
                cx.status.synced.clear();
                cx.events.warning(
                    "LeftInPlace",
                    "there is no kubeconfig, so nothing is removed from the cluster",
                );
                Outcome::Done
            }
            Ok(Some(job)) => job.uninstall(cx).await.unwrap_or_else(Outcome::from),
        };
        cx.pass.report(REMOVAL, outcome);
    }
}

impl Job<'_> {
    pub(super) async fn unmanage(&self, cx: &mut Cx) -> Result<(), Stopped> {
        if has_finalizer(&cx.object, finalizer::LABEL_REMOVAL) {
            let released = self.release(&cx.status.synced).await;
            cx.require(REMOVAL, released)?;
            let mut finalizers = cx.object.metadata.finalizers.clone().unwrap_or_default();
            finalizers.retain(|name| name != finalizer::LABEL_REMOVAL);
            cx.patch(json!({"metadata": {"finalizers": finalizers}})).await?;
        }
        let deleted = self.controller.fleet.manifests.delete(&cx.object).await;
        cx.require(REMOVAL, deleted)?;
        Err(cx.stop(REMOVAL, Wait::polled("Unmanaging", "leaving the module to its user")))
    }

    async fn uninstall(&self, cx: &mut Cx) -> Result<Outcome, Failure> {
        self.recover_inventory(cx).await?;
        if is_unmanaged(&self.manifest) {
            return Ok(self.release(&cx.status.synced).await.into());
        }
        let made = self.made_resources().await?;
        if let Some(resource) = self.manifest.spec.resource.as_ref().map(Id::of) {
            let ours: Vec<_> = cx.status.synced.iter().chain(&made).cloned().collect();
            if let Some(objects) = self.objects_of(&resource, &ours).await? {
                let message = format!("waiting for someone to delete {objects}");
                return Ok(Wait::polled("WaitingForModuleResources", message).into());
            }
        }
        for id in &made {
            if let Some(wait) = self.delete_resource(cx, id).await? {
                return Ok(wait.into());
            }
        }
        let inventory = cx.status.synced.clone();
        Ok(self.remove(cx, inventory, &[]).await)
    }

    async fn delete_resource(&self, cx: &mut Cx, id: &Id) -> Result<Option<Wait>, Failure> {
        let Some(live) = self.remote.fetch(id).await? else { return Ok(None) };
        let Some(left) = self.remote.delete(id, &live).await? else { return Ok(None) };
        if self.remote.follow(id).await?.is_none() {
            return Ok(None);
        }
        // Only the module's operator can finish this, so it is kept running and can be upgraded.
        // The first such pass says what it waits for without waiting for the registry.
        if live.metadata.deletion_timestamp.is_none() {
            cx.pass.fresh_for(Duration::ZERO);
        } else {
            let _ = self.converge(cx, false, self.gone(id)).await;
        }
        Ok(Some(Wait::polled("WaitingForDeletion", format!("waiting for {}", blocker(id, &left)))))
    }

    async fn gone(&self, id: &Id) {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            if matches!(self.remote.follow(id).await, Ok(None)) {
                return;
            }
        }
    }
}

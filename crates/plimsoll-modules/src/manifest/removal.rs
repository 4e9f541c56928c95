//! Removing objects of the inventory, wave by wave. It needs no layer.

use kube::api::DynamicObject;
use plimsoll_core::{Failure, Outcome, Wait};
use serde_json::json;

use super::sharing::{is_labelled, predates};
use super::{Cx, Job, PRUNING, a_few_at_once, lists, order, render};
use crate::api::Id;
use crate::api::names::{RUNTIME_NAMESPACE, annotation, field_manager, label};

/// How many blockers a message names.
const NAMED: usize = 5;

enum Fate {
    Gone,
    /// It is someone else's too, for this reason.
    Spared(&'static str),
    /// What to wait for.
    Held(String),
}

impl Job<'_> {
    /// Removes what the inventory has beyond `wanted`, and reports on [`PRUNING`].
    pub(super) async fn prune(&self, cx: &mut Cx, wanted: &[Id]) {
        let resource = self.manifest.spec.resource.as_ref().map(Id::of);
        let needed: Vec<_> = wanted.iter().cloned().chain(resource).collect();
        // A namespace may hold users' objects, so it stays until the module goes.
        let is_stale = |id: &&Id| !lists(&needed, id) && !order::is_namespace(id);
        let stale = cx.status.synced.iter().filter(is_stale).cloned().collect();
        let outcome = match self.remove(cx, stale, &needed).await {
            Outcome::Waiting(wait) => wait.within(self.controller.failure_window).into(),
            outcome => outcome,
        };
        cx.pass.report(PRUNING, outcome);
    }

    /// Takes each of `ids` out of the inventory once it is gone or spared.
    pub(super) async fn remove(&self, cx: &mut Cx, ids: Vec<Id>, needed: &[Id]) -> Outcome {
        for wave in order::waves(ids) {
            let in_use = match self.controller.sharing.let_go(self, &wave, &cx.status.synced) {
                Ok(theirs) => [theirs.as_slice(), needed].concat(),
                Err(failure) => return failure.into(),
            };
            let fates = a_few_at_once(
                wave.iter().map(|id| self.remove_one(id, &in_use, !needed.is_empty())).collect(),
            )
            .await;
            let (mut held, mut failed) = (Vec::new(), None);
            for (id, fate) in wave.iter().zip(fates) {
                match fate {
                    Err(failure) => failed = failed.or(Some(failure)),
                    Ok(Fate::Held(blocker)) => held.push(blocker),
                    Ok(fate) => {
                        if let Fate::Spared(why) = fate {
                            cx.events.normal("LeftInPlace", &format!("{id} stays: {why}"));
                        }
                        cx.status.synced.retain(|listed| listed != id);
                    }
                }
            }
            if let Some(failure) = failed {
                return failure.into();
            } else if !held.is_empty() {
                return Wait::polled(
                    "WaitingForDeletion",
                    format!("waiting for {}", some_of(held)),
                )
                .into();
            }
        }
        Outcome::Done
    }

    async fn remove_one(
        &self,
        id: &Id,
        in_use: &[Id],
        module_stays: bool,
    ) -> Result<Fate, Failure> {
        if is_shared_namespace(id) {
            return Ok(Fate::Spared("the whole cluster shares it"));
        }
        let Some(live) = self.remote.find(id).await? else { return Ok(Fate::Gone) };
        // An inventory that another program wrote may give a namespace to a kind that has none.
        let id = &id.sibling(&live.metadata);
        if lists(in_use, id) || holds_any(id, in_use) {
            return Ok(Fate::Spared("a module still uses it"));
        } else if !self.controller.sharing.is_signed_for(self, &live) {
            return Ok(Fate::Spared("it is not this module's"));
        } else if predates(&self.manifest, &live) {
            self.unlabel(id, &live).await?;
            return Ok(Fate::Spared("it was there before the module, or is its user's now"));
        }

        let crd = if order::is_definition(id) { self.remote.fetch(id).await? } else { None };
        let kind = crd.map(|crd| render::defined_kind(&crd.data));
        if let Some(kind) = &kind {
            if in_use.iter().any(|user| user.is(&kind.group, &kind.kind)) {
                return Ok(Fate::Spared("a module still uses it"));
            }
            // Deleting a CRD deletes its objects, which no upgrade may do to a user.
            if module_stays && let Some(objects) = self.objects_of(kind, &[]).await? {
                return Ok(Fate::Held(format!(
                    "someone to delete {objects}, which would go with {id}"
                )));
            }
        }
        let Some(left) = self.remote.delete(id, &live).await? else { return Ok(Fate::Gone) };
        let contents = match &kind {
            Some(kind) => self.objects_of(kind, &[]).await?,
            None => None,
        };
        Ok(Fate::Held(contents.unwrap_or_else(|| blocker(id, &left))))
    }

    /// Names the objects of a kind, in any namespace, if there are any but `except`. The pass is
    /// woken when the first of them changes.
    pub(super) async fn objects_of(
        &self,
        kind: &Id,
        except: &[Id],
    ) -> Result<Option<String>, Failure> {
        let everywhere = Id { namespace: String::new(), ..kind.clone() };
        let excepted = except.iter().filter(|id| id.is(&kind.group, &kind.kind)).count();
        let found = self.remote.list(&everywhere, "", (excepted + NAMED + 1).try_into()?).await?;
        let found = found.iter().map(|object| (kind.sibling(&object.metadata), object));
        let found: Vec<_> = found.filter(|(id, _)| !lists(except, id)).collect();
        let Some((first, _)) = found.first() else { return Ok(None) };
        self.remote.follow(first).await?;
        Ok(Some(some_of(found.iter().map(|(id, object)| blocker(id, object)).collect())))
    }

    /// Leaves each object that is this module's alone to its user. One that is gone needs nothing.
    pub(super) async fn release(&self, inventory: &[Id]) -> Result<(), Failure> {
        let theirs = self.controller.sharing.let_go(self, inventory, inventory)?;
        // With this Manifest gone, only a mark keeps other modules from deleting what it needs.
        let resource = self.manifest.spec.resource.as_ref().map(Id::of);
        let needed: Vec<_> = inventory.iter().cloned().chain(resource).collect();
        let mark = json!({"metadata": {"annotations": {annotation::ADOPTED: "true"}}});
        for id in &theirs {
            let defines =
                |object: &Id| id.name.split_once('.').is_some_and(|it| it.1 == object.group);
            let is_needed = lists(inventory, id)
                || holds_any(id, &needed)
                || (order::is_definition(id) && needed.iter().any(defines));
            if is_needed && !is_shared_namespace(id) {
                self.remote.patch(field_manager::MODULE_OBJECTS, id, None, &mark).await?;
            }
        }
        for id in inventory.iter().filter(|id| !is_shared_namespace(id) && !lists(&theirs, id)) {
            let live = self.remote.find(id).await?;
            if let Some(live) =
                live.filter(|live| self.controller.sharing.is_signed_for(self, live))
            {
                self.unlabel(id, &live).await?;
            }
        }
        Ok(())
    }

    async fn unlabel(&self, id: &Id, live: &DynamicObject) -> Result<(), Failure> {
        if is_labelled(live) {
            let patch = json!({"metadata": {"labels": {label::MANAGED_BY: null}}});
            self.remote.patch(field_manager::MODULE_OBJECTS, id, None, &patch).await?;
        }
        Ok(())
    }
}

fn is_shared_namespace(id: &Id) -> bool {
    let shared = [RUNTIME_NAMESPACE, "default", "kube-system", "kube-public", "kube-node-lease"];
    order::is_namespace(id) && shared.contains(&id.name.as_str())
}

fn holds_any(id: &Id, objects: &[Id]) -> bool {
    order::is_namespace(id) && objects.iter().any(|object| object.namespace == id.name)
}

/// An object, and the finalizers that hold it if it is being deleted.
pub(super) fn blocker(id: &Id, object: &DynamicObject) -> String {
    let finalizers = object.metadata.finalizers.as_deref().unwrap_or_default();
    if object.metadata.deletion_timestamp.is_none() || finalizers.is_empty() {
        return id.to_string();
    }
    format!("{id} (held by {})", finalizers.join(", "))
}

fn some_of(mut names: Vec<String>) -> String {
    if names.len() > NAMED {
        names.truncate(NAMED);
        names.push("and more".into());
    }
    names.join(", ")
}

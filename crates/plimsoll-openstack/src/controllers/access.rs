//! From an `identityRef` to a project, and the steps that begin and end every pass in one.

use std::sync::Arc;
use std::time::Duration;

use kube::Resource;
use kube::api::ObjectMeta;
use plimsoll_core::{Failure, Outcome, Pass, Wait};
use plimsoll_kube::late_creates::LateCreates;
use plimsoll_kube::{Context, Reconciler, SecretData, Stopped};

use super::identity::unusable;
use super::parts::{CLOUD, CREDENTIALS, SPEC};
use super::{Shared, annotations};
use crate::api::IdentityRef;
use crate::client::{Session, reason};
use crate::cloud::{OpenStack, Reader};
use crate::resources::Tags;

/// A login to the project that an object lives in.
pub(super) struct Access {
    pub cloud: OpenStack,
    /// Every tag that we may have set on the object's resources. [`Access::claim`] fills it.
    pub our_tags: Vec<String>,
    session: Arc<Session>,
    secret: Arc<SecretData>,
    place: String,
    /// In a deletion: how much longer a create that got no answer may land.
    late_create: Option<Duration>,
}

/// Whether we or our predecessor have begun work on an object.
fn is_claimed<R: Reconciler>(meta: &ObjectMeta) -> bool {
    meta.finalizers.iter().flatten().any(|finalizer| Some(finalizer.as_str()) == R::FINALIZER)
}

/// Whether our predecessor worked on an object, so that it may have unmarked resources.
pub(super) fn is_taken_over<R: Reconciler>(meta: &ObjectMeta) -> bool {
    annotations::get(meta, annotations::TAKEN_OVER).is_some()
        || (is_claimed::<R>(meta) && annotations::get(meta, annotations::PROJECT).is_none())
}

impl Access {
    /// Logs in, unless that was done before, and reports on the credentials. `has_record` says
    /// whether status lists the object's resources.
    pub(super) async fn open<R: Reconciler>(
        shared: &Shared,
        cx: &mut Context<R>,
        identity: &IdentityRef,
        has_record: bool,
    ) -> Result<Self, Stopped> {
        let object = Arc::clone(&cx.object);
        let access = Self::on_behalf_of(object.meta(), shared, cx, identity).await;
        let mut access = cx.require(CREDENTIALS, access)?;
        if !has_record && is_claimed::<R>(object.meta()) {
            access.cloud.reader.read_since_arrival();
        }
        cx.pass.report(CREDENTIALS, Outcome::Done);
        Ok(access)
    }

    /// Logs in as `user`, the object that has `identity`, does.
    pub(super) async fn on_behalf_of<R: Reconciler>(
        user: &ObjectMeta,
        shared: &Shared,
        cx: &Context<R>,
        identity: &IdentityRef,
    ) -> Result<Self, Failure> {
        let secret = shared.credentials(&cx.inputs, user, identity).await?;
        let key = secret.key();
        let invalid =
            |problem| unusable(reason::INVALID_CREDENTIALS, format!("Secret {key} {problem}"));
        let yaml = secret.get("clouds.yaml").ok_or_else(|| invalid("has no key clouds.yaml"))?;
        let in_secret = |failure: Failure| failure.context(format!("Secret {key}"));
        let session = (shared.sessions)
            .parse(yaml, secret.get("cacert"), &identity.cloud_name, identity.region())
            .and_then(|credentials| shared.sessions.get(&credentials))
            .map_err(in_secret)?;
        let project = session.project().await.map_err(in_secret)?;

        // Seen from another project, all that we made would look deleted.
        let place = format!("{}@{}", project.id, project.region);
        if let Some(recorded) =
            annotations::get(user, annotations::PROJECT).filter(|it| *it != place)
        {
            let message = format!(
                "Secret {key} now leads to project {place}, but the resources are in {recorded}; \
                 if none are, remove the annotation {}",
                annotations::PROJECT
            );
            return Err(unusable("WrongProject", message));
        }
        let inventory = shared.inventories.of(&project, &session);
        let reader = Reader::new(
            Arc::clone(&session),
            inventory,
            project,
            shared.sync_period,
            cx.changed_at,
            cx.recorder.clone(),
        );
        let uid = cx.object.meta().uid.clone().unwrap_or_default();
        let mut cloud = OpenStack { reader, events: cx.events.clone(), uid };
        cloud.inherit(&LateCreates::of(cx.object.meta()));
        let late_create = cx.is_deleting().then(|| cloud.prepare_deletion()).flatten();
        Ok(Self { cloud, late_create, our_tags: Vec::new(), session, secret, place })
    }

    /// Stores all that a later deletion will need, before anything is made.
    pub(super) async fn claim<R: Reconciler>(
        &mut self,
        shared: &Shared,
        cx: &mut Context<R>,
        tags: &[String],
    ) -> Result<(), Stopped> {
        let earlier = annotations::tags(cx.object.meta());
        self.our_tags = Tags::unique(earlier.into_iter().chain(tags.to_vec()));
        let held = shared.hold(&self.secret).await;
        cx.require(CREDENTIALS, held.map_err(|failure| failure.context("cannot hold the Secret")))?;
        let tags = annotations::tags_value(&self.our_tags);
        let taken_over = is_taken_over::<R>(cx.object.meta()).then(|| "true".into());
        cx.claim(&[
            (annotations::PROJECT, Some(self.place.clone())),
            (annotations::TAGS, tags),
            (annotations::TAKEN_OVER, taken_over),
        ])
        .await
    }

    /// The tags for Neutron's resources, which some clouds cannot have.
    pub(super) async fn neutron_tags(
        &self,
        pass: &mut Pass,
        wanted: Vec<String>,
    ) -> Result<Tags, Failure> {
        if pass.intent == plimsoll_core::Intent::Delete || self.our_tags.is_empty() {
            return Ok(Tags::default());
        }
        if !self.cloud.reader.has_extension("standard-attr-tag").await? {
            pass.note(
                SPEC,
                "tags are not set on network resources, as Neutron lacks standard-attr-tag",
            );
            return Ok(Tags::default());
        }
        Ok(Tags::new(wanted, &self.our_tags))
    }

    /// Ends a pass whose work ended with `result`.
    pub(super) async fn close<R: Reconciler>(
        self,
        cx: &mut Context<R>,
        tags: &[String],
        result: Result<(), Stopped>,
    ) -> Result<(), Stopped> {
        self.expire(&mut cx.pass);
        let result = result.and(LateCreates::keep(cx, self.cloud.late_create()).await);
        if let Some(left) = self.late_create {
            let message = "a create request got no answer, and may still be carried out";
            cx.pass.report(CLOUD, Wait::watched("WaitingForLateCreate", message));
            cx.pass.fresh_for(left);
        }
        if result.is_ok() && cx.pass.is_done() {
            // Every resource has its tags now, so those that left the spec can be forgotten.
            return cx.claim(&[(annotations::TAGS, annotations::tags_value(tags))]).await;
        }
        // A login that was revoked during the pass is the one cause of all that failed in it.
        if let Err(refusal @ Failure::Permanent(_)) = self.session.project().await {
            cx.pass = Pass::new(cx.pass.intent, cx.pass.generation, cx.pass.provisioned);
            return Err(
                cx.stop(CREDENTIALS, refusal.context(format!("Secret {}", self.secret.key())))
            );
        }
        result
    }

    /// Tells the pass when its reads go stale.
    pub(super) fn expire(&self, pass: &mut Pass) {
        if let Some(time) = self.cloud.reader.fresh_for() {
            pass.fresh_for(time);
        }
    }
}

//! From a cluster to its subscription, and the steps that begin and end every pass in one.

use std::sync::Arc;

use kube::{Resource, ResourceExt};
use plimsoll_core::{Failure, Impact, Outcome, Pass};
use plimsoll_kube::late_creates::LateCreates;
use plimsoll_kube::{Context, Reconciler, Status, Stopped};

use super::dialect::{BLOCK_MOVE, Tracking};
use super::identity::Identity;
use super::{CREDENTIALS, Shared, holds};
use crate::api::{AzureCluster, OperationState, non_empty};
use crate::client::{Session, reason};
use crate::cloud::{Arm, Occasion, Reader};

/// The subscription of a cluster that names none, as it was when work began.
const SUBSCRIPTION: &str = "plimsoll.infrastructure.cluster.x-k8s.io/subscription";

/// A login to the subscription that a cluster lives in.
pub(super) struct Access {
    pub cloud: Arm,
    pub subscription: String,
    pub identity: Identity,
    session: Arc<Session>,
}

impl Access {
    /// Logs in as `cluster` does, unless that was done before, and reports on the credentials.
    pub(super) async fn open<R: Reconciler>(
        shared: &Shared,
        cx: &mut Context<R>,
        cluster: &AzureCluster,
    ) -> Result<Self, Stopped>
    where
        Status<R>: Tracking,
    {
        let operations = cx.status.operations().clone();
        let access = match Self::prepare(shared, cx, cluster, &operations).await {
            Ok(access) => access.log_in().await.map(|()| access),
            refusal => refusal,
        };
        let access = cx.require(CREDENTIALS, access)?;
        cx.pass.report(CREDENTIALS, Outcome::Done);
        Ok(access)
    }

    /// Checks that `cluster` may use its identity. The first read then logs in.
    pub(super) async fn prepare<R: Reconciler>(
        shared: &Shared,
        cx: &Context<R>,
        cluster: &AzureCluster,
        operations: &[OperationState],
    ) -> Result<Self, Failure> {
        let identity = Identity::of(shared, &cx.inputs, cluster).await?;
        // Seen from another subscription, all that we made would look deleted.
        let recorded = cluster.annotations().get(SUBSCRIPTION).map(String::as_str);
        let subscription = non_empty(&cluster.spec.subscription_id)
            .or(recorded)
            .or(non_empty(&shared.config.subscription));
        let subscription = subscription.map(String::from).ok_or_else(|| {
            let message = "the AzureCluster has no spec.subscriptionID, and the manager no AZURE_SUBSCRIPTION_ID";
            Failure::permanent(reason::INVALID_SPEC, message).with_impact(Impact::Unseen)
        })?;
        let session = shared.sessions.get(identity.credentials.clone());
        let occasion = Occasion {
            uid: cx.object.meta().uid.clone().unwrap_or_default(),
            events: Some(cx.events.clone()),
            recorder: cx.recorder.clone(),
            deleting: cx.is_deleting(),
            changed_at: cx.changed_at,
            sync_period: shared.sync_period(),
        };
        let mut reader =
            Reader::new(Arc::clone(&session), &shared.inventories, occasion, operations);
        reader.recorded_late = LateCreates::of(cx.object.meta());
        Ok(Self { cloud: Arm { reader }, subscription, identity, session })
    }

    async fn log_in(&self) -> Result<(), Failure> {
        self.session
            .log_in(&self.subscription)
            .await
            .map_err(|failure| self.identity.blame(failure))
    }

    /// Stores all that a cluster's deletion will need, and these annotations, before anything is made.
    pub(super) async fn claim_cluster<R: Reconciler<Object = AzureCluster>>(
        &self,
        shared: &Shared,
        cx: &mut Context<R>,
        annotations: &[(&str, Option<String>)],
    ) -> Result<(), Stopped> {
        let cluster = Arc::clone(&cx.object);
        let held = holds::take(shared, &cluster, &self.identity).await;
        cx.require(CREDENTIALS, held.map_err(|failure| self.identity.blame(failure)))?;
        let recorded = cluster.spec.subscription_id.is_empty().then(|| self.subscription.clone());
        cx.claim(&[annotations, &[(SUBSCRIPTION, recorded), (BLOCK_MOVE, None)]].concat()).await
    }

    /// Ends a pass whose work ended with `result`.
    pub(super) async fn close<R: Reconciler>(
        self,
        cx: &mut Context<R>,
        result: Result<(), Stopped>,
    ) -> Result<(), Stopped>
    where
        Status<R>: Tracking,
    {
        let finished = result.is_ok() && cx.pass.is_done();
        *cx.status.operations() = self.cloud.reader.operations(finished);
        let result = result.and(LateCreates::keep(cx, self.cloud.reader.late_creates()).await);
        // A login that was revoked during the pass is the one cause of all that failed in it.
        if !finished && let Err(refusal @ Failure::Permanent(_)) = self.log_in().await {
            cx.pass = Pass::new(cx.pass.intent, cx.pass.generation, cx.pass.provisioned);
            return Err(cx.stop(CREDENTIALS, refusal));
        }
        if let Some(time) = self.cloud.reader.fresh_for() {
            cx.pass.fresh_for(time);
        }
        result
    }
}

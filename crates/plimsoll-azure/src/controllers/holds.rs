//! An identity and its Secret outlive the last cluster that uses them.
//!
//! A cluster only takes its holds. They are released once it has gone, so no crash can leave a
//! cluster that is half deleted without a way to log in.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::digest::{SHA224, digest};
use kube::{Resource, ResourceExt};
use plimsoll_core::Failure;
use plimsoll_kube::{Error, Inputs, Key};
use serde_json::json;

use super::Shared;
use super::identity::{self, Identity};
use crate::api::{AzureCluster, AzureClusterIdentity};

const PREFIX: &str = "azurecluster.infrastructure.cluster.x-k8s.io/";
/// On an identity: the finalizers, with commas between them, that an instance with `--namespace`
/// has set. Without it, the next such process could not tell them from another instance's.
const LOCAL_HOLDS: &str = "plimsoll.infrastructure.cluster.x-k8s.io/local-holds";
/// Lets a burst of changes end before the holds are examined.
const RELEASE_DELAY: Duration = Duration::from_secs(1);
const SWEEP_PERIOD: Duration = Duration::from_mins(1);

/// A cluster's finalizer on its identity, and the form that older releases of CAPZ gave it.
fn finalizers_of(cluster: &AzureCluster) -> [String; 2] {
    let name = format!("{}-{}", cluster.namespace().unwrap_or_default(), cluster.name_any());
    let hash: Vec<_> = digest(&SHA224, name.as_bytes())
        .as_ref()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    [hash.concat(), name].map(|suffix| format!("{PREFIX}{suffix}"))
}

pub(super) async fn take(
    shared: &Shared,
    cluster: &AzureCluster,
    identity: &Identity,
) -> Result<(), Failure> {
    if let Some(secret) = &identity.secret {
        shared
            .secrets
            .hold(secret)
            .await
            .map_err(|failure| failure.context("cannot hold its Secret"))?;
    }
    let [ours, _] = finalizers_of(cluster);
    // Clusters that arrive together would otherwise lose to each other's writes.
    let _turn = shared.holding.lock().await;
    let current = shared.identities.get(&Inputs::default(), &Key::of(identity.object.meta()))?;
    match current
        .filter(|it| it.meta().deletion_timestamp.is_none() && !it.finalizers().contains(&ours))
    {
        Some(object) => {
            let all = [object.finalizers(), std::slice::from_ref(&ours)].concat();
            let is_local = shared.runtime.settings.namespace.is_some();
            set_finalizers(shared, &object, all, is_local.then_some(&ours)).await
        }
        None => Ok(()),
    }
}

fn local_holds(identity: &AzureClusterIdentity) -> impl Iterator<Item = &str> {
    identity.annotations().get(LOCAL_HOLDS).into_iter().flat_map(|list| list.split(','))
}

async fn set_finalizers(
    shared: &Shared,
    identity: &AzureClusterIdentity,
    finalizers: Vec<String>,
    new_local_hold: Option<&String>,
) -> Result<(), Failure> {
    let is_local =
        |it: &&String| Some(*it) == new_local_hold || local_holds(identity).any(|hold| hold == *it);
    let local: Vec<_> = finalizers.iter().filter(is_local).map(String::as_str).collect();
    let patch = json!({"metadata": {
        "annotations": {LOCAL_HOLDS: (!local.is_empty()).then(|| local.join(","))},
        "finalizers": finalizers,
        "resourceVersion": identity.resource_version(),
    }});
    shared
        .identities
        .patch(identity, patch)
        .await
        .map(drop)
        .map_err(|failure| failure.context("cannot set its finalizers"))
}

/// It returns only if we may not list Secrets.
pub(super) async fn release_unused(shared: &Shared) -> Error {
    tokio::select! {
        error = shared.secrets.run(|inputs, namespace| secrets_in_use(shared, inputs, namespace)) => error,
        never = release_identities(shared) => match never {},
    }
}

/// Every cluster, with the key of its identity. A cluster that cannot be read may use any.
fn uses(shared: &Shared, inputs: &Inputs) -> Result<Vec<(Arc<AzureCluster>, Key)>, Failure> {
    let clusters =
        shared.clusters.keys(inputs).into_iter().map(|key| shared.clusters.get(inputs, &key));
    let clusters: Vec<_> = clusters.collect::<Result<_, _>>()?;
    Ok(clusters
        .into_iter()
        .flatten()
        .filter_map(|it| identity::key_of(&it).map(|key| (it, key)))
        .collect())
}

fn secrets_in_use(
    shared: &Shared,
    inputs: &Inputs,
    namespace: &str,
) -> Result<HashSet<String>, Failure> {
    let mut names = HashSet::new();
    for (_, key) in uses(shared, inputs)? {
        let secret = shared.identities.get(inputs, &key)?.and_then(|it| identity::secret_of(&it));
        names.extend(secret.filter(|it| it.namespace == namespace).map(|it| it.name));
    }
    Ok(names)
}

async fn release_identities(shared: &Shared) -> Infallible {
    let inputs = Inputs::default();
    // With --namespace, a finalizer that we have never seen the cluster of may be another instance's.
    let mut seen = shared.runtime.settings.namespace.as_ref().map(|_| HashSet::new());
    let mut backoff = RELEASE_DELAY;
    loop {
        let pause;
        (pause, backoff) = match sweep(shared, &inputs, &mut seen).await {
            Ok(()) => (SWEEP_PERIOD, RELEASE_DELAY),
            Err(failure) => {
                tracing::debug!(error = failure.why().message(), "cannot release identities yet");
                (backoff, (backoff * 2).min(SWEEP_PERIOD))
            }
        };
        let _ = tokio::time::timeout(pause, inputs.changed()).await;
        tokio::time::sleep(RELEASE_DELAY).await;
    }
}

async fn sweep(
    shared: &Shared,
    inputs: &Inputs,
    seen: &mut Option<HashSet<String>>,
) -> Result<(), Failure> {
    let _turn = shared.holding.lock().await;
    let mut needed = HashSet::new();
    for (cluster, identity) in uses(shared, inputs)? {
        seen.iter_mut().for_each(|seen| seen.extend(finalizers_of(&cluster)));
        needed.extend(finalizers_of(&cluster).map(|finalizer| (identity.clone(), finalizer)));
    }
    let mut result = Ok(());
    for key in shared.identities.keys(inputs) {
        let Ok(Some(identity)) = shared.identities.get(inputs, &key) else { continue };
        let is_ours = |it: &String| {
            let is_known = seen.as_ref().is_none_or(|seen| seen.contains(it));
            it.starts_with(PREFIX) && (is_known || local_holds(&identity).any(|hold| hold == it))
        };
        let mut kept = identity.finalizers().to_vec();
        kept.retain(|it| !is_ours(it) || needed.contains(&(key.clone(), it.clone())));
        if kept != identity.finalizers() {
            result = result.and(set_finalizers(shared, &identity, kept, None).await);
        }
    }
    result
}

//! Reaching the clusters that modules are installed on.
//!
//! All the objects of one cluster share a connection and its watches. Each keeps what it uses alive
//! through its [`Link`], so what nothing uses any more ends by itself.

mod apply;
mod connection;
mod discovery;
mod discreet;
mod health;
mod id;
mod remote;
mod target;
#[cfg(test)]
mod tests;
mod watches;

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::future::select_all;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ApiResource, ListParams, ObjectMeta};
use kube::{Api, Client, ResourceExt};
use parking_lot::Mutex;
use plimsoll_core::{Failure, Impact};
use plimsoll_kube::manager::parse_namespace;
use plimsoll_kube::{
    Cache, Contents, Error, Inputs, Key, Runtime, Scope, cause, client_for, fingerprint, kubeconfig,
};
use serde_json::json;

use crate::api::names::label;
pub(crate) use apply::{Wanted, map, member};
use connection::Connection;
pub(crate) use remote::Remote;
pub(crate) use target::Target;

/// The clusters that a Manifest may name instead of a Kyma's runtime.
#[derive(Clone, Debug, Default, clap::Args)]
#[group(id = "targets")]
pub(crate) struct Allowed {
    /// Let Manifests install on the cluster that Plimsoll runs in. Whoever can write a Manifest
    /// then has all of Plimsoll's rights there.
    #[arg(long)]
    pub allow_local_target: bool,

    /// Let Manifests install on the Cluster API clusters of these namespaces. Whoever can write a
    /// Manifest then administers those clusters.
    #[arg(long, value_name = "NAMESPACE,...", value_delimiter = ',', value_parser = parse_namespace)]
    pub allow_cluster_targets: Vec<String>,
}

/// How fast each cluster is called.
#[derive(Clone, Debug, Default, clap::Args)]
#[group(id = "pace")]
pub(crate) struct Pace {
    /// Calls per second to each runtime [default: 50]
    #[arg(long, value_name = "RATE")]
    k8s_skr_client_qps: Option<NonZeroU32>,

    /// Calls to each runtime that may be made at once [default: 100]
    #[arg(long, value_name = "CALLS")]
    k8s_skr_client_burst: Option<NonZeroU32>,
}

/// What one object keeps between its passes: its connection, and the watches that it last used.
#[derive(Default)]
pub(crate) struct Link([Option<Remote>; 2]);

/// A Secret without its content.
#[derive(Clone, Debug, PartialEq, serde::Deserialize, kube::Resource)]
#[resource(inherit = Secret)]
struct SecretHead {
    metadata: ObjectMeta,
}

/// Every cluster that is in use.
pub(crate) struct Runtimes {
    client: Client,
    allowed: Allowed,
    pace: Pace,
    secrets: Arc<Contents<Secret>>,
    secret_labels: Cache<SecretHead>,
    /// The Secrets of the other namespaces that `allowed` names.
    elsewhere: HashMap<String, Contents<Secret>>,
    /// Each with a digest of its kubeconfig.
    connections: Mutex<HashMap<Target, (String, Weak<Connection>)>>,
}

impl Runtimes {
    /// `secrets` are those of the runtime's namespace. The caller keeps them watched.
    pub(crate) fn new(
        runtime: &Runtime,
        secrets: Arc<Contents<Secret>>,
        allowed: Allowed,
        pace: Pace,
    ) -> Self {
        let home = &runtime.settings.namespace;
        let mut scope = Scope::default();
        (scope.namespace, scope.metadata_only) = (home.clone(), true);
        let (client, resource) = (runtime.client.clone(), ApiResource::erase::<Secret>(&()));
        let others = allowed.allow_cluster_targets.iter().filter(|it| Some(*it) != home.as_ref());
        Self {
            secret_labels: Cache::through(client.clone(), resource, scope, Some(label::KYMA_NAME)),
            elsewhere: others.map(|it| (it.clone(), Contents::new(runtime, Some(it)))).collect(),
            connections: Mutex::default(),
            client,
            allowed,
            pace,
            secrets,
        }
    }

    /// See [`Cache::watch`].
    pub(crate) async fn watch(&self) -> Error {
        let others = self.elsewhere.values().map(|secrets| Box::pin(secrets.watch()));
        let others: Vec<_> = others.collect();
        if others.is_empty() {
            return self.secret_labels.watch().await;
        }
        tokio::select! {
            error = self.secret_labels.watch() => error,
            (error, ..) = select_all(others) => error,
        }
    }

    /// Resolves once the first list of Secrets is in.
    pub(crate) async fn filled(&self) {
        self.secret_labels.filled().await;
    }

    /// A label of one of the control plane's Secrets.
    pub(crate) fn secret_label(&self, inputs: &Inputs, secret: &Key, key: &str) -> Option<String> {
        self.secret_labels.get(inputs, secret).ok()??.labels().get(key).cloned()
    }

    /// The way to a cluster for one pass. `None` if the apiserver has just said that there is no
    /// kubeconfig for it. A cluster that is known to be down fails at once, and wakes the reader
    /// when it is back.
    pub(crate) async fn open(
        &self,
        inputs: &Inputs,
        link: &mut Link,
        target: &Target,
    ) -> Result<Option<Remote>, Failure> {
        let connection = self.connect(inputs, target).await;
        let remote = connection.clone().ok().flatten().map(|it| Remote::new(it, inputs));
        link.0 = [remote.clone(), link.0[0].take().filter(|_| remote.is_some())];
        if let Some(connection) = connection? {
            connection.health.check(inputs).await?;
        }
        Ok(remote)
    }

    async fn connect(
        &self,
        inputs: &Inputs,
        target: &Target,
    ) -> Result<Option<Arc<Connection>>, Failure> {
        target.check(&self.allowed)?;
        let (secret, entry) = match target {
            Target::Local => return self.share(target, String::new(), || Ok(self.client.clone())),
            Target::Kyma(kyma) => (self.secret_of_kyma(inputs, kyma).await?, "config"),
            Target::Cluster(cluster) => (self.secret_of_cluster(inputs, cluster).await?, "value"),
        };
        let Some(secret) = secret else { return Ok(None) };
        let text = secret.data.as_ref().and_then(|data| data.get(entry));
        let client = || {
            let text = text.ok_or_else(|| format!("it has no key {entry}"))?;
            let interval =
                Duration::from_secs(1) / self.pace.k8s_skr_client_qps.map_or(50, u32::from);
            let burst = self.pace.k8s_skr_client_burst.map_or(100, u32::from);
            let config = kubeconfig::read(&text.0)?;
            let user = config.auth_info.clone();
            let client = client_for(config, interval, burst).map_err(|error| cause(&error))?;
            Ok(discreet::client(client, &user))
        };
        self.share(target, fingerprint(&json!(text)), || {
            client().map_err(|problem: String| {
                let key = Key::of(&secret.metadata);
                unusable("InvalidKubeconfig", format!("the kubeconfig in Secret {key}: {problem}"))
            })
        })
    }

    fn share(
        &self,
        target: &Target,
        digest: String,
        client: impl FnOnce() -> Result<Client, Failure>,
    ) -> Result<Option<Arc<Connection>>, Failure> {
        let mut connections = self.connections.lock();
        let known = connections.get(target).filter(|(known, _)| *known == digest);
        if let Some(connection) = known.and_then(|(_, connection)| connection.upgrade()) {
            return Ok(Some(connection));
        }
        let connection = Arc::new(Connection::new(client()?));
        connections.retain(|_, (_, connection)| connection.strong_count() > 0);
        connections.insert(target.clone(), (digest, Arc::downgrade(&connection)));
        Ok(Some(connection))
    }

    async fn secret_of_kyma(
        &self,
        inputs: &Inputs,
        kyma: &Key,
    ) -> Result<Option<Arc<Secret>>, Failure> {
        let selector = format!("{}={}", label::KYMA_NAME, kyma.name);
        let names = self.secret_labels.group(inputs, kyma);
        if names.len() > 1 {
            let message = format!("the Secrets {} all have the label {selector}", names.join(", "));
            return Err(unusable("InvalidKubeconfig", message));
        }
        if let Some(name) = names.first()
            && let Some(secret) = self.secrets.get(inputs, &Key::new(&kyma.namespace, name)).await?
        {
            return Ok(Some(secret));
        }
        // A missing Secret lets a deletion go without cleaning up, so no cache may vouch for it.
        let secrets = Api::<Secret>::namespaced(self.client.clone(), &kyma.namespace);
        let listed = secrets.list(&ListParams::default().labels(&selector).limit(1)).await;
        let listed = listed.map_err(|error| {
            Failure::transient("KubernetesUnavailable", cause(&error))
                .context("cannot list Secrets")
        })?;
        Ok(listed.items.into_iter().next().map(Arc::new))
    }

    async fn secret_of_cluster(
        &self,
        inputs: &Inputs,
        cluster: &Key,
    ) -> Result<Option<Arc<Secret>>, Failure> {
        let secrets = self.elsewhere.get(&cluster.namespace).unwrap_or(&self.secrets);
        let key = Key::new(&cluster.namespace, &format!("{}-kubeconfig", cluster.name));
        match secrets.get(inputs, &key).await? {
            None => secrets.get_once(inputs, &key).await,
            secret => Ok(secret),
        }
    }
}

/// Keeps us from looking at a cluster, and says nothing of what is in it.
fn unusable(reason: &'static str, message: impl AsRef<str>) -> Failure {
    Failure::permanent(reason, message).with_impact(Impact::Unseen)
}

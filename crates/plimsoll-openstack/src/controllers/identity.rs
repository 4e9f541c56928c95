//! From an `identityRef` to its Secret, directly or through an OpenStackClusterIdentity.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Namespace;
use kube::ResourceExt;
use kube::api::ObjectMeta;
use kube::core::SelectorExt;
use plimsoll_core::{Failure, Impact};
use plimsoll_kube::manager::parse_namespace;
use plimsoll_kube::{Cache, Inputs, Key, Runtime, SecretData, Secrets};

use super::on_demand::{Demand, OnDemand};
use super::{SECRET_FINALIZER, Shared};
use crate::api::{IdentityRef, IdentityType, OpenStackClusterIdentity};
use crate::client::reason::INVALID_CREDENTIALS;

pub(super) struct Identities {
    pub cache: Cache<OpenStackClusterIdentity>,
    namespaces: OnDemand<Namespace>,
    /// `--namespace`. An identity's Secret may lie outside it.
    scope: Option<String>,
    outside: Secrets,
    outside_demand: Demand,
}

pub(super) fn unusable(reason: &'static str, message: String) -> Failure {
    Failure::permanent(reason, message).with_impact(Impact::Unseen)
}

impl Identities {
    pub(super) fn new(runtime: &Runtime) -> Self {
        let mut everywhere = runtime.clone();
        let scope = everywhere.settings.namespace.take();
        Self {
            cache: Cache::new(&everywhere, None),
            namespaces: OnDemand::new(&everywhere),
            outside: Secrets::new(&everywhere, SECRET_FINALIZER),
            outside_demand: Demand::default(),
            scope,
        }
    }

    pub(super) async fn watch_on_demand(&self) -> Infallible {
        // Their other users are out of sight, so those Secrets are neither held nor released.
        let unknown = |_: &Inputs, _: &str| Err(Failure::transient("OutOfScope", "users unknown"));
        let outside = self.outside_demand.meet(|| self.outside.run(unknown));
        tokio::join!(self.namespaces.watch(), outside).0
    }

    fn is_in_scope(&self, secret: &Key) -> bool {
        self.scope.as_ref().is_none_or(|scope| *scope == secret.namespace)
    }

    /// The Secret of the identity called `name`, if objects in `namespace` may use it now.
    async fn secret_key(
        &self,
        inputs: &Inputs,
        name: &str,
        namespace: &str,
    ) -> Result<Key, Failure> {
        let fault = |reason, problem: &str| {
            unusable(reason, format!("OpenStackClusterIdentity {name} {problem}"))
        };
        let identity = self.cache.get(inputs, &Key::new("", name))?;
        let identity = identity.ok_or_else(|| fault(INVALID_CREDENTIALS, "does not exist"))?;
        if let Some(selector) = identity.spec.namespace_selector.clone() {
            let selector = crate::api::read_selector(selector).map_err(|error| {
                fault(INVALID_CREDENTIALS, &format!("has a broken namespaceSelector: {error}"))
            })?;
            let found = self.namespaces.filled().await?.get(inputs, &Key::new("", namespace))?;
            let found = found.ok_or_else(|| {
                Failure::transient(
                    "KubernetesUnavailable",
                    format!("namespace {namespace} is not listed yet"),
                )
            })?;
            if !selector.matches(found.labels()) {
                let problem =
                    format!("has a namespaceSelector that leaves out namespace {namespace}");
                return Err(fault("NamespaceNotAllowedByIdentity", &problem));
            }
        }
        let secret = &identity.spec.secret_ref;
        // It is the user's text, and goes into a URL.
        match parse_namespace(&secret.namespace) {
            Ok(home) if !home.is_empty() => Ok(Key::new(&home, &secret.name)),
            _ => Err(fault(INVALID_CREDENTIALS, "has no valid secretRef.namespace")),
        }
    }
}

impl Shared {
    /// The Secret that `user` may log in with.
    pub(super) async fn credentials(
        &self,
        inputs: &Inputs,
        user: &ObjectMeta,
        identity: &IdentityRef,
    ) -> Result<Arc<SecretData>, Failure> {
        let identities = &self.identities;
        let mut key = Key::beside(user, &identity.name);
        if identity.type_ == IdentityType::ClusterIdentity {
            key = identities.secret_key(inputs, &key.name, &key.namespace).await?;
        }
        let secrets = if identities.is_in_scope(&key) {
            &self.secrets
        } else {
            identities.outside_demand.raise();
            &identities.outside
        };
        let missing = || unusable(INVALID_CREDENTIALS, format!("Secret {key} does not exist"));
        secrets.get(inputs, &key).await?.ok_or_else(missing)
    }

    /// Keeps a Secret from going before its users.
    pub(super) async fn hold(&self, secret: &SecretData) -> Result<(), Failure> {
        match self.identities.is_in_scope(&secret.key()) {
            true => self.secrets.hold(secret).await,
            false => Ok(()),
        }
    }

    /// The names of the Secrets in `namespace` that any object logs in with.
    pub(super) fn secrets_in_use(
        &self,
        inputs: &Inputs,
        namespace: &str,
    ) -> Result<HashSet<String>, Failure> {
        let mut used = self.references(inputs, namespace, IdentityType::Secret)?;
        let mut identities = self.identities.cache.all(inputs, "")?;
        identities.retain(|it| it.spec.secret_ref.namespace == namespace);
        if identities.is_empty() {
            return Ok(used);
        }
        let users =
            [self.clusters.keys(inputs), self.servers.keys(inputs), self.pools.keys(inputs)];
        for home in users.into_iter().flatten().map(|it| it.namespace).collect::<HashSet<_>>() {
            let names = self.references(inputs, &home, IdentityType::ClusterIdentity)?;
            let in_use = identities.iter().filter(|it| names.contains(&it.name_any()));
            used.extend(in_use.map(|it| it.spec.secret_ref.name.clone()));
        }
        Ok(used)
    }

    fn references(
        &self,
        inputs: &Inputs,
        namespace: &str,
        kind: IdentityType,
    ) -> Result<HashSet<String>, Failure> {
        let clusters = self.clusters.all(inputs, namespace)?;
        let machines = self.machines.all(inputs, namespace)?;
        let servers = self.servers.all(inputs, namespace)?;
        let pools = self.pools.all(inputs, namespace)?;
        let all = (clusters.iter().map(|it| &it.spec.identity_ref))
            .chain(machines.iter().filter_map(|it| it.spec.identity_ref.as_ref()))
            .chain(servers.iter().map(|it| &it.spec.identity_ref))
            .chain(pools.iter().map(|it| &it.spec.identity_ref));
        Ok(all.filter(|it| it.type_ == kind).map(|it| it.name.clone()).collect())
    }
}

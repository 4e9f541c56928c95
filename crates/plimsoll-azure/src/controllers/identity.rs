//! From a cluster's `identityRef` to credentials, if its namespace may use them.

use std::collections::BTreeMap;
use std::sync::Arc;

use azure_core::credentials::{Secret, SecretBytes};
use kube::core::{Selector, SelectorExt};
use kube::{Resource, ResourceExt};
use plimsoll_client::invalid;
use plimsoll_client::text::decode;
use plimsoll_core::{Failure, Impact};
use plimsoll_kube::{Inputs, Key, SecretData};

use super::Shared;
use crate::api::{AllowedNamespaces, AzureCluster, AzureClusterIdentity, IdentityType, non_empty};
use crate::client::{Credentials, Proof};

const SECRET_KEY: &str = "clientSecret";

/// An identity that a cluster may use.
pub(super) struct Identity {
    pub object: Arc<AzureClusterIdentity>,
    pub secret: Option<Arc<SecretData>>,
    pub credentials: Credentials,
}

/// The identity that a cluster refers to.
pub(super) fn key_of(cluster: &AzureCluster) -> Option<Key> {
    let reference = cluster.spec.identity_ref.as_ref()?;
    let namespace = non_empty(&reference.namespace).or(cluster.meta().namespace.as_deref())?;
    Some(Key::new(namespace, &reference.name))
}

/// The Secret that an identity is proved with, if its type has one.
pub(super) fn secret_of(identity: &AzureClusterIdentity) -> Option<Key> {
    let (spec, secret) = (&identity.spec, &identity.spec.client_secret);
    let has_one = match spec.kind {
        IdentityType::ServicePrincipal | IdentityType::ManualServicePrincipal => true,
        IdentityType::ServicePrincipalCertificate => spec.cert_path.is_empty(),
        _ => false,
    };
    let namespace = non_empty(&secret.namespace).or(identity.meta().namespace.as_deref())?;
    has_one.then(|| Key::new(namespace, &secret.name))
}

impl Identity {
    /// Every use of an identity begins here, so none escapes `allowedNamespaces`.
    pub(super) async fn of(
        shared: &Shared,
        inputs: &Inputs,
        cluster: &AzureCluster,
    ) -> Result<Self, Failure> {
        let key =
            key_of(cluster).ok_or_else(|| invalid("the AzureCluster has no spec.identityRef"))?;
        let object = shared.identities.get(inputs, &key)?.ok_or_else(|| {
            match &shared.runtime.settings.namespace {
                Some(only) if *only != key.namespace => {
                    invalid(format!("AzureClusterIdentity {key} is outside --namespace"))
                }
                _ => invalid(format!("AzureClusterIdentity {key} does not exist")),
            }
        })?;
        let namespace = cluster.namespace().unwrap_or_default();
        let labels = || {
            Ok(shared
                .namespaces
                .get(inputs, &Key::new("", &namespace))?
                .map(|it| it.labels().clone()))
        };
        if !allows(object.spec.allowed_namespaces.as_ref(), &namespace, labels)? {
            let message = format!(
                "the allowedNamespaces of AzureClusterIdentity {key} do not include {namespace}"
            );
            return Err(Failure::permanent("NamespaceNotAllowedByIdentity", message)
                .with_impact(Impact::Unseen));
        }

        let secret = match secret_of(&object) {
            Some(secret) => {
                let missing = || {
                    invalid(format!("Secret {secret} of AzureClusterIdentity {key} does not exist"))
                };
                Some(shared.secrets.get(inputs, &secret).await?.ok_or_else(missing)?)
            }
            None => None,
        };
        let spec = &object.spec;
        let environment =
            match spec.user_assigned_identity_credentials_cloud_type.to_lowercase().as_str() {
                "public" => "AzurePublicCloud",
                "china" => "AzureChinaCloud",
                "usgovernment" => "AzureUSGovernmentCloud",
                _ => &cluster.spec.azure_environment,
            };
        let endpoints = shared.sessions.endpoints();
        let mut cloud = endpoints.cloud(&cluster.spec.azure_environment)?;
        cloud.authority = endpoints.cloud(environment)?.authority;
        let (tenant, client) = (spec.tenant_id.trim().into(), spec.client_id.trim().into());
        let credentials =
            Credentials { cloud, tenant, client, proof: proof(&object, secret.as_deref())? };
        Ok(Self { object, secret, credentials })
    }

    /// Says whose login failed.
    pub(super) fn blame(&self, failure: Failure) -> Failure {
        failure.context(format!("AzureClusterIdentity {}", Key::of(self.object.meta())))
    }
}

fn proof(identity: &AzureClusterIdentity, secret: Option<&SecretData>) -> Result<Proof, Failure> {
    let spec = &identity.spec;
    let Some(secret) = secret else {
        return Ok(match spec.kind {
            IdentityType::WorkloadIdentity => Proof::Workload,
            IdentityType::UserAssignedMsi => Proof::Managed,
            IdentityType::UserAssignedIdentityCredential => {
                Proof::CredentialsFile(spec.user_assigned_identity_credentials_path.as_str().into())
            }
            _ => Proof::CertificateFile(spec.cert_path.as_str().into()),
        });
    };
    let content = secret.get(SECRET_KEY).filter(|it| !it.trim_ascii().is_empty());
    let content = content.ok_or_else(|| {
        invalid(format!("Secret {} has no key {SECRET_KEY}, or it is empty", secret.key()))
    })?;
    Ok(match spec.kind {
        IdentityType::ServicePrincipalCertificate => Proof::Certificate(SecretBytes::new(content)),
        // `echo` and editors add a line ending, and no secret that Entra issues has one.
        _ => Proof::Secret(Secret::new(decode(content).trim().to_owned())),
    })
}

/// `labels` gives the namespace's, and is asked only if a selector needs them.
fn allows(
    allowed: Option<&AllowedNamespaces>,
    namespace: &str,
    labels: impl FnOnce() -> Result<Option<BTreeMap<String, String>>, Failure>,
) -> Result<bool, Failure> {
    let Some(allowed) = allowed else { return Ok(false) };
    if *allowed == AllowedNamespaces::default()
        || allowed.list.iter().flatten().any(|it| it == namespace)
    {
        return Ok(true);
    }
    match allowed
        .selector
        .clone()
        .and_then(|it| Selector::try_from(it).ok())
        .filter(|it| !it.selects_all())
    {
        Some(selector) => Ok(labels()?.is_some_and(|labels| selector.matches(&labels))),
        None => Ok(false),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_namespace_must_be_listed_or_selected() {
        let expression = |operator| json!({"selector": {"matchExpressions": [{"key": "team", "operator": operator}]}});
        for (allowed, expected) in [
            (json!(null), false),
            (json!({}), true),
            (json!({"list": []}), false),
            (json!({"list": ["a", "ours"]}), true),
            (json!({"list": ["a"]}), false),
            (json!({"selector": {}}), false),
            (json!({"list": ["a"], "selector": {"matchLabels": {"team": "blue"}}}), true),
            (json!({"selector": {"matchLabels": {"team": "red"}}}), false),
            (expression("Exists"), true),
            (expression("DoesNotExist"), false),
            (expression("Resembles"), false),
        ] {
            let parsed: Option<AllowedNamespaces> =
                serde_json::from_value(allowed.clone()).unwrap();
            let labels = || Ok(Some([("team".into(), "blue".into())].into()));
            assert_eq!(allows(parsed.as_ref(), "ours", labels), Ok(expected), "{allowed}");
        }
    }
}

//! The `<name>-azure-json` Secrets, from which nodes configure their cloud provider.

mod content;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{Patch, PatchParams, PostParams};
use kube::{Api, Resource, ResourceExt};
use plimsoll_client::Fingerprint;
use plimsoll_core::{Failure, Part};
use plimsoll_kube::{Context, Key, Reconciler};
use serde_json::json;

use self::content::Login;
use super::Shared;
use super::access::Access;
use crate::api::{AzureCluster, AzureMachineSpec, VmIdentity};
use crate::client::{Id, Proof, RECHECK, kind, reason};

/// Running nodes have their copy, so trouble here leaves a machine ready.
pub(super) const CLOUD_CONFIG: Part = Part::new("azure.json").optional();

const KEYS: [&str; 3] = ["azure.json", "control-plane-azure.json", "worker-node-azure.json"];

/// What is remembered of an object between passes.
#[derive(Default)]
pub(super) struct Memory {
    /// The content of a Secret that was found to be the user's own.
    theirs: Option<Fingerprint>,
    /// For a kind with no conditions: the problem that its last event told of.
    pub announced: Option<String>,
}

impl AsMut<Self> for Memory {
    fn as_mut(&mut self) -> &mut Self {
        self
    }
}

/// Keeps the Secret of the object in `cx`, for machines with this spec.
pub(super) async fn keep<R: Reconciler<Scratch: AsMut<Memory>>>(
    shared: &Shared,
    cx: &mut Context<R>,
    access: &Access,
    cluster: &AzureCluster,
    spec: &AzureMachineSpec,
) -> Result<(), Failure> {
    let key = Key::beside(cx.object.meta(), &format!("{}-azure-json", cx.object.name_any()));
    let stored = shared.secrets.get(&cx.inputs, &key).await?;
    let held = stored.as_ref().map(|secret| KEYS.map(|key| secret.get(key).unwrap_or_default()));
    let fingerprint = held.map(Fingerprint::of);
    if fingerprint.is_some() && fingerprint == cx.scratch.as_mut().theirs {
        return Ok(());
    }
    let login = login(access, spec).await;
    let has_pools = shared.pools.are_served;
    let (tenant, subscription) = (&access.identity.credentials.tenant, &access.subscription);
    let wanted =
        login.map(|login| content::of(&cluster.spec, tenant, subscription, &login, has_pools));
    let is_wanted =
        |held: &&[u8]| wanted.as_ref().ok() == serde_json::from_slice(held).ok().as_ref();
    if wanted.is_ok() && held.is_some_and(|held| held.iter().all(is_wanted)) {
        return Ok(());
    }

    // Only now are the labels needed, which the shared read leaves out.
    let api: Api<Secret> = Api::namespaced(shared.runtime.client.clone(), &key.namespace);
    let unwritten = |error: kube::Error| {
        // The apiserver's own words could quote the content.
        let cause = if let kube::Error::Api(status) = &error {
            status.reason.clone()
        } else {
            "no answer".into()
        };
        Failure::transient("KubernetesUnavailable", format!("cannot write Secret {key}: {cause}"))
    };
    let existing = match stored {
        Some(_) => api.get_metadata_opt(&key.name).await.map_err(unwritten)?,
        None => None,
    };
    if existing
        .as_ref()
        .is_some_and(|it| it.labels().get(cluster.cluster_name()).is_none_or(|it| it != "owned"))
    {
        cx.scratch.as_mut().theirs = fingerprint;
        return Ok(());
    }
    let content = ByteString(serde_json::to_vec_pretty(&wanted?)?);
    let data = KEYS.map(|key| (key.to_owned(), content.clone())).into();
    let version = existing.as_ref().and_then(ResourceExt::resource_version);
    let written = match existing {
        Some(existing) => {
            let secret = Secret { data: Some(data), ..Secret::default() };
            let patch = json!({"metadata": {"resourceVersion": existing.resource_version()}, "data": secret.data});
            api.patch(&key.name, &PatchParams::default(), &Patch::Merge(patch)).await
        }
        None => {
            let mut secret = Secret { data: Some(data), ..Secret::default() };
            secret.metadata.name = Some(key.name.clone());
            secret.labels_mut().insert(cluster.cluster_name().into(), "owned".into());
            // Blocking the owner's deletion would need a further right, and serves nothing.
            let owner = cx
                .object
                .controller_owner_ref(&())
                .map(|it| OwnerReference { block_owner_deletion: None, ..it });
            secret.owner_references_mut().extend(owner);
            api.create(&PostParams::default(), &secret).await
        }
    };
    match written {
        Err(error) if shared.secrets.lost_a_race(&error, &key, version.as_deref()).await => Ok(()),
        written => written.map(drop).map_err(unwritten),
    }
}

/// How the cloud provider on these machines proves itself.
async fn login(access: &Access, spec: &AzureMachineSpec) -> Result<Login, Failure> {
    let credentials = &access.identity.credentials;
    match spec.identity {
        VmIdentity::None => {
            let secret = if let Proof::Secret(secret) = &credentials.proof {
                Some(secret.clone())
            } else {
                None
            };
            Ok(Login::Cluster { client: credentials.client.clone(), secret })
        }
        VmIdentity::SystemAssigned => Ok(Login::Managed(None)),
        VmIdentity::UserAssigned => {
            let id = spec
                .user_assigned_identities
                .first()
                .and_then(|it| Id::parse(&kind::USER_IDENTITY, &it.provider_id));
            let message =
                "userAssignedIdentities[0].providerID is not the id of a managed identity";
            let id = id.ok_or_else(|| Failure::permanent(reason::INVALID_SPEC, message))?;
            let found = access.cloud.reader.look_for(&id).await?.ok_or_else(|| {
                let message =
                    format!("{} does not exist in resource group {}", id.label(), id.group_name());
                Failure::permanent("DependencyFailed", message).again_in(RECHECK)
            })?;
            Ok(Login::Managed(Some(found.text("/properties/clientId").into())))
        }
    }
}

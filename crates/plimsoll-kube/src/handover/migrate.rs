//! Moves stored objects into their CRD's storage version.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use super::{Installed, cannot, targets};
use crate::{Error, Operator};

/// Rewrites every object of `operator`'s kinds that may be stored in another version than its
/// CRD now names, and then records that none is. `report` gets a line for each such kind.
pub async fn migrate(
    client: &Client,
    operator: &Operator,
    report: &mut impl FnMut(String),
) -> Result<(), Error> {
    for Installed { crd, resource } in Installed::all(client, operator).await? {
        let stored = crd.status.iter().flat_map(|status| status.stored_versions.iter().flatten());
        if stored.into_iter().all(|version| *version == resource.version) {
            continue;
        }
        let objects = targets(client, &resource, None, |_| true).await?;
        for object in &objects {
            // An empty patch is written only if the object's encoding would change.
            let (params, nothing) = (PatchParams::default(), Patch::Merge(json!({})));
            match object.api.patch_metadata(&object.name, &params, &nothing).await {
                Err(kube::Error::Api(status)) if status.is_not_found() => {}
                result => drop(result.map_err(cannot(format!("rewrite {}", object.title)))?),
            }
        }
        // The version makes this fail if the storage version has changed meanwhile.
        let done = Patch::Merge(json!({
            "metadata": {"resourceVersion": crd.resource_version()},
            "status": {"storedVersions": [resource.version]},
        }));
        let (crds, name) = (Api::<CustomResourceDefinition>::all(client.clone()), crd.name_any());
        let recorded = crds.patch_status(&name, &PatchParams::default(), &done).await;
        recorded.map_err(cannot(format!("update the CRD {name}")))?;
        report(format!("{}: {} now stored as {}", resource.kind, objects.len(), resource.version));
    }
    Ok(())
}

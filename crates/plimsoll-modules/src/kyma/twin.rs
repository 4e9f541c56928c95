//! A Kyma's twin in its runtime: where users choose modules, and read how those are doing.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::api::DynamicObject;
use kube::{Resource, ResourceExt};
use plimsoll_core::{Failure, Impact, Outcome, Wait};
use plimsoll_kube::{Inputs, Key};
use serde::Deserialize;
use serde_json::{Value, json};

use super::manifests::replacing;
use super::supply::{awaiting_crd, id_of, lingering};
use super::{Kymas, dialect};
use crate::api::names::field_manager::{KYMA_SYNC, LIFECYCLE_MANAGER};
use crate::api::names::{annotation, annotation_of, finalizer, label, label_of};
use crate::api::{Id, Kyma, KymaSpec, Manifest, Module, ModuleStatus, State};
use crate::runtime::Remote;

const NAME: &str = "default";
const MOST_MODULES: usize = 200;
const LONGEST_NAME: usize = 253;
const COPIED_LABELS: [&str; 3] = [
    "kyma-project.io/runtime-id",
    "kyma-project.io/global-account-id",
    "kyma-project.io/subaccount-id",
];

pub(super) struct Twin<'a> {
    remote: &'a Remote,
    id: Id,
    object: Arc<DynamicObject>,
}

impl<'a> Twin<'a> {
    /// The reason of finding that another Kyma has this runtime.
    pub(super) const TAKEN: &'static str = "RuntimeTaken";

    pub(super) async fn find(
        kymas: &Kymas,
        remote: &'a Remote,
        inputs: &Inputs,
        kyma: &Kyma,
    ) -> Result<Option<Self>, Failure> {
        let id = id_of::<Kyma>(&kymas.options.sync_namespace, NAME);
        let Some(object) = remote.follow(&id).await? else { return Ok(None) };
        // Two Kymas with one runtime would overwrite each other for ever.
        let owner = annotation_of(&object.metadata, annotation::OWNED_BY);
        let owner =
            owner.and_then(|it| it.split_once('/')).map(|(place, name)| Key::new(place, name));
        if let Some(owner) = owner.filter(|owner| *owner != Key::of(&kyma.metadata))
            && kymas.fleet.kymas.get(inputs, &owner)?.is_some()
        {
            let message = format!("its {id} is annotated as another Kyma's");
            return Err(Failure::permanent(Self::TAKEN, message).with_impact(Impact::Unseen));
        }
        Ok(Some(Self { remote, id, object }))
    }

    pub(super) async fn find_or_create(
        kymas: &Kymas,
        remote: &'a Remote,
        inputs: &Inputs,
        kyma: &Kyma,
        installed: &BTreeMap<String, Arc<Manifest>>,
    ) -> Result<Self, Outcome> {
        if let Some(twin) = Self::find(kymas, remote, inputs, kyma).await? {
            return Ok(twin);
        }
        let id = id_of::<Kyma>(&kymas.options.sync_namespace, NAME);
        let mut object = json!({
            "apiVersion": Kyma::api_version(&()),
            "kind": id.kind,
            "metadata": marks(kyma),
            "spec": first_spec(kyma, installed),
        });
        object["metadata"]["name"] = json!(id.name);
        object["metadata"]["namespace"] = json!(id.namespace);
        let object = remote.create(KYMA_SYNC, &object).await.map_err(awaiting_crd)?;
        Ok(Self { remote, id, object })
    }

    /// What the runtime's users ask for.
    pub(super) fn spec(&self) -> Result<KymaSpec, Failure> {
        let problem = match KymaSpec::deserialize(&self.object.data["spec"]) {
            Ok(spec) if spec.modules.iter().any(|module| module.name.len() > LONGEST_NAME) => {
                format!("a module's name is longer than {LONGEST_NAME} bytes")
            }
            Ok(spec) if spec.modules.len() <= MOST_MODULES => return Ok(spec),
            Ok(_) => format!("it lists more than the limit of {MOST_MODULES} modules"),
            Err(error) => error.to_string(),
        };
        let message = format!("the spec of its {} cannot be used: {problem}", self.id);
        Err(Failure::permanent("InvalidSpec", message).with_impact(Impact::Unseen))
    }

    /// Gives it the Kyma's marks and status, unless it has them.
    pub(super) async fn update(&self, kyma: &Kyma) -> Result<(), Failure> {
        let (marks, present) = (marks(kyma), json!(self.object.metadata));
        let is_marked = ["labels", "annotations"].into_iter().all(|field| {
            let mut wanted = marks[field].as_object().into_iter().flatten();
            wanted.all(|(key, value)| present[field][key] == *value)
        });
        if !is_marked {
            self.remote.patch(KYMA_SYNC, &self.id, None, &json!({"metadata": marks})).await?;
        }
        let Some(status) = &kyma.status else { return Ok(()) };
        let old = &self.object.data["status"];
        let new = json!(dialect::for_runtime(status, &self.id.namespace));
        if *old != new {
            let patch = json!({"status": replacing(old, &new)});
            self.remote.patch(LIFECYCLE_MANAGER, &self.id, Some("status"), &patch).await?;
        }
        Ok(())
    }

    pub(super) async fn delete(&self) -> Result<(), Outcome> {
        let Some(left) = self.remote.delete(&self.id, &self.object).await? else { return Ok(()) };
        // Older releases of the predecessor put their finalizer on it.
        let others = left.finalizers().iter().filter(|it| *it != finalizer::KYMA);
        let others: Vec<_> = others.collect();
        if others.len() == left.finalizers().len() {
            return Err(lingering(&self.id, &left).into());
        }
        let metadata = json!({"finalizers": others, "resourceVersion": left.resource_version()});
        self.remote.patch(KYMA_SYNC, &self.id, None, &json!({"metadata": metadata})).await?;
        Err(Wait::polled("WaitingForDeletion", format!("waiting for {} to go", self.id)).into())
    }
}

fn marks(kyma: &Kyma) -> Value {
    let mut labels = json!({label::WATCHED_BY: label::KYMA, label::MANAGED_BY: label::KYMA});
    for key in COPIED_LABELS {
        if let Some(value) = label_of(&kyma.metadata, key) {
            labels[key] = value.into();
        }
    }
    let owner = Key::of(&kyma.metadata).to_string();
    json!({"labels": labels, "annotations": {annotation::OWNED_BY: owner}})
}

/// The control plane's spec and all that is installed, so that deleting the twin by mistake
/// uninstalls nothing.
pub(super) fn first_spec(kyma: &Kyma, installed: &BTreeMap<String, Arc<Manifest>>) -> KymaSpec {
    let (mut spec, status) = (kyma.spec.clone(), kyma.status.clone().unwrap_or_default());
    spec.channel = status.active_channel.unwrap_or(spec.channel);
    for ModuleStatus { name, channel, state, .. } in status.modules {
        let live = installed.get(&name).filter(|it| it.metadata.deletion_timestamp.is_none());
        if live.is_none() && state != State::Unmanaged {
            continue;
        }
        spec.modules.retain(|module| module.name != name);
        spec.modules.push(Module {
            name,
            channel: channel.filter(|channel| *channel != spec.channel),
            custom_resource_policy: live
                .map(|it| it.spec.custom_resource_policy)
                .unwrap_or_default(),
            managed: live.is_some(),
            controller: None,
            remote_module_template_ref: None,
        });
    }
    spec
}

//! The Manifest that a release calls for, under the names and labels that fleets already have.

use std::collections::BTreeMap;

use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use serde_json::{Map, Value, json};

use super::resolve::Release;
use crate::api::names::{annotation, label, label_of};
use crate::api::{CustomResourcePolicy, Install, Kyma, Manifest, ManifestSpec};
use crate::registry::Descriptor;

/// Short enough to be a label's value.
const LONGEST_NAME: usize = 62;

/// 32-bit FNV-1.
pub(super) fn hash(text: &str) -> u32 {
    text.bytes().fold(0x811c_9dc5, |hash, byte| hash.wrapping_mul(0x0100_0193) ^ u32::from(byte))
}

pub(super) fn name(kyma: &str, Release { component, module, .. }: &Release) -> String {
    let short = component.rsplit('/').next().unwrap_or_default();
    let name = format!("{kyma}-{short}-{}", hash(&format!("{component}{module}")));
    name.chars().take(LONGEST_NAME).collect::<String>().trim_end_matches(['-', '.']).into()
}

/// What a Kyma wants of one module.
pub(super) struct Order<'a> {
    pub kyma: &'a Kyma,
    pub release: &'a Release,
    pub policy: CustomResourcePolicy,
    /// Where a default resource that names no namespace goes.
    pub sync_namespace: &'a str,
}

impl Order<'_> {
    /// The Manifest as it should be. Without a `descriptor` the layer stays as it is in `live`.
    pub(super) fn manifest(
        &self,
        live: Option<&Manifest>,
        descriptor: Option<&Descriptor>,
    ) -> Manifest {
        let Release { version, template, .. } = self.release;
        let name =
            live.map_or_else(|| name(&self.kyma.name_any(), self.release), Manifest::name_any);
        // Older lifecycle-managers wrote none. Naming one changes which pods are told of the pull
        // secret, and so restarts them.
        let lacks_manager = live.is_some_and(|it| {
            it.spec.manager.is_none() && it.spec.version.as_ref() == Some(version)
        });
        let mut spec = ManifestSpec {
            version: Some(version.clone()),
            custom_resource_policy: self.policy,
            manager: template.spec.manager.clone().filter(|_| !lacks_manager),
            resource: template.spec.data.clone().map(|data| self.default_resource(data, &name)),
            ..live.map(|live| live.spec.clone()).unwrap_or_default()
        };
        if let Some(Descriptor { layer, images }) = descriptor {
            let source = json!({
                "repo": layer.repo, "name": layer.name, "ref": layer.digest, "type": layer.kind,
            });
            spec.install = Install { name: "raw-manifest".into(), source };
            // Other images restart the module's pods, which only an upgrade may do.
            if live.is_none_or(|live| live.spec.version != spec.version) {
                spec.localized_images.clone_from(images);
            }
        }
        Manifest { metadata: self.metadata(name), spec, status: None }
    }

    fn default_resource(&self, mut data: Value, manifest: &str) -> Value {
        let object = data.as_object_mut().map(|it| it.entry("metadata").or_insert(json!({})));
        if let Some(Value::Object(metadata)) = object {
            for (field, default) in [("name", manifest), ("namespace", self.sync_namespace)] {
                if metadata.get(field).and_then(Value::as_str).is_none_or(str::is_empty) {
                    metadata.insert(field.into(), default.into());
                }
            }
        }
        data
    }

    fn metadata(&self, name: String) -> ObjectMeta {
        let Release { module, component, channel, template, .. } = self.release;
        let mut labels = BTreeMap::from([
            (label::KYMA_NAME.to_owned(), self.kyma.name_any()),
            (label::MODULE_NAME.into(), module.clone()),
            (label::MANAGED_BY.into(), label::LIFECYCLE_MANAGER.into()),
        ]);
        match channel {
            Some(channel) => labels.insert(label::CHANNEL.into(), channel.clone()),
            None => labels.insert(label::MANDATORY_MODULE.into(), "true".into()),
        };
        let controller = label_of(&template.metadata, label::CONTROLLER_NAME);
        labels.extend(controller.map(|it| (label::CONTROLLER_NAME.into(), it.into())));
        let annotations = [annotation::FQDN, annotation::OCM_COMPONENT_NAME];
        let mut owner = self.kyma.controller_owner_ref(&());
        owner.iter_mut().for_each(|owner| owner.block_owner_deletion = Some(true));
        ObjectMeta {
            name: Some(name),
            namespace: self.kyma.namespace(),
            labels: Some(labels),
            annotations: Some(annotations.map(|key| (key.into(), component.clone())).into()),
            owner_references: owner.map(|owner| vec![owner]),
            ..ObjectMeta::default()
        }
    }
}

/// The merge patch that makes `live` as wanted, unless it is so in all that has an effect.
pub(super) fn patch(live: &Manifest, wanted: &Manifest) -> Option<Value> {
    let roles = [label::CHANNEL, label::MANDATORY_MODULE];
    let same = |key: &&str| label_of(&live.metadata, key) == label_of(&wanted.metadata, key);
    let (old, new) = (without_nulls(json!(live.spec)), without_nulls(json!(wanted.spec)));
    if old == new && roles.iter().all(same) {
        return None;
    }
    let mut labels = json!(wanted.labels());
    for key in roles {
        labels[key] = json!(label_of(&wanted.metadata, key));
    }
    let metadata = json!({"labels": labels, "annotations": wanted.annotations()});
    Some(json!({"metadata": metadata, "spec": replacing(&old, &new)}))
}

/// A merge patch cannot store a null, which would otherwise look like a change for ever.
fn without_nulls(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        Value::Object(fields) => {
            let set = fields.into_iter().filter(|(_, value)| !value.is_null());
            set.map(|(key, value)| (key, without_nulls(value))).collect()
        }
        other => other,
    }
}

/// A merge patch that gives `new`, and leaves nothing of `old`.
pub(super) fn replacing(old: &Value, new: &Value) -> Value {
    let (Value::Object(old), Value::Object(new)) = (old, new) else { return new.clone() };
    let mut patch: Map<_, _> = old.keys().map(|key| (key.clone(), Value::Null)).collect();
    for (key, value) in new {
        patch.insert(key.clone(), replacing(old.get(key).unwrap_or(&Value::Null), value));
    }
    Value::Object(patch)
}

//! From a layer's objects to those that are applied. Pure.
//!
//! Pod templates must come out exactly as the lifecycle-manager renders them, or taking over a
//! fleet would restart its pods.

use std::collections::HashSet;

use plimsoll_core::Failure;
use serde_json::{Value, json};

use super::images::Image;
use super::{order, signature};
use crate::api::names::annotation;
use crate::api::{Id, Manager, Manifest};
use crate::runtime::{map, member};

/// Keeps the inventory well below the size that etcd allows an object.
const MOST_OBJECTS: usize = 3000;
const PULL_SECRET_VARIABLE: &str = "SKR_IMG_PULL_SECRET";
const DISCLAIMER: &str = "A Kyma module manages this object, and undoes changes to it.";

pub(super) fn render(
    layer: &[Value],
    manifest: &Manifest,
    pull_secret: Option<&str>,
) -> Result<Vec<Value>, Failure> {
    if layer.len() > MOST_OBJECTS {
        let message = format!("the layer holds more than the limit of {MOST_OBJECTS} objects");
        return Err(Failure::permanent("LayerTooLarge", message));
    }
    let parse = |text| {
        let invalid = || format!("spec.localizedImages: {text:?} is not an image reference");
        Image::parse(text).ok_or_else(|| Failure::permanent("InvalidSpec", invalid()))
    };
    let images = manifest.spec.localized_images.iter().map(String::as_str).map(parse);
    let images = images.collect::<Result<Vec<_>, _>>()?;

    let mut objects = layer.to_vec();
    for object in &mut objects {
        let id = Id::of(object);
        mark(object, manifest);
        let pod = object.pointer_mut("/spec/template/spec");
        let Some(pod) = pod.filter(|_| matches!(&*id.kind, "Deployment" | "StatefulSet")) else {
            continue;
        };
        localize(pod, &images);
        if let Some(secret) = pull_secret {
            let is_manager = manifest.spec.manager.as_ref().is_none_or(|it| manager_id(it) == id);
            add_pull_secret(pod, secret, is_manager).map_err(|failure| failure.context(&id))?;
        }
    }
    Ok(objects)
}

pub(super) fn manager_id(manager: &Manager) -> Id {
    let Manager { group, version, kind, namespace, name } = manager.clone();
    Id { group, version, kind, namespace: namespace.unwrap_or_default(), name }
}

fn mark(object: &mut Value, manifest: &Manifest) {
    let meta = member(object, "metadata");
    let labels = map(member(meta, "labels"));
    labels.insert("app.kubernetes.io/component".into(), json!(manifest.metadata.name));
    labels.insert("app.kubernetes.io/part-of".into(), "Kyma".into());
    let annotations = map(member(meta, "annotations"));
    annotations.insert(annotation::OWNED_BY.into(), signature(manifest).into());
    annotations.insert(annotation::DISCLAIMER.into(), DISCLAIMER.into());
}

fn items<'a>(parent: &'a mut Value, list: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    parent.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten()
}

fn localize(pod: &mut Value, images: &[Image<'_>]) {
    let replace = |field: Option<&mut Value>| {
        let field = field?;
        let name = Image::parse(field.as_str()?)?.name;
        *field = images.iter().find(|image| image.name == name)?.to_string().into();
        Some(())
    };
    for list in ["containers", "initContainers"] {
        for container in items(pod, list) {
            replace(container.get_mut("image"));
            for variable in items(container, "env") {
                replace(variable.get_mut("value"));
            }
        }
    }
}

fn add_pull_secret(pod: &mut Value, secret: &str, is_manager: bool) -> Result<(), Failure> {
    append(member(pod, "imagePullSecrets"), json!({"name": secret}));
    for container in items(pod, "containers").filter(|_| is_manager) {
        if !append(member(container, "env"), json!({"name": PULL_SECRET_VARIABLE, "value": secret}))
        {
            let message =
                format!("it sets {PULL_SECRET_VARIABLE} itself, as --skr-image-pull-secret would");
            return Err(Failure::permanent("InvalidLayer", message));
        }
    }
    Ok(())
}

/// Adds an item to a list unless one has its name, and says whether it did.
fn append(list: &mut Value, item: Value) -> bool {
    let mut items = list.as_array_mut().map(std::mem::take).unwrap_or_default();
    let is_new = items.iter().all(|other| other["name"] != item["name"]);
    items.extend(is_new.then_some(item));
    *list = items.into();
    is_new
}

/// The kinds that the module's own CRDs define, each with whether it has namespaces.
pub(super) fn defined_kinds(objects: &[Value]) -> Vec<(Id, bool)> {
    let definitions = objects.iter().filter(|object| order::is_definition(&Id::of(object)));
    definitions.map(|crd| (defined_kind(crd), crd["spec"]["scope"] != "Cluster")).collect()
}

/// The kind that a CRD defines, in the version that it stores.
pub(super) fn defined_kind(crd: &Value) -> Id {
    let spec = &crd["spec"];
    let stored = spec["versions"].as_array().into_iter().flatten().find(|it| it["storage"] == true);
    let [group, version, kind] =
        [&spec["group"], &stored.unwrap_or(&Value::Null)["name"], &spec["names"]["kind"]]
            .map(|text| text.as_str().unwrap_or_default().to_owned());
    Id { group, version, kind, ..Id::default() }
}

/// Gives each object the namespace that its kind calls for, and keeps the first of any duplicates.
/// An object of an unknown kind is left as it is.
pub(super) fn place(
    objects: Vec<Value>,
    is_namespaced: impl Fn(&Id) -> Option<bool>,
) -> Vec<(Id, Value)> {
    let mut seen = HashSet::new();
    let mut placed = Vec::new();
    for mut object in objects {
        let id = Id::of(&object);
        let id = is_namespaced(&id).map_or_else(|| id.clone(), |namespaced| id.scoped(namespaced));
        let meta = map(member(&mut object, "metadata"));
        match &*id.namespace {
            "" => meta.remove("namespace"),
            namespace => meta.insert("namespace".into(), namespace.into()),
        };
        if seen.insert(id.identity().map(String::from)) {
            placed.push((id, object));
        }
    }
    placed
}

#[cfg(test)]
mod tests;

//! Server-side apply, of only what differs. What was last applied and who owns which field are both
//! in an object's metadata, so even a new process can tell without writing.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::api::{DynamicObject, Patch, PatchParams};
use plimsoll_core::Failure;
use plimsoll_kube::{fingerprint, owns_all};
use serde_json::{Map, Value};

use super::Remote;
use crate::api::Id;
use crate::api::names::{annotation, annotation_of, label};

/// What the apiserver sets. A file that was exported from a cluster has them.
const ASSIGNED: [&str; 7] = [
    "creationTimestamp",
    "deletionTimestamp",
    "generation",
    "managedFields",
    "resourceVersion",
    "selfLink",
    "uid",
];

/// An object that is ready to be applied.
pub(crate) struct Wanted {
    pub id: Id,
    manager: &'static str,
    object: Value,
    fingerprint: String,
}

impl Wanted {
    /// The object gets our label, by which it is watched.
    pub(crate) fn new(manager: &'static str, mut object: Value) -> Self {
        let id = Id::of(&object);
        if let Value::Object(fields) = &mut object {
            fields.remove("status");
        }
        if id.is("", "Secret") {
            encode_string_data(&mut object);
        }
        let meta = member(&mut object, "metadata");
        map(meta).retain(|name, _| !ASSIGNED.contains(&name.as_str()));
        map(member(meta, "labels")).insert(label::MANAGED_BY.into(), label::KYMA.into());
        map(member(meta, "annotations")).retain(|key, _| !key.starts_with(annotation::APPLIED));
        let fingerprint = fingerprint(&object);
        let annotations = member(member(&mut object, "metadata"), "annotations");
        map(annotations).insert(applied_by(manager), fingerprint.as_str().into());
        Self { id, manager, object, fingerprint }
    }

    /// Whether this is what was last applied to `live`, whatever has become of it since.
    pub(crate) fn was_applied_to(&self, live: &DynamicObject) -> bool {
        annotation_of(&live.metadata, &applied_by(self.manager)) == Some(&self.fingerprint)
    }

    /// Whether applying it would change nothing.
    pub(crate) fn matches(&self, live: &DynamicObject) -> bool {
        let entries = live.metadata.managed_fields.iter().flatten();
        let mut owned = entries
            .filter(|entry| entry.manager.as_deref() == Some(self.manager))
            .filter_map(|entry| serde_json::from_str(entry.fields_v1.as_ref()?.0.as_str()?).ok());
        self.was_applied_to(live) && owned.any(|fields| owns_all(&fields, &self.object))
    }
}

impl Remote {
    /// Makes an object as `wanted`, and returns it as [`Remote::find`] does. One that already is
    /// costs no call. Fields that only others have set are kept.
    pub(crate) async fn apply(
        &self,
        manager: &'static str,
        wanted: Value,
    ) -> Result<Arc<DynamicObject>, Failure> {
        let wanted = Wanted::new(manager, wanted);
        match self.find(&wanted.id).await? {
            Some(live) if wanted.matches(&live) => Ok(live),
            _ => self.force(&wanted).await,
        }
    }

    /// A server-side apply that wins every conflict.
    pub(crate) async fn force(&self, wanted: &Wanted) -> Result<Arc<DynamicObject>, Failure> {
        let (params, patch) =
            (PatchParams::apply(wanted.manager).force(), Patch::Apply(&wanted.object));
        self.write("apply", &wanted.id, |served, id| {
            served.request(&id.namespace).patch(&id.name, &params, &patch)
        })
        .await
    }
}

/// Each field manager has an annotation of its own, since two may apply one object.
fn applied_by(manager: &str) -> String {
    format!("{}-{:.6}", annotation::APPLIED, fingerprint(&manager.into()))
}

/// The apiserver moves `stringData` into `data` but leaves its owner behind, which would hide drift.
fn encode_string_data(secret: &mut Value) {
    let plain = secret["stringData"].as_object();
    let encode = |(key, text): (&String, &Value)| {
        Some((key.clone(), BASE64_STANDARD.encode(text.as_str()?).into()))
    };
    let encoded: Option<Map<_, _>> = plain.and_then(|plain| plain.iter().map(encode).collect());
    if let Some(encoded) = encoded {
        map(secret).remove("stringData");
        map(member(secret, "data")).extend(encoded);
    }
}

/// The fields of `value`, which is made a map if it is anything else.
pub(crate) fn map(value: &mut Value) -> &mut Map<String, Value> {
    match value {
        Value::Object(fields) => fields,
        other => {
            *other = Map::new().into();
            map(other)
        }
    }
}

/// Like indexing, which would panic on a layer that has a list where a map belongs.
pub(crate) fn member<'a>(value: &'a mut Value, name: &str) -> &'a mut Value {
    map(value).entry(name).or_insert(Value::Null)
}

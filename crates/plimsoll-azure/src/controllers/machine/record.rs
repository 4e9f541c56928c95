//! What is remembered in a machine's annotations, which unlike its status survive a move.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use kube::ResourceExt;
use plimsoll_client::Fingerprint;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::api::{AzureMachine, Tags, VmExtension};
use crate::controllers::dialect::BLOCK_MOVE;

/// CAPZ's own, so that the tags which it set can be removed.
const TAGS: &str = "sigs.k8s.io/cluster-api-provider-azure-last-applied-tags-vm";
const EXTENSIONS: &str = "plimsoll.infrastructure.cluster.x-k8s.io/extensions";
const AVAILABILITY_SET: &str = "plimsoll.infrastructure.cluster.x-k8s.io/availability-set";
const PRINCIPAL: &str = "plimsoll.infrastructure.cluster.x-k8s.io/principal";

pub(super) struct Record {
    /// Every tag that we may have set on the VM.
    pub tags: Tags,
    /// Every extension of the spec that we may have installed.
    pub extensions: BTreeMap<String, Edition>,
    /// These two are what a deletion needs to know of a VM that has gone.
    pub availability_set: Option<String>,
    pub principal: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Edition {
    /// How often it has been edited.
    pub revision: u64,
    digest: String,
}

pub(in crate::controllers) fn decoded<T: DeserializeOwned + Default>(text: Option<String>) -> T {
    text.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default()
}

impl Record {
    pub(super) fn of(machine: &AzureMachine) -> Self {
        let get = |key: &str| machine.annotations().get(key).cloned();
        Self {
            tags: decoded(get(TAGS)),
            extensions: decoded(get(EXTENSIONS)),
            availability_set: get(AVAILABILITY_SET),
            principal: get(PRINCIPAL),
        }
    }

    /// Adds what is about to be set.
    pub(super) fn widen(&mut self, tags: Tags, extensions: &[VmExtension]) {
        self.tags.extend(tags);
        for extension in extensions {
            let digest = STANDARD_NO_PAD.encode(Fingerprint::of([json!(extension).to_string()]));
            let edition = self.extensions.entry(extension.name.clone()).or_default();
            let is_edited = !edition.digest.is_empty() && edition.digest != digest;
            *edition =
                Edition { revision: edition.revision.saturating_add(is_edited.into()), digest };
        }
    }

    /// Forgets what has left the spec, once it has left Azure too.
    pub(super) fn narrow(&mut self, tags: Tags, extensions: &[VmExtension]) {
        self.tags = tags;
        self.extensions.retain(|name, _| extensions.iter().any(|it| it.name == *name));
    }

    pub(super) fn annotations(&self) -> [(&'static str, Option<String>); 5] {
        [
            (TAGS, Some(json!(self.tags).to_string())),
            (EXTENSIONS, (!self.extensions.is_empty()).then(|| json!(self.extensions).to_string())),
            (AVAILABILITY_SET, self.availability_set.clone()),
            (PRINCIPAL, self.principal.clone()),
            (BLOCK_MOVE, None),
        ]
    }
}

//! The scale set as a node of the graph.
//!
//! Its capacity is only ever raised: if it were lowered, Azure would choose which instances go.

use std::collections::BTreeSet;

use plimsoll_core::Failure;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::body::take;
use super::model::{MODEL_TAG, sha_256};
use super::{Blueprint, Pool};
use crate::api::Tags as UserTags;
use crate::cloud::{Found, Node, Tags};
use crate::resources::machine::vanished;

/// CAPZ's digest of the bootstrap data, which Azure never shows.
const DATA_TAG: &str = "capz-custom-data-hash";
/// The extensions that CAPZ once added unasked.
const CAPZS: [&str; 2] = ["capz.linux.bootstrapping", "capz.windows.bootstrapping"];
const PROFILE: &str = "/properties/virtualMachineProfile";
const EXTENSIONS: &str = "/properties/virtualMachineProfile/extensionProfile/extensions";
const INTERFACES: &str =
    "/properties/virtualMachineProfile/networkProfile/networkInterfaceConfigurations";

/// What a new model replaces whole. The interfaces stay, as the cloud provider adds to them.
const MODEL: [&str; 9] = [
    "/plan",
    "/sku/name",
    "/properties/additionalCapabilities",
    "/properties/virtualMachineProfile/storageProfile",
    "/properties/virtualMachineProfile/osProfile/linuxConfiguration",
    "/properties/virtualMachineProfile/securityProfile",
    "/properties/virtualMachineProfile/diagnosticsProfile",
    "/properties/virtualMachineProfile/billingProfile",
    "/properties/virtualMachineProfile/scheduledEventsProfile",
];

pub(crate) fn capacity(set: &Value) -> usize {
    set["sku"]["capacity"].as_u64().and_then(|it| it.try_into().ok()).unwrap_or_default()
}

/// The extensions and identities that we may have put on a set, in lower case. Others are kept.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Added(pub BTreeSet<String>);

/// A write that a pass has prepared. Whatever it changes, it also brings the bootstrap data up to date.
pub(crate) struct Update {
    pub blueprint: Blueprint,
    /// `None` leaves it to whoever else is changing it.
    pub capacity: Option<usize>,
    /// The digest of the blueprint's model, if the set is to be given that.
    pub model: Option<String>,
    pub added: Added,
    /// The set that it was decided on, and that alone it may change. `None` creates one.
    pub seen: Option<Found>,
}

impl Blueprint {
    fn data(&self) -> &Value {
        &self.0["properties"]["virtualMachineProfile"]["osProfile"]["customData"]
    }

    fn data_digest(&self) -> String {
        sha_256(self.data().as_str().unwrap_or_default())
    }
}

impl Pool<'_> {
    /// The user's tags, which cannot be those that tell what the set was made from.
    pub(crate) fn additional_tags(&self) -> UserTags {
        let mut tags = self.site.additional_tags();
        tags.retain(|name, _| {
            ![MODEL_TAG, DATA_TAG].iter().any(|it| it.eq_ignore_ascii_case(name))
        });
        tags
    }

    pub(crate) fn added(&self) -> Added {
        let extensions = self.extensions(false).into_iter().map(|it| it.name.to_lowercase());
        Added(extensions.chain(self.site.user_identities().map(|id| id.key().into())).collect())
    }

    /// Whether new instances of `set` get this bootstrap data, which is in base64.
    pub(crate) fn has_data(set: &Found, encoded: &str) -> bool {
        set.tag(DATA_TAG) == Some(&sha_256(encoded))
    }

    /// `earlier_tags` names all that we may have set.
    pub(crate) fn scale_set<'s>(
        &'s self,
        update: Option<&'s Update>,
        earlier_tags: &[String],
    ) -> Node<'s> {
        let tags = Tags::of(&self.site.owner)
            .named(self.id().name())
            .role("node")
            .initially(update.into_iter().flat_map(Update::tags))
            .keeping(&self.additional_tags(), earlier_tags);
        let create = move || {
            let update =
                update.filter(|it| it.seen.is_none()).ok_or_else(|| vanished(self.id()))?;
            let mut body = update.blueprint.0.clone();
            body["sku"]["capacity"] = update.capacity.into();
            Ok(body)
        };
        let change = move |set: &mut Value| -> Result<(), Failure> {
            update.into_iter().for_each(|update| update.apply(set));
            Ok(())
        };
        Node::wanted(self.id().clone(), create)
            .tagged(tags)
            .ours_if(|it| self.site.owns(it))
            .updating(change)
    }
}

/// Sets a field whose parent exists, or removes it.
fn place(object: &mut Value, pointer: &str, value: Option<Value>) {
    let (parent, field) = pointer.rsplit_once('/').unwrap_or_default();
    if let Some(fields) = object.pointer_mut(parent).and_then(Value::as_object_mut) {
        match value {
            Some(value) => fields.insert(field.into(), value),
            None => fields.remove(field),
        };
    }
}

fn list(object: &Value, pointer: &str) -> Vec<Value> {
    object.pointer(pointer).and_then(Value::as_array).cloned().unwrap_or_default()
}

fn name_of(extension: &Value) -> String {
    extension["name"].as_str().unwrap_or_default().to_lowercase()
}

impl Update {
    fn tags(&self) -> impl Iterator<Item = (String, String)> {
        let model = self.model.clone().map(|digest| (MODEL_TAG.to_owned(), digest));
        model.into_iter().chain([(DATA_TAG.to_owned(), self.blueprint.data_digest())])
    }

    pub(super) fn apply(&self, set: &mut Value) {
        // Any other version has been changed since, by this update or by someone else.
        if self.seen.as_deref() != Some(&*set) {
            return;
        }
        // A PUT keeps the sections that it leaves out, but refuses a `sku` without a capacity.
        match self.capacity {
            Some(wanted) => place(set, "/sku/capacity", Some(wanted.max(capacity(set)).into())),
            None => place(set, "/sku", None),
        }
        place(set, &format!("{PROFILE}/osProfile/customData"), Some(self.blueprint.data().clone()));
        let mut tags = take(set, "tags").as_object().cloned().unwrap_or_default();
        tags.extend(self.tags().map(|(name, value)| (name, value.into())));
        place(set, "/tags", Some(tags.into()));
        match self.model {
            Some(_) => self.remodel(set),
            // No read shows their protected settings, so the copy lacks those.
            None => place(set, &format!("{PROFILE}/extensionProfile"), None),
        }
    }

    fn remodel(&self, set: &mut Value) {
        let wanted = &self.blueprint.0;
        for pointer in MODEL {
            place(set, pointer, wanted.pointer(pointer).cloned());
        }
        if may_spread(set, &list(wanted, "/zones")) {
            place(set, "/zones", wanted.get("zones").cloned());
        }

        let mut extensions = list(set, EXTENSIONS);
        let is_ours = |name: String| self.added.0.contains(&name) || CAPZS.contains(&&*name);
        extensions.retain(|it| !is_ours(name_of(it)));
        extensions.extend(list(wanted, EXTENSIONS));
        place(set, &format!("{PROFILE}/extensionProfile"), Some(json!({"extensions": extensions})));

        let mut interfaces = list(set, INTERFACES);
        for (interface, wanted) in interfaces.iter_mut().zip(list(wanted, INTERFACES)) {
            const ACCELERATED: &str = "/properties/enableAcceleratedNetworking";
            place(interface, ACCELERATED, wanted.pointer(ACCELERATED).cloned());
        }
        place(set, INTERFACES, Some(interfaces.into()));

        const IDENTITIES: &str = "/identity/userAssignedIdentities";
        if let Some(ours) = wanted.pointer(IDENTITIES).and_then(Value::as_object) {
            let mut all =
                set.pointer(IDENTITIES).and_then(Value::as_object).cloned().unwrap_or_default();
            all.retain(|id, _| !self.added.0.contains(&id.to_lowercase()));
            all.extend(ours.clone());
            place(set, IDENTITIES, Some(all.into()));
        }
    }
}

/// Whether a set can come to have these zones. It can gain zones once it has any, and lose none.
pub(crate) fn may_spread<Z>(set: &Value, zones: &[Z]) -> bool
where
    Value: PartialEq<Z>,
{
    let present = list(set, "/zones");
    present.is_empty() == zones.is_empty()
        && present.iter().all(|it| zones.iter().any(|zone| it == zone))
}

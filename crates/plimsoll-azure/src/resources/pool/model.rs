//! Telling one model of a pool's instances from another.
//!
//! Azure's own `latestModelApplied` will not do, as new bootstrap data alone turns it false.

use std::collections::BTreeSet;

use aws_lc_rs::digest::{SHA256, digest};
use plimsoll_core::Failure;
use serde_json::{Value, json};

use super::Pool;
use crate::api::{Image, InstanceTemplate, NetworkInterface};
use crate::cloud::{Found, Instance, covers};
use crate::resources::machine::{Boot, image};

/// On the scale set: the digest of the template that its model was made from.
pub(super) const MODEL_TAG: &str = "plimsoll_model";
const IMAGE: &str = "/properties/virtualMachineProfile/storageProfile/imageReference";

/// What new instances are to be like.
pub(crate) struct Model {
    pub image: Image,
    /// Of the rest of the template. It is taken from the spec and not from a request, so that no
    /// later release of ours replaces every node by spelling a request differently.
    pub digest: String,
    reference: Value,
    plan: Value,
    size: String,
}

pub(super) fn sha_256(text: &str) -> String {
    digest(&SHA256, text.as_bytes()).as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

impl Model {
    pub(crate) fn of(pool: &Pool<'_>, boot: Boot<'_>) -> Result<Self, Failure> {
        let (image, template) = (boot.image_of(pool.site.spec)?, &pool.spec.template);
        let changeable = |it: &NetworkInterface| NetworkInterface {
            accelerated_networking: it.accelerated_networking,
            ..NetworkInterface::default()
        };
        let mut rest = InstanceTemplate {
            image: None,
            network_interfaces: template.network_interfaces.iter().map(changeable).collect(),
            disable_vm_bootstrap_extension: template
                .disable_vm_bootstrap_extension
                .filter(|off| !off),
            ..template.clone()
        };
        // Neither the order of these lists nor the case of an id means anything to Azure.
        rest.data_disks.sort_by_key(|disk| disk.lun);
        rest.vm_extensions.sort_by(|a, b| a.name.cmp(&b.name));
        let identities =
            BTreeSet::from_iter(pool.site.user_identities().map(|id| id.key().to_owned()));
        let mut rest = json!([rest, identities]);
        rest.sort_all_objects();
        let mut digest = sha_256(&rest.to_string());
        digest.truncate(32);
        let (reference, plan) = image::reference(&image)?;
        Ok(Self { reference, plan, size: template.vm_size.clone(), image, digest })
    }

    /// The digest on a set. One that CAPZ made has none.
    pub(crate) fn digest_on(set: &Found) -> Option<&str> {
        set.tag(MODEL_TAG)
    }

    /// Whether `set`, whose model has the digest `applied`, makes instances of this model.
    pub(crate) fn is_on(&self, set: &Found, applied: &str) -> bool {
        // A plan that CAPZ chose is no reason to change a set that is being adopted.
        let has_plan = match self.plan.is_null() {
            true => set["plan"].is_null() || Self::digest_on(set).is_none(),
            false => covers(&set["plan"], &self.plan),
        };
        self.digest == applied
            && has_plan
            && set.text("/sku/name").eq_ignore_ascii_case(&self.size)
            && set.pointer(IMAGE).is_some_and(|it| covers(it, &self.reference))
    }

    /// Whether an instance was made from another image than `set` now has.
    pub(crate) fn has_other_image(instance: &Instance, set: &Found) -> bool {
        let mut wanted = set.pointer(IMAGE).cloned().unwrap_or_default();
        wanted.as_object_mut().map(|fields| fields.remove("exactVersion"));
        !instance.image.is_null() && !covers(&instance.image, &wanted)
    }
}

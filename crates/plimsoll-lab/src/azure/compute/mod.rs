//! What the Compute provider checks and fills in.

mod disks;
pub(super) mod instances;
mod power;
pub(super) mod scale_sets;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

pub(super) use self::disks::{disk, show_attachment};
pub(super) use self::power::{act, evict, instance_view};
use super::cloud::Cloud;
use super::json::{Json, guid, now};
use super::kinds::{EXTENSION, INSTANCE, VM};
use super::skus::{ACCELERATED, AT_HOST, CONFIDENTIAL, EPHEMERAL, PREMIUM, ULTRA, UNTRUSTED};
use super::store::Resource;
use super::wire::{Result, refuse};
use super::{roles, view};
use crate::serving::Simulated;

const MAX_CUSTOM_DATA_BYTES: usize = 65_535;

/// The keys of the NICs that a VM's body names.
pub(super) fn interfaces(machine: &Value) -> Vec<String> {
    let ids = machine.each("properties.networkProfile.networkInterfaces.id");
    ids.into_iter().filter_map(Value::as_str).map(str::to_lowercase).collect()
}

/// Keeps the NICs of a refused VM from being deleted for a while.
pub(super) fn reserve(cloud: &mut Cloud, nics: Vec<String>) {
    cloud.reserved.extend(nics.iter().cloned());
    cloud.after(cloud.options.nic_reservation, move |cloud| {
        cloud.reserved.retain(|nic| !nics.contains(nic));
    });
}

pub(super) fn machine(cloud: &mut Cloud, new: &mut Resource, old: Option<&Resource>) -> Result<()> {
    check_placement(&new.body)?;
    check_size(cloud, &new.body)?;
    match old {
        None => {
            check_capacity(cloud, new)?;
            super::images::check(cloud, &new.body)?;
            prepare_guest(&mut new.body)?;
            new.body.set("properties.vmId", guid());
            new.body.set("properties.timeCreated", now());
        }
        Some(old) => {
            for path in ["properties.vmId", "properties.timeCreated", "properties.osProfile"] {
                new.body.unset(path);
                new.body.offer(path, old.body.at(path).clone());
            }
        }
    }
    roles::attach(cloud, new, old)?;
    let nics = new.body.items("properties.networkProfile.networkInterfaces").iter();
    let doomed = nics.filter(|nic| nic.text("properties.deleteOption") == "Delete");
    new.owned = doomed.map(|nic| nic.text("id").to_lowercase()).collect();
    disks::attach(cloud, new, old)
}

fn check_placement(body: &Value) -> Result<()> {
    let nics = body.items("properties.networkProfile.networkInterfaces");
    let primaries = nics.iter().filter(|nic| nic.at("properties.primary") == true).count();
    if nics.len() != 1 && primaries != 1 {
        refuse!(
            400,
            VirtualMachineMustHaveOneNetworkInterfaceAsPrimary,
            "One NIC must be primary."
        );
    }
    let has_set = !body.at("properties.availabilitySet").is_null();
    if has_set && (!body.items("zones").is_empty() || body.text("properties.priority") == "Spot") {
        refuse!(
            400,
            BadRequest,
            "A VM in an availability set cannot be in a zone or be a spot VM."
        );
    }
    Ok(())
}

fn check_size(cloud: &Cloud, body: &Value) -> Result<()> {
    let (size, properties) = (cloud.catalog.size_of(body)?, &body["properties"]);
    let storage = &properties["storageProfile"];
    let stores = |prefix: &str| {
        let kinds = ["osDisk", "dataDisks"]
            .map(|disks| storage.each(&format!("{disks}.managedDisk.storageAccountType")));
        kinds.iter().flatten().any(|kind| kind.as_str().is_some_and(|it| it.starts_with(prefix)))
    };
    let is_accelerated = interfaces(body)
        .iter()
        .filter_map(|nic| cloud.store.get(nic))
        .any(|nic| nic.body.at("properties.enableAcceleratedNetworking") == true);
    let security = properties.text("securityProfile.securityType");
    let needs = [
        (ACCELERATED, is_accelerated),
        (AT_HOST, properties.at("securityProfile.encryptionAtHost") == true),
        (EPHEMERAL, !storage.at("osDisk.diffDiskSettings").is_null()),
        (PREMIUM, stores("Premium")),
        (ULTRA, stores("UltraSSD")),
        (CONFIDENTIAL, security == "ConfidentialVM"),
    ];
    let name = &size.name;
    if let Some((feature, _)) = needs.iter().find(|(feature, wanted)| *wanted && !size.has(feature))
    {
        refuse!(400, InvalidParameter, "The VM size {name} lacks the capability {feature}.");
    }
    if security == "TrustedLaunch" && size.has(UNTRUSTED) {
        refuse!(400, BadRequest, "The VM size {name} is not supported for Trusted Launch.");
    }
    if stores("UltraSSD") && properties.at("additionalCapabilities.ultraSSDEnabled") != true {
        refuse!(
            400,
            InvalidParameter,
            "UltraSSD_LRS needs additionalCapabilities.ultraSSDEnabled."
        );
    }
    Ok(())
}

fn check_capacity(cloud: &Cloud, new: &Resource) -> Result<()> {
    let size = cloud.catalog.size_of(&new.body)?;
    if let Some(zone) = size.restricted.iter().find(|it| new.body["zones"][0] == it.as_str()) {
        let name = &size.name;
        refuse!(409, SkuNotAvailable, "The requested size {name} is not available in zone {zone}.");
    }
    let Some(quota) = cloud.catalog.core_quota else { return Ok(()) };
    let others = [VM, INSTANCE]
        .into_iter()
        .flat_map(|it| cloud.store.of_type(it, &new.id.subscription().key));
    let sizes =
        others.filter(|it| it.id.key != new.id.key).map(|it| cloud.catalog.size_of(&it.body));
    let (used, wanted) = (sizes.flatten().map(|it| u64::from(it.vcpus)).sum::<u64>(), size.vcpus);
    if used + u64::from(wanted) > u64::from(quota) {
        refuse!(
            409,
            OperationNotAllowed,
            "Operation results in exceeding quota limits of Core. Maximum allowed: {quota}, \
             Current in use: {used}, Additional requested: {wanted}."
        );
    }
    Ok(())
}

/// Checks the `osProfile`, and takes out what no read shows.
fn prepare_guest(body: &mut Value) -> Result<()> {
    if body.text("properties.storageProfile.osDisk.createOption") == "Attach" {
        return Ok(());
    }
    if body
        .at("properties.storageProfile.imageReference")
        .as_object()
        .is_none_or(|it| it.is_empty())
    {
        refuse!(400, InvalidParameter, "Required parameter 'imageReference' is missing.");
    }
    let is_windows = disks::os_type(body) == "Windows";
    let profile = body.slot("properties.osProfile");
    let (password, data) = (profile.unset("adminPassword"), profile.unset("customData"));
    let longest_name = if is_windows { 15 } else { 64 };
    if !(1..=longest_name).contains(&profile.text("computerName").len()) {
        refuse!(400, InvalidParameter, "The computerName needs 1 to {longest_name} characters.");
    }
    let has_key = !profile.items("linuxConfiguration.ssh.publicKeys").is_empty();
    if profile.text("adminUsername").is_empty() || !(password.is_string() || has_key) {
        refuse!(
            400,
            InvalidParameter,
            "An adminUsername with a password or an SSH key is required."
        );
    }
    let data = BASE64_STANDARD.decode(data.as_str().unwrap_or_default());
    if !data.is_ok_and(|data| data.len() <= MAX_CUSTOM_DATA_BYTES) {
        refuse!(
            400,
            InvalidParameter,
            "Custom data in OSProfile must be in Base64 encoding and with a maximum length of \
             87380 characters."
        );
    }
    let system = if is_windows { "windowsConfiguration" } else { "linuxConfiguration" };
    profile.fill(&json!({
        system: {"provisionVMAgent": true},
        "secrets": [], "allowExtensionOperations": true, "requireGuestProvisionSignal": true,
    }));
    Ok(())
}

pub(super) fn extension(cloud: &mut Cloud, new: &mut Resource, _: Option<&Resource>) -> Result<()> {
    let machine = cloud.find(new.id.root())?;
    if machine.power != "running" && machine.state != "Creating" {
        refuse!(
            409,
            OperationNotAllowed,
            "Cannot modify extensions in the VM when it is not running."
        );
    }
    if machine.body.at("properties.osProfile.allowExtensionOperations") == false {
        refuse!(409, OperationNotAllowed, "Extension operations are disallowed on this VM.");
    }
    if new.body.text("location").is_empty() {
        refuse!(400, LocationRequired, "The location property is required.");
    }
    for field in ["publisher", "type", "typeHandlerVersion"] {
        if new.body["properties"].text(field).is_empty() {
            refuse!(400, InvalidParameter, "Required parameter '{field}' is missing.");
        }
    }
    new.body.unset("properties.protectedSettings");
    Ok(())
}

pub(super) fn show_extensions(cloud: &Cloud, machine: &Resource, shown: &mut Value) {
    for extension in cloud.store.of_type(EXTENSION, &machine.id.key) {
        shown.push("resources", view::show(cloud, extension));
    }
}

//! A scale set's instances. A Uniform set's are its children, with no interface or disk that could
//! be addressed. A Flexible set's are ordinary VMs.

use serde_json::{Value, json};

use super::scale_sets::{CAPACITY, INTERFACES, PROFILE, is_flexible};
use crate::azure::cloud::Cloud;
use crate::azure::id::Id;
use crate::azure::json::{Json, guid, now};
use crate::azure::kinds::{INSTANCE, NIC, VM};
use crate::azure::store::Resource;
use crate::azure::wire::{Result, refuse};
use crate::azure::writing;

const SET: &str = "properties.virtualMachineScaleSet.id";

/// Oldest first.
pub(super) fn of<'a>(cloud: &'a Cloud, set: &Resource) -> Vec<&'a Resource> {
    let mut all = cloud.store.of_type(VM, &set.id.group().unwrap_or(&set.id).key);
    all.retain(|vm| vm.body.text(SET).eq_ignore_ascii_case(&set.id.key));
    all.extend(cloud.store.of_type(INSTANCE, &set.id.key));
    all.sort_by_key(|it| it.order);
    all
}

/// The set's model, in the shape of a VM.
pub(super) fn template(set: &Value) -> Value {
    let mut machine = json!({"location": set["location"], "properties": set.at(PROFILE)});
    machine.set("properties.hardwareProfile.vmSize", set.text("sku.name"));
    let capabilities = set.at("properties.additionalCapabilities").clone();
    machine.offer("properties.additionalCapabilities", capabilities);
    machine
}

pub(super) fn make(cloud: &mut Cloud, set: &Resource) -> Result<()> {
    let made = cloud.instances_made.entry(set.order).or_default();
    let number = std::mem::replace(made, *made + 1);
    let (mut body, zones) = (template(&set.body), set.body.items("zones"));
    body.offer("tags", set.body["tags"].clone());
    body.offer("zones", zones.iter().cycle().nth(number as usize).map(|zone| json!([zone])));
    let properties = body.slot("properties");
    properties.unset("extensionProfile");
    let prefix = properties.unset("osProfile.computerNamePrefix");
    let name = format!("{}{number:06x}", prefix.as_str().unwrap_or_default());
    properties.set("osProfile.computerName", name);
    properties.offer("storageProfile.dataDisks", json!([]));

    if is_flexible(&set.body) {
        let name = format!("{}_{:.8}", set.id.name(), guid());
        return make_machine(cloud, set, &set.id.group().unwrap_or(&set.id).child(VM, &name), body);
    }
    let id = set.id.child(INSTANCE, &number.to_string());
    let network = properties.unset("networkProfile");
    let interface =
        |it: &Value| json!({"id": format!("{}/networkInterfaces/{}", id.text, it.text("name"))});
    let interfaces =
        Vec::from_iter(network.items("networkInterfaceConfigurations").iter().map(interface));
    properties.fill(&json!({
        "latestModelApplied": true, "modelDefinitionApplied": "VirtualMachineScaleSet",
        "vmId": guid(), "timeCreated": now(),
        "networkProfileConfiguration": network, "networkProfile": {"networkInterfaces": interfaces},
    }));
    body.set("sku", json!({"name": set.body.at("sku.name"), "tier": "Standard"}));
    writing::write(cloud, &id, body, "").map(drop)
}

fn make_machine(cloud: &mut Cloud, set: &Resource, id: &Id, mut body: Value) -> Result<()> {
    body.set(SET, set.id.text.as_str());
    body.set("properties.osProfile.adminPassword", "the set's");
    let configurations = body["properties"].items(INTERFACES).to_vec();
    body.unset("properties.networkProfile");
    for mut configuration in configurations {
        let name = format!("{}-{:.8}", configuration.text("name"), guid());
        let interface = id.group().unwrap_or(id).child(NIC, &name);
        let mut properties = configuration.unset("properties");
        let mut link = json!({"primary": properties.unset("primary") == true});
        link.set("deleteOption", properties.unset("deleteOption").as_str().unwrap_or("Delete"));
        let made = json!({"location": body["location"], "properties": properties});
        writing::write(cloud, &interface, made, "")?;
        let link = json!({"id": interface.text, "properties": link});
        body.push("properties.networkProfile.networkInterfaces", link);
    }
    for disks in ["osDisk", "dataDisks"] {
        for disk in body.each_mut(&format!("properties.storageProfile.{disks}")) {
            disk.offer("deleteOption", "Delete");
        }
    }
    writing::write(cloud, id, body, "").map(drop)
}

pub(in crate::azure) fn prepare(
    cloud: &mut Cloud,
    new: &mut Resource,
    old: Option<&Resource>,
) -> Result<()> {
    match old {
        // Azure accepts new tags here, and shows none of them.
        Some(old) => new.body.clone_from(&old.body),
        None if new.body.at("properties.vmId").is_null() => {
            refuse!(404, NotFound, "Only its scale set can make an instance.")
        }
        None => super::check_capacity(cloud, new)?,
    }
    Ok(())
}

pub(in crate::azure) fn show(_: &Cloud, instance: &Resource, view: &mut Value) {
    let id = &instance.id;
    view.set("name", format!("{}_{}", id.root().name(), id.name()));
    view.set("instanceId", id.name());
}

/// A set does not replace an instance that is deleted: its capacity falls.
pub(in crate::azure) fn removed(cloud: &mut Cloud, gone: &Resource) {
    let set = if gone.id.is(INSTANCE) { gone.id.root().key.as_str() } else { gone.body.text(SET) };
    cloud.store.update(&set.to_lowercase(), |set| {
        let capacity = set.body.at(CAPACITY).as_u64().unwrap_or_default();
        set.body.set(CAPACITY, capacity.saturating_sub(1));
        set.touch();
    });
}

//! Managed disks, and those that a VM makes for itself.

use serde_json::{Value, json};

use crate::azure::cloud::Cloud;
use crate::azure::json::{Json, guid, now};
use crate::azure::kinds::DISK;
use crate::azure::store::Resource;
use crate::azure::wire::{Result, refuse};
use crate::azure::writing;

const OS_DISK: &str = "properties.storageProfile.osDisk";
const DATA_DISKS: &str = "properties.storageProfile.dataDisks";

pub(in crate::azure) fn disk(
    _: &mut Cloud,
    new: &mut Resource,
    old: Option<&Resource>,
) -> Result<()> {
    let size = new.body.at("properties.diskSizeGB").as_u64();
    let Some(size) = size.filter(|size| (1..=32_767).contains(size)) else {
        refuse!(
            400,
            InvalidParameter,
            "The diskSizeGB of {} must be from 1 to 32767.",
            new.id.name()
        );
    };
    new.body.set("properties.diskSizeBytes", size << 30);
    for (path, first) in [("properties.uniqueId", guid()), ("properties.timeCreated", now())] {
        new.body.set(path, old.map_or(first, |old| old.body.text(path).into()));
    }
    Ok(())
}

pub(in crate::azure) fn show_attachment(cloud: &Cloud, disk: &Resource, view: &mut Value) {
    let machine = cloud.store.users(&disk.id.key).next();
    let state = match machine.map(|machine| machine.power) {
        None => "Unattached",
        Some("deallocated") => "Reserved",
        Some(_) => "Attached",
    };
    view.set("properties.diskState", state);
    view.unset("managedBy");
    view.offer("managedBy", machine.map(|machine| machine.id.text.as_str()));
}

/// What the body says, else what the image's name suggests.
pub(super) fn os_type(machine: &Value) -> &'static str {
    let is_windows = match machine.at(OS_DISK).text("osType") {
        "" => machine.text("properties.storageProfile.imageReference.offer").contains("Windows"),
        said => said == "Windows",
    };
    if is_windows { "Windows" } else { "Linux" }
}

/// Makes the disks that a VM asks for and does not have yet.
pub(super) fn attach(cloud: &mut Cloud, new: &mut Resource, old: Option<&Resource>) -> Result<()> {
    let (mut os_disk, system) = (new.body.at(OS_DISK).clone(), os_type(&new.body));
    if let Some(old) = old {
        os_disk.fill(old.body.at(OS_DISK));
    }
    os_disk.fill(&json!({
        "name": format!("{}_OsDisk_1_{}", new.id.name(), new.order),
        "osType": system,
        "diskSizeGB": if system == "Windows" { 127 } else { 30 },
    }));
    if !os_disk["diffDiskSettings"].is_null() {
        os_disk.set("deleteOption", "Delete");
    }
    provide(cloud, new, &mut os_disk)?;
    new.body.set(OS_DISK, os_disk);

    let mut disks = new.body.items(DATA_DISKS).to_vec();
    let mut luns = Vec::new();
    for disk in &mut disks {
        let Some(lun) = disk["lun"].as_u64().filter(|lun| *lun < 64 && !luns.contains(lun)) else {
            refuse!(400, InvalidParameter, "Each data disk needs a lun of its own, from 0 to 63.");
        };
        luns.push(lun);
        let before = old.map_or(&[][..], |old| old.body.items(DATA_DISKS));
        if let Some(before) = before.iter().find(|before| before["lun"] == lun) {
            disk.fill(before);
        }
        let name = format!("{}_disk{lun}_{}", new.id.name(), new.order);
        disk.fill(&json!({"name": name, "caching": "None", "deleteOption": "Detach"}));
        provide(cloud, new, disk)?;
    }
    new.body.set(DATA_DISKS, disks);
    Ok(())
}

fn provide(cloud: &mut Cloud, machine: &mut Resource, entry: &mut Value) -> Result<()> {
    if entry.text("managedDisk.id").is_empty() {
        let name = entry.text("name");
        let id = machine.id.group().unwrap_or(&machine.id).child(DISK, name);
        if name.is_empty() || name.contains('/') {
            refuse!(400, InvalidParameter, "The disk name '{name}' is not valid.");
        }
        if cloud.store.get(&id.key).is_some() {
            refuse!(
                409,
                OperationNotAllowed,
                "Disk {name} already exists. Only CreateOption.Attach is supported."
            );
        }
        entry.offer("managedDisk.storageAccountType", "Standard_LRS");
        let mut body = json!({
            "location": machine.body["location"],
            "sku": {"name": entry.at("managedDisk.storageAccountType")},
            "properties": {
                "diskSizeGB": entry["diskSizeGB"],
                "creationData": {"createOption": entry["createOption"]},
            },
        });
        body.offer("properties.osType", entry["osType"].clone());
        for inherited in ["tags", "zones"] {
            body.offer(inherited, machine.body[inherited].clone());
        }
        writing::write(cloud, &id, body, "")?;
        entry.set("managedDisk.id", id.shouted());
    }
    if entry.text("deleteOption") == "Delete" {
        machine.owned.push(entry.text("managedDisk.id").to_lowercase());
    }
    Ok(())
}

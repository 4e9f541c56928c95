//! Scale sets: their model, and the capacity that decides how many instances they have.

use serde_json::{Value, json};

use super::{disks, instances, prepare_guest};
use crate::azure::cloud::Cloud;
use crate::azure::id::Id;
use crate::azure::json::{Json, guid, now};
use crate::azure::kinds::INSTANCE;
use crate::azure::store::Resource;
use crate::azure::wire::{Result, refuse};
use crate::azure::{removal, roles};

pub(super) const PROFILE: &str = "properties.virtualMachineProfile";
pub(super) const CAPACITY: &str = "sku.capacity";
pub(super) const INTERFACES: &str = "networkProfile.networkInterfaceConfigurations";
const MOST_INSTANCES: u64 = 1000;

/// What is fixed at creation, below `properties`.
const FIXED: [&str; 6] = [
    "orchestrationMode",
    "platformFaultDomainCount",
    "virtualMachineProfile.priority",
    "virtualMachineProfile.osProfile.computerNamePrefix",
    "virtualMachineProfile.storageProfile.osDisk.osType",
    "virtualMachineProfile.storageProfile.osDisk.diffDiskSettings",
];

pub(super) fn is_flexible(set: &Value) -> bool {
    set.text("properties.orchestrationMode") == "Flexible"
}

pub(in crate::azure) fn prepare(
    cloud: &mut Cloud,
    new: &mut Resource,
    old: Option<&Resource>,
) -> Result<()> {
    let has_new_data = !new.body.at(PROFILE).at("osProfile.customData").is_null();
    if let Some(old) = old {
        // Unlike other types, it keeps the sections that a PUT leaves out.
        for path in [PROFILE, "identity", "sku", "sku.name", "properties.uniqueId"] {
            new.body.offer(path, old.body.at(path).clone());
        }
        for section in ["networkProfile", "extensionProfile"] {
            new.body.slot(PROFILE).offer(section, old.body.at(PROFILE).at(section).clone());
        }
    }
    fill_set(&mut new.body)?;
    fill_profile(&mut new.body, old.is_some())?;
    super::check_size(cloud, &instances::template(&new.body))?;
    roles::attach(cloud, new, old)?;

    let Some(old) = old else { return Ok(()) };
    let differs = |path: &&str| old.body["properties"].at(path) != new.body["properties"].at(path);
    if let Some(path) = FIXED.into_iter().find(differs) {
        refuse!(409, PropertyChangeNotAllowed, "Changing property '{path}' is not allowed.");
    }
    if has_new_data || [PROFILE, "sku.name"].iter().any(|it| old.body.at(it) != new.body.at(it)) {
        for key in keys(cloud.store.of_type(INSTANCE, &new.id.key)) {
            cloud.store.update(&key, |it| it.body.set("properties.latestModelApplied", false));
        }
    }
    Ok(())
}

fn keys(resources: Vec<&Resource>) -> Vec<String> {
    resources.into_iter().map(|it| it.id.key.clone()).collect()
}

fn fill_set(set: &mut Value) -> Result<()> {
    if set.at(CAPACITY).as_u64().is_none_or(|it| it > MOST_INSTANCES) {
        refuse!(400, InvalidParameter, "The capacity must be from 0 to {MOST_INSTANCES}.");
    }
    if set.at("properties.zoneBalance") == true && set.items("zones").len() < 2 {
        refuse!(400, BadRequest, "zoneBalance needs more than one zone.");
    }
    let is_flexible = is_flexible(set);
    let properties = set.slot("properties");
    properties.fill(&json!({"uniqueId": guid(), "timeCreated": now()}));
    if !is_flexible {
        if properties.at("upgradePolicy.mode").is_null() {
            refuse!(400, InvalidParameter, "Required parameter 'upgradePolicy' is missing.");
        }
        properties.fill(&json!({
            "orchestrationMode": "Uniform", "singlePlacementGroup": true, "overprovision": true,
            "doNotRunExtensionsOnOverprovisionedVMs": false, "platformFaultDomainCount": 5,
        }));
        return Ok(());
    }
    for path in
        ["platformFaultDomainCount", "virtualMachineProfile.networkProfile.networkApiVersion"]
    {
        if properties.at(path).is_null() {
            refuse!(400, InvalidParameter, "A Flexible scale set needs '{path}'.");
        }
    }
    if !properties["overprovision"].is_null() {
        refuse!(400, InvalidParameter, "A Flexible scale set takes no 'overprovision'.");
    }
    Ok(())
}

fn fill_profile(set: &mut Value, exists: bool) -> Result<()> {
    // The checks of a VM's guest apply, to the name that an instance would get.
    let mut machine = instances::template(set);
    let name = format!("{}000000", set.at(PROFILE).text("osProfile.computerNamePrefix"));
    machine.set("properties.osProfile.computerName", name);
    if exists {
        machine.offer("properties.osProfile.adminPassword", "kept");
    }
    prepare_guest(&mut machine)?;
    machine.unset("properties.osProfile.computerName");
    let system = disks::os_type(&machine);

    let profile = set.slot(PROFILE);
    profile.set("osProfile", machine.unset("properties.osProfile"));
    if !profile.at("storageProfile.osDisk.name").is_null() {
        refuse!(400, InvalidParameter, "Parameter 'osDisk.name' is not allowed.");
    }
    profile.slot("storageProfile.osDisk").fill(&json!({
        "osType": system, "createOption": "FromImage", "caching": "None",
        "diskSizeGB": if system == "Windows" { 127 } else { 30 },
        "managedDisk": {"storageAccountType": "Standard_LRS"},
    }));
    for extension in profile.each_mut("extensionProfile.extensions.properties") {
        extension.unset("protectedSettings");
        extension.offer("autoUpgradeMinorVersion", false);
    }
    if profile.items(INTERFACES).is_empty() {
        refuse!(400, InvalidParameter, "Required parameter '{INTERFACES}' is missing.");
    }
    for interface in profile.each_mut(&format!("{INTERFACES}.properties")) {
        interface.fill(&json!({
            "enableAcceleratedNetworking": false, "enableIPForwarding": false,
            "disableTcpStateTracking": false, "dnsSettings": {"dnsServers": []},
        }));
        for address in interface.each_mut("ipConfigurations.properties") {
            address.offer("privateIPAddressVersion", "IPv4");
        }
    }
    Ok(())
}

/// Makes or removes instances to match the capacity, and gives the keys of those yet to boot.
pub(in crate::azure) fn resize(cloud: &mut Cloud, id: &Id) -> Result<Vec<String>> {
    let set = cloud.find(id)?.clone();
    let capacity = set.body.at(CAPACITY).as_u64().unwrap_or_default() as usize;
    let present = keys(instances::of(cloud, &set));
    // Azure chooses for itself, without regard to health: the newest go.
    present.iter().skip(capacity).for_each(|key| removal::remove(cloud, key));
    cloud.store.update(&id.key, |set| set.body.set(CAPACITY, capacity));
    for _ in present.len()..capacity {
        instances::make(cloud, &set)?;
    }
    let mut unborn = instances::of(cloud, &set);
    unborn.retain(|it| it.power.is_empty() && it.state != "Deleting");
    Ok(keys(unborn))
}

/// A Flexible set's VMs lie beside it rather than below it, and go with it all the same.
pub(in crate::azure) fn removed(cloud: &mut Cloud, gone: &Resource) {
    roles::forget_principal(cloud, gone);
    keys(instances::of(cloud, gone)).iter().for_each(|key| removal::remove(cloud, key));
}

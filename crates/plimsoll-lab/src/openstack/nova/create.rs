//! The checks that Nova makes before it accepts a server.

use base64::Engine;
use serde_json::{Value, json};

use super::{Context, KEY_PAIR, lifecycle, links};
use crate::openstack::cloud::Cloud;
use crate::openstack::store::{Doc, Kind, hex_id, integer, now, plain, uuid};
use crate::openstack::wire::{Refusal, Reply, Result, refuse};
use crate::openstack::{cinder, neutron};

/// Each property of a request, with the microversion that brought it.
const SERVER: [(&str, u32); 20] = [
    ("name", 1),
    ("flavorRef", 1),
    ("imageRef", 1),
    ("networks", 1),
    ("metadata", 1),
    ("user_data", 1),
    ("key_name", 1),
    ("availability_zone", 1),
    ("config_drive", 1),
    ("security_groups", 1),
    ("block_device_mapping_v2", 1),
    ("adminPass", 1),
    ("accessIPv4", 1),
    ("accessIPv6", 1),
    ("min_count", 1),
    ("max_count", 1),
    ("OS-DCF:diskConfig", 1),
    ("description", 19),
    ("tags", 52),
    ("hostname", 90),
];
const NETWORK: [(&str, u32); 4] = [("uuid", 1), ("port", 1), ("fixed_ip", 1), ("tag", 42)];
const DEVICE: [(&str, u32); 12] = [
    ("uuid", 1),
    ("source_type", 1),
    ("destination_type", 1),
    ("boot_index", 1),
    ("delete_on_termination", 1),
    ("volume_size", 1),
    ("guest_format", 1),
    ("device_name", 1),
    ("device_type", 1),
    ("disk_bus", 1),
    ("tag", 42),
    ("volume_type", 67),
];
const MAX_USER_DATA: usize = 65_535;
const MAX_TAGS: usize = 50;

fn invalid(field: &str, value: &Value, problem: &str) -> Refusal {
    let value = plain(value);
    Refusal::new(
        400,
        format!("Invalid input for field/attribute {field}. Value: {value}. {problem}"),
    )
}

fn check_properties(
    context: &Context,
    field: &str,
    given: &Value,
    known: &[(&str, u32)],
) -> Result<()> {
    let allowed = |key: &str| known.iter().any(|it| it.0 == key && it.1 <= context.version);
    let problem = match given.keys().find(|key| !allowed(key)) {
        Some(key) => format!("Additional properties are not allowed ('{key}' was unexpected)"),
        None if given.is_object() => return Ok(()),
        None => format!("{given} is not of type 'object'"),
    };
    Err(invalid(field, given, &problem))
}

fn check_text(field: &str, value: &Value, length: std::ops::RangeInclusive<usize>) -> Result<()> {
    let problem = match value.as_str().map(|text| text.chars().count()) {
        Some(count) if length.contains(&count) => return Ok(()),
        Some(count) if count < *length.start() => "is too short",
        Some(_) => "is too long",
        None => "is not of type 'string'",
    };
    Err(invalid(field, value, &format!("'{}' {problem}", plain(value))))
}

/// The `tags` of a request, sorted and without repeats.
pub(super) fn tags(holder: &Value) -> Result<Value> {
    if holder.items("tags").len() > MAX_TAGS {
        return Err(invalid("tags", &holder["tags"], "The list is too long"));
    }
    for (index, tag) in holder.items("tags").iter().enumerate() {
        let (field, text) = (index.to_string(), plain(tag));
        check_text(&field, tag, 1..=60)?;
        if text.contains([',', '/']) {
            return Err(invalid(&field, tag, &format!("'{text}' does not match '^[^,/]*$'")));
        }
    }
    Ok(json!(holder.texts("tags").collect::<std::collections::BTreeSet<_>>()))
}

pub(super) fn metadata(holder: &Value) -> Result<Value> {
    let given = &holder["metadata"];
    for key in given.keys() {
        let allowed = |c: char| c.is_ascii_alphanumeric() || "-_:. ".contains(c);
        if !(1..=255).contains(&key.len()) || !key.chars().all(allowed) {
            let problem =
                format!("'{key}' does not match any of the regexes: '^[a-zA-Z0-9-_:. ]{{1,255}}$'");
            return Err(invalid("metadata", given, &problem));
        }
        check_text(key, &given[key], 0..=255)?;
    }
    Ok(given.as_object().cloned().unwrap_or_default().into())
}

pub(super) fn create(cloud: &mut Cloud, context: &Context, body: &Value) -> Result {
    let given = &body["server"];
    check_properties(context, "server", given, &SERVER)?;
    let required = ["name", "flavorRef", "networks"];
    let mut required = required.into_iter().take(if context.version >= 37 { 3 } else { 2 });
    if let Some(key) = required.find(|key| given.get(key).is_none()) {
        return Err(invalid("server", given, &format!("'{key}' is a required property")));
    }
    check_text("name", &given["name"], 1..=255)?;
    let (tags, metadata) = (tags(given)?, metadata(given)?);
    if let Some(data) = given.get("user_data") {
        check_text("user_data", data, 0..=MAX_USER_DATA)?;
        let text = plain(data);
        if base64::engine::general_purpose::STANDARD.decode(text.replace('\n', "")).is_err() {
            return Err(invalid("user_data", data, &format!("'{text}' is not a 'base64'")));
        }
    }
    let flavor = plain(&given["flavorRef"]);
    let Some(flavor) = cloud.store.get(Kind::Flavor, &flavor) else {
        refuse!(400, "Flavor {flavor} could not be found.");
    };
    if given.given("key_name").is_some_and(|name| name != KEY_PAIR) {
        refuse!(400, "Invalid key_name provided.");
    }
    let zone = given.given("availability_zone");
    if zone.is_some_and(|zone| !cloud.zones.iter().any(|known| known == zone)) {
        refuse!(400, "The requested availability zone is not available");
    }
    let hints = body.get("os:scheduler_hints").unwrap_or(&body["OS-SCH-HNT:scheduler_hints"]);
    if let Some(id) =
        hints.given("group").filter(|id| cloud.store.get(Kind::ServerGroup, id).is_none())
    {
        refuse!(400, "Instance group {id} could not be found.");
    }
    check_devices(cloud, context, given)?;
    check_local_disks(flavor, given)?;
    check_networks(cloud, context, given)?;

    let id = uuid();
    let links = links(cloud, "servers", &id);
    let image = given.given("imageRef").map_or(json!(""), |id| json!({"id": id, "links": []}));
    let config_drive = plain(&given["config_drive"]).eq_ignore_ascii_case("true");
    let server = json!({
        "id": id, "name": given["name"], "links": links, "image": image, "metadata": metadata,
        "tags": tags, "description": given["description"], "key_name": given["key_name"],
        "tenant_id": context.caller.project, "user_id": context.caller.user,
        "status": "BUILD", "OS-EXT-STS:vm_state": "building", "OS-EXT-STS:power_state": 0,
        "OS-EXT-STS:task_state": "scheduling", "OS-EXT-AZ:availability_zone": zone.unwrap_or(""),
        "config_drive": if config_drive { "True" } else { "" }, "hostId": "", "progress": 0,
        "created": now(), "updated": now(), "accessIPv4": "", "accessIPv6": "", "locked": false,
        "OS-SRV-USG:launched_at": null, "OS-SRV-USG:terminated_at": null,
        "OS-DCF:diskConfig": "MANUAL", "os-extended-volumes:volumes_attached": [],
        "_flavor": flavor, "_group": hints["group"], "_networks": given["networks"],
    });
    cloud.store.insert(Kind::Server, server);
    lifecycle::start(cloud, &context.caller, &id, given.items("block_device_mapping_v2"));
    let accepted = json!({
        "id": id, "links": links, "OS-DCF:diskConfig": "MANUAL", "adminPass": hex_id(),
        "security_groups": [{"name": "default"}],
    });
    Ok(Reply::new(202, json!({"server": accepted})))
}

fn check_devices(cloud: &Cloud, context: &Context, given: &Value) -> Result<()> {
    let devices = given.items("block_device_mapping_v2");
    let has_image = |id| cloud.store.get(Kind::Image, id).is_some();
    let boots = |device: &Value| integer(&device["boot_index"]) == Some(0);
    match given.given("imageRef") {
        Some(id) if !has_image(id) => refuse!(400, "Can not find requested image"),
        None if devices.is_empty() => refuse!(400, "Missing imageRef attribute"),
        None if !devices.iter().any(boots) => refuse!(
            400,
            "Block Device Mapping is Invalid: Boot sequence for the instance and image/block \
             device mapping combination is not valid."
        ),
        _ => {}
    }
    for (index, device) in devices.iter().enumerate() {
        check_properties(context, &index.to_string(), device, &DEVICE)?;
        let id = device.text("uuid");
        match device.text("source_type") {
            "volume" => {
                let volume = cinder::find(cloud, &context.caller, id);
                let volume = volume.map_err(|refusal| Refusal::new(400, refusal.message))?;
                if boots(device) && volume["bootable"] != "true" {
                    refuse!(400, "Block Device {id} is not bootable.");
                }
                if volume["status"] != "available" {
                    refuse!(400, "Invalid volume: volume {id} status must be 'available'.");
                }
            }
            "image" if !has_image(id) => {
                refuse!(400, "Block Device Mapping is Invalid: failed to get image {id}.")
            }
            "image" | "blank" => {
                let sized = integer(&device["volume_size"]).is_some_and(|size| size > 0);
                if device["destination_type"] == "volume" && !sized {
                    refuse!(400, "Block Device Mapping is Invalid: a new volume needs a size.");
                }
            }
            _ => return Err(invalid("source_type", &device["source_type"], "It is not supported")),
        }
    }
    Ok(())
}

fn check_local_disks(flavor: &Value, given: &Value) -> Result<()> {
    let devices = given.items("block_device_mapping_v2").iter();
    let local =
        devices.filter(|it| it["source_type"] == "blank" && it["destination_type"] == "local");
    let size: i64 = local.filter_map(|it| integer(&it["volume_size"])).fold(0, i64::saturating_add);
    if Some(size) > integer(&flavor["OS-FLV-EXT-DATA:ephemeral"]) {
        refuse!(400, "Ephemeral disks requested are larger than the instance type allows.");
    }
    Ok(())
}

fn check_networks(cloud: &Cloud, context: &Context, given: &Value) -> Result<()> {
    for (index, wanted) in given.items("networks").iter().enumerate() {
        check_properties(context, &index.to_string(), wanted, &NETWORK)?;
        let Some(id) = wanted.given("port") else {
            let id = wanted.text("uuid");
            if neutron::find(cloud, &context.caller, Kind::Network, id).is_err() {
                refuse!(400, "Network {id} could not be found.");
            }
            continue;
        };
        let Ok(port) = neutron::find(cloud, &context.caller, Kind::Port, id) else {
            refuse!(400, "Port id {id} could not be found.");
        };
        if port.given("device_id").is_some() {
            refuse!(409, "Port {id} is still in use.");
        }
        if port.items("fixed_ips").is_empty() {
            refuse!(400, "Port {id} requires a FixedIP in order to be used.");
        }
    }
    Ok(())
}

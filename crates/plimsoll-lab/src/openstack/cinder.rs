//! Cinder v3: volumes.

use serde_json::{Value, json};

use super::Service;
use super::cloud::Cloud;
use super::keystone::Caller;
use super::listing::{Order, Page, equals};
use super::store::{Doc, Kind, integer, now_without_zone, plain, uuid};
use super::wire::{Refusal, Reply, Request, Result, refuse};

const DEFAULT_TYPE: &str = "__DEFAULT__";
const DEFAULT_TYPE_ID: &str = "0b5e1c52-6f0a-4c57-9d1e-3a7c8f2d4e60";
const PROJECT: &str = "os-vol-tenant-attr:tenant_id";

pub(super) fn handle(cloud: &mut Cloud, request: &Request) -> Result {
    let route = request.route();
    if let [] | ["v3"] = route[..] {
        let versions = json!({"versions": [{
            "id": "v3.0", "status": "CURRENT", "version": "3.71", "min_version": "3.0",
            "links": [{"rel": "self", "href": cloud.service_url(Service::Volume) + "/v3/"}],
        }]});
        return Ok(Reply::new(if route.is_empty() { 300 } else { 200 }, versions));
    }
    let caller = cloud.identity.caller(request)?;
    let ["v3", project, route @ ..] = &route[..] else { return Err(Refusal::no_route()) };
    if *project != caller.project {
        refuse!(400, "Malformed request url");
    }
    match (request.method.as_str(), route) {
        ("GET", ["volumes"]) => list(
            cloud,
            request,
            &caller,
            |volume| json!({"id": volume["id"], "name": volume["name"], "links": volume["links"]}),
        ),
        ("GET", ["types"]) => {
            Ok(Reply::ok(json!({"volume_types": [{"id": DEFAULT_TYPE_ID, "name": DEFAULT_TYPE}]})))
        }
        ("GET", ["volumes", "detail"]) => list(cloud, request, &caller, Value::public),
        ("POST", ["volumes"]) => {
            let id = create(cloud, &caller, &request.body["volume"])?;
            Ok(Reply::new(202, json!({"volume": find(cloud, &caller, &id)?.public()})))
        }
        ("GET", ["volumes", id]) => {
            Ok(Reply::ok(json!({"volume": find(cloud, &caller, id)?.public()})))
        }
        ("DELETE", ["volumes", id]) => {
            if !["available", "error"].contains(&find(cloud, &caller, id)?.text("status")) {
                refuse!(
                    400,
                    "Invalid volume: Volume status must be available or error and must not be \
                     migrating, attached, belong to a group or have snapshots."
                );
            }
            delete(cloud, id);
            Ok(Reply::empty(202))
        }
        ("GET", ["volumes", id, "metadata"]) => {
            Ok(Reply::ok(json!({"metadata": find(cloud, &caller, id)?["metadata"]})))
        }
        (method @ ("POST" | "PUT"), ["volumes", id, "metadata"]) => {
            let old = &find(cloud, &caller, id)?["metadata"];
            let mut new = if method == "POST" { old.clone() } else { json!({}) };
            new.merge(metadata(&request.body)?);
            cloud.store.patch(Kind::Volume, id, json!({"metadata": new}));
            Ok(Reply::ok(json!({"metadata": new})))
        }
        _ => Err(Refusal::no_route()),
    }
}

pub(super) fn find<'a>(cloud: &'a Cloud, caller: &Caller, id: &str) -> Result<&'a Value> {
    match cloud.store.get(Kind::Volume, id) {
        Some(volume) if caller.may_use(volume.text(PROJECT)) => Ok(volume),
        _ => refuse!(404, "Volume {id} could not be found."),
    }
}

fn list(cloud: &Cloud, request: &Request, caller: &Caller, show: fn(&Value) -> Value) -> Result {
    let everyones = caller.admin && request.param("all_tenants").is_some();
    let mut volumes: Vec<_> = cloud.store.all(Kind::Volume).collect();
    volumes.retain(|volume| everyones || volume[PROJECT] == caller.project);
    for key in ["name", "status", "availability_zone", "bootable"] {
        volumes.retain(|volume| request.param(key).is_none_or(|it| equals(&volume[key], it)));
    }
    if let Some(filter) = request.param("metadata") {
        // Clients send a Python literal.
        let wanted: Value = serde_json::from_str(&filter.replace('\'', "\"")).unwrap_or_default();
        volumes.retain(|volume| wanted.keys().all(|key| volume["metadata"][key] == wanted[key]));
    }
    Ok(Page::of(cloud, request, Kind::Volume, Order::NewestFirst, volumes)?
        .reply(cloud, request, "volumes", show))
}

fn metadata(holder: &Value) -> Result<Value> {
    let fits = |text: &str| text.chars().count() <= 255;
    let valid = |(key, value): (&String, &Value)| fits(key) && value.as_str().is_some_and(fits);
    match &holder["metadata"] {
        Value::Null => Ok(json!({})),
        Value::Object(map) if map.iter().all(valid) => Ok(map.clone().into()),
        other => refuse!(400, "Invalid input for field/attribute metadata. Value: {other}."),
    }
}

pub(super) fn create(cloud: &mut Cloud, caller: &Caller, given: &Value) -> Result<String> {
    let Some(size) = integer(&given["size"]).filter(|size| *size >= 1) else {
        let size = plain(&given["size"]);
        refuse!(
            400,
            "Invalid input for field/attribute size. Value: {size}. \
             {size} is less than the minimum of 1"
        );
    };
    let zone = given.given("availability_zone").unwrap_or("nova");
    if !cloud.zones.iter().any(|known| known == zone) {
        refuse!(400, "Availability zone '{zone}' is invalid.");
    }
    if let Some(name) = given.given("volume_type").filter(|name| *name != DEFAULT_TYPE) {
        refuse!(404, "Volume type with name {name} could not be found.");
    }
    let mut ready = json!({"status": "available", "updated_at": now_without_zone()});
    if let Some(image) = given.given("imageRef") {
        let Some(image) = cloud.store.get(Kind::Image, image) else {
            refuse!(400, "Invalid image identifier or unable to access requested image.");
        };
        ready["bootable"] = "true".into();
        ready["volume_image_metadata"] =
            json!({"image_id": image["id"], "image_name": image["name"]});
    }
    let id = uuid();
    let href = format!("{}/v3/{}/volumes/{id}", cloud.service_url(Service::Volume), caller.project);
    let volume = json!({
        "id": id, "name": given["name"], "description": given["description"], "size": size,
        "status": "creating", "availability_zone": zone, "volume_type": DEFAULT_TYPE,
        "metadata": metadata(given)?, "attachments": [], "bootable": "false", "encrypted": false,
        "multiattach": false, "snapshot_id": null, "source_volid": null,
        "replication_status": null, "consistencygroup_id": null,
        "created_at": now_without_zone(), "updated_at": null,
        "user_id": caller.user, PROJECT: caller.project, "links": [{"rel": "self", "href": href}],
    });
    let created = cloud.store.insert(Kind::Volume, volume);
    cloud.once_settled(move |cloud| {
        // Nova may have taken a volume that it made itself.
        if cloud.store.get(Kind::Volume, &id).is_some_and(|it| it["status"] != "creating") {
            ready.unset("status");
        }
        cloud.store.patch(Kind::Volume, &id, ready);
    });
    Ok(created)
}

pub(super) fn set_status(cloud: &mut Cloud, id: &str, status: &str) {
    cloud.store.patch(Kind::Volume, id, json!({"status": status, "attachments": []}));
}

pub(super) fn attach(cloud: &mut Cloud, id: &str, server: &str, device: &str) {
    let attachment = json!({
        "id": id, "attachment_id": uuid(), "volume_id": id, "server_id": server,
        "host_name": null, "device": device, "attached_at": now_without_zone(),
    });
    cloud.store.patch(Kind::Volume, id, json!({"status": "in-use", "attachments": [attachment]}));
}

pub(super) fn delete(cloud: &mut Cloud, id: &str) {
    set_status(cloud, id, "deleting");
    let id = id.to_owned();
    cloud.once_settled(move |cloud| drop(cloud.store.remove(Kind::Volume, &id)));
}

//! Glance v2, read-only: images come and go by lever.

use serde_json::{Value, json};

use super::Service;
use super::cloud::Cloud;
use super::listing::{Order, PAGING, Page, equals};
use super::store::{Doc, Kind, now, uuid};
use super::wire::{Refusal, Reply, Request, Result, refuse};

pub(super) fn add_image(cloud: &mut Cloud, name: &str, tags: &[&str]) -> String {
    let id = uuid();
    let image = json!({
        "id": id, "name": name, "tags": tags, "status": "active", "visibility": "public",
        "disk_format": "raw", "container_format": "bare", "size": 1 << 20, "virtual_size": 1 << 20,
        "checksum": null, "protected": false, "os_hidden": false, "min_ram": 0, "min_disk": 0,
        "owner": cloud.identity.admin_project(), "created_at": now(), "updated_at": now(),
        "self": format!("/v2/images/{id}"), "file": format!("/v2/images/{id}/file"),
        "schema": "/v2/schemas/image",
    });
    cloud.store.insert(Kind::Image, image)
}

pub(super) fn handle(cloud: &Cloud, request: &Request) -> Result {
    let route = request.route();
    if let [] | ["versions"] = route[..] {
        let links = json!([{"rel": "self", "href": cloud.service_url(Service::Image) + "/v2/"}]);
        let versions = json!({"versions": [{"id": "v2.17", "status": "CURRENT", "links": links}]});
        return Ok(Reply::new(if route.is_empty() { 300 } else { 200 }, versions));
    }
    cloud.identity.caller(request)?;
    match (request.method.as_str(), &route[..]) {
        ("GET", ["v2", "images"]) => list(cloud, request),
        ("GET", ["v2", "images", id]) => match cloud.store.get(Kind::Image, id) {
            Some(image) => Ok(Reply::ok(image.public())),
            None => refuse!(404, "No image found with ID {id}"),
        },
        _ => Err(Refusal::no_route()),
    }
}

fn list(cloud: &Cloud, request: &Request) -> Result {
    let mut images: Vec<_> = cloud.store.all(Kind::Image).collect();
    for (key, wanted) in &request.query {
        match key.as_str() {
            "tag" => images.retain(|image| equals(&image["tags"], wanted)),
            "visibility" if wanted == "all" => {}
            key if key == "sort" || PAGING.contains(&key) => {}
            key => {
                let choices = choices(key, wanted)?;
                images.retain(|image| choices.iter().any(|choice| equals(&image[key], choice)));
            }
        }
    }
    let page = Page::of(cloud, request, Kind::Image, Order::NewestFirst, images)?;
    let mut body = json!({
        "images": page.docs.iter().map(|image| image.public()).collect::<Value>(),
        "first": "/v2/images",
        "schema": "/v2/schemas/images",
    });
    if let Some(next) = page.next {
        body["next"] = next.into();
    }
    Ok(Reply::ok(body))
}

/// The values that a filter accepts. In some filters, text before a colon is an operator.
fn choices<'a>(key: &str, filter: &'a str) -> Result<Vec<&'a str>> {
    if !["id", "name", "status", "disk_format", "container_format"].contains(&key) {
        return Ok(vec![filter]);
    }
    Ok(match filter.split_once(':') {
        None => vec![filter],
        Some(("eq", value)) => vec![value],
        Some(("in", list)) => {
            let mut quoted = false;
            let parts = list.split(|c| {
                quoted ^= c == '"';
                c == ',' && !quoted
            });
            parts.map(|part| part.trim_matches('"')).collect()
        }
        Some(_) => refuse!(400, "Unable to filter by unknown operator."),
    })
}

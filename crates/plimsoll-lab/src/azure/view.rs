//! A resource as a read shows it.

use serde_json::{Value, json};

use super::cloud::Cloud;
use super::compute;
use super::id::Id;
use super::json::Json;
use super::kinds::{AVAILABILITY_SET, Place, Style};
use super::links::{self, Back};
use super::store::Resource;
use super::wire::{Reply, Request, Result};

pub(super) fn get(cloud: &Cloud, request: &Request, id: &Id) -> Result {
    let resource = cloud.find(id)?;
    let mut reply = Reply::new(200, show(cloud, resource));
    if id.is_machine() && request.param("$expand").eq_ignore_ascii_case("instanceView") {
        reply.body.set("properties.instanceView", compute::instance_view(cloud, resource));
    }
    Ok(match etag(cloud, resource) {
        Some(etag) => reply.with("etag", etag),
        None => reply,
    })
}

pub(super) fn show(cloud: &Cloud, resource: &Resource) -> Value {
    let (id, mut view) = (&resource.id, resource.body.clone());
    view.fill(&json!({"id": id.text, "name": id.name(), "type": id.type_name}));
    view.offer("etag", etag(cloud, resource));
    if !id.kind.style.is_synchronous() || id.kind.name.is_empty() {
        view.set("properties.provisioningState", resource.state);
    }
    for (kind, path) in id.kind.lists() {
        let mut children = cloud.store.of_type(kind.name, &id.key);
        children.sort_by_key(|child| child.order);
        view.set(&path, Vec::from_iter(children.into_iter().map(|child| show(cloud, child))));
    }
    for user in cloud.store.users(&id.key) {
        let text = if id.is(AVAILABILITY_SET) { user.id.shouted() } else { user.id.text.clone() };
        let properties = view.slot("properties");
        for (link, _) in links::held_by(user).filter(|(_, target)| *target == id.key) {
            match link.back {
                Back::None => {}
                Back::One(field) => properties.set(field, json!({"id": text})),
                Back::Many(field) => properties.push(field, json!({"id": text})),
            }
        }
    }
    (id.kind.show)(cloud, resource, &mut view);
    view
}

/// A resource shares its ETag with the children that it lists.
pub(super) fn etag(cloud: &Cloud, resource: &Resource) -> Option<String> {
    let id = &resource.id;
    let is_listed = id.kind.place != Place::Apart;
    let (count, guid) =
        &if is_listed { cloud.store.get(&id.root().key)? } else { resource }.version;
    match id.kind.style {
        style if style.is_network() => Some(format!("W/\"{guid}\"")),
        Style::Compute if id.is_root() || id.is_machine() => Some(format!("\"{count}\"")),
        Style::Dns | Style::Record => Some(guid.clone()),
        _ => None,
    }
}

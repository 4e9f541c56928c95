//! PUT and PATCH. A write takes effect whole or not at all.

use serde_json::{Value, json};

use super::cloud::Cloud;
use super::id::Id;
use super::json::{Json, guid};
use super::kinds::{
    GROUP, IDENTITY, PEERING, Place, ROLE_ASSIGNMENT, SCALE_SET, SUBNET, Style, VM,
};
use super::operations::{self, Work};
use super::store::{Resource, SUCCEEDED};
use super::wire::{Refusal, Reply, Request, Result, refuse};
use super::{addresses, compute, links, removal, tags, view};

/// What a client may send back as it read it, to no effect.
const READ_ONLY: [&str; 9] = [
    "id",
    "name",
    "type",
    "etag",
    "resources",
    "properties.provisioningState",
    "properties.resourceGuid",
    "properties.defaultSecurityRules",
    "properties.instanceView",
];

/// The first api-version at which a VNet keeps its subnets when a PUT has no such list.
const KEEPS_SUBNETS: &str = "2023-11-01";

pub(super) fn put(cloud: &mut Cloud, request: &Request, id: &Id, body: Value) -> Result {
    cloud.find_parent(id)?;
    if let Some(group) =
        id.group().filter(|it| cloud.find(it).is_ok_and(|it| it.state == "Deleting"))
    {
        let name = group.name();
        refuse!(409, ResourceGroupBeingDeleted, "The resource group '{name}' is being deleted.");
    }
    check_conditions(cloud, request, id)?;
    operations::check_turn(cloud, id)?;
    let before = cloud.store.get(&id.key).map(|old| old.state);
    let nics = compute::interfaces(&body);

    cloud.store.begin();
    let written = write(cloud, id, body, request.param("api-version")).and_then(|mut written| {
        if id.is(SCALE_SET) {
            written.keys.extend(compute::scale_sets::resize(cloud, id)?);
        }
        Ok(written)
    });
    cloud.store.end(written.is_ok());
    if id.is(VM) && before.is_none() && written.as_ref().is_err_and(|it| it.status == 409) {
        compute::reserve(cloud, nics);
    }
    let Written { keys, changed } = written?;

    let (style, created) = (id.kind.style, before.is_none());
    let idle = !changed && before == Some(SUCCEEDED);
    let work = Work::Write { created, idle };
    let mut headers = operations::start(cloud, request, id, work, keys);
    if created && id.is(IDENTITY) {
        // It is no operation's, and a client must not poll it.
        headers.push(("location".into(), id.text.clone()));
    }
    let status = match style {
        Style::Disk | Style::Dns => 202,
        _ if !created => 200,
        Style::Plain(status) => status,
        _ => 201,
    };
    let body = if style == Style::Dns { json!({}) } else { view::show(cloud, cloud.find(id)?) };
    Ok(Reply { status, body, headers })
}

/// A PUT of the resource as it is, with the fields that are sent in place of its own.
pub(super) fn patch(cloud: &mut Cloud, request: &Request, id: &Id) -> Result {
    let mut body = request.body.clone();
    let tags = body.unset("tags");
    body.fill(&view::show(cloud, cloud.find(id)?));
    if !tags.is_null() {
        body.set("tags", tags);
    }
    put(cloud, request, id, body)
}

pub(super) fn check_conditions(cloud: &Cloud, request: &Request, id: &Id) -> Result<()> {
    let current = cloud.store.get(&id.key);
    // Types without an ETag ignore conditions.
    let style = id.kind.style;
    if matches!(style, Style::Plain(_) | Style::Group | Style::Disk) {
        return Ok(());
    }
    if current.is_some() && request.header("if-none-match") == Some("*") {
        refuse!(412, PreconditionFailed, "Resource {} already exists.", id.text);
    }
    let Some(wanted) = request.header("if-match") else { return Ok(()) };
    let etag = current.and_then(|current| view::etag(cloud, current));
    if current.is_some() && (wanted == "*" || etag.as_deref().is_none_or(|etag| etag == wanted)) {
        return Ok(());
    }
    let message = format!(
        "Etag provided in if-match header {wanted} does not match etag {} of resource {}.",
        etag.unwrap_or_default(),
        id.text
    );
    Err(if style.is_network() {
        Refusal::new(412, "PreconditionFailed", "Precondition failed.")
            .detail("PreconditionFailedEtagMismatch", message)
    } else {
        Refusal::new(412, "PreconditionFailed", message)
    })
}

pub(super) struct Written {
    /// The resource and the children that it lists.
    keys: Vec<String>,
    /// In more than tags.
    changed: bool,
}

/// Stores a resource with its children. The caller takes the changes back if this fails.
pub(super) fn write(cloud: &mut Cloud, id: &Id, mut body: Value, version: &str) -> Result<Written> {
    let mut drafts = Vec::new();
    let mut dropped = Vec::new();
    for (kind, path) in id.kind.lists() {
        let sent = body.unset(&path);
        let is_kept = kind.name == PEERING || (kind.name == SUBNET && version >= KEEPS_SUBNETS);
        let entries = match sent {
            Value::Null if is_kept => continue,
            Value::Null => Vec::new(),
            Value::Array(entries) => entries,
            _ => refuse!(400, InvalidRequestFormat, "{path} must be a list."),
        };
        for entry in entries {
            let child = cloud.store.spelled(&id.child(kind.name, entry.text("name")));
            check_name(&child, entry.text("name"))?;
            if drafts.iter().any(|(earlier, _): &(Id, _)| earlier.key == child.key) {
                refuse!(400, DuplicateResourceName, "{} is listed twice.", child.text);
            }
            drafts.push((child, entry));
        }
        let stored = cloud.store.of_type(kind.name, &id.key).into_iter().map(|it| it.id.clone());
        dropped.extend(stored.filter(|old| drafts.iter().all(|(new, _)| new.key != old.key)));
    }
    check_name(id, id.name())?;
    drafts.insert(0, (id.clone(), body));

    // Siblings refer to each other, so all are stored before any is checked.
    let mut staged = Vec::new();
    for (id, body) in drafts {
        staged.push(stage(cloud, &id, body)?);
    }
    for old in &dropped {
        removal::check_unused(cloud, old, &id.key)?;
        removal::remove(cloud, &old.key);
    }
    let mut written = Written { keys: Vec::new(), changed: !dropped.is_empty() };
    for (mut new, old) in staged {
        new.claims.clear();
        links::resolve(cloud, &mut new, old.as_ref())?;
        (new.id.kind.prepare)(cloud, &mut new, old.as_ref())?;
        written.changed |= old.is_none_or(|old| old.body["properties"] != new.body["properties"]);
        written.keys.push(new.id.key.clone());
        cloud.store.insert(new);
    }
    let holder = if id.kind.place == Place::Apart { id } else { id.root() };
    cloud.store.update(&holder.key, Resource::touch);
    Ok(written)
}

/// Stores a body as it is sent, but for defaults. Returns the new version and the old.
fn stage(cloud: &mut Cloud, id: &Id, mut body: Value) -> Result<(Resource, Option<Resource>)> {
    if !body.is_object() || !matches!(body["properties"], Value::Null | Value::Object(_)) {
        refuse!(400, InvalidRequestContent, "The request content is not a resource.");
    }
    let old = cloud.store.get(&id.key).cloned();
    for path in READ_ONLY {
        body.unset(path);
    }
    links::drop_back_references(id, &mut body);
    body.fill(&serde_json::from_str(id.kind.defaults).unwrap_or_default());
    let has_location = id.is_root() && !id.is(ROLE_ASSIGNMENT);
    if has_location || body.get("location").is_some() {
        check_place(cloud, id, &mut body, old.as_ref())?;
        tags::check(cloud, &mut body)?;
    }
    if id.kind.style.is_network() && (id.is_root() || id.is(PEERING)) {
        const GUID: &str = "properties.resourceGuid";
        body.set(GUID, old.as_ref().map_or_else(guid, |old| old.body.text(GUID).into()));
    }
    let mut new = old.clone().unwrap_or_else(|| cloud.store.blank(id));
    new.body = body;
    // Siblings may swap ports or priorities, but a new one must not get an old one's address.
    new.claims.retain(|claim| addresses::is_address_claim(claim));
    cloud.store.insert(new.clone());
    Ok((new, old))
}

fn check_name(id: &Id, name: &str) -> Result<()> {
    let is_made_of = |others: &str| name.chars().all(|c| c.is_alphanumeric() || others.contains(c));
    let fits = |longest| (1..=longest).contains(&name.len()) && !name.ends_with('.');
    if id.is(GROUP) && !(fits(90) && is_made_of("-_.()")) {
        refuse!(400, InvalidResourceGroup, "The resource group name '{name}' is not valid.");
    }
    if id.kind.style.is_network() && !(fits(80) && is_made_of("-_.") && !name.ends_with('-')) {
        refuse!(400, InvalidResourceName, "Resource name {name} is invalid.");
    }
    Ok(())
}

/// The location and the zones, neither of which can change.
fn check_place(cloud: &Cloud, id: &Id, body: &mut Value, old: Option<&Resource>) -> Result<()> {
    let sent = body.text("location").to_owned();
    let location = sent.to_lowercase().replace(' ', "");
    let zones = match (id.kind.style, location.as_str()) {
        (_, "") => refuse!(400, LocationRequired, "The location property is required."),
        (Style::Dns, location) => (location == "global").then_some(&[][..]),
        (_, location) => cloud.catalog.zones(location),
    };
    let Some(zones) = zones else {
        let code = match id.kind.name {
            GROUP => "LocationNotAvailableForResourceGroup",
            _ => "LocationNotAvailableForResourceType",
        };
        let message = format!("The provided location '{sent}' is not available.");
        return Err(Refusal::new(400, code, message));
    };
    if let Some(zone) = body.items("zones").iter().find(|it| !zones.iter().any(|zone| *it == zone))
    {
        refuse!(400, AvailabilityZoneNotSupported, "Zone {zone} is not available in '{location}'.");
    }
    if let Some(old) = old {
        let (name, was) = (id.name(), old.body.text("location"));
        if !was.is_empty() && was != location {
            let code = if id.is(GROUP) {
                "InvalidResourceGroupLocation"
            } else {
                "InvalidResourceLocation"
            };
            return Err(Refusal::new(409, code, format!("'{name}' already exists in '{was}'.")));
        }
        let (before, after) = (old.body.items("zones"), body.items("zones"));
        let may_spread = id.is(SCALE_SET) && !before.is_empty();
        if (before.len() != after.len() && !may_spread)
            || !before.iter().all(|zone| after.contains(zone))
        {
            refuse!(
                400,
                ResourceAvailabilityZonesCannotBeModified,
                "'{name}' cannot change zones."
            );
        }
    }
    body.set("location", location);
    Ok(())
}

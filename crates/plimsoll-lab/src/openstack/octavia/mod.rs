//! Octavia v2: the routes, and the provisioning states that every change passes through.
//!
//! No health reports arrive, so `operating_status` stays `OFFLINE`.

mod resources;

use serde_json::{Value, json};

use super::cloud::Cloud;
use super::keystone::Caller;
use super::listing::{self, Order, PAGING, Page, TAG_FILTERS};
use super::store::{Doc, Kind, now_without_zone, overlay, uuid};
use super::wire::{Refusal, Reply, Request, Result, refuse};
use super::{Service, neutron};
use resources::{LOAD_BALANCER, MEMBER, POOL, RESOURCES, Resource};

const STATUS: &str = "provisioning_status";
/// The note, on every resource, of the load balancer that it belongs to.
const BALANCER: &str = "_balancer";
const LATEST_MINOR: u32 = 30;

pub(super) fn handle(cloud: &mut Cloud, request: &Request) -> Result {
    let route = request.route();
    if route.is_empty() {
        return Ok(versions(cloud));
    }
    let caller = &cloud.identity.caller(request)?;
    let ["v2" | "v2.0", "lbaas", route @ ..] = &route[..] else { return Err(Refusal::no_route()) };
    let (resource, pool, route) = match route {
        ["providers"] => {
            let providers =
                resources::PROVIDERS.map(|name| json!({"name": name, "description": "Amphora"}));
            return Ok(Reply::ok(json!({"providers": providers})));
        }
        ["flavors"] => {
            let flavor = json!({"id": resources::FLAVOR_ID, "name": "small", "enabled": true});
            return Ok(Reply::ok(json!({"flavors": [flavor], "flavors_links": []})));
        }
        ["pools", pool, "members", route @ ..] => {
            (&MEMBER, Some(find(cloud, caller, &POOL, pool)?.id().to_owned()), route)
        }
        [collection, route @ ..] if *collection != "members" => {
            let resource = RESOURCES.into_iter().find(|it| it.plural() == *collection);
            (resource.ok_or_else(Refusal::no_route)?, None, route)
        }
        _ => return Err(Refusal::no_route()),
    };
    let pool = pool.as_deref();
    let (status, id) = match (request.method.as_str(), route) {
        ("GET", []) => return list(cloud, caller, resource, pool, request),
        ("POST", []) => (201, create(cloud, caller, resource, pool, &request.body)?),
        (method, [id]) => {
            let doc = find(cloud, caller, resource, id)?.clone();
            if pool.is_some_and(|pool| doc["_pool"] != pool) {
                refuse!(404, "Member {id} not found.");
            }
            match method {
                "GET" => {}
                "PUT" => update(cloud, resource, &doc, &request.body)?,
                "DELETE" => return delete(cloud, resource, &doc, request),
                _ => return Err(Refusal::no_route()),
            }
            (200, doc.id().to_owned())
        }
        _ => return Err(Refusal::no_route()),
    };
    let doc = show(cloud, resource.kind, find(cloud, caller, resource, &id)?);
    Ok(Reply::new(status, json!({resource.name: listing::select_fields(request, doc)})))
}

fn versions(cloud: &Cloud) -> Reply {
    let version = |minor| {
        json!({
            "id": format!("v2.{minor}"),
            "status": if minor == LATEST_MINOR { "CURRENT" } else { "SUPPORTED" },
            "links": [{"rel": "self", "href": cloud.service_url(Service::LoadBalancer) + "/v2"}],
        })
    };
    Reply::ok(json!({"versions": (0..=LATEST_MINOR).map(version).collect::<Value>()}))
}

/// Unlike the other services, Octavia admits that another project's resource exists.
fn find<'a>(cloud: &'a Cloud, caller: &Caller, resource: &Resource, id: &str) -> Result<&'a Value> {
    match cloud.store.get(resource.kind, id) {
        Some(doc) if caller.may_use(doc.text("project_id")) => Ok(doc),
        Some(_) => refuse!(403, "Policy does not allow this request to be performed."),
        None => refuse!(404, "{} {id} not found.", resource.title),
    }
}

fn show(cloud: &Cloud, kind: Kind, stored: &Value) -> Value {
    let (id, mut doc) = (stored.id(), stored.public());
    let children = |kind, key| -> Value {
        cloud.store.with(kind, key, id).map(|child| json!({"id": child.id()})).collect()
    };
    let balancers = json!([{"id": stored[BALANCER]}]);
    doc.merge(match kind {
        Kind::LoadBalancer => json!({
            "listeners": children(Kind::Listener, BALANCER), "pools": children(Kind::Pool, BALANCER),
        }),
        Kind::Listener => json!({"loadbalancers": balancers}),
        Kind::Pool => json!({
            "loadbalancers": balancers,
            "listeners": children(Kind::Listener, "default_pool_id"),
            "members": children(Kind::Member, "_pool"),
            "healthmonitor_id": children(Kind::Monitor, "_pool")[0]["id"],
        }),
        Kind::Monitor => json!({"pools": [{"id": stored["_pool"]}]}),
        _ => Value::Null,
    });
    doc
}

fn list(
    cloud: &Cloud,
    caller: &Caller,
    resource: &Resource,
    pool: Option<&str>,
    request: &Request,
) -> Result {
    let mut docs: Vec<_> = cloud.store.all(resource.kind).collect();
    docs.retain(|doc| caller.may_use(doc.text("project_id")) && listing::tags_match(request, doc));
    docs.retain(|doc| pool.is_none_or(|pool| doc["_pool"] == pool));
    let known = blank(caller, resource);
    for (key, wanted) in &request.query {
        let key = match key.as_str() {
            key if key == "fields" || PAGING.contains(&key) || TAG_FILTERS.contains(&key) => {
                continue;
            }
            "loadbalancer_id" | "load_balancer_id" => BALANCER,
            "pool_id" => "_pool",
            key if known.get(key).is_some() => key,
            _ => refuse!(400, "One or more arguments are either duplicate or invalid"),
        };
        docs.retain(|doc| listing::equals(&doc[key], wanted));
    }
    let key = resource.plural();
    let mut reply = Page::of(cloud, request, resource.kind, Order::OldestFirst, docs)?.reply(
        cloud,
        request,
        &key,
        |doc| listing::select_fields(request, show(cloud, resource.kind, doc)),
    );
    let links = format!("{key}_links");
    reply.body[&links] = reply.body.items(&links).into();
    Ok(reply)
}

/// A new resource with every attribute at its default.
fn blank(caller: &Caller, resource: &Resource) -> Value {
    let common = json!({
        "id": uuid(), "name": "", "tags": [], "admin_state_up": true,
        "project_id": caller.project, "tenant_id": caller.project,
        STATUS: "PENDING_CREATE", "operating_status": "OFFLINE",
        "created_at": now_without_zone(), "updated_at": null,
    });
    overlay(common, (resource.defaults)())
}

fn create(
    cloud: &mut Cloud,
    caller: &Caller,
    resource: &Resource,
    pool: Option<&str>,
    body: &Value,
) -> Result<String> {
    let mut doc = overlay(blank(caller, resource), resource.accept_create(body)?);
    if !caller.may_use(doc.text("project_id")) {
        refuse!(403, "Policy does not allow this request to be performed.");
    }
    if let Some(pool) = pool {
        doc["pool_id"] = pool.into();
    }
    (resource.place)(cloud, caller, &mut doc)?;
    let (kind, balancer) = (resource.kind, doc.text(BALANCER).to_owned());
    let id = cloud.store.insert(kind, doc);
    let held = kind == Kind::Member && cloud.troubles.members_held;
    let subject = id.clone();
    begin(cloud, kind, &id, &balancer, "PENDING_CREATE", move |cloud| {
        if held && cloud.troubles.members_held {
            cloud.store.patch(kind, &subject, json!({"_held": "yes"}));
        } else {
            set_status(cloud, kind, &subject, "ACTIVE");
        }
    });
    Ok(id)
}

fn update(cloud: &mut Cloud, resource: &Resource, doc: &Value, body: &Value) -> Result<()> {
    let changes = resource.accept_update(body)?;
    let (kind, id) = (resource.kind, doc.id().to_owned());
    resources::check_sources(cloud, doc.text(BALANCER), &changes)?;
    check_mutable(cloud, doc.text(BALANCER))?;
    // As in Octavia, the new values show only once they have been applied.
    begin(cloud, kind, doc.id(), doc.text(BALANCER), "PENDING_UPDATE", move |cloud| {
        cloud.store.patch(kind, &id, changes);
        set_status(cloud, kind, &id, "ACTIVE");
    });
    Ok(())
}

fn delete(cloud: &mut Cloud, resource: &Resource, doc: &Value, request: &Request) -> Result {
    let (kind, id) = (resource.kind, doc.id().to_owned());
    if kind == Kind::LoadBalancer {
        let cascade = request.param("cascade").is_some_and(|it| it.eq_ignore_ascii_case("true"));
        let has = |kind| cloud.store.with(kind, BALANCER, &id).next().is_some();
        if !cascade && (has(Kind::Listener) || has(Kind::Pool)) {
            refuse!(400, "Validation failure: Cannot delete Load Balancer {id} - it has children");
        }
        let status = doc.text(STATUS);
        if status.starts_with("PENDING") {
            refuse!(409, "Invalid state {status} of loadbalancer resource {id}");
        }
    } else {
        check_mutable(cloud, doc.text(BALANCER))?;
    }
    begin(cloud, kind, doc.id(), doc.text(BALANCER), "PENDING_DELETE", move |cloud| {
        let Some(doc) = cloud.store.remove(kind, &id) else { return };
        for child in RESOURCES {
            cloud.store.remove_with(child.kind, BALANCER, &id);
            cloud.store.remove_with(child.kind, "_pool", &id);
        }
        for listener in cloud.store.ids_with(Kind::Listener, "default_pool_id", &id) {
            cloud.store.patch(Kind::Listener, &listener, json!({"default_pool_id": null}));
        }
        if doc["_owns_port"] == true {
            neutron::ports::remove(cloud, doc.text("vip_port_id"));
        }
    });
    Ok(Reply::empty(204))
}

fn check_mutable(cloud: &Cloud, id: &str) -> Result<()> {
    if cloud.store.get(LOAD_BALANCER.kind, id).is_none_or(|it| it[STATUS] != "ACTIVE") {
        refuse!(409, "Load Balancer {id} is immutable and cannot be updated.");
    }
    Ok(())
}

/// Locks the load balancer until `finish` has run.
fn begin(
    cloud: &mut Cloud,
    kind: Kind,
    id: &str,
    balancer: &str,
    pending: &str,
    finish: impl FnOnce(&mut Cloud) + Send + 'static,
) {
    cloud.store.patch(Kind::LoadBalancer, balancer, json!({STATUS: "PENDING_UPDATE"}));
    cloud.store.patch(kind, id, json!({STATUS: pending}));
    let balancer = balancer.to_owned();
    cloud.once_settled(move |cloud| {
        finish(cloud);
        let status = if cloud.troubles.load_balancers_failed { "ERROR" } else { "ACTIVE" };
        set_status(cloud, Kind::LoadBalancer, &balancer, status);
    });
}

fn set_status(cloud: &mut Cloud, kind: Kind, id: &str, status: &str) {
    cloud.store.patch(kind, id, json!({STATUS: status, "updated_at": now_without_zone()}));
}

pub(super) fn hold_members(cloud: &mut Cloud, on: bool) {
    cloud.troubles.members_held = on;
    if !on {
        for id in cloud.store.ids_with(Kind::Member, "_held", "yes") {
            cloud.store.patch(Kind::Member, &id, json!({"_held": null}));
            set_status(cloud, Kind::Member, &id, "ACTIVE");
        }
    }
}

pub(super) fn fail_load_balancers(cloud: &mut Cloud, on: bool) {
    cloud.troubles.load_balancers_failed = on;
    let (from, to) = if on { ("ACTIVE", "ERROR") } else { ("ERROR", "ACTIVE") };
    for id in cloud.store.ids_with(Kind::LoadBalancer, STATUS, from) {
        set_status(cloud, Kind::LoadBalancer, &id, to);
    }
}

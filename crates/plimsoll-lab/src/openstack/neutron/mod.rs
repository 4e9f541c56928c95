//! Neutron v2.0: the routes, and what all its resources have in common.

mod addresses;
mod floating_ips;
mod networks;
pub(super) mod ports;
mod routers;
mod schema;
mod security_groups;
mod tags;
mod trunks;

use serde_json::{Value, json};

use super::Service;
use super::cloud::Cloud;
use super::keystone::Caller;
use super::listing::{self, Order, PAGING, Page, TAG_FILTERS};
use super::store::{Doc, Kind, now, overlay, uuid};
use super::wire::{Refusal, Reply, Request, Result, refuse};
use schema::{Action, Resource};

/// Only those that are simulated. `tag-creation` is `POST .../tags`, not tags in a create request.
const EXTENSIONS: [&str; 21] = [
    "allowed-address-pairs",
    "binding",
    "ext-gw-mode",
    "external-net",
    "filter-validation",
    "fip-port-details",
    "net-mtu",
    "net-mtu-writable",
    "pagination",
    "port-security",
    "port-trusted-vif",
    "project-id",
    "router",
    "security-group",
    "standard-attr-description",
    "standard-attr-revisions",
    "standard-attr-tag",
    "standard-attr-timestamp",
    "tag-creation",
    "trunk",
    "uplink-status-propagation",
];

fn has_extension(cloud: &Cloud, alias: &str) -> bool {
    EXTENSIONS.contains(&alias) && !cloud.options.without_extensions.iter().any(|it| it == alias)
}

pub(super) fn seed(cloud: &mut Cloud) -> Result<()> {
    let admin = Caller::service(cloud.identity.admin_project());
    let network = json!({"name": "public", "router:external": true});
    let network = networks::create_network(cloud, &admin, network)?;
    let subnet = json!({
        "name": "public", "network_id": network, "ip_version": 4, "cidr": "198.18.0.0/16",
        "enable_dhcp": false,
    });
    networks::create_subnet(cloud, &admin, subnet).map(drop)
}

pub(super) fn handle(cloud: &mut Cloud, request: &Request) -> Result {
    let route = request.route();
    if route.is_empty() {
        let links =
            json!([{"rel": "self", "href": cloud.service_url(Service::Network) + "/v2.0/"}]);
        let version = json!({"id": "v2.0", "status": "CURRENT", "links": links});
        return Ok(Reply::ok(json!({"versions": [version]})));
    }
    let caller = &cloud.identity.caller(request)?;
    let ["v2.0", collection, rest @ ..] = &route[..] else { return Err(Refusal::no_route()) };
    if *collection == "extensions" {
        return extensions(cloud, rest);
    }
    let resource = Resource::at(cloud, collection)?;
    let kind = resource.kind;
    let one = |cloud: &Cloud, id| {
        let doc = show(cloud, resource, find(cloud, caller, kind, id)?);
        Ok(Reply::ok(json!({resource.name: listing::select_fields(request, doc)})))
    };
    match (request.method.as_str(), rest) {
        ("GET", []) => list(cloud, caller, resource, request),
        ("POST", []) => post(cloud, caller, resource, &request.body),
        ("GET", [id]) => one(cloud, id),
        ("PUT", [id]) if kind != Kind::Rule => {
            let changes = &request.body[resource.name];
            let changes = resource.accept(cloud, caller, Action::Update, changes)?;
            let old = find_own(cloud, caller, kind, id)?;
            update(cloud, caller, kind, &old, changes)?;
            one(cloud, id)
        }
        ("DELETE", [id]) => {
            let doc = find_own(cloud, caller, kind, id)?;
            delete(cloud, caller, kind, &doc).map(|()| Reply::empty(204))
        }
        (_, [id, "tags", tag @ ..]) if kind != Kind::Rule => {
            tags::handle(cloud, caller, request, kind, id, tag)
        }
        (method, [id, action]) => {
            let (doc, body) = (&find_own(cloud, caller, kind, id)?, &request.body);
            match (kind, method, *action) {
                (Kind::Router, "PUT", "add_router_interface") => {
                    routers::add_interface(cloud, caller, doc, body)
                }
                (Kind::Router, "PUT", "remove_router_interface") => {
                    routers::remove_interface(cloud, doc, body)
                }
                (Kind::Trunk, ..) => trunks::subports(cloud, caller, doc, method, action, body),
                _ => Err(Refusal::no_route()),
            }
        }
        _ => Err(Refusal::no_route()),
    }
}

fn extensions(cloud: &Cloud, route: &[&str]) -> Result {
    let describe = |alias: &str| {
        json!({
            "alias": alias, "name": alias, "description": "", "links": [],
            "updated": "2025-04-02T00:00:00-00:00",
        })
    };
    match route {
        [] => {
            let present = EXTENSIONS.into_iter().filter(|alias| has_extension(cloud, alias));
            Ok(Reply::ok(json!({"extensions": present.map(describe).collect::<Value>()})))
        }
        [alias] if has_extension(cloud, alias) => {
            Ok(Reply::ok(json!({"extension": describe(alias)})))
        }
        _ => refuse!(404, "Extension with alias {} does not exist", route.join("/")),
    }
}

fn visible(cloud: &Cloud, caller: &Caller, kind: Kind, doc: &Value) -> bool {
    let network = || cloud.store.get(Kind::Network, doc.text("network_id"));
    caller.may_use(doc.text("project_id"))
        || match kind {
            Kind::Network => doc["shared"] == true || doc["router:external"] == true,
            Kind::Subnet => network().is_some_and(|it| visible(cloud, caller, Kind::Network, it)),
            Kind::Port => network().is_some_and(|it| it["project_id"] == caller.project),
            _ => false,
        }
}

/// A resource that the caller can see. Another project's is as good as absent.
pub(super) fn find<'a>(
    cloud: &'a Cloud,
    caller: &Caller,
    kind: Kind,
    id: &str,
) -> Result<&'a Value> {
    if let Some(doc) = cloud.store.get(kind, id).filter(|doc| visible(cloud, caller, kind, doc)) {
        return Ok(doc);
    }
    match kind {
        Kind::Router => refuse!(404, RouterNotFound, "Router {id} could not be found"),
        Kind::FloatingIp => refuse!(404, FloatingIPNotFound, "Floating IP {id} could not be found"),
        Kind::SecurityGroup => {
            refuse!(404, SecurityGroupNotFound, "Security group {id} does not exist")
        }
        Kind::Rule => {
            refuse!(404, SecurityGroupRuleNotFound, "Security group rule {id} does not exist")
        }
        _ => {
            let message = format!("{kind:?} {id} could not be found.");
            Err(Refusal::typed(404, &format!("{kind:?}NotFound"), message))
        }
    }
}

/// A copy of a resource that the caller may change.
fn find_own(cloud: &Cloud, caller: &Caller, kind: Kind, id: &str) -> Result<Value> {
    let doc = find(cloud, caller, kind, id)?;
    if !caller.may_use(doc.text("project_id")) {
        refuse!(403, PolicyNotAuthorized, "Changing {kind:?} {id} is disallowed by policy");
    }
    Ok(doc.clone())
}

/// A new document: the standard attributes, then `defaults`, then `given`.
fn fresh(caller: &Caller, defaults: Value, given: Value) -> Value {
    let standard = json!({
        "id": uuid(), "project_id": caller.project, "tenant_id": caller.project,
        "description": "", "tags": [], "created_at": now(), "updated_at": now(),
        "revision_number": 1,
    });
    overlay(overlay(standard, defaults), given)
}

/// Changes a stored resource and counts a revision.
pub(super) fn revise(cloud: &mut Cloud, kind: Kind, id: &str, changes: Value) {
    let revision = cloud.store.get(kind, id).and_then(|doc| doc["revision_number"].as_u64());
    let stamp = json!({"revision_number": revision.unwrap_or(0) + 1, "updated_at": now()});
    cloud.store.patch(kind, id, overlay(changes, stamp));
}

fn show(cloud: &Cloud, resource: &Resource, stored: &Value) -> Value {
    let mut doc = stored.public();
    match resource.kind {
        Kind::Network => {
            doc["subnets"] = cloud.store.ids_with(Kind::Subnet, "network_id", stored.id()).into();
        }
        Kind::SecurityGroup => {
            let rules = cloud.store.with(Kind::Rule, "security_group_id", stored.id());
            doc["security_group_rules"] = rules.map(Value::public).collect();
        }
        Kind::FloatingIp => doc["port_details"] = floating_ips::port_details(cloud, stored),
        _ => {}
    }
    resource.hide_missing(cloud, &mut doc);
    doc
}

fn list(cloud: &mut Cloud, caller: &Caller, resource: &Resource, request: &Request) -> Result {
    let kind = resource.kind;
    if kind == Kind::SecurityGroup {
        security_groups::default_group(cloud, caller);
    }
    let cloud = &*cloud;
    let tagging = has_extension(cloud, "standard-attr-tag");
    let keys = request.query.iter().map(|(key, _)| key.as_str());
    let (filters, unknown): (Vec<_>, Vec<_>) = keys
        .filter(|key| *key != "fields" && !PAGING.contains(key))
        .filter(|key| !(tagging && TAG_FILTERS.contains(key)))
        .partition(|key| *key != "tags" && resource.knows(cloud, key));
    if !unknown.is_empty() && has_extension(cloud, "filter-validation") {
        refuse!(400, "['{}'] is invalid attribute for filtering", unknown.join("', '"));
    }
    // A repeated parameter offers alternatives; different parameters must all hold.
    let passes = |doc: &Value, key: &str| match key {
        "fixed_ips" => ports::fixed_ips_match(doc, request.params(key)),
        _ => request.params(key).any(|wanted| listing::equals(&doc[key], wanted)),
    };
    let docs: Vec<_> = (cloud.store.all(kind))
        .filter(|doc| visible(cloud, caller, kind, doc))
        .filter(|doc| filters.iter().all(|key| passes(doc, key)))
        .filter(|doc| !tagging || listing::tags_match(request, doc))
        .collect();
    let backwards = request.param("page_reverse").is_some_and(|it| it.eq_ignore_ascii_case("true"));
    let order = if backwards { Order::ByIdBackwards } else { Order::ById };
    if let Some(marker) = request.param("marker") {
        find(cloud, caller, kind, marker)?;
    }
    let mut page = Page::of(cloud, request, kind, order, docs)?;
    if backwards {
        page.docs.reverse();
        page.next = page.docs.last().map(|last| listing::link(request, last.id()));
    }
    let paged = page.next.is_some() || request.param("limit").or(request.param("marker")).is_some();
    let previous = page.docs.first().filter(|_| paged).map(|it| listing::link(request, it.id()));
    let key = resource.plural();
    let mut reply = page.reply(cloud, request, &key, |doc| {
        listing::select_fields(request, show(cloud, resource, doc))
    });
    if let Some(previous) = previous {
        let href = format!("{}{previous}&page_reverse=True", cloud.service_url(Service::Network));
        let key = format!("{key}_links");
        let mut links = reply.body.items(&key).to_vec();
        links.push(json!({"rel": "previous", "href": href}));
        reply.body[key] = links.into();
    }
    Ok(reply)
}

/// Creates one resource, or several: all of them or none.
fn post(cloud: &mut Cloud, caller: &Caller, resource: &Resource, body: &Value) -> Result {
    let (kind, plural) = (resource.kind, resource.plural());
    let bulk = body[&plural].is_array();
    let given = if bulk { body.items(&plural) } else { std::slice::from_ref(&body[resource.name]) };
    if given.is_empty() {
        refuse!(400, "Resources required");
    }
    let accepted = given.iter().map(|one| resource.accept(cloud, caller, Action::Create, one));
    let accepted = accepted.collect::<Result<Vec<_>>>()?;
    if kind == Kind::Rule {
        security_groups::refuse_repeats(&accepted)?;
    }
    let mut created = Vec::new();
    for given in accepted {
        match create(cloud, caller, kind, given) {
            Ok(id) => created.extend(cloud.store.get(kind, &id).cloned()),
            Err(refusal) => {
                created.iter().try_for_each(|doc| delete(cloud, caller, kind, doc))?;
                return Err(refusal);
            }
        }
    }
    let mut shown = created.iter().map(|doc| show(cloud, resource, doc));
    let body = match bulk {
        true => json!({plural: shown.collect::<Value>()}),
        false => json!({resource.name: shown.next()}),
    };
    Ok(Reply::new(201, body))
}

fn create(cloud: &mut Cloud, caller: &Caller, kind: Kind, mut given: Value) -> Result<String> {
    let project = given.given("project_id").or(given.given("tenant_id")).unwrap_or(&caller.project);
    if !caller.may_use(project) {
        refuse!(
            400,
            "Specifying 'project_id' or 'tenant_id' other than the authenticated project in \
             request requires admin privileges"
        );
    }
    let caller = &Caller { project: project.into(), ..caller.clone() };
    ["project_id", "tenant_id", "tags"].into_iter().for_each(|key| given.unset(key));
    match kind {
        Kind::Network => networks::create_network(cloud, caller, given),
        Kind::Subnet => networks::create_subnet(cloud, caller, given),
        Kind::Port => ports::create(cloud, caller, given),
        Kind::Router => routers::create(cloud, caller, given),
        Kind::FloatingIp => floating_ips::create(cloud, caller, given),
        Kind::SecurityGroup => security_groups::create_group(cloud, caller, given),
        Kind::Rule => security_groups::create_rule(cloud, caller, &given),
        _ => trunks::create(cloud, caller, given),
    }
}

fn update(
    cloud: &mut Cloud,
    caller: &Caller,
    kind: Kind,
    old: &Value,
    mut changes: Value,
) -> Result<()> {
    match kind {
        Kind::Subnet => networks::check_subnet(&overlay(old.clone(), changes.clone()))?,
        Kind::Port => ports::prepare_update(cloud, caller, old, &mut changes)?,
        Kind::Router => routers::set_gateway(cloud, caller, Action::Update, old, &mut changes)?,
        Kind::FloatingIp => floating_ips::associate(cloud, caller, old, &mut changes)?,
        _ => {}
    }
    revise(cloud, kind, old.id(), changes);
    Ok(())
}

fn delete(cloud: &mut Cloud, caller: &Caller, kind: Kind, doc: &Value) -> Result<()> {
    let id = doc.id();
    match kind {
        Kind::Network => networks::release_network(cloud, id)?,
        Kind::Subnet => networks::release_subnet(cloud, id)?,
        Kind::Port => {
            ports::check_deletable(cloud, doc)?;
            ports::remove(cloud, id);
        }
        Kind::Router => routers::release(cloud, id)?,
        Kind::FloatingIp => cloud.store.remove_with(Kind::Port, "device_id", id),
        Kind::SecurityGroup => security_groups::release(cloud, caller, doc)?,
        _ => {}
    }
    cloud.store.remove(kind, id);
    Ok(())
}

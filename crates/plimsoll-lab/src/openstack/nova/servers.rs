//! The routes under `/servers`, and how a server is shown.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{Context, brief, create, lifecycle};
use crate::openstack::cloud::Cloud;
use crate::openstack::listing::{Order, Page, equals, tags_match};
use crate::openstack::store::{Doc, Kind};
use crate::openstack::wire::{Refusal, Reply, Request, Result, refuse};

/// The microversion that brought tags.
const TAGS: u32 = 26;

pub(super) fn handle(
    cloud: &mut Cloud,
    context: &Context,
    request: &Request,
    route: &[&str],
) -> Result {
    let method = request.method.as_str();
    let (id, route) = match (method, route) {
        ("POST", []) => return create::create(cloud, context, &request.body),
        ("GET", []) => {
            return Ok(list(cloud, context, request)?.reply(cloud, request, "servers", brief));
        }
        ("GET", ["detail"]) => {
            let page = list(cloud, context, request)?;
            return Ok(page.reply(cloud, request, "servers", |stored| {
                let mut server = show(cloud, context, stored);
                // Nova keeps a server that got no host in a cell whose faults a list does not read.
                if stored["hostId"] == "" {
                    server.unset("fault");
                }
                server
            }));
        }
        (_, [id, route @ ..]) => (*id, route),
        _ => return Err(Refusal::no_route()),
    };
    let server = cloud.store.get(Kind::Server, id);
    let Some(server) = server.filter(|it| context.caller.may_use(it.text("tenant_id"))) else {
        refuse!(404, "Instance {id} could not be found.");
    };
    let changes = match (method, route) {
        ("GET", []) => return Ok(Reply::ok(json!({"server": show(cloud, context, server)}))),
        ("DELETE", []) => {
            lifecycle::delete(cloud, id);
            return Ok(Reply::empty(204));
        }
        ("GET", ["os-interface"]) => {
            let interfaces: Value = ports(cloud, server).map(interface).collect();
            return Ok(Reply::ok(json!({"interfaceAttachments": interfaces})));
        }
        (_, ["tags"]) if context.version < TAGS => return Err(Refusal::no_route()),
        ("GET", [key @ ("tags" | "metadata")]) => return Ok(Reply::ok(json!({*key: server[key]}))),
        ("PUT", ["tags"]) => json!({"tags": create::tags(&request.body)?}),
        ("PUT" | "POST", ["metadata"]) => {
            let mut metadata =
                if method == "POST" { server["metadata"].clone() } else { json!({}) };
            metadata.merge(create::metadata(&request.body)?);
            json!({"metadata": metadata})
        }
        _ => return Err(Refusal::no_route()),
    };
    let state = server.text("OS-EXT-STS:vm_state");
    if !["active", "paused", "suspended", "stopped"].contains(&state) {
        let what = route.join("");
        refuse!(409, "Cannot 'update {what}' instance {id} while it is in vm_state {state}");
    }
    cloud.store.patch(Kind::Server, id, changes.clone());
    Ok(Reply::ok(changes))
}

fn list<'a>(cloud: &'a Cloud, context: &Context, request: &Request) -> Result<Page<'a>> {
    let caller = &context.caller;
    let everyones = request.param("all_tenants").is_some();
    if everyones && !caller.admin {
        refuse!(
            403,
            "Policy doesn't allow os_compute_api:servers:detail:get_all_tenants to be performed."
        );
    }
    let mut servers: Vec<_> = cloud.store.all(Kind::Server).collect();
    servers.retain(|server| everyones || server["tenant_id"] == caller.project);
    if let Some(name) = request.param("name") {
        let Ok(pattern) = regex::RegexBuilder::new(name).case_insensitive(true).build() else {
            refuse!(
                400,
                "Invalid input for query parameters name. Value: {name}. '{name}' is not a 'regex'"
            );
        };
        servers.retain(|server| pattern.is_match(server.text("name")));
    }
    if request.param("status").is_some() {
        servers.retain(|server| request.params("status").any(|it| equals(&server["status"], it)));
    }
    if context.version >= TAGS {
        servers.retain(|server| tags_match(request, server));
    }
    Page::of(cloud, request, Kind::Server, Order::NewestFirst, servers)
}

fn ports<'a>(cloud: &'a Cloud, server: &'a Value) -> impl Iterator<Item = &'a Value> {
    let ports = server.texts("_ports").filter_map(|id| cloud.store.get(Kind::Port, id));
    ports.filter(|port| port["device_id"] == server["id"])
}

fn interface(port: &Value) -> Value {
    json!({
        "port_id": port["id"], "net_id": port["network_id"], "mac_addr": port["mac_address"],
        "port_state": port["status"], "fixed_ips": port["fixed_ips"],
    })
}

fn addresses(cloud: &Cloud, server: &Value) -> Value {
    let mut by_network = BTreeMap::<&str, Vec<Value>>::new();
    for port in ports(cloud, server) {
        let network = cloud.store.get(Kind::Network, port.text("network_id"));
        let entries = by_network.entry(network.map_or("", |it| it.text("name"))).or_default();
        let fixed = port.items("fixed_ips").iter().map(|it| ("fixed", it.text("ip_address")));
        let floating = (cloud.store.with(Kind::FloatingIp, "port_id", port.id()))
            .map(|it| ("floating", it.text("floating_ip_address")));
        entries.extend(fixed.chain(floating).map(|(kind, address)| {
            json!({
                "addr": address, "version": if address.contains(':') { 6 } else { 4 },
                "OS-EXT-IPS:type": kind, "OS-EXT-IPS-MAC:mac_addr": port["mac_address"],
            })
        }));
    }
    json!(by_network)
}

fn show(cloud: &Cloud, context: &Context, stored: &Value) -> Value {
    let mut server = stored.public();
    server["addresses"] = addresses(cloud, stored);
    let flavor = &stored["_flavor"];
    server["flavor"] = match context.version {
        47.. => json!({
            "original_name": flavor["name"], "vcpus": flavor["vcpus"], "ram": flavor["ram"],
            "disk": flavor["disk"], "ephemeral": flavor["OS-FLV-EXT-DATA:ephemeral"], "swap": 0,
            "extra_specs": {},
        }),
        _ => json!({"id": flavor["id"], "links": flavor["links"]}),
    };
    let groups: BTreeSet<_> = ports(cloud, stored)
        .flat_map(|port| port.texts("security_groups"))
        .filter_map(|id| Some(cloud.store.get(Kind::SecurityGroup, id)?.text("name")))
        .collect();
    if !groups.is_empty() {
        server["security_groups"] = groups.iter().map(|name| json!({"name": name})).collect();
    }
    if stored["status"] == "ERROR" && !stored["_fault"].is_null() {
        server["fault"] = stored["_fault"].clone();
    }
    for (key, since) in [("locked", 9), ("description", 19), ("tags", TAGS)] {
        if context.version < since {
            server.unset(key);
        }
    }
    server
}

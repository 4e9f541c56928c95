//! Nova v2.1: microversions, the routes, and everything but servers.

mod create;
mod lifecycle;
mod servers;

use serde_json::{Value, json};

use super::Service;
use super::cloud::Cloud;
use super::keystone::Caller;
use super::listing::{Order, Page};
use super::store::{Doc, Kind, uuid};
use super::wire::{Refusal, Reply, Request, Result, refuse};
pub(super) use lifecycle::set_status;

/// Every user has a key pair of this name.
const KEY_PAIR: &str = "lab";

/// Who is calling, and in which microversion `2.N`.
struct Context {
    caller: Caller,
    version: u32,
}

pub(super) fn add_flavor(
    cloud: &mut Cloud,
    id: &str,
    name: &str,
    vcpus: u32,
    ram: u32,
    disk: u32,
) -> String {
    let flavor = json!({
        "id": id, "name": name, "vcpus": vcpus, "ram": ram, "disk": disk, "rxtx_factor": 1.0,
        "OS-FLV-EXT-DATA:ephemeral": 0, "OS-FLV-DISABLED:disabled": false,
        "os-flavor-access:is_public": true, "links": links(cloud, "flavors", id),
    });
    cloud.store.insert(Kind::Flavor, flavor)
}

fn links(cloud: &Cloud, collection: &str, id: &str) -> Value {
    let root = cloud.service_url(Service::Compute);
    json!([
        {"rel": "self", "href": format!("{root}/v2.1/{collection}/{id}")},
        {"rel": "bookmark", "href": format!("{root}/{collection}/{id}")},
    ])
}

/// An entry of a list without details.
fn brief(doc: &Value) -> Value {
    json!({"id": doc["id"], "name": doc["name"], "links": doc["links"]})
}

pub(super) fn handle(cloud: &mut Cloud, request: &Request) -> Result {
    let document = || {
        json!({
            "id": "v2.1", "status": "CURRENT", "min_version": "2.1",
            "version": format!("2.{}", cloud.options.nova_max_microversion),
            "updated": "2013-07-23T11:33:21Z",
            "links": [{"rel": "self", "href": cloud.service_url(Service::Compute) + "/v2.1/"}],
        })
    };
    let route = request.route();
    let route = match &route[..] {
        [] => return Ok(Reply::ok(json!({"versions": [document()]}))),
        ["v2.1"] => return Ok(Reply::ok(json!({"version": document()}))),
        ["v2.1", route @ ..] => route,
        _ => return Err(Refusal::no_route()),
    };
    let caller = cloud.identity.caller(request)?;
    let version = microversion(request, cloud.options.nova_max_microversion)?;
    let reply = dispatch(cloud, &Context { caller, version }, request, route)
        .unwrap_or_else(|refusal| refusal.into_reply(Service::Compute));
    Ok(reply
        .header("openstack-api-version", format!("compute 2.{version}"))
        .header("x-openstack-nova-api-version", format!("2.{version}")))
}

fn microversion(request: &Request, max: u32) -> Result<u32> {
    let modern = request.header("openstack-api-version").and_then(|it| it.strip_prefix("compute "));
    let asked = modern.or(request.header("x-openstack-nova-api-version")).unwrap_or("2.1");
    let numbers = asked.split_once('.').map(|(major, minor)| (major.parse::<u32>(), minor.parse()));
    match numbers {
        None if asked == "latest" => Ok(max),
        Some((Ok(2), Ok(minor))) if (1..=max).contains(&minor) => Ok(minor),
        Some((Ok(_), Ok(_))) => refuse!(
            406,
            "Version {asked} is not supported by the API. Minimum is 2.1 and maximum is 2.{max}."
        ),
        _ => refuse!(
            400,
            "API Version String {asked} is of invalid format. Must be of format MajorNum.MinorNum."
        ),
    }
}

fn dispatch(cloud: &mut Cloud, context: &Context, request: &Request, route: &[&str]) -> Result {
    match (request.method.as_str(), route) {
        (_, ["servers", route @ ..]) => servers::handle(cloud, context, request, route),
        (_, ["os-server-groups", route @ ..]) => server_groups(cloud, context, request, route),
        ("GET", ["flavors", route @ ..]) => flavors(cloud, context, request, route),
        ("GET", ["os-keypairs"]) => Ok(Reply::ok(json!({"keypairs": [key_pair()]}))),
        ("GET", ["os-keypairs", KEY_PAIR]) => Ok(Reply::ok(key_pair())),
        ("GET", ["os-keypairs", name]) => {
            refuse!(404, "Keypair {name} not found for user {}", context.caller.user)
        }
        ("GET", ["os-availability-zone", "detail"]) if !context.caller.admin => refuse!(
            403,
            "Policy doesn't allow os_compute_api:os-availability-zone:detail to be performed."
        ),
        ("GET", ["os-availability-zone"] | ["os-availability-zone", "detail"]) => {
            let zone =
                |name| json!({"zoneName": name, "zoneState": {"available": true}, "hosts": null});
            let zones: Value = cloud.zones.iter().map(zone).collect();
            Ok(Reply::ok(json!({"availabilityZoneInfo": zones})))
        }
        _ => Err(Refusal::no_route()),
    }
}

fn key_pair() -> Value {
    json!({"keypair": {
        "name": KEY_PAIR,
        "type": "ssh",
        "public_key": format!("ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI{}", "A".repeat(43)),
        "fingerprint": (["00"; 16].join(":")),
    }})
}

fn flavors(cloud: &Cloud, context: &Context, request: &Request, route: &[&str]) -> Result {
    let detailed = |stored: &Value| {
        let mut flavor = stored.public();
        flavor["swap"] = if context.version >= 75 { json!(0) } else { json!("") };
        if context.version >= 61 {
            flavor.merge(json!({"description": null, "extra_specs": {}}));
        }
        flavor
    };
    let page = || {
        Page::of(cloud, request, Kind::Flavor, Order::ById, cloud.store.all(Kind::Flavor).collect())
    };
    match route {
        [] => Ok(page()?.reply(cloud, request, "flavors", brief)),
        ["detail"] => Ok(page()?.reply(cloud, request, "flavors", detailed)),
        [id, rest @ ..] => match (cloud.store.get(Kind::Flavor, id), rest) {
            (None, _) => refuse!(404, "Flavor {id} could not be found."),
            (Some(flavor), []) => Ok(Reply::ok(json!({"flavor": detailed(flavor)}))),
            (Some(_), ["os-extra_specs"]) => Ok(Reply::ok(json!({"extra_specs": {}}))),
            _ => Err(Refusal::no_route()),
        },
    }
}

fn server_groups(
    cloud: &mut Cloud,
    context: &Context,
    request: &Request,
    route: &[&str],
) -> Result {
    let project = &context.caller.project;
    let show = |cloud: &Cloud, stored: &Value| {
        let mut group = stored.public();
        group["members"] = cloud.store.ids_with(Kind::Server, "_group", stored.id()).into();
        group.merge(match context.version {
            64.. => json!({"policy": stored["_policy"], "rules": {}}),
            _ => json!({"policies": [stored["_policy"]], "metadata": {}}),
        });
        group
    };
    match (request.method.as_str(), route) {
        ("GET", []) => {
            let groups = cloud.store.with(Kind::ServerGroup, "project_id", project);
            let groups: Value = groups.map(|group| show(cloud, group)).collect();
            Ok(Reply::ok(json!({"server_groups": groups})))
        }
        ("POST", []) => {
            let given = &request.body["server_group"];
            let policy =
                if context.version >= 64 { &given["policy"] } else { &given["policies"][0] };
            let policies = ["affinity", "anti-affinity", "soft-affinity", "soft-anti-affinity"];
            if given.given("name").is_none() || !policies.iter().any(|known| policy == known) {
                refuse!(400, "Invalid input for field/attribute server_group. Value: {given}.");
            }
            let group = json!({
                "id": uuid(), "name": given["name"], "_policy": policy,
                "project_id": project, "user_id": context.caller.user,
            });
            let reply = Reply::ok(json!({"server_group": show(cloud, &group)}));
            cloud.store.insert(Kind::ServerGroup, group);
            Ok(reply)
        }
        (method @ ("GET" | "DELETE"), [id]) => {
            let group = cloud.store.get(Kind::ServerGroup, id);
            let Some(group) = group.filter(|it| context.caller.may_use(it.text("project_id")))
            else {
                refuse!(404, "Instance group {id} could not be found.");
            };
            if method == "GET" {
                return Ok(Reply::ok(json!({"server_group": show(cloud, group)})));
            }
            cloud.store.remove(Kind::ServerGroup, id);
            Ok(Reply::empty(204))
        }
        _ => Err(Refusal::no_route()),
    }
}

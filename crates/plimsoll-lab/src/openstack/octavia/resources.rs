//! Octavia's five resources: their attributes, and the checks on a new one.

use std::net::IpAddr;

use serde_json::{Value, json};

use super::{BALANCER, check_mutable, find};
use crate::openstack::cloud::Cloud;
use crate::openstack::keystone::Caller;
use crate::openstack::neutron;
use crate::openstack::store::{Doc, Kind, plain};
use crate::openstack::wire::{Refusal, Result, refuse};

pub(super) const PROVIDERS: [&str; 2] = ["amphora", "octavia"];
pub(super) const FLAVOR_ID: &str = "6c0d3b1e-84a7-4f52-a9c3-5e1f7b2d9a40";

pub(super) struct Resource {
    pub kind: Kind,
    /// Its key in a body.
    pub name: &'static str,
    /// Its name in a message.
    pub title: &'static str,
    required: &'static [&'static str],
    /// Optional, and set once.
    fixed: &'static [&'static str],
    mutable: &'static [&'static str],
    pub defaults: fn() -> Value,
    /// Checks a new resource against its surroundings and links it to them.
    pub place: fn(&mut Cloud, &Caller, &mut Value) -> Result<()>,
}

pub(super) static RESOURCES: [&Resource; 5] = [&LOAD_BALANCER, &LISTENER, &POOL, &MEMBER, &MONITOR];

pub(super) static LOAD_BALANCER: Resource = Resource {
    kind: Kind::LoadBalancer,
    name: "loadbalancer",
    title: "Load Balancer",
    required: &[],
    fixed: &[
        "vip_subnet_id",
        "vip_network_id",
        "vip_port_id",
        "vip_address",
        "provider",
        "flavor_id",
        "availability_zone",
    ],
    mutable: &["description"],
    defaults: || {
        json!({
            "description": "", "provider": "amphora", "flavor_id": null, "availability_zone": null,
            "vip_subnet_id": null, "vip_network_id": null, "vip_port_id": null, "vip_address": null,
            "vip_qos_policy_id": null, "vip_vnic_type": "normal", "additional_vips": [],
        })
    },
    place: place_load_balancer,
};

static LISTENER: Resource = Resource {
    kind: Kind::Listener,
    name: "listener",
    title: "Listener",
    required: &["loadbalancer_id", "protocol", "protocol_port"],
    fixed: &[],
    mutable: &[
        "description",
        "allowed_cidrs",
        "connection_limit",
        "default_pool_id",
        "timeout_client_data",
        "timeout_member_connect",
        "timeout_member_data",
        "timeout_tcp_inspect",
    ],
    defaults: || {
        json!({
            "description": "", "protocol": null, "protocol_port": null, "allowed_cidrs": null,
            "connection_limit": -1, "default_pool_id": null, "l7policies": [], "insert_headers": {},
            "timeout_client_data": 50_000, "timeout_member_connect": 5000,
            "timeout_member_data": 50_000, "timeout_tcp_inspect": 0,
        })
    },
    place: place_listener,
};

pub(super) static POOL: Resource = Resource {
    kind: Kind::Pool,
    name: "pool",
    title: "Pool",
    required: &["protocol", "lb_algorithm"],
    fixed: &["listener_id", "loadbalancer_id"],
    mutable: &["description", "lb_algorithm", "session_persistence"],
    defaults: || {
        json!({
            "description": "", "protocol": null, "lb_algorithm": null, "session_persistence": null,
            "tls_enabled": false,
        })
    },
    place: place_pool,
};

pub(super) static MEMBER: Resource = Resource {
    kind: Kind::Member,
    name: "member",
    title: "Member",
    required: &["address", "protocol_port"],
    fixed: &["subnet_id"],
    mutable: &["weight", "backup", "monitor_address", "monitor_port"],
    defaults: || {
        json!({
            "address": null, "protocol_port": null, "subnet_id": null, "weight": 1, "backup": false,
            "monitor_address": null, "monitor_port": null,
        })
    },
    place: place_member,
};

static MONITOR: Resource = Resource {
    kind: Kind::Monitor,
    name: "healthmonitor",
    title: "Health Monitor",
    required: &["pool_id", "type", "delay", "timeout", "max_retries"],
    fixed: &[],
    mutable: &[
        "delay",
        "timeout",
        "max_retries",
        "max_retries_down",
        "http_method",
        "url_path",
        "expected_codes",
    ],
    defaults: || {
        json!({
            "type": null, "delay": null, "timeout": null, "max_retries": null, "max_retries_down": 3,
            "http_method": null, "url_path": null, "expected_codes": null,
        })
    },
    place: place_monitor,
};

impl Resource {
    pub(super) fn plural(&self) -> String {
        format!("{}s", self.name)
    }

    pub(super) fn accept_create(&self, body: &Value) -> Result<Value> {
        let given = self.accept(body, &[self.required, self.fixed, &["project_id"]].concat())?;
        match self.required.iter().find(|key| given.get(key).is_none()) {
            Some(key) => Err(invalid(key, &json!("None"), "Mandatory field missing.")),
            None => Ok(given),
        }
    }

    pub(super) fn accept_update(&self, body: &Value) -> Result<Value> {
        self.accept(body, &[])
    }

    fn accept(&self, body: &Value, also: &[&str]) -> Result<Value> {
        let name = self.name;
        let Some(mut given) = body.get(name).filter(|it| it.is_object()).cloned() else {
            refuse!(400, "Missing argument: \"{name}\"");
        };
        let known = [self.mutable, also, &["name", "tags", "admin_state_up"]].concat();
        for key in given.keys() {
            if !known.contains(&key) {
                refuse!(400, "Unknown attribute for argument {name}: {key}");
            }
            check_value(key, &given[key])?;
        }
        if given["allowed_cidrs"] == json!([]) {
            given["allowed_cidrs"] = Value::Null;
        }
        Ok(given)
    }
}

fn invalid(key: &str, value: &Value, problem: &str) -> Refusal {
    let value = plain(value);
    Refusal::new(
        400,
        format!("Invalid input for field/attribute {key}. Value: '{value}'. {problem}"),
    )
}

fn check_value(key: &str, value: &Value) -> Result<()> {
    let text = value.as_str().unwrap_or_default();
    let within = |min, max| {
        let valid = value.as_i64().is_some_and(|number| (min..=max).contains(&number));
        (valid, format!("Value should be between {min} and {max}"))
    };
    let one_of =
        |all: &[&str]| (all.contains(&text), format!("Value should be one of: {}", all.join(", ")));
    let (valid, problem) = match key {
        "name" | "description" => (
            text.chars().count() <= 255,
            "Value should have a maximum character requirement of 255".into(),
        ),
        "protocol_port" => within(1, 65_535),
        "max_retries" | "max_retries_down" => within(1, 10),
        "delay" | "timeout" => within(0, i32::MAX.into()),
        "protocol" => one_of(&["TCP", "UDP", "SCTP", "HTTP", "HTTPS", "PROXY", "PROXYV2"]),
        "type" => one_of(&["TCP", "HTTP", "HTTPS", "PING", "TLS-HELLO", "UDP-CONNECT", "SCTP"]),
        "lb_algorithm" => {
            one_of(&["ROUND_ROBIN", "LEAST_CONNECTIONS", "SOURCE_IP", "SOURCE_IP_PORT"])
        }
        "address" | "vip_address" => {
            (text.parse::<IpAddr>().is_ok(), "Value should be IPv4 or IPv6 format".into())
        }
        "allowed_cidrs" => {
            let is_cidr = |it: &Value| plain(it).parse::<ipnet::IpNet>().is_ok();
            let valid = value.as_array().map_or(value.is_null(), |all| all.iter().all(is_cidr));
            (valid, "Value should be IPv4 or IPv6 CIDR format".into())
        }
        _ => return Ok(()),
    };
    if valid { Ok(()) } else { Err(invalid(key, value, &problem)) }
}

/// A Neutron resource that a request names. Its absence is the request's fault.
fn networking<'a>(cloud: &'a Cloud, caller: &Caller, kind: Kind, id: &str) -> Result<&'a Value> {
    neutron::find(cloud, caller, kind, id)
        .map_err(|_| Refusal::new(400, format!("{kind:?} {id} not found.")))
}

/// Removes a reference that Octavia shows in another form.
fn take(doc: &mut Value, key: &str) -> Option<String> {
    let id = doc.given(key).map(str::to_owned);
    doc.unset(key);
    id
}

fn place_load_balancer(cloud: &mut Cloud, caller: &Caller, doc: &mut Value) -> Result<()> {
    let provider = doc.text("provider");
    if !PROVIDERS.contains(&provider) {
        refuse!(400, "Provider '{provider}' is not enabled.");
    }
    if doc.given("flavor_id").is_some_and(|id| id != FLAVOR_ID) {
        refuse!(400, "Validation failure: Invalid flavor_id.");
    }
    if doc.given("availability_zone").is_some() {
        refuse!(400, "Validation failure: Invalid availability zone.");
    }
    let id = doc.id().to_owned();
    let brought = doc.given("vip_port_id").map(str::to_owned);
    let port = match &brought {
        Some(port) => port.clone(),
        None => make_vip_port(cloud, caller, doc)?,
    };
    let port = networking(cloud, caller, Kind::Port, &port)?;
    let fixed = &port["fixed_ips"][0];
    doc.merge(json!({
        BALANCER: id, "_owns_port": brought.is_none(), "vip_port_id": port["id"],
        "vip_network_id": port["network_id"], "vip_subnet_id": fixed["subnet_id"],
        "vip_address": fixed["ip_address"],
    }));
    Ok(())
}

fn make_vip_port(cloud: &mut Cloud, caller: &Caller, doc: &Value) -> Result<String> {
    let subnet = match (doc.given("vip_subnet_id"), doc.given("vip_network_id")) {
        (Some(subnet), _) => networking(cloud, caller, Kind::Subnet, subnet)?,
        (None, Some(network)) => {
            networking(cloud, caller, Kind::Network, network)?;
            match cloud.store.with(Kind::Subnet, "network_id", network).next() {
                Some(subnet) => subnet,
                None => {
                    refuse!(400, "Validation failure: Supplied network does not contain a subnet.")
                }
            }
        }
        (None, None) => refuse!(
            400,
            "Validation failure: VIP must contain one of: vip_port_id, vip_network_id, vip_subnet_id."
        ),
    };
    let mut fixed = json!({"subnet_id": subnet.id()});
    if let Some(address) = doc.given("vip_address") {
        fixed["ip_address"] = address.into();
    }
    let id = doc.id();
    let port = json!({
        "name": format!("octavia-lb-{id}"), "network_id": subnet["network_id"], "fixed_ips": [fixed],
        "device_id": format!("lb-{id}"), "device_owner": "Octavia", "admin_state_up": false,
        "security_groups": [],
    });
    neutron::ports::create(cloud, &Caller::service(doc.text("project_id")), port)
}

fn place_listener(cloud: &mut Cloud, caller: &Caller, doc: &mut Value) -> Result<()> {
    let balancer = take(doc, "loadbalancer_id").unwrap_or_default();
    find(cloud, caller, &LOAD_BALANCER, &balancer)?;
    check_mutable(cloud, &balancer)?;
    check_sources(cloud, &balancer, doc)?;
    let (protocol, port) = (doc.text("protocol"), &doc["protocol_port"]);
    let clashes = |other: &Value| {
        other["protocol_port"] == *port && (other["protocol"] == "UDP") == (protocol == "UDP")
    };
    if cloud.store.with(Kind::Listener, BALANCER, &balancer).any(clashes) {
        refuse!(
            409,
            "Another Listener on this Load Balancer is already using protocol {protocol} and \
             protocol_port {port}"
        );
    }
    doc[BALANCER] = balancer.into();
    Ok(())
}

pub(super) fn check_sources(cloud: &Cloud, balancer: &str, listener: &Value) -> Result<()> {
    let vip = cloud.store.get(Kind::LoadBalancer, balancer).map_or("", |it| it.text("vip_address"));
    if let Some(cidr) =
        listener.texts("allowed_cidrs").find(|it| it.contains(':') != vip.contains(':'))
    {
        refuse!(
            400,
            "Validation failure: CIDR {cidr} IP version incompatible with all VIPs ['{vip}'] IP version."
        );
    }
    Ok(())
}

fn place_pool(cloud: &mut Cloud, caller: &Caller, doc: &mut Value) -> Result<()> {
    let (listener, balancer) = (take(doc, "listener_id"), take(doc, "loadbalancer_id"));
    let parent = match (&listener, &balancer) {
        (Some(listener), _) => find(cloud, caller, &LISTENER, listener)?,
        (None, Some(balancer)) => find(cloud, caller, &LOAD_BALANCER, balancer)?,
        (None, None) => {
            refuse!(
                400,
                "Validation failure: Must provide at least one of: loadbalancer_id, listener_id"
            )
        }
    };
    if parent.given("default_pool_id").is_some() {
        refuse!(409, "This listener already has a default pool");
    }
    check_mutable(cloud, parent.text(BALANCER))?;
    if doc["lb_algorithm"] == "SOURCE_IP_PORT" {
        refuse!(
            501,
            "Provider 'amphora' does not support a requested option: Amphora provider does not \
             support SOURCE_IP_PORT algorithm."
        );
    }
    doc[BALANCER] = parent[BALANCER].clone();
    if let Some(listener) = listener {
        cloud.store.patch(Kind::Listener, &listener, json!({"default_pool_id": doc.id()}));
    }
    Ok(())
}

/// Links a member or monitor to its pool, and returns the pool's id.
fn join_pool(cloud: &Cloud, caller: &Caller, doc: &mut Value) -> Result<String> {
    let id = take(doc, "pool_id").unwrap_or_default();
    let pool = find(cloud, caller, &POOL, &id)?;
    check_mutable(cloud, pool.text(BALANCER))?;
    doc.merge(json!({"_pool": id, BALANCER: pool[BALANCER]}));
    Ok(id)
}

fn place_member(cloud: &mut Cloud, caller: &Caller, doc: &mut Value) -> Result<()> {
    if let Some(subnet) = doc.given("subnet_id") {
        networking(cloud, caller, Kind::Subnet, subnet)?;
    }
    let pool = join_pool(cloud, caller, doc)?;
    let (address, port) = (doc.text("address"), &doc["protocol_port"]);
    let clashes = |other: &Value| other["address"] == address && other["protocol_port"] == *port;
    if cloud.store.with(Kind::Member, "_pool", &pool).any(clashes) {
        refuse!(
            409,
            "Another member on this pool is already using ip {address} on protocol_port {port}"
        );
    }
    Ok(())
}

fn place_monitor(cloud: &mut Cloud, caller: &Caller, doc: &mut Value) -> Result<()> {
    let pool = join_pool(cloud, caller, doc)?;
    if cloud.store.with(Kind::Monitor, "_pool", &pool).next().is_some() {
        refuse!(409, "This pool already has a health monitor");
    }
    Ok(())
}

//! Security groups and their rules.

use serde_json::{Value, json};

use super::addresses::parse_prefix;
use super::schema::invalid;
use super::{find, find_own, fresh, revise};
use crate::openstack::cloud::Cloud;
use crate::openstack::keystone::Caller;
use crate::openstack::store::{Doc, Kind, integer, overlay, plain};
use crate::openstack::wire::{Result, refuse};

const PROTOCOLS: [(&str, u8); 24] = [
    ("hopopt", 0),
    ("icmp", 1),
    ("igmp", 2),
    ("ipip", 4),
    ("tcp", 6),
    ("egp", 8),
    ("udp", 17),
    ("dccp", 33),
    ("ipv6-encap", 41),
    ("ipv6-route", 43),
    ("ipv6-frag", 44),
    ("rsvp", 46),
    ("gre", 47),
    ("esp", 50),
    ("ah", 51),
    ("ipv6-icmp", 58),
    ("icmpv6", 58),
    ("ipv6-nonxt", 59),
    ("ipv6-opts", 60),
    ("ospf", 89),
    ("vrrp", 112),
    ("pgm", 113),
    ("sctp", 132),
    ("udplite", 136),
];
const WITH_PORTS: [u8; 5] = [6, 17, 33, 132, 136];
const ICMP: [u8; 2] = [1, 58];

/// The id of the project's `default` group, which is made when first needed.
pub(super) fn default_group(cloud: &mut Cloud, caller: &Caller) -> String {
    let existing = (cloud.store.with(Kind::SecurityGroup, "name", "default"))
        .find(|group| group["project_id"] == caller.project)
        .map(|group| group.id().to_owned());
    existing.unwrap_or_else(|| {
        let given = json!({"name": "default", "description": "Default security group"});
        let id = add_group(cloud, caller, given);
        add_open_rules(cloud, caller, &id, json!({"direction": "ingress", "remote_group_id": id}));
        id
    })
}

pub(super) fn create_group(cloud: &mut Cloud, caller: &Caller, given: Value) -> Result<String> {
    default_group(cloud, caller);
    if given.text("name").eq_ignore_ascii_case("default") {
        refuse!(409, SecurityGroupDefaultAlreadyExists, "Default security group already exists.");
    }
    Ok(add_group(cloud, caller, given))
}

fn add_group(cloud: &mut Cloud, caller: &Caller, given: Value) -> String {
    let defaults = json!({"name": "", "stateful": true, "shared": false});
    let id = cloud.store.insert(Kind::SecurityGroup, fresh(caller, defaults, given));
    add_open_rules(cloud, caller, &id, json!({"direction": "egress"}));
    id
}

fn add_open_rules(cloud: &mut Cloud, caller: &Caller, group: &str, given: Value) {
    for ethertype in ["IPv4", "IPv6"] {
        let rule = json!({"security_group_id": group, "ethertype": ethertype, "description": null});
        cloud.store.insert(Kind::Rule, new_rule(caller, overlay(rule, given.clone())));
    }
}

/// Rules that name the group go with it, in whichever group they are.
pub(super) fn release(cloud: &mut Cloud, caller: &Caller, group: &Value) -> Result<()> {
    let id = group.id();
    if cloud.store.all(Kind::Port).any(|port| port.texts("security_groups").any(|it| it == id)) {
        refuse!(409, SecurityGroupInUse, "Security Group {id} in use.");
    }
    if group["name"] == "default" && !caller.admin {
        refuse!(
            409,
            SecurityGroupCannotRemoveDefault,
            "Insufficient rights for removing default security group."
        );
    }
    cloud.store.remove_with(Kind::Rule, "security_group_id", id);
    cloud.store.remove_with(Kind::Rule, "remote_group_id", id);
    Ok(())
}

fn new_rule(caller: &Caller, given: Value) -> Value {
    let defaults = json!({
        "ethertype": "IPv4", "protocol": null, "port_range_min": null, "port_range_max": null,
        "remote_ip_prefix": null, "normalized_cidr": null, "remote_group_id": null,
        "remote_address_group_id": null, "revision_number": 0,
    });
    fresh(caller, defaults, given)
}

/// Checks what only a bulk request can get wrong.
pub(super) fn refuse_repeats(rules: &[Value]) -> Result<()> {
    let mut seen: Vec<Value> = Vec::new();
    for rule in rules {
        if rules
            .first()
            .is_some_and(|first| first["security_group_id"] != rule["security_group_id"])
        {
            refuse!(
                400,
                SecurityGroupNotSingleGroupRules,
                "Only allowed to update rules for one security profile at a time"
            );
        }
        let meaning = meaning(&normalise(rule)?);
        if seen.contains(&meaning) {
            refuse!(
                409,
                DuplicateSecurityGroupRuleInPost,
                "Duplicate Security Group Rule in POST."
            );
        }
        seen.push(meaning);
    }
    Ok(())
}

pub(super) fn create_rule(cloud: &mut Cloud, caller: &Caller, given: &Value) -> Result<String> {
    let rule = new_rule(caller, normalise(given)?);
    let group = find_own(cloud, caller, Kind::SecurityGroup, rule.text("security_group_id"))?;
    if !rule["remote_group_id"].is_null() {
        find(cloud, caller, Kind::SecurityGroup, &plain(&rule["remote_group_id"]))?;
    }
    let wanted = meaning(&rule);
    let twin = (cloud.store.with(Kind::Rule, "security_group_id", group.id()))
        .find(|other| meaning(other) == wanted)
        .map(Doc::id);
    if let Some(id) = twin {
        refuse!(
            409,
            SecurityGroupRuleExists,
            "Security group rule already exists. Rule id is {id}."
        );
    }
    revise(cloud, Kind::SecurityGroup, group.id(), json!({}));
    Ok(cloud.store.insert(Kind::Rule, rule))
}

fn protocol_number(name: &str) -> Option<u8> {
    let named = PROTOCOLS.iter().find(|(known, _)| *known == name);
    named.map(|(_, number)| *number).or_else(|| name.parse().ok())
}

/// What makes two rules the same. The description does not count; a prefix's host bits do.
fn meaning(rule: &Value) -> Value {
    json!([
        rule["direction"],
        rule["ethertype"],
        protocol_number(rule.text("protocol")),
        rule["port_range_min"],
        rule["port_range_max"],
        rule["remote_group_id"],
        rule.given("remote_ip_prefix").filter(|prefix| !["0.0.0.0/0", "::/0"].contains(prefix)),
    ])
}

/// A rule as Neutron stores it.
fn normalise(given: &Value) -> Result<Value> {
    let mut rule = given.clone();
    if !["ingress", "egress"].contains(&given.text("direction")) {
        return Err(invalid("direction", &given["direction"], "is not in ['ingress', 'egress']"));
    }
    let ethertype = match given.given("ethertype").unwrap_or("ipv4").to_lowercase().as_str() {
        "ipv4" => "IPv4",
        "ipv6" => "IPv6",
        _ => return Err(invalid("ethertype", &given["ethertype"], "is not in ['IPv4', 'IPv6']")),
    };
    rule["ethertype"] = ethertype.into();

    let name =
        Some(&given["protocol"]).filter(|it| !it.is_null()).map(|it| plain(it).to_lowercase());
    let mut name = name.filter(|name| name != "any");
    let mut protocol = name.as_deref().and_then(protocol_number);
    if let (Some(name), None) = (&name, protocol) {
        refuse!(
            400,
            SecurityGroupRuleInvalidProtocol,
            "Security group rule protocol {name} not supported."
        );
    }
    if ethertype == "IPv6" && protocol.is_some_and(|number| ICMP.contains(&number)) {
        let numeric = name.is_some_and(|name| name.parse::<u8>().is_ok());
        (name, protocol) = (Some(if numeric { "58" } else { "ipv6-icmp" }.into()), Some(58));
    }
    rule["protocol"] = name.into();
    let (min, max) = port_range(given, protocol)?;
    rule.merge(json!({"port_range_min": min, "port_range_max": max}));

    if !given["remote_ip_prefix"].is_null() {
        let text = plain(&given["remote_ip_prefix"]);
        let Some(prefix) = parse_prefix(&text) else {
            refuse!(400, InvalidCIDR, "Invalid CIDR {text} given as IP prefix.");
        };
        if !given["remote_group_id"].is_null() {
            refuse!(
                400,
                SecurityGroupMultipleRemoteEntites,
                "Only one of remote_ip_prefix or remote_group_id or remote_address_group_id may \
                 be provided."
            );
        }
        if prefix.addr().is_ipv4() != (ethertype == "IPv4") {
            refuse!(
                400,
                SecurityGroupRuleParameterConflict,
                "Conflicting value ethertype {ethertype} for CIDR {prefix}"
            );
        }
        rule["remote_ip_prefix"] = prefix.to_string().into();
        rule["normalized_cidr"] = prefix.trunc().to_string().into();
    }
    Ok(rule)
}

fn port_range(given: &Value, protocol: Option<u8>) -> Result<(Option<u16>, Option<u16>)> {
    let port = |value: &Value| match integer(value).map(u16::try_from) {
        Some(Ok(port)) => Ok(Some(port)),
        None if value.is_null() => Ok(None),
        _ => refuse!(400, SecurityGroupInvalidPortValue, "Invalid value for port {}", plain(value)),
    };
    let range = (port(&given["port_range_min"])?, port(&given["port_range_max"])?);
    match (protocol, range) {
        (_, (None, None)) => Ok(range),
        (None, _) => refuse!(
            400,
            SecurityGroupProtocolRequiredWithPorts,
            "Must also specify protocol if port range is given."
        ),
        (Some(protocol), _) if WITH_PORTS.contains(&protocol) => match range {
            (Some(0), _) | (_, Some(0)) => {
                refuse!(400, SecurityGroupInvalidPortValue, "Invalid value for port 0")
            }
            (Some(1), Some(u16::MAX)) => Ok((None, None)),
            (Some(min), Some(max)) if min <= max => Ok(range),
            _ => refuse!(
                400,
                SecurityGroupInvalidPortRange,
                "For TCP/UDP protocols, port_range_min must be <= port_range_max"
            ),
        },
        (Some(protocol), (min, max)) if ICMP.contains(&protocol) => {
            if min.is_none() || min.max(max) > Some(255) {
                refuse!(400, SecurityGroupInvalidIcmpValue, "Invalid value for ICMP type or code.");
            }
            Ok(range)
        }
        (Some(protocol), _) => refuse!(
            400,
            SecurityGroupInvalidProtocolForPort,
            "Ports cannot be specified for protocol {protocol}."
        ),
    }
}

//! Neutron's resources, and which attributes a request may set on them.

use serde_json::Value;

use super::has_extension;
use crate::openstack::cloud::Cloud;
use crate::openstack::keystone::Caller;
use crate::openstack::store::{Doc, Kind, integer, is_uuid, plain};
use crate::openstack::wire::{Refusal, Result, refuse};
use Shape::{Any, Flag, List, Number, Object, Text, Uuid};

pub(super) struct Resource {
    pub kind: Kind,
    /// Its key in a body. The plural adds an `s`, and the path has `-` for `_`.
    pub name: &'static str,
    extension: Option<&'static str>,
    attributes: &'static [Attribute],
    read_only: &'static [&'static str],
}

#[derive(Clone, Copy)]
enum Shape {
    Text,
    Flag,
    Number,
    Uuid,
    List,
    Object,
    /// Checked by the resource's own code.
    Any,
}

#[derive(Clone, Copy)]
struct Attribute {
    name: &'static str,
    shape: Shape,
    mutable: bool,
    required: bool,
    admin_only: bool,
    extension: Option<&'static str>,
}

const fn mutable(name: &'static str, shape: Shape) -> Attribute {
    Attribute { name, shape, mutable: true, required: false, admin_only: false, extension: None }
}

const fn fixed(name: &'static str, shape: Shape) -> Attribute {
    Attribute { mutable: false, ..mutable(name, shape) }
}

const fn required(name: &'static str, shape: Shape) -> Attribute {
    Attribute { required: true, ..fixed(name, shape) }
}

impl Attribute {
    const fn admin_only(self) -> Self {
        Self { admin_only: true, ..self }
    }

    const fn from(self, extension: &'static str) -> Self {
        Self { extension: Some(extension), ..self }
    }
}

const NAME: Attribute = mutable("name", Text);
const ADMIN_STATE: Attribute = mutable("admin_state_up", Flag);
const PORT_SECURITY: Attribute = mutable("port_security_enabled", Flag).from("port-security");
const COMMON: [Attribute; 3] =
    [mutable("description", Text), fixed("project_id", Text), fixed("tenant_id", Text)];
const COMMON_READ_ONLY: [&str; 4] = ["id", "created_at", "updated_at", "revision_number"];

pub(super) static RESOURCES: [Resource; 8] = [
    Resource {
        kind: Kind::Network,
        name: "network",
        extension: None,
        attributes: &[
            NAME,
            ADMIN_STATE,
            PORT_SECURITY,
            mutable("mtu", Number).from("net-mtu-writable"),
            mutable("shared", Flag).admin_only(),
            mutable("router:external", Flag).admin_only(),
            fixed("availability_zone_hints", List),
        ],
        read_only: &["status", "subnets", "tags"],
    },
    Resource {
        kind: Kind::Subnet,
        name: "subnet",
        extension: None,
        attributes: &[
            NAME,
            required("network_id", Uuid),
            required("ip_version", Number),
            fixed("cidr", Text),
            fixed("ipv6_ra_mode", Text),
            fixed("ipv6_address_mode", Text),
            mutable("gateway_ip", Any),
            mutable("allocation_pools", List),
            mutable("dns_nameservers", List),
            mutable("host_routes", List),
            mutable("enable_dhcp", Flag),
        ],
        read_only: &["tags", "subnetpool_id", "router:external"],
    },
    Resource {
        kind: Kind::Port,
        name: "port",
        extension: None,
        attributes: &[
            NAME,
            ADMIN_STATE,
            PORT_SECURITY,
            required("network_id", Uuid),
            fixed("mac_address", Text),
            // Accepted, and dropped without a word.
            fixed("tags", List),
            mutable("fixed_ips", List),
            mutable("device_id", Text),
            mutable("device_owner", Text),
            mutable("extra_dhcp_opts", List),
            mutable("security_groups", List).from("security-group"),
            mutable("allowed_address_pairs", List).from("allowed-address-pairs"),
            fixed("propagate_uplink_status", Flag).from("uplink-status-propagation"),
            mutable("trusted", Flag).admin_only().from("port-trusted-vif"),
            mutable("binding:vnic_type", Text).from("binding"),
            mutable("binding:host_id", Text).admin_only().from("binding"),
            mutable("binding:profile", Object).admin_only().from("binding"),
        ],
        read_only: &["status"],
    },
    Resource {
        kind: Kind::Router,
        name: "router",
        extension: Some("router"),
        attributes: &[
            NAME,
            ADMIN_STATE,
            mutable("external_gateway_info", Object),
            fixed("availability_zone_hints", List),
        ],
        read_only: &["status", "tags"],
    },
    Resource {
        kind: Kind::FloatingIp,
        name: "floatingip",
        extension: Some("router"),
        attributes: &[
            required("floating_network_id", Uuid),
            fixed("subnet_id", Uuid),
            fixed("floating_ip_address", Text).admin_only(),
            mutable("port_id", Any),
            mutable("fixed_ip_address", Any),
        ],
        read_only: &["status", "router_id", "tags"],
    },
    Resource {
        kind: Kind::SecurityGroup,
        name: "security_group",
        extension: Some("security-group"),
        attributes: &[NAME, mutable("stateful", Flag)],
        read_only: &["shared", "security_group_rules", "tags"],
    },
    Resource {
        kind: Kind::Rule,
        name: "security_group_rule",
        extension: Some("security-group"),
        attributes: &[
            required("security_group_id", Text),
            required("direction", Text),
            fixed("ethertype", Text),
            fixed("protocol", Any),
            fixed("port_range_min", Any),
            fixed("port_range_max", Any),
            fixed("remote_ip_prefix", Any),
            fixed("remote_group_id", Any),
        ],
        read_only: &["normalized_cidr"],
    },
    Resource {
        kind: Kind::Trunk,
        name: "trunk",
        extension: Some("trunk"),
        attributes: &[NAME, ADMIN_STATE, required("port_id", Uuid), fixed("sub_ports", List)],
        read_only: &["status", "tags"],
    },
];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Action {
    Create,
    Update,
}

impl Resource {
    pub(super) fn at(cloud: &Cloud, collection: &str) -> Result<&'static Self> {
        let found = RESOURCES.iter().find(|it| it.plural().replace('_', "-") == collection);
        found
            .filter(|it| it.extension.is_none_or(|alias| has_extension(cloud, alias)))
            .ok_or_else(Refusal::no_route)
    }

    pub(super) fn plural(&self) -> String {
        format!("{}s", self.name)
    }

    fn attributes(&self, cloud: &Cloud) -> impl Iterator<Item = &Attribute> {
        let all = self.attributes.iter().chain(&COMMON);
        all.filter(|it| it.extension.is_none_or(|alias| has_extension(cloud, alias)))
    }

    pub(super) fn knows(&self, cloud: &Cloud, key: &str) -> bool {
        self.read_only.contains(&key)
            || COMMON_READ_ONLY.contains(&key)
            || self.attributes(cloud).any(|attribute| attribute.name == key)
    }

    /// Removes what the cloud lacks the extension for.
    pub(super) fn hide_missing(&self, cloud: &Cloud, doc: &mut Value) {
        for alias in &cloud.options.without_extensions {
            let brought = self.attributes.iter().filter(|it| it.extension == Some(alias));
            brought.filter(|it| it.name != "mtu").for_each(|it| doc.unset(it.name));
            if alias == "standard-attr-tag" {
                doc.unset("tags");
            }
        }
    }

    /// Checks the attributes of one resource in a request, and converts them to their types.
    pub(super) fn accept(
        &self,
        cloud: &Cloud,
        caller: &Caller,
        action: Action,
        given: &Value,
    ) -> Result<Value> {
        if !given.is_object() {
            refuse!(400, "Unable to find '{}' in request body", self.name);
        }
        let unknown: Vec<_> = given.keys().filter(|key| !self.knows(cloud, key)).collect();
        if !unknown.is_empty() {
            refuse!(400, "Unrecognized attribute(s) '{}'", unknown.join(", "));
        }
        if action == Action::Create
            && let Some(Attribute { name, .. }) =
                self.attributes(cloud).find(|it| it.required && given.get(it.name).is_none())
        {
            refuse!(400, "Failed to parse request. Required attribute '{name}' not specified");
        }
        let accept = |key| {
            let attribute = match (action, self.attributes(cloud).find(|it| it.name == key)) {
                (Action::Create, Some(attribute)) => attribute,
                (Action::Create, None) => refuse!(400, "Attribute '{key}' not allowed in POST"),
                (Action::Update, Some(attribute)) if attribute.mutable => attribute,
                (Action::Update, _) => refuse!(400, "Cannot update read-only attribute {key}"),
            };
            let value = convert(attribute, &given[key])?;
            if attribute.admin_only && !caller.admin && value != false {
                return Err(forbidden(action, self.name, key));
            }
            Ok((key, value))
        };
        given.keys().map(accept).collect()
    }
}

pub(super) fn forbidden(action: Action, resource: &str, attribute: &str) -> Refusal {
    let verb = if action == Action::Create { "create" } else { "update" };
    let rule = format!("rule:{verb}_{resource}");
    let message = format!("({rule} and {rule}:{attribute}) is disallowed by policy");
    Refusal::typed(403, "PolicyNotAuthorized", message)
}

pub(super) fn invalid(attribute: &str, value: &Value, problem: &str) -> Refusal {
    let value = plain(value);
    Refusal::new(400, format!("Invalid input for {attribute}. Reason: '{value}' {problem}."))
}

fn convert(attribute: &Attribute, value: &Value) -> Result<Value> {
    let problem = match (attribute.shape, value) {
        (Text, Value::String(text)) if text.chars().count() > 255 => {
            "exceeds maximum length of 255"
        }
        (Uuid, Value::String(text)) if is_uuid(text) => return Ok(value.clone()),
        (Any, _)
        | (Text, Value::String(_))
        | (List, Value::Array(_))
        | (Object, Value::Object(_) | Value::Null) => return Ok(value.clone()),
        (List, Value::Null) => return Ok(Value::Array(Vec::new())),
        (Flag | Number, _) => {
            let text = plain(value);
            return match (attribute.shape, text.to_lowercase().as_str(), integer(value)) {
                (Flag, "true" | "1", _) => Ok(true.into()),
                (Flag, "false" | "0", _) => Ok(false.into()),
                (Number, _, Some(number)) => Ok(number.into()),
                (Flag, ..) => Err(bad_input(format!("'{text}' cannot be converted to boolean"))),
                _ => Err(bad_input(format!("'{text}' is not an integer"))),
            };
        }
        (Text, _) => "is not a valid string",
        (Uuid, _) => "is not a valid UUID",
        (List, _) => "is not a list",
        (Object, _) => "is not a dictionary",
    };
    Err(invalid(attribute.name, value, problem))
}

pub(super) fn bad_input(problem: String) -> Refusal {
    Refusal::typed(400, "InvalidInput", format!("Invalid input for operation: {problem}."))
}

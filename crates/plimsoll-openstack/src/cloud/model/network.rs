//! Neutron's kinds.

use serde::{Deserialize, Serialize};

use super::{described, id_and_name, model, tagged};
use crate::client::Service;
use crate::cloud::item::{Collection, Item};

const fn neutron(path: &'static [&str], key: &'static str, noun: &'static str) -> Collection {
    Collection { service: Service::Network, path, key, noun }
}

model!(Network {
    name: String,
    description: String,
    created_at: String,
    tags: Vec<String>,
    #[serde(rename = "router:external")]
    external: bool,
});

impl Item for Network {
    const COLLECTION: Collection = neutron(&["networks"], "network", "network");
    id_and_name!(name);
    described!();
}

model!(Subnet {
    name: String,
    description: String,
    created_at: String,
    tags: Vec<String>,
    network_id: String,
    cidr: String,
    dns_nameservers: Vec<String>,
});

impl Item for Subnet {
    const COLLECTION: Collection = neutron(&["subnets"], "subnet", "subnet");
    id_and_name!(name);
    described!();
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct FixedIp {
    pub subnet_id: String,
    pub ip_address: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Gateway {
    pub network_id: String,
    pub external_fixed_ips: Vec<FixedIp>,
}

model!(Router {
    name: String,
    description: String,
    created_at: String,
    tags: Vec<String>,
    external_gateway_info: Gateway,
});

impl Item for Router {
    const COLLECTION: Collection = neutron(&["routers"], "router", "router");
    id_and_name!(name);
    described!();
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct AddressPair {
    pub ip_address: String,
    pub mac_address: String,
}

model!(Port {
    name: String,
    description: String,
    created_at: String,
    tags: Vec<String>,
    network_id: String,
    device_id: String,
    device_owner: String,
    fixed_ips: Vec<FixedIp>,
    security_groups: Vec<String>,
    mac_address: String,
    port_security_enabled: Option<bool>,
    allowed_address_pairs: Vec<AddressPair>,
});

impl Item for Port {
    const COLLECTION: Collection = neutron(&["ports"], "port", "port");
    id_and_name!(name);
    described!();
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Subport {
    pub port_id: String,
}

model!(Trunk { name: String, tags: Vec<String>, port_id: String, sub_ports: Vec<Subport> });

impl Item for Trunk {
    const COLLECTION: Collection = neutron(&["trunks"], "trunk", "trunk");
    id_and_name!(name);

    fn parent(&self) -> Option<&str> {
        Some(&self.port_id)
    }
}

model!(Rule {
    direction: String,
    ethertype: String,
    protocol: Option<String>,
    port_range_min: Option<i32>,
    port_range_max: Option<i32>,
    remote_group_id: Option<String>,
    remote_address_group_id: Option<String>,
    remote_ip_prefix: Option<String>,
});

impl Item for Rule {
    const COLLECTION: Collection =
        neutron(&["security-group-rules"], "security_group_rule", "security group rule");
    id_and_name!(id);
}

model!(SecurityGroup {
    name: String,
    description: String,
    created_at: String,
    tags: Vec<String>,
    #[serde(rename = "security_group_rules")]
    rules: Vec<Rule>,
});

impl Item for SecurityGroup {
    const COLLECTION: Collection =
        neutron(&["security-groups"], "security_group", "security group");
    id_and_name!(name);
    described!();
}

model!(FloatingIp {
    #[serde(rename = "floating_ip_address")]
    address: String,
    #[serde(rename = "floating_network_id")]
    network_id: String,
    description: String,
    created_at: String,
    tags: Vec<String>,
    port_id: Option<String>,
});

impl Item for FloatingIp {
    const COLLECTION: Collection = neutron(&["floatingips"], "floatingip", "floating IP");
    id_and_name!(address);
    described!();

    fn parent(&self) -> Option<&str> {
        self.port_id.as_deref()
    }
}

tagged!(Network, Subnet, Router, Port, Trunk, SecurityGroup, FloatingIp);

//! What the cloud would make of a write, once it had finished with it.

use std::net::Ipv4Addr;

use ipnet::IpNet;
use serde_json::{Value, json};

use super::imagined::{Imagined, RULES, VOLUMES, items, text};

/// Reserved, so no cloud hands out an address at or above it.
const RESERVED: Ipv4Addr = Ipv4Addr::new(240, 0, 0, 0);

impl Imagined {
    /// Makes an item of `kind` from the fields of its request.
    pub(super) fn create(&mut self, kind: &'static str, request: &Value, project: &str) {
        let (id, mut item) = (self.new_id(), request.clone());
        let link = |key: &str| json!([{"id": request[key]}]);
        let added = match kind {
            "router" => self.with_gateway(request),
            "security_group" => {
                let rule =
                    |it| json!({"id": self.new_id(), "direction": "egress", "ethertype": it});
                json!({ RULES: (["IPv4", "IPv6"].map(rule)) })
            }
            "security_group_rule" => {
                let group = text(&request["security_group_id"]);
                let mut rules = items(&self.get(group)[RULES]).to_vec();
                item["id"] = json!(id);
                rules.push(item.clone());
                self.edit(group, json!({ RULES: rules }));
                json!({})
            }
            "port" => self.wired(request),
            "floatingip" if request["floating_ip_address"].is_null() => {
                json!({"floating_ip_address": self.outside_address()})
            }
            "server" => self.booted(&id, request),
            "volume" => json!({"status": "available"}),
            "loadbalancer" => self.with_vip(request),
            "listener" => {
                self.edit(text(&request["default_pool_id"]), json!({"listeners": [{"id": id}]}));
                json!({"loadbalancers": link("loadbalancer_id")})
            }
            "pool" => {
                let listener = self.original(text(&request["listener_id"]));
                json!({"listeners": link("listener_id"), "loadbalancers": listener["loadbalancers"]})
            }
            "healthmonitor" => json!({"pools": link("pool_id")}),
            _ => json!({}),
        };
        let usual = json!({
            "id": id,
            "project_id": project,
            // Younger than anything real.
            "created_at": "9999-01-01T00:00:00",
            "provisioning_status": "ACTIVE",
            "user_data": null,
        });
        if let (Some(fields), Value::Object(usual), Value::Object(added)) =
            (item.as_object_mut(), usual, added)
        {
            fields.extend(usual.into_iter().chain(added));
        }
        self.add(kind, item);
    }

    pub(super) fn update(&mut self, id: &str, fields: &Value) {
        self.edit(id, fields.clone());
        if fields.get("external_gateway_info").is_some() {
            let gateway = self.with_gateway(fields);
            self.edit(id, gateway);
        }
    }

    pub(super) fn add_interface(&mut self, router: &str, subnet: &str) {
        let port = json!({
            "id": self.new_id(),
            "device_id": router,
            "device_owner": "network:router_interface",
            "network_id": self.original(subnet)["network_id"].clone(),
            "fixed_ips": [{"subnet_id": subnet, "ip_address": self.address_on(subnet)}],
        });
        self.add("port", port);
    }

    /// Returns the id of its port.
    pub(super) fn remove_interface(&mut self, router: &str, subnet: &str) -> String {
        let joins = |port: &Value| {
            port["device_id"] == router
                && items(&port["fixed_ips"]).iter().any(|ip| ip["subnet_id"] == subnet)
        };
        let port = self.find("port", joins).pop().unwrap_or_default();
        self.remove(text(&port["id"]));
        text(&port["id"]).into()
    }

    fn outside_address(&mut self) -> String {
        let count = u32::try_from(self.addresses.len()).unwrap_or_default();
        let address = Ipv4Addr::from_bits(RESERVED.to_bits().saturating_add(count)).to_string();
        self.addresses.insert(address.clone());
        address
    }

    /// It must lie in the subnet for lists of allowed sources to come out right. No port can have
    /// the last one, so that cannot be taken for a real address.
    fn address_on(&mut self, subnet: &str) -> String {
        let Ok(range) = text(&self.original(subnet)["cidr"]).parse::<IpNet>() else {
            return self.outside_address();
        };
        self.addresses.insert(range.broadcast().to_string());
        range.broadcast().to_string()
    }

    fn with_gateway(&mut self, request: &Value) -> Value {
        let gateway = &request["external_gateway_info"];
        let mut addresses = items(&gateway["external_fixed_ips"]).to_vec();
        if addresses.is_empty() {
            addresses.push(json!({}));
        }
        for address in addresses.iter_mut().filter(|it| it["ip_address"].is_null()) {
            address["ip_address"] = json!(self.outside_address());
        }
        json!({"external_gateway_info": {
            "network_id": text(&gateway["network_id"]),
            "external_fixed_ips": addresses,
        }})
    }

    /// A port that asks for no address gets one of each family.
    fn wired(&mut self, request: &Value) -> Value {
        let subnets = self.find("subnet", |it| it["network_id"] == request["network_id"]);
        let mut fixed_ips = items(&request["fixed_ips"]).to_vec();
        if fixed_ips.is_empty() {
            let first = |version| subnets.iter().find(|it| it["ip_version"] == version);
            fixed_ips.extend(
                [4, 6].into_iter().filter_map(first).map(|it| json!({"subnet_id": it["id"]})),
            );
        }
        for fixed in &mut fixed_ips {
            match crate::text::range(text(&fixed["ip_address"])) {
                None => fixed["ip_address"] = json!(self.address_on(text(&fixed["subnet_id"]))),
                Some(address) if fixed["subnet_id"].is_null() => {
                    let holds = |subnet: &&Value| {
                        crate::text::range(text(&subnet["cidr"]))
                            .is_some_and(|it| it.contains(&address))
                    };
                    fixed["subnet_id"] =
                        json!(subnets.iter().find(holds).map_or("", |it| text(&it["id"])));
                }
                Some(_) => {}
            }
        }
        let (mac, security) = (request["mac_address"].as_str(), &request["port_security_enabled"]);
        json!({
            "fixed_ips": fixed_ips,
            "mac_address": mac.map_or_else(|| self.new_id(), String::from),
            // In `valueSpecs` it is text.
            "port_security_enabled": *security != false && !text(security).eq_ignore_ascii_case("false"),
        })
    }

    fn booted(&mut self, id: &str, request: &Value) -> Value {
        let mut addresses = Vec::new();
        for port in items(&request["networks"]).iter().map(|it| text(&it["port"])) {
            self.edit(port, json!({"device_id": id, "device_owner": "compute:nova"}));
            let fixed_ips = items(&self.original(port)["fixed_ips"]).iter();
            addresses.extend(fixed_ips.map(|it| json!({"addr": it["ip_address"]})));
        }
        let mut volumes = Vec::new();
        let devices = items(&request["block_device_mapping_v2"]).iter();
        for device in devices.filter(|it| it["source_type"] == "volume") {
            self.edit(text(&device["uuid"]), json!({"status": "in-use"}));
            volumes.push(json!({"id": device["uuid"], "delete_on_termination": true}));
        }
        json!({"status": "ACTIVE", "addresses": {"": addresses}, VOLUMES: volumes})
    }

    fn with_vip(&mut self, request: &Value) -> Value {
        let (port, subnet) = (self.new_id(), text(&request["vip_subnet_id"]));
        let given = request["vip_address"].as_str();
        let address = given.map_or_else(|| self.address_on(subnet), String::from);
        let network = self.original(subnet)["network_id"].clone();
        let vip = json!({
            "id": port,
            "name": format!("VIP of {}", text(&request["name"])),
            "network_id": network,
            "device_owner": "Octavia",
            "fixed_ips": [{"subnet_id": subnet, "ip_address": address}],
        });
        self.add("port", vip);
        json!({
            "vip_port_id": port,
            "vip_address": address,
            "vip_network_id": network,
            "operating_status": "ONLINE",
        })
    }
}

//! What a user makes in the cloud beforehand, and ways to read what the operator made.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_lab::openstack::Service::{Compute, LoadBalancer, Network};
use serde_json::{Value, json};

use crate::harness::{Cloud, Version};

/// For a string, or else for the JSON text.
pub(super) fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

pub(super) fn texts(list: &Value) -> BTreeSet<String> {
    list.as_array().into_iter().flatten().map(text).collect()
}

pub(super) fn set<const N: usize>(texts: [&str; N]) -> BTreeSet<String> {
    texts.map(String::from).into()
}

pub(super) fn id(resource: &Value) -> &str {
    resource["id"].as_str().unwrap()
}

#[track_caller]
pub(super) fn only(list: Vec<Value>) -> Value {
    let [one] = <[Value; 1]>::try_from(list).unwrap_or_else(|all| panic!("not one: {all:#?}"));
    one
}

/// A machine's or a server's addresses of one type.
pub(super) fn addresses(object: &Version, kind: &str) -> BTreeSet<String> {
    let all = object.at("status.addresses").as_array().into_iter().flatten();
    all.filter(|it| it["type"] == kind).map(|it| text(&it["address"])).collect()
}

impl Cloud {
    pub(super) async fn neutron(&self, collection: &str, id: &str) -> Value {
        self.show(Network, &format!("/v2.0/{collection}/{id}")).await
    }

    pub(super) async fn octavia(&self, collection: &str, id: &str) -> Value {
        self.show(LoadBalancer, &format!("/v2.0/lbaas/{collection}/{id}")).await
    }

    pub(super) async fn server(&self, id: &str) -> Value {
        self.show(Compute, &format!("/servers/{id}")).await
    }

    pub(super) async fn ports_of(&self, device: &str) -> Vec<Value> {
        self.list(Network, &format!("/v2.0/ports?device_id={device}")).await
    }

    pub(super) async fn floating_ip(&self, address: &str) -> Value {
        only(self.list(Network, &format!("/v2.0/floatingips?floating_ip_address={address}")).await)
    }

    pub(crate) async fn external_network(&self) -> Value {
        let name = &self.names.external_network;
        only(self.list(Network, &format!("/v2.0/networks?name={name}")).await)
    }

    /// The subnets that a router has an interface on.
    pub(super) async fn routed_subnets(&self, router: &str) -> BTreeSet<String> {
        let mut ports = self.ports_of(router).await;
        ports.retain(|port| text(&port["device_owner"]).contains("interface"));
        ports.iter().map(|port| text(&port["fixed_ips"][0]["subnet_id"])).collect()
    }

    /// Each ingress rule of a group, as `protocol first-last from remote`.
    pub(super) async fn ingress_rules(&self, group: &str) -> BTreeSet<String> {
        self.rules_that(&format!("security_group_id={group}&direction=ingress")).await
    }

    async fn rules_that(&self, query: &str) -> BTreeSet<String> {
        let rules = self.list(Network, &format!("/v2.0/security-group-rules?{query}")).await;
        let describe = |rule: &Value| {
            let remote = rule["remote_group_id"].as_str().or(rule["remote_ip_prefix"].as_str());
            let [protocol, first, last] =
                ["protocol", "port_range_min", "port_range_max"].map(|key| text(&rule[key]));
            format!("{protocol} {first}-{last} from {}", remote.unwrap_or("anywhere"))
        };
        rules.iter().map(describe).collect()
    }

    /// The ids of what the test has added, of one kind.
    pub(super) async fn added_ids(&self, kind: &str) -> Vec<String> {
        self.added().await.into_iter().filter(|it| it.kind == kind).map(|it| it.id).collect()
    }

    pub(super) async fn make(&self, kind: &str, fields: Value) -> Value {
        let path = format!("/v2.0/{}s", kind.replace('_', "-"));
        self.create(Network, &path, json!({kind: fields})).await
    }

    pub(super) async fn remove(&self, collection: &str, resource: &Value) {
        self.delete(Network, &format!("/v2.0/{collection}/{}", id(resource))).await;
    }

    /// A network and its subnet, both called `name`.
    pub(crate) async fn make_network(&self, name: &str, cidr: &str) -> (Value, Value) {
        let network = self.make("network", json!({"name": name})).await;
        let subnet = self.make_subnet(&network, name, cidr).await;
        (network, subnet)
    }

    pub(super) async fn make_subnet(&self, network: &Value, name: &str, cidr: &str) -> Value {
        let fields =
            json!({"name": name, "network_id": id(network), "cidr": cidr, "ip_version": 4});
        self.make("subnet", fields).await
    }

    pub(crate) async fn make_router(&self, name: &str) -> Value {
        let gateway = json!({"network_id": id(&self.external_network().await)});
        self.make("router", json!({"name": name, "external_gateway_info": gateway})).await
    }

    pub(super) async fn make_floating_ip(&self) -> Value {
        let network = self.external_network().await;
        self.make("floatingip", json!({"floating_network_id": id(&network)})).await
    }

    /// `action` is `add` or `remove`.
    pub(crate) async fn router_interface(&self, action: &str, router: &Value, subnet: &Value) {
        let path = format!("/v2.0/routers/{}/{action}_router_interface", id(router));
        self.update(Network, &path, json!({"subnet_id": id(subnet)})).await;
    }
}

/// The addresses of a port's pairs.
pub(super) fn pairs(port: &Value) -> BTreeSet<String> {
    let all = port["allowed_address_pairs"].as_array().into_iter().flatten();
    all.map(|pair| text(&pair["ip_address"])).collect()
}

/// What a load balancer has for one port.
pub(super) struct Frontend {
    pub listener: Value,
    pub monitor: Value,
    pub members: Vec<Value>,
}

impl Cloud {
    /// The API load balancer's complete ports, in order.
    pub(super) async fn frontends(&self, cluster: &Version) -> BTreeMap<u64, Frontend> {
        let balancer = cluster.text("status.apiServerManagedLoadBalancer.id");
        let list = async |path: &str| self.list(LoadBalancer, &format!("/v2.0/lbaas/{path}")).await;
        let listeners = list(&format!("listeners?load_balancer_id={balancer}")).await;
        let pools = list(&format!("pools?loadbalancer_id={balancer}")).await;
        assert_eq!(pools.len(), listeners.len(), "{pools:#?}");
        let mut frontends = BTreeMap::new();
        for listener in listeners {
            let pool = pools.iter().find(|it| it["id"] == listener["default_pool_id"]).unwrap();
            let monitor = self.octavia("healthmonitors", &text(&pool["healthmonitor_id"])).await;
            let members = list(&format!("pools/{}/members", id(pool))).await;
            let port = listener["protocol_port"].as_u64().unwrap();
            frontends.insert(port, Frontend { listener, monitor, members });
        }
        frontends
    }

    /// The only port of a machine.
    pub(super) async fn port_of(&self, machine: &Version) -> Value {
        only(self.ports_of(machine.text("status.instanceID")).await)
    }

    /// [`Cloud::ingress_rules`] for one IP version.
    pub(super) async fn rules_for(&self, group: &str, family: &str) -> BTreeSet<String> {
        self.rules_that(&format!("security_group_id={group}&direction=ingress&ethertype={family}"))
            .await
    }
}

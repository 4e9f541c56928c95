//! A machine's interfaces, its public address, and the rule that leads SSH to it.

use plimsoll_core::Failure;
use serde_json::{Value, json};

use super::{Site, invalid, vanished};
use crate::api::{LoadBalancer, NetworkInterface, SubnetRole, names, non_empty};
use crate::client::{Id, RECHECK, kind};
use crate::cloud::{Found, Node, Tags, covers, pruned};

const POOLS: &str = "loadBalancerBackendAddressPools";
const SSH_RULES: &str = "loadBalancerInboundNatRules";

/// The first port of the API's load balancer that no rule uses.
pub(crate) fn free_ssh_port(balancer: &Found) -> Result<u16, Failure> {
    let rules = ["/properties/inboundNatRules", "/properties/loadBalancingRules"]
        .into_iter()
        .flat_map(|it| balancer.list(it));
    let taken: Vec<_> = rules.map(|rule| &rule["properties"]["frontendPort"]).collect();
    [22_u16]
        .into_iter()
        .chain(2201..2220)
        .find(|port| taken.iter().all(|it| **it != *port))
        .ok_or_else(|| {
            let message = format!(
                "{} has none of the SSH ports 22 and 2201 to 2219 free",
                balancer.id.label()
            );
            invalid(message).again_in(RECHECK)
        })
}

impl Site<'_> {
    /// The subnet of an interface: the one that it names, or else the only one for the machine's role.
    pub(crate) fn subnet_of<'s>(
        &'s self,
        interface: &'s NetworkInterface,
    ) -> Result<&'s str, Failure> {
        if let Some(name) = non_empty(&interface.subnet_name) {
            return Ok(name);
        }
        let own = if self.is_control_plane { SubnetRole::ControlPlane } else { SubnetRole::Node };
        let with = |role| {
            self.cluster
                .network_spec
                .subnets_with(role)
                .map(|it| it.name.as_str())
                .collect::<Vec<_>>()
        };
        match [own, SubnetRole::Cluster]
            .into_iter()
            .map(with)
            .find(|names| !names.is_empty())
            .as_deref()
        {
            Some([only]) => Ok(only),
            Some(names) => Err(invalid(format!(
                "spec.networkInterfaces[].subnetName must choose among the subnets {}",
                names.join(", ")
            ))),
            None => Err(invalid(
                "spec.networkInterfaces[].subnetName is not set, and no subnet has the machine's role",
            )),
        }
    }

    pub(in crate::resources) fn subnet_id(&self, name: &str) -> Id {
        let vnet = &self.cluster.network_spec.vnet;
        let group = Id::group(self.subscription, &vnet.resource_group);
        group.child(&kind::VNET, &vnet.name).child(&kind::SUBNET, name)
    }

    fn public_ip_id(&self) -> Option<Id> {
        self.spec
            .allocate_public_ip
            .then(|| self.group().child(&kind::PUBLIC_IP, &names::public_ip(self.vm.name())))
    }

    /// `zones` are the cluster's failure domains.
    pub(crate) fn public_ip(&self, zones: Vec<String>) -> Option<Node<'_>> {
        let id = self.public_ip_id()?;
        let tags =
            Tags::of(&self.owner).named(id.name()).initially(self.cluster.additional_tags.clone());
        let body = move || {
            Ok(pruned(json!({
                "location": self.cluster.location,
                "extendedLocation": self.cluster.extended_location,
                "zones": Some(&zones).filter(|it| !it.is_empty()),
                "sku": {"name": "Standard"},
                "properties": {"publicIPAddressVersion": "IPv4", "publicIPAllocationMethod": "Static"},
            })))
        };
        Some(Node::wanted(id, body).tagged(tags).or_brought())
    }

    fn balancer(&self, balancer: &LoadBalancer) -> Id {
        self.group().child(&kind::LOAD_BALANCER, &balancer.name)
    }

    fn api_balancer(&self) -> Option<&LoadBalancer> {
        self.cluster
            .network_spec
            .api_server_lb
            .as_ref()
            .filter(|_| self.is_control_plane && self.cluster.has_control_plane())
    }

    pub(crate) fn ssh_rule_id(&self) -> Option<Id> {
        Some(self.balancer(self.api_balancer()?).child(&kind::NAT_RULE, self.vm.name()))
    }

    /// `port` is needed only if the rule is missing.
    pub(crate) fn ssh_rule(&self, port: Result<Option<u16>, Failure>) -> Option<Node<'_>> {
        let (balancer, id) = (self.api_balancer()?, self.ssh_rule_id()?);
        let frontend = format!(
            "{}/frontendIPConfigurations/{}",
            id.parent(),
            balancer.frontends().next()?.name
        );
        Some(Node::wanted(id.clone(), move || {
            Ok(json!({"properties": {
                "frontendIPConfiguration": {"id": frontend},
                "protocol": "Tcp",
                "frontendPort": port.clone()?.ok_or_else(|| vanished(&id))?,
                "backendPort": 22,
                "enableFloatingIP": false,
                "idleTimeoutInMinutes": 4,
            }}))
        }))
    }

    pub(super) fn interface_ids(&self) -> impl Iterator<Item = Id> {
        let count = self.spec.network_interfaces.len().max(1);
        (0..count).map(move |index| {
            self.group().child(&kind::INTERFACE, &names::nic(self.vm.name(), index, count))
        })
    }

    /// `accelerated` is what the machine's size can do.
    pub(crate) fn interfaces(&self, accelerated: bool) -> impl Iterator<Item = Node<'_>> {
        self.interface_ids().enumerate().map(move |(index, id)| {
            let (tags, name) = (self.tags_of(&self.owner, &id), id.name().to_owned());
            let node = Node::wanted(id, move || self.interface_body(index, &name, accelerated));
            let node = node.tagged(tags).ours_if(|found| self.owns(found));
            // A worker's pools are the cloud provider's business once it has been made.
            if index == 0 && self.is_control_plane {
                node.updating(|nic| self.rejoin_balancers(nic))
            } else {
                node
            }
        })
    }

    /// The pools that the first interface is in, if it is in `subnet`.
    pub(in crate::resources) fn pools(&self, subnet: &str) -> Vec<Value> {
        let network = &self.cluster.network_spec;
        let twin = network.internal_api_twin();
        let balancers = match self.is_control_plane {
            true => vec![
                self.api_balancer(),
                network.control_plane_outbound_lb.as_ref().filter(|_| network.is_private()),
                twin.as_ref(),
            ],
            false
                if self.spec.allocate_public_ip
                    || network.subnet(subnet).is_some_and(|it| it.has_nat_gateway()) =>
            {
                Vec::new()
            }
            false => vec![network.node_outbound_lb.as_ref()],
        };
        let pool = |it: &LoadBalancer| json!({"id": format!("{}/backendAddressPools/{}", self.balancer(it), it.backend_pool.name)});
        balancers.into_iter().flatten().map(pool).collect()
    }

    /// The rules that lead to the first interface. A private cluster's is made, and left unattached.
    fn ssh_rules(&self) -> Vec<Value> {
        let rule = self.ssh_rule_id().filter(|_| !self.cluster.network_spec.is_private());
        rule.into_iter().map(|id| json!({"id": id})).collect()
    }

    /// A load balancer or a rule that is made again has lost its members.
    fn rejoin_balancers(&self, interface: &mut Value) -> Result<(), Failure> {
        let configurations =
            interface.pointer_mut("/properties/ipConfigurations").and_then(Value::as_array_mut);
        let mut properties = configurations
            .into_iter()
            .flatten()
            .filter_map(|it| it.get_mut("properties")?.as_object_mut());
        let Some(primary) = properties.find(|it| it.get("primary").is_some_and(|it| it == true))
        else {
            return Ok(());
        };
        for (list, mut missing) in [(POOLS, self.pools("")), (SSH_RULES, self.ssh_rules())] {
            let joined = primary.get(list).and_then(Value::as_array).cloned().unwrap_or_default();
            missing.retain(|wanted| !joined.iter().any(|it| covers(it, wanted)));
            if !missing.is_empty() {
                primary.insert(list.into(), [joined, missing].concat().into());
            }
        }
        Ok(())
    }

    pub(super) fn interface_body(
        &self,
        index: usize,
        name: &str,
        accelerated: bool,
    ) -> Result<Value, Failure> {
        let interface = self.spec.network_interfaces.get(index).cloned().unwrap_or_default();
        let (vnet, subnet_name) = (&self.cluster.network_spec.vnet, self.subnet_of(&interface)?);
        let subnet = self.subnet_id(subnet_name);
        let configuration = |name: &str, primary: bool| json!({"name": name, "properties": {"primary": primary, "subnet": {"id": subnet}, "privateIPAllocationMethod": "Dynamic"}});
        let mut first = configuration("pipConfig", true);
        if index == 0 {
            let public_ip = self.public_ip_id().filter(|_| !self.is_control_plane);
            let properties = &mut first["properties"];
            properties[POOLS] = self.pools(subnet_name).into();
            properties[SSH_RULES] = self.ssh_rules().into();
            properties["publicIPAddress"] = json!(public_ip.map(|id| json!({"id": id})));
        }
        // Azure allows 256.
        let further = (1..interface.private_ip_configs.min(256))
            .map(|number| configuration(&format!("{name}-{number}"), false));
        let ipv6 = vnet.has_ipv6().then(|| {
            let mut ipv6 = configuration("ipConfigv6", false);
            ipv6["properties"]["privateIPAddressVersion"] = "IPv6".into();
            ipv6
        });
        let configurations: Vec<_> = [first].into_iter().chain(further).chain(ipv6).collect();
        Ok(pruned(json!({
            "location": self.cluster.location,
            "extendedLocation": self.cluster.extended_location,
            "properties": {
                "enableAcceleratedNetworking": interface.accelerated_networking.unwrap_or(accelerated),
                "enableIPForwarding": self.spec.enable_ip_forwarding,
                "dnsSettings": (index == 0 && !self.spec.dns_servers.is_empty()).then(|| json!({"dnsServers": self.spec.dns_servers})),
                "ipConfigurations": configurations,
            },
        })))
    }
}

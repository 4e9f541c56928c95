//! OpenStackCluster: its spec, and the defaults that are not written back.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{
    IdentityRef, ManagedIpv6Subnet, ManagedSecurityGroups, ManagedServerGroups, ManagedVirtualIp,
    NetworkParam, OpenStackClusterStatus, OpenStackMachineSpec, RouterParam, SubnetParam,
    WorkloadCleanup, non_empty,
};

const DEFAULT_API_PORT: u16 = 6443;

/// The infrastructure that a cluster should have.
#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "infrastructure.cluster.x-k8s.io", version = "v1beta2", namespaced)]
#[kube(kind = "OpenStackCluster", shortname = "osc", category = "cluster-api")]
#[kube(derive = "Default", derive = "PartialEq")]
#[kube(status = "OpenStackClusterStatus", doc = "The OpenStack side of a Cluster API Cluster.")]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "self.?enableExternalNetwork.orValue(true) || !self.?bastion.floatingIP.hasValue()",
        "fieldPath": ".bastion.floatingIP",
        "message": "not allowed when enableExternalNetwork is false",
    },
    {
        "rule": "self.?enableExternalNetwork.orValue(true) || !self.?apiServer.enableFloatingIP.orValue(true)",
        "fieldPath": ".apiServer.enableFloatingIP",
        "message": "must be false when enableExternalNetwork is false",
    },
]))]
pub(crate) struct OpenStackClusterSpec {
    /// The credentials to use, also for machines that name none.
    pub identity_ref: IdentityRef,
    /// The subnet to create, with a network and a router. Without it, give `network` or `subnets`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1))]
    pub managed_subnets: Vec<ManagedSubnet>,
    /// An IPv6 subnet to create beside the IPv4 one of `managedSubnets`.
    #[serde(rename = "managedIPv6Subnet")]
    pub managed_ipv6_subnet: Option<ManagedIpv6Subnet>,
    /// Settings for the network that is created.
    pub managed_network: Option<ManagedNetwork>,
    /// Settings for the router that is created.
    pub managed_router: Option<ManagedRouter>,
    /// An existing network to use.
    pub network: Option<NetworkParam>,
    /// Existing subnets to use, all on one network. Defaults to all of `network`'s.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub subnets: Vec<SubnetParam>,
    /// The subnet that machines take their address from, where there are several.
    pub primary_subnet: Option<SubnetParam>,
    /// An existing router to use.
    pub router: Option<RouterParam>,
    /// The network for floating IPs and the router's gateway. Defaults to the only external one.
    pub external_network: Option<NetworkParam>,
    /// Whether to use an external network at all. Defaults to true.
    pub enable_external_network: Option<bool>,
    /// Creates security groups for the machines when present, even if empty.
    pub managed_security_groups: Option<ManagedSecurityGroups>,
    /// Server groups to create, for new machines that name no group of their own.
    pub managed_server_groups: Option<ManagedServerGroups>,
    /// What to delete with the cluster, of all that its own workloads created in the cloud.
    pub workload_cleanup: Option<WorkloadCleanup>,
    /// How the Kubernetes API is reached.
    pub api_server: Option<ApiServer>,
    /// Where the Kubernetes API is reached. The controller fills it in if it is unset.
    pub control_plane_endpoint: Option<Endpoint>,
    /// The zones that the control plane may use. Defaults to all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    pub control_plane_availability_zones: Vec<String>,
    /// Leaves the control plane's zones to Nova.
    pub control_plane_omit_availability_zone: Option<bool>,
    /// A server for reaching the machines over SSH.
    pub bastion: Option<Bastion>,
    /// Tags for everything that is created for the cluster.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    pub tags: Vec<String>,
}

impl OpenStackClusterSpec {
    /// The API's load balancer, if it is enabled.
    pub(crate) fn load_balancer(&self) -> Option<&ManagedLoadBalancer> {
        self.api_server.as_ref()?.managed_load_balancer.as_ref().filter(|balancer| balancer.enabled)
    }

    pub(crate) fn has_virtual_ip(&self) -> bool {
        let wanted = self.api_server.as_ref().and_then(|api| api.managed_virtual_ip.as_ref());
        wanted.is_some_and(|it| it.enabled) && self.load_balancer().is_none()
    }

    /// Whether the API has an address of its own on a network, rather than a machine's.
    pub(crate) fn has_api_port(&self) -> bool {
        self.load_balancer().is_some() || self.has_virtual_ip()
    }

    /// The ports that the load balancer forwards, the API's first.
    pub(crate) fn balanced_ports(&self) -> Vec<u16> {
        let additional = self.load_balancer().into_iter().flat_map(|it| &it.additional_ports);
        let additional = additional.filter_map(|port| tcp_port(*port));
        let api = self.api_port();
        [api].into_iter().chain(additional.filter(|port| *port != api)).collect()
    }

    /// Whether the managed security groups have their rules for IPv6 too.
    pub(crate) fn has_ipv6_rules(&self) -> bool {
        let chosen = self.managed_security_groups.as_ref().and_then(|it| it.enable_ipv6_rules);
        chosen.unwrap_or(self.managed_ipv6_subnet.is_some())
    }

    /// The bastion, if it is enabled.
    pub(crate) fn bastion(&self) -> Option<&Bastion> {
        self.bastion.as_ref().filter(|bastion| bastion.enabled)
    }

    pub(crate) fn external_network_enabled(&self) -> bool {
        self.enable_external_network.unwrap_or(true)
    }

    /// Whether the API should have a floating IP, which takes an external network.
    pub(crate) fn floating_ip_enabled(&self) -> bool {
        self.external_network_enabled()
            && self.api_server.as_ref().and_then(|api| api.enable_floating_ip).unwrap_or(true)
    }

    /// The floating IP that the user chose for the API.
    pub(crate) fn api_floating_ip(&self) -> Option<&str> {
        non_empty(&self.api_server.as_ref()?.floating_ip)
    }

    /// The fixed IP that the user chose for the API.
    pub(crate) fn api_fixed_ip(&self) -> Option<&str> {
        non_empty(&self.api_server.as_ref()?.fixed_ip)
    }

    /// The control plane endpoint, if it has both a host and a port.
    pub(crate) fn endpoint(&self) -> Option<(&str, u16)> {
        let endpoint = self.control_plane_endpoint.as_ref()?;
        Some((non_empty(&endpoint.host)?, tcp_port(endpoint.port?)?))
    }

    /// The endpoint's port, else `apiServer.port`, else 6443.
    pub(crate) fn api_port(&self) -> u16 {
        self.endpoint()
            .map(|(_, port)| port)
            .or_else(|| tcp_port(self.api_server.as_ref()?.port?))
            .or_else(|| tcp_port(self.control_plane_endpoint.as_ref()?.port?))
            .unwrap_or(DEFAULT_API_PORT)
    }
}

fn tcp_port(number: i32) -> Option<u16> {
    u16::try_from(number).ok().filter(|port| *port != 0)
}

pub(super) fn enabled_by_default() -> bool {
    true
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ManagedSubnet {
    /// The subnet's address range.
    #[schemars(length(min = 1))]
    pub cidr: String,
    /// The addresses of the DNS servers that DHCP announces.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dns_nameservers: Vec<String>,
    /// The parts of the range that Neutron hands out. Defaults to all of it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allocation_pools: Vec<AllocationPool>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct AllocationPool {
    /// The first address.
    #[schemars(length(min = 1))]
    pub start: String,
    /// The last address.
    #[schemars(length(min = 1))]
    pub end: String,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.mtu) || has(self.enablePortSecurity)",
    "message": "mtu or enablePortSecurity is needed",
}]))]
pub(crate) struct ManagedNetwork {
    /// The network's MTU. Defaults to Neutron's.
    pub mtu: Option<i32>,
    /// Whether its ports have port security. Defaults to true.
    pub enable_port_security: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.externalIPs)",
    "message": "externalIPs is needed",
}]))]
pub(crate) struct ManagedRouter {
    /// The router's addresses on the external network.
    #[serde(rename = "externalIPs")]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1))]
    pub external_ips: Vec<ExternalIp>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ExternalIp {
    /// A subnet of the external network.
    pub subnet: SubnetParam,
    /// The address to take. Neutron picks one by default.
    #[serde(rename = "fixedIP")]
    pub fixed_ip: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ApiServer {
    /// The API's port. Defaults to 6443.
    #[schemars(range(min = 0, max = 65535))]
    pub port: Option<i32>,
    /// The API's address on the cluster's network.
    #[serde(rename = "fixedIP")]
    pub fixed_ip: Option<String>,
    /// The API's floating IP, which is never deleted. One is allocated by default.
    #[serde(rename = "floatingIP")]
    pub floating_ip: Option<String>,
    /// Whether the API has a floating IP. Defaults to true.
    #[serde(rename = "enableFloatingIP")]
    pub enable_floating_ip: Option<bool>,
    /// Puts an Octavia load balancer in front of the control plane.
    pub managed_load_balancer: Option<ManagedLoadBalancer>,
    /// Reserves an address that the control plane's machines may pass among themselves, with
    /// kube-vip or keepalived. It is `fixedIP`, if that is set.
    #[serde(rename = "managedVirtualIP")]
    pub managed_virtual_ip: Option<ManagedVirtualIp>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ManagedLoadBalancer {
    /// Whether to create it.
    #[serde(default = "enabled_by_default")]
    pub enabled: bool,
    /// The network of its address. Defaults to the cluster's.
    pub network: Option<NetworkParam>,
    /// Subnets of `network`. Its address is on the first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub subnets: Vec<SubnetParam>,
    /// Its Octavia zone.
    pub availability_zone: Option<String>,
    /// Further TCP ports to forward to the control plane.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    pub additional_ports: Vec<i32>,
    /// The only sources that may connect, besides the cluster itself. Defaults to any.
    #[serde(rename = "allowedCIDRs")]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    pub allowed_cidrs: Vec<String>,
    /// How members are checked.
    pub monitor: Option<Monitor>,
    /// The name of an Octavia provider.
    pub provider: Option<String>,
    /// The name of an Octavia flavor.
    pub flavor: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Monitor {
    /// Seconds between checks. Defaults to 10.
    #[schemars(range(min = 0))]
    pub delay: Option<i32>,
    /// Seconds that a check may take. Defaults to 5.
    #[schemars(range(min = 0))]
    pub timeout: Option<i32>,
    /// Good checks before a member is used. Defaults to 5.
    #[schemars(range(min = 0, max = 10))]
    pub max_retries: Option<i32>,
    /// Bad checks before a member is left out. Defaults to 3.
    #[schemars(range(min = 1, max = 10))]
    pub max_retries_down: Option<i32>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("minProperties" = 1))]
pub(crate) struct Endpoint {
    /// An address or a DNS name.
    #[schemars(length(min = 1, max = 512))]
    pub host: Option<String>,
    /// The TCP port.
    #[schemars(range(min = 1, max = 65535))]
    pub port: Option<i32>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!self.enabled || has(self.spec)",
    "message": "an enabled bastion needs spec",
}]))]
pub(crate) struct Bastion {
    /// Whether to create it.
    #[serde(default = "enabled_by_default")]
    pub enabled: bool,
    /// Its server. A change replaces the server.
    pub spec: Option<OpenStackMachineSpec>,
    /// The zone to boot in. Nova picks one by default.
    pub availability_zone: Option<String>,
    /// Its floating IP, which is never deleted. One is allocated by default.
    #[serde(rename = "floatingIP")]
    #[schemars(extend("format" = "ipv4"))]
    pub floating_ip: Option<String>,
}

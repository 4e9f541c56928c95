//! The types of resource that we know, and how each is read.

use std::time::Duration;

/// How long a read is trusted. With the time that a pass takes, drift shows within five minutes.
pub(crate) const SETTLED_FOR: Duration = Duration::from_secs(285);

const NETWORK: &str = "2023-05-01";
const COMPUTE: &str = "2024-03-01";
const PRIVATE_DNS: &str = "2024-06-01";

/// One type of resource.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Kind {
    /// Its provider's namespace; empty for a resource group, and for a child.
    pub namespace: &'static str,
    /// The segment before its name in an id.
    pub collection: &'static str,
    pub version: &'static str,
    /// What messages call it.
    pub noun: &'static str,
    /// Its `serviceName` in `status.longRunningOperationStates`.
    pub service: &'static str,
    pub reading: Reading,
    pub trusted_for: Duration,
}

/// Where a resource's state is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reading {
    /// By its id, which needs no right to anything else.
    Alone,
    /// From one list of its collection, which all who ask share.
    Listed,
    /// From the list in its parent's properties that is named after its collection.
    InParent,
}

const fn kind(
    (namespace, collection): (&'static str, &'static str),
    version: &'static str,
    noun: &'static str,
    service: &'static str,
    reading: Reading,
) -> Kind {
    Kind { namespace, collection, version, noun, service, reading, trusted_for: SETTLED_FOR }
}

const fn network(
    collection: &'static str,
    noun: &'static str,
    service: &'static str,
    reading: Reading,
) -> Kind {
    kind(("Microsoft.Network", collection), NETWORK, noun, service, reading)
}

const fn compute(collection: &'static str, noun: &'static str, service: &'static str) -> Kind {
    kind(("Microsoft.Compute", collection), COMPUTE, noun, service, Listed)
}

const fn in_zone(collection: &'static str, noun: &'static str) -> Kind {
    kind(("", collection), PRIVATE_DNS, noun, "privatedns", Alone)
}

use Reading::{Alone, InParent, Listed};

pub(crate) const SUBSCRIPTION: Kind = kind(("", "subscriptions"), "2021-04-01", "scope", "", Alone);
pub(crate) const GROUP: Kind =
    kind(("", "resourceGroups"), "2021-04-01", "resource group", "group", Alone);
/// The tags of any resource, under the name `default`.
pub(crate) const TAGS: Kind =
    kind(("Microsoft.Resources", "tags"), "2021-04-01", "tags", "tags", Alone);

pub(crate) const VNET: Kind =
    network("virtualNetworks", "virtual network", "virtualnetworks", Alone);
pub(crate) const SUBNET: Kind = kind(("", "subnets"), NETWORK, "subnet", "subnets", InParent);
pub(crate) const PEERING: Kind =
    kind(("", "virtualNetworkPeerings"), NETWORK, "peering", "vnetpeerings", Alone);
pub(crate) const SECURITY_GROUP: Kind =
    network("networkSecurityGroups", "security group", "securitygroups", Alone);
pub(crate) const ROUTE_TABLE: Kind = network("routeTables", "route table", "routetables", Alone);
pub(crate) const PUBLIC_IP: Kind = network("publicIPAddresses", "public IP", "publicips", Listed);
pub(crate) const NAT_GATEWAY: Kind = network("natGateways", "NAT gateway", "natgateways", Alone);
pub(crate) const LOAD_BALANCER: Kind =
    network("loadBalancers", "load balancer", "loadbalancers", Alone);
pub(crate) const NAT_RULE: Kind =
    kind(("", "inboundNatRules"), NETWORK, "inbound NAT rule", "inboundnatrules", InParent);
pub(crate) const PRIVATE_ENDPOINT: Kind =
    network("privateEndpoints", "private endpoint", "privateendpoints", Alone);
pub(crate) const BASTION: Kind = network("bastionHosts", "bastion host", "bastionhosts", Alone);
pub(crate) const INTERFACE: Kind =
    network("networkInterfaces", "network interface", "interfaces", Listed);

pub(crate) const DNS_ZONE: Kind = Kind {
    version: PRIVATE_DNS,
    ..network("privateDnsZones", "private DNS zone", "privatedns", Alone)
};
pub(crate) const DNS_LINK: Kind = in_zone("virtualNetworkLinks", "private DNS link");
pub(crate) const A_RECORD: Kind = in_zone("A", "DNS record");
pub(crate) const AAAA_RECORD: Kind = in_zone("AAAA", "DNS record");

/// The loss of a VM shows within a minute.
pub(crate) const VM: Kind = Kind {
    trusted_for: Duration::from_secs(50),
    ..compute("virtualMachines", "VM", "virtualmachine")
};
pub(crate) const SCALE_SET: Kind = Kind {
    trusted_for: VM.trusted_for,
    ..compute("virtualMachineScaleSets", "scale set", "scalesets")
};
/// Of a Uniform scale set. A Flexible one's instances are VMs.
pub(crate) const INSTANCE: Kind = Kind {
    trusted_for: VM.trusted_for,
    ..kind(("", "virtualMachines"), COMPUTE, "instance", "scalesetvms", Alone)
};
/// No list has the extensions of many VMs, and one that has ended does not change by itself.
pub(crate) const EXTENSION: Kind = Kind {
    trusted_for: Duration::from_hours(24 * 30),
    ..kind(("", "extensions"), COMPUTE, "VM extension", "vmextensions", Alone)
};
pub(crate) const AVAILABILITY_SET: Kind =
    compute("availabilitySets", "availability set", "availabilitysets");
pub(crate) const DISK: Kind =
    Kind { version: "2023-10-02", reading: Alone, ..compute("disks", "disk", "disks") };
pub(crate) const SKU: Kind = Kind {
    version: "2021-07-01",
    trusted_for: Duration::from_hours(24),
    ..compute("skus", "VM size", "")
};

pub(crate) const ROLE_ASSIGNMENT: Kind = kind(
    ("Microsoft.Authorization", "roleAssignments"),
    "2022-04-01",
    "role assignment",
    "roleassignments",
    Listed,
);
pub(crate) const USER_IDENTITY: Kind = kind(
    ("Microsoft.ManagedIdentity", "userAssignedIdentities"),
    "2024-11-30",
    "managed identity",
    "",
    Alone,
);

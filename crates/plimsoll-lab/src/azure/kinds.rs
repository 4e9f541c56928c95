//! The resource types that are modelled, one row each. `links` has how they refer to each other.

use serde_json::Value;

use super::cloud::Cloud;
use super::compute::{instances, scale_sets};
use super::json::Json;
use super::store::Resource;
use super::wire::Result;
use super::{compute, network, private, roles};

pub(super) const GROUP: &str = "Microsoft.Resources/resourceGroups";
pub(super) const VNET: &str = "Microsoft.Network/virtualNetworks";
pub(super) const SUBNET: &str = "Microsoft.Network/virtualNetworks/subnets";
pub(super) const PEERING: &str = "Microsoft.Network/virtualNetworks/virtualNetworkPeerings";
pub(super) const NSG: &str = "Microsoft.Network/networkSecurityGroups";
pub(super) const ROUTE_TABLE: &str = "Microsoft.Network/routeTables";
pub(super) const PUBLIC_IP: &str = "Microsoft.Network/publicIPAddresses";
pub(super) const NAT_GATEWAY: &str = "Microsoft.Network/natGateways";
pub(super) const FRONTEND: &str = "Microsoft.Network/loadBalancers/frontendIPConfigurations";
pub(super) const POOL: &str = "Microsoft.Network/loadBalancers/backendAddressPools";
pub(super) const PROBE: &str = "Microsoft.Network/loadBalancers/probes";
pub(super) const LB_RULE: &str = "Microsoft.Network/loadBalancers/loadBalancingRules";
pub(super) const OUTBOUND_RULE: &str = "Microsoft.Network/loadBalancers/outboundRules";
pub(super) const NAT_RULE: &str = "Microsoft.Network/loadBalancers/inboundNatRules";
pub(super) const NAT_POOL: &str = "Microsoft.Network/loadBalancers/inboundNatPools";
pub(super) const NIC: &str = "Microsoft.Network/networkInterfaces";
pub(super) const NIC_IP: &str = "Microsoft.Network/networkInterfaces/ipConfigurations";
pub(super) const BASTION_IP: &str = "Microsoft.Network/bastionHosts/ipConfigurations";
pub(super) const ENDPOINT: &str = "Microsoft.Network/privateEndpoints";
pub(super) const DNS_ZONE: &str = "Microsoft.Network/privateDnsZones";
pub(super) const DNS_LINK: &str = "Microsoft.Network/privateDnsZones/virtualNetworkLinks";
pub(super) const VM: &str = "Microsoft.Compute/virtualMachines";
pub(super) const EXTENSION: &str = "Microsoft.Compute/virtualMachines/extensions";
pub(super) const SCALE_SET: &str = "Microsoft.Compute/virtualMachineScaleSets";
pub(super) const INSTANCE: &str = "Microsoft.Compute/virtualMachineScaleSets/virtualMachines";
pub(super) const DISK: &str = "Microsoft.Compute/disks";
pub(super) const AVAILABILITY_SET: &str = "Microsoft.Compute/availabilitySets";
pub(super) const IDENTITY: &str = "Microsoft.ManagedIdentity/userAssignedIdentities";
pub(super) const ROLE_ASSIGNMENT: &str = "Microsoft.Authorization/roleAssignments";

/// How a type answers a write.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Style {
    /// Synchronously, with this status for a create.
    Plain(u16),
    /// A synchronous create, and a delete that has only a `Location`.
    Group,
    Network,
    /// With an operation that has already ended.
    LoadBalancer,
    /// A synchronous create, and a delete like Network's.
    Interface,
    Compute,
    /// 202 for a create too.
    Disk,
    /// 202 with an empty body.
    Dns,
    /// Synchronously, with an ETag.
    Record,
}

impl Style {
    pub(super) fn is_network(self) -> bool {
        matches!(self, Self::Network | Self::LoadBalancer | Self::Interface)
    }

    pub(super) fn is_synchronous(self) -> bool {
        matches!(self, Self::Plain(_) | Self::Record)
    }
}

/// Where a type shows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    /// Only at its own URL.
    Apart,
    /// Also in a list of its parent, whose PUT replaces that list.
    Listed,
    /// The same, and that is the only way to write it.
    ListedOnly,
}

/// Checks a resource that is being written, and fills in what the service would. It gets the
/// version before, if any. Its references are known to be good.
type Prepare = fn(&mut Cloud, &mut Resource, Option<&Resource>) -> Result<()>;

pub(super) struct Kind {
    /// Empty for a type that is not modelled.
    pub name: &'static str,
    pub style: Style,
    pub place: Place,
    /// The fields of a body that leaves them out, as JSON.
    pub defaults: &'static str,
    /// The status and code that refuse to delete it while something uses it.
    pub in_use: (u16, &'static str),
    /// The same for a second user, if it can have only one.
    pub taken: Option<(u16, &'static str)>,
    pub prepare: Prepare,
    /// Adds what a read works out.
    pub show: fn(&Cloud, &Resource, &mut Value),
    /// Runs once it is gone.
    pub removed: fn(&mut Cloud, &Resource),
}

const OTHER: Kind = Kind {
    name: "",
    style: Style::Plain(200),
    place: Place::Apart,
    defaults: "{}",
    in_use: (400, "InUseResourceCannotBeDeleted"),
    taken: None,
    prepare: |_, _, _| Ok(()),
    show: |_, _, _| {},
    removed: |_, _| {},
};
const NETWORK: Kind = Kind { style: Style::Network, ..OTHER };
const LISTED: Kind = Kind { place: Place::Listed, ..NETWORK };
const LISTED_ONLY: Kind = Kind { place: Place::ListedOnly, ..NETWORK };
const RECORD: Kind = Kind { style: Style::Record, prepare: private::record, ..OTHER };

const STANDARD: &str = r#"{"sku": {"name": "Standard", "tier": "Regional"}}"#;
const DYNAMIC: &str = r#"{"properties": {"privateIPAllocationMethod": "Dynamic"}}"#;
const FORWARDING: &str = r#"{"properties": {"protocol": "Tcp", "idleTimeoutInMinutes": 4,
    "enableFloatingIP": false, "enableTcpReset": false,
    "enableDestinationServiceEndpoint": false, "allowBackendPortConflict": false}}"#;

static UNKNOWN: Kind = OTHER;

pub(super) static KINDS: &[Kind] = &[
    Kind { name: GROUP, style: Style::Group, ..OTHER },
    Kind {
        name: VNET,
        defaults: r#"{"properties": {"enableDdosProtection": false}}"#,
        prepare: network::virtual_network,
        ..NETWORK
    },
    Kind {
        name: SUBNET,
        defaults: r#"{"properties": {"delegations": [],
            "privateEndpointNetworkPolicies": "Disabled",
            "privateLinkServiceNetworkPolicies": "Enabled"}}"#,
        in_use: (400, "InUseSubnetCannotBeDeleted"),
        prepare: network::subnet,
        ..LISTED
    },
    Kind {
        name: PEERING,
        defaults: r#"{"properties": {"allowVirtualNetworkAccess": true,
            "allowForwardedTraffic": false, "allowGatewayTransit": false,
            "useRemoteGateways": false, "doNotVerifyRemoteGateways": false,
            "routeServiceVips": {}}}"#,
        prepare: network::peering,
        removed: network::peering_removed,
        ..LISTED
    },
    Kind {
        name: NSG,
        in_use: (400, "InUseNetworkSecurityGroupCannotBeDeleted"),
        show: network::show_default_rules,
        ..NETWORK
    },
    Kind {
        name: "Microsoft.Network/networkSecurityGroups/securityRules",
        defaults: r#"{"properties": {"sourcePortRanges": [], "destinationPortRanges": [],
            "sourceAddressPrefixes": [], "destinationAddressPrefixes": []}}"#,
        prepare: network::security_rule,
        ..LISTED
    },
    Kind {
        name: ROUTE_TABLE,
        defaults: r#"{"properties": {"disableBgpRoutePropagation": false}}"#,
        in_use: (400, "InUseRouteTableCannotBeDeleted"),
        ..NETWORK
    },
    Kind {
        name: "Microsoft.Network/routeTables/routes",
        defaults: r#"{"properties": {"hasBgpOverride": false}}"#,
        ..LISTED
    },
    Kind {
        name: PUBLIC_IP,
        defaults: r#"{"sku": {"name": "Basic", "tier": "Regional"}, "properties": {
            "publicIPAddressVersion": "IPv4", "publicIPAllocationMethod": "Dynamic",
            "idleTimeoutInMinutes": 4, "ipTags": []}}"#,
        in_use: (400, "PublicIPAddressCannotBeDeleted"),
        taken: Some((400, "PublicIPAddressInUse")),
        prepare: network::public_ip,
        ..NETWORK
    },
    Kind {
        name: NAT_GATEWAY,
        defaults: r#"{"sku": {"name": "Standard", "tier": "Regional"},
            "properties": {"idleTimeoutInMinutes": 4}}"#,
        in_use: (400, "CannotDeleteNatGatewayAssociatedToSubnet"),
        ..NETWORK
    },
    Kind {
        name: "Microsoft.Network/loadBalancers",
        style: Style::LoadBalancer,
        defaults: STANDARD,
        ..OTHER
    },
    Kind { name: FRONTEND, defaults: DYNAMIC, prepare: network::frontend, ..LISTED_ONLY },
    Kind {
        name: POOL,
        defaults: r#"{"properties": {"loadBalancerBackendAddresses": []}}"#,
        ..LISTED
    },
    Kind { name: PROBE, ..LISTED_ONLY },
    Kind { name: LB_RULE, defaults: FORWARDING, prepare: network::forwarding, ..LISTED_ONLY },
    Kind { name: OUTBOUND_RULE, ..LISTED_ONLY },
    Kind { name: NAT_POOL, defaults: FORWARDING, ..LISTED_ONLY },
    Kind {
        name: NAT_RULE,
        style: Style::LoadBalancer,
        defaults: FORWARDING,
        taken: Some((400, "InboundNatRuleInUse")),
        prepare: network::forwarding,
        ..LISTED
    },
    Kind {
        name: NIC,
        style: Style::Interface,
        defaults: r#"{"properties": {"dnsSettings": {"dnsServers": [], "appliedDnsServers": []},
            "enableAcceleratedNetworking": false, "enableIPForwarding": false,
            "vnetEncryptionSupported": false, "hostedWorkloads": [], "tapConfigurations": [],
            "nicType": "Standard"}}"#,
        in_use: (400, "NicInUse"),
        taken: Some((400, "NicInUse")),
        prepare: network::interface,
        ..OTHER
    },
    Kind {
        name: NIC_IP,
        defaults: r#"{"properties": {"privateIPAllocationMethod": "Dynamic",
            "privateIPAddressVersion": "IPv4"}}"#,
        prepare: network::interface_address,
        ..LISTED_ONLY
    },
    Kind {
        name: "Microsoft.Network/bastionHosts",
        defaults: r#"{"sku": {"name": "Basic"}, "properties": {"scaleUnits": 2}}"#,
        prepare: network::bastion,
        ..NETWORK
    },
    Kind {
        name: BASTION_IP,
        defaults: DYNAMIC,
        show: |_, _, view| {
            view.set("type", "Microsoft.Network/bastionHosts/bastionHostIpConfigurations")
        },
        ..LISTED_ONLY
    },
    Kind {
        name: ENDPOINT,
        defaults: r#"{"properties": {"privateLinkServiceConnections": [],
            "manualPrivateLinkServiceConnections": [], "ipConfigurations": [],
            "customNetworkInterfaceName": "", "customDnsConfigs": []}}"#,
        prepare: private::endpoint,
        ..NETWORK
    },
    Kind { name: DNS_ZONE, style: Style::Dns, show: private::show_counts, ..OTHER },
    Kind {
        name: DNS_LINK,
        style: Style::Dns,
        defaults: r#"{"properties": {"virtualNetworkLinkState": "Completed"}}"#,
        prepare: private::link,
        ..OTHER
    },
    Kind { name: "Microsoft.Network/privateDnsZones/A", ..RECORD },
    Kind { name: "Microsoft.Network/privateDnsZones/AAAA", ..RECORD },
    Kind { name: "Microsoft.Network/privateDnsZones/CNAME", ..RECORD },
    Kind {
        name: VM,
        style: Style::Compute,
        defaults: r#"{"properties": {"storageProfile": {"dataDisks": [], "osDisk": {
            "createOption": "FromImage", "caching": "ReadWrite", "deleteOption": "Detach"}}}}"#,
        prepare: compute::machine,
        show: compute::show_extensions,
        removed: |cloud, gone| {
            roles::forget_principal(cloud, gone);
            instances::removed(cloud, gone);
        },
        ..OTHER
    },
    Kind {
        name: SCALE_SET,
        style: Style::Compute,
        defaults: r#"{"sku": {"tier": "Standard"}}"#,
        prepare: scale_sets::prepare,
        removed: scale_sets::removed,
        ..OTHER
    },
    Kind {
        name: INSTANCE,
        style: Style::Compute,
        prepare: instances::prepare,
        show: instances::show,
        removed: instances::removed,
        ..OTHER
    },
    Kind {
        name: "Microsoft.Compute/virtualMachineScaleSets/extensions",
        style: Style::Compute,
        defaults: r#"{"properties": {"autoUpgradeMinorVersion": false, "settings": {}}}"#,
        ..OTHER
    },
    Kind {
        name: EXTENSION,
        style: Style::Compute,
        defaults: r#"{"properties": {"autoUpgradeMinorVersion": false, "settings": {}}}"#,
        prepare: compute::extension,
        ..OTHER
    },
    Kind {
        name: DISK,
        style: Style::Disk,
        defaults: r#"{"sku": {"name": "Standard_LRS", "tier": "Standard"}, "properties": {
            "diskIOPSReadWrite": 500, "diskMBpsReadWrite": 60, "networkAccessPolicy": "AllowAll",
            "encryption": {"type": "EncryptionAtRestWithPlatformKey"}}}"#,
        in_use: (409, "OperationNotAllowed"),
        taken: Some((409, "OperationNotAllowed")),
        prepare: compute::disk,
        show: compute::show_attachment,
        ..OTHER
    },
    Kind {
        name: AVAILABILITY_SET,
        defaults: r#"{"sku": {"name": "Classic"}, "properties": {"virtualMachines": [],
            "platformFaultDomainCount": 3, "platformUpdateDomainCount": 5}}"#,
        in_use: (409, "OperationNotAllowed"),
        ..OTHER
    },
    Kind {
        name: IDENTITY,
        style: Style::Plain(201),
        defaults: r#"{"tags": {}}"#,
        prepare: roles::identity,
        removed: roles::forget_principal,
        ..OTHER
    },
    Kind { name: ROLE_ASSIGNMENT, style: Style::Plain(201), prepare: roles::assignment, ..OTHER },
];

pub(super) fn named(type_name: &str) -> &'static Kind {
    KINDS.iter().find(|kind| kind.name.eq_ignore_ascii_case(type_name)).unwrap_or(&UNKNOWN)
}

impl Kind {
    /// The types that it lists in its properties, each with the path of its list.
    pub(super) fn lists(&self) -> impl Iterator<Item = (&'static Self, String)> {
        KINDS.iter().filter(|kind| kind.place != Place::Apart).filter_map(|kind| {
            let (parent, list) = kind.name.rsplit_once('/')?;
            (parent == self.name).then(|| (kind, format!("properties.{list}")))
        })
    }
}

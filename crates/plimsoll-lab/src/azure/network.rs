//! What the Network provider checks and fills in.

use serde_json::{Value, json};

use super::addresses::{self, assign_private, overlap, ranges};
use super::cloud::Cloud;
use super::id::{Id, last_segment};
use super::json::Json;
use super::kinds::{BASTION_IP, NIC_IP, PEERING, SUBNET};
use super::store::Resource;
use super::wire::{Result, refuse};

const PEERING_STATE: &str = "properties.peeringState";
const REMOTE: &str = "properties.remoteVirtualNetwork.id";

pub(super) fn virtual_network(
    cloud: &mut Cloud,
    new: &mut Resource,
    _: Option<&Resource>,
) -> Result<()> {
    if ranges(&new.body)?.is_empty() {
        refuse!(
            400,
            AddressSpaceIsRequired,
            "Virtual network {} has no address space.",
            new.id.name()
        );
    }
    cloud.store.of_type(SUBNET, &new.id.key).into_iter().try_for_each(|it| check_inside(new, it))
}

fn check_inside(network: &Resource, subnet: &Resource) -> Result<()> {
    let space = ranges(&network.body)?;
    if !ranges(&subnet.body)?.iter().all(|range| space.iter().any(|it| it.contains(range))) {
        let (subnet, network) = (subnet.id.name(), network.id.name());
        refuse!(
            400,
            NetcfgSubnetRangeOutsideVnet,
            "Subnet '{subnet}' is not valid because its IP address range is outside the IP \
             address range of virtual network '{network}'."
        );
    }
    Ok(())
}

pub(super) fn subnet(cloud: &mut Cloud, new: &mut Resource, old: Option<&Resource>) -> Result<()> {
    let (name, own) = (new.id.name(), ranges(&new.body)?);
    if own.is_empty() {
        refuse!(400, NoAddressPrefixOrPoolProvided, "Subnet {name} has no address prefix.");
    }
    check_inside(cloud.find(new.id.root())?, new)?;
    for other in cloud.store.of_type(SUBNET, &new.id.root().key) {
        if other.id.key != new.id.key && overlap(&own, &ranges(&other.body)?) {
            let other = other.id.name();
            refuse!(400, NetcfgSubnetRangesOverlap, "Subnet '{name}' overlaps subnet '{other}'.");
        }
    }
    let before = old.map(|old| ranges(&old.body)).transpose()?.unwrap_or_default();
    let loses_a_range = !before.iter().all(|range| own.contains(range));
    if loses_a_range && cloud.store.users(&new.id.key).next().is_some() {
        refuse!(400, InUseSubnetCannotBeUpdated, "Subnet {name} is in use and cannot be updated.");
    }
    Ok(())
}

/// The peering that leads back.
fn twin<'a>(cloud: &'a Cloud, peering: &Resource) -> Option<&'a Resource> {
    let others = cloud.store.of_type(PEERING, &peering.body.text(REMOTE).to_lowercase());
    others.into_iter().find(|it| it.body.text(REMOTE).to_lowercase() == peering.id.root().key)
}

pub(super) fn peering(cloud: &mut Cloud, new: &mut Resource, old: Option<&Resource>) -> Result<()> {
    const SPACE: &str = "properties.remoteAddressSpace";
    let (name, remote) = (new.id.name().to_owned(), new.body.text(REMOTE).to_lowercase());
    if cloud.store.claim(new, format!("peering {} {remote}", new.id.root().key)).is_err() {
        refuse!(400, AnotherPeeringAlreadyReferencesRemoteVnet, "Peering {name} is a second one.");
    }
    if let Some(old) = old {
        if old.body.text(REMOTE).to_lowercase() != remote {
            refuse!(400, ChangingRemoteVirtualNetworkNotAllowed, "Peering {name} cannot move.");
        }
        for path in [PEERING_STATE, SPACE] {
            new.body.set(path, old.body.at(path).clone());
        }
        return Ok(());
    }
    let Some(remote) = cloud.store.get(&remote) else {
        refuse!(400, RemoteVirtualNetworkIsRequired, "Peering {name} has no remote network.");
    };
    if overlap(&ranges(&cloud.find(new.id.root())?.body)?, &ranges(&remote.body)?) {
        refuse!(400, VnetAddressSpacesOverlap, "The networks of peering {name} overlap.");
    }
    new.body.set(SPACE, remote.body.at("properties.addressSpace").clone());
    new.body.set(PEERING_STATE, "Initiated");
    if let Some(twin) = twin(cloud, new) {
        if twin.body.text(PEERING_STATE) == "Disconnected" {
            let twin = &twin.id.text;
            refuse!(400, RemotePeeringIsDisconnected, "The remote peering {twin} is Disconnected.");
        }
        new.body.set(PEERING_STATE, "Connected");
        cloud.store.update(&twin.id.key.clone(), |twin| twin.body.set(PEERING_STATE, "Connected"));
    }
    Ok(())
}

pub(super) fn peering_removed(cloud: &mut Cloud, gone: &Resource) {
    if let Some(key) = twin(cloud, gone).map(|twin| twin.id.key.clone()) {
        cloud.store.update(&key, |twin| twin.body.set(PEERING_STATE, "Disconnected"));
    }
}

pub(super) fn security_rule(
    cloud: &mut Cloud,
    new: &mut Resource,
    _: Option<&Resource>,
) -> Result<()> {
    let (name, rule) = (new.id.name().to_owned(), &new.body["properties"]);
    let required: [&[&str]; 7] = [
        &["protocol"],
        &["access"],
        &["direction"],
        &["sourcePortRange", "sourcePortRanges"],
        &["destinationPortRange", "destinationPortRanges"],
        &["sourceAddressPrefix", "sourceAddressPrefixes", "sourceApplicationSecurityGroups"],
        &[
            "destinationAddressPrefix",
            "destinationAddressPrefixes",
            "destinationApplicationSecurityGroups",
        ],
    ];
    for ways in required {
        let is_given = |way: &&&str| rule.each(way).iter().any(|value| **value != "");
        if ways.iter().filter(is_given).count() != 1 {
            let ways = ways.join(", ");
            refuse!(400, SecurityRuleParametersMissing, "Rule {name} needs exactly one of {ways}.");
        }
    }
    let Some(priority) = rule["priority"].as_u64().filter(|it| (100..=4096).contains(it)) else {
        refuse!(400, SecurityRuleInvalidPriority, "Rule {name} needs a priority from 100 to 4096.");
    };
    let direction = rule.text("direction").to_lowercase();
    let claim = format!("priority {} {direction} {priority}", new.id.root().key);
    if let Err(other) = cloud.store.claim(new, claim) {
        refuse!(
            400,
            SecurityRuleConflict,
            "Security rule {name} conflicts with rule {}. Rules cannot have the same Priority and \
             Direction.",
            last_segment(other)
        );
    }
    Ok(())
}

pub(super) fn show_default_rules(_: &Cloud, group: &Resource, view: &mut Value) {
    let rules = [
        ("AllowVnetInBound", 65000, "VirtualNetwork", "VirtualNetwork"),
        ("AllowAzureLoadBalancerInBound", 65001, "AzureLoadBalancer", "*"),
        ("DenyAllInBound", 65500, "*", "*"),
        ("AllowVnetOutBound", 65000, "VirtualNetwork", "VirtualNetwork"),
        ("AllowInternetOutBound", 65001, "*", "Internet"),
        ("DenyAllOutBound", 65500, "*", "*"),
    ];
    let rules = rules.map(|(name, priority, source, destination)| {
        json!({
            "name": name,
            "id": format!("{}/defaultSecurityRules/{name}", group.id.text),
            "etag": view["etag"],
            "type": "Microsoft.Network/networkSecurityGroups/defaultSecurityRules",
            "properties": {
                "provisioningState": group.state, "description": name, "priority": priority,
                "access": if name.starts_with("Allow") { "Allow" } else { "Deny" },
                "direction": if name.ends_with("InBound") { "Inbound" } else { "Outbound" },
                "protocol": "*", "sourcePortRange": "*", "destinationPortRange": "*",
                "sourceAddressPrefix": source, "destinationAddressPrefix": destination,
                "sourcePortRanges": [], "destinationPortRanges": [],
                "sourceAddressPrefixes": [], "destinationAddressPrefixes": [],
            },
        })
    });
    view.set("properties.defaultSecurityRules", rules.to_vec());
}

pub(super) fn public_ip(cloud: &mut Cloud, new: &mut Resource, _: Option<&Resource>) -> Result<()> {
    let is_static = new.body.text("properties.publicIPAllocationMethod") == "Static";
    if new.body.text("sku.name") == "Standard" && !is_static {
        refuse!(
            400,
            StandardSkuPublicIPAddressMustBeStatic,
            "A Standard public IP must be static."
        );
    }
    let is_v6 = new.body.text("properties.publicIPAddressVersion") == "IPv6";
    new.body.unset("properties.ipAddress");
    let address = is_static.then(|| addresses::public(new.order, is_v6).to_string());
    new.body.offer("properties.ipAddress", address);

    let label = new.body.text("properties.dnsSettings.domainNameLabel").to_owned();
    if label.is_empty() {
        return Ok(());
    }
    let is_valid = (3..=63).contains(&label.len())
        && label.starts_with(|c: char| c.is_ascii_lowercase())
        && label.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'))
        && !label.ends_with('-');
    if !is_valid {
        refuse!(400, InvalidDomainNameLabel, "The domain name label {label} is invalid.");
    }
    let location = new.body.text("location");
    let name = format!("{label}.{location}.{}", super::skus::dns_suffix(location));
    if cloud.store.claim(new, format!("name {name} {is_v6}")).is_err() {
        refuse!(400, DnsRecordInUse, "DNS record {name} is already used by another public IP.");
    }
    new.body.set("properties.dnsSettings.fqdn", name);
    Ok(())
}

pub(super) fn frontend(
    cloud: &mut Cloud,
    new: &mut Resource,
    old: Option<&Resource>,
) -> Result<()> {
    let has = |field: &str| !new.body["properties"][field].is_null();
    match (has("publicIPAddress"), has("subnet")) {
        (true, false) => Ok(()),
        (false, true) => assign_private(cloud, new, old),
        _ => refuse!(
            400,
            FrontendIPConfigurationHasNoSubnetOrPublicIP,
            "Frontend {} needs either a subnet or a public IP.",
            new.id.name()
        ),
    }
}

/// A load balancing rule or an inbound NAT rule.
pub(super) fn forwarding(
    cloud: &mut Cloud,
    new: &mut Resource,
    _: Option<&Resource>,
) -> Result<()> {
    let (name, rule) = (new.id.name().to_owned(), &new.body["properties"]);
    let (frontend, port) = (rule.text("frontendIPConfiguration.id"), &rule["frontendPort"]);
    if frontend.is_empty() {
        refuse!(400, FrontendIPConfigurationIsRequired, "Rule {name} has no frontend.");
    }
    let claim = format!("port {frontend} {} {port}", rule.text("protocol")).to_lowercase();
    if let Err(other) = cloud.store.claim(new, claim) {
        let other = last_segment(other);
        refuse!(
            400,
            RulesUseSameFrontendPort,
            "Rules {name} and {other} use the same frontend port."
        );
    }
    Ok(())
}

pub(super) fn interface(cloud: &mut Cloud, new: &mut Resource, _: Option<&Resource>) -> Result<()> {
    let all = cloud.store.of_type(NIC_IP, &new.id.key);
    let primaries = all.iter().filter(|it| it.body.at("properties.primary") == true).count();
    match (all.len(), primaries) {
        (0, _) => {
            refuse!(400, NicMustHaveAtLeastOneIpConfiguration, "The NIC has no IP configuration.")
        }
        (1, _) | (_, 1) => Ok(()),
        _ => refuse!(400, NicMustHaveOnePrimaryIpConfiguration, "Exactly one must be primary."),
    }
}

pub(super) fn interface_address(
    cloud: &mut Cloud,
    new: &mut Resource,
    old: Option<&Resource>,
) -> Result<()> {
    let is_alone = cloud.store.of_type(NIC_IP, &new.id.root().key).len() == 1;
    new.body.set("properties.primary", is_alone || new.body.at("properties.primary") == true);
    assign_private(cloud, new, old)
}

pub(super) fn bastion(cloud: &mut Cloud, new: &mut Resource, _: Option<&Resource>) -> Result<()> {
    let all = cloud.store.of_type(BASTION_IP, &new.id.key);
    let subnet = all.first().and_then(|it| Id::parse(it.body.text("properties.subnet.id")));
    if subnet.is_none_or(|subnet| subnet.name() != "AzureBastionSubnet") {
        refuse!(400, InvalidSubnetName, "A bastion host needs a subnet named AzureBastionSubnet.");
    }
    new.body.set("properties.dnsName", format!("bst-{}.bastion.azure.com", new.order));
    new.body.unset("properties.resourceGuid");
    Ok(())
}

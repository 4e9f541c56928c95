//! How resources refer to each other.

use serde_json::{Value, json};

use super::cloud::Cloud;
use super::id::Id;
use super::json::Json;
use super::kinds::{
    AVAILABILITY_SET, BASTION_IP, DISK, DNS_LINK, ENDPOINT, FRONTEND, LB_RULE, NAT_GATEWAY,
    NAT_POOL, NAT_RULE, NIC, NIC_IP, NSG, OUTBOUND_RULE, PEERING, POOL, PROBE, PUBLIC_IP,
    ROUTE_TABLE, SCALE_SET, SUBNET, VM, VNET,
};
use super::store::{Resource, SUCCEEDED};
use super::wire::{Refusal, Result, refuse};

/// What a reference does to the deletion of its target.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Grip {
    Blocks,
    /// The reference goes too.
    LetsGo,
    Dangles,
}

/// The property in which a target names those that refer to it.
#[derive(Clone, Copy)]
pub(super) enum Back {
    None,
    One(&'static str),
    Many(&'static str),
}

pub(super) struct Link {
    from: &'static str,
    /// Below `properties`: an object with an `id`, or a list of them.
    pub path: &'static str,
    to: &'static str,
    pub back: Back,
    pub grip: Grip,
}

const fn link(from: &'static str, path: &'static str, to: &'static str, back: Back) -> Link {
    Link { from, path, to, back, grip: Grip::Blocks }
}

#[rustfmt::skip]
static LINKS: &[Link] = {
    use Back::{Many, None, One};
    use Grip::{Dangles, LetsGo};
    &[
        link(SUBNET, "networkSecurityGroup", NSG, Many("subnets")),
        link(SUBNET, "routeTable", ROUTE_TABLE, Many("subnets")),
        link(SUBNET, "natGateway", NAT_GATEWAY, Many("subnets")),
        link(NAT_GATEWAY, "publicIpAddresses", PUBLIC_IP, One("natGateway")),
        link(FRONTEND, "publicIPAddress", PUBLIC_IP, One("ipConfiguration")),
        link(FRONTEND, "subnet", SUBNET, Many("ipConfigurations")),
        link(LB_RULE, "frontendIPConfiguration", FRONTEND, Many("loadBalancingRules")),
        link(LB_RULE, "backendAddressPool", POOL, Many("loadBalancingRules")),
        link(LB_RULE, "probe", PROBE, Many("loadBalancingRules")),
        link(OUTBOUND_RULE, "frontendIPConfigurations", FRONTEND, Many("outboundRules")),
        link(OUTBOUND_RULE, "backendAddressPool", POOL, Many("outboundRules")),
        link(NAT_RULE, "frontendIPConfiguration", FRONTEND, Many("inboundNatRules")),
        link(NAT_POOL, "frontendIPConfiguration", FRONTEND, Many("inboundNatPools")),
        link(NIC, "networkSecurityGroup", NSG, Many("networkInterfaces")),
        link(NIC_IP, "subnet", SUBNET, Many("ipConfigurations")),
        link(NIC_IP, "publicIPAddress", PUBLIC_IP, One("ipConfiguration")),
        link(BASTION_IP, "subnet", SUBNET, Many("ipConfigurations")),
        link(BASTION_IP, "publicIPAddress", PUBLIC_IP, One("ipConfiguration")),
        link(ENDPOINT, "subnet", SUBNET, Many("privateEndpoints")),
        link(ENDPOINT, "networkInterfaces", NIC, One("privateEndpoint")),
        link(VM, "networkProfile.networkInterfaces", NIC, One("virtualMachine")),
        link(VM, "availabilitySet", AVAILABILITY_SET, Many("virtualMachines")),
        link(VM, "storageProfile.osDisk.managedDisk", DISK, None),
        link(VM, "storageProfile.dataDisks.managedDisk", DISK, None),
        link(SCALE_SET, "virtualMachineProfile.networkProfile.networkInterfaceConfigurations.properties.ipConfigurations.properties.subnet", SUBNET, None),
        link(SCALE_SET, "virtualMachineProfile.networkProfile.networkInterfaceConfigurations.properties.ipConfigurations.properties.loadBalancerBackendAddressPools", POOL, None),
        Link { grip: LetsGo, ..link(NIC_IP, "loadBalancerBackendAddressPools", POOL, Many("backendIPConfigurations")) },
        Link { grip: LetsGo, ..link(NIC_IP, "loadBalancerInboundNatRules", NAT_RULE, One("backendIPConfiguration")) },
        Link { grip: Dangles, ..link(PEERING, "remoteVirtualNetwork", VNET, None) },
        Link { grip: Dangles, ..link(DNS_LINK, "virtualNetwork", VNET, None) },
    ]
};

fn from(id: &Id) -> impl Iterator<Item = &'static Link> + use<> {
    let name = id.kind.name;
    LINKS.iter().filter(move |link| link.from == name)
}

/// The references that a resource holds, each with its target's key.
pub(super) fn held_by(resource: &Resource) -> impl Iterator<Item = (&'static Link, String)> {
    from(&resource.id).flat_map(|link| {
        let references = resource.body["properties"].each(link.path).into_iter();
        references.filter_map(move |it| Some((link, it["id"].as_str()?.to_lowercase())))
    })
}

/// The back references in a body are the service's to fill in.
pub(super) fn drop_back_references(id: &Id, body: &mut Value) {
    for link in LINKS.iter().filter(|link| link.to == id.kind.name) {
        if let Back::One(field) | Back::Many(field) = link.back {
            body.unset(&format!("properties.{field}"));
        }
    }
}

/// Checks each reference, and spells it as the service would.
pub(super) fn resolve(cloud: &Cloud, new: &mut Resource, old: Option<&Resource>) -> Result<()> {
    let id = &new.id;
    for link in from(id) {
        for reference in new.body.each_mut(&format!("properties.{}", link.path)) {
            let Some(named) = reference["id"].as_str() else {
                if link.to == DISK {
                    continue;
                }
                refuse!(400, InvalidRequestFormat, "The reference {} has no id.", link.path);
            };
            let key = named.to_lowercase();
            let is_old = old.is_some_and(|old| held_by(old).any(|(_, held)| held == key));
            let target = cloud.store.get(&key).filter(|target| target.id.is(link.to));
            let Some(target) = target else {
                if is_old && link.grip == Grip::Dangles {
                    continue;
                }
                // Compute does not answer as Network does: bosh-azure-cpi-release's issue 528.
                if link.to == AVAILABILITY_SET {
                    refuse!(404, NotFound, "The availability set {named} cannot be found.");
                }
                return Err(not_found(named, id));
            };
            if !is_old {
                check_usable(cloud, link, id, target)?;
            }
            if id.kind.style.is_network() {
                *reference = json!({"id": target.id.text});
            } else if link.to == AVAILABILITY_SET {
                reference.set("id", target.id.shouted());
            }
        }
    }
    Ok(())
}

fn check_usable(cloud: &Cloud, link: &Link, user: &Id, target: &Resource) -> Result<()> {
    let (text, root) = (&target.id.text, user.root());
    if target.id.root().key == root.key {
        return Ok(());
    }
    if link.grip != Grip::Dangles && cloud.location(&target.id) != cloud.location(user) {
        return Err(not_found(text, user));
    }
    if target.state != SUCCEEDED && target.id.kind.style.is_network() {
        let message = format!(
            "Cannot proceed with operation because resource {text} used by resource {} is not in \
             Succeeded state. Resource is in {} state.",
            root.text, target.state
        );
        return Err(Refusal::retryable("ReferencedResourceNotProvisioned", message));
    }
    let other = cloud.store.users(&target.id.key).find(|other| other.id.key != user.key);
    if let (Some((status, code)), Some(other)) = (target.id.kind.taken, other) {
        let message = format!("Resource {text} is already in use by {}.", other.id.text);
        return Err(Refusal::new(status, code, message));
    }
    Ok(())
}

pub(super) fn not_found(named: &str, user: &Id) -> Refusal {
    let message = format!(
        "Resource {named} referenced by resource {} was not found. Please make sure that the \
         referenced resource exists, and that both resources are in the same region.",
        user.root().text
    );
    Refusal::new(400, "InvalidResourceReference", message)
}

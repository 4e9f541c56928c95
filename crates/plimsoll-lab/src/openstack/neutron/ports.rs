//! Ports.

use serde_json::{Value, json};

use super::addresses::{allocate, parse_prefix};
use super::schema::invalid;
use super::{find, floating_ips, fresh, routers, security_groups, trunks};
use crate::openstack::cloud::Cloud;
use crate::openstack::keystone::Caller;
use crate::openstack::store::{Doc, Kind, overlay, plain};
use crate::openstack::wire::{Result, refuse};

pub(super) fn is_on(port: &Value, subnet: &str) -> bool {
    port.items("fixed_ips").iter().any(|fixed| fixed["subnet_id"] == subnet)
}

/// Applies `fixed_ips` filters, each of which reads `subnet_id=...` or `ip_address=...`.
pub(super) fn fixed_ips_match<'a>(port: &Value, filters: impl Iterator<Item = &'a str>) -> bool {
    let filters: Vec<_> = filters.filter_map(|filter| filter.split_once('=')).collect();
    filters.iter().all(|(key, _)| {
        let mut choices = filters.iter().filter(|(other, _)| other == key);
        choices.any(|(_, wanted)| port.items("fixed_ips").iter().any(|it| it[key] == *wanted))
    })
}

pub(in crate::openstack) fn create(
    cloud: &mut Cloud,
    caller: &Caller,
    given: Value,
) -> Result<String> {
    let network = find(cloud, caller, Kind::Network, given.text("network_id"))?;
    if !caller.may_use(network.text("project_id")) && network["shared"] != true {
        refuse!(403, PolicyNotAuthorized, "rule:create_port is disallowed by policy");
    }
    // Neutron's own ports are trusted.
    let secured = network["port_security_enabled"] == true
        && !given.text("device_owner").starts_with("network:");
    let [a, b, c, ..] = fastrand::u32(..).to_le_bytes();
    let defaults = json!({
        "name": "", "status": "DOWN", "admin_state_up": true, "device_id": "", "device_owner": "",
        "mac_address": format!("fa:16:3e:{a:02x}:{b:02x}:{c:02x}"),
        "port_security_enabled": secured, "allowed_address_pairs": [], "extra_dhcp_opts": [],
        "binding:vnic_type": "normal", "propagate_uplink_status": true,
    });
    let mut port = fresh(caller, defaults, given);
    let wishes = port["fixed_ips"].as_array().map(Vec::as_slice);
    port["fixed_ips"] = allocate(cloud, caller, &port, wishes)?;
    if port.get("security_groups").is_none() {
        let secured = port["port_security_enabled"] == true;
        let group = secured.then(|| security_groups::default_group(cloud, caller));
        port["security_groups"] = group.into_iter().collect();
    }
    check_security(cloud, caller, &port)?;
    port["allowed_address_pairs"] = address_pairs(&port)?;
    Ok(cloud.store.insert(Kind::Port, port))
}

pub(super) fn prepare_update(
    cloud: &Cloud,
    caller: &Caller,
    old: &Value,
    changes: &mut Value,
) -> Result<()> {
    let new = overlay(old.clone(), changes.clone());
    if changes["port_security_enabled"] == false
        && changes.get("security_groups").is_none()
        && !old.items("security_groups").is_empty()
    {
        refuse!(
            409,
            PortSecurityPortHasSecurityGroup,
            "Port has security group associated. Cannot disable port security or IP address \
             until security group is removed."
        );
    }
    check_security(cloud, caller, &new)?;
    changes["allowed_address_pairs"] = address_pairs(&new)?;
    if changes.get("fixed_ips").is_some() {
        changes["fixed_ips"] = allocate(cloud, caller, old, Some(new.items("fixed_ips")))?;
    }
    Ok(())
}

fn check_security(cloud: &Cloud, caller: &Caller, port: &Value) -> Result<()> {
    for group in port.items("security_groups") {
        find(cloud, caller, Kind::SecurityGroup, &plain(group))?;
    }
    if port["port_security_enabled"] == true {
        return Ok(());
    }
    if !port.items("security_groups").is_empty() {
        refuse!(
            400,
            PortSecurityAndIPRequiredForSecurityGroups,
            "Port security must be enabled and port must have an IP address in order to use \
             security groups."
        );
    }
    if !port.items("allowed_address_pairs").is_empty() {
        refuse!(
            409,
            AddressPairAndPortSecurityRequired,
            "Port Security must be enabled in order to have allowed address pairs on a port."
        );
    }
    Ok(())
}

/// A pair without a MAC address gets the port's.
fn address_pairs(port: &Value) -> Result<Value> {
    let complete = |pair: &Value| {
        let ip = &pair["ip_address"];
        parse_prefix(pair.text("ip_address"))
            .ok_or_else(|| invalid("allowed_address_pairs", ip, "is not a valid IP address"))?;
        let mac = pair.given("mac_address").unwrap_or(port.text("mac_address"));
        Ok(json!({"ip_address": ip, "mac_address": mac}))
    };
    port.items("allowed_address_pairs").iter().map(complete).collect()
}

pub(super) fn check_deletable(cloud: &Cloud, port: &Value) -> Result<()> {
    let (id, owner) = (port.id(), port.text("device_owner"));
    if [routers::INTERFACE, routers::GATEWAY, floating_ips::OWNER].contains(&owner) {
        refuse!(
            409,
            ServicePortInUse,
            "Port {id} cannot be deleted directly via the port API: has device owner {owner}."
        );
    }
    trunks::check_free(cloud, id)
}

/// Removes a port, which frees its floating IPs.
pub(in crate::openstack) fn remove(cloud: &mut Cloud, id: &str) {
    floating_ips::detach_from(cloud, id);
    cloud.store.remove(Kind::Port, id);
}

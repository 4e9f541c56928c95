//! Trunks and their subports.

use serde_json::{Value, json};

use super::{find_own, fresh, revise};
use crate::openstack::cloud::Cloud;
use crate::openstack::keystone::Caller;
use crate::openstack::store::{Doc, Kind};
use crate::openstack::wire::{Refusal, Reply, Result, refuse};

pub(super) fn create(cloud: &mut Cloud, caller: &Caller, given: Value) -> Result<String> {
    for member in given.items("sub_ports").iter().chain([&given]) {
        check_available(cloud, caller, member.text("port_id"))?;
    }
    let defaults = json!({"name": "", "status": "DOWN", "admin_state_up": true, "sub_ports": []});
    Ok(cloud.store.insert(Kind::Trunk, fresh(caller, defaults, given)))
}

fn check_available(cloud: &Cloud, caller: &Caller, port: &str) -> Result<()> {
    find_own(cloud, caller, Kind::Port, port)?;
    if check_free(cloud, port).is_err() {
        refuse!(409, TrunkPortInUse, "Port {port} is in use by another trunk.");
    }
    Ok(())
}

/// Refuses if a trunk needs the port.
pub(super) fn check_free(cloud: &Cloud, port: &str) -> Result<()> {
    for trunk in cloud.store.all(Kind::Trunk) {
        let id = trunk.id();
        if trunk["port_id"] == port {
            refuse!(
                409,
                PortInUseAsTrunkParent,
                "Port {port} is currently a parent port for trunk {id}."
            );
        }
        if trunk.items("sub_ports").iter().any(|sub| sub["port_id"] == port) {
            refuse!(409, PortInUseAsSubPort, "Port {port} is currently a subport for trunk {id}.");
        }
    }
    Ok(())
}

pub(super) fn subports(
    cloud: &mut Cloud,
    caller: &Caller,
    trunk: &Value,
    method: &str,
    action: &str,
    body: &Value,
) -> Result {
    let mut subports = trunk.items("sub_ports").to_vec();
    let named = body.items("sub_ports");
    match (method, action) {
        ("GET", "get_subports") => return Ok(Reply::ok(json!({"sub_ports": subports}))),
        ("PUT", "add_subports") => {
            named.iter().try_for_each(|sub| check_available(cloud, caller, sub.text("port_id")))?;
            subports.extend_from_slice(named);
        }
        ("PUT", "remove_subports") => {
            subports.retain(|sub| named.iter().all(|it| it["port_id"] != sub["port_id"]));
        }
        _ => return Err(Refusal::no_route()),
    }
    revise(cloud, Kind::Trunk, trunk.id(), json!({"sub_ports": subports}));
    Ok(Reply::ok(find_own(cloud, caller, Kind::Trunk, trunk.id())?.public()))
}

//! What happens to a server after Nova has answered: the boot and the deletion.

use serde_json::{Value, json};

use crate::openstack::cloud::Cloud;
use crate::openstack::keystone::Caller;
use crate::openstack::store::{Doc, Kind, now, now_without_zone};
use crate::openstack::wire::{Result, refuse};
use crate::openstack::{cinder, neutron};

const TASK: &str = "OS-EXT-STS:task_state";
const ZONE: &str = "OS-EXT-AZ:availability_zone";
const VOLUMES: &str = "os-extended-volumes:volumes_attached";

/// Reserves the volumes of a server that was just accepted, and schedules its boot.
pub(super) fn start(cloud: &mut Cloud, caller: &Caller, id: &str, devices: &[Value]) {
    let mut volumes = Vec::new();
    for device in devices {
        let volume = match (device.text("source_type"), device.text("destination_type")) {
            ("volume", _) => Some(device.text("uuid").to_owned()),
            (_, "volume") => {
                let wanted = json!({"size": device["volume_size"], "imageRef": device["uuid"]});
                cinder::create(cloud, caller, &wanted).ok()
            }
            _ => None,
        };
        if let Some(volume) = volume {
            cinder::set_status(cloud, &volume, "reserved");
            let delete = device["delete_on_termination"] == true;
            volumes.push(json!({"id": volume, "delete_on_termination": delete}));
        }
    }
    cloud.store.patch(Kind::Server, id, json!({VOLUMES: volumes}));

    let (caller, id, hostless) = (caller.clone(), id.to_owned(), cloud.troubles.no_valid_host);
    cloud.after(cloud.options.boot_time, move |cloud| {
        let server = cloud.store.get(Kind::Server, &id);
        let Some(server) = server.filter(|it| it[TASK] == "scheduling").cloned() else { return };
        match boot(cloud, &caller, &server, hostless) {
            Ok(()) => set_status(cloud, &id, "ACTIVE", None),
            Err(refusal) => {
                release_ports(cloud, &id);
                for volume in server.items(VOLUMES) {
                    cinder::set_status(cloud, volume.id(), "available");
                }
                set_status(cloud, &id, "ERROR", Some(&refusal.message));
            }
        }
    });
}

/// The first host, unless the server's group keeps it from those of the other members.
fn host_for(cloud: &Cloud, server: &Value) -> Option<String> {
    let group = cloud.store.get(Kind::ServerGroup, server.text("_group"));
    let members = || cloud.store.with(Kind::Server, "_group", server.text("_group"));
    let load = |host: &String| members().filter(|member| member["hostId"] == *host).count();
    let mut hosts = (1..=cloud.options.hosts).map(|number| format!("{number:056x}"));
    match group.map(|group| group.text("_policy")) {
        Some("anti-affinity") => hosts.find(|host| load(host) == 0),
        Some("soft-anti-affinity") => hosts.min_by_key(load),
        _ => hosts.next(),
    }
}

fn boot(cloud: &mut Cloud, caller: &Caller, server: &Value, hostless: bool) -> Result<()> {
    let Some(host) = host_for(cloud, server).filter(|_| !hostless) else {
        refuse!(500, "No valid host was found. There are not enough hosts available.");
    };
    let (id, zone) = (server.id(), server.given(ZONE).unwrap_or("nova"));
    let mut ports = Vec::new();
    for wanted in server.items("_networks") {
        let port = match wanted.given("port") {
            Some(port) => port.to_owned(),
            None => {
                let fixed_ips = wanted.given("fixed_ip").map(|ip| json!([{"ip_address": ip}]));
                let port =
                    json!({"network_id": wanted["uuid"], "fixed_ips": fixed_ips, "_made_for": id});
                neutron::ports::create(cloud, caller, port)?
            }
        };
        if neutron::find(cloud, caller, Kind::Port, &port)?.given("device_id").is_some() {
            refuse!(500, "Build of instance {id} aborted: Port {port} is still in use.");
        }
        let owner = format!("compute:{zone}");
        let binding = json!({"device_id": id, "device_owner": owner, "status": "ACTIVE"});
        neutron::revise(cloud, Kind::Port, &port, binding);
        ports.push(port);
    }
    for (volume, letter) in server.items(VOLUMES).iter().zip(('a'..='z').cycle()) {
        cinder::attach(cloud, volume.id(), id, &format!("/dev/sd{letter}"));
    }
    let placed = json!({
        ZONE: zone, "hostId": host, "OS-SRV-USG:launched_at": now_without_zone(), "_ports": ports,
    });
    cloud.store.patch(Kind::Server, id, placed);
    Ok(())
}

pub(in crate::openstack) fn set_status(
    cloud: &mut Cloud,
    id: &str,
    status: &str,
    fault: Option<&str>,
) {
    let (vm_state, power_state) = match status {
        "ACTIVE" | "MIGRATING" | "REBOOT" | "HARD_REBOOT" => ("active".into(), 1),
        "BUILD" => ("building".into(), 0),
        "SHUTOFF" => ("stopped".into(), 4),
        other => (other.to_lowercase(), 0),
    };
    let fault = fault.map(|message| json!({"code": 500, "created": now(), "message": message}));
    let changes = json!({
        "status": status, "OS-EXT-STS:vm_state": vm_state, "OS-EXT-STS:power_state": power_state,
        TASK: null, "updated": now(), "_fault": fault,
    });
    cloud.store.patch(Kind::Server, id, changes);
}

pub(super) fn delete(cloud: &mut Cloud, id: &str) {
    cloud.store.patch(Kind::Server, id, json!({TASK: "deleting", "updated": now()}));
    let id = id.to_owned();
    cloud.once_settled(move |cloud| {
        let Some(server) = cloud.store.remove(Kind::Server, &id) else { return };
        release_ports(cloud, &id);
        for volume in server.items(VOLUMES) {
            if volume["delete_on_termination"] == true {
                cinder::delete(cloud, volume.id());
            } else {
                cinder::set_status(cloud, volume.id(), "available");
            }
        }
    });
}

/// Deletes the ports that Nova made, and unbinds those that it was given.
fn release_ports(cloud: &mut Cloud, server: &str) {
    for port in cloud.store.ids_with(Kind::Port, "_made_for", server) {
        neutron::ports::remove(cloud, &port);
    }
    for port in cloud.store.ids_with(Kind::Port, "device_id", server) {
        let unbound = json!({"device_id": "", "device_owner": "", "status": "DOWN"});
        neutron::revise(cloud, Kind::Port, &port, unbound);
    }
}

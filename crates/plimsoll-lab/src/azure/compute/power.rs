//! A VM at run time.

use serde_json::{Value, json};

use crate::azure::cloud::{Cloud, unsupported};
use crate::azure::id::Id;
use crate::azure::json::Json;
use crate::azure::kinds::EXTENSION;
use crate::azure::operations::{self, Work};
use crate::azure::removal;
use crate::azure::store::Resource;
use crate::azure::wire::{Reply, Request, Result, refuse};

pub(in crate::azure) fn act(cloud: &mut Cloud, request: &Request, id: &Id, action: &str) -> Result {
    cloud.find(id)?;
    operations::check_turn(cloud, id)?;
    let power = match action {
        "start" | "restart" => "running",
        "poweroff" => "stopped",
        "deallocate" => "deallocated",
        "simulateeviction" => return evict(cloud, id).map(|()| Reply::new(204, Value::Null)),
        _ => return Err(unsupported("POST")),
    };
    let headers = operations::start(cloud, request, id, Work::Power(power), vec![id.key.clone()]);
    Ok(Reply { status: 202, body: Value::Null, headers })
}

pub(in crate::azure) fn evict(cloud: &mut Cloud, id: &Id) -> Result<()> {
    let properties = &cloud.find(id)?.body["properties"];
    match (properties.text("priority"), properties.text("evictionPolicy")) {
        ("Spot", "Delete") => removal::remove(cloud, &id.key),
        ("Spot", _) => cloud.store.update(&id.key, |machine| machine.power = "deallocated"),
        _ => refuse!(409, OperationNotAllowed, "Only a spot VM can be evicted."),
    }
    Ok(())
}

pub(in crate::azure) fn instance_view(cloud: &Cloud, machine: &Resource) -> Value {
    let mut view = json!({"statuses": [provisioning(machine)]});
    let power = match (machine.power, machine.state) {
        ("", "Creating") => "starting",
        (power, _) => power,
    };
    if !power.is_empty() {
        let (code, text) = (format!("PowerState/{power}"), format!("VM {power}"));
        view.push("statuses", json!({"code": code, "level": "Info", "displayStatus": text}));
    }
    for extension in cloud.store.of_type(EXTENSION, &machine.id.key) {
        let name = extension.id.name();
        view.push("extensions", json!({"name": name, "statuses": [provisioning(extension)]}));
    }
    view
}

fn provisioning(resource: &Resource) -> Value {
    let state = resource.state.to_lowercase();
    match resource.failure.as_ref().filter(|_| state == "failed") {
        Some(failure) => json!({
            "code": format!("ProvisioningState/failed/{}", failure.code), "level": "Error",
            "displayStatus": "Provisioning failed", "message": failure.message,
        }),
        None => json!({
            "code": format!("ProvisioningState/{state}"), "level": "Info",
            "displayStatus": format!("Provisioning {state}"),
        }),
    }
}

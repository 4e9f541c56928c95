//! Private endpoints and private DNS.

use serde_json::{Value, json};

use super::cloud::Cloud;
use super::json::Json;
use super::kinds::{DNS_LINK, NIC, Style};
use super::store::Resource;
use super::wire::{Result, refuse};
use super::{links, writing};

/// An endpoint makes a NIC of its own.
pub(super) fn endpoint(cloud: &mut Cloud, new: &mut Resource, _: Option<&Resource>) -> Result<()> {
    let id = &new.id;
    let mut connections = 0;
    for (list, status) in [
        ("privateLinkServiceConnections", "Approved"),
        ("manualPrivateLinkServiceConnections", "Pending"),
    ] {
        for connection in new.body.slot("properties").each_mut(list) {
            let service = connection.text("properties.privateLinkServiceId");
            if cloud.store.get(&service.to_lowercase()).is_none() {
                return Err(links::not_found(service, id));
            }
            let state = json!({"status": status, "description": status, "actionsRequired": "None"});
            connection.fill(&json!({
                "id": format!("{}/{list}/{}", id.text, connection.text("name")),
                "type": format!("{}/{list}", id.type_name),
                "properties": {
                    "provisioningState": "Succeeded", "privateLinkServiceConnectionState": state,
                },
            }));
            connections += 1;
        }
    }
    if connections == 0 {
        let name = id.name();
        refuse!(
            400,
            PrivateEndpointMustHaveAConnection,
            "Private endpoint {name} has no connection."
        );
    }

    let properties = &new.body["properties"];
    let name = match properties.text("customNetworkInterfaceName") {
        "" => format!("{:.50}.nic.{}", id.name(), new.order),
        custom => custom.to_owned(),
    };
    let mut address = json!({"subnet": properties["subnet"]});
    if let Some(fixed) = properties.each("ipConfigurations.properties.privateIPAddress").first() {
        address.fill(&json!({"privateIPAllocationMethod": "Static", "privateIPAddress": fixed}));
    }
    let configurations = json!([{"name": "privateEndpointIpConfig", "properties": address}]);
    let body = json!({"location": new.body["location"], "properties": {"ipConfigurations": configurations}});
    let nic = id.group().unwrap_or(id).child(NIC, &name);
    if cloud.store.get(&nic.key).is_some() && !new.owned.contains(&nic.key) {
        refuse!(400, NicAlreadyExists, "A network interface named {name} already exists.");
    }
    writing::write(cloud, &nic, body, "")?;
    new.body.set("properties.networkInterfaces", json!([{"id": nic.text}]));
    if !new.owned.contains(&nic.key) {
        new.owned.push(nic.key);
    }
    Ok(())
}

pub(super) fn link(cloud: &mut Cloud, new: &mut Resource, _: Option<&Resource>) -> Result<()> {
    let network = new.body.text("properties.virtualNetwork.id").to_lowercase();
    if network.is_empty() || !new.body.at("properties.registrationEnabled").is_boolean() {
        refuse!(400, BadRequest, "A link needs a virtualNetwork and registrationEnabled.");
    }
    let zone = new.id.root().name().to_lowercase();
    if cloud.store.claim(new, format!("link {zone} {network}")).is_err() {
        refuse!(409, Conflict, "The virtual network is already linked to a zone named '{zone}'.");
    }
    Ok(())
}

pub(super) fn record(_: &mut Cloud, new: &mut Resource, _: Option<&Resource>) -> Result<()> {
    new.body.set("properties.fqdn", format!("{}.{}.", new.id.name(), new.id.root().name()));
    new.body.set("properties.isAutoRegistered", false);
    Ok(())
}

pub(super) fn show_counts(cloud: &Cloud, zone: &Resource, view: &mut Value) {
    let links = cloud.store.of_type(DNS_LINK, &zone.id.key);
    let registering =
        links.iter().filter(|it| it.body.at("properties.registrationEnabled") == true);
    let records = cloud.store.below(&zone.id.key).filter(|it| it.id.kind.style == Style::Record);
    let counts = [
        // Every zone has an SOA record.
        ("RecordSets", records.count() + 1, 25_000),
        ("VirtualNetworkLinks", links.len(), 1000),
        ("VirtualNetworkLinksWithRegistration", registering.count(), 100),
    ];
    for (what, count, most) in counts {
        view.set(&format!("properties.numberOf{what}"), count);
        view.set(&format!("properties.maxNumberOf{what}"), most);
    }
}

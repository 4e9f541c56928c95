//! The ways in and out: public addresses, NAT gateways, private endpoints and the bastion.

use serde_json::{Value, json};

use super::{Site, Topic, ensure, link, list, set, unless_empty};
use crate::api::{Bastion, NatGateway, PrivateEndpoint, PublicIp, Subnet, non_empty};
use crate::client::kind;
use crate::cloud::{Node, covers, pruned};

/// Where a public address is served from.
#[derive(Clone, Copy)]
pub(crate) enum Reach<'a> {
    /// The region, in all its zones.
    Region,
    /// Where a load balancer is: at the cluster's edge zone, or in these zones, or else in all.
    Balancer(&'a [String]),
}

pub(crate) fn public_ip<'a>(site: &'a Site, address: PublicIp, reach: Reach<'a>) -> Node<'a> {
    let label = address.dns_name.split('.').next().and_then(non_empty);
    let dns = json!({"dnsSettings": label.map(|label| json!({"domainNameLabel": label}))});
    let ip_tags = address.ip_tags.iter().map(|it| json!({"ipTagType": it.kind, "tag": it.tag}));
    let properties = json!({
        "publicIPAddressVersion": "IPv4",
        "publicIPAllocationMethod": "Static",
        "dnsSettings": dns["dnsSettings"],
        "ipTags": unless_empty(&ip_tags.collect::<Vec<_>>()),
    });
    let (mut body, zones) = match reach {
        Reach::Region => (site.in_region(properties), &site.zones[..]),
        Reach::Balancer([]) => (site.at_edge(properties), &site.zones[..]),
        Reach::Balancer(zones) => (site.at_edge(properties), zones),
    };
    body["sku"] = json!({"name": "Standard"});
    body["zones"] = unless_empty(zones);
    Node::wanted(site.id(&kind::PUBLIC_IP, &address.name), move || Ok(pruned(body.clone())))
        .tagged(site.tags().named(&address.name))
        .updating(move |found| {
            ensure(found, &dns);
            Ok(())
        })
}

/// Addresses that others have added to it stay.
pub(crate) fn nat_gateway<'a>(site: &'a Site, gateway: &'a NatGateway) -> Node<'a> {
    let address = |name: &str| link(&site.id(&kind::PUBLIC_IP, name));
    let update = move |found: &mut Value| {
        let (ours, mut addresses) = (address(&gateway.ip.name), list(found, "publicIpAddresses"));
        if !addresses.iter().any(|it| covers(it, &ours)) {
            let earlier = site.record.names(Topic::Resources(&kind::PUBLIC_IP));
            addresses.retain(|it| !earlier.iter().any(|name| covers(it, &address(name))));
            addresses.push(ours);
            set(found, "publicIpAddresses", addresses.into());
            // Azure answers with a tier that its own schema does not allow in a request.
            found.get_mut("sku").and_then(Value::as_object_mut).map(|sku| sku.remove("tier"));
        }
        Ok(())
    };
    let create = move || {
        let mut body = site.in_region(json!({}));
        body["sku"] = json!({"name": "Standard"});
        body["zones"] = unless_empty(&gateway.zones);
        update(&mut body).map(|()| pruned(body))
    };
    Node::wanted(site.id(&kind::NAT_GATEWAY, &gateway.name), create)
        .tagged(site.tags().named(&gateway.name))
        .updating(update)
}

pub(crate) fn private_endpoint<'a>(
    site: &'a Site,
    subnet: &'a Subnet,
    endpoint: &'a PrivateEndpoint,
) -> Node<'a> {
    let groups = || {
        json!(Vec::from_iter(
            endpoint.application_security_groups.iter().map(|id| json!({"id": id}))
        ))
    };
    let create = move || {
        let connections = endpoint.private_link_service_connections.iter().map(|it| {
            json!({
                "name": non_empty(&it.name).unwrap_or(&endpoint.name),
                "properties": {
                    "privateLinkServiceId": it.private_link_service_id,
                    "groupIds": unless_empty(&it.group_ids),
                    "requestMessage": non_empty(&it.request_message),
                },
            })
        });
        let member =
            endpoint.private_link_service_connections.iter().find_map(|it| it.group_ids.first());
        let addresses = endpoint.private_ip_addresses.iter().enumerate().map(|(index, address)| {
            let properties =
                json!({"privateIPAddress": address, "groupId": member, "memberName": member});
            json!({"name": format!("{}-{index}", endpoint.name), "properties": properties})
        });
        let list = match endpoint.manual_approval {
            true => "manualPrivateLinkServiceConnections",
            false => "privateLinkServiceConnections",
        };
        Ok(pruned(json!({
            "location": non_empty(&endpoint.location).unwrap_or(&site.spec().location),
            "properties": {
                "subnet": link(&site.id(&kind::SUBNET, &subnet.name)),
                list: connections.collect::<Value>(),
                "ipConfigurations": unless_empty(&addresses.collect::<Vec<_>>()),
                "customNetworkInterfaceName": non_empty(&endpoint.custom_network_interface_name),
                "applicationSecurityGroups": groups(),
            },
        })))
    };
    Node::wanted(site.id(&kind::PRIVATE_ENDPOINT, &endpoint.name), create)
        .tagged(site.tags().named(&endpoint.name))
        .updating(move |found| {
            ensure(found, &json!({"applicationSecurityGroups": groups()}));
            Ok(())
        })
}

pub(crate) fn bastion<'a>(site: &'a Site, bastion: &'a Bastion) -> Node<'a> {
    let create = || {
        let mut body = site.in_region(json!({
            "dnsName": format!("{}-bastion", bastion.name.to_lowercase()),
            "enableTunneling": bastion.enable_tunneling,
            "ipConfigurations": [{
                "name": format!("{}-bastionIP", bastion.name),
                "properties": {
                    "subnet": link(&site.id(&kind::SUBNET, &bastion.subnet.name)),
                    "publicIPAddress": link(&site.id(&kind::PUBLIC_IP, &bastion.public_ip.name)),
                    "privateIPAllocationMethod": "Dynamic",
                },
            }],
        }));
        body["sku"] = json!({"name": bastion.sku});
        Ok(body)
    };
    Node::wanted(site.id(&kind::BASTION, &bastion.name), create)
        .tagged(site.tags().named(&bastion.name).role("Bastion"))
}

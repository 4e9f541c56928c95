//! Resource groups, the virtual network, its subnets and its peerings.

use plimsoll_core::{Failure, Impact};
use serde_json::{Value, json};

use super::{Site, Topic, ensure, link, list, set};
use crate::api::{PeeringProperties, ServiceEndpoint, Subnet, names, non_empty};
use crate::client::{Id, kind};
use crate::cloud::{Found, Node, covers, pruned};

pub(crate) fn group(site: &Site, id: Id) -> Node<'_> {
    let tags = site.tags().named(id.name()).role("common");
    Node::wanted(id, || Ok(json!({"location": site.spec().location}))).tagged(tags)
}

pub(crate) fn vnet(site: &Site) -> Node<'_> {
    let vnet = &site.network().vnet;
    let properties = || json!({"addressSpace": {"addressPrefixes": vnet.cidr_blocks}});
    Node::wanted(site.vnet(), move || Ok(pruned(site.at_edge(properties()))))
        .tagged(site.tags().named(&vnet.name).role("common"))
        .updating(move |found| {
            ensure(found, &properties());
            Ok(())
        })
}

/// Its routes are the cloud controller's.
pub(crate) fn route_table<'a>(site: &'a Site, name: &str) -> Node<'a> {
    Node::wanted(site.id(&kind::ROUTE_TABLE, name), || Ok(site.in_region(json!({}))))
        .tagged(site.tags().named(name))
}

/// The security group, route table and NAT gateway that a subnet names, each with its property.
pub(crate) fn attachments(site: &Site, subnet: &Subnet) -> Vec<(&'static str, Id)> {
    let all = [
        ("networkSecurityGroup", &kind::SECURITY_GROUP, &subnet.security_group.name),
        ("routeTable", &kind::ROUTE_TABLE, &subnet.route_table.name),
        ("natGateway", &kind::NAT_GATEWAY, &subnet.nat_gateway.name),
    ];
    let named =
        |(property, kind, name): (_, _, &String)| Some((property, site.id(kind, non_empty(name)?)));
    all.into_iter().filter_map(named).collect()
}

/// A subnet has no tags. It is ours because its network is.
pub(crate) fn subnet<'a>(site: &'a Site, subnet: &'a Subnet) -> Node<'a> {
    let update = move |found: &mut Value| {
        let links =
            attachments(site, subnet).into_iter().map(|(property, id)| (property, link(&id)));
        ensure(found, &links.collect());
        merge_services(
            found,
            &subnet.service_endpoints,
            &site.record.names(Topic::Services(&subnet.name)),
        );
        Ok(())
    };
    let create = move || {
        let mut body = match &subnet.cidr_blocks[..] {
            [only] => json!({"properties": {"addressPrefix": only}}),
            several => json!({"properties": {"addressPrefixes": several}}),
        };
        update(&mut body).map(|()| body)
    };
    Node::wanted(site.id(&kind::SUBNET, &subnet.name), create).updating(update)
}

/// The address ranges of a subnet, in whichever of its two forms Azure gives them.
pub(crate) fn ranges(subnet: &Found) -> Vec<String> {
    let several = texts(subnet.list("/properties/addressPrefixes"));
    let one = non_empty(subnet.text("/properties/addressPrefix")).filter(|_| several.is_empty());
    one.map_or(several, |range| vec![range.into()])
}

pub(crate) fn texts(list: &[Value]) -> Vec<String> {
    list.iter().filter_map(Value::as_str).map(String::from).collect()
}

/// Azure widens the regions that it is given, to their pairs or to `*`, and narrows a `*`.
fn merge_services(subnet: &mut Value, wanted: &[ServiceEndpoint], earlier: &[String]) {
    let found = list(subnet, "serviceEndpoints");
    let is = |found: &Value, service: &str| covers(&found["service"], &json!(service));
    let satisfies = |found: &Value, wanted: &ServiceEndpoint| {
        let has = |region: &str| {
            found["locations"].as_array().is_some_and(|all| all.contains(&json!(region)))
        };
        is(found, &wanted.service)
            && (has("*") || wanted.locations.iter().all(|it| it == "*" || has(it)))
    };
    let mut merged = found.clone();
    merged.retain(|it| {
        wanted.iter().any(|wanted| satisfies(it, wanted))
            || !earlier.iter().any(|ours| is(it, ours))
    });
    for endpoint in wanted {
        if !merged.iter().any(|it| satisfies(it, endpoint)) {
            merged.push(json!(endpoint));
        }
    }
    if merged != found {
        set(subnet, "serviceEndpoints", merged.into());
    }
}

pub(crate) fn peering_id(from: &Id, to: &Id) -> Id {
    from.child(&kind::PEERING, &names::peering(from.name(), to.name()))
}

/// One direction of a peering. It has no tags, and is ours if it has our name and leads to `to`.
/// Without `settings`, it is unwanted.
pub(crate) fn peering<'a>(from: &Id, to: &Id, settings: Option<&'a PeeringProperties>) -> Node<'a> {
    let (id, remote, to) = (peering_id(from, to), link(to), to.clone());
    let node = match settings {
        None => Node::unwanted(id),
        Some(settings) => Node::wanted(id, move || {
            let mut body = json!({"properties": settings});
            set(&mut body, "remoteVirtualNetwork", remote.clone());
            Ok(body)
        })
        .checking(is_alive)
        .updating(move |found| {
            ensure(found, &json!(settings));
            Ok(())
        }),
    };
    node.ours_if(move |found| to.is(found.text("/properties/remoteVirtualNetwork/id")))
}

/// A peering whose twin was deleted can never connect again.
pub(crate) fn is_disconnected(peering: &Found) -> bool {
    peering.text("/properties/peeringState") == "Disconnected"
}

fn is_alive(peering: &Found) -> Result<(), Failure> {
    if !is_disconnected(peering) {
        return Ok(());
    }
    let message = format!("{} is disconnected, and is about to be replaced", peering.id.label());
    Err(Failure::transient("Disconnected", message).with_impact(Impact::Broken))
}

/// Whether the remote network has gained or lost a range since the peering was made.
pub(crate) fn is_out_of_sync(peering: &Found) -> bool {
    peering.text("/properties/peeringState") == "Connected"
        && peering.text("/properties/peeringSyncLevel").starts_with("Local")
}

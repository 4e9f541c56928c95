//! The private DNS zone by which a private cluster's API server is found.

use kube::ResourceExt;
use plimsoll_core::graph::Handle;
use serde_json::json;

use super::{Site, ensure};
use crate::api::{PrivateDnsZoneMode, names};
use crate::client::{Id, kind};
use crate::cloud::{Found, Node, covers};

/// A record has metadata where other resources have tags.
const MARK: &str = "plimsoll_owner";

/// The zone's id and the API server's address, if the cluster is to have them.
pub(crate) fn wanted(site: &Site) -> Option<(Id, &str)> {
    let network = site.network();
    let frontend = network.api_server_lb.as_ref()?.private_frontend()?;
    let name = names::private_dns_zone(site.spec(), site.object.cluster_name());
    (network.is_private() && network.private_dns_zone != Some(PrivateDnsZoneMode::None))
        .then(|| (site.id(&kind::DNS_ZONE, &name), frontend.private_ip.as_str()))
}

pub(crate) fn zone<'a>(site: &Site, id: Id) -> Node<'a> {
    Node::wanted(id, || Ok(json!({"location": "global"}))).tagged(site.dns_tags())
}

pub(crate) fn link_id(zone: &Id, vnet: &Id) -> Id {
    zone.child(&kind::DNS_LINK, &names::vnet_link(vnet.name()))
}

pub(crate) fn link<'a>(site: &Site, zone: &Id, vnet: &Id) -> Node<'a> {
    let properties = json!({"virtualNetwork": super::link(vnet), "registrationEnabled": false});
    Node::wanted(link_id(zone, vnet), move || {
        Ok(json!({"location": "global", "properties": properties}))
    })
    .tagged(site.dns_tags())
}

/// CAPZ marks no record, so one without a mark is ours if it has our address or is in our zone.
pub(crate) fn record<'a>(
    site: &'a Site,
    zone: &Id,
    zone_found: Handle<Found>,
    address: &str,
) -> Node<'a> {
    let (kind, addresses) = match address.contains(':') {
        false => (&kind::A_RECORD, json!({"aRecords": [{"ipv4Address": address}]})),
        true => (&kind::AAAA_RECORD, json!({"aaaaRecords": [{"ipv6Address": address}]})),
    };
    let mark =
        format!("{}/{}", site.object.namespace().unwrap_or_default(), site.object.cluster_name());
    let mut body = json!({"properties": {"ttl": 300, "metadata": {MARK: mark}}});
    ensure(&mut body, &addresses);
    let expected = addresses.clone();
    Node::wanted(zone.child(kind, names::API_RECORD), move || Ok(body.clone()))
        .ours_if(move |found| match found["properties"]["metadata"][MARK].as_str() {
            Some(found) => found == mark,
            None => {
                covers(&found["properties"], &expected)
                    || zone_found.found().is_some_and(|it| site.owner.owns(&it))
            }
        })
        .updating(move |found| {
            ensure(found, &addresses);
            Ok(())
        })
}

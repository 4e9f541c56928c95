//! The reads that decide what a cluster's graph looks like. The graph shares them, so they cost
//! no call of their own.

use plimsoll_core::graph::Resource;
use plimsoll_core::{Failure, Impact, Pass, Wait};

use super::layout::{self, Survey};
use super::parts::PEERINGS;
use super::plan::is_brought;
use crate::client::{RECHECK, kind};
use crate::cloud::{Node, Reader};
use crate::resources::cluster::{Site, network};

/// Fails if the network cannot be used, or it cannot be told whose it is. Any other read that
/// fails here is left for the graph to report.
pub(super) async fn take(site: &Site, reader: &Reader, pass: &mut Pass) -> Result<Survey, Failure> {
    let mut survey = Survey { owns_vnet: owns_vnet(site, reader).await?, ..Survey::default() };
    for gateway in layout::gateways(site).filter(|_| survey.owns_vnet) {
        let id = site.id(&kind::NAT_GATEWAY, &gateway.name);
        let is_theirs = site.record.is_brought(&id)
            || (gateway.id.is_empty()
                && reader
                    .find(&id)
                    .await
                    .is_ok_and(|it| it.is_some_and(|it| is_brought(site, &it))));
        survey.brought_gateways.extend(is_theirs.then_some(id));
    }
    let vnet = site.vnet();
    for id in layout::peers(site)
        .flat_map(|it| [network::peering_id(&vnet, &it), network::peering_id(&it, &vnet)])
    {
        if reader.find(&id).await.is_ok_and(|it| it.is_some_and(|it| network::is_disconnected(&it)))
        {
            let message = format!("{} is disconnected, and is being replaced", id.label());
            pass.report(
                PEERINGS,
                Wait::polled("Disconnected", message).with_impact(Impact::Broken),
            );
            survey.disconnected.push(id);
        }
    }
    Ok(survey)
}

/// A network is the user's if it exists, or its id is in the spec, without our tag.
async fn owns_vnet(site: &Site, reader: &Reader) -> Result<bool, Failure> {
    let (vnet, cluster) = (&site.network().vnet, site.object.cluster_name());
    let borrowed = Node::borrowed(site.vnet());
    let found = match vnet.is_recorded_as_owned(cluster) {
        true => reader.find(&site.vnet()).await?,
        false => borrowed.observe(reader).await?,
    };
    match found {
        None if vnet.is_recorded_as_brought(cluster) => borrowed.converge(None).map(|_| false),
        None => Ok(true),
        Some(found) if site.owner.owns(&found) => Ok(true),
        Some(found) if site.owner.has_namesake_for(&found) => {
            let message = format!(
                "{} belongs to a cluster of the same name in another namespace",
                found.id.label()
            );
            Err(Failure::permanent("NotOurs", message).again_in(RECHECK))
        }
        Some(_) => Ok(false),
    }
}

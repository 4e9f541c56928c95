//! The reads that decide what a cluster's graph looks like. The graph shares them, so they cost
//! no call of their own.

use plimsoll_client::text::some_of;
use plimsoll_core::graph::Resource;
use plimsoll_core::{Failure, Impact, Pass, Wait};

use super::layout::{self, Survey};
use super::parts::{LOAD_BALANCERS, PEERINGS};
use super::plan::is_brought;
use crate::client::{Id, RECHECK, kind};
use crate::cloud::{Node, Reader};
use crate::resources::cluster::{Site, Topic, load_balancer, network};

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
        let Ok(Some(peering)) = reader.find(&id).await else { continue };
        if network::is_out_of_sync(&peering) {
            let message = format!(
                "{} lacks a range of its remote network; run `az network vnet peering sync`",
                id.label()
            );
            pass.report(PEERINGS, needs_a_person("PeeringOutOfSync", message));
        } else if network::is_disconnected(&peering) {
            let message = format!("{} is disconnected, and is being replaced", id.label());
            pass.report(
                PEERINGS,
                Wait::polled("Disconnected", message).with_impact(Impact::Broken),
            );
            survey.disconnected.push(id);
        }
    }
    survey.in_use = balancers_in_use(site, reader, pass).await;
    Ok(survey)
}

/// The cloud controller puts the workload cluster's Services on the nodes' outbound load balancer.
async fn balancers_in_use(site: &Site, reader: &Reader, pass: &mut Pass) -> Vec<Id> {
    let (wanted, mut in_use) = (load_balancer::wanted(site), Vec::new());
    let mut retired = site.record.names(Topic::Resources(&kind::LOAD_BALANCER));
    retired.retain(|name| wanted.iter().all(|(it, _)| it.name != *name));
    for id in retired.iter().map(|name| site.id(&kind::LOAD_BALANCER, name)) {
        let obstacle = match reader.refresh(&id).await {
            Err(failure) => failure,
            Ok(None) => continue,
            Ok(Some(found)) => {
                let others = load_balancer::frontends_of_others(site, &found);
                if others.is_empty() || !site.owner.owns(&found) {
                    continue;
                }
                let frontends = found.list("/properties/frontendIPConfigurations").iter();
                let addresses =
                    frontends.filter_map(|it| it["properties"]["publicIPAddress"]["id"].as_str());
                in_use.extend(addresses.filter_map(|it| Id::parse(&kind::PUBLIC_IP, it)));
                let message = format!(
                    "{} has left the spec, but stays while it has frontends of others: {}",
                    id.label(),
                    some_of(others)
                );
                needs_a_person("InUse", message)
            }
        };
        pass.report(LOAD_BALANCERS, obstacle);
        in_use.push(id);
    }
    in_use
}

fn needs_a_person(reason: &'static str, message: String) -> Failure {
    Failure::permanent(reason, message).with_impact(Impact::Serving).again_in(RECHECK)
}

/// A network is the user's if it exists, or its id is in the spec, without our tag.
async fn owns_vnet(site: &Site, reader: &Reader) -> Result<bool, Failure> {
    let (vnet, cluster) = (&site.network().vnet, site.object.cluster_name());
    let borrowed = Node::borrowed(site.vnet());
    let found = match vnet.is_recorded_as_owned(cluster) {
        true => reader.peek(&site.vnet()).await?,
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

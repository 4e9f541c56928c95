//! The ports of the API's load balancer, and who may connect to them.
//!
//! They come last in a pass, as the router's and the bastion's addresses are among the sources.

use ipnet::IpNet;
use plimsoll_core::graph::{Handle, Want};
use plimsoll_core::{Failure, Impact, Outcome};
use plimsoll_kube::Context;

use super::{Clusters, Site};
use crate::api::{ManagedLoadBalancer, OpenStackClusterStatus, non_empty};
use crate::cloud::{LoadBalancer, OpenStack};
use crate::controllers::parts::{BASTION, ENDPOINT};
use crate::resources::Graph;
use crate::resources::frontend::{Dropped, Frontend, Pieces, Sources};
use crate::text::{range, some_of};

const FIELD: &str = "spec.apiServer.managedLoadBalancer.allowedCIDRs";

pub(super) async fn converge(
    cx: &mut Context<Clusters>,
    site: &Site,
    cloud: &OpenStack,
    balancer: &LoadBalancer,
) {
    let Some(wanted) = site.spec().load_balancer() else { return };
    let sources = match sources(cx, site, wanted, balancer) {
        Ok(sources) => sources,
        Err(failure) => return cx.pass.report(ENDPOINT, failure),
    };
    let (ports, mut graph) = (site.spec().balanced_ports(), Graph::default());
    let mut frontends: Vec<Handle<Pieces>> = Vec::new();
    for (index, port) in ports.iter().enumerate() {
        let frontend = Frontend {
            balancer: &balancer.id,
            balancer_name: &site.balancer.name,
            port: *port,
            outage: if index == 0 { Impact::Broken } else { Impact::Serving },
            sources: &sources,
            checks: wanted.monitor.as_ref(),
            tags: &site.octavia_tags,
        };
        // In turn, since Octavia takes one change at a time.
        let earlier = Vec::from_iter(frontends.last().map(Handle::id));
        frontends.push(graph.add(ENDPOINT, Want::Present, &earlier, frontend));
    }
    let earlier_steps = cx.pass.steps().len();
    graph.run(cloud, &mut cx.pass).await;
    let settled = cx.pass.steps().iter().skip(earlier_steps).all(|(_, it)| *it == Outcome::Done);
    if settled {
        let mut graph = Graph::default();
        graph.add(ENDPOINT, Want::Absent, &[], Dropped { balancer: &balancer.id, wanted: &ports });
        graph.run(cloud, &mut cx.pass).await;
    }

    let found: Vec<_> = frontends.iter().filter_map(Handle::found).collect();
    if found.iter().any(|pieces| pieces.unmonitored) {
        let remark = "its provider has no health monitors, so a failed machine stays in the pool";
        cx.pass.note(ENDPOINT, remark);
    }
    let exposure = found.iter().find_map(|pieces| pieces.exposure(&sources));
    if let Some(status) = &mut cx.status.api_server_managed_load_balancer
        && settled
        && !sources.incomplete
    {
        status.allowed_cidrs = if exposure.is_none() { sources.texts() } else { Vec::new() };
    }
    exposure.into_iter().for_each(|failure| cx.pass.report(ENDPOINT, failure));
}

fn sources(
    cx: &mut Context<Clusters>,
    site: &Site,
    wanted: &ManagedLoadBalancer,
    balancer: &LoadBalancer,
) -> Result<Sources, Failure> {
    if wanted.allowed_cidrs.is_empty() {
        return Ok(Sources { ranges: Vec::new(), incomplete: false });
    }
    // Octavia takes only those of its own address's family.
    let usable = |text: &str| {
        range(text).filter(|it| it.addr().is_ipv6() == balancer.vip_address.contains(':'))
    };
    let useless: Vec<_> = wanted.allowed_cidrs.iter().filter(|it| usable(it).is_none()).collect();
    if !useless.is_empty() {
        let useless = some_of(useless.into_iter().cloned());
        cx.pass.note(ENDPOINT, format!("{FIELD}: {useless} cannot reach {}", balancer.vip_address));
    }
    let given = wanted.allowed_cidrs.iter().map(String::as_str);
    let mut ranges: Vec<IpNet> = given.chain(own_sources(&cx.status)).filter_map(usable).collect();
    ranges.sort();
    ranges.dedup();
    if ranges.is_empty() {
        let message = format!("{FIELD}: none is of the family of {}", balancer.vip_address);
        return Err(Failure::permanent("InvalidSpec", message).with_impact(Impact::Serving));
    }
    // After a move, the bastion's addresses are let in already but take a while to be found again.
    let recorded = site.recorded.api_server_managed_load_balancer.as_ref();
    let incomplete = recorded.is_none_or(|it| it.allowed_cidrs.is_empty())
        && site.spec().bastion().is_some()
        && !cx.pass.is_done_with(BASTION);
    Ok(Sources { ranges, incomplete })
}

/// Where the cluster's own traffic comes from.
fn own_sources(status: &OpenStackClusterStatus) -> impl Iterator<Item = &str> {
    let bastion = status.bastion.iter().flat_map(|it| [&it.ip, &it.floating_ip]);
    let subnets = status.network.iter().flat_map(|it| &it.subnets).map(|it| it.cidr.as_str());
    let router = status.router.iter().flat_map(|it| &it.ips).map(String::as_str);
    bastion.filter_map(non_empty).chain(subnets).chain(router)
}

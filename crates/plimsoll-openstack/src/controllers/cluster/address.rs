//! Whose the API's floating IP is, if it has one.

use std::net::IpAddr;

use kube::Resource as _;
use plimsoll_core::Failure;
use plimsoll_core::graph::Resource;

use super::Site;
use crate::api::{OpenStackClusterSpec, non_empty};
use crate::client::reason;
use crate::cloud::{FloatingIp, Reader};
use crate::controllers::annotations::{self, API_ADDRESS, BORROWED};
use crate::resources::address::{self, Allocated, Named};

pub(super) fn given_host(spec: &OpenStackClusterSpec) -> Option<&str> {
    non_empty(&spec.control_plane_endpoint.as_ref()?.host)
}

pub(super) enum Address<'a> {
    NotNeeded,
    Ours(Allocated<'a>),
    Users(Named<'a>),
}

impl<'a> Address<'a> {
    pub(super) async fn decide(
        site: &'a Site,
        cloud: &Reader,
        external: Option<String>,
    ) -> Result<Self, Failure> {
        let (spec, host) = (site.spec(), given_host(site.spec()));
        let noted = annotations::get(site.object.meta(), API_ADDRESS);
        let balancer = site.recorded.api_server_managed_load_balancer.as_ref().map(|it| &it.ip);
        let virtual_ip = site.recorded.api_server_managed_virtual_ip.as_ref().map(|it| &it.ip);
        let attached = balancer.or(virtual_ip).and_then(non_empty);
        let users = |address| Self::Users(Named { address, external_network: external.clone() });
        let ours = Allocated {
            claim: site.owner.claim(
                "api-address",
                attached.or(host).unwrap_or_default(),
                noted.filter(|it| *it != BORROWED),
            ),
            predecessors_description: &site.predecessors_description,
            port: None,
            named: spec.api_floating_ip(),
            published: noted.is_some() || (attached.is_some() && site.recorded.provisioned()),
            external_network: external.clone(),
            purpose: "for the API server",
            tags: &site.neutron_tags,
        };
        let routed_by_others = host.is_some() && !spec.has_api_port() && !ours.published;
        // A host that is a DNS name does not say which address it leads to.
        let known = attached.or(host).filter(|address| address.parse::<IpAddr>().is_ok());
        if !spec.floating_ip_enabled() || (!site.routed && (site.deleting || routed_by_others)) {
            return Ok(Self::NotNeeded);
        } else if !site.routed {
            let message =
                "Neutron has no floating IPs; set spec.apiServer.enableFloatingIP to false";
            return Err(Failure::permanent(reason::SERVICE_NOT_OFFERED, message));
        } else if site.deleting {
            return Ok(Self::Ours(ours));
        } else if let Some(named) =
            spec.api_floating_ip().or(known.filter(|_| noted == Some(BORROWED)))
        {
            return Ok(users(named));
        } else if ours.observe(cloud).await?.is_some() {
            return Ok(Self::Ours(ours));
        }

        if let Some(known) = known {
            let in_project = match site.recorded.provisioned() {
                true => address::by_address(cloud, known).await?.is_some(),
                false => !cloud.look_for::<FloatingIp>(known).await?.is_empty(),
            };
            if in_project {
                return Ok(users(known));
            }
        }
        Ok(if routed_by_others { Self::NotNeeded } else { Self::Ours(ours) })
    }
}

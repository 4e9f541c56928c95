//! The router that joins a managed subnet to the external network.

use std::sync::Arc;

use plimsoll_core::Failure;
use plimsoll_core::graph::{Handle, Resource};
use serde_json::json;

use super::lookup::{Lookup, Reference};
use super::network::SubnetClaim;
use super::{Claim, Move, Owned, Tags};
use crate::cloud::{
    Call, FixedIp, Items, OpenStack, Port, Reader, Router, Scope, Subnet, Verb, without_nulls,
};

pub(crate) struct ManagedRouter<'a> {
    pub claim: &'a Claim,
    pub external_network: Option<String>,
    /// A subnet of the external network, and perhaps the address wanted on it.
    pub external_ips: Vec<(Handle<Arc<Subnet>>, Option<&'a str>)>,
    pub tags: &'a Tags,
}

impl Resource<OpenStack> for ManagedRouter<'_> {
    type Found = Owned<Router>;

    async fn observe(&self, cloud: &Reader) -> Result<Option<Self::Found>, Failure> {
        self.claim.find(cloud).await
    }

    fn converge(&self, found: Option<&Self::Found>) -> Result<Move, Failure> {
        let mut addresses = Vec::new();
        for (subnet, address) in &self.external_ips {
            addresses.push((subnet.require()?.id.clone(), *address));
        }
        let listed = addresses.iter().map(|(id, ip)| json!({"subnet_id": id, "ip_address": ip}));
        let gateway = without_nulls(json!({
            "network_id": self.external_network,
            "external_fixed_ips": (!addresses.is_empty()).then(|| listed.collect::<Vec<_>>()),
        }));
        let Some(router) = found else {
            let Claim { name, mark, .. } = self.claim;
            let fields =
                json!({"name": name, "description": mark, "external_gateway_info": gateway});
            return Ok(Move::Send(Call::create::<Router>(name, fields)));
        };
        let current = &router.external_gateway_info;
        let has = |(subnet, ip): &(String, Option<&str>)| {
            let fits =
                |it: &FixedIp| it.subnet_id == *subnet && ip.is_none_or(|ip| ip == it.ip_address);
            current.external_fixed_ips.iter().any(fits)
        };
        if Some(&current.network_id) != self.external_network.as_ref() || !addresses.iter().all(has)
        {
            return Ok(Move::Send(Call::update(
                &*router.item,
                json!({ "external_gateway_info": gateway }),
            )));
        }
        Ok(router.tidy(self.tags))
    }

    fn remove(&self, router: &Self::Found) -> Move {
        router.delete()
    }
}

/// Which router a subnet is attached to.
pub(crate) enum RouterChoice<'a> {
    Ours(&'a Claim),
    Users { reference: Reference<Router>, recorded: Option<&'a str> },
}

impl RouterChoice<'_> {
    async fn id(&self, cloud: &Reader) -> Result<Option<String>, Failure> {
        match self {
            Self::Ours(claim) => {
                Ok(claim.find::<Router>(cloud).await?.map(|router| router.id.clone()))
            }
            Self::Users { recorded: Some(id), .. } => Ok(Some((*id).into())),
            // A router that cannot be found has no interface of ours, and must not hold up a deletion.
            Self::Users { reference, .. } => match reference.find(cloud).await {
                Ok(router) => Ok(Some(router.id.clone())),
                Err(Failure::Permanent(_)) => Ok(None),
                Err(other) => Err(other),
            },
        }
    }
}

/// Our subnet's port on the router. It is the one change made to a router that the user brought.
pub(crate) struct Interface<'a> {
    pub claims: &'a SubnetClaim,
    pub choice: RouterChoice<'a>,
    /// For creation: the subnet, and the router in whichever of the two handles is filled.
    pub subnet: Handle<Owned<Subnet>>,
    pub routers: (Handle<Owned<Router>>, Handle<Arc<Router>>),
}

/// The router may be another project's, and its ports with it, so they are listed by network.
fn router_ports(network: &str) -> Scope {
    let owners =
        ["router_interface", "router_interface_distributed", "ha_router_replicated_interface"];
    let owners = owners.map(|owner| ("device_owner", format!("network:{owner}")));
    Scope::Query([("network_id", network.to_owned())].into_iter().chain(owners).collect())
}

fn change(action: &str, router: &str, subnet: &Subnet) -> Call {
    Call::to::<Router>(
        Verb::Update,
        router,
        &Scope::Project,
        &[router, &format!("{action}_router_interface")],
    )
    .about(format!("router {router} to {action} subnet {}", subnet.name))
    .with_body(json!({ "subnet_id": subnet.id }))
}

impl Resource<OpenStack> for Interface<'_> {
    type Found = (Arc<Subnet>, Arc<Port>);

    async fn observe(&self, cloud: &Reader) -> Result<Option<Self::Found>, Failure> {
        let Some(subnet) = self.claims.find(cloud).await? else { return Ok(None) };
        let Some(router) = self.choice.id(cloud).await? else { return Ok(None) };
        let ports = cloud.all::<Port>(&router_ports(&subnet.network_id)).await?;
        let joins = |port: &Arc<Port>| {
            port.device_id == router && port.fixed_ips.iter().any(|ip| ip.subnet_id == subnet.id)
        };
        Ok(ports.into_iter().find(joins).map(|port| (subnet.item, port)))
    }

    fn converge(&self, found: Option<&Self::Found>) -> Result<Move, Failure> {
        if found.is_some() {
            return Ok(Move::Settled);
        }
        let subnet = self.subnet.require()?;
        let router =
            self.routers.0.found().map_or_else(|| self.routers.1.require(), |it| Ok(it.item))?;
        let port = Port {
            device_id: router.id.clone(),
            fixed_ips: vec![FixedIp { subnet_id: subnet.id.clone(), ..FixedIp::default() }],
            ..Port::default()
        };
        Ok(Move::Send(change("add", &router.id, &subnet).shows(
            &router_ports(&subnet.network_id),
            move |reply| Some(Port { id: reply["port_id"].as_str()?.into(), ..port.clone() }),
            |ports, port| ports.put(port.clone()),
        )))
    }

    fn remove(&self, (subnet, port): &Self::Found) -> Move {
        let id = port.id.clone();
        Move::Send(change("remove", &port.device_id, subnet).shows(
            &router_ports(&subnet.network_id),
            |_| Some(()),
            move |ports: &mut Items<Port>, ()| ports.bury(&id),
        ))
    }
}

//! The floating IPs of a pool, and the use of one by a server.

use std::sync::Arc;

use plimsoll_core::graph::Resource;
use plimsoll_core::{Failure, Impact};
use serde_json::json;

use super::address::{attach, by_address};
use super::{Move, Owned, Tags};
use crate::cloud::{Call, FloatingIp, Item, OpenStack, Port, RECHECK, Reader, Router, Scope};

/// What shows a floating IP to be one that a pool allocated.
pub(crate) struct Stock {
    pub mark: String,
    /// What our predecessor writes on them. It names the pool, but not the pool's namespace.
    pub predecessors_description: String,
    /// The addresses that status and IPAddresses name.
    pub recorded: Vec<String>,
    /// Whether the description will do for an address that nothing uses: our predecessor ran the
    /// pool, and it has no namesake.
    pub inherits: bool,
    /// The user's, whoever allocated them.
    pub pre_allocated: Vec<String>,
}

impl Stock {
    pub(crate) fn is_marked(&self, address: &FloatingIp) -> bool {
        address.mark() == Some(&self.mark)
    }

    /// Oldest first.
    pub(crate) async fn find(&self, cloud: &Reader) -> Result<Vec<Arc<FloatingIp>>, Failure> {
        let mut all = cloud.all::<FloatingIp>(&Scope::Project).await?;
        all.retain(|it| {
            let is_inherited = it.description == self.predecessors_description
                && ((self.inherits && it.port_id.is_none()) || self.recorded.contains(&it.address));
            (self.is_marked(it) || is_inherited) && !self.pre_allocated.contains(&it.address)
        });
        all.sort_by(|a, b| (&a.created_at, &a.id).cmp(&(&b.created_at, &b.id)));
        Ok(all)
    }
}

/// One more address than those in `besides`.
pub(crate) struct Spare<'a> {
    pub stock: &'a Stock,
    pub besides: &'a [String],
    pub network: &'a str,
}

impl Resource<OpenStack> for Spare<'_> {
    type Found = Arc<FloatingIp>;

    async fn observe(&self, cloud: &Reader) -> Result<Option<Self::Found>, Failure> {
        let mut all = self.stock.find(cloud).await?.into_iter();
        Ok(all.find(|it| it.port_id.is_none() && !self.besides.contains(&it.address)))
    }

    fn converge(&self, found: Option<&Self::Found>) -> Result<Move, Failure> {
        let fields = json!({"floating_network_id": self.network, "description": self.stock.mark});
        Ok(match found {
            Some(_) => Move::Settled,
            None => Move::Send(Call::create::<FloatingIp>("for the pool", fields)),
        })
    }

    fn remove(&self, _: &Self::Found) -> Move {
        Move::Settled
    }
}

/// An address that the pool is known to have allocated.
pub(crate) struct Stocked<'a> {
    pub id: &'a str,
    pub tags: &'a Tags,
}

impl Resource<OpenStack> for Stocked<'_> {
    type Found = Owned<FloatingIp>;

    async fn observe(&self, cloud: &Reader) -> Result<Option<Self::Found>, Failure> {
        Ok(cloud.by_id(self.id).await?.map(Owned::from))
    }

    fn converge(&self, found: Option<&Self::Found>) -> Result<Move, Failure> {
        Ok(found.map_or(Move::Settled, |address| address.tidy(self.tags)))
    }

    fn remove(&self, address: &Self::Found) -> Move {
        address.delete().map(|call| call.because("no claim has it, and its pool lets it go"))
    }
}

/// A claimed address on one of a server's ports. Deleting the port ends it.
pub(crate) struct Lease<'a> {
    pub address: &'a str,
    pub ports: &'a [String],
}

#[derive(Clone)]
pub(crate) struct Placed {
    address: Arc<FloatingIp>,
    /// The port that it belongs on.
    port: Option<String>,
}

impl Placed {
    pub(crate) fn is_attached(&self) -> bool {
        self.port.is_some() && self.address.port_id == self.port
    }
}

impl Lease<'_> {
    /// The first port on a subnet that is routed to `network`. Another project's router cannot be
    /// seen, so failing that it is the first port, and Neutron is left to judge.
    async fn routed_port(&self, cloud: &Reader, network: &str) -> Result<Option<String>, Failure> {
        if self.ports.len() > 1 {
            let routers = cloud.all::<Router>(&Scope::Project).await?;
            let leads_out = |device: &str| {
                routers
                    .iter()
                    .any(|it| it.id == device && it.external_gateway_info.network_id == network)
            };
            let all = cloud.all::<Port>(&Scope::Project).await?;
            let interfaces = all.iter().filter(|port| leads_out(&port.device_id));
            let routed: Vec<_> =
                interfaces.flat_map(|it| &it.fixed_ips).map(|ip| &ip.subnet_id).collect();
            let mut ours = self.ports.iter().filter_map(|id| all.iter().find(|it| it.id == *id));
            let is_routed =
                |port: &&Arc<Port>| port.fixed_ips.iter().any(|ip| routed.contains(&&ip.subnet_id));
            if let Some(port) = ours.find(is_routed) {
                return Ok(Some(port.id.clone()));
            }
        }
        Ok(self.ports.first().cloned())
    }
}

impl Resource<OpenStack> for Lease<'_> {
    type Found = Placed;

    async fn observe(&self, cloud: &Reader) -> Result<Option<Placed>, Failure> {
        let known = match by_address(cloud, self.address).await? {
            Some(address) => Some(address),
            // Its pool may be another program's, which writes to no shelf of ours.
            None => cloud
                .poll::<FloatingIp>(&Scope::Project)
                .await?
                .into_iter()
                .find(|it| it.address == self.address),
        };
        let Some(address) = known else { return Ok(None) };
        let port = match &address.port_id {
            Some(holder) if self.ports.contains(holder) => Some(holder.clone()),
            _ => self.routed_port(cloud, &address.network_id).await?,
        };
        Ok(Some(Placed { address, port }))
    }

    fn converge(&self, found: Option<&Placed>) -> Result<Move, Failure> {
        let problem = match found.map(|it| (it, &it.address.port_id, &it.port)) {
            Some((placed, ..)) if placed.is_attached() => return Ok(Move::Settled),
            Some((placed, None, Some(port))) => return Ok(attach(&placed.address, Some(port))),
            Some((_, Some(holder), _)) => format!("is attached to another port, {holder}"),
            Some((_, None, None)) => "has no port to be attached to".into(),
            None => "is not in the project".into(),
        };
        let message = format!("floating IP {} {problem}", self.address);
        Err(Failure::permanent("FloatingIPError", message)
            .with_impact(Impact::Serving)
            .again_in(RECHECK))
    }

    fn remove(&self, _: &Placed) -> Move {
        Move::Settled
    }
}

//! The cluster's network and subnets, ours or the user's.

use std::sync::Arc;

use plimsoll_core::graph::{Handle, NodeId, Resource};
use plimsoll_core::{Failure, Wait};
use serde_json::json;

use super::lookup::{Lookup, Reference};
use super::{Claim, Move, Owned, Tags};
use crate::api::{self, NetworkParam, NetworkStatus, OpenStackClusterStatus, SubnetParam};
use crate::cloud::{Call, Network, OpenStack, Port, Reader, Scope, Subnet};

/// A network, and those of its subnets that are used.
#[derive(Clone)]
pub(crate) struct Layout {
    pub network: Arc<Network>,
    pub subnets: Vec<Arc<Subnet>>,
}

/// The nodes that a [`Layout`] comes from.
#[derive(Clone)]
pub(crate) enum LayoutNodes {
    /// Each subnet is made after the one before it.
    Managed(Handle<Owned<Network>>, Vec<Handle<Owned<Subnet>>>),
    Existing(Handle<Layout>),
}

impl LayoutNodes {
    pub(crate) fn id(&self) -> NodeId {
        match self {
            Self::Managed(network, subnets) => subnets.last().map_or(network.id(), Handle::id),
            Self::Existing(layout) => layout.id(),
        }
    }

    pub(crate) fn require(&self) -> Result<Layout, Failure> {
        match self {
            Self::Managed(network, subnets) => Ok(Layout {
                network: network.require()?.item,
                subnets: subnets
                    .iter()
                    .map(|it| Ok(it.require()?.item))
                    .collect::<Result<_, Failure>>()?,
            }),
            Self::Existing(layout) => layout.require(),
        }
    }
}

pub(crate) struct ManagedNetwork<'a> {
    pub claim: &'a Claim,
    pub options: Option<&'a api::ManagedNetwork>,
    pub tags: &'a Tags,
}

impl Resource<OpenStack> for ManagedNetwork<'_> {
    type Found = Owned<Network>;

    async fn observe(&self, cloud: &Reader) -> Result<Option<Self::Found>, Failure> {
        self.claim.find(cloud).await
    }

    fn converge(&self, found: Option<&Self::Found>) -> Result<Move, Failure> {
        if let Some(network) = found {
            return Ok(network.tidy(self.tags));
        }
        let fields = json!({
            "name": self.claim.name,
            "description": self.claim.mark,
            "admin_state_up": true,
            "mtu": self.options.and_then(|it| it.mtu),
            // Sent only when off, for clouds that lack the extension.
            "port_security_enabled": self.options.and_then(|it| it.enable_port_security).filter(|on| !on),
        });
        // If the network was deleted outside, the subnets that are still listed went with it.
        let call = Call::create::<Network>(&self.claim.name, fields);
        Ok(Move::Send(if self.claim.recorded.is_some() { call.disturbs::<Subnet>() } else { call }))
    }

    fn remove(&self, network: &Self::Found) -> Move {
        network.delete()
    }
}

/// What finds our network and one of its subnets.
#[derive(Clone)]
pub(crate) struct SubnetClaim {
    pub network: Claim,
    pub subnet: Claim,
}

impl SubnetClaim {
    pub(super) async fn find(&self, cloud: &Reader) -> Result<Option<Owned<Subnet>>, Failure> {
        let Some(network) = self.network.find::<Network>(cloud).await? else { return Ok(None) };
        if let Some(subnet) = self.subnet.find_proven(cloud).await? {
            return Ok(Some(subnet));
        }
        let mut namesakes = self.subnet.namesakes::<Subnet>(cloud).await?;
        namesakes.retain(|subnet| subnet.network_id == network.id);
        self.subnet.adopt(namesakes)
    }
}

pub(crate) struct ManagedSubnet<'a> {
    pub claims: &'a SubnetClaim,
    pub spec: &'a api::ManagedSubnet,
    pub address_mode: Option<api::AddressMode>,
    pub network: Handle<Owned<Network>>,
    pub tags: &'a Tags,
}

impl Resource<OpenStack> for ManagedSubnet<'_> {
    type Found = Owned<Subnet>;

    async fn observe(&self, cloud: &Reader) -> Result<Option<Self::Found>, Failure> {
        self.claims.find(cloud).await
    }

    fn converge(&self, found: Option<&Self::Found>) -> Result<Move, Failure> {
        let (claim, servers) = (&self.claims.subnet, &self.spec.dns_nameservers);
        let Some(subnet) = found else {
            let fields = json!({
                "name": claim.name,
                "description": claim.mark,
                "network_id": self.network.require()?.id,
                "cidr": self.spec.cidr,
                "ip_version": if self.spec.cidr.contains(':') { 6 } else { 4 },
                "ipv6_address_mode": self.address_mode,
                "ipv6_ra_mode": self.address_mode,
                "dns_nameservers": servers,
                "allocation_pools": Some(&self.spec.allocation_pools).filter(|it| !it.is_empty()),
            });
            return Ok(Move::Send(Call::create::<Subnet>(&claim.name, fields)));
        };
        let meaning = |all: &[String]| -> Vec<_> {
            all.iter().map(|it| it.parse::<std::net::IpAddr>().ok()).collect()
        };
        if meaning(&subnet.dns_nameservers) != meaning(servers) {
            return Ok(Move::Send(Call::update(
                &*subnet.item,
                json!({ "dns_nameservers": servers }),
            )));
        }
        Ok(subnet.tidy(self.tags))
    }

    fn remove(&self, subnet: &Self::Found) -> Move {
        subnet.delete()
    }
}

/// The ports that others have on our network. They are not ours to delete, so a deletion waits
/// for them, and names them.
pub(crate) struct Occupants<'a> {
    pub network: &'a Claim,
    /// Whether a router's ports count, which they do once our own router has left.
    pub routers_count: bool,
}

impl Resource<OpenStack> for Occupants<'_> {
    type Found = Vec<Arc<Port>>;

    async fn observe(&self, cloud: &Reader) -> Result<Option<Self::Found>, Failure> {
        let Some(network) = self.network.find::<Network>(cloud).await? else { return Ok(None) };
        let mut ports =
            cloud.poll::<Port>(&Scope::Query(vec![("network_id", network.id.clone())])).await?;
        // Neutron removes these with the network.
        let its_own = ["network:dhcp", "network:distributed", "network:floatingip_agent_gateway"];
        let is_routers = |owner: &str| owner.starts_with("network:") && owner.contains("router");
        ports.retain(|port| !its_own.contains(&port.device_owner.as_str()));
        ports.retain(|port| self.routers_count || !is_routers(&port.device_owner));
        Ok(Some(ports).filter(|ports| !ports.is_empty()))
    }

    fn converge(&self, _: Option<&Self::Found>) -> Result<Move, Failure> {
        Ok(Move::Settled)
    }

    fn remove(&self, ports: &Self::Found) -> Move {
        let names = ports.iter().map(|port| format!("{} {}", port.name, port.id).trim().to_owned());
        let message = format!(
            "ports that are not ours are still on the network: {}",
            crate::text::some_of(names)
        );
        Move::Wait(Wait::polled("InUse", message))
    }
}

/// A network and subnets that the user brought.
pub(crate) struct ExistingNetwork<'a> {
    /// The field that holds `network` and `subnets`.
    pub field: &'static str,
    pub network: Option<&'a NetworkParam>,
    pub subnets: &'a [SubnetParam],
    pub recorded: Option<&'a NetworkStatus>,
}

impl Lookup for ExistingNetwork<'_> {
    type Found = Layout;

    async fn find(&self, cloud: &Reader) -> Result<Layout, Failure> {
        let field = format!("{}.network", self.field);
        let mut network = match self.network {
            Some(param) => {
                let recorded = self.recorded.map(|it| it.id.as_str());
                Some(
                    Reference::<Network>::new(&field, param)
                        .pinned_to(recorded)
                        .find(cloud)
                        .await?,
                )
            }
            None => None,
        };
        let recorded = self.recorded.map(|it| it.subnets.as_slice()).unwrap_or_default();
        let mut subnets = Vec::new();
        for (index, param) in self.subnets.iter().enumerate() {
            let pin = recorded.get(index).filter(|_| recorded.len() == self.subnets.len());
            let reference = Reference::new(format!("{}.subnets[{index}]", self.field), param);
            let reference = reference.pinned_to(pin.map(|it| it.id.as_str()));
            let subnet =
                subnet_of(reference, network.as_ref().map(|it| it.id.as_str()), cloud).await?;
            if network.is_none() {
                network =
                    Some(Reference::of(&field, Some(&subnet.network_id), None).find(cloud).await?);
            }
            subnets.push(subnet);
        }
        let network = network.ok_or_else(|| {
            let message = "one of spec.managedSubnets, spec.network and spec.subnets is needed";
            Failure::permanent("InvalidSpec", message)
        })?;
        if subnets.is_empty() {
            let all = Reference::<Subnet>::of(
                &field,
                None,
                Some(vec![("network_id", network.id.clone())]),
            );
            subnets = all.several(cloud).await?;
            subnets.sort_by_key(|subnet| (subnet.cidr.contains(':'), subnet.created_at.clone()));
        }
        Ok(Layout { network, subnets })
    }
}

/// One subnet, which must be on `network` if that is known.
pub(crate) async fn subnet_of(
    reference: Reference<Subnet>,
    network: Option<&str>,
    cloud: &Reader,
) -> Result<Arc<Subnet>, Failure> {
    let Some(network) = network else { return reference.find(cloud).await };
    let elsewhere = |it: &Subnet| {
        (it.network_id != network).then(|| format!("subnet {} is not on network {network}", it.id))
    };
    reference.within("network_id", network).one_that(cloud, elsewhere).await
}

/// A subnet whose filter keeps to what it once matched, for as long as that exists.
pub(crate) struct SubnetChoice<'a> {
    pub field: String,
    pub param: &'a SubnetParam,
    pub recorded: &'a OpenStackClusterStatus,
    /// The network that it must be on, if that is known from the start.
    pub network: Option<String>,
}

impl SubnetChoice<'_> {
    async fn on(&self, network: Option<&str>, cloud: &Reader) -> Result<Arc<Subnet>, Failure> {
        for id in self.recorded.pins_of(self.param) {
            match subnet_of(Reference::of(&self.field, Some(id), None), network, cloud).await {
                Err(Failure::Permanent(_)) => {}
                pinned => return pinned,
            }
        }
        subnet_of(Reference::new(&self.field, self.param), network, cloud).await
    }
}

impl Lookup for SubnetChoice<'_> {
    type Found = Arc<Subnet>;

    async fn find(&self, cloud: &Reader) -> Result<Arc<Subnet>, Failure> {
        self.on(self.network.as_deref(), cloud).await
    }
}

/// The subnet that machines and the load balancer go on: `primarySubnet`, else the first.
pub(crate) struct PrimarySubnet<'a> {
    pub choice: Option<SubnetChoice<'a>>,
    pub layout: LayoutNodes,
}

impl Lookup for PrimarySubnet<'_> {
    type Found = Arc<Subnet>;

    async fn find(&self, cloud: &Reader) -> Result<Arc<Subnet>, Failure> {
        let Layout { network, subnets } = self.layout.require()?;
        match &self.choice {
            Some(choice) => choice.on(Some(&network.id), cloud).await,
            None => subnets.into_iter().next().ok_or_else(|| {
                Failure::permanent(
                    "DependencyFailed",
                    format!("network {} has no subnet", network.id),
                )
            }),
        }
    }
}

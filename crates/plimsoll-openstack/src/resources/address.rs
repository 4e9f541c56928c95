//! Floating IPs, and their attachment to ports.

use std::sync::Arc;

use plimsoll_core::Failure;
use plimsoll_core::graph::{Handle, Resource};
use serde_json::json;

use super::{Claim, Move, Owned, Tags};
use crate::cloud::{Call, FloatingIp, OpenStack, RECHECK, Reader};

/// The project's floating IP with this address.
pub(crate) async fn by_address(
    cloud: &Reader,
    address: &str,
) -> Result<Option<Arc<FloatingIp>>, Failure> {
    Ok(cloud.matching::<FloatingIp>(&[address]).await?.into_iter().find(|it| it.address == address))
}

fn allocate(
    network: Option<&str>,
    subject: &str,
    mut fields: serde_json::Value,
) -> Result<Move, Failure> {
    fields["floating_network_id"] = network.map(Into::into).ok_or_else(|| {
        let message = "a floating IP is needed, but the cloud has no external network";
        Failure::permanent("DependencyFailed", message).again_in(RECHECK)
    })?;
    Ok(Move::Send(Call::create::<FloatingIp>(subject, fields)))
}

/// An address that we allocate, and release.
pub(crate) struct Allocated<'a> {
    /// Its name is the address, if that is known.
    pub claim: Claim,
    /// What our predecessor writes on the addresses that it allocates. One that the user gave
    /// as the endpoint's host lacks it.
    pub predecessors_description: &'a str,
    /// The port that an unmarked address is known by when its address is not.
    pub port: Option<String>,
    /// An address that the spec names is the user's from then on, whoever allocated it.
    pub named: Option<&'a str>,
    /// Whether clients know the address, so that another would be no use.
    pub published: bool,
    pub external_network: Option<String>,
    pub purpose: &'static str,
    pub tags: &'a Tags,
}

impl Resource<OpenStack> for Allocated<'_> {
    type Found = Owned<FloatingIp>;

    async fn observe(&self, cloud: &Reader) -> Result<Option<Self::Found>, Failure> {
        let mut found = self.claim.find_proven(cloud).await?;
        if found.is_none() {
            let clues: Vec<_> =
                self.port.as_deref().into_iter().chain([&*self.claim.name]).collect();
            let mut unmarked = cloud.matching::<FloatingIp>(&clues).await?;
            unmarked.retain(|it| it.description == self.predecessors_description);
            found = self.claim.adopt(unmarked)?;
        }
        Ok(found.filter(|it: &Self::Found| Some(&*it.address) != self.named))
    }

    fn converge(&self, found: Option<&Self::Found>) -> Result<Move, Failure> {
        match found {
            Some(address) => Ok(address.tidy(self.tags)),
            None if self.published => {
                let message = format!(
                    "floating IP {} no longer exists; only allocating that same address again restores the endpoint",
                    self.claim.name
                );
                // Only a recorded id can be asked for, and so proven lost.
                Err(match self.claim.recorded {
                    Some(_) => Failure::lost("FloatingIPDeleted", message),
                    None => Failure::permanent("FloatingIPDeleted", message),
                })
            }
            None => allocate(
                self.external_network.as_deref(),
                self.purpose,
                json!({"description": self.claim.mark}),
            ),
        }
    }

    fn remove(&self, address: &Self::Found) -> Move {
        address.delete()
    }
}

/// An address that the spec names. If the project lacks it, it is asked for, which most clouds
/// allow only to administrators. Either way it is never released.
pub(crate) struct Named<'a> {
    pub address: &'a str,
    pub external_network: Option<String>,
}

impl Resource<OpenStack> for Named<'_> {
    type Found = Owned<FloatingIp>;

    async fn observe(&self, cloud: &Reader) -> Result<Option<Self::Found>, Failure> {
        Ok(cloud.look_for::<FloatingIp>(self.address).await?.into_iter().next().map(Owned::from))
    }

    fn converge(&self, found: Option<&Self::Found>) -> Result<Move, Failure> {
        if found.is_some() {
            return Ok(Move::Settled);
        }
        let subject = format!("{}, which the project did not have", self.address);
        allocate(
            self.external_network.as_deref(),
            &subject,
            json!({"floating_ip_address": self.address}),
        )
    }

    fn remove(&self, _: &Self::Found) -> Move {
        Move::Settled
    }
}

pub(super) fn attach(address: &FloatingIp, port: Option<&str>) -> Move {
    let how = port.map_or("to detach it".into(), |port| format!("to attach it to port {port}"));
    let subject = format!("floating IP {} {how}", address.address);
    let why = port.map_or("its port is to give it up", |_| "it is not on the port that it is for");
    Move::Send(Call::update(address, json!({ "port_id": port })).about(subject).because(why))
}

/// An address on the one port that it is for. Deleting either ends the attachment.
pub(crate) struct Attachment<P> {
    pub address: Handle<Owned<FloatingIp>>,
    /// Yields the port's id once the parents are done.
    pub port: P,
}

impl<P: Fn() -> Result<String, Failure> + Send + Sync> Resource<OpenStack> for Attachment<P> {
    /// Whichever address the port has.
    type Found = Arc<FloatingIp>;

    async fn observe(&self, cloud: &Reader) -> Result<Option<Self::Found>, Failure> {
        let (Some(wanted), Ok(port)) = (self.address.found(), (self.port)()) else {
            return Ok(None);
        };
        let mut on_port = cloud.matching::<FloatingIp>(&[&port]).await?;
        on_port.sort_by_key(|it| it.id != wanted.id);
        Ok(on_port.into_iter().next())
    }

    fn converge(&self, found: Option<&Self::Found>) -> Result<Move, Failure> {
        let (wanted, port) = (self.address.require()?, (self.port)()?);
        match (found, wanted.port_id.as_ref().filter(|holder| **holder != port)) {
            (Some(attached), _) if attached.id == wanted.id => Ok(Move::Settled),
            (_, Some(holder)) => {
                let message =
                    format!("floating IP {} is attached to another port, {holder}", wanted.address);
                Err(Failure::permanent("FloatingIPError", message).again_in(RECHECK))
            }
            (Some(previous), None) => Ok(attach(previous, None)),
            (None, None) => Ok(attach(&wanted, Some(&port))),
        }
    }

    fn remove(&self, _: &Self::Found) -> Move {
        Move::Settled
    }
}

/// A control plane machine's turn at the API address, which whoever finds it free takes.
pub(crate) struct Turn<'a> {
    pub address: &'a str,
    pub port: &'a str,
}

impl Resource<OpenStack> for Turn<'_> {
    type Found = Arc<FloatingIp>;

    async fn observe(&self, cloud: &Reader) -> Result<Option<Self::Found>, Failure> {
        by_address(cloud, self.address).await
    }

    fn converge(&self, found: Option<&Self::Found>) -> Result<Move, Failure> {
        let free = found.filter(|address| address.port_id.is_none());
        Ok(free.map_or(Move::Settled, |address| attach(address, Some(self.port))))
    }

    fn remove(&self, address: &Self::Found) -> Move {
        if address.port_id.as_deref() == Some(self.port) {
            attach(address, None)
        } else {
            Move::Settled
        }
    }
}

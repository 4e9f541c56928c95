//! The API server's load balancer, and Octavia's rule of one change at a time.

use std::sync::Arc;

use plimsoll_core::graph::{Handle, Resource};
use plimsoll_core::{Failure, Impact, Wait};
use serde_json::json;

use super::lookup::{Lookup, Reference};
use super::{Claim, Move, Owned, Tags};
use crate::client::Service;
use crate::cloud::{
    BalancerFlavor, Call, FloatingIp, Item, LoadBalancer, OpenStack, Provisioned, RECHECK, Reader,
    Scope, Subnet, Tagged,
};

/// The wait or failure of an item that is not ACTIVE. An update interrupts nothing.
pub(super) fn unready<T: Provisioned>(item: &T) -> Option<Result<Move, Failure>> {
    let message = format!("{} {} is {}", T::COLLECTION.noun, item.name(), item.state());
    match item.state() {
        "ACTIVE" | "PENDING_UPDATE" => None,
        _ if item.is_changing() => {
            Some(Ok(Move::Wait(Wait::polled("LoadBalancerNotReady", message))))
        }
        _ => Some(Err(Failure::permanent("LoadBalancerError", message).again_in(RECHECK))),
    }
}

/// Octavia takes one change at a time for a load balancer and all below it.
pub(super) fn when_free(
    balancer: &LoadBalancer,
    impact: Impact,
    call: Call,
) -> Result<Move, Failure> {
    if let Some(unready) = unready(balancer) {
        return unready;
    }
    Ok(match balancer.busy() {
        None => Move::Send(call.disturbs::<LoadBalancer>()),
        Some(state) => {
            let message = format!("load balancer {} is {state}", balancer.name);
            Move::Wait(Wait::polled("LoadBalancerNotReady", message).with_impact(impact))
        }
    })
}

/// The upkeep of an item that exists.
pub(super) fn maintain<T: Provisioned + Tagged>(
    balancer: &LoadBalancer,
    (scope, item): (&Scope, &T),
    tags: &Tags,
) -> Result<Move, Failure> {
    unready(item).unwrap_or_else(|| match tags.correct(item.tags()) {
        Some(tags) => when_free(balancer, Impact::Serving, Call::update_tags(scope, item, tags)),
        None => Ok(Move::Settled),
    })
}

pub(crate) struct Balancer<'a> {
    pub claim: &'a Claim,
    pub subnet: Handle<Arc<Subnet>>,
    pub address: Option<&'a str>,
    pub zone: Option<&'a str>,
    pub provider: Option<&'a str>,
    pub flavor: Handle<Option<Arc<BalancerFlavor>>>,
    pub tags: &'a Tags,
    pub deleting: bool,
}

impl Resource<OpenStack> for Balancer<'_> {
    type Found = Owned<LoadBalancer>;

    async fn observe(&self, cloud: &Reader) -> Result<Option<Self::Found>, Failure> {
        let never_made = self.deleting && self.claim.recorded.is_none();
        if never_made && !cloud.offers(Service::LoadBalancer).await? {
            return Ok(None);
        }
        self.claim.find(cloud).await
    }

    fn converge(&self, found: Option<&Self::Found>) -> Result<Move, Failure> {
        let Some(balancer) = found else {
            let fields = json!({
                "name": self.claim.name,
                "description": self.claim.mark,
                "vip_subnet_id": self.subnet.require()?.id,
                "vip_address": self.address,
                "availability_zone": self.zone,
                "provider": self.provider,
                "flavor_id": self.flavor.found().flatten().map(|flavor| flavor.id.clone()),
                "tags": self.tags.if_any(),
            });
            let call = Call::create::<LoadBalancer>(&self.claim.name, fields);
            // One that was deleted outside has let go of its floating IP.
            return Ok(Move::Send(if self.claim.recorded.is_some() {
                call.disturbs::<FloatingIp>()
            } else {
                call
            }));
        };
        match balancer.delete_duplicate() {
            Some(call) => Ok(Move::Send(call)),
            None => maintain(balancer, (&Scope::Project, &*balancer.item), self.tags),
        }
    }

    fn remove(&self, balancer: &Self::Found) -> Move {
        balancer.delete()
    }
}

/// The flavor of a load balancer that has yet to be made.
pub(crate) struct NewFlavor<'a> {
    pub balancer: &'a Claim,
    pub name: &'a str,
}

impl Lookup for NewFlavor<'_> {
    type Found = Option<Arc<BalancerFlavor>>;

    async fn find(&self, cloud: &Reader) -> Result<Self::Found, Failure> {
        if self.balancer.find::<LoadBalancer>(cloud).await?.is_some() {
            return Ok(None);
        }
        let field = "spec.apiServer.managedLoadBalancer.flavor";
        let reference = Reference::of(field, None, Some(vec![("name", self.name.into())]));
        let disabled =
            |it: &BalancerFlavor| (!it.enabled).then(|| format!("{:?} is disabled", it.name));
        let pick = |mut flavors: Vec<Arc<BalancerFlavor>>| {
            flavors.retain(|flavor| flavor.name == self.name);
            reference.only(&flavors, disabled)
        };
        cloud.look_up(&Scope::everything(), pick).await.map(Some)
    }
}

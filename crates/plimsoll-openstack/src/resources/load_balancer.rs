//! The API server's load balancer, with its listener, pool and health monitor.

use std::sync::Arc;

use plimsoll_core::graph::{Handle, Resource};
use plimsoll_core::{Failure, Impact, Wait};
use serde_json::json;

use super::{Claim, Move, Owned, Tags};
use crate::client::Service;
use crate::cloud::{
    Call, FloatingIp, Item, Listener, LoadBalancer, Monitor, OpenStack, Pool, Provisioned, RECHECK,
    Reader, Scope, Subnet, Tagged,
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

/// The listener and pool of one of our load balancer's ports. Their place there shows them to be
/// ours, whatever they are called by now.
pub(super) async fn serving(
    cloud: &Reader,
    balancer: &LoadBalancer,
    port: u16,
) -> Result<(Option<Arc<Listener>>, Option<Arc<Pool>>), Failure> {
    let listeners = cloud.matching::<Listener>(&[&balancer.id]).await?;
    let listener =
        listeners.into_iter().find(|it| it.protocol_port == port && it.protocol != "UDP");
    let pools = cloud.matching::<Pool>(&[&balancer.id]).await?;
    let is_behind = |pool: &&Arc<Pool>| {
        pool.listeners.iter().any(|it| Some(&it.id) == listener.as_ref().map(|it| &it.id))
    };
    // A pool outlives its listener, and is then known only by its name.
    let is_named = |pool: &&Arc<Pool>| pool.name.ends_with(&format!("-kubeapi-{port}"));
    let pool = pools.iter().find(is_behind).or_else(|| pools.iter().find(is_named)).cloned();
    Ok((listener, pool))
}

/// The listener, pool and health monitor of one port. They go with the load balancer.
pub(crate) struct Frontend<'a> {
    pub balancer: Handle<Owned<LoadBalancer>>,
    pub port: u16,
    pub tags: &'a Tags,
}

#[derive(Clone)]
pub(crate) struct Pieces {
    /// As it is now: each write below it makes it busy.
    balancer: Arc<LoadBalancer>,
    listener: Option<Arc<Listener>>,
    pool: Option<Arc<Pool>>,
    monitor: Option<Arc<Monitor>>,
    /// Its provider has no health monitors.
    pub unmonitored: bool,
}

fn monitors_of(balancer: &LoadBalancer) -> String {
    format!("health monitors of {}", balancer.provider)
}

impl Resource<OpenStack> for Frontend<'_> {
    type Found = Pieces;

    async fn observe(&self, cloud: &Reader) -> Result<Option<Pieces>, Failure> {
        let Some(parent) = self.balancer.found() else { return Ok(None) };
        let Some(balancer) = cloud.by_id::<LoadBalancer>(&parent.id).await? else {
            return Ok(None);
        };
        let (listener, pool) = serving(cloud, &balancer, self.port).await?;
        let monitor = match &pool {
            Some(pool) => cloud.matching(&[&pool.id]).await?.into_iter().next(),
            None => None,
        };
        let unmonitored = monitor.is_none() && cloud.lacks(&monitors_of(&balancer));
        Ok(Some(Pieces { balancer, listener, pool, monitor, unmonitored }))
    }

    fn converge(&self, found: Option<&Pieces>) -> Result<Move, Failure> {
        let Pieces { balancer, listener, pool, monitor, unmonitored } = found
            .ok_or_else(|| Failure::transient("CloudBusy", "the load balancer has just gone"))?;
        let (name, tags) = (format!("{}-{}", balancer.name, self.port), self.tags.if_any());
        let create = |call: Call| when_free(balancer, Impact::Broken, call.vital());
        let Some(listener) = listener else {
            let fields = json!({
                "name": name,
                "loadbalancer_id": balancer.id,
                "protocol": "TCP",
                "protocol_port": self.port,
                "default_pool_id": pool.as_ref().map(|pool| &pool.id),
                "tags": tags,
            });
            return create(Call::create::<Listener>(&name, fields));
        };
        let Some(pool) = pool else {
            let fields = json!({
                "name": name,
                "listener_id": listener.id,
                "protocol": "TCP",
                "lb_algorithm": if balancer.provider == "ovn" { "SOURCE_IP_PORT" } else { "ROUND_ROBIN" },
                "tags": tags,
            });
            return create(Call::create::<Pool>(&name, fields));
        };
        if monitor.is_none() && !unmonitored {
            let fields = json!({
                "name": name,
                "pool_id": pool.id,
                "type": "TCP",
                "delay": 10,
                "timeout": 5,
                "max_retries": 5,
                "max_retries_down": 3,
            });
            let call = Call::create::<Monitor>(&name, fields).if_implemented(monitors_of(balancer));
            return when_free(balancer, Impact::Serving, call);
        }
        let scope = &Scope::Project;
        let moves = [
            maintain(balancer, (scope, &**listener), self.tags)?,
            maintain(balancer, (scope, &**pool), self.tags)?,
            monitor.as_deref().and_then(unready).unwrap_or(Ok(Move::Settled))?,
        ];
        Ok(moves.into_iter().find(|next| *next != Move::Settled).unwrap_or(Move::Settled))
    }

    fn remove(&self, _: &Pieces) -> Move {
        Move::Settled
    }
}

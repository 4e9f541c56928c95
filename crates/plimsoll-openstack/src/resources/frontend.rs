//! What the API's load balancer has for each port: a listener, a pool and a health monitor.

use std::sync::Arc;

use ipnet::IpNet;
use plimsoll_core::graph::Resource;
use plimsoll_core::{Failure, Impact, Wait};
use serde_json::{Value, json};

use super::load_balancer::{maintain, unready, when_free};
use super::{Move, Tags};
use crate::api;
use crate::client::reason;
use crate::cloud::{
    Call, Listener, LoadBalancer, Monitor, OpenStack, Pool, Provisioned, Reader, Scope,
};
use crate::text::{range, sorted};

/// The port in the name that we and our predecessor give a listener or pool.
fn named_port(name: &str) -> Option<u16> {
    name.rsplit_once("-kubeapi-")?.1.parse().ok()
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
    let is_named = |pool: &&Arc<Pool>| named_port(&pool.name) == Some(port);
    let pool = pools.iter().find(is_behind).or_else(|| pools.iter().find(is_named)).cloned();
    Ok((listener, pool))
}

/// Who may connect.
pub(crate) struct Sources {
    /// Empty for anyone.
    pub ranges: Vec<IpNet>,
    /// Whether some have yet to be found out, so that a listener which has more may be right.
    pub incomplete: bool,
}

impl Sources {
    pub(crate) fn texts(&self) -> Vec<String> {
        sorted(&self.ranges.iter().map(IpNet::to_string).collect::<Vec<_>>())
    }

    fn are_those_of(&self, listener: &Listener) -> bool {
        let present = listener.allowed_cidrs.iter().filter_map(|it| range(it)).collect();
        let (present, wanted) = (IpNet::aggregate(&present), IpNet::aggregate(&self.ranges));
        let is_let_in = |range: &IpNet| present.iter().any(|it| it.contains(range));
        present == wanted || (self.incomplete && wanted.iter().all(is_let_in))
    }
}

pub(crate) struct Frontend<'a> {
    /// The load balancer's id.
    pub balancer: &'a str,
    /// The name that it was given, whatever it is called by now.
    pub balancer_name: &'a str,
    pub port: u16,
    /// What it means for the cluster if the port does not serve.
    pub outage: Impact,
    pub sources: &'a Sources,
    pub checks: Option<&'a api::Monitor>,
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
    /// Its provider cannot keep sources out.
    unguarded: bool,
}

impl Pieces {
    /// The failure of a listener that is open to sources which the spec keeps out.
    pub(crate) fn exposure(&self, sources: &Sources) -> Option<Failure> {
        let open = self.listener.as_ref().is_some_and(|it| !sources.are_those_of(it));
        (open && self.unguarded).then(|| cannot_guard(&self.balancer, "so anyone may connect"))
    }
}

fn cannot_guard(balancer: &LoadBalancer, consequence: &str) -> Failure {
    let message = format!(
        "spec.apiServer.managedLoadBalancer.allowedCIDRs: provider {} does not support it, {consequence}",
        balancer.provider
    );
    Failure::permanent(reason::SERVICE_NOT_OFFERED, message).with_impact(Impact::Serving)
}

fn monitors_of(balancer: &LoadBalancer) -> String {
    format!("health monitors of {}", balancer.provider)
}

fn guards_of(balancer: &LoadBalancer) -> String {
    format!("allowed CIDRs of {}", balancer.provider)
}

impl Resource<OpenStack> for Frontend<'_> {
    type Found = Pieces;

    async fn observe(&self, cloud: &Reader) -> Result<Option<Pieces>, Failure> {
        let Some(balancer) = cloud.by_id::<LoadBalancer>(self.balancer).await? else {
            return Ok(None);
        };
        let (listener, pool) = serving(cloud, &balancer, self.port).await?;
        let monitor = match &pool {
            Some(pool) => cloud.matching(&[&pool.id]).await?.into_iter().next(),
            None => None,
        };
        let unmonitored = monitor.is_none() && cloud.lacks(&monitors_of(&balancer));
        // Older releases of OVN's driver accept the field, and then ignore it.
        let unguarded = !self.sources.ranges.is_empty()
            && (balancer.provider == "ovn" || cloud.lacks(&guards_of(&balancer)));
        Ok(Some(Pieces { balancer, listener, pool, monitor, unmonitored, unguarded }))
    }

    fn converge(&self, found: Option<&Pieces>) -> Result<Move, Failure> {
        let pieces = found
            .ok_or_else(|| Failure::transient("CloudBusy", "the load balancer has just gone"))?;
        match self.next_move(pieces) {
            Ok(Move::Wait(wait)) => {
                let impact = wait.why().impact().min(self.outage);
                Ok(Move::Wait(wait.with_impact(impact).at_stage(self.port)))
            }
            Err(failure) => Err(failure.with_impact(self.outage)),
            next => next,
        }
    }

    /// They go with the load balancer.
    fn remove(&self, _: &Pieces) -> Move {
        Move::Settled
    }
}

impl Frontend<'_> {
    fn next_move(&self, pieces: &Pieces) -> Result<Move, Failure> {
        let Pieces { balancer, listener, pool, monitor, unmonitored, unguarded } = pieces;
        let (name, tags) = (format!("{}-{}", self.balancer_name, self.port), self.tags.if_any());
        let create = |call: Call| {
            let call = if self.outage == Impact::Broken { call.vital() } else { call };
            when_free(balancer, self.outage, call)
        };
        let sources = self.sources.texts();
        let guarding = |call: Call| match sources.is_empty() {
            true => call,
            false => call.if_implemented(guards_of(balancer)),
        };
        let Some(listener) = listener else {
            if *unguarded {
                return Err(cannot_guard(balancer, &format!("so port {} stays closed", self.port)));
            }
            let fields = json!({
                "name": name,
                "loadbalancer_id": balancer.id,
                "protocol": "TCP",
                "protocol_port": self.port,
                "default_pool_id": pool.as_ref().map(|pool| &pool.id),
                "allowed_cidrs": Some(&sources).filter(|it| !it.is_empty()),
                "tags": tags,
            });
            return create(guarding(Call::create::<Listener>(&name, fields)));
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
        if !unguarded && !self.sources.are_those_of(listener) {
            let call = Call::update(&**listener, json!({ "allowed_cidrs": sources }));
            return amend(balancer, &**listener, guarding(call));
        }
        let mut settings = self.settings();
        match monitor {
            None if *unmonitored => {}
            None => {
                (settings["name"], settings["pool_id"]) = (json!(name), json!(pool.id));
                settings["type"] = json!("TCP");
                let call = Call::create::<Monitor>(&name, settings);
                return when_free(
                    balancer,
                    Impact::Serving,
                    call.if_implemented(monitors_of(balancer)),
                );
            }
            Some(it)
                if checks([it.delay, it.timeout, it.max_retries, it.max_retries_down])
                    != settings =>
            {
                return amend(balancer, &**it, Call::update(&**it, settings));
            }
            Some(_) => {}
        }
        let scope = &Scope::Project;
        let moves = [
            maintain(balancer, (scope, &**listener), self.tags)?,
            maintain(balancer, (scope, &**pool), self.tags)?,
            monitor.as_deref().and_then(unready).unwrap_or(Ok(Move::Settled))?,
        ];
        Ok(moves.into_iter().find(|next| *next != Move::Settled).unwrap_or(Move::Settled))
    }

    /// Zero stands for a setting's default.
    fn settings(&self) -> Value {
        let api::Monitor { delay, timeout, max_retries, max_retries_down } =
            self.checks.cloned().unwrap_or_default();
        let given = [(delay, 10), (timeout, 5), (max_retries, 5), (max_retries_down, 3)];
        checks(given.map(|(value, default)| value.filter(|it| *it != 0).unwrap_or(default)))
    }
}

fn checks([delay, timeout, up, down]: [i32; 4]) -> Value {
    json!({"delay": delay, "timeout": timeout, "max_retries": up, "max_retries_down": down})
}

/// A change shows only once Octavia has applied it, and must not be sent again meanwhile.
fn amend<T: Provisioned>(balancer: &LoadBalancer, item: &T, call: Call) -> Result<Move, Failure> {
    match item.busy() {
        Some(_) => Ok(wait_for(item)),
        None => when_free(balancer, Impact::Serving, call),
    }
}

fn wait_for<T: Provisioned>(item: &T) -> Move {
    let message = format!("{} {} is {}", T::COLLECTION.noun, item.name(), item.state());
    Move::Wait(Wait::polled("LoadBalancerNotReady", message).with_impact(Impact::Serving))
}

/// The listeners and pools of ports that have left the spec. Only those with our names are ours:
/// a Service may share the load balancer. A pool takes its members and its monitor along.
pub(crate) struct Dropped<'a> {
    /// The load balancer's id.
    pub balancer: &'a str,
    pub wanted: &'a [u16],
}

impl Resource<OpenStack> for Dropped<'_> {
    type Found = (Arc<LoadBalancer>, Option<Arc<Listener>>, Option<Arc<Pool>>);

    async fn observe(&self, cloud: &Reader) -> Result<Option<Self::Found>, Failure> {
        let is_dropped = |name: &str| named_port(name).is_some_and(|it| !self.wanted.contains(&it));
        let listeners = cloud.matching::<Listener>(&[self.balancer]).await?;
        let listener = listeners
            .into_iter()
            .find(|it| is_dropped(&it.name) && !self.wanted.contains(&it.protocol_port));
        let pools = cloud.matching::<Pool>(&[self.balancer]).await?;
        let pool = pools.into_iter().find(|it| is_dropped(&it.name));
        if listener.is_none() && pool.is_none() {
            return Ok(None);
        }
        Ok(cloud.by_id(self.balancer).await?.map(|balancer| (balancer, listener, pool)))
    }

    fn converge(&self, _: Option<&Self::Found>) -> Result<Move, Failure> {
        Ok(Move::Settled)
    }

    fn remove(&self, (balancer, listener, pool): &Self::Found) -> Move {
        let next = match (listener, pool) {
            (Some(listener), _) => amend(balancer, &**listener, Call::delete(&**listener)),
            (None, Some(pool)) => {
                amend(balancer, &**pool, Call::delete(&**pool).disturbs::<Monitor>())
            }
            (None, None) => Ok(Move::Settled),
        };
        next.unwrap_or_else(|_| wait_for(&**balancer))
    }
}

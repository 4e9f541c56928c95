//! A control plane machine's place in the API server's pool.

use std::sync::Arc;

use plimsoll_core::graph::Resource;
use plimsoll_core::{Failure, Impact, Wait};
use serde_json::json;

use super::frontend::serving;
use super::load_balancer::{maintain, when_free};
use super::{Move, Tags};
use crate::cloud::{Call, Item, LoadBalancer, Member, OpenStack, Pool, Reader, Scope};

/// The pool that serves a port of a load balancer.
pub(crate) struct Backend {
    balancer: Arc<LoadBalancer>,
    pool: Arc<Pool>,
    port: u16,
}

impl Backend {
    pub(crate) async fn find(
        cloud: &Reader,
        balancer: &str,
        port: u16,
    ) -> Result<Option<Self>, Failure> {
        let Some(balancer) = cloud.by_id::<LoadBalancer>(balancer).await? else { return Ok(None) };
        let (_, pool) = serving(cloud, &balancer, port).await?;
        Ok(pool.map(|pool| Self { balancer, pool, port }))
    }

    pub(crate) fn network(&self) -> &str {
        &self.balancer.vip_network_id
    }
}

/// Being in our pool under our machine's name is what shows a member to be ours.
pub(crate) struct Membership<'a> {
    pub backend: Backend,
    /// The name that the load balancer was given, whatever it is called by now.
    pub balancer_name: String,
    pub machine: &'a str,
    pub address: &'a str,
    /// Needed only when the load balancer is on another network.
    pub subnet: Option<&'a str>,
    pub tags: &'a Tags,
}

impl Membership<'_> {
    fn scope(&self) -> Scope {
        Scope::Pool(self.backend.pool.id.clone())
    }

    fn name(&self) -> String {
        format!("{}-{}-{}", self.balancer_name, self.backend.port, self.machine)
    }

    fn leave(&self, member: &Member) -> Result<Move, Failure> {
        if let Some(state) = member.busy() {
            let message = format!("pool member {} is {state}", member.name);
            return Ok(Move::Wait(Wait::polled("LoadBalancerNotReady", message)));
        }
        when_free(&self.backend.balancer, Impact::Broken, Call::delete_in(&self.scope(), member))
    }
}

impl Resource<OpenStack> for Membership<'_> {
    type Found = Arc<Member>;

    async fn observe(&self, cloud: &Reader) -> Result<Option<Self::Found>, Failure> {
        let name = self.name();
        Ok(cloud.all::<Member>(&self.scope()).await?.into_iter().find(|member| member.name == name))
    }

    fn converge(&self, found: Option<&Self::Found>) -> Result<Move, Failure> {
        let (Backend { balancer, port, .. }, name) = (&self.backend, self.name());
        match found {
            // A member's address cannot be changed.
            Some(member) if member.address != self.address => self.leave(member),
            Some(member) => maintain(balancer, (&self.scope(), &**member), self.tags),
            None => {
                let fields = json!({
                    "name": name,
                    "address": self.address,
                    "protocol_port": port,
                    "subnet_id": self.subnet,
                    "tags": self.tags.if_any(),
                });
                when_free(
                    balancer,
                    Impact::Broken,
                    Call::create_in::<Member>(&self.scope(), &name, fields),
                )
            }
        }
    }

    fn remove(&self, member: &Self::Found) -> Move {
        self.leave(member).unwrap_or_else(|failure| {
            let message =
                format!("{}, so the machine cannot leave its pool", failure.why().message());
            Move::Wait(Wait::polled("LoadBalancerError", message))
        })
    }
}

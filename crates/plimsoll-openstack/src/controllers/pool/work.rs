//! One pass over a pool: takes back what was released, then serves the claims that wait.

use std::collections::HashMap;
use std::sync::Arc;

use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use plimsoll_core::graph::Want;
use plimsoll_core::{Failure, Impact, Wait};
use plimsoll_kube::cluster_api::CLUSTER_NAME_LABEL;
use plimsoll_kube::{Context, Key, Stopped};
use serde_json::json;
use tokio::time::Instant;

use super::ledger::{Ledger, with_cluster};
use super::{ADDRESS_FINALIZER, Pools};
use crate::api::{ExternalNetworkStatus, FloatingIpPool, ReclaimPolicy};
use crate::cloud::{FloatingIp, OpenStack, RECHECK, Scope};
use crate::controllers::Shared;
use crate::controllers::ipam::{self, Address, AddressSpec, Claim, Name, PoolName};
use crate::controllers::parts::POOL;
use crate::resources::lookup::{ExternalNetwork, Lookup};
use crate::resources::pool::{Spare, Stock, Stocked};
use crate::resources::{Graph, Tags};
use crate::text::{some_of, sorted};

pub(super) struct Work<'a> {
    pub shared: &'a Shared,
    pub cloud: &'a OpenStack,
    pub pool: &'a FloatingIpPool,
    pub stock: Stock,
    pub ledger: Ledger,
    pub tags: Tags,
}

type Cx = Context<Pools>;

impl Work<'_> {
    pub(super) async fn run(mut self, cx: &mut Cx) -> Result<(), Stopped> {
        for address in self.ledger.released.clone() {
            match self.take_back(cx, &address).await {
                Ok(true) => self.ledger.released.retain(|it| *it != address),
                Ok(false) => {}
                Err(failure) => cx.pass.report(POOL, failure.with_impact(Impact::Serving)),
            }
        }
        if !cx.is_deleting() {
            let served = self.serve(cx).await;
            cx.pass.report(POOL, served);
        } else if !self.ledger.held.is_empty() {
            let names = some_of(self.ledger.held.iter().map(|it| it.name_any()));
            let message = format!("waiting for the IPAddressClaims {names} to go");
            cx.pass.report(POOL, Wait::watched("WaitingForClaims", message));
        }
        let tidied = self.tidy(cx).await;
        cx.require(POOL, tidied)?;
        let recorded = self.record(cx).await;
        cx.require(POOL, recorded)
    }

    /// Whether the IPAddress is gone now.
    async fn take_back(&self, cx: &mut Cx, address: &Arc<Address>) -> Result<bool, Failure> {
        let stocked = self.stock.find(&self.cloud.reader).await?;
        let deletes = self.pool.spec.reclaim_policy == ReclaimPolicy::Delete;
        if let Some(it) = stocked.iter().find(|it| deletes && it.address == address.spec.address) {
            let mut graph = Graph::default();
            let node = graph.add(POOL, Want::Absent, &[], Stocked { id: &it.id, tags: &self.tags });
            graph.run(self.cloud, &mut cx.pass).await;
            if !matches!(node.seen(), Some(None)) {
                return Ok(false);
            }
        }
        let addresses = self.shared.addresses.filled().await?;
        ipam::remove(addresses, Arc::clone(address), ADDRESS_FINALIZER).await.map(|()| true)
    }

    async fn serve(&mut self, cx: &mut Cx) -> Result<(), Failure> {
        let recorded = cx.status.network.as_ref().map(|it| it.id.as_str());
        let (field, param) = ("spec.floatingIPNetwork", self.pool.spec.network.as_ref());
        let found = ExternalNetwork { field, param, recorded }.find(&self.cloud.reader).await?;
        let network = found.ok_or_else(|| {
            Failure::permanent("DependencyFailed", "the cloud has no external network")
                .again_in(RECHECK)
        })?;
        let (id, name, tags) = (network.id.clone(), network.name.clone(), sorted(&network.tags));
        cx.status.network = Some(ExternalNetworkStatus { id, name, tags });
        cx.pass.provisioned = true;
        if !self.ledger.skipped.is_empty() {
            let names = some_of(self.ledger.skipped.clone());
            cx.pass.note(POOL, format!("these claims are left alone: {names}"));
        }

        let (claims, addresses) =
            (self.shared.claims.filled().await?, self.shared.addresses.filled().await?);
        let mut waiting = Vec::new();
        // An IPAddress whose creation went unanswered must be known before any is handed out.
        for claim in self.ledger.waiting.clone() {
            if self.ledger.address_of(&claim).is_none()
                && let Some(address) = addresses.fetch(&Key::of(claim.meta())).await?
                && !self.accept(cx, address)
            {
                continue;
            }
            waiting.push(claim);
        }
        if waiting.iter().any(|claim| self.ledger.address_of(claim).is_none()) {
            // Nor may one be handed out that somebody has put to use since the last read.
            self.cloud.reader.poll::<FloatingIp>(&Scope::Project).await?;
        }
        let mut refused = Vec::new();
        for claim in waiting {
            if self.ledger.address_of(&claim).is_none() {
                let taken = self.ledger.taken();
                let address = match self.available(&taken).await?.into_iter().next() {
                    Some(address) => address,
                    None if self.is_full() => {
                        refused.push(claim.name_any());
                        continue;
                    }
                    None => match self.allocate(cx, &network.id, &taken).await {
                        Some(allocated) => allocated.address.clone(),
                        None => break,
                    },
                };
                let created = addresses.create(&self.new_address(&claim, address)).await;
                if !self.accept(cx, created.map_err(|it| it.context("cannot create an IPAddress"))?)
                {
                    continue;
                }
            }
            let named =
                claims.patch_status(&claim, json!({"addressRef": {"name": claim.name_any()}}));
            named.await.map_err(|it| {
                it.context(format!("cannot update IPAddressClaim {}", claim.name_any()))
            })?;
        }
        if refused.is_empty() {
            return Ok(());
        }
        let message =
            format!("spec.maxIPs is reached, so there is no address for {}", some_of(refused));
        Err(Failure::permanent("MaxIPsReached", message).with_impact(Impact::Serving))
    }

    /// Enters the IPAddress that has a claim's name, unless it cannot be that claim's.
    fn accept(&mut self, cx: &mut Cx, address: Arc<Address>) -> bool {
        let pool = &address.spec.pool_ref;
        if !pool.is_ours() || pool.name != self.pool.name_any() {
            let message = format!("IPAddress {} exists, and is another pool's", address.name_any());
            cx.pass
                .report(POOL, Failure::permanent("NotOurs", message).with_impact(Impact::Serving));
        } else if address.meta().deletion_timestamp.is_some() {
            let message = format!("waiting for an earlier IPAddress {} to go", address.name_any());
            cx.pass.report(POOL, Wait::watched("Deleting", message).with_impact(Impact::Serving));
        } else {
            self.ledger.held.push(address);
            return true;
        }
        false
    }

    fn is_full(&self) -> bool {
        let limit = self.pool.spec.max_ips.and_then(|limit| usize::try_from(limit).ok());
        limit.is_some_and(|limit| self.ledger.taken().len() >= limit)
    }

    /// Reports its own failure.
    async fn allocate(
        &self,
        cx: &mut Cx,
        network: &str,
        besides: &[String],
    ) -> Option<Arc<FloatingIp>> {
        let mut graph = Graph::default();
        let spare =
            graph.add(POOL, Want::Present, &[], Spare { stock: &self.stock, besides, network });
        graph.run(self.cloud, &mut cx.pass).await;
        spare.found()
    }

    /// In the order in which they are handed out. One that is on a port is in use, claim or not.
    async fn available(&self, taken: &[String]) -> Result<Vec<String>, Failure> {
        let mut all = Vec::new();
        for address in Tags::unique(self.pool.spec.pre_allocated.clone()) {
            all.extend(self.cloud.reader.look_for::<FloatingIp>(&address).await?);
        }
        all.extend(self.stock.find(&self.cloud.reader).await?);
        let free =
            all.into_iter().filter(|it| it.port_id.is_none() && !taken.contains(&it.address));
        Ok(free.map(|it| it.address.clone()).collect())
    }

    fn new_address(&self, claim: &Claim, address: String) -> Address {
        let owners = [ipam::owner(claim, true), ipam::owner(self.pool, false)];
        let mut labels = with_cluster(claim).labels.unwrap_or_default();
        labels.retain(|label, _| label == CLUSTER_NAME_LABEL);
        Address {
            api_version: Address::api_version(&()).into(),
            kind: Address::kind(&()).into(),
            metadata: ObjectMeta {
                name: claim.meta().name.clone(),
                namespace: claim.namespace(),
                labels: Some(labels),
                owner_references: Some(owners.into_iter().flatten().collect()),
                finalizers: Some(vec![ADDRESS_FINALIZER.into()]),
                ..ObjectMeta::default()
            },
            spec: AddressSpec {
                address,
                prefix: 32,
                claim_ref: Name { name: claim.name_any() },
                pool_ref: PoolName {
                    api_group: claim.spec.pool_ref.api_group.clone(),
                    ..PoolName::ours(&self.pool.name_any())
                },
            },
        }
    }

    /// Tags what we allocated, and deletes what nobody is to have.
    async fn tidy(&self, cx: &mut Cx) -> Result<(), Failure> {
        if cx.is_deleting() && self.ledger.held.is_empty() {
            self.cloud.reader.poll::<FloatingIp>(&Scope::Project).await?;
        }
        let (stocked, taken) = (self.stock.find(&self.cloud.reader).await?, self.ledger.taken());
        let (mut graph, mut strays) = (Graph::default(), HashMap::new());
        let keeps_none = self.pool.spec.reclaim_policy == ReclaimPolicy::Delete
            && self.ledger.skipped.is_empty();
        for it in &stocked {
            let (is_free, is_marked) = (!taken.contains(&it.address), self.stock.is_marked(it));
            let mut unwanted = is_free && cx.is_deleting();
            if let Some(port) = it.port_id.as_ref().filter(|_| unwanted) {
                let message =
                    format!("floating IP {} is still attached to port {port}", it.address);
                cx.pass.report(POOL, Wait::polled("InUse", message));
                continue;
            }
            if is_free && is_marked && keeps_none && it.port_id.is_none() {
                // In a move the pool arrives before its IPAddresses, so a stray is given time.
                // A plan looks beyond that.
                let since = cx.scratch.get(&it.id).copied().unwrap_or_else(Instant::now);
                strays.insert(it.id.clone(), since);
                unwanted |= since.elapsed() >= self.shared.sync_period || cx.recorder.is_some();
            }
            if unwanted || (is_marked && !cx.is_deleting()) {
                let address = Stocked { id: &it.id, tags: &self.tags };
                graph.add(POOL, Want::only_if(!unwanted), &[], address);
            }
        }
        cx.scratch = strays;
        graph.run(self.cloud, &mut cx.pass).await;
        Ok(())
    }

    async fn record(&self, cx: &mut Cx) -> Result<(), Failure> {
        let taken = self.ledger.taken();
        let (available, mut failed) = (self.available(&taken).await?, Vec::new());
        for address in Tags::unique(taken.iter().chain(&self.pool.spec.pre_allocated).cloned()) {
            if self.cloud.reader.look_for::<FloatingIp>(&address).await?.is_empty() {
                failed.push(address);
            }
        }
        failed.sort();
        if !failed.is_empty() && !cx.is_deleting() {
            let message = format!("the project has no floating IP {}", some_of(failed.clone()));
            let failure = Failure::permanent("FloatingIPError", message).again_in(RECHECK);
            cx.pass.report(POOL, failure.with_impact(Impact::Serving));
        }
        (cx.status.claimed, cx.status.available, cx.status.failed) =
            (sorted(&taken), available, failed);
        Ok(())
    }
}

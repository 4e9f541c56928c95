//! Deleting, with a cluster, the load balancers and volumes of its workloads.
//!
//! It runs once the machines are gone, when nothing can make any more.

use std::sync::Arc;

use plimsoll_core::graph::Want;
use plimsoll_core::{Failure, Intent, Outcome, Pass, Wait};
use plimsoll_kube::Context;

use super::{Clusters, Site};
use crate::api::WorkloadCleanup;
use crate::client::Service;
use crate::cloud::{
    FloatingIp, Item, LoadBalancer, Network, OpenStack, Scope, SecurityGroup, Volume,
};
use crate::controllers::parts::WORKLOADS;
use crate::resources::Graph;
use crate::resources::workload::{Leftover, Marks};
use crate::text::some_of;

/// How many are deleted together, and how many obstacles status names.
const BATCH: usize = 10;

pub(super) async fn remove(cx: &mut Context<Clusters>, site: &Site, cloud: &OpenStack) {
    let Some(wanted) = &site.spec().workload_cleanup else { return };
    // Admission refuses it, but may have been turned off.
    if wanted.cluster_name == WorkloadCleanup::DEFAULT_NAME {
        let message = "spec.workloadCleanup.clusterName is the default one, which proves nothing";
        return cx.pass.report(WORKLOADS, Failure::permanent("InvalidSpec", message));
    }
    let mut all = Pass::new(Intent::Delete, 0, false);
    let cleanup = Cleanup { site, cloud, marks: Marks(&wanted.cluster_name) };
    if wanted.load_balancers {
        let outcome = cleanup.balancers(cx, wanted.keep_floating_ips, &mut all).await;
        all.report(WORKLOADS, outcome);
    }
    if wanted.volumes {
        let outcome = cleanup.volumes(&mut all).await;
        all.report(WORKLOADS, outcome);
    }
    let mut outcomes: Vec<_> = all.steps().iter().map(|(_, outcome)| outcome.clone()).collect();
    outcomes.sort_by_key(|it| (!matches!(it, Outcome::Failed(_)), *it == Outcome::Done));
    outcomes.into_iter().take(BATCH).for_each(|outcome| cx.pass.report(WORKLOADS, outcome));
}

struct Cleanup<'a> {
    site: &'a Site,
    cloud: &'a OpenStack,
    marks: Marks<'a>,
}

impl Cleanup<'_> {
    /// A shared read may be from when the workloads still ran.
    async fn list<T: Item>(&self, if_so: bool) -> Result<Vec<Arc<T>>, Failure> {
        if if_so { self.cloud.reader.poll(&Scope::Project).await } else { Ok(Vec::new()) }
    }

    async fn balancers(
        &self,
        cx: &Context<Clusters>,
        keep_addresses: bool,
        pass: &mut Pass,
    ) -> Result<(), Failure> {
        let (reader, marks) = (&self.cloud.reader, self.marks);
        let listed = self.list::<LoadBalancer>(reader.offers(Service::LoadBalancer).await?).await?;
        let mut balancers = Vec::new();
        for balancer in listed.into_iter().filter(|it| marks.made(it)) {
            if marks.shares(&balancer) || self.is_a_namesakes(&balancer).await? {
                let note =
                    format!("load balancer {} stays: another cluster uses it", balancer.name);
                cx.events.warning("LoadBalancerKept", &note);
            } else {
                balancers.push(balancer);
            }
        }
        let any = !balancers.is_empty();
        let addresses = self.list::<FloatingIp>(any && self.site.routed && !keep_addresses).await?;
        let has_groups = any && reader.has_extension("security-group").await?;
        let groups = self.list::<SecurityGroup>(has_groups).await?;
        for batch in balancers.chunks(BATCH) {
            let mut graph = Graph::default();
            for balancer in batch {
                // Only the load balancer leads to the others, so it goes last.
                let last =
                    [graph.add(WORKLOADS, Want::Absent, &[], Leftover::new(&**balancer)).id()];
                for address in addresses.iter().filter(|it| marks.allocated(it, balancer)) {
                    graph.add(WORKLOADS, Want::Absent, &last, Leftover::new(&**address));
                }
                for group in groups.iter().filter(|it| marks.opened(it, balancer)) {
                    graph.add(WORKLOADS, Want::Absent, &last, Leftover::new(&**group));
                }
            }
            graph.run(self.cloud, pass).await;
        }
        Ok(())
    }

    /// Whether it is on the managed network of another cluster, which must then share our name.
    async fn is_a_namesakes(&self, balancer: &LoadBalancer) -> Result<bool, Failure> {
        let (site, id) = (self.site, &balancer.vip_network_id);
        let network = &site.network.network;
        let is_ours = |it: &Network| match (&network.recorded, it.mark()) {
            (Some(recorded), _) => *recorded == it.id,
            (None, Some(mark)) => mark == network.mark,
            (None, None) => it.name == network.name,
        };
        let networks = self.cloud.reader.matching::<Network>(&[id]).await?;
        Ok(networks.iter().any(|it| it.name.starts_with("k8s-clusterapi-cluster-") && !is_ours(it)))
    }

    async fn volumes(&self, pass: &mut Pass) -> Result<(), Failure> {
        let offered = self.cloud.reader.offers(Service::Volume).await?;
        let mut volumes = self.list::<Volume>(offered).await?;
        volumes.retain(|volume| self.marks.provisioned(volume));
        // Our servers are gone. If one of these stays attached, a cluster that lives has our name,
        // and any of the others may be its data too.
        let is_attached = |it: &&Arc<Volume>| {
            ["in-use", "reserved", "attaching", "detaching"].contains(&it.status.as_str())
        };
        if volumes.iter().any(|it| is_attached(&it)) {
            let names =
                volumes.iter().filter(is_attached).map(|it| format!("{} {}", it.name, it.id));
            let message = format!(
                "no volume is deleted while some with the cluster name {:?} are attached: {}",
                self.marks.0,
                some_of(names)
            );
            pass.report(WORKLOADS, Wait::polled("InUse", message));
            return Ok(());
        }
        for batch in volumes.chunks(BATCH) {
            let mut graph = Graph::default();
            for volume in batch {
                graph.add(WORKLOADS, Want::Absent, &[], Leftover::new(&**volume));
            }
            graph.run(self.cloud, pass).await;
        }
        Ok(())
    }
}

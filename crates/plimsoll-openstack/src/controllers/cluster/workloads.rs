//! Deleting, with a cluster, the load balancers and volumes of its workloads.
//!
//! It runs once the machines are gone. Nothing can make any more then, and whatever bears the
//! cluster's name and is still in use shows that another cluster has that name too.

use std::sync::Arc;

use plimsoll_core::graph::Want;
use plimsoll_core::{Failure, Intent, Outcome, Pass, Wait};
use plimsoll_kube::Context;

use super::{Clusters, Site, kept};
use crate::api::WorkloadCleanup;
use crate::client::Service;
use crate::cloud::{
    FloatingIp, Item, LoadBalancer, Member, Network, OpenStack, Pool, Port, RECHECK, Scope,
    SecurityGroup, Volume,
};
use crate::controllers::parts::WORKLOADS;
use crate::resources::Graph;
use crate::resources::workload::{Leftover, Marks};
use crate::text::some_of;

/// How many are deleted together, and how many obstacles status names.
const BATCH: usize = 10;

pub(super) async fn remove(cx: &mut Context<Clusters>, site: &Site, cloud: &OpenStack) {
    let wanted = site.spec().workload_cleanup.as_ref();
    let Some(wanted) = wanted.filter(|it| it.load_balancers || it.volumes) else { return };
    let cleanup = Cleanup { site, cloud, wanted, marks: Marks(&wanted.cluster_name) };
    let mut all = Pass::new(Intent::Delete, 0, false);
    let outcome = cleanup.run(cx, &mut all).await.err().unwrap_or(Outcome::Done);
    all.report(WORKLOADS, outcome);
    let mut outcomes: Vec<_> = all.steps().iter().map(|(_, outcome)| outcome.clone()).collect();
    outcomes.sort_by_key(|it| (!matches!(it, Outcome::Failed(_)), *it == Outcome::Done));
    outcomes.into_iter().take(BATCH).for_each(|outcome| cx.pass.report(WORKLOADS, outcome));
}

struct Cleanup<'a> {
    site: &'a Site,
    cloud: &'a OpenStack,
    wanted: &'a WorkloadCleanup,
    marks: Marks<'a>,
}

impl Cleanup<'_> {
    async fn run(&self, cx: &Context<Clusters>, pass: &mut Pass) -> Result<(), Outcome> {
        let (reader, marks) = (&self.cloud.reader, self.marks);
        // Admission refuses it, but may have been turned off.
        if marks.0 == WorkloadCleanup::DEFAULT_NAME {
            return Err(self.doubt("it is the default one").into());
        }
        let balancers = self.list(reader.offers(Service::LoadBalancer).await?).await?;
        let (shared, balancers): (Vec<_>, Vec<_>) =
            balancers.into_iter().filter(|it| marks.made(it)).partition(|it| marks.shares(it));
        let mut volumes =
            self.list(self.wanted.volumes && reader.offers(Service::Volume).await?).await?;
        volumes.retain(|volume| marks.provisioned(volume));
        self.check_balancers(&balancers).await?;
        self.check_volumes(&volumes)?;

        if self.wanted.load_balancers {
            for balancer in shared {
                let note =
                    format!("load balancer {} stays: another cluster uses it", balancer.name);
                cx.events.warning("LoadBalancerKept", &note);
                let why = "another cluster uses it";
                kept::note::<LoadBalancer>(cx, &balancer.name, Some(&balancer.id), why);
            }
            self.delete_balancers(&balancers, pass).await?;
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

    /// A shared read may be from when the workloads still ran.
    async fn list<T: Item>(&self, needed: bool) -> Result<Vec<Arc<T>>, Failure> {
        if needed { self.cloud.reader.poll(&Scope::Project).await } else { Ok(Vec::new()) }
    }

    fn doubt(&self, evidence: &str) -> Failure {
        let message = format!(
            "spec.workloadCleanup.clusterName: nothing is deleted, as another cluster may be named {:?}: {evidence}",
            self.marks.0
        );
        Failure::permanent("OwnershipInDoubt", message).again_in(RECHECK)
    }

    async fn check_balancers(&self, balancers: &[Arc<LoadBalancer>]) -> Result<(), Failure> {
        let standing = || balancers.iter().filter(|it| it.provisioning_status != "PENDING_DELETE");
        let (reader, any) = (&self.cloud.reader, standing().next().is_some());
        let (pools, mut ports) = (self.list::<Pool>(any).await?, self.list::<Port>(any).await?);
        ports.retain(|port| port.device_owner.starts_with("compute:"));
        for balancer in standing() {
            let about =
                |fact: String| self.doubt(&format!("load balancer {} {fact}", balancer.name));
            let networks = reader.matching::<Network>(&[&balancer.vip_network_id]).await?;
            if let Some(network) = networks.iter().find(|it| self.is_another_clusters(it)) {
                return Err(about(format!("is on network {}", network.name)));
            }
            for pool in pools.iter().filter(|pool| pool.parent() == Some(&balancer.id)) {
                let members = reader.poll::<Member>(&Scope::Pool(pool.id.clone())).await?;
                let is_member =
                    |port: &&Arc<Port>| members.iter().any(|it| leads_to(balancer, it, port));
                if let Some(port) = ports.iter().find(is_member) {
                    return Err(about(format!("leads to server {}", port.device_id)));
                }
            }
        }
        Ok(())
    }

    fn is_another_clusters(&self, network: &Network) -> bool {
        let claim = &self.site.network.network;
        let is_ours = match (&claim.recorded, network.mark()) {
            (Some(recorded), _) => *recorded == network.id,
            (None, Some(mark)) => mark == claim.mark,
            (None, None) => network.name == claim.name,
        };
        network.name.starts_with("k8s-clusterapi-cluster-") && !is_ours
    }

    /// This is a wait, since the volumes of our own servers take a while to come free.
    fn check_volumes(&self, volumes: &[Arc<Volume>]) -> Result<(), Wait> {
        let attached = volumes.iter().filter(|it| {
            ["in-use", "reserved", "attaching", "detaching"].contains(&it.status.as_str())
        });
        let names: Vec<_> = attached.map(|it| format!("{} {}", it.name, it.id)).collect();
        if names.is_empty() {
            return Ok(());
        }
        let message = format!(
            "nothing is deleted while volumes with the cluster name {:?} are attached: {}",
            self.marks.0,
            some_of(names)
        );
        Err(Wait::polled("InUse", message))
    }

    async fn delete_balancers(
        &self,
        balancers: &[Arc<LoadBalancer>],
        pass: &mut Pass,
    ) -> Result<(), Failure> {
        let (any, marks) = (!balancers.is_empty(), self.marks);
        let releases = any && self.site.routed && !self.wanted.keep_floating_ips;
        let addresses = self.list::<FloatingIp>(releases).await?;
        let has_groups = any && self.cloud.reader.has_extension("security-group").await?;
        let groups = self.list::<SecurityGroup>(has_groups).await?;
        for batch in balancers.chunks(BATCH) {
            let mut graph = Graph::default();
            for balancer in batch {
                // Only the load balancer leads to the others, so it goes last.
                let last = graph.add(WORKLOADS, Want::Absent, &[], Leftover::new(&**balancer)).id();
                for address in addresses.iter().filter(|it| marks.allocated(it, balancer)) {
                    graph.add(WORKLOADS, Want::Absent, &[last], Leftover::new(&**address));
                }
                for group in groups.iter().filter(|it| marks.opened(it, balancer)) {
                    graph.add(WORKLOADS, Want::Absent, &[last], Leftover::new(&**group));
                }
            }
            graph.run(self.cloud, pass).await;
        }
        Ok(())
    }
}

/// A member that names no subnet is on its load balancer's network.
fn leads_to(balancer: &LoadBalancer, member: &Member, port: &Port) -> bool {
    let is_near = member.subnet_id.is_empty() && port.network_id == balancer.vip_network_id;
    let mut addresses = port.fixed_ips.iter();
    addresses
        .any(|ip| ip.ip_address == member.address && (is_near || ip.subnet_id == member.subnet_id))
}

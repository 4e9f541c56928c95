//! The life of one OpenStack cluster. Each workload has a new namespace and a new process.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use plimsoll_lab::openstack::{Probe, Service};

use crate::clouds::{OpenStack, PROJECT};
use crate::input::{self, Extra, INFRASTRUCTURE, Pair, Site};
use crate::lap::{Lap, watch};
use crate::objects::Census;
use crate::options::{FURTHER_MACHINES, Workload};
use crate::process::Process;
use crate::report::{Case, Cloud, Contender, Figures, Step};
use crate::stage::Stage;
use crate::{Options, Report};

pub(super) const WORKLOADS: [Workload; 7] = [
    Workload::Cluster,
    Workload::LoadBalancer,
    Workload::Workers,
    Workload::Ready,
    Workload::Restart,
    Workload::Settled,
    Workload::LostServer,
];
const SETTLED_FOR: Duration = Duration::from_mins(10);

struct Lifecycle<'a> {
    stage: &'a Stage<'a>,
    cloud: &'a dyn OpenStack,
    clusters: Census,
    machines: Census,
    /// `None` during the warm-up.
    report: Option<&'a mut Report>,
}

pub(super) async fn run(
    options: &Options,
    contender: Contender,
    cloud: &dyn OpenStack,
    report: &mut Report,
) -> Result<()> {
    let stage = &Stage::set(options, contender, &["--controllers=openstack"]).await?;
    let _core = stage.start_core().await?;
    let census = |kind, is_ready| stage.user.census(INFRASTRUCTURE, kind, is_ready);
    let clusters = census("OpenStackCluster", input::cluster_is_ready).await?;
    let machines = census("OpenStackMachine", input::machine_is_ready).await?;
    let mut life = Lifecycle { stage, cloud, clusters, machines, report: None };
    // Real services are slow at their first requests, which only the first contender would meet.
    if cloud.cloud() == Cloud::Real {
        let site = Site { namespace: "warm-up".into(), name: "demo".into() };
        life.run(Workload::LoadBalancer, &site).await.context("the warm-up")?;
    }
    life.report = Some(report);

    for workload in WORKLOADS.into_iter().filter(|workload| options.chose(*workload)) {
        let site = Site { namespace: format!("{workload:?}").to_lowercase(), name: "demo".into() };
        let measured = life.run(workload, &site).await;
        measured.with_context(|| format!("the workload {}", site.namespace))?;
    }
    Ok(())
}

impl Lifecycle<'_> {
    async fn run(&mut self, workload: Workload, site: &Site) -> Result<()> {
        let (user, options) = (&self.stage.user, self.stage.options);
        let credentials = self.cloud.credentials(PROJECT)?;
        user.create(input::namespace(&site.namespace)).await?;
        user.create_all(input::openstack_secrets(&site.namespace, &credentials)).await?;
        let mut manager = self.stage.start(&[]).await?;
        // Filling its caches is no part of the first step.
        watch(&mut manager, options.quiet).await?;

        let (plain, workers) = (site.openstack_cluster(Extra::Nothing), options.workers.into());
        match workload {
            Workload::Cluster => {
                let figures = self.create(&mut manager, [plain], 0).await?;
                self.record(Step::CreateCluster, figures);
            }
            Workload::LoadBalancer => {
                let cluster = site.openstack_cluster(Extra::LoadBalancer);
                let figures = self.create(&mut manager, [cluster], 0).await?;
                self.record(Step::CreateBalancedCluster, figures);
            }
            Workload::Workers => {
                self.create(&mut manager, [plain], 0).await?;
                let figures = self.create(&mut manager, site.workers(workers), workers).await?;
                self.record(Step::CreateWorkers, figures);
                let figures = self.step(&mut manager, self.delete_machines(site)).await?;
                self.record(Step::DeleteWorkers, figures);
            }
            Workload::Ready => {
                let pairs = [plain].into_iter().chain(site.workers(workers));
                let figures = self.create(&mut manager, pairs, workers).await?;
                self.record(Step::CreateClusterAndWorkers, figures);
            }
            _ => manager = self.in_use(workload, site, manager).await?,
        }
        // The next workload, and the next contender, must find the cloud as this one did.
        manager.during(self.delete_machines(site)).await?;
        user.delete_all_like(&site.openstack_cluster(Extra::Nothing).core).await?;
        manager.during(self.clusters.until_gone()).await
    }

    /// The workloads that begin with a restart beside a cluster, its bastion and its machines.
    async fn in_use(&mut self, work: Workload, site: &Site, mut first: Process) -> Result<Process> {
        let workers = usize::from(self.stage.options.workers) + FURTHER_MACHINES - 1;
        let pairs = [site.openstack_cluster(Extra::Bastion), site.control_plane_machine()];
        let pairs = pairs.into_iter().chain(site.workers(workers));
        let built = self.create(&mut first, pairs, workers + 1).await?;
        drop(first);

        let restart = Lap::begin(self.stage, self.cloud, None)?;
        let mut manager = self.stage.start(&[]).await?;
        manager.during(restart.first_call()).await?;
        let last_call = restart.until_quiet(&mut manager).await?;
        let restarted = restart.end(&manager, Some(last_call))?;
        // Status is ready throughout, so only the calls tell a restart from a stall.
        let has_looked = restarted.calls.by_kind.keys().any(|kind| kind.contains("/servers"));
        ensure!(has_looked, "after the restart it fell silent without looking at a server");

        let mut lap = Lap::begin(self.stage, self.cloud, Some(&manager))?;
        match work {
            Workload::Settled => {
                watch(&mut manager, SETTLED_FOR).await?;
                self.record(Step::Settled, lap.end(&manager, None)?);
            }
            Workload::LostServer => {
                // The worst case is a deletion right after the manager last looked.
                lap.began = last_call;
                self.delete_a_server().await?;
                manager.during(self.machines.until_ready(workers)).await?;
                self.record(Step::LostServer, lap.end(&manager, Some(Instant::now()))?);
            }
            _ => {
                self.record(Step::Build, built);
                self.record(Step::Restart, restarted);
            }
        }
        Ok(manager)
    }

    /// Creates `pairs`, after which there must be a ready cluster with so many ready machines.
    async fn create(
        &self,
        manager: &mut Process,
        pairs: impl IntoIterator<Item = Pair>,
        machines: usize,
    ) -> Result<Figures> {
        let work = async {
            self.stage.user.create_all(pairs.into_iter().flat_map(Pair::into_objects)).await?;
            self.clusters.until_ready(1).await?;
            self.machines.until_ready(machines).await
        };
        self.step(manager, work).await
    }

    async fn delete_machines(&self, site: &Site) -> Result<()> {
        self.stage.user.delete_all_like(&site.control_plane_machine().core).await?;
        self.machines.until_gone().await
    }

    async fn delete_a_server(&self) -> Result<()> {
        let probe = Probe::new(&self.cloud.all_credentials()?, PROJECT, None)?;
        let servers = probe.list(Service::Compute, "/servers?name=worker-0").await?;
        let id = servers.first().and_then(|it| it["id"].as_str()).context("found no server")?;
        probe.delete(Service::Compute, &format!("/servers/{id}")).await?.ok().map(drop)
    }

    async fn step(
        &self,
        manager: &mut Process,
        work: impl Future<Output = Result<()>>,
    ) -> Result<Figures> {
        let lap = Lap::begin(self.stage, self.cloud, Some(manager))?;
        manager.during(work).await?;
        let ready = Instant::now();
        lap.until_quiet(manager).await?;
        lap.end(manager, Some(ready))
    }

    fn record(&mut self, step: Step, figures: Figures) {
        let workers = usize::from(self.stage.options.workers);
        let size = match step {
            Step::CreateCluster | Step::CreateBalancedCluster => 1,
            Step::CreateWorkers | Step::DeleteWorkers | Step::CreateClusterAndWorkers => workers,
            _ => workers + FURTHER_MACHINES,
        };
        let case = Case { step, size, cloud: self.cloud.cloud() };
        if let Some(report) = &mut self.report {
            report.record(case, self.stage.contender, figures);
        }
    }
}

//! Fleets of clusters. Ten share a namespace, and a project or subscription.
//!
//! Cluster API core does not run, as it would be what is measured. Objects are created with their
//! owners, and a Cluster is told when its infrastructure is ready.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::json;

use crate::clouds::{self, OpenStack};
use crate::input::{self, Extra, INFRASTRUCTURE, Pair, Site};
use crate::lap::{Lap, watch};
use crate::objects::{User, several};
use crate::report::{Case, Cloud, Contender, Step};
use crate::stage::Stage;
use crate::tally::Meter;
use crate::{Options, Report};

const CLUSTERS: usize = 500;
const CLUSTERS_PER_TEAM: usize = 10;
const WORKERS_PER_CLUSTER: usize = 9;
/// At the default of 20 calls a second, the limit would be all that is measured.
const RAISED_LIMITS: [&str; 2] = ["--kube-api-qps=500", "--kube-api-burst=1000"];
/// Long enough for every object to be examined twice.
const AFTER_RESTART: Duration = Duration::from_secs(90);

/// One fleet, from its creation until some time after a restart.
pub(super) struct Fleet<'a> {
    pub stage: &'a Stage<'a>,
    pub meter: &'a dyn Meter,
    pub flags: Vec<String>,
    pub steps: [Step; 2],
    pub size: usize,
    pub cloud: Cloud,
}

impl Fleet<'_> {
    /// `prepare` may need the manager's webhooks, and is not measured.
    pub(super) async fn measure(
        mut self,
        prepare: impl Future<Output = Result<()>>,
        build: impl Future<Output = Result<()>>,
        report: &mut Report,
    ) -> Result<()> {
        self.flags.extend(RAISED_LIMITS.map(String::from));
        let Self { stage, meter, flags, size, cloud, .. } = self;
        let [created, restarted] = self.steps.map(|step| Case { step, size, cloud });
        let mut manager = stage.start(&flags).await?;
        manager.during(prepare).await?;

        let lap = Lap::begin(stage, meter, Some(&manager))?;
        manager.during(build).await.with_context(|| created.to_string())?;
        let ready = Instant::now();
        watch(&mut manager, stage.options.quiet).await?;
        report.record(created, stage.contender, lap.end(&manager, Some(ready))?);
        drop(manager);

        let lap = Lap::begin(stage, meter, None)?;
        let mut manager = stage.start(&flags).await?;
        // On a busy machine, filling the caches can take most of that time.
        manager.during(lap.first_call()).await?;
        watch(&mut manager, AFTER_RESTART).await?;
        report.record(restarted, stage.contender, lap.end(&manager, None)?);
        Ok(())
    }
}

fn sites(percent: usize) -> Vec<Site> {
    let site = |number| Site {
        namespace: format!("team-{}", number / CLUSTERS_PER_TEAM),
        name: format!("cluster-{number}"),
    };
    (0..CLUSTERS * percent / 100).map(site).collect()
}

fn teams(sites: &[Site]) -> impl Iterator<Item = &str> {
    sites.iter().step_by(CLUSTERS_PER_TEAM).map(|site| site.namespace.as_str())
}

async fn create_owned(user: &User, pairs: impl Iterator<Item = Pair>) -> Result<()> {
    several(pairs, async |Pair { core, mut provider }| {
        provider["metadata"]["ownerReferences"] = json!([user.create(core).await?]);
        user.create(provider).await.map(drop)
    })
    .await
}

pub(super) async fn openstack(
    options: &Options,
    contender: Contender,
    percent: usize,
    report: &mut Report,
) -> Result<()> {
    let stage = &Stage::set(options, contender, &["--controllers=openstack"]).await?;
    stage.install_core_kinds().await?;
    let (user, cloud, sites) = (&stage.user, clouds::simulated_openstack()?, sites(percent));
    let clusters = user.census(INFRASTRUCTURE, "OpenStackCluster", input::cluster_is_ready).await?;
    let machines = user.census(INFRASTRUCTURE, "OpenStackMachine", input::machine_is_ready).await?;
    let size = sites.len() * (WORKERS_PER_CLUSTER + 1);

    let prepare = several(teams(&sites), async |team| {
        cloud.add_project(team)?;
        user.create(input::namespace(team)).await?;
        user.create_all(input::openstack_secrets(team, &cloud.credentials(team)?)).await
    });
    let build = async {
        let pairs = || sites.iter().map(|site| site.openstack_cluster(Extra::Nothing));
        create_owned(user, pairs()).await?;
        clusters.until_ready(sites.len()).await?;
        let provisioned = || json!({"initialization": {"infrastructureProvisioned": true}});
        several(pairs(), async |pair| user.set_status(&pair.core, provisioned()).await).await?;
        let pairs = sites.iter().flat_map(|site| {
            [site.control_plane_machine()].into_iter().chain(site.workers(WORKERS_PER_CLUSTER))
        });
        create_owned(user, pairs).await?;
        machines.until_ready(size).await
    };
    let steps = [Step::OpenstackFleet, Step::OpenstackFleetRestart];
    let fleet = Fleet { stage, meter: &cloud, flags: vec![], steps, size, cloud: Cloud::Simulated };
    fleet.measure(prepare, build, report).await
}

pub(super) async fn azure(options: &Options, percent: usize, report: &mut Report) -> Result<()> {
    let stage = &Stage::set(options, Contender::Plimsoll, &["--controllers=azure"]).await?;
    stage.install_core_kinds().await?;
    let (user, cloud, sites) = (&stage.user, clouds::simulated_azure()?, sites(percent));
    let clusters = user.census(INFRASTRUCTURE, "AzureCluster", input::cluster_is_ready).await?;
    let subscription = |team: usize| format!("00000000-0000-0000-0001-{team:012}");
    let authority = stage.file("azure-ca.pem");
    std::fs::write(&authority, cloud.ca_pem())?;
    let flags = vec![
        format!("--azure-resource-manager-endpoint={}", cloud.url()),
        format!("--azure-authority-host={}", cloud.url()),
        format!("--azure-managed-identity-endpoint={}", cloud.managed_identity_url()),
        format!("--ca-certs={}", authority.display()),
    ];

    let prepare = several(teams(&sites).enumerate(), async |(number, team)| {
        cloud.add_subscription(&subscription(number));
        user.create(input::namespace(team)).await?;
        user.create_all(input::azure_identity(team, &cloud.credentials())).await
    });
    let build = async {
        let pairs = sites.iter().enumerate();
        let pairs =
            pairs.map(|(at, site)| site.azure_cluster(&subscription(at / CLUSTERS_PER_TEAM)));
        create_owned(user, pairs).await?;
        clusters.until_ready(sites.len()).await
    };
    let (steps, size) = ([Step::AzureFleet, Step::AzureFleetRestart], sites.len());
    let fleet = Fleet { stage, meter: &cloud, flags, steps, size, cloud: Cloud::Simulated };
    fleet.measure(prepare, build, report).await
}

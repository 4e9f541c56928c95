//! How the OpenStack operator is installed and started.

use std::num::NonZeroUsize;
use std::time::Duration;

use plimsoll_kube::{Error, Install, Operator, Runtime};

use crate::client::{CallMetrics, Sessions};
use crate::controllers::{self, Concurrency};
use crate::{StorageVersion, admission, api};

const DEFAULT_CONCURRENCY: usize = 10;
const DEFAULT_VOLUME_MINUTES: u16 = 30;
const SCALE_FROM_ZERO: &str = "AutoScaleFromZero";
/// `PriorityQueue` changes nothing, as each object has a task of its own.
const GATES: &[&str] = &[SCALE_FROM_ZERO, "PriorityQueue"];

/// The flags that only this operator takes, under CAPO's names.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "OpenStack")]
pub struct Options {
    /// How many OpenStackClusters are examined at once [default: 10]
    #[arg(long, value_name = "N")]
    openstackcluster_concurrency: Option<NonZeroUsize>,
    /// How many OpenStackMachines, and as many OpenStackServers, are examined at once [default: 10]
    #[arg(long, value_name = "N")]
    openstackmachine_concurrency: Option<NonZeroUsize>,
    /// How many OpenStackMachineTemplates are examined at once [default: 10]
    #[arg(long, value_name = "N")]
    openstackmachinetemplate_concurrency: Option<NonZeroUsize>,
    #[command(flatten)]
    without_effect: WithoutEffect,
    #[arg(skip)]
    storage_version: StorageVersion,
}

/// Flags that CAPO's Deployments may have, for things that we do not do.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(about = None, long_about = None)]
struct WithoutEffect {
    #[arg(long, hide = true)]
    lb_provider: Option<String>,
    #[arg(long, hide = true)]
    scope_cache_max_size: Option<u32>,
    #[arg(long, hide = true)]
    skip_crd_migration_phases: Vec<String>,
    #[arg(long, hide = true)]
    log_flush_frequency: Option<String>,
    #[arg(long, hide = true)]
    vmodule: Option<String>,
}

impl WithoutEffect {
    fn given(&self) -> impl Iterator<Item = &'static str> {
        let flags = [
            ("--lb-provider", self.lb_provider.is_some()),
            ("--scope-cache-max-size", self.scope_cache_max_size.is_some()),
            ("--skip-crd-migration-phases", !self.skip_crd_migration_phases.is_empty()),
            ("--log-flush-frequency", self.log_flush_frequency.is_some()),
            ("--vmodule", self.vmodule.is_some()),
        ];
        flags.into_iter().filter_map(|(flag, is_given)| is_given.then_some(flag))
    }
}

impl Options {
    /// Chooses the version that the operator's CRDs store. The controllers work with either.
    #[must_use]
    pub fn with_storage_version(self, storage_version: StorageVersion) -> Self {
        Self { storage_version, ..self }
    }
}

/// The operator, under the names of Cluster API Provider OpenStack.
pub fn operator(options: Options) -> Operator {
    const GROUP: &str = "infrastructure.cluster.x-k8s.io";
    const IPAM: &str = "ipam.cluster.x-k8s.io";
    let install = Install::new("capo-system", "capo-", "controller-leader-election-capo")
        .with_label("cluster.x-k8s.io/provider", "infrastructure-openstack");
    let kinds =
        ["openstackclusters", "openstackmachines", "openstackservers", "openstackfloatingippools"];
    let statuses = [
        "openstackclusters/status",
        "openstackmachines/status",
        "openstackservers/status",
        "openstackfloatingippools/status",
        "openstackmachinetemplates/status",
    ];
    // Where owners' permissions are enforced, `blockOwnerDeletion` takes these.
    let owners = ["openstackservers/finalizers", "openstackfloatingippools/finalizers"];
    let manage = ["get", "list", "watch", "create", "patch", "delete"];
    let stored = options.storage_version;
    Operator::new("openstack", install, |runtime| start(runtime, options))
        .with_lazy_crds(api::required(), move || api::crds(stored))
        .with_gates(GATES)
        .with_webhooks(api::conversions())
        .with_traces(controllers::SECRET_FINALIZER, controllers::NEW_CONDITIONS)
        .with_co_owned("ipaddresses.ipam.cluster.x-k8s.io")
        .with_webhooks(admission::webhooks())
        .with_rule(GROUP, &kinds, &["get", "list", "watch", "patch"])
        .with_rule(GROUP, &statuses, &["patch"])
        .with_rule(GROUP, &["openstackservers"], &["create", "delete"])
        .with_rule(GROUP, &["openstackmachinetemplates"], &["get", "list", "watch"])
        .with_rule(GROUP, &["openstackclusteridentities"], &["list", "watch"])
        .with_rule(GROUP, &owners, &["update"])
        .with_rule(IPAM, &["ipaddressclaims", "ipaddresses"], &manage)
        .with_rule(IPAM, &["ipaddressclaims/status"], &["patch"])
        .with_rule(IPAM, &["ipaddressclaims/finalizers"], &["update"])
        .with_rule("openstack.k-orc.cloud", &["images"], &["list", "watch"])
        .with_rule("", &["namespaces"], &["list", "watch"])
        .with_rule("cluster.x-k8s.io", &["clusters", "machines"], &["list", "watch"])
        .with_rule("", &["secrets"], &["get", "list", "watch", "patch"])
        .with_rule("events.k8s.io", &["events"], &["create"])
}

async fn start(runtime: Runtime, options: Options) -> Result<(), Error> {
    for flag in options.without_effect.given() {
        tracing::warn!("{flag} has no effect, and is accepted only because CAPO takes it");
    }
    let calls = CallMetrics::registered(&runtime.metrics);
    let sessions = Sessions::new(runtime.settings.ca_certs()?, calls);
    let sessions = sessions.reading_only(runtime.rehearsal.is_some());
    if let Some(fault) = sessions.fault() {
        return Err(Error::new(format!(
            "{}; pass a file of PEM certificates",
            fault.why().message()
        )));
    }
    let or_default = |flag: Option<NonZeroUsize>| flag.map_or(DEFAULT_CONCURRENCY, usize::from);
    let concurrency = Concurrency {
        clusters: or_default(options.openstackcluster_concurrency),
        machines: or_default(options.openstackmachine_concurrency),
        templates: (runtime.settings.feature_gate(SCALE_FROM_ZERO) == Some(true))
            .then(|| or_default(options.openstackmachinetemplate_concurrency)),
    };
    controllers::run(runtime, sessions, concurrency, volume_patience()?).await
}

/// For all its name, CAPO's variable bounds only the wait for a volume.
fn volume_patience() -> Result<Duration, Error> {
    const VARIABLE: &str = "CLUSTER_API_OPENSTACK_INSTANCE_CREATE_TIMEOUT";
    let text = std::env::var(VARIABLE).unwrap_or_default();
    let minutes = match text.trim() {
        "" => DEFAULT_VOLUME_MINUTES,
        text => text.parse().map_err(|_| {
            Error::new(format!("{VARIABLE} must be a whole number of minutes, not {text:?}"))
        })?,
    };
    Ok(Duration::from_mins(minutes.into()))
}

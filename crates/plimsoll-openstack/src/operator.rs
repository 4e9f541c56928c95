//! How the OpenStack operator is installed and started.

use std::num::NonZeroUsize;

use plimsoll_kube::{Error, Install, Operator, Runtime};

use crate::client::{CallMetrics, Sessions};
use crate::controllers::{self, Concurrency};
use crate::{StorageVersion, admission, api};

const DEFAULT_CONCURRENCY: usize = 10;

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
    #[arg(skip)]
    storage_version: StorageVersion,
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
    let install = Install::new("capo-system", "capo-", "controller-leader-election-capo")
        .with_label("cluster.x-k8s.io/provider", "infrastructure-openstack");
    let kinds = ["openstackclusters", "openstackmachines", "openstackservers"];
    let statuses =
        ["openstackclusters/status", "openstackmachines/status", "openstackservers/status"];
    let crds = api::crds(options.storage_version);
    Operator::new("openstack", install, |runtime| start(runtime, options))
        .with_crds(crds)
        .with_webhooks(api::conversions())
        .with_traces(controllers::SECRET_FINALIZER, controllers::NEW_CONDITIONS)
        .with_webhooks(admission::webhooks())
        .with_rule(GROUP, &kinds, &["get", "list", "watch", "patch"])
        .with_rule(GROUP, &statuses, &["patch"])
        .with_rule(GROUP, &["openstackservers"], &["create", "delete"])
        .with_rule("cluster.x-k8s.io", &["clusters", "machines"], &["list", "watch"])
        .with_rule("", &["secrets"], &["get", "list", "watch", "patch"])
        .with_rule("events.k8s.io", &["events"], &["create"])
}

async fn start(runtime: Runtime, options: Options) -> Result<(), Error> {
    let calls = CallMetrics::default();
    let CallMetrics { requests, duration } = calls.clone();
    runtime.metrics.register("plimsoll_openstack_requests", "Calls to OpenStack", requests);
    let help = "How long calls to OpenStack take";
    runtime.metrics.register("plimsoll_openstack_request_duration_seconds", help, duration);

    let sessions = Sessions::new(runtime.settings.ca_certs()?, calls);
    if let Some(fault) = sessions.fault() {
        return Err(Error::new(fault.why().message()));
    }
    let or_default = |flag: Option<NonZeroUsize>| flag.map_or(DEFAULT_CONCURRENCY, usize::from);
    let concurrency = Concurrency {
        clusters: or_default(options.openstackcluster_concurrency),
        machines: or_default(options.openstackmachine_concurrency),
    };
    controllers::run(runtime, sessions, concurrency).await
}

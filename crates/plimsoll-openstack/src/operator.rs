//! How the OpenStack operator is installed and started.

use std::io::Read;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use plimsoll_kube::{Error, Install, Operator, Runtime};

use crate::client::{CallMetrics, Sessions};
use crate::controllers::{self, Concurrency};
use crate::{admission, api};

const DEFAULT_CONCURRENCY: usize = 10;
const CA_FILE_LIMIT: u64 = 1 << 20;

/// The flags that only this operator takes, under CAPO's names.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "OpenStack")]
pub struct Options {
    /// PEM file of the CAs to trust for a cloud whose Secret has no cacert [default: the system's]
    #[arg(long, value_name = "FILE")]
    ca_certs: Option<PathBuf>,
    /// How many OpenStackClusters are examined at once [default: 10]
    #[arg(long, value_name = "N")]
    openstackcluster_concurrency: Option<NonZeroUsize>,
    /// How many OpenStackMachines, and as many OpenStackServers, are examined at once [default: 10]
    #[arg(long, value_name = "N")]
    openstackmachine_concurrency: Option<NonZeroUsize>,
}

/// The operator, under the names of Cluster API Provider OpenStack.
pub fn operator(options: Options) -> Operator {
    const GROUP: &str = "infrastructure.cluster.x-k8s.io";
    let install = Install::new("capo-system", "capo-", "controller-leader-election-capo")
        .with_label("cluster.x-k8s.io/provider", "infrastructure-openstack");
    let kinds = ["openstackclusters", "openstackmachines", "openstackservers"];
    let statuses =
        ["openstackclusters/status", "openstackmachines/status", "openstackservers/status"];
    Operator::new("openstack", install, |runtime| start(runtime, options))
        .with_crds(api::crds())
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

    let fallback_ca = options.ca_certs.as_deref().map(read_ca_file).transpose()?;
    let sessions = Sessions::new(fallback_ca, calls);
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

/// Reads one byte past the limit, which is enough for the client to refuse the bundle.
fn read_ca_file(path: &Path) -> Result<Vec<u8>, Error> {
    let mut pem = Vec::new();
    let read = std::fs::File::open(path)
        .and_then(|file| file.take(CA_FILE_LIMIT + 1).read_to_end(&mut pem));
    read.map(|_| pem)
        .map_err(|error| Error::new(format!("cannot read --ca-certs {}: {error}", path.display())))
}

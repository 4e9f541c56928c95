//! The flags that only this operator takes, under the lifecycle-manager's names.

mod idle;

use std::num::NonZeroUsize;
use std::time::Duration;

use plimsoll_kube::manager::parse_duration;

use crate::{kyma, registry, runtime};

/// How the module operator runs.
#[derive(Clone, Debug, Default, clap::Args)]
#[group(id = "modules")]
#[command(about = None, long_about = None, next_help_heading = "Modules")]
pub struct Options {
    #[command(flatten)]
    pub(crate) setup: Setup,

    /// Modules that only the Kymas chosen by their kymaSelector get
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    pub(crate) restricted_default_modules: Vec<String>,

    /// Manifests that are examined at once [default: 50]
    #[arg(long, value_name = "COUNT")]
    pub(crate) max_concurrent_manifest_reconciles: Option<NonZeroUsize>,

    /// How often a settled Manifest is examined again [default: --sync-period]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub(crate) manifest_requeue_success_interval: Option<Duration>,

    /// How often a settled Kyma is examined again [default: --sync-period]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub(crate) kyma_requeue_success_interval: Option<Duration>,

    #[command(flatten)]
    pub(crate) kyma: kyma::Options,

    #[command(flatten)]
    pub(crate) pace: runtime::Pace,

    #[command(flatten)]
    pub(crate) idle: idle::Idle,
}

/// The flags that `manifests` takes too, as they shape the operator's rights and its Deployment.
#[derive(Clone, Debug, Default, clap::Args)]
#[group(id = "modules-setup")]
#[command(about = None, long_about = None, next_help_heading = "Modules")]
pub struct Setup {
    #[command(flatten)]
    pub(crate) registry: registry::Options,

    /// A Secret that is copied to each runtime, and that modules pull their images with
    #[arg(long, value_name = "NAME")]
    pub(crate) skr_image_pull_secret: Option<String>,

    #[command(flatten)]
    pub(crate) allowed: runtime::Allowed,
}

impl From<Setup> for Options {
    fn from(setup: Setup) -> Self {
        Self { setup, ..Self::default() }
    }
}

impl Setup {
    /// The flags that give this value.
    pub(crate) fn to_args(&self) -> Vec<String> {
        let Self { registry, skr_image_pull_secret, allowed } = self;
        let single = [
            ("oci-registry-host", &registry.oci_registry_host),
            ("oci-registry-cred-secret", &registry.oci_registry_cred_secret),
            ("modules-repository-subpath", &registry.modules_repository_subpath),
            ("skr-image-pull-secret", skr_image_pull_secret),
        ];
        let single = single.into_iter().filter_map(|(name, value)| Some((name, value.as_ref()?)));
        let clusters = allowed.allow_cluster_targets.iter().map(|it| ("allow-cluster-targets", it));
        let local = allowed.allow_local_target.then(|| "--allow-local-target".into());
        single
            .chain(clusters)
            .map(|(name, value)| format!("--{name}={value}"))
            .chain(local)
            .collect()
    }
}

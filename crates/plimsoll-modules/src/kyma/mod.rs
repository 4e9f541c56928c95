//! Kymas: from the modules that a runtime's users list to Manifests, and their states back.

mod dialect;
mod maintenance;
mod manifests;
mod metrics;
mod modules;
mod reconciler;
mod resolve;
mod supply;
#[cfg(test)]
mod tests;
mod timing;
mod twin;
mod upkeep;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_kube::manager::{parse_duration, parse_namespace};
use plimsoll_kube::{Cache, Error, Files, Runtime, drive};

use crate::api::names::RUNTIME_NAMESPACE;
use crate::api::{ModuleReleaseMeta, ModuleTemplate};
use crate::fleet::Fleet;
use metrics::Metrics;

const POLICY: &str = "/etc/maintenance-policy/policy.json";

#[derive(Clone, Debug, clap::Args)]
#[group(id = "kyma")]
pub(crate) struct Options {
    /// Kymas that are examined at once
    #[arg(long, value_name = "COUNT", default_value = "10")]
    max_concurrent_kyma_reconciles: usize,

    /// The namespace of each runtime that gets its Kyma and the catalog
    #[arg(long, value_name = "NAME", default_value = RUNTIME_NAMESPACE)]
    #[arg(value_parser = parse_namespace)]
    sync_namespace: String,

    /// The file that says when upgrades may cause downtime
    #[arg(long, value_name = "FILE", default_value = POLICY)]
    maintenance_policy: PathBuf,

    /// How much of a maintenance window must be left for an upgrade to begin
    #[arg(long, value_name = "DURATION", default_value = "20m", value_parser = duration_or_zero)]
    min_maintenance_window_size: Duration,

    /// The longest time over which a new release is spread across the fleet; 0 for none
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = duration_or_zero)]
    module_upgrade_rollout_max_delay: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            max_concurrent_kyma_reconciles: 10,
            sync_namespace: RUNTIME_NAMESPACE.into(),
            maintenance_policy: POLICY.into(),
            min_maintenance_window_size: Duration::from_mins(20),
            module_upgrade_rollout_max_delay: Duration::from_mins(5),
        }
    }
}

fn duration_or_zero(text: &str) -> Result<Duration, String> {
    if matches!(text, "0" | "0s" | "0m") { Ok(Duration::ZERO) } else { parse_duration(text) }
}

/// All that a pass over a Kyma works with.
struct Kymas {
    options: Options,
    namespace: String,
    fleet: Fleet,
    metas: Cache<ModuleReleaseMeta>,
    templates: Cache<ModuleTemplate>,
    files: Files,
    metrics: Metrics,
}

/// Looks after the Kymas of the runtime's namespace until it shuts down. The caller keeps
/// `fleet` watched.
pub(crate) async fn run(runtime: &Runtime, options: Options, fleet: Fleet) -> Result<(), Error> {
    let kymas = Arc::new(Kymas {
        options,
        namespace: runtime.settings.namespace.clone().unwrap_or_default(),
        fleet,
        metas: Cache::new(runtime, None),
        templates: Cache::new(runtime, None),
        files: Files::default(),
        metrics: Metrics::register(&runtime.metrics),
    });
    let watchers = Cache::new(runtime, None);
    let Kymas { fleet, metas, templates, options, .. } = &*kymas;
    let work = async {
        // A cache that is still empty would pass for a fleet without modules.
        let lists = async { tokio::join!(fleet.filled(), metas.filled(), templates.filled()) };
        if runtime.shutdown.run_until_cancelled(lists).await.is_some() {
            let controller = reconciler::Controller(Arc::clone(&kymas));
            tokio::select! {
                () = drive(runtime, &fleet.kymas, controller, options.max_concurrent_kyma_reconciles) => {}
                never = kymas.keep_up(&watchers) => match never {},
            }
        }
    };
    tokio::select! {
        () = work => Ok(()),
        error = metas.watch() => Err(error),
        error = templates.watch() => Err(error),
        error = watchers.watch() => Err(error),
        never = kymas.files.watch() => match never {},
    }
}

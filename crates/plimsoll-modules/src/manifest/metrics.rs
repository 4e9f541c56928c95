//! The predecessor's metrics of Manifests, which dashboards and alerts already read.

use std::sync::atomic::AtomicU64;
use std::time::Duration;

use kube::ResourceExt;
use plimsoll_core::Outcome;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;

use super::{CLUSTER, Cx, DEFAULT_CR, LAYER, OBJECTS, OWNER, PRUNING, REMOVAL};
use crate::fleet::Requeues;

/// A quicker pass has no series, or a fleet would have one for each Manifest.
const SLOW: Duration = Duration::from_mins(1);

type Labels = [(&'static str, String); 1];
type Durations = Family<Labels, Gauge<f64, AtomicU64>>;

pub(super) struct Metrics {
    requeues: Requeues,
    durations: Durations,
}

/// The series of a Manifest whose last pass was slow. It goes when this does.
pub(super) struct Slow(Durations, Labels);

impl Drop for Slow {
    fn drop(&mut self) {
        self.0.remove(&self.1);
    }
}

impl Metrics {
    pub(super) fn new(registry: &plimsoll_kube::Metrics) -> Self {
        let durations = Durations::default();
        let help = "How long a Manifest's last pass took, if that was a minute or more";
        registry.register("reconcile_duration_seconds", help, durations.clone());
        Self { requeues: Requeues::of(registry), durations }
    }

    pub(super) fn record(&self, cx: &mut Cx, took: Duration) {
        cx.scratch.slow = None;
        cx.scratch.slow = self.time(cx.object.name_any(), took);

        let steps = || cx.pass.steps().iter();
        let failed = steps().find(|(_, outcome)| matches!(outcome, Outcome::Failed(_)));
        let waiting = || steps().find(|(_, outcome)| matches!(outcome, Outcome::Waiting(_)));
        let reason = match failed.or_else(waiting).map(|(part, _)| *part) {
            None => "manifest_reconcile_finished",
            Some(OWNER) => "manifest_orphaned",
            Some(CLUSTER) => "manifest_client_init",
            Some(LAYER) => "manifest_parse_spec",
            Some(OBJECTS | DEFAULT_CR) => "manifest_sync_resources",
            Some(PRUNING | REMOVAL) if failed.is_some() => "manifest_prune_diff",
            Some(PRUNING | REMOVAL) => "manifest_prune_diff_not_finished",
            Some(_) => "manifest_sync_state",
        };
        self.requeues.count(reason, failed.is_some());
    }

    fn time(&self, name: String, took: Duration) -> Option<Slow> {
        (took >= SLOW).then(|| {
            let labels = [("manifest_name", name)];
            self.durations.get_or_create(&labels).set(took.as_secs_f64());
            Slow(self.durations.clone(), labels)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_slow_pass_has_a_series_and_it_goes_with_its_manifest() {
        let registry = plimsoll_kube::Metrics::default();
        let metrics = Metrics::new(&registry);
        let passes = [metrics.time("quick".into(), SLOW / 2), metrics.time("slow".into(), SLOW)];
        assert!(
            registry.encode().contains(r#"reconcile_duration_seconds{manifest_name="slow"} 60"#)
        );
        assert!(!registry.encode().contains("quick"));
        drop(passes);
        assert!(!registry.encode().contains("manifest_name"));
    }
}

//! How many passes wait and run, how they end and how long they take.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use tokio::time::Instant;

use crate::Metrics;

type Labels = Vec<(&'static str, String)>;

#[derive(Clone)]
struct Families {
    passes: Family<Labels, Counter>,
    seconds: Family<Labels, Histogram>,
    queued: Family<Labels, Gauge>,
    queue_seconds: Family<Labels, Histogram>,
    running: Family<Labels, Gauge>,
    status_writes: Family<Labels, Counter>,
    failed_writes: Family<Labels, Counter>,
}

impl Families {
    fn registered(metrics: &Metrics) -> Self {
        let seconds = || -> Family<Labels, Histogram> {
            Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 4.0, 10)))
        };
        Self {
            passes: metrics.family("plimsoll_passes", "Passes over objects, by how they ended"),
            seconds: metrics.with("plimsoll_pass_duration_seconds", "Time for a pass", seconds()),
            queued: metrics.family("plimsoll_passes_queued", "Passes that wait for their turn"),
            queue_seconds: metrics.with(
                "plimsoll_queue_duration_seconds",
                "How long a pass waits for its turn",
                seconds(),
            ),
            running: metrics.family("plimsoll_passes_running", "Passes under way"),
            status_writes: metrics.family("plimsoll_status_writes", "Changes of status"),
            failed_writes: metrics
                .family("plimsoll_status_write_failures", "Changes of status that were not stored"),
        }
    }
}

/// The series of one kind. They exist from the start, so that a first failure is an increase.
pub(super) struct Passes {
    kind: Labels,
    passes: Family<Labels, Counter>,
    seconds: Histogram,
    queued: Gauge,
    queue_seconds: Histogram,
    running: Gauge,
    pub status_writes: Counter,
    pub failed_writes: Counter,
}

impl Passes {
    pub(super) fn of(metrics: &Metrics, kind: &str) -> Self {
        let all = metrics.shared(|| Families::registered(metrics));
        let kind = vec![("kind", kind.to_owned())];
        let passes = Self {
            passes: all.passes,
            seconds: all.seconds.get_or_create_owned(&kind),
            queued: all.queued.get_or_create_owned(&kind),
            queue_seconds: all.queue_seconds.get_or_create_owned(&kind),
            running: all.running.get_or_create_owned(&kind),
            status_writes: all.status_writes.get_or_create_owned(&kind),
            failed_writes: all.failed_writes.get_or_create_owned(&kind),
            kind,
        };
        for result in ["done", "waiting", "failed"] {
            passes.ending(result);
        }
        passes
    }

    fn ending(&self, result: &str) -> Counter {
        let labels = [&self.kind[..], &[("result", result.to_owned())]].concat();
        self.passes.get_or_create_owned(&labels)
    }

    pub(super) async fn queueing<T>(&self, turn: impl Future<Output = T>) -> T {
        let (_counted, since) = (Counted::on(&self.queued), Instant::now());
        let turn = turn.await;
        self.queue_seconds.observe(since.elapsed().as_secs_f64());
        turn
    }

    pub(super) fn running(&self) -> Counted<'_> {
        Counted::on(&self.running)
    }

    pub(super) fn ended(&self, result: &str, took: Duration) {
        self.ending(result).inc();
        self.seconds.observe(took.as_secs_f64());
    }
}

/// Adds one to a gauge until it is dropped.
pub(super) struct Counted<'a>(&'a Gauge);

impl<'a> Counted<'a> {
    fn on(gauge: &'a Gauge) -> Self {
        gauge.inc();
        Self(gauge)
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.dec();
    }
}

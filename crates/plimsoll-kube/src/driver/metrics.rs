//! How many passes run, how they end and how long they take.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

use crate::Metrics;

type Labels = Vec<(&'static str, String)>;

#[derive(Clone)]
struct Families {
    passes: Family<Labels, Counter>,
    seconds: Family<Labels, Histogram>,
    status_writes: Family<Labels, Counter>,
}

pub(super) struct Passes {
    families: Families,
    kind: (&'static str, String),
}

impl Passes {
    pub(super) fn of(metrics: &Metrics, kind: &str) -> Self {
        let families = metrics.shared(|| {
            let families = Families {
                passes: Family::default(),
                seconds: Family::new_with_constructor(|| {
                    Histogram::new(exponential_buckets(0.001, 4.0, 9))
                }),
                status_writes: Family::default(),
            };
            let Families { passes, seconds, status_writes } = families.clone();
            metrics.register("plimsoll_passes", "Passes over objects, by how they ended", passes);
            metrics.register("plimsoll_pass_duration_seconds", "How long passes take", seconds);
            metrics.register("plimsoll_status_writes", "Changes of status", status_writes);
            families
        });
        Self { families, kind: ("kind", kind.into()) }
    }

    pub(super) fn ended(&self, result: &str, took: Duration) {
        self.families
            .passes
            .get_or_create(&vec![self.kind.clone(), ("result", result.into())])
            .inc();
        self.families.seconds.get_or_create(&vec![self.kind.clone()]).observe(took.as_secs_f64());
    }

    pub(super) fn wrote_status(&self) {
        self.families.status_writes.get_or_create(&vec![self.kind.clone()]).inc();
    }
}

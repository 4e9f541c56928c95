//! The one metrics registry of a process.

mod process;

use std::any::Any;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use prometheus_client::collector::Collector;
use prometheus_client::registry::{Metric, Registry};

/// What `/metrics` serves. Clones share one registry.
#[derive(Clone, Debug, Default)]
pub struct Metrics {
    registry: Arc<RwLock<Registry>>,
    shared: Arc<Mutex<Vec<Box<dyn Any + Send>>>>,
}

impl Metrics {
    /// Adds a metric, which the caller goes on updating through a clone.
    ///
    /// Register each name once. The registry appends `_total` to a counter's name and a full stop
    /// to `help`.
    pub fn register(&self, name: impl Into<String>, help: impl Into<String>, metric: impl Metric) {
        self.registry.write().register(name, help, metric);
    }

    /// Registers a metric, and returns it.
    pub(crate) fn with<M: Metric + Clone>(&self, name: &str, help: &str, metric: M) -> M {
        self.register(name, help, metric.clone());
        metric
    }

    pub(crate) fn family<M: Metric + Clone + Default>(&self, name: &str, help: &str) -> M {
        self.with(name, help, M::default())
    }

    /// Adds metrics that are worked out at each scrape.
    pub(crate) fn collect(&self, collector: impl Collector) {
        self.registry.write().register_collector(Box::new(collector));
    }

    /// A registry that reports this process's memory, CPU time and start.
    pub(crate) fn of_process() -> Self {
        let metrics = Self::default();
        metrics.collect(process::Process { started: jiff::Timestamp::now() });
        metrics
    }

    /// The process's one `T`, for metrics that several controllers feed. The first caller makes it.
    pub fn shared<T: Any + Clone + Send>(&self, make: impl FnOnce() -> T) -> T {
        let mut shared = self.shared.lock();
        shared.iter().find_map(|it| it.downcast_ref::<T>().cloned()).unwrap_or_else(|| {
            let made = make();
            shared.push(Box::new(made.clone()));
            made
        })
    }

    /// The current values, in the OpenMetrics text format.
    pub fn encode(&self) -> String {
        let mut text = String::new();
        // Writing to a String cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry.read());
        text
    }
}

//! The one metrics registry of a process.

use std::sync::Arc;

use parking_lot::RwLock;
use prometheus_client::registry::{Metric, Registry};

/// What `/metrics` serves. Clones share one registry.
#[derive(Clone, Debug, Default)]
pub struct Metrics(Arc<RwLock<Registry>>);

impl Metrics {
    /// Adds a metric, which the caller goes on updating through a clone.
    ///
    /// Register each name once. The registry appends `_total` to a counter's name and a full stop
    /// to `help`.
    pub fn register(&self, name: impl Into<String>, help: impl Into<String>, metric: impl Metric) {
        self.0.write().register(name, help, metric);
    }

    /// The current values, in the OpenMetrics text format.
    pub fn encode(&self) -> String {
        let mut text = String::new();
        // Writing to a String cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.0.read());
        text
    }
}

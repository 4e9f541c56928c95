//! Counts and times the calls to the cloud.

use std::time::Duration;

use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use reqwest::{Method, StatusCode};

const BUCKETS: [f64; 10] = [0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 15.0, 60.0];

/// Clones share their series.
#[derive(Clone, Debug)]
pub(crate) struct CallMetrics {
    pub(crate) requests: Family<RequestLabels, Counter>,
    /// In seconds.
    pub(crate) duration: Family<CallLabels, Histogram>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
pub(crate) struct CallLabels {
    service: String,
    method: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
pub(crate) struct RequestLabels {
    service: String,
    method: String,
    /// `2xx` and so on, or `none` if no whole reply came.
    status: String,
}

impl Default for CallMetrics {
    fn default() -> Self {
        Self {
            requests: Family::default(),
            duration: Family::new_with_constructor(|| Histogram::new(BUCKETS)),
        }
    }
}

impl CallMetrics {
    pub(super) fn record(
        &self,
        service: &str,
        method: &Method,
        status: Option<StatusCode>,
        took: Duration,
    ) {
        let call = CallLabels { service: service.to_lowercase(), method: method.to_string() };
        self.duration.get_or_create(&call).observe(took.as_secs_f64());
        let status = status.map_or("none".to_owned(), |code| format!("{}xx", code.as_u16() / 100));
        let CallLabels { service, method } = call;
        self.requests.get_or_create(&RequestLabels { service, method, status }).inc();
    }
}

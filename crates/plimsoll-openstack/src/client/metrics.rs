//! Counts and times the calls to the cloud.

use std::time::Duration;

use plimsoll_kube::Metrics;
use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use reqwest::{Method, StatusCode};

use super::capo_request;

const BUCKETS: [f64; 10] = [0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 15.0, 60.0];

/// The Go client's defaults, which queries may name.
const CAPO_BUCKETS: [f64; 11] = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0];

/// Clones share their series.
#[derive(Clone, Debug)]
pub(crate) struct CallMetrics {
    pub(crate) requests: Family<RequestLabels, Counter>,
    /// In seconds.
    pub(crate) duration: Family<CallLabels, Histogram>,
    capo_requests: Family<CapoLabels, Counter>,
    capo_errors: Family<CapoLabels, Counter>,
    capo_duration: Family<CapoLabels, Histogram>,
}

type CapoLabels = [(&'static str, String); 1];

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
pub(crate) struct CallLabels {
    service: String,
    method: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
pub(crate) struct RequestLabels {
    service: String,
    method: String,
    /// The HTTP status code, or `none` if no whole reply came.
    status: String,
}

impl Default for CallMetrics {
    fn default() -> Self {
        Self {
            requests: Family::default(),
            duration: Family::new_with_constructor(|| Histogram::new(BUCKETS)),
            capo_requests: Family::default(),
            capo_errors: Family::default(),
            capo_duration: Family::new_with_constructor(|| Histogram::new(CAPO_BUCKETS)),
        }
    }
}

impl CallMetrics {
    /// New series, under our names and CAPO's.
    pub(crate) fn registered(registry: &Metrics) -> Self {
        let (it, calls, time) =
            (Self::default(), "Calls to OpenStack", "How long calls to OpenStack take");
        registry.register("plimsoll_openstack_requests", calls, it.requests.clone());
        registry.register("plimsoll_openstack_request_duration_seconds", time, it.duration.clone());
        registry.register("capo_openstack_api_requests", calls, it.capo_requests.clone());
        let failed = "Calls to OpenStack that failed";
        registry.register("capo_openstack_api_request_errors", failed, it.capo_errors.clone());
        registry.register(
            "capo_openstack_api_request_duration_seconds",
            time,
            it.capo_duration.clone(),
        );
        it
    }

    pub(super) fn record(
        &self,
        service: &str,
        method: &Method,
        path: &str,
        status: Option<StatusCode>,
        took: Duration,
    ) {
        if let Some(request) = capo_request::name(service, method, path) {
            let labels = [("request", request)];
            self.capo_requests.get_or_create(&labels).inc();
            self.capo_duration.get_or_create(&labels).observe(took.as_secs_f64());
            // That something does not exist is an answer to a read or a deletion.
            let is_answer = |code: StatusCode| {
                code.as_u16() < 400
                    || code == StatusCode::NOT_FOUND
                        && matches!(*method, Method::GET | Method::DELETE)
            };
            if !status.is_some_and(is_answer) {
                self.capo_errors.get_or_create(&labels).inc();
            }
        }
        let call = CallLabels { service: service.to_lowercase(), method: method.to_string() };
        self.duration.get_or_create(&call).observe(took.as_secs_f64());
        let status = status.map_or("none".to_owned(), |code| code.as_u16().to_string());
        let CallLabels { service, method } = call;
        self.requests.get_or_create(&RequestLabels { service, method, status }).inc();
    }
}

//! One HTTP exchange, counted and logged.

use plimsoll_client::{Advice, Clients, Reply, Trust};
use plimsoll_core::Failure;
use plimsoll_kube::Metrics;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use reqwest::{Method, Request};
use tokio::time::Instant;

const ADVICE: Advice = Advice { setting: "--ca-certs", hint: "" };

type Labels = Vec<(&'static str, String)>;

/// The process's one way to Azure.
pub(super) struct Transport {
    clients: Clients,
    /// Refuses all but reads and logins.
    is_read_only: bool,
    requests: Family<Labels, Counter>,
    duration: Family<Labels, Histogram>,
}

impl Transport {
    pub(super) fn new(trust: Trust, metrics: &Metrics, is_read_only: bool) -> Self {
        let requests = Family::default();
        let duration: Family<Labels, Histogram> =
            Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.025, 2.0, 12)));
        metrics.register("plimsoll_azure_requests", "Calls to Azure", requests.clone());
        let help = "How long calls to Azure take";
        metrics.register("plimsoll_azure_request_duration_seconds", help, duration.clone());
        Self { clients: Clients::new(trust), is_read_only, requests, duration }
    }

    /// Any status is a reply. Messages call the server `peer`, and metrics the call's subject `resource`.
    pub(super) async fn exchange(
        &self,
        peer: &str,
        resource: &str,
        request: Request,
    ) -> Result<Reply, Failure> {
        let (method, path) = (request.method().to_string(), request.url().path().to_owned());
        if self.is_read_only && request.method() != Method::GET && resource != "token" {
            let message = format!("Plimsoll met a bug of its own: a plan must not {method} {path}");
            return Err(Failure::permanent("InternalError", message));
        }
        let started = Instant::now();
        let reply = self.clients.exchange(peer, request, ADVICE).await;
        let status = reply.as_ref().ok().map(|reply| reply.status.as_u16());
        tracing::debug!(method, path, status, "cloud call");

        let mut labels = vec![("resource", resource.to_owned()), ("method", method)];
        self.duration.get_or_create(&labels).observe(started.elapsed().as_secs_f64());
        labels.push(("status", status.map_or("none".into(), |code| code.to_string())));
        self.requests.get_or_create(&labels).inc();
        reply
    }
}

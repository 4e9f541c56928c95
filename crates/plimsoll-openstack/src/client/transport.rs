//! One session's calls: limited in number, counted and logged.

use std::sync::Arc;

use plimsoll_client::Advice;
pub(super) use plimsoll_client::{Clients, Reply, request};
use plimsoll_core::Failure;
use reqwest::header::{HeaderValue, USER_AGENT};
use reqwest::{Method, Request};
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::keystone::KEYSTONE;
use super::metrics::CallMetrics;
use super::{reason, refused};

const IN_FLIGHT_LIMIT: usize = 8;
/// Tells a plan's calls from an operator's in the cloud's logs.
const PLAN_AGENT: &str = concat!("plimsoll/", env!("CARGO_PKG_VERSION"), " (plan)");

/// One session's way to the cloud.
pub(super) struct Transport {
    clients: Arc<Clients>,
    metrics: CallMetrics,
    in_flight: Semaphore,
    advice: Advice,
    /// Whether it is a plan's, and so refuses every write.
    pub reads_only: bool,
}

impl Transport {
    pub(super) fn new(clients: Arc<Clients>, metrics: CallMetrics, names_files: bool) -> Self {
        let hint = if names_files {
            "; files named in clouds.yaml are never opened, so put the CA in the Secret's cacert key"
        } else {
            ""
        };
        let advice = Advice { setting: "the Secret's cacert key", hint };
        let in_flight = Semaphore::new(IN_FLIGHT_LIMIT);
        Self { clients, metrics, in_flight, advice, reads_only: false }
    }

    /// Waits for a turn to call a service. Logins need none: there is only one at a time.
    pub(super) async fn turn(&self) -> Result<impl Drop, Failure> {
        Ok(self.in_flight.acquire().await?)
    }

    /// Sends `request` to the service called `peer`. Any status is a reply.
    pub(super) async fn exchange(
        &self,
        peer: &str,
        mut request: Request,
    ) -> Result<Reply, Failure> {
        let (method, url) = (request.method().clone(), request.url().clone());
        if self.reads_only {
            let is_login = peer == KEYSTONE && url.path().ends_with("/auth/tokens");
            if method != Method::GET && !(method == Method::POST && is_login) {
                let message = format!("a plan writes nothing, so {method} was not sent to {peer}");
                return Err(refused(reason::REQUEST_REFUSED, message));
            }
            request.headers_mut().insert(USER_AGENT, HeaderValue::from_static(PLAN_AGENT));
        }
        let started = Instant::now();
        let reply = self.clients.exchange(peer, request, self.advice).await;
        let status = reply.as_ref().ok().map(|reply| reply.status);
        self.metrics.record(peer, &method, url.path(), status, started.elapsed());
        let status = status.map(|status| status.as_u16());
        tracing::debug!(service = peer, %method, path = url.path(), status, "cloud call");
        reply
    }
}

//! One HTTP exchange, within limits of time, size and concurrency.

use std::error::Error;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_core::Failure;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Client, Method, Request, StatusCode};
use rustls::CertificateError;
use tokio::sync::{OnceCell, Semaphore};
use tokio::time::Instant;
use url::{Host, Url};

use super::metrics::CallMetrics;
use super::trust::Trust;
use super::{reason, refused};

const CONNECT_DEADLINE: Duration = Duration::from_secs(10);
const REPLY_DEADLINE: Duration = Duration::from_secs(60);
/// Below the 5 s after which Apache closes an idle connection, so that a write never races that.
const KEEP_ALIVE: Duration = Duration::from_secs(4);
const REPLY_LIMIT: usize = 32 << 20;
const IN_FLIGHT_LIMIT: usize = 8;

/// The HTTP clients for one kind of trust, shared by all the sessions that have it.
pub(super) struct Clients {
    trust: Trust,
    loopback: OnceCell<Client>,
    /// Obeys the proxy variables.
    remote: OnceCell<Client>,
}

impl Clients {
    pub(super) fn new(trust: Trust) -> Self {
        Self { trust, loopback: OnceCell::new(), remote: OnceCell::new() }
    }

    async fn reaching(&self, url: &Url) -> Result<&Client, Failure> {
        let loopback = is_loopback(url);
        let builder = || {
            let builder = Client::builder()
                .user_agent(concat!("plimsoll/", env!("CARGO_PKG_VERSION")))
                // A redirect would carry the token to wherever it points.
                .redirect(reqwest::redirect::Policy::none())
                .connect_timeout(CONNECT_DEADLINE)
                .timeout(REPLY_DEADLINE)
                .pool_idle_timeout(KEEP_ALIVE);
            if loopback { builder.no_proxy() } else { builder }
        };
        let client = if loopback { &self.loopback } else { &self.remote };
        client.get_or_try_init(|| async { self.trust.client(builder) }).await
    }
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        Some(Host::Domain(name)) => name == "localhost",
        None => false,
    }
}

pub(super) struct Reply {
    pub(super) status: StatusCode,
    pub(super) headers: HeaderMap,
    pub(super) body: Vec<u8>,
}

/// A request that speaks JSON.
pub(super) fn request(method: Method, url: Url, body: Option<String>) -> Request {
    const JSON: HeaderValue = HeaderValue::from_static("application/json");
    let mut request = Request::new(method, url);
    // Without this, Glance explains its errors in HTML.
    request.headers_mut().insert(ACCEPT, JSON);
    if let Some(body) = body {
        request.headers_mut().insert(CONTENT_TYPE, JSON);
        *request.body_mut() = Some(body.into());
    }
    request
}

/// One session's way to the cloud.
pub(super) struct Transport {
    clients: Arc<Clients>,
    metrics: CallMetrics,
    in_flight: Semaphore,
    names_files: bool,
}

impl Transport {
    pub(super) fn new(clients: Arc<Clients>, metrics: CallMetrics, names_files: bool) -> Self {
        Self { clients, metrics, in_flight: Semaphore::new(IN_FLIGHT_LIMIT), names_files }
    }

    /// Waits for a turn to call a service. Logins need none: there is only one at a time.
    pub(super) async fn turn(&self) -> Result<impl Drop, Failure> {
        Ok(self.in_flight.acquire().await?)
    }

    /// Sends `request` to the service called `peer`. Any status is a reply.
    pub(super) async fn exchange(&self, peer: &str, request: Request) -> Result<Reply, Failure> {
        let (method, url) = (request.method().clone(), request.url().clone());
        let client = self.clients.reaching(&url).await?;
        let started = Instant::now();
        let reply = receive(client, request).await;
        let status = reply.as_ref().ok().and_then(Option::as_ref).map(|reply| reply.status);
        self.metrics.record(peer, &method, status, started.elapsed());
        let status = status.map(|status| status.as_u16());
        tracing::debug!(service = peer, %method, path = url.path(), status, "cloud call");

        let peer = format!("{peer} at {}", url.origin().ascii_serialization());
        reply.map_err(|error| self.unanswered(&peer, &error))?.ok_or_else(|| {
            let limit = REPLY_LIMIT >> 20;
            let message = format!("{peer} sent a reply larger than the limit of {limit} MiB");
            Failure::transient(reason::CLOUD_UNAVAILABLE, message)
        })
    }

    /// The errors' own texts hold the query, and the time if a certificate has expired.
    fn unanswered(&self, peer: &str, error: &reqwest::Error) -> Failure {
        let hint = if self.names_files {
            "; files named in clouds.yaml are never opened, so put the CA in the Secret's cacert key"
        } else {
            ""
        };
        let problem = match find::<rustls::Error>(error) {
            Some(rustls::Error::InvalidCertificate(problem)) => {
                let problem = certificate_problem(problem);
                let message = format!("the certificate of {peer} {problem}{hint}");
                return refused(reason::UNTRUSTED_CERTIFICATE, message);
            }
            Some(problem) => format!("failed the TLS handshake: {problem}{hint}"),
            None if error.is_timeout() && error.is_connect() => {
                format!("accepted no connection within {} s", CONNECT_DEADLINE.as_secs())
            }
            None if error.is_timeout() => {
                format!("did not answer within {} s", REPLY_DEADLINE.as_secs())
            }
            None if error.is_connect() => match causes(error).last() {
                Some(cause) => format!("cannot be reached: {cause}"),
                None => "cannot be reached".to_owned(),
            },
            None => "broke off its reply".to_owned(),
        };
        let reason = if error.is_connect() { reason::CLOUD_UNAVAILABLE } else { reason::NO_ANSWER };
        Failure::transient(reason, format!("{peer} {problem}"))
    }
}

/// `None` if the reply is too large.
async fn receive(client: &Client, request: Request) -> reqwest::Result<Option<Reply>> {
    let mut response = client.execute(request).await?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > REPLY_LIMIT {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
    }
    let headers = std::mem::take(response.headers_mut());
    Ok(Some(Reply { status: response.status(), headers, body }))
}

fn certificate_problem(problem: &CertificateError) -> &'static str {
    use CertificateError as E;
    match problem {
        E::Expired | E::ExpiredContext { .. } => "has expired",
        E::NotValidYet | E::NotValidYetContext { .. } => "is not valid yet",
        E::NotValidForName | E::NotValidForNameContext { .. } => "is for another host name",
        _ => "is not signed by a trusted CA (the Secret's cacert key says which to trust)",
    }
}

/// The causes of an error, outermost first.
fn causes(error: &reqwest::Error) -> impl Iterator<Item = &(dyn Error + 'static)> {
    std::iter::successors(error.source(), |&cause| match cause.downcast_ref::<io::Error>() {
        // An I/O error's `source` skips the error that it wraps.
        Some(io) => io.get_ref().map(|wrapped| wrapped as &(dyn Error + 'static)),
        None => cause.source(),
    })
}

fn find<E: Error + 'static>(error: &reqwest::Error) -> Option<&E> {
    causes(error).find_map(|cause| cause.downcast_ref())
}

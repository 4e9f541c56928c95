//! One HTTP exchange, within limits of time and size.

use std::error::Error;
use std::io;
use std::time::Duration;

use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use plimsoll_core::Failure;
use reqwest::header::{ACCEPT, CONTENT_TYPE, DATE, HeaderMap, HeaderValue, RETRY_AFTER};
use reqwest::{Client, Method, Request, Response, StatusCode};
use rustls::CertificateError;
use tokio::sync::OnceCell;
use url::{Host, Url};

use crate::{Trust, reason, refused};

const CONNECT_DEADLINE: Duration = Duration::from_secs(10);
const REPLY_DEADLINE: Duration = Duration::from_secs(60);
/// Below the 5 s after which Apache closes an idle connection, so that a write never races that.
const KEEP_ALIVE: Duration = Duration::from_secs(4);
const REPLY_LIMIT: usize = 32 << 20;
/// An error is parsed whole and searched for secrets, and only a line of it is shown.
const ERROR_LIMIT: usize = 1 << 20;
const RETRY_AFTER_LIMIT: Duration = Duration::from_mins(5);
/// For a whole call: its wait for a turn, a login, and all its pages.
const CALL_DEADLINE: Duration = Duration::from_mins(2);

/// What messages about TLS tell the user to do.
#[derive(Clone, Copy)]
pub struct Advice {
    /// The setting that says which CAs to trust.
    pub setting: &'static str,
    /// Ends every message about TLS.
    pub hint: &'static str,
}

/// The HTTP clients for one kind of trust, shared by all the sessions that have it.
pub struct Clients {
    trust: Trust,
    local: OnceCell<Client>,
    /// Obeys the proxy variables.
    remote: OnceCell<Client>,
}

impl Clients {
    pub fn new(trust: Trust) -> Self {
        Self { trust, local: OnceCell::new(), remote: OnceCell::new() }
    }

    /// Sends `request` to the service called `peer`. Any status is a reply.
    pub async fn exchange(
        &self,
        peer: &str,
        request: Request,
        advice: Advice,
    ) -> Result<Reply, Failure> {
        let peer = format!("{peer} at {}", request.url().origin().ascii_serialization());
        let reply = receive(self.reaching(request.url()).await?, request).await;
        reply.map_err(|error| unanswered(&peer, &error, advice))?.ok_or_else(|| {
            let limit = REPLY_LIMIT >> 20;
            let message = format!("{peer} sent a reply larger than the limit of {limit} MiB");
            Failure::transient(reason::CLOUD_UNAVAILABLE, message)
        })
    }

    async fn reaching(&self, url: &Url) -> Result<&Client, Failure> {
        let local = is_local(url);
        let builder = || {
            let builder = Client::builder()
                .user_agent(concat!("plimsoll/", env!("CARGO_PKG_VERSION")))
                // A redirect would carry the token to wherever it points.
                .redirect(reqwest::redirect::Policy::none())
                .connect_timeout(CONNECT_DEADLINE)
                .timeout(REPLY_DEADLINE)
                .pool_idle_timeout(KEEP_ALIVE);
            if local { builder.no_proxy() } else { builder }
        };
        let client = if local { &self.local } else { &self.remote };
        client.get_or_try_init(|| async { self.trust.client(builder) }).await
    }
}

/// Whether no proxy could reach it.
pub fn is_local(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_link_local(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        Some(Host::Domain(name)) => name == "localhost",
        None => false,
    }
}

pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Reply {
    /// Such as `404 Not Found`.
    pub fn status_text(&self) -> String {
        match self.status.canonical_reason() {
            Some(words) => format!("{} {words}", self.status.as_u16()),
            None => self.status.as_u16().to_string(),
        }
    }

    /// The pause that the server asks for, up to five minutes.
    pub fn retry_after(&self) -> Option<Duration> {
        let text = |name| self.headers.get(name)?.to_str().ok().map(str::trim);
        let date = |text| DateTimeParser::new().parse_timestamp(text).ok();
        let value = text(RETRY_AFTER)?;
        let pause = match value.parse() {
            Ok(seconds) => Duration::from_secs(seconds),
            Err(_) => {
                // The server's clock, since ours may differ from it.
                let now = text(DATE).and_then(date).unwrap_or_else(Timestamp::now);
                date(value)?.duration_since(now).try_into().ok()?
            }
        };
        (!pause.is_zero()).then(|| pause.min(RETRY_AFTER_LIMIT))
    }
}

/// Gives a call to `peer` its deadline. Boxes it too, which keeps the futures above it small.
pub fn in_time<T>(
    peer: &'static str,
    work: impl Future<Output = Result<T, Failure>>,
) -> impl Future<Output = Result<T, Failure>> {
    let work = Box::pin(tokio::time::timeout(CALL_DEADLINE, work));
    async move {
        work.await.unwrap_or_else(|_| {
            let seconds = CALL_DEADLINE.as_secs();
            let message = format!("a call to {peer} did not finish within {seconds} s");
            Err(Failure::transient(reason::NO_ANSWER, message))
        })
    }
}

/// A request that speaks JSON.
pub fn request(method: Method, url: Url, body: Option<String>) -> Request {
    const JSON: HeaderValue = HeaderValue::from_static("application/json");
    let mut request = Request::new(method, url);
    // Without this, some services explain their errors in HTML.
    request.headers_mut().insert(ACCEPT, JSON);
    if let Some(body) = body {
        request.headers_mut().insert(CONTENT_TYPE, JSON);
        *request.body_mut() = Some(body.into());
    }
    request
}

/// The errors' own texts hold the query, and the time if a certificate has expired.
fn unanswered(peer: &str, error: &reqwest::Error, advice: Advice) -> Failure {
    let Advice { setting, hint } = advice;
    if let Some(problem) = distrust(error, setting) {
        let message = format!("the certificate of {peer} {problem}{hint}");
        return refused(reason::UNTRUSTED_CERTIFICATE, message);
    }
    let problem = match find::<rustls::Error>(error) {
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

/// `None` if the reply is too large.
async fn receive(client: &Client, request: Request) -> reqwest::Result<Option<Reply>> {
    let mut response = client.execute(request).await?;
    let (status, headers) = (response.status(), std::mem::take(response.headers_mut()));
    let body = match status.is_success() {
        true => body_within(response, REPLY_LIMIT).await?,
        false => Some(body_within(response, ERROR_LIMIT).await?.unwrap_or_default()),
    };
    Ok(body.map(|body| Reply { status, headers, body }))
}

/// `None` as soon as the body is known to have over `limit` bytes.
pub async fn body_within(mut response: Response, limit: usize) -> reqwest::Result<Option<Vec<u8>>> {
    if response.content_length() > Some(limit as u64) {
        return Ok(None);
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > limit {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body))
}

/// What is wrong with the server's certificate, if that is why a call failed. `setting` names the
/// CAs to trust.
pub fn distrust(error: &reqwest::Error, setting: &str) -> Option<String> {
    use CertificateError as E;
    let rustls::Error::InvalidCertificate(problem) = find::<rustls::Error>(error)? else {
        return None;
    };
    Some(match problem {
        E::Expired | E::ExpiredContext { .. } => "has expired".into(),
        E::NotValidYet | E::NotValidYetContext { .. } => "is not valid yet".into(),
        E::NotValidForName | E::NotValidForNameContext { .. } => "is for another host name".into(),
        _ => format!("is not signed by a trusted CA ({setting} says which to trust)"),
    })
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

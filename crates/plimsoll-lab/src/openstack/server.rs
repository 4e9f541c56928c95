//! From HTTP to the cloud and back, by way of the call log and the injected faults.

use std::sync::Arc;
use std::time::Instant;

use axum::extract::State;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use parking_lot::{Mutex, MutexGuard};
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::cloud::Cloud;
use super::faults::{Effect, Fault};
use super::store::uuid;
use super::wire::{Refusal, Reply, Request};
use super::{Service, probe};
use crate::serving::{CallLog, Faults, Simulated, hang_up};

const MAX_BODY_BYTES: usize = 1 << 20;

/// One request that the simulator received.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Call {
    /// When it arrived.
    pub at: Instant,
    /// The service that was called.
    pub service: Service,
    /// In upper case.
    pub method: String,
    /// Relative to the catalog URL; `/` for a version document.
    pub path: String,
    /// As sent, without the `?`.
    pub query: String,
    /// None if a fault withheld the reply.
    pub status: Option<u16>,
    /// Empty if none was sent.
    pub user_agent: String,
    /// Tells one login's calls from another's. Empty if none was sent.
    pub token: String,
    /// Null if there was none.
    pub body: Value,
}

impl Call {
    /// Whether it asked for a change to a resource. A login does not.
    pub fn is_write(&self) -> bool {
        self.service != Service::Identity && !matches!(self.method.as_str(), "GET" | "HEAD")
    }
}

pub(super) struct Shared {
    cloud: Mutex<Cloud>,
    pub calls: CallLog<Call>,
    pub faults: Faults<Fault>,
}

impl Shared {
    pub(super) fn new(cloud: Cloud) -> Self {
        Self { cloud: Mutex::new(cloud), calls: CallLog::new(), faults: Faults::new() }
    }

    /// The cloud as it is now.
    pub(super) fn cloud(&self) -> MutexGuard<'_, Cloud> {
        let mut cloud = self.cloud.lock();
        cloud.catch_up();
        cloud
    }

    /// Does as much of the work as the effect allows, and gives the reply if there is to be one.
    fn perform(&self, request: Request, effect: Option<Effect>) -> Option<Reply> {
        let service = request.service;
        let failure = |status| Refusal::new(status, Refusal::title(status)).into_reply(service);
        match effect {
            None => Some(self.cloud().answer(&request)),
            Some(Effect::Status(status)) => Some(failure(status)),
            Some(Effect::RetryAfter { status, seconds }) => {
                Some(failure(status).header("retry-after", seconds))
            }
            Some(Effect::Echo(status)) => {
                let message = crate::echo(&request.headers, &request.body);
                Some(Refusal::new(status, message).into_reply(service))
            }
            Some(Effect::LoseReply | Effect::WorkThenHang) => {
                self.cloud().answer(&request);
                None
            }
            Some(Effect::WorkLate(delay)) => {
                self.cloud().after(delay, move |cloud| drop(cloud.answer(&request)));
                Some(failure(504))
            }
            Some(Effect::Hang) => None,
        }
    }
}

pub(super) fn router(shared: Arc<Shared>) -> axum::Router {
    axum::Router::new().fallback(handle).with_state(shared)
}

async fn handle(State(shared): State<Arc<Shared>>, raw: axum::extract::Request) -> Response {
    let at = Instant::now();
    let query = raw.uri().query().unwrap_or_default().to_owned();
    let request = match read(raw).await {
        Ok(request) => request,
        Err(reply) => return respond(reply),
    };
    let latency = shared.cloud().options.latency;
    if !latency.is_zero() {
        tokio::time::sleep(latency).await;
    }
    let user_agent = request.header("user-agent").unwrap_or_default().to_owned();
    if user_agent == probe::USER_AGENT {
        return respond(shared.cloud().answer(&request));
    }

    let below_catalog = request.segments.get(request.service.catalog_depth()..).unwrap_or_default();
    let mut call = Call {
        at,
        service: request.service,
        method: request.method.clone(),
        path: format!("/{}", below_catalog.join("/")),
        query,
        status: None,
        user_agent,
        token: request.header("x-auth-token").unwrap_or_default().into(),
        body: request.body.clone(),
    };
    let hit = shared.faults.hitting(|fault| fault.matches(&call));
    let (effect, fault) = hit.map(|(fault, handle)| (fault.effect, handle)).unzip();
    let reply = shared.perform(request, effect);
    call.status = reply.as_ref().map(|reply| reply.status);
    shared.calls.record(call);
    if let Some(fault) = &fault {
        fault.count_hit();
    }
    if let Some(reply) = reply {
        return respond(reply);
    }
    if let Some(fault) = fault.filter(|_| effect != Some(Effect::LoseReply)) {
        fault.cleared().await;
    }
    hang_up()
}

async fn read(raw: axum::extract::Request) -> Result<Request, Reply> {
    let (head, body) = raw.into_parts();
    let whole_path = head.uri.path().trim_start_matches('/');
    let (prefix, path) = whole_path.split_at(whole_path.find('/').unwrap_or(whole_path.len()));
    let Some(service) = Service::ALL.into_iter().find(|service| service.prefix() == prefix) else {
        return Err(Refusal::no_route().into_reply(Service::Identity));
    };
    let refuse = |status, message| Refusal::new(status, message).into_reply(service);
    let bytes = axum::body::to_bytes(body, MAX_BODY_BYTES)
        .await
        .map_err(|_| refuse(413, "Request is too large. Larger than 1 MiB."))?;
    let body = if bytes.is_empty() {
        Value::Null
    } else {
        serde_json::from_slice(&bytes).map_err(|_| refuse(400, "Malformed request body"))?
    };
    let segments = path.split('/').filter(|segment| !segment.is_empty());
    let query = head.uri.query().unwrap_or_default();
    Ok(Request {
        service,
        method: head.method.to_string(),
        path: path.to_owned(),
        segments: segments.map(|s| percent_decode_str(s).decode_utf8_lossy().into()).collect(),
        query: url::form_urlencoded::parse(query.as_bytes()).into_owned().collect(),
        headers: head.headers,
        body,
    })
}

fn respond(reply: Reply) -> Response {
    let reply = reply.header("x-openstack-request-id", format!("req-{}", uuid()));
    let status = StatusCode::from_u16(reply.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    let headers = axum::response::AppendHeaders(reply.headers);
    match reply.body {
        Value::Null => (status, headers).into_response(),
        body => (status, headers, axum::Json(body)).into_response(),
    }
}

//! From HTTP to the cloud and back, by way of the call log and the injected faults.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::State;
use axum::response::{AppendHeaders, IntoResponse, Response};
use http::{HeaderMap, StatusCode, header};
use parking_lot::{Mutex, MutexGuard};
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::cloud::{Cloud, is_login};
use super::entra::PROBE_CLIENT;
use super::faults::{Effect, Fault};
use super::json::{Json, guid};
use super::wire::{Door, Fate, Refusal, Reply, Request, Result, refuse};
use super::{Injected, operations};
use crate::serving::{CallLog, Faults, Simulated, hang_up};

/// Resource Manager's own limit.
const MAX_BODY_BYTES: usize = 4 << 20;
/// Real ids have at most a dozen.
const MAX_SEGMENTS: usize = 32;

/// One request that the simulator received.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Call {
    /// When it arrived.
    pub at: Instant,
    /// In upper case.
    pub method: String,
    /// Decoded, without empty segments.
    pub path: String,
    /// As sent, without the `?`.
    pub query: String,
    /// As sent, without `Authorization`.
    pub headers: HeaderMap,
    /// The JSON, or the fields of a login's form without its proof. Null if there was none.
    pub body: Value,
    /// The application that called. Empty if its token was no good.
    pub client_id: String,
    /// None if a fault withheld the reply.
    pub status: Option<u16>,
    is_login: bool,
}

impl Call {
    /// Whether it went to the authority or the managed identity endpoint.
    pub fn is_login(&self) -> bool {
        self.is_login
    }

    /// Whether it asked Resource Manager for a change.
    pub fn is_write(&self) -> bool {
        !self.is_login && !matches!(self.method.as_str(), "GET" | "HEAD")
    }

    /// Whether it asked Resource Manager for anything else, a poll included.
    pub fn is_read(&self) -> bool {
        !self.is_login && !self.is_write()
    }

    /// Whether it asked how an operation is going.
    pub fn is_poll(&self) -> bool {
        operations::polled(&Vec::from_iter(self.path.split('/').skip(1))).is_some()
    }
}

type Observer = Box<dyn Fn(&Call) + Send>;

pub(super) struct Shared {
    cloud: Mutex<Cloud>,
    pub calls: CallLog<Call>,
    pub faults: Faults<Fault>,
    pub observers: Mutex<Vec<Observer>>,
}

impl Shared {
    pub(super) fn new(cloud: Cloud) -> Self {
        let (calls, faults) = (CallLog::new(), Faults::new());
        Self { cloud: Mutex::new(cloud), calls, faults, observers: Mutex::default() }
    }

    /// The cloud as it is now.
    pub(super) fn cloud(&self) -> MutexGuard<'_, Cloud> {
        let mut cloud = self.cloud.lock();
        cloud.catch_up();
        cloud
    }

    fn describe(&self, request: &Request, query: String) -> Call {
        let (mut headers, mut body) = (request.headers.clone(), request.body.clone());
        headers.remove(header::AUTHORIZATION);
        let client_id = if is_login(request) {
            body.unset("client_secret");
            body.unset("client_assertion");
            body["client_id"].as_str().unwrap_or(request.param("client_id")).to_owned()
        } else {
            self.cloud().directory.bearer(request).unwrap_or_default().to_owned()
        };
        Call {
            at: Instant::now(),
            method: request.method.clone(),
            path: format!("/{}", request.segments.join("/")),
            query,
            headers,
            body,
            client_id,
            status: None,
            is_login: is_login(request),
        }
    }

    /// Does as much of the work as the fault allows, and gives the reply if there is to be one.
    fn perform(&self, mut request: Request, hit: Option<&(Fault, Injected)>) -> Option<Reply> {
        let Some((fault, handle)) = hit else { return Some(self.cloud().answer(&request)) };
        let render =
            if is_login(&request) { Refusal::into_oauth_reply } else { Refusal::into_reply };
        match fault.effect {
            Effect::Status(status) => return Some(render(usual_error(status))),
            Effect::RetryAfter { status, seconds } => {
                return Some(render(usual_error(status).retry_after(seconds)));
            }
            Effect::Error { status, code, message } => {
                return Some(render(Refusal::new(status, code, message)));
            }
            Effect::Echo(status) => {
                let message = crate::echo(&request.headers, &request.body);
                return Some(render(Refusal::new(status, "BadRequest", message)));
            }
            Effect::WorkLate(delay) => {
                self.cloud().after(delay, move |cloud| drop(cloud.answer(&request)));
                return Some(render(usual_error(504)));
            }
            Effect::Hang => return None,
            Effect::FailOperation { code, message } => {
                request.fate = Fate::Fails(Refusal::new(409, code, message));
            }
            Effect::HoldOperation => request.fate = Fate::Held(handle.clone()),
            Effect::Delay(_) | Effect::LoseReply | Effect::WorkThenHang => {}
        }
        let reply = self.cloud().answer(&request);
        (!matches!(fault.effect, Effect::LoseReply | Effect::WorkThenHang)).then_some(reply)
    }
}

fn usual_error(status: u16) -> Refusal {
    let code = match status {
        401 => "InvalidAuthenticationToken",
        403 => "AuthorizationFailed",
        404 => "ResourceNotFound",
        409 => "Conflict",
        412 => "PreconditionFailed",
        429 => "TooManyRequests",
        502 => "BadGateway",
        503 => "ServiceUnavailable",
        504 => "GatewayTimeout",
        500.. => "InternalServerError",
        _ => "BadRequest",
    };
    let title = StatusCode::from_u16(status).ok().and_then(|status| status.canonical_reason());
    Refusal::new(status, code, title.unwrap_or(code))
}

pub(super) fn router(shared: Arc<Shared>, door: Door) -> axum::Router {
    axum::Router::new().fallback(handle).with_state((shared, door))
}

async fn handle(
    State((shared, door)): State<(Arc<Shared>, Door)>,
    raw: axum::extract::Request,
) -> Response {
    let query = raw.uri().query().unwrap_or_default().to_owned();
    let request = match read(raw, door).await {
        Ok(request) => request,
        Err(refusal) => return respond(refusal.into_reply()),
    };
    let mut call = shared.describe(&request, query);
    if call.client_id == PROBE_CLIENT {
        return respond(shared.cloud().answer(&request));
    }
    let hit = shared.faults.hitting(|fault| fault.matches(&call));
    let extra = match &hit {
        Some((Fault { effect: Effect::Delay(delay), .. }, _)) => *delay,
        _ => Duration::ZERO,
    };
    let delay = shared.cloud().options.latency.saturating_add(extra);
    if !delay.is_zero() {
        tokio::time::sleep(delay).await;
    }

    let reply = shared.perform(request, hit.as_ref());
    call.status = reply.as_ref().map(|reply| reply.status);
    shared.observers.lock().iter().for_each(|observer| observer(&call));
    shared.calls.record(call);
    if let Some((fault, handle)) = hit {
        handle.count_hit();
        if matches!(fault.effect, Effect::Hang | Effect::WorkThenHang) {
            handle.cleared().await;
        }
    }
    reply.map_or_else(hang_up, respond)
}

async fn read(raw: axum::extract::Request, door: Door) -> Result<Request> {
    let (head, body) = raw.into_parts();
    let Ok(bytes) = axum::body::to_bytes(body, MAX_BODY_BYTES).await else {
        refuse!(413, RequestEntityTooLarge, "The request content is larger than 4 MiB.");
    };
    let (path, query) = (head.uri.path(), head.uri.query().unwrap_or_default());
    let segments = path.split('/').filter(|segment| !segment.is_empty());
    let mut request = Request {
        door,
        method: head.method.to_string(),
        path: path.into(),
        segments: segments.map(|it| percent_decode_str(it).decode_utf8_lossy().into()).collect(),
        query: url::form_urlencoded::parse(query.as_bytes()).into_owned().collect(),
        headers: head.headers,
        ..Request::default()
    };
    if request.segments.len() > MAX_SEGMENTS {
        refuse!(414, UriTooLong, "The path has more than {MAX_SEGMENTS} segments.");
    }
    request.origin = format!("https://{}", request.header("host").unwrap_or_default());
    request.body = match request.header("content-type").unwrap_or_default() {
        _ if bytes.is_empty() => Value::Null,
        form if form.starts_with("application/x-www-form-urlencoded") => {
            url::form_urlencoded::parse(&bytes).into_owned().collect()
        }
        json if json.starts_with("application/json") => match serde_json::from_slice(&bytes) {
            Ok(body) => body,
            Err(error) => refuse!(400, InvalidRequestContent, "The content is not JSON: {error}."),
        },
        other => refuse!(415, UnsupportedMediaType, "The media type '{other}' is not supported."),
    };
    Ok(request)
}

fn respond(reply: Reply) -> Response {
    let Reply { status, body, headers } =
        reply.with("x-ms-request-id", guid()).with("x-ms-correlation-request-id", guid());
    let head =
        (StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY), AppendHeaders(headers));
    if body.is_null() {
        head.into_response()
    } else {
        (head.0, head.1, axum::Json(body)).into_response()
    }
}

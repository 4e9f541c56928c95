mod calls;
mod fuzz;
mod logins;
mod recordings;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::Request;
use axum::response::Response;
use azure_core::credentials::Secret;
use parking_lot::Mutex;
use plimsoll_core::Failure;
use plimsoll_kube::Metrics;
use plimsoll_lab::azure::{CLIENT, Options, SUBSCRIPTION, Simulator, TENANT};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::*;

/// A simulated Azure, and every endpoint pointed at it.
pub(crate) struct Lab {
    pub azure: Simulator,
    endpoints: Endpoints,
    metrics: Metrics,
}

impl Lab {
    pub(crate) fn start(options: Options) -> Self {
        let azure = Simulator::start(options).unwrap();
        let url = Some(azure.url().parse().unwrap());
        let managed_identity = Some(azure.managed_identity_url().parse().unwrap());
        let endpoints = Endpoints {
            resource_manager: url.clone(),
            authority: url,
            managed_identity,
            ..Endpoints::default()
        };
        Self { azure, endpoints, metrics: Metrics::default() }
    }

    fn sessions(&self) -> Sessions {
        Sessions::new(self.endpoints.clone(), self.azure.ca_pem().as_bytes(), &self.metrics, false)
            .unwrap()
    }

    fn credentials(&self, proof: Proof) -> Credentials {
        Credentials {
            cloud: self.endpoints.cloud("").unwrap(),
            tenant: TENANT.into(),
            client: CLIENT.into(),
            proof,
        }
    }

    fn secret(&self) -> Proof {
        Proof::Secret(Secret::new(self.azure.credentials().client_secret))
    }

    pub(crate) fn session(&self) -> Arc<Session> {
        self.sessions().get(self.credentials(self.secret()))
    }

    fn logins(&self) -> usize {
        self.azure.calls().iter().filter(|call| call.is_login()).count()
    }
}

#[derive(Clone, Debug, Default)]
struct Canned {
    status: u16,
    headers: Vec<(String, String)>,
    body: String,
}

impl Canned {
    fn new(status: u16, body: Value) -> Self {
        Self { status, body: body.to_string(), headers: Vec::new() }
    }

    fn error(status: u16, code: &str, message: &str) -> Self {
        Self::new(status, json!({"error": {"code": code, "message": message}}))
    }

    fn with(mut self, header: &str, value: &str) -> Self {
        self.headers.push((header.into(), value.into()));
        self
    }
}

/// A server on loopback that gives the replies it is told to, and 500 when it has none.
struct Scripted {
    url: String,
    replies: Arc<Mutex<VecDeque<Canned>>>,
    asked: Arc<Mutex<Vec<String>>>,
    _server: JoinSet<std::io::Result<()>>,
}

impl Scripted {
    async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (replies, asked) =
            (Arc::<Mutex<VecDeque<Canned>>>::default(), Arc::<Mutex<Vec<_>>>::default());
        let (queue, log) = (Arc::clone(&replies), Arc::clone(&asked));
        let router = axum::Router::new().fallback(async move |request: Request| {
            log.lock().push(request.uri().to_string());
            axum::body::to_bytes(request.into_body(), usize::MAX).await.unwrap();
            let reply = queue.lock().pop_front().unwrap_or(Canned::new(500, Value::Null));
            let head = reply
                .headers
                .iter()
                .fold(Response::builder(), |head, (name, value)| head.header(name, value));
            head.status(reply.status).body(axum::body::Body::from(reply.body)).unwrap()
        });
        let mut server = JoinSet::new();
        server.spawn(axum::serve(listener, router).into_future());
        Self { url, replies, asked, _server: server }
    }

    /// A resource manager of this kind, with the simulator as its authority.
    async fn as_azure() -> (Self, Arc<Session>, Lab) {
        let (server, mut lab) = (Self::start().await, Lab::start(Options::default()));
        lab.endpoints.resource_manager = Some(server.url.parse().unwrap());
        (server, lab.session(), lab)
    }

    fn answer(&self, reply: Canned) {
        self.replies.lock().push_back(reply);
    }
}

pub(crate) fn group(name: &str) -> Id {
    Id::group(SUBSCRIPTION, name)
}

async fn write(
    session: &Session,
    method: Method,
    id: &Id,
    body: Value,
) -> Result<Written, Failure> {
    let body = Some(&body).filter(|body| !body.is_null());
    session.write(Write { method, id, query: &[], body, guard: &Guard::None }).await
}

/// Moves the clock on, then lets it run again so that real sockets do not time out at once.
pub(crate) async fn skip(seconds: u64) {
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(seconds)).await;
    tokio::time::resume();
}

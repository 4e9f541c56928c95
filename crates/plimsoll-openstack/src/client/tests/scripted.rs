//! A server for the misbehaviour of proxies and odd clouds, which the simulator does not have.

use std::net::SocketAddr;

use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::serve::Listener;
use axum::{Json, Router};
use parking_lot::Mutex;
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use super::*;

type Script = Arc<dyn Fn(&Request) -> Response + Send + Sync>;

/// Grants every login, and leaves the rest to a script.
pub(super) struct Scripted {
    url: String,
    state: Arc<Mutex<State>>,
    _server: JoinSet<std::io::Result<()>>,
}

struct State {
    script: Script,
    /// The types in the catalog.
    offered: Vec<&'static str>,
    requests: Vec<String>,
    delay: Duration,
}

impl Scripted {
    pub(super) async fn start(tls: Option<TlsAcceptor>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new(State {
            script: Arc::new(|_| Json(json!({})).into_response()),
            offered: vec!["compute", "network", "image"],
            requests: Vec::new(),
            delay: Duration::ZERO,
        }));
        let (shared, own_url) = (state.clone(), url.clone());
        let router = Router::new().fallback(async move |request: Request| {
            let (response, delay) = shared.lock().respond(&own_url, &request);
            axum::body::to_bytes(request.into_body(), usize::MAX).await.unwrap();
            tokio::time::sleep(delay).await;
            response
        });
        let mut server = JoinSet::new();
        match tls {
            Some(tls) => server.spawn(axum::serve(Secured(listener, tls), router).into_future()),
            None => server.spawn(axum::serve(listener, router).into_future()),
        };
        Self { url, state, _server: server }
    }

    pub(super) fn url(&self) -> &str {
        &self.url
    }

    pub(super) fn credentials(&self, settings: &str, cacert: Option<&str>) -> Credentials {
        let auth = format!("auth_url: '{}', user_id: u, password: secret", self.url);
        let yaml = format!("clouds: {{c: {{auth: {{{auth}}}, {settings}}}}}");
        Credentials::parse(yaml.as_bytes(), cacert.map(str::as_bytes), "c", None).unwrap()
    }

    /// A session that has logged in.
    pub(super) async fn session(&self) -> Arc<Session> {
        let session = open(&self.credentials("", None));
        session.project().await.unwrap();
        self.requests();
        session
    }

    pub(super) fn script<R: IntoResponse>(
        &self,
        script: impl Fn(&Request) -> R + Send + Sync + 'static,
    ) {
        self.state.lock().script = Arc::new(move |request| script(request).into_response());
    }

    pub(super) fn offer(&self, kind: &'static str) {
        self.state.lock().offered.push(kind);
    }

    pub(super) fn delay_replies(&self, delay: Duration) {
        self.state.lock().delay = delay;
    }

    /// The requests since the last call, as "login" or "METHOD /path?query".
    pub(super) fn requests(&self) -> Vec<String> {
        std::mem::take(&mut self.state.lock().requests)
    }
}

impl State {
    fn respond(&mut self, url: &str, request: &Request) -> (Response, Duration) {
        if request.uri() != "/v3/auth/tokens" {
            self.requests.push(format!("{} {}", request.method(), request.uri()));
            return ((self.script)(request), self.delay);
        }
        self.requests.push("login".to_owned());
        let endpoints = json!([{"interface": "public", "region_id": "r", "url": url}]);
        let catalog = self.offered.iter().map(|kind| json!({"type": kind, "endpoints": endpoints}));
        // Long expired by our clock, which must not matter.
        let token = json!({"token": {
            "issued_at": "2001-01-01T00:00:00.000000Z",
            "expires_at": "2001-01-01T00:30:00.000000Z",
            "project": {"id": "p1"},
            "catalog": catalog.collect::<Vec<_>>(),
        }});
        let issued = (StatusCode::CREATED, [("x-subject-token", "gAAAAtoken")], Json(token));
        (issued.into_response(), Duration::ZERO)
    }
}

struct Secured(TcpListener, TlsAcceptor);

impl Listener for Secured {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (stream, peer) = self.0.accept().await.unwrap();
            if let Ok(stream) = self.1.accept(stream).await {
                return (stream, peer);
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<SocketAddr> {
        self.0.local_addr()
    }
}

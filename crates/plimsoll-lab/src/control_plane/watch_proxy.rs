//! A way to the apiserver on which caches fall behind and chosen requests fail.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use axum::serve::Listener;
use futures::StreamExt;
use http::{StatusCode, header};
use parking_lot::Mutex;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::TIME_LIMIT;
use super::access::Access;
use crate::serving::{TlsListener, acceptor};

/// Above the apiserver's own limit, so that the refusal is the apiserver's.
const MAX_REQUEST_BYTES: usize = 8 << 20;
const MAX_HELD_CHUNKS: usize = 1 << 16;

/// A loopback proxy that holds back watch events, while every other request passes at once.
///
/// Dropping it cuts its clients off.
pub struct WatchProxy {
    upstream: Arc<Upstream>,
    kubeconfig: PathBuf,
    _stop: DropGuard,
}

type Fault = Box<dyn Fn(&str, &str) -> bool + Send + Sync>;

struct Upstream {
    http: reqwest::Client,
    url: String,
    delay: Mutex<Duration>,
    reply_delay: Mutex<Duration>,
    fault: Mutex<Option<Fault>>,
    stopped: CancellationToken,
}

impl WatchProxy {
    pub(super) async fn start(access: Access, dir: &Path) -> Result<Self> {
        let http = reqwest::Client::builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .tls_certs_only([reqwest::Certificate::from_pem(access.ca_pem.as_bytes())?])
            .build()?;
        let stopped = CancellationToken::new();
        let upstream = Arc::new(Upstream {
            http,
            url: access.url(),
            delay: Mutex::default(),
            reply_delay: Mutex::default(),
            fault: Mutex::default(),
            stopped: stopped.clone(),
        });

        let listener = listen(dir).await?;
        let kubeconfig = Access { port: listener.local_addr()?.port(), ..access }.write_new(dir)?;
        let app = axum::Router::new().fallback(forward).with_state(upstream.clone());
        let server = axum::serve(listener, app);
        tokio::spawn(
            server.with_graceful_shutdown(stopped.clone().cancelled_owned()).into_future(),
        );
        Ok(Self { upstream, kubeconfig, _stop: stopped.drop_guard() })
    }

    /// A kubeconfig file that leads through the proxy.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// Delays each event from now on by `delay` (at most a day), on open watches too. Events keep
    /// their order, and their delays do not add up.
    pub fn set_delay(&self, delay: Duration) {
        *self.upstream.delay.lock() = delay.min(Duration::from_secs(86_400));
    }

    /// Delays every other reply instead, so that a write's event overtakes it.
    pub fn set_reply_delay(&self, delay: Duration) {
        *self.upstream.reply_delay.lock() = delay;
    }

    /// From now on, answers 500 to each request whose method and path are `chosen`, without
    /// passing it on. It replaces an earlier choice.
    pub fn fail(&self, chosen: impl Fn(&str, &str) -> bool + Send + Sync + 'static) {
        *self.upstream.fault.lock() = Some(Box::new(chosen));
    }

    /// Passes every request on again.
    pub fn heal(&self) {
        *self.upstream.fault.lock() = None;
    }
}

async fn forward(State(upstream): State<Arc<Upstream>>, request: Request) -> Response {
    let (method, path) = (request.method().as_str(), request.uri().path());
    if upstream.fault.lock().as_ref().is_some_and(|chosen| chosen(method, path)) {
        let status = serde_json::json!({
            "apiVersion": "v1",
            "kind": "Status",
            "status": "Failure",
            "code": 500,
            "reason": "InternalError",
            "message": "an internal error, injected by the lab",
        });
        return (StatusCode::INTERNAL_SERVER_ERROR, axum::Json(status)).into_response();
    }
    match tokio::time::timeout(TIME_LIMIT, exchange(upstream, request)).await {
        Ok(Ok(response)) => response,
        Ok(Err(error)) => (StatusCode::BAD_GATEWAY, format!("{error:#}")).into_response(),
        Err(_) => StatusCode::GATEWAY_TIMEOUT.into_response(),
    }
}

async fn exchange(upstream: Arc<Upstream>, request: Request) -> Result<Response> {
    let (mut parts, body) = request.into_parts();
    parts.headers.remove(header::HOST);
    parts.headers.remove(header::TRANSFER_ENCODING);
    let mut url = url::Url::parse(&upstream.url)?;
    url.set_path(parts.uri.path());
    url.set_query(parts.uri.query());
    let is_watch =
        url.query_pairs().any(|(key, value)| key == "watch" && value != "false" && value != "0");

    let body = axum::body::to_bytes(body, MAX_REQUEST_BYTES).await?;
    let request = upstream.http.request(parts.method, url).headers(parts.headers).body(body);
    let reply = request.send().await?;
    let (status, mut headers) = (reply.status(), reply.headers().clone());
    headers.remove(header::TRANSFER_ENCODING);
    let body = if is_watch && status.is_success() {
        delayed(upstream, reply)
    } else {
        let delay = *upstream.reply_delay.lock();
        tokio::time::sleep(delay).await;
        Body::new(reqwest::Body::from(reply))
    };
    Ok((status, headers, body).into_response())
}

/// Reads ahead of the client, so that each chunk's delay runs from its own arrival.
fn delayed(upstream: Arc<Upstream>, mut reply: reqwest::Response) -> Body {
    let stopped = upstream.stopped.clone().cancelled_owned();
    let (sender, receiver) = mpsc::channel::<(Instant, reqwest::Result<Bytes>)>(MAX_HELD_CHUNKS);
    tokio::spawn(async move {
        loop {
            let chunk = tokio::select! {
                chunk = reply.chunk() => chunk,
                () = sender.closed() => return,
            };
            let Some(chunk) = chunk.transpose() else { return };
            let (due, broken) = (Instant::now() + *upstream.delay.lock(), chunk.is_err());
            if sender.send((due, chunk)).await.is_err() || broken {
                return;
            }
        }
    });
    let chunks = futures::stream::unfold(receiver, |mut receiver| async {
        let (due, chunk) = receiver.recv().await?;
        tokio::time::sleep_until(due).await;
        Some((chunk, receiver))
    });
    Body::from_stream(chunks.take_until(stopped))
}

/// Serves the apiserver's certificate. kubectl sends its token only over TLS.
async fn listen(dir: &Path) -> Result<TlsListener> {
    let certificate = CertificateDer::from_pem_file(dir.join("tls.crt"))?;
    let key = PrivateKeyDer::from_pem_file(dir.join("tls.key"))?;
    let tcp = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    Ok(TlsListener::new(tcp, acceptor(certificate, key)?))
}

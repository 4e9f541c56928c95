//! A loopback proxy that shows the saboteur all that the operator sends to one API.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::{fs, io};

use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, Request, StatusCode, header};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use plimsoll_lab::{CertificateAuthority, ScratchDir};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use super::api::{self, Api, Names, Purpose};
use super::saboteur::{Fate, Saboteur};

const MAX_REQUEST_BYTES: usize = 8 << 20;

/// Has the taps' certificate, and the kubeconfigs that lead to them.
static FILES: LazyLock<ScratchDir> = LazyLock::new(|| {
    let dir = ScratchDir::new().unwrap();
    CertificateAuthority::new().unwrap().write_serving_certificate(dir.path()).unwrap();
    dir
});

static TLS: LazyLock<TlsAcceptor> = LazyLock::new(|| {
    let certificate = CertificateDer::from_pem_file(FILES.path().join("tls.crt")).unwrap();
    let key = PrivateKeyDer::from_pem_file(FILES.path().join("tls.key")).unwrap();
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certificate], key);
    Arc::new(config.unwrap()).into()
});

pub(super) fn ca_file() -> PathBuf {
    FILES.path().join("ca.crt")
}

/// Starts a tap, which serves for as long as the current runtime does, and returns its URL.
pub(super) async fn before(
    api: Api,
    upstream: &str,
    ca_pem: Option<&[u8]>,
    saboteur: &Arc<Saboteur>,
) -> String {
    // Handshakes are much of what a restart costs, so TLS is only for where it is required.
    let is_secure = matches!(api, Api::Runtime | Api::Azure);
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    let scheme = if is_secure { "https" } else { "http" };
    let url = format!("{scheme}://{}", listener.local_addr().unwrap());
    let roots = ca_pem.map(|pem| reqwest::Certificate::from_pem(pem).unwrap());
    let http = reqwest::Client::builder().no_proxy().http1_only().tls_certs_only(roots);
    let tap = Arc::new(Tap {
        api,
        url: url.clone(),
        upstream: upstream.into(),
        http: http.build().unwrap(),
        names: Mutex::default(),
        saboteur: Arc::clone(saboteur),
    });
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let (tap, _) = (Arc::clone(&tap), stream.set_nodelay(true));
            tokio::spawn(async move {
                if !is_secure {
                    tap.serve(stream).await;
                } else if let Ok(stream) = TLS.accept(stream).await {
                    tap.serve(stream).await;
                }
            });
        }
    });
    url
}

/// The same for the server of a kubeconfig. Returns a copy of that which leads to the tap.
pub(super) async fn kubeconfig(api: Api, file: &Path, saboteur: &Arc<Saboteur>) -> PathBuf {
    let mut config: Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
    let cluster = &mut config["clusters"][0]["cluster"];
    let ca = BASE64_STANDARD.decode(cluster["certificate-authority-data"].as_str().unwrap());
    let url = before(api, cluster["server"].as_str().unwrap(), Some(&ca.unwrap()), saboteur).await;
    cluster["server"] = url.into();
    cluster["certificate-authority-data"] =
        BASE64_STANDARD.encode(fs::read(ca_file()).unwrap()).into();
    let copy = FILES.path().join(file.file_name().unwrap());
    fs::write(&copy, config.to_string()).unwrap();
    copy
}

#[derive(Clone)]
pub(super) struct Reply {
    pub status: StatusCode,
    headers: HeaderMap,
    body: Bytes,
}

impl Reply {
    pub(super) async fn to(request: reqwest::RequestBuilder) -> Option<Self> {
        let reply = request.send().await.ok()?;
        let (status, headers) = (reply.status(), without_framing(reply.headers().clone()));
        Some(Self { status, headers, body: reply.bytes().await.ok()? })
    }
}

struct Tap {
    api: Api,
    url: String,
    upstream: String,
    http: reqwest::Client,
    names: Mutex<Names>,
    saboteur: Arc<Saboteur>,
}

impl Tap {
    async fn serve(self: Arc<Self>, stream: impl AsyncRead + AsyncWrite + Unpin) {
        let service = hyper::service::service_fn(|request| {
            // In a task of its own, so that a fault runs to its end though the caller has died.
            let answer = tokio::spawn(Arc::clone(&self).answer(request));
            async { answer.await.ok().flatten().ok_or_else(|| io::Error::other("hung up")) }
        });
        let http = hyper::server::conn::http1::Builder::new();
        let _ = http.serve_connection(TokioIo::new(stream), service).await;
    }

    /// `None` closes the connection without a word.
    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Option<Response> {
        let life = self.saboteur.life()?;
        let (head, body) = request.into_parts();
        let body = axum::body::to_bytes(Body::new(body), MAX_REQUEST_BYTES).await.ok()?;
        let purpose = self.api.purpose(&head.method, &head.uri, &body, &self.names.lock());
        let url = format!("{}{}", self.upstream, head.uri.path_and_query()?);
        // `Host` is passed on, so that Azure's links lead back here.
        let request = self.http.request(head.method, &url).headers(without_framing(head.headers));
        let (request, lag) = (request.body(body), &self.saboteur.lag);

        let mut reply = match purpose {
            Purpose::Watch => {
                let reply = request.send().await.ok()?;
                let head = (reply.status(), without_framing(reply.headers().clone()));
                return Some((head.0, head.1, Arc::clone(lag).events(reply)).into_response());
            }
            Purpose::List if self.api.is_kubernetes() => lag.kubernetes_list(request).await?,
            Purpose::List => lag.cloud_list(url, request).await?,
            Purpose::Other => Reply::to(request).await?,
            Purpose::Write(attempt) => {
                let send = async {
                    let reply = Reply::to(request).await?;
                    let created = attempt.creates.clone().filter(|_| self.api == Api::OpenStack);
                    self.names
                        .lock()
                        .extend(created.and_then(|it| api::id_in(&reply.body).zip(Some(it))));
                    Some(reply)
                };
                match self.saboteur.write(life, &attempt, send).await? {
                    Fate::Made(reply) => reply,
                    Fate::Refused(status) => return Some(self.refuse(status)),
                }
            }
        };
        if self.api == Api::OpenStack {
            // The catalog must lead back here too.
            let text = String::from_utf8_lossy(&reply.body);
            reply.body = text.replace(&self.upstream, &self.url).into();
        }
        Some((reply.status, reply.headers, Body::from(reply.body)).into_response())
    }

    fn refuse(&self, status: u16) -> Response {
        let pause = (status == 429).then_some([(header::RETRY_AFTER, "1")]);
        let body = axum::Json(self.api.refusal(status));
        (StatusCode::from_u16(status).unwrap(), pause, body).into_response()
    }
}

fn without_framing(mut headers: HeaderMap) -> HeaderMap {
    for name in [header::CONTENT_LENGTH, header::TRANSFER_ENCODING, header::ACCEPT_ENCODING] {
        headers.remove(name);
    }
    headers
}

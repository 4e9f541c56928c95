//! As much of the OCI distribution API as pushing and pulling take.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, Query};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::{StreamExt, stream};
use http::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, LOCATION, WWW_AUTHENTICATE};
use http::request::Parts;
use http::{Method, StatusCode};
use parking_lot::Mutex;
use serde_json::json;

use super::publisher::{MANIFEST_TYPE, digest};
use super::{Auth, Fault, PASSWORD, USER};

const LARGEST_UPLOAD: usize = 64 << 20;

pub(super) struct State {
    auth: Auth,
    /// Blobs and manifests, by the path that they are read from.
    content: HashMap<String, Bytes>,
    /// The scope of each token that was given out.
    tokens: HashMap<String, String>,
    pub fault: Option<Fault>,
    pub reads: Vec<Read>,
}

pub(super) struct Read {
    pub path: String,
    pub with_credentials: bool,
}

type Parameters = HashMap<String, String>;

/// `url` is where the router is served.
pub(super) fn router(state: Arc<Mutex<State>>, url: &str) -> Router {
    let url = url.to_owned();
    let answer = move |request: Parts, Query(query): Query<Parameters>, body: Bytes| {
        std::future::ready(state.lock().answer(&url, &request, &query, body))
    };
    Router::new().fallback(answer).layer(DefaultBodyLimit::max(LARGEST_UPLOAD))
}

impl State {
    pub(super) fn new(auth: Auth) -> Self {
        let (content, tokens) = Default::default();
        Self { auth, content, tokens, fault: None, reads: Vec::new() }
    }

    fn answer(&mut self, url: &str, request: &Parts, query: &Parameters, body: Bytes) -> Response {
        let path = request.uri.path();
        let shown = request.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
        let password = format!("Basic {}", BASE64_STANDARD.encode(format!("{USER}:{PASSWORD}")));
        let has_password = shown == Some(&password);
        if request.method != Method::GET {
            return match has_password || self.auth == Auth::Anonymous {
                true => self.store(path, query, body),
                false => self.challenge(url),
            };
        }

        self.reads.push(Read { path: path.into(), with_credentials: shown.is_some() });
        if let Some(Fault::Status(code)) = self.fault {
            return StatusCode::from_u16(code).unwrap_or_default().into_response();
        }
        if path == "/token" {
            return self.token(has_password, query);
        }
        let admitted = match self.auth {
            Auth::Anonymous => true,
            Auth::Basic => has_password,
            Auth::Token => shown.is_some_and(|token| self.covers(token, path)),
        };
        if admitted { self.read(path) } else { self.challenge(url) }
    }

    fn challenge(&self, url: &str) -> Response {
        let challenge = match self.auth {
            Auth::Token => format!(r#"Bearer realm="{url}/token",service="lab""#),
            _ => r#"Basic realm="lab""#.into(),
        };
        ([(WWW_AUTHENTICATE, challenge)], error(StatusCode::UNAUTHORIZED, "UNAUTHORIZED"))
            .into_response()
    }

    fn token(&mut self, has_password: bool, query: &Parameters) -> Response {
        if self.fault == Some(Fault::NoTokens) {
            return StatusCode::SERVICE_UNAVAILABLE.into_response();
        }
        let Some(scope) = query.get("scope").filter(|_| has_password) else {
            return error(StatusCode::UNAUTHORIZED, "UNAUTHORIZED");
        };
        let token = uuid::Uuid::new_v4().to_string();
        self.tokens.insert(format!("Bearer {token}"), scope.clone());
        axum::Json(json!({"token": token})).into_response()
    }

    fn covers(&self, token: &str, path: &str) -> bool {
        let repository = self.tokens.get(token).and_then(|scope| scope.split(':').nth(1));
        repository.is_some_and(|name| path.starts_with(&format!("/v2/{name}/")))
    }

    fn store(&mut self, path: &str, query: &Parameters, body: Bytes) -> Response {
        let place = match (path.split_once("/blobs/uploads/"), query.get("digest")) {
            (Some(_), None) => {
                return (StatusCode::ACCEPTED, [(LOCATION, format!("{path}1"))]).into_response();
            }
            (Some(_), Some(claimed)) if *claimed != digest(&body) => {
                return error(StatusCode::BAD_REQUEST, "DIGEST_INVALID");
            }
            (Some((name, _)), Some(digest)) => format!("{name}/blobs/{digest}"),
            (None, _) => path.into(),
        };
        self.content.insert(place, body);
        StatusCode::CREATED.into_response()
    }

    fn read(&self, path: &str) -> Response {
        let is_blob = path.contains("/blobs/");
        let content = match self.content.get(path) {
            Some(content) => content.clone(),
            None if path == "/v2/" => return "{}".into_response(),
            None if is_blob => return error(StatusCode::NOT_FOUND, "BLOB_UNKNOWN"),
            None => return error(StatusCode::NOT_FOUND, "MANIFEST_UNKNOWN"),
        };
        match self.fault {
            _ if !is_blob => ([(CONTENT_TYPE, MANIFEST_TYPE)], content).into_response(),
            Some(Fault::WrongBytes) => content.to_ascii_uppercase().into_response(),
            Some(Fault::BrokenDownload) => {
                let half = stream::iter([Ok(content.slice(..content.len() / 2))]);
                // The pause lets the first half go out.
                let cut = stream::once(tokio::time::sleep(Duration::from_millis(20)))
                    .map(|()| Err(std::io::Error::other("cut")));
                ([(CONTENT_LENGTH, content.len())], Body::from_stream(half.chain(cut)))
                    .into_response()
            }
            _ => content.into_response(),
        }
    }
}

fn error(status: StatusCode, code: &str) -> Response {
    (status, axum::Json(json!({"errors": [{"code": code, "message": code.to_lowercase()}]})))
        .into_response()
}

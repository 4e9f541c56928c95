//! Calls to a registry, and what their failures mean.
//!
//! No body or URL is ever quoted: they may hold a request id, or a signature that grants access.
//! The three calls that a pull takes are made here because oci-client reads manifests, tokens and
//! errors without a size limit.

use std::time::Duration;

use aws_lc_rs::digest::{self, Algorithm, SHA256, SHA512};
use http::header::{ACCEPT, AUTHORIZATION, WWW_AUTHENTICATE};
use http::{HeaderValue, StatusCode};
use parking_lot::Mutex;
use plimsoll_client::{Trust, body_within, distrust, is_local};
use plimsoll_core::{Failure, Impact};
use reqwest::{Client, RequestBuilder, Response};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::Url;

use super::access::{Access, Place, join};
use super::{malformed, too_large};

const SILENCE_DEADLINE: Duration = Duration::from_secs(20);
const CALL_DEADLINE: Duration = Duration::from_mins(2);
/// What the distribution specification asks clients to accept.
const MANIFEST_LIMIT_MIB: usize = 4;
const TOKEN_LIMIT_KIB: usize = 64;
const MANIFEST_TYPES: &str = "application/vnd.oci.image.manifest.v1+json, \
                              application/vnd.docker.distribution.manifest.v2+json";

/// The repository of one OCM component, for the length of one pull.
pub(super) struct Repository {
    client: Client,
    host: String,
    path: String,
    root: Url,
    password: Option<HeaderValue>,
    /// The answer to the registry's last challenge.
    authorization: Mutex<Option<HeaderValue>>,
    recheck: Duration,
}

impl Repository {
    pub(super) fn new(
        access: &Access,
        trust: &Trust,
        repo: &str,
        component: &str,
        recheck: Duration,
    ) -> Result<Self, Failure> {
        let place = Place::parse(repo)
            .ok_or_else(|| invalid_source("its repo is not given as HOST[:PORT][/PATH]"))?;
        let path = join(&place.path, &format!("component-descriptors/{component}"));
        if !path.split('/').all(is_word) {
            return Err(invalid_source(format!("{path:?} cannot be a repository's name")));
        }
        let (plain, password) = access.to(&place);
        let (scheme, host) = (if plain { "http" } else { "https" }, place.host);
        // Docker Hub goes by a name that is not its address.
        let address = if host == "docker.io" { "index.docker.io" } else { &host };
        let root = Url::parse(&format!("{scheme}://{address}/v2/{path}/"))?;
        // Redirects are followed, as blobs often lie elsewhere. Credentials stay at their origin.
        let client = trust.client(|| {
            let builder = Client::builder()
                .user_agent(concat!("plimsoll/", env!("CARGO_PKG_VERSION")))
                .connect_timeout(SILENCE_DEADLINE)
                .read_timeout(SILENCE_DEADLINE)
                .referer(false)
                .https_only(!plain);
            if is_local(&root) { builder.no_proxy() } else { builder }
        })?;
        Ok(Self { client, host, path, root, password, authorization: Mutex::default(), recheck })
    }

    /// The OCI manifest that a tag names.
    pub(super) async fn manifest<T: DeserializeOwned>(&self, tag: &str) -> Result<T, Failure> {
        if !is_word(tag) {
            return Err(invalid_source(format!("{tag:?} cannot be a tag")));
        }
        let path = format!("manifests/{tag}");
        let manifest = self.read(&path, MANIFEST_TYPES, MANIFEST_LIMIT_MIB).await?;
        let manifest = manifest.ok_or_else(|| too_large("its manifest is", MANIFEST_LIMIT_MIB))?;
        serde_json::from_slice(&manifest).map_err(|_| malformed("it has no OCI image manifest"))
    }

    /// A whole blob, which has the digest that was asked for.
    pub(super) async fn blob(&self, digest: &str, limit_mib: usize) -> Result<Vec<u8>, Failure> {
        let (algorithm, expected) = parse_digest(digest)
            .ok_or_else(|| invalid_source("its ref is not a SHA-256 or SHA-512 digest"))?;
        let blob = self.read(&format!("blobs/{digest}"), "*/*", limit_mib).await?;
        let blob = blob.ok_or_else(|| too_large("it is", limit_mib))?;
        let found = digest::digest(algorithm, &blob);
        let found: Vec<_> = found.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
        if found.concat() != expected {
            return Err(self.fault("DigestMismatch", "sent content that has another digest"));
        }
        Ok(blob)
    }

    /// `None` if it is too large.
    async fn read(
        &self,
        path: &str,
        types: &str,
        limit_mib: usize,
    ) -> Result<Option<Vec<u8>>, Failure> {
        let url = self.root.join(path)?;
        let get = || {
            let authorization = self.authorization.lock().clone();
            self.send(self.client.get(url.clone()).header(ACCEPT, types), authorization)
        };
        let work = async {
            let mut reply = get().await?;
            // A host that we were sent on to has no say in where the password goes.
            if reply.status() == StatusCode::UNAUTHORIZED && reply.url().origin() == url.origin() {
                let answer = self.answer(reply.headers()).await?;
                *self.authorization.lock() = Some(answer);
                reply = get().await?;
            }
            match reply.status().as_u16() {
                200 => body_within(reply, limit_mib << 20).await.map_err(|it| self.cut_off(it)),
                401 | 403 => Err(self.refused()),
                404 => Err(self.missing()),
                code => Err(self.unavailable(&format!("it answered {code}"))),
            }
        };
        let ended = tokio::time::timeout(CALL_DEADLINE, work).await;
        ended.unwrap_or_else(|_| Err(self.unavailable("it did not finish within 2 minutes")))
    }

    /// What to show a registry that has challenged us: a token if it names a place to get one.
    async fn answer(&self, headers: &http::HeaderMap) -> Result<HeaderValue, Failure> {
        #[derive(Deserialize)]
        struct Issued {
            token: Option<String>,
            access_token: Option<String>,
        }
        let mut challenges = headers.get_all(WWW_AUTHENTICATE).iter();
        let Some(mut service) = challenges.find_map(|it| token_service(it.to_str().ok()?)) else {
            return self.password.clone().ok_or_else(|| self.refused());
        };
        service.query_pairs_mut().append_pair("scope", &format!("repository:{}:pull", self.path));
        let reply = self.send(self.client.get(service), self.password.clone()).await?;
        let no_token = || self.unavailable("it gave out no token");
        let body = match reply.status().as_u16() {
            200 => {
                body_within(reply, TOKEN_LIMIT_KIB << 10).await.map_err(|it| self.cut_off(it))?
            }
            401 | 403 => return Err(self.refused()),
            _ => return Err(no_token()),
        };
        let body = body.ok_or_else(|| {
            self.unavailable(&format!(
                "its token is larger than the limit of {TOKEN_LIMIT_KIB} KiB"
            ))
        })?;
        let Issued { token, access_token } =
            serde_json::from_slice(&body).map_err(|_| no_token())?;
        let token = token.into_iter().chain(access_token).find(|it| !it.is_empty());
        let bearer = format!("Bearer {}", token.ok_or_else(no_token)?);
        HeaderValue::try_from(bearer).map_err(|_| no_token())
    }

    async fn send(
        &self,
        mut request: RequestBuilder,
        authorization: Option<HeaderValue>,
    ) -> Result<Response, Failure> {
        if let Some(mut value) = authorization {
            value.set_sensitive(true);
            request = request.header(AUTHORIZATION, value);
        }
        request.send().await.map_err(|error| match distrust(&error, "--ca-certs") {
            Some(problem) => {
                let problem = format!("has a certificate that {problem}");
                self.fault("UntrustedCertificate", &problem).with_impact(Impact::Unseen)
            }
            None => self.unavailable(&innermost(error)),
        })
    }

    fn cut_off(&self, error: reqwest::Error) -> Failure {
        let message = format!("the download from {} broke off: {}", self.host, innermost(error));
        Failure::transient("RegistryUnavailable", message)
    }

    fn unavailable(&self, cause: &str) -> Failure {
        let message = format!("the registry {} is unavailable: {cause}", self.host);
        Failure::transient("RegistryUnavailable", message)
    }

    fn refused(&self) -> Failure {
        let problem = match self.password {
            None => "wants credentials, and none are configured for it",
            Some(_) => "refused the credentials",
        };
        self.fault("RegistryAccessDenied", problem).with_impact(Impact::Unseen)
    }

    fn missing(&self) -> Failure {
        self.fault("NotInRegistry", &format!("does not have it in {}", self.path))
    }

    fn fault(&self, reason: &'static str, problem: &str) -> Failure {
        let message = format!("the registry {} {problem}", self.host);
        Failure::permanent(reason, message).again_in(self.recheck)
    }
}

/// Where a `Bearer` challenge says that tokens are to be had.
pub(super) fn token_service(header: &str) -> Option<Url> {
    let mut challenges = http_auth::ChallengeParser::new(header).map_while(Result::ok);
    let bearer = challenges.find(|it| it.scheme.eq_ignore_ascii_case("bearer"))?;
    let parameter = |name: &str| {
        let found = bearer.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.to_unescaped())
    };
    let mut url = Url::parse(&parameter("realm")?).ok()?;
    url.query_pairs_mut().extend_pairs(parameter("service").map(|it| ("service", it)));
    Some(url)
}

fn innermost(error: reqwest::Error) -> String {
    let error: &dyn std::error::Error = &error.without_url();
    let causes = std::iter::successors(Some(error), |&error| error.source());
    causes.last().unwrap_or(error).to_string()
}

/// These go into URLs as they are.
fn is_word(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}

fn parse_digest(text: &str) -> Option<(&'static Algorithm, &str)> {
    let (algorithm, hex) = match text.split_once(':')? {
        ("sha256", hex) => (&SHA256, hex),
        ("sha512", hex) => (&SHA512, hex),
        _ => return None,
    };
    let is_hex = hex.chars().all(|c| matches!(c, '0'..='9' | 'a'..='f'));
    (is_hex && hex.len() == 2 * algorithm.output_len()).then_some((algorithm, hex))
}

pub(super) fn invalid_source(problem: impl AsRef<str>) -> Failure {
    Failure::permanent("InvalidSource", problem)
}

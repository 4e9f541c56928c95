//! The calls that one credential makes.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use plimsoll_client::{Holds, Tokens, in_time};
use plimsoll_core::Failure;
use reqwest::header::HeaderValue;
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::OnceCell;
use tokio::time::Instant;

use super::classify::{classify, is_absent, undecodable};
use super::credentials::{Credentials, Endpoint};
use super::keystone::{self, AUTH_TOKEN, Project, Token};
use super::paging::Pages;
use super::service::Service;
use super::transport::{Reply, Transport, request};
use super::{Fingerprint, reason, refused};

/// How old a catalog must be before a service that it lacks is looked for again.
const CATALOG_AGE: Duration = Duration::from_secs(5 * 60);

const OLDEST_COMPUTE_VERSION: u32 = 38;
const NEWEST_COMPUTE_VERSION: u32 = 60;

pub(crate) struct Session {
    id: Fingerprint,
    credentials: Credentials,
    transport: Transport,
    tokens: Tokens<Token>,
    accepted: Mutex<Option<Instant>>,
    compute_version: OnceCell<u32>,
    extensions: OnceCell<HashSet<String>>,
    /// Services that are not to be called for now.
    paused: Holds<Service>,
    /// Services that refused a new token, so that another login would not help.
    distrustful: Holds<Service>,
    refused_writes: Holds<Fingerprint>,
}

struct Call<'a> {
    service: Service,
    method: Method,
    /// `None` for the version document.
    path: Option<&'a [&'a str]>,
    query: &'a [(&'a str, &'a str)],
    body: Option<&'a Value>,
    compute_version: Option<u32>,
}

/// A reply, and what it means if it is not a success.
struct Answer {
    reply: Reply,
    failure: Option<Failure>,
}

impl Session {
    pub(super) fn new(credentials: Credentials, transport: Transport) -> Self {
        Self {
            id: credentials.fingerprint(),
            credentials,
            transport,
            tokens: Tokens::default(),
            accepted: Mutex::default(),
            compute_version: OnceCell::new(),
            extensions: OnceCell::new(),
            paused: Holds::default(),
            distrustful: Holds::default(),
            refused_writes: Holds::default(),
        }
    }

    /// Logs in if need be. Makes no call while the token is good.
    pub(crate) async fn project(&self) -> Result<Project, Failure> {
        Ok(self.token().await?.project.clone())
    }

    /// The URLs that clouds.yaml puts in place of the catalog's. What they answer is only as
    /// trustworthy as that file's author.
    pub(crate) fn overrides(&self) -> Vec<(Service, String)> {
        let overridden = |(service, endpoint): (&Service, &Endpoint)| match endpoint {
            Endpoint::Override(url) => Some((*service, url.clone())),
            Endpoint::Interface(_) => None,
        };
        self.credentials.endpoints.iter().filter_map(overridden).collect()
    }

    /// Equal for equal credentials.
    pub(crate) fn id(&self) -> Fingerprint {
        self.id
    }

    /// The time since the cloud last accepted this credential; `Duration::MAX` if it never has.
    pub(crate) fn idle_for(&self) -> Duration {
        self.accepted.lock().map_or(Duration::MAX, |at| at.elapsed())
    }

    pub(crate) async fn offers(&self, service: Service) -> Result<bool, Failure> {
        Ok(self.token_for(service).await?.roots.contains_key(&service))
    }

    /// Whether Neutron has the extension. Its list is read once.
    pub(crate) async fn has_extension(&self, alias: &str) -> Result<bool, Failure> {
        #[derive(Deserialize)]
        struct Extension {
            alias: String,
        }
        let read = self.extensions.get_or_try_init(|| async {
            let all = self.list(Service::Network, &["extensions"], &[], "extensions").await?;
            Ok(all.into_iter().map(|Extension { alias }| alias).collect())
        });
        Ok(in_time(Service::Network.name(), read).await?.contains(alias))
    }

    /// The minor microversion that every call to Nova uses. It is discovered once.
    pub(crate) async fn compute_version(&self) -> Result<u32, Failure> {
        let discover = self.compute_version.get_or_try_init(|| Box::pin(self.discover_version()));
        in_time(Service::Compute.name(), discover).await.copied()
    }

    /// Every page of a list. `key` is the name of the array in the reply.
    pub(crate) async fn list<T: DeserializeOwned>(
        &self,
        service: Service,
        path: &[&str],
        query: &[(&str, &str)],
        key: &str,
    ) -> Result<Vec<T>, Failure> {
        in_time(service.name(), async {
            let mut pages = Pages::new(service, key);
            loop {
                let query = pages.query(query);
                let call = self.call(service, Method::GET, path, &query).await?;
                let body = self.answer(&call).await?.into_body();
                if !pages.add(&body.map_err(|failure| pages.interrupted(failure))?)? {
                    return Ok(pages.into_items());
                }
            }
        })
        .await
    }

    /// `None` only if the service itself says that there is no such resource.
    pub(crate) async fn get(
        &self,
        service: Service,
        path: &[&str],
    ) -> Result<Option<Value>, Failure> {
        in_time(service.name(), async {
            let answer = self.answer(&self.call(service, Method::GET, path, &[]).await?).await?;
            if is_absent(service, &answer.reply) {
                return Ok(None);
            }
            decode(service, &answer.into_body()?).map(Some)
        })
        .await
    }

    /// `None` only if a DELETE finds no such resource. An empty reply is `Value::Null`.
    pub(crate) async fn send(
        &self,
        service: Service,
        method: Method,
        path: &[&str],
        query: &[(&str, &str)],
        body: Option<&Value>,
    ) -> Result<Option<Value>, Failure> {
        let write = Fingerprint::of([
            format!("{service} {method} {path:?} {query:?}"),
            body.map(Value::to_string).unwrap_or_default(),
        ]);
        self.refused_writes.check(&write)?;
        in_time(service.name(), async {
            let call = Call { body, ..self.call(service, method, path, query).await? };
            let answer = self.answer(&call).await?;
            if call.method == Method::DELETE && is_absent(service, &answer.reply) {
                return Ok(None);
            }
            if let Some(failure @ Failure::Permanent(_)) = &answer.failure {
                self.refused_writes.place(write, failure);
            }
            match answer.into_body()?.trim_ascii() {
                [] => Ok(Some(Value::Null)),
                // Some versions acknowledge with a line of text, such as "202 Accepted".
                [b'2', b'0', _, b' ', ..] => Ok(Some(Value::Null)),
                body => decode(service, body).map(Some),
            }
        })
        .await
    }

    async fn call<'a>(
        &self,
        service: Service,
        method: Method,
        path: &'a [&'a str],
        query: &'a [(&'a str, &'a str)],
    ) -> Result<Call<'a>, Failure> {
        let compute_version = match service {
            Service::Compute => Some(self.compute_version().await?),
            _ => None,
        };
        Ok(Call { service, method, path: Some(path), query, body: None, compute_version })
    }

    async fn discover_version(&self) -> Result<u32, Failure> {
        #[derive(Deserialize)]
        struct Document {
            version: Range,
        }
        #[derive(Deserialize)]
        struct Range {
            /// Empty or absent where there are no microversions.
            version: Option<String>,
        }
        let service = Service::Compute;
        let (method, query) = (Method::GET, &[]);
        let call = Call { service, method, path: None, query, body: None, compute_version: None };
        let document: Document = decode(service, &self.answer(&call).await?.into_body()?)?;
        let newest = document.version.version.and_then(|v| v.strip_prefix("2.")?.parse().ok());
        let newest: u32 = newest.unwrap_or(0);
        if newest < OLDEST_COMPUTE_VERSION {
            let message = format!(
                "Nova's newest microversion is 2.{newest}, and 2.{OLDEST_COMPUTE_VERSION} is needed"
            );
            let failure = refused(reason::SERVICE_NOT_OFFERED, message);
            self.paused.place(service, &failure);
            return Err(failure);
        }
        Ok(newest.min(NEWEST_COMPUTE_VERSION))
    }

    /// Makes the call, and once more with a new token if the service refuses the old one.
    async fn answer(&self, call: &Call<'_>) -> Result<Answer, Failure> {
        let service = call.service;
        self.paused.check(&service)?;
        let token = self.token_for(service).await?;
        let mut answer = self.attempt(call, &token).await?;
        if answer.reply.status == StatusCode::UNAUTHORIZED {
            self.distrustful.check(&service)?;
            self.tokens.discard(&token);
            answer = self.attempt(call, &*self.token().await?).await?;
        }
        match &answer.failure {
            Some(failure) if answer.reply.status == StatusCode::UNAUTHORIZED => {
                let failure = failure.clone().context("a new token was refused");
                self.distrustful.place(service, &failure);
                return Err(failure);
            }
            Some(_) if !is_absent(service, &answer.reply) => {}
            // Anyone may read the version document, so that proves nothing.
            _ if call.path.is_none() => {}
            _ => {
                self.distrustful.lift(&service);
                self.note_accepted();
            }
        }
        Ok(answer)
    }

    async fn attempt(&self, call: &Call<'_>, token: &Token) -> Result<Answer, Failure> {
        let service = call.service;
        let root = token.roots.get(&service).ok_or_else(|| not_offered(service, token))?;
        let url = match call.path {
            Some(path) => root.url(path, call.query),
            None => root.version_document(),
        };
        let _turn = self.transport.turn().await?;
        // The service may have asked for a pause while we waited.
        self.paused.check(&service)?;

        let mut request = request(call.method.clone(), url, call.body.map(Value::to_string));
        let headers = request.headers_mut();
        headers.insert(AUTH_TOKEN, token.value.clone());
        if let Some(minor) = call.compute_version {
            let value = |prefix| HeaderValue::try_from(format!("{prefix}2.{minor}"));
            headers.insert("openstack-api-version", value("compute ")?);
            headers.insert("x-openstack-nova-api-version", value("")?);
        }
        let reply = self.transport.exchange(service.name(), request).await?;

        let failure = (!reply.status.is_success()).then(|| {
            let user_data = call.body.and_then(|body| body["server"]["user_data"].as_str());
            let secrets = [token.value.to_str().ok(), user_data].map(Option::unwrap_or_default);
            classify(service.name(), &reply, &secrets)
        });
        if let Some(failure @ Failure::Transient(_)) = &failure {
            self.paused.place(service, failure);
        }
        Ok(Answer { reply, failure })
    }

    async fn token(&self) -> Result<Arc<Token>, Failure> {
        // Boxed, so that every call's future does not carry room for a login.
        let log_in = async {
            let token = Box::pin(keystone::log_in(&self.transport, &self.credentials)).await?;
            self.note_accepted();
            Ok(token)
        };
        self.tokens.get(log_in).await
    }

    /// A token whose catalog either has `service` or is recent.
    async fn token_for(&self, service: Service) -> Result<Arc<Token>, Failure> {
        let token = self.token().await?;
        if token.roots.contains_key(&service) {
            return Ok(token);
        }
        self.tokens.renew_at_age(CATALOG_AGE);
        self.token().await
    }

    fn note_accepted(&self) {
        *self.accepted.lock() = Some(Instant::now());
    }
}

impl Answer {
    fn into_body(self) -> Result<Vec<u8>, Failure> {
        self.failure.map_or(Ok(self.reply.body), Err)
    }
}

fn decode<T: DeserializeOwned>(service: Service, body: &[u8]) -> Result<T, Failure> {
    serde_json::from_slice(body).map_err(|error| undecodable(service.name(), &error))
}

fn not_offered(service: Service, token: &Token) -> Failure {
    let (kind, region) = (service.types()[0], &token.project.region);
    let message = format!("the cloud offers no {service} ({kind}) endpoint in region {region:?}");
    refused(reason::SERVICE_NOT_OFFERED, message)
}

//! The calls that one credential makes.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use plimsoll_client::text::without;
use plimsoll_client::{Fingerprint, Holds, Reply, Tokens, in_time, request};
use plimsoll_core::{Failure, Impact};
use reqwest::Method;
use reqwest::header::{AUTHORIZATION, HeaderValue, IF_MATCH, IF_NONE_MATCH};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Semaphore;
use url::Url;

use super::classify::{classify, is_absent, undecodable};
use super::imagined::Imagined;
use super::login::{Credentials, Token, log_in};
use super::operation::{Operation, Progress};
use super::sessions::Common;
use super::{Id, Kind, reason};

const AZURE: &str = "Azure";
const IN_FLIGHT_LIMIT: usize = 16;
const PAGE_LIMIT: usize = 1000;
const LIST_LIMIT_MIB: usize = 256;
/// The keys of a request under which everything is secret.
const SECRET_KEYS: [&str; 3] = ["customData", "adminPassword", "protectedSettings"];

/// A subscription, and whether the calls are writes. Azure limits reads and writes apart.
pub(super) type Bucket = (String, bool);
type Query<'a> = &'a [(&'a str, &'a str)];

/// What must hold for a write to be carried out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Guard {
    None,
    /// The resource does not exist.
    Absent,
    /// The resource still has this ETag.
    Unchanged(String),
}

pub(crate) struct Write<'a> {
    pub method: Method,
    pub id: &'a Id,
    pub query: Query<'a>,
    pub body: Option<&'a Value>,
    pub guard: &'a Guard,
}

#[derive(Debug)]
pub(crate) enum Written {
    Accepted {
        /// Null if the reply was empty.
        answer: Value,
        /// What is left to do, and the pause that Azure asks for before the first poll.
        operation: Option<(Box<Operation>, Option<Duration>)>,
    },
    /// The guard did not hold, so nothing was done.
    Outdated,
}

struct Call<'a> {
    method: Method,
    url: Url,
    /// What metrics call the subject.
    resource: &'static str,
    body: Option<&'a Value>,
    guard: &'a Guard,
}

impl Call<'_> {
    fn get(url: Url, resource: &'static str) -> Self {
        Self { method: Method::GET, url, resource, body: None, guard: &Guard::None }
    }

    fn subscription(&self) -> String {
        self.url.path_segments().and_then(|mut it| it.nth(1)).unwrap_or_default().to_lowercase()
    }
}

pub(crate) struct Session {
    id: Fingerprint,
    credentials: Credentials,
    common: Arc<Common>,
    tokens: Tokens<Token>,
    /// By subscription, so that one that hangs holds up no other.
    in_flight: Mutex<HashMap<String, Arc<Semaphore>>>,
    /// Subscriptions that refused a new token, so that another login would not help.
    distrustful: Holds<String>,
}

impl Session {
    pub(super) fn new(credentials: Credentials, common: Arc<Common>) -> Self {
        Self {
            id: credentials.fingerprint(),
            credentials,
            common,
            tokens: Tokens::default(),
            in_flight: Mutex::default(),
            distrustful: Holds::default(),
        }
    }

    /// Equal for equal credentials.
    pub(crate) fn id(&self) -> Fingerprint {
        self.id
    }

    /// Logs in if need be, and fails if `subscription` is known to refuse the token.
    pub(crate) async fn log_in(&self, subscription: &str) -> Result<(), Failure> {
        in_time(AZURE, self.token()).await?;
        self.distrustful.check(&subscription.to_lowercase())
    }

    /// `None` only if Azure itself says that there is no such resource.
    pub(crate) async fn get(&self, id: &Id, query: Query<'_>) -> Result<Option<Value>, Failure> {
        // Only Azure can expand what a rehearsal has merely retagged.
        let is_whole =
            |it: &Value| query.is_empty() || it["properties"]["instanceView"].is_object();
        let known = self.imagined().and_then(|it| it.find(id.key()));
        if let Some(known) = known.filter(|it| it.as_ref().is_none_or(is_whole)) {
            return Ok(known);
        }
        let call = Call::get(self.url(id.segments(), id.kind(), query)?, id.kind().collection);
        let reply = in_time(AZURE, self.answer(&call)).await?;
        match serde_json::from_slice(&reply.body) {
            _ if is_absent(&reply) => Ok(None),
            _ if !reply.status.is_success() => Err(classify(&reply, &[])),
            Ok(resource @ Value::Object(_)) => Ok(match self.imagined() {
                Some(imagined) if query.is_empty() => imagined.amend(resource),
                _ => Some(resource),
            }),
            _ => Err(undecodable("a resource")),
        }
    }

    /// Whether Azure says that nothing is at a path. A refusal to say is no such word.
    pub(crate) async fn lacks(&self, path: &Id, api: &Kind) -> Result<bool, Failure> {
        let call = Call::get(self.url(path.segments(), api, &[])?, "images");
        let reply = in_time(AZURE, self.answer(&call)).await?;
        match reply.status.as_u16() {
            200..300 | 403 => Ok(false),
            _ if is_absent(&reply) => Ok(true),
            _ => Err(classify(&reply, &[])),
        }
    }

    pub(super) fn imagined(&self) -> Option<&Imagined> {
        self.common.imagined.as_ref()
    }

    /// Every page of the resources of a kind in `parent`. A parent that does not exist has none.
    pub(crate) async fn list<T: DeserializeOwned>(
        &self,
        parent: &Id,
        kind: &Kind,
        query: Query<'_>,
    ) -> Result<Vec<T>, Failure> {
        let Some(imagined) = self.imagined() else { return self.pages(parent, kind, query).await };
        let real = match imagined.is_emptied(parent.key()) {
            true => Vec::new(),
            false => self.pages(parent, kind, query).await?,
        };
        serde_json::from_value(imagined.list(parent, kind, real).into())
            .map_err(|_| undecodable("a list"))
    }

    async fn pages<T: DeserializeOwned>(
        &self,
        parent: &Id,
        kind: &Kind,
        query: Query<'_>,
    ) -> Result<Vec<T>, Failure> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Page<T> {
            value: Vec<T>,
            next_link: Option<String>,
        }
        let mut url = self.url(&parent.collection(kind), kind, query)?;
        in_time(AZURE, async move {
            let (mut items, mut bytes) = (Vec::new(), 0);
            for number in 0..PAGE_LIMIT {
                let reply = self.answer(&Call::get(url, kind.collection)).await?;
                if number == 0 && is_absent(&reply) {
                    return Ok(items);
                } else if !reply.status.is_success() {
                    return Err(classify(&reply, &[]));
                }
                bytes += reply.body.len();
                if bytes > LIST_LIMIT_MIB << 20 {
                    break;
                }
                let page: Page<T> =
                    serde_json::from_slice(&reply.body).map_err(|_| undecodable("a list"))?;
                items.extend(page.value);
                let Some(next) = page.next_link.filter(|link| !link.is_empty()) else {
                    return Ok(items);
                };
                let next = next.parse().ok().filter(|next| self.is_own(next));
                url =
                    next.ok_or_else(|| undecodable("a list whose next page is on the same host"))?;
            }
            Err(undecodable(&format!(
                "a list that ends within {PAGE_LIMIT} pages and {LIST_LIMIT_MIB} MiB"
            )))
        })
        .await
    }

    /// Deleting what does not exist succeeds.
    pub(crate) async fn write(&self, write: Write<'_>) -> Result<Written, Failure> {
        let Write { method, id, query, body, guard } = write;
        let url = self.url(id.segments(), id.kind(), query)?;
        let call = Call { method, url, resource: id.kind().collection, body, guard };
        let reply = in_time(AZURE, self.answer(&call)).await?;
        if call.method == Method::DELETE && is_absent(&reply) {
            return Ok(Written::Accepted { answer: Value::Null, operation: None });
        } else if reply.status == 412 && *guard != Guard::None {
            return Ok(Written::Outdated);
        } else if !reply.status.is_success() {
            return Err(classify(
                &reply,
                &body.map(|body| secrets_in(body, false)).unwrap_or_default(),
            ));
        }
        let answer = serde_json::from_slice(&reply.body).unwrap_or_default();
        let operation = Operation::begun(&call.method, id.to_string(), &reply, &answer);
        Ok(Written::Accepted {
            answer,
            operation: operation.map(|it| (it.into(), reply.retry_after())),
        })
    }

    /// Asks once. An error says nothing about the operation.
    pub(crate) async fn poll(&self, operation: &Operation) -> Result<Progress, Failure> {
        // Its URL comes from a reply, or from a status that others can edit.
        if !self.is_own(&operation.url) {
            return Ok(Progress::Untraceable);
        }
        match in_time(AZURE, self.answer(&Call::get(operation.url.clone(), "operations"))).await {
            Ok(reply) => operation.progress(&reply),
            Err(held) if held.why().reason() == reason::THROTTLED => {
                Ok(Progress::Running(held.why().delay()))
            }
            Err(failure) => Err(failure),
        }
    }

    /// Whether a token may be sent there.
    fn is_own(&self, url: &Url) -> bool {
        url.origin() == self.credentials.cloud.resource_manager.origin()
            && url.username().is_empty()
    }

    pub(super) fn url(
        &self,
        segments: &[String],
        kind: &Kind,
        query: Query<'_>,
    ) -> Result<Url, Failure> {
        let is_odd = |it: &&String| {
            it.trim_matches('.').is_empty()
                || it.contains(|c: char| c.is_control() || "/\\".contains(c))
        };
        if let Some(name) = segments.iter().find(is_odd) {
            let message = format!("{name:?} cannot be part of an Azure resource's id");
            return Err(
                Failure::permanent(reason::INVALID_SPEC, message).with_impact(Impact::Unseen)
            );
        }
        let mut url = self.credentials.cloud.resource_manager.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.clear().extend(segments);
        }
        url.query_pairs_mut().append_pair("api-version", kind.version).extend_pairs(query);
        // Only forms agree that a plus is a space.
        let spaced = url.query().map(|query| query.replace('+', "%20"));
        url.set_query(spaced.as_deref());
        Ok(url)
    }

    /// Makes the call, and once more with a new token if Azure refuses the old one.
    async fn answer(&self, call: &Call<'_>) -> Result<Reply, Failure> {
        self.distrustful.check(&call.subscription())?;
        let token = self.token().await?;
        let reply = self.attempt(call, &token).await?;
        if reply.status != 401 {
            return Ok(reply);
        }
        self.tokens.discard(&token);
        let token = self.token().await?;
        let reply = self.attempt(call, &token).await?;
        if reply.status != 401 {
            return Ok(reply);
        }
        let failure = classify(&reply, &[]).context("a new token was refused");
        self.distrustful.place(call.subscription(), &failure);
        Err(failure)
    }

    async fn attempt(&self, call: &Call<'_>, token: &Token) -> Result<Reply, Failure> {
        let _turn = self.turns(call.subscription()).acquire_owned().await?;
        let (throttled, bucket) =
            (&self.common.throttled, (call.subscription(), call.method != Method::GET));
        // While reads are held, the effect of a write could not be seen.
        throttled.check(&(call.subscription(), false))?;
        throttled.check(&bucket)?;

        let mut request =
            request(call.method.clone(), call.url.clone(), call.body.map(Value::to_string));
        let mut bearer = HeaderValue::try_from(format!("Bearer {}", token.secret.secret()))?;
        bearer.set_sensitive(true);
        let headers = request.headers_mut();
        headers.insert(AUTHORIZATION, bearer);
        match call.guard {
            Guard::None => None,
            Guard::Absent => headers.insert(IF_NONE_MATCH, HeaderValue::from_static("*")),
            Guard::Unchanged(etag) => headers.insert(IF_MATCH, HeaderValue::try_from(etag)?),
        };
        let mut reply = self.common.transport.exchange(AZURE, call.resource, request).await?;
        if !reply.status.is_success() {
            let said = String::from_utf8_lossy(&reply.body);
            reply.body = without(&said, &[token.secret.secret()]).into();
        }
        if matches!(reply.status.as_u16(), 429 | 503) {
            let failure = classify(
                &reply,
                &call.body.map(|body| secrets_in(body, false)).unwrap_or_default(),
            );
            if failure.why().reason() != reason::CLOUD_BUSY {
                throttled.place(bucket, &failure);
            }
        }
        Ok(reply)
    }

    fn turns(&self, subscription: String) -> Arc<Semaphore> {
        let mut all = self.in_flight.lock();
        all.retain(|_, turns| Arc::strong_count(turns) > 1);
        Arc::clone(
            all.entry(subscription).or_insert_with(|| Semaphore::new(IN_FLIGHT_LIMIT).into()),
        )
    }

    async fn token(&self) -> Result<Arc<Token>, Failure> {
        let Common { transport, endpoints, .. } = &*self.common;
        // Boxed, so that every call's future does not carry room for a login.
        self.tokens
            .get(async { Box::pin(log_in(transport, endpoints, &self.credentials)).await })
            .await
    }
}

fn secrets_in(value: &Value, is_secret: bool) -> Vec<&str> {
    match value {
        Value::String(text) if is_secret => vec![text],
        Value::Object(fields) => fields
            .iter()
            .flat_map(|(key, value)| {
                secrets_in(value, is_secret || SECRET_KEYS.contains(&key.as_str()))
            })
            .collect(),
        _ => Vec::new(),
    }
}

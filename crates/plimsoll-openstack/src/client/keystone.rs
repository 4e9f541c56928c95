//! One login.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use plimsoll_client::Expiring;
use plimsoll_core::Failure;
use reqwest::header::HeaderValue;
use reqwest::{Method, Request, StatusCode};
use secrecy::ExposeSecret;
use serde::Deserialize;

use super::catalog::Catalog;
use super::classify::{classify, undecodable};
use super::credentials::Credentials;
use super::explanation::Fault;
use super::service::{Root, Service};
use super::transport::{Reply, Transport, request};
use super::{reason, refused};

pub(super) const KEYSTONE: &str = "Keystone";
pub(super) const AUTH_TOKEN: &str = "x-auth-token";
const SUBJECT_TOKEN: &str = "x-subject-token";

/// Assumed for a token that does not give its dates. If it is too long, a 401 corrects it.
const DEFAULT_LIFETIME: Duration = Duration::from_secs(60 * 60);

/// Where a credential's resources live. Credentials with equal projects see the same resources.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Project {
    /// Keystone's v3 root, however clouds.yaml spells it.
    pub(crate) auth_url: String,
    /// The one that was asked for, or else the catalog's only one.
    pub(crate) region: String,
    pub(crate) id: String,
}

#[derive(Debug)]
pub(super) struct Token {
    /// Marked as sensitive, which keeps it out of `Debug`.
    pub(super) value: HeaderValue,
    /// By Keystone's clock alone, since ours may differ from it.
    pub(super) lifetime: Duration,
    pub(super) project: Project,
    pub(super) roots: BTreeMap<Service, Root>,
}

impl Expiring for Token {
    fn lifetime(&self) -> Duration {
        self.lifetime
    }
}

#[derive(Deserialize)]
struct Issued {
    token: Description,
}

#[derive(Deserialize)]
struct Description {
    issued_at: Option<String>,
    expires_at: Option<String>,
    project: Option<Identified>,
    catalog: Option<Catalog>,
}

#[derive(Deserialize)]
struct Identified {
    id: String,
}

pub(super) async fn log_in(
    transport: &Transport,
    credentials: &Credentials,
) -> Result<Token, Failure> {
    let reply = transport.exchange(KEYSTONE, login_request(credentials)?).await?;
    if !reply.status.is_success() {
        return Err(login_failure(&reply, credentials));
    }
    let Issued { token } =
        serde_json::from_slice(&reply.body).map_err(|error| undecodable(KEYSTONE, &error))?;
    let mut value = reply.headers.get(SUBJECT_TOKEN).cloned().ok_or_else(|| {
        Failure::transient(reason::CLOUD_UNAVAILABLE, "the reply from Keystone has no token")
    })?;
    value.set_sensitive(true);
    let lifetime = token.lifetime().unwrap_or(DEFAULT_LIFETIME);
    let Some(Identified { id }) = token.project else {
        let message = "the login gives no project; set project_id or project_name in clouds.yaml";
        return Err(refused(reason::AUTHENTICATION_FAILED, message));
    };
    let (region, roots) = token.catalog.unwrap_or_default().resolve(credentials, &id)?;
    let project = Project { auth_url: credentials.keystone.as_str().to_owned(), region, id };
    Ok(Token { value, lifetime, project, roots })
}

fn login_request(credentials: &Credentials) -> Result<Request, Failure> {
    let url = credentials.keystone.url(&["auth", "tokens"], &[]);
    if let Some(body) = &credentials.login.request {
        return Ok(request(Method::POST, url, Some(body.expose_secret().to_owned())));
    }
    // A token that we were given is only looked up, for its project and catalog.
    let mut token = HeaderValue::from_str(credentials.login.secret.expose_secret())?;
    token.set_sensitive(true);
    let mut lookup = request(Method::GET, url, None);
    lookup.headers_mut().insert(AUTH_TOKEN, token.clone());
    lookup.headers_mut().insert(SUBJECT_TOKEN, token);
    Ok(lookup)
}

fn login_failure(reply: &Reply, credentials: &Credentials) -> Failure {
    let failure = classify(KEYSTONE, reply, &[credentials.login.secret.expose_secret()]);
    // Keystone's own 404 is how it refuses a token or an application credential that is gone.
    let unknown = reply.status == StatusCode::NOT_FOUND
        && Fault::read(&reply.body).is_some_and(|fault| fault.kind == "error");
    if unknown || matches!(failure, Failure::Permanent(_)) {
        refused(reason::AUTHENTICATION_FAILED, failure.why().message())
            .context("the login was refused")
    } else {
        failure
    }
}

impl Description {
    fn lifetime(&self) -> Option<Duration> {
        let time = |text: &Option<String>| text.as_ref()?.parse::<Timestamp>().ok();
        time(&self.expires_at)?.duration_since(time(&self.issued_at)?).try_into().ok()
    }
}

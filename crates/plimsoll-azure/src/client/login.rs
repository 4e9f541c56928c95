//! One login. azure_identity speaks the protocols, over our own transport and with no retries.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use azure_core::cloud::CustomConfiguration;
use azure_core::credentials::{Secret, SecretBytes, TokenCredential};
use azure_core::error::ErrorKind;
use azure_core::http::{self, AsyncRawResponse, ClientMethodOptions, ClientOptions, HttpClient};
use azure_identity::{
    ClientAssertion, ClientAssertionCredential, ClientAssertionCredentialOptions,
    ClientSecretCredential, ClientSecretCredentialOptions, ManagedIdentityCredential,
    ManagedIdentityCredentialOptions, UserAssignedId,
};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use parking_lot::Mutex;
use plimsoll_client::text::decode;
use plimsoll_client::{Expiring, Fingerprint, Reply, invalid, refused};
use plimsoll_core::Failure;
use reqwest::header::{HeaderName, HeaderValue};
use serde_json::Value;
use url::Url;

use super::certificate::Certificate;
use super::classify::{Fault, undecodable};
use super::clouds::{Cloud, Endpoints};
use super::reason;
use super::transport::Transport;

/// The most that a Secret can hold.
const FILE_LIMIT: u64 = 1 << 20;

#[derive(Clone, Debug)]
pub(crate) struct Credentials {
    pub cloud: Cloud,
    pub tenant: String,
    pub client: String,
    pub proof: Proof,
}

/// How an identity proves itself. Files are the manager's own, and are read at every login.
#[derive(Clone, Debug)]
pub(crate) enum Proof {
    Secret(Secret),
    Certificate(SecretBytes),
    CertificateFile(PathBuf),
    /// The manager's service account token.
    Workload,
    /// An identity of the VM that the manager runs on.
    Managed,
    /// A JSON file that holds a tenant, a client and its certificate.
    CredentialsFile(PathBuf),
}

impl Credentials {
    pub(super) fn fingerprint(&self) -> Fingerprint {
        let secret = match &self.proof {
            Proof::Secret(secret) => secret.secret().as_bytes(),
            Proof::Certificate(content) => content.bytes(),
            _ => &[],
        };
        // `Debug` shows all but the secret.
        Fingerprint::of([format!("{self:?}").as_bytes(), secret])
    }
}

pub(super) struct Token {
    pub(super) secret: Secret,
    lifetime: Duration,
}

impl Expiring for Token {
    fn lifetime(&self) -> Duration {
        self.lifetime
    }
}

pub(super) async fn log_in(
    transport: &Arc<Transport>,
    endpoints: &Endpoints,
    credentials: &Credentials,
) -> Result<Token, Failure> {
    let is_managed = matches!(credentials.proof, Proof::Managed);
    let relay = Arc::new(Relay {
        transport: Arc::clone(transport),
        is_managed,
        instead: endpoints.managed_identity.clone().filter(|_| is_managed),
        failure: Mutex::default(),
    });
    let mut cloud = CustomConfiguration::default();
    cloud.authority_host = credentials.cloud.authority.to_string();
    let options = ClientOptions {
        transport: Some(http::Transport::new(relay.clone())),
        cloud: Some(Arc::new(cloud.into())),
        ..ClientOptions::default()
    };
    // A new one each time, since our own schedule decides when a token is renewed.
    let credential = credential(credentials, endpoints, options).await?;
    let scope = format!("{}/.default", credentials.cloud.audience);
    let token = credential.get_token(&[&scope], None).await;
    let token = token.map_err(|_| relay.failure.lock().take()).and_then(|token| {
        match token.token.secret() {
            "" => Err(None),
            _ => Ok(token),
        }
    });
    let token = token.map_err(|failure| failure.unwrap_or_else(|| undecodable("a token")))?;
    let seconds =
        token.expires_on.unix_timestamp().saturating_sub(jiff::Timestamp::now().as_second());
    Ok(Token {
        secret: token.token,
        lifetime: Duration::from_secs(seconds.try_into().unwrap_or(0)),
    })
}

async fn credential(
    credentials: &Credentials,
    endpoints: &Endpoints,
    client_options: ClientOptions,
) -> Result<Arc<dyn TokenCredential>, Failure> {
    let unusable = |error: azure_core::Error| invalid(error.to_string());
    let (mut tenant, mut client) = (credentials.tenant.clone(), credentials.client.clone());
    let sign = |content: &[u8], tenant: &str, client: &str| {
        let url = credentials.cloud.authority.join(&format!("/{tenant}/oauth2/v2.0/token"))?;
        Certificate::parse(content)?.assertion(client, url.as_str())
    };
    let assertion = match &credentials.proof {
        Proof::Secret(secret) => {
            let options = Some(ClientSecretCredentialOptions { client_options });
            return Ok(ClientSecretCredential::new(&tenant, client, secret.clone(), options)
                .map_err(unusable)?);
        }
        Proof::Managed => {
            let user_assigned_id = Some(UserAssignedId::ClientId(client));
            let options =
                Some(ManagedIdentityCredentialOptions { user_assigned_id, client_options });
            return Ok(ManagedIdentityCredential::new(options).map_err(unusable)?);
        }
        Proof::Workload => decode(&read(&endpoints.token_file).await?).trim().to_owned(),
        Proof::Certificate(content) => sign(content.bytes(), &tenant, &client)?,
        Proof::CertificateFile(path) => sign(&read(path).await?, &tenant, &client)?,
        Proof::CredentialsFile(path) => {
            let file: Value = serde_json::from_str(&decode(&read(path).await?)).unwrap_or_default();
            let field = |key: &str| {
                file[key]
                    .as_str()
                    .ok_or_else(|| invalid(format!("{} is not JSON with a {key}", path.display())))
            };
            (tenant, client) = (field("tenant_id")?.into(), field("client_id")?.into());
            let content = field("client_secret")?;
            sign(&STANDARD.decode(content).unwrap_or_else(|_| content.into()), &tenant, &client)?
        }
    };
    let options = Some(ClientAssertionCredentialOptions { client_options });
    Ok(ClientAssertionCredential::new(tenant, client, Assertion(assertion.into()), options)
        .map_err(unusable)?)
}

async fn read(path: &Path) -> Result<Vec<u8>, Failure> {
    let unreadable =
        |problem: &dyn fmt::Display| invalid(format!("cannot read {}: {problem}", path.display()));
    let about = tokio::fs::metadata(path).await.map_err(|error| unreadable(&error))?;
    if !about.is_file() || !(1..=FILE_LIMIT).contains(&about.len()) {
        return Err(unreadable(&"it is not a regular file of 1 byte to 1 MiB"));
    }
    tokio::fs::read(path).await.map_err(|error| unreadable(&error))
}

#[derive(Debug)]
struct Assertion(Secret);

#[async_trait::async_trait]
impl ClientAssertion for Assertion {
    async fn secret(&self, _: Option<ClientMethodOptions<'_>>) -> azure_core::Result<String> {
        Ok(self.0.secret().into())
    }
}

/// Carries the library's request, and keeps our own account of any failure. The library sees only
/// an error of a kind that it does not retry.
struct Relay {
    transport: Arc<Transport>,
    is_managed: bool,
    /// Where requests go in place of the library's fixed address.
    instead: Option<Url>,
    failure: Mutex<Option<Failure>>,
}

impl fmt::Debug for Relay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Relay")
    }
}

#[async_trait::async_trait]
impl HttpClient for Relay {
    async fn execute_request(
        &self,
        request: &http::Request,
    ) -> azure_core::Result<AsyncRawResponse> {
        match self.carry(request).await {
            Ok(body) => {
                Ok(AsyncRawResponse::from_bytes(http::StatusCode::Ok, Default::default(), body))
            }
            Err(failure) => {
                *self.failure.lock() = Some(failure);
                Err(ErrorKind::Credential.into())
            }
        }
    }
}

impl Relay {
    fn peer(&self) -> &'static str {
        if self.is_managed { "the managed identity endpoint" } else { "Microsoft Entra ID" }
    }

    async fn carry(&self, original: &http::Request) -> Result<Vec<u8>, Failure> {
        let url = match &self.instead {
            Some(endpoint) => endpoint.join(&original.path_and_query())?,
            None => original.url().clone(),
        };
        let mut request = reqwest::Request::new(original.method().as_str().parse()?, url);
        for (name, value) in original.headers().iter() {
            request.headers_mut().insert(
                HeaderName::try_from(name.as_str())?,
                HeaderValue::try_from(value.as_str())?,
            );
        }
        let form = azure_core::Bytes::from(original.body());
        *request.body_mut() = Some(form.clone().into());
        let reply = self.transport.exchange(self.peer(), "token", request).await?;
        if reply.status.is_success() {
            return Ok(reply.body);
        }
        let is_proof = |key: &str| ["client_secret", "client_assertion"].contains(&key);
        let proof =
            url::form_urlencoded::parse(&form).find(|(key, _)| is_proof(key)).unwrap_or_default().1;
        Err(self.refusal(&reply, &proof))
    }

    fn refusal(&self, reply: &Reply, proof: &str) -> Failure {
        let body: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
        let answer = format!("{} answered {}", self.peer(), reply.status_text());
        let failure = match (reply.status.as_u16(), body["error"].as_str()) {
            (400 | 401 | 403, Some(code)) => {
                let words = body["error_description"].as_str().unwrap_or_default();
                let words = words.split("Trace ID").next().unwrap_or_default();
                let message =
                    format!("{answer}: {}", Fault::new(code, words).explanation(&[proof]));
                return refused(reason::AUTHENTICATION_FAILED, message);
            }
            (429, _) => Failure::transient(reason::THROTTLED, answer),
            _ => Failure::transient(reason::CLOUD_UNAVAILABLE, answer),
        };
        reply.retry_after().into_iter().fold(failure, Failure::again_in)
    }
}

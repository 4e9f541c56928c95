//! Calls to a registry, and what their failures mean.

use std::error::Error;
use std::time::Duration;

use futures::StreamExt;
use http::HeaderValue;
use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::errors::{DigestError, OciDistributionError as OciError, OciErrorCode as Code};
use oci_client::manifest::{IMAGE_MANIFEST_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference, RegistryOperation};
use plimsoll_core::{Failure, Impact};
use serde_json::Value;
use tokio::sync::OnceCell;

use super::access::{Access, Place, join};
use super::{malformed, too_large};

const SILENCE_DEADLINE: Duration = Duration::from_secs(20);
const CALL_DEADLINE: Duration = Duration::from_mins(2);

/// The repository of one OCM component, for the length of one pull.
pub(super) struct Repository {
    client: Client,
    host: String,
    path: String,
    auth: RegistryAuth,
    logged_in: OnceCell<()>,
    recheck: Duration,
}

impl Repository {
    pub(super) fn new(
        access: &Access,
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
        let (plain, auth) = access.to(&place);
        let config = ClientConfig {
            protocol: if plain { ClientProtocol::Http } else { ClientProtocol::Https },
            connect_timeout: Some(SILENCE_DEADLINE),
            read_timeout: Some(SILENCE_DEADLINE),
            user_agent: concat!("plimsoll/", env!("CARGO_PKG_VERSION")),
            ..ClientConfig::default()
        };
        let client = Client::try_from(config)?;
        Ok(Self { client, host: place.host, path, auth, logged_in: OnceCell::new(), recheck })
    }

    /// The OCI manifest that a tag names.
    pub(super) async fn manifest(&self, tag: &str) -> Result<Value, Failure> {
        if !is_word(tag) {
            return Err(invalid_source(format!("{tag:?} cannot be a tag")));
        }
        let reference = Reference::with_tag(self.host.clone(), self.path.clone(), tag.into());
        self.call(&reference, async {
            let types = [OCI_IMAGE_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE];
            let pulled = self.client.pull_manifest_raw(&reference, &self.auth, &types).await;
            let (manifest, _digest) = pulled.map_err(|error| self.classify(&error))?;
            serde_json::from_slice(&manifest).map_err(|_| malformed("its manifest is not JSON"))
        })
        .await
    }

    /// A whole blob, which has the digest that was asked for.
    pub(super) async fn blob(&self, digest: &str, limit_mib: usize) -> Result<Vec<u8>, Failure> {
        if !is_digest(digest) {
            return Err(invalid_source("its ref is not a SHA-256 or SHA-512 digest"));
        }
        let reference = Reference::with_digest(self.host.clone(), self.path.clone(), digest.into());
        self.call(&reference, async {
            let stream = self.client.pull_blob_stream(&reference, digest).await;
            let mut stream = stream.map_err(|error| self.classify(&error))?;
            let (limit, mut blob) = (limit_mib << 20, Vec::new());
            if stream.content_length > Some(limit as u64) {
                return Err(too_large("it is", limit_mib));
            }
            while let Some(chunk) = stream.next().await {
                blob.extend_from_slice(&chunk.map_err(|error| self.interrupted(&error))?);
                if blob.len() > limit {
                    return Err(too_large("it is", limit_mib));
                }
            }
            Ok(blob)
        })
        .await
    }

    async fn call<T>(
        &self,
        reference: &Reference,
        call: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let work = async {
            self.logged_in.get_or_try_init(|| self.log_in(reference)).await?;
            call.await
        };
        let ended = tokio::time::timeout(CALL_DEADLINE, work).await;
        ended.unwrap_or_else(|_| Err(self.unavailable("it did not finish within 2 minutes")))
    }

    /// Left to itself, the client would swallow a failed login and go on without one.
    async fn log_in(&self, reference: &Reference) -> Result<(), Failure> {
        match self.client.auth(reference, &self.auth, RegistryOperation::Pull).await {
            // The client would panic on it.
            Ok(Some(token)) if HeaderValue::from_str(&token).is_err() => {
                Err(self.unavailable("it gave out a token that cannot be sent"))
            }
            Ok(_) => Ok(()),
            Err(error) => Err(self.classify(&error)),
        }
    }

    /// No body or URL is quoted: they may hold a request id, or a signature that grants access.
    fn classify(&self, error: &OciError) -> Failure {
        match error {
            OciError::UnauthorizedError { .. } | OciError::ServerError { code: 403, .. } => {
                self.refused()
            }
            OciError::ServerError { code: 404, .. } => self.missing(),
            OciError::ServerError { code, .. } => self.unavailable(&format!("it answered {code}")),
            OciError::RegistryError { envelope, .. } => {
                match envelope.errors.first().map(|error| &error.code) {
                    Some(Code::Unauthorized | Code::Denied) => self.refused(),
                    Some(
                        Code::BlobUnknown
                        | Code::ManifestUnknown
                        | Code::NameUnknown
                        | Code::NotFound,
                    ) => self.missing(),
                    Some(code) => self.unavailable(&format!("it answered {code:?}")),
                    None => self.unavailable("it answered with an empty error"),
                }
            }
            // The client keeps the token service's body, but not its status.
            OciError::AuthenticationFailure(body) => {
                let (body, signs) = (body.to_lowercase(), ["unauthorized", "denied", "password"]);
                match signs.iter().any(|sign| body.contains(sign)) {
                    true => self.refused(),
                    false => self.unavailable("it gave out no token"),
                }
            }
            OciError::RegistryTokenDecodeError(_) => self.unavailable("it gave out no token"),
            OciError::DigestError(_) => self.mismatch(),
            OciError::RequestError(error) => self.unavailable(&innermost(error)),
            other => self.unavailable(&other.to_string()),
        }
    }

    fn interrupted(&self, error: &std::io::Error) -> Failure {
        if error.get_ref().is_some_and(|cause| cause.is::<DigestError>()) {
            return self.mismatch();
        }
        let message = format!("the download from {} broke off: {}", self.host, innermost(error));
        Failure::transient("RegistryUnavailable", message)
    }

    fn unavailable(&self, cause: &str) -> Failure {
        let message = format!("the registry {} is unavailable: {cause}", self.host);
        Failure::transient("RegistryUnavailable", message)
    }

    fn refused(&self) -> Failure {
        let problem = match self.auth {
            RegistryAuth::Anonymous => "wants credentials, and none are configured for it",
            _ => "refused the credentials",
        };
        self.fault("RegistryAccessDenied", problem).with_impact(Impact::Unseen)
    }

    fn missing(&self) -> Failure {
        self.fault("NotInRegistry", &format!("does not have it in {}", self.path))
    }

    fn mismatch(&self) -> Failure {
        self.fault("DigestMismatch", "sent content that has another digest")
    }

    fn fault(&self, reason: &'static str, problem: &str) -> Failure {
        let message = format!("the registry {} {problem}", self.host);
        Failure::permanent(reason, message).again_in(self.recheck)
    }
}

fn innermost(error: &(dyn Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |&error| error.source());
    causes.last().unwrap_or(error).to_string()
}

/// These go into URLs as they are.
fn is_word(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}

fn is_digest(text: &str) -> bool {
    text.split_once(':').is_some_and(|(algorithm, hex)| {
        matches!((algorithm, hex.len()), ("sha256", 64) | ("sha512", 128))
            && hex.chars().all(|c| matches!(c, '0'..='9' | 'a'..='f'))
    })
}

pub(super) fn invalid_source(problem: impl AsRef<str>) -> Failure {
    Failure::permanent("InvalidSource", problem)
}

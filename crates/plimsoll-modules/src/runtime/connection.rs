//! One cluster's client, and what its answers mean.

use std::sync::Arc;
use std::time::Duration;

use kube::Client;
use kube::core::{Status, request};
use plimsoll_core::Failure;
use plimsoll_kube::cause;
use serde::de::DeserializeOwned;
use tokio_util::task::AbortOnDropHandle;

use super::discovery::Discovery;
use super::health::{self, Health};
use super::unusable;
use super::watches::Watches;

/// Rights and admission policies change without any watch of ours showing it.
const RECHECK: Duration = Duration::from_secs(30);

pub(super) type Request = Result<http::Request<Vec<u8>>, request::Error>;

pub(super) struct Connection {
    pub client: Client,
    pub health: Arc<Health>,
    pub discovery: Discovery,
    pub watches: Watches,
    _monitor: AbortOnDropHandle<()>,
}

impl Connection {
    pub(super) fn new(client: Client) -> Self {
        let health = Arc::new(Health::default());
        let (monitored, prober) = (Arc::clone(&health), client.clone());
        let monitor = tokio::spawn(async move { monitored.monitor(&prober).await });
        Self {
            client,
            health,
            discovery: Discovery::default(),
            watches: Watches::default(),
            _monitor: AbortOnDropHandle::new(monitor),
        }
    }

    /// The apiserver's answer, which may be a refusal. It fails if there was none.
    pub(super) async fn send<T: DeserializeOwned>(
        &self,
        request: Request,
    ) -> Result<Result<T, Box<Status>>, Failure> {
        let reply = tokio::select! {
            reply = self.client.request_text(request?) => reply,
            failure = self.health.down() => return Err(failure),
        };
        let failure = match reply {
            Ok(text) => {
                let garbled = |_| health::unreachable("its answer is not that of an apiserver");
                return serde_json::from_str(&text).map(Ok).map_err(garbled);
            }
            Err(kube::Error::Api(status)) if status.code == 401 => {
                health::refused().again_in(RECHECK)
            }
            Err(kube::Error::Api(status)) => return Ok(Err(status)),
            Err(error) => health::unreachable(&cause(&error)),
        };
        self.health.suspect();
        Err(failure)
    }
}

/// What a refusal means for the pass.
pub(super) fn classify(status: &Status) -> Failure {
    let message = &status.message;
    match status.code {
        // Quotas and namespaces on their way out are forbidden too, but pass.
        403 if message.contains("is forbidden: User ") => {
            unusable("Forbidden", message).again_in(RECHECK)
        }
        400 | 413 | 422 => Failure::permanent("RefusedByRuntime", message).again_in(RECHECK),
        _ => {
            let failure = Failure::transient("RuntimeRequestFailed", message);
            match status.details.as_ref().map_or(0, |it| it.retry_after_seconds) {
                0 => failure,
                seconds => failure.again_in(Duration::from_secs(seconds.min(300).into())),
            }
        }
    }
}

/// Whether a 404 is about this object, rather than about a path that is no longer served.
pub(super) fn says_absent(status: &Status, name: &str) -> bool {
    status.code == 404 && status.details.as_ref().is_some_and(|it| it.name == name)
}

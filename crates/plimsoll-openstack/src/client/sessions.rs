//! One session for each distinct credential, however many objects and Secrets hold it.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use plimsoll_client::{Recent, Trust};
use plimsoll_core::Failure;
use tokio::time::Instant;

use super::Fingerprint;
use super::credentials::Credentials;
use super::metrics::CallMetrics;
use super::session::Session;
use super::transport::{Clients, Transport};

/// Well above the longest pause after a refused login, which only the session remembers.
const IDLE_LIMIT: Duration = Duration::from_secs(30 * 60);

pub(crate) struct Sessions {
    /// For credentials that bring no CA.
    fallback: Result<Trust, Failure>,
    metrics: CallMetrics,
    reads_only: bool,
    open: Mutex<Open>,
    parsed: Mutex<Recent<Fingerprint, Result<Arc<Credentials>, Failure>>>,
}

#[derive(Default)]
struct Open {
    /// Each with the time when it was last asked for.
    sessions: HashMap<Fingerprint, (Arc<Session>, Instant)>,
    clients: HashMap<Fingerprint, Weak<Clients>>,
}

impl Sessions {
    pub(crate) fn new(fallback_ca: Option<Vec<u8>>, metrics: CallMetrics) -> Self {
        let fallback = Trust::from_pem(&fallback_ca.unwrap_or_default(), "the --ca-certs file");
        Self {
            fallback,
            metrics,
            reads_only: false,
            open: Mutex::default(),
            parsed: Mutex::default(),
        }
    }

    /// If `on`, its sessions log in and read, and refuse all else.
    pub(crate) fn reading_only(self, on: bool) -> Self {
        Self { reads_only: on, ..self }
    }

    /// What is wrong with the fallback CA, if anything.
    pub(crate) fn fault(&self) -> Option<&Failure> {
        self.fallback.as_ref().err()
    }

    /// [`Credentials::parse`], but only once for all the passes that read the same text.
    pub(crate) fn parse(
        &self,
        clouds_yaml: &[u8],
        cacert: Option<&[u8]>,
        cloud: &str,
        region: Option<&str>,
    ) -> Result<Arc<Credentials>, Failure> {
        let texts = [clouds_yaml, cacert.unwrap_or_default(), cloud.as_bytes()];
        let key = Fingerprint::of(texts.into_iter().chain(region.map(str::as_bytes)));
        let parse = || Credentials::parse(clouds_yaml, cacert, cloud, region).map(Arc::new);
        self.parsed.lock().get_or(key, parse)
    }

    /// Makes no call: a session logs in when it is first used.
    pub(crate) fn get(&self, credentials: &Credentials) -> Result<Arc<Session>, Failure> {
        let trust = match &credentials.trust {
            Trust::System => self.fallback.as_ref().map_err(Failure::clone)?,
            own => own,
        };
        let (key, now) = (credentials.fingerprint(), Instant::now());
        let Open { sessions, clients } = &mut *self.open.lock();
        sessions.retain(|_, (session, asked)| {
            now.saturating_duration_since(*asked) < IDLE_LIMIT || Arc::strong_count(session) > 1
        });
        clients.retain(|_, shared| shared.strong_count() > 0);

        let (session, asked) = sessions.entry(key).or_insert_with(|| {
            let slot = clients.entry(trust.fingerprint()).or_default();
            let shared = slot.upgrade().unwrap_or_else(|| Arc::new(Clients::new(trust.clone())));
            *slot = Arc::downgrade(&shared);
            let mut transport =
                Transport::new(shared, self.metrics.clone(), credentials.names_files);
            transport.reads_only = self.reads_only;
            (Arc::new(Session::new(credentials.clone(), transport)), now)
        });
        *asked = now;
        Ok(session.clone())
    }
}

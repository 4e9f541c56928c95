//! One session for each distinct credential, however many identities and clusters use it.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use plimsoll_client::{Fingerprint, Holds, Recent, Trust};
use plimsoll_core::Failure;
use plimsoll_kube::Metrics;

use super::clouds::Endpoints;
use super::imagined::Imagined;
use super::login::Credentials;
use super::session::{Bucket, Session};
use super::transport::Transport;

/// Well above the longest pause after a refused login, which only the session remembers.
const IDLE_LIMIT: Duration = Duration::from_mins(30);

/// What all sessions have in common.
pub(super) struct Common {
    pub endpoints: Endpoints,
    pub transport: Arc<Transport>,
    /// Azure counts calls by subscription, whoever makes them.
    pub throttled: Holds<Bucket>,
    /// In a rehearsal, what its writes would have done.
    pub imagined: Option<Imagined>,
}

pub(crate) struct Sessions {
    common: Arc<Common>,
    open: Mutex<Recent<Fingerprint, Arc<Session>>>,
}

impl Sessions {
    /// `ca_certs` replaces the system's roots. While `rehearsing`, no write can be sent.
    pub(crate) fn new(
        endpoints: Endpoints,
        ca_certs: &[u8],
        metrics: &Metrics,
        rehearsing: bool,
    ) -> Result<Self, Failure> {
        let transport = Arc::new(Transport::new(
            Trust::from_pem(ca_certs, "the --ca-certs file")?,
            metrics,
            rehearsing,
        ));
        let imagined = rehearsing.then(Imagined::default);
        let common =
            Arc::new(Common { endpoints, transport, throttled: Holds::default(), imagined });
        Ok(Self { common, open: Mutex::new(Recent::keeping(IDLE_LIMIT)) })
    }

    pub(crate) fn endpoints(&self) -> &Endpoints {
        &self.common.endpoints
    }

    /// Makes no call: a session logs in when it is first used.
    pub(crate) fn get(&self, credentials: Credentials) -> Arc<Session> {
        let key = credentials.fingerprint();
        self.open
            .lock()
            .get_or(key, || Arc::new(Session::new(credentials, Arc::clone(&self.common))))
    }
}

//! What the process hands to a running operator.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::PathBuf;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::mandate::Mandate;
use crate::rehearsal::Rehearsal;
use crate::{Error, Metrics};

const CA_FILE_LIMIT: u64 = 1 << 20;

/// Everything that an operator needs from the process that runs it.
#[derive(Clone)]
#[non_exhaustive]
pub struct Runtime {
    /// The manager's client is rate-limited, never retries, and gives each call a deadline.
    pub client: kube::Client,
    /// What the flags say.
    pub settings: Settings,
    /// The registry, for metrics of its own.
    pub metrics: Metrics,
    /// Cancelled when the operator should finish the work in hand and return.
    pub shutdown: CancellationToken,
    pub(crate) mandate: Mandate,
    #[doc(hidden)]
    pub rehearsal: Option<Rehearsal>,
}

impl Runtime {
    /// A runtime with a registry and a shutdown token of its own.
    pub fn new(client: kube::Client, settings: Settings) -> Self {
        Self {
            client,
            settings,
            metrics: Metrics::default(),
            shutdown: CancellationToken::new(),
            mandate: Mandate::default(),
            rehearsal: None,
        }
    }
}

/// The flags that every operator obeys.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Settings {
    /// Handle only the objects of this namespace.
    pub namespace: Option<String>,
    /// Handle only the objects whose label `cluster.x-k8s.io/watch-filter` has this value.
    pub watch_filter: Option<String>,
    /// How often a settled object is examined again.
    pub sync_period: Duration,
    /// How long a transient failure lasts before it degrades its object.
    pub failure_window: Duration,
    /// `--tls-min-version`, if it was given.
    #[doc(hidden)]
    pub tls_min_version: Option<String>,
    /// `--tls-cipher-suites`, if it was given.
    #[doc(hidden)]
    pub tls_cipher_suites: Vec<String>,
    pub(crate) ca_file: Option<PathBuf>,
    pub(crate) feature_gates: BTreeMap<String, bool>,
}

impl Settings {
    /// What `--feature-gates` says of a gate. See [`Operator::with_gates`](crate::Operator::with_gates).
    pub fn feature_gate(&self, name: &str) -> Option<bool> {
        self.feature_gates.get(name).copied()
    }

    /// The content of the `--ca-certs` file, if one was given.
    pub fn ca_certs(&self) -> Result<Option<Vec<u8>>, Error> {
        let Some(path) = &self.ca_file else { return Ok(None) };
        let mut pem = Vec::new();
        let read = std::fs::File::open(path)
            .and_then(|file| file.take(CA_FILE_LIMIT + 1).read_to_end(&mut pem));
        let why = match read {
            Ok(size) if size as u64 <= CA_FILE_LIMIT => return Ok(Some(pem)),
            Ok(_) => "it is larger than 1 MiB".into(),
            Err(error) => error.to_string(),
        };
        Err(Error::new(format!(
            "cannot read --ca-certs {}: {why}; pass a PEM file of certificates",
            path.display()
        )))
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            namespace: None,
            watch_filter: None,
            sync_period: Duration::from_mins(10),
            failure_window: Duration::from_mins(2),
            tls_min_version: None,
            tls_cipher_suites: Vec::new(),
            ca_file: None,
            feature_gates: BTreeMap::new(),
        }
    }
}

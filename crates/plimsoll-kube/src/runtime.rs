//! What the process hands to a running operator.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::Metrics;

/// Everything that an operator needs from the process that runs it.
#[derive(Clone)]
#[non_exhaustive]
pub struct Runtime {
    /// The manager's client is rate-limited, never retries, and gives each call a deadline.
    pub client: kube::Client,
    pub settings: Settings,
    pub metrics: Metrics,
    /// Cancelled when the operator should finish the work in hand and return.
    pub shutdown: CancellationToken,
}

impl Runtime {
    /// A runtime with a registry and a shutdown token of its own.
    pub fn new(client: kube::Client, settings: Settings) -> Self {
        Self { client, settings, metrics: Metrics::default(), shutdown: CancellationToken::new() }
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
    pub tls_min_version: Option<String>,
    /// `--tls-cipher-suites`, if it was given.
    pub tls_cipher_suites: Vec<String>,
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
        }
    }
}

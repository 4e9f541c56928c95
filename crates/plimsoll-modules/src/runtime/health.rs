//! Whether a cluster answers. A watch falls silent when its cluster vanishes, so someone has to ask.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use kube::Client;
use plimsoll_core::Failure;
use plimsoll_kube::{Inputs, Signal, cause};
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

use super::unusable;

const PERIOD: Duration = Duration::from_secs(10);
const DEADLINE: Duration = Duration::from_secs(10);
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Health {
    /// `None` until the first answer.
    state: watch::Sender<Option<Result<(), Failure>>>,
    outages: AtomicU64,
    suspected: Notify,
    /// Raised for all who use the cluster.
    pub changed: Signal,
}

impl Health {
    pub(super) async fn check(&self, inputs: &Inputs) -> Result<(), Failure> {
        self.changed.subscribe(inputs);
        let mut state = self.state.subscribe();
        let known = state.wait_for(Option::is_some).await?.clone();
        known.unwrap_or(Ok(()))
    }

    /// Resolves once the cluster is known to be down, so that no call need wait for its deadline.
    pub(super) async fn down(&self) -> Failure {
        let mut state = self.state.subscribe();
        loop {
            if let Some(Err(failure)) = &*state.borrow_and_update() {
                return failure.clone();
            }
            if let Err(closed) = state.changed().await {
                return closed.into();
            }
        }
    }

    /// Grows with each outage. A watch from before one may have died unnoticed.
    pub(super) fn outages(&self) -> u64 {
        self.outages.load(Ordering::Relaxed)
    }

    /// Brings the next probe forward.
    pub(super) fn suspect(&self) {
        self.suspected.notify_one();
    }

    /// Probes for as long as it is polled.
    pub(super) async fn monitor(&self, client: &Client) {
        let mut pause = Duration::ZERO;
        loop {
            let state = probe(client).await;
            pause = if state.is_ok() {
                Duration::ZERO
            } else {
                (pause * 2).clamp(SHORTEST_PAUSE, PERIOD)
            };
            self.outages.fetch_add(state.is_err().into(), Ordering::Relaxed);
            let before = self.state.send_replace(Some(state.clone()));
            if before.is_some_and(|before| before != state) {
                self.changed.raise();
            }
            sleep(pause.max(SHORTEST_PAUSE)).await;
            if state.is_ok() {
                let _ = timeout(PERIOD - SHORTEST_PAUSE, self.suspected.notified()).await;
            }
        }
    }
}

/// Any user may list the core API's versions, but only with credentials that work.
async fn probe(client: &Client) -> Result<(), Failure> {
    match timeout(DEADLINE, client.list_core_api_versions()).await {
        Ok(Ok(_)) => Ok(()),
        Ok(Err(kube::Error::Api(status))) if matches!(status.code, 401 | 403) => Err(refused()),
        Ok(Err(error)) => Err(unreachable(&cause(&error))),
        Err(_) => Err(unreachable(&format!("no answer within {DEADLINE:?}"))),
    }
}

pub(super) fn refused() -> Failure {
    unusable("AuthenticationFailed", "the cluster refuses the credentials in its kubeconfig")
}

pub(super) fn unreachable(cause: &str) -> Failure {
    Failure::transient("RuntimeUnreachable", format!("the cluster is unreachable: {cause}"))
}

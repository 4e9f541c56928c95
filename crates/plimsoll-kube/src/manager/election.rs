//! Leader election on a Lease, by client-go's rules, so that we can contend with a Go program.
//!
//! Every write is a compare-and-swap. The times in the Lease are never compared with a clock: a
//! candidate measures how long the record has stood unchanged, and a leader how long ago it sent
//! its last successful renewal. The leader gives up first, so two never overlap.

use std::time::Duration;

use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::{Api, Client, api::PostParams};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tracing::{info, warn};

use crate::{Error, LeaseTiming, error::cause, mandate::Tenure};

/// A shutdown does not wait longer than this to hand over.
const RELEASE_DEADLINE: Duration = Duration::from_secs(3);

/// Why one try did not take or renew the Lease.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
enum Setback {
    #[error("{0} holds it")]
    Held(String),
    /// We lack the right, or the namespace does not exist.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Failed(String),
}

impl From<kube::Error> for Setback {
    fn from(error: kube::Error) -> Self {
        match &error {
            kube::Error::Api(status) if matches!(status.code, 403 | 404) => {
                Self::Refused(cause(&error))
            }
            _ => Self::Failed(cause(&error)),
        }
    }
}

/// Another candidate's hold on the Lease.
struct Rival {
    identity: String,
    duration: Duration,
    /// When we last saw the record change.
    seen_at: Instant,
}

pub(super) struct Candidate {
    api: Api<Lease>,
    namespace: String,
    name: String,
    identity: String,
    timing: LeaseTiming,
    /// The Lease as last read or written.
    seen: Option<Lease>,
    rival: Option<Rival>,
    tenure: Tenure,
}

/// A candidate that holds the Lease.
pub(super) struct Leader {
    candidate: Candidate,
    /// When the last successful write was sent, which is before anyone can have seen it.
    renewed_at: Instant,
}

impl Candidate {
    pub(super) fn new(
        client: Client,
        namespace: &str,
        name: &str,
        identity: &str,
        timing: LeaseTiming,
    ) -> Self {
        Self {
            api: Api::namespaced(client, namespace),
            namespace: namespace.into(),
            name: name.into(),
            identity: identity.into(),
            timing,
            seen: None,
            rival: None,
            tenure: Tenure::default(),
        }
    }

    /// Says, once it leads, until when it may act.
    pub(super) fn tenure(&self) -> Tenure {
        self.tenure.clone()
    }

    /// Waits for the Lease. A refusal of the very first try is a faulty install, and an error.
    pub(super) async fn campaign(mut self) -> Result<Leader, Error> {
        let lease = self.path();
        let mut reported = None;
        loop {
            let sent_at = Instant::now();
            let setback = match self.try_once().await {
                Ok(()) => {
                    info!(lease, identity = self.identity, "leading");
                    self.tenure.extend(sent_at + self.timing.renew_deadline);
                    return Ok(Leader { candidate: self, renewed_at: sent_at });
                }
                Err(setback) => setback,
            };
            match &setback {
                Setback::Refused(why) if reported.is_none() => {
                    return Err(Error::new(format!(
                        "cannot use the Lease {lease}: {why}; apply the output of `plimsoll \
                         manifests`, or choose another --leader-elect-namespace"
                    )));
                }
                same if reported.as_ref() == Some(same) => {}
                Setback::Held(holder) => info!(lease, holder, "waiting for the Lease"),
                other => warn!(lease, "cannot take the Lease: {other}"),
            }
            reported = Some(setback);
            sleep(self.timing.retry_period.mul_f64(1.0 + 1.2 * fastrand::f64())).await;
        }
    }

    fn path(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    /// One hung call must leave time for another before the renew deadline.
    async fn try_once(&mut self) -> Result<(), Setback> {
        let limit = self.timing.renew_deadline / 2;
        let late = |_| Setback::Failed(format!("the apiserver did not answer within {limit:?}"));
        timeout(limit, self.take_or_renew()).await.map_err(late)?
    }

    async fn take_or_renew(&mut self) -> Result<(), Setback> {
        // A leader's copy is nearly always current, which saves the read.
        if self.holds() && self.claim().await.is_ok() {
            return Ok(());
        }
        self.read().await?;
        match &self.rival {
            Some(rival) if rival.seen_at.elapsed() < rival.duration => {
                Err(Setback::Held(rival.identity.clone()))
            }
            _ => Ok(self.claim().await?),
        }
    }

    fn record(&self) -> Option<&LeaseSpec> {
        self.seen.as_ref()?.spec.as_ref()
    }

    fn holds(&self) -> bool {
        self.record().and_then(|record| record.holder_identity.as_ref()) == Some(&self.identity)
    }

    async fn read(&mut self) -> kube::Result<()> {
        let current = self.api.get_opt(&self.name).await?;
        let changed = current.as_ref().and_then(|lease| lease.spec.as_ref()) != self.record();
        self.seen = current;
        if changed {
            let seen_at = Instant::now();
            self.rival = match self.record() {
                // Deleting a Lease does not stop its holder.
                None => self.rival.take().map(|rival| Rival { seen_at, ..rival }),
                Some(record) => {
                    let seconds = record.lease_duration_seconds.unwrap_or(0).unsigned_abs();
                    let duration = Duration::from_secs(seconds.into());
                    (record.holder_identity.clone())
                        .filter(|holder| !holder.is_empty() && *holder != self.identity)
                        .map(|identity| Rival { identity, duration, seen_at })
                }
            };
        }
        Ok(())
    }

    /// Writes our name over the Lease as last seen, and fails if it has changed since.
    async fn claim(&mut self) -> kube::Result<()> {
        let now = Some(MicroTime(jiff::Timestamp::now()));
        let mut lease = self.seen.clone().unwrap_or_default();
        lease.metadata.name = Some(self.name.clone());
        let record = lease.spec.get_or_insert_default();
        if !self.holds() {
            record.holder_identity = Some(self.identity.clone());
            record.acquire_time.clone_from(&now);
            record.lease_transitions =
                Some(record.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        record.renew_time = now;
        // Rounding down could let a rival in before our deadline.
        record.lease_duration_seconds =
            Some(self.timing.lease_duration.as_secs_f64().ceil() as i32);

        let params = PostParams::default();
        self.seen = Some(match self.seen {
            Some(_) => self.api.replace(&self.name, &params, &lease).await?,
            None => self.api.create(&params, &lease).await?,
        });
        self.rival = None;
        Ok(())
    }

    async fn release(&mut self) -> kube::Result<()> {
        // A renewal that was cut short may still have been written.
        self.read().await?;
        if let Some(mut lease) = self.seen.clone().filter(|_| self.holds()) {
            let record = lease.spec.get_or_insert_default();
            record.holder_identity = Some(String::new());
            record.lease_duration_seconds = Some(1);
            self.api.replace(&self.name, &PostParams::default(), &lease).await?;
        }
        Ok(())
    }
}

impl Leader {
    /// Runs `work` for as long as the Lease is ours, and drops it the moment it may not be.
    ///
    /// Only work that ends well hands the Lease over. Otherwise its last requests may still be
    /// under way, and the Lease is left to expire.
    pub(super) async fn lead(
        mut self,
        work: impl Future<Output = Result<(), Error>>,
    ) -> Result<(), Error> {
        let lease = self.candidate.path();
        tokio::select! {
            biased;
            why = self.keep() => return Err(Error::new(format!("lost the Lease {lease}: {why}"))),
            result = work => result?,
        }
        match timeout(RELEASE_DEADLINE, self.candidate.release()).await {
            Ok(Ok(())) => info!(lease, "released the Lease"),
            Ok(Err(error)) => warn!(lease, "leaving the Lease to expire: {}", cause(&error)),
            Err(_) => warn!(lease, "leaving the Lease to expire: the apiserver did not answer"),
        }
        Ok(())
    }

    /// Renews until that fails, and says why.
    async fn keep(&mut self) -> String {
        let LeaseTiming { renew_deadline, retry_period, .. } = self.candidate.timing;
        let mut last_failure = String::new();
        loop {
            let renewal = async {
                sleep(retry_period).await;
                (Instant::now(), self.candidate.try_once().await)
            };
            tokio::select! {
                biased;
                () = sleep_until(self.renewed_at + renew_deadline) => {
                    return format!("it was not renewed within {renew_deadline:?}{last_failure}");
                }
                (sent_at, result) = renewal => match result {
                    Ok(()) if self.candidate.tenure.extend(sent_at + renew_deadline) => {
                        (self.renewed_at, last_failure) = (sent_at, String::new());
                    }
                    // Too late: the work has stopped, and the deadline is about to fire.
                    Ok(()) => {}
                    Err(held @ Setback::Held(_)) => return held.to_string(),
                    Err(setback) => {
                        warn!(lease = self.candidate.path(), "cannot renew the Lease: {setback}");
                        last_failure = format!(" ({setback})");
                    }
                },
            }
        }
    }
}

#[cfg(test)]
mod tests;

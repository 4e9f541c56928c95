//! The measuring of one step.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::FutureExt;
use tokio::time::sleep;

use crate::process::Process;
use crate::report::Figures;
use crate::stage::{Stage, contenders_requests};
use crate::tally::{Meter, Tally};

const POLL: Duration = Duration::from_millis(200);

/// The counters as they were when a step began.
pub(crate) struct Lap<'a> {
    stage: &'a Stage<'a>,
    meter: &'a dyn Meter,
    calls: Tally,
    requests: usize,
    cpu_seconds: f64,
    pub began: Instant,
}

impl<'a> Lap<'a> {
    /// `manager` is `None` if starting it is part of the step.
    pub(crate) fn begin(
        stage: &'a Stage<'a>,
        meter: &'a dyn Meter,
        manager: Option<&Process>,
    ) -> Result<Self> {
        Ok(Self {
            stage,
            meter,
            calls: meter.tally()?,
            requests: contenders_requests(&stage.plane)?.len(),
            cpu_seconds: manager.map(Process::usage).transpose()?.map_or(0.0, |it| it.cpu_seconds),
            began: Instant::now(),
        })
    }

    /// Waits until the manager has made no call for a while, as what follows readiness is part of
    /// the cost. Returns when it made the last.
    pub(crate) async fn until_quiet(&self, manager: &mut Process) -> Result<Instant> {
        let waiting = async {
            let (mut calls, mut last) = (self.meter.tally()?.all, Instant::now());
            while last.elapsed() < self.stage.options.quiet {
                sleep(POLL).await;
                if std::mem::replace(&mut calls, self.meter.tally()?.all) != calls {
                    last = Instant::now();
                }
            }
            Ok(last)
        };
        manager.during(waiting).await
    }

    /// Waits for the manager's first call of this step.
    pub(crate) async fn first_call(&self) -> Result<()> {
        while self.meter.tally()?.all == self.calls.all {
            sleep(POLL).await;
        }
        Ok(())
    }

    /// `ready` is when the work was done, unless the step has a fixed length.
    pub(crate) fn end(self, manager: &Process, ready: Option<Instant>) -> Result<Figures> {
        let usage = manager.usage()?;
        let calls = self.meter.tally()?.since(&self.calls);
        let requests = contenders_requests(&self.stage.plane)?.into_iter().skip(self.requests);
        let mut kubernetes_writes = BTreeMap::new();
        for write in requests.filter(|request| request.is_write()) {
            let kind = format!("{} {}/{}", write.verb, write.resource, write.subresource);
            *kubernetes_writes.entry(kind.trim_end_matches('/').to_owned()).or_default() += 1;
        }
        Ok(Figures {
            calls,
            kubernetes_writes,
            cpu_seconds: usage.cpu_seconds - self.cpu_seconds,
            peak_resident_mib: usage.peak_resident_mib,
            peak_anonymous_mib: usage.peak_anonymous_mib,
            seconds: ready.map(|ready| ready.duration_since(self.began).as_secs_f64()),
            load: load()?,
        })
    }
}

fn load() -> Result<f64> {
    let averages = std::fs::read_to_string("/proc/loadavg")?;
    Ok(averages.split(' ').next().context("/proc has no load average")?.parse()?)
}

/// Lets time pass, and fails if the manager ends meanwhile.
pub(crate) async fn watch(manager: &mut Process, period: Duration) -> Result<()> {
    let end = Instant::now() + period;
    while Instant::now() < end {
        manager.during(sleep(POLL).map(Ok)).await?;
    }
    Ok(())
}

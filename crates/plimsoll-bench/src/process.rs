//! A manager's process, and what Linux says that it has used.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use plimsoll_lab::{Tethered, free_port};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

const POLL: Duration = Duration::from_millis(50);
/// The unit of `/proc/PID/stat`, whatever the kernel's own tick is.
const TICKS_PER_SECOND: f64 = 100.0;

pub(crate) struct Process {
    child: Tethered,
    log: PathBuf,
    patience: Duration,
    /// Linux keeps no peak of this, so it is sampled.
    peak_anonymous_kib: Arc<AtomicU32>,
    _sampling: AbortOnDropHandle<()>,
}

/// Since the process started.
pub(crate) struct Usage {
    pub cpu_seconds: f64,
    pub peak_resident_mib: f64,
    pub peak_anonymous_mib: f64,
}

impl Process {
    /// Starts a manager, and waits until it says that it is ready.
    pub(crate) async fn start(mut run: Command, log: PathBuf, patience: Duration) -> Result<Self> {
        let (health, metrics, output) = (free_port()?, free_port()?, File::create(&log)?);
        run.arg(format!("--health-addr=127.0.0.1:{health}"))
            .arg(format!("--diagnostics-address=127.0.0.1:{metrics}"))
            .arg("--insecure-diagnostics")
            .env_clear()
            .stdin(Stdio::null())
            .stdout(output.try_clone()?)
            .stderr(output);
        let child = Tethered::spawn(&mut run)
            .with_context(|| format!("cannot run {}", run.get_program().display()))?;
        let peak_anonymous_kib = Arc::default();
        let sampling = tokio::spawn(sample(child.id(), Arc::clone(&peak_anonymous_kib)));
        let _sampling = AbortOnDropHandle::new(sampling);
        let mut process = Self { child, log, patience, peak_anonymous_kib, _sampling };
        process.during(is_ready(health)).await?;
        Ok(process)
    }

    /// Awaits `work`, unless the process ends or patience runs out. An error quotes the log.
    pub(crate) async fn during<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let ended = async {
            loop {
                if let Some(status) = self.child.try_wait()? {
                    return Err(anyhow!("the manager ended ({status})"));
                }
                sleep(POLL).await;
            }
        };
        let outcome = tokio::select! {
            outcome = timeout(self.patience, work) => {
                outcome.unwrap_or_else(|_| Err(anyhow!("not done after {:?}", self.patience)))
            }
            failure = ended => failure,
        };
        outcome.map_err(|error| {
            let log = fs::read_to_string(&self.log).unwrap_or_default();
            let lines = Vec::from_iter(log.lines());
            let last = lines[lines.len().saturating_sub(15)..].join("\n");
            anyhow!("{error:#}. The manager's log ends:\n{last}")
        })
    }

    pub(crate) fn usage(&self) -> Result<Usage> {
        let pid = self.child.id();
        let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
        let anonymous = kib(pid, "RssAnon:")?.max(self.peak_anonymous_kib.load(Ordering::Relaxed));
        Ok(Usage {
            cpu_seconds: f64::from(ticks(&stat).context("/proc has no CPU time")?)
                / TICKS_PER_SECOND,
            peak_resident_mib: f64::from(kib(pid, "VmHWM:")?) / 1024.0,
            peak_anonymous_mib: f64::from(anonymous) / 1024.0,
        })
    }
}

async fn is_ready(port: u16) -> Result<()> {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
    let url = format!("http://127.0.0.1:{port}/readyz");
    while !client.get(&url).send().await.is_ok_and(|reply| reply.status().is_success()) {
        sleep(POLL).await;
    }
    Ok(())
}

async fn sample(pid: u32, peak: Arc<AtomicU32>) {
    while let Ok(anonymous) = kib(pid, "RssAnon:") {
        peak.fetch_max(anonymous, Ordering::Relaxed);
        sleep(POLL).await;
    }
}

fn kib(pid: u32, field: &str) -> Result<u32> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"));
    Ok(value.context("the manager has ended")?.trim().parse()?)
}

/// User and system time. They follow the program's name, which may hold blanks and brackets.
fn ticks(stat: &str) -> Option<u32> {
    let fields = stat.rsplit_once(')')?.1.split_whitespace();
    fields.skip(11).take(2).map(|field| field.parse::<u32>().ok()).sum()
}

#[cfg(test)]
mod tests {
    use plimsoll_lab::ScratchDir;

    use super::*;

    #[test]
    fn cpu_time_is_user_and_system_time_without_the_childrens() {
        assert_eq!(ticks("7 (a) b) S 1 7 7 0 -1 4194304 90 0 0 0 30 12 500 600 20 0"), Some(42));
    }

    #[tokio::test]
    async fn a_manager_that_ends_is_reported_with_its_log() {
        let (dir, mut run) = (ScratchDir::new().unwrap(), Command::new("/bin/sh"));
        run.args(["-c", "echo unknown flag; exit 3"]);
        let started = Process::start(run, dir.path().join("log"), Duration::from_mins(1)).await;
        let expected = "the manager ended (exit status: 3). The manager's log ends:\nunknown flag";
        assert_eq!(started.err().unwrap().to_string(), expected);
    }
}

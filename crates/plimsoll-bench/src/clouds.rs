//! The clouds, and how each one counts its calls.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use plimsoll_lab::{ScratchDir, azure, openstack};
use serde_json::{Value, json};

use crate::report::Cloud;
use crate::tally::{Meter, Tally};

const LATENCY: Duration = Duration::from_millis(100);
const BOOT_TIME: Duration = Duration::from_secs(3);
/// A simulator forgets older calls.
const CALLS_KEPT: usize = 100_000;
/// The project that the simulator and the lab both start with.
pub(crate) const PROJECT: &str = "lab";

pub(crate) trait OpenStack: Meter {
    fn cloud(&self) -> Cloud;

    fn all_credentials(&self) -> Result<String>;

    /// A clouds.yaml with one project's entry, as the cloud `openstack`.
    fn credentials(&self, project: &str) -> Result<String> {
        let all: Value = serde_saphyr::from_str(&self.all_credentials()?)?;
        Ok(serde_saphyr::to_string(&json!({"clouds": {"openstack": all["clouds"][project]}}))?)
    }
}

pub(crate) fn simulated_openstack() -> Result<openstack::Simulator> {
    let mut options = openstack::Options::default();
    (options.latency, options.boot_time) = (LATENCY, BOOT_TIME);
    openstack::Simulator::start(options)
}

pub(crate) fn simulated_azure() -> Result<azure::Simulator> {
    let mut options = azure::Options::default();
    (options.latency, options.boot_time) = (LATENCY, BOOT_TIME);
    azure::Simulator::start(options)
}

fn complete<C>(calls: Vec<C>) -> Result<Vec<C>> {
    ensure!(calls.len() < CALLS_KEPT, "the simulator counts at most {CALLS_KEPT} calls");
    Ok(calls)
}

impl OpenStack for openstack::Simulator {
    fn cloud(&self) -> Cloud {
        Cloud::Simulated
    }

    fn all_credentials(&self) -> Result<String> {
        Ok(self.clouds_yaml())
    }
}

impl Meter for openstack::Simulator {
    fn tally(&self) -> Result<Tally> {
        let mut tally = Tally::default();
        for call in complete(self.calls())? {
            tally.add_openstack(&call.method, &format!("{:?}", call.service), &call.path);
        }
        Ok(tally)
    }
}

impl Meter for azure::Simulator {
    fn tally(&self) -> Result<Tally> {
        let mut tally = Tally::default();
        for call in complete(self.calls())? {
            if call.is_login() {
                tally.add_login();
            } else {
                // Types and names take turns in a path.
                let kind = call.path.split('/').skip(1).step_by(2).last().unwrap_or_default();
                tally.add(format!("{} {kind}", call.method), call.is_write());
            }
        }
        Ok(tally)
    }
}

/// The real OpenStack of `lab/openstack`. It stops when this is dropped or this process ends.
pub(crate) struct Lab {
    /// A shell that stops the lab once its input closes.
    stopper: Child,
    dir: PathBuf,
    _scratch: ScratchDir,
}

impl Lab {
    pub(crate) async fn start(script: &Path) -> Result<Self> {
        let _scratch = ScratchDir::new()?;
        let dir = _scratch.path().join("lab");
        let stopper = Command::new("sh")
            .args(["-c", r#"read -r _; exec "$0" stop "$1""#])
            .args([script, &dir])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .process_group(0) // Out of reach of Ctrl-C.
            .spawn()?;
        let lab = Self { stopper, dir, _scratch };
        let mut start = tokio::process::Command::new(script);
        let status = start.arg("start").arg(&lab.dir).stdout(std::io::stderr()).status().await;
        let status = status.with_context(|| format!("cannot run {}", script.display()))?;
        ensure!(status.success(), "the OpenStack lab did not start ({status})");
        Ok(lab)
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        // This closes its input first.
        let _ = self.stopper.wait();
    }
}

impl OpenStack for Lab {
    fn cloud(&self) -> Cloud {
        Cloud::Real
    }

    fn all_credentials(&self) -> Result<String> {
        fs::read_to_string(self.dir.join("clouds.yaml"))
            .context("cannot read the lab's clouds.yaml")
    }
}

impl Meter for Lab {
    fn tally(&self) -> Result<Tally> {
        let mut tally = Tally::default();
        for service in ["keystone", "neutron", "nova", "glance", "cinder", "octavia"] {
            let log = self.dir.join(format!("logs/{service}-access.log"));
            let lines = fs::read_to_string(&log);
            let lines = lines.with_context(|| format!("cannot read {}", log.display()))?;
            count_access_log(&mut tally, service, &lines);
        }
        Ok(tally)
    }
}

/// The services call each other too, so only an operator's `User-Agent` counts.
fn count_access_log(tally: &mut Tally, service: &str, log: &str) {
    for line in log.lines() {
        if let [_, method, path, _, _, _, _, agent, ..] = Vec::from_iter(line.split('\t'))[..]
            && (agent.starts_with("plimsoll/") || agent.contains("gophercloud"))
        {
            tally.add_openstack(method, service, path);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_operators_lines_of_an_access_log_count() {
        let agents = ["plimsoll/0.1.0", "capo/v0 gophercloud/v2", "plimsoll-probe", "nova/31"];
        let lines = agents.map(|it| format!("1.0\tPOST\t/v2.0/ports\t201\t9\t80\tlab\t{it}\t\n"));
        let mut tally = Tally::default();
        count_access_log(&mut tally, "neutron", &(lines.concat() + "2.0\tGET"));
        assert_eq!((tally.all, tally.writes), (2, 2));
    }
}

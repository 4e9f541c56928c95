//! Installs conda-forge's builds.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::KUBERNETES;
use crate::Tethered;

/// Quickest first.
pub(super) const INSTALLERS: [&str; 3] = ["micromamba", "mamba", "conda"];
const TIME_LIMIT: Duration = Duration::from_secs(30 * 60);

pub(super) async fn install(installer: &Path, prefix: &Path) -> Result<()> {
    let mut command = Command::new(installer);
    command
        .args(["create", "--yes", "--override-channels", "--channel", "conda-forge", "--prefix"])
        .arg(prefix)
        .args(["server", "client"].map(|part| format!("kubernetes-{part}={KUBERNETES}")))
        .arg("etcd")
        .stdin(Stdio::null())
        .stdout(std::io::stderr()); // Progress is not the caller's output.

    let name = installer.display();
    let mut child = Tethered::spawn(&mut command).with_context(|| format!("cannot run {name}"))?;
    let status = child.exited(TIME_LIMIT).await.with_context(|| format!("waiting for {name}"))?;
    ensure!(
        status.success(),
        "{name} failed ({status}), for the reason printed above; \
         conda-forge does not build these programs for every platform, and this is {}/{}",
        std::env::consts::OS,
        std::env::consts::ARCH,
    );
    Ok(())
}

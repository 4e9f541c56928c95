//! `plimsoll demo`

mod azure;
mod cloud_controller;
mod modules;
mod screen;
mod stage;
mod tour;
mod view;

use std::{io::Write, process::ExitCode, time::Duration};

use anyhow::{Result, bail, ensure};
use plimsoll_kube::manager::shutdown_on_signal;
use tokio::time::timeout;

use self::{screen::Screen, stage::Stage, tour::Tour};
use crate::output::printable;

const LAST_LOOK: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub(crate) struct Demo {
    /// Delete the cluster and end after the tour, with status 0 only if it went as described
    #[arg(long)]
    exit: bool,
}

impl Demo {
    pub(crate) async fn execute(self) -> Result<ExitCode> {
        let shutdown = shutdown_on_signal()?;
        let mut screen = Screen::default();
        // Dropping the demo, at any point, ends its processes and removes its files.
        if let Some(result) = shutdown.run_until_cancelled(self.run(&mut screen)).await {
            return result.map(|()| ExitCode::SUCCESS);
        }
        screen.heading("Stopped. The demo's processes and files are gone.")?;
        ensure!(!self.exit, "the tour was interrupted");
        Ok(ExitCode::SUCCESS)
    }

    async fn run(&self, screen: &mut Screen) -> Result<()> {
        let stage = Stage::set(screen).await?;
        let result = tokio::select! {
            result = self.perform(&stage, screen) => result,
            ended = stage.operator_failure() => Err(ended),
        };
        if result.is_err() {
            show_evidence(&stage, screen).await;
        }
        result
    }

    async fn perform(&self, stage: &Stage, screen: &mut Screen) -> Result<()> {
        stage.operator_listens().await?;
        let mut tour = Tour::new(stage, screen).await?;
        tour.build_break_and_mend().await?;
        let running = tour.run_a_cloud_controller().await?;
        // Its stand-in for the kubelets serves the module's pods too.
        let _modules = match running {
            Some(_) => Some(tour.run_a_module().await?),
            None => None,
        };
        let _azure = tour.run_azure().await?;
        if self.exit {
            tour.delete().await?;
            return screen.heading("The tour went as described.");
        }
        invite(stage, screen)?;
        if screen.has_reader() {
            std::future::pending::<()>().await;
        }
        Ok(())
    }
}

/// The objects and the log go with the stage, so this is the last chance to see them.
async fn show_evidence(stage: &Stage, screen: &mut Screen) {
    let trees = async { stage.status().await?.snapshot().await };
    if let Ok(Ok(trees)) = timeout(LAST_LOOK, trees).await {
        let _ = screen.keep(&trees);
    }
    let _ = writeln!(std::io::stderr(), "{}", stage.log_tail());
}

fn invite(stage: &Stage, screen: &mut Screen) -> Result<()> {
    let path = |name| {
        let path = stage.file(name).to_string_lossy().into_owned();
        match shlex::try_quote(path.trim_end_matches('/')) {
            Ok(quoted) => Ok(printable(&quoted)),
            Err(error) => bail!("cannot quote {path:?}: {error}"),
        }
    };
    screen.heading("The tour is over, and the cluster is yours. In another terminal:")?;
    screen.plain(&format!("cd {}", path("")?))?;
    screen.plain(&format!("export KUBECONFIG={}", path(stage::KUBECONFIG)?))?;
    screen.plain(&format!("export PATH={}:\"$PATH\"", path(stage::BIN)?))?;
    screen.plain("kubectl get cluster-api")?;
    screen.plain("plimsoll status --watch")?;
    screen.plain("")?;
    if stage.plane.kubectl().is_none() {
        screen.say("No kubectl was found with kube-apiserver, so bring your own.")?;
    }
    screen.say(&format!(
        "That folder has the tour's YAML files and {}. The openstack command reaches the \
         simulator from there, with --os-cloud lab, through {}",
        stage::LOG,
        path(stage::CLOUDS)?,
    ))?;
    screen.heading("Press Ctrl-C to stop everything and remove the folder.")
}

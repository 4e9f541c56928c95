//! `plimsoll run`

use std::process::ExitCode;

use anyhow::Result;
use plimsoll_kube::manager;

use crate::controllers::{Controllers, OperatorFlags};

#[derive(clap::Args)]
pub(crate) struct Run {
    #[command(flatten)]
    controllers: Controllers,
    #[command(flatten)]
    manager: manager::Flags,
    #[command(flatten)]
    operators: OperatorFlags,
}

impl Run {
    pub(crate) async fn execute(self) -> Result<ExitCode> {
        let operators = self.controllers.operators(&self.operators)?;
        manager::start_logs(&self.manager)?;
        let shutdown = manager::shutdown_on_signal()?;
        if let Err(error) = manager::run(&self.manager, operators, shutdown).await {
            // Through the log, so that a JSON log stays JSON to its last line.
            tracing::error!("{error}");
            // Returning would wait for blocking tasks, while another process may already lead.
            std::process::exit(1);
        }
        Ok(ExitCode::SUCCESS)
    }
}

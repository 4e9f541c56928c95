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
        manager::serve(&self.manager, operators).await?;
        Ok(ExitCode::SUCCESS)
    }
}

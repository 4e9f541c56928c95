//! `plimsoll release` and `plimsoll migrate`

use std::process::ExitCode;

use anyhow::{Result, bail};
use kube::Client;
use plimsoll_kube::{ClusterFlags, Error, Operator, handover, manager::parse_namespace};

use crate::{controllers::SomeControllers, output};

#[derive(clap::Args)]
pub(crate) struct Release {
    #[command(flatten)]
    controllers: SomeControllers,

    /// Only this namespace [default: all]
    #[arg(short, long, value_name = "NAME", value_parser = parse_namespace)]
    namespace: Option<String>,

    /// Print what would be removed, and change nothing
    #[arg(long)]
    dry_run: bool,

    /// Go on although Plimsoll still leads, and let go of Secrets that are being deleted
    #[arg(long)]
    force: bool,

    #[command(flatten)]
    cluster: ClusterFlags,
}

impl Release {
    pub(crate) async fn execute(self) -> Result<ExitCode> {
        let client = self.cluster.connect().await?;
        let mut how = handover::Release::default();
        how.namespace = self.namespace.filter(|name| !name.is_empty());
        (how.dry_run, how.force) = (self.dry_run, self.force);
        let mut report = Report::new(if self.dry_run { " (dry run)" } else { "" });
        let operators = self.controllers.operators()?;
        for operator in &operators {
            handover::release(&client, operator, &how, &mut |line| report.add(&line)).await?;
        }
        report.end(&client, &operators, "nothing to release").await
    }
}

#[derive(clap::Args)]
pub(crate) struct Migrate {
    #[command(flatten)]
    controllers: SomeControllers,

    #[command(flatten)]
    cluster: ClusterFlags,
}

impl Migrate {
    pub(crate) async fn execute(self) -> Result<ExitCode> {
        let client = self.cluster.connect().await?;
        let mut report = Report::new("");
        let operators = self.controllers.operators()?;
        for operator in &operators {
            handover::migrate(&client, operator, &mut |line| report.add(&line)).await?;
        }
        report.end(&client, &operators, "nothing to migrate").await
    }
}

/// Prints each change as it is made, so that a failure does not hide what came before it.
struct Report {
    suffix: &'static str,
    is_empty: bool,
}

impl Report {
    fn new(suffix: &'static str) -> Self {
        Self { suffix, is_empty: true }
    }

    fn add(&mut self, line: &str) {
        self.is_empty = false;
        // Output that cannot be written is no reason to leave the work half done.
        let _ = output::print(&format!("{}{}\n", output::printable(line), self.suffix));
    }

    async fn end(
        self,
        client: &Client,
        operators: &[Operator],
        otherwise: &str,
    ) -> Result<ExitCode> {
        if self.is_empty {
            require_any(client, operators).await?;
            output::print(&format!("{otherwise}\n"))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// To find nothing in the wrong cluster must not pass for success.
async fn require_any(client: &Client, operators: &[Operator]) -> Result<()> {
    let mut absent = Vec::new();
    for operator in operators.iter().filter(|operator| !operator.crds.is_empty()) {
        if handover::is_installed(client, operator).await? {
            return Ok(());
        }
        absent.push(operator.name.as_str());
    }
    if !absent.is_empty() {
        bail!(Error::not_served(format!("any kind of {}", absent.join(" or ")), absent.join(",")));
    }
    Ok(())
}

//! The `plimsoll` command line.

mod controllers;
mod demo;
mod handover;
mod image;
mod manifests;
mod output;
mod plan;
mod run;
mod save;
mod sim;
mod status;

use std::{ffi::OsString, io::Write, path::Path, process::ExitCode};

use clap::{Parser, Subcommand};

/// Kubernetes operators whose status tells the truth
#[derive(Parser)]
#[command(name = "plimsoll", version, propagate_version = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the operators
    Run(Box<run::Run>),
    /// Print what to install
    Manifests(Box<manifests::Manifests>),
    /// Pack this program into a container image, without a container engine
    Image(image::Image),
    /// Show each cluster's objects, with the root cause of each problem
    Status(status::Status),
    /// Show what would be created, changed, replaced or deleted in OpenStack or Azure
    Plan(Box<plan::Plan>),
    /// Remove the finalizers and conditions that only Plimsoll knows, to hand back to a predecessor
    Release(handover::Release),
    /// Rewrite stored objects in the API version that their CRD now stores
    Migrate(handover::Migrate),
    /// Take a guided tour on this machine, with a real control plane and a simulated cloud
    Demo(demo::Demo),
    /// Serve a simulated cloud that any client can use
    #[command(subcommand)]
    Sim(sim::Sim),
    /// Add mounted credentials to an Azure cloud config, as the Azure operands' init container
    #[command(name = INJECTOR)]
    Injector(plimsoll_cloud_controller::Injector),
}

const INJECTOR: &str = "azure-config-credentials-injector";

/// Pods that the predecessor made start the injector as a program of its own, so a link of that
/// name stands for the subcommand.
fn arguments() -> Vec<OsString> {
    let mut arguments: Vec<_> = std::env::args_os().collect();
    if arguments.first().is_some_and(|program| Path::new(program).ends_with(INJECTOR)) {
        arguments.splice(..1, ["plimsoll".into(), INJECTOR.into()]);
    }
    arguments
}

#[tokio::main]
async fn main() -> ExitCode {
    let command = match Cli::try_parse_from(arguments()) {
        Ok(cli) => cli.command,
        // clap would exit with 2, which here means "not ready".
        Err(usage) => {
            let _ = usage.print();
            return if usage.use_stderr() { ExitCode::FAILURE } else { ExitCode::SUCCESS };
        }
    };
    let result = match command {
        Command::Run(command) => command.execute().await,
        Command::Manifests(command) => command.execute(),
        Command::Image(command) => command.execute(),
        Command::Status(command) => command.execute().await,
        Command::Plan(command) => command.execute().await,
        Command::Release(command) => command.execute().await,
        Command::Migrate(command) => command.execute().await,
        Command::Demo(command) => command.execute().await,
        Command::Sim(command) => command.execute().await,
        Command::Injector(command) => command.run().map(|()| ExitCode::SUCCESS).map_err(Into::into),
    };
    result.unwrap_or_else(|error| {
        let _ = writeln!(std::io::stderr(), "error: {}", output::printable(&format!("{error:#}")));
        ExitCode::FAILURE
    })
}

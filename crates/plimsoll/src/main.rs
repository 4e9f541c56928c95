//! The `plimsoll` command line.

mod completion;
mod controllers;
mod demo;
mod handover;
mod image;
mod manifests;
mod output;
mod plan;
mod plugin;
mod reasons;
mod run;
mod save;
mod sim;
mod status;

use std::{io::Write, process::ExitCode};

use anyhow::anyhow;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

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
    /// Link this program as a kubectl plugin, so that `kubectl plimsoll` works
    InstallPlugin(plugin::InstallPlugin),
    /// Print a shell's completion script
    Completion(completion::Completion),
    #[command(name = completion::FOR_KUBECTL, hide = true)]
    ForKubectl(completion::ForKubectl),
    /// Print docs/reasons.md
    #[command(hide = true)]
    Reasons,
    /// Add mounted credentials to an Azure cloud config, as the Azure operands' init container
    #[command(name = INJECTOR)]
    Injector(plimsoll_cloud_controller::Injector),
}

const INJECTOR: &str = "azure-config-credentials-injector";

fn parse() -> Result<Command, clap::Error> {
    let (typed, arguments) = plugin::invocation(std::env::args_os().collect());
    let matches = Cli::command().bin_name(typed).try_get_matches_from(arguments)?;
    Ok(Cli::from_arg_matches(&matches)?.command)
}

/// The operators mostly wait, and handing their tasks between threads costs more than it gains.
#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let command = match parse() {
        Ok(command) => command,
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
        Command::InstallPlugin(command) => command.execute(),
        Command::Completion(command) => command.execute(&Cli::command()),
        Command::ForKubectl(command) => command.execute(Cli::command()),
        Command::Reasons => output::print(&reasons::page()).map(|_| ExitCode::SUCCESS),
        Command::Injector(command) => command.run().map(|()| ExitCode::SUCCESS).map_err(|error| {
            anyhow!("{error}; correct the path, or the Secret or ConfigMap that is mounted there")
        }),
    };
    result.unwrap_or_else(|error| {
        let _ = writeln!(std::io::stderr(), "error: {}", output::printable(&format!("{error:#}")));
        ExitCode::FAILURE
    })
}

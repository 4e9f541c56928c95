//! The `plimsoll` command line.

mod controllers;
mod demo;
mod manifests;
mod output;
mod run;
mod sim;
mod status;

use std::{io::Write, process::ExitCode};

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
    Manifests(manifests::Manifests),
    /// Show each cluster's objects, with the root cause of each problem
    Status(status::Status),
    /// Take a guided tour on this machine, with a real control plane and a simulated cloud
    Demo(demo::Demo),
    /// Serve a simulated cloud that any client can use
    #[command(subcommand)]
    Sim(sim::Sim),
}

#[tokio::main]
async fn main() -> ExitCode {
    let command = match Cli::try_parse() {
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
        Command::Status(command) => command.execute().await,
        Command::Demo(command) => command.execute().await,
        Command::Sim(command) => command.execute().await,
    };
    result.unwrap_or_else(|error| {
        let _ = writeln!(std::io::stderr(), "error: {}", output::printable(&format!("{error:#}")));
        ExitCode::FAILURE
    })
}

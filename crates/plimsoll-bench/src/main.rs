//! The `plimsoll-bench` command.

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use clap::Parser;
use plimsoll_bench::Options;

#[derive(Parser)]
#[command(name = "plimsoll-bench", about)]
struct Cli {
    #[command(flatten)]
    options: Options,
    /// Set once this process has a network of its own.
    #[arg(long, hide = true)]
    isolated: bool,
}

#[tokio::main]
async fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        // clap would exit with 2, which here means that a target was missed.
        Err(usage) => {
            let _ = usage.print();
            return if usage.use_stderr() { ExitCode::FAILURE } else { ExitCode::SUCCESS };
        }
    };
    execute(cli).await.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

async fn execute(Cli { options, isolated }: Cli) -> Result<ExitCode> {
    if options.runs_other_programs() && !isolated {
        return start_again_in_isolation();
    }
    let mut report = options.earlier_report()?;
    // What was measured before a failure is still reported.
    let measured = plimsoll_bench::measure(&options, &mut report).await;
    print!("{report}");
    options.write(&report)?;
    measured?;
    Ok(if report.misses_a_target() { ExitCode::from(2) } else { ExitCode::SUCCESS })
}

/// The Go managers' webhooks listen on every interface, so they are given none but loopback.
fn start_again_in_isolation() -> Result<ExitCode> {
    let error = Command::new("unshare")
        .args((!rustix::process::geteuid().is_root()).then_some("--map-root-user"))
        .args(["--net", "sh", "-c", r#"ip link set lo up && exec "$@""#, "sh"])
        .arg(std::env::current_exe()?)
        .arg("--isolated")
        .args(std::env::args_os().skip(1))
        .exec();
    Err(error).context("cannot run unshare, which is part of util-linux")
}

//! Structured logs on standard error.

use tracing::level_filters::LevelFilter;
use tracing_subscriber::{Layer, filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

use super::Flags;
use crate::Error;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(super) enum LogFormat {
    Text,
    Json,
}

/// Starts the process's logs as `--v` and `--logging-format` ask.
pub fn start_logs(flags: &Flags) -> Result<(), Error> {
    let level = match flags.verbosity {
        0..=2 => LevelFilter::INFO,
        3..=4 => LevelFilter::DEBUG,
        _ => LevelFilter::TRACE,
    };
    let filter = Targets::new()
        .with_default(LevelFilter::WARN)
        .with_target("plimsoll", level)
        // It logs whole replies that it cannot decode, and a reply may be a Secret. Its errors
        // reach us anyway.
        .with_target("kube_client", LevelFilter::OFF)
        // It dumps each error of a watch, which we then tell of in words.
        .with_target("kube_runtime::watcher", LevelFilter::OFF);
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_target(false)
        // Reporting a closed standard error on standard error would panic.
        .log_internal_errors(false);
    let lines = match flags.logging_format {
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines.json().flatten_event(true).with_current_span(false).boxed(),
    };
    tracing_subscriber::registry()
        .with(lines)
        .with(filter)
        .try_init()
        .map_err(|error| Error::new(format!("cannot start logging: {error}")))
}

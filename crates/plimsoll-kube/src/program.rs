//! A whole program around one operator.

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};

use crate::manifests::{self, Placement};
use crate::{Error, Operator, manager};

#[derive(Parser)]
enum Command {
    /// Run the operator
    Run(Box<manager::Flags>),
    /// Print what to install
    Manifests {
        /// The Deployment's image, whose entry point is this program
        #[arg(long)]
        image: String,
    },
}

/// The `main` of a program that is one operator. It has two commands:
///
/// - `run` has the flags of `plimsoll run`, and with them leader election, probes, metrics,
///   webhooks, logs and a clean shutdown.
/// - `manifests --image IMAGE` prints the CRDs, rights, Deployment and webhook configurations.
pub async fn main(operator: Operator) -> ExitCode {
    let about = format!("The {} operator", operator.name);
    let matches = Command::command().about(about).long_about(None).get_matches();
    let result = match Command::from_arg_matches(&matches).unwrap_or_else(|usage| usage.exit()) {
        Command::Run(flags) => manager::serve(&flags, vec![operator]).await,
        Command::Manifests { image } => print(&operator, &image),
    };
    let Err(error) = result else { return ExitCode::SUCCESS };
    let _ = writeln!(std::io::stderr(), "error: {error}");
    ExitCode::FAILURE
}

fn print(operator: &Operator, image: &str) -> Result<(), Error> {
    let mut objects = manifests::objects(operator, &Placement::in_cluster(image)?);
    // The image is not Plimsoll's, and its program has no operators to choose among.
    for deployment in objects.iter_mut().filter(|it| it["kind"] == "Deployment") {
        let container = &mut deployment["spec"]["template"]["spec"]["containers"][0];
        container.as_object_mut().map(|fields| fields.remove("command"));
        if let Some(arguments) = container["args"].as_array_mut() {
            arguments.retain(|it| !it.as_str().is_some_and(|it| it.starts_with("--controllers")));
        }
    }
    let mut out = std::io::stdout().lock();
    // JSON documents, which are YAML to every reader.
    objects
        .iter()
        .try_for_each(|object| writeln!(out, "---\n{object:#}"))
        .map_err(|error| Error::new(format!("cannot print the manifests: {error}")))
}

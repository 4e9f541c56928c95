//! The benchmark, on a tiny scale. Only counts are asserted, as time and memory depend on the machine.

use clap::Parser;
use plimsoll_bench::{Options, Report, measure};
use serde_json::Value;

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    options: Options,
}

fn options(line: &str) -> Options {
    let program = ["bench", "--plimsoll", env!("CARGO_BIN_EXE_plimsoll")];
    Flags::parse_from(program.into_iter().chain(line.split(' '))).options
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn the_benchmark_counts_each_steps_calls_and_writes() {
    let mut report = Report::default();
    let options = options("--workers=2 --quiet=1 --patience=300 cluster workers restart");
    measure(&options, &mut report).await.unwrap();
    let json = report.to_json();
    let figures = |step: &str| -> &Value {
        &json["rows"].as_array().unwrap().iter().find(|row| row["step"] == step).unwrap()["plimsoll"]
    };

    let counts = ["create-cluster", "create-workers", "delete-workers", "restart"]
        .map(|step| ["writes", "logins"].map(|it| figures(step)["calls"][it].as_u64().unwrap()));
    // A worker has a port, its tags and a server.
    assert_eq!(counts, [[15, 1], [6, 0], [4, 0], [0, 1]], "{json:#}");
    assert_eq!(figures("create-workers")["calls"]["byKind"]["POST Compute /servers"], 2);
    assert_eq!(figures("create-workers")["kubernetesWrites"]["create openstackservers"], 2);
    // Without CAPO beside it, few calls prove nothing.
    assert_eq!(json["targets"][0]["verdict"], "unmeasured", "{report}");
    assert!(!report.misses_a_target(), "{report}");
}

#[tokio::test]
async fn a_missing_file_ends_the_benchmark_before_it_starts() {
    let options = options("--core-manifests=/nonexistent/core.yaml idle");
    let error = measure(&options, &mut Report::default()).await.unwrap_err();
    assert_eq!(error.to_string(), "cannot use /nonexistent/core.yaml");
}

//! The flags.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{ValueEnum, value_parser};

use crate::Report;

/// How many workers the targets are stated for.
pub(crate) const WORKERS: u16 = 20;
/// A cluster in use has this many machines more, of which one is its control plane.
pub(crate) const FURTHER_MACHINES: usize = 4;
/// How many Secrets and ConfigMaps clutter the cluster.
pub(crate) const UNRELATED: usize = 4000;
const MAX_REPORT_MIB: u64 = 16;

/// What can be measured alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Workload {
    /// Create a cluster
    Cluster,
    /// Create a cluster with a load balancer
    LoadBalancer,
    /// Create workers, and delete them
    Workers,
    /// Create a cluster and its workers at once
    Ready,
    /// Build a cluster with a bastion and machines, and restart the operator
    Restart,
    /// Leave such a cluster alone for ten minutes
    Settled,
    /// Delete one of its servers behind the operator's back
    LostServer,
    /// Run all four operators with nothing to do
    Idle,
    /// Surround them with Secrets and ConfigMaps that are none of their business
    Unrelated,
    /// 500 OpenStack clusters with 5,000 machines
    OpenstackFleet,
    /// 500 Azure clusters
    AzureFleet,
    /// 1,000 Manifests
    ModulesFleet,
}

/// What to measure, and where the results go.
#[derive(Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Options {
    /// What to measure [default: everything, or with --read nothing]
    #[arg(value_name = "WORKLOAD")]
    workloads: Vec<Workload>,

    /// The binary to measure
    #[arg(long, value_name = "FILE", default_value = "target/release/plimsoll")]
    pub(crate) plimsoll: PathBuf,

    /// The manager of Cluster API Provider OpenStack, to be given the same work
    #[arg(long, value_name = "FILE", requires_all = ["capo_manifests", "core_manifests"])]
    pub(crate) capo: Option<PathBuf>,

    /// Its kustomized manifests, and the CRD of the OpenStack Resource Controller's images
    #[arg(long, value_name = "FILE,...", value_delimiter = ',', requires = "capo")]
    pub(crate) capo_manifests: Vec<PathBuf>,

    /// The manager of Cluster API core [default: a stand-in]
    #[arg(long, value_name = "FILE", requires = "core_manifests")]
    pub(crate) core: Option<PathBuf>,

    /// Its kustomized manifests
    #[arg(long, value_name = "FILE,...", value_delimiter = ',')]
    pub(crate) core_manifests: Vec<PathBuf>,

    /// Start a real OpenStack with this script, lab/openstack/run, and use it for all but the fleets
    #[arg(long, value_name = "FILE")]
    pub(crate) openstack_lab: Option<PathBuf>,

    /// How many workers a cluster gets
    #[arg(long, value_name = "N", default_value_t = WORKERS)]
    #[arg(value_parser = value_parser!(u16).range(1..=200))]
    pub(crate) workers: u16,

    /// The sizes of the fleets, in percent
    #[arg(long, value_name = "N,...", value_delimiter = ',', default_value = "10,100")]
    #[arg(value_parser = value_parser!(u16).range(1..=400))]
    pub(crate) fleet_percent: Vec<u16>,

    /// Over how many real apiservers the full fleet of Manifests is spread. A Kyma can have 200
    /// modules, so it takes five
    #[arg(long, value_name = "N", default_value_t = 10)]
    #[arg(value_parser = value_parser!(u16).range(5..=1000))]
    pub(crate) runtimes: u16,

    /// For how long an operator must make no call before its work counts as over
    #[arg(long, value_name = "SECONDS", default_value = "8", value_parser = seconds)]
    pub(crate) quiet: Duration,

    /// The longest wait for any one thing
    #[arg(long, value_name = "SECONDS", default_value = "3600", value_parser = seconds)]
    pub(crate) patience: Duration,

    /// Start from the figures of an earlier --json, and replace those that are measured again
    #[arg(long, value_name = "FILE")]
    read: Option<PathBuf>,

    /// Write the figures and the verdicts here
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,

    /// Draw the ratios here, as SVG
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
}

fn seconds(text: &str) -> Result<Duration, std::num::ParseIntError> {
    text.parse::<u16>().map(|seconds| Duration::from_secs(seconds.into()))
}

impl Options {
    pub(crate) fn chose(&self, workload: Workload) -> bool {
        self.workloads.contains(&workload) || (self.workloads.is_empty() && self.read.is_none())
    }

    pub(crate) fn chose_nothing(&self) -> bool {
        self.workloads.is_empty() && self.read.is_some()
    }

    /// Fails now, and not after half an hour, if a file is missing.
    pub(crate) fn check_files(&self) -> Result<()> {
        let programs = [&self.capo, &self.core, &self.openstack_lab].into_iter().flatten();
        let files = programs.chain(&self.capo_manifests).chain(&self.core_manifests);
        for file in files.chain([&self.plimsoll]) {
            file.metadata().with_context(|| format!("cannot use {}", file.display()))?;
        }
        Ok(())
    }

    /// Whether it names programs whose listening addresses are not ours to choose.
    pub fn runs_other_programs(&self) -> bool {
        self.capo.is_some() || self.core.is_some() || self.openstack_lab.is_some()
    }

    /// The report that `--read` names, or an empty one.
    pub fn earlier_report(&self) -> Result<Report> {
        let Some(file) = &self.read else { return Ok(Report::default()) };
        let read = || {
            let size = file.metadata()?.len();
            ensure!(size <= MAX_REPORT_MIB << 20, "it is larger than {MAX_REPORT_MIB} MiB");
            let text = fs::read_to_string(file)?;
            let report: Report = serde_json::from_str(text.trim_start_matches('\u{feff}'))?;
            let adds_to_it = !self.workloads.is_empty();
            ensure!(!adds_to_it || report.is_from_this_hardware(), "it is from other hardware");
            Ok(report)
        };
        read().with_context(|| format!("cannot read the report {}", file.display()))
    }

    /// Writes the files that `--json` and `--chart` name.
    pub fn write(&self, report: &Report) -> Result<()> {
        let write = |file: &PathBuf, text: String| {
            fs::write(file, text).with_context(|| format!("cannot write {}", file.display()))
        };
        if let Some(file) = &self.json {
            write(file, format!("{:#}\n", report.to_json()))?;
        }
        if let Some(file) = &self.chart {
            write(file, report.chart()?)?;
        }
        Ok(())
    }
}

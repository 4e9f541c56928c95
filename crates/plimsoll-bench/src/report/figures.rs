//! What is measured, of whom, and doing what.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::tally::Tally;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Contender {
    Plimsoll,
    Capo,
}

impl Contender {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Plimsoll => "Plimsoll",
            Self::Capo => "CAPO",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Step {
    CreateCluster,
    CreateBalancedCluster,
    CreateWorkers,
    DeleteWorkers,
    CreateClusterAndWorkers,
    Build,
    Restart,
    Settled,
    LostServer,
    Idle,
    UnrelatedArrive,
    UnrelatedRestart,
    OpenstackFleet,
    OpenstackFleetRestart,
    AzureFleet,
    AzureFleetRestart,
    ModulesFleet,
    ModulesFleetRestart,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Cloud {
    None,
    Simulated,
    Real,
}

/// One step, at one size and on one cloud.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Case {
    pub step: Step,
    pub size: usize,
    pub cloud: Cloud,
}

impl Step {
    pub(super) fn title(self, size: usize) -> String {
        match self {
            Self::CreateCluster => "Create a cluster".into(),
            Self::CreateBalancedCluster => "Create a cluster with a load balancer".into(),
            Self::CreateWorkers => format!("Create {size} workers"),
            Self::DeleteWorkers => format!("Delete {size} workers"),
            Self::CreateClusterAndWorkers => format!("Create a cluster and {size} workers"),
            Self::Build => format!("Build a cluster with {size} machines"),
            Self::Restart => format!("Restart with {size} machines"),
            Self::Settled => format!("Ten settled minutes with {size} machines"),
            Self::LostServer => format!("Notice that one of {size} servers is gone"),
            Self::Idle => "Idle: all four operators, or CAPO alone".into(),
            Self::UnrelatedArrive => format!("Idle while {size} unrelated objects arrive"),
            Self::UnrelatedRestart => format!("Restart among {size} unrelated objects"),
            Self::OpenstackFleet => format!("Create a fleet of {size} OpenStack machines"),
            Self::OpenstackFleetRestart => format!("Restart with {size} OpenStack machines"),
            Self::AzureFleet => format!("Create a fleet of {size} Azure clusters"),
            Self::AzureFleetRestart => format!("Restart with {size} Azure clusters"),
            Self::ModulesFleet => format!("Install a fleet of {size} Manifests"),
            Self::ModulesFleetRestart => format!("Restart with {size} Manifests"),
        }
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cloud = match self.cloud {
            Cloud::None => "",
            Cloud::Simulated => " (simulated)",
            Cloud::Real => " (real OpenStack)",
        };
        write!(f, "{}{cloud}", self.step.title(self.size))
    }
}

/// What one contender spent on one step. The peaks are those of its process so far.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Figures {
    /// To the cloud, or for modules to the runtimes.
    pub calls: Tally,
    pub kubernetes_writes: BTreeMap<String, u32>,
    pub cpu_seconds: f64,
    pub peak_resident_mib: f64,
    pub peak_anonymous_mib: f64,
    /// Until the work was done. A step of fixed length has none.
    pub seconds: Option<f64>,
    /// The machine's load average at the step's end, which says how far to trust the times.
    pub load: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Measure {
    Calls,
    Writes,
    Logins,
    KubernetesWrites,
    Cpu,
    Resident,
    Anonymous,
    Time,
}

impl Measure {
    pub(super) const ALL: [Self; 8] = [
        Self::Calls,
        Self::Writes,
        Self::Logins,
        Self::KubernetesWrites,
        Self::Cpu,
        Self::Resident,
        Self::Anonymous,
        Self::Time,
    ];

    pub(super) fn of(self, figures: &Figures) -> Option<f64> {
        Some(match self {
            Self::Calls => figures.calls.all.into(),
            Self::Writes => figures.calls.writes.into(),
            Self::Logins => figures.calls.logins.into(),
            Self::KubernetesWrites => figures.kubernetes_writes.values().sum::<u32>().into(),
            Self::Cpu => figures.cpu_seconds,
            Self::Resident => figures.peak_resident_mib,
            Self::Anonymous => figures.peak_anonymous_mib,
            Self::Time => figures.seconds?,
        })
    }

    /// Its name in JSON and in the table.
    pub(super) fn key(self) -> &'static str {
        match self {
            Self::Calls => "calls",
            Self::Writes => "writes",
            Self::Logins => "logins",
            Self::KubernetesWrites => "k8s-writes",
            Self::Cpu => "cpu",
            Self::Resident => "resident",
            Self::Anonymous => "anonymous",
            Self::Time => "time",
        }
    }

    pub(super) fn show(self, value: f64) -> String {
        match self {
            Self::Cpu => format!("{value:.2} s"),
            Self::Time => format!("{value:.1} s"),
            Self::Resident | Self::Anonymous => format!("{value:.1} MiB"),
            _ => format!("{value:.0}"),
        }
    }
}

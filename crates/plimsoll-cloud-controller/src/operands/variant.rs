//! The vocabulary in which a platform's operands are described.

use super::{access::Grant, policies::Policy};

/// What sets one platform's operands apart.
pub(super) struct Variant {
    /// The Deployment is `<prefix>-cloud-controller-manager`.
    pub(super) prefix: &'static str,
    pub(super) manager: Program,
    pub(super) serving: Serving,
    /// Whether the manager is told of the feature gates that Kubernetes' cloud library knows.
    pub(super) takes_feature_gates: bool,
    pub(super) gated: Option<Gated>,
    /// Beyond those that every manager needs to be scheduled.
    pub(super) tolerations: &'static [Toleration],
    pub(super) grace_seconds: Option<u32>,
    /// Runs on every node, as the DaemonSet `<prefix>-cloud-node-manager`.
    pub(super) node_manager: Option<Program>,
    pub(super) grants: &'static [Grant],
    pub(super) policies: &'static [Policy],
}

impl Variant {
    pub(super) fn manager_name(&self) -> String {
        format!("{}-{MANAGER}", self.prefix)
    }

    pub(super) fn node_manager_name(&self) -> String {
        format!("{}-{NODE_MANAGER}", self.prefix)
    }
}

/// The name of a controller manager's container, ServiceAccount and Lease.
pub(super) const MANAGER: &str = "cloud-controller-manager";
/// The name of a node manager's container and ServiceAccount.
pub(super) const NODE_MANAGER: &str = "cloud-node-manager";

/// A container, and what its pod must hold for it.
pub(super) struct Program {
    /// The key in `images.json`.
    pub(super) image: &'static str,
    pub(super) binary: &'static str,
    /// Kubernetes replaces `$(NAME)` with that variable of `env`.
    pub(super) args: &'static [&'static str],
    pub(super) env: &'static [(&'static str, Var)],
    pub(super) volumes: &'static [Volume],
    pub(super) injector: Option<Injector>,
    pub(super) cpu: &'static str,
    pub(super) memory: &'static str,
}

impl Program {
    pub(super) fn host_volume(&self) -> Option<&Volume> {
        self.volumes.iter().find(|volume| matches!(volume.source, Source::Host))
    }
}

/// The value of an environment variable.
pub(super) enum Var {
    Text(&'static str),
    ClusterName,
    Namespace,
    /// A field of the pod.
    Field(&'static str),
}

/// Where a controller manager serves its health and metrics.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Serving {
    Nowhere,
    Loopback,
    NodeAddress,
}

/// An argument, and the variable that it names, added while a feature gate is on.
pub(super) struct Gated {
    pub(super) gate: &'static str,
    pub(super) arg: &'static str,
    pub(super) env: (&'static str, Var),
}

/// Names are the predecessor's: server-side apply merges volumes by name, so after a takeover
/// any other name would stand beside the old one.
pub(super) struct Volume {
    pub(super) name: &'static str,
    pub(super) source: Source,
    /// Where the main container sees it, read-only.
    pub(super) path: Option<&'static str>,
}

pub(super) const fn mounted(name: &'static str, source: Source, path: &'static str) -> Volume {
    Volume { name, source, path: Some(path) }
}

/// A volume for the injector, or one that is there to count in the config hash.
pub(super) const fn unmounted(name: &'static str, source: Source) -> Volume {
    Volume { name, source, path: None }
}

/// Keys and the file names that they get. None stands for every key under its own name.
pub(super) type Files = &'static [(&'static str, &'static str)];

pub(super) enum Source {
    CloudConfig(Files),
    /// The trusted certificates, under this file name.
    TrustedCa(&'static str),
    Secret(&'static str, Files),
    OptionalSecret(&'static str),
    /// The node's `/etc/kubernetes`.
    Host,
    Scratch,
    Token {
        audience: &'static str,
        file: &'static str,
    },
}

/// The init container that merges Azure's credentials into the cloud config.
pub(super) struct Injector {
    /// The volume that holds `cloud.conf`, and where it is mounted.
    pub(super) input: (&'static str, &'static str),
    /// The same for the merged file.
    pub(super) output: (&'static str, &'static str),
    /// The same for the credentials.
    pub(super) credentials: (&'static str, &'static str),
    pub(super) flags: &'static [&'static str],
}

pub(super) enum Toleration {
    /// This taint, whatever its effect.
    Any(&'static str),
    NoSchedule(&'static str),
    EveryNoSchedule,
    NoExecute(&'static str),
    EveryNoExecute,
    /// A `NoExecute` taint, for two minutes.
    Briefly(&'static str),
}

pub(super) const NOT_READY: &str = "node.kubernetes.io/not-ready";

/// A pod leaves a failed node sooner than Kubernetes' default of five minutes.
pub(super) const BRIEF_OUTAGES: &[Toleration] =
    &[Toleration::Briefly("node.kubernetes.io/unreachable"), Toleration::Briefly(NOT_READY)];

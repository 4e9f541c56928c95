//! The objects that run a cloud controller manager, as a pure function of the cluster's facts.
//!
//! `platforms` describes each platform in the vocabulary of `variant`. The other modules turn any
//! such description into objects, and name no platform.

mod access;
mod config_hash;
mod images;
mod platforms;
mod pod;
mod policies;
mod rights;
#[cfg(test)]
mod tests;
mod variant;
mod workloads;

use std::time::Duration;

use k8s_openapi::api::{
    admissionregistration::v1::{ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding},
    apps::v1::{DaemonSet, Deployment},
    core::v1::{Service, ServiceAccount},
    policy::v1::PodDisruptionBudget,
    rbac::v1::{ClusterRole, ClusterRoleBinding, Role, RoleBinding},
};
use kube::core::{ApiResource, DynamicObject};
use plimsoll_core::Failure;
use serde_json::Value;

pub(crate) use self::{
    config_hash::{ConfigKind, config_hash, references},
    images::Images,
    rights::rights,
};
use crate::facts::{Distribution, Facts};

/// The label, and its value, that every operand bears.
pub(crate) const LABEL: (&str, &str) =
    ("app.kubernetes.io/managed-by", "plimsoll-cloud-controller");

/// The namespace that OpenShift's installer prepares for the operands.
pub(crate) const DEFAULT_NAMESPACE: &str = "openshift-cloud-controller-manager";

const KUBE_SYSTEM: &str = "kube-system";

/// Every kind of operand, in the order in which they are applied.
pub(crate) const KINDS: [Kind; 11] = [
    Kind::ServiceAccount,
    Kind::ClusterRole,
    Kind::Role,
    Kind::ClusterRoleBinding,
    Kind::RoleBinding,
    Kind::ValidatingAdmissionPolicy,
    Kind::ValidatingAdmissionPolicyBinding,
    Kind::Deployment,
    Kind::DaemonSet,
    Kind::PodDisruptionBudget,
    Kind::Service,
];

/// A kind of operand. Each depends only on those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Kind {
    ServiceAccount,
    ClusterRole,
    Role,
    ClusterRoleBinding,
    RoleBinding,
    ValidatingAdmissionPolicy,
    ValidatingAdmissionPolicyBinding,
    Deployment,
    DaemonSet,
    PodDisruptionBudget,
    Service,
}

impl Kind {
    pub(crate) fn resource(self) -> ApiResource {
        match self {
            Self::ServiceAccount => ApiResource::erase::<ServiceAccount>(&()),
            Self::ClusterRole => ApiResource::erase::<ClusterRole>(&()),
            Self::Role => ApiResource::erase::<Role>(&()),
            Self::ClusterRoleBinding => ApiResource::erase::<ClusterRoleBinding>(&()),
            Self::RoleBinding => ApiResource::erase::<RoleBinding>(&()),
            Self::ValidatingAdmissionPolicy => ApiResource::erase::<ValidatingAdmissionPolicy>(&()),
            Self::ValidatingAdmissionPolicyBinding => {
                ApiResource::erase::<ValidatingAdmissionPolicyBinding>(&())
            }
            Self::Deployment => ApiResource::erase::<Deployment>(&()),
            Self::DaemonSet => ApiResource::erase::<DaemonSet>(&()),
            Self::PodDisruptionBudget => ApiResource::erase::<PodDisruptionBudget>(&()),
            Self::Service => ApiResource::erase::<Service>(&()),
        }
    }

    pub(crate) fn is_workload(self) -> bool {
        matches!(self, Self::Deployment | Self::DaemonSet)
    }
}

/// One object, ready for server-side apply.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Operand {
    pub(crate) kind: Kind,
    pub(crate) object: DynamicObject,
}

impl Operand {
    /// `body` holds the top-level fields other than the type and the metadata.
    fn new(kind: Kind, namespace: Option<&str>, name: &str, body: Value) -> Self {
        let mut object = DynamicObject::new(name, &kind.resource()).data(body);
        object.metadata.namespace = namespace.map(String::from);
        Self { kind, object }.labelled([LABEL])
    }

    fn labelled<'a>(mut self, labels: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let labels = labels.into_iter().map(|(key, value)| (key.into(), value.into()));
        self.object.metadata.labels.get_or_insert_default().extend(labels);
        self
    }

    pub(crate) fn name(&self) -> &str {
        self.object.metadata.name.as_deref().unwrap_or_default()
    }

    /// `None` for a cluster-scoped kind.
    pub(crate) fn namespace(&self) -> Option<&str> {
        self.object.metadata.namespace.as_deref()
    }
}

/// What the operator's flags say about the operands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Settings {
    /// Where the workloads run. It must exist and admit host-network pods.
    pub(crate) namespace: String,
    /// Whether `cloud-conf` is a Secret rather than a ConfigMap.
    pub(crate) config_in_secret: bool,
    /// How many controller managers run, at most one on each control-plane node. Unset, it is two
    /// on OpenShift and one elsewhere, where the size of the control plane is not known.
    pub(crate) replicas: Option<u16>,
    /// Unless empty, replaces the controller manager's program. The arguments follow it.
    pub(crate) command: Vec<String>,
    /// The same for Azure's node manager.
    pub(crate) node_manager_command: Vec<String>,
    /// Further arguments of the controller manager. They come last.
    pub(crate) extra_args: Vec<String>,
    /// How long a pod must stay ready to count. One that crashes is ready briefly at each start.
    pub(crate) min_ready_seconds: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            namespace: DEFAULT_NAMESPACE.into(),
            config_in_secret: false,
            replicas: None,
            command: Vec::new(),
            node_manager_command: Vec::new(),
            extra_args: Vec::new(),
            min_ready_seconds: 0,
        }
    }
}

impl Settings {
    /// Pods prove themselves for a twelfth of the window. The cap keeps that well inside a
    /// Deployment's progress deadline, as the apiserver demands.
    pub(crate) fn with_failure_window(self, window: Duration) -> Self {
        Self { min_ready_seconds: (window.as_secs() / 12).min(60), ..self }
    }

    fn check(&self, distribution: Distribution) -> Result<(), Failure> {
        let namespace = self.namespace.as_str();
        let problem = if !is_dns_label(namespace) {
            format!("{namespace:?} is not a valid name for a namespace")
        } else if namespace == KUBE_SYSTEM && distribution == Distribution::OpenShift {
            "the operands cannot run in kube-system, whose roles belong to OpenShift".into()
        } else if self.replicas == Some(0) {
            "the cloud controller manager needs at least one replica".into()
        } else {
            return Ok(());
        };
        Err(Failure::permanent("InvalidSettings", problem))
    }
}

fn is_dns_label(name: &str) -> bool {
    (1..=63).contains(&name.len())
        && name.trim_matches('-') == name
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

/// Every operand of the cluster, each after those that it depends on. Any failure is permanent.
pub(crate) fn render(
    facts: &Facts,
    settings: &Settings,
    images: &Images,
) -> Result<Vec<Operand>, Failure> {
    settings.check(facts.distribution)?;
    let variant = platforms::variant(facts.platform, facts.distribution).ok_or_else(|| {
        Failure::permanent(
            "UnsupportedPlatform",
            "outside OpenShift the platform must be OpenStack, or Azure other than Stack Hub",
        )
    })?;
    let mut operands = access::objects(variant, facts.distribution, &settings.namespace);
    operands.extend(policies::objects(variant, &settings.namespace));
    operands.extend(workloads::objects(variant, &pod::Inputs { facts, settings, images })?);
    operands.sort_by_key(|operand| operand.kind);
    Ok(operands)
}

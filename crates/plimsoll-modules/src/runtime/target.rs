//! Which cluster an object is for.

use std::fmt;

use kube::api::ObjectMeta;
use plimsoll_core::{Failure, Impact, Outcome, Wait};
use plimsoll_kube::Key;

use super::{Allowed, unusable};
use crate::api::names::{annotation, annotation_of, label, label_of};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Target {
    /// The runtime of this Kyma.
    Kyma(Key),
    /// This Cluster API cluster.
    Cluster(Key),
    /// The cluster that the operator runs in.
    Local,
}

impl Target {
    /// Where a Manifest is installed, or else where it asks to be.
    pub(crate) fn of(manifest: &ObjectMeta) -> Result<Self, Failure> {
        match annotation_of(manifest, annotation::INSTALLED_ON) {
            Some(text) => Self::parse(manifest, text),
            None => Self::asked_by(manifest),
        }
    }

    pub(crate) fn asked_by(manifest: &ObjectMeta) -> Result<Self, Failure> {
        match (label_of(manifest, label::KYMA_NAME), annotation_of(manifest, annotation::TARGET)) {
            (Some(kyma), None) => Ok(Self::Kyma(Key::beside(manifest, kyma))),
            (None, Some(text)) => Self::parse(manifest, text),
            _ => {
                let (label, annotation) = (label::KYMA_NAME, annotation::TARGET);
                let message =
                    format!("give either the label {label} or the annotation {annotation}");
                Err(unusable("InvalidTarget", message))
            }
        }
    }

    fn parse(manifest: &ObjectMeta, text: &str) -> Result<Self, Failure> {
        match text.trim().split('/').collect::<Vec<_>>()[..] {
            ["local"] => Ok(Self::Local),
            ["cluster", name] if !name.is_empty() => Ok(Self::Cluster(Key::beside(manifest, name))),
            ["cluster", namespace, name] if !namespace.is_empty() && !name.is_empty() => {
                Ok(Self::Cluster(Key::new(namespace, name)))
            }
            _ => {
                let message =
                    format!("the target {text:?} is not local or cluster/[NAMESPACE/]NAME");
                Err(unusable("InvalidTarget", message))
            }
        }
    }

    pub(super) fn check(&self, allowed: &Allowed) -> Result<(), Failure> {
        let flag = match self {
            Self::Local if !allowed.allow_local_target => "--allow-local-target".into(),
            Self::Cluster(key) if !allowed.allow_cluster_targets.contains(&key.namespace) => {
                format!("--allow-cluster-targets={}", key.namespace)
            }
            _ => return Ok(()),
        };
        Err(unusable("TargetNotAllowed", format!("the target {self} needs the flag {flag}")))
    }

    /// What to report when there is no kubeconfig. Cluster API writes its own in good time.
    pub(crate) fn without_kubeconfig(&self) -> Outcome {
        match self {
            Self::Kyma(Key { namespace, name }) => {
                let message =
                    format!("no Secret in {namespace} has the label {}={name}", label::KYMA_NAME);
                unusable("KubeconfigMissing", message).into()
            }
            Self::Cluster(cluster) => {
                let message = format!("waiting for the Secret {cluster}-kubeconfig");
                Wait::watched("WaitingForKubeconfig", message).with_impact(Impact::Unseen).into()
            }
            Self::Local => Outcome::Blocked,
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Kyma(key) => write!(f, "kyma/{key}"),
            Self::Cluster(key) => write!(f, "cluster/{key}"),
            Self::Local => f.write_str("local"),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn target(labels: Value, annotations: Value) -> Result<String, &'static str> {
        let meta = json!({"namespace": "home", "labels": labels, "annotations": annotations});
        let target = Target::of(&serde_json::from_value(meta).unwrap());
        target.map(|it| it.to_string()).map_err(|failure| failure.why().reason())
    }

    #[test]
    fn a_manifest_names_exactly_one_target() {
        let (kyma, asks) =
            (json!({label::KYMA_NAME: "a"}), |it: &str| json!({annotation::TARGET: it}));
        assert_eq!(target(kyma.clone(), json!({})).unwrap(), "kyma/home/a");
        assert_eq!(target(json!({}), asks("local")).unwrap(), "local");
        assert_eq!(target(json!({}), asks("cluster/a")).unwrap(), "cluster/home/a");
        assert_eq!(target(json!({}), asks("cluster/team/a")).unwrap(), "cluster/team/a");
        assert_eq!(target(kyma, asks("local")), Err("InvalidTarget"));
        assert_eq!(target(json!({}), json!({})), Err("InvalidTarget"));
        for bad in ["", "cluster", "cluster/", "cluster//a", "cluster/a/b/c", "kyma/a"] {
            assert_eq!(target(json!({}), asks(bad)), Err("InvalidTarget"), "{bad}");
        }
    }
}

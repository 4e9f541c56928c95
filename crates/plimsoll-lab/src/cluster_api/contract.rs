//! Which version of a provider's kind core reads, and where it finds things in it.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::core::Version;
use kube::{Api, Client, ResourceExt};
use serde_json::Value;

use crate::control_plane::in_time;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Contract {
    V1Beta1,
    V1Beta2,
}

impl Contract {
    /// Reads the labels of the CRD, whose name is computed and not searched for, as by core.
    pub(super) async fn of(
        client: &Client,
        group: &str,
        kind: &str,
    ) -> Result<(Self, ApiResource)> {
        let resource =
            |version| ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
        let name = format!("{}.{group}", resource("").plural);
        let crds = Api::<CustomResourceDefinition>::all(client.clone());
        let crd = in_time(crds.get_metadata(&name))
            .await
            .with_context(|| format!("cannot read the CRD {name}"))?;
        let (contract, version) = Self::from_labels(crd.labels())
            .with_context(|| format!("the CRD {name} has no label cluster.x-k8s.io/v1beta2"))?;
        Ok((contract, resource(version)))
    }

    /// The newest contract, and the highest API version that keeps it.
    fn from_labels(labels: &BTreeMap<String, String>) -> Option<(Self, &str)> {
        [(Self::V1Beta2, "cluster.x-k8s.io/v1beta2"), (Self::V1Beta1, "cluster.x-k8s.io/v1beta1")]
            .into_iter()
            .find_map(|(contract, label)| {
                let versions = labels.get(label)?.split('_').filter(|version| !version.is_empty());
                Some((contract, versions.max_by_key(|version| Version::parse(version).priority())?))
            })
    }

    pub(super) fn is_provisioned(self, infra: &DynamicObject) -> bool {
        let status = &infra.data["status"];
        match self {
            Self::V1Beta1 => status["ready"] == true,
            Self::V1Beta2 => status["initialization"]["provisioned"] == true,
        }
    }

    /// An InfraCluster's failure domains, as a Cluster lists them.
    pub(super) fn failure_domains(self, infra: &DynamicObject) -> Vec<Value> {
        let mut domains = match (self, &infra.data["status"]["failureDomains"]) {
            (Self::V1Beta2, Value::Array(domains)) => domains.clone(),
            (Self::V1Beta1, Value::Object(domains)) => domains
                .iter()
                .map(|(name, domain)| {
                    let mut domain = domain.as_object().cloned().unwrap_or_default();
                    domain.insert("name".into(), name.as_str().into());
                    domain.into()
                })
                .collect(),
            _ => Vec::new(),
        };
        domains.sort_by(|a, b| a["name"].as_str().cmp(&b["name"].as_str()));
        domains
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn takes_the_newest_contract_and_then_the_highest_version() {
        let mut labels = BTreeMap::new();
        assert_eq!(Contract::from_labels(&labels), None);
        labels.insert("cluster.x-k8s.io/v1beta1".into(), "v1".into());
        assert_eq!(Contract::from_labels(&labels), Some((Contract::V1Beta1, "v1")));
        labels.insert("cluster.x-k8s.io/v1beta2".into(), "v1beta2_v1beta10_v1alpha7".into());
        assert_eq!(Contract::from_labels(&labels), Some((Contract::V1Beta2, "v1beta10")));
    }

    #[test]
    fn each_contract_reads_only_its_own_fields() {
        let status = json!({"ready": true, "failureDomains": {"a": {"controlPlane": true}}});
        let infra = serde_json::from_value(json!({"metadata": {}, "status": status})).unwrap();
        assert!(Contract::V1Beta1.is_provisioned(&infra));
        assert!(!Contract::V1Beta2.is_provisioned(&infra));
        let domain = json!({"name": "a", "controlPlane": true});
        assert_eq!(Contract::V1Beta1.failure_domains(&infra), [domain]);
        assert!(Contract::V1Beta2.failure_domains(&infra).is_empty());
    }
}

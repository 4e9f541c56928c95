//! What OpenShift says about the cluster.

use std::collections::BTreeSet;

use kube::api::ObjectMeta;
use plimsoll_core::Failure;
use serde::Deserialize;

use super::resource;
use crate::facts::{Distribution, Facts, Platform, ProxySettings, VSphereSpec, VSphereStatus};

resource!(Infrastructure, "Infrastructure", "infrastructures");
resource!(Proxy, "Proxy", "proxies");
resource!(Network, "Network", "networks");
resource!(FeatureGate, "FeatureGate", "featuregates");
resource!(ClusterVersion, "ClusterVersion", "clusterversions");

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct Infrastructure {
    metadata: ObjectMeta,
    spec: InfrastructureSpec,
    status: InfrastructureStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct InfrastructureSpec {
    cloud_config: Reference,
    platform_spec: PlatformSpec,
}

/// A ConfigMap in `openshift-config`, and perhaps one of its keys.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct Reference {
    pub(crate) name: String,
    pub(crate) key: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct PlatformSpec {
    vsphere: Option<VSphereSpec>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct InfrastructureStatus {
    infrastructure_name: String,
    control_plane_topology: String,
    platform_status: Option<PlatformStatus>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct PlatformStatus {
    r#type: String,
    azure: AzureStatus,
    vsphere: VSphereStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AzureStatus {
    cloud_name: String,
}

impl Infrastructure {
    pub(crate) fn cloud_config(&self) -> &Reference {
        &self.spec.cloud_config
    }

    pub(crate) fn is_single_replica(&self) -> bool {
        self.status.control_plane_topology == "SingleReplica"
    }

    /// The facts that this object holds, or `None` if its platform needs no operand.
    pub(crate) fn facts(&self) -> Result<Option<Facts>, Failure> {
        let Some(status) = &self.status.platform_status else {
            let message = "Infrastructure cluster has no status.platformStatus";
            return Err(Failure::permanent("UnsupportedPlatform", message));
        };
        Ok(Platform::parse(&status.r#type, &status.azure.cloud_name)?.map(|platform| Facts {
            infrastructure_name: self.status.infrastructure_name.clone(),
            single_replica: self.is_single_replica(),
            vsphere_spec: self.spec.platform_spec.vsphere.clone(),
            vsphere_status: status.vsphere.clone(),
            ..Facts::new(platform, Distribution::OpenShift)
        }))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct Proxy {
    metadata: ObjectMeta,
    spec: ProxySpec,
    pub(crate) status: ProxySettings,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct ProxySpec {
    #[serde(rename = "trustedCA")]
    trusted_ca: Reference,
}

impl Proxy {
    /// The name of the ConfigMap that holds the user's CAs.
    pub(crate) fn trusted_ca(&self) -> Option<&str> {
        Some(self.spec.trusted_ca.name.as_str()).filter(|name| !name.is_empty())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct Network {
    metadata: ObjectMeta,
    pub(crate) spec: NetworkSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct NetworkSpec {
    pub(crate) service_network: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct FeatureGate {
    metadata: ObjectMeta,
    status: FeatureGateStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct FeatureGateStatus {
    feature_gates: Vec<ReleaseGates>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct ReleaseGates {
    version: String,
    enabled: Vec<Gate>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
struct Gate {
    name: String,
}

impl FeatureGate {
    /// The gates that are on in a release, if it is listed.
    pub(crate) fn enabled_in(&self, version: &str) -> Option<BTreeSet<String>> {
        let release = self.status.feature_gates.iter().find(|it| it.version == version)?;
        Some(release.enabled.iter().map(|gate| gate.name.clone()).collect())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct ClusterVersion {
    metadata: ObjectMeta,
    status: ClusterVersionStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct ClusterVersionStatus {
    desired: Release,
    history: Vec<Release>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Release {
    version: String,
}

impl ClusterVersion {
    pub(crate) const NAME: &str = "version";

    /// The release that the cluster is at, or is moving to.
    pub(crate) fn release(&self) -> Option<&str> {
        let releases = [&self.status.desired].into_iter().chain(self.status.history.first());
        releases.map(|release| release.version.as_str()).find(|version| !version.is_empty())
    }
}

//! What is known about the cluster, whether it came from OpenShift's objects or from flags.

use std::collections::BTreeSet;

use plimsoll_core::Failure;
use serde::Deserialize;

/// Everything about the cluster that shapes the cloud config and the operands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Facts {
    pub(crate) platform: Platform,
    pub(crate) distribution: Distribution,
    /// The cluster's name in its cloud.
    pub(crate) infrastructure_name: String,
    /// Whether the control plane is a single node.
    pub(crate) single_replica: bool,
    pub(crate) proxy: ProxySettings,
    /// The names of the enabled feature gates. Any other gate is off.
    pub(crate) feature_gates: BTreeSet<String>,
    pub(crate) tls: TlsProfile,
    /// CIDRs, the primary family first.
    pub(crate) service_networks: Vec<String>,
    pub(crate) vsphere_spec: Option<VSphereSpec>,
    pub(crate) vsphere_status: VSphereStatus,
}

impl Facts {
    /// A highly available cluster with no name, proxy or feature gates.
    pub(crate) fn new(platform: Platform, distribution: Distribution) -> Self {
        Self {
            platform,
            distribution,
            infrastructure_name: String::new(),
            single_replica: false,
            proxy: ProxySettings::default(),
            feature_gates: BTreeSet::new(),
            tls: TlsProfile::default(),
            service_networks: Vec::new(),
            vsphere_spec: None,
            vsphere_status: VSphereStatus::default(),
        }
    }

    pub(crate) fn has_gate(&self, gate: &str) -> bool {
        self.feature_gates.contains(gate)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Distribution {
    OpenShift,
    /// Any other Kubernetes, which runs the community's images.
    Plain,
}

/// A platform that has a cloud controller manager.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Platform {
    Aws,
    Azure(AzureCloud),
    AzureStackHub,
    Gcp,
    IbmCloud,
    Nutanix,
    OpenStack,
    PowerVs,
    VSphere,
}

impl Platform {
    pub(crate) const ALL: [Self; 9] = [
        Self::Aws,
        Self::Azure(AzureCloud::Public),
        Self::AzureStackHub,
        Self::Gcp,
        Self::IbmCloud,
        Self::Nutanix,
        Self::OpenStack,
        Self::PowerVs,
        Self::VSphere,
    ];

    const TYPES_WITHOUT_OPERAND: [&str; 8] = [
        "AlibabaCloud",
        "BareMetal",
        "EquinixMetal",
        "External",
        "KubeVirt",
        "Libvirt",
        "None",
        "oVirt",
    ];

    /// Reads an Infrastructure's platform type. `None` is a platform known to need no operand.
    ///
    /// `azure_cloud` matters on Azure alone, where an empty name means the public cloud.
    pub(crate) fn parse(type_name: &str, azure_cloud: &str) -> Result<Option<Self>, Failure> {
        match Self::ALL.into_iter().find(|platform| platform.type_name() == type_name) {
            Some(Self::Azure(_) | Self::AzureStackHub) => Self::azure(azure_cloud).map(Some),
            Some(platform) => Ok(Some(platform)),
            None if Self::TYPES_WITHOUT_OPERAND.contains(&type_name) => Ok(None),
            None => Err(unknown_platform(format!("the platform type {type_name:?} is not known"))),
        }
    }

    fn azure(name: &str) -> Result<Self, Failure> {
        match name {
            "" => Ok(Self::Azure(AzureCloud::Public)),
            AzureCloud::STACK_HUB => Ok(Self::AzureStackHub),
            _ => AzureCloud::ALL
                .into_iter()
                .find(|cloud| cloud.name() == name)
                .map(Self::Azure)
                .ok_or_else(|| unknown_platform(format!("the Azure cloud {name:?} is not known"))),
        }
    }

    /// The platform type as Infrastructure and the operands' labels spell it.
    pub(crate) fn type_name(self) -> &'static str {
        match self {
            Self::Aws => "AWS",
            Self::Azure(_) | Self::AzureStackHub => "Azure",
            Self::Gcp => "GCP",
            Self::IbmCloud => "IBMCloud",
            Self::Nutanix => "Nutanix",
            Self::OpenStack => "OpenStack",
            Self::PowerVs => "PowerVS",
            Self::VSphere => "VSphere",
        }
    }
}

fn unknown_platform(message: String) -> Failure {
    Failure::permanent("UnsupportedPlatform", message)
}

/// One of the Azure clouds that Microsoft runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AzureCloud {
    Public,
    UsGovernment,
    China,
    German,
}

impl AzureCloud {
    const ALL: [Self; 4] = [Self::Public, Self::UsGovernment, Self::China, Self::German];
    const STACK_HUB: &str = "AzureStackCloud";

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Public => "AzurePublicCloud",
            Self::UsGovernment => "AzureUSGovernmentCloud",
            Self::China => "AzureChinaCloud",
            Self::German => "AzureGermanCloud",
        }
    }
}

/// A Proxy's status. An empty value is unset.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ProxySettings {
    pub(crate) http_proxy: String,
    pub(crate) https_proxy: String,
    pub(crate) no_proxy: String,
}

/// What the operands accept from their clients.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct TlsProfile {
    /// As `--tls-min-version` takes it, such as `VersionTLS12`.
    pub(crate) min_version: String,
    /// IANA names, as `--tls-cipher-suites` takes them.
    pub(crate) ciphers: Vec<String>,
}

impl Default for TlsProfile {
    /// OpenShift's Intermediate profile.
    fn default() -> Self {
        let ciphers = [
            "TLS_AES_128_GCM_SHA256",
            "TLS_AES_256_GCM_SHA384",
            "TLS_CHACHA20_POLY1305_SHA256",
            "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256",
            "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256",
            "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384",
            "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384",
            "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256",
            "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256",
        ];
        Self { min_version: "VersionTLS12".into(), ciphers: ciphers.map(String::from).into() }
    }
}

/// An Infrastructure's `spec.platformSpec.vsphere`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct VSphereSpec {
    pub(crate) vcenters: Vec<VCenter>,
    pub(crate) failure_domains: Vec<FailureDomain>,
    pub(crate) node_networking: NodeNetworking,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub(crate) struct VCenter {
    pub(crate) server: String,
    pub(crate) port: Option<u16>,
    pub(crate) datacenters: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub(crate) struct FailureDomain {
    pub(crate) name: String,
    pub(crate) server: String,
    pub(crate) topology: Topology,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub(crate) struct Topology {
    pub(crate) datacenter: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub(crate) struct NodeNetworking {
    pub(crate) internal: NodeNetwork,
    pub(crate) external: NodeNetwork,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct NodeNetwork {
    pub(crate) network: String,
    pub(crate) network_subnet_cidr: Vec<String>,
    pub(crate) exclude_network_subnet_cidr: Vec<String>,
}

/// An Infrastructure's `status.platformStatus.vsphere`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub(crate) struct VSphereStatus {
    #[serde(rename = "apiServerInternalIPs")]
    pub(crate) api_server_internal_ips: Vec<String>,
    #[serde(rename = "ingressIPs")]
    pub(crate) ingress_ips: Vec<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_platform_has_an_operand_or_needs_none_or_is_unknown() {
        assert_eq!(Platform::parse("PowerVS", "ignored"), Ok(Some(Platform::PowerVs)));
        assert_eq!(Platform::parse("Azure", ""), Ok(Some(Platform::Azure(AzureCloud::Public))));
        assert_eq!(Platform::parse("Azure", "AzureStackCloud"), Ok(Some(Platform::AzureStackHub)));
        assert_eq!(Platform::parse("BareMetal", ""), Ok(None));
        for (type_name, cloud) in [("Mainframe", ""), ("Azure", "AzureMoonCloud")] {
            assert!(matches!(Platform::parse(type_name, cloud), Err(Failure::Permanent(_))));
        }
    }
}

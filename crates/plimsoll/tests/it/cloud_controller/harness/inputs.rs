//! What OpenShift's installer and its other operators would provide.

use std::fs;

use plimsoll_lab::CertificateAuthority;
use serde_json::{Map, json};

use super::{Cluster, NS, RELEASES};

const IMAGE_KEYS: [&str; 10] = [
    "cloudControllerManagerOperator",
    "cloudControllerManagerAWS",
    "cloudControllerManagerAzure",
    "cloudControllerManagerGCP",
    "cloudControllerManagerIBM",
    "cloudControllerManagerNutanix",
    "cloudControllerManagerOpenStack",
    "cloudControllerManagerPowerVS",
    "cloudControllerManagerVSphere",
    "cloudNodeManagerAzure",
];

/// The image that `images.json` gives under `key` in a release.
pub(crate) fn image(key: &str, release: &str) -> String {
    format!("localhost/{}:{release}", key.to_lowercase())
}

/// A new PEM certificate.
pub(crate) fn new_ca() -> String {
    CertificateAuthority::new().unwrap().pem()
}

impl Cluster {
    pub(super) fn provide_system_roots(&self) {
        fs::write(self.file("roots.pem"), new_ca()).unwrap();
        self.operator.set_flag("--system-trust-bundle", self.file("roots.pem").display());
    }

    pub(super) async fn provide_openshift(&self) {
        self.operator.set_flag("--images-json", self.file("images.json").display());
        self.set_release(RELEASES[0]);
        self.set_gates(&[]).await;
        let network = json!({"spec": {"serviceNetwork": ["172.30.0.0/16"]}});
        self.objects.put("Network", "", "cluster", network).await;
        self.objects.put("Proxy", "", "cluster", json!({"spec": {}})).await;
        for account in ["cloud-controller-manager", "cloud-node-manager"] {
            self.objects.put("ServiceAccount", NS, account, json!({})).await;
        }
    }

    /// Writes the release's images now, and gives the operator its version at the next start.
    pub(crate) fn set_release(&self, release: &str) {
        let images = IMAGE_KEYS.map(|key| (key.to_owned(), image(key, release).into()));
        self.write("images.json", &json!(Map::from_iter(images)).to_string());
        self.operator.set_flag("--release-version", release);
    }

    /// Replaces a file in one step, as a kubelet does.
    pub(crate) fn write(&self, name: &str, content: &str) {
        fs::write(self.file("next"), content).unwrap();
        fs::rename(self.file("next"), self.file(name)).unwrap();
    }

    /// Turns on these gates, and no others, in both releases.
    pub(crate) async fn set_gates(&self, enabled: &[&str]) {
        let enabled: Vec<_> = enabled.iter().map(|name| json!({"name": name})).collect();
        let gates = RELEASES.map(|version| json!({"version": version, "enabled": enabled}));
        let object = json!({"spec": {}, "status": {"featureGates": gates}});
        self.objects.put("FeatureGate", "", "cluster", object).await;
    }

    /// Sets `config` in `openshift-config/cloud-provider-config`, which Infrastructure names.
    pub(crate) async fn set_cloud_config(&self, config: &str) {
        let object = json!({"data": {"config": config}});
        self.objects.put("ConfigMap", "openshift-config", "cloud-provider-config", object).await;
    }

    /// Makes this a cluster of a platform type, or of `AzureStackHub`, with a valid cloud config
    /// and credentials. A running operator briefly sees the Infrastructure without its status.
    pub(crate) async fn declare(&self, platform: &str) {
        let (config, secret) = match platform {
            "Azure" | "AzureStackHub" => {
                ("{\"location\": \"west\"}", Some("azure-cloud-credentials"))
            }
            "GCP" => ("[global]\n", Some("gcp-ccm-cloud-credentials")),
            "IBMCloud" | "PowerVS" => ("[global]\n", Some("ibm-cloud-credentials")),
            "OpenStack" => ("", Some("openstack-cloud-credentials")),
            "VSphere" => ("vcenter:\n  a:\n    server: a\n    datacenters: [b]\n", None),
            "Nutanix" => ("{}", None),
            _ => ("[Global]\n", None),
        };
        self.set_cloud_config(config).await;
        if platform == "AzureStackHub" {
            let endpoints = json!({"data": {"endpoints": "{}"}});
            self.objects
                .patch("ConfigMap", "openshift-config", "cloud-provider-config", endpoints)
                .await;
        }
        if let Some(name) = secret {
            self.objects.put("Secret", NS, name, json!({"stringData": {"clouds.yaml": "a"}})).await;
        }
        let status = match platform {
            "AzureStackHub" => json!({"type": "Azure", "azure": {"cloudName": "AzureStackCloud"}}),
            _ => json!({"type": platform}),
        };
        let infrastructure = json!({
            "spec": {"cloudConfig": {"name": "cloud-provider-config", "key": "config"}},
            "status": {
                "infrastructureName": "demo",
                "controlPlaneTopology": "HighlyAvailable",
                "platformStatus": status,
            },
        });
        self.objects.put("Infrastructure", "", "cluster", infrastructure).await;
    }
}

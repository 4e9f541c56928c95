//! The objects that install an operator, under its predecessor's names.

mod access;
mod webhooks;
mod workload;

use std::path::Path;

use k8s_openapi::ByteString;
use serde_json::{Value, json};

pub(crate) use self::webhooks::{Caller, callers};
use crate::{
    Error, Install, Operator,
    manager::tls::{certificates, read_pem},
};

pub(crate) const CERT_DIR: &str = "/tmp/k8s-webhook-server/serving-certs";
pub(crate) const WEBHOOK_SERVICE: &str = "webhook-service";
/// Not the predecessor's Secret, which its issuer may still be writing.
pub(crate) const CERTIFICATES: &str = "webhook-certificates";

/// Where the manager will run.
#[derive(Clone, Debug)]
pub struct Placement(Place);

#[derive(Clone, Debug)]
enum Place {
    InCluster(Pod),
    Outside { url: String, ca: ByteString },
}

#[derive(Clone, Debug)]
struct Pod {
    image: String,
    replicas: u16,
    flags: Vec<String>,
    manages_certificate: bool,
}

impl Placement {
    /// In a Deployment of `image`, which makes its own webhook certificate.
    pub fn in_cluster(image: &str) -> Result<Self, Error> {
        if image.is_empty() || image.contains(char::is_whitespace) {
            return Err(Error::new(format!("{image:?} is not the name of an image")));
        }
        let pod =
            Pod { image: image.into(), replicas: 1, flags: Vec::new(), manages_certificate: true };
        Ok(Self(Place::InCluster(pod)))
    }

    /// Sets how many pods the Deployment has. The default is one.
    #[must_use]
    pub fn with_replicas(mut self, replicas: u16) -> Self {
        if let Place::InCluster(pod) = &mut self.0 {
            pod.replicas = replicas;
        }
        self
    }

    /// Gives the Deployment's manager further flags, after its own.
    #[must_use]
    pub fn with_flags(mut self, flags: impl IntoIterator<Item = String>) -> Self {
        if let Place::InCluster(pod) = &mut self.0 {
            pod.flags.extend(flags);
        }
        self
    }

    /// Has the Deployment serve the certificate in the Secret `<prefix>webhook-service-cert`.
    /// Making that Secret, and having the apiserver trust it, are then up to the user.
    #[must_use]
    pub fn with_mounted_certificate(mut self) -> Self {
        if let Place::InCluster(pod) = &mut self.0 {
            pod.manages_certificate = false;
        }
        self
    }

    /// Outside the cluster, which finds the webhooks at `url` and trusts the PEM file `ca_file`.
    pub fn outside(url: &str, ca_file: &Path) -> Result<Self, Error> {
        let is_https = url.parse::<http::Uri>().is_ok_and(|uri| uri.scheme_str() == Some("https"));
        if !is_https || url.contains(['?', '#', '@']) {
            return Err(Error::new(
                "the webhook URL must be https://HOST[:PORT][/PATH], with no user or query",
            ));
        }
        let unusable = |why: &str| {
            Error::new(format!(
                "cannot use the CA {}: {why}; pass the PEM certificate of the webhooks' authority",
                ca_file.display()
            ))
        };
        let ca = read_pem(ca_file).map_err(|why| unusable(&why))?;
        if String::from_utf8_lossy(&ca).contains("PRIVATE KEY") {
            return Err(unusable("it holds a private key, which would be published"));
        }
        certificates(&ca).ok_or_else(|| unusable("it is not a PEM certificate"))?;
        Ok(Self(Place::Outside { url: url.trim_end_matches('/').into(), ca: ByteString(ca) }))
    }
}

/// Everything that `operator` needs, in an order in which it can be applied.
pub fn objects(operator: &Operator, Placement(place): &Placement) -> Vec<Value> {
    let install = &operator.install;
    let mut objects = operator.companions.clone();
    let is_home =
        |it: &Value| it["kind"] == "Namespace" && it["metadata"]["name"] == install.namespace;
    if !objects.iter().any(is_home) {
        let labels = json!({ "pod-security.kubernetes.io/enforce": "restricted" });
        let metadata = json!({ "name": install.namespace, "labels": labels });
        objects.insert(0, json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": metadata }));
    }
    objects.extend(operator.crds.iter().map(|crd| webhooks::definition(crd, operator, place)));
    let manages_certificate = matches!(place, Place::InCluster(pod) if pod.manages_certificate);
    objects.extend(access::objects(operator, manages_certificate));
    objects.extend(webhooks::configurations(operator, place));
    // Last, so that a new pod finds all the rest.
    if let Place::InCluster(pod) = place {
        objects.extend(workload::objects(operator, pod));
    }
    for object in &mut objects {
        for (key, value) in &install.labels {
            object["metadata"]["labels"][key] = json!(value);
        }
    }
    objects
}

impl Install {
    pub(crate) fn name(&self, suffix: &str) -> String {
        format!("{}{suffix}", self.prefix)
    }

    fn metadata(&self, suffix: &str) -> Value {
        json!({ "name": self.name(suffix), "namespace": self.namespace })
    }
}

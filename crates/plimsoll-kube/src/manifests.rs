//! The objects that install an operator, under its predecessor's names.

mod webhooks;
mod workload;

use std::path::Path;

use k8s_openapi::{ByteString, api::rbac::v1::PolicyRule};
use serde_json::{Value, json};

use crate::{
    Error, Install, Operator,
    manager::tls::{certificates, read_pem},
    operator::rule,
};

pub(crate) const CERT_DIR: &str = "/tmp/k8s-webhook-server/serving-certs";

/// Where the manager will run.
#[derive(Clone, Debug)]
pub struct Placement(Place);

#[derive(Clone, Debug)]
enum Place {
    InCluster { image: String },
    Outside { url: String, ca: ByteString },
}

impl Placement {
    /// In a Deployment of `image`, with a serving certificate from cert-manager.
    pub fn in_cluster(image: &str) -> Result<Self, Error> {
        if image.is_empty() || image.contains(char::is_whitespace) {
            return Err(Error::new(format!("{image:?} is not the name of an image")));
        }
        Ok(Self(Place::InCluster { image: image.into() }))
    }

    /// Outside the cluster, which finds the webhooks at `url` and trusts the PEM file `ca_file`.
    pub fn outside(url: &str, ca_file: &Path) -> Result<Self, Error> {
        let is_https = url.parse::<http::Uri>().is_ok_and(|uri| uri.scheme_str() == Some("https"));
        if !is_https || url.contains(['?', '#', '@']) {
            return Err(Error::new(
                "the webhook URL must be https://HOST[:PORT][/PATH], with no user or query",
            ));
        }
        let unusable =
            |why: &str| Error::new(format!("cannot use the CA {}: {why}", ca_file.display()));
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
        let metadata = json!({ "name": install.namespace });
        objects.insert(0, json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": metadata }));
    }
    objects.extend(operator.crds.iter().map(|crd| webhooks::definition(crd, operator, place)));
    objects.extend(access(operator));
    if let Place::InCluster { image } = place {
        objects.extend(workload::objects(operator, image));
    }
    objects.extend(webhooks::configurations(operator, place));
    for object in &mut objects {
        for (key, value) in &install.labels {
            object["metadata"]["labels"][key] = json!(value);
        }
    }
    objects
}

impl Install {
    fn name(&self, suffix: &str) -> String {
        format!("{}{suffix}", self.prefix)
    }

    fn metadata(&self, suffix: &str) -> Value {
        json!({ "name": self.name(suffix), "namespace": self.namespace })
    }
}

fn access(operator: &Operator) -> Vec<Value> {
    let install = &operator.install;
    let mut cluster_rules = operator.rules.clone();
    cluster_rules.extend([
        rule("authentication.k8s.io", &["tokenreviews"], &["create"]),
        rule("authorization.k8s.io", &["subjectaccessreviews"], &["create"]),
    ]);
    let lease_rules = [rule("coordination.k8s.io", &["leases"], &["create", "get", "update"])];

    let mut objects = vec![json!({
        "apiVersion": "v1",
        "kind": "ServiceAccount",
        "metadata": install.metadata("manager"),
    })];
    objects.extend(grant(install, None, "manager-role", &cluster_rules));
    objects.extend(grant(install, Some(&install.namespace), "leader-election-role", &lease_rules));
    for (namespace, rules) in &operator.local_rules {
        objects.extend(grant(install, Some(namespace), "manager-role", rules));
    }
    objects
}

/// A role in a namespace or in the cluster, and its binding to the manager's ServiceAccount.
fn grant(
    install: &Install,
    namespace: Option<&str>,
    suffix: &str,
    rules: &[PolicyRule],
) -> [Value; 2] {
    let kind = if namespace.is_some() { "Role" } else { "ClusterRole" };
    let metadata = |suffix: &str| match namespace {
        Some(namespace) => json!({ "name": install.name(suffix), "namespace": namespace }),
        None => json!({ "name": install.name(suffix) }),
    };
    let group = "rbac.authorization.k8s.io";
    let role = json!({
        "apiVersion": format!("{group}/v1"),
        "kind": kind,
        "metadata": metadata(suffix),
        "rules": rules,
    });
    let binding = json!({
        "apiVersion": format!("{group}/v1"),
        "kind": format!("{kind}Binding"),
        "metadata": metadata(&format!("{suffix}binding")),
        "roleRef": { "apiGroup": group, "kind": kind, "name": install.name(suffix) },
        "subjects": [{
            "kind": "ServiceAccount",
            "name": install.name("manager"),
            "namespace": install.namespace,
        }],
    });
    [role, binding]
}

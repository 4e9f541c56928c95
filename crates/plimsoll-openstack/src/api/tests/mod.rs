//! Tests of the kinds, and the sample objects that admission's tests share.

mod accessors;
mod apiserver;
mod releases;
mod upstream;

use std::sync::LazyLock;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};

use super::crds;

pub(crate) const CLUSTER: &str = "OpenStackCluster";
pub(crate) const CLUSTER_TEMPLATE: &str = "OpenStackClusterTemplate";
pub(crate) const MACHINE: &str = "OpenStackMachine";
pub(crate) const MACHINE_TEMPLATE: &str = "OpenStackMachineTemplate";
pub(crate) const SERVER: &str = "OpenStackServer";
pub(crate) const POOL: &str = "OpenStackFloatingIPPool";
pub(crate) const IDENTITY: &str = "OpenStackClusterIdentity";

pub(crate) fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap_or_else(|error| panic!("{text}: {error}"))
}

/// A small valid object, with the members in `patches` merged into its spec (a template's inner
/// one) in turn. As in a merge patch, null removes a member.
pub(crate) fn sample(kind: &str, patches: &[&str]) -> Value {
    let mut spec = yaml(match kind {
        CLUSTER | CLUSTER_TEMPLATE => {
            "{identityRef: {name: a, cloudName: a}, managedSubnets: [{cidr: 10.6.0.0/24}]}"
        }
        POOL => "{identityRef: {name: a, cloudName: a}, reclaimPolicy: Retain}",
        MACHINE | MACHINE_TEMPLATE => "{flavor: {id: small}, image: {filter: {name: a}}}",
        _ => {
            "{identityRef: {name: a, cloudName: a}, flavor: small, image: {filter: {name: a}},
               sshKeyName: '', ports: [{}]}"
        }
    });
    for patch in patches {
        merge(&mut spec, yaml(&format!("{{{patch}}}")));
    }
    if kind.ends_with("Template") {
        spec = json!({ "template": { "spec": spec } });
    }
    let version = version(kind);
    let api_version = format!("infrastructure.cluster.x-k8s.io/{version}");
    json!({ "apiVersion": api_version, "kind": kind, "metadata": { "name": "a" }, "spec": spec })
}

fn version(kind: &str) -> &'static str {
    if [SERVER, POOL, IDENTITY].contains(&kind) { "v1alpha1" } else { "v1beta2" }
}

fn merge(target: &mut Value, patch: Value) {
    match (target, patch) {
        (Value::Object(members), Value::Object(patch)) => {
            for (name, value) in patch {
                if value.is_null() {
                    members.remove(&name);
                } else {
                    merge(members.entry(name).or_insert(Value::Null), value);
                }
            }
        }
        (target, patch) => *target = patch,
    }
}

pub(crate) fn crd(kind: &str) -> Value {
    static ALL: LazyLock<Vec<CustomResourceDefinition>> =
        LazyLock::new(|| crds(Default::default()));
    json!(ALL.iter().find(|crd| crd.spec.names.kind == kind).unwrap())
}

pub(crate) fn schema(kind: &str) -> Value {
    crd(kind)["spec"]["versions"][0]["schema"]["openAPIV3Schema"].clone()
}

/// A file of CAPO's, read where it lies beside the repository.
pub(super) fn upstream_file(name: &str) -> Option<String> {
    plimsoll_lab::upstream::read(&format!("openstack/{name}"))
}

/// The objects of our kinds in CAPO's templates, with their variables filled in.
pub(crate) fn upstream_objects() -> Option<Vec<Value>> {
    let mut objects = Vec::new();
    for name in [
        "cluster-template",
        "cluster-template-without-lb",
        "cluster-template-flatcar",
        "clusterclass-dev-test",
    ] {
        let text = upstream_file(&format!("templates/{name}.yaml"))?;
        let ours = text.split("\n---\n").filter(|document| document.contains("\nkind: OpenStack"));
        let before = objects.len();
        objects.extend(ours.map(|document| yaml(&plimsoll_lab::upstream::filled(document))));
        assert_eq!(objects.len() - before, 3, "{name} has a cluster and two machine templates");
    }
    Some(objects)
}

//! Tests of the kinds, and the sample objects that other tests share.

mod accessors;
mod definitions;

use serde_json::{Value, json};

use super::crds;

pub(crate) const CLUSTER: &str = "AzureCluster";
pub(crate) const CLUSTER_TEMPLATE: &str = "AzureClusterTemplate";
pub(crate) const MACHINE: &str = "AzureMachine";
pub(crate) const MACHINE_TEMPLATE: &str = "AzureMachineTemplate";
pub(crate) const IDENTITY: &str = "AzureClusterIdentity";
pub(crate) const POOL: &str = "AzureMachinePool";
pub(crate) const POOL_MACHINE: &str = "AzureMachinePoolMachine";
pub(crate) const KINDS: [&str; 7] =
    [CLUSTER, CLUSTER_TEMPLATE, MACHINE, MACHINE_TEMPLATE, IDENTITY, POOL, POOL_MACHINE];

pub(crate) fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap_or_else(|error| panic!("{text}: {error}"))
}

/// A small valid object called `demo`, before its defaults, with `patch` merged into its spec.
pub(crate) fn sample(kind: &str, patch: &str) -> Value {
    let mut spec = yaml(match kind {
        CLUSTER | CLUSTER_TEMPLATE => {
            "{location: westeurope, identityRef: {kind: AzureClusterIdentity, name: a}}"
        }
        MACHINE | MACHINE_TEMPLATE => "{vmSize: Standard_D2s_v3, osDisk: {osType: Linux}}",
        POOL => {
            "{location: westeurope, template: {vmSize: Standard_D2s_v3, osDisk: {osType: Linux}}}"
        }
        POOL_MACHINE => "{providerID: a}",
        _ => "{type: WorkloadIdentity, tenantID: a, clientID: a}",
    });
    if kind.ends_with("Template") {
        spec = json!({ "template": { "spec": spec } });
    }
    let (version, metadata) = ("infrastructure.cluster.x-k8s.io/v1beta1", json!({"name": "demo"}));
    edited(
        &json!({ "apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec }),
        patch,
    )
}

/// `object` after a merge patch of its spec, or of a template's inner one.
pub(crate) fn edited(object: &Value, patch: &str) -> Value {
    let mut object = object.clone();
    let path =
        if object["spec"]["template"]["spec"].is_null() { "/spec" } else { "/spec/template/spec" };
    json_patch::merge(object.pointer_mut(path).unwrap(), &yaml(&format!("{{{patch}}}")));
    object
}

pub(crate) fn crd(kind: &str) -> Value {
    json!(crds().into_iter().find(|crd| crd.spec.names.kind == kind).unwrap())
}

pub(crate) fn schema(kind: &str) -> Value {
    crd(kind)["spec"]["versions"][0]["schema"]["openAPIV3Schema"].clone()
}

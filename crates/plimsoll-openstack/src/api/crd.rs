//! The CustomResourceDefinitions: what the derives give, and what they cannot say.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceColumnDefinition as Column, CustomResourceDefinition, JSONSchemaProps,
    ValidationRule,
};
use kube::{CustomResourceExt, ResourceExt};
use plimsoll_kube::crd::{self, age, column, visit, wide, with_status_columns};

use super::{
    OpenStackCluster, OpenStackClusterTemplate, OpenStackMachine, OpenStackMachineTemplate,
    OpenStackServer,
};

/// Tells Cluster API which of our versions meets which version of its contract.
const CONTRACT_LABEL: (&str, &str) = ("cluster.x-k8s.io/v1beta2", "v1beta2");

/// Every definition that the operator needs.
pub(crate) fn crds() -> Vec<CustomResourceDefinition> {
    let cluster = with_status_columns([
        column("Endpoint", ".spec.controlPlaneEndpoint.host"),
        wide(column("Network", ".status.network.id")),
        wide(column("Bastion IP", ".status.bastion.floatingIP")),
    ]);
    let machine = with_status_columns([
        column("Machine", r#".metadata.ownerReferences[?(@.kind=="Machine")].name"#),
        column("Address", r#".status.addresses[?(@.type=="InternalIP")].address"#),
        wide(column("ProviderID", ".spec.providerID")),
    ]);
    let server = with_status_columns([
        column("InstanceState", ".status.instanceState"),
        column("InstanceID", ".status.instanceID"),
    ]);
    // Templates get no rule that looks at the old object: it would refuse ClusterClass dry runs.
    vec![
        define::<OpenStackCluster>(cluster, &[pin_region, drop_old_spelling]),
        define::<OpenStackClusterTemplate>(vec![age()], &[drop_old_spelling]),
        define::<OpenStackMachine>(machine, &[pin_region, drop_old_spelling]),
        define::<OpenStackMachineTemplate>(vec![age()], &[drop_old_spelling]),
        define::<OpenStackServer>(server, &[pin_region]),
    ]
}

fn define<K: CustomResourceExt>(
    columns: Vec<Column>,
    edits: &[fn(&mut JSONSchemaProps)],
) -> CustomResourceDefinition {
    let mut crd = crd::define::<K>(columns, edits);
    crd.labels_mut().insert(CONTRACT_LABEL.0.into(), CONTRACT_LABEL.1.into());
    crd
}

/// Only servers need `disablePortSecurity`: CAPO renamed it there without a new API version.
fn drop_old_spelling(root: &mut JSONSchemaProps) {
    visit(root, |schema| {
        if let Some(properties) = &mut schema.properties {
            properties.remove("disablePortSecurity");
        }
    });
}

/// In another region, everything that was built would seem to be gone.
fn pin_region(root: &mut JSONSchemaProps) {
    let identity = ["spec", "identityRef"]
        .into_iter()
        .try_fold(root, |schema, name| schema.properties.as_mut()?.get_mut(name));
    if let Some(identity) = identity {
        // `orValue` would be shorter, but the apiserver cannot bound its cost on strings.
        let rule = "has(self.region) == has(oldSelf.region) \
                    && (!has(self.region) || self.region == oldSelf.region)";
        identity.x_kubernetes_validations = Some(vec![ValidationRule {
            rule: rule.into(),
            field_path: Some(".region".into()),
            message: Some("cannot be changed, added or removed".into()),
            ..ValidationRule::default()
        }]);
    }
}

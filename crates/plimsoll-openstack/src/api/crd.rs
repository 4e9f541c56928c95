//! The CustomResourceDefinitions: what the derives give, and what they cannot say.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceColumnDefinition as Column, CustomResourceDefinition, JSONSchemaProps,
    ValidationRule,
};
use kube::api::ApiResource;
use kube::{CustomResourceExt, ResourceExt};
use plimsoll_kube::Webhook;
use plimsoll_kube::crd::{self, age, column, visit, wide, with_status_columns};

use super::v1beta1::{accept_old_objects, add_version, convert};
use super::{
    FloatingIpPool, OpenStackCluster, OpenStackClusterIdentity, OpenStackClusterTemplate,
    OpenStackMachine, OpenStackMachineTemplate, OpenStackServer,
};

/// Tells Cluster API which of our versions meets which version of its contract.
const CONTRACT_LABELS: [(&str, &str); 2] =
    [("cluster.x-k8s.io/v1beta1", "v1beta1"), ("cluster.x-k8s.io/v1beta2", "v1beta2")];

/// `clusterctl move` takes an IPAddress along only if it takes all its owners, the pool too.
const MOVE_HIERARCHY: &str = "clusterctl.cluster.x-k8s.io/move-hierarchy";

/// The version in which Kubernetes stores clusters, machines and their templates. Both are served.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
#[non_exhaustive]
pub enum StorageVersion {
    /// The only one that CAPO 0.14 can read
    V1beta1,
    /// As in CAPO 0.15
    #[default]
    V1beta2,
}

/// The kinds without which the operator does not start.
pub(crate) fn required() -> Vec<ApiResource> {
    vec![
        ApiResource::erase::<OpenStackCluster>(&()),
        ApiResource::erase::<OpenStackClusterTemplate>(&()),
        ApiResource::erase::<OpenStackMachine>(&()),
        ApiResource::erase::<OpenStackMachineTemplate>(&()),
        ApiResource::erase::<OpenStackServer>(&()),
        ApiResource::erase::<FloatingIpPool>(&()),
        ApiResource::erase::<OpenStackClusterIdentity>(&()),
    ]
}

/// Every definition that the operator needs.
pub(crate) fn crds(stored: StorageVersion) -> Vec<CustomResourceDefinition> {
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
    let mut pool = with_status_columns([
        column("Network", ".status.floatingIPNetwork.name"),
        column("Max IPs", ".spec.maxIPs"),
        wide(column("Reclaim Policy", ".spec.reclaimPolicy")),
    ]);
    pool.retain(|column| column.name != "Cluster");
    let identity = vec![
        column("Secret Namespace", ".spec.secretRef.namespace"),
        column("Secret", ".spec.secretRef.name"),
        age(),
    ];
    let cluster_template = vec![
        column("Identity", ".spec.template.spec.identityRef.name"),
        column("Subnet", ".spec.template.spec.managedSubnets[0].cidr"),
        age(),
    ];
    let machine_template = vec![
        column("Flavor", ".spec.template.spec.flavor.filter.name"),
        column("Image", ".spec.template.spec.image.filter.name"),
        age(),
        wide(column("CPU", ".status.capacity.cpu")),
        wide(column("Memory", ".status.capacity.memory")),
    ];
    let mut pool = define::<FloatingIpPool>(pool, &[pin_region, accept_old_objects]);
    pool.labels_mut().insert(MOVE_HIERARCHY.into(), String::new());
    // Templates get no rule that looks at the old object: it would refuse ClusterClass dry runs.
    let mut crds = vec![
        define::<OpenStackCluster>(cluster, &[pin_region, drop_old_spelling]),
        define::<OpenStackClusterTemplate>(cluster_template, &[drop_old_spelling]),
        define::<OpenStackMachine>(machine, &[pin_region, drop_old_spelling]),
        define::<OpenStackMachineTemplate>(machine_template, &[drop_old_spelling]),
        define::<OpenStackServer>(server, &[pin_region, accept_old_objects]),
        pool,
        define::<OpenStackClusterIdentity>(identity, &[]),
    ];
    for crd in crds.iter_mut().filter(|crd| crd.spec.versions.len() > 1) {
        for version in &mut crd.spec.versions {
            version.storage = (version.name == "v1beta1") == (stored == StorageVersion::V1beta1);
        }
    }
    crds
}

/// The webhooks of the kinds that have two versions.
pub(crate) fn conversions() -> [Webhook; 4] {
    [
        Webhook::converting::<OpenStackCluster>(convert),
        Webhook::converting::<OpenStackClusterTemplate>(convert),
        Webhook::converting::<OpenStackMachine>(convert),
        Webhook::converting::<OpenStackMachineTemplate>(convert),
    ]
}

fn define<K: CustomResourceExt>(
    columns: Vec<Column>,
    edits: &[fn(&mut JSONSchemaProps)],
) -> CustomResourceDefinition {
    let mut crd = crd::define::<K>(columns, edits);
    crd.labels_mut().extend(CONTRACT_LABELS.map(|(key, value)| (key.into(), value.into())));
    add_version(&mut crd);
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

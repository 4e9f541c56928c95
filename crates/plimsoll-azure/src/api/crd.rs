//! The CustomResourceDefinitions: what the derives give, and what they cannot say.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSONSchemaProps, JSONSchemaPropsOrArray,
};
use kube::ResourceExt;
use kube::api::ApiResource;
use plimsoll_kube::crd::{age, column, define, visit, wide, with_status_columns};

use super::{
    AzureCluster, AzureClusterIdentity, AzureClusterTemplate, AzureMachine, AzureMachinePool,
    AzureMachinePoolMachine, AzureMachineTemplate,
};

/// Tells Cluster API which of our versions meets which version of its contract.
const CONTRACT_LABEL: (&str, &str) = ("cluster.x-k8s.io/v1beta1", "v1beta1");

/// Makes `clusterctl move` take identities along, although no Cluster owns them.
const MOVE_LABEL: &str = "clusterctl.cluster.x-k8s.io/move-hierarchy";

/// The kinds without which the operator does not start.
pub(crate) fn required() -> Vec<ApiResource> {
    vec![
        ApiResource::erase::<AzureCluster>(&()),
        ApiResource::erase::<AzureClusterTemplate>(&()),
        ApiResource::erase::<AzureMachine>(&()),
        ApiResource::erase::<AzureMachineTemplate>(&()),
        ApiResource::erase::<AzureClusterIdentity>(&()),
    ]
}

/// Every definition that the operator needs.
pub(crate) fn crds() -> Vec<CustomResourceDefinition> {
    let cluster = with_status_columns([
        column("Location", ".spec.location"),
        column("Endpoint", ".spec.controlPlaneEndpoint.host"),
        wide(column("Resource Group", ".spec.resourceGroup")),
        wide(column("SubscriptionID", ".spec.subscriptionID")),
    ]);
    let machine = with_status_columns([
        column("State", ".status.vmState"),
        column("Machine", r#".metadata.ownerReferences[?(@.kind=="Machine")].name"#),
        column("Address", r#".status.addresses[?(@.type=="InternalIP")].address"#),
        wide(column("VM Size", ".spec.vmSize")),
        wide(column("ProviderID", ".spec.providerID")),
    ]);
    let pool = with_status_columns([
        column("Replicas", ".status.replicas"),
        column("State", ".status.provisioningState"),
        wide(column("VM Size", ".spec.template.vmSize")),
        wide(column("ProviderID", ".spec.providerID")),
    ]);
    let instance = with_status_columns([
        column("State", ".status.provisioningState"),
        column("Node", ".status.nodeRef.name"),
        column("Version", ".status.version"),
        column("Up-to-date", ".status.latestModelApplied"),
        wide(column("ProviderID", ".spec.providerID")),
    ]);
    let template = vec![column("VM Size", ".spec.template.spec.vmSize"), age()];
    let cluster_template = vec![
        column("Location", ".spec.template.spec.location"),
        column("Identity", ".spec.template.spec.identityRef.name"),
        age(),
    ];
    let identity =
        vec![column("Type", ".spec.type"), age(), wide(column("ClientID", ".spec.clientID"))];
    let mut identity = define::<AzureClusterIdentity>(identity, &[as_go_spells_it]);
    identity.labels_mut().insert(MOVE_LABEL.into(), String::new());
    let mut crds = vec![
        define::<AzureCluster>(cluster, &[as_go_spells_it]),
        define::<AzureClusterTemplate>(cluster_template, &[as_go_spells_it, keep_the_shareable]),
        define::<AzureMachine>(machine, &[as_go_spells_it]),
        define::<AzureMachineTemplate>(template, &[as_go_spells_it]),
        define::<AzureMachinePool>(pool, &[as_go_spells_it]),
        define::<AzureMachinePoolMachine>(instance, &[as_go_spells_it]),
        identity,
    ];
    for crd in &mut crds {
        crd.labels_mut().insert(CONTRACT_LABEL.0.into(), CONTRACT_LABEL.1.into());
    }
    crds
}

/// Go's `int` has no format.
fn as_go_spells_it(root: &mut JSONSchemaProps) {
    visit(root, |schema| {
        schema.format.take_if(|format| format == "int64");
    });
}

/// A cluster template has a cluster's spec, less the names and ids that each copy has for itself.
fn keep_the_shareable(root: &mut JSONSchemaProps) {
    let Some(spec) = descend(root, "spec.template.spec") else { return };
    let mut drop = |path: &str, names: &[&str]| {
        if let Some(schema) = descend(spec, path) {
            let stays = |name: &String| !names.contains(&name.as_str());
            schema.properties.iter_mut().for_each(|all| all.retain(|name, _| stays(name)));
            schema.required.iter_mut().for_each(|all| all.retain(stays));
            schema.required.take_if(|all| all.is_empty());
        }
    };
    drop("", &["resourceGroup", "controlPlaneEndpoint", "controlPlaneEnabled"]);
    drop("bastionSpec.azureBastion", &["name", "publicIP", "sku", "enableTunneling"]);
    drop("networkSpec", &["privateDNSZone"]);
    drop("networkSpec.vnet", &["id", "name", "resourceGroup"]);
    for subnet in ["networkSpec.subnets.[]", "bastionSpec.azureBastion.subnet"] {
        drop(subnet, &["id", "routeTable"]);
        drop(&format!("{subnet}.securityGroup"), &["id", "name"]);
        drop(&format!("{subnet}.natGateway"), &["id", "ip", "zones"]);
    }
    for balancer in ["apiServerLB", "nodeOutboundLB", "controlPlaneOutboundLB"] {
        drop(
            &format!("networkSpec.{balancer}"),
            &["id", "name", "frontendIPs", "frontendIPsCount", "backendPool", "availabilityZones"],
        );
    }
}

/// The schema at a dotted path, in which `[]` stands for a list's items.
fn descend<'a>(schema: &'a mut JSONSchemaProps, path: &str) -> Option<&'a mut JSONSchemaProps> {
    path.split_terminator('.').try_fold(schema, |schema, step| match (step, &mut schema.items) {
        ("[]", Some(JSONSchemaPropsOrArray::Schema(items))) => Some(&mut **items),
        _ => schema.properties.as_mut()?.get_mut(step),
    })
}

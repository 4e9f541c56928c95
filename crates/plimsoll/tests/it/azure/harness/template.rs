//! Upstream's cluster templates, and what Cluster API's other controllers would make of them.

use plimsoll_lab::cluster_api::NewMachine;
use plimsoll_lab::upstream;
use serde_json::{Value, json};

use super::{KUBERNETES_VERSION, Kind, Object, SIZE, World, merged};
use crate::harness::namespace::reference;

const OURS: [Kind; 5] = [
    Kind::AzureClusterIdentity,
    Kind::AzureClusterTemplate,
    Kind::AzureCluster,
    Kind::AzureMachineTemplate,
    Kind::AzureMachinePool,
];

/// The documents of one cluster, with only their variables filled in.
pub(crate) struct Template {
    cluster: String,
    documents: Vec<Value>,
}

impl Template {
    /// Reads `cluster-template-<flavor>.yaml` for each flavor, or `cluster-template.yaml` for "".
    /// Nothing if upstream's files are absent.
    ///
    /// The identity is `<cluster>-identity`, with the world's federated token. The machines have
    /// the user-assigned identity `<cluster>-nodes` of the group `identities`, which this brings.
    pub(crate) async fn load(world: &World, flavors: &[&str], cluster: &str) -> Option<Self> {
        let (cloud, login) = (&world.cloud, &world.cloud.credentials);
        let named = |suffix: &str| format!("{cluster}-{suffix}");
        let (identity, nodes, class) = (named("identity"), named("nodes"), named("class"));
        let (network, network_group) = (named("own-vnet"), named("network"));
        let values = [
            ("CLUSTER_NAME", cluster),
            ("CLUSTER_CLASS_NAME", &class),
            ("CLUSTER_IDENTITY_NAME", &identity),
            ("KUBERNETES_VERSION", KUBERNETES_VERSION),
            ("AZURE_LOCATION", &login.location),
            ("AZURE_SUBSCRIPTION_ID", &login.subscription_id),
            ("AZURE_TENANT_ID", &login.tenant_id),
            ("AZURE_CLIENT_ID_USER_ASSIGNED_IDENTITY", &login.client_id),
            ("AZURE_CONTROL_PLANE_MACHINE_TYPE", SIZE),
            ("AZURE_NODE_MACHINE_TYPE", SIZE),
            ("AZURE_CUSTOM_VNET_NAME", &network),
            ("AZURE_CUSTOM_VNET_RESOURCE_GROUP", &network_group),
            ("AZURE_EXTENDEDLOCATION_NAME", "losangeles"),
            ("AZURE_EXTENDEDLOCATION_TYPE", "EdgeZone"),
            ("CI_RG", "identities"),
            ("USER_IDENTITY", &nodes),
        ];
        let mut documents = Vec::new();
        for flavor in flavors {
            let stem = format!("cluster-template-{flavor}");
            let text =
                upstream::read(&format!("azure/templates/{}.yaml", stem.trim_end_matches('-')))?;
            let text = upstream::filled_with(&text, &values);
            documents.extend(serde_saphyr::from_multiple::<Value>(&text).unwrap());
        }
        cloud.bring_group("identities").await;
        let path = format!("Microsoft.ManagedIdentity/userAssignedIdentities/{nodes}");
        cloud.bring(&cloud.id("identities", &path), json!({})).await;
        Some(Self { cluster: cluster.into(), documents })
    }

    pub(crate) fn of_kind(&self, kind: Kind) -> impl Iterator<Item = &Value> {
        self.documents.iter().filter(move |it| it["kind"] == format!("{kind:?}"))
    }

    /// Applies the Azure objects and the Cluster, and returns the AzureCluster.
    pub(crate) async fn apply(&self, world: &World) -> Object {
        let (mut cluster, mut templates) = (None, Vec::new());
        for kind in OURS {
            for document in self.of_kind(kind) {
                let name = document["metadata"]["name"].as_str().unwrap();
                let body = merged(document.clone(), json!({"metadata": {"namespace": null}}));
                let object = world.apply(kind, name, body).await;
                match kind {
                    Kind::AzureCluster => cluster = Some(object),
                    Kind::AzureClusterTemplate => cluster = Some(self.stamp(world, &object).await),
                    Kind::AzureMachineTemplate => templates.push(object),
                    _ => {}
                }
            }
        }
        let cluster = cluster.expect("the template has no AzureCluster");

        // The stand-in serves only v1beta2, in which a reference has another form.
        let mut core = self.of_kind(Kind::Cluster).next().unwrap()["spec"].clone();
        core["infrastructureRef"] = reference(Kind::AzureCluster, &cluster.name);
        world.apply(Kind::Cluster, &self.cluster, json!({"spec": core})).await;
        for template in &templates {
            world.give_to(&self.cluster, template).await;
        }
        for pool in self.of_kind(Kind::MachinePool) {
            let name = pool["metadata"]["name"].as_str().unwrap();
            let replicas = pool["spec"]["replicas"].as_u64().unwrap() as usize;
            for document in world.pool_owners(&self.cluster, name, replicas, json!({})) {
                world.try_apply_text(&document.to_string()).await.unwrap();
            }
        }
        cluster
    }

    /// Under a ClusterClass, the AzureCluster is a copy of its template with a name of its own.
    async fn stamp(&self, world: &World, template: &Object) -> Object {
        let spec = template.get().await.at("spec.template.spec").clone();
        let name = format!("{}-x7k2p", self.cluster);
        world.apply(Kind::AzureCluster, &name, json!({"spec": spec})).await
    }

    /// Makes one machine, `<template>-0`, of each AzureMachineTemplate. Returns the AzureMachines.
    pub(crate) async fn machines(&self, world: &World) -> Vec<Object> {
        let mut machines = Vec::new();
        for template in self.of_kind(Kind::AzureMachineTemplate) {
            let template = template["metadata"]["name"].as_str().unwrap();
            let mut recipe =
                NewMachine::from_template(&self.cluster, "AzureMachineTemplate", template)
                    .version(KUBERNETES_VERSION);
            if template.ends_with("-control-plane") {
                recipe = recipe.control_plane();
            }
            let name = format!("{template}-0");
            recipe.create(&world.client, &world.name, &name).await.unwrap();
            machines.push(world.object(Kind::AzureMachine, &name));
        }
        machines
    }
}

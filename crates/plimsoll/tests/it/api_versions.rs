//! v1beta1 beside v1beta2, whichever of them is stored.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::Api;
use plimsoll_lab::upstream;
use serde_json::{Value, json};

use crate::harness::{Builder, Kind, Object, Role, World, merged, secs};

const GROUP: &str = "infrastructure.cluster.x-k8s.io";
const CONVERSION_DATA: &str = "cluster.x-k8s.io/conversion-data";

fn in_v1beta1(world: &World, kind: Kind, name: &str) -> Object {
    let mut resource = kind.resource();
    (resource.version, resource.api_version) = ("v1beta1".into(), format!("{GROUP}/v1beta1"));
    let mut object = world.object(kind, name);
    object.api = Api::namespaced_with(world.client.clone(), &world.name, &resource);
    object
}

async fn apply(world: &World, kind: &str, version: &str, name: &str, spec: Value) -> String {
    let object = json!({
        "apiVersion": format!("{GROUP}/{version}"), "kind": kind,
        "metadata": {"name": name}, "spec": spec,
    });
    let applied = world.try_apply_text(&object.to_string()).await;
    applied.err().map(|refusal| format!("{refusal:#}")).unwrap_or_default()
}

#[tokio::test]
async fn a_v1beta1_cluster_lives_and_goes_while_v1beta2_is_stored() {
    life_in_v1beta1(World::builder(), "v1beta2").await;
}

#[tokio::test]
async fn a_v1beta1_cluster_lives_and_goes_while_v1beta1_is_stored() {
    life_in_v1beta1(World::builder().stored_as_v1beta1(), "v1beta1").await;
}

async fn life_in_v1beta1(builder: Builder, stored: &str) {
    let world = builder.sync_period(secs(1)).start().await;
    let crds = Api::<CustomResourceDefinition>::all(world.client.clone());
    let crd = crds.get(&format!("openstackclusters.{GROUP}")).await.unwrap();
    assert_eq!(crd.status.unwrap().stored_versions.unwrap(), [stored]);
    for version in ["v1beta1", "v1beta2"] {
        assert_eq!(
            crd.metadata.labels.as_ref().unwrap()[&format!("cluster.x-k8s.io/{version}")],
            version
        );
    }

    // With all that v1beta2 cannot say, and an address that CAPO's v1beta2 status cannot hold.
    let bastion = world.machine_spec(json!({
        "flavor": "its name", "flavorID": "2", "ports": [{"disablePortSecurity": true}],
        "serverMetadata": [{"key": "blank", "value": ""}],
    }));
    let spec = world.cluster_spec(json!({
        "networkMTU": 1400, "disableAPIServerFloatingIP": true, "apiServerLoadBalancer": {},
        "controlPlaneEndpoint": {"host": "", "port": 0}, "bastion": {"spec": bastion},
    }));
    assert_eq!(apply(&world, "OpenStackCluster", "v1beta1", "demo", spec).await, "");
    let reference = json!({"apiGroup": GROUP, "kind": "OpenStackCluster", "name": "demo"});
    world.apply(Kind::Cluster, "demo", json!({"spec": {"infrastructureRef": reference}})).await;
    let machine = world.machine("demo", "demo-0", Role::ControlPlane, json!({})).await;
    machine.ready().await;
    let new = world.object(Kind::OpenStackCluster, "demo").ready().await;
    assert_eq!(new.at("spec.managedNetwork.mtu"), 1400);
    assert_eq!(new.at("spec.bastion.spec.flavor"), &json!({"id": "2"}));

    let cluster = in_v1beta1(&world, Kind::OpenStackCluster, "demo");
    let old = cluster.get().await;
    assert_eq!(old.at("spec.bastion.spec.flavor"), "its name");
    assert_eq!(old.at("spec.controlPlaneEndpoint"), new.at("spec.controlPlaneEndpoint"));
    assert_eq!(old.at("status.ready"), true);
    assert_eq!(old.at("status.failureDomains"), &json!({"nova": {"controlPlane": true}}));
    assert_eq!(old.at("status.apiServerLoadBalancer.ip"), "");
    assert_eq!(old.at("metadata.annotations").get(CONVERSION_DATA), None);
    let old = in_v1beta1(&world, Kind::OpenStackMachine, "demo-0").get().await;
    assert_eq!((old.at("status.ready"), old.text("spec.flavor")), (&json!(true), "m1.small"));
    let server = world.object(Kind::OpenStackServer, "demo-bastion").get().await;
    assert_eq!(server.at("spec.ports.0.disablePortSecurity"), true);

    let refusal = cluster.try_patch(json!({"spec": {"networkMTU": 1300}})).await.unwrap_err();
    assert!(refusal.to_string().contains("managedNetwork.mtu: cannot be changed"), "{refusal}");
    cluster.patch(json!({"spec": {"tags": ["a"]}})).await;
    let tagged = cluster.until("tagged", |it| it.at("status.network.tags") == &json!(["a"])).await;
    assert_eq!(tagged.at("spec.bastion.spec.flavor"), "its name");

    // A new process fills its caches, and finds that conversion has changed nothing.
    world.all_ready().await;
    world.operator.restart().await;
    let passes = async || world.operator.metric("plimsoll_passes_total", |_| true).await;
    crate::harness::eventually("some passes", async || passes().await >= 12).await;
    let writes = world.operator.metric("plimsoll_status_writes_total", |_| true).await;
    assert_eq!((writes, world.operator.cloud_writes().await), (0, 0));

    world.delete_cluster("demo").await;
    world.cloud.assert_as_before().await;
}

#[tokio::test]
async fn schema_rules_mean_the_same_in_both_versions() {
    let world = World::builder().without_operator().await;
    let bastion = json!({"enabled": false, "floatingIP": "192.0.2.1"});
    let choices = [None, Some(false), Some(true)];
    let cases =
        choices.into_iter().flat_map(|external| choices.map(|floating| (external, floating)));
    let cases = cases.flat_map(|case| [(case, None), (case, Some(&bastion))]);
    for (number, ((external, floating), bastion)) in cases.enumerate() {
        let not = |choice: Option<bool>| choice.map(|on| !on);
        let old = json!({
            "disableExternalNetwork": not(external), "disableAPIServerFloatingIP": not(floating),
        });
        let new =
            json!({"enableExternalNetwork": external, "apiServer": {"enableFloatingIP": floating}});
        let is_valid = external != Some(false) || (floating == Some(false) && bastion.is_none());
        for (version, spec) in [("v1beta1", old), ("v1beta2", new)] {
            let spec = merged(world.cluster_spec(json!({"bastion": bastion})), spec);
            let name = format!("{version}-{number}");
            let refusal = apply(&world, "OpenStackCluster", version, &name, spec.clone()).await;
            assert_eq!(refusal.is_empty(), is_valid, "{spec}: {refusal}");
            assert!(is_valid || refusal.contains("ExternalNetwork is "), "{refusal}");
        }
    }
    for (version, refusal) in [("v1beta1", "flavor or flavorID"), ("v1beta2", "flavor: Required")] {
        let spec = world.machine_spec(json!({"flavor": null}));
        assert!(apply(&world, "OpenStackMachine", version, "a", spec).await.contains(refusal));
    }
}

#[tokio::test]
async fn every_template_of_upstreams_is_admitted() {
    let Some(folder) = upstream::path("openstack/templates") else { return };
    let world = World::builder().without_operator().await;
    let mut admitted = 0;
    for file in std::fs::read_dir(folder).unwrap() {
        let text = std::fs::read_to_string(file.unwrap().path()).unwrap();
        for document in text.split("\n---\n").filter(|it| it.contains("\nkind: OpenStack")) {
            let mut object: Value = serde_saphyr::from_str(&upstream::filled(document)).unwrap();
            object["metadata"]["name"] = json!(format!("object-{admitted}"));
            world.try_apply_text(&object.to_string()).await.unwrap();
            admitted += 1;
        }
    }
    assert_eq!(admitted, 18);
}

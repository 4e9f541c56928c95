//! Manifests for the operator's own cluster and for Cluster API's, and what `manifests` grants.

use serde_json::{Value, json};

use crate::harness::{Object, merged};
use crate::modules::harness::{KYMA_NAME, World, in_state, saying};
use crate::program::{plimsoll, succeeds};

const TARGET: &str = "plimsoll.operator.kyma-project.io/target";

async fn targeting(world: &World, name: &str, target: &str, objects: &[Value]) -> Object {
    let metadata = json!({"labels": {KYMA_NAME: null}, "annotations": {TARGET: target}});
    world.manifest(name, &world.layer(objects).await, json!({"metadata": metadata})).await
}

#[tokio::test]
async fn neither_target_is_allowed_without_its_flag() {
    let world = World::start().await;
    let kubeconfig = json!({"stringData": {"value": world.line.kubeconfig.to_string()}});
    world.put("v1", "Secret", "edge-kubeconfig", kubeconfig).await;
    for (name, target, flag) in
        [("a", "local", "--allow-local-target"), ("b", "cluster/edge", "--allow-cluster-targets")]
    {
        let manifest = targeting(&world, name, target, &[world.config("add-on")]).await;
        assert_eq!(saying(&manifest, "Error", flag).await.reason("Degraded"), "TargetNotAllowed");
        manifest.delete().await;
        manifest.gone().await;
    }
    assert_eq!(world.runtime_requests(), []);
    assert_eq!(world.object("v1", "ConfigMap", "add-on").find().await, None);
}

#[tokio::test]
async fn a_module_is_installed_on_the_operators_own_cluster() {
    let world = World::builder().setup("--allow-local-target").start().await;
    let manifest = targeting(&world, "add-on", "local", &[world.config("add-on")]).await;
    in_state(&manifest, "Ready").await;
    let installed = world.object("v1", "ConfigMap", "add-on");
    assert_eq!(installed.get().await.at("data.mode"), "a");
    manifest.delete().await;
    manifest.gone().await;
    assert_eq!(installed.find().await, None);
}

#[tokio::test]
async fn a_module_waits_for_a_cluster_api_cluster_and_cannot_be_moved_off_it() {
    let world = World::builder().setup("--allow-cluster-targets=default").start().await;
    let daemons = world.workload("DaemonSet", "network", "app:1");
    let objects = [world.namespace(), merged(daemons, json!({"spec": {"replicas": null}}))];
    let manifest =
        targeting(&world, "add-on", &format!("cluster/default/{}", world.name), &objects).await;
    saying(&manifest, "Processing", "-kubeconfig").await;
    let metadata = json!({"namespace": "default", "name": format!("{}-kubeconfig", world.name)});
    let secret =
        json!({"metadata": metadata, "stringData": {"value": world.line.kubeconfig.to_string()}});
    world.put("v1", "Secret", "", secret).await;
    in_state(&manifest, "Ready").await;
    world.assert_intact(&objects).await;

    manifest.patch(json!({"metadata": {"annotations": {TARGET: "cluster/default/other"}}})).await;
    saying(&manifest, "Error", "delete it to install it on cluster/default/other").await;
    manifest.delete().await;
    manifest.gone().await;
    world.assert_gone(&objects).await;
}

#[tokio::test]
async fn the_printed_deployment_has_the_flags_and_only_the_rights_that_they_need() {
    let printed = async |flags: &str| -> Vec<Value> {
        let yaml =
            succeeds(&mut plimsoll(&format!("manifests --controllers=modules {flags}"))).await;
        serde_saphyr::from_multiple(&yaml).unwrap()
    };
    let of_kind =
        |all: &[Value], kind: &str| all.iter().find(|it| it["kind"] == kind).unwrap().clone();
    let usual = printed("").await;
    let everywhere = of_kind(&usual, "ClusterRole")["rules"].to_string();
    assert!(!everywhere.contains("secrets") && !everywhere.contains('*'), "{everywhere}");

    let flags =
        "--oci-registry-cred-secret=registry --allow-cluster-targets=team --allow-local-target";
    let deployment = of_kind(&printed(flags).await, "Deployment");
    assert_eq!(
        deployment["metadata"],
        json!({"name": "klm-controller-manager", "namespace": "kcp-system"})
    );
    let args: Vec<String> = serde_json::from_value(
        deployment["spec"]["template"]["spec"]["containers"][0]["args"].clone(),
    )
    .unwrap();
    assert!(args.join(" ").ends_with(flags), "{args:?}");
    succeeds(plimsoll("").args(args).arg("--help")).await;
}

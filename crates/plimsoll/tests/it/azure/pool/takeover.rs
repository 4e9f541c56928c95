//! Pools that CAPZ made, scale sets that are someone else's, and installs without pools.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

use super::*;
use crate::azure::harness::{BY_PREDECESSOR, Role, SIZE};
use crate::program::{plimsoll, succeeds};

/// Makes a scale set of two, as another program would.
fn make_set(stage: &Stage, tags: Value) {
    let subnet =
        format!("Microsoft.Network/virtualNetworks/{0}-vnet/subnets/{0}-node-subnet", stage.name);
    let address = json!({"name": "ipConfig0", "properties": {"primary": true, "subnet": {"id": resource_id(&stage.name, &subnet)}}});
    let interface = json!({"name": "workers-nic-0", "properties": {"primary": true, "ipConfigurations": [address]}});
    let profile = json!({
        "osProfile": {"computerNamePrefix": POOL, "adminUsername": "capi", "adminPassword": "Unused-Passw0rd", "customData": "YQ=="},
        "storageProfile": {"imageReference": image("1.0.0")["marketplace"], "osDisk": {"createOption": "FromImage"}},
        "networkProfile": {"networkInterfaceConfigurations": [interface]},
    });
    let set = json!({
        "location": stage.facts.location, "tags": tags, "sku": {"name": SIZE, "capacity": 2},
        "properties": {"upgradePolicy": {"mode": "Manual"}, "overprovision": false, "virtualMachineProfile": profile},
    });
    stage.simulator().put(&stage.set_id(), set).unwrap();
}

fn owned(stage: &Stage) -> Value {
    json!({
        format!("sigs.k8s.io_cluster-api-provider-azure_cluster_{}", stage.name): "owned",
        format!("kubernetes.io_cluster_{}", stage.name): "owned",
        "Name": POOL,
    })
}

#[tokio::test]
async fn capzs_pool_is_adopted_with_no_write_and_no_rollout() {
    let stage = Stage::of(builder().sync_period(secs(1))).await;
    stage.operator.stop().await;
    make_set(&stage, owned(&stage));
    // New bootstrap data makes Azure call every instance outdated.
    let data = |set: &mut Value| {
        set["properties"]["virtualMachineProfile"]["osProfile"]["customData"] = json!("Yg==")
    };
    stage.simulator().edit(&stage.set_id(), data).unwrap();

    let ids = ["0", "1"].map(|it| format!("azure://{}/virtualMachines/{it}", stage.set_id()));
    let spec = json!({"providerID": format!("azure://{}", stage.set_id()), "providerIDList": ids, "template": {"image": image("1.0.0")}});
    let pool = stage.pool(&stage.name, POOL, 2, spec, json!({})).await;
    let metadata =
        json!({"finalizers": ["machinepool.cluster.x-k8s.io"], "labels": {BY_PREDECESSOR: ""}});
    pool.patch(json!({"metadata": metadata})).await;
    let conditions = ["Ready", "ScaleSetRunning", "BootstrapSucceeded"]
        .map(|kind| json!({"type": kind, "status": "True", "lastTransitionTime": "2026-01-01T00:00:00Z"}));
    let status = json!({"ready": true, "replicas": 2, "infrastructureMachineKind": "AzureMachinePoolMachine", "conditions": conditions});
    for (number, id) in ids.iter().enumerate() {
        let labels = json!({
            "cluster.x-k8s.io/cluster-name": stage.name, "cluster.x-k8s.io/pool-name": POOL,
            "azuremachinepool.infrastructure.cluster.x-k8s.io/machine-pool": POOL, BY_PREDECESSOR: "",
        });
        let finalizers = ["azuremachinepoolmachine.infrastructure.cluster.x-k8s.io"];
        let spec = json!({"providerID": id, "instanceID": number.to_string()});
        let body = json!({"metadata": {"labels": labels, "finalizers": finalizers}, "spec": spec});
        stage.apply(Kind::AzureMachinePoolMachine, &format!("{POOL}-{number}"), body).await;
    }
    let patch = Patch::Merge(json!({"status": status}));
    pool.api.patch_status(POOL, &Default::default(), &patch).await.unwrap();

    eventually("both Nodes", async || stage.workload.joined() == 2).await;
    stage.plan(&[]).await.assert_empty();
    stage.operator.start().await;
    assert_eq!(settled_with(&stage, &pool, 2).await, ["0", "1"]);
    assert_eq!(pool.get().await.condition("BootstrapSucceeded"), None);
    stage.operator.restart().await;

    let copied = json!({"providerID": format!("azure://{}", stage.set_id())});
    let copy = stage.pool(&stage.name, "copy", 1, copied, json!({})).await;
    copy.until("it is refused", |it| it.message(DEGRADED).contains("is not ours")).await;
    copy.patch(json!({"metadata": {"finalizers": ["machinepool.cluster.x-k8s.io"]}})).await;
    stage.object(Kind::MachinePool, "copy").delete().await;
    copy.gone().await;

    stage.assert_no_write_for(3).await;
    scale(&stage, &pool, 3).await;
    assert_eq!(settled_with(&stage, &pool, 3).await, ["0", "1", "2"]);
    pool.patch(json!({"spec": {"template": {"osDisk": {"diskSizeGB": 256}}}})).await;
    assert_eq!(settled_with(&stage, &pool, 3).await, ["3", "4", "5"]);
    stage.delete_pool_and_find_nothing_left().await;
}

#[tokio::test]
async fn a_paused_pool_is_left_alone_and_needs_no_status_to_go_on() {
    let stage = Stage::of(builder().sync_period(secs(1))).await;
    let pool = stage.ready_pool(2, json!({"identity": "SystemAssigned"})).await;
    let cluster = stage.object(Kind::Cluster, &stage.name);
    cluster.patch(json!({"spec": {"paused": true}})).await;
    let objects = [pool.clone(), stage.member("0"), stage.member("1")];
    for object in &objects {
        object.until("it is paused", |it| it.is("Paused", True)).await;
    }
    scale(&stage, &pool, 3).await;
    stage.assert_no_write_for(2).await;

    stage.operator.stop().await;
    for object in &objects {
        let wipe = Patch::Merge(json!({"status": null}));
        object.api.patch_status(&object.name, &Default::default(), &wipe).await.unwrap();
    }
    stage.operator.start().await;
    cluster.patch(json!({"spec": {"paused": false}})).await;
    assert_eq!(settled_with(&stage, &pool, 3).await, ["0", "1", "2"]);
    assert_eq!(stage.writes(), ["PUT workers"]);
}

#[tokio::test]
async fn release_leaves_a_pool_nothing_that_only_we_know() {
    let stage = Stage::of(builder()).await;
    let objects = [stage.ready_pool(1, json!({})).await, stage.member("0")];
    stage.operator.stop().await;
    for object in objects.iter().chain([&stage.object(Kind::AzureCluster, &stage.name)]) {
        object.patch(json!({"metadata": {"labels": {BY_PREDECESSOR: ""}}})).await;
    }
    let mut release = plimsoll(&format!("release --controllers azure --namespace {}", stage.name));
    succeeds(release.arg("--kubeconfig").arg(stage.control_plane.kubeconfig())).await;
    for object in objects {
        let it = object.get().await;
        assert!(it.is(READY, True) && it.condition(PROGRESSING).is_none(), "{:#}", *it);
        assert_eq!(it.at("metadata.finalizers").as_array().unwrap().len(), 1);
    }
}

#[tokio::test]
async fn p_11_a_scale_set_that_is_not_ours_is_neither_adopted_nor_deleted() {
    let stage = Stage::of(builder()).await;
    make_set(&stage, json!({}));
    stage.cloud.remember().await;
    let pool = stage.pool(&stage.name, POOL, 1, json!({}), json!({})).await;
    pool.until("it is refused", |it| it.message(DEGRADED).contains("is not ours")).await;
    // As if it had been claimed before the namesake appeared.
    pool.patch(json!({"metadata": {"finalizers": ["machinepool.cluster.x-k8s.io"]}})).await;
    stage.delete_pool_and_find_nothing_left().await;
    assert_eq!(stage.writes(), [""; 0]);
}

async fn clusters_and_machines_work(world: &World) {
    world.cluster("demo", json!({})).await;
    world.machine("demo", "demo-0", Role::Worker, json!({})).await.ready().await;
}

#[tokio::test]
async fn with_the_gate_off_a_pool_is_left_alone() {
    let world = World::builder().flag("--feature-gates=MachinePool=false").start().await;
    let pool = world.pool("demo", POOL, 1, json!({}), json!({})).await;
    clusters_and_machines_work(&world).await;
    let plan = world.plan(&[]).await;
    assert_eq!((plan.lines(), plan.problems()), (vec![], vec!["no operator examined it".into()]));
    let untouched = pool.get().await;
    assert!(untouched["status"].is_null() && untouched.at("metadata.finalizers").is_null());
    world.delete_cluster("demo").await;
    world.cloud.assert_as_before().await;
}

#[tokio::test]
async fn without_the_crds_of_pools_the_rest_works() {
    let world = World::builder().own_control_plane(str::to_owned).without_operator().await;
    let crds = Api::<CustomResourceDefinition>::all(world.client.clone());
    for kind in [Kind::MachinePool].iter().chain(&POOL_KINDS) {
        let name = format!("{}.{}", kind.resource().plural, kind.resource().group);
        crds.delete(&name, &Default::default()).await.unwrap();
        eventually("a CRD to go", async || crds.get_opt(&name).await.unwrap().is_none()).await;
    }
    world.operator.start().await;
    clusters_and_machines_work(&world).await;
    world.plan(&[]).await.assert_empty();
    world.delete_cluster("demo").await;
    world.cloud.assert_as_before().await;
}

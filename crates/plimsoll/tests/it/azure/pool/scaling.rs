//! What moves a pool, and what does not.

use base64::prelude::{BASE64_STANDARD, Engine};
use tokio::time::{Instant, sleep};

use super::*;

async fn set_bootstrap_data(stage: &Stage, data: &str) {
    let secret = stage.object(Kind::Secret, &format!("{POOL}-bootstrap"));
    secret.patch(json!({"stringData": {"value": data}})).await;
}

fn was_sent(stage: &Stage, data: &str) -> bool {
    let (pointer, data) =
        (format!("{PROFILE}/osProfile/customData"), json!(BASE64_STANDARD.encode(data)));
    stage.cloud.writes().iter().any(|it| it.body.pointer(&pointer) == Some(&data))
}

#[tokio::test]
async fn new_bootstrap_data_replaces_no_node_and_reaches_the_next_one() {
    let stage = Stage::of(builder().sync_period(secs(1))).await;
    let pool = stage.ready_pool(2, json!({})).await;
    set_bootstrap_data(&stage, "a new token").await;
    stage.assert_no_write_for(3).await;
    scale(&stage, &pool, 3).await;
    assert_eq!(settled_with(&stage, &pool, 3).await, ["0", "1", "2"]);
    assert!(was_sent(&stage, "a new token"));
    assert_eq!(stage.writes(), ["PUT workers"]);

    let mark = json!({"metadata": {"annotations": {"cluster.x-k8s.io/delete-machine": ""}}});
    stage.object(Kind::Machine, "workers-1").patch(mark).await;
    sleep(secs(1)).await;
    scale(&stage, &pool, 2).await;
    assert_eq!(settled_with(&stage, &pool, 2).await, ["0", "2"]);
    // As a MachineHealthCheck does.
    stage.delete_machine("workers-0").await;
    assert_eq!(settled_with(&stage, &pool, 2).await, ["2", "3"]);
    scale(&stage, &pool, 0).await;
    settled_with(&stage, &pool, 0).await;
}

#[tokio::test]
async fn a_shrink_takes_the_node_that_has_only_just_failed() {
    let stage = Stage::of(builder()).await;
    let pool = stage.ready_pool(3, json!({})).await;
    sleep(secs(1)).await;
    stage.make_unready("2").await;
    scale(&stage, &pool, 2).await;
    assert_eq!(settled_with(&stage, &pool, 2).await, ["0", "1"]);
}

#[tokio::test]
async fn with_the_gate_a_new_model_reaches_only_new_instances_and_a_failed_node_shows() {
    let gate = "--feature-gates=SkipMachinePoolModelReconciliation=true";
    let stage = Stage::of(builder().sync_period(secs(1)).flag(gate)).await;
    let pool = stage.ready_pool(1, json!({"template": {"image": image("1.0.0")}})).await;
    pool.patch(json!({"spec": {"template": {"image": image("2.0.0")}}})).await;
    pool.until("it says why", |it| it.message("ScaleSetModelUpdated").contains("gate")).await;
    scale(&stage, &pool, 2).await;
    assert_eq!(settled_with(&stage, &pool, 2).await, ["0", "1"]);

    stage.make_unready("0").await;
    stage.member("0").until("its Node has failed", |it| it.is("NodeHealthy", False)).await;
    let short = pool.until("it lacks one", |it| it.is("ScaleSetDesiredReplicas", False)).await;
    assert!(short.is(READY, True));
}

#[tokio::test]
async fn a_rollout_waits_for_each_new_node_and_for_each_drain() {
    let stage = Stage::of(builder().sync_period(secs(1))).await;
    let strategy = json!({"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}});
    let pool = stage.ready_pool(2, json!({"strategy": strategy})).await;
    let machine = stage.object(Kind::Machine, "workers-0");
    let pause =
        |value: Value| json!({"metadata": {"annotations": {"cluster.x-k8s.io/paused": value}}});
    stage.workload.set_closed(true);
    let upgrade = json!({"spec": {"template": {"spec": {"version": "v1.34.0"}}}});
    stage.object(Kind::MachinePool, POOL).patch(upgrade).await;
    stage.member("2").until("it waits", |it| it.reason("NodeHealthy") == "NodeProvisioning").await;
    let waits = |it: &Version| {
        it.is(READY, True) && it.is(PROGRESSING, True) && it.is("ScaleSetModelUpdated", False)
    };
    pool.stays(secs(3), "it waits", waits).await;
    assert!(machine.get().await.at("metadata.deletionTimestamp").is_null());

    // The stand-in drains nothing, but leaves a paused Machine's instance alone for as long.
    machine.patch(pause("".into())).await;
    stage.workload.set_closed(false);
    machine.until("it is asked to go", |it| it.at("metadata.deletionTimestamp").is_string()).await;
    pool.stays(secs(2), "it waits", waits).await;
    assert_eq!(stage.writes(), ["PUT workers"; 2]);
    machine.patch(pause(Value::Null)).await;
    pool.until("it is upgraded", |it| it.at("status.version") == "v1.34.0").await;
    assert_eq!(settled_with(&stage, &pool, 2).await, ["2", "3"]);
}

#[tokio::test]
async fn an_autoscaler_owns_the_count_and_can_start_from_zero() {
    let stage = Stage::of(builder().sync_period(secs(1))).await;
    let annotations = json!({"cluster.x-k8s.io/replicas-managed-by": "cluster-autoscaler"});
    let core = json!({"metadata": {"annotations": annotations}});
    let pool = stage.pool(&stage.name, POOL, 0, json!({}), core).await;
    let empty = pool.ready().await;
    assert_eq!(
        [empty.text("status.capacity.cpu"), empty.text("status.capacity.memory")],
        ["2", "8Gi"]
    );
    assert_eq!(
        empty.at("status.nodeInfo"),
        &json!({"architecture": "amd64", "operatingSystem": "linux"})
    );

    stage.simulator().clear_calls();
    let owner = stage.object(Kind::MachinePool, POOL);
    stage.simulator().edit(&stage.set_id(), |set| set["sku"]["capacity"] = json!(3)).unwrap();
    settled_with(&stage, &pool, 3).await;
    assert_eq!(owner.get().await.at("spec.replicas"), 3);
    stage.simulator().delete(&format!("{}/virtualMachines/1", stage.set_id())).unwrap();
    assert_eq!(settled_with(&stage, &pool, 2).await, ["0", "2"]);
    scale(&stage, &pool, 7).await;
    owner.until("the autoscaler's count", |it| it.at("spec.replicas") == 2).await;
    assert_eq!(stage.writes(), [""; 0]);

    set_bootstrap_data(&stage, "a new token").await;
    eventually("the set to get the data", async || was_sent(&stage, "a new token")).await;
    assert!(stage.cloud.writes()[0].body["sku"].is_null(), "the capacity is the autoscaler's");
    pool.patch(json!({"spec": {"template": {"image": image("2.0.0")}}})).await;
    assert_eq!(settled_with(&stage, &pool, 2).await, ["0", "2"]);
    assert!(pool.get().await.message("ScaleSetModelUpdated").contains("autoscaler"));
    stage.delete_pool_and_find_nothing_left().await;
}

#[tokio::test]
async fn a_settled_pool_causes_no_write_and_reads_only_pages() {
    const PAGE: usize = 8;
    let stage = Stage::of(builder().simulator(|it| it.page_size = PAGE).sync_period(secs(2))).await;
    let pool = stage.ready_pool(1, json!({"identity": "SystemAssigned"})).await;
    let node_lists = || {
        let calls = stage.control_plane.audit().unwrap();
        calls.iter().filter(|it| it.user == stage.workload.user).count()
    };
    for replicas in [2, 20] {
        scale(&stage, &pool, replicas).await;
        settled_with(&stage, &pool, replicas).await;
        sleep(secs(2)).await;
        let (started, written, listed) =
            (Instant::now(), stage.kubernetes_writes().len(), node_lists());
        stage.simulator().clear_calls();
        let reads = |end: &str| {
            let calls = stage.simulator().calls();
            calls
                .iter()
                .filter(|it| it.path.ends_with(end) && it.path.contains("ScaleSets"))
                .count()
        };
        let pages = replicas.div_ceil(PAGE);
        eventually("three lists", async || reads("/virtualMachines") >= 3 * pages).await;
        let (all, lists) = (reads(""), node_lists() - listed);
        let periods = started.elapsed().as_secs() as usize / 2 + 2;
        println!(
            "{replicas} instances: {all} reads and {lists} lists of Nodes in {:?}",
            started.elapsed()
        );
        assert!(all <= periods * (1 + pages) && lists <= periods, "{all} and {lists} in {periods}");
        assert_eq!(stage.kubernetes_writes()[written..], []);
        assert_eq!(stage.writes(), [""; 0]);
    }
    let written = stage.kubernetes_writes().len();
    stage.operator.restart().await;
    stage.assert_no_write_for(4).await;
    assert_eq!(stage.kubernetes_writes()[written..], [], "after a restart");
}

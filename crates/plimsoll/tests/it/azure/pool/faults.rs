//! Instances that fail, sets that others touch, and workload clusters that cannot be seen.

use std::net::TcpListener;

use super::*;
use crate::program::{Running, plimsoll};

#[tokio::test]
async fn az_6_a_fourth_instance_that_fails_to_bootstrap_costs_none_of_the_three() {
    let stage = Stage::of(builder().sync_period(secs(1))).await;
    let pool =
        stage.ready_pool(3, json!({"template": {"disableVMBootstrapExtension": false}})).await;
    let failure = Effect::FailOperation {
        code: "VMExtensionProvisioningError",
        message: "kubeadm join failed",
    };
    stage.simulator().inject(Fault::new("PUT", SETS, failure).times(1));
    scale(&stage, &pool, 4).await;

    let reports = |it: &Version| it.is(DEGRADED, True) && it.is("BootstrapSucceeded", False);
    let member = stage.member("3").until("its failure", reports).await;
    assert!(member.is(READY, False) && member.message(DEGRADED).contains("kubeadm join failed"));
    let failed = pool.until("the failure", reports).await;
    assert!(failed.message(DEGRADED).contains("kubeadm join failed"), "{:#}", *failed);
    pool.stays(secs(4), "it serves, and reports", |it| it.is(READY, True) && reports(it)).await;
    assert_eq!(stage.set()["properties"]["provisioningState"], "Failed");
    assert_eq!(stage.writes(), ["PUT workers"]);
    pool.patch(json!({"spec": {"additionalTags": {"team": "a"}}})).await;
    eventually("the failed set to be tagged", async || stage.set()["tags"]["team"] == "a").await;
    assert_eq!(stage.writes(), ["PUT workers", "PATCH default"]);

    let mut status = plimsoll(&format!("status -n {} AzureMachinePool/{POOL}", stage.name));
    let tree =
        Running::start(status.env("KUBECONFIG", stage.control_plane.kubeconfig())).end().await;
    let line = |name| tree.out.lines().find(|it| it.contains(name)).map(|it| it.find(name));
    let (above, below) =
        (line("AzureMachinePool/workers"), line("AzureMachinePoolMachine/workers-3"));
    assert!(
        above.is_some() && above < below && tree.out.contains("kubeadm join failed"),
        "{tree:?}"
    );

    scale(&stage, &pool, 3).await;
    assert_eq!(settled_with(&stage, &pool, 3).await, ["0", "1", "2"]);
    assert!(
        pool.history().await.iter().skip_while(|it| !it.is_settled()).all(|it| it.is(READY, True))
    );
}

#[tokio::test]
async fn az_8_a_tag_that_a_policy_adds_stays_and_moves_nothing() {
    let stage = Stage::of(builder().sync_period(secs(1))).await;
    stage.simulator().add_policy_tag("costcentre", "42");
    let spec =
        json!({"additionalTags": {"team": "a"}, "strategy": {"rollingUpdate": {"maxSurge": 1}}});
    let pool = stage.ready_pool(2, spec).await;
    stage.assert_no_write_for(3).await;
    pool.patch(json!({"spec": {"additionalTags": {"team": null}}})).await;
    pool.ready().await;
    stage.simulator().clear_calls();
    stage.assert_no_write_for(3).await;
    assert_eq!(settled_with(&stage, &pool, 2).await, ["0", "1"]);
    let set = stage.set();
    assert!(
        set["tags"]["costcentre"] == "42"
            && set["tags"]["team"].is_null()
            && set["sku"]["capacity"] == 2
    );
}

#[tokio::test]
async fn a_want_of_capacity_is_tried_again_and_a_lost_set_is_made_again() {
    let stage = Stage::of(builder().sync_period(secs(1))).await;
    let pool = stage.ready_pool(1, json!({"identity": "SystemAssigned"})).await;
    let failure = Effect::FailOperation { code: "ZonalAllocationFailed", message: "no room" };
    stage.simulator().inject(Fault::new("PUT", SETS, failure).times(1));
    scale(&stage, &pool, 2).await;
    assert_eq!(settled_with(&stage, &pool, 2).await, ["0", "1"]);
    assert_eq!(stage.writes(), ["PUT workers"; 2]);
    assert!(pool.history().await.iter().any(|it| it.message(RETRYING).contains("no room")));

    let (old, roles) = (stage.set()["identity"].clone(), "Microsoft.Authorization/roleAssignments");
    stage.simulator().delete(&stage.set_id()).unwrap();
    eventually("a new set to have the role", async || {
        let set = stage.simulator().get(&stage.set_id()).filter(|it| it["identity"] != old);
        let holders: Vec<_> = stage
            .simulator()
            .list(roles)
            .iter()
            .map(|it| it["properties"]["principalId"].clone())
            .collect();
        set.is_some_and(|it| holders == [it["identity"]["principalId"].clone()])
    })
    .await;
    settled_with(&stage, &pool, 2).await;
    stage.delete_pool_and_find_nothing_left().await;
}

#[tokio::test]
async fn a_workload_cluster_that_cannot_be_seen_is_unknown_and_costs_no_instance() {
    let stage = Stage::of(builder().sync_period(secs(1)).failure_window(secs(2))).await;
    let strategy = json!({"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 1}});
    let pool = stage.ready_pool(2, json!({"strategy": strategy})).await;
    let edited = |pointer: &str, value: Value| {
        let mut kubeconfig = stage.workload.kubeconfig.clone();
        *kubeconfig.pointer_mut(pointer).unwrap() = value;
        kubeconfig
    };
    // It accepts connections, and never says a word.
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = json!(format!("https://{}", silent.local_addr().unwrap()));
    let exec =
        json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "true"}});
    let file = json!({"tokenFile": stage.cloud.files().join("token")});
    for (kubeconfig, phrase) in [
        (edited("/users/0/user", exec), "the kubeconfig in Secret"),
        (edited("/users/0/user/token", json!("expired")), "refuses its kubeconfig"),
        (edited("/users/0/user", file), "the kubeconfig in Secret"),
        (edited("/clusters/0/cluster/server", server), "cannot list the workload cluster's Nodes"),
    ] {
        stage.set_kubeconfig(&stage.name, &kubeconfig).await;
        let is_blind =
            |it: &Version| it.is(READY, Unknown) && it.message(DEGRADED).contains(phrase);
        pool.until(phrase, is_blind).await;
        assert!(stage.member("0").until(phrase, is_blind).await.is("NodeHealthy", Unknown));
    }
    pool.patch(json!({"spec": {"template": {"image": image("2.0.0")}}})).await;
    pool.until("the set has the model", |it| {
        it.message("ScaleSetModelUpdated").contains("earlier")
    })
    .await;
    holds_for(secs(4), "no Machine is deleted", async || {
        let machines = stage.list(Kind::Machine).await;
        machines.iter().all(|it| it.at("metadata.deletionTimestamp").is_null())
            && stage.writes().iter().all(|it| it == "PUT workers")
    })
    .await;
    // Its deletion needs no Node.
    stage.delete_pool_and_find_nothing_left().await;
}

//! A machine's health is what Azure says of its VM now.

use super::*;

#[tokio::test]
async fn os_9_p_4_a_stopped_failed_evicted_or_deleted_vm_is_reported_and_never_made_again() {
    let world = with_cluster(World::builder().sync_period(secs(1))).await;
    let (azure, id) = (world.simulator(), vm_id("node"));
    let machine =
        worker(&world, "node", json!({"spotVMOptions": {}, "identity": "SystemAssigned"})).await;
    machine.ready().await;
    azure.clear_calls();

    let harms: [(&str, &dyn Fn() -> anyhow::Result<()>); 2] = [
        ("is stopped", &|| azure.set_power(&id, "stopped")),
        ("may have been evicted", &|| azure.evict(&id)),
    ];
    for (phrase, harm) in harms {
        harm().unwrap();
        let broken = until_says(&machine, "VMRunning", phrase).await;
        assert!(
            broken.is(READY, False) && broken.is(DEGRADED, True) && broken.is("VMRunning", False)
        );
        assert_eq!(
            (broken.at("status.failureReason"), broken.at("status.conditions.0.severity")),
            (&Value::Null, &json!("Error"))
        );
        azure.edit(&id, |_| {}).unwrap();
        azure.set_power(&id, "running").unwrap();
        machine.ready().await;
    }

    azure.fail(&id, "AttachDiskWhileBeingDetached", "The disk is busy.").unwrap();
    let marked = until_says(&machine, DEGRADED, "The disk is busy").await;
    assert!(marked.is(READY, True) && marked.at("status.vmState") == "Failed");
    azure.set_power(&id, "stopped").unwrap();
    assert_eq!(machine.until_is(READY, False).await.reason(READY), "VMProvisionFailed");
    azure.edit(&id, |_| {}).unwrap();
    azure.set_power(&id, "running").unwrap();
    machine.ready().await;

    azure.delete(&id).unwrap();
    let lost =
        machine.until("it is lost", |it| it.at("status.failureReason") == "UpdateError").await;
    assert!(
        lost.is(READY, False)
            && lost.at("status.vmState") == "Deleted"
            && lost.at("status.ready") == true
    );
    machine.stays(secs(2), "it is lost", |it| it.reason(DEGRADED) == "VMDeleted").await;
    assert!(count(&world, "GET", "/virtualMachines/node") > 0 && world.cloud.writes().is_empty());
    world.delete_machine("node").await;
    world.cloud.assert_as_before().await;
}

#[tokio::test]
async fn az_7_p_10_a_blip_leaves_a_machine_ready_and_an_outage_makes_it_unknown() {
    let world = with_cluster(World::builder().sync_period(secs(1)).failure_window(secs(6))).await;
    let machine = worker(&world, "node", json!({})).await;
    machine.ready().await;
    let before = machine.history().await.len();

    world.simulator().inject(
        Fault::new(
            "GET",
            "*/demo/providers/Microsoft.Compute/virtualMachines",
            Effect::Status(503),
        )
        .times(1),
    );
    let was_retrying =
        async || machine.history().await[before..].iter().any(|it| it.is(RETRYING, True));
    eventually("the blip to show", was_retrying).await;
    machine.ready().await;
    assert!(machine.history().await[before..].iter().all(|it| it.is(READY, True)));

    let outage =
        world.simulator().inject(Fault::new("GET", "/subscriptions/*", Effect::Status(503)));
    assert!(machine.until_is(READY, Unknown).await.message(READY).contains("503"));
    outage.clear();
    machine.ready().await;
    assert!(machine.history().await[before..].iter().all(|it| !it.is(READY, False)));
}

#[tokio::test]
async fn p_15_an_unknown_size_is_named_before_anything_is_made_and_clears_by_itself() {
    let world = with_cluster(World::builder().sync_period(secs(1))).await;
    let machine = worker(&world, "node", json!({"vmSize": "Standard_E2s_v3"})).await;
    let refused =
        until_says(&machine, DEGRADED, r#"VM size "Standard_E2s_v3" is not offered"#).await;
    assert!(refused.at("status.failureReason").is_null() && world.cloud.writes().is_empty());
    // Azure ignores the case of a size.
    world.simulator().add_size("STANDARD_E2S_V3", 2, 8);
    machine.ready().await;

    world.simulator().remove_size("STANDARD_E2S_V3");
    world.object(Kind::Secret, "node-bootstrap").delete().await;
    world.operator.restart().await;
    world.delete_machine("node").await;
    world.cloud.assert_as_before().await;
}

#[tokio::test]
async fn a_failed_bootstrap_is_not_success_even_after_a_restart() {
    let world = with_cluster(World::builder().sync_period(secs(1))).await;
    let failure = Effect::FailOperation {
        code: "VMExtensionProvisioningError",
        message: "It exited with 1. [stdout] hunter2",
    };
    world.witness.add_secrets(["hunter2".into()]);
    world.simulator().inject(Fault::new("PUT", "*/extensions/*", failure));
    let machine = worker(&world, "node", json!({"disableVMBootstrapExtension": false})).await;
    until_says(&machine, "BootstrapSucceeded", "exited with 1").await;
    world.operator.restart().await;
    let is_failed = |it: &Version| {
        it.is("BootstrapSucceeded", False) && it.is(DEGRADED, True) && it.at("status.ready") != true
    };
    machine.stays(secs(3), "bootstrapping has failed", is_failed).await;
    assert_eq!(count(&world, "PUT", "Bootstrapping"), 1);
}

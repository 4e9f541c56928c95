//! Operations that fail, are throttled or are interrupted.

use std::time::Instant;

use plimsoll_lab::azure::ZONELESS_LOCATION;

use super::*;

const NO_ROOM: Effect =
    Effect::FailOperation { code: "ZonalAllocationFailed", message: "The zone is full." };

#[tokio::test]
async fn az_2_a_create_that_fails_for_lack_of_capacity_is_reported_and_leaves_nothing() {
    let world = with_cluster(World::builder().failure_window(secs(4))).await;
    world.simulator().inject(Fault::new("PUT", VMS, NO_ROOM));
    let changes =
        json!({"spotVMOptions": {}, "dataDisks": [{"nameSuffix": "data", "diskSizeGB": 8}]});
    let machine = worker(&world, "node", changes).await;
    until_says(&machine, READY, "The zone is full").await;
    let failed = machine
        .history()
        .await
        .into_iter()
        .find(|it| it.message(READY).contains("is full"))
        .unwrap();
    assert!(failed.is(READY, False) && failed.is(RETRYING, True) && operations(&failed).is_empty());
    // New tries do not keep the window from passing.
    let degraded = until_says(&machine, DEGRADED, "could not create VM node").await;
    assert!(degraded.at("spec.providerID").is_null());
    assert_eq!(degraded.reason("VMRunning"), "NoCapacity");
    world.delete_machine("node").await;
    world.cloud.assert_as_before().await;
}

#[tokio::test]
async fn p_9_a_refused_or_failed_create_is_tried_again() {
    let world = with_cluster(World::builder()).await;
    world.simulator().inject(Fault::new("PUT", VMS, Effect::Status(503)).times(1));
    world.simulator().inject(Fault::new("PUT", VMS, NO_ROOM).times(1));
    let machine = worker(&world, "node", json!({})).await;
    machine.ready().await;
    assert_eq!(count(&world, "PUT", "/virtualMachines/node"), 3);
    assert!(machine.history().await.iter().all(|it| !it.is(DEGRADED, True)));
}

#[tokio::test]
async fn an_availability_set_that_goes_just_before_its_vm_comes_is_a_passing_fault() {
    let world = World::start().await;
    world.cluster("demo", json!({"location": ZONELESS_LOCATION})).await.ready().await;
    let hold = Fault::new("PUT", "*/networkInterfaces/*", Effect::HoldOperation);
    let held = world.simulator().inject(hold);
    let machine = worker(&world, "node", json!({})).await;
    machine.until_is("AvailabilitySetReady", True).await;
    // As the last of the other machines does when it leaves.
    let set = resource_id("demo", "Microsoft.Compute/availabilitySets/demo_demo-md-0-as");
    world.simulator().delete(&set).unwrap();
    held.clear();
    let refused = until_says(&machine, READY, "cannot create VM node").await;
    assert!(refused.is(RETRYING, True) && refused.is(DEGRADED, False));

    // Spares the wait for the next read of the set.
    world.operator.restart().await;
    machine.ready().await;
    assert_eq!(count(&world, "PUT", "/demo_demo-md-0-as"), 2);
}

#[tokio::test]
async fn az_9_a_throttled_poll_is_obeyed_and_the_operation_resumed() {
    let world = with_cluster(World::builder()).await;
    let held = world.simulator().inject(Fault::new("PUT", VMS, Effect::HoldOperation));
    let machine = worker(&world, "node", json!({})).await;
    until_creating(&machine).await;
    let throttle = Effect::RetryAfter { status: 429, seconds: 30 };
    world.simulator().inject(Fault::new("GET", "*operation*", throttle).times(1)).reached().await;
    tokio::time::sleep(secs(5)).await;
    machine.patch(json!({"metadata": {"annotations": {"example.com/poke": "1"}}})).await;
    held.clear();
    machine.ready().await;

    let calls = world.simulator().calls();
    let throttled = calls.iter().position(|it| it.status == Some(429)).unwrap();
    let next = calls[throttled + 1..].iter().find(|it| it.is_poll()).unwrap();
    assert!(next.at - calls[throttled].at >= secs(30) && next.path == calls[throttled].path);
    assert_eq!(count(&world, "PUT", "/virtualMachines/node"), 1);
    assert!(
        machine.history().await.iter().all(|it| !it.is(DEGRADED, True) && !it.is(RETRYING, True))
    );
}

#[tokio::test]
async fn an_operation_outlives_a_restart_and_failed_polls() {
    let world = with_cluster(World::builder()).await;
    let held = world.simulator().inject(Fault::new("PUT", VMS, Effect::HoldOperation));
    let machine = worker(&world, "node", json!({})).await;
    let stored = operations(&until_creating(&machine).await).to_vec();
    world.operator.kill();
    let (restarted, failing) = (
        Instant::now(),
        world.simulator().inject(Fault::new("GET", "*operation*", Effect::Status(500))),
    );
    world.operator.start().await;
    assert_eq!(operations(&until_says(&machine, RETRYING, "cannot follow").await), stored);
    failing.clear();
    held.clear();
    machine.ready().await;
    assert!(
        world
            .simulator()
            .calls()
            .iter()
            .any(|it| it.is_poll() && it.at > restarted && it.status == Some(200))
    );
    assert_eq!(count(&world, "PUT", "/virtualMachines/node"), 1);
}

#[tokio::test]
async fn p_7_lost_replies_and_a_crash_leave_one_of_each_and_then_none() {
    let world = with_cluster(World::builder()).await;
    let azure = world.simulator();
    let kinds = [
        "publicIPAddresses",
        "inboundNatRules",
        "networkInterfaces",
        "roleAssignments",
        "extensions",
    ];
    let lose = |method, kind| {
        azure.inject(Fault::new(method, &format!("*/{kind}/*"), Effect::LoseReply).times(1))
    };
    let lost = kinds.map(|kind| lose("PUT", kind));
    let crash =
        azure.inject(Fault::new("PUT", "*/virtualMachines/node", Effect::WorkThenHang).times(1));
    let changes = json!({"allocatePublicIP": true, "identity": "SystemAssigned", "disableVMBootstrapExtension": false});
    let machine = world.machine("demo", "node", Role::ControlPlane, changes).await;
    crash.reached().await;
    world.operator.kill();
    world.operator.start().await;
    assert!(machine.ready().await.message("PublicIPsReady").contains("not attached"));
    assert!(lost.iter().all(|it| it.hits() == 1));
    assert_eq!(world.cloud.writes().len(), kinds.len() + 1);

    let lost = ["virtualMachines", "disks", "networkInterfaces", "roleAssignments"]
        .map(|kind| lose("DELETE", kind));
    world.delete_machine("node").await;
    assert!(lost.iter().all(|it| it.hits() == 1));
    world.cloud.assert_as_before().await;
}

#[tokio::test]
async fn a_deletion_waits_for_a_create_that_got_no_answer_and_names_what_blocks_it() {
    let world = with_cluster(World::builder()).await;
    let late = world
        .simulator()
        .inject(Fault::new("PUT", "*/networkInterfaces/*", Effect::WorkLate(secs(5))).times(1));
    world.simulator().inject(Fault::new("PUT", "*/networkInterfaces/*", Effect::Status(503)));
    let locked = Effect::Error {
        status: 400,
        code: "NicReservedForAnotherVm",
        message: "Reserved for 180 seconds.",
    };
    let locked = world.simulator().inject(Fault::new("DELETE", "*/networkInterfaces/*", locked));
    let machine = worker(&world, "node", json!({})).await;
    late.reached().await;
    world.object(Kind::Machine, "node").delete().await;
    until_says(&machine, DELETING, "cannot delete network interface node-nic").await;
    locked.clear();
    machine.gone().await;
    world.cloud.assert_as_before().await;
}

#[tokio::test]
async fn the_wait_for_a_create_that_got_no_answer_outlives_the_process() {
    let (world, delay) = (with_cluster(World::builder()).await, secs(15));
    let inject = |fault| world.simulator().inject(fault);
    let late = inject(Fault::new("PUT", "*/networkInterfaces/*", Effect::WorkLate(delay)).times(1));
    inject(Fault::new("PUT", "*/networkInterfaces/*", Effect::Status(503)));
    let machine = worker(&world, "node", json!({})).await;
    late.reached().await;
    let landed = tokio::time::sleep(delay);
    machine.until_is(RETRYING, True).await;
    world.operator.kill();
    world.operator.start().await;
    world.delete_machine("node").await;
    landed.await;
    world.cloud.assert_as_before().await;
}

#[tokio::test]
async fn a_vm_that_is_still_being_created_can_be_deleted() {
    let world = with_cluster(World::builder()).await;
    world.simulator().inject(Fault::new("PUT", VMS, Effect::HoldOperation));
    until_creating(&worker(&world, "node", json!({})).await).await;
    world.delete_machine("node").await;
    world.cloud.assert_as_before().await;
}

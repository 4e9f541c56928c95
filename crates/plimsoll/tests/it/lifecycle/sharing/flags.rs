//! CAPO's flags, variables and metrics.

use plimsoll_core::condition::DEGRADED;
use plimsoll_lab::openstack::Service::Network;
use plimsoll_lab::openstack::{Effect, Fault};
use serde_json::json;

use crate::harness::{Kind, Role, Version, secs};
use crate::lifecycle::builder;

#[tokio::test]
async fn capos_flags_are_taken_and_its_metrics_are_served() {
    let without_effect = [
        "--lb-provider=amphora",
        "--scope-cache-max-size=0",
        "--skip-crd-migration-phases=StorageVersionMigration,CleanupManagedFields",
        "--log-flush-frequency=5s",
        "--vmodule=a=2",
    ];
    let others = [
        "--feature-gates=PriorityQueue=true,AutoScaleFromZero=false",
        "--openstackcluster-concurrency=1",
        "--openstackmachine-concurrency=1",
        "--openstackmachinetemplate-concurrency=1",
    ];
    let flags = without_effect.iter().chain(&others);
    let world = flags.fold(builder(), |builder, flag| builder.flag(flag)).start().await;
    world
        .simulator()
        .inject(Fault::new(Network, "POST", "/v2.0/networks", Effect::Status(503)).times(1));
    let both = async {
        world.cluster("demo", json!({})).await;
        world.machine("demo", "demo-0", Role::Worker, json!({})).await
    };
    world.at_once(both).await.ready().await;
    world.delete_cluster("demo").await;

    let log = world.operator.log();
    for flag in without_effect.map(|flag| flag.split('=').next().unwrap()) {
        assert!(log.contains(&format!("{flag} has no effect")), "{flag}");
    }
    assert!(!log.contains("no such gate"));
    let count = async |name: &str, request: &str| {
        let label = format!("{{request=\"{request}\"}}");
        world.operator.metric(&format!("capo_openstack_api_{name}"), |it| it.contains(&label)).await
    };
    assert_eq!(count("requests_total", "network_create").await, 2);
    assert_eq!(count("request_errors_total", "network_create").await, 1);
    assert_eq!(count("request_duration_seconds_count", "server_create").await, 1);
    assert_eq!(world.operator.metric("capo_openstack_api_request_errors_total", |_| true).await, 1);
}

#[tokio::test]
async fn capos_timeout_variable_bounds_the_wait_for_a_volume() {
    let slow = builder().simulator(|options| options.settle_time = secs(3));
    let world = slow.without_operator().await;
    world.operator.start_with(&[("CLUSTER_API_OPENSTACK_INSTANCE_CREATE_TIMEOUT", "0")]).await;
    world.cluster("demo", json!({})).await;
    let with_volume = json!({"rootVolume": {"sizeGiB": 20}});
    let machine = world.machine("demo", "demo-0", Role::Worker, with_volume).await;
    machine.ready().await;
    let is_overdue = |it: &Version| {
        it.reason(DEGRADED) == "WaitOverdue" && it.message(DEGRADED).contains("volume demo-0-root")
    };
    assert!(world.object(Kind::OpenStackServer, "demo-0").history().await.iter().any(is_overdue));
}

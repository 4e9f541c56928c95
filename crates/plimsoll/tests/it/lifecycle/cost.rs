//! What the operator asks of the cloud and of Kubernetes.

use std::time::Duration;

use serde_json::json;
use tokio::time::sleep;

use crate::harness::{Builder, Role, World, eventually, secs};

const MOST_CALLS: u64 = 35;
const SYNC_PERIOD: Duration = secs(2);

pub(super) async fn a_plain_cluster_takes_few_calls(builder: Builder) {
    let world = builder.start().await;
    let subnets = json!([{"cidr": "10.6.0.0/24", "dnsNameservers": ["192.0.2.53"]}]);
    let spec = json!({"managedSubnets": subnets, "tags": ["team-a"]});
    world.cluster("demo", spec).await.ready().await;
    // The passes that its own writes set off count too.
    sleep(secs(5)).await;

    let (calls, writes) = (world.operator.cloud_calls().await, world.operator.cloud_writes().await);
    println!("{calls} cloud calls to create it, of which {writes} write");
    assert!((1..=MOST_CALLS).contains(&calls), "{calls} calls");
    if !world.cloud.is_real() {
        let mut received = world.simulator().calls();
        received.retain(|call| !call.user_agent.ends_with("(plan)"));
        assert_eq!(calls, received.len() as u64, "the metric is off");
        assert_eq!(writes, world.cloud.writes().len() as u64, "the metric is off");
    }
    world.delete_cluster("demo").await;
    println!("{} to delete it", world.operator.cloud_calls().await - calls);
    world.cloud.assert_as_before().await;
}

pub(super) async fn a_settled_cluster_causes_no_write(builder: Builder) {
    let world = builder.sync_period(SYNC_PERIOD).start().await;
    let bastion = json!({"spec": world.machine_spec(json!({}))});
    let balanced =
        json!({"apiServer": {"managedLoadBalancer": {}}, "bastion": bastion, "tags": ["b", "a"]});
    let everything = async {
        world.cluster("balanced", balanced).await;
        world.cluster("plain", json!({})).await;
        world.machine("balanced", "balanced-cp", Role::ControlPlane, json!({})).await;
        world
            .machine("balanced", "worker", Role::Worker, json!({"rootVolume": {"sizeGiB": 20}}))
            .await;
        world.machine("plain", "plain-cp", Role::ControlPlane, json!({})).await;
    };
    world.at_once(everything).await;
    world.all_ready().await;
    // Nova and Octavia report some facts, such as a floating IP, only a little later.
    resyncs(&world, 2).await;

    let (in_kubernetes, in_cloud) =
        (world.kubernetes_writes().len(), world.operator.cloud_writes().await);
    assert!(in_kubernetes > 0 && in_cloud > 0, "writes are not being counted");
    resyncs(&world, 3).await;
    assert_eq!(world.operator.cloud_writes().await, in_cloud);
    assert_eq!(world.kubernetes_writes()[in_kubernetes..], []);

    world.operator.restart().await;
    resyncs(&world, 3).await;
    assert_eq!(world.operator.cloud_writes().await, 0, "after a restart");
    assert_eq!(world.kubernetes_writes()[in_kubernetes..], [], "after a restart");

    tokio::join!(world.delete_cluster("balanced"), world.delete_cluster("plain"));
    world.cloud.assert_as_before().await;
}

/// Waits out `count` sync periods, and in each for new reads of Neutron, Nova and Octavia.
async fn resyncs(world: &World, count: usize) {
    let reads = async |service: &str| {
        let filter = |line: &str| line.contains(service) && line.contains("GET");
        world.operator.metric("plimsoll_openstack_requests_total", filter).await
    };
    for _ in 0..count {
        let mut before = Vec::new();
        for service in ["neutron", "nova", "octavia"] {
            before.push((service, reads(service).await));
        }
        sleep(SYNC_PERIOD).await;
        for (service, before) in before {
            eventually(&format!("a read of {service}"), async || reads(service).await > before)
                .await;
        }
    }
}

//! Two instances that share a fleet between them.

use std::collections::HashSet;

use k8s_openapi::api::coordination::v1::Lease;
use kube::Api;
use serde_json::json;

use crate::harness::{Operator, Role, World, holds_for, secs};

#[tokio::test]
async fn two_instances_split_a_fleet_by_namespace() {
    split_by("--namespace").await;
}

#[tokio::test]
async fn two_instances_split_a_fleet_by_watch_filter() {
    split_by("--watch-filter").await;
}

/// Each half of the fleet has a namespace, and that namespace's name as its filter.
async fn split_by(flag: &str) {
    let world = World::builder().two_namespaces().without_operator().await;
    let rights = world.control_plane.service_account_kubeconfig("capo-system", "capo-manager");
    let rights = rights.await.unwrap();
    let (mut instances, mut machines) = (Vec::new(), Vec::new());
    for half in [&*world, world.other()] {
        let label = json!({"metadata": {"labels": {"cluster.x-k8s.io/watch-filter": half.name}}});
        half.cluster("demo", json!({})).await.patch(label.clone()).await;
        let machine = half.machine("demo", "demo-0", Role::Worker, json!({})).await;
        machine.patch(label).await;
        machines.push(machine);
        let flags = vec![
            format!("{flag}={}", half.name),
            format!("--kubeconfig={}", rights.display()),
            "--leader-elect".into(),
            // A busy machine must not cost either its Lease.
            "--leader-elect-lease-duration=3m".into(),
            "--leader-elect-renew-deadline=2m".into(),
        ];
        instances.push(Operator::of("openstack", flags));
    }

    instances[0].start().await;
    machines[0].ready().await;
    let is_untouched = async || machines[1].get().await["status"].is_null();
    holds_for(secs(1), "the other half is left alone", is_untouched).await;
    instances[1].start().await;
    machines[1].ready().await;

    let leases = Api::<Lease>::namespaced(world.client.clone(), "capo-system");
    let mut leases = leases.list(&Default::default()).await.unwrap().items;
    // Other tests keep Leases there too.
    let logs = instances[0].log() + &instances[1].log();
    leases.retain(|it| logs.contains(&format!("{}\"", it.metadata.name.as_ref().unwrap())));
    let holders = leases.iter().map(|it| it.spec.clone().unwrap().holder_identity.unwrap());
    assert_eq!(holders.collect::<HashSet<_>>().len(), 2);
    let writes = [instances[0].cloud_writes().await, instances[1].cloud_writes().await];
    assert_eq!(writes, [world.cloud.writes().len() as u64 / 2; 2]);
}

//! Two clusters' whole lives, as planned: in a real subscription, in that of `plimsoll sim azure`,
//! and on a simulator whose log shows each write.

use std::fs;

use plimsoll_lab::ScratchDir;
use serde_json::{Value, json};

use super::harness::{Role, Target, World, holds_for, secs};
use crate::program::{Running, fails, plimsoll};

async fn live_and_leave_nothing(target: Target) {
    let world = World::builder().on(target).sync_period(secs(5)).without_operator().await;
    // Group names are shared with whatever else is in the subscription.
    let [managed, guest, host] =
        ["managed", "guest", "host"].map(|it| format!("{}-{it}", world.name));
    let cloud = &world.cloud;
    let at_first = cloud.inventory().await;
    cloud.bring_group(&host).await;
    let network = cloud.bring_network(&host, "shared", &["control-plane", "node"]).await;
    let subnets = ["control-plane", "node"].map(|role| json!({"name": role, "role": role}));
    let brought = json!({"vnet": {"name": "shared", "resourceGroup": host}, "subnets": subnets});

    for (name, spec) in [(&managed, json!({})), (&guest, json!({"networkSpec": brought}))] {
        world.cluster(name, spec).await;
        world.machine(name, &format!("{name}-cp"), Role::ControlPlane, json!({})).await;
        world.machine(name, &format!("{name}-0"), Role::Worker, json!({})).await;
    }
    let build = async {
        world.operator.start().await;
        world.all_ready().await;
    };
    world.as_planned(&world.plan(&[]).await, build).await;
    for name in [&managed, &guest] {
        let machine = cloud.get(name, &format!("Microsoft.Compute/virtualMachines/{name}-0")).await;
        assert_eq!(machine["properties"]["provisioningState"], "Succeeded");
    }
    let writes = world.operator.cloud_writes().await;
    holds_for(secs(6), "no further write", async || world.operator.cloud_writes().await == writes)
        .await;

    let worker = format!("{managed}-0");
    let plan = world.plan(&["--delete", &format!("machine/{worker}")]).await;
    world.as_planned(&plan, world.delete_machine(&worker)).await;
    assert!(!cloud.added().await.iter().any(|id| id.contains(&format!("/{managed}-0"))));
    let both = futures::future::join(world.delete_cluster(&managed), world.delete_cluster(&guest));
    world.as_planned(&world.plan(&["--delete"]).await, both).await;
    cloud.assert_as_before().await;
    let after = cloud.get(&host, "Microsoft.Network/virtualNetworks/shared").await;
    assert_eq!(after["tags"], network["tags"]);
    cloud.probe.delete(&cloud.group_id(&host)).await.unwrap();
    assert_eq!(cloud.inventory().await, at_first);
}

#[tokio::test]
async fn on_the_simulator() {
    live_and_leave_nothing(Target::default()).await;
}

#[tokio::test]
async fn on_real_azure() {
    if let Some(target) = Target::real() {
        live_and_leave_nothing(target).await;
    }
}

#[tokio::test]
async fn on_the_simulator_as_a_command() {
    let dir = ScratchDir::new().unwrap();
    let sim = Running::start(plimsoll("sim azure --dir").arg(dir.path()));
    sim.until("out", "azure.json").await;
    live_and_leave_nothing(Target::Real(dir.path().join("azure.json"))).await;
}

#[tokio::test]
async fn the_simulator_replaces_only_its_own_files() {
    let dir = ScratchDir::new().unwrap();
    let mut command = plimsoll("sim azure --listen=127.0.0.1:0 --dir");
    command.arg(dir.path());
    let read = |name| fs::read_to_string(dir.path().join(name)).unwrap();
    for _start in 0..2 {
        let mut sim = Running::start(&mut command);
        sim.until("out", "azure.json").await;
        sim.child.terminate().unwrap();
        assert!(sim.end().await.status.success());
    }
    let login: Value = serde_json::from_str(&read("azure.json")).unwrap();
    let mut keys: Vec<_> = login.as_object().unwrap().keys().map(String::as_str).collect();
    keys.sort_unstable();
    let due = "authorityHost clientID clientSecret endpoint location subscriptionID tenantID";
    assert_eq!(keys.join(" "), due);

    let (authority, real) = (read("ca.pem"), r#"{"tenantID": "somebody's"}"#);
    fs::write(dir.path().join("azure.json"), real).unwrap();
    fails(&mut command, "azure.json: it is not ours to replace").await;
    assert_eq!([read("ca.pem"), read("azure.json")], [authority, real.into()]);
}

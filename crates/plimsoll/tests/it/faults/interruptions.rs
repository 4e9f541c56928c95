//! However a create is cut short, each resource exists once, and none is left after deletion.

use std::collections::BTreeMap;

use plimsoll_lab::openstack::Service::{self, Compute, LoadBalancer, Network, Volume};
use plimsoll_lab::openstack::{Effect, Injected, Item};
use serde_json::json;

use super::support::*;
use crate::harness::{Version, World, eventually, merged, secs};

const TAG: &str = "team-a";

/// Each collection that is created in, and whether its resources bear the cluster's tags.
const COLLECTIONS: [(Service, &str, bool); 14] = [
    (Network, "/v2.0/networks", true),
    (Network, "/v2.0/subnets", true),
    (Network, "/v2.0/routers", true),
    (Network, "/v2.0/floatingips", true),
    (Network, "/v2.0/security-groups", true),
    (Network, "/v2.0/security-group-rules", false),
    (Network, "/v2.0/ports", true),
    (Volume, "/volumes", false),
    (Compute, "/servers", true),
    (LoadBalancer, "/v2.0/lbaas/loadbalancers", true),
    (LoadBalancer, "/v2.0/lbaas/listeners", true),
    (LoadBalancer, "/v2.0/lbaas/pools", true),
    (LoadBalancer, "/v2.0/lbaas/healthmonitors", false),
    (LoadBalancer, "/v2.0/lbaas/pools/*/members", false),
];

/// Hits the first create of each kind, and applies a cluster that needs them all.
async fn build_under(world: &World, effect: Effect) -> (Demo, Vec<Injected>) {
    let creates = COLLECTIONS.map(|(service, path, _)| (service, "POST", path));
    let calls = creates.into_iter().chain([(Network, "PUT", "*/add_router_interface")]);
    let faults = calls.map(|call| once(world, call, effect)).collect();
    let spec = merged(with_balancer(), json!({"tags": [TAG]}));
    (Demo::apply(world, spec, with_root_volume()).await, faults)
}

/// Runs `step` whenever one more of the faults has been met, until all have.
async fn after_each(faults: &[Injected], step: impl AsyncFn()) {
    let mut ahead = faults.to_vec();
    while !ahead.is_empty() {
        eventually("the next create", async || ahead.iter().any(|fault| fault.hits() > 0)).await;
        ahead.retain(|fault| fault.hits() == 0);
        step().await;
    }
}

/// So many failures in a row would take the backoff to its longest.
async fn skip_backoff(demo: &Demo) {
    for object in demo.all() {
        if object.find().await.is_some() {
            nudge(object).await;
        }
    }
}

pub(super) async fn has_one_of_each(world: &World) -> bool {
    let mut counts = BTreeMap::new();
    for item in world.cloud.added().await {
        // The cloud makes ports of its own, for the router and the load balancer.
        if item.kind != "security-group-rule" && (item.kind != "port" || item.name == "demo-0-0") {
            *counts.entry(item.kind).or_insert(0) += 1;
        }
    }
    counts.remove("security-group") == Some(2)
        && counts.len() == 12
        && counts.values().all(|count| *count == 1)
}

async fn assert_whole_and_then_gone(world: &World, faults: &[Injected]) {
    world.all_ready().await;
    assert!(faults.iter().all(|fault| fault.hits() == 1), "a create was never sent");
    assert!(has_one_of_each(world).await);
    for (service, path, _) in COLLECTIONS.into_iter().filter(|(.., tagged)| *tagged) {
        let path = if service == Compute { "/servers/detail" } else { path };
        let tagged = world.cloud.list(service, &format!("{path}?tags={TAG}")).await;
        assert_eq!(tagged.len(), if path.ends_with("groups") { 2 } else { 1 }, "{path}");
    }
    delete_demo(world).await;
}

#[tokio::test]
async fn p_7_a_kill_after_each_kind_of_create_leaves_one_of_each() {
    let world = World::start().await;
    let (_, faults) = build_under(&world, Effect::WorkThenHang).await;
    after_each(&faults, async || {
        world.operator.kill();
        world.operator.start().await;
    })
    .await;
    assert_whole_and_then_gone(&world, &faults).await;
}

#[tokio::test]
async fn p_7_a_kill_after_a_create_leaks_nothing_if_deletion_comes_next() {
    let world = World::start().await;
    for (service, path) in
        [(Network, "/v2.0/floatingips"), (Volume, "/volumes"), (Compute, "/servers")]
    {
        let fault = once(&world, (service, "POST", path), Effect::WorkThenHang);
        let demo = Demo::apply(&world, json!({}), with_root_volume()).await;
        until_hit(&fault, 1).await;
        world.operator.kill();
        demo.machine.delete().await;
        demo.cluster.delete().await;
        world.operator.start().await;
        demo.cluster.gone().await;
        delete_demo(&world).await;
    }
}

#[tokio::test]
async fn p_7_a_lost_reply_to_each_kind_of_create_leaves_one_of_each() {
    let world = World::start().await;
    let (demo, faults) = build_under(&world, Effect::LoseReply).await;
    after_each(&faults, async || skip_backoff(&demo).await).await;
    assert_whole_and_then_gone(&world, &faults).await;
}

#[tokio::test]
async fn p_7_the_duplicate_from_a_create_that_lands_late_is_removed() {
    let world = watchful_world().await;
    let (demo, faults) = build_under(&world, Effect::Status(504)).await;
    after_each(&faults, async || skip_backoff(&demo).await).await;
    world.all_ready().await;
    let built = world.cloud.added().await;

    // The cloud gets round to the requests that timed out, and refuses those that now conflict.
    let mut landed = Vec::new();
    for call in world.cloud.writes().into_iter().filter(|call| call.status == Some(504)) {
        let answer = world.cloud.probe.post(call.service, &call.path, call.body).await.unwrap();
        landed.extend(answer.ok().is_ok().then_some(call.path));
    }
    assert!(landed.len() >= 7, "too few duplicates were made: {landed:?}");
    eventually("the duplicates to go", async || world.cloud.added().await == built).await;
    assert_whole_and_then_gone(&world, &faults).await;
}

#[tokio::test]

async fn p_7_a_create_that_lands_after_deletion_is_not_leaked() {
    let (world, delay) = (World::start().await, secs(30));
    let fault = once(&world, (Network, "POST", "/v2.0/floatingips"), Effect::WorkLate(delay));
    world.cluster("demo", json!({})).await;
    until_hit(&fault, 1).await;
    world.delete_cluster("demo").await;
    let allocations = calls(&world, "POST", "/v2.0/floatingips");
    let releases = world
        .cloud
        .writes()
        .into_iter()
        .filter(|it| it.method == "DELETE" && it.path.contains("floatingips"));
    assert_eq!(releases.count(), allocations.len(), "the late address is released too");
    world.cloud.assert_as_before().await;
}

#[tokio::test]
async fn p_7_the_wait_for_a_create_that_got_no_answer_outlives_the_process() {
    let (world, delay) = (World::builder().sync_period(secs(20)).start().await, secs(15));
    let fault = once(&world, (Network, "POST", "/v2.0/floatingips"), Effect::WorkLate(delay));
    let cluster = world.cluster("demo", json!({})).await;
    until_hit(&fault, 1).await;
    let landed = tokio::time::sleep(delay);
    cluster.ready().await;
    world.operator.kill();
    world.operator.start().await;
    world.delete_cluster("demo").await;
    landed.await;
    world.cloud.assert_as_before().await;
}

#[tokio::test]
async fn rt_1_a_cache_that_lags_brings_no_second_server_and_no_older_status() {
    let world = World::builder().watch_proxy().sync_period(secs(1)).start().await;
    let not_yet = unavailable(&world, Compute, "POST", "/servers");
    let demo = Demo::apply(&world, json!({}), json!({})).await;
    until_hit(&not_yet, 1).await;
    world.delay_watches(secs(5));
    not_yet.clear();

    let id = demo.server.ready().await.at("status.instanceID").clone();
    demo.server.stays(secs(6), "it is ready", Version::is_settled).await;
    assert_eq!(only(&world, "server").await.id, id);
    assert_eq!(calls(&world, "POST", "/servers").len(), not_yet.hits() + 1);
    for object in [&demo.server, &demo.machine] {
        let mut ids: Vec<_> =
            object.history().await.iter().map(|it| it.at("status.instanceID").clone()).collect();
        ids.dedup();
        assert_eq!(ids, [json!(null), id.clone()]);
    }
}

#[tokio::test]
async fn a_reply_that_lags_its_event_brings_no_status_that_contradicts_itself() {
    let world = World::builder().watch_proxy().start().await;
    world.delay_replies(secs(1) / 2);
    let demo = Demo::ready(&world, json!({})).await;
    for version in demo.machine.history().await {
        let said = version.message("InstanceReady");
        match version.at("status.instanceState").as_str() {
            Some("ACTIVE") => assert_eq!(said, "", "{version:?}"),
            Some(state) => assert!(said.ends_with(state), "{version:?}"),
            None => {}
        }
    }
    assert_eq!(demo.machine.get().await.reason("InstanceReady"), "Ready");
}

/// Hits the first create of each kind that only some clusters have.
async fn build_extras_under(world: &World, effect: Effect) -> (Demo, Vec<Injected>) {
    let creates = [
        (Compute, "/os-server-groups"),
        (Network, "/v2.0/trunks"),
        (Volume, "/volumes"),
        // The virtual IP's, as no machine is made before the cluster is ready.
        (Network, "/v2.0/ports"),
    ];
    let calls = creates.map(|(service, path)| (service, "POST", path));
    let calls = calls.into_iter().chain([(Network, "PUT", "/v2.0/ports/*")]);
    let faults = calls.map(|call| once(world, call, effect)).collect();
    let cluster = json!({
        "apiServer": {"managedVirtualIP": {}},
        "managedServerGroups": {"controlPlane": {"policy": "anti-affinity"}},
    });
    let disks = json!([{"name": "etcd", "sizeGiB": 1, "storage": {"type": "Volume"}}]);
    let machine = json!({"trunk": true, "additionalBlockDevices": disks});
    (Demo::apply(world, cluster, machine).await, faults)
}

async fn has_one_of_each_extra(world: &World) -> bool {
    let all = world.cloud.added().await;
    let is_extra = |it: &&Item| {
        ["server-group", "trunk", "volume"].contains(&it.kind) || it.name.ends_with("-vip")
    };
    let kinds: Vec<_> = all.iter().filter(is_extra).map(|it| it.kind).collect();
    kinds == ["port", "server-group", "trunk", "volume"]
}

#[tokio::test]
async fn p_7_a_kill_after_each_write_for_the_extras_leaks_nothing_nor_a_subport() {
    let world = World::start().await;
    let restart = async || {
        world.operator.kill();
        world.operator.start().await;
    };
    let (demo, faults) = build_extras_under(&world, Effect::WorkThenHang).await;
    after_each(&faults, restart).await;
    world.all_ready().await;
    assert!(has_one_of_each_extra(&world).await);

    let port = json!({"port": {"network_id": demo.cluster.get().await.at("status.network.id")}});
    let subport = world.cloud.create(Network, "/v2.0/ports", port).await;
    let path = format!("/v2.0/trunks/{}/add_subports", only(&world, "trunk").await.id);
    world.cloud.update(Network, &path, json!({"sub_ports": [{"port_id": subport["id"]}]})).await;
    let steps =
        [("PUT", "/v2.0/ports/*"), ("PUT", "*/remove_subports"), ("DELETE", "/v2.0/trunks/*")];
    let faults =
        steps.map(|(method, path)| once(&world, (Network, method, path), Effect::WorkThenHang));
    tokio::join!(delete_demo(&world), after_each(&faults, restart));
}

#[tokio::test]
async fn p_7_late_duplicates_of_the_extras_are_removed() {
    let world = watchful_world().await;
    let (demo, faults) = build_extras_under(&world, Effect::Status(504)).await;
    after_each(&faults, async || skip_backoff(&demo).await).await;
    world.all_ready().await;

    for call in world.cloud.writes() {
        if call.status == Some(504) && call.method == "POST" {
            // At the operator's microversion, whose server groups differ from the latest's.
            let probe = world.simulator().probe().unwrap();
            let probe = probe.with_header("x-openstack-nova-api-version", "2.60").unwrap();
            let answer = probe.post(call.service, &call.path, call.body).await.unwrap();
            assert_eq!(answer.status == 409, call.path.ends_with("trunks"), "{answer:?}");
        }
    }
    eventually("the duplicates to go", async || has_one_of_each_extra(&world).await).await;
    delete_demo(&world).await;
}

//! Pools when things go wrong, are paused, or were CAPO's.

use plimsoll_core::Truth::True;
use plimsoll_core::condition::{DEGRADED, PAUSED};
use plimsoll_lab::openstack::Service::Network;
use plimsoll_lab::openstack::{Effect, Fault};
use serde_json::json;

use super::pools::{POOL_READY, address_of, claim, pool, release};
use super::{install_ipam, with_ipam};
use crate::harness::{BY_PREDECESSOR, Kind, eventually, holds_for, secs};
use crate::lifecycle::builder;
use crate::lifecycle::fixtures::{id, text};
use crate::program::{plimsoll, succeeds};

fn on_allocation(effect: Effect) -> Fault {
    Fault::new(Network, "POST", "/v2.0/floatingips", effect).times(1)
}

#[tokio::test]
async fn a_crash_or_a_late_allocation_leaves_one_address_per_claim() {
    let world = with_ipam(builder().sync_period(secs(1))).await;
    let pool = pool(&world, json!({})).await;
    let hang = world.simulator().inject(on_allocation(Effect::WorkThenHang));
    claim(&world, "a", json!({})).await;
    hang.reached().await;
    world.operator.kill();
    world.operator.start().await;
    let first = address_of(&world, "a").await;
    assert_eq!(world.cloud.added_ids("floating-ip").await.len(), 1);

    world.simulator().inject(on_allocation(Effect::WorkLate(secs(4))));
    claim(&world, "b", json!({})).await;
    assert_ne!(address_of(&world, "b").await, first);
    let removed_one = async || world.cloud.writes().iter().any(|call| call.method == "DELETE");
    eventually("the late one to be removed", removed_one).await;
    assert_eq!(world.cloud.added_ids("floating-ip").await.len(), 2);

    let lost = world.cloud.floating_ip(&first).await;
    world.cloud.remove("floatingips", &lost).await;
    let degraded = pool.until_is(DEGRADED, True).await;
    assert_eq!(degraded.at("status.failedIPs"), &json!([first]));
    release(&world, "a").await;
    release(&world, "b").await;
    pool.ready().await;
    world.cloud.assert_as_before().await;
}

#[tokio::test]
async fn a_pause_and_a_watch_filter_are_obeyed() {
    let world = with_ipam(builder().two_namespaces()).await;
    let pool = pool(&world, json!({})).await;
    let reference = json!({"kind": "Elsewhere", "name": "demo"});
    let cluster = json!({"spec": {"paused": true, "infrastructureRef": reference}});
    let cluster = world.apply(Kind::Cluster, "demo", cluster).await;
    claim(&world, "a", json!({"spec": {"clusterName": "demo"}})).await;
    claim(&world, "b", json!({"spec": {"clusterName": "absent"}})).await;
    let names_both = |note: String| note.contains("a (paused)") && note.contains("b (its Cluster");
    pool.until("skipping both", |it| names_both(it.message(POOL_READY))).await;
    assert_eq!(world.cloud.writes().len(), 0);
    cluster.patch(json!({"spec": {"paused": false}})).await;
    let held = json!([address_of(&world, "a").await]);
    pool.until("listing it", |it| it.at("status.claimedIPs") == &held).await;

    // What `clusterctl move` does at the source must not cost the address.
    cluster.patch(json!({"spec": {"paused": true}})).await;
    let address = world.object(Kind::IPAddress, "a");
    let for_move = json!({"clusterctl.cluster.x-k8s.io/delete-for-move": ""});
    address.patch(json!({"metadata": {"annotations": for_move}})).await;
    address.delete().await;
    world.object(Kind::IPAddressClaim, "a").delete().await;
    pool.stays(secs(1), "holding it", |it| it.at("status.claimedIPs") == &held).await;
    assert_eq!(world.cloud.added_ids("floating-ip").await.len(), 1);

    pool.patch(json!({"metadata": {"annotations": {"cluster.x-k8s.io/paused": ""}}})).await;
    pool.until_is(PAUSED, True).await;
    let unserved = claim(&world, "c", json!({})).await;
    let is_waiting = async || unserved.get().await.at("status").is_null();
    holds_for(secs(1), "a paused pool serves nothing", is_waiting).await;
    let disowned =
        json!({"annotations": null, "labels": {"cluster.x-k8s.io/watch-filter": "other"}});
    pool.patch(json!({"metadata": disowned})).await;
    holds_for(secs(1), "another instance's pool serves nothing", is_waiting).await;
}

#[tokio::test]
async fn capos_addresses_are_adopted_without_a_write_and_no_others() {
    let world = with_ipam(builder()).await;
    let network = world.cloud.external_network().await;
    let allocate = async |pool: &str| {
        let description =
            format!("Created by cluster-api-provider-openstack OpenStackFloatingIPPool {pool}");
        let fields = json!({"floating_network_id": id(&network), "description": description});
        world.cloud.make("floatingip", fields).await
    };
    let (stray, foreign) = (allocate("inherited").await, allocate("another").await);
    let body = json!({
        "metadata": {"finalizers": ["openstackfloatingippool.infrastructure.cluster.x-k8s.io"]},
        "spec": {"identityRef": world.identity(), "reclaimPolicy": "Retain"},
    });
    let pool = world.apply(Kind::OpenStackFloatingIPPool, "inherited", body).await;
    claim(&world, "a", json!({"spec": {"poolRef": {"name": "inherited"}}})).await;
    assert_eq!(address_of(&world, "a").await, text(&stray["floating_ip_address"]));
    pool.ready().await;
    assert_eq!(world.cloud.writes().len(), 0);

    release(&world, "a").await;
    pool.delete().await;
    pool.gone().await;
    assert_eq!(world.cloud.added_ids("floating-ip").await, [id(&foreign)]);
}

/// On the second control plane, where no other test installs it.
#[tokio::test]
async fn ipam_is_missed_only_by_its_users_and_noticed_when_it_comes() {
    let builder = builder().stored_as_v1beta1().following(Kind::OpenStackFloatingIPPool);
    let world = builder.start().await;
    let pool = pool(&world, json!({})).await;
    let missing = pool.until_is(DEGRADED, True).await.message(DEGRADED);
    assert!(
        missing.contains("ipaddressclaims.ipam.cluster.x-k8s.io is not installed"),
        "{missing}"
    );
    install_ipam(&world).await;
    pool.ready().await;
}

/// CAPO leaves it to the garbage collector to delete an IPAddress, which a second owner prevents.
#[tokio::test]
async fn release_leaves_an_address_to_its_claim_alone() {
    let world = with_ipam(builder()).await;
    pool(&world, json!({"reclaimPolicy": "Retain"})).await;
    claim(&world, "a", json!({})).await;
    address_of(&world, "a").await;
    world.operator.stop().await;
    let pool = world.object(Kind::OpenStackFloatingIPPool, "pool");
    pool.patch(json!({"metadata": {"labels": {BY_PREDECESSOR: ""}}})).await;

    let mut release =
        plimsoll(&format!("release --controllers=openstack --force --namespace={}", world.name));
    succeeds(release.arg("--kubeconfig").arg(world.control_plane.kubeconfig())).await;
    let address = world.object(Kind::IPAddress, "a").get().await;
    assert_eq!(address.at("metadata.ownerReferences.0.kind"), "IPAddressClaim");
    assert!(address.at("metadata.ownerReferences.1").is_null());
}

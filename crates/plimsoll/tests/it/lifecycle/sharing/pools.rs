//! OpenStackFloatingIPPool, with machines and with other consumers.

use kube::api::Patch;
use plimsoll_core::Truth::{False, True};
use plimsoll_core::condition::{DEGRADED, DELETING, READY};
use serde_json::{Value, json};

use super::with_ipam;
use crate::harness::{Builder, CREDENTIALS, Kind, Object, Role, Version, World, merged};
use crate::lifecycle::builder;
use crate::lifecycle::fixtures::{addresses, set, text};

const GROUP: &str = "infrastructure.cluster.x-k8s.io";
pub(super) const POOL_READY: &str = "OpenstackFloatingIPPoolReadyCondition";

pub(crate) async fn pool(world: &World, changes: Value) -> Object {
    let network = json!({"filter": {"name": world.cloud.names.external_network}});
    let usual = json!({
        "identityRef": world.identity(), "floatingIPNetwork": network, "reclaimPolicy": "Delete",
    });
    world
        .apply(Kind::OpenStackFloatingIPPool, "pool", json!({"spec": merged(usual, changes)}))
        .await
}

/// A claim on the pool, as any consumer would make it.
pub(crate) async fn claim(world: &World, name: &str, changes: Value) -> Object {
    let pool = json!({"apiGroup": GROUP, "kind": "OpenStackFloatingIPPool", "name": "pool"});
    let body = merged(json!({"spec": {"poolRef": pool}}), changes);
    world.apply(Kind::IPAddressClaim, name, body).await
}

pub(super) async fn address_of(world: &World, claim: &str) -> String {
    let is_served = |it: &Version| it.at("status.addressRef.name") == claim;
    world.object(Kind::IPAddressClaim, claim).until("served", is_served).await;
    world.object(Kind::IPAddress, claim).get().await.text("spec.address").into()
}

pub(super) async fn release(world: &World, claim: &str) {
    world.object(Kind::IPAddressClaim, claim).delete().await;
    world.object(Kind::IPAddress, claim).gone().await;
}

pub(super) async fn machines_get_addresses_and_delete_gives_them_back(builder: Builder) {
    let world = with_ipam(builder).await;
    world
        .cluster("demo", json!({"apiServer": {"enableFloatingIP": false, "fixedIP": "10.6.0.9"}}))
        .await;
    // Its first port leads nowhere, and its reference has no apiGroup.
    let (island, _) = world.cloud.make_network(&world.name, "10.9.0.0/24").await;
    let spec = json!({
        "floatingIPPoolRef": {"kind": "OpenStackFloatingIPPool", "name": "pool"},
        "ports": [{"network": {"id": island["id"]}}, {}],
    });
    let machine = world.machine("demo", "demo-0", Role::Worker, spec).await;
    machine
        .until("missing its pool", |it| it.message(DEGRADED).contains("pool does not exist"))
        .await;
    assert_eq!(world.cloud.added_ids("server").await, [""; 0]);

    let pool = pool(&world, json!({})).await;
    let ready = machine.ready().await;
    let name = "demo-0-floating-ip-address";
    let address = address_of(&world, name).await;
    assert_eq!(addresses(&ready, "ExternalIP"), set([&address]));
    let server = world.object(Kind::OpenStackServer, "demo-0").get().await;
    assert!(server.is("FloatingAddressFromPoolReady", True));
    pool.until("listing it", |it| it.at("status.claimedIPs") == &json!([address])).await;
    let floating = world.cloud.floating_ip(&address).await;
    assert_eq!(&floating["port_id"], server.at("status.resources.ports.1.id"));
    assert_eq!(floating["tags"], json!(["cluster-api-provider-openstack-fip-pool-pool"]));

    let owners = async |kind| -> Vec<String> {
        let object = world.object(kind, name).get().await;
        let owners = object.at("metadata.ownerReferences").as_array().unwrap().iter();
        owners
            .map(|it| {
                format!("{} {} {}", text(&it["kind"]), it["controller"], it["blockOwnerDeletion"])
            })
            .collect()
    };
    assert_eq!(owners(Kind::IPAddressClaim).await, ["OpenStackServer true true"]);
    assert_eq!(
        owners(Kind::IPAddress).await,
        ["IPAddressClaim true true", "OpenStackFloatingIPPool false true"]
    );

    // Neither deletion takes the address from a machine that uses it.
    world.object(Kind::IPAddress, name).delete().await;
    pool.delete().await;
    pool.until("naming the claim", |it| it.message(DELETING).contains(name)).await;
    assert_eq!(world.cloud.floating_ip(&address).await["port_id"], floating["port_id"]);

    world.delete_cluster("demo").await;
    pool.gone().await;
    assert_eq!(world.list(Kind::IPAddressClaim).await, []);
    assert_eq!(world.list(Kind::IPAddress).await, []);
    world.cloud.remove("networks", &island).await;
    world.cloud.assert_as_before().await;
}

pub(super) async fn retain_keeps_addresses_and_the_users_own_are_never_deleted(builder: Builder) {
    let world = with_ipam(builder).await;
    let own = world.cloud.make_floating_ip().await;
    let own_address = text(&own["floating_ip_address"]);
    let spec =
        json!({"reclaimPolicy": "Retain", "maxIPs": 2, "preAllocatedFloatingIPs": [own_address]});
    let pool = pool(&world, spec).await;
    assert_eq!(pool.ready().await.at("status.availableIPs"), &json!([own_address]));

    claim(&world, "a", json!({})).await;
    assert_eq!(address_of(&world, "a").await, own_address);
    claim(&world, "b", json!({})).await;
    let allocated = address_of(&world, "b").await;
    claim(&world, "c", json!({})).await;
    let full = pool.until_is(POOL_READY, False).await;
    assert_eq!(full.reason(POOL_READY), "MaxIPsReached");
    assert!(full.is(READY, True) && full.message(DEGRADED).ends_with("no address for c"));

    release(&world, "b").await;
    assert_eq!(address_of(&world, "c").await, allocated);
    pool.ready().await;
    release(&world, "c").await;
    pool.until("keeping it", |it| it.at("status.availableIPs") == &json!([allocated])).await;

    let moved = json!({"spec": {"floatingIPNetwork": {"filter": {"name": "other"}}}});
    let refusal = pool.try_patch(moved).await.unwrap_err().to_string();
    assert!(refusal.contains("spec.floatingIPNetwork"), "{refusal}");

    // Each field that may change takes effect.
    let spec = json!({"reclaimPolicy": "Delete", "maxIPs": 3, "preAllocatedFloatingIPs": [own_address, allocated]});
    pool.patch(json!({"spec": spec})).await;
    for name in ["d", "e"] {
        claim(&world, name, json!({})).await;
        address_of(&world, name).await;
    }
    for name in ["a", "d", "e"] {
        release(&world, name).await;
    }
    assert_eq!(world.cloud.added_ids("floating-ip").await.len(), 2);
    let spec = json!({"reclaimPolicy": "Retain", "preAllocatedFloatingIPs": [own_address]});
    pool.patch(json!({"spec": spec})).await;
    pool.delete().await;
    pool.gone().await;
    assert_eq!(world.cloud.added_ids("floating-ip").await, [text(&own["id"])]);
    world.cloud.remove("floatingips", &own).await;
}

#[tokio::test]
async fn a_bastion_with_a_pool_has_that_pools_address_and_no_other() {
    let world = with_ipam(builder()).await;
    let pool = pool(&world, json!({})).await;
    let reference = json!({"apiGroup": GROUP, "kind": "OpenStackFloatingIPPool", "name": "pool"});
    let bastion = json!({"spec": world.machine_spec(json!({"floatingIPPoolRef": reference}))});
    let private = json!({"enableFloatingIP": false, "fixedIP": "10.6.0.9"});
    let cluster = world.cluster("demo", json!({"bastion": bastion, "apiServer": private})).await;
    let address = address_of(&world, "demo-bastion-floating-ip-address").await;
    cluster.until("showing it", |it| it.at("status.bastion.floatingIP") == &address).await;
    cluster.ready().await;
    assert_eq!(world.cloud.added_ids("floating-ip").await.len(), 1);

    // A namespace's objects may go in any order, the credentials first.
    world.object(Kind::Secret, CREDENTIALS).delete().await;
    pool.delete().await;
    world.delete_cluster("demo").await;
    pool.gone().await;
    world.object(Kind::Secret, CREDENTIALS).gone().await;
    world.cloud.assert_as_before().await;
}

/// The test plays another IPAM provider, whose kind a plan does not know.
#[tokio::test]
async fn another_providers_address_is_attached() {
    let world = with_ipam(builder()).await;
    world.cluster("demo", json!({})).await;
    let pool = json!({"apiGroup": "example.com", "kind": "Elsewhere", "name": "theirs"});
    let spec = json!({ "floatingIPPoolRef": pool });
    let machine = world.machine("demo", "demo-0", Role::Worker, spec).await;
    let name = "demo-0-floating-ip-address";
    let claim = world.object(Kind::IPAddressClaim, name);
    claim.until("being made", |_| true).await;

    let address = text(&world.cloud.make_floating_ip().await["floating_ip_address"]);
    let serve = async {
        let spec =
            json!({"address": address, "prefix": 32, "claimRef": {"name": name}, "poolRef": pool});
        world.apply(Kind::IPAddress, name, json!({ "spec": spec })).await;
        let served = Patch::Merge(json!({"status": {"addressRef": {"name": name}}}));
        claim.api.patch_status(name, &Default::default(), &served).await.unwrap();
    };
    world.at_once(serve).await;
    assert_eq!(addresses(&machine.ready().await, "ExternalIP"), set([&address]));
}

//! A bastion in trouble, which must cost neither the cluster nor its own address.

use plimsoll_core::Truth::{False, True, Unknown};
use plimsoll_core::condition::{DEGRADED, READY};
use plimsoll_lab::openstack::Service::Compute;
use serde_json::json;

use super::support::*;
use crate::harness::{Kind, Object, Version, World, secs};

const TYPO: &str = "m1.smoll";
const ID: &str = "status.bastion.id";
const ADDRESS: &str = "status.bastion.floatingIP";

async fn cluster_with_bastion(world: &World) -> (Object, Version) {
    let cluster = world.cluster("demo", with_bastion(world, json!({}))).await;
    let ready = cluster.ready().await;
    assert_eq!(holder_of(world, ready.text(ADDRESS)).await.as_deref(), Some(ready.text(ID)));
    world.simulator().clear_calls();
    (cluster, ready)
}

async fn set_flavor(cluster: &Object, flavor: &str) {
    cluster.patch(json!({"spec": {"bastion": {"spec": named("flavor", flavor)}}})).await;
}

async fn until_replaced(world: &World, cluster: &Object, old: &Version) -> Version {
    let is_new = |it: &Version| it.is_settled() && it.at(ID) != old.at(ID);
    let new = cluster.until("a new bastion is ready", is_new).await;
    assert_eq!(only(world, "server").await.id, new.text(ID));
    assert_eq!(new.text(ADDRESS), old.text(ADDRESS));
    assert_eq!(holder_of(world, old.text(ADDRESS)).await.as_deref(), Some(new.text(ID)));
    never_since_ready(cluster, "not Ready", |it| !it.is(READY, True)).await;
    new
}

#[tokio::test]
async fn p_2_a_mistyped_flavor_spares_the_bastion_and_a_replacement_keeps_its_address() {
    let world = World::start().await;
    let (cluster, old) = cluster_with_bastion(&world).await;
    set_flavor(&cluster, TYPO).await;
    let seen = until_says(&cluster, BASTION_READY, False, TYPO).await;
    assert!(says(&seen, DEGRADED, True, TYPO));
    cluster.stays(secs(2), "the bastion stays", |it| it.at(ID) == old.at(ID)).await;
    assert_no_writes(&world);

    set_flavor(&cluster, &world.cloud.names.other_flavor).await;
    let new = until_replaced(&world, &cluster, &old).await;
    let server = world.cloud.show(Compute, &format!("/servers/{}", new.text(ID))).await;
    assert_eq!(server["flavor"]["original_name"], world.cloud.names.other_flavor);
    delete_demo(&world).await;
}

#[derive(Clone, Copy, PartialEq)]
enum Mistake {
    Password,
    Flavor,
}

/// Makes or corrects each group of mistakes in turn, and expects status to name just those that
/// stand.
async fn toggle(steps: &[&[Mistake]]) {
    let world = World::start().await;
    let (cluster, old) = cluster_with_bastion(&world).await;
    let (mut password, mut flavor) = (false, false);
    for step in steps {
        if step.contains(&Mistake::Flavor) {
            flavor = !flavor;
            set_flavor(&cluster, if flavor { TYPO } else { &world.cloud.names.flavor }).await;
        }
        if step.contains(&Mistake::Password) {
            password = !password;
            match password {
                true => spoil_password(&world).await,
                false => restore_credentials(&world).await,
            }
        }
        let is_true_to_life = |it: &Version| {
            says(it, DEGRADED, True, "401") == password
                && it.is(AUTHENTICATED, False) == password
                && it.is(READY, if password { Unknown } else { True })
                && says(it, DEGRADED, True, TYPO) == flavor
                && says(it, BASTION_READY, False, TYPO) == flavor
        };
        let what = format!("password wrong: {password}, flavor wrong: {flavor}");
        without_a_timer(async { drop(cluster.until(&what, is_true_to_life).await) }).await;
        cluster.stays(secs(1), &what, is_true_to_life).await;
    }
    assert_eq!(cluster.ready().await.at("status.bastion"), old.at("status.bastion"));
    assert_no_writes(&world);
}

#[tokio::test]
async fn p_3_a_wrong_password_does_not_hide_a_later_typo_nor_its_correction() {
    use Mistake::{Flavor, Password};
    toggle(&[&[Password], &[Flavor], &[Flavor], &[Password]]).await;
}

#[tokio::test]
async fn p_3_a_typo_does_not_hide_a_later_wrong_password_nor_its_correction() {
    use Mistake::{Flavor, Password};
    toggle(&[&[Flavor], &[Password], &[Password], &[Flavor]]).await;
}

#[tokio::test]
async fn p_3_a_typo_and_a_wrong_password_at_once_are_both_reported() {
    use Mistake::{Flavor, Password};
    toggle(&[&[Flavor, Password], &[Flavor, Password]]).await;
}

#[tokio::test]
async fn p_5_a_bastion_that_is_deleted_outside_is_reported_and_made_again() {
    let world = watchful_world().await;
    let (cluster, old) = cluster_with_bastion(&world).await;
    world.cloud.delete(Compute, &format!("/servers/{}", old.text(ID))).await;
    until_replaced(&world, &cluster, &old).await;
    assert!(cluster.history().await.iter().any(|it| {
        it.is(BASTION_READY, False) && it.at("status.initialization.provisioned") == true
    }));
    until_event(&world, Kind::OpenStackCluster, "InstanceDeleted", "bastion").await;
    delete_demo(&world).await;
}

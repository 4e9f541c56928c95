//! Credentials that are wrong, change, or are written in a less usual way.

use plimsoll_core::Truth::{False, True, Unknown};
use plimsoll_core::condition::{DEGRADED, DELETING, READY};
use plimsoll_lab::{CertificateAuthority, ScratchDir};
use serde_json::json;

use super::support::*;
use crate::harness::{CREDENTIALS, Kind, World, holds_for, secs};

fn failed_logins(world: &World) -> usize {
    calls(world, "POST", "/auth/tokens").iter().filter(|call| call.status == Some(401)).count()
}

async fn until_all_are_refused(demo: &Demo) {
    for object in demo.all() {
        let seen = until_says(object, AUTHENTICATED, False, "401").await;
        assert!(says(&seen, DEGRADED, True, CREDENTIALS), "{:#}", *seen);
        assert!(says(&seen, READY, Unknown, "401"), "{:#}", *seen);
    }
}

async fn assert_logins_are_spared_and_all_recover(world: &World, demo: &Demo) {
    holds_for(secs(3), "there was one failed login", async || {
        for object in demo.all() {
            nudge(object).await;
        }
        failed_logins(world) == 1
    })
    .await;
    restore_credentials(world).await;
    without_a_timer(world.all_ready()).await;
    for object in demo.all() {
        never_since_ready(object, "Ready=False", |it| it.is(READY, False)).await;
    }
    assert_no_writes(world);
}

#[tokio::test]
async fn p_1_a_wrong_password_shows_everywhere_and_its_fix_is_picked_up_at_once() {
    let world = World::start().await;
    let demo = Demo::ready(&world, json!({})).await;
    world.simulator().clear_calls();
    spoil_password(&world).await;
    without_a_timer(until_all_are_refused(&demo)).await;
    assert_logins_are_spared_and_all_recover(&world, &demo).await;
}

#[tokio::test]
async fn p_1_a_password_that_is_changed_in_the_cloud_is_handled_alike() {
    let world = watchful_world().await;
    let demo = Demo::ready(&world, json!({})).await;
    world.simulator().clear_calls();
    world.simulator().set_password("lab", "a-rotated-password").unwrap();
    until_all_are_refused(&demo).await;
    assert_logins_are_spared_and_all_recover(&world, &demo).await;
}

#[tokio::test]
async fn credentials_that_now_lead_to_another_project_delete_nothing() {
    let world = watchful_world().await;
    let demo = Demo::ready(&world, json!({})).await;
    let built = world.cloud.added().await;
    let project = world.simulator().add_project("elsewhere").unwrap();
    world.simulator().clear_calls();
    let swapped = world.cloud.clouds_yaml().replace("\"lab\":", "\"former\":");
    world.set_credentials(CREDENTIALS, &swapped.replace("\"elsewhere\":", "\"lab\":")).await;
    for object in demo.all() {
        let seen = until_degraded_by(object, &project).await;
        assert_eq!(seen.reason(DEGRADED), "WrongProject");
        assert!(seen.is(READY, Unknown));
    }

    world.object(Kind::Cluster, "demo").delete().await;
    demo.cluster.delete().await;
    for object in demo.all() {
        until_says(object, DELETING, True, &project).await;
    }
    demo.server.stays(secs(2), "it is being deleted", |it| it.is(DELETING, True)).await;
    assert_no_writes(&world);
    assert_eq!(world.cloud.added().await, built);

    restore_credentials(&world).await;
    demo.cluster.gone().await;
    world.cloud.assert_as_before().await;
}

#[tokio::test]
async fn os_13_a_blank_cacert_means_the_system_roots_and_a_real_one_is_honoured() {
    let world = World::builder().simulator(|it| it.tls = true).without_operator().await;
    let (dir, clouds_ca) = (ScratchDir::new().unwrap(), world.cloud.ca_pem.clone().unwrap());
    let (our_roots, other_roots) = (dir.path().join("roots.pem"), dir.path().join("ca.crt"));
    std::fs::write(&our_roots, &clouds_ca).unwrap();
    CertificateAuthority::new().unwrap().write_serving_certificate(dir.path()).unwrap();
    let secret = world.object(Kind::Secret, CREDENTIALS);
    let set_cacert = async |pem: &str| secret.patch(json!({"stringData": {"cacert": pem}})).await;

    set_cacert("\n").await;
    world.operator.start_with(&[("SSL_CERT_FILE", our_roots.to_str().unwrap())]).await;
    let cluster = world.cluster("demo", json!({})).await;
    cluster.ready().await;

    // Verification is on: under other roots the same Secret no longer works.
    world.operator.stop().await;
    world.operator.start_with(&[("SSL_CERT_FILE", other_roots.to_str().unwrap())]).await;
    let refused = cluster.until_is(DEGRADED, True).await;
    assert_eq!(refused.reason(DEGRADED), "UntrustedCertificate");

    set_cacert(&clouds_ca).await;
    cluster.ready().await;
    delete_demo(&world).await;
}

#[tokio::test]
async fn os_14_an_application_credential_logs_in_without_a_scope() {
    let world = World::start().await;
    let identity = json!({"identityRef": {"cloudName": world.cloud.names.appcred_cloud}});
    let demo = Demo::ready(&world, identity).await;

    let [login] = calls(&world, "POST", "/auth/tokens").try_into().unwrap();
    assert_eq!(login.body["auth"]["identity"]["methods"], json!(["application_credential"]));
    assert_eq!(login.body["auth"].get("scope"), None);
    let project = world.cloud.probe.project_id().await.unwrap();
    assert!(demo.cluster.get().await.at("metadata.annotations").to_string().contains(&project));
    delete_demo(&world).await;
}

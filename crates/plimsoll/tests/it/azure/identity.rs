//! Identities: who may use them, how they log in, and how long they stay.

use std::io::Write;

use k8s_openapi::api::core::v1::Namespace;
use kube::Api;
use kube::api::Patch;
use plimsoll_core::Truth::{True, Unknown};
use plimsoll_core::condition::{DEGRADED, DELETING, READY};
use plimsoll_lab::azure::{CLIENT, ClientCertificate, Effect, Fault};
use serde_json::{Value, json};

use super::harness::{IDENTITY, Kind, Object, Role, World, eventually, holds_for, secs};

fn using(identity: &str) -> Value {
    json!({"identityRef": {"name": identity}})
}

async fn until_degraded(object: &Object, reason: &str) -> String {
    object
        .until(&format!("it is degraded by {reason}"), |it| it.reason(DEGRADED) == reason)
        .await
        .message(DEGRADED)
}

#[tokio::test]
async fn every_type_of_identity_logs_in_as_itself() {
    let world = World::start().await;
    let (azure, certificate) = (world.simulator(), ClientCertificate::new().unwrap());
    let client = |number| format!("c11e4701-0000-4000-8000-0000000001{number:02}");
    let pem = format!("{}{}", certificate.certificate_pem, certificate.key_pem);
    let file = world.cloud.files().join("login.pem");
    std::fs::write(&file, &pem).unwrap();
    let table = [
        (
            json!({"type": "ManualServicePrincipal"}),
            Some(format!("{}\r\n", azure.add_client(&client(0)).client_secret)),
        ),
        (json!({"type": "ServicePrincipalCertificate"}), Some(pem)),
        (
            json!({"type": "ServicePrincipalCertificate", "certPath": file, "clientSecret": null}),
            None,
        ),
        (json!({"type": "WorkloadIdentity", "clientSecret": null}), None),
        (json!({"type": "UserAssignedMSI", "clientSecret": null}), None),
    ];
    for (number, (mut changes, secret)) in table.iter().cloned().enumerate() {
        let name = format!("demo-{number}");
        azure.trust_certificate(&client(number), &certificate.certificate_pem).unwrap();
        azure.set_federated_token(&client(number), &azure.federated_token(CLIENT));
        if let Some(secret) = secret {
            world.set_secret(&name, &secret).await;
        }
        changes["clientID"] = json!(client(number));
        world.identity(&name, changes).await;
        world.cluster(&name, using(&name)).await;
    }
    world.all_ready().await;
    for number in 0..table.len() {
        let group = format!("/resourceGroups/demo-{number}");
        let writes: Vec<_> =
            world.cloud.writes().into_iter().filter(|it| it.path.contains(&group)).collect();
        assert!(!writes.is_empty() && writes.iter().all(|it| it.client_id == client(number)));
    }
    assert_eq!(azure.calls().iter().filter(|it| it.is_login()).count(), table.len());
}

#[tokio::test]
async fn allowed_namespaces_are_checked_at_every_use() {
    let world = World::builder().sync_period(secs(1)).start().await;
    let selector = json!({"selector": {"matchLabels": {"team": "blue"}}});
    let identity = world.identity(IDENTITY, json!({"allowedNamespaces": selector})).await;
    let cluster = world.cluster("demo", json!({})).await;
    let template = world.machine_template("demo", "workers", json!({})).await;
    until_degraded(&cluster, "NamespaceNotAllowedByIdentity").await;
    let config = world.object(Kind::Secret, "workers-azure-json");
    holds_for(secs(1), "the secret is not copied", async || config.find().await.is_none()).await;
    assert!(world.simulator().calls().is_empty() && template.get().await["status"].is_null());

    let label = Patch::Merge(json!({"metadata": {"labels": {"team": "blue"}}}));
    Api::<Namespace>::all(world.client.clone())
        .patch(&world.name, &Default::default(), &label)
        .await
        .unwrap();
    let machine = world.machine("demo", "node", Role::Worker, json!({})).await;
    world.all_ready().await;
    config.get().await;

    identity.patch(json!({"spec": {"allowedNamespaces": null}})).await;
    for object in [&cluster, &machine] {
        until_degraded(object, "NamespaceNotAllowedByIdentity").await;
    }
    assert!(machine.get().await.is(READY, Unknown));
    world.simulator().clear_calls();
    world.object(Kind::Machine, "node").delete().await;
    machine
        .until("its deletion is blocked", |it| it.message(DELETING).contains("allowedNamespaces"))
        .await;
    holds_for(secs(2), "Azure is not called", async || world.simulator().calls().is_empty()).await;
    identity.patch(json!({"spec": {"allowedNamespaces": {"list": [world.name]}}})).await;
    machine.gone().await;
}

#[tokio::test]
async fn p_1_p_15_a_wrong_or_missing_secret_shows_on_every_object_and_is_tried_once() {
    let world = World::start().await;
    let cluster = world.cluster("demo", using("late")).await;
    assert!(until_degraded(&cluster, "InvalidCredentials").await.contains("/late does not exist"));
    world.identity("late", json!({})).await;
    cluster.until("the Secret is named", |it| it.message(DEGRADED).contains("Secret")).await;
    world.set_secret("late", &world.cloud.credentials.client_secret).await;
    let mut objects = vec![cluster];
    for name in ["a", "b"] {
        objects.push(world.machine("demo", name, Role::Worker, json!({})).await);
    }
    world.all_ready().await;

    world.simulator().clear_calls();
    world.set_secret("late", "a-wrong-secret").await;
    for object in &objects {
        assert!(until_degraded(object, "AuthenticationFailed").await.contains("AADSTS"));
        assert!(object.get().await.is(READY, Unknown));
    }
    assert_eq!(world.simulator().calls().len(), 1);
    world.set_secret("late", &world.cloud.credentials.client_secret).await;
    world.all_ready().await;
}

#[tokio::test]
async fn az_1_an_identity_and_its_secret_outlive_the_last_cluster_that_uses_them() {
    let world = World::start().await;
    for name in ["first", "second"] {
        world.cluster(name, json!({})).await;
    }
    world.machine("first", "node", Role::Worker, json!({})).await;
    world.all_ready().await;
    let held = [Kind::AzureClusterIdentity, Kind::Secret].map(|kind| world.object(kind, IDENTITY));
    assert_eq!(held[0].get().await.at("metadata.finalizers").as_array().unwrap().len(), 2);

    for object in held
        .iter()
        .chain(&[Kind::AzureCluster, Kind::Cluster].map(|kind| world.object(kind, "first")))
    {
        object.delete().await;
    }
    world.object(Kind::Cluster, "first").gone().await;
    held[0].until("one cluster holds it", |it| it.at("metadata.finalizers.1").is_null()).await;
    // The new process can only go on if both are really still there.
    world.operator.restart().await;
    world.delete_cluster("second").await;
    for object in &held {
        object.gone().await;
    }
    world.cloud.assert_as_before().await;
}

#[tokio::test]
async fn p_8_a_deleted_namespace_keeps_its_identity_until_azure_is_clean() {
    let world = World::start().await;
    if !world.control_plane.has_controller_manager() {
        // Written directly, since the test harness hides what `eprintln!` prints.
        return writeln!(std::io::stderr(), "skipped: no kube-controller-manager").unwrap();
    }
    world.cluster("demo", json!({})).await;
    let machine = world
        .machine("demo", "node", Role::ControlPlane, json!({"identity": "SystemAssigned"}))
        .await;
    world.all_ready().await;
    let outage = world.simulator().inject(Fault::new("DELETE", "*/disks/*", Effect::Status(503)));
    let namespaces = Api::<Namespace>::all(world.client.clone());
    namespaces.delete(&world.name, &Default::default()).await.unwrap();
    machine.until_is(DELETING, True).await;
    outage.reached().await;
    let secret = world.object(Kind::Secret, IDENTITY);
    secret
        .until("its deletion is asked", |it| it.at("metadata.deletionTimestamp").is_string())
        .await;
    world.operator.restart().await;
    outage.clear();
    eventually("the namespace to go", async || {
        namespaces.get_opt(&world.name).await.unwrap().is_none()
    })
    .await;
    world.cloud.assert_as_before().await;
}

//! Tokens run out while the operator works, and no status shows it.

use std::fs;

use k8s_openapi::api::core::v1::ServiceAccount;
use kube::Api;
use plimsoll_lab::ScratchDir;
use plimsoll_lab::azure::{CLIENT, SECRET_PREFIX};
use plimsoll_lab::openstack::Service::Identity;
use serde_json::json;

use super::Account;
use crate::azure::harness::{self as azure};
use crate::harness::{Object, Version, World, eventually, secs};

/// Fails unless the cluster stays as it is until there have been this many logins.
async fn assert_unmoved_by(cluster: &Object, count: usize, logins: impl Fn() -> usize) {
    cluster.ready().await;
    let (earlier, due) = (cluster.history().await.len(), logins() + count);
    eventually("further logins", async || logins() >= due).await;
    assert!(cluster.history().await[earlier..].iter().all(Version::is_settled));
}

#[tokio::test]
async fn keystones_tokens_are_renewed() {
    let builder = World::builder().simulator(|it| it.token_lifetime = secs(3));
    let world = builder.sync_period(secs(1)).start().await;
    let cluster = world.cluster("demo", json!({})).await;
    let logins = || world.simulator().calls().iter().filter(|it| it.service == Identity).count();
    assert_unmoved_by(&cluster, 3, logins).await;
    world.delete_cluster("demo").await;
    world.cloud.assert_as_before().await;
}

#[tokio::test]
async fn entras_tokens_are_renewed_with_the_federated_token_of_the_day() {
    let builder = azure::World::builder().simulator(|it| it.token_lifetime = secs(5));
    let world = builder.sync_period(secs(1)).start().await;
    world.identity("federated", json!({"type": "WorkloadIdentity", "clientSecret": null})).await;
    let cluster = world.cluster("demo", json!({"identityRef": {"name": "federated"}})).await;
    let logins = || world.simulator().calls().iter().filter(|it| it.is_login()).count();
    assert_unmoved_by(&cluster, 2, logins).await;

    // A login has just been, so none falls between the two changes.
    let rotated = format!("{SECRET_PREFIX}rotated");
    fs::write(world.cloud.files().join("token"), &rotated).unwrap();
    world.simulator().set_federated_token(CLIENT, &rotated);
    world.simulator().expire_tokens();
    assert_unmoved_by(&cluster, 2, logins).await;
    world.delete_cluster("demo").await;
    world.cloud.assert_as_before().await;
}

/// A kubelet replaces the file well before the old token expires. The second token is another
/// account's, so that the audit log shows which one is in use.
#[tokio::test]
async fn the_service_accounts_token_file_is_read_again() {
    let world = World::builder().without_operator().await;
    let old = Account::new(world.control_plane, &world.name, "old").await;
    let new = Account::new(world.control_plane, &world.name, "new").await;
    let (dir, mut config) = (ScratchDir::new().unwrap(), old.config());
    let mount = |account: &Account| {
        let token = account.config()["users"][0]["user"]["token"].take();
        fs::write(dir.path().join("next"), token.as_str().unwrap()).unwrap();
        fs::rename(dir.path().join("next"), dir.path().join("token")).unwrap();
    };
    mount(&old);
    config["users"][0]["user"] = json!({"tokenFile": dir.path().join("token")});
    fs::write(dir.path().join("kubeconfig"), config.to_string()).unwrap();
    world.operator.set_flag("--kubeconfig", dir.path().join("kubeconfig").display());
    world.operator.set_flag("--leader-elect", true);
    world.operator.set_flag("--leader-elect-namespace", &world.name);
    world.operator.set_flag("--leader-elect-lease-duration", "3m");
    world.operator.set_flag("--leader-elect-renew-deadline", "2m");
    world.operator.start().await;
    world.cluster("demo", json!({})).await.ready().await;

    mount(&new);
    eventually("the new token to be used", async || {
        tokio::time::sleep(secs(5)).await;
        !new.requests().is_empty()
    })
    .await;
    let accounts = Api::<ServiceAccount>::namespaced(world.client.clone(), &world.name);
    accounts.delete("old", &Default::default()).await.unwrap();
    world.delete_cluster("demo").await;
    world.cloud.assert_as_before().await;
    assert!(new.requests().iter().any(|it| it.is_write() && it.resource == "openstackclusters"));
}

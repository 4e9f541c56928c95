//! OpenStackClusterIdentity.

use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::Api;
use kube::api::Patch;
use plimsoll_core::Truth::{False, True, Unknown};
use plimsoll_core::condition::{DEGRADED, READY};
use serde_json::{Value, json};

use crate::harness::{Builder, CREDENTIALS, Kind, Object, Role, World, eventually};
use crate::lifecycle::builder;

/// It is named after the world's namespace, as it has none of its own.
async fn identity(world: &World, spec: Value) -> anyhow::Result<Object> {
    let mut identity =
        world.try_apply(Kind::OpenStackClusterIdentity, &world.name, json!({"spec": spec})).await?;
    identity.api = Api::all_with(world.client.clone(), &Kind::OpenStackClusterIdentity.resource());
    Ok(identity)
}

fn through_identity(world: &World) -> Value {
    json!({"identityRef": {"type": "ClusterIdentity", "name": world.name}})
}

async fn label(world: &World, team: Option<&str>) {
    let patch = Patch::Merge(json!({"metadata": {"labels": {"team": team}}}));
    let namespaces = Api::<Namespace>::all(world.client.clone());
    world.at_once(namespaces.patch(&world.name, &Default::default(), &patch)).await.unwrap();
}

pub(super) async fn an_identity_serves_only_the_namespaces_that_it_selects(builder: Builder) {
    let world = builder.two_namespaces().start().await;
    world.object(Kind::Secret, CREDENTIALS).delete().await;
    let cluster = world.cluster("demo", through_identity(&world)).await;
    let says =
        async |text: &str| cluster.until(text, |it| it.message(DEGRADED).contains(text)).await;
    says(&format!("OpenStackClusterIdentity {} does not exist", world.name)).await;
    let spec = json!({
        "secretRef": {"namespace": world.other().name, "name": CREDENTIALS},
        "namespaceSelector": {"matchExpressions": [{"key": "team", "operator": "In", "values": ["a"]}]},
    });
    let identity = identity(&world, spec).await.unwrap();
    assert_eq!(
        says("leaves out namespace").await.reason(DEGRADED),
        "NamespaceNotAllowedByIdentity"
    );
    assert_eq!(world.operator.cloud_calls().await, 0);

    label(&world, Some("a")).await;
    let machine = world.machine("demo", "demo-0", Role::Worker, json!({})).await;
    machine.ready().await;

    // A login that is already made does not outlast the permission.
    label(&world, Some("b")).await;
    let server = world.object(Kind::OpenStackServer, "demo-0");
    for object in [&cluster, &machine, &server] {
        let denied = object.until_is(DEGRADED, True).await;
        assert!(denied.is(READY, Unknown) && denied.is("OpenStackAuthenticationSucceeded", False));
    }
    identity.patch(json!({"spec": {"namespaceSelector": null}})).await;
    world.all_ready().await;

    let secret = world.other().object(Kind::Secret, CREDENTIALS);
    secret.delete().await;
    world.delete_cluster("demo").await;
    secret.gone().await;
    world.cloud.assert_as_before().await;
}

#[tokio::test]
async fn a_secret_outside_the_operators_namespace_is_watched_too() {
    let world = builder().start().await;
    let home = world.control_plane.create_namespace("home").await.unwrap();
    identity(&world, json!({"secretRef": {"namespace": home, "name": "shared"}})).await.unwrap();
    let cluster = world.cluster("demo", through_identity(&world)).await;
    cluster.until("missing it", |it| it.message(DEGRADED).contains("shared does not exist")).await;
    let secret = json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "shared"},
        "stringData": {"clouds.yaml": world.cloud.clouds_yaml()},
    });
    world.at_once(world.control_plane.apply_in(&home, &secret.to_string())).await.unwrap();
    cluster.ready().await;

    let secrets = Api::<Secret>::namespaced(world.client.clone(), &home);
    secrets.delete("shared", &Default::default()).await.unwrap();
    eventually("it to go", async || secrets.get_opt("shared").await.unwrap().is_none()).await;
    cluster.until_is(READY, Unknown).await;
}

#[tokio::test]
async fn an_identity_that_cannot_work_is_refused() {
    let world = builder().without_operator().await;
    let test =
        |operator| json!({"matchExpressions": [{"key": "a", "operator": operator, "values": []}]});
    for (namespace, selector, field) in [
        ("a/../b", json!({}), "spec.secretRef.namespace"),
        ("a", test("Equals"), "spec.namespaceSelector"),
        ("a", test("NotIn"), "spec.namespaceSelector"),
    ] {
        let spec = json!({"secretRef": {"namespace": namespace, "name": "a"}, "namespaceSelector": selector});
        let refusal = format!("{:#}", identity(&world, spec).await.err().unwrap());
        assert!(refusal.contains(field), "{refusal}");
    }
}

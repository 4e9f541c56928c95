//! The Lease, `plimsoll release` and `plimsoll migrate`.

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::Api;
use kube::api::{DynamicObject, Patch, PatchParams};
use plimsoll_core::Truth::True;
use plimsoll_core::condition::{PROGRESSING, READY};
use plimsoll_lab::ControlPlane;
use serde_json::json;

use crate::harness::{
    BY_PREDECESSOR, CREDENTIALS, Kind, Version, World, eventually, holds_for, secs,
};
use crate::program::{fails, plimsoll, succeeds};

const CAPOS_LEASE: &str = "controller-leader-election-capo";
const OUR_FINALIZER: &str = "plimsoll.infrastructure.cluster.x-k8s.io/credentials";

fn command(control: &ControlPlane, line: &str) -> std::process::Command {
    let mut command = plimsoll(line);
    command.arg("--kubeconfig").arg(control.kubeconfig());
    command
}

/// `release` looks at every Lease of the operator, so no other test may share the control plane.
#[tokio::test]
async fn the_two_take_turns_and_release_leaves_nothing_that_only_we_know() {
    let world = World::builder()
        .own_control_plane(str::to_owned)
        .flag("--leader-elect")
        .flag(&format!("--leader-elect-resource-name={CAPOS_LEASE}"))
        .without_operator()
        .await;
    let leases = Api::<Lease>::namespaced(world.client.clone(), "capo-system");
    let give_lease_to = async |holder: &str| {
        let lease = json!({
            "apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
            "metadata": {"name": CAPOS_LEASE},
            "spec": {
                "holderIdentity": holder, "leaseDurationSeconds": 3600,
                "renewTime": format!("{:.6}", Timestamp::now()),
            },
        });
        let params = PatchParams::apply("capo").force();
        leases.patch(CAPOS_LEASE, &params, &Patch::Apply(lease)).await.unwrap();
    };
    let capo = "capo-controller-manager-7d9_0b0c7a52-6c1e-4f0e-9d56-2f7f6a1f3c11";
    give_lease_to(capo).await;
    world.operator.start().await;
    let cluster = world.cluster("demo", json!({})).await;
    holds_for(secs(3), "we wait", async || cluster.get().await["status"].is_null()).await;
    give_lease_to("").await;
    cluster.ready().await;

    let release = format!("release --namespace {}", world.name);
    fails(&mut command(world.control_plane, &release), "still holds the Lease").await;
    world.operator.stop().await;
    give_lease_to(capo).await;
    cluster.patch(json!({"metadata": {"labels": {BY_PREDECESSOR: ""}}})).await;
    let secret = world.object(Kind::Secret, CREDENTIALS);
    secret.patch(json!({"metadata": {"finalizers": ["example.com/keep", OUR_FINALIZER]}})).await;

    let before = (secret.get().await, cluster.get().await);
    let preview = succeeds(command(world.control_plane, &release).arg("--dry-run")).await;
    assert!(preview.contains(OUR_FINALIZER) && preview.contains("(dry run)"), "{preview}");
    assert_eq!((secret.get().await, cluster.get().await), before);

    let report = succeeds(&mut command(world.control_plane, &release)).await;
    assert_eq!(report, preview.replace(" (dry run)", ""));
    assert_eq!(secret.get().await["metadata"]["finalizers"], json!(["example.com/keep"]));
    let released = cluster.get().await;
    assert_eq!(released["metadata"]["finalizers"], before.1["metadata"]["finalizers"]);
    assert!(released.is(READY, True) && released.condition(PROGRESSING).is_none());
    assert_eq!(succeeds(&mut command(world.control_plane, &release)).await, "nothing to release\n");

    secret.patch(json!({"metadata": {"finalizers": [OUR_FINALIZER]}})).await;
    secret.delete().await;
    fails(&mut command(world.control_plane, &release), "it is being deleted").await;
    succeeds(command(world.control_plane, &release).arg("--force")).await;
    secret.gone().await;
}

#[tokio::test]
async fn the_stored_version_changes_only_when_it_is_migrated() {
    const NAME: &str = "openstackclusters.infrastructure.cluster.x-k8s.io";
    let world = World::builder().own_control_plane(str::to_owned).start().await;
    let cluster = world.cluster("demo", json!({})).await;
    let before = cluster.ready().await;
    let (control, client, namespace) =
        (world.control_plane, world.client.clone(), world.name.clone());
    // A change of the CRD would end the harness's watches. The webhooks run on.
    drop(world);
    assert_eq!(succeeds(&mut command(control, "migrate")).await, "nothing to migrate\n");

    let crds = Api::<CustomResourceDefinition>::all(client.clone());
    let stored = async || crds.get(NAME).await.unwrap().status.unwrap().stored_versions.unwrap();
    let mut crd = crds.get(NAME).await.unwrap();
    crd.spec.versions.iter_mut().for_each(|it| it.storage = it.name == "v1beta1");
    crds.replace(NAME, &Default::default(), &crd).await.unwrap();
    // The apiserver takes a moment to follow its CRDs.
    holds_for(secs(2), "both are listed", async || stored().await.len() == 2).await;

    let report = succeeds(&mut command(control, "migrate")).await;
    assert_eq!(report, "OpenStackCluster: 1 now stored as v1beta1\n");
    assert_eq!(stored().await, ["v1beta1"]);
    let after = Version::of(&cluster.api.get("demo").await.unwrap());
    assert_ne!(after.at("metadata.resourceVersion"), before.at("metadata.resourceVersion"));
    assert_eq!((&after["spec"], &after["status"]), (&before["spec"], &before["status"]));

    // As when CAPO 0.14 is installed again, over an object that needs no other change.
    succeeds(&mut command(control, "release")).await;
    cluster
        .api
        .patch(
            "demo",
            &Default::default(),
            &Patch::Merge(json!({"metadata": {"labels": {"c": "d"}}})),
        )
        .await
        .unwrap();
    let mut crd = crds.get(NAME).await.unwrap();
    crd.spec.versions.retain(|it| it.storage);
    crd.spec.conversion = None;
    crds.replace(NAME, &Default::default(), &crd).await.unwrap();
    eventually("v1beta2 to go", async || cluster.api.get("demo").await.is_err()).await;

    let report = succeeds(&mut command(control, "release")).await;
    assert!(report.contains("no longer served"), "{report}");
    let mut resource = Kind::OpenStackCluster.resource();
    resource.version = "v1beta1".into();
    resource.api_version = format!("{}/v1beta1", resource.group);
    let api = Api::<DynamicObject>::namespaced_with(client, &namespace, &resource);
    let labelled = json!({
        "apiVersion": resource.api_version, "kind": resource.kind,
        "metadata": {"name": "demo", "labels": {"a": "b"}},
    });
    let applied = api.patch("demo", &PatchParams::apply("core"), &Patch::Apply(labelled)).await;
    let managers = applied.unwrap().metadata.managed_fields.unwrap();
    assert!(managers.iter().all(|it| it.api_version.as_ref() == Some(&resource.api_version)));
}

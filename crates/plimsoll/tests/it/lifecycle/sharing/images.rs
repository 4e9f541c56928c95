//! `image.imageRef`. The test plays the OpenStack Resource Controller.

use kube::api::Patch;
use plimsoll_core::Truth::{False, True};
use plimsoll_core::condition::{DEGRADED, PROGRESSING};
use serde_json::json;

use super::install;
use crate::harness::{CREDENTIALS, Kind, Role};
use crate::lifecycle::builder;

/// No other test installs the CRD, so all of them show that it is not needed otherwise.
#[tokio::test]
async fn an_image_reference_is_followed_once_its_crd_and_its_image_are_there() {
    let world = builder().start().await;
    let by_reference = json!({"image": {"filter": null, "imageRef": {"name": "node"}}});
    let bastion = json!({"bastion": {"spec": world.machine_spec(by_reference.clone())}});
    let cluster = world.cluster("demo", bastion).await;
    let machine = world.machine("demo", "demo-0", Role::Worker, by_reference).await;
    let says =
        async |kind, text: &str| machine.until(text, |it| it.message(kind).contains(text)).await;
    says(DEGRADED, "imageRef: the CRD images.openstack.k-orc.cloud is not installed").await;
    install(&world, Kind::Image, "openstack/orc/openstack.k-orc.cloud_images.yaml").await;
    assert!(says(PROGRESSING, "Image node does not exist yet").await.is(DEGRADED, False));

    let spec = json!({
        "cloudCredentialsRef": {"secretName": CREDENTIALS, "cloudName": "lab"},
        "managementPolicy": "unmanaged", "import": {"filter": {"name": "node"}},
    });
    let image = world.at_once(world.apply(Kind::Image, "node", json!({"spec": spec}))).await;
    let id = world.simulator().add_image("uploaded", &[]);
    let report = async |kind: &str, status: &str, reason: &str| {
        let condition = json!({
            "type": kind, "status": status, "reason": reason, "message": "bad checksum",
            "observedGeneration": 1, "lastTransitionTime": "2026-01-01T00:00:00Z",
        });
        let patch = Patch::Merge(json!({"status": {"id": id, "conditions": [condition]}}));
        world.at_once(image.api.patch_status("node", &Default::default(), &patch)).await.unwrap();
    };
    says(PROGRESSING, "Image node is not available yet").await;
    report("Progressing", "False", "UnrecoverableError").await;
    says(DEGRADED, "Image node has failed: bad checksum").await;
    assert_eq!(world.cloud.added_ids("server").await, [""; 0]);

    report("Available", "True", "Success").await;
    cluster.until_is("BastionReady", True).await;
    machine.ready().await;
    for name in ["demo-0", "demo-bastion"] {
        let server = world.object(Kind::OpenStackServer, name).get().await;
        assert_eq!(world.cloud.server(server.text("status.instanceID")).await["image"]["id"], *id);
    }

    // Only creation needs the Image.
    image.delete().await;
    world.operator.restart().await;
    cluster.patch(json!({"spec": {"tags": ["a"]}})).await;
    world.all_ready().await;
    world.delete_cluster("demo").await;
    assert_eq!(world.cloud.added_ids("server").await, [""; 0]);
}

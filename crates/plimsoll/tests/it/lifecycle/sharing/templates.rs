//! OpenStackMachineTemplate: scale from zero, and address pairs.

use plimsoll_core::Truth::True;
use plimsoll_core::condition::DEGRADED;
use plimsoll_lab::openstack::Service::Compute;
use serde_json::{Value, json};

use crate::harness::{Builder, Kind, Object, Role, World, eventually};
use crate::lifecycle::fixtures::{id, text};

pub(crate) async fn template(world: &World, name: &str, changes: Value, owned: bool) -> Object {
    let uid = world.object(Kind::Cluster, "demo").get().await.at("metadata.uid").clone();
    let owner = json!({"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Cluster", "name": "demo", "uid": uid});
    let body = json!({
        "metadata": {"ownerReferences": owned.then_some([owner])},
        "spec": {"template": {"spec": world.machine_spec(changes)}},
    });
    world.apply(Kind::OpenStackMachineTemplate, name, body).await
}

pub(super) async fn a_template_tells_the_size_of_its_machines(builder: Builder) {
    let builder = builder.following(Kind::OpenStackMachineTemplate);
    let world = builder.flag("--feature-gates=AutoScaleFromZero=true").start().await;
    world.cluster("demo", json!({})).await;
    let unknown = json!({"flavor": {"filter": {"name": "patched-later"}}});
    let of_a_class = template(&world, "of-a-class", unknown.clone(), false).await;
    let mistyped = template(&world, "mistyped", unknown, true).await;
    let workers = template(&world, "workers", json!({"rootVolume": {"sizeGiB": 7}}), true).await;

    let flavors = world.cloud.list(Compute, "/flavors").await;
    let flavor = flavors.iter().find(|it| it["name"] == *world.cloud.names.flavor).unwrap();
    let flavor = world.cloud.show(Compute, &format!("/flavors/{}", id(flavor))).await;
    let memory = format!("{}Gi", flavor["ram"].as_u64().unwrap() / 1024);
    let expected = json!({"cpu": text(&flavor["vcpus"]), "memory": memory, "storage": "7Gi"});
    assert_eq!(workers.ready().await.at("status.capacity"), &expected);
    let complaint = mistyped.until_is(DEGRADED, True).await.message(DEGRADED);
    assert!(complaint.contains("spec.template.spec.flavor: no flavor has name"), "{complaint}");
    assert_eq!(of_a_class.get().await.at("status"), &Value::Null);

    world.delete_cluster("demo").await;
    world.cloud.assert_as_before().await;
}

pub(super) async fn a_templates_address_pairs_reach_running_machines(builder: Builder) {
    let world = builder.start().await;
    world.cluster("demo", json!({})).await;
    let ports = |ip: &str| json!({"ports": [{"allowedAddressPairs": [{"ipAddress": ip}]}]});
    let template = template(&world, "workers", ports("10.6.0.200"), true).await;
    let machine = world.machine("demo", "demo-0", Role::Worker, ports("10.6.0.200")).await;
    let cloned = json!({"cluster.x-k8s.io/cloned-from-name": "workers"});
    machine.patch(json!({"metadata": {"annotations": cloned}})).await;
    machine.ready().await;
    let server = world.object(Kind::OpenStackServer, "demo-0").get().await;

    for (ports, expected) in
        [(ports("10.6.0.201"), &["10.6.0.201"][..]), (json!({"ports": [{}]}), &[])]
    {
        template.patch(json!({"spec": {"template": {"spec": ports}}})).await;
        eventually("the port to follow the template", async || {
            let port =
                world.cloud.neutron("ports", server.text("status.resources.ports.0.id")).await;
            let pairs = port["allowed_address_pairs"].as_array().unwrap().iter();
            pairs.map(|pair| text(&pair["ip_address"])).collect::<Vec<_>>() == expected
        })
        .await;
    }
    assert_eq!(template.get().await.at("status"), &Value::Null, "the gate is off");
    world.delete_cluster("demo").await;
    world.cloud.assert_as_before().await;
}

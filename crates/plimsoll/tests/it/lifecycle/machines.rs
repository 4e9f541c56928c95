//! What a machine or a server can ask for.

use base64::prelude::{BASE64_STANDARD, Engine};
use plimsoll_lab::cluster_api::NewMachine;
use plimsoll_lab::openstack::Service::{Image, Volume};
use serde_json::json;

use super::fixtures::{addresses, id, only, set, text, texts};
use crate::harness::{Builder, Kind, World};

/// Not text, as compressed bootstrap data is not.
const BOOTSTRAP_DATA: &[u8] = b"\x1f\x8b\x08\x00\xff join";

pub(super) async fn a_machine_gets_all_that_it_asks_for(builder: Builder) {
    let world = builder.start().await;
    let (cloud, names) = (&world.cloud, &world.cloud.names);
    let cluster = world.cluster("demo", json!({"tags": ["cluster"]})).await;
    let (storage, storage_subnet) = cloud.make_network(&world.name, "10.30.0.0/24").await;
    let for_all =
        cloud.make("security_group", json!({"name": format!("{}-all", world.name)})).await;
    let for_one =
        cloud.make("security_group", json!({"name": format!("{}-one", world.name)})).await;

    let spec = world.machine_spec(json!({
        "sshKeyName": names.key_pair,
        "configDrive": true,
        "serverMetadata": [{"key": "rack", "value": "Küche & \"Flur\""}],
        "rootVolume": {"sizeGiB": 20},
        "tags": ["machine"],
        "securityGroups": [{"filter": {"name": for_all["name"]}}],
        "ports": [
            {"fixedIPs": [{"ipAddress": "10.6.0.99"}]},
            {
                "nameSuffix": "storage",
                "network": {"filter": {"name": world.name}},
                "fixedIPs": [{"subnet": {"id": id(&storage_subnet)}, "ipAddress": "10.30.0.30"}],
                "securityGroups": [{"id": id(&for_one)}],
                "tags": ["port"],
            },
            {"network": {"id": id(&storage)}, "enablePortSecurity": false},
        ],
    }));
    let template = json!({
        "apiVersion": "infrastructure.cluster.x-k8s.io/v1beta2",
        "kind": "OpenStackMachineTemplate",
        "metadata": {"name": "large"},
        "spec": {"template": {"spec": spec}},
    });
    world.try_apply_text(&template.to_string()).await.unwrap();
    let new = NewMachine::from_template("demo", "OpenStackMachineTemplate", "large");
    let new = new.bootstrap_data(Some(BOOTSTRAP_DATA));
    world.at_once(new.create(&world.client, &world.name, "large-0")).await.unwrap();
    let machine = world.object(Kind::OpenStackMachine, "large-0").ready().await;
    let cluster = cluster.ready().await;

    let server = cloud.server(machine.text("status.instanceID")).await;
    assert_eq!(machine.text("spec.providerID"), format!("openstack:///{}", id(&server)));
    assert_eq!(server["key_name"], names.key_pair);
    assert_eq!(server["config_drive"], "True");
    assert_eq!(server["metadata"]["rack"], "Küche & \"Flur\"");
    assert_eq!(texts(&server["tags"]), set(["cluster", "machine"]));
    assert_user_data(&world, BOOTSTRAP_DATA);

    assert_eq!(server["image"], "");
    let attached = &server["os-extended-volumes:volumes_attached"][0];
    let volume = cloud.show(Volume, &format!("/volumes/{}", id(attached))).await;
    assert_eq!([&volume["name"], &volume["bootable"]], ["large-0-root", "true"]);
    assert_eq!(volume["size"], 20);

    let mut ports = cloud.ports_of(id(&server)).await;
    ports.sort_by_key(|port| text(&port["name"]));
    let [main, open, named] = &ports[..] else { panic!("not three ports: {ports:#?}") };
    assert_eq!(
        [main, open, named].map(|it| &it["name"]),
        ["large-0-0", "large-0-2", "large-0-storage"]
    );
    assert_eq!(main["network_id"], cluster.text("status.network.id"));
    let worker = cluster.text("status.workerSecurityGroup.id");
    assert_eq!(texts(&main["security_groups"]), set([worker, id(&for_all)]));
    assert_eq!(texts(&named["security_groups"]), set([id(&for_one), id(&for_all)]));
    assert_eq!(texts(&named["tags"]), set(["cluster", "machine", "port"]));
    assert_eq!(open["port_security_enabled"], false);
    let [first, second, third] =
        [main, named, open].map(|it| text(&it["fixed_ips"][0]["ip_address"]));
    assert_eq!([&first, &second], ["10.6.0.99", "10.30.0.30"]);
    assert_eq!(addresses(&machine, "InternalIP"), [first, second, third].into());
    assert_eq!(addresses(&machine, "InternalDNS"), set(["large-0"]));

    world.delete_cluster("demo").await;
    cloud.remove("security-groups", &for_all).await;
    cloud.remove("security-groups", &for_one).await;
    cloud.remove("networks", &storage).await;
    cloud.assert_as_before().await;
}

pub(super) async fn a_server_needs_no_cluster(builder: Builder) {
    let world = builder.start().await;
    let (cloud, names) = (&world.cloud, &world.cloud.names);
    let (network, _) = cloud.make_network(&world.name, "10.40.0.0/24").await;
    let image = only(cloud.list(Image, &format!("/v2/images?name={}", names.image)).await);
    world.apply(Kind::Secret, "setup", json!({"stringData": {"value": "#!/bin/sh\n"}})).await;
    let spec = json!({
        "identityRef": world.identity(),
        "flavor": names.flavor,
        "image": {"id": id(&image)},
        "sshKeyName": "",
        "ports": [{"network": {"id": id(&network)}}],
        "userDataRef": {"name": "setup"},
    });
    let object = world.apply(Kind::OpenStackServer, "alone", json!({"spec": spec})).await;
    let ready = object.ready().await;

    let server = cloud.server(ready.text("status.instanceID")).await;
    assert_eq!([&server["name"], &server["status"]], ["alone", "ACTIVE"]);
    assert_eq!(server["image"]["id"], image["id"]);
    assert!(server["key_name"].is_null());
    assert_user_data(&world, b"#!/bin/sh\n");
    let port = only(cloud.ports_of(id(&server)).await);
    assert_eq!(ready.at("status.ready"), true);
    assert_eq!(addresses(&ready, "InternalIP"), [text(&port["fixed_ips"][0]["ip_address"])].into());

    object.delete().await;
    object.gone().await;
    cloud.remove("networks", &network).await;
    cloud.assert_as_before().await;
}

/// A real Nova shows user data only to administrators.
fn assert_user_data(world: &World, data: &[u8]) {
    if !world.cloud.is_real() {
        let creates = world.cloud.writes().into_iter().filter(|call| call.path == "/servers");
        let body = only(creates.map(|call| call.body).collect());
        assert_eq!(body["server"]["user_data"], BASE64_STANDARD.encode(data));
    }
}

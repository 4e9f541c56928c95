use plimsoll_lab::openstack::Service::{Compute, Image, Network, Volume};
use serde_json::{Value, json};

use super::{ABSENT, Cloud, conform, id, with};

/// A valid request for a server, and the new port that it names.
async fn request(cloud: &Cloud) -> (Value, Value) {
    let image = cloud.probe.list(Image, "/v2/images?name=ubuntu-2404").await.unwrap().remove(0);
    let flavors = cloud.probe.list(Compute, "/flavors/detail?limit=1").await.unwrap();
    let flavor = flavors.iter().find(|flavor| flavor["name"] == "m1.small").unwrap();
    let (network, _) = cloud.subnet("10.6.0.0/24").await;
    let port = cloud.make(Network, "/v2.0/ports", json!({"network_id": id(&network)})).await;
    let server = json!({
        "name": cloud.unique, "flavorRef": id(flavor), "imageRef": id(&image), "key_name": "lab",
        "networks": [{"port": id(&port)}],
    });
    (server, port)
}

#[tokio::test]
async fn lookups_and_refusals() {
    conform(async |cloud| {
        let zones = json!([{"zoneName": "nova", "zoneState": {"available": true}}]);
        cloud
            .get(Compute, "/os-availability-zone")
            .await
            .is(200, json!({"availabilityZoneInfo": zones}));
        cloud.get(Compute, "/os-keypairs/lab").await.is(200, json!({"keypair": {"name": "lab"}}));
        let missing = json!({"itemNotFound": {"code": 404, "message": "*"}});
        for collection in ["servers", "flavors", "os-keypairs", "os-server-groups"] {
            cloud.get(Compute, &format!("/{collection}/{ABSENT}")).await.is(404, missing.clone());
        }
        cloud.get(Volume, &format!("/volumes/{ABSENT}")).await.is(404, missing);

        let bad = json!({"badRequest": {"code": 400, "message": "*"}});
        let (server, _) = request(cloud).await;
        for changes in [
            json!({"flavorRef": "none"}),
            json!({"imageRef": ABSENT}),
            json!({"imageRef": ""}),
            json!({"key_name": "none"}),
            json!({"availability_zone": "none"}),
            json!({"networks": [{"port": ABSENT}]}),
            json!({"colour": "red"}),
            json!({"tags": ["a/b"]}),
            json!({"tags": ["t".repeat(61)]}),
            json!({"metadata": {"a/b": "c"}}),
            json!({"metadata": {"a": "c".repeat(256)}}),
            json!({"user_data": "a"}),
            json!({"user_data": "AAAA".repeat(16_384)}),
        ] {
            cloud.post(Compute, "/servers", with(&server, changes)).await.is(400, bad.clone());
        }
        cloud.get(Compute, "/servers?name=%5B").await.is(400, bad.clone());
        for volume in [
            json!({"size": 0}),
            json!({"size": 1, "availability_zone": "none"}),
            json!({"size": 1, "imageRef": ABSENT}),
        ] {
            cloud.post(Volume, "/volumes", volume).await.is(400, bad.clone());
        }
    })
    .await;
}

#[tokio::test]
async fn a_server_takes_and_releases_its_port_and_volume() {
    conform(async |cloud| {
        let (server, port) = request(cloud).await;
        let (name, metadata) = (&cloud.unique, json!({"role": "test"}));
        let root =
            json!({"name": name, "size": 1, "imageRef": server["imageRef"], "metadata": metadata});
        let root = cloud.post(Volume, "/volumes", root).await;
        let root = root.is(202, json!({"volume": {"status": "creating"}}))["volume"].clone();
        let volume = format!("/volumes/{}", id(&root));
        cloud.until(Volume, &volume, json!({"volume": {"status": "available"}})).await;
        let listed = json!({"volumes": [{"bootable": "true", "metadata": metadata}]});
        cloud.get(Volume, &format!("/volumes/detail?name={name}")).await.is(200, listed);

        let device = json!({
            "uuid": id(&root), "source_type": "volume", "destination_type": "volume",
            "boot_index": 0, "delete_on_termination": true,
        });
        let extras = json!({
            "imageRef": "", "block_device_mapping_v2": [device], "metadata": metadata,
            "tags": [name], "user_data": "aGk=",
        });
        let made = cloud.post(Compute, "/servers", with(&server, extras)).await;
        let made = made.is(202, json!({"server": {"id": "*", "status": null}}))["server"].clone();
        let path = format!("/servers/{}", id(&made));
        let retag =
            async || cloud.put(Compute, &format!("{path}/tags"), json!({"tags": ["new"]})).await;
        let conflict = json!({"conflictingRequest": {"code": 409}});
        retag().await.is(409, conflict.clone());
        cloud.get(Compute, &path).await.is(200, json!({"server": {"status": "BUILD"}}));
        cloud.until(Compute, &path, json!({"server": {"status": "ACTIVE"}})).await;

        let address =
            json!({"addr": port["fixed_ips"][0]["ip_address"], "OS-EXT-IPS:type": "fixed"});
        let active = json!({"servers": [{
            "addresses": {name: [address]}, "image": "", "flavor": {"original_name": "m1.small"},
            "metadata": metadata, "key_name": "lab", "OS-EXT-AZ:availability_zone": "nova",
            "os-extended-volumes:volumes_attached": [{"id": id(&root)}],
        }]});
        for filter in
            [format!("name=%5E{name}$"), format!("name={}", &name[3..]), format!("tags={name}")]
        {
            cloud.get(Compute, &format!("/servers/detail?{filter}")).await.is(200, active.clone());
        }
        let old = cloud.probe_with("x-openstack-nova-api-version", "2.1");
        let expected = json!({"server": {"tags": null, "flavor": {"id": server["flavorRef"]}}});
        cloud.seen(old.get(Compute, &path).await).is(200, expected);
        retag().await.is(200, json!({"tags": ["new"]}));
        let attached = json!({"interfaceAttachments": [{"port_id": id(&port)}]});
        cloud.get(Compute, &format!("{path}/os-interface")).await.is(200, attached);
        let port = format!("/v2.0/ports/{}", id(&port));
        let bound =
            json!({"device_id": id(&made), "device_owner": "compute:nova", "status": "ACTIVE"});
        cloud.until(Network, &port, json!({"port": bound})).await;
        cloud.post(Compute, "/servers", server).await.is(409, conflict);
        let in_use =
            json!({"volume": {"status": "in-use", "attachments": [{"server_id": id(&made)}]}});
        cloud.get(Volume, &volume).await.is(200, in_use);
        cloud.delete(Volume, &volume).await.is(400, json!({"badRequest": {}}));

        cloud.delete(Compute, &path).await.is(204, Value::Null);
        let deleting = json!({"server": {"status": "ACTIVE", "OS-EXT-STS:task_state": "deleting"}});
        cloud.get(Compute, &path).await.is(200, deleting);
        cloud.until_gone(Compute, &path).await;
        cloud.until_gone(Volume, &volume).await;
        cloud
            .get(Network, &port)
            .await
            .is(200, json!({"port": {"device_id": "", "device_owner": ""}}));
    })
    .await;
}

#[tokio::test]
async fn server_groups_and_local_disks() {
    conform(async |cloud| {
        let bad = || json!({"badRequest": {"code": 400, "message": "*"}});
        let group = |policy| json!({"server_group": {"name": cloud.unique, "policy": policy}});
        let post = async |path, body| cloud.seen(cloud.probe.post(Compute, path, body).await);
        post("/os-server-groups", group("apart")).await.is(400, bad());
        let made = post("/os-server-groups", group("anti-affinity")).await;
        let made = made.is(200, json!({"server_group": {"members": []}}))["server_group"].clone();
        let path = format!("/os-server-groups/{}", id(&made));
        cloud.made.lock().push((Compute, path.clone()));

        let (server, _) = request(cloud).await;
        let disks = json!({"block_device_mapping_v2": [
            {"boot_index": 0, "source_type": "image", "destination_type": "local", "uuid": server["imageRef"]},
            {"boot_index": -1, "source_type": "blank", "destination_type": "local", "volume_size": 1},
        ]});
        cloud.post(Compute, "/servers", with(&server, disks)).await.is(400, bad());

        // There is one host.
        for status in ["ACTIVE", "ERROR"] {
            let server = with(&server, json!({"networks": "none"}));
            let body = json!({"server": server, "os:scheduler_hints": {"group": id(&made)}});
            let server = post("/servers", body).await.is(202, json!({}));
            let server = format!("/servers/{}", id(&server["server"]));
            cloud.made.lock().push((Compute, server.clone()));
            cloud.until(Compute, &server, json!({"server": {"status": status}})).await;
        }
        cloud.get(Compute, &path).await.is(200, json!({"server_group": {"members": ["*", "*"]}}));
        let failed = format!("/servers/detail?status=ERROR&name={}", cloud.unique);
        let failed = cloud.get(Compute, &failed).await.is(200, json!({"servers": [{"fault": null}]}));
        let failed = format!("/servers/{}", id(&failed["servers"][0]));
        cloud.get(Compute, &failed).await.is(200, json!({"server": {"fault": {"message": "*"}}}));
    })
    .await;
}

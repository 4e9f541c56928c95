//! What `plimsoll plan` says of OpenStack, beyond what every other test here holds it to.

use base64::prelude::{BASE64_STANDARD, Engine};
use plimsoll_lab::openstack::Service::Network;
use serde_json::{Value, json};

use super::builder;
use super::changes::edit;
use super::fixtures::{id, only, text};
use crate::harness::{Kind, Role, World, Write, eventually, secs};

fn fields(change: &Value) -> Vec<String> {
    let describe = |it: &Value| ["path", "from", "to"].map(|key| text(&it[key])).join(" | ");
    change["fields"].as_array().unwrap().iter().map(describe).collect()
}

#[tokio::test]
async fn a_whole_cluster_is_planned_from_files_without_a_write() {
    let world = World::builder().without_operator().await;
    let spec = json!({
        "tags": ["a"],
        "managedServerGroups": {"controlPlane": {"policy": "anti-affinity"}},
        "bastion": {"spec": world.machine_spec(json!({}))},
        "apiServer": {"managedLoadBalancer": {"allowedCIDRs": ["192.0.2.0/24"]}},
    });
    let machine = json!({
        "trunk": true,
        "rootVolume": {"sizeGiB": 20},
        "serverMetadata": [{"key": "token", "value": "s3cret"}],
    });
    let mut files = world.cluster_documents("demo", spec).to_vec();
    files.extend(world.machine_documents("demo", "cp-0", Role::ControlPlane, machine, json!({})));
    files[2]["stringData"]["value"] = json!("s3cret");
    let plan = world.plan_of(&files, &[]).await;

    let mut kinds = plan.lines();
    kinds.retain(|line| !line.contains("security group rule"));
    kinds.iter_mut().for_each(|line| *line = line.replace(&world.name, "ns"));
    kinds.sort();
    let (stem, balancer) =
        ("k8s-clusterapi-cluster-ns-demo", "k8s-clusterapi-cluster-ns-demo-kubeapi");
    let expected = [
        "floating IP for the API server".into(),
        "floating IP for the bastion".into(),
        format!("health monitor {balancer}-6443"),
        format!("listener {balancer}-6443"),
        format!("load balancer {balancer}"),
        format!("network {stem}"),
        format!("pool {balancer}-6443"),
        format!("pool member {balancer}-6443-cp-0"),
        "port cp-0-0".into(),
        "port demo-bastion-0".into(),
        format!("router interface {stem} on {stem}"),
        format!("router {stem}"),
        "security group k8s-cluster-ns-demo-secgroup-bastion".into(),
        "security group k8s-cluster-ns-demo-secgroup-controlplane".into(),
        "security group k8s-cluster-ns-demo-secgroup-worker".into(),
        "server cp-0".into(),
        "server demo-bastion".into(),
        "server group plimsoll:ns:demo:servergroup-controlplane".into(),
        format!("subnet {stem}"),
        "trunk cp-0-0".into(),
        "volume cp-0-root".into(),
    ];
    assert_eq!(kinds, expected.map(|it: String| format!("create {it}")));
    let server = fields(plan.change("create server demo-bastion"));
    assert_eq!(
        server,
        ["flavor | null | m1.small", "image | null | ubuntu-2404", r#"tags | null | ["a"]"#]
    );

    plan.change(&format!(
        "create security group rule k8s-cluster-{}-demo-secgroup-worker: ingress IPv4 tcp 22 from bastion",
        world.name
    ));

    let output = plan.json.to_string();
    assert!(output.contains("(not yet known)"), "{output}");
    for hidden in
        ["s3cret", &BASE64_STANDARD.encode("s3cret"), "not-yet-known-", "240.0.0.", "10.6.0.255"]
    {
        assert!(!output.contains(hidden), "{hidden} in {output}");
    }
    let calls = world.simulator().calls();
    assert!((1..40).contains(&calls.len()), "{calls:#?}");
    for call in calls {
        assert!(!call.is_write() && !format!("{call:?}").contains("not-yet-known"), "{call:#?}");
    }
    assert_eq!(world.list(Kind::OpenStackCluster).await, []);
}

#[tokio::test]
async fn a_typo_shows_before_it_is_applied() {
    let world = builder().start().await;
    let bastion = |changes| json!({"bastion": {"spec": world.machine_spec(changes)}});
    world.cluster("demo", bastion(json!({}))).await.ready().await;
    let writes = world.cloud.writes().len();
    let unknown = "00000000-0000-4000-8000-000000000000";

    for (typo, complaint) in [
        (json!({"flavor": {"filter": {"name": "m1.smal"}}}), r#"no flavor has name "m1.smal""#),
        (json!({"image": {"filter": {"name": "ubunto"}}}), r#"no image has name "ubunto""#),
        // In a run, these two are left to the cloud to refuse.
        (json!({"rootVolume": {"sizeGiB": 9, "type": "sdd"}}), r#"no volume type has name "sdd""#),
        (json!({"ports": [{"network": {"id": unknown}}]}), "no network has id"),
    ] {
        let template = json!({"spec": {"template": {"spec": world.machine_spec(typo.clone())}}});
        let template = vec![world.document(Kind::OpenStackMachineTemplate, "md", template)];
        let machine = world.machine_documents("demo", "a", Role::Worker, typo.clone(), json!({}));
        for (files, kind) in [
            (template, "OpenStackMachineTemplate"),
            (machine.to_vec(), "OpenStackMachine"),
            (world.cluster_documents("demo", bastion(typo)).to_vec(), "OpenStackCluster"),
        ] {
            let plan = world.plan_of(&files, &[]).await;
            assert_eq!(plan.json["result"], "incomplete", "{:#}", plan.json);
            let problem = only(plan.json["problems"].as_array().unwrap().clone());
            assert!(text(&problem["message"]).contains(complaint), "{problem:#}");
            assert_eq!(problem["object"]["kind"], kind);
            assert!(!plan.lines().iter().any(|it| it.contains(" server ")), "{:#}", plan.json);
        }
    }
    assert_eq!(world.cloud.writes().len(), writes);
}

#[tokio::test]
async fn a_change_names_its_fields_and_a_teardown_what_it_leaves() {
    let world = builder().start().await;
    let (cloud, names) = (&world.cloud, &world.cloud.names);
    let (router, address) = (cloud.make_router("theirs").await, cloud.make_floating_ip().await);
    let spec = |flavor: &str, servers: &[&str]| {
        let machine = world.machine_spec(json!({"flavor": {"filter": {"name": flavor}}}));
        json!({
            "router": {"id": id(&router)},
            "apiServer": {"floatingIP": address["floating_ip_address"]},
            "managedSubnets": [{"cidr": "10.6.0.0/24", "dnsNameservers": servers}],
            "bastion": {"spec": machine},
        })
    };
    let cluster = world.cluster("demo", spec(&names.flavor, &["192.0.2.1"])).await;
    let built = cluster.ready().await;

    let changed = spec(&names.other_flavor, &["192.0.2.53"]);
    let plan = world.plan_of(&world.cluster_documents("demo", changed.clone()), &[]).await;
    let expected = [
        format!("update floating IP {}", built.text("status.bastion.floatingIP")),
        format!("update subnet {}", built.text("status.network.subnets.0.name")),
        "replace port demo-bastion-0".into(),
        "replace server demo-bastion".into(),
    ];
    assert_eq!(plan.lines(), expected);
    let [attachment, subnet, _, server] = expected.map(|line| plan.change(&line));
    assert_eq!(fields(attachment), ["port | null | demo-bastion-0 (new)"]);
    assert_eq!(fields(subnet), [r#"dns_nameservers | ["192.0.2.1"] | ["192.0.2.53"]"#]);
    assert_eq!(fields(server), ["flavor | m1.small | m1.medium"]);
    assert_eq!(server["id"], built.text("status.bastion.id"));
    edit(&cluster, changed).await;

    let teardown = world.plan(&["--delete", "cluster/demo"]).await;
    let theirs = format!("floating IP {}", text(&address["floating_ip_address"]));
    assert_eq!(teardown.kept(), [&theirs, "router theirs"]);
    world.delete_cluster("demo").await;

    // A real cloud's writes are read from the operator's log, which must tell the same.
    let calls = |writes: Vec<Write>| {
        let last_step = |path: &str| path.rsplit('/').next().unwrap().to_owned();
        let mut calls =
            Vec::from_iter(writes.iter().map(|it| (it.method.clone(), last_step(&it.path))));
        calls.sort();
        calls
    };
    assert_eq!(
        calls(world.operator.log().lines().filter_map(Write::logged).collect()),
        calls(cloud.writes().into_iter().filter_map(Write::received).collect())
    );
}

#[tokio::test]
#[should_panic(expected = r#"the plan did not foretell ["create security group rule"]"#)]
async fn a_write_that_was_not_planned_fails_a_test() {
    let world = builder().sync_period(secs(1)).start().await;
    let cloud = &world.cloud;
    world.cluster("demo", json!({})).await.ready().await;
    let rules = cloud.added_ids("security-group-rule").await;
    cloud.delete(Network, &format!("/v2.0/security-group-rules/{}", rules[0])).await;
    let is_mended = async || cloud.added_ids("security-group-rule").await.len() == rules.len();
    eventually("the rule to be made again", is_mended).await;
}

/// The recordings of CAPO's real clusters are planned in `takeover`.
#[tokio::test]
async fn before_a_takeover_only_what_differs_from_the_spec_shows() {
    let world = World::builder().without_operator().await;
    let (cloud, name) = (&world.cloud, format!("k8s-clusterapi-cluster-{}-demo", world.name));
    let (_, subnet) = cloud.make_network(&name, "10.6.0.0/24").await;
    let router = cloud.make_router(&name).await;
    cloud.router_interface("add", &router, &subnet).await;
    let private = json!({"enableFloatingIP": false, "fixedIP": "10.6.0.9"});
    let spec = json!({"managedSecurityGroups": null, "apiServer": private});
    let capos = json!({"finalizers": ["openstackcluster.infrastructure.cluster.x-k8s.io"]});
    world.cluster("demo", spec).await.patch(json!({"metadata": capos})).await;
    world.plan(&[]).await.assert_empty();

    let by_hand = json!({"subnet": {"dns_nameservers": ["192.0.2.1"]}});
    cloud.update(Network, &format!("/v2.0/subnets/{}", id(&subnet)), by_hand).await;
    let plan = world.plan(&[]).await;
    assert_eq!(plan.lines(), [format!("update subnet {name}")]);
    assert_eq!(fields(&plan.json["changes"][0]), [r#"dns_nameservers | ["192.0.2.1"] | []"#]);
    assert_eq!(cloud.writes().len(), 0);
}

//! `plimsoll plan` itself. The lifecycle tests hold it against the writes that follow.

mod input;

use plimsoll_lab::azure::{Effect, Fault};
use plimsoll_lab::cluster_api::NewMachine;
use serde_json::{Value, json};

use super::harness::{KUBERNETES_VERSION, Kind, Role, SIZE, World, merged};
use crate::harness::Plan;

const FILE: &str = include_str!("cluster.yaml");

/// The file's object of this kind, with `changes` merged in.
fn object(kind: &str, changes: Value) -> Value {
    let objects: Vec<Value> = serde_saphyr::from_multiple(FILE).unwrap();
    merged(objects.into_iter().find(|it| it["kind"] == kind).unwrap(), changes)
}

async fn plan(world: &World, file: &str) -> Plan {
    world.planner().try_plan(Some(file), &[]).await.unwrap()
}

/// The changes to VMs.
fn vms(plan: &Plan) -> Vec<String> {
    plan.lines().into_iter().filter(|it| it.contains(" VM ")).collect()
}

/// Makes a machine as the file's control plane or MachineDeployment would.
async fn stamp(world: &World, template: &str, name: &str) {
    let recipe = NewMachine::from_template("demo", "AzureMachineTemplate", template)
        .version(KUBERNETES_VERSION);
    let is_worker = name.starts_with("demo-md");
    let recipe = if is_worker { recipe } else { recipe.control_plane().failure_domain("1") };
    recipe.create(&world.client, &world.name, name).await.unwrap();
    if is_worker {
        let labels = json!({"cluster.x-k8s.io/deployment-name": "demo-md"});
        world.object(Kind::Machine, name).patch(json!({"metadata": {"labels": labels}})).await;
    }
}

#[tokio::test]
async fn a_file_is_planned_from_its_first_apply_through_a_rollout() {
    let world = World::start().await;
    let first = plan(&world, FILE).await;
    assert_eq!(
        vms(&first),
        ["create VM demo-cp-new-1", "create VM demo-md-new-1", "create VM demo-md-new-2"]
    );
    let vm = first.change("create VM demo-md-new-1");
    assert_eq!(vm["why"], "MachineDeployment/demo-md needs another machine");
    assert_eq!(
        vm["object"],
        json!({"kind": "AzureMachine", "namespace": world.name, "name": "demo-md-new-1"})
    );
    assert!(
        vm["fields"]
            .as_array()
            .unwrap()
            .contains(&json!({"path": "vmSize", "from": null, "to": SIZE}))
    );
    let applied = ["AzureMachineTemplate", "AzureCluster", "Cluster"]
        .map(|it| object(it, json!({})).to_string());
    let build = async {
        world.try_apply_text(&applied.join("\n---\n")).await.unwrap();
        for name in ["demo-cp-new-1", "demo-md-new-1", "demo-md-new-2"] {
            stamp(&world, "small", name).await;
        }
    };
    world.as_planned(&first, build).await;
    plan(&world, FILE).await.assert_empty();

    // A field that leaves the file leaves the cloud.
    let retagged =
        object("AzureCluster", json!({"spec": {"additionalTags": {"team": null, "tier": "1"}}}));
    let retagging = world.planned_apply(&[retagged]).await;
    let expected = json!([
        {"path": "tags.tier", "from": null, "to": "1"},
        {"path": "tags.team", "from": "blue", "to": null},
    ]);
    let mut fields =
        retagging.change("update VM demo-md-new-1")["fields"].as_array().unwrap().clone();
    fields.sort_by_key(|it| it["to"].is_null());
    assert_eq!(json!(fields), expected);

    let scaled =
        world.plan_of(&[object("MachineDeployment", json!({"spec": {"replicas": 0}}))], &[]).await;
    assert_eq!(vms(&scaled), ["delete VM demo-md-new-1", "delete VM demo-md-new-2"]);

    let template = object("AzureMachineTemplate", json!({"metadata": {"name": "next"}}));
    let spec =
        json!({"replicas": 1, "template": {"spec": {"infrastructureRef": {"name": "next"}}}});
    let deployment = object("MachineDeployment", json!({"spec": spec}));
    let rollout = world.plan_of(&[template.clone(), deployment], &[]).await;
    assert_eq!(
        rollout.change("create VM demo-md-new-3")["why"],
        "its machine replaces Machine/demo-md-new-1"
    );
    assert_eq!(
        rollout.change("delete disk demo-md-new-2_OSDisk")["why"],
        "its machine is replaced, as MachineDeployment/demo-md has another machine template"
    );
    let roll = async {
        world.try_apply_text(&template.to_string()).await.unwrap();
        stamp(&world, "next", "demo-md-new-3").await;
        tokio::join!(world.delete_machine("demo-md-new-1"), world.delete_machine("demo-md-new-2"));
    };
    world.as_planned(&rollout, roll).await;

    let teardown = world.planned_deletion(Kind::Cluster, "demo").await;
    assert_eq!(teardown.change("delete VM demo-cp-new-1")["why"], "Cluster/demo is deleted");
    world.cloud.assert_as_before().await;
}

#[tokio::test]
async fn a_typo_shows_before_it_is_applied() {
    let world = World::builder().without_operator().await;
    world.simulator().remove_image("ubunut");
    let image = "image: {marketplace: {publisher: p, offer: ubunut, sku: s, version: latest}}\n      vmSize:";
    let unused = object(
        "AzureMachineTemplate",
        json!({
            "metadata": {"name": "spare"}, "spec": {"template": {"spec": {"vmSize": "Standard_Z"}}},
        }),
    );
    for (file, kind, words) in [
        (
            FILE.replace("D2s_v3", "D2s_v33"),
            "AzureMachine",
            r#"VM size "Standard_D2s_v33" is not offered"#,
        ),
        (
            FILE.replace("vmSize:", image),
            "AzureMachine",
            "the image p:ubunut:s:latest does not exist in eastus",
        ),
        (format!("{FILE}---\n{unused}"), "AzureMachineTemplate", r#""Standard_Z" is not offered"#),
        (
            FILE.replace("vmSize", "vmsize"),
            "AzureMachineTemplate",
            "spec.template.spec.vmsize: there is no such field",
        ),
        (
            FILE.replace("128", "big"),
            "AzureMachineTemplate",
            "osDisk.diskSizeGB: must be a whole number",
        ),
        (
            FILE.replacen("name: small", "name: smal", 1),
            "KubeadmControlPlane",
            "there is no AzureMachineTemplate/small",
        ),
    ] {
        let plan = plan(&world, &file).await;
        assert_eq!(plan.json["problems"][0]["object"]["kind"], kind, "{:#}", plan.json);
        assert!(plan.problems().iter().all(|it| it.contains(words)), "{:?}", plan.problems());
        assert!(!plan.lines().concat().contains("spare"), "{:?}", plan.lines());
    }
    assert!(world.cloud.writes().is_empty());
}

#[tokio::test]
async fn a_paused_cluster_is_checked_without_a_write_anywhere() {
    let world = World::start().await;
    world.cluster("demo", json!({})).await;
    world.cluster("other", json!({})).await;
    world.machine("demo", "demo-0", Role::Worker, json!({})).await;
    world.all_ready().await;
    world.object(Kind::Cluster, "demo").patch(json!({"spec": {"paused": true}})).await;
    world.operator.stop().await;
    let simulator = world.simulator();
    let group = |name: &str| {
        world
            .cloud
            .id(name, &format!("Microsoft.Network/networkSecurityGroups/{name}-controlplane-nsg"))
    };
    for name in ["demo", "other"] {
        simulator
            .edit(&group(name), |it| {
                it["properties"]["securityRules"][0]["properties"]["priority"] = json!(999)
            })
            .unwrap();
    }
    simulator.clear_calls();

    let drift = world.plan(&["azurecluster/demo"]).await;
    assert_eq!(drift.lines(), ["update security group demo-controlplane-nsg"]);
    let field = json!({"path": "securityRules[allow_ssh].priority", "from": 999, "to": 2200});
    assert!(
        drift.json["changes"][0]["fields"].as_array().unwrap().contains(&field),
        "{:#}",
        drift.json
    );
    assert!(drift.json["notes"][0]["message"].as_str().unwrap().contains("is paused"));
    assert!(simulator.calls().iter().all(|it| !it.path.contains("/other")));
    assert_eq!(world.plan(&[]).await.lines().len(), 2);
    assert_eq!(vms(&world.plan(&["--delete"]).await), ["delete VM demo-0"]);

    let moved = object("AzureCluster", json!({"spec": {"location": "westus"}}));
    let refused = world.plan_of(&[moved], &[]).await;
    assert_eq!(refused.json["problems"][0]["class"], "refused");
    assert!(refused.problems()[0].starts_with("spec.location: cannot be changed"), "{refused:?}");

    let machine = world.object(Kind::AzureMachine, "demo-0");
    let mut finalizers = machine.get().await.at("metadata.finalizers").as_array().unwrap().clone();
    finalizers.push(json!("example.com/backup"));
    machine.patch(json!({"metadata": {"finalizers": finalizers}})).await;
    let blocked = world.plan(&["--delete", "machine/demo-0"]).await;
    assert_eq!(blocked.problems(), ["waiting for the finalizers example.com/backup"]);

    simulator.inject(Fault::new("GET", "*/virtualMachines", Effect::Status(500)));
    let unseen = world.plan(&["machine/demo-0"]).await;
    assert_eq!((&unseen.json["result"], unseen.lines().len()), (&json!("incomplete"), 0));

    assert!(simulator.calls().iter().any(|it| it.is_read()) && world.cloud.writes().is_empty());
    let mut calls = world.control_plane.audit().unwrap();
    calls.retain(|it| it.user == world.planner().user());
    assert!(calls.iter().any(|it| it.resource == "secrets"));
    let is_modest = |it: &plimsoll_lab::AuditEntry| {
        it.verb == "get" || (it.verb == "list" && it.resource != "secrets")
    };
    assert!(calls.iter().all(is_modest), "{calls:#?}");
}

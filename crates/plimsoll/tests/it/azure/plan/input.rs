//! Where a plan's objects come from, what goes wrong with that, and the three formats.

use std::fs::{self, File};

use kube::api::Patch;
use plimsoll_lab::{ControlPlane, ScratchDir, cluster_api, free_port, upstream};

use super::*;
use crate::harness::until_allowed;
use crate::program::{Running, fails, plimsoll, succeeds};

#[tokio::test]
async fn a_complete_file_needs_no_cluster_and_prints_in_three_formats() {
    let (world, dir) = (World::builder().without_operator().await, ScratchDir::new().unwrap());
    let (login, file) = (dir.path().join("login.json"), dir.path().join("cluster.yaml"));
    // As `kubectl get -o json` prints them.
    let identities = world.list(Kind::AzureClusterIdentity).await;
    let secret = world.object(Kind::Secret, "cluster-identity").get().await;
    fs::write(
        &login,
        json!({"apiVersion": "v1", "kind": "List", "items": [*identities[0], *secret]}).to_string(),
    )
    .unwrap();
    fs::write(&file, FILE).unwrap();
    let print = async |format| {
        let mut command = world.planner().command();
        command.args(["-o", format, "-f", "-", "-f"]).arg(&login).stdin(File::open(&file).unwrap());
        let ended = Running::start(&mut command).end().await;
        assert!(ended.status.code() == Some(2) && ended.err.is_empty(), "{ended:?}");
        assert!(
            !ended.out.contains('\u{1b}')
                && !ended.out.contains(&world.cloud.credentials.client_secret)
        );
        ended.out
    };

    let json = print("json").await;
    assert_eq!(json, print("json").await);
    let offline = Plan { json: serde_json::from_str(&json).unwrap() };
    assert_eq!(offline.json["changes"], plan(&world, FILE).await.json["changes"]);
    let (text, count) = (print("text").await, offline.lines().len());
    let group = "  + create  resource group demo (it does not exist yet)\n              location: \"eastus\"\n";
    assert!(
        text.starts_with(&format!("AzureCluster/demo in {}\n", world.name)) && text.contains(group),
        "{text}"
    );
    assert!(
        text.ends_with(&format!(
            "Plan: {count} to create, 0 to update, 0 to replace, 0 to delete.\n"
        )),
        "{text}"
    );
    assert!(text.contains("Note: no cluster was read"), "{text}");
    assert!(text.contains("were skipped: KubeadmConfigTemplate.\n"), "{text}");
    let graph = print("mermaid").await;
    assert!(
        graph.starts_with("flowchart LR\n") && graph.contains("[\"MachineDeployment/demo-md\"]"),
        "{graph}"
    );
    assert_eq!(graph.matches(":::create").count(), count);
}

#[tokio::test]
async fn a_tenant_needs_only_to_read_one_provider_in_one_namespace() {
    let world = World::builder().without_operator().await;
    world.cluster("demo", json!({})).await;
    world
        .try_apply_text("{apiVersion: v1, kind: ServiceAccount, metadata: {name: tenant}}")
        .await
        .unwrap();
    let kubeconfig =
        world.control_plane.service_account_kubeconfig(&world.name, "tenant").await.unwrap();
    let mut command = world.planner().command();
    command.arg("--kubeconfig").arg(&kubeconfig);
    let refusal = fails(&mut command, "ask for that right").await;
    assert!(
        refusal.starts_with("error: cannot list ") && refusal.lines().count() == 1,
        "{refusal}"
    );

    let rights = format!(
        "{{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {{name: tenant}}, rules: [
  {{apiGroups: [cluster.x-k8s.io, infrastructure.cluster.x-k8s.io], resources: ['*'], verbs: [list]}},
  {{apiGroups: [''], resources: [secrets], verbs: [get]}}]}}
---
{{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {{name: tenant}},
  roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: Role, name: tenant}},
  subjects: [{{kind: ServiceAccount, name: tenant, namespace: {}}}]}}",
        world.name
    );
    world.try_apply_text(&rights).await.unwrap();
    let user = format!("system:serviceaccount:{}:tenant", world.name);
    until_allowed(
        world.control_plane,
        &user,
        json!({"verb": "get", "resource": "secrets", "namespace": world.name}),
    )
    .await;
    let ended = Running::start(&mut command).end().await;
    assert!(
        ended.status.code() == Some(2) && ended.out.contains("virtual network demo-vnet"),
        "{ended:?}"
    );
    fails(command.arg("cluster/dmeo"), "there is no Cluster/dmeo in namespace").await;
}

#[tokio::test]
async fn capzs_own_definitions_are_enough() {
    let (world, plane) = tokio::join!(World::start(), ControlPlane::start());
    let (plane, mut command) = (plane.unwrap(), world.planner().command());
    command.arg("--kubeconfig").arg(plane.kubeconfig());
    fails(&mut command, "does not serve OpenStackClusters or AzureClusters; apply the output")
        .await;

    let Some(folder) = upstream::path("azure/crds") else { return };
    for file in fs::read_dir(folder).unwrap() {
        plane.apply(&fs::read_to_string(file.unwrap().path()).unwrap()).await.unwrap();
    }
    plane.apply(cluster_api::CRDS).await.unwrap();
    let namespace =
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": world.name}});
    plane.apply(&namespace.to_string()).await.unwrap();
    world.cluster("demo", json!({})).await;
    world.machine("demo", "demo-0", Role::ControlPlane, json!({})).await;
    world.all_ready().await;
    use Kind::{AzureCluster, AzureClusterIdentity, AzureMachine, Cluster, Machine, Secret};
    for kind in [Secret, AzureClusterIdentity, AzureCluster, AzureMachine, Cluster, Machine] {
        let api = kind.api(&plane.client().unwrap(), &world.name);
        for object in world.list(kind).await {
            let anew = json!({"uid": null, "resourceVersion": null, "managedFields": null, "ownerReferences": null});
            let copy = merged(Value::clone(&object), json!({"metadata": anew}));
            api.create(&Default::default(), &serde_json::from_value(copy).unwrap()).await.unwrap();
            if object.at("status.ready") == true {
                let status = Patch::Merge(json!({"status": {"ready": true}}));
                api.patch_status(object.text("metadata.name"), &Default::default(), &status)
                    .await
                    .unwrap();
            }
        }
    }
    assert_eq!(succeeds(&mut command).await, "No change.\n");

    // A takeover would leave this one unattended.
    let spec = json!({"infrastructureRef": {"kind": "AzureManagedCluster"}});
    let managed = object("Cluster", json!({"metadata": {"name": "aks"}, "spec": spec}));
    plane.apply_in(&world.name, &managed.to_string()).await.unwrap();
    let ended = Running::start(&mut command).end().await;
    assert!(
        ended.status.code() == Some(1) && ended.out.contains("has no kind AzureManagedCluster"),
        "{ended:?}"
    );
}

#[tokio::test]
async fn what_is_wrong_is_said_in_one_line() {
    let dir = ScratchDir::new().unwrap();
    let server = format!("https://127.0.0.1:{}", free_port().unwrap());
    let kubeconfig = json!({
        "current-context": "a", "contexts": [{"name": "a", "context": {"cluster": "a"}}],
        "clusters": [{"name": "a", "cluster": {"server": server, "insecure-skip-tls-verify": true}}],
    });
    for (name, content) in [
        ("good", FILE.into()),
        ("broken", FILE.replace("name: small}", "name: small")),
        ("foreign", "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}".into()),
        ("empty", String::new()),
        ("huge", "#".repeat((16 << 20) + 1)),
        ("stopped", kubeconfig.to_string()),
    ] {
        fs::write(dir.path().join(name), content).unwrap();
    }
    for (arguments, words) in [
        ("", "found no kubeconfig"),
        ("--delete -f good", "found no kubeconfig"),
        ("--kubeconfig stopped", "cannot reach the cluster"),
        ("--kubeconfig stopped -f good", "With --no-cluster, the files are planned alone"),
        ("--kubeconfig absent -f good", "kubeconfig absent"),
        ("-f absent", "cannot read absent"),
        ("-f .", "it is a folder"),
        ("-f broken", "cannot use broken: it is not valid YAML at line"),
        ("-f empty", "it holds no objects"),
        ("-f foreign", "the files hold no object of"),
        ("-f huge", "larger than 16 MiB"),
        ("-f good demo", "is not KIND/NAME"),
        ("-f good pod/demo", "has no kind \"pod\""),
    ] {
        let said =
            fails(plimsoll(&format!("plan {arguments}")).current_dir(dir.path()), words).await;
        assert_eq!(said.lines().count(), 1, "{said}");
    }

    // The file lacks its identity, so no cloud is asked.
    let mut command = plimsoll("plan --kubeconfig stopped --no-cluster -f good");
    let ended = Running::start(command.current_dir(dir.path())).end().await;
    let missing = "! error   AzureClusterIdentity default/cluster-identity does not exist";
    assert!(ended.status.code() == Some(1) && ended.out.contains(missing), "{ended:?}");
    assert!(ended.out.contains("The plan is incomplete") && !ended.out.contains("No change"));
}

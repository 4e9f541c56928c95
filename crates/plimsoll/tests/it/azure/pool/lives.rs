//! Whole lives of pools.

use super::*;
use crate::azure::harness::{KUBERNETES_VERSION, SIZE, Template};

#[tokio::test]
async fn upstreams_template_scales_rolls_and_leaves_nothing() {
    let Some(_) = plimsoll_lab::upstream::path("azure") else { return };
    let world = builder().simulator(|options| options.page_size = 2).without_operator().await;
    let template = Template::load(&world, &["machinepool"], &world.name).await.unwrap();
    template.apply(&world).await;
    template.machines(&world).await;
    world.workload(&world.name).await;
    let pool = world.object(Kind::AzureMachinePool, &format!("{}-mp-0", world.name));
    let run_as_planned = async |count| {
        let run = async {
            world.operator.start().await;
            settled_with(&world, &pool, count).await
        };
        let instances = world.as_planned(&world.plan(&[]).await, run).await;
        world.operator.stop().await;
        instances
    };
    assert_eq!(run_as_planned(2).await, ["0", "1"]);
    let secret = world.object(Kind::Secret, &format!("{}-azure-json", pool.name)).get().await;
    assert!(secret["data"]["worker-node-azure.json"].is_string());

    scale(&world, &pool, 4).await;
    run_as_planned(4).await;
    scale(&world, &pool, 3).await;
    let old = run_as_planned(3).await;
    assert_eq!(old, ["1", "2", "3"], "the oldest goes first");

    let rolling = pool.patch(json!({"spec": {"template": {"image": image("2.0.0")}}})).await;
    let new = run_as_planned(3).await;
    assert!(new.iter().all(|it| !old.contains(it)), "{new:?}");
    for it in world.simulator().list("Microsoft.Compute/virtualMachineScaleSets/virtualMachines") {
        assert_eq!(it["properties"]["storageProfile"]["imageReference"]["version"], "2.0.0");
    }
    let generation = rolling.at("metadata.generation").as_i64();
    let mut since = pool.history().await;
    since.retain(|it| it.condition(READY).is_some_and(|it| it.observed_generation >= generation));
    for it in &since {
        let instances = it.at("status.instances").as_array().unwrap();
        let is_over = instances.iter().all(|it| it["latestModelApplied"] == true);
        assert!(it.is(READY, True) && (is_over || it.is(PROGRESSING, True)), "{:#}", **it);
        assert!(instances.len() <= 4, "a quarter of three is a surge of one");
    }

    world.operator.start().await;
    world.as_planned(&world.plan(&["--delete"]).await, world.delete_cluster(&world.name)).await;
    world.cloud.assert_as_before().await;
}

#[tokio::test]
async fn a_uniform_pool_does_just_what_its_plans_say() {
    let stage = Stage::of(builder()).await;
    let spec = json!({
        "identity": "SystemAssigned", "additionalTags": {"old": "1"},
        "strategy": {"rollingUpdate": {"maxSurge": "100%", "maxUnavailable": 0}},
        "template": {"image": image("1.0.0"), "dataDisks": [{"nameSuffix": "data", "diskSizeGB": 8}]},
    });
    let zones = json!({"spec": {"failureDomains": ["1", "2"]}});
    let [secret, owner] = stage.pool_owners(&stage.name, POOL, 2, zones);
    let objects = [stage.pool_document(&stage.name, POOL, spec), secret, owner.clone()];
    let (plan, pool) =
        (stage.plan_of(&objects, &[]).await, stage.object(Kind::AzureMachinePool, POOL));
    assert!(plan.lines().contains(&"create scale set workers".into()), "{:#}", plan.json);
    // Its name is drawn when the pool is admitted.
    let role = json!({"spec": {"systemAssignedIdentityRole": {"name": "7d1c5f0e-3b52-4a8e-9c17-6e2f4b8a0d93"}}});
    let objects = objects.map(|it| match it["kind"] == "AzureMachinePool" {
        true => crate::harness::merged(it, role.clone()),
        false => it,
    });
    let change = async |objects: &[Value], count| {
        let (plan, text) =
            (stage.plan_of(objects, &[]).await, objects.iter().map(Value::to_string));
        let work = async {
            stage.try_apply_text(&text.collect::<Vec<_>>().join("\n---\n")).await.unwrap();
            settled_with(&stage, &pool, count).await
        };
        stage.as_planned(&plan, work).await
    };
    change(&objects, 2).await;
    assert_eq!(stage.set()["zones"], json!(["1", "2"]));
    assert_eq!(stage.simulator().list("Microsoft.Authorization/roleAssignments").len(), 1);
    let (ready, member) = (pool.get().await, stage.member("0").get().await);
    assert_eq!(ready.text("spec.providerID"), format!("azure://{}", stage.set_id()));
    assert_eq!(
        [ready.text("status.version"), member.text("status.version")],
        [KUBERNETES_VERSION; 2]
    );
    assert!(
        ready.is("RoleAssignmentReady", True) && ready.condition("BootstrapSucceeded").is_none()
    );
    assert!(member.is("NodeHealthy", True) && member.at("status.nodeRef.name").is_string());

    let edit =
        |at: usize, spec| [crate::harness::merged(objects[at].clone(), json!({"spec": spec}))];
    assert_eq!(change(&edit(2, json!({"replicas": 3})), 3).await, ["0", "1", "2"]);
    assert_eq!(change(&edit(2, json!({"replicas": 2})), 2).await, ["1", "2"]);
    let tags = json!({"old": null, "new": "1"});
    assert_eq!(change(&edit(0, json!({"additionalTags": tags})), 2).await, ["1", "2"]);
    assert!(stage.set()["tags"]["old"].is_null() && stage.set()["tags"]["new"] == "1");
    let newer = json!({"additionalTags": tags, "template": {"image": image("2.0.0")}});
    assert_eq!(change(&edit(0, newer), 2).await, ["3", "4"]);

    stage.planned_deletion(Kind::MachinePool, POOL).await;
    stage.cloud.assert_as_before().await;
}

#[tokio::test]
async fn a_flexible_pool_rolls_to_a_new_size_and_spares_a_vm_that_has_joined_it() {
    let stage = Stage::of(builder().sync_period(secs(2))).await;
    let template = json!({"image": image("1.0.0"), "osDisk": {"osType": "Windows"}});
    let pool =
        stage.ready_pool(2, json!({"orchestrationMode": "Flexible", "template": template})).await;
    let (old, vms) = (settled_with(&stage, &pool, 2).await, "Microsoft.Compute/virtualMachines");
    assert_eq!(stage.simulator().list(vms).len(), 2);

    stage.simulator().add_size("Standard_Larger", 8, 32);
    stage.operator.restart().await;
    pool.patch(json!({"spec": {"template": {"vmSize": "Standard_Larger"}}})).await;
    assert!(settled_with(&stage, &pool, 2).await.iter().all(|it| !old.contains(it)));
    for vm in stage.simulator().list(vms) {
        assert_eq!(vm["properties"]["hardwareProfile"]["vmSize"], "Standard_Larger");
    }
    for replicas in [3, 2] {
        scale(&stage, &pool, replicas).await;
        settled_with(&stage, &pool, replicas).await;
        assert_eq!(stage.simulator().list("Microsoft.Compute/disks").len(), replicas);
    }
    let plan = stage.plan(&["--delete", &format!("Cluster/{}", stage.name)]).await;
    assert!(
        plan.lines().contains(&format!("delete resource group {}", stage.name)),
        "{:#}",
        plan.json
    );

    let id = |path: &str| resource_id(&stage.name, &format!("Microsoft.{path}"));
    let (guest, interface) =
        (id("Compute/virtualMachines/guest"), id("Network/networkInterfaces/guest"));
    let subnet =
        id(&format!("Network/virtualNetworks/{0}-vnet/subnets/{0}-node-subnet", stage.name));
    let address = json!({"name": "a", "properties": {"subnet": {"id": subnet}}});
    let body = |properties| json!({"location": stage.facts.location, "properties": properties});
    stage.simulator().put(&interface, body(json!({"ipConfigurations": [address]}))).unwrap();
    let vm = body(json!({
        "virtualMachineScaleSet": {"id": stage.set_id()},
        "hardwareProfile": {"vmSize": SIZE},
        "storageProfile": {
            "imageReference": image("1.0.0")["marketplace"],
            "osDisk": {"createOption": "FromImage", "deleteOption": "Delete"},
        },
        "osProfile": {"computerName": "guest", "adminUsername": "capi", "adminPassword": "Unused-Passw0rd"},
        "networkProfile": {"networkInterfaces": [{"id": interface, "properties": {"deleteOption": "Delete"}}]},
    }));
    stage.simulator().put(&guest, vm).unwrap();
    pool.delete().await;
    pool.until("the guest holds it up", |it| it.message(DEGRADED).contains("guest")).await;
    stage.simulator().delete(&guest).unwrap();
    stage.delete_pool_and_find_nothing_left().await;
}

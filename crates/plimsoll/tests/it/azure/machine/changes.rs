//! Edits of a machine that is running.

use super::*;

#[tokio::test]
async fn p_16_tags_and_extensions_follow_the_spec_and_others_tags_stay() {
    let world = with_cluster(World::builder()).await;
    world.simulator().add_policy_tag("costcentre", "42");
    let script = |command: &str| {
        let settings = json!({"commandToExecute": command});
        json!([{"name": "CustomScript", "publisher": "Microsoft.Azure.Extensions", "version": "2.1", "protectedSettings": settings}])
    };
    let machine = worker(
        &world,
        "node",
        json!({"additionalTags": {"a": "1", "b": "1"}, "vmExtensions": script("first")}),
    )
    .await;
    machine.ready().await;
    let before = machine.history().await.len();

    let edit = |spec: &mut Value| {
        spec["additionalTags"] = json!({"a": null, "b": "2"});
        spec["vmExtensions"] = script("second");
    };
    world.planned_edit(&machine, edit).await;
    let cluster = world.object(Kind::AzureCluster, "demo");
    world.planned_edit(&cluster, |spec| spec["additionalTags"] = json!({"b": "0", "c": "3"})).await;
    let tags = || world.simulator().get(&vm_id("node")).unwrap()["tags"].clone();
    eventually("the cluster's tag to arrive", async || tags()["c"] == "3").await;
    assert_eq!(
        json!(["a", "b", "costcentre"].map(|name| tags()[name].clone())),
        json!([null, "2", "42"])
    );
    let sent: Vec<_> =
        world.cloud.writes().into_iter().filter(|it| it.path.ends_with("/CustomScript")).collect();
    let commands: Vec<_> = sent
        .iter()
        .map(|it| &it.body["properties"]["protectedSettings"]["commandToExecute"])
        .collect();
    assert_eq!(commands, ["first", "second"]);

    world.planned_edit(&machine, |spec| spec["vmExtensions"] = Value::Null).await;
    assert_eq!(machine.ready().await.condition("VMExtensionsReady"), None);
    assert_eq!(world.simulator().get(&format!("{}/extensions/CustomScript", vm_id("node"))), None);
    assert!(machine.history().await[before..].iter().all(|it| it.is(READY, True)));
}

#[tokio::test]
async fn p_6_what_is_removed_around_a_running_vm_is_repaired_while_it_stays_ready() {
    let world = with_cluster(World::builder().sync_period(secs(1))).await;
    let machine = world
        .machine("demo", "node", Role::ControlPlane, json!({"identity": "SystemAssigned"}))
        .await;
    machine.ready().await;
    let (azure, before) = (world.simulator(), machine.history().await.len());
    let roles = || azure.list("Microsoft.Authorization/roleAssignments");
    let interface = resource_id("demo", "Microsoft.Network/networkInterfaces/node-nic");
    let links = ["loadBalancerBackendAddressPools", "loadBalancerInboundNatRules"]
        .map(|list| format!("/properties/ipConfigurations/0/properties/{list}"));
    let rule = "Microsoft.Network/loadBalancers/demo-public-lb/inboundNatRules/node";

    azure.delete(roles()[0]["id"].as_str().unwrap()).unwrap();
    let unlink =
        |it: &mut Value| links.iter().for_each(|list| *it.pointer_mut(list).unwrap() = json!([]));
    azure.edit(&interface, unlink).unwrap();
    azure.delete(&resource_id("demo", rule)).unwrap();
    let is_linked =
        |list: &String| azure.get(&interface).unwrap().pointer(&format!("{list}/0")).is_some();
    eventually("all to be repaired", async || roles().len() == 1 && links.iter().all(is_linked))
        .await;
    machine.ready().await;
    assert!(machine.history().await[before..].iter().all(|it| it.is(READY, True)));
}

//! What each kind of machine has, in Azure and in its status.

use std::collections::BTreeSet;

use plimsoll_lab::azure::{SUBSCRIPTION, ZONELESS_LOCATION};

use super::*;

fn own_conditions(version: &Version) -> BTreeSet<String> {
    let summaries = [READY, PROGRESSING, RETRYING, DEGRADED, PAUSED];
    let own = version.conditions().into_iter().filter(|it| !summaries.contains(&it.kind.as_str()));
    own.inspect(|it| assert_eq!(it.status, True, "{it:?}")).map(|it| it.kind).collect()
}

#[tokio::test]
async fn each_machine_has_exactly_the_conditions_that_apply_and_leaves_nothing() {
    use Role::{ControlPlane, Worker};
    let world = World::start().await;
    let identity =
        world.cloud.id("identities", "Microsoft.ManagedIdentity/userAssignedIdentities/nodes");
    world.cloud.bring_group("identities").await;
    world.cloud.bring(&identity, json!({})).await;
    world.cloud.bring_group("images").await;
    for path in ["", "/images/n", "/images/n/versions/1.0.0"] {
        let id = world.cloud.id("images", &format!("Microsoft.Compute/galleries/g{path}"));
        world.cloud.bring(&id, json!({})).await;
    }
    world.cluster("demo", json!({})).await;
    world.cluster("flat", json!({"location": ZONELESS_LOCATION})).await;
    world.all_ready().await;
    world.cloud.remember().await;

    let extension = json!([{"name": "CustomScript", "publisher": "Microsoft.Azure.Extensions", "version": "2.1"}]);
    let marketplace = json!({"marketplace": {"publisher": "p", "offer": "o", "sku": "s", "version": "1.0.0", "thirdPartyImage": true}});
    let gallery = json!({"gallery": "g", "name": "n", "version": "1.0.0", "subscriptionID": SUBSCRIPTION, "resourceGroup": "images"});
    let disks = json!([{"nameSuffix": "etcd", "diskSizeGB": 64}]);
    let secure = json!({"securityType": "TrustedLaunch", "uefiSettings": {"secureBootEnabled": true}, "encryptionAtHost": true});
    let ssh = "InboundNATRulesReady";
    let table = [
        ("demo", "worker", Worker, json!({}), ""),
        ("demo", "first", ControlPlane, json!({"dataDisks": disks}), ssh),
        (
            "demo",
            "second",
            ControlPlane,
            json!({"image": marketplace, "securityProfile": secure}),
            ssh,
        ),
        (
            "demo",
            "public",
            Worker,
            json!({"allocatePublicIP": true, "networkInterfaces": [{"privateIPConfigs": 2}, {"subnetName": "demo-controlplane-subnet"}]}),
            "PublicIPsReady",
        ),
        (
            "demo",
            "system",
            Worker,
            json!({"identity": "SystemAssigned", "image": {"computeGallery": gallery}}),
            "RoleAssignmentReady",
        ),
        (
            "demo",
            "user",
            Worker,
            json!({"identity": "UserAssigned", "userAssignedIdentities": [{"providerID": format!("azure://{identity}")}]}),
            "VMIdentitiesReady",
        ),
        (
            "demo",
            "scripted",
            Worker,
            json!({"vmExtensions": extension, "image": {"sharedGallery": gallery}}),
            "VMExtensionsReady",
        ),
        (
            "demo",
            "windows-with-a-long-name",
            Worker,
            json!({"osDisk": {"osType": "Windows"}, "disableVMBootstrapExtension": false}),
            "BootstrapSucceeded",
        ),
        ("flat", "flat-0", Worker, json!({}), "AvailabilitySetReady"),
        ("flat", "flat-1", Worker, json!({}), "AvailabilitySetReady"),
        ("flat", "flat-spot", Worker, json!({"spotVMOptions": {"maxPrice": "0.5"}}), ""),
        (
            "flat",
            "flat-first",
            ControlPlane,
            json!({}),
            "AvailabilitySetReady InboundNATRulesReady",
        ),
    ];
    let machines = table.iter().map(|(cluster, name, role, changes, _)| {
        let zone = json!({"spec": {"failureDomain": (*name == "worker").then_some("2")}});
        world.machine_with(cluster, name, *role, changes.clone(), zone)
    });
    world.planned(futures::future::join_all(machines)).await;
    for (_, name, _, _, further) in &table {
        let version = world.object(Kind::AzureMachine, name).ready().await;
        let expected = ["VMRunning", "NetworkInterfacesReady", "DisksReady"]
            .into_iter()
            .chain(further.split_whitespace());
        assert_eq!(own_conditions(&version), expected.map(String::from).collect(), "{name}");
        assert_eq!((version.text("status.vmState"), operations(&version)), ("Succeeded", &[][..]));
    }

    let worker = world.object(Kind::AzureMachine, "worker").get().await;
    assert_eq!(worker.text("spec.providerID"), format!("azure://{}", vm_id("worker")));
    assert_eq!(worker.text("spec.networkInterfaces.0.subnetName"), "demo-node-subnet");
    assert_eq!(world.simulator().get(&vm_id("worker")).unwrap()["zones"], json!(["2"]));
    let public = world.object(Kind::AzureMachine, "public").get().await;
    let kinds: Vec<_> =
        public.at("status.addresses").as_array().unwrap().iter().map(|it| &it["type"]).collect();
    assert_eq!(kinds, ["InternalDNS", "InternalIP", "ExternalIP", "InternalIP", "InternalIP"]);
    assert!(world.simulator().get(&vm_id("windows-w--name")).is_some());
    let balancer = world.cloud.get("demo", "Microsoft.Network/loadBalancers/demo-public-lb").await;
    let rules = balancer["properties"]["inboundNatRules"].as_array().unwrap().iter();
    let ports: BTreeSet<_> =
        rules.map(|it| it["properties"]["frontendPort"].as_u64().unwrap()).collect();
    assert_eq!(ports, [22, 2201].into());
    assert_eq!(
        balancer["properties"]["backendAddressPools"][0]["properties"]["backendIPConfigurations"]
            .as_array()
            .unwrap()
            .len(),
        2
    );

    let plan = world.planned_deletion(Kind::Machine, "flat-0").await;
    assert_eq!(plan.kept(), ["availability set flat_flat-md-0-as"]);
    world.cloud.get("flat", "Microsoft.Compute/availabilitySets/flat_flat-md-0-as").await;
    let rest =
        table.iter().filter(|it| it.1 != "flat-0").map(|it| world.object(Kind::Machine, it.1));
    world.planned(futures::future::join_all(rest.map(async |it| it.delete().await))).await;
    world.cloud.assert_as_before().await;
}

#[tokio::test]
async fn settled_machines_cause_no_write_and_no_reads_of_their_own() {
    let world = with_cluster(World::builder().sync_period(secs(2))).await;
    let extras = json!({"identity": "SystemAssigned", "allocatePublicIP": true, "disableVMBootstrapExtension": false});
    let names: Vec<_> = (0..6).map(|number| format!("node-{number}")).collect();
    for name in &names {
        worker(&world, name, extras.clone()).await;
    }
    world.all_ready().await;
    let lists = async |least| {
        eventually("the VMs to be listed again", async || {
            count(&world, "GET", "/Microsoft.Compute/virtualMachines") >= least
        })
        .await
    };
    // Lets the last events be sent.
    world.simulator().clear_calls();
    lists(3).await;

    let (written, started) = (world.kubernetes_writes().len(), std::time::Instant::now());
    world.simulator().clear_calls();
    lists(6).await;
    let (calls, periods) = (world.simulator().calls(), started.elapsed().as_secs() / 2 + 1);
    for call in &calls {
        assert!(
            call.is_read() && !call.path.contains("node-") || call.path.contains("demo-node"),
            "{} {}",
            call.method,
            call.path
        );
        let repeats = calls.iter().filter(|it| it.path == call.path).count();
        assert!(
            repeats as u64 <= periods,
            "{} was read {repeats} times in {periods} periods",
            call.path
        );
    }
    assert_eq!((world.cloud.writes().len(), world.kubernetes_writes().len()), (0, written));
}

#[tokio::test]
async fn a_machine_names_what_it_waits_for_and_needs_no_cluster_to_be_admitted() {
    let world = World::start().await;
    let no_data = json!({"spec": {"bootstrap": {"dataSecretName": null, "configRef": {"apiGroup": "example.com", "kind": "Config", "name": "a"}}}});
    let machine = world.machine_with("demo", "node", Role::Worker, json!({}), no_data).await;
    world.cluster("demo", json!({})).await;
    let waiting = machine
        .until("bootstrap data is awaited", |it| {
            it.reason("VMRunning") == "WaitingForBootstrapData"
        })
        .await;
    assert_eq!(waiting.at("status.conditions.0.severity"), "Info");
    // The bootstrap provider reads this to make the data.
    world.object(Kind::Secret, "node-azure-json").get().await;
    assert_eq!(count(&world, "PUT", "node-nic"), 0);
}

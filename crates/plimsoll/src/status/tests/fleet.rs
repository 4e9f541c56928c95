//! Many clusters, and the lesser kinds.

use super::*;

fn member(kind: Kind, name: &str) -> Object {
    object(kind, name, READY).in_cluster("prod")
}

#[test]
fn a_rare_problem_stands_out_in_a_fleet() {
    let fleet = (0..500).map(|number| {
        let outage = format!("credentials: Keystone {number} is down");
        let conditions = match number {
            499 => [("Ready", "True", ""), ("Degraded/Unheard", "True", "bastion: broken")],
            ..200 => [("Ready", "True", ""), ("Retrying/Other", "True", &*outage)],
            _ => [READY[0], READY[1]],
        };
        object(AzureCluster, &format!("c{number:03}"), &conditions)
    });
    let trees = trees(fleet);
    let expected = "500 in all: 1 degraded, 200 retrying, 299 ready (--expand shows each)

AzureCluster/c499 in team  Degraded, still ready (for 40s)
   bastion: broken

AzureCluster/c000 in team  Retrying, still ready (for 40s)
   credentials: Keystone 0 is down

AzureCluster/c001 in team  Retrying, still ready (for 40s)
   credentials: Keystone 1 is down

AzureCluster/c002 in team  Retrying, still ready (for 40s)
   credentials: Keystone 2 is down

197 more AzureClusters     Retrying (as above)
   team/c003, team/c004, team/c005, team/c006, team/c007, …

299 AzureClusters          Ready
   team/c200, team/c201, team/c202, team/c203, team/c204, …
";
    assert_eq!(text(&trees), expected);
    let expanded = Look { style: Style::default(), now: Timestamp::UNIX_EPOCH, expand: true };
    assert_eq!(expanded.text(&trees).matches("AzureCluster/").count(), 500);
}

#[test]
fn a_broken_machine_comes_before_the_many_that_are_well() {
    let mut objects = vec![member(AzureCluster, "prod")];
    objects.extend((0..40).map(|number| member(AzureMachine, &format!("m{number:02}"))));
    objects
        .push(object(AzureMachine, "z", &[("Ready", "False", "VM: stopped")]).in_cluster("prod"));
    let expected = "AzureCluster/prod in team  Ready
├─ AzureMachine/z          Not ready
│     VM: stopped
└─ 40 AzureMachines        Ready
      m00, m01, m02, m03, m04, …
";
    assert_eq!(text(&trees(objects)), expected);
}

#[test]
fn pools_and_templates_with_a_status_find_their_cluster() {
    let trees = trees([
        member(AzureCluster, "prod"),
        member(AzureMachinePool, "pool"),
        member(AzureMachinePoolMachine, "pool-0").owned_by(AzureMachinePool, "pool"),
        member(OpenStackCluster, "prod"),
        member(OpenStackFloatingIPPool, "own"),
        object(OpenStackFloatingIPPool, "shared", READY),
        object(OpenStackMachineTemplate, "sized", READY).owned_by(Cluster, "prod"),
        object(OpenStackMachineTemplate, "unused", &[]).owned_by(Cluster, "prod"),
    ]);
    let names = |tree: &Node| tree.all().map(|it| &*it.name).collect::<Vec<_>>().join(" ");
    assert_eq!(
        Vec::from_iter(trees.iter().map(names)),
        ["prod own sized", "shared", "prod pool pool-0"]
    );
    assert_eq!(trees[2].children.len(), 1);
}

#[test]
fn an_identity_stands_for_its_users() {
    let user = |kind, name, identity| {
        let mut user = object(kind, name, READY);
        user.1["spec"]["identityRef"] = identity;
        user
    };
    let trees = trees([
        user(OpenStackCluster, "a", json!({ "type": "ClusterIdentity", "name": "main" })),
        user(OpenStackCluster, "b", json!({ "type": "Secret", "name": "main" })),
        user(AzureCluster, "c", json!({ "name": "main" })),
    ]);
    for (selection, due) in [("osci/main", "a"), ("azureclusteridentities/main", "c")] {
        let found = selection.parse::<Selection>().unwrap().find(trees.clone());
        assert_eq!(Vec::from_iter(found.iter().map(|it| &it.name)), [due]);
    }
}

#[test]
fn what_may_not_be_read_is_not_called_absent() {
    let text = text(&trees_without(&[AzureCluster], [cluster("prod", "AzureCluster")]));
    assert!(text.contains("Unknown\n   infrastructure: you may not list AzureClusters"), "{text}");
}

//! What each difference means, and the objects that CAPO leaves.

use super::*;
use crate::api::{OpenStackCluster, OpenStackMachine, OpenStackServer};

fn old(kind: &str, sections: &str) -> Value {
    object(kind, "v1beta1", yaml(&format!("{{{sections}}}")))
}

fn new(kind: &str, sections: &str) -> Value {
    object(kind, "v1beta2", yaml(&format!("{{{sections}}}")))
}

#[track_caller]
fn assert_twins(kind: &str, in_v1beta1: &str, in_v1beta2: &str) {
    let (old, new) = (old(kind, in_v1beta1), new(kind, in_v1beta2));
    assert_eq!(up(&old), new);
    assert_eq!(down(&new), old);
}

#[test]
fn a_clusters_fields_move_and_turn() {
    let old = "{apiServerPort: 1, apiServerFixedIP: a, apiServerFloatingIP: b, tags: [t],
                disableAPIServerFloatingIP: true, apiServerLoadBalancer: {enabled: true},
                disableExternalNetwork: false, networkMTU: 1400, disablePortSecurity: true,
                externalRouterIPs: [{fixedIP: c}],
                managedSecurityGroups: {allNodesSecurityGroupRules: [{name: d}]},
                bastion: {spec: {flavorID: e, ports: [{disablePortSecurity: false}]}}}";
    let new = "{apiServer: {port: 1, fixedIP: a, floatingIP: b, enableFloatingIP: false,
                            managedLoadBalancer: {enabled: true}}, tags: [t],
                enableExternalNetwork: true, managedNetwork: {mtu: 1400, enablePortSecurity: false},
                managedRouter: {externalIPs: [{fixedIP: c}]},
                managedSecurityGroups: {clusterNodesSecurityGroupRules: [{name: d}]},
                bastion: {spec: {flavor: {id: e}, ports: [{enablePortSecurity: true}]}}}";
    assert_twins(CLUSTER, &format!("spec: {old}"), &format!("spec: {new}"));
    let template = |spec| format!("spec: {{template: {{spec: {spec}}}}}");
    assert_twins(CLUSTER_TEMPLATE, &template(old), &template(new));
    assert_twins(
        MACHINE_TEMPLATE,
        &template("{flavor: a}"),
        &template("{flavor: {filter: {name: a}}}"),
    );
}

#[test]
fn an_object_needs_no_spec() {
    KINDS.into_iter().for_each(|kind| assert_twins(kind, "", ""));
}

#[test]
fn what_the_controller_writes_suits_v1beta1_readers_and_needs_no_annotation() {
    assert_twins(
        CLUSTER,
        "status: {ready: true, initialization: {provisioned: true},
           failureDomains: {a: {controlPlane: true}, b: {controlPlane: false}},
           network: {id: a, name: '', subnets: [{id: b, name: '', cidr: c}]},
           apiServerLoadBalancer: {id: a, name: b, ip: '', internalIP: c},
           conditions: [
             {type: Ready, status: 'False', reason: Lost, message: gone, severity: Error},
             {type: Retrying, status: 'False', reason: AsExpected, observedGeneration: 2},
             {type: Degraded, status: 'True', reason: Lost, message: gone}]}",
        "status: {initialization: {provisioned: true},
           failureDomains: [{name: a, controlPlane: true}, {name: b, controlPlane: false}],
           network: {id: a, subnets: [{id: b, cidr: c}]},
           apiServerManagedLoadBalancer: {id: a, name: b, internalIP: c},
           conditions: [
             {type: Ready, status: 'False', reason: Lost, message: gone},
             {type: Retrying, status: 'False', reason: AsExpected, message: '', observedGeneration: 2},
             {type: Degraded, status: 'True', reason: Lost, message: gone}]}",
    );
    assert_twins(
        MACHINE,
        "status: {ready: false, conditions: [{type: Ready, status: 'False', reason: A, severity: Info}]}",
        "status: {conditions: [{type: Ready, status: 'False', reason: A, message: ''}]}",
    );
}

/// As the system behind an externally managed cluster may do.
#[test]
fn ready_alone_sets_the_latch() {
    let converted = up(&old(CLUSTER, "status: {ready: true}"));
    assert_eq!(converted["status"], json!({"initialization": {"provisioned": true}}));
}

#[test]
fn a_failure_lasts_only_until_status_is_next_written() {
    let failed = old(
        MACHINE,
        "status: {ready: false, failureReason: UpdateError, failureMessage: gone, conditions: [
           {type: Ready, status: 'False', reason: not a word, severity: Error},
           {type: InstanceReady, status: 'True'}]}",
    );
    let mut converted = up(&failed);
    let expected = "[{type: Ready, status: 'False', reason: NoReasonReported, message: ''},
                     {type: InstanceReady, status: 'True', reason: Ready, message: ''}]";
    assert_eq!(converted["status"], json!({"conditions": yaml(expected)}));
    converted["spec"] = json!({"tags": ["a"]});
    assert_eq!(down(&converted)["status"], failed["status"]);
    converted["status"]["conditions"] = json!([]);
    assert_eq!(down(&converted)["status"], json!({"ready": false, "conditions": []}));
}

#[test]
fn capos_copy_gives_back_only_what_was_lost() {
    let copy =
        "{spec: {flavor: small, flavorID: '2', tags: [then], trunk: true}, status: {ready: false}}";
    let with_copy = |sections: &str, copy: &str| {
        let mut object = new(MACHINE, sections);
        object["metadata"]["annotations"] = json!({ANNOTATION: copy});
        down(&object)
    };
    let copy = &yaml(copy).to_string();
    assert_eq!(
        with_copy("spec: {flavor: {id: '2'}, tags: [now]}", copy),
        old(MACHINE, "spec: {flavor: small, flavorID: '2', tags: [now]}")
    );
    for copy in [copy, "{", "[]", r#"{"spec": 1}"#, r#"{"spec": {"flavor": {"id": "4"}}}"#] {
        assert_eq!(
            with_copy("spec: {flavor: {id: '3'}}", copy),
            old(MACHINE, "spec: {flavorID: '3'}")
        );
    }
}

#[test]
fn a_templates_metadata_outlasts_an_edit_in_v1beta1() {
    let template = |tag| {
        format!("spec: {{template: {{metadata: {{labels: {{a: b}}}}, spec: {{tags: [{tag}]}}}}}}")
    };
    let mut edited = down(&new(CLUSTER_TEMPLATE, &template("then")));
    edited["spec"]["template"]["spec"]["tags"] = json!(["now"]);
    assert_eq!(up(&edited), new(CLUSTER_TEMPLATE, &template("now")));
}

#[test]
fn no_copy_is_left_where_it_would_make_the_object_unreadable() {
    let mut crowded = old(MACHINE, "spec: {flavor: small, flavorID: '2'}");
    crowded["metadata"]["annotations"] = json!({"a": "x".repeat((256 << 10) - 20)});
    assert_eq!(up(&crowded)["metadata"], crowded["metadata"]);
}

#[test]
fn unknown_versions_and_kinds_are_refused() {
    let refusal = |kind, version| super::super::convert(old(kind, ""), version).unwrap_err();
    assert!(refusal(CLUSTER, "v1alpha7").contains("v1alpha7"));
    assert!(refusal(SERVER, "v1beta2").contains(SERVER));
}

#[test]
fn what_capo_0_14_really_stored_converts_and_comes_back() {
    let mut seen = 0;
    for file in ["observed/ready.yaml", "observed/ready-lb.yaml"] {
        let Some(text) = plimsoll_lab::upstream::read(file) else { return };
        let documents: Vec<Value> = serde_saphyr::from_multiple(&text).unwrap();
        let items = |it: Value| it["items"].as_array().cloned().unwrap_or_else(|| vec![it]);
        for stored in documents.into_iter().flat_map(items) {
            let kind = stored["kind"].as_str().unwrap();
            let provisioned = match kind {
                CLUSTER => read::<OpenStackCluster>(up(&stored)).status.unwrap().provisioned(),
                MACHINE => read::<OpenStackMachine>(up(&stored)).status.unwrap().provisioned(),
                SERVER => read::<OpenStackServer>(stored.clone()).status.unwrap().ready,
                _ => continue,
            };
            assert!(provisioned, "{stored}");
            assert_fits(
                &stored,
                &schema_of(kind, if kind == SERVER { "v1alpha1" } else { "v1beta1" }),
            );
            assert!(kind == SERVER || down(&up(&stored)) == stored, "{stored}");
            seen += 1;
        }
    }
    assert_eq!(seen, 7);
}

fn read<K: serde::de::DeserializeOwned>(object: Value) -> K {
    serde_json::from_value(object).unwrap()
}

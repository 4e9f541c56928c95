//! The defaults that live in code, and the report of unserved fields.

use serde::de::DeserializeOwned;

use super::*;
use crate::api::{OpenStackClusterSpec, OpenStackMachineSpec, OpenStackServerSpec};

fn spec<S: DeserializeOwned>(kind: &str, patch: &str) -> S {
    serde_json::from_value(sample(kind, &[patch])["spec"].take()).unwrap()
}

fn cluster(patch: &str) -> OpenStackClusterSpec {
    spec(CLUSTER, patch)
}

#[test]
fn optional_parts_are_on_when_present_unless_disabled() {
    assert!(cluster("").load_balancer().is_none() && cluster("").bastion().is_none());
    let on = cluster("bastion: {}, apiServer: {managedLoadBalancer: {}}");
    assert!(on.load_balancer().is_some() && on.bastion().is_some());
    let off =
        cluster("bastion: {enabled: false}, apiServer: {managedLoadBalancer: {enabled: false}}");
    assert!(off.load_balancer().is_none() && off.bastion().is_none());
}

#[test]
fn a_floating_ip_takes_an_external_network() {
    assert!(cluster("").floating_ip_enabled());
    assert!(!cluster("apiServer: {enableFloatingIP: false}").floating_ip_enabled());
    assert!(!cluster("enableExternalNetwork: false").floating_ip_enabled());
}

#[test]
fn the_api_port_comes_from_a_whole_endpoint_first() {
    for (patch, port) in [
        ("", 6443),
        ("apiServer: {port: 0}", 6443),
        ("controlPlaneEndpoint: {port: 8443}", 8443),
        ("apiServer: {port: 443}, controlPlaneEndpoint: {port: 8443}", 443),
        ("apiServer: {port: 443}, controlPlaneEndpoint: {host: a, port: 8443}", 8443),
    ] {
        assert_eq!(cluster(patch).api_port(), port, "{patch}");
    }
}

#[test]
fn port_security_is_read_in_either_spelling() {
    let ports = "ports: [{}, {disablePortSecurity: true}, {enablePortSecurity: false},
                         {disablePortSecurity: true, enablePortSecurity: true}]";
    let ports = spec::<OpenStackServerSpec>(SERVER, ports).ports;
    let settings: Vec<_> = ports.iter().map(|port| port.port_security()).collect();
    assert_eq!(settings, [None, Some(false), Some(false), Some(true)]);
}

#[test]
fn unserved_fields_are_named_in_full() {
    let all = "identityRef: {type: ClusterIdentity, name: a, cloudName: a}, trunk: true,
        additionalBlockDevices: [{name: a, sizeGiB: 1, storage: {type: Local}}],
        serverGroup: {id: a}, image: {filter: null, imageRef: {name: a}},
        schedulerHintAdditionalProperties: [{name: a, value: {type: Bool, bool: true}}],
        floatingIPPoolRef: {kind: a, name: a},
        ports: [{}, {trunk: true, hostID: a, vnicType: direct, profile: {trustedVF: true},
                     allowedAddressPairs: [{ipAddress: 10.0.0.1}], propagateUplinkStatus: false,
                     valueSpecs: [{name: a, key: a, value: a}]}]";
    let fields = [
        "identityRef.type",
        "trunk",
        "additionalBlockDevices",
        "serverGroup",
        "schedulerHintAdditionalProperties",
        "image.imageRef",
        "floatingIPPoolRef",
        "ports[1].trunk",
        "ports[1].hostID",
        "ports[1].vnicType",
        "ports[1].profile",
        "ports[1].allowedAddressPairs",
        "ports[1].valueSpecs",
        "ports[1].propagateUplinkStatus",
    ];
    let under = |prefix| fields.map(|field| format!("{prefix}.{field}"));
    assert_eq!(spec::<OpenStackServerSpec>(SERVER, all).unserved(), under("spec"));
    let machine = spec::<OpenStackMachineSpec>(MACHINE, all);
    assert_eq!(machine.unserved("spec.bastion.spec"), under("spec.bastion.spec"));

    let tuned = cluster(
        "apiServer: {managedLoadBalancer: {additionalPorts: [22],
        allowedCIDRs: [10.0.0.0/8], monitor: {delay: 1}, provider: ovn, flavor: a}}",
    );
    let fields = ["additionalPorts", "allowedCIDRs", "monitor", "provider", "flavor"];
    assert_eq!(
        tuned.unserved(),
        fields.map(|field| format!("spec.apiServer.managedLoadBalancer.{field}"))
    );
}

#[test]
fn values_without_effect_are_not_unserved() {
    let idle = "trunk: false, ports: [{trunk: false, hostID: '', vnicType: normal, profile: {}}]";
    assert!(spec::<OpenStackMachineSpec>(MACHINE, idle).unserved("spec").is_empty());
    for balancer in ["monitor: {delay: 0}, provider: ''", "enabled: false, provider: ovn"] {
        let patch = format!("apiServer: {{managedLoadBalancer: {{{balancer}}}}}");
        assert!(cluster(&patch).unserved().is_empty(), "{balancer}");
    }
}

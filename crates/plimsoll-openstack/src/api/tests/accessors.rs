//! The defaults that live in code.

use serde::de::DeserializeOwned;

use super::*;
use crate::api::{OpenStackClusterSpec, OpenStackServerSpec};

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

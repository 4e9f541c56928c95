use serde_json::json;

use super::*;

const NEW: &str = "{}";
const PROVISIONED: &str = "{initialization: {provisioned: true}}";
/// Everything is found or built, though the cluster is not provisioned yet.
const BUILT: &str = "{
    network: {id: net, subnets: [{id: one, name: a, cidr: a}, {id: two, name: b, cidr: b}]},
    externalNetwork: {id: ext},
    router: {id: router},
    apiServerManagedLoadBalancer: {
        id: lb, ip: 192.0.2.1, loadBalancerNetwork: {id: vip, subnets: [{id: three, cidr: c}]}
    }
}";

/// A case is a patch that gives the old spec, a further patch that gives the new one, and the
/// field under `spec.` that is refused, if any.
#[track_caller]
fn check_each(kind: &str, status: &str, cases: &[(&str, &str, &str)]) {
    for (before, change, field) in cases {
        let (mut old, new) = (sample(kind, &[before]), sample(kind, &[before, change]));
        assert_ne!(old, new, "{change} changes nothing");
        old["status"] = yaml(status);
        let field = if field.is_empty() { String::new() } else { format!("spec.{field}") };
        assert_verdict(Review::update(&old, &new), &field);
    }
}

#[test]
fn a_running_cluster() {
    let bastion = "bastion: {spec: {flavor: {id: a}, image: {id: a}}}";
    let groups = "managedSecurityGroups: {}";
    let rules = "managedSecurityGroups: {allowAllInClusterTraffic: true,
                 workerNodesSecurityGroupRules: [{name: a, direction: egress}]}";
    let cases = [
        ("", "tags: [a], controlPlaneAvailabilityZones: [a], primarySubnet: {id: a}", ""),
        ("", "identityRef: {name: b, cloudName: b}", ""),
        ("", "identityRef: {region: b}", "identityRef.region"),
        ("", bastion, ""),
        (bastion, "bastion: {spec: {flavor: {id: b}}}", ""),
        (bastion, "bastion: null", ""),
        ("", groups, ""),
        (groups, rules, ""),
        (groups, "managedSecurityGroups: null", "managedSecurityGroups"),
        ("", "managedSubnets: [{cidr: 10.6.0.0/24, dnsNameservers: [192.0.2.1]}]", ""),
        ("", "managedSubnets: [{cidr: 10.7.0.0/24}]", "managedSubnets[0].cidr"),
        ("", "managedNetwork: {mtu: 1400}", "managedNetwork"),
        ("", "enableExternalNetwork: true, apiServer: {enableFloatingIP: true}, subnets: []", ""),
        ("", "apiServer: {enableFloatingIP: false}", "apiServer.enableFloatingIP"),
        ("", "enableExternalNetwork: false", "enableExternalNetwork"),
    ];
    check_each(CLUSTER, PROVISIONED, &cases);
}

#[test]
fn the_endpoint() {
    let endpoint = "controlPlaneEndpoint: {host: 192.0.2.2, port: 6443}";
    let private = "apiServer: {enableFloatingIP: false}";
    let fixed = "apiServer: {enableFloatingIP: false, fixedIP: 10.6.0.9, port: 443}";
    let cases = [
        ("", endpoint, ""),
        ("controlPlaneEndpoint: {port: 443}", endpoint, ""),
        ("controlPlaneEndpoint: {host: 192.0.2.2}", endpoint, ""),
        (endpoint, "controlPlaneEndpoint: {host: b}", "controlPlaneEndpoint.host"),
        (endpoint, "controlPlaneEndpoint: {port: 443}", "controlPlaneEndpoint.port"),
        (private, fixed, ""),
        (fixed, "apiServer: {fixedIP: 10.6.0.8}", "apiServer.fixedIP"),
        ("", "apiServer: {port: 443}", "apiServer.port"),
        ("", "apiServer: {floatingIP: 192.0.2.1}", ""),
        (endpoint, "apiServer: {floatingIP: 192.0.2.2}", ""),
        (endpoint, "apiServer: {floatingIP: 192.0.2.3}", "apiServer.floatingIP"),
        ("apiServer: {floatingIP: 192.0.2.1}", "apiServer: null", "apiServer.floatingIP"),
    ];
    check_each(CLUSTER, BUILT, &cases);
}

fn balancer(members: &str) -> String {
    format!("apiServer: {{managedLoadBalancer: {{{members}}}}}")
}

#[test]
fn the_load_balancer() {
    let on = &*balancer("");
    let cases = [
        ("", on, "apiServer.managedLoadBalancer"),
        ("", &balancer("enabled: false"), ""),
        (on, &balancer("enabled: false"), "apiServer.managedLoadBalancer.enabled"),
        (on, &balancer("allowedCIDRs: [10.0.0.0/8], monitor: {delay: 1}"), ""),
        (on, &balancer("additionalPorts: [22]"), ""),
        (on, &balancer("provider: ovn"), "apiServer.managedLoadBalancer.provider"),
        (on, &balancer("flavor: small"), "apiServer.managedLoadBalancer.flavor"),
    ];
    check_each(CLUSTER, BUILT, &cases);
    let corrected = balancer("provider: ovn, flavor: small, availabilityZone: a");
    check_each(CLUSTER, NEW, &[(on, &corrected, "")]);
}

#[test]
fn server_groups_the_ipv6_subnet_and_the_virtual_ip() {
    let group = "managedServerGroups: {worker: {policy: affinity}}";
    let ipv6 = "managedIPv6Subnet: {cidr: 'fd00::/64'}";
    let cases = [
        ("", group, ""),
        (group, "managedServerGroups: {controlPlane: {policy: affinity}}", ""),
        (group, "managedServerGroups: null", "managedServerGroups.worker"),
        (
            group,
            "managedServerGroups: {worker: {policy: anti-affinity}}",
            "managedServerGroups.worker.policy",
        ),
        ("", ipv6, "managedIPv6Subnet"),
        (ipv6, "managedIPv6Subnet: {cidr: 'fd01::/64'}", "managedIPv6Subnet.cidr"),
        ("", "apiServer: {managedVirtualIP: {}}", "apiServer.managedVirtualIP"),
        ("", "apiServer: {managedVirtualIP: {enabled: false}}", ""),
    ];
    check_each(CLUSTER, PROVISIONED, &cases);
}

#[test]
fn a_reference_can_be_corrected_until_it_is_used() {
    let lb = "apiServer.managedLoadBalancer";
    for (patch, field) in [
        ("externalNetwork: @", "externalNetwork"),
        ("network: @", "network"),
        ("subnets: [@]", "subnets[0]"),
        ("router: @", "router"),
        ("managedRouter: {externalIPs: [{subnet: @}]}", "managedRouter.externalIPs[0].subnet"),
        (&balancer("network: @"), &format!("{lb}.network")),
        (&balancer("subnets: [@]"), &format!("{lb}.subnets[0]")),
    ] {
        let [typo, fix] = ["{id: typo}", "{id: fix}"].map(|id| patch.replace('@', id));
        check_each(CLUSTER, NEW, &[(&typo, &fix, "")]);
        for status in [BUILT, PROVISIONED] {
            check_each(CLUSTER, status, &[(&typo, &fix, &format!("{field}.id"))]);
        }
    }
    let longer = ("subnets: [{id: a}]", "subnets: [{id: a}, {id: b}]", "");
    check_each(CLUSTER, "{network: {id: net}}", &[longer]);
    check_each(CLUSTER, BUILT, &[(longer.0, longer.1, "subnets")]);
}

#[test]
fn a_filter_gives_way_only_to_the_id_that_it_matched() {
    let lb = "apiServer.managedLoadBalancer";
    for (patch, filter, id, other, field) in [
        ("network: @", "{name: a}", "net", "ext", "network"),
        ("externalNetwork: @", "{name: a}", "ext", "net", "externalNetwork"),
        ("router: @", "{name: a}", "router", "net", "router"),
        ("subnets: [@]", "{name: b}", "two", "one", "subnets[0]"),
        ("subnets: [{id: one}, @]", "{tags: [a]}", "two", "one", "subnets[1]"),
        (&balancer("network: @"), "{name: a}", "vip", "net", &format!("{lb}.network")),
        (&balancer("subnets: [@]"), "{tags: [a]}", "three", "one", &format!("{lb}.subnets[0]")),
    ] {
        let with = |param: String| sample(CLUSTER, &[&patch.replace('@', &param)]);
        let mut old = with(format!("{{filter: {filter}}}"));
        old["status"] = yaml(BUILT);
        assert_verdict(Review::update(&old, &with(format!("{{id: {id}}}"))), "");
        let refusals = refusals(Review::update(&old, &with(format!("{{id: {other}}}"))));
        let named = refusals.iter().any(|it| it.starts_with(&format!("spec.{field}.id: ")));
        assert!(named, "{field}: {refusals:?}");
    }
    let cases = [("", "externalNetwork: {id: ext}", ""), ("", "router: {id: router}", "router")];
    check_each(CLUSTER, BUILT, &cases);
}

#[test]
fn machines_and_servers() {
    let port = "ports: [{}]";
    let identity = "identityRef: {name: a, cloudName: a, region: a}";
    let pairs = "ports: [{allowedAddressPairs: [{ipAddress: 10.6.0.9}]}]";
    let both = [
        (port, "tags: [a], ports: [{tags: [a]}]", ""),
        (port, "ports: [{}, {}]", "ports"),
        (port, "ports: [{nameSuffix: a}]", "ports[0].nameSuffix"),
        (identity, "identityRef: {name: b}", ""),
        (identity, "identityRef: {region: b}", "identityRef.region"),
        (identity, "identityRef: {region: null}", "identityRef.region"),
        ("", "image: {filter: {name: b}}", "image.filter.name"),
        ("", "trunk: false, configDrive: false, sshKeyName: '', securityGroups: []", ""),
        ("", "configDrive: true", "configDrive"),
    ];
    check_each(MACHINE, NEW, &both);
    check_each(SERVER, NEW, &both);
    let machine = [
        ("", "providerID: a", ""),
        ("providerID: a", "providerID: b", "providerID"),
        ("providerID: a", "providerID: null", "providerID"),
        ("", identity, ""),
        (port, pairs, ""),
    ];
    check_each(MACHINE, NEW, &machine);
    let insecure = "ports: [{disablePortSecurity: true}]";
    let server = [
        (port, pairs, ""),
        (insecure, "ports: [{enablePortSecurity: false}]", ""),
        (insecure, port, "ports[0].disablePortSecurity"),
    ];
    check_each(SERVER, NEW, &server);
    check_each(MACHINE_TEMPLATE, NEW, &[(port, pairs, "")]);
}

#[test]
fn only_a_topology_dry_run_may_change_templates_and_servers() {
    for (kind, change, field, exempt) in [
        (CLUSTER_TEMPLATE, "tags: [a]", "spec.template.spec.tags", true),
        (MACHINE_TEMPLATE, "tags: [a]", "spec.template.spec.tags", true),
        (SERVER, "flavor: large", "spec.flavor", true),
        (MACHINE, "flavor: {id: large}", "spec.flavor.id", false),
        (CLUSTER, "managedNetwork: {mtu: 1400}", "spec.managedNetwork", false),
    ] {
        let (old, plain) = (sample(kind, &[]), sample(kind, &[change]));
        let mut marked = plain.clone();
        marked["metadata"]["annotations"] = json!({ "topology.cluster.x-k8s.io/dry-run": "" });
        assert_verdict(Review::update(&old, &plain).with_dry_run(true), field);
        assert_verdict(Review::update(&old, &marked), field);
        let field = if exempt { "" } else { field };
        assert_verdict(Review::update(&old, &marked).with_dry_run(true), field);
    }
}

#[test]
fn a_stored_fault_blocks_nothing_but_a_new_one_does() {
    let faulty = "managedSubnets: [{cidr: 10.6.0.0/33}], tags: [a/b]";
    let cases = [
        (faulty, "controlPlaneEndpoint: {host: a, port: 6443}", ""),
        (faulty, "tags: [a/b, c]", ""),
        (faulty, "tags: [a/c]", "tags[0]"),
    ];
    check_each(CLUSTER, NEW, &cases);

    let mut old = sample(CLUSTER, &[faulty]);
    old["metadata"]["finalizers"] = json!(["example.com/hold"]);
    assert_verdict(Review::update(&old, &sample(CLUSTER, &[faulty])), "");
}

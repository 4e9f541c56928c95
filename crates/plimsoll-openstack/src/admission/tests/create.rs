use serde_json::json;

use super::*;

#[track_caller]
fn admits(kind: &str, patch: &str) {
    assert_verdict(Review::create(&sample(kind, &[patch])), "");
}

#[track_caller]
fn refuses(kind: &str, patch: &str, field: &str) {
    assert_verdict(Review::create(&sample(kind, &[patch])), field);
}

/// Puts each case's text at the `@` of `patch`. Its field, if any, lies under `prefix`.
#[track_caller]
fn check_each(kind: &str, patch: &str, prefix: &str, cases: &[(&str, Option<&str>)]) {
    for (text, field) in cases {
        let field = field.map(|field| format!("{prefix}{field}")).unwrap_or_default();
        assert_verdict(Review::create(&sample(kind, &[&patch.replace('@', text)])), &field);
    }
}

#[test]
fn subnet_ranges() {
    let patch = "managedSubnets: [{cidr: '@'}]";
    for cidr in ["10.6.0.0/30", "10.6.0.5/24", "2001:db8::/64", "2001:DB8:0::/64"] {
        admits(CLUSTER, &patch.replace('@', cidr));
    }
    let malformed = ["10.6.0.0/33", "10.6.0.0", "010.6.0.0/24", "10.6.0.0/+24", " 10.6.0.0/24"];
    let useless = ["10.6.0.0/31", "0.0.0.0/0", "127.0.0.0/24", "224.0.0.0/24"];
    for cidr in malformed.into_iter().chain(useless) {
        refuses(CLUSTER, &patch.replace('@', cidr), "spec.managedSubnets[0].cidr");
    }
}

#[test]
fn allocation_pools() {
    let patch = "managedSubnets: [{cidr: 10.6.0.0/24, allocationPools: [@]}]";
    let cases = [
        ("{start: 10.6.0.2, end: 10.6.0.254}", None),
        ("{start: 10.6.0.9, end: 10.6.0.9}, {start: 10.6.0.2, end: 10.6.0.8}", None),
        ("{start: 10.6.0.9, end: 10.6.0.9}, {start: 10.6.0.2, end: 10.6.0.9}", Some("[0]")),
        ("{start: 10.6.0.0, end: 10.6.0.9}", Some("[0].start")),
        ("{start: 10.6.0.1, end: 10.6.0.9}", Some("[0].start")),
        ("{start: 10.6.0.2, end: 10.6.0.255}", Some("[0].end")),
        ("{start: 10.6.0.2, end: 10.6.1.9}", Some("[0].end")),
        ("{start: 10.6.0.9, end: 10.6.0.2}", Some("[0].end")),
        ("{start: 10.6.0.2, end: '2001:db8::9'}", Some("[0].end")),
        ("{start: first, end: 10.6.0.9}", Some("[0].start")),
    ];
    check_each(CLUSTER, patch, "spec.managedSubnets[0].allocationPools", &cases);
}

#[test]
fn dns_servers() {
    let patch = "managedSubnets: [{cidr: 10.6.0.0/24, dnsNameservers: [@]}]";
    let cases = [
        ("192.0.2.1, '2001:db8::1'", None),
        ("'192.0.2.1,192.0.2.2'", Some("[0]")),
        ("192.0.2.1, 192.0.2.1", Some("[1]")),
    ];
    check_each(CLUSTER, patch, "spec.managedSubnets[0].dnsNameservers", &cases);
}

#[test]
fn security_group_rules() {
    let cases = [
        ("protocol: TCP, portRangeMin: 1, portRangeMax: 65535", None),
        ("protocol: '4', portRangeMin: 0, portRangeMax: 0", None),
        ("protocol: icmp, portRangeMin: 8, portRangeMax: 0", None),
        ("protocol: icmp, portRangeMin: 3, portRangeMax: 1", None),
        ("protocol: icmp, portRangeMax: 1", Some("portRangeMin")),
        ("protocol: icmp, portRangeMin: 256", Some("portRangeMin")),
        ("protocol: tcp, portRangeMin: 2, portRangeMax: 1", Some("portRangeMax")),
        ("protocol: udp, portRangeMin: 1, portRangeMax: 65536", Some("portRangeMax")),
        ("protocol: udp, portRangeMin: -1, portRangeMax: 1", Some("portRangeMin")),
        ("protocol: '6', portRangeMin: 22", Some("portRangeMax")),
        ("protocol: tcp, portRangeMin: 0, portRangeMax: 22", Some("portRangeMin")),
        ("protocol: gre, portRangeMin: 1, portRangeMax: 1", Some("protocol")),
        ("portRangeMin: 22, portRangeMax: 22", Some("protocol")),
        ("etherType: IPv4, remoteIPPrefix: 192.0.2.7", None),
        ("etherType: IPv6, remoteIPPrefix: '::/0'", None),
        ("etherType: IPv6, remoteIPPrefix: 0.0.0.0/0", Some("remoteIPPrefix")),
        ("remoteIPPrefix: anywhere", Some("remoteIPPrefix")),
        ("remoteManagedGroups: [bastion], remoteGroupID: ''", None),
        ("remoteManagedGroups: [worker], remoteGroupID: a", Some("remoteGroupID")),
        ("remoteGroupID: a, remoteIPPrefix: 10.0.0.0/8", Some("remoteIPPrefix")),
    ];
    for nodes in ["cluster", "controlPlane", "worker"] {
        let list = format!("{nodes}NodesSecurityGroupRules");
        let patch =
            format!("managedSecurityGroups: {{{list}: [{{name: a, direction: ingress, @}}]}}");
        check_each(CLUSTER, &patch, &format!("spec.managedSecurityGroups.{list}[0]."), &cases);
    }
}

#[test]
fn the_api_server() {
    let cases = [
        ("fixedIP: '', floatingIP: 192.0.2.1", None),
        ("fixedIP: 10.6.0.256", Some("fixedIP")),
        ("floatingIP: '2001:db8::1'", Some("floatingIP")),
    ];
    check_each(CLUSTER, "apiServer: {@}", "spec.apiServer.", &cases);
    let cases = [
        ("allowedCIDRs: [192.0.2.1, 10.0.0.0/8], additionalPorts: [22]", None),
        ("allowedCIDRs: [office], enabled: false", None),
        ("allowedCIDRs: [office]", Some("allowedCIDRs[0]")),
        ("additionalPorts: [0]", Some("additionalPorts[0]")),
        ("subnets: [{filter: {cidr: a}}]", Some("subnets[0].filter.cidr")),
    ];
    let patch = "apiServer: {managedLoadBalancer: {@}}";
    check_each(CLUSTER, patch, "spec.apiServer.managedLoadBalancer.", &cases);
}

#[test]
fn the_rest_of_a_cluster() {
    let bastion = "bastion: {spec: {flavor: {id: a}, image: {id: a}, tags: [a/b]}}";
    let router = "managedRouter: {externalIPs: [{subnet: {id: a}, fixedIP: a}]}";
    let cases = [
        (bastion, Some("bastion.spec.tags[0]")),
        (router, Some("managedRouter.externalIPs[0].fixedIP")),
        ("subnets: [{filter: {gatewayIP: a}}]", Some("subnets[0].filter.gatewayIP")),
        ("primarySubnet: {filter: {cidr: a}}", Some("primarySubnet.filter.cidr")),
    ];
    check_each(CLUSTER, "@", "spec.", &cases);
    check_each(CLUSTER_TEMPLATE, "@", "spec.template.spec.", &cases);
}

#[test]
fn a_cluster_needs_a_network_unless_something_else_provides_it() {
    refuses(CLUSTER, "managedSubnets: []", "spec.managedSubnets");
    admits(CLUSTER, "managedSubnets: null, network: {id: a}");
    admits(CLUSTER, "managedSubnets: null, subnets: [{id: a}]");
    admits(CLUSTER_TEMPLATE, "managedSubnets: null");
    let mut external = sample(CLUSTER, &["managedSubnets: null"]);
    external["metadata"]["annotations"] = json!({ "cluster.x-k8s.io/managed-by": "" });
    assert_verdict(Review::create(&external), "");
}

#[test]
fn tags_fit_the_service_that_gets_them() {
    let numbered = |count| (0..count).map(|n| format!("t{n}")).collect::<Vec<_>>().join(", ");
    let (longest, too_long) = ("é".repeat(60), "a".repeat(61));
    let (most, too_many) = (numbered(50), numbered(51));
    let cases = [
        ("'team=a b'", None),
        (&longest, None),
        (&most, None),
        (&too_long, Some("[0]")),
        (&too_many, Some("")),
        ("a, a/b", Some("[1]")),
        ("'a,b'", Some("[0]")),
        ("''", Some("[0]")),
    ];
    for kind in [CLUSTER, MACHINE, SERVER] {
        check_each(kind, "tags: [@]", "spec.tags", &cases);
    }
    let cases = [(&*"a/".repeat(127), None), ("''", None), (&"a".repeat(256), Some("[0]"))];
    check_each(MACHINE, "ports: [{tags: [@]}]", "spec.ports[0].tags", &cases);
}

#[test]
fn ports_and_disks() {
    let disk = "additionalBlockDevices: [{name: root, sizeGiB: 1, storage: {type: Local}}]";
    let disks = [
        (disk, None),
        (&format!("{disk}, rootVolume: {{sizeGiB: 1}}"), Some("additionalBlockDevices[0].name")),
    ];
    let ports = [
        ("enablePortSecurity: false", None),
        ("enablePortSecurity: false, securityGroups: [{id: a}]", Some("securityGroups")),
        ("fixedIPs: [{ipAddress: 10.6.0.0/24}]", Some("fixedIPs[0].ipAddress")),
        ("fixedIPs: [{subnet: {filter: {cidr: a}}}]", Some("fixedIPs[0].subnet.filter.cidr")),
        ("allowedAddressPairs: [{ipAddress: 10.6.0.0/24}]", None),
        ("allowedAddressPairs: [{ipAddress: a}]", Some("allowedAddressPairs[0].ipAddress")),
    ];
    for (kind, at) in
        [(MACHINE, "spec"), (SERVER, "spec"), (MACHINE_TEMPLATE, "spec.template.spec")]
    {
        check_each(kind, "@", &format!("{at}."), &disks);
        check_each(kind, "ports: [{}, {@}]", &format!("{at}.ports[1]."), &ports);
    }
    let old_spelling = "ports: [{disablePortSecurity: true, securityGroups: [{id: a}]}]";
    refuses(SERVER, old_spelling, "spec.ports[0].securityGroups");
    refuses(MACHINE_TEMPLATE, "providerID: a", "spec.template.spec.providerID");
}

#[test]
fn refusals_are_short_and_safe_to_print() {
    let mut cluster = sample(CLUSTER, &[]);
    cluster["spec"]["managedSubnets"][0]["dnsNameservers"] =
        json!(vec!["\u{1b}[2J".repeat(999); 25]);
    let refusals = refusals(Review::create(&cluster));
    assert_eq!((refusals.len(), refusals[20].as_str()), (21, "and 5 more"));
    assert!(refusals.iter().all(|it| it.len() < 300 && !it.contains('\u{1b}')), "{refusals:?}");
}

#[test]
fn ipv6_subnets() {
    let pool = "allocationPools: [{start: 'fd00::2', end: 'fd00::9'}]";
    let cases = [
        ("cidr: 'fd00::/64'", None),
        (&format!("cidr: 'fd00::/120', addressMode: dhcpv6-stateful, {pool}"), None),
        ("cidr: 'fd00::/120'", Some("cidr")),
        ("cidr: 10.7.0.0/24", Some("cidr")),
        (&format!("cidr: 'fd00::/64', {pool}"), Some("allocationPools")),
    ];
    check_each(CLUSTER, "managedIPv6Subnet: {@}", "spec.managedIPv6Subnet.", &cases);
    for beside in ["managedSubnets: [{cidr: 'fd01::/64'}]", "managedSubnets: [], network: {id: a}"]
    {
        let patch = format!("managedIPv6Subnet: {{cidr: 'fd00::/64'}}, {beside}");
        refuses(CLUSTER, &patch, "spec.managedIPv6Subnet");
    }
}

#[test]
fn fields_that_would_do_harm() {
    admits(CLUSTER, "workloadCleanup: {clusterName: prod}, apiServer: {managedVirtualIP: {}}");
    let default = "workloadCleanup: {clusterName: kubernetes}";
    refuses(CLUSTER, default, "spec.workloadCleanup.clusterName");
    let both = "apiServer: {managedVirtualIP: {}, managedLoadBalancer: {}}";
    refuses(CLUSTER, both, "spec.apiServer.managedVirtualIP");
    let moved = "ports: [{valueSpecs: [{name: a, key: project_id, value: b}]}]";
    refuses(MACHINE, moved, "spec.ports[0].valueSpecs[0].key");
}

#[test]
fn pools() {
    admits(POOL, "maxIPs: -1, preAllocatedFloatingIPs: [192.0.2.1]");
    refuses(POOL, "maxIPs: -2", "spec.maxIPs");
    let field = "spec.preAllocatedFloatingIPs";
    let cases = [("192.0.2.1/32", Some("[0]")), ("192.0.2.1, '2001:db8::1'", Some("[1]"))];
    check_each(POOL, "preAllocatedFloatingIPs: [@]", field, &cases);
    refuses(POOL, &format!("preAllocatedFloatingIPs: [{}]", "192.0.2.1,".repeat(4097)), field);
}

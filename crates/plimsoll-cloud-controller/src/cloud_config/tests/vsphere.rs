use super::*;

fn with_spec(spec: Value) -> Facts {
    Facts { vsphere_spec: serde_json::from_value(spec).unwrap(), ..openshift(Platform::VSphere) }
}

#[test]
fn legacy_ini_becomes_typed_yaml() {
    let source = "[GLOBAL]\nPort=\"443\"\nInsecure-Flag\nip-family=ipv6, ipv4\nnew-key=7\n\
        [virtualcenter \"VC\"]\ndatacenters=\"a, b,\"\n[Labels]\nzone=z\n[Disk]\ntype=x\n\
        [Nodes]\ninternal-vm-network-name=n\n[workspace]\nserver=old\n";
    assert_eq!(
        data(source, &openshift(Platform::VSphere)),
        json!({
            "global": {"port": 443, "insecureFlag": true, "ipFamily": ["ipv6", "ipv4"], "newKey": "7"},
            "vcenter": {"VC": {"server": "VC", "datacenters": ["a", "b"]}},
            "labels": {"zone": "z"},
            "nodes": {"internalVmNetworkName": "n"},
            "disk": {"type": "x"},
        })
    );
}

#[test]
fn a_legacy_key_with_other_dashes_is_typed_all_the_same() {
    let read = data("[Global]\npass-word=a\ninsecureflag=1\n", &openshift(Platform::VSphere));
    assert_eq!(read, json!({"global": {"password": "a", "insecureFlag": true}}));
}

#[test]
fn text_that_looks_like_something_else_stays_text() {
    let facts = openshift(Platform::VSphere);
    for text in ["0123", "1e3", "1.10", "no", "true", "0x1F", "12:30", ".inf", "2001-01-01"] {
        let yaml = format!("global:\n  password: {text}\n  datacenters: [{text}]\n");
        let ini = format!("[Global]\npassword={text}\ndatacenters={text}\n");
        let expected = json!({"global": {"password": text, "datacenters": [text]}});
        assert_eq!(data(&yaml, &facts), expected);
        assert_eq!(data(&ini, &facts), expected);
    }
    for text in ["null", "~", "*a", "a: b", " a #b", "a\nb\n"] {
        let ini = format!("[Global]\npassword={text:?}");
        assert_eq!(data(&ini, &facts), json!({"global": {"password": text}}));
    }
}

#[test]
fn vcenters_follow_infrastructure_and_unknown_keys_survive() {
    let source = "new: [1, '2']\nvcenter:\n  a: {secretName: stale, new: false}\n  gone: {}\n";
    let facts = with_spec(json!({
        "vcenters": [{"server": "a", "datacenters": ["one"]}],
        "failureDomains": [{"server": "unlisted", "topology": {"datacenter": "two"}}],
    }));
    assert_eq!(
        data(source, &facts),
        json!({"new": [1, "2"], "global": {}, "vcenter": {
            "a": {"server": "a", "datacenters": ["one"], "new": false},
            "unlisted": {"server": "unlisted", "datacenters": ["two"]},
        }})
    );
    assert_eq!(data(EMPTY_VSPHERE_CONFIG, &facts)["vcenter"]["a"]["server"], "a");
}

#[test]
fn a_spec_without_vcenters_keeps_those_of_the_source() {
    let config = data("vcenter:\n  a: {server: a}\n", &with_spec(json!({})));
    assert_eq!(config, json!({"global": {}, "vcenter": {"a": {"server": "a"}}}));
}

#[test]
fn ipv6_sets_the_families_and_excludes_shared_addresses() {
    let mut facts = with_spec(json!({"nodeNetworking": {
        "internal": {"network": "n", "networkSubnetCidr": ["10.0.0.0/8", "fd00::/8"]},
        "external": {"excludeNetworkSubnetCidr": ["192.0.2.0/24"]},
    }}));
    let status = json!({"apiServerInternalIPs": ["10.0.0.5"], "ingressIPs": ["fd00::6"]});
    facts.vsphere_status = serde_json::from_value(status).unwrap();
    facts.service_networks = vec!["172.30.0.0/16".into()];
    let mut expected = json!({"global": {}, "nodes": {
        "internalVmNetworkName": "n",
        "internalNetworkSubnetCidr": "10.0.0.0/8,fd00::/8",
        "excludeExternalNetworkSubnetCidr": "192.0.2.0/24",
    }});
    assert_eq!(data("global:\n", &facts), expected);

    facts.service_networks.insert(0, "fd02::/112".into());
    let shared = "10.0.0.5/32,fd00::6/128,fd69::2/128";
    expected["global"]["ipFamily"] = json!(["ipv6", "ipv4"]);
    expected["nodes"]["excludeInternalNetworkSubnetCidr"] = shared.into();
    expected["nodes"]["excludeExternalNetworkSubnetCidr"] = format!("192.0.2.0/24,{shared}").into();
    assert_eq!(data("global:\n", &facts), expected);

    facts.vsphere_status.ingress_ips.push("nonsense".into());
    assert_refused("global:\n", &facts, "not an IP address");
}

#[test]
fn a_corrupt_config_is_refused_with_its_line() {
    let doubling = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1));
    let bomb = format!("a0: &a0 x\n{}", doubling.collect::<String>());
    for (source, cause) in [
        ("# nothing\n", "is empty"),
        ("hunter2", "line 1:"),
        ("global:\n  user: a\n  port: hunter2\n", "line 3:"),
        ("global:\n  password: *hunter2\n", "line 2:"),
        ("global:\n  password: hunter2: x\n", "line 2:"),
        ("global: {}\nvcenter: [hunter2]\n", "line 2:"),
        ("global:\n  user:\u{a0}hunter2\n", "line 2: a no-break space"),
        ("[Global]\nport=hunter2\n", "line 2: port"),
        ("[Global]\n[VirtualCenter]\n", "line 2:"),
        (&bomb, "repetitive"),
        (&format!("a: {}{}", "[".repeat(200), "]".repeat(200)), "nested"),
    ] {
        assert_refused(source, &openshift(Platform::VSphere), cause);
    }
}

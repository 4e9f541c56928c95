use plimsoll_lab::openstack::Service::Network;
use serde_json::{Value, json};

use super::{ABSENT, conform, id, with};

const NETWORKS: &str = "/v2.0/networks";
const SUBNETS: &str = "/v2.0/subnets";
const PORTS: &str = "/v2.0/ports";
const FLOATING: &str = "/v2.0/floatingips";

#[tokio::test]
async fn networks_and_subnets() {
    conform(async |cloud| {
        for (collection, kind) in [
            ("networks", "NetworkNotFound"),
            ("subnets", "SubnetNotFound"),
            ("ports", "PortNotFound"),
            ("routers", "RouterNotFound"),
            ("floatingips", "FloatingIPNotFound"),
            ("security-groups", "SecurityGroupNotFound"),
            ("security-group-rules", "SecurityGroupRuleNotFound"),
        ] {
            cloud.get(Network, &format!("/v2.0/{collection}/{ABSENT}")).await.refused(404, kind);
        }
        for (given, status, kind) in [
            (json!({"colour": "red"}), 400, "HTTPBadRequest"),
            (json!({"name": "n".repeat(256)}), 400, "HTTPBadRequest"),
            (json!({"admin_state_up": "perhaps"}), 400, "InvalidInput"),
            (json!({"mtu": 9000}), 400, "InvalidInput"),
            (json!({"router:external": true}), 403, "PolicyNotAuthorized"),
        ] {
            cloud.post(Network, NETWORKS, given).await.refused(status, kind);
        }

        let (network, subnet) = cloud.subnet("10.6.0.0/24").await;
        let subnet_path = format!("{SUBNETS}/{}", id(&subnet));
        let pools = json!([{"start": "10.6.0.2", "end": "10.6.0.254"}]);
        let expected = json!({"subnet": {"gateway_ip": "10.6.0.1", "allocation_pools": pools}});
        cloud.get(Network, &subnet_path).await.is(200, expected);
        let network_path = format!("{NETWORKS}/{}", id(&network));
        let expected =
            json!({"network": {"subnets": [id(&subnet)], "mtu": 1450, "status": "ACTIVE"}});
        cloud.get(Network, &network_path).await.is(200, expected);

        let base = json!({"network_id": id(&network), "ip_version": 4, "cidr": "10.7.0.0/24"});
        let pool = |start, end| json!({"allocation_pools": [{"start": start, "end": end}]});
        for (changes, status, kind) in [
            (json!({"cidr": "10.6.0.128/25"}), 400, "InvalidInput"),
            (json!({"cidr": "10.7.0.0/33"}), 400, "InvalidInput"),
            (json!({"ip_version": 6}), 400, "InvalidInput"),
            (json!({"dns_nameservers": ["x"]}), 400, "HTTPBadRequest"),
            (pool("10.8.0.2", "10.8.0.9"), 400, "OutOfBoundsAllocationPool"),
            (pool("10.7.0.1", "10.7.0.9"), 409, "GatewayConflictWithAllocationPools"),
        ] {
            cloud.post(Network, SUBNETS, with(&base, changes)).await.refused(status, kind);
        }
        let v6 = with(&base, json!({"ip_version": 6, "cidr": "fd00:6::/64"}));
        let pools = json!([{"start": "fd00:6::1", "end": "fd00:6::ffff:ffff:ffff:ffff"}]);
        let expected = json!({"subnet": {"gateway_ip": "fd00:6::", "allocation_pools": pools}});
        cloud.post(Network, SUBNETS, v6).await.is(201, expected);

        let dns = json!({"subnet": {"dns_nameservers": ["192.0.2.53"]}});
        cloud.put(Network, &subnet_path, dns.clone()).await.is(200, dns);
        let moved = json!({"subnet": {"cidr": "10.9.0.0/24"}});
        cloud.put(Network, &subnet_path, moved).await.refused(400, "HTTPBadRequest");
        cloud.delete(Network, &network_path).await.is(204, Value::Null);
        cloud.get(Network, &subnet_path).await.refused(404, "SubnetNotFound");
    })
    .await;
}

#[tokio::test]
async fn tags_filters_and_pages() {
    conform(async |cloud| {
        let (network, _) = cloud.subnet("10.6.0.0/24").await;
        let public = cloud.public_network().await;
        let on_network = json!({"network_id": id(&network)});
        // Though the cloud has `tag-creation`, no create request can carry tags.
        cloud.get(Network, "/v2.0/extensions/tag-creation").await.is(200, json!({}));
        let bulk_tags = "/v2.0/extensions/tag-ports-during-bulk-creation";
        cloud.get(Network, bulk_tags).await.is(404, json!({}));
        for (collection, given) in [
            (NETWORKS, json!({})),
            (SUBNETS, with(&on_network, json!({"ip_version": 4, "cidr": "10.7.0.0/24"}))),
            ("/v2.0/routers", json!({})),
            ("/v2.0/security-groups", json!({})),
            (FLOATING, json!({"floating_network_id": id(&public)})),
        ] {
            let refusal =
                json!({"NeutronError": {"message": "Attribute 'tags' not allowed in POST"}});
            cloud
                .post(Network, collection, with(&given, json!({"tags": ["x"]})))
                .await
                .is(400, refusal);
        }
        let port = |name| with(&on_network, json!({"name": name, "tags": ["x"]}));
        let untagged = json!({"tags": []});
        let a = cloud.post(Network, PORTS, port("a")).await.is(201, json!({"port": untagged}));
        let bulk = cloud.post(Network, PORTS, json!([port("b"), port("c")])).await;
        let bulk = bulk.is(201, json!({"ports": [untagged, untagged]}));

        let tags_of = |port: &Value| format!("{PORTS}/{}/tags", id(port));
        let (a, b) = (tags_of(&a["port"]), tags_of(&bulk["ports"][0]));
        cloud.put(Network, &a, json!({"tags": ["old"]})).await.is(200, json!({"tags": ["old"]}));
        cloud.put(Network, &a, json!({"tags": ["x", "y"]})).await.is(200, json!({}));
        cloud.put(Network, &a, json!({"tags": ["x", "x"]})).await.refused(400, "InvalidInput");
        cloud.put(Network, &format!("{b}/x"), json!({})).await.is(201, Value::Null);

        let ports = format!("{PORTS}?network_id={}", id(&network));
        for (filter, expected) in [
            ("tags=old", ""),
            ("tags=x,y", "a"),
            ("tags-any=x,y", "ab"),
            ("not-tags=x,y", "bc"),
            ("not-tags-any=x,y", "c"),
            ("name=a&name=c", "ac"),
            ("name=A", "a"),
            ("device_id=", "abc"),
            ("limit=1", "abc"),
        ] {
            let found = cloud.probe.list(Network, &format!("{ports}&{filter}")).await.unwrap();
            let mut names: Vec<_> = found.iter().map(|it| it["name"].as_str().unwrap()).collect();
            names.sort();
            cloud.check(names.concat() == expected, format!("{filter} gave {names:?}"));
        }
        let after_b = format!("{ports}&name=none&limit=1&marker={}", id(&bulk["ports"][0]));
        cloud.get(Network, &after_b).await.is(200, json!({"ports": []}));
        let links = json!({"ports_links": [{"rel": "next", "href": "*"}, {"rel": "previous"}]});
        cloud.get(Network, &format!("{ports}&limit=3")).await.is(200, links);
        let narrow = json!({"ports": [{"name": "a", "status": null}], "ports_links": null});
        cloud.get(Network, &format!("{ports}&name=a&fields=name")).await.is(200, narrow);
        cloud.get(Network, &format!("{ports}&colour=red")).await.refused(400, "HTTPBadRequest");
    })
    .await;
}

#[tokio::test]
async fn ports() {
    conform(async |cloud| {
        let (network, subnet) = cloud.subnet("10.6.0.0/30").await;
        let base = json!({"network_id": id(&network)});
        // Two ports do not fit, and then neither is made.
        let pair = json!([base, base]);
        cloud.post(Network, PORTS, pair).await.refused(409, "IpAddressGenerationFailure");
        let expected = json!({"port": {
            "fixed_ips": [{"subnet_id": id(&subnet), "ip_address": "10.6.0.2"}],
            "security_groups": ["*"], "port_security_enabled": true, "status": "DOWN",
        }});
        let port = cloud.post(Network, PORTS, base.clone()).await.is(201, expected)["port"].clone();
        let by_address = format!("{PORTS}?fixed_ips=subnet_id%3D{}", id(&subnet));
        cloud.get(Network, &by_address).await.is(200, json!({"ports": [{"id": id(&port)}]}));
        cloud
            .delete(Network, &format!("{SUBNETS}/{}", id(&subnet)))
            .await
            .refused(409, "SubnetInUse");
        cloud
            .delete(Network, &format!("{NETWORKS}/{}", id(&network)))
            .await
            .refused(409, "NetworkInUse");

        let roomy = with(&base, json!({"ip_version": 4, "cidr": "10.7.0.0/24"}));
        cloud.make(Network, SUBNETS, roomy).await;
        let at = |address| json!({"fixed_ips": [{"ip_address": address}]});
        let open = json!({"port_security_enabled": false});
        let pairs = json!({"allowed_address_pairs": [{"ip_address": "10.9.0.0/16"}]});
        let groups = json!({"security_groups": port["security_groups"]});
        for (changes, status, kind) in [
            (at("10.6.0.2"), 409, "IpAddressAlreadyAllocated"),
            (at("10.1.0.2"), 400, "InvalidIpForNetwork"),
            (json!({"security_groups": [ABSENT]}), 404, "SecurityGroupNotFound"),
            (with(&open, groups), 400, "PortSecurityAndIPRequiredForSecurityGroups"),
            (with(&open, pairs.clone()), 409, "AddressPairAndPortSecurityRequired"),
            (json!({"binding:host_id": "host"}), 403, "PolicyNotAuthorized"),
        ] {
            cloud.post(Network, PORTS, with(&base, changes)).await.refused(status, kind);
        }
        let bare = json!({"port": {"security_groups": []}});
        cloud.post(Network, PORTS, with(&base, open.clone())).await.is(201, bare);

        let path = format!("{PORTS}/{}", id(&port));
        let completed = json!({"allowed_address_pairs": [{"mac_address": port["mac_address"]}]});
        cloud.put(Network, &path, json!({"port": pairs})).await.is(200, json!({"port": completed}));
        let parent = json!({"port_id": id(&port)});
        cloud.make(Network, "/v2.0/trunks", parent.clone()).await;
        cloud.delete(Network, &path).await.refused(409, "PortInUseAsTrunkParent");
    })
    .await;
}

#[tokio::test]
async fn routers_and_floating_ips() {
    conform(async |cloud| {
        let public = cloud.public_network().await;
        let (network, subnet) = cloud.subnet("10.6.0.0/24").await;
        let port = cloud.make(Network, PORTS, json!({"network_id": id(&network)})).await;
        let gateway = json!({"external_gateway_info": {"network_id": id(&public)}});
        let addressed = json!({"enable_snat": true, "external_fixed_ips": [{"ip_address": "*"}]});
        let router = cloud.post(Network, "/v2.0/routers", gateway).await;
        let router = router.is(201, json!({"router": {"external_gateway_info": addressed}}));
        let (router_id, router) = (id(&router["router"]), format!("/v2.0/routers/{}", id(&router["router"])));
        let set_gateway = async |info: Value| {
            cloud.put(Network, &router, json!({"router": {"external_gateway_info": info}})).await
        };
        set_gateway(json!({"network_id": id(&network)})).await.refused(400, "BadRequest");
        let fixed = json!([{"ip_address": "198.18.200.2"}]);
        let chosen = json!({"network_id": id(&public), "external_fixed_ips": fixed});
        set_gateway(chosen).await.refused(403, "PolicyNotAuthorized");

        let base = json!({"floating_network_id": id(&public)});
        let chosen = with(&base, json!({"floating_ip_address": "198.18.200.1"}));
        cloud.post(Network, FLOATING, chosen).await.refused(403, "PolicyNotAuthorized");
        let internal = json!({"floating_network_id": id(&network)});
        cloud.post(Network, FLOATING, internal).await.refused(400, "BadRequest");
        let floating = format!("{FLOATING}/{}", id(&cloud.make(Network, FLOATING, base.clone()).await));
        let target = json!({"port_id": id(&port)});
        let associate = async || cloud.put(Network, &floating, json!({"floatingip": target})).await;
        associate().await.refused(404, "ExternalGatewayForFloatingIPNotFound");

        let interface = async |verb: &str| {
            let path = format!("{router}/{verb}_router_interface");
            cloud.put(Network, &path, json!({"subnet_id": id(&subnet)})).await
        };
        interface("remove").await.refused(404, "RouterInterfaceNotFoundForSubnet");
        let added = interface("add").await.is(200, json!({"id": router_id, "port_id": "*"}));
        interface("add").await.refused(400, "BadRequest");
        let own = json!({"device_owner": "network:router_interface", "fixed_ips": [{"ip_address": "10.6.0.1"}]});
        cloud.get(Network, &format!("{PORTS}?device_id={router_id}")).await.is(200, json!({"ports": [own]}));

        let address = &port["fixed_ips"][0]["ip_address"];
        let associated = json!({"fixed_ip_address": address, "router_id": router_id, "status": "DOWN"});
        associate().await.is(200, json!({"floatingip": associated}));
        cloud.until(Network, &floating, json!({"floatingip": {"status": "ACTIVE"}})).await;
        let second = cloud.post(Network, FLOATING, with(&base, target.clone())).await;
        second.refused(409, "FloatingIPPortAlreadyAssociated");
        interface("remove").await.refused(409, "RouterInterfaceInUseByFloatingIP");
        set_gateway(json!({})).await.refused(409, "RouterExternalGatewayInUseByFloatingIp");
        cloud.delete(Network, &router).await.refused(409, "RouterInUse");
        let interface_port = format!("{PORTS}/{}", added["port_id"].as_str().unwrap());
        cloud.delete(Network, &interface_port).await.refused(409, "ServicePortInUse");

        cloud.delete(Network, &format!("{PORTS}/{}", id(&port))).await.is(204, Value::Null);
        let free = json!({"floatingip": {"port_id": null, "router_id": null, "status": "DOWN"}});
        cloud.get(Network, &floating).await.is(200, free);
        interface("remove").await.is(200, json!({"subnet_id": id(&subnet)}));
        set_gateway(json!({})).await.is(200, json!({"router": {"external_gateway_info": null}}));
        cloud.delete(Network, &router).await.is(204, Value::Null);
    })
    .await;
}

#[tokio::test]
async fn dual_stack_ports_and_subports() {
    conform(async |cloud| {
        let (network, ipv4) = cloud.subnet("10.6.0.0/24").await;
        let slaac = json!({
            "network_id": id(&network), "ip_version": 6, "cidr": "fd00:6::/64",
            "ipv6_address_mode": "slaac", "ipv6_ra_mode": "slaac",
        });
        let small = with(&slaac, json!({"cidr": "fd00:6::/80"}));
        cloud.post(Network, "/v2.0/subnets", small).await.refused(400, "InvalidInput");
        let ipv6 = cloud.make(Network, "/v2.0/subnets", slaac).await;
        let router = cloud.make(Network, "/v2.0/routers", json!({})).await;
        let attach = format!("/v2.0/routers/{}/add_router_interface", id(&router));
        for subnet in [&ipv4, &ipv6] {
            let alone = json!({"subnet_ids": [id(subnet)]});
            cloud.put(Network, &attach, json!({"subnet_id": id(subnet)})).await.is(200, alone);
        }

        let on_network = json!({"network_id": id(&network)});
        let wish =
            json!({"mac_address": "fa:16:3e:01:02:03", "fixed_ips": [{"ip_address": "10.6.0.9"}]});
        let both =
            json!([{"ip_address": "10.6.0.9"}, {"ip_address": "fd00:6::f816:3eff:fe01:203"}]);
        let parent = cloud.post(Network, "/v2.0/ports", with(&on_network, wish)).await;
        let parent = parent.is(201, json!({"port": {"fixed_ips": both}}))["port"].clone();

        let child = cloud.make(Network, "/v2.0/ports", on_network).await;
        let subports =
            json!([{"port_id": id(&child), "segmentation_type": "vlan", "segmentation_id": 7}]);
        let trunk = json!({"port_id": id(&parent), "sub_ports": subports});
        let trunk = cloud.make(Network, "/v2.0/trunks", trunk).await;
        let path = format!("/v2.0/ports/{}", id(&child));
        cloud.delete(Network, &path).await.refused(409, "PortInUseAsSubPort");
        let described = json!({"port": {"description": "marked"}});
        cloud.put(Network, &path, described.clone()).await.is(200, described);
        let release = format!("/v2.0/trunks/{}/remove_subports", id(&trunk));
        let named = json!({"sub_ports": [{"port_id": id(&child)}]});
        cloud.put(Network, &release, named).await.is(200, json!({"sub_ports": []}));
        cloud.delete(Network, &path).await.is(204, Value::Null);
    })
    .await;
}

use plimsoll_lab::openstack::Service::Network;
use serde_json::{Value, json};

use super::{conform, id, with};

const GROUPS: &str = "/v2.0/security-groups";
const RULES: &str = "/v2.0/security-group-rules";

#[tokio::test]
async fn rules_are_normalised_and_unique() {
    conform(async |cloud| {
        let group = cloud.make(Network, GROUPS, json!({"name": cloud.unique})).await;
        let base = json!({"security_group_id": id(&group), "direction": "ingress"});
        let add = async |rule: Value| cloud.post(Network, RULES, with(&base, rule)).await;
        let ports = |protocol, min, max| {
            json!({"protocol": protocol, "port_range_min": min, "port_range_max": max})
        };
        for (given, stored) in [
            (ports("TCP", 22, 22), json!({"protocol": "tcp", "ethertype": "IPv4", "description": ""})),
            (ports("udp", 1, 65535), json!({"port_range_min": null, "port_range_max": null})),
            (json!({"protocol": "any"}), json!({"protocol": null})),
            (json!({"protocol": "4"}), json!({"protocol": "4"})),
            (json!({"protocol": "icmp", "ethertype": "IPv6"}), json!({"protocol": "ipv6-icmp"})),
            (json!({"remote_ip_prefix": "192.0.2.1"}), json!({"remote_ip_prefix": "192.0.2.1/32"})),
            (json!({"remote_ip_prefix": "10.0.0.0/24"}), json!({"normalized_cidr": "10.0.0.0/24"})),
            (json!({"remote_ip_prefix": "10.0.0.5/24"}), json!({"remote_ip_prefix": "10.0.0.5/24"})),
        ] {
            add(given).await.is(201, json!({"security_group_rule": stored}));
        }
        let both = json!({"remote_group_id": id(&group), "remote_ip_prefix": "10.0.0.0/8"});
        for (given, status, kind) in [
            (with(&ports("6", 22, 22), json!({"description": "x"})), 409, "SecurityGroupRuleExists"),
            (json!({"protocol": "ipip"}), 409, "SecurityGroupRuleExists"),
            (json!({"remote_ip_prefix": "0.0.0.0/0"}), 409, "SecurityGroupRuleExists"),
            (ports("tcp", 3, 2), 400, "SecurityGroupInvalidPortRange"),
            (ports("tcp", 0, 0), 400, "SecurityGroupInvalidPortValue"),
            (json!({"port_range_min": 1}), 400, "SecurityGroupProtocolRequiredWithPorts"),
            (json!({"protocol": "pigeon"}), 400, "SecurityGroupRuleInvalidProtocol"),
            (json!({"remote_ip_prefix": "::/0"}), 400, "SecurityGroupRuleParameterConflict"),
            (both, 400, "SecurityGroupMultipleRemoteEntites"),
        ] {
            add(given).await.refused(status, kind);
        }

        let (new, old) = (with(&base, ports("tcp", 80, 80)), with(&base, ports("tcp", 22, 22)));
        let bulk = async |rules: Value| cloud.post(Network, RULES, rules).await;
        bulk(json!([new, new])).await.refused(409, "DuplicateSecurityGroupRuleInPost");
        bulk(json!([new, old])).await.refused(409, "SecurityGroupRuleExists");
        let other = cloud.make(Network, GROUPS, json!({"name": cloud.unique})).await;
        let elsewhere = with(&new, json!({"security_group_id": id(&other)}));
        bulk(json!([new, elsewhere])).await.refused(400, "SecurityGroupNotSingleGroupRules");
        let second = with(&base, ports("tcp", 443, 443));
        bulk(json!([new, second])).await.is(201, json!({"security_group_rules": [new, second]}));
    })
    .await;
}

#[tokio::test]
async fn groups_are_held_by_ports_but_not_by_rules() {
    conform(async |cloud| {
        let named = json!({"name": cloud.unique});
        let group = cloud.make(Network, GROUPS, named.clone()).await;
        let remote = cloud.make(Network, GROUPS, named).await;
        let rule = json!({
            "security_group_id": id(&group), "direction": "ingress", "remote_group_id": id(&remote),
        });
        cloud.make(Network, RULES, rule).await;
        cloud.delete(Network, &format!("{GROUPS}/{}", id(&remote))).await.is(204, Value::Null);
        let path = format!("{GROUPS}/{}", id(&group));
        let egress = json!({"direction": "egress", "protocol": null, "description": null});
        let expected = json!({"security_group": {"security_group_rules": [egress, egress]}});
        cloud.get(Network, &path).await.is(200, expected);

        let (network, _) = cloud.subnet("10.6.0.0/24").await;
        let port = json!({"network_id": id(&network), "security_groups": [id(&group)]});
        cloud.make(Network, "/v2.0/ports", port).await;
        cloud.delete(Network, &path).await.refused(409, "SecurityGroupInUse");
    })
    .await;
}

//! Which rules each managed security group should have, and when two rules are the same.

use serde_json::{Value, json};

use crate::api::{
    Direction, EtherType, ManagedGroup, OpenStackClusterSpec, SecurityGroupRule, non_empty,
};
use crate::cloud::{Rule, without_nulls};
use crate::text::range;

/// Where kube-apiserver listens unless told otherwise, even behind an endpoint on another port.
const USUAL_API_PORT: i32 = 6443;
const NODE_PORTS: (i32, i32) = (30000, 32767);

/// The protocols that Neutron knows by name, with their IANA numbers.
#[rustfmt::skip]
const PROTOCOLS: [(&str, u8); 25] = [
    ("ah", 51), ("dccp", 33), ("egp", 8), ("esp", 50), ("gre", 47), ("hopopt", 0), ("icmp", 1),
    ("icmpv6", 58), ("igmp", 2), ("ip", 0), ("ipip", 4), ("ipv6-encap", 41), ("ipv6-frag", 44),
    ("ipv6-icmp", 58), ("ipv6-nonxt", 59), ("ipv6-opts", 60), ("ipv6-route", 43), ("ospf", 89),
    ("pgm", 113), ("rsvp", 46), ("sctp", 132), ("tcp", 6), ("udp", 17), ("udplite", 136), ("vrrp", 112),
];

/// What a rule lets through, however it is spelt or described.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Meaning<'a> {
    direction: &'a str,
    ethertype: &'a str,
    protocol: Option<String>,
    ports: (Option<i32>, Option<i32>),
    groups: (Option<&'a str>, Option<&'a str>),
    prefix: Option<String>,
}

impl<'a> Meaning<'a> {
    pub(super) fn of(rule: &'a Rule) -> Self {
        let protocol = non_empty(&rule.protocol).map(str::to_lowercase).map(|name| {
            let named =
                PROTOCOLS.iter().find(|(known, _)| *known == name).map(|(_, number)| *number);
            match named.or(name.parse().ok()) {
                Some(1) if rule.ethertype == "IPv6" => "58".into(),
                Some(number) => number.to_string(),
                None => name,
            }
        });
        let prefix = non_empty(&rule.remote_ip_prefix).and_then(|text| match range(text) {
            Some(range) => (range.prefix_len() > 0).then(|| range.to_string()),
            None => Some(text.into()),
        });
        Self {
            direction: &rule.direction,
            ethertype: &rule.ethertype,
            protocol,
            ports: match (rule.port_range_min, rule.port_range_max) {
                (Some(1), Some(65535)) => (None, None),
                ports => ports,
            },
            groups: (non_empty(&rule.remote_group_id), non_empty(&rule.remote_address_group_id)),
            prefix,
        }
    }
}

/// A rule to create.
#[derive(Clone, Debug)]
pub(super) struct Wanted {
    pub rule: Rule,
    description: String,
    /// Whether it says nothing of IP versions, and so has a twin in a group with IPv6 rules.
    either_family: bool,
}

impl Wanted {
    fn ingress(description: &str) -> Self {
        let rule =
            Rule { direction: "ingress".into(), ethertype: "IPv4".into(), ..Rule::default() };
        Self { rule, description: description.into(), either_family: true }
    }

    fn on(mut self, protocol: &str, (first, last): (i32, i32)) -> Self {
        self.rule.protocol = Some(protocol.into());
        (self.rule.port_range_min, self.rule.port_range_max) = (Some(first), Some(last));
        self
    }

    fn from(&self, group: &str) -> Self {
        Self {
            rule: Rule { remote_group_id: Some(group.into()), ..self.rule.clone() },
            ..self.clone()
        }
    }

    fn within(&self, cidr: &str) -> Self {
        let mut narrowed = if cidr.contains(':') { self.over_ipv6() } else { self.clone() };
        (narrowed.rule.remote_ip_prefix, narrowed.either_family) = (Some(cidr.into()), false);
        narrowed
    }

    fn over_ipv6(&self) -> Self {
        Self { rule: Rule { ethertype: "IPv6".into(), ..self.rule.clone() }, ..self.clone() }
    }

    fn of_user(rule: &SecurityGroupRule) -> Self {
        let prefix = non_empty(&rule.remote_ip_prefix);
        let is_v6 = rule
            .ether_type
            .map_or(prefix.is_some_and(|it| it.contains(':')), |it| it == EtherType::IPv6);
        let protocol = non_empty(&rule.protocol).filter(|name| !name.eq_ignore_ascii_case("any"));
        // Our predecessor never sends a zero, so its users write one to mean "any".
        let port = |port: Option<i32>| port.filter(|port| *port != 0);
        // ICMP's types differ between the two.
        let is_icmp = protocol.is_some_and(|it| it.eq_ignore_ascii_case("icmp") || it == "1");
        Self {
            description: rule.description.clone().unwrap_or_default(),
            either_family: rule.ether_type.is_none() && prefix.is_none() && !is_icmp,
            rule: Rule {
                direction: if rule.direction == Direction::Egress { "egress" } else { "ingress" }
                    .into(),
                ethertype: if is_v6 { "IPv6" } else { "IPv4" }.into(),
                protocol: protocol.map(String::from),
                port_range_min: port(rule.port_range_min),
                port_range_max: port(rule.port_range_max),
                remote_group_id: non_empty(&rule.remote_group_id).map(String::from),
                remote_ip_prefix: prefix.map(String::from),
                ..Rule::default()
            },
        }
    }

    pub(super) fn request(&self, group: &str) -> Value {
        without_nulls(json!({
            "security_group_id": group,
            "description": self.description,
            "direction": self.rule.direction,
            "ethertype": self.rule.ethertype,
            "protocol": self.rule.protocol,
            "port_range_min": self.rule.port_range_min,
            "port_range_max": self.rule.port_range_max,
            "remote_group_id": self.rule.remote_group_id,
            "remote_ip_prefix": self.rule.remote_ip_prefix,
        }))
    }
}

/// What rules refer to.
pub(super) struct Peers<'a> {
    pub control_plane: &'a str,
    pub worker: &'a str,
    pub bastion: Option<&'a str>,
    pub cidrs: &'a [String],
}

/// The rules of one group, each meaning once.
pub(super) fn wanted(
    group: ManagedGroup,
    spec: &OpenStackClusterSpec,
    peers: &Peers<'_>,
) -> Vec<Wanted> {
    let rules = stated(group, spec, peers);
    let twins = rules.iter().filter(|rule| rule.either_family && spec.has_ipv6_rules());
    let twins: Vec<_> = twins.map(Wanted::over_ipv6).collect();
    let mut unique: Vec<Wanted> = Vec::new();
    for rule in rules.into_iter().chain(twins) {
        if unique.iter().all(|other| Meaning::of(&other.rule) != Meaning::of(&rule.rule)) {
            unique.push(rule);
        }
    }
    unique
}

fn stated(group: ManagedGroup, spec: &OpenStackClusterSpec, peers: &Peers<'_>) -> Vec<Wanted> {
    let tcp = |description, port| Wanted::ingress(description).on("tcp", (port, port));
    let from_nodes = |rule: Wanted| [rule.from(peers.control_plane), rule.from(peers.worker)];
    let mut rules = Vec::from(["IPv4", "IPv6"].map(|family| Wanted {
        rule: Rule { direction: "egress".into(), ethertype: family.into(), ..Rule::default() },
        description: "Full open".into(),
        either_family: false,
    }));
    let Some(managed) =
        spec.managed_security_groups.as_ref().filter(|_| group != ManagedGroup::Bastion)
    else {
        rules.push(tcp("SSH", 22));
        return rules;
    };

    rules.extend(peers.bastion.map(|bastion| tcp("SSH", 22).from(bastion)));
    rules.extend(from_nodes(match managed.allow_all_in_cluster_traffic {
        true => Wanted::ingress("In-cluster Ingress"),
        false => tcp("Kubelet API", 10250),
    }));
    let own_rules = if group == ManagedGroup::ControlPlane {
        rules.extend(
            [USUAL_API_PORT, spec.api_port().into()].map(|port| tcp("Kubernetes API", port)),
        );
        let additional = spec.load_balancer().into_iter().flat_map(|it| &it.additional_ports);
        rules.extend(additional.map(|port| tcp("Additional port", *port)));
        if !managed.allow_all_in_cluster_traffic {
            rules.push(Wanted::ingress("Etcd").on("tcp", (2379, 2380)).from(peers.control_plane));
        }
        &managed.control_plane_nodes_security_group_rules
    } else {
        for protocol in ["tcp", "udp"] {
            let node_ports = Wanted::ingress("Node Port Services").on(protocol, NODE_PORTS);
            let cidrs = peers.cidrs.iter().filter(|it| !it.contains(':') || spec.has_ipv6_rules());
            rules.extend(cidrs.map(|cidr| node_ports.within(cidr)));
            rules.extend(from_nodes(node_ports));
        }
        &managed.worker_nodes_security_group_rules
    };

    for rule in own_rules.iter().chain(&managed.cluster_nodes_security_group_rules) {
        let base = Wanted::of_user(rule);
        let remotes = rule.remote_managed_groups.iter().filter_map(|remote| match remote {
            ManagedGroup::ControlPlane => Some(peers.control_plane),
            ManagedGroup::Worker => Some(peers.worker),
            ManagedGroup::Bastion => peers.bastion,
        });
        rules.extend(remotes.map(|remote| base.from(remote)));
        rules.extend(rule.remote_managed_groups.is_empty().then_some(base));
    }
    rules
}

/// The name of a user's rule that lets in the bastion.
pub(crate) fn rule_naming_bastion(spec: &OpenStackClusterSpec) -> Option<&str> {
    let managed = spec.managed_security_groups.as_ref()?;
    let mut rules = (managed.cluster_nodes_security_group_rules.iter())
        .chain(&managed.control_plane_nodes_security_group_rules)
        .chain(&managed.worker_nodes_security_group_rules);
    rules
        .find(|rule| rule.remote_managed_groups.contains(&ManagedGroup::Bastion))
        .map(|rule| &*rule.name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rule(fields: Value) -> Rule {
        let mut all = json!({"id": "", "direction": "ingress", "ethertype": "IPv4"});
        all.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        serde_json::from_value(all).unwrap()
    }

    fn rules_of(group: ManagedGroup, managed: Value, bastion: Option<&str>) -> Vec<String> {
        let spec = json!({"identityRef": {"name": "s", "cloudName": "c"}, "managedSecurityGroups": managed});
        let cidrs = ["10.6.0.0/24".to_owned(), "fd00::/64".to_owned()];
        let peers = Peers { control_plane: "CP", worker: "W", bastion, cidrs: &cidrs };
        let line = |Wanted { rule, .. }: Wanted| {
            let port = rule.port_range_min.map(|port| port.to_string());
            let words = [rule.protocol, port, rule.remote_group_id, rule.remote_ip_prefix];
            words.into_iter().flatten().collect::<Vec<_>>().join(" ")
        };
        let all = wanted(group, &serde_json::from_value(spec).unwrap(), &peers);
        all.into_iter().filter(|it| it.rule.direction == "ingress").map(line).collect()
    }

    #[test]
    fn spellings_of_one_rule_are_equal() {
        for (a, b) in [
            (json!({"protocol": "TCP"}), json!({"protocol": "6"})),
            (json!({"protocol": "ipip"}), json!({"protocol": "4"})),
            (json!({"remote_ip_prefix": "0.0.0.0/0"}), json!({"remote_ip_prefix": null})),
            (json!({"remote_ip_prefix": "10.0.0.1"}), json!({"remote_ip_prefix": "10.0.0.1/32"})),
            (json!({"port_range_min": 1, "port_range_max": 65535}), json!({})),
            (
                json!({"ethertype": "IPv6", "protocol": "icmp"}),
                json!({"ethertype": "IPv6", "protocol": "ipv6-icmp"}),
            ),
        ] {
            assert_eq!(Meaning::of(&rule(a)), Meaning::of(&rule(b)));
        }
        assert_ne!(Meaning::of(&rule(json!({"protocol": "tcp"}))), Meaning::of(&rule(json!({}))));
    }

    #[test]
    fn the_default_rules_are_our_predecessors() {
        assert_eq!(
            rules_of(ManagedGroup::ControlPlane, json!({}), Some("B")),
            ["tcp 22 B", "tcp 10250 CP", "tcp 10250 W", "tcp 6443", "tcp 2379 CP"]
        );
        let node_ports =
            |protocol| ["10.6.0.0/24", "CP", "W"].map(|from| format!("{protocol} 30000 {from}"));
        assert_eq!(
            rules_of(ManagedGroup::Worker, json!({"allowAllInClusterTraffic": true}), None),
            [&["CP".to_owned(), "W".to_owned()][..], &node_ports("tcp"), &node_ports("udp")]
                .concat()
        );
        assert_eq!(rules_of(ManagedGroup::Bastion, json!({}), Some("B")), ["tcp 22"]);
    }

    #[test]
    fn ipv6_gets_the_default_rules_and_those_that_name_no_family() {
        let rules = json!([
            {"name": "any", "direction": "ingress", "protocol": "sctp"},
            {"name": "four", "direction": "ingress", "protocol": "gre", "etherType": "IPv4"},
            {"name": "near", "direction": "ingress", "protocol": "esp", "remoteIPPrefix": "10.0.0.0/8"},
            {"name": "ping", "direction": "ingress", "protocol": "icmp"},
        ]);
        let of = |on| {
            let managed = json!({"enableIPv6Rules": on, "workerNodesSecurityGroupRules": rules});
            rules_of(ManagedGroup::Worker, managed, None)
        };
        let mut added = of(true);
        for rule in of(false) {
            added.remove(added.iter().position(|it| *it == rule).unwrap());
        }
        added.sort();
        let expected = "sctp, tcp 10250 CP, tcp 10250 W, tcp 30000 CP, tcp 30000 W, \
                        tcp 30000 fd00::/64, udp 30000 CP, udp 30000 W, udp 30000 fd00::/64";
        assert_eq!(added.join(", "), expected);
    }

    #[test]
    fn a_rule_for_a_missing_bastion_opens_nothing() {
        let rule = json!({"name": "r", "direction": "ingress", "protocol": "udp", "remoteManagedGroups": ["bastion"]});
        let rules = rules_of(
            ManagedGroup::ControlPlane,
            json!({"clusterNodesSecurityGroupRules": [rule]}),
            None,
        );
        assert!(rules.iter().all(|rule| !rule.starts_with("udp")), "{rules:?}");
    }
}

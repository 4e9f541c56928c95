//! Network security groups.

use serde_json::{Value, json};

use super::{Site, Topic, unless_empty};
use crate::api::{self, AzureClusterSpec, RuleAction, SecurityGroup, SecurityRule, non_empty};
use crate::client::kind;
use crate::cloud::{Node, Tags, merge_children, pruned};

/// Each subnet's share of the group called `name`.
fn shares<'a>(
    spec: &'a AzureClusterSpec,
    name: &'a str,
) -> impl Iterator<Item = &'a SecurityGroup> {
    let groups = spec.all_subnets().map(|subnet| &subnet.security_group);
    groups.filter(move |group| group.name.eq_ignore_ascii_case(name))
}

pub(crate) fn node<'a>(site: &'a Site, name: &'a str) -> Node<'a> {
    let update = move |found: &mut Value| {
        let rules = shares(site.spec(), name).flat_map(|group| &group.security_rules);
        let rules: Vec<_> = rules.map(rule).collect();
        merge_children(found, "securityRules", &rules, &site.record.names(Topic::Rules(name)));
        Ok(())
    };
    let create = move || {
        let mut body = site.in_region(json!({}));
        update(&mut body).map(|()| body)
    };
    let own: api::Tags = shares(site.spec(), name).flat_map(|group| group.tags.clone()).collect();
    let mut common = site.spec().additional_tags.clone();
    common.extend(own);
    let tags = site.keeping(Tags::of(&site.owner), &common, Topic::Tags);
    let tags = site.keeping(tags, &common, Topic::GroupTags(name)).named(name);
    Node::wanted(site.id(&kind::SECURITY_GROUP, name), create).tagged(tags).updating(update)
}

fn rule(rule: &SecurityRule) -> Value {
    pruned(json!({
        "name": rule.name,
        "properties": {
            "description": rule.description,
            "protocol": rule.protocol,
            "direction": rule.direction,
            "priority": rule.priority,
            "access": rule.action,
            "sourceAddressPrefix": non_empty(&rule.source),
            "sourceAddressPrefixes": unless_empty(&rule.sources),
            "sourcePortRange": non_empty(&rule.source_ports),
            "destinationAddressPrefix": non_empty(&rule.destination),
            "destinationPortRange": non_empty(&rule.destination_ports),
        },
    }))
}

/// Opens SSH and the API to the control plane, each unless the spec has its own rule for that
/// port. The rules go into the spec, where users can narrow them.
pub(crate) fn open_control_plane(spec: &mut AzureClusterSpec, api_port: u16) {
    let subnet = spec.network_spec.control_plane_subnet().filter(|_| spec.has_control_plane());
    let Some(subnet) = subnet.filter(|it| !it.security_group.name.is_empty()).cloned() else {
        return;
    };
    for (name, description, port, priority) in [
        ("allow_ssh", "Allow SSH", 22, 2200),
        ("allow_apiserver", "Allow K8s API Server", api_port, 2201),
    ] {
        let port = port.to_string();
        let rules = || shares(spec, &subnet.security_group.name).flat_map(|it| &it.security_rules);
        if rules()
            .any(|rule| rule.destination_ports == port || rule.name.eq_ignore_ascii_case(name))
        {
            continue;
        }
        let is_free = |priority: &i32| {
            !rules().any(|it| it.priority == *priority && it.direction == "Inbound")
        };
        let rule = SecurityRule {
            name: name.into(),
            description: description.into(),
            protocol: "Tcp".into(),
            direction: "Inbound".into(),
            priority: (priority..=4096).find(is_free).unwrap_or(priority),
            action: RuleAction::Allow,
            source: "*".into(),
            sources: Vec::new(),
            source_ports: "*".into(),
            destination: "*".into(),
            destination_ports: port,
        };
        let home = spec.network_spec.subnets.iter_mut().find(|it| it.name == subnet.name);
        home.into_iter().for_each(|home| home.security_group.security_rules.push(rule.clone()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::admission::tests::{CLUSTER, created};

    #[test]
    fn the_default_rules_give_way_to_the_users() {
        let cluster = created(
            CLUSTER,
            "networkSpec: {subnets: [{role: cluster, securityGroup: {securityRules: [
               {name: office, protocol: Tcp, priority: 2201, destinationPorts: '22'}]}}]}",
        );
        let mut spec: AzureClusterSpec = serde_json::from_value(cluster["spec"].clone()).unwrap();
        open_control_plane(&mut spec, 8443);
        open_control_plane(&mut spec, 8443);
        let rules = spec.network_spec.subnets[0].security_group.security_rules.iter();
        let rules: Vec<_> = rules
            .map(|it| format!("{} {} {}", it.name, it.priority, it.destination_ports))
            .collect();
        assert_eq!(rules, ["office 2201 22", "allow_apiserver 2202 8443"]);
    }
}
